//! One agent's counters in the worker, with checks on everything that can make their totals untrue.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::access::{check_lock, check_partition};
use super::assets::Architecture;
use super::backend::ComputeAgent;
use super::catalogue::is_gauge;
use super::false_zeros::FalseZeros;
use super::instances::check_instances;
use super::takeover::{CLOCK, Takeovers};
use crate::model::planner::demand;
use crate::model::{Catalogue, Gap, GapKind, Metric, MetricIndex};
use crate::sampler::counters::{Counters, Pacing, PassTotals, Totals};
use crate::sampler::worker::{CounterWorker, Setup, WorkerCounters};

/// A start can take 18 ms, during which nothing counts.
const MIN_TURN: Duration = Duration::from_millis(25);
/// Under load, a 32-bit count of wave cycles fills up in 27 ms at the earliest.
const MAX_32_BIT_TURN: Duration = Duration::from_millis(25);
const LATE_32_BIT_TURN: Duration = Duration::from_millis(26);
/// Waves are few enough for 32 bits to count them exactly over a short run.
const MAX_WAVES_TURN: Duration = Duration::from_secs(10);
const MIN_TURN_WITH_LIMITER: Duration = Duration::from_secs(5);
const MIN_PAUSE_WITH_LIMITER: Duration = Duration::from_millis(100);
const RESTART_PERIOD: Duration = Duration::from_secs(10);
const RESTART_PERIOD_WITH_LIMITER: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct SdkCounters {
    remote: WorkerCounters,
    agent: Arc<ComputeAgent>,
    false_zeros: FalseZeros,
    takeovers: Takeovers,
    /// As of the last start.
    setup: Setup,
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
            takeovers: Takeovers::default(),
            setup: Setup::default(),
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
        for name in self.false_zeros.canaries().into_iter().chain([CLOCK]) {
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

    /// The lock is only advisory: going on would corrupt the other profiler's counts too.
    fn yield_to_other_profiler(&mut self) -> Result<(), Gap> {
        check_lock(&self.remote.worker.printed(), &self.setup).inspect_err(|gap| {
            self.stop();
            self.remote.release();
            self.refusal = Some(Refusal { gap: gap.clone(), until: None });
        })
    }

    fn retry_later(&mut self, gap: &Gap) {
        let until = Some(Instant::now() + RETRY_DELAY);
        self.refusal = Some(Refusal { gap: gap.clone(), until });
    }

    fn read_own_totals(&mut self) -> Result<PassTotals, Gap> {
        let totals = self.remote.read()?;
        self.takeovers.check(&self.running, &totals, || self.false_zeros.is_busy())?;
        Ok(totals)
    }

    fn is_32_bit(&self, metric: &Metric) -> bool {
        Architecture::of(&self.agent.chip.arch).narrow.contains(&metric.block)
    }

    /// For how long it had counted, if it has filled up.
    fn full_after(&self, metric: &Metric, totals: &Totals) -> Option<Duration> {
        let full = totals.instances.iter().find(|total| total.count == f64::from(u32::MAX))?;
        self.is_32_bit(metric).then(|| Duration::from_nanos(full.nanoseconds))
    }

    fn check(&self, metric: &Metric, totals: Totals) -> Result<Totals, Gap> {
        if metric.block == "SQ" || is_gauge(metric) {
            check_partition(self.agent.target.partition, &self.setup)?;
        }
        if is_gauge(metric) && self.reads > 1 {
            return Err(GapKind::NotScheduled.because("the hardware averages it since its start"));
        }
        if self.full_after(metric, &totals).is_some() {
            let cause = "this 32-bit counter filled up within one window";
            return Err(GapKind::Saturated.because(cause));
        }
        check_instances(&self.agent.chip, self.setup.version, &metric.block, &totals.instances)?;
        Ok(totals)
    }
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
        // The SDK asks for the lock when it is loaded, or in later versions at each start.
        let setup = self.remote.worker.setup(self.agent.target);
        self.setup = setup.inspect_err(|gap| self.retry_later(gap))?;
        self.yield_to_other_profiler()?;
        if self.agent.has_tops_limiter() {
            // Here each start locks anew, so partitions would take the lock from one another.
            check_partition(self.agent.target.partition, &self.setup)?;
        }
        let all = self.with_canaries(set);
        self.remote.start(&all).inspect_err(|gap| self.retry_later(gap))?;
        self.yield_to_other_profiler()?;
        self.running = all.iter().map(|&at| self.remote.catalogue.metrics[at].clone()).collect();
        self.requested = set.len();
        self.reads = 0;
        self.false_zeros.restart();
        self.takeovers.restart();
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        let mut totals = self.read_own_totals()?;
        if self.takeovers.is_suspected() {
            // Only a second read shows that the counters were stopped part-way through the window.
            totals = self.read_own_totals()?;
        }
        self.reads += 1;
        // The whole turn goes, so that the inputs of a ratio still cover the same time.
        let is_full_and_late = |(totals, metric): (&Result<Totals, Gap>, &Arc<Metric>)| {
            totals
                .as_ref()
                .is_ok_and(|totals| self.full_after(metric, totals) > Some(LATE_32_BIT_TURN))
        };
        if totals.iter().zip(&self.running).take(self.requested).any(is_full_and_late) {
            return Err(GapKind::Saturated.because("a 32-bit counter filled up before it was read"));
        }
        self.false_zeros.replace(&self.running, &mut totals, &self.setup);
        let requested = totals.into_iter().zip(&self.running).take(self.requested);
        Ok(requested.map(|(totals, metric)| self.check(metric, totals?)).collect())
    }

    fn timing_error(&self) -> Duration {
        self.remote.timing_error()
    }

    fn restart_period(&self) -> Option<Duration> {
        Some(if self.agent.has_tops_limiter() {
            RESTART_PERIOD_WITH_LIMITER
        } else {
            RESTART_PERIOD
        })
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
