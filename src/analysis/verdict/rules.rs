//! Which verdict one frame's signals call for.

use std::time::Duration;

use crate::analysis::FindingThresholds;
use crate::analysis::signals::Signals;
use crate::model::VerdictKind::{self, *};

/// The first that holds is the verdict.
const PRECEDENCE: [VerdictKind; 7] =
    [Idle, Throttled, MemoryBound, ComputeBound, LinkBound, Underused, Mixed];

/// Those of verdicts, but for `hold`, are percentages.
#[derive(Debug, Clone, PartialEq)]
pub struct Thresholds {
    pub idle: f64,
    pub memory: f64,
    pub compute: f64,
    pub link: f64,
    pub underused: f64,
    pub low_power: f64,
    pub throttled: f64,
    pub low_clock: f64,
    pub odd: f64,
    /// By how many points a threshold eases for the verdict that is already shown.
    pub margin: f64,
    pub hold: Duration,
    pub findings: FindingThresholds,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            idle: 5.0,
            memory: 60.0,
            compute: 50.0,
            link: 60.0,
            underused: 20.0,
            low_power: 35.0,
            throttled: 20.0,
            low_clock: 50.0,
            odd: 25.0,
            margin: 5.0,
            hold: Duration::from_secs(1),
            findings: FindingThresholds::default(),
        }
    }
}

/// The thresholds are easier by their margin for the verdict that is `shown`.
pub fn classify(
    signals: &Signals,
    limits: &Thresholds,
    shown: Option<VerdictKind>,
) -> Option<VerdictKind> {
    PRECEDENCE.into_iter().find(|&kind| holds(kind, signals, limits, shown))
}

fn holds(
    kind: VerdictKind,
    signals: &Signals,
    limits: &Thresholds,
    shown: Option<VerdictKind>,
) -> bool {
    let margin_for = |kind| if shown == Some(kind) { limits.margin } else { 0.0 };
    let margin = margin_for(kind);
    let above =
        |signal: Option<f64>, limit: f64| signal.is_some_and(|s| s >= limit - margin && s > 0.0);
    let below = |signal: Option<f64>, limit: f64| signal.is_some_and(|s| s < limit + margin);
    match kind {
        Idle => below(Some(signals.busy), limits.idle),
        Throttled => {
            above(signals.thermal_throttle, limits.throttled)
                || (above(signals.power_throttle, limits.throttled)
                    && below(signals.clock, limits.low_clock))
        }
        MemoryBound => {
            let compute = signals
                .compute_of_all_time()
                .map_or(0.0, |compute| compute + margin_for(ComputeBound));
            above(signals.memory, limits.memory) && above(signals.memory, compute)
        }
        ComputeBound => above(signals.compute_of_all_time(), limits.compute),
        LinkBound => above(signals.link, limits.link),
        Underused if signals.link.is_some_and(|link| link >= limits.underused + margin) => false,
        Underused if signals.all_compute().is_some() || signals.units.is_some() => {
            let is_memory_low = below(signals.memory, limits.underused);
            (below(signals.all_compute(), limits.underused) && is_memory_low)
                || (below(signals.units, limits.underused)
                    && (is_memory_low || signals.memory.is_none()))
        }
        // Without counters, a GPU that is always busy yet draws little power is spinning.
        Underused => {
            above(Some(signals.busy), 100.0 - 2.0 * limits.idle)
                && below(signals.power, limits.low_power)
                && below(signals.memory, limits.idle)
        }
        Mixed => has_inputs(Mixed, signals),
    }
}

/// Whether the signals that `kind` depends on have values.
pub fn has_inputs(kind: VerdictKind, signals: &Signals) -> bool {
    match kind {
        Idle => true,
        Throttled => signals.thermal_throttle.or(signals.power_throttle).is_some(),
        MemoryBound => signals.memory.is_some(),
        ComputeBound => signals.compute().is_some(),
        LinkBound => signals.link.is_some(),
        Underused => signals.all_compute().or(signals.units).or(signals.power).is_some(),
        Mixed => signals.all_compute().and(signals.memory).is_some(),
    }
}
