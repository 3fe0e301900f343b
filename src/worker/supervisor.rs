//! Starts a worker when it is needed, and restarts it within bounds.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::process::{Launch, Process};
use super::protocol::{Answer, Call, Target};
use crate::model::{Gap, GapKind};

const MOST_RESTARTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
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

impl Supervisor {
    fn call(&mut self, target: Target, call: &Call) -> Answer {
        self.users.insert(target);
        let (limit, (mut process, started)) = match self.running.take() {
            Some(running) => (self.launch.call_limit, running),
            None => (self.launch.start_limit, (self.spawn(call)?, Instant::now())),
        };
        match process.call(target, call, limit) {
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
        if let Some((gap, when)) = &self.last_failure {
            let is_pausing = when.elapsed() < FIRST_PAUSE * 2_u32.pow(self.failures.max(1) - 1);
            if is_pausing
                || self.failures > MOST_RESTARTS
                || matches!(call, Call::Read | Call::Stop)
            {
                return Err(gap.clone());
            }
        }
        Process::spawn(&self.launch)
            .map_err(|error| self.fail(&format!("could not start: {error}")))
    }

    fn fail(&mut self, how: &str) -> Gap {
        self.failures += 1;
        let next = if self.failures > MOST_RESTARTS { "given up" } else { "restarting" };
        let gap = GapKind::Error.because(format!("{} {how}; {next}", self.launch.title));
        self.last_failure = Some((gap.clone(), Instant::now()));
        gap
    }
}
