//! Starts a worker when it is needed, and restarts it within bounds.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::process::{Launch, Process};
use super::protocol::{About, Answer, Call, Definition, Reply, Target};
use crate::model::{Event, Gap, GapKind};

const MAX_RESTARTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Bytes by which a child may grow once it has started.
const MAX_GROWTH: u64 = 512 << 20;
/// A child that lasts this long has earned back all restarts.
const PROVEN_AFTER: Duration = Duration::from_secs(600);

/// One vendor's child process, shared by all the GPUs that it serves.
#[derive(Clone)]
pub struct Worker(Arc<Mutex<Supervisor>>);

struct Supervisor {
    launch: Launch,
    running: Option<(Process, Instant)>,
    /// The GPUs that want it to stay.
    users: BTreeSet<Target>,
    failures: u32,
    last_failure: Option<(Gap, Instant)>,
}

impl Worker {
    pub fn new(launch: Launch) -> Self {
        let users = BTreeSet::new();
        let supervisor =
            Supervisor { launch, running: None, users, failures: 0, last_failure: None };
        Self(Arc::new(Mutex::new(supervisor)))
    }

    pub fn call(&self, target: Target, call: &Call) -> Answer {
        self.lock().call(target, call)
    }

    pub fn about(&self, target: Target) -> Result<About, Gap> {
        match self.call(target, &Call::About)? {
            Reply::About(about) => Ok(about),
            _ => Err(out_of_turn()),
        }
    }

    pub fn perform(&self, target: Target, task: &str) -> Result<(), Gap> {
        self.call(target, &Call::Perform(task.into())).map(drop)
    }

    pub fn list(&self, target: Target) -> Result<Vec<Definition>, Gap> {
        match self.call(target, &Call::List)? {
            Reply::List(definitions) => Ok(definitions),
            _ => Err(out_of_turn()),
        }
    }

    pub fn events(&self, target: Target, gpu_id: u32) -> Result<Vec<Event>, Gap> {
        match self.call(target, &Call::Events { gpu_id })? {
            Reply::Events(events) => Ok(events),
            _ => Err(out_of_turn()),
        }
    }

    /// If `launch` differs from that of the running child, the next call gets a new child.
    pub fn relaunch_as(&self, launch: Launch) {
        let mut supervisor = self.lock();
        if supervisor.launch != launch {
            (supervisor.launch, supervisor.running) = (launch, None);
        }
    }

    /// The end of what the running child has printed.
    pub fn printed(&self) -> String {
        self.lock().running.as_ref().map(|(process, _)| process.printed()).unwrap_or_default()
    }

    /// The child ends when its last user lets go, and the next user starts with a clean record.
    pub fn release(&self, target: Target) {
        let mut supervisor = self.lock();
        if supervisor.users.remove(&target) && supervisor.users.is_empty() {
            (supervisor.running, supervisor.failures, supervisor.last_failure) = (None, 0, None);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Supervisor> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn out_of_turn() -> Gap {
    GapKind::Error.because("the worker answered out of turn")
}

impl Supervisor {
    fn call(&mut self, target: Target, call: &Call) -> Answer {
        self.users.insert(target);
        let (limit, (mut process, started)) = match self.running.take() {
            Some(running) => (self.launch.call_limit, running),
            None => (self.launch.start_limit, (self.spawn(call)?, Instant::now())),
        };
        let answer = process.call(target, call, limit).and_then(|answer| {
            let leak = || format!("leaked more than {} MiB", MAX_GROWTH >> 20);
            if process.usage.growth() > MAX_GROWTH { Err(leak()) } else { Ok(answer) }
        });
        match answer {
            Ok(answer) => {
                self.running = Some((process, started));
                answer
            }
            Err(how) => {
                if started.elapsed() > PROVEN_AFTER {
                    self.failures = 0;
                }
                Err(self.fail(&how))
            }
        }
    }

    fn spawn(&mut self, call: &Call) -> Result<Process, Gap> {
        if matches!(call, Call::Read | Call::Stop) {
            let restarted = || GapKind::Reset.because("the counters were restarted");
            return Err(self.last_failure.as_ref().map_or_else(restarted, |(gap, _)| gap.clone()));
        }
        if let Some((gap, when)) = &self.last_failure {
            let is_pausing = when.elapsed() < FIRST_PAUSE * 2_u32.pow(self.failures.max(1) - 1);
            if is_pausing || self.failures > MAX_RESTARTS {
                return Err(gap.clone());
            }
        }
        Process::spawn(&self.launch).map_err(|error| {
            self.fail(&format!("needs the program rocount-top, which did not start: {error}"))
        })
    }

    fn fail(&mut self, how: &str) -> Gap {
        self.failures += 1;
        let next = if self.failures > MAX_RESTARTS { "given up" } else { "restarting" };
        let gap = GapKind::Error.because(format!("{} {how}; {next}", self.launch.title));
        self.last_failure = Some((gap.clone(), Instant::now()));
        gap
    }
}
