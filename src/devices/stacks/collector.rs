//! The thread that asks the worker for samples, and keeps them until the next frame.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::service::{ProcessSample, Request, SERVICE, Subject, ThreadSample, not_yet};
use crate::devices::processes::{Family, Procfs};
use crate::model::{CodeLine, Gap, GapKind, ProcessStacks, Rank, Sample, Stack};
use crate::sampler::worker::{Launch, Target, Worker};

const PERIOD: Duration = Duration::from_millis(10);
/// It rests for this many times as long as a round took, so it uses at most a quarter of a core.
const REST_FACTOR: u32 = 3;
const IDLE_PERIOD: Duration = Duration::from_millis(50);
const LISTING_PERIOD: Duration = Duration::from_millis(250);
/// After a longer wait, a sample says little of the time before it.
const MAX_SAMPLE_TIME: Duration = Duration::from_millis(500);
/// The workers of a job do the same work, so they take turns.
const WORKERS_PER_ROUND: usize = 2;
/// Of more different stacks in one frame, the rest are left out.
const MAX_SAMPLES: usize = 2000;
const MAX_KNOWN_CALLS: usize = 20_000;

/// What the thread and the sampler share. The thread ends once the sampler has dropped it.
#[derive(Default)]
pub struct Collected {
    jobs: BTreeMap<u32, Job>,
}

#[derive(Default)]
struct Job {
    rank: Option<Rank>,
    seconds: HashMap<Sample, f64>,
    own_gap: Option<Gap>,
    workers_gap: Option<Gap>,
}

impl Collected {
    /// Also makes `pids` the processes to sample.
    pub fn take(&mut self, pids: &BTreeSet<u32>) -> Vec<ProcessStacks> {
        self.jobs.retain(|pid, _| pids.contains(pid));
        let take = |&pid: &u32| {
            let new = || Job { own_gap: Some(not_yet()), ..Job::default() };
            let job = self.jobs.entry(pid).or_insert_with(new);
            let mut samples = Vec::from_iter(job.seconds.drain());
            samples.sort_by(|a, b| b.1.total_cmp(&a.1));
            let gap = job.own_gap.clone().or(job.workers_gap.clone());
            ProcessStacks { pid, rank: job.rank, samples, gap }
        };
        pids.iter().map(take).collect()
    }
}

/// A process to sample, and whose work it does.
struct Turn {
    job: u32,
    subject: Subject,
    /// How many processes it stands for in this round.
    weight: f64,
}

pub struct Collector {
    worker: Arc<Worker<Request>>,
    procfs: Procfs,
    family: Family,
    began: Instant,
    next_listing: Duration,
    /// Workers that run no Python, and so get no turn until the next listing.
    skipped: HashSet<u32>,
    known_calls: HashSet<Stack>,
    rounds: usize,
    last_round: Instant,
}

impl Collector {
    pub fn new(root: &Path) -> Self {
        let launch = Launch {
            title: "the stack reader",
            arguments: vec![SERVICE.into()],
            environment: Vec::new(),
            start_timeout: Duration::from_secs(20),
            call_timeout: Duration::from_secs(20),
        };
        Self {
            worker: Worker::new(launch),
            procfs: Procfs::under(root),
            family: Family::default(),
            began: Instant::now(),
            next_listing: Duration::ZERO,
            skipped: HashSet::new(),
            known_calls: HashSet::new(),
            rounds: 0,
            last_round: Instant::now(),
        }
    }

    pub fn run(mut self, shared: &Weak<Mutex<Collected>>) {
        while let Some(collected) = shared.upgrade() {
            let rest = self.round(&collected).unwrap_or_else(|gap| {
                collected.lock().jobs.values_mut().for_each(|job| job.own_gap = Some(gap.clone()));
                IDLE_PERIOD
            });
            drop(collected);
            // At a fixed period, it could meet each step of the job at the same point.
            let jitter = (RandomState::new().hash_one(self.rounds) % 1000) as f64 / 1000.0;
            thread::sleep(rest.mul_f64(0.5 + jitter));
        }
    }

