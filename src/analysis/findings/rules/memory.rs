//! Memory that keeps growing, and memory that no longer fits.

use std::time::Duration;

use super::{Case, Scope, rate, size};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::Signal;
use crate::analysis::findings::span::Span;
use crate::model::FindingKind::{MemoryGrowth, Spilling};
use crate::model::display::short_duration;
use crate::model::seconds_of;

/// An allocator grows and then stops, so memory must rise in each of this many parts of the time.
const PARTS: usize = 4;
const MIN_SECONDS: f64 = 6.0;
/// A live view looks this far back for a quick leak, and then over all that it has.
const LIVE_SECONDS: f64 = 20.0;
/// Of the first part's growth. A cache that fills up grows by less in the last.
const MIN_LAST_GROWTH: f64 = 0.4;
/// In points of busy time. A steady load varies by less.
const MIN_LOAD_RISE: f64 = 3.0;
/// In percent of VRAM.
const FULL: f64 = 90.0;
const BRIM_FULL: f64 = 97.0;
/// Buffers for copies are in GTT too, and are smaller.
const MIN_SPILLED_BYTES: f64 = (1_u64 << 30) as f64;
/// Percent of the time, events a second and bytes a second.
const MIN_EVICTED: f64 = 2.0;
const MIN_MOVES: f64 = 20.0;
const MIN_PAGING_RATE: f64 = 1e9;

pub fn growth(case: &mut Case, steady: Span) {
    let evidence = match case.scope {
        Scope::Whole => growth_in_run(case, steady),
        Scope::Live if steady.seconds() < LIVE_SECONDS || has_come_down_from_here(steady) => None,
        Scope::Live => {
            growth_in(case, steady.latest(LIVE_SECONDS)).or_else(|| growth_in(case, steady))
        }
    };
    if let Some(evidence) = evidence {
        case.find(MemoryGrowth, None, evidence, Advice::StopGrowth);
    }
}

fn growth_in_run(case: &mut Case, steady: Span) -> Option<String> {
    let late = steady.part(steady.0.len() / 2..steady.0.len());
    if steady.seconds() < MIN_SECONDS {
        if late.first(Signal::Vram) < late.last(Signal::Vram) {
            let reason =
                format!("VRAM grew; telling a leak takes over {MIN_SECONDS} s of steady work");
            case.doubt(&[MemoryGrowth], reason);
        }
        return None;
    }
    if let Some(evidence) = growth_in(case, steady) {
        return Some(evidence);
    }
    // An allocator hides a leak for as long as it has spare memory of its own.
    if !has_come_down_from_here(steady)
        && let Some(evidence) =
            growth_in(case, late).or_else(|| growth_in(case, late.latest(LIVE_SECONDS)))
    {
        case.doubt(
            &[MemoryGrowth],
            format!("{evidence}, but that began only lately; watch for longer"),
        );
    }
    None
}

/// Memory that fills and is freed in cycles is no leak, as long as it stays below its earlier peak.
fn has_come_down_from_here(steady: Span) -> bool {
    let earlier = steady.part(0..steady.0.len() - steady.latest(LIVE_SECONDS).0.len());
    let peak = earlier.0.iter().filter_map(|it| it.get(Signal::Vram)).reduce(f64::max);
    peak >= steady.last(Signal::Vram)
}

/// The evidence, if the job's memory grows all through `span`.
fn growth_in(case: &mut Case, span: Span) -> Option<String> {
    let ends = span.split(PARTS).map(|part| part.last(Signal::Vram));
    let levels = [span.first(Signal::Vram)].into_iter().chain(ends).collect::<Option<Vec<_>>>()?;
    let rises: Vec<_> = levels.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let is_anothers = span
        .last(Signal::JobVram)
        .zip(span.first(Signal::JobVram))
        .is_some_and(|(last, first)| last <= first);
    // The first part may still hold the end of the start-up.
    if rises.len() < PARTS
        || rises.iter().any(|&rise| rise <= 0.0)
        || rises[PARTS - 1] < MIN_LAST_GROWTH * rises[1]
    {
        return None;
    }
    let used = levels[PARTS];
    // By the clock, since memory also grows in the times that a phase or a recording leaves out.
    let seconds = seconds_of(&(span.split(PARTS).next()?.times()?.end..span.times()?.end));
    // A clock that is set back must not make that time too short.
    let per_second = (used - levels[1]) / seconds.max(span.seconds() / 2.0);
    let total = span.last(Signal::VramTotal)?;
    let left = ((total - used) / per_second).max(0.0);
    // A server's cache follows its load, up and down.
    let loads: Vec<_> = span.split(PARTS).map(Span::busy).collect();
    let memory_rise = 100.0 * (used - levels[0]) / total;
    let follows_load = loads[PARTS - 1] - loads[0] > memory_rise.max(MIN_LOAD_RISE);
    if left > case.limits.full_seconds || follows_load {
        return None;
    }
    let left = short_duration(Duration::from_secs(left.ceil() as u64));
    let evidence = format!(
        "VRAM grows by {} a second; at {} of {}, it will be full in about {left}",
        size(per_second),
        size(used),
        size(total)
    );
    if is_anothers {
        case.doubt(&[MemoryGrowth], format!("{evidence}, but this job's own memory does not grow"));
        return None;
    }
    Some(evidence)
}

pub fn spilling(case: &mut Case, span: Span) -> bool {
    let fullness = span
        .mean(Signal::Vram)
        .zip(span.mean(Signal::VramTotal))
        .map(|(used, total)| 100.0 * used / total);
    let evicted = span.last(Signal::EvictedSeconds).zip(span.first(Signal::EvictedSeconds));
    let evicted = evicted.map_or(0.0, |(last, first)| (last - first) / span.seconds());
    let (gtt, moves, paging) =
        (span.amount(Signal::Gtt), span.amount(Signal::Moves), span.amount(Signal::PcieBothWays));
    let (sign, lost) = if 100.0 * evicted >= MIN_EVICTED {
        (
            format!("the driver has the job's queues evicted {:.0}% of the time", 100.0 * evicted),
            Some(evicted),
        )
    } else if fullness >= Some(FULL) && gtt >= MIN_SPILLED_BYTES {
        (format!("{} lies in system memory", size(gtt)), None)
    } else if fullness >= Some(FULL) && moves >= MIN_MOVES {
        (format!("the driver moves memory {moves:.0} times a second"), None)
    } else if fullness >= Some(BRIM_FULL)
        && paging >= MIN_PAGING_RATE
        && span.amount(Signal::Matrix) < 10.0
    {
        (format!("PCIe carries at least {} in each direction", rate(paging)), None)
    } else {
        return false;
    };
    let fullness = fullness.map(|percent| format!(", and VRAM is {percent:.0}% full"));
    case.find(Spilling, lost, sign + &fullness.unwrap_or_default(), Advice::FitMemory)
}
