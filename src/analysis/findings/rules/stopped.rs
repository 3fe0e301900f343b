//! A job that has stopped, for good or now and then: `hung`, `idle_holding` and `stalls`.

use super::{Case, ON_REQUEST, Scope, rate, size};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::{Observation, Signal};
use crate::analysis::findings::span::{Span, mean_of};
use crate::analysis::findings::steady::{MIN_WORK, Steady};
use crate::model::FindingKind::{Hung, IdleHolding, Stalls};

const GIB: f64 = (1_u64 << 30) as f64;
/// Filling its memory keeps a GPU busy for less.
const MIN_WORKED_SECONDS: f64 = 1.0;
/// In percent of a core, and bytes a second. A job's background threads stay below them.
const QUIET_CPU: f64 = 10.0;
const QUIET_DISK: f64 = 1e6;
/// After this long without a step, a job is no longer taken to be between two.
const MIN_PAUSE_SECONDS: f64 = 3.0;
/// Gaps that come more often than this are part of each step.
const MIN_SECONDS_BETWEEN_STALLS: f64 = 1.2;
/// Even between kernels that are queued, the GPU is idle for more than the rest of this.
const NEVER_IDLE: f64 = 99.995;
/// Of the cap. A GPU that draws more does real work.
const SPINNING_POWER: f64 = 45.0;

/// Whether the job is doing nothing now, so that there is no pace to judge.
pub fn has_stopped(case: &mut Case) -> bool {
    let spinning = case.all.ending(only_spins).seconds();
    if spinning >= case.limits.hung_seconds.max(MIN_PAUSE_SECONDS) {
        let evidence =
            format!("for {spinning:.0} s the GPU has been 100% busy without touching its memory");
        return case.find(Hung, None, evidence, Advice::FindMissingRank);
    }
    if spinning >= MIN_PAUSE_SECONDS {
        let limit = case.limits.hung_seconds;
        case.doubt(
            &[Hung],
            format!(
                "the GPU has only spun for {spinning:.0} s; after {limit} s that counts as hung"
            ),
        );
        return true;
    }

    let idle = case.all.ending(|it| it.busy() < MIN_WORK);
    if case.pid.is_none() || idle.seconds() < MIN_PAUSE_SECONDS {
        return false;
    }
    // A live track forgets, and these two do not.
    let (idle_seconds, worked_seconds) = match case.scope {
        Scope::Live => (case.track.idle_seconds, case.track.worked_seconds),
        Scope::Whole => (
            idle.seconds(),
            case.all.0.iter().filter(|it| it.busy() >= MIN_WORK).map(|it| it.seconds).sum(),
        ),
    };
    if case.works_on_request() {
        let reason = format!("the GPU has been idle for {idle_seconds:.0} s; {ON_REQUEST}");
        case.doubt(&[Hung, IdleHolding], reason);
        return false;
    }
    let was_working =
        worked_seconds >= MIN_WORKED_SECONDS && idle.last(Signal::Interactive).is_none();
    let is_quiet = is_quiet(idle.latest(idle.seconds() * 0.8));
    if was_working {
        return has_hung(case, idle_seconds, is_quiet);
    }
    if is_quiet == Some(false) {
        case.doubt(
            &[IdleHolding],
            "the GPU is idle while the job computes or reads; it may be starting".into(),
        );
    } else {
        holds_memory(case, idle, idle_seconds);
    }
    true
}

/// For a job that has done no work in `idle`, nor before it if `seconds` is longer.
pub fn holds_memory(case: &mut Case, idle: Span, seconds: f64) {
    let held = idle.last(Signal::JobVram).filter(|&held| held >= case.limits.held_gib * GIB);
    let Some(held) = held else { return };
    let evidence = format!("it holds {} and has done no work for {seconds:.0} s", size(held));
    if seconds >= case.limits.idle_seconds {
        case.find(IdleHolding, None, evidence, Advice::FreeMemory);
    } else {
        case.doubt(&[IdleHolding], evidence);
    }
}

fn has_hung(case: &mut Case, idle_seconds: f64, is_quiet: Option<bool>) -> bool {
    let limit = case.limits.hung_seconds;
    if is_quiet == Some(true) && idle_seconds >= limit {
        let evidence = format!(
            "it was working, and for {idle_seconds:.0} s it has used neither the GPU, a core nor a disk"
        );
        return case.find(Hung, None, evidence, Advice::DumpStacks);
    }
    let state = match is_quiet {
        Some(true) => format!("after {limit} s that counts as hung"),
        Some(false) => "the job is still busy on the host".into(),
        None => "what the job does on the host cannot be seen".into(),
    };
    case.doubt(&[Hung], format!("the GPU has been idle for the last {idle_seconds:.0} s; {state}"));
    false
}

