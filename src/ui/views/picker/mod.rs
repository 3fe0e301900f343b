//! The counter picker: the cost of the selection, a list with live values, and what a row means.

mod list;
mod passes;

use ratatui::layout::Margin;

use self::list::{MetricList, Row};
use self::passes::PassPlan;
use crate::model::{AgentFrame, Metric, Origin, Selection};
use crate::ui::prelude::*;

const SIZE: Size = Size::new(132, 38);

#[derive(Default)]
pub struct Picker {
    list: MetricList,
    table: Table,
    /// A choice applies to the selected agent alone.
    is_for_one_agent: bool,
    plan: PassPlan,
}

impl Picker {
    pub fn start_search(&mut self) {
        self.list.search = TextField::typing();
        self.table.cursor = 0;
    }

    /// Its search, which is about to be edited.
    pub fn text_field(&mut self) -> Option<&mut TextField> {
        if self.list.search.is_typing {
            self.table.cursor = 0;
        }
        Some(&mut self.list.search)
    }

    pub fn act(&mut self, action: Action, shared: &mut Shared) -> Next {
        if self.list.search.is_typing && self.list.search.act(action) {
            return Next::Stay;
        }
        // The rows borrow from this copy, which leaves `shared` free to change.
        let agent = shared.agent().cloned();
        let rows = agent.as_ref().map(|agent| self.list.rows(agent)).unwrap_or_default();
        self.table.cursor = self.table.cursor.min(rows.len().saturating_sub(1));
        self.table.act(action, &rows);
        match (action, agent.as_ref().zip(rows.get(self.table.cursor))) {
            (Action::Open, Some((_, Row::Group { is_open, .. }))) => self.set_open(&rows, !is_open),
            (Action::Open | Action::Back, _) => return Next::Close,
            (Action::Left | Action::Right, _) => self.set_open(&rows, action == Action::Right),
            (Action::Toggle | Action::ClickCheckbox(_), Some((agent, row))) => {
                self.toggle(agent, row, shared);
            }
            (Action::Scope, _) => self.is_for_one_agent = !self.is_for_one_agent,
            (Action::NextView, _) => shared.step_agent(true),
            (Action::PreviousView, _) => shared.step_agent(false),
            _ => {}
        }
        Next::Stay
    }

    /// Unfolds or folds the group that the cursor is in.
    fn set_open(&mut self, rows: &[Row], should_be_open: bool) {
        for (index, row) in rows.iter().enumerate().take(self.table.cursor + 1).rev() {
            if let Row::Group { name, is_open, .. } = row {
                if *is_open != should_be_open {
                    self.list.toggle_group(name);
                    self.table.cursor = index;
                }
                return;
            }
        }
    }

    fn toggle(&mut self, agent: &AgentFrame, row: &Row, shared: &mut Shared) {
        let is_wanted = !row.metrics().iter().all(|metric| shared.is_selected(agent, metric));
        let scope = self.is_for_one_agent.then(|| agent.id());
        let change = |selection: &mut Selection| {
            for metric in row.metrics() {
                selection.set(scope, &metric.name, is_wanted);
            }
        };
        if self.is_for_one_agent {
            shared.select_here(change);
        } else {
            shared.select_everywhere(change);
        }
        if is_wanted {
            shared.chosen_metric = row.metrics().first().map(|metric| metric.name.clone());
        }
        self.list.search.is_typing = false;
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let Some(agent) = canvas.shared.agent() else { return };
        let mut inside = self.draw_popup(canvas, area, agent);
        self.plan.update(agent, canvas.shared.selection());
        canvas.line(inset(take_top(&mut inside, 1)), self.plan.line(canvas, agent));
        self.list.search.draw(canvas, inset(take_top(&mut inside, 1)), "/ ");
        let description_area = if inside.width >= 100 {
            take_right(&mut inside, 46).inner(Margin::new(2, 0))
        } else {
            let height = (inside.height / 3).min(6);
            let mut bottom = take_bottom(&mut inside, height);
            canvas.meter(take_top(&mut bottom, 1), 0.0, Tone::Faint);
            inset(bottom)
        };

        let rows = self.list.rows(agent);
        self.table.cursor = self.table.cursor.min(rows.len().saturating_sub(1));
        let Some(selected) = rows.get(self.table.cursor) else {
            return canvas.text(inside, " Nothing matches.", Tone::Muted);
        };
        self.table.draw(canvas, inside, &[], &rows, |canvas, row, cells| {
            draw_row(canvas, cells, agent, row, self.list.search.is_set());
        });
        let description = match selected {
            Row::Metric(metric) => describe(canvas, agent, metric),
            Row::Group { name, members, .. } => vec![
                canvas.bold(*name, Tone::Text).into(),
                canvas.span(pluralize(members.len(), "metric", "metrics"), Tone::Muted).into(),
            ],
        };
        canvas.paragraph(description_area, description);
    }

