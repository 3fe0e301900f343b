//! The process view's rows, and signalling one of them.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{App, Dialog, Effect};
use crate::model::{AgentId, Process, ProcessInfo};
use crate::os::process::SIGNALS;
use crate::ui::Tone;
use crate::ui::keymap::Action;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Field {
    #[default]
    Agent,
    Pid,
    User,
    /// The job, pod or container.
    Group,
    Metric(&'static str),
    Command,
}

/// Each with its title, in the order of the columns.
pub const FIELDS: [(Field, &str); 14] = [
    (Field::Agent, "AGENT"),
    (Field::Pid, "PID"),
    (Field::User, "USER"),
    (Field::Group, "JOB"),
    (Field::Metric("vram.used"), "VRAM"),
    (Field::Metric("gtt.used"), "GTT"),
    (Field::Metric("cu.occupancy"), "CUs"),
    (Field::Metric("engine.gfx"), "GFX"),
    (Field::Metric("engine.compute"), "COMP"),
    (Field::Metric("engine.dma"), "COPY"),
    (Field::Metric("engine.decode"), "DEC"),
    (Field::Metric("engine.encode"), "ENC"),
    (Field::Metric("evicted.time"), "EVICTED"),
    (Field::Command, "COMMAND"),
];

#[derive(Default)]
pub struct ProcessTable {
    pub sort: Field,
    pub reversed: bool,
    pub selected: Option<(AgentId, u32)>,
}

#[derive(Clone, Copy)]
pub struct ProcessRow<'a> {
    pub agent: AgentId,
    pub process: &'a Process,
}

impl ProcessTable {
    /// Asking for the same column again reverses it.
    pub fn sort_by(&mut self, field: Field) {
        (self.reversed, self.sort) = (self.sort == field && !self.reversed, field);
    }

    /// Figures begin descending, and all else ascending.
    pub fn is_ascending(&self) -> bool {
        matches!(self.sort, Field::Metric(_)) == self.reversed
    }
}

impl ProcessRow<'_> {
    pub fn key(self) -> (AgentId, u32) {
        (self.agent, self.process.info.pid)
    }

    /// `None` for a figure, and for what is not known.
    pub fn text(self, field: Field) -> Option<String> {
        let task = &self.process.info;
        let short = |kind, id: &Option<String>| Some(format!("{kind}:{:.8}", id.as_ref()?));
        match field {
            Field::Agent => Some(self.agent.to_string()),
            Field::Pid => Some(task.pid.to_string()),
            Field::User => task.owner(),
            Field::Group => {
                task.job.clone().or(short("pod", &task.pod)).or(short("ctr", &task.container))
            }
            Field::Command => task.command.clone().or(task.name.clone()),
            Field::Metric(_) => None,
        }
    }

    /// What is unknown goes last, whichever way round the rest are.
    fn compare(self, other: Self, field: Field, reversed: bool) -> Ordering {
        fn known_first<T: PartialOrd>(a: Option<T>, b: Option<T>, reversed: bool) -> Ordering {
            let order = a.partial_cmp(&b).unwrap_or(Ordering::Equal);
            a.is_none().cmp(&b.is_none()).then(if reversed { order.reverse() } else { order })
        }
        let figure = |row: Self, name| row.process.value(name).filter(|value| !value.is_nan());
        match field {
            Field::Agent => known_first(Some(self.agent), Some(other.agent), reversed),
            Field::Pid => known_first(Some(self.key().1), Some(other.key().1), reversed),
            Field::Metric(name) => known_first(figure(self, name), figure(other, name), !reversed),
            _ => known_first(self.text(field), other.text(field), reversed),
        }
    }

    fn words(self) -> String {
        let ProcessInfo { name, command, job, container, pod, .. } = &*self.process.info;
        let own = [Field::Agent, Field::Pid, Field::User].map(|field| self.text(field));
        Vec::from_iter(
            own.iter().chain([name, command, job, container, pod]).flatten().map(String::as_str),
        )
        .join(" ")
    }
}

impl App {
    /// The rows, and which one is selected.
    pub(in crate::ui) fn processes(&self) -> (Vec<ProcessRow<'_>>, usize) {
        let rows = self.own_agents().into_iter().flat_map(|agent| {
            agent.processes.list.iter().map(|process| ProcessRow { agent: agent.id(), process })
        });
        let is_mine = |row: &ProcessRow| {
            self.mine.is_none_or(|mine| self.owner.owns(mine, &row.process.info))
        };
        let mut rows: Vec<_> =
            rows.filter(|row| is_mine(row) && self.process_filter.passes(|| row.words())).collect();
        let table = &self.process_table;
        rows.sort_by(|&a, &b| a.compare(b, table.sort, table.reversed));
        let own = rows.iter().position(|row| Some(row.key()) == table.selected);
        let cursor = own.or_else(|| rows.iter().position(|row| Some(row.agent) == self.agent));
        (rows, cursor.unwrap_or(0))
    }

    pub(super) fn select_process(&mut self, key: (AgentId, u32)) {
        (self.process_table.selected, self.agent) = (Some(key), Some(key.0));
    }

    pub(super) fn act_on_processes(&mut self, action: Action) {
        let (rows, cursor) = self.processes();
        match action {
            Action::Sort => {
                let is_shown = |field: &Field| self.geometry.process_fields.contains(field);
                let after = FIELDS
                    .iter()
                    .map(|&(field, _)| field)
                    .skip_while(|&field| field != self.process_table.sort);
                let next = after.skip(1).find(is_shown).unwrap_or_default();
                (self.process_table.sort, self.process_table.reversed) = (next, false);
            }
            Action::Reverse => self.process_table.reversed ^= true,
            Action::Signal => {
                let task = rows.get(cursor).map(|row| row.process.info.clone());
                task.into_iter().for_each(|task| self.offer_signals(task));
            }
            _ => {
                if let Some(to) = self.moved(cursor, rows.len(), action) {
                    self.select_process(rows[to].key());
                }
            }
        }
    }

    fn offer_signals(&mut self, task: Arc<ProcessInfo>) {
        let refusal = match task.started {
            _ if self.is_in_the_past() => "this is the past",
            None => "it is not a process of this machine and its namespace",
            Some(_) => {
                return self.dialog =
                    Some(Dialog::Signal { task, cursor: 0, is_confirming: false });
            }
        };
        self.say(Tone::Warning, format!("{} cannot be signalled: {refusal}", task.title()));
    }

    pub(super) fn act_on_signals(
        &mut self,
        task: Arc<ProcessInfo>,
        mut cursor: usize,
        is_confirming: bool,
        action: Action,
    ) -> Option<Effect> {
        match action {
            Action::Confirm if is_confirming => return Some(Effect::Signal(task, cursor)),
            _ if is_confirming => {}
            _ => cursor = self.moved(cursor, SIGNALS.len(), action).unwrap_or(cursor),
        }
        self.dialog = Some(Dialog::Signal {
            task,
            cursor,
            is_confirming: is_confirming || action == Action::Open,
        });
        None
    }
}
