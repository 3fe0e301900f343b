//! One agent: a table of its metrics, and the selected one as a chart and by instance.

use crate::model::{AgentFrame, AgentId, Gap, Reading, portable};
use crate::ui::prelude::*;
use crate::ui::widgets::roofline::Roofline;

const MIN_WIDTH_FOR_SIDE_BY_SIDE: u16 = 150;
const MIN_HEIGHT_FOR_CONSTANTS: u16 = 30;
const VALUE_WIDTH: u16 = 11;
const METER_WIDTH: u16 = 9;
/// Lower coverage gets a warning colour.
const MIN_GOOD_COVERAGE: f64 = 0.95;

#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    /// Counters and then sensors, each as their catalogue lists them.
    #[default]
    Catalogue,
    Name,
    Now,
    Peak,
    Mean,
    Max,
    Coverage,
}

impl SortKey for Field {
    fn starts_ascending(self) -> bool {
        matches!(self, Self::Catalogue | Self::Name)
    }
}

/// What each column sorts by.
const FIELDS: [Option<Field>; 7] = {
    use Field::*;
    [Some(Name), Some(Now), Some(Peak), Some(Mean), Some(Max), None, Some(Coverage)]
};

#[derive(Default)]
pub struct AgentView {
    table: Table,
    sort: Sort<Field>,
}

impl View for AgentView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        let Some(agent) = shared.agent() else { return };
        pad_top(&mut area);
        status::draw_identity(canvas, take_top(&mut area, 1), agent);
        if let Some(line) = status::verdict_line(canvas, agent).filter(|_| area.height > 10) {
            canvas.line(take_top(&mut area, 1), line);
        }
        for note in agent.notes.iter().take(2) {
            canvas.text(take_top(&mut area, 1), format!(" {note}"), Tone::Warning);
        }
        let rows = self.rows(shared);
        // A low screen shows them once the user has gone past all that changes.
        if area.height >= MIN_HEIGHT_FOR_CONSTANTS || self.table.cursor + 1 >= rows.len() {
            draw_constants(canvas, &mut area, agent);
        }
        let Some(selected) = rows.get(self.table.cursor) else {
            return canvas.text(area, " No metric is selected.", Tone::Muted);
        };
        let height = table_height(rows.len());
        let table = if shared.is_maximised { Rect::ZERO } else { take_table(&mut area, height) };
        let columns = self.columns(table.width, &rows);
        self.table.draw(canvas, table, &columns, &rows, |canvas, reading, cells| {
            draw_row(canvas, cells, agent.id(), reading);
        });
        draw_explanation(canvas, &mut area, selected);
        draw_charts(canvas, area, agent, selected);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = self.rows(shared);
        match action {
            _ if let Some(reading) = self.table.act(action, &rows) => {
                shared.chosen_metric = Some(reading.metric.name.clone());
            }
            Action::Pin if let Some(reading) = rows.get(self.table.cursor) => {
                shared.toggle_pin(reading.metric.name.clone());
            }
            Action::Open => shared.is_maximised = !shared.is_maximised,
            Action::Left | Action::Right => shared.step_agent(action == Action::Right),
            _ => self.sort.act(action, &FIELDS),
        }
    }

    fn hints(&self) -> &'static [Hint] {
        use Action::{Counters, Pin, Presets, Sort};
        &[(Counters, "counters"), (Presets, "presets"), (Sort, "sort"), (Pin, "pin")]
    }
}