    /// Returns the inside.
    fn draw_popup(&self, canvas: &mut Canvas, area: Rect, agent: &AgentFrame) -> Rect {
        use Action::{Back, NextView, Open, SavePreset, Scope, Search, Toggle};
        let id = agent.id().to_string();
        let scope = if self.is_for_one_agent { &id } else { "all agents" };
        let other_scope = if self.is_for_one_agent { "all agents" } else { "this agent only" };
        let mut hints = vec![(Toggle, "on/off")];
        if self.list.search.is_typing {
            hints.extend([(Open, "keep"), (Back, "cancel")]);
        } else {
            hints.extend([(Search, "search"), (Scope, other_scope), (NextView, "next agent")]);
            hints.extend([(SavePreset, "save"), (Back, "close")]);
        }
        let aside = vec![canvas.span("applies to ", Tone::Muted), canvas.bold(scope, Tone::Text)];
        canvas.popup(area, SIZE, &format!("Counters of {id}"), aside, &hints)
    }
}

/// In a flat list, as a search gives, each metric is followed by its group.
fn draw_row(canvas: &mut Canvas, cells: Cells, agent: &AgentFrame, row: &Row, is_flat: bool) {
    let mut line = Rect { width: cells.rest.width.saturating_sub(1), ..cells.rest };
    let selected = row.metrics().iter().filter(|it| canvas.shared.is_selected(agent, it)).count();
    let metric = match row {
        Row::Metric(metric) => metric,
        Row::Group { name, members, is_open } => {
            let marker = canvas.span(if *is_open { " - " } else { " + " }, Tone::Muted);
            let count = canvas.span(format!("  {selected}/{}", members.len()), Tone::Muted);
            return canvas.line(line, vec![marker, canvas.bold(*name, Tone::Text), count]);
        }
    };
    take_left(&mut line, if is_flat { 1 } else { 3 });
    let checkbox = take_left(&mut line, 4);
    canvas.on_click(checkbox, Action::ClickCheckbox(cells.index));
    let on = canvas.bold("[x]", Tone::Accent);
    canvas.line(checkbox, if selected > 0 { on } else { canvas.span("[ ]", Tone::Muted) });
    if let Some(reading) = agent.reading(&metric.name).filter(|_| selected > 0) {
        if line.width > 56 {
            canvas.sparkline(take_right(&mut line, 12), agent.id(), reading);
            take_right(&mut line, 1);
        }
        let value = match &reading.value {
            Ok(value) => canvas.span(quantity(*value, metric.unit), Tone::Text),
            Err(gap) => canvas.gap(gap.kind, 11),
        };
        canvas.line_right(take_right(&mut line, 12), value);
    }
    let name = canvas.span(metric.name.as_str(), Tone::Text);
    let group = if is_flat { format!("  {}", metric.block) } else { String::new() };
    canvas.line(line, vec![name, canvas.span(group, Tone::Muted)]);
}

fn describe<'a>(canvas: &Canvas, agent: &AgentFrame, metric: &'a Metric) -> Vec<Line<'a>> {
    let cost = match &metric.origin {
        Origin::Sensor => "a sensor".into(),
        Origin::Counter(claims) => {
            pluralize(claims.iter().map(|it| it.slots).sum(), "slot", "slots")
        }
        Origin::Derived { inputs, .. } => {
            format!("from {}", pluralize(inputs.len(), "counter", "counters"))
        }
    };
    let mut facts = format!("  {} · {cost}", metric.unit.name().replace('_', " "));
    for (dimension, extent) in &metric.dimensions {
        facts += &format!(" · {extent} × {}", dimension.name());
    }
    let name = canvas.bold(metric.name.as_str(), Tone::of_metric(metric));
    let gap = agent.reading(&metric.name).and_then(|reading| reading.value.as_ref().err());
    let mut lines = vec![Line::from(vec![name, canvas.span(facts, Tone::Muted)])];
    lines.extend(canvas.explain(metric, gap, Tone::Text));
    lines
}
