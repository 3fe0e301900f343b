//! One agent's counters in the worker, and everything that can make their totals untrue.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::assets::Architecture;
use super::catalogue::is_accumulated;
use super::shared_worker::{Member, START_LIMIT};
use super::visibility::{Visibility, lock_failure};
use crate::devices::sleep::RuntimeStatus;
use crate::model::planner::demand;
use crate::model::{Catalogue, Gap, GapKind, Metric, MetricIndex};
use crate::sampler::counters::{Counters, Pacing, PassTotals, Totals};
use crate::sampler::worker::{Worker, WorkerCounters};

/// A start can take 18 ms, during which nothing counts.
const MIN_PASS: Duration = Duration::from_millis(25);
/// Under load, a 32-bit count of wave cycles fills up in 34 ms at the earliest.
const NARROW_PASS: Duration = Duration::from_millis(25);
/// Waves are few enough to be counted exactly over a short run.
const WAVES_PASS: Duration = Duration::from_secs(10);
/// With a Peak TOPS Limiter: the least that a pass lasts, and the least pause between two.
const LIMITER_PASS: Duration = Duration::from_secs(5);
const LIMITER_PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const FULL: f64 = u32::MAX as f64;

pub struct SdkCounters {
    remote: WorkerCounters,
    member: Arc<Member>,
    status: RuntimeStatus,
    visibility: Visibility,
    /// The pass, followed by the witnesses that were added to it.
    running: Vec<Arc<Metric>>,
    requested: usize,
    reads: usize,
    stopped_at: Option<Instant>,
    /// Why starting is not tried, and until when. Without a time it holds until the release.
    refusal: Option<(Gap, Option<Instant>)>,
}

impl SdkCounters {
    pub fn new(worker: &Worker, member: Arc<Member>, catalogue: Arc<Catalogue>) -> Self {
        let (worker, target) = (worker.clone(), member.target);
        Self {
            remote: WorkerCounters { worker, target, catalogue, start_timeout: START_LIMIT },
            status: RuntimeStatus::of(&member.device),
            visibility: Visibility::new(member.clone()),
            member,
            running: Vec::new(),
            requested: 0,
            reads: 0,
            stopped_at: None,
            refusal: None,
        }
    }

    /// Adds, where a slot is free, the counters that tell a true zero from a blind one.
    fn with_witnesses(&self, set: &[MetricIndex]) -> Vec<MetricIndex> {
        let (catalogue, mut set) = (&self.remote.catalogue, set.to_vec());
        for name in self.visibility.witnesses() {
            let witness = catalogue.metrics.iter().position(|metric| metric.name == name);
            set.extend(witness.filter(|witness| !set.contains(witness)));
            if demand(catalogue, &set).iter().zip(&catalogue.pools).any(|(&n, pool)| n > pool.slots)
            {
                set.pop();
            }
        }
        set
    }

    fn is_narrow(&self, metric: &Metric) -> bool {
        Architecture::of(&self.member.chip.arch).narrow.contains(&metric.block)
    }

    fn fault_in(&self, metric: &Metric, totals: &Totals) -> Option<Gap> {
        if is_gauge(metric) && self.reads > 1 {
            return Some(GapKind::NotScheduled.because("the hardware averages it since its start"));
        }
        let is_full =
            self.is_narrow(metric) && totals.instances.iter().any(|total| total.count == FULL);
        is_full
            .then(|| GapKind::Saturated.because("this 32-bit counter filled up within one window"))
    }
}

/// The SDK gives such a counter as a mean since the start, so it is restarted for every window.
fn is_gauge(metric: &Metric) -> bool {
    metric.expression.as_deref().is_some_and(is_accumulated)
}

impl Counters for SdkCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.refusal.take_if(|(_, until)| until.is_some_and(|until| until <= Instant::now()));
        if let Some((gap, _)) = &self.refusal {
            return Err(gap.clone());
        }
        self.status.check_awake()?;
        if let Some(stopped_at) = self.stopped_at.filter(|_| self.member.has_tops_limiter()) {
            thread::sleep(LIMITER_PAUSE.saturating_sub(stopped_at.elapsed()));
        }
        let all = self.with_witnesses(set);
        if let Err(gap) = self.remote.start(&all) {
            self.refusal = Some((gap.clone(), Some(Instant::now() + RETRY_PAUSE)));
            return Err(gap);
        }
        // The lock is only advisory: going on would corrupt the other profiler's counts too.
        let worker = &self.remote.worker;
        if let Some(gap) =
            lock_failure(&worker.printed(), || worker.about(self.member.target).ok()?.log_id)
        {
            self.stop();
            self.remote.release();
            self.refusal = Some((gap.clone(), None));
            return Err(gap);
        }
        self.running = all.iter().map(|&at| self.remote.catalogue.metrics[at].clone()).collect();
        (self.requested, self.reads) = (set.len(), 0);
        self.visibility.restart();
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        let mut totals = self.remote.read()?;
        self.reads += 1;
        self.visibility.screen(&self.running, &mut totals);
        totals.truncate(self.requested);
        for (metric, totals) in self.running.iter().zip(&mut totals) {
            if let Some(gap) = totals.as_ref().ok().and_then(|totals| self.fault_in(metric, totals))
            {
                *totals = Err(gap);
            }
        }
        Ok(totals)
    }

    fn stop(&mut self) {
        self.remote.stop();
        self.stopped_at = Some(Instant::now());
    }

    fn release(&mut self) {
        self.refusal = None;
        self.remote.release();
    }

    fn pacing(&self, set: &[MetricIndex]) -> Pacing {
        let metrics = || set.iter().map(|&at| &self.remote.catalogue.metrics[at]);
        let lasts =
            |metric: &Arc<Metric>| if metric.name == "SQ_WAVES" { WAVES_PASS } else { NARROW_PASS };
        Pacing {
            shortest: if self.member.has_tops_limiter() { LIMITER_PASS } else { MIN_PASS },
            longest: metrics().filter(|metric| self.is_narrow(metric)).map(lasts).min(),
            read_every: None,
            per_window: metrics().any(|metric| is_gauge(metric)),
        }
    }
}
