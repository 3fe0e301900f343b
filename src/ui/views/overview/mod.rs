//! A row for each agent, and charts of the selected one in the room that is left.

mod columns;

use self::columns::{DataColumn, SPACING};
use crate::model::display::NO_GPU;
use crate::model::{AgentFrame, State};
use crate::ui::prelude::*;
use crate::ui::widgets::chart_grid::MIN_CHART_SIZE;

const MIN_HEIGHT_FOR_CHARTS: u16 = 8;

#[derive(Default)]
pub struct Overview {
    table: Table,
}

impl View for Overview {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        let Some(selected) = shared.agent() else { return };
        if shared.frame().is_some_and(|frame| !frame.has_gpus) {
            canvas.text(take_top(&mut area, 1), format!(" {NO_GPU}"), Tone::Warning);
        }
        if area.height > 6 && are_counters_off(shared.all_agents()) {
            let hint = (Action::Start, "starts them, at some cost to the job");
            canvas.prompt(take_bottom(&mut area, 1), " Hardware counters are off: ", hint);
        }
        pad_top(&mut area);
        let agents = self.rows(shared);
        let wanted = table_height(agents.len());
        let height = match area.height {
            _ if shared.is_maximised => 0,
            height if wanted + MIN_HEIGHT_FOR_CHARTS <= height => wanted,
            height @ 36.. => height - MIN_CHART_SIZE.height - 2,
            height => wanted.min(height.saturating_sub(1)),
        };
        self.draw_table(canvas, take_top(&mut area, height), &agents);
        if area.height > MIN_HEIGHT_FOR_CHARTS + 2 && !shared.is_maximised {
            take_top(&mut area, 1);
        }
        draw_details(canvas, area, selected);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let agents = self.rows(shared);
        if self.table.is_opening(action) {
            shared.view = ViewId::Agent;
        } else if let Some(agent) = self.table.act(action, &agents) {
            shared.chosen_agent = Some(agent.id());
        } else if let Some(gpu) = shared.agent_id().map(|id| id.parent().unwrap_or(id)) {
            if action == Action::Right {
                shared.folded.remove(&gpu);
            } else if action == Action::Left && shared.all_agents().iter().any(|it| it.id() == gpu)
            {
                shared.folded.insert(gpu);
                shared.chosen_agent = Some(gpu);
            }
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[(Action::Counters, "counters"), (Action::Presets, "presets"), (Action::Open, "open")]
    }
}

impl Overview {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<&'a AgentFrame> {
        let agents = shared.unfolded_agents();
        let selected = shared.agent_id();
        // A partition that is folded away leaves the cursor on its GPU.
        self.table.cursor = agents.iter().rposition(|it| Some(it.id()) <= selected).unwrap_or(0);
        agents
    }

    fn draw_table(&mut self, canvas: &mut Canvas, area: Rect, agents: &[&AgentFrame]) {
        let has_partitions = agents.iter().any(|agent| agent.id().parent().is_some());
        let id_width = if has_partitions { 10 } else { 7 };
        let min_status_width = match area.width {
            ..60 => 0,
            60..100 => 15,
            _ => 20,
        };
        let width = area.width.saturating_sub(id_width + 1);
        let data = columns::choose(agents, width.saturating_sub(min_status_width));

        let mut columns = vec![Column::left(" AGENT", id_width)];
        columns.extend(data.iter().map(DataColumn::header));
        let status_width = width - data.iter().map(|it| it.width() + SPACING).sum::<u16>();
        columns.push(Column::left(if status_width >= 7 { "VERDICT" } else { "" }, status_width));
        for column in columns.iter_mut().skip(2) {
            column.indent = SPACING;
        }
        self.table.draw(canvas, area, &columns, agents, |canvas, agent, mut cells| {
            let next = agents.get(cells.index + 1).copied();
            cells.draw(canvas, id_label(canvas, agent, next));
            for column in &data {
                column.draw(canvas, cells.take(), agent);
            }
            if let Some(status) = Status::of(agent) {
                cells.draw(canvas, canvas.span(status.text(), status.tone));
            }
        });
    }
}

/// Whether there are hardware counters that cost something to run, and none of them is running.
fn are_counters_off(agents: &[AgentFrame]) -> bool {
    let mut are_running = Vec::new();
    for agent in agents {
        let counters = agent.catalogues.iter().filter(|catalogue| !catalogue.pools.is_empty());
        let costly = counters.filter(|catalogue| catalogue.cost_note.is_some());
        are_running.extend(costly.map(|catalogue| catalogue.is_read_in(&agent.readings)));
    }
    !are_running.is_empty() && !are_running.contains(&true)
}

/// A partition hangs on a branch of its GPU, and a folded GPU has a `+`.
fn id_label(canvas: &Canvas, agent: &AgentFrame, next: Option<&AgentFrame>) -> Vec<Span<'static>> {
    let id = agent.id();
    let tone = if agent.state == State::Active { Tone::Text } else { Tone::Muted };
    if id.parent().is_some() {
        let has_sibling_below = next.is_some_and(|next| next.id().parent() == id.parent());
        let branch = if has_sibling_below { " ├" } else { " └" };
        return vec![canvas.span(branch, Tone::Faint), canvas.span(id.to_string(), tone)];
    }
    let is_folded = canvas.shared.folded.contains(&id)
        && canvas.shared.frame().is_some_and(|frame| !frame.partitions_of(id).is_empty());
    let marker = if is_folded { "+" } else { "" };
    vec![canvas.bold(format!(" {id}"), tone), canvas.span(marker, Tone::Muted)]
}

fn draw_details(canvas: &mut Canvas, mut area: Rect, agent: &AgentFrame) {
    let supported = agent.readings.iter().filter(|reading| !is_unsupported(reading));
    let first_gap = supported.filter_map(describe_gap).next();
    let remark = agent.notes.first().map(ToString::to_string).or(first_gap);
    if area.height > 1 || remark.is_none() {
        status::draw_identity(canvas, take_top(&mut area, 1), agent);
    }
    if let Some(finding) = agent.findings().first() {
        status::draw_finding(canvas, &mut area, finding);
    } else if let Some(line) = status::verdict_line(canvas, agent) {
        canvas.line(take_top(&mut area, 1), line);
    }
    if let Some(remark) = remark {
        canvas.text(take_top(&mut area, 1), format!(" {remark}"), Tone::Muted);
    }
    if area.height >= 5 {
        chart_grid::draw_key_metrics(canvas, area, agent);
    }
}
