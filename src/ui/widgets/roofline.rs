//! FLOP/s against FLOPs per byte, on log scales, under the roofs that memory and compute set.

use ratatui::symbols::Marker;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas as Plot, Context, Line, Points};

use super::reading::estimate_mark;
use crate::model::{AgentFrame, Metric, Unit, portable};
use crate::ui::Theme;
use crate::ui::prelude::*;

const RATES: [&str; 2] = [portable::FLOPS, portable::MEM_TOTAL];
/// The horizontal axis, in powers of ten of FLOPs per byte.
const MIN_X: f64 = -1.0;
const MAX_X: f64 = 4.0;
/// The vertical axis, in powers of ten from the matrix roof.
const DECADES_BELOW: f64 = 3.6;
const DECADES_ABOVE: f64 = 0.4;

pub struct Roofline<'a> {
    agent: &'a AgentFrame,
    flops: &'a Metric,
    memory_peak: f64,
    matrix_peak: f64,
    vector_peak: Option<f64>,
}

impl<'a> Roofline<'a> {
    /// `None` unless both rates are selected and their peaks are known.
    pub fn of(agent: &'a AgentFrame) -> Option<Self> {
        let flops = &agent.reading(portable::FLOPS)?.metric;
        let matrix_peak = flops.peak.filter(|&peak| peak > 0.0)?;
        let memory_peak = agent.reading(portable::MEM_TOTAL)?.metric.peak?;
        let vector = agent.offered().find(|metric| metric.name == portable::FLOPS_VECTOR);
        Some(Self {
            agent,
            flops,
            memory_peak,
            matrix_peak,
            vector_peak: vector.and_then(|it| it.peak),
        })
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let now = plottable(RATES.map(|name| self.agent.value(name)));
        let mark = estimate_mark(self.flops);
        let summary = now.map(|(flops, bytes)| {
            let percent = 100.0 * flops / self.matrix_peak.min(self.memory_peak * flops / bytes);
            let intensity = quantity(flops / bytes, Unit::Count);
            canvas.bold(
                format!("{mark}{intensity} FLOP/B, {mark}{percent:.0}% of the roof"),
                Tone::Text,
            )
        });
        let title = vec![canvas.bold("roofline", Tone::Compute)];
        let mut inside = canvas.frame(area, Tone::Faint, title, Vec::from_iter(summary));
        let mut border = Rect { y: inside.bottom(), height: 1, ..inside };
        canvas.text(take_left(&mut border, 6), " 0.1 ", Tone::Muted);
        canvas.text_right(take_right(&mut border, 12), " 10k FLOP/B ", Tone::Muted);
        if let Some(what) = &self.flops.assumes {
            canvas.text(border, format!(" assumes that {what} "), Tone::Warning);
        }

        let theme = canvas.theme();
        let trail = self.trail(canvas.shared);
        let plot = Plot::default().marker(Marker::Braille).paint(|context| {
            self.draw_roofs(context, theme);
            context.draw(&Points { coords: &trail, color: theme.color(Tone::Power) });
            if let Some((x, y)) = now.map(|rates| self.position(rates)) {
                context.print(x, y, Span::styled("●", theme.style(Tone::Power)));
            }
        });
        let plot = plot.x_bounds([MIN_X, MAX_X]).y_bounds(self.y_bounds());
        plot.background_color(theme.color(Tone::Background)).render(inside, canvas.buffer);

        for (name, peak, unit, tone) in [
            ("matrix", Some(self.matrix_peak), Unit::PerSecond, Tone::Compute),
            ("vector", self.vector_peak, Unit::PerSecond, Tone::Compute),
            ("memory", Some(self.memory_peak), Unit::BytesPerSecond, Tone::Memory),
        ] {
            if let Some(peak) = peak {
                let legend = format!(" {name} {}", quantity(peak, unit));
                canvas.text(take_top(&mut inside, 1), legend, tone);
            }
        }
    }

    fn y_bounds(&self) -> [f64; 2] {
        [self.matrix_peak.log10() - DECADES_BELOW, self.matrix_peak.log10() + DECADES_ABOVE]
    }

    fn position(&self, (flops, bytes): (f64, f64)) -> (f64, f64) {
        let [min_y, max_y] = self.y_bounds();
        ((flops / bytes).log10().clamp(MIN_X, MAX_X), flops.log10().clamp(min_y, max_y))
    }

    /// On log scales, the memory roof is the line `y = x + offset`.
    fn draw_roofs(&self, context: &mut Context, theme: &Theme) {
        let offset = self.memory_peak.log10();
        let start = MIN_X.max(self.y_bounds()[0] - offset);
        let ridge = |peak: f64| (peak.log10() - offset).max(start).min(MAX_X);
        let end = ridge(self.matrix_peak);
        let memory = theme.color(Tone::Memory);
        context.draw(&Line::new(start, start + offset, end, end + offset, memory));
        for peak in [self.matrix_peak].into_iter().chain(self.vector_peak) {
            let y = peak.log10();
            context.draw(&Line::new(ridge(peak), y, MAX_X, y, theme.color(Tone::Compute)));
        }
    }

    /// Where the agent has been during the span.
    fn trail(&self, shared: &Shared) -> Vec<(f64, f64)> {
        let series = RATES.map(|name| shared.history().series(self.agent.id(), name));
        let rates_at = |age| plottable(series.map(|series| series?.at(age)?.ok().map(f64::from)));
        (0..shared.span).filter_map(rates_at).map(|rates| self.position(rates)).collect()
    }
}

/// Both rates, if both have a logarithm.
fn plottable([flops, bytes]: [Option<f64>; 2]) -> Option<(f64, f64)> {
    flops.zip(bytes).filter(|&(flops, bytes)| flops > 0.0 && bytes > 0.0)
}
