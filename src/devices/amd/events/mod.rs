//! KFD's stream of events, on request only.
//!
//! A process that has once opened `/dev/kfd` blocks repartitioning until it exits, even if it closes
//! the file. So a worker holds the stream, and releasing the stream ends the worker.

mod ffi;
mod parse;
mod service;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[cfg(any(test, feature = "internals"))]
pub use self::parse::EventLines;
use self::service::TakeEvents;
pub use self::service::load;
use super::Gpu;
use crate::model::{Agent, AgentId, Catalogue, EventKind, NoteKind};
use crate::sampler::worker::{Launch, Target, Worker};
use crate::sampler::{Report, Request, Source};

pub const SERVICE: &str = "kfd-events";

pub type EventWorker = Arc<Worker<TakeEvents>>;

/// One worker serves all GPUs.
pub fn worker(root: &Path) -> EventWorker {
    Worker::new(Launch {
        title: "the driver's event stream",
        arguments: vec![SERVICE.into(), root.join("dev/kfd").to_string_lossy().into()],
        environment: Vec::new(),
        start_timeout: Duration::from_secs(2),
        call_timeout: Duration::from_secs(2),
    })
}

pub struct DriverEvents {
    worker: EventWorker,
    target: Target,
    /// Each agent, with KFD's id for it.
    gpu_ids: Vec<(AgentId, u32)>,
    is_listening: bool,
}

impl DriverEvents {
    /// `None` for a GPU that KFD does not know.
    pub fn new(worker: EventWorker, gpu: &Gpu, watched: &[Arc<Agent>]) -> Option<Self> {
        let with_gpu_id = |agent: &Arc<Agent>| {
            let node = match agent.identity.partition {
                None => gpu.whole()?,
                Some(index) => &gpu.parts.iter().find(|part| part.index == index)?.node,
            };
            Some((agent.id, u32::try_from(node.gpu_id?).ok()?))
        };
        let gpu_ids: Vec<_> = watched.iter().filter_map(with_gpu_id).collect();
        let target = Target::whole(gpu.pci);
        (!gpu_ids.is_empty()).then_some(Self { worker, target, gpu_ids, is_listening: false })
    }

    fn report(&self, agent: AgentId, gpu_id: u32) -> Report {
        let mut report = Report::new(agent, Vec::new());
        match self.worker.call(self.target, |reply| TakeEvents { gpu_id, reply }) {
            Ok(events) => report.events = events,
            Err(gap) => {
                let text = format!("no driver events: {}", gap.reason());
                report.notes.push(NoteKind::DriverEvents.note(text));
            }
        }
        for event in report.events.iter_mut().filter(|event| event.kind != EventKind::Listening) {
            event.agent = Some(agent);
        }
        report
    }

    fn release(&mut self) {
        if std::mem::take(&mut self.is_listening) {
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
        self.is_listening |= request.selection.wants_driver_events && request.next_tick.is_some();
        if !self.is_listening {
            return Vec::new();
        }
        self.gpu_ids.iter().map(|&(agent, gpu_id)| self.report(agent, gpu_id)).collect()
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
