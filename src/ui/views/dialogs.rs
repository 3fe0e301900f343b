//! Small popups that take all input until they are closed.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::display::process_labels;
use crate::model::{Preset, ProcessInfo};
use crate::os::output::Overwrite;
use crate::os::process::SIGNALS;
use crate::ui::keymap::Binding;
use crate::ui::prelude::*;
use crate::ui::widgets::table::move_cursor;

const HELP_COLUMN_WIDTH: u16 = 38;
/// The first row of the presets, which stands for the default selection.
const DEFAULT_PRESET: &str = "default";

pub trait Dialog {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect);

    /// It never sees `Back`, which closes any dialog.
    fn act(&mut self, action: Action, shared: &mut Shared) -> Next;

    /// Its text field, which is about to be edited.
    fn text_field(&mut self) -> Option<&mut TextField> {
        None
    }
}

/// Rows of a name and a description, of which one is to be chosen.
fn draw_menu(canvas: &mut Canvas, area: Rect, table: &mut Table, rows: &[(&str, String)]) {
    // The scroll bar goes on the popup's border.
    let area = Rect { width: area.width + 1, ..area };
    table.draw(canvas, area, &[], rows, |canvas, (name, description), cells| {
        let name = canvas.bold(format!("  {name:12} "), Tone::Text);
        canvas.line(cells.rest, vec![name, canvas.span(description.as_str(), Tone::Muted)]);
    });
}

fn chooses_from_menu(action: Action) -> bool {
    matches!(action, Action::Open | Action::ClickRow(_))
}

/// Every action with its keys, in as many columns as fit.
#[derive(Default)]
pub struct Help {
    scroll: usize,
    /// These two are as it was last drawn.
    max_scroll: usize,
    page: usize,
}

impl Dialog for Help {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let count = (area.width.saturating_sub(2) / HELP_COLUMN_WIDTH).clamp(1, 3);
        let columns = help_columns(canvas, count.into());
        let height = columns.iter().map(Vec::len).max().unwrap_or(0);
        let size = Size::new(count * HELP_COLUMN_WIDTH + 2, height as u16 + 2);
        let hints = [(Action::Down, "more"), (Action::Back, "close")];
        let hints = if size.height > area.height { &hints[..] } else { &hints[1..] };
        let mut inside = canvas.popup(area, size, "Keys", Vec::new(), hints);
        self.page = inside.height.into();
        self.max_scroll = height.saturating_sub(self.page);
        for lines in columns {
            let lines = lines.into_iter().skip(self.scroll.min(self.max_scroll));
            for (row, line) in take_left(&mut inside, HELP_COLUMN_WIDTH).rows().zip(lines) {
                canvas.line(row, line);
            }
        }
    }

    fn act(&mut self, action: Action, _shared: &mut Shared) -> Next {
        let moved = move_cursor(self.scroll, self.max_scroll + 1, self.page, action);
        self.scroll = moved.unwrap_or(self.scroll);
        if action == Action::Open { Next::Close } else { Next::Stay }
    }
}

/// Whole sections, dealt into at most `count` columns of about the same height.
fn help_columns(canvas: &Canvas, count: usize) -> Vec<Vec<Line<'static>>> {
    let groups = canvas.shared.options.keymap.bindings.chunk_by(|a, b| a.heading == b.heading);
    let sections: Vec<_> = groups.map(|bindings| help_section(canvas, bindings)).collect();
    let even_height = sections.iter().map(Vec::len).sum::<usize>().div_ceil(count);
    let mut columns: Vec<Vec<Line>> = Vec::new();
    for section in sections {
        let is_last = columns.len() == count;
        match columns.last_mut() {
            Some(column) if is_last || column.len() + section.len() / 2 <= even_height => {
                column.extend(section);
            }
            _ => columns.push(section),
        }
    }
    columns
}

fn help_section(canvas: &Canvas, bindings: &[Binding]) -> Vec<Line<'static>> {
    let mut lines = vec![canvas.bold(format!(" {}", bindings[0].heading), Tone::Muted).into()];
    for binding in bindings {
        let keys: Vec<_> = binding.keys.iter().map(ToString::to_string).collect();
        let keys = canvas.span(format!(" {:9} ", keys.join(" ")), Tone::Accent);
        lines.push(Line::from(vec![keys, canvas.span(binding.description, Tone::Text)]));
    }
    lines
}

#[derive(Default)]
pub struct LoadPreset(Table);

impl Dialog for LoadPreset {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        use Action::{Back, Open, SavePreset};
        let mut rows = vec![(DEFAULT_PRESET, "Only what costs the job nothing".to_owned())];
        for preset in &canvas.shared.options.presets {
            let description = match preset.description.as_str() {
                "" => pluralize(preset.metrics.len(), "metric", "metrics"),
                description => description.to_owned(),
            };
            rows.push((&preset.name, description));
        }
        let hints = [(Open, "load"), (SavePreset, "save the current one"), (Back, "close")];
        let size = Size::new(72, rows.len().min(30) as u16 + 2);
        let inside = canvas.popup(area, size, "Presets", Vec::new(), &hints);
        draw_menu(canvas, inside, &mut self.0, &rows);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Next {
        let mut rows = vec![None];
        rows.extend(shared.options.presets.iter().map(Some));
        self.0.act(action, &rows);
        if !chooses_from_menu(action) {
            return Next::Stay;
        }
        let preset = rows[self.0.cursor];
        let patterns = preset.map(Preset::patterns);
        let name = preset.map_or(DEFAULT_PRESET, |preset| &preset.name);
        shared.notify(Tone::Text, format!("Preset: {name}"));
        shared.chosen_metric = None;
        shared.select_everywhere(|selection| *selection = selection.replaced_by(patterns.clone()));
        Next::Close
    }
}