    /// Returns how long to rest.
    fn round(&mut self, collected: &Mutex<Collected>) -> Result<Duration, Gap> {
        if !self.procfs.has_our_pids {
            return Err(super::other_namespace());
        }
        let jobs = Vec::from_iter(collected.lock().jobs.keys().copied());
        if jobs.is_empty() {
            self.last_round = Instant::now();
            return Ok(IDLE_PERIOD);
        }
        let turns = self.next_turns(&jobs);
        let subjects = turns.iter().map(|turn| turn.subject).collect();
        let round = self.worker.call(Target::default(), |reply| Request(subjects, reply))?;
        let cost = round.cost.min(Duration::from_secs(1));
        let rest = PERIOD.saturating_sub(cost).max(REST_FACTOR * cost);
        let elapsed = std::mem::replace(&mut self.last_round, Instant::now()).elapsed();
        let seconds = elapsed.min(MAX_SAMPLE_TIME.max(2 * (cost + rest))).as_secs_f64();
        for (turn, result) in turns.iter().zip(round.results) {
            self.add(collected, turn, result, turn.weight * seconds);
        }
        Ok(rest)
    }

    fn next_turns(&mut self, jobs: &[u32]) -> Vec<Turn> {
        let now = self.began.elapsed();
        if now >= self.next_listing {
            self.next_listing = now + LISTING_PERIOD;
            self.skipped.clear();
            // If it fails, the last listing stays.
            let _ = self.family.update(&self.procfs, now);
        }
        self.rounds += 1;
        let turn = |job, pid, weight| Turn {
            job,
            subject: Subject { pid, is_worker: pid != job },
            weight,
        };
        let mut turns = Vec::from_iter(jobs.iter().map(|&job| turn(job, job, 1.0)));
        for &job in jobs {
            let mut workers = self.family.descendants(job);
            workers.retain(|pid| !jobs.contains(pid) && !self.skipped.contains(pid));
            workers.sort();
            let count = workers.len().min(WORKERS_PER_ROUND);
            for index in 0..count {
                let pid = workers[(self.rounds * count + index) % workers.len()];
                turns.push(turn(job, pid, workers.len() as f64 / count as f64));
            }
        }
        turns
    }

    fn add(
        &mut self,
        collected: &Mutex<Collected>,
        turn: &Turn,
        result: Result<ProcessSample, Gap>,
        seconds: f64,
    ) {
        let gap = result.as_ref().err().cloned();
        let ProcessSample { rank, threads } = result.unwrap_or_default();
        let samples = Vec::from_iter(threads.into_iter().filter_map(|it| self.sample_of(it)));
        let mut collected = collected.lock();
        let held: usize = collected.jobs.values().map(|job| job.seconds.len()).sum();
        let Some(job) = collected.jobs.get_mut(&turn.job) else { return };
        for sample in samples {
            if held < MAX_SAMPLES || job.seconds.contains_key(&sample) {
                *job.seconds.entry(sample).or_default() += seconds;
            }
        }
        match gap {
            _ if !turn.subject.is_worker => (job.own_gap, job.rank) = (gap, rank.or(job.rank)),
            Some(gap) if gap.kind == GapKind::Denied => {
                let cause = Some("this user may not read the memory of its workers".into());
                job.workers_gap = Some(Gap { cause, ..gap });
            }
            Some(gap) if gap.kind == GapKind::NotScheduled => {}
            Some(_) => drop(self.skipped.insert(turn.subject.pid)),
            None => job.workers_gap = None,
        }
    }

    /// Equal calls share their memory.
    fn sample_of(&mut self, thread: ThreadSample) -> Option<Sample> {
        if self.known_calls.len() >= MAX_KNOWN_CALLS {
            self.known_calls.clear();
        }
        let ThreadSample { role, activity, is_running, lines } = thread;
        let call = |caller, line: CodeLine| {
            let stack = Stack::new(Arc::new(line), caller);
            self.known_calls.insert(stack.clone());
            self.known_calls.get(&stack).cloned()
        };
        Some(Sample { role, activity, is_running, stack: lines.into_iter().fold(None, call)? })
    }
}
