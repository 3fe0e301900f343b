//! FLOP/s against FLOPs per byte, on log scales, under the roofs that memory and compute set.

use ratatui::layout::Rect;
use ratatui::symbols::Marker;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas as Plot, Line, Points};

use super::canvas::{Canvas, row, take_left};
use crate::model::display::quantity;
use crate::model::{AgentFrame, AgentId, Reading, Unit};
use crate::ui::theme::Tone;

/// Powers of ten of FLOPs per byte.
const INTENSITIES: [f64; 2] = [-1.0, 4.0];
/// Powers of ten of FLOP/s below the highest roof.
const DEPTH: f64 = 3.6;
const HEADROOM: f64 = 0.4;

pub struct Roofline<'a> {
    agent: AgentId,
    flops: &'a Reading,
    bytes: &'a Reading,
    bandwidth: f64,
    /// Highest first.
    roofs: Vec<(&'static str, f64)>,
}

impl<'a> Roofline<'a> {
    /// `None` unless both rates are selected and their peaks are known.
    pub fn of(agent: &'a AgentFrame) -> Option<Self> {
        let (flops, bytes) = (agent.reading("flops")?, agent.reading("mem.total")?);
        let vector =
            agent.offered().find(|metric| metric.name == "flops.vector").and_then(|m| m.peak);
        let roofs =
            [("matrix", flops.metric.peak?)].into_iter().chain(vector.map(|peak| ("vector", peak)));
        Some(Self {
            agent: agent.id(),
            flops,
            bytes,
            bandwidth: bytes.metric.peak?,
            roofs: roofs.collect(),
        })
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let (theme, highest) = (&canvas.app.theme, self.roofs[0].1);
        let now =
            self.flops.measured().zip(self.bytes.measured()).filter(|&(f, b)| f > 0.0 && b > 0.0);
        let verdict = now.map(|(flops, bytes)| {
            let share = 100.0 * flops / highest.min(self.bandwidth * flops / bytes);
            let intensity = quantity(flops / bytes, Unit::Count);
            canvas.bold(format!("{intensity} FLOP/B, {share:.0}% of the roof"), Tone::Text)
        });
        let title = vec![canvas.bold("roofline", Tone::Compute)];
        let inside = canvas.panel(area, Tone::Faint, title, Vec::from_iter(verdict));
        let mut edge = Rect { y: inside.bottom(), height: 1, ..inside };
        canvas.line(take_left(&mut edge, 6), canvas.span(" 0.1 ", Tone::Muted));
        canvas.right(edge, canvas.span(" 10k FLOP/B ", Tone::Muted));

        let heights = [highest.log10() - DEPTH, highest.log10() + HEADROOM];
        let place = |(flops, bytes): (f64, f64)| {
            (
                (flops / bytes).log10().clamp(INTENSITIES[0], INTENSITIES[1]),
                flops.log10().clamp(heights[0], heights[1]),
            )
        };
        let trail: Vec<_> = self.past(canvas).map(place).collect();
        let slope = self.bandwidth.log10();
        let plot = Plot::default()
            .marker(Marker::Braille)
            .x_bounds(INTENSITIES)
            .y_bounds(heights)
            .paint(|context| {
                let start = INTENSITIES[0].max(heights[0] - slope);
                let ridge = |peak: f64| (peak.log10() - slope).clamp(start, INTENSITIES[1]);
                context.draw(&Line::new(
                    start,
                    start + slope,
                    ridge(highest),
                    ridge(highest) + slope,
                    theme.color(Tone::Memory),
                ));
                for &(_, peak) in &self.roofs {
                    context.draw(&Line::new(
                        ridge(peak),
                        peak.log10(),
                        INTENSITIES[1],
                        peak.log10(),
                        theme.color(Tone::Compute),
                    ));
                }
                context.draw(&Points { coords: &trail, color: theme.color(Tone::Power) });
                if let Some((x, y)) = now.map(place) {
                    context.print(x, y, ratatui::text::Span::styled("●", theme.style(Tone::Power)));
                }
            });
        plot.background_color(theme.color(Tone::Background)).render(inside, canvas.buffer);

        let roofs = self
            .roofs
            .iter()
            .map(|&(name, peak)| (name, quantity(peak, Unit::PerSecond), Tone::Compute));
        let legend =
            roofs.chain([("memory", quantity(self.bandwidth, Unit::BytesPerSecond), Tone::Memory)]);
        for (nth, (name, peak, tone)) in legend.enumerate() {
            canvas.line(row(inside, nth), canvas.span(format!(" {name} {peak}"), tone));
        }
    }

    fn past(&self, canvas: &Canvas) -> impl Iterator<Item = (f64, f64)> {
        let series =
            |reading: &Reading| canvas.app.history().series(self.agent, &reading.metric.name);
        let both = series(self.flops).zip(series(self.bytes));
        let points = (0..canvas.app.span).filter_map(move |age| {
            let (flops, bytes) = both?;
            Some((f64::from(flops.at(age)?.ok()?), f64::from(bytes.at(age)?.ok()?)))
        });
        points.filter(|&(flops, bytes)| flops > 0.0 && bytes > 0.0).collect::<Vec<_>>().into_iter()
    }
}
