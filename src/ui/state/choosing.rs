//! What actions do in the picker and in the dialogs: choosing metrics, and presets of them.

use std::collections::BTreeSet;

use super::{App, Dialog, Effect, Row};
use crate::model::{AgentFrame, Metric, Preset};
use crate::os::output::Overwrite;
use crate::ui::Tone;
use crate::ui::keymap::Action;

impl App {
    pub fn is_selected(&self, agent: &AgentFrame, metric: &Metric) -> bool {
        self.selection().includes(agent.id(), agent.agent.identity.arch.as_deref(), metric)
    }

    pub(super) fn act_in_picker(&mut self, action: Action) -> Option<Effect> {
        let mut picker = self.picker.take()?;
        let frame = self.frame().cloned();
        let agent = self.agent().and_then(|agent| frame.as_ref()?.agent(agent.id()));
        let rows = agent.map(|agent| picker.rows(agent)).unwrap_or_default();
        picker.cursor = picker.cursor.min(rows.len().saturating_sub(1));
        let row = rows.get(picker.cursor);

        let mut effect = None;
        match (action, agent.zip(row)) {
            (Action::Back, _) if picker.is_typing => {
                (picker.search, picker.is_typing) = Default::default()
            }
            (Action::Open, _) if picker.is_typing => picker.is_typing = false,
            (Action::Open, Some((agent, Row::Group { .. }))) => picker.set_open(agent, None),
            (Action::Back | Action::Open, _) => return None,
            (Action::Left | Action::Right, Some((agent, _))) => {
                picker.set_open(agent, Some(action == Action::Right));
            }
            (Action::Toggle, Some((agent, row))) => {
                let wanted = !row.metrics().iter().all(|metric| self.is_selected(agent, metric));
                let only = (!picker.for_all).then(|| agent.id());
                effect = Some(self.reselect(picker.for_all, |selection| {
                    row.metrics()
                        .iter()
                        .for_each(|metric| selection.set(only, &metric.name, wanted));
                }));
                if wanted {
                    self.metric = row.metrics().first().map(|metric| metric.name.clone());
                }
                picker.is_typing = false;
            }
            (Action::Scope, _) => picker.for_all = !picker.for_all,
            (Action::NextView | Action::PreviousView, _) => {
                self.step_agent(action == Action::NextView)
            }
            _ => {
                picker.cursor =
                    self.moved(picker.cursor, rows.len(), action).unwrap_or(picker.cursor)
            }
        }
        self.picker = Some(picker);
        effect
    }

    pub(super) fn act_in_dialog(&mut self, action: Action) -> Option<Effect> {
        let dialog = match (self.dialog.take()?, action) {
            (_, Action::Back) | (Dialog::Help { .. }, Action::Open) => return None,
            (Dialog::Presets { cursor }, Action::Open) => return Some(self.load_preset(cursor)),
            (Dialog::SavePreset { name, is_confirming }, Action::Open) => {
                match self.save_preset(name.value(), is_confirming) {
                    Ok(effect) => return Some(effect),
                    Err(is_confirming) => Dialog::SavePreset { name, is_confirming },
                }
            }
            (Dialog::Signal { task, cursor, is_confirming }, _) => {
                return self.act_on_signals(task, cursor, is_confirming, action);
            }
            (Dialog::Help { scroll }, _) => {
                let lines = self.geometry.last_help_line + 1;
                Dialog::Help { scroll: self.moved(scroll, lines, action).unwrap_or(scroll) }
            }
            (Dialog::Presets { cursor }, _) => {
                let rows = 1 + self.presets.len();
                Dialog::Presets { cursor: self.moved(cursor, rows, action).unwrap_or(cursor) }
            }
            (dialog, _) => dialog,
        };
        self.dialog = Some(dialog);
        None
    }

    /// Adds the first preset to whatever is selected.
    pub(super) fn start_counters(&mut self) -> Option<Effect> {
        let patterns = self.presets.first()?.patterns();
        Some(self.reselect(true, |selection| *selection = selection.extended_by(patterns.clone())))
    }

    pub(super) fn release_counters(&mut self) -> Effect {
        self.say(Tone::Good, "Counters and driver events are released. Sensors go on.");
        self.reselect(true, |selection| *selection = selection.released())
    }

    pub(super) fn toggle_listening(&mut self) -> Effect {
        let listens = !self.selection().wants_driver_events;
        match listens {
            true => self.say(
                Tone::Warning,
                "Listening to the driver. No GPU can be repartitioned meanwhile.",
            ),
            false => self.say(Tone::Good, "Driver events are released."),
        }
        self.reselect(true, |selection| selection.wants_driver_events = listens)
    }

    /// Whether some agent has hardware counters that `Start` would run, and none has them running.
    pub fn can_start_counters(&self) -> bool {
        let agents = || self.frame().into_iter().flat_map(|frame| &frame.agents);
        let costly = |agent: &AgentFrame| {
            let catalogues =
                agent.catalogues.iter().filter(|c| c.cost_note.is_some() && !c.pools.is_empty());
            catalogues.map(|catalogue| catalogue.is_read_in(&agent.readings)).collect::<Vec<_>>()
        };
        let states: Vec<_> = agents().flat_map(costly).collect();
        !states.is_empty() && !states.contains(&true)
    }

    /// Row 0 stands for the defaults.
    fn load_preset(&mut self, row: usize) -> Effect {
        let preset = row.checked_sub(1).and_then(|at| self.presets.get(at));
        let patterns = preset.map(Preset::patterns);
        self.metric = None;
        self.say(
            Tone::Text,
            format!("Preset: {}", preset.map_or("default", |preset| &preset.name)),
        );
        self.reselect(true, |selection| *selection = selection.replaced_by(patterns.clone()))
    }

    /// On refusal, says whether it is only waiting to be told to replace a preset.
    fn save_preset(&mut self, name: &str, may_replace: bool) -> Result<Effect, bool> {
        let name = name.trim().to_lowercase();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if name.is_empty() || !name.chars().all(is_plain) {
            self.say(Tone::Warning, "A preset's name is made of letters, digits, - and _");
            return Err(false);
        }
        let existing = self.presets.iter().position(|preset| preset.name == name);
        if existing.is_some() && !may_replace {
            return Err(true);
        }
        let chosen = self.frame().into_iter().flat_map(|frame| &frame.agents).flat_map(|agent| {
            let is_chosen =
                |m: &Metric| self.is_selected(agent, m) && !(m.is_sensor() && m.default);
            agent
                .offered()
                .filter(move |metric| is_chosen(metric))
                .map(|metric| metric.name.clone())
        });
        let metrics = Vec::from_iter(chosen.collect::<BTreeSet<_>>());
        let preset = Preset { name, description: String::new(), metrics, is_built_in: false };
        match existing {
            Some(at) => self.presets[at] = preset.clone(),
            None => self.presets.push(preset.clone()),
        }
        Ok(Effect::SavePreset(
            preset,
            if may_replace { Overwrite::Allowed } else { Overwrite::Never },
        ))
    }
}
