//! Follows a command's start, its marks and its end through the events of its frames.

use std::ops::Range;
use std::time::SystemTime;

use crate::model::report::{Phase, PhaseKind};
use crate::model::{Event, EventDetail, EventKind, Frame, InputError, seconds_of};

/// Marks with further names all count as [`OTHERS`].
const MAX_NAMES: usize = 200;
const OTHERS: &str = "(other marks)";
const MAX_TIMES_OF_PHASE: usize = 500;

#[derive(Default)]
pub struct PhaseLog {
    /// Only the frames of the phase with this name are wanted.
    wanted: Option<String>,
    pub marked: Vec<Phase>,
    /// The index of the phase that is under way, and its start.
    current: Option<(usize, SystemTime)>,
    pub command: Option<String>,
    /// The worst of any run. `None` while one is under way.
    pub exit_status: Option<u8>,
    worst_status: u8,
    /// More than one with `--append`.
    pub runs: usize,
    /// The length of the command's runs that have ended.
    command_seconds: f64,
    command_start: Option<SystemTime>,
}

impl PhaseLog {
    pub fn new(wanted: Option<String>) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// Returns whether the frame is wanted. It belongs to the phase that has its middle.
    pub fn push(&mut self, frame: &Frame) -> bool {
        let middle = frame.times().start + frame.window / 2;
        let (early, late) =
            frame.events.split_at(frame.events.partition_point(|it| it.time <= middle));
        early.iter().for_each(|event| self.add(event));
        let is_in = |name| self.current.is_some_and(|(index, _)| self.marked[index].is_named(name));
        let is_wanted = self.wanted.as_deref().is_none_or(is_in);
        late.iter().for_each(|event| self.add(event));
        is_wanted
    }

    fn add(&mut self, event: &Event) {
        match (event.kind, event.detail) {
            (EventKind::Mark, _) => {
                self.end_phase(event.time);
                self.current = Some((self.index_of(&event.message), event.time));
            }
            (EventKind::CommandStart, _) => {
                self.command = Some(event.message.clone());
                self.runs += 1;
                (self.command_start, self.exit_status) = (Some(event.time), None);
            }
            (EventKind::CommandEnd, detail) => {
                self.end_phase(event.time);
                let start = self.command_start.take().unwrap_or(event.time);
                self.command_seconds += seconds_of(&(start..event.time));
                if let Some(EventDetail::ExitStatus(status)) = detail {
                    self.worst_status = self.worst_status.max(status);
                    self.exit_status = Some(self.worst_status);
                }
            }
            _ => {}
        }
    }

    fn index_of(&mut self, name: &str) -> usize {
        let find = |name| self.marked.iter().position(|phase| phase.is_named(name));
        let is_wanted =
            self.wanted.as_ref().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name));
        let has_room = self.marked.len() < MAX_NAMES || is_wanted;
        let name = if has_room || find(name).is_some() { name } else { OTHERS };
        find(name).unwrap_or_else(|| {
            self.marked.push(Phase::new(PhaseKind::Marked, name));
            self.marked.len() - 1
        })
    }

    /// Also for a recording that ends within a phase.
    pub fn end_phase(&mut self, time: SystemTime) {
        if let Some((index, start)) = self.current.take() {
            self.marked[index].add(start..time);
        }
    }

    /// `None` unless a command ran, and ended.
    pub fn command_seconds(&self) -> Option<f64> {
        self.exit_status.map(|_| self.command_seconds)
    }

    /// The wanted phase, if one is. It fails if no mark has had that name.
    pub fn wanted_phase(&self) -> Result<Option<&Phase>, InputError> {
        let Some(name) = &self.wanted else { return Ok(None) };
        match self.marked.iter().find(|phase| phase.is_named(name)) {
            Some(phase) => Ok(Some(phase)),
            None if self.marked.is_empty() => {
                Err(format!("there is no phase '{name}': the command never ran `rocount-top mark`")
                    .into())
            }
            None => Err(InputError::unknown("phase", name, self.marked.iter().map(|it| &it.name))),
        }
    }
}

impl Phase {
    pub(super) fn new(kind: PhaseKind, name: &str) -> Self {
        Self { kind, name: name.into(), count: 0, seconds: 0.0, times: Vec::new(), busy: None }
    }

    pub(super) fn add(&mut self, times: Range<SystemTime>) {
        self.count += 1;
        self.seconds += seconds_of(&times);
        self.times.extend((self.count <= MAX_TIMES_OF_PHASE).then_some(times));
    }

    fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}