impl AgentView {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<&'a Reading> {
        let Some(agent) = shared.agent() else { return Vec::new() };
        let mut rows = Vec::from_iter(&agent.readings);
        rows.retain(|reading| !is_constant(shared, agent.id(), reading));
        let sort = self.sort;
        if matches!(sort.key, Field::Catalogue | Field::Name) {
            if sort.key == Field::Name {
                rows.sort_by_cached_key(|reading| reading.metric.name.to_lowercase());
            } else {
                rows.sort_by_key(|reading| reading.metric.is_sensor());
            }
            if !sort.is_ascending {
                rows.reverse();
            }
            rows.sort_by_key(|reading| is_unsupported(reading));
        } else {
            let with_amount = |reading| (amount(shared, agent.id(), reading, sort.key), reading);
            let mut amounts: Vec<_> = rows.into_iter().map(with_amount).collect();
            amounts.sort_by(|&(a, _), &(b, _)| sort.compare(a, b, f64::total_cmp));
            rows = amounts.into_iter().map(|(_, reading)| reading).collect();
        }
        self.table.follow(&rows, |row| Some(&row.metric.name) == shared.chosen_metric.as_ref());
        rows
    }

    /// A column for which there is no room has no width.
    fn columns(&self, width: u16, rows: &[&Reading]) -> [Column; FIELDS.len()] {
        let longest_name = rows.iter().map(|row| row.metric.name.len()).max().unwrap_or(0);
        let name = (longest_name.clamp(10, 44) as u16 + 2).min(width * 2 / 5);
        // This leaves at least five cells for the sparkline, with two blanks on either side.
        let mut spare = width.saturating_sub(name + VALUE_WIDTH + 9);
        let mut claim = |wanted: u16| {
            let granted = if wanted <= spare { wanted } else { 0 };
            spare -= granted;
            granted
        };
        let summary = claim(2 * VALUE_WIDTH) / 2;
        let coverage = claim(6);
        let mut peak = claim(7);
        if spare >= 24 {
            peak += METER_WIDTH;
        }
        let history = width.saturating_sub(name + VALUE_WIDTH + peak + 2 * summary + coverage + 4);
        [
            Column::left(" METRIC", name).sortable(Field::Name, self.sort),
            Column::right("NOW", VALUE_WIDTH).sortable(Field::Now, self.sort),
            Column::right("PEAK", peak).sortable(Field::Peak, self.sort),
            Column::right("MEAN", summary).sortable(Field::Mean, self.sort),
            Column::right("MAX", summary).sortable(Field::Max, self.sort),
            Column::left("HISTORY", history).indented(2),
            Column::right("SEEN", coverage).sortable(Field::Coverage, self.sort),
        ]
    }
}

/// A limit, a setting or a count of errors gets a row only once it changes.
fn is_constant(shared: &Shared, agent: AgentId, reading: &Reading) -> bool {
    let metric = &reading.metric;
    let is_flat = || {
        let series = shared.history().series(agent, &metric.name);
        let values = (0..shared.span).map_while(|age| series?.at(age)).flatten();
        values.clone().reduce(f32::min) == values.reduce(f32::max)
    };
    let is_clean = metric.is_cumulative && reading.measured() == Some(0.0);
    (metric.is_constant || is_clean) && reading.value.is_ok() && is_flat()
}

fn draw_constants(canvas: &mut Canvas, area: &mut Rect, agent: &AgentFrame) {
    let constants = agent.readings.iter().filter(|it| is_constant(canvas.shared, agent.id(), it));
    // Blanks that do not break keep each value beside its name.
    let texts = constants.filter_map(|it| {
        let text = format!("{} {}", it.metric.name, quantity(it.measured()?, it.metric.unit));
        Some(text.replace(' ', "\u{a0}"))
    });
    let text = Vec::from_iter(texts).join(", ");
    if !text.is_empty() && area.height > 10 && !canvas.shared.is_maximised {
        let mut room = Rect { height: area.height / 4, ..*area };
        canvas.wrapped(&mut room, canvas.span(text, Tone::Muted).into());
        take_top(area, room.y - area.y);
    }
}

/// The table goes on top, or on the left of a screen that is wide and too low for that.
fn take_table(area: &mut Rect, wanted: u16) -> Rect {
    let Rect { width, height, .. } = *area;
    if width >= MIN_WIDTH_FOR_SIDE_BY_SIDE && height < 2 * wanted - wanted.min(8) {
        take_left(area, (width * 11 / 20).min(120))
    } else if height < 14 {
        take_top(area, height.saturating_sub(1))
    } else {
        take_top(area, wanted.min((height * 9 / 20).max(height.saturating_sub(24))))
    }
}

