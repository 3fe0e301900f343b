//! What slows a job through no fault of its own: a GPU that is throttled, or that it must share.

use super::{Case, kinds_of_work, stopped};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::{Observation, Signal};
use crate::analysis::findings::span::{Span, mean_of};
use crate::model::FindingKind::{Shared, Throttled};

/// In percent of the time.
const MIN_THROTTLE: f64 = 20.0;
/// Of the default cap.
const LOWERED_CAP: f64 = 95.0;
/// Of the top clock. At its normal power limit, a matrix product stays above it.
const BRAKED_CLOCK: f64 = 50.0;
/// A GPU that idles lowers its clock by itself.
const MIN_BUSY: f64 = 50.0;

pub fn throttled(case: &mut Case, span: Span) -> bool {
    let Some(clock) = span.mean(Signal::Clock).filter(|_| span.busy() >= MIN_BUSY) else {
        return false;
    };
    let (heat, power) = (span.amount(Signal::ThermalThrottle), span.amount(Signal::PowerThrottle));
    let cap = span.last(Signal::Cap).filter(|&cap| cap < LOWERED_CAP);
    let (cause, advice) = match cap {
        _ if 100.0 - clock < case.limits.slowed => return false,
        _ if heat >= MIN_THROTTLE => {
            (format!("it is too hot {heat:.0}% of the time"), Advice::ImproveCooling)
        }
        Some(cap) if power >= MIN_THROTTLE || span.amount(Signal::Power) >= LOWERED_CAP => {
            (format!("its power cap is lowered to {cap:.0}% of the default"), Advice::RaiseCap)
        }
        _ if power >= MIN_THROTTLE && clock < BRAKED_CLOCK => {
            (format!("a power limit holds it back {power:.0}% of the time"), Advice::CheckPower)
        }
        _ => return false,
    };
    // The top clock is no measure, since hard work does not reach it on a healthy GPU either.
    let is_free =
        |it: &&Observation| it.busy() >= MIN_BUSY && it.get(Signal::ThermalThrottle) < Some(1.0);
    let free_clock =
        mean_of(case.all.0.iter().filter(is_free), Signal::Clock).filter(|_| heat >= MIN_THROTTLE);
    let lost = free_clock
        .filter(|&free| free > clock)
        .map(|free| (1.0 - clock / free) * span.busy() / 100.0);
    case.find(
        Throttled,
        lost,
        format!("{cause}, and its clock is at {clock:.0}% of the top"),
        advice,
    )
}

/// Drivers sample each process a few times a second, which is too coarse for a figure of time lost.
pub fn shared(case: &mut Case, span: Span) -> bool {
    let (own, others) = (span.amount(Signal::JobShare), span.amount(Signal::OthersShare));
    let Some(rival) = case.track.rival.as_ref() else { return false };
    if others >= case.limits.other_job && span.mean(Signal::JobShare) == Some(0.0) {
        // The driver's samples can miss small kernels, but launching them takes CPU time.
        if !case.works_on_request() && stopped::is_quiet(span) == Some(true) {
            stopped::holds_memory(case, span, span.seconds());
        }
        case.doubt(
            &kinds_of_work(),
            format!("all the work that was seen is another job's, {}", rival.title()),
        );
        return true;
    }
    if others < case.limits.other_job || own < case.limits.other_job / 2.0 || span.busy() < MIN_BUSY
    {
        return false;
    }
    let user = rival.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let share = (10.0 * others / (own + others)).round().clamp(1.0, 9.0);
    let evidence =
        format!("another job, {}{user}, does roughly {share}0% of the GPU's work", rival.title());
    case.find(Shared, None, evidence, Advice::SeparateJobs)
}