pub struct SavePreset {
    name: TextField,
    /// A preset has this name, and the user has been told.
    is_confirming: bool,
}

impl Default for SavePreset {
    fn default() -> Self {
        Self { name: TextField::typing(), is_confirming: false }
    }
}

impl Dialog for SavePreset {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let accept = if self.is_confirming { "replace" } else { "save" };
        let hints = [(Action::Open, accept), (Action::Back, "cancel")];
        let title = "Save the selection as a preset";
        let mut inside = inset(canvas.popup(area, Size::new(56, 4), title, Vec::new(), &hints));
        self.name.draw(canvas, take_top(&mut inside, 1), "Name: ");
        if self.is_confirming {
            canvas.text(inside, "A preset of this name exists.", Tone::Warning);
        }
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Next {
        if action != Action::Open {
            return Next::Stay;
        }
        let name = self.name.text();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if name.is_empty() || !name.chars().all(is_allowed) {
            shared.notify(Tone::Warning, "A preset's name is made of letters, digits, - and _");
            return Next::Stay;
        }
        let existing = shared.options.presets.iter().position(|preset| preset.name == name);
        if existing.is_some() && !self.is_confirming {
            self.is_confirming = true;
            return Next::Stay;
        }
        let metrics = selected_metrics(shared);
        let preset = Preset { name, description: String::new(), metrics, is_built_in: false };
        match existing {
            Some(index) => shared.options.presets[index] = preset.clone(),
            None => shared.options.presets.push(preset.clone()),
        }
        let overwrite = if self.is_confirming { Overwrite::Allowed } else { Overwrite::Never };
        shared.effects.push(Effect::SavePreset(preset, overwrite));
        Next::Close
    }

    fn text_field(&mut self) -> Option<&mut TextField> {
        self.is_confirming = false;
        Some(&mut self.name)
    }
}

/// On any agent. Default sensors are left out, since they are read with every preset.
fn selected_metrics(shared: &Shared) -> Vec<String> {
    let mut names = BTreeSet::new();
    for agent in shared.all_agents() {
        let optional = agent.offered().filter(|metric| !(metric.is_sensor() && metric.default));
        let selected = optional.filter(|metric| shared.is_selected(agent, metric));
        names.extend(selected.map(|metric| metric.name.clone()));
    }
    names.into_iter().collect()
}

/// Choosing a signal for a process, and confirming it.
pub struct SendSignal {
    process: Arc<ProcessInfo>,
    menu: Table,
    is_confirming: bool,
}

impl SendSignal {
    /// If the process cannot be signalled, it tells the user why instead.
    pub fn open(process: Arc<ProcessInfo>, shared: &mut Shared) -> Option<Box<dyn Dialog>> {
        let reason = if shared.shows_the_past() {
            "the screen shows the past"
        } else if process.started.is_none() {
            "it is not in this machine's pid namespace"
        } else {
            return Some(Box::new(Self { process, menu: Table::default(), is_confirming: false }));
        };
        shared.notify(Tone::Warning, format!("{} cannot be signalled: {reason}", process.title()));
        None
    }
}

impl Dialog for SendSignal {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let title = format!("Signal {}", self.process.title());
        if !self.is_confirming {
            let rows = SIGNALS.map(|(_, name, description)| (name, description.into()));
            let hints = [(Action::Open, "choose"), (Action::Back, "cancel")];
            let size = Size::new(64, rows.len() as u16 + 2);
            let inside = canvas.popup(area, size, &title, Vec::new(), &hints);
            return draw_menu(canvas, inside, &mut self.menu, &rows);
        }
        let hints = [(Action::Confirm, "send it"), (Action::Back, "cancel")];
        let inside = inset(canvas.popup(area, Size::new(64, 5), &title, Vec::new(), &hints));
        let (_, name, _) = SIGNALS[self.menu.cursor];
        let question = canvas.bold(format!("Send {name} to this process?"), Tone::Warning);
        let command = self.process.command.as_deref().unwrap_or_default();
        let labels: Vec<_> = process_labels(&self.process).collect();
        canvas.line(line_at(inside, 0), question);
        canvas.text(line_at(inside, 1), command, Tone::Text);
        canvas.text(line_at(inside, 2), labels.join("  "), Tone::Muted);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Next {
        if !self.is_confirming {
            self.menu.act(action, &SIGNALS);
            self.is_confirming = chooses_from_menu(action);
        } else if action == Action::Confirm {
            let (signal, name, _) = SIGNALS[self.menu.cursor];
            shared.effects.push(Effect::Signal { process: self.process.clone(), signal, name });
            return Next::Close;
        }
        Next::Stay
    }
}
