//! Starts a worker when it is needed, and restarts it within bounds.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::process::{Exchange, Launch, Process};
use super::protocol::{Protocol, ReplyTo, Target};
use crate::model::display::printable;
use crate::model::{Gap, GapKind};

const MAX_QUICK_RESTARTS: u32 = 4;
/// Doubles with each further failure.
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(500);
const LONG_RESTART_DELAY: Duration = Duration::from_secs(600);
/// A child that could not load its library is asked to try again this often.
const RELOAD_PERIOD: Duration = Duration::from_secs(30);
/// Once a child has run for this long, earlier failures are forgotten.
const MIN_HEALTHY_UPTIME: Duration = Duration::from_secs(600);
/// How much a child may grow after its first call.
const MAX_GROWTH_BYTES: u64 = 512 << 20;

/// A child process, shared by all the GPUs that it serves.
pub struct Worker<P> {
    supervisor: Mutex<Supervisor>,
    /// Kept outside the lock, which a call may hold for this long.
    pub(super) start_timeout: Duration,
    protocol: PhantomData<fn(P)>,
}

impl<P: Protocol> Worker<P> {
    pub fn new(launch: Launch) -> Arc<Self> {
        let start_timeout = launch.start_timeout;
        let supervisor = Mutex::new(Supervisor::new(launch));
        Arc::new(Self { supervisor, start_timeout, protocol: PhantomData })
    }

    /// Starts the child if need be. It then stays until `target` is released.
    pub fn call<T: DeserializeOwned>(
        &self,
        target: Target,
        request: impl FnOnce(ReplyTo<T>) -> P,
    ) -> Result<T, Gap> {
        let request = request(ReplyTo(PhantomData));
        let mut supervisor = self.supervisor.lock();
        if supervisor.process.is_none() && !request.starts_worker() {
            let failure = supervisor.last_failure.as_ref().map(|(gap, _)| gap.clone());
            return Err(failure.unwrap_or(GapKind::Reset.because("the counters were restarted")));
        }
        supervisor.exchange(target, |process, deadline| {
            process.has_worked |= !request.is_preliminary();
            process.call((target, request), deadline)
        })
    }

    /// The file that the child has loaded, with the version if that is known.
    pub fn library(&self, target: Target) -> Result<String, Gap> {
        self.supervisor.lock().exchange(target, Process::library)
    }

    /// If `launch` differs from that of the running child, the next call gets a new child.
    pub fn relaunch_as(&self, launch: Launch) {
        let mut supervisor = self.supervisor.lock();
        if supervisor.launch != launch {
            supervisor.launch = launch;
            supervisor.process = None;
        }
    }

    /// The end of what the running child has printed.
    pub fn printed(&self) -> String {
        self.supervisor.lock().process.as_ref().map(Process::printed).unwrap_or_default()
    }

    /// Releasing the last target ends the child, and forgets its failures.
    pub fn release(&self, target: Target) {
        let mut supervisor = self.supervisor.lock();
        if supervisor.users.remove(&target) && supervisor.users.is_empty() {
            *supervisor = Supervisor::new(supervisor.launch.clone());
        }
    }
}

struct Supervisor {
    launch: Launch,
    process: Option<Process>,
    users: BTreeSet<Target>,
    failures: u32,
    last_failure: Option<(Gap, Instant)>,
}

impl Supervisor {
    fn new(launch: Launch) -> Self {
        Self { launch, process: None, users: BTreeSet::new(), failures: 0, last_failure: None }
    }

    /// Gives `talk` the child and a deadline, and discards a child that fails.
    fn exchange<T>(
        &mut self,
        user: Target,
        talk: impl FnOnce(&mut Process, Instant) -> Exchange<T>,
    ) -> Result<T, Gap> {
        self.users.insert(user);
        self.process.take_if(|it| it.has_no_library() && it.started.elapsed() >= RELOAD_PERIOD);
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.spawn()?,
        };
        let Launch { call_timeout, start_timeout, .. } = self.launch;
        let timeout = if process.has_worked { call_timeout } else { start_timeout };
        let how = match talk(&mut process, Instant::now() + timeout) {
            Ok(answer) if !process.has_worked || process.usage.growth() <= MAX_GROWTH_BYTES => {
                self.process = Some(process);
                return answer;
            }
            Ok(_) => format!("leaked more than {} MiB", MAX_GROWTH_BYTES >> 20),
            Err(error) => describe_failure(&mut process, error.kind(), timeout),
        };
        if process.started.elapsed() > MIN_HEALTHY_UPTIME {
            self.failures = 0;
        }
        Err(self.fail(&how, &process.printed()))
    }

    fn spawn(&mut self) -> Result<Process, Gap> {
        if let Some((gap, failed_at)) = &self.last_failure {
            let delay = match self.failures {
                ..=MAX_QUICK_RESTARTS => FIRST_RESTART_DELAY * 2_u32.pow(self.failures) / 2,
                _ => LONG_RESTART_DELAY,
            };
            if failed_at.elapsed() < delay {
                return Err(gap.clone());
            }
        }
        Process::spawn(&self.launch).map_err(|error| {
            self.fail(&format!("needs the program rocount-top, which did not start: {error}"), "")
        })
    }

    fn fail(&mut self, how: &str, printed: &str) -> Gap {
        self.failures += 1;
        let outcome =
            if self.failures > MAX_QUICK_RESTARTS { "; given up for 10 minutes" } else { "" };
        let cause = format!("{} {how}{outcome}", self.launch.title);
        tracing::warn!(cause, failures = self.failures, printed, "a worker failed");
        let gap = GapKind::Error.because(cause);
        self.last_failure = Some((gap.clone(), Instant::now()));
        gap
    }
}

/// Kills a child that has hung.
fn describe_failure(process: &mut Process, error: ErrorKind, timeout: Duration) -> String {
    let how = if matches!(error, ErrorKind::TimedOut | ErrorKind::WouldBlock) {
        let _ = process.child.kill();
        format!("did not answer within {}s", timeout.as_secs())
    } else {
        process.await_exit().map_or("broke off".into(), |status| format!("ended ({status})"))
    };
    match process.printed().lines().rfind(|line| !line.trim().is_empty()) {
        Some(line) => format!("{how}, saying: {:.200}", printable(line.trim())),
        None => how,
    }
}