/// Takes the bottom of `area`, and more of it where a gap needs explaining.
fn draw_explanation(canvas: &mut Canvas, area: &mut Rect, reading: &Reading) {
    let mut lines = canvas.explain(&reading.metric, reading.value.as_ref().err(), Tone::Muted);
    let width = usize::from(area.width.saturating_sub(8)).max(1);
    let wanted = lines.iter().map(|line| line.width().div_ceil(width)).sum::<usize>().min(6) as u16;
    let max_height = if reading.value.is_ok() { area.height / 7 } else { area.height / 3 };
    let text_area = inset(take_bottom(area, wanted.min(max_height.max(1))));
    if text_area.height == 1 {
        canvas.line(text_area, lines.swap_remove(0));
    } else {
        canvas.paragraph(text_area, lines);
    }
}

fn draw_charts(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame, reading: &Reading) {
    let heat_height = heat::height(reading, area.width).min(area.height.saturating_sub(6));
    if heat_height >= 3 {
        heat::draw(canvas, take_bottom(&mut area, heat_height), reading);
    }
    let Rect { width, height, .. } = area;
    if let Some(roofline) = Roofline::of(agent).filter(|_| height >= 6) {
        if width >= 100 {
            roofline.draw(canvas, take_right(&mut area, width / 2));
        } else if height >= 24 {
            roofline.draw(canvas, take_bottom(&mut area, height / 2));
        } else if reading.metric.name == portable::FLOPS {
            return roofline.draw(canvas, area);
        }
    }
    if area.height >= 3 {
        chart::draw(canvas, area, Chart::new(agent.id(), reading));
    }
}

fn amount(shared: &Shared, agent: AgentId, reading: &Reading, field: Field) -> Option<f64> {
    let summary = || shared.history().series(agent, &reading.metric.name)?.summary(shared.span);
    match field {
        Field::Catalogue | Field::Name => None,
        Field::Now => reading.measured(),
        Field::Peak => reading.share_of_limit(),
        Field::Mean => Some(summary()?.mean),
        Field::Max => Some(summary()?.max),
        Field::Coverage => reading.coverage,
    }
}

fn draw_row(canvas: &mut Canvas, mut cells: Cells, agent: AgentId, reading: &Reading) {
    let metric = &reading.metric;
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let tone = if is_unsupported(reading) { Tone::Muted } else { Tone::Text };
    cells.draw(canvas, canvas.span(format!(" {}", metric.name), tone));
    cells.draw(canvas, canvas.value(reading, VALUE_WIDTH));

    let series = canvas.shared.history().series(agent, &metric.name);
    let Some(summary) = series.and_then(|series| series.summary(canvas.shared.span)) else {
        let detail = reading.value.as_ref().err().and_then(Gap::detail).unwrap_or_default();
        take_right(&mut cells.rest, 1);
        return canvas.text(cells.rest, format!("  {detail}"), Tone::Muted);
    };
    let mut peak = cells.take();
    if let Some(share) = reading.share_of_limit() {
        canvas.text_right(take_right(&mut peak, 5), percent(share), Tone::Muted);
        take_left(&mut peak, 3);
        canvas.meter(peak, share, Tone::of_metric(metric));
    }
    cells.draw(canvas, canvas.span(quantity(summary.mean, metric.unit), Tone::Muted));
    cells.draw(canvas, canvas.span(quantity(summary.max, metric.unit), Tone::Muted));
    canvas.sparkline(cells.take(), agent, reading);
    if let Some(share) = reading.coverage {
        let tone = if share < MIN_GOOD_COVERAGE { Tone::Warning } else { Tone::Muted };
        cells.draw(canvas, canvas.span(percent(share), tone));
    }
}
