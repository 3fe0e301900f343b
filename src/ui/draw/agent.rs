//! One agent: a table of its metrics, and the selected one as a chart and by instance.

use ratatui::layout::{Margin, Rect};

use super::canvas::{Canvas, List, row, take_bottom, take_left, take_right, take_top};
use super::explanation::explanation;
use super::roofline::Roofline;
use super::spark::{gap_tone, gap_word};
use super::{chart, heat, status};
use crate::model::display::quantity;
use crate::model::{AgentFrame, Reading};
use crate::ui::state::{Column, Target, is_unsupported};
use crate::ui::theme::Tone;

/// From this width on, the chart goes beside the table.
const WIDE: u16 = 150;
const VALUE_WIDTH: u16 = 11;

pub fn draw(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame) {
    if area.height > 30 {
        take_top(&mut area, 1);
    }
    status::identity_line(canvas, take_top(&mut area, 1), agent);
    if let Some(line) = status::verdict_line(canvas, agent).filter(|_| area.height > 10) {
        canvas.line(take_top(&mut area, 1), line);
    }
    for note in agent.notes.iter().take(2) {
        canvas.line(take_top(&mut area, 1), canvas.span(format!(" {note}"), Tone::Warning));
    }
    let (rows, cursor) = canvas.app.table();
    let Some(selected) = rows.get(cursor) else {
        return canvas.line(area, canvas.span(" No metric is selected.", Tone::Muted));
    };
    let wanted = rows.len().min(1000) as u16 + 1;
    let table_area = match area.height {
        _ if canvas.app.maximised => Rect::ZERO,
        height if area.width >= WIDE && height < 2 * wanted - 8.min(wanted) => {
            let width = (area.width * 11 / 20).min(120);
            take_left(&mut area, width)
        }
        height @ ..14 => take_top(&mut area, height.saturating_sub(1)),
        height => take_top(
            &mut area,
            wanted.min(height * 9 / 20).max(wanted.min(height.saturating_sub(24))),
        ),
    };
    table(canvas, table_area, agent, &rows, cursor);
    detail(canvas, area, agent, selected);
}

fn detail(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame, reading: &Reading) {
    let metric = &reading.metric;
    let mut lines = explanation(canvas, metric, reading.value.as_ref().err(), Tone::Muted);
    let room = usize::from(area.width.saturating_sub(8)).max(1);
    let needed = lines.iter().map(|line| line.width().div_ceil(room)).sum::<usize>();
    let most = if reading.value.is_ok() { area.height / 7 } else { area.height / 3 };
    let words =
        take_bottom(&mut area, (needed.min(6) as u16).min(most.max(1))).inner(Margin::new(1, 0));
    if words.height == 1 {
        canvas.line(words, lines.swap_remove(0));
    } else {
        canvas.paragraph(words, lines);
    }

    let strip = heat::height(reading, area.width).min(area.height.saturating_sub(6));
    if strip >= 3 {
        heat::draw(canvas, take_bottom(&mut area, strip), reading);
    }
    if let Some(plot) = Roofline::of(agent).filter(|_| area.height >= 6) {
        if area.width >= 100 {
            let width = area.width / 2;
            plot.draw(canvas, take_right(&mut area, width));
        } else if area.height >= 24 {
            let height = area.height / 2;
            plot.draw(canvas, take_bottom(&mut area, height));
        } else if metric.name == "flops" {
            return plot.draw(canvas, area);
        }
    }
    if area.height >= 3 {
        chart::draw(canvas, area, agent.id(), reading);
    }
}

/// The width of each column; zero where there is no room for it.
struct Widths {
    name: u16,
    peak: u16,
    summary: u16,
    coverage: u16,
}

impl Widths {
    fn fitting(width: u16, rows: &[&Reading]) -> Self {
        let longest = rows.iter().map(|row| row.metric.name.len()).max().unwrap_or(0);
        let name = (longest.clamp(10, 44) as u16 + 2).min(width * 2 / 5);
        let mut room = width.saturating_sub(name + VALUE_WIDTH + 9);
        let mut grant = |each: u16, columns: u16| match room.checked_sub(each * columns) {
            Some(left) => {
                room = left;
                each
            }
            None => 0,
        };
        let (summary, coverage, peak) = (grant(VALUE_WIDTH, 2), grant(6, 1), grant(7, 1));
        Self { name, summary, coverage, peak: if room >= 24 && peak > 0 { peak + 9 } else { peak } }
    }

