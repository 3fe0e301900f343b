//! The worker process that reads stacks. It has only the rights of the user who started us.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::interpreter::Interpreter;
use crate::model::{Activity, CodeLine, Gap, GapKind, Rank, Role};
use crate::os::privilege::become_ordinary;
use crate::sampler::worker::{self, Protocol, Reply, ReplyTo, Service, Target};

pub const SERVICE: &str = "stacks";
/// A process may still be starting, so it is tried again, after pauses that double.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// After this many failures in a row it has ended, or has become another program.
const MAX_FAILED_SAMPLES: u32 = 10;
const FORGET_AFTER: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Request(pub Vec<Subject>, pub ReplyTo<Round>);

impl Protocol for Request {}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Subject {
    pub pid: u32,
    pub is_worker: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Round {
    /// One for each subject.
    pub results: Vec<Result<ProcessSample, Gap>>,
    /// The time that sampling took, without that of opening a new process.
    pub cost: Duration,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProcessSample {
    pub rank: Option<Rank>,
    pub threads: Vec<ThreadSample>,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadSample {
    pub role: Role,
    pub activity: Activity,
    pub is_running: bool,
    /// Outermost first.
    pub lines: Vec<CodeLine>,
}

pub fn serve() -> io::Result<()> {
    become_ordinary();
    worker::serve(|| Ok(Reader { processes: HashMap::new(), next_opening: Instant::now() }))
}

pub fn not_yet() -> Gap {
    GapKind::NotScheduled.because("its stack has not been sampled yet")
}

struct Reader {
    processes: HashMap<u32, Process>,
    /// Opening a process takes long, so it gets only part of the time.
    next_opening: Instant,
}

struct Process {
    interpreter: Result<Interpreter, Gap>,
    next_attempt: Instant,
    retry: Duration,
    failed_samples: u32,
    last_asked: Instant,
}

impl Service for Reader {
    type Request = Request;

    fn library(&self) -> String {
        "py-spy".into()
    }

    fn handle(&mut self, _: Target, Request(subjects, reply): Request) -> Reply {
        let now = Instant::now();
        self.processes.retain(|_, process| now < process.last_asked + FORGET_AFTER);
        for subject in &subjects {
            let process = self.processes.entry(subject.pid).or_insert_with(|| Process::new(now));
            process.last_asked = now;
            let is_due = now >= process.next_attempt.max(self.next_opening);
            if process.interpreter.is_err() && is_due {
                process.open(subject.pid);
                self.next_opening = now + 2 * now.elapsed();
            }
        }
        let began = Instant::now();
        let sample = |subject: &Subject| match self.processes.get_mut(&subject.pid) {
            Some(process) => process.sample(subject.is_worker),
            None => Err(not_yet()),
        };
        let results = subjects.iter().map(sample).collect();
        reply.with(Ok(Round { results, cost: began.elapsed() }))
    }
}

impl Process {
    fn new(now: Instant) -> Self {
        Self {
            interpreter: Err(not_yet()),
            next_attempt: now,
            retry: FIRST_RETRY,
            failed_samples: 0,
            last_asked: now,
        }
    }

    fn open(&mut self, pid: u32) {
        self.interpreter = Interpreter::open(pid);
        self.next_attempt = Instant::now() + self.retry;
        self.retry = LONGEST_RETRY.min(2 * self.retry);
        self.failed_samples = 0;
    }

    fn sample(&mut self, is_worker: bool) -> Result<ProcessSample, Gap> {
        let interpreter = self.interpreter.as_mut().map_err(|gap| gap.clone())?;
        let rank = interpreter.rank;
        match interpreter.sample(is_worker) {
            Ok(threads) => {
                self.failed_samples = 0;
                Ok(ProcessSample { rank, threads })
            }
            Err(gap) if self.failed_samples >= MAX_FAILED_SAMPLES => {
                self.interpreter = Err(gap.clone());
                Err(gap)
            }
            Err(_) => {
                self.failed_samples += 1;
                Ok(ProcessSample { rank, threads: Vec::new() })
            }
        }
    }
}
