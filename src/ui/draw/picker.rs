//! The counter picker: the budget above, the tree with live values, and what the row means.

use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, List, row, take_bottom, take_left, take_right, take_top};
use super::dialogs::{popup, text_field};
use super::explanation::explanation;
use super::spark::{gap_tone, gap_word};
use crate::model::display::{pluralize, quantity};
use crate::model::planner::{demand, plan};
use crate::model::{AgentFrame, Metric, Origin};
use crate::ui::keymap::Action;
use crate::ui::state::{Picker, Row, Target};
use crate::ui::theme::Tone;

const SIZE: (u16, u16) = (132, 38);

pub fn draw(canvas: &mut Canvas, area: Rect, picker: &Picker, agent: &AgentFrame) {
    let (id, scope) =
        (agent.id().to_string(), if picker.for_all { "this agent only" } else { "all agents" });
    let applies_to = if picker.for_all { "all agents" } else { &id };
    let aside = vec![canvas.span("applies to ", Tone::Muted), canvas.bold(applies_to, Tone::Text)];
    let hints: &[_] = if picker.is_typing {
        &[(Action::Toggle, "on/off"), (Action::Open, "keep"), (Action::Back, "cancel")]
    } else {
        &[
            (Action::Toggle, "on/off"),
            (Action::Search, "search"),
            (Action::Scope, scope),
            (Action::NextView, "next agent"),
            (Action::SavePreset, "save"),
            (Action::Back, "close"),
        ]
    };
    let mut inside = popup(canvas, area, SIZE, &format!("Counters of {id}"), aside, hints);

    let budget = budget(canvas, agent);
    canvas.line(take_top(&mut inside, 1).inner(Margin::new(1, 0)), budget);
    let search = take_top(&mut inside, 1).inner(Margin::new(1, 0));
    if picker.is_typing || picker.is_searching() {
        text_field(canvas, search, "/ ", &picker.search, picker.is_typing);
    }
    let about = if inside.width >= 100 {
        take_right(&mut inside, 46).inner(Margin::new(2, 0))
    } else {
        let height = (inside.height / 3).min(6);
        let mut about = take_bottom(&mut inside, height);
        canvas.meter(take_top(&mut about, 1), 0.0, Tone::Faint);
        about.inner(Margin::new(1, 0))
    };

    let rows = picker.rows(agent);
    let Some(last) = rows.len().checked_sub(1) else {
        return canvas.line(inside, canvas.span(" Nothing matches.", Tone::Muted));
    };
    let cursor = picker.cursor.min(last);
    for (nth, at) in canvas.scroll(List::Picker, inside, cursor, rows.len()).enumerate() {
        let mut line = row(inside, nth);
        take_right(&mut line, 1);
        canvas.target(line, Target::Row(at));
        list_row(canvas, line, at, &rows[at], agent, picker.is_searching());
        if at == cursor {
            canvas.highlight(line);
        }
    }
    let lines = match &rows[cursor] {
        Row::Metric(metric) => description(canvas, metric, agent),
        Row::Group { name, members, .. } => vec![
            canvas.bold(*name, Tone::Text).into(),
            canvas.span(pluralize(members.len(), "metric", "metrics"), Tone::Muted).into(),
        ],
    };
    canvas.paragraph(about, lines);
}

