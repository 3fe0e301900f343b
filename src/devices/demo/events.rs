//! The events that the simulated driver reports.

use std::ops::Range;

use super::scenario::{
    CRASH_PERIOD, CRASHING, OVERHEATING, STRAGGLER, Scenario, THRASHING, Workload,
};
use crate::model::{AgentId, Event, EventKind};

impl Workload {
    pub fn driver_events(self, agent: AgentId, span: &Range<f64>) -> Vec<Event> {
        let of_gpu = |kind, message| Event::new(agent, kind, message);
        let pid = self.process_info(0, span.start).map_or(0, |info| info.pid);
        let of_job =
            |kind, what| Event { pid: Some(pid), ..of_gpu(kind, format!("pid {pid}: {what}")) };
        // Each event's period, its offset into that period, and the event.
        let schedule = match (self.scenario, self.gpu) {
            (Scenario::Faults, CRASHING) => {
                let reset = format!("reset {}", (span.end / CRASH_PERIOD) as u32 + 1);
                let began = of_gpu(EventKind::ResetBegin, format!("{reset} began: job hang"));
                vec![
                    (CRASH_PERIOD, 29.0, of_job(EventKind::VmFault, "touched unmapped GPU memory")),
                    (CRASH_PERIOD, 2.0, began),
                    (CRASH_PERIOD, 11.0, of_gpu(EventKind::ResetEnd, format!("{reset} ended"))),
                ]
            }
            (Scenario::Faults, THRASHING) => {
                let eviction = of_job(EventKind::QueueEviction, "queues evicted for a buffer move");
                let moved =
                    of_job(EventKind::Migration, "moved 2.00 MiB to the GPU for a GPU fault");
                let count = 900 + (600.0 * self.random(5, span.end as i64)) as u64;
                vec![(9.0, 0.0, eviction), (1.0, 0.0, Event { count, ..moved })]
            }
            (Scenario::Faults, OVERHEATING) | (Scenario::Training, STRAGGLER) => {
                let message = "the firmware throttled: flags 0x1000000000, temperature";
                vec![(70.0, 3.0, of_gpu(EventKind::ThermalThrottle, message.into()))]
            }
            _ => Vec::new(),
        };
        let is_due = |(period, offset, _): &(f64, f64, Event)| {
            ((span.start - offset) / period).floor() < ((span.end - offset) / period).floor()
        };
        schedule.into_iter().filter(is_due).map(|(_, _, event)| event).collect()
    }
}