pub fn is_quiet(span: Span) -> Option<bool> {
    let cpu = span.mean(Signal::Cpu)? + span.amount(Signal::WorkersCpu);
    let disk = span.amount(Signal::DiskRead) + span.amount(Signal::DiskWrite);
    Some(cpu < QUIET_CPU && disk < QUIET_DISK)
}

pub fn only_spins(observation: &Observation) -> bool {
    let below = |signal, limit| observation.get(signal).map(|value| value < limit);
    let does_little = below(Signal::Vector, 10.0).or(below(Signal::Power, SPINNING_POWER));
    let others = [
        (Signal::Matrix, 0.5),
        (Signal::Launches, 1.0),
        (Signal::AnyLink, 1.0),
        (Signal::Copy, 1.0),
    ];
    observation.busy() >= NEVER_IDLE
        && below(Signal::Memory, 0.1) == Some(true)
        && does_little == Some(true)
        && others.into_iter().all(|(signal, limit)| below(signal, limit) != Some(false))
}

/// Whether the job's long gaps are stalls, rather than part of each step.
pub fn stalls(case: &mut Case, steady: &Steady) -> bool {
    let all = case.all;
    let mut gaps = steady.gaps.clone();
    let mut judged = steady.whole_cycles();
    // A watch can begin or end in a stall. Only its writes tell that from a start or an end.
    for edge in [0..steady.range.start, steady.range.end..all.0.len()] {
        let span = all.part(edge.clone());
        let is_inside_job =
            all.0.len() == case.track.observations.len() || case.scope == Scope::Live;
        if gaps.len() < 2
            && is_inside_job
            && span.seconds() >= 1.0
            && span.amount(Signal::DiskWrite) >= 20.0 * QUIET_DISK
        {
            judged = judged.start.min(edge.start)..judged.end.max(edge.end);
            gaps.push(edge);
        }
    }
    let working = all.part(steady.range.clone()).seconds()
        - steady.gaps.iter().map(|gap| all.part(gap.clone()).seconds()).sum::<f64>();
    let between = working / (steady.gaps.len() + 1) as f64;
    if gaps.is_empty() || between < MIN_SECONDS_BETWEEN_STALLS || case.works_on_request() {
        return false;
    }
    case.stalls = steady.gaps.iter().filter_map(|gap| all.part(gap.clone()).times()).collect();
    let is_clear_of_gaps = |index: &usize| {
        gaps.iter().all(|gap| !(gap.start.saturating_sub(1)..=gap.end).contains(index))
    };
    let at_work = steady.range.clone().filter(is_clear_of_gaps).map(|index| &all.0[index]);
    let load = mean_of(at_work, Signal::Busy).unwrap_or(100.0);
    let judged = all.part(judged);
    let lost = 1.0 - judged.busy() / load;
    if 100.0 * lost < case.limits.stalled || case.pid.is_none() {
        return true;
    }

    let written = judged.amount(Signal::DiskWrite) / lost;
    // A thread that waits for the GPU spins, so only its time beyond the GPU's is work.
    let own_work = judged.amount(Signal::Cpu) - judged.busy();
    let (meanwhile, advice) = if written >= 20.0 * QUIET_DISK {
        (format!(", while the job wrote about {}", rate(written)), Advice::FasterCheckpoints)
    } else if own_work >= 50.0 * lost {
        (", while the job computed on the host".into(), Advice::MovePeriodicWork)
    } else {
        (String::new(), Advice::FindPeriodicWait)
    };
    // The partly idle frames at each end of a gap are in `lost` too.
    let period = judged.seconds() / steady.gaps.len().saturating_sub(1).max(1) as f64;
    let each = lost * period;
    let evidence = match steady.gaps.len() {
        ..=1 => format!("the GPU stopped for {each:.1} s of {period:.1} s{meanwhile}"),
        _ => format!("the GPU stops for about {each:.1} s in every {period:.1} s{meanwhile}"),
    };
    case.stalling = Some(judged);
    case.find(Stalls, Some(lost), evidence, advice)
}
