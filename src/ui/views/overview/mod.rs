//! A row for each agent and the top finding; then processes and charts, in the room that is left.

mod columns;
mod processes;

use self::columns::{DataColumn, SPACING};
use crate::model::display::NO_GPU;
use crate::model::{AgentFrame, Finding, State};
use crate::ui::prelude::*;
use crate::ui::widgets::canvas::wrapped_height;
use crate::ui::widgets::chart_grid::MIN_CHART_SIZE;

const MIN_HEIGHT_FOR_CHARTS: u16 = 8;
const MIN_CHART_HEIGHT: u16 = 5;
const MIN_TABLE_HEIGHT: u16 = 2;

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
        let finding = top_finding(shared, selected);
        let story = finding.map_or_else(Vec::new, |(subject, finding)| {
            let owner = Some(subject.id()).filter(|&id| id != selected.id());
            status::finding_lines(canvas, finding, owner)
        });
        let story_height: u16 = story.iter().map(|line| wrapped_height(line, area)).sum();
        let wanted = table_height(agents.len());
        let height = match area.height.saturating_sub(story_height) {
            _ if shared.is_maximised => 0,
            height if wanted + MIN_HEIGHT_FOR_CHARTS <= height => wanted,
            height @ 36.. => height - MIN_CHART_SIZE.height - 2,
            height => wanted.min(height.saturating_sub(1).max(MIN_TABLE_HEIGHT)),
        };
        self.draw_table(canvas, take_top(&mut area, height), &agents);
        if area.height > MIN_HEIGHT_FOR_CHARTS + story_height + 2 && !shared.is_maximised {
            take_top(&mut area, 1);
        }
        draw_details(canvas, &mut area, selected, story_height);
        for line in story {
            canvas.wrapped(&mut area, line);
        }
        if !shared.is_maximised {
            processes::draw(canvas, &mut area, selected.id());
        }
        if area.height >= MIN_CHART_HEIGHT {
            chart_grid::draw_key_metrics(canvas, area, selected, finding);
        }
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
        use Action::{Counters, Open, Presets, Stacks};
        &[(Counters, "counters"), (Stacks, "stacks"), (Presets, "presets"), (Open, "open")]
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

/// The selected agent's, or else the worst of all.
fn top_finding<'a>(
    shared: &'a Shared,
    selected: &'a AgentFrame,
) -> Option<(&'a AgentFrame, &'a Finding)> {
    let first = |agent: &'a AgentFrame| Some((agent, agent.findings().first()?));
    let worst = || shared.agents().into_iter().filter_map(first).min_by(|a, b| a.1.compare(b.1));
    first(selected).or_else(worst)
}

/// Who the agent is and how it is doing, as far as that leaves `reserved` rows.
fn draw_details(canvas: &mut Canvas, area: &mut Rect, agent: &AgentFrame, reserved: u16) {
    let supported = agent.readings.iter().filter(|reading| !is_unsupported(reading));
    let first_gap = supported.filter_map(describe_gap).next();
    let remark = agent.notes.first().map(ToString::to_string).or(first_gap);
    let remark_height = u16::from(remark.is_some());
    if area.height > reserved + remark_height {
        status::draw_identity(canvas, take_top(area, 1), agent);
    }
    let verdict = status::verdict_line(canvas, agent).filter(|_| agent.findings().is_empty());
    if let Some(line) = verdict.filter(|_| area.height > reserved + remark_height) {
        canvas.line(take_top(area, 1), line);
    }
    if let Some(remark) = remark.filter(|_| area.height > reserved) {
        canvas.text(take_top(area, 1), format!(" {remark}"), Tone::Muted);
    }
}
