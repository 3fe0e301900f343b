//! Several charts, and which ones matter the most now.

use crate::analysis::SeriesOwner;
use crate::model::portable::*;
use crate::model::{AgentFrame, Finding, FindingKind, Reading, Usage};
use crate::ui::prelude::*;

pub const MIN_CHART_SIZE: Size = Size::new(40, 11);
/// Of all VRAM. Where its use has changed by more than this, it is worth watching.
const MIN_VRAM_CHANGE: f64 = 0.02;
/// In bytes a second. More than this over PCIe is worth watching.
const MIN_COPY_RATE: f64 = 1e9;

/// What to chart where nothing stands out, of what an agent has. Its other counters follow.
#[rustfmt::skip]
const KEY_METRICS: [&str; 18] = [
    GPU_BUSY, MATRIX_BUSY, MEM_READ, POWER_DRAW, MEM_BUSY, TEMP_JUNCTION, XGMI_TX, CLOCK_GFX,
    CU_BUSY, OCCUPANCY, VRAM_USED, TEMP_EDGE, NVLINK_TX,
    "cpu.busy", "cpu.context_switches", "cpu.page_faults", "ram.used", "cpu.load",
];
const PCIE: [&str; 3] = [PCIE_RX, PCIE_TX, PCIE_BANDWIDTH];

/// The metrics that show a finding, the best first.
fn signs_of(kind: FindingKind) -> Vec<&'static str> {
    use FindingKind::*;
    match kind {
        MemoryGrowth | IdleHolding => vec![VRAM_USED],
        Spilling => vec![VRAM_USED, GTT_USED],
        TransferBound => [&PCIE[..], &[Usage::Copy.name()]].concat(),
        InputStarved => vec![Usage::WorkersCpu.name(), Usage::DiskRead.name()],
        CpuStarved => {
            vec![Usage::Throttled.name(), Usage::WorkersWait.name(), Usage::CpuWait.name()]
        }
        HostBound | LaunchBound => vec![KERNEL_LAUNCHES, Usage::Cpu.name()],
        Stalls => vec![Usage::DiskWrite.name(), GPU_BUSY],
        LinkBound => vec![XGMI_TX, NVLINK_TX],
        Throttled | Straggler => vec![CLOCK_GFX, TEMP_JUNCTION],
        LowParallelism => vec![CU_BUSY, OCCUPANCY],
        CacheBound => vec![L2_BUSY, L1_BUSY],
        MatrixUnused => vec![VECTOR_BUSY],
        Hung | Shared => vec![MEM_BUSY],
    }
}

/// Pinned charts, all GPUs in one, the signs of `finding`, what is moving, and then the usual ones.
pub fn draw_key_metrics<'a>(
    canvas: &mut Canvas,
    area: Rect,
    agent: &'a AgentFrame,
    finding: Option<(&'a AgentFrame, &Finding)>,
) {
    let shared = canvas.shared;
    let job = agent.findings().first().and_then(|finding| finding.pid);
    let own = |name: &str| chart_of(agent, job, name);
    let pinned = shared.options.pinned.iter().filter_map(|name| own(name));
    let alike = shared.agents().iter().filter(|it| it.id().kind() == agent.id().kind()).count();
    let busy = own(GPU_BUSY).map(|chart| Chart { has_peers: alike > 1, ..chart });
    let signs = finding.into_iter().flat_map(|(subject, finding)| {
        signs_of(finding.kind).into_iter().filter_map(|name| chart_of(subject, finding.pid, name))
    });
    let is_flat_zero = |chart: &Chart| peak(shared, chart).is_none_or(|peak| peak <= 0.0);
    let moving = [VRAM_USED].into_iter().chain(PCIE).filter_map(own);
    let usual = shared.chosen_metric.as_deref().into_iter().chain(KEY_METRICS).filter_map(own);
    let counters = agent.readings.iter().filter(|reading| !reading.metric.is_sensor());

    let mut charts: Vec<Chart> = Vec::new();
    let candidates = pinned
        // A small screen has two charts, and a pin must not push out that of the finding.
        .chain(busy.filter(|_| shared.options.pinned.is_empty()))
        .chain(signs.filter(|chart| !is_flat_zero(chart)))
        .chain(busy)
        .chain(moving.filter(|chart| is_moving(shared, chart)))
        .chain(usual)
        .chain(counters.map(|reading| Chart::new(agent.id(), reading)));
    for chart in candidates.filter(|chart| !is_unsupported(chart.reading)) {
        if !charts.iter().any(|other| std::ptr::eq(other.reading, chart.reading)) {
            charts.push(chart);
        }
    }
    draw(canvas, area, &charts);
}

/// The agent's metric of this name, or else that of its process `pid`, or of its first.
fn chart_of<'a>(agent: &'a AgentFrame, pid: Option<u32>, name: &str) -> Option<Chart<'a>> {
    let find = |readings: &'a [Reading]| {
        readings.iter().find(|reading| reading.metric.name.eq_ignore_ascii_case(name))
    };
    if let Some(reading) = find(&agent.readings) {
        return Some(Chart::new(agent.id(), reading));
    }
    let process =
        agent.processes.list.iter().find(|it| pid.is_none_or(|pid| it.info.pid == pid))?;
    Some(Chart::new(SeriesOwner(agent.id(), Some(process.info.pid)), find(&process.readings)?))
}

fn peak(shared: &Shared, chart: &Chart) -> Option<f64> {
    Some(
        shared.history().series(chart.owner, &chart.reading.metric.name)?.summary(shared.span)?.max,
    )
}

fn is_moving(shared: &Shared, chart: &Chart) -> bool {
    let name = &chart.reading.metric.name;
    let summary = shared.history().series(chart.owner, name).and_then(|it| it.summary(shared.span));
    summary.is_some_and(|summary| match chart.reading.limit {
        // The mean lies about halfway along a steady rise.
        Some(all) if name == VRAM_USED => {
            2.0 * (summary.max - summary.mean) > MIN_VRAM_CHANGE * all
        }
        _ => name != VRAM_USED && summary.mean > MIN_COPY_RATE,
    })
}

/// As many of `charts` as fit, and the instances of the first if there is room.
pub fn draw(canvas: &mut Canvas, mut area: Rect, charts: &[Chart]) {
    let Some(first) = charts.first() else { return };
    if area.height >= MIN_CHART_SIZE.height + 4 {
        let height = heat::height(first.reading, area.width);
        heat::draw(canvas, take_bottom(&mut area, height), first.reading);
    }
    let columns = usize::from(area.width / MIN_CHART_SIZE.width).clamp(1, 4);
    let rows = usize::from(area.height / MIN_CHART_SIZE.height).clamp(1, 3);
    let rows = rows.min(charts.len().div_ceil(columns));
    let charts = &charts[..charts.len().min(columns * rows)];
    let bands = charts.chunks(charts.len().div_ceil(rows));
    for (height, charts) in even_parts(area.height, rows).zip(bands) {
        chart::draw_row(canvas, take_top(&mut area, height), charts);
    }
}
