//! How much of a GPU's time does no useful work. Reports and the list of jobs count it alike.

use crate::model::Finding;
use crate::model::FindingKind::{LinkBound, Spilling, Throttled};

/// The idle time, and the busy time that findings explain, as a share from 0 to 1. `busy` is in
/// percent, and `waiting` is the share spent waiting for a straggler. That and the findings hold
/// for the share `judged` of the time.
pub fn wasted_share(busy: f64, findings: &[Finding], waiting: f64, judged: f64) -> f64 {
    let while_busy =
        findings.iter().filter(|it| matches!(it.kind, Throttled | LinkBound | Spilling));
    // Two causes may cost the same time, so only the larger counts.
    let lost = while_busy.filter_map(|it| it.lost).fold(waiting, f64::max);
    let wasted = 1.0 - busy / 100.0 + lost * judged;
    // These may cost idle time, or busy time, or both.
    let others = findings.iter().filter(|it| !it.kind.is_of_idle_time());
    let at_least = others.filter_map(|it| it.lost).fold(0.0, f64::max) * judged;
    wasted.max(at_least).clamp(0.0, 1.0)
}
