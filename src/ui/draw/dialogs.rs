//! Help, the list of presets, the prompt for a preset's name, and the choice of a signal.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_input::Input;

use super::canvas::{Canvas, List, row, take_left};
use crate::model::ProcessInfo;
use crate::model::display::{pluralize, process_labels};
use crate::os::process::SIGNALS;
use crate::ui::keymap::Action;
use crate::ui::state::{Dialog, Target};
use crate::ui::theme::Tone;

const HELP_COLUMN: u16 = 38;

pub fn draw(canvas: &mut Canvas, area: Rect, dialog: &Dialog) {
    match dialog {
        Dialog::Help { scroll } => help(canvas, area, *scroll),
        Dialog::Presets { cursor } => presets(canvas, area, *cursor),
        Dialog::Signal { task, cursor, is_confirming } => {
            signal(canvas, area, task, *cursor, *is_confirming)
        }
        Dialog::SavePreset { name, is_confirming } => {
            let accept = if *is_confirming { "replace" } else { "save" };
            let hints = [(Action::Open, accept), (Action::Back, "cancel")];
            let inside =
                popup(canvas, area, (56, 4), "Save the selection as a preset", Vec::new(), &hints);
            let inside = inside.inner(Margin::new(1, 0));
            text_field(canvas, row(inside, 0), "Name: ", name, true);
            if *is_confirming {
                canvas.line(
                    row(inside, 1),
                    canvas.span("A preset of this name exists.", Tone::Warning),
                );
            }
        }
    }
}

/// A cleared panel in the middle of `area`, with the way out in its border.
pub fn popup(
    canvas: &mut Canvas,
    area: Rect,
    (width, height): (u16, u16),
    title: &str,
    aside: Vec<Span>,
    hints: &[(Action, &str)],
) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    let place = Rect::new(
        area.x + (area.width - width).div_ceil(2),
        area.y + (area.height - height).div_ceil(2),
        width,
        height,
    );
    canvas.buffer.set_style(area, Style::new().dim());
    canvas.target(area, Target::Action(Action::Back));
    canvas.target(place, Target::Nothing);
    canvas.clear(place);
    let inside = canvas.panel(place, Tone::Accent, vec![canvas.bold(title, Tone::Text)], aside);
    canvas.hints(row(place, usize::from(place.height) - 1).inner(Margin::new(1, 0)), hints);
    inside
}

pub fn text_field(
    canvas: &mut Canvas,
    mut area: Rect,
    label: &str,
    input: &Input,
    has_focus: bool,
) {
    canvas.line(take_left(&mut area, label.len() as u16), canvas.span(label, Tone::Accent));
    canvas.line(area, canvas.span(input.value(), Tone::Text));
    if has_focus {
        take_left(&mut area, input.visual_cursor() as u16);
        canvas.buffer.set_style(take_left(&mut area, 1), Style::new().reversed());
    }
}

fn help(canvas: &mut Canvas, area: Rect, scroll: usize) {
    let sections =
        canvas.app.keymap.bindings.chunk_by(|a, b| a.heading == b.heading).map(|bindings| {
            let entries = bindings.iter().map(|binding| {
                let keys: Vec<_> = binding.keys.iter().map(ToString::to_string).collect();
                let keys = canvas.span(format!(" {:9} ", keys.join(" ")), Tone::Accent);
                Line::from(vec![keys, canvas.span(binding.description, Tone::Text)])
            });
            let heading = Line::from(canvas.bold(format!(" {}", bindings[0].heading), Tone::Muted));
            [heading].into_iter().chain(entries).collect::<Vec<_>>()
        });
    let sections: Vec<_> = sections.collect();
    let across = (area.width.saturating_sub(2) / HELP_COLUMN).clamp(1, 3);
    let share = sections.iter().map(Vec::len).sum::<usize>().div_ceil(across.into());
    let mut columns: Vec<Vec<Line>> = Vec::new();
    for section in sections {
        let is_last = columns.len() == usize::from(across);
        match columns.last_mut() {
            Some(column) if is_last || column.len() + section.len() / 2 <= share => {
                column.extend(section)
            }
            _ => columns.push(section),
        }
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    let hints = [(Action::Down, "more"), (Action::Back, "close")];
    let hints = &hints[usize::from(height + 2 <= area.height.into())..];
    let mut inside = popup(
        canvas,
        area,
        (across * HELP_COLUMN + 2, height as u16 + 2),
        "Keys",
        Vec::new(),
        hints,
    );
    canvas.geometry.last_help_line = height.saturating_sub(inside.height.into());
    for lines in columns {
        let place = take_left(&mut inside, HELP_COLUMN);
        for (nth, line) in
            lines.into_iter().skip(scroll.min(canvas.geometry.last_help_line)).enumerate()
        {
            canvas.line(row(place, nth), line);
        }
    }
}

fn presets(canvas: &mut Canvas, area: Rect, cursor: usize) {
    let saved = canvas.app.presets.iter().map(|preset| match preset.description.as_str() {
        "" => (preset.name.as_str(), pluralize(preset.metrics.len(), "metric", "metrics")),
        description => (preset.name.as_str(), description.to_owned()),
    });
    let rows: Vec<_> = [("default", "Only what costs the job nothing".to_owned())]
        .into_iter()
        .chain(saved)
        .collect();
    let hints = [
        (Action::Open, "load"),
        (Action::SavePreset, "save the current one"),
        (Action::Back, "close"),
    ];
    let inside =
        popup(canvas, area, (72, rows.len().min(30) as u16 + 2), "Presets", Vec::new(), &hints);
    choices(canvas, inside, &rows, cursor);
}

fn signal(canvas: &mut Canvas, area: Rect, task: &ProcessInfo, cursor: usize, is_confirming: bool) {
    let title = format!("Signal {}", task.title());
    if !is_confirming {
        let hints = [(Action::Open, "choose"), (Action::Back, "cancel")];
        let inside =
            popup(canvas, area, (64, SIGNALS.len() as u16 + 2), &title, Vec::new(), &hints);
        return choices(
            canvas,
            inside,
            &SIGNALS.map(|(_, name, effect)| (name, effect.into())),
            cursor,
        );
    }
    let hints = [(Action::Confirm, "send it"), (Action::Back, "cancel")];
    let inside = popup(canvas, area, (64, 5), &title, Vec::new(), &hints).inner(Margin::new(1, 0));
    canvas.line(
        row(inside, 0),
        canvas.bold(format!("Send {} to this process?", SIGNALS[cursor].1), Tone::Warning),
    );
    canvas
        .line(row(inside, 1), canvas.span(task.command.as_deref().unwrap_or_default(), Tone::Text));
    canvas.line(
        row(inside, 2),
        canvas.span(Vec::from_iter(process_labels(task)).join("  "), Tone::Muted),
    );
}

/// Rows of a name and a description.
fn choices(canvas: &mut Canvas, inside: Rect, rows: &[(&str, String)], cursor: usize) {
    for (nth, at) in canvas.scroll(List::Dialog, inside, cursor, rows.len()).enumerate() {
        let (line, (name, description)) = (row(inside, nth), &rows[at]);
        let name = canvas.bold(format!("  {name:12} "), Tone::Text);
        canvas.line(line, vec![name, canvas.span(description.as_str(), Tone::Muted)]);
        if at == cursor {
            canvas.highlight(line);
        }
        canvas.target(line, Target::Row(at));
    }
}
