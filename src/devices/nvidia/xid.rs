//! Xid errors, by which NVIDIA's driver reports faults. `assets/nvidia/xids.tsv` explains each.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use nvml_wrapper::EventSet;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;

use super::{Failure, Gpu};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{
    AgentId, Catalogue, Event, EventDetail, EventKind, GapKind, NoteKind, Severity,
};
use crate::sampler::{Cached, Report, Request, SLOW_PERIOD, Source};

const TABLE: &str = include_str!("../../../assets/nvidia/xids.tsv");
/// The rest of a flood waits in the driver for the next tick.
const MAX_EVENTS_PER_TICK: usize = 256;

pub struct XidEvents {
    agent: AgentId,
    gpu: Gpu,
    status: RuntimeStatus,
    queue: Option<EventSet<'static>>,
    last_attempt: Cached<Result<(), Failure>>,
}

impl XidEvents {
    pub fn new(agent: AgentId, gpu: Gpu) -> Self {
        let status = RuntimeStatus::of(&gpu.directory);
        Self { agent, gpu, status, queue: None, last_attempt: Cached::default() }
    }

    /// Adds what has come since the last call.
    fn collect(&mut self, request: &Request, events: &mut Vec<Event>) -> Result<(), Failure> {
        // An open queue might keep an idle GPU from falling asleep.
        if self.gpu.activity.is_paused.load(Ordering::Relaxed) || self.status.check_awake().is_err()
        {
            self.queue = None;
            self.last_attempt = Cached::default();
            return Ok(());
        }
        if self.queue.is_none() && request.next_tick.is_some() {
            self.last_attempt.get(request.at, SLOW_PERIOD, || {
                self.queue = Some(open_queue(&self.gpu)?);
                Ok(())
            })?;
        }
        let Some(queue) = self.queue.take() else { return Ok(()) };
        for _ in 0..MAX_EVENTS_PER_TICK {
            match queue.wait(0) {
                Ok(data) => merge(events, data.event_data.map(|xid| event(self.agent, xid))),
                Err(NvmlError::Timeout) => break,
                Err(error) => {
                    self.last_attempt = Cached::default();
                    return Err(error.into());
                }
            }
        }
        self.queue = Some(queue);
        Ok(())
    }
}

fn open_queue(gpu: &Gpu) -> Result<EventSet<'static>, Failure> {
    let handle = gpu.handle.clone()?;
    let queue = handle.nvml().create_event_set()?;
    Ok(handle.register_events(EventTypes::CRITICAL_XID_ERROR, queue).map_err(|it| it.error)?)
}

fn merge(events: &mut Vec<Event>, event: Option<Event>) {
    let Some(event) = event else { return };
    match events.iter_mut().find(|earlier| earlier.detail == event.detail) {
        Some(earlier) => earlier.count += 1,
        None => events.push(event),
    }
}

fn event(agent: AgentId, xid: XidError) -> Event {
    let XidError::Value(number) = xid else {
        let message = "an Xid that NVML cannot name. The kernel's log has its number.";
        return Event::new(agent, EventKind::Xid, message.into());
    };
    let unlisted = ["gpu", "the driver reports a fault", "Look it up in NVIDIA's Xid catalogue."];
    let [cause, meaning, action] = explanation(number).unwrap_or(unlisted);
    let kind = if cause == "job" { EventKind::XidJob } else { EventKind::Xid };
    Event {
        severity: if cause == "none" { Severity::Info } else { kind.severity() },
        detail: Some(EventDetail::Xid(number)),
        ..Event::new(agent, kind, format!("Xid {number}: {meaning}. {action}"))
    }
}

/// The cause, the meaning and the action.
fn explanation(number: u64) -> Option<[&'static str; 3]> {
    let mut rows = TABLE.lines().filter_map(|row| row.split_once('\t'));
    let (_, rest) = rows.find(|(all, _)| all.split(',').any(|it| it.parse() == Ok(number)))?;
    Vec::from_iter(rest.split('\t')).try_into().ok()
}

impl Source for XidEvents {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        None
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let mut report = Report::new(self.agent, Vec::new());
        // The sensors already say so if the whole GPU is out of reach.
        if let Err(Failure::Other(gap)) = self.collect(request, &mut report.events)
            && gap.kind != GapKind::Unsupported
            && self.gpu.handle.is_ok()
        {
            let text = format!("no Xid events: {}", gap.reason());
            report.notes.push(NoteKind::DriverEvents.note(text));
        }
        vec![report]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_of_the_table_has_its_own_row() {
        for row in TABLE.lines().filter(|row| !row.starts_with('#')) {
            let cells = Vec::from_iter(row.split('\t'));
            assert!(["job", "gpu", "none"].contains(&cells[1]), "{row}");
            for number in cells[0].split(',') {
                assert_eq!(explanation(number.parse().unwrap()).unwrap(), cells[1..]);
            }
        }
    }
}
