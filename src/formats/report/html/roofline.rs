//! FLOP/s against FLOPs per byte, on log scales, under the roofs that memory and compute set.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::model::Unit;
use crate::model::display::quantity;
use crate::model::portable::{FLOPS, MEM_TOTAL};
use crate::model::report::{GpuReport, Report};

/// The horizontal axis, in powers of ten of FLOPs per byte.
const MIN_X: i32 = -1;
const MAX_X: i32 = 4;
/// The vertical axis, in powers of ten from the roof.
const DECADES_BELOW: f64 = 3.6;
const DECADES_ABOVE: f64 = 0.5;
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 240.0;
/// Dots are snapped to a grid of this size, which bounds their number.
const GRID: f64 = 3.0;

/// Empty unless both rates were recorded and their peaks are known.
pub fn render(report: &Report) -> Markup {
    report.gpus().find_map(|(_, gpu)| plot(report, gpu)).unwrap_or_default()
}

/// With the roofs of `model`, and the points of every GPU that has the same.
fn plot(report: &Report, model: &GpuReport) -> Option<Markup> {
    let peaks = |gpu: &GpuReport| gpu.series(FLOPS)?.limit.zip(gpu.series(MEM_TOTAL)?.limit);
    let (roof, bandwidth) =
        peaks(model).filter(|&(roof, bandwidth)| roof > 0.0 && bandwidth > 0.0)?;
    let x = |intensity: f64| {
        WIDTH * ((intensity.log10() - f64::from(MIN_X)) / f64::from(MAX_X - MIN_X)).clamp(0.0, 1.0)
    };
    let y = |flops: f64| {
        let below_top = (roof / flops).log10() + DECADES_ABOVE;
        HEIGHT * (below_top / (DECADES_ABOVE + DECADES_BELOW)).clamp(0.0, 1.0)
    };
    let mut dots = BTreeSet::new();
    for (_, gpu) in report.gpus().filter(|(_, gpu)| peaks(gpu) == peaks(model)) {
        let pairs = gpu.series(FLOPS)?.points.iter().zip(&gpu.series(MEM_TOTAL)?.points);
        let rates = pairs.filter_map(|(a, b)| Some((f64::from((*a)?.mean), f64::from((*b)?.mean))));
        for (flops, bytes) in rates.filter(|&(flops, bytes)| flops > 0.0 && bytes > 0.0) {
            dots.insert([x(flops / bytes), y(flops)].map(|at| ((at / GRID).round() * GRID) as i32));
        }
    }
    let lowest = 10_f64.powi(MIN_X).max(roof / 10_f64.powf(DECADES_BELOW) / bandwidth);
    let roofs = format!(
        "M{:.0} {:.0}L{:.0} {:.0}H{WIDTH}",
        x(lowest),
        y(lowest * bandwidth),
        x(roof / bandwidth),
        y(roof)
    );
    let assumes = model.series(FLOPS)?.metric.assumes.as_ref();
    (!dots.is_empty()).then(|| html! {
        section {
            h2 { "Roofline" }
            svg.roofline viewBox=(format!("-48 -6 {} {}", WIDTH + 68.0, HEIGHT + 44.0)) role="img" aria-label="Roofline" {
                @for intensity in (MIN_X..=MAX_X).map(|power| 10_f64.powi(power)) {
                    path.grid d=(format!("M{:.0} 0V{HEIGHT}", x(intensity))) {}
                    text x=(x(intensity).round()) y=(HEIGHT + 16.0) text-anchor="middle" { (intensity) }
                }
                @for share in [100.0, 10.0, 1.0, 0.1] {
                    @let height = y(roof * share / 100.0).round();
                    path.grid d=(format!("M0 {height}H{WIDTH}")) {}
                    text x="-6" y=(height + 4.0) text-anchor="end" { (share) "%" }
                }
                text x=(WIDTH / 2.0) y=(HEIGHT + 34.0) text-anchor="middle" { "FLOPs for each byte of memory traffic" }
                path.roof d=(roofs) {}
                path.dots d=(String::from_iter(dots.iter().map(|[x, y]| format!("M{x} {y}h0")))) {}
            }
            p.hint {
                "Each dot is a moment of one GPU, as a share of " (quantity(roof, Unit::PerSecond)) " FLOPs. Under the slope, memory at "
                (quantity(bandwidth, Unit::BytesPerSecond)) " is the limit."
                @if let Some(what) = assumes { " It is an estimate, which assumes that " (what) "." }
            }
        }
    })
}