    /// The places of the sortable columns in one line, and the rest, which is for the sparkline.
    fn split(&self, mut line: Rect) -> ([(Column, Rect); 6], Rect) {
        let cells = [
            (Column::Name, take_left(&mut line, self.name)),
            (Column::Now, take_left(&mut line, VALUE_WIDTH)),
            (Column::Peak, take_left(&mut line, self.peak)),
            (Column::Mean, take_left(&mut line, self.summary)),
            (Column::Max, take_left(&mut line, self.summary)),
            (Column::Coverage, take_right(&mut line, self.coverage)),
        ];
        take_left(&mut line, 2);
        (cells, line)
    }
}

fn table(
    canvas: &mut Canvas,
    mut area: Rect,
    agent: &AgentFrame,
    rows: &[&Reading],
    cursor: usize,
) {
    let widths = Widths::fitting(area.width, rows);
    let without_bar = |line: Rect| Rect { width: line.width.saturating_sub(2), ..line };
    let (cells, history) = widths.split(without_bar(take_top(&mut area, 1)));
    canvas.line(history, canvas.span("HISTORY", Tone::Muted));
    for ((column, place), title) in
        cells.into_iter().zip([" METRIC", "NOW", "PEAK", "MEAN", "MAX", "SEEN"])
    {
        let sort = canvas.app.sort;
        let title =
            canvas.heading(title, (sort.column == Some(column)).then(|| sort.is_ascending()));
        if column == Column::Name {
            canvas.line(place, title)
        } else {
            canvas.right(place, title)
        }
        canvas.target(place, Target::Sort(column));
    }

    for (nth, at) in canvas.scroll(List::Metrics, area, cursor, rows.len()).enumerate() {
        let line = without_bar(row(area, nth));
        table_row(canvas, &widths, line, agent, rows[at]);
        if at == cursor {
            canvas.highlight(Rect { width: line.width + 1, ..line });
        }
        canvas.target(line, Target::Metric(rows[at].metric.name.clone()));
    }
}

fn table_row(
    canvas: &mut Canvas,
    widths: &Widths,
    line: Rect,
    agent: &AgentFrame,
    reading: &Reading,
) {
    let (metric, history) = (&reading.metric, canvas.app.history());
    let ([name, now, peak, mean, max, coverage], trend) = widths.split(line);
    let [name, now, mut peak, mean, max, coverage] =
        [name, now, peak, mean, max, coverage].map(|cell| cell.1);
    let tone = if is_unsupported(reading) { Tone::Muted } else { Tone::Text };
    canvas.line(name, canvas.span(format!(" {}", metric.name), tone));
    match &reading.value {
        Ok(value) => canvas.right(now, canvas.bold(quantity(*value, metric.unit), Tone::Text)),
        Err(gap) => {
            canvas.right(now, canvas.span(gap_word(gap.kind, now.width), gap_tone(gap.kind)))
        }
    }

    let summary = history.series(agent.id(), &metric.name).and_then(|s| s.summary(canvas.app.span));
    let Some(summary) = summary else {
        let detail = reading.value.as_ref().err().and_then(|gap| gap.detail()).unwrap_or_default();
        let rest = Rect { x: now.right(), width: line.right() - now.right(), ..line };
        return canvas.line(rest, canvas.span(format!("  {detail}"), Tone::Muted));
    };
    if let Some(share) = reading.share_of_limit() {
        canvas.right(
            take_right(&mut peak, 5),
            canvas.span(format!("{:.0}%", 100.0 * share), Tone::Muted),
        );
        take_left(&mut peak, 3);
        canvas.meter(peak, share, Tone::of(metric));
    }
    canvas.right(mean, canvas.span(quantity(summary.mean, metric.unit), Tone::Muted));
    canvas.right(max, canvas.span(quantity(summary.max, metric.unit), Tone::Muted));
    canvas.sparkline(trend, agent.id(), reading);
    if let Some(share) = reading.coverage {
        let tone = if share < 0.95 { Tone::Warning } else { Tone::Muted };
        canvas.right(coverage, canvas.span(format!("{:.0}%", 100.0 * share), tone));
    }
}
