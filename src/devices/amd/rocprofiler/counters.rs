//! One agent's counters in the worker, with checks on everything that can make their totals untrue.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::access::check_lock;
use super::assets::Architecture;
use super::backend::ComputeAgent;
use super::catalogue::is_accumulated;
use super::false_zeros::FalseZeros;
use crate::model::planner::demand;
use crate::model::{Catalogue, Gap, GapKind, Metric, MetricIndex};
use crate::sampler::counters::{Counters, Pacing, PassTotals, Totals};
use crate::sampler::worker::{CounterWorker, WorkerCounters};

/// A start can take 18 ms, during which nothing counts.
const MIN_TURN: Duration = Duration::from_millis(25);
/// Under load, a 32-bit count of wave cycles fills up in 34 ms at the earliest.
const MAX_32_BIT_TURN: Duration = Duration::from_millis(25);
/// Waves are few enough for 32 bits to count them exactly over a short run.
const MAX_WAVES_TURN: Duration = Duration::from_secs(10);
const MIN_TURN_WITH_LIMITER: Duration = Duration::from_secs(5);
const MIN_PAUSE_WITH_LIMITER: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct SdkCounters {
    remote: WorkerCounters,
    agent: Arc<ComputeAgent>,
    false_zeros: FalseZeros,
    /// The requested counters, followed by the canaries that were added to them.
    running: Vec<Arc<Metric>>,
    requested: usize,
    reads: usize,
    stopped_at: Option<Instant>,
    refusal: Option<Refusal>,
}

/// Why starting is not tried again.
struct Refusal {
    gap: Gap,
    /// Without a time, it holds until the counters are released.
    until: Option<Instant>,
}

impl SdkCounters {
    pub fn new(worker: CounterWorker, agent: Arc<ComputeAgent>, catalogue: Arc<Catalogue>) -> Self {
        Self {
            remote: WorkerCounters::new(worker, agent.target, catalogue),
            false_zeros: FalseZeros::new(agent.clone()),
            agent,
            running: Vec::new(),
            requested: 0,
            reads: 0,
            stopped_at: None,
            refusal: None,
        }
    }

    /// Adds each canary for which a slot is free.
    fn with_canaries(&self, set: &[MetricIndex]) -> Vec<MetricIndex> {
        let catalogue = &self.remote.catalogue;
        let mut set = set.to_vec();
        for name in self.false_zeros.canaries() {
            let canary = catalogue.metrics.iter().position(|metric| metric.name == name);
            let Some(canary) = canary.filter(|canary| !set.contains(canary)) else { continue };
            set.push(canary);
            let slots = demand(catalogue, &set);
            if slots.iter().zip(&catalogue.pools).any(|(&needed, pool)| needed > pool.slots) {
                set.pop();
            }
        }
        set
    }

    fn is_32_bit(&self, metric: &Metric) -> bool {
        Architecture::of(&self.agent.chip.arch).narrow.contains(&metric.block)
    }

    fn check(&self, metric: &Metric, totals: Totals) -> Result<Totals, Gap> {
        if is_gauge(metric) && self.reads > 1 {
            return Err(GapKind::NotScheduled.because("the hardware averages it since its start"));
        }
        let full = f64::from(u32::MAX);
        if self.is_32_bit(metric) && totals.instances.iter().any(|total| total.count == full) {
            let cause = "this 32-bit counter filled up within one window";
            return Err(GapKind::Saturated.because(cause));
        }
        Ok(totals)
    }
}

/// The SDK gives such a counter as a mean since the start, so it is restarted for every window.
fn is_gauge(metric: &Metric) -> bool {
    metric.expression.as_deref().is_some_and(is_accumulated)
}

impl Counters for SdkCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        if let Some(Refusal { gap, until }) = &self.refusal
            && until.is_none_or(|until| Instant::now() < until)
        {
            return Err(gap.clone());
        }
        if let Some(stopped_at) = self.stopped_at
            && self.agent.has_tops_limiter()
        {
            thread::sleep(MIN_PAUSE_WITH_LIMITER.saturating_sub(stopped_at.elapsed()));
        }
        let all = self.with_canaries(set);
        if let Err(gap) = self.remote.start(&all) {
            let until = Some(Instant::now() + RETRY_DELAY);
            self.refusal = Some(Refusal { gap: gap.clone(), until });
            return Err(gap);
        }
        // The lock is only advisory: going on would corrupt the other profiler's counts too.
        let worker = &self.remote.worker;
        if let Err(gap) = check_lock(&worker.printed(), || worker.log_id(self.agent.target)) {
            self.stop();
            self.remote.release();
            self.refusal = Some(Refusal { gap: gap.clone(), until: None });
            return Err(gap);
        }
        self.running = all.iter().map(|&at| self.remote.catalogue.metrics[at].clone()).collect();
        self.requested = set.len();
        self.reads = 0;
        self.false_zeros.restart();
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        let mut totals = self.remote.read()?;
        self.reads += 1;
        self.false_zeros.replace(&self.running, &mut totals);
        let requested = totals.into_iter().zip(&self.running).take(self.requested);
        Ok(requested.map(|(totals, metric)| self.check(metric, totals?)).collect())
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
        let metrics = || set.iter().map(|&index| &*self.remote.catalogue.metrics[index]);
        let max_turn = |metric: &Metric| match metric.name.as_str() {
            "SQ_WAVES" => MAX_WAVES_TURN,
            _ => MAX_32_BIT_TURN,
        };
        Pacing {
            min_turn: if self.agent.has_tops_limiter() { MIN_TURN_WITH_LIMITER } else { MIN_TURN },
            max_turn: metrics().filter(|metric| self.is_32_bit(metric)).map(max_turn).min(),
            restarts_each_window: metrics().any(is_gauge),
            read_period: None,
        }
    }

    fn start_timeout(&self) -> Duration {
        self.remote.start_timeout()
    }
}