/// `2 passes, each counting 50% of the time   SQ 5/8  TCC 6/4`
fn budget(canvas: &Canvas, agent: &AgentFrame) -> Line<'static> {
    // Where only the hardware knows what fits, the source's own count is the higher.
    let (mut passes, mut pools) = (0, Vec::new());
    for catalogue in agent.catalogues.iter().filter(|catalogue| !catalogue.pools.is_empty()) {
        let selected = catalogue.choice(agent.id(), canvas.app.selection());
        let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots).collect();
        let is_told = catalogue.cost_note.is_some() && capacity == [usize::MAX];
        passes = passes.max(plan(catalogue, &selected, &capacity).len()).max(if is_told {
            agent.passes
        } else {
            0
        });
        for (pool, used) in catalogue.pools.iter().zip(demand(catalogue, &selected.metrics)) {
            if used > 0 && pool.slots != usize::MAX {
                let tone = if used > pool.slots { Tone::Warning } else { Tone::Text };
                pools.push(canvas.span(format!("  {} ", pool.name), Tone::Muted));
                pools.push(canvas.span(format!("{used}/{}", pool.slots), tone));
            }
        }
    }
    let mut spans = vec![match passes {
        0 => canvas.span("No counter is running", Tone::Muted),
        1 => canvas.bold("1 pass", Tone::Good),
        _ => canvas.bold(
            format!("{passes} passes, {:.0}% of the time each", 100.0 / passes as f64),
            Tone::Warning,
        ),
    }];
    spans.extend((!pools.is_empty()).then(|| canvas.span("   slots:", Tone::Muted)));
    spans.extend(pools);
    spans.into()
}

fn list_row(
    canvas: &mut Canvas,
    mut line: Rect,
    at: usize,
    row: &Row,
    agent: &AgentFrame,
    is_flat: bool,
) {
    let picked =
        row.metrics().iter().filter(|metric| canvas.app.is_selected(agent, metric)).count();
    take_right(&mut line, 1);
    let metric = match row {
        Row::Metric(metric) => metric,
        Row::Group { name, members, is_open } => {
            let marker = canvas.span(if *is_open { " - " } else { " + " }, Tone::Muted);
            let tally = canvas.span(format!("  {picked}/{}", members.len()), Tone::Muted);
            canvas.line(line, vec![marker, canvas.bold(*name, Tone::Text), tally]);
            return;
        }
    };
    take_left(&mut line, if is_flat { 1 } else { 3 });
    let checkbox = take_left(&mut line, 4);
    canvas.line(
        checkbox,
        if picked > 0 { canvas.bold("[x]", Tone::Accent) } else { canvas.span("[ ]", Tone::Muted) },
    );
    canvas.target(checkbox, Target::Checkbox(at));
    if let Some(reading) = agent.reading(&metric.name).filter(|_| picked > 0) {
        if line.width > 56 {
            canvas.sparkline(take_right(&mut line, 12), agent.id(), reading);
            take_right(&mut line, 1);
        }
        let value = match &reading.value {
            Ok(value) => canvas.span(quantity(*value, metric.unit), Tone::Text),
            Err(gap) => canvas.span(gap_word(gap.kind, 11), gap_tone(gap.kind)),
        };
        canvas.right(take_right(&mut line, 12), value);
    }
    let block = if is_flat { format!("  {}", metric.block) } else { String::new() };
    canvas.line(
        line,
        vec![canvas.span(metric.name.as_str(), Tone::Text), canvas.span(block, Tone::Muted)],
    );
}

fn description<'a>(canvas: &Canvas, metric: &'a Metric, agent: &AgentFrame) -> Vec<Line<'a>> {
    let cost = match &metric.origin {
        Origin::Sensor => "a sensor".into(),
        Origin::Counter(claims) => {
            pluralize(claims.iter().map(|claim| claim.slots).sum(), "slot", "slots")
        }
        Origin::Derived { inputs, .. } => {
            format!("from {}", pluralize(inputs.len(), "counter", "counters"))
        }
    };
    let mut facts = vec![metric.unit.name().replace('_', " "), cost];
    facts.extend(
        metric
            .dimensions
            .iter()
            .map(|(dimension, extent)| format!("{extent} × {}", dimension.name())),
    );
    let heading: Vec<Span> = vec![
        canvas.bold(metric.name.as_str(), Tone::of(metric)),
        canvas.span(format!("  {}", facts.join(" · ")), Tone::Muted),
    ];
    let gap = agent.reading(&metric.name).and_then(|reading| reading.value.as_ref().err());
    let mut lines = vec![heading.into()];
    lines.extend(explanation(canvas, metric, gap, Tone::Text));
    lines
}
