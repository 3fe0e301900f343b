//! The overview's columns: which there are, which fit, and what goes in their cells.

use crate::model::display::quantity_of;
use crate::model::{AgentFrame, AgentId, GapKind, Reading, Unit, portable};
use crate::ui::prelude::*;
use crate::ui::widgets::status::short_name;

pub const SPACING: u16 = 2;
const MIN_SPARKLINE_WIDTH: u16 = 5;
const MAX_SPARKLINE_WIDTH: u16 = 30;
/// Columns of a higher rank must leave each sparkline twice its minimum.
const MAX_ESSENTIAL_RANK: u8 = 5;
/// About the most that a desktop alone keeps in GPU memory.
const MAX_DESKTOP_BYTES: f64 = 2.0 * GIB;
const GIB: f64 = (1 << 30) as f64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Name,
    Address,
    Value,
    /// A value, and a sparkline beside it.
    Trend,
    /// These two show a value out of its limit, and leave their unit to the title.
    Memory,
    Power,
}

/// Of metrics. A column shows the first that an agent has.
type Names = &'static [&'static str];

struct Spec {
    title: &'static str,
    names: Names,
    content: Content,
    /// Room for the widest value likely, so that columns do not move as values change.
    width: u16,
    /// Lower ranks get room first.
    rank: u8,
}

const fn spec(title: &'static str, names: Names, content: Content, width: u16, rank: u8) -> Spec {
    Spec { title, names, content, width, rank }
}

static SPECS: [Spec; 14] = [
    spec("NAME", &[], Content::Name, 0, 9),
    spec("PCI      HIP", &[], Content::Address, 12, 10),
    spec("BUSY", &[portable::GPU_BUSY, "cpu.busy"], Content::Trend, 4, 0),
    spec("UNITS", &[portable::CU_BUSY], Content::Trend, 4, 11),
    spec("MATRIX", &[portable::MATRIX_BUSY], Content::Trend, 4, 4),
    spec("MEMORY", &[portable::MEM_BUSY], Content::Trend, 4, 5),
    spec("READ", &[portable::MEM_READ], Content::Value, 9, 12),
    spec("GiB", &[portable::VRAM_USED, "ram.used"], Content::Memory, 0, 1),
    spec("POWER W", &[portable::POWER_DRAW], Content::Power, 7, 2),
    spec("TEMP", &[portable::TEMP_JUNCTION, portable::TEMP_EDGE], Content::Value, 5, 3),
    spec("CLOCK", &[portable::CLOCK_GFX], Content::Value, 8, 6),
    spec("LINKS OUT", &[portable::XGMI_TX, portable::NVLINK_TX], Content::Trend, 9, 7),
    spec("SWITCHES", &["cpu.context_switches"], Content::Trend, 7, 8),
    spec("FAULTS", &["cpu.page_faults"], Content::Trend, 7, 8),
];

impl Spec {
    fn reading<'a>(&self, agent: &'a AgentFrame) -> Option<&'a Reading> {
        let is_gtt = self.content == Content::Memory && works_in_gtt(agent);
        let names = if is_gtt { &[portable::GTT_USED, portable::VRAM_USED] } else { self.names };
        let mut readings = names.iter().filter_map(|name| agent.reading(name));
        readings.clone().find(|reading| !is_unsupported(reading)).or_else(|| readings.next())
    }
}

/// An APU has two pools, and the BIOS decides which is the large one. This picks the pool that
/// holds the work, or the larger while neither holds much.
fn works_in_gtt(agent: &AgentFrame) -> bool {
    let pools = [portable::VRAM_USED, portable::GTT_USED].map(|name| agent.reading(name));
    let [vram_used, gtt_used] = pools.map(|pool| pool?.measured());
    let [vram_size, gtt_size] = pools.map(|pool| pool?.limit);
    let holds_work = vram_used > Some(MAX_DESKTOP_BYTES) || gtt_used > Some(MAX_DESKTOP_BYTES);
    agent.agent.identity.integrated
        && if holds_work { gtt_used >= vram_used } else { gtt_size >= vram_size }
}

pub struct DataColumn {
    spec: &'static Spec,
    title: String,
    text_width: u16,
    /// With the blank before it.
    sparkline_width: u16,
    /// The kind of memory that the title names. A cell of another kind names its own.
    memory: Option<&'static str>,
}

/// The columns that fit `width`, in their order. What is left over goes to the sparklines.
pub fn choose(agents: &[&AgentFrame], mut width: u16) -> Vec<DataColumn> {
    let mut columns: Vec<_> = SPECS.iter().filter_map(|it| DataColumn::new(it, agents)).collect();
    let mut by_rank: Vec<_> = columns.iter_mut().collect();
    by_rank.sort_by_key(|column| column.spec.rank);
    let mut sparklines = 0;
    for column in by_rank {
        let is_essential = column.spec.rank <= MAX_ESSENTIAL_RANK;
        let reserve = if is_essential { 0 } else { MIN_SPARKLINE_WIDTH * sparklines };
        if column.width() + SPACING + reserve <= width {
            width -= column.width() + SPACING;
            sparklines += u16::from(column.spec.content == Content::Trend);
        } else {
            column.text_width = 0;
        }
    }
    columns.retain(|column| column.text_width > 0);
    let extra = (width / sparklines.max(1)).min(MAX_SPARKLINE_WIDTH - MIN_SPARKLINE_WIDTH);
    for column in columns.iter_mut().filter(|column| column.spec.content == Content::Trend) {
        column.sparkline_width += extra;
    }
    columns
}

