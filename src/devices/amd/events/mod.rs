//! KFD's stream of events, on request only.
//!
//! A process that has once opened `/dev/kfd` blocks repartitioning until it exits, even if it closes
//! the file. So a worker holds the stream, and releasing the stream ends the worker.

mod ffi;
mod parse;
mod stream;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[cfg(any(test, feature = "internals"))]
pub use self::parse::Lines as EventLines;
pub use self::stream::load;
use super::Gpu;
use crate::model::{Agent, AgentId, Catalogue, Event, EventKind, NoteKind};
use crate::sampler::worker::{Launch, Target, Worker};
use crate::sampler::{Report, Request, Source};

/// The worker's argument for this job.
pub const WORKER: &str = "kfd-events";

const CALL_LIMIT: Duration = Duration::from_secs(2);

/// One worker, for all GPUs.
#[derive(Clone)]
pub struct Listener(Worker);

impl Listener {
    pub fn new(root: &Path) -> Self {
        Self(Worker::new(Launch {
            title: "the driver's event stream",
            arguments: vec![WORKER.into(), root.join("dev/kfd").to_string_lossy().into()],
            environment: Vec::new(),
            start_limit: CALL_LIMIT,
            call_limit: CALL_LIMIT,
        }))
    }

    /// `None` for a GPU that KFD does not know.
    pub fn source(self, gpu: &Gpu, watched: &[Arc<Agent>]) -> Option<DriverEvents> {
        let queue = |agent: &Arc<Agent>| {
            let node = match agent.identity.partition {
                None => gpu.whole()?,
                Some(index) => &gpu.parts.iter().find(|part| part.index == index)?.node,
            };
            Some((agent.id, u32::try_from(node.gpu_id?).ok()?))
        };
        let queues: Vec<_> = watched.iter().filter_map(queue).collect();
        let target = Target { pci: gpu.pci, partition: 0 };
        (!queues.is_empty()).then(|| DriverEvents {
            worker: self.0,
            target,
            queues,
            wants_driver_events: false,
        })
    }
}

pub struct DriverEvents {
    worker: Worker,
    target: Target,
    /// Each agent, with KFD's name for it.
    queues: Vec<(AgentId, u32)>,
    wants_driver_events: bool,
}

impl DriverEvents {
    fn report(&self, agent: AgentId, gpu_id: u32) -> Report {
        let mut report = Report::new(agent, Vec::new());
        match self.worker.events(self.target, gpu_id) {
            Ok(events) => {
                let placed = |event: Event| Event {
                    agent: (event.kind != EventKind::Listening).then_some(agent),
                    ..event
                };
                report.events.extend(events.into_iter().map(placed));
            }
            Err(gap) => {
                let cause = gap.reason();
                report
                    .notes
                    .push(NoteKind::DriverEvents.note(format!("no driver events: {cause}")));
            }
        }
        report
    }

    fn release(&mut self) {
        if std::mem::take(&mut self.wants_driver_events) {
            self.worker.release(self.target);
        }
    }
}

impl Source for DriverEvents {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        None
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.adjust(request);
        self.wants_driver_events |=
            request.selection.wants_driver_events && request.next_tick.is_some();
        let queues = self.queues.iter().filter(|_| self.wants_driver_events);
        queues.map(|&(agent, gpu_id)| self.report(agent, gpu_id)).collect()
    }

    fn adjust(&mut self, request: &Request) {
        if !request.selection.wants_driver_events {
            self.release();
        }
    }
}

impl Drop for DriverEvents {
    fn drop(&mut self) {
        self.release();
    }
}
