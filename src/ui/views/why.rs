//! The findings of every GPU, by kind, and the selected one in full.

use crate::model::display::step_time;
use crate::model::{AgentFrame, AgentId, Bound, Finding, Unit};
use crate::ui::prelude::*;
use crate::ui::widgets::call_tree;

const DETAILS_HEIGHT: u16 = 7;
const MIN_HEIGHT_FOR_CHARTS: u16 = 7;
/// The list of findings gives up rows until the tree has this many.
const TREE_HEIGHT: u16 = 8;
const MIN_TABLE_HEIGHT: u16 = 4;

#[derive(Default)]
pub struct WhyView {
    table: Table,
    /// Which of the chosen agent's findings is selected.
    chosen: usize,
}

/// A GPU that has no finding has a row too.
#[derive(Clone, Copy)]
struct Row<'a> {
    agent: &'a AgentFrame,
    index: usize,
    finding: Option<&'a Finding>,
}

impl View for WhyView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let rows = self.rows(canvas.shared);
        let Some(&selected) = rows.get(self.table.cursor) else {
            return canvas.text(area, " There is no GPU to diagnose.", Tone::Muted);
        };
        pad_top(&mut area);
        let columns = [
            Column::left(" AGENT", 8),
            Column::left("FINDING", 24).indented(1),
            Column::right("LOST", 5),
            Column::left("EVIDENCE", u16::MAX).indented(2),
        ];
        let blame = selected.finding.map(|it| &it.blame).filter(|it| !it.stacks.is_empty());
        let tree_height = blame.map_or(0, call_tree::height);
        let reserved = DETAILS_HEIGHT + tree_height.min(TREE_HEIGHT);
        let room = area.height.saturating_sub(reserved).max(MIN_TABLE_HEIGHT);
        let height = table_height(rows.len()).min(room);
        self.table.draw(canvas, take_top(&mut area, height), &columns, &rows, draw_row);
        take_top(&mut area, 1);
        status::draw_identity(canvas, take_top(&mut area, 1), selected.agent);
        draw_details(canvas, &mut area, selected);
        if let Some(blame) = blame.filter(|_| area.height >= 3) {
            call_tree::draw(canvas, take_top(&mut area, tree_height), blame);
        }
        if area.height >= MIN_HEIGHT_FOR_CHARTS {
            let finding = selected.finding.map(|finding| (selected.agent, finding));
            chart_grid::draw_key_metrics(canvas, area, selected.agent, finding);
        }
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = self.rows(shared);
        if self.table.is_opening(action) {
            shared.chosen_agent = rows.get(self.table.cursor).map(|row| row.agent.id());
            shared.view = ViewId::Processes;
        } else if let Some(row) = self.table.act(action, &rows) {
            self.chosen = row.index;
            shared.chosen_agent = Some(row.agent.id());
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[
            (Action::Stacks, "stacks"),
            (Action::Open, "its processes"),
            (Action::Start, "run counters"),
        ]
    }
}

impl WhyView {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for agent in shared.agents().into_iter().filter(|agent| agent.id() != AgentId::Cpu) {
            let findings = agent
                .findings()
                .iter()
                .map(Some)
                .chain(agent.findings().is_empty().then_some(None));
            rows.extend(findings.enumerate().map(|(index, finding)| Row { agent, index, finding }));
        }
        // By kind and not by time lost, so that rows keep their places as the figures change.
        rows.sort_by_key(|row| {
            row.agent.findings().first().map_or(usize::MAX, |it| it.kind as usize)
        });
        let is_chosen =
            |row: &Row| Some(row.agent.id()) == shared.chosen_agent && row.index <= self.chosen;
        self.table.cursor = rows.iter().rposition(is_chosen).unwrap_or(0);
        rows
    }
}

fn draw_row(canvas: &mut Canvas, row: &Row, mut cells: Cells) {
    cells.draw(canvas, canvas.bold(format!(" {}", row.agent.id()), Tone::Text));
    let (words, lost, evidence) = match (row.finding, doubt(row.agent)) {
        (Some(finding), _) => {
            let words = canvas.span(finding.kind.words(), Tone::of_finding(finding.kind));
            (words, time_lost(finding), finding.evidence.clone())
        }
        (None, Some(doubt)) => (canvas.span("not sure", Tone::Muted), None, doubt.into()),
        (None, None) => {
            let status = Status::of(row.agent).map(|status| status.text());
            (canvas.span("none", Tone::Muted), None, status.unwrap_or_default())
        }
    };
    cells.draw(canvas, words);
    cells.draw(canvas, canvas.span(lost.unwrap_or_default(), Tone::Text));
    cells.draw(canvas, canvas.span(evidence, Tone::Muted));
}

fn time_lost(finding: &Finding) -> Option<String> {
    let bound = match finding.lost_bound() {
        Some(Bound::Lower) => "≥",
        Some(Bound::Upper) => "≤",
        None => "",
    };
    Some(bound.to_owned() + &quantity(100.0 * finding.lost?, Unit::Percent))
}

fn doubt(agent: &AgentFrame) -> Option<&str> {
    agent.diagnosis.as_ref()?.unsure.as_deref()
}

fn draw_details(canvas: &mut Canvas, area: &mut Rect, Row { agent, finding, .. }: Row) {
    if let Some(finding) = finding {
        for line in status::finding_lines(canvas, finding, None) {
            canvas.wrapped(area, line);
        }
        let process = agent.processes.list.iter().find(|it| Some(it.info.pid) == finding.pid);
        if let Some(info) = process.map(|process| &process.info) {
            let text = format!(" {}  {}", info.pid, info.command.as_deref().unwrap_or_default());
            canvas.text(take_top(area, 1), text, Tone::Muted);
        }
    }
    if let Some(gap) = agent.diagnosis.as_ref().and_then(|it| it.stacks_gap.as_ref()) {
        let text = canvas.span(format!("No stacks: {}.", gap.reason()), Tone::of_gap(gap.kind));
        canvas.wrapped(area, text.into());
    }
    if let Some(doubt) = doubt(agent) {
        canvas.wrapped(area, canvas.span(format!("Not sure: {doubt}."), Tone::Text).into());
    } else if finding.is_none() {
        let text = match canvas.shared.mode {
            Mode::Replay(_) => {
                "The recording has no finding here. `why --recording` judges it anew."
            }
            _ => "Nothing has been found. A finding takes several seconds of evidence.",
        };
        canvas.wrapped(area, canvas.span(text, Tone::Muted).into());
    }
    if let Some(seconds) = agent.diagnosis.as_ref().and_then(|it| it.step_seconds) {
        let text = format!(" A step takes {}.", step_time(seconds));
        canvas.text(take_top(area, 1), text, Tone::Muted);
    }
}