impl DataColumn {
    /// `None` if it says nothing about the GPUs among `agents`, or about the CPU if there is none.
    fn new(spec: &'static Spec, agents: &[&AgentFrame]) -> Option<Self> {
        let is_gpu = |agent: &AgentFrame| agent.id() != AgentId::Cpu;
        let has_gpus = agents.iter().any(|agent| is_gpu(agent));
        let title = spec.title.into();
        let mut column =
            Self { spec, title, text_width: spec.width, sparkline_width: 0, memory: None };
        if spec.content == Content::Address {
            return has_gpus.then_some(column);
        }
        if spec.content == Content::Name {
            let longest = agents.iter().map(|agent| short_name(agent).chars().count()).max()?;
            return Some(Self { text_width: longest.clamp(4, 24) as u16, ..column });
        }
        let supported = |agent| spec.reading(agent).filter(|reading| !is_unsupported(reading));
        let mut main_agents = agents.iter().filter(|agent| is_gpu(agent) == has_gpus);
        // The first rank stays even if it is unsupported, so that a row is never empty.
        let fallback = spec.reading(agents.first()?).filter(|_| spec.rank == 0);
        let first = main_agents.find_map(|agent| supported(agent)).or(fallback)?;
        if spec.content == Content::Memory {
            column.memory = memory_kind(first);
            column.title = format!("{} {}", column.memory?, spec.title);
            let readings = agents.iter().filter_map(|agent| supported(agent));
            let when_full = readings.map(|full| column.text(full, full.limit.unwrap_or(1e11)));
            let widths = when_full.map(|text| text.len() + 1);
            column.text_width = widths.fold(column.title.len(), usize::max) as u16;
        } else if spec.content == Content::Trend {
            column.sparkline_width = MIN_SPARKLINE_WIDTH + 1;
        }
        Some(column)
    }

    pub fn width(&self) -> u16 {
        self.text_width + self.sparkline_width
    }

    pub fn header(&self) -> Column {
        let title = self.title.clone();
        match self.spec.content {
            Content::Name | Content::Address | Content::Trend => Column::left(title, self.width()),
            _ => Column::right(title, self.width()),
        }
    }

    pub fn draw(&self, canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame) {
        if self.spec.content == Content::Address {
            draw_address(canvas, area, agent);
        } else if self.spec.content == Content::Name && agent.agent.identity.partition.is_none() {
            canvas.text(area, short_name(agent), Tone::Muted);
        } else if let Some(reading) = self.spec.reading(agent) {
            let text = match &reading.value {
                Ok(value) => canvas.span(self.text(reading, *value), value_tone(reading)),
                Err(gap) if gap.kind == GapKind::Unsupported => canvas.span("n/a", Tone::Muted),
                Err(gap) => canvas.gap(gap.kind, self.text_width),
            };
            canvas.line_right(take_left(&mut area, self.text_width), text);
            take_left(&mut area, 1);
            canvas.sparkline(area, agent.id(), reading);
        }
    }

    fn text(&self, reading: &Reading, value: f64) -> String {
        let text = match self.spec.content {
            Content::Power => watts(value, reading.limit),
            Content::Memory => gibibytes(value, reading.limit),
            _ => quantity(value, reading.metric.unit),
        };
        match memory_kind(reading) {
            Some(kind) if Some(kind) != self.memory => format!("{kind} {text}"),
            _ => text,
        }
    }
}

/// `726/750`
fn watts(value: f64, limit: Option<f64>) -> String {
    let number = |watts: f64| format!("{watts:.*}", usize::from(watts.abs() < 10.0));
    match limit {
        Some(limit) => format!("{}/{}", number(value), number(limit)),
        None => number(value),
    }
}

/// `24.0/192`. A size that is better given in another unit states that unit.
fn gibibytes(value: f64, limit: Option<f64>) -> String {
    let size = limit.unwrap_or(value) / GIB;
    let decimals = |gibibytes: f64| usize::from(gibibytes < 99.95);
    let size_text = format!("{size:.*}", decimals(size) + usize::from(size < 9.995));
    let is_in_gib = (1.0..1024.0).contains(&size);
    match limit {
        Some(_) if is_in_gib => format!("{:.*}/{size_text}", decimals(value / GIB), value / GIB),
        Some(limit) => quantity_of(value, limit, Unit::Bytes),
        None if is_in_gib => size_text,
        None => quantity(value, Unit::Bytes),
    }
}

fn memory_kind(reading: &Reading) -> Option<&'static str> {
    match reading.metric.name.as_str() {
        portable::VRAM_USED => Some("VRAM"),
        portable::GTT_USED => Some("GTT"),
        "ram.used" => Some("RAM"),
        _ => None,
    }
}

/// Busy is good, so only a temperature near its limit gets a warning colour.
fn value_tone(reading: &Reading) -> Tone {
    let headroom = reading.limit.zip(reading.measured()).map(|(limit, value)| limit - value);
    match headroom.filter(|_| reading.metric.unit == Unit::Celsius) {
        Some(..=0.0) => Tone::Danger,
        Some(..=8.0) => Tone::Warning,
        _ => Tone::Text,
    }
}

/// As `lspci` does, it leaves out domain 0. Any other domain takes the room of the HIP index.
fn draw_address(canvas: &mut Canvas, area: Rect, agent: &AgentFrame) {
    let identity = &agent.agent.identity;
    let pci = identity.pci.filter(|_| identity.partition.is_none());
    if let Some(address) = pci.map(|pci| pci.to_string()) {
        canvas.text(area, address.strip_prefix("0000:").unwrap_or(&address), Tone::Muted);
    }
    if let Some(index) = identity.hip_index.filter(|_| pci.is_none_or(|pci| pci.domain == 0)) {
        canvas.text_right(area, index.to_string(), Tone::Muted);
    }
}
