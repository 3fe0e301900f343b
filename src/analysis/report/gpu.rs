//! One GPU's part of a report.

use std::ops::Range;

use strum::VariantArray;

use super::estimate;
use super::trends::{AgentTrends, Trend, Trends};
use crate::analysis::waste::wasted_share;
use crate::model::portable::*;
use crate::model::report::{GpuReport, MeanValue, Point, Series};
use crate::model::{AgentFrame, FindingKind, Metric, Unit, VerdictKind};

/// Those that a report can draw.
#[rustfmt::skip]
const DRAWN: [&str; 13] = [
    GPU_BUSY, MATRIX_BUSY, MEM_BUSY, VRAM_USED, POWER_DRAW, TEMP_JUNCTION, TEMP_EDGE, CLOCK_GFX,
    PCIE_RX, XGMI_TX, NVLINK_TX, FLOPS, MEM_TOTAL,
];

/// `judged` are the points of the part of the run that `totals` stands for.
pub fn report(totals: AgentFrame, size: f64, trends: &Trends, judged: Range<usize>) -> GpuReport {
    let own = &trends.agents[&totals.id()];
    let steady = totals.diagnosis.as_ref().and_then(|it| it.steady.as_ref());
    let steady = steady.map(|times| trends.within(times));
    let mean_of = |trend: &Trend| {
        let estimate = estimate::of_mean(trend, steady.clone().unwrap_or(judged.clone()))?;
        Some(MeanValue {
            metric: trend.reading.metric.clone(),
            limit: trend.reading.limit,
            estimate,
        })
    };
    let of_job = own.metrics.iter().filter(|trend| describes_job(&trend.reading.metric));
    let is_hung = FindingKind::Hung.is_in(totals.findings());
    let hang = steady.as_ref().map_or(judged.start, |it| it.end).min(judged.end)..judged.end;
    let busy = own.trend(GPU_BUSY).filter(|_| is_hung).and_then(|it| it.over(hang.clone()).mean());
    GpuReport {
        size,
        spinning_seconds: busy.unwrap_or(0.0) / 100.0 * trends.seconds(hang),
        means: of_job.filter_map(mean_of).collect(),
        steady_seconds: steady.map_or(0.0, |points| trends.seconds(points)),
        wasted_seconds: None,
        verdict_seconds: verdict_seconds(own, judged),
        verdicts: own.verdicts.iter().map(|seconds| commonest(seconds)).collect(),
        series: DRAWN.iter().filter_map(|name| series(own.trend(name)?)).collect(),
        totals,
    }
}

/// Its idle time, and the time that it lost while it was busy.
pub fn wasted_seconds(gpu: &GpuReport, seconds: f64) -> Option<f64> {
    let seconds = seconds * gpu.coverage();
    let steady = if seconds > 0.0 { gpu.steady_seconds / seconds } else { 0.0 };
    let share =
        wasted_share(gpu.busy()?, gpu.totals.findings(), gpu.waiting_for_straggler(), steady);
    Some((seconds * share + gpu.spinning_seconds).min(seconds))
}

/// Heat follows the room and the run before, and settings and error counts the machine.
fn describes_job(metric: &Metric) -> bool {
    let is_of_machine =
        matches!(metric.unit, Unit::Celsius | Unit::Rpm | Unit::Volts | Unit::Amperes);
    !is_of_machine && !metric.is_constant && !metric.is_cumulative && !metric.is_flag
}

fn verdict_seconds(trends: &AgentTrends, points: Range<usize>) -> Vec<(VerdictKind, f64)> {
    let points = || trends.verdicts.iter().take(points.end).skip(points.start);
    let of_kind =
        |&kind: &VerdictKind| (kind, points().map(|it| f64::from(it[kind as usize])).sum());
    VerdictKind::VARIANTS.iter().map(of_kind).filter(|&(_, seconds)| seconds > 0.0).collect()
}

fn commonest(seconds: &[f32]) -> Option<VerdictKind> {
    let kinds = VerdictKind::VARIANTS.iter().zip(seconds).filter(|(_, seconds)| **seconds > 0.0);
    kinds.max_by(|a, b| a.1.total_cmp(b.1)).map(|(kind, _)| *kind)
}

/// `None` without any value.
fn series(trend: &Trend) -> Option<Series> {
    let points = trend.points.iter().map(|it| {
        Some(Point { mean: it.mean()? as f32, min: it.min()? as f32, max: it.max()? as f32 })
    });
    let reading = &trend.reading;
    let series =
        Series { metric: reading.metric.clone(), limit: reading.limit, points: points.collect() };
    series.points.iter().any(Option::is_some).then_some(series)
}
