//! Which findings a job's observations call for. `docs/findings.md` explains the rules.

mod device;
mod kernels;
mod memory;
pub mod ranks;
mod stopped;
pub mod straggler;
mod waiting;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use strum::VariantArray;

use super::advice::Advice;
use super::blame;
use super::observation::Signal;
use super::span::Span;
use super::steady::Steady;
use super::track::Track;
use super::{FindingThresholds, rounded_share};
use crate::model::display::pluralize;
use crate::model::{Blame, Diagnosis, Finding, FindingKind, Unit};

/// A live diagnosis follows the job's pace over this long.
const RECENT_SECONDS: f64 = 10.0;
/// A shorter burst of work does not stand for the run.
const MIN_VERDICT_SECONDS: f64 = 1.0;
/// A shorter steady phase is not judged.
const MIN_STEADY_SECONDS: f64 = 3.0;
/// A job that has just started may still be warming up, and a live view can wait.
const MIN_LIVE_SECONDS: f64 = 5.0;

const ON_REQUEST: &str =
    "the job listens on a port or draws, so it may only be waiting for requests";

/// What is judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The job as it is now.
    Live,
    /// All of a run, or of a watch.
    Whole,
}

/// One job on one agent, with what has been found so far.
pub struct Case<'a> {
    track: &'a Track,
    limits: &'a FindingThresholds,
    scope: Scope,
    /// For as long as the job has been there.
    all: Span<'a>,
    pid: Option<u32>,
    /// The part of the steady phase whose pace is judged, once that is known.
    pace: Option<Span<'a>>,
    steady: Option<Span<'a>>,
    /// The time in which stalls were found.
    stalling: Option<Span<'a>>,
    stalls: Vec<Range<SystemTime>>,
    waiting_for_straggler: Option<f64>,
    findings: Vec<Finding>,
    unsure: Option<String>,
    undecided: BTreeMap<FindingKind, String>,
}

impl<'a> Case<'a> {
    pub fn examine(track: &'a Track, limits: &'a FindingThresholds, scope: Scope) -> Self {
        let (all, pid) = time_of_job(Span(&track.observations), scope);
        let mut case = Self {
            track,
            limits,
            scope,
            all,
            pid,
            pace: None,
            steady: None,
            stalling: None,
            stalls: Vec::new(),
            waiting_for_straggler: None,
            findings: Vec::new(),
            unsure: None,
            undecided: BTreeMap::new(),
        };
        if stopped::has_stopped(&mut case) {
            if all.work() > 0.0 {
                case.leave_undecided(&kinds_of_work(), "the job had stopped");
            }
            // The work before a hang is still the job's steady phase.
            if scope == Scope::Whole && FindingKind::Hung.is_in(&case.findings) {
                let before = all.part(0..all.0.len() - all.ending(stopped::only_spins).0.len());
                case.steady =
                    Steady::find(before, limits.stall_seconds).map(|it| all.part(it.range));
            }
            return case;
        }
        let steady = Steady::find(all, limits.stall_seconds);
        let Some(steady) = steady else { return case };
        let span = all.part(steady.range.clone());
        case.steady = Some(span).filter(|span| span.seconds() >= MIN_VERDICT_SECONDS);
        let min_seconds = if scope == Scope::Live { MIN_LIVE_SECONDS } else { MIN_STEADY_SECONDS };
        let has_stalls = stopped::stalls(&mut case, &steady);
        if span.seconds() < min_seconds {
            if scope == Scope::Whole && case.findings.is_empty() {
                let reason = format!("it worked steadily for only {:.1} s", span.seconds());
                case.doubt(&kinds_of_work(), reason);
            }
            return case;
        }
        memory::growth(&mut case, span);
        let pace = match (has_stalls, steady.gaps.last(), scope) {
            (true, ..) => longest_burst(all, &steady),
            (false, _, Scope::Live) => span.latest(RECENT_SECONDS),
            (false, _, Scope::Whole) => all.part(steady.whole_cycles()),
        };
        let idle_of_late = all.part(steady.range.end..all.0.len()).seconds();
        if scope == Scope::Live && idle_of_late > RECENT_SECONDS / 2.0 {
            return case;
        }
        case.pace = Some(pace);
        kernels::note_missing_counters(&mut case, pace);
        device::throttled(&mut case, pace);
        // Either makes the GPU's figures say little about the job's own work.
        if !(device::shared(&mut case, pace) | memory::spilling(&mut case, pace))
            && !waiting::examine(&mut case, pace)
        {
            kernels::examine(&mut case, pace);
        }
        case
    }

    pub fn steady(&self) -> Option<Span<'a>> {
        self.steady
    }

    pub fn pace(&self) -> Option<Span<'a>> {
        self.pace
    }

    pub fn into_diagnosis(mut self) -> Diagnosis {
        self.findings.sort_by(Finding::compare);
        // The work then repeats with the stalls, or with each round of batches from the workers.
        let has_workers = self.pace.is_some_and(|span| span.amount(Signal::Workers) > 1.5);
        let is_period_a_step = self.findings.iter().all(|finding| match finding.kind {
            FindingKind::Stalls => false,
            FindingKind::InputStarved | FindingKind::CpuStarved => !has_workers,
            _ => true,
        });
        let times = self.steady.and_then(Span::times);
        let stepping = times.as_ref().filter(|_| is_period_a_step);
        Diagnosis {
            step_seconds: stepping.and_then(|times| self.track.steps.seconds(times)),
            steady: times.filter(|_| self.scope == Scope::Whole),
            steady_seconds: self
                .steady
                .filter(|_| self.scope == Scope::Whole)
                .map_or(0.0, Span::seconds),
            stalls: if self.scope == Scope::Whole { self.stalls } else { Vec::new() },
            waiting_for_straggler: self.waiting_for_straggler,
            findings: self.findings,
            unsure: self.unsure,
            stacks_gap: self.pid.and_then(|_| self.track.stacks.gap()),
            // An alert must end with its finding.
            undecided: if self.scope == Scope::Whole { self.undecided } else { BTreeMap::new() },
        }
    }

    fn find(
        &mut self,
        kind: FindingKind,
        lost: Option<f64>,
        evidence: String,
        advice: Advice,
    ) -> bool {
        let mut advice = advice.text(self.track.vendor).to_owned();
        if let Some(pid) = self.pid {
            advice = advice.replace("PID", &pid.to_string());
        }
        let cores = self.free_cores().unwrap_or(0.0) as usize;
        let advice = advice.replace("{cores}", &pluralize(cores, "core is", "cores are"));
        let lost = lost.map(rounded_share);
        let blame = self.blame(kind).unwrap_or_default();
        self.findings.push(Finding { kind, lost, pid: self.pid, evidence, advice, blame });
        true
    }

    fn blame(&self, kind: FindingKind) -> Option<Blame> {
        let span = match kind {
            FindingKind::Stalls => self.stalling?,
            _ => self.pace?,
        };
        Some(blame::of(kind, &self.track.stacks.samples(self.pid?, &span.times()?)))
    }

    /// Tells the user why these kinds are undecided.
    fn doubt(&mut self, kinds: &[FindingKind], reason: String) {
        self.leave_undecided(kinds, &reason);
        self.unsure.get_or_insert(reason);
    }

    fn leave_undecided(&mut self, kinds: &[FindingKind], reason: &str) {
        self.undecided.extend(kinds.iter().map(|&kind| (kind, reason.to_owned())));
    }

    /// Idle time is no fault of a server, nor of a program that draws.
    fn works_on_request(&self) -> bool {
        self.all.last(Signal::WorksOnRequest) > Some(0.0)
    }

    /// Those that the job may use, that it does not use, and that nothing else uses.
    fn free_cores(&self) -> Option<f64> {
        let span = self.pace?;
        let allowed =
            span.last(Signal::AllowedCores)?.min(span.last(Signal::Quota).unwrap_or(f64::MAX));
        let used = (span.amount(Signal::Cpu) + span.amount(Signal::WorkersCpu)) / 100.0;
        Some((allowed - used).min(span.mean(Signal::IdleCores).unwrap_or(f64::MAX)).round())
    }
}

/// Those that take a job at work to judge.
fn kinds_of_work() -> Vec<FindingKind> {
    let is_of_work = |kind: &_| !matches!(kind, FindingKind::Hung | FindingKind::IdleHolding);
    FindingKind::VARIANTS.iter().copied().filter(is_of_work).collect()
}

/// The observations of the present process, or in a whole run of the one that worked the most.
fn time_of_job(all: Span<'_>, scope: Scope) -> (Span<'_>, Option<u32>) {
    let mut runs = all.0.chunk_by(|a, b| a.pid == b.pid).map(Span);
    let chosen = match scope {
        Scope::Live => runs.next_back(),
        Scope::Whole => {
            let of_processes = runs.filter(|run| run.0[0].pid.is_some());
            let by_size = |run: &Span| run.work() + 1e-6 * run.seconds();
            of_processes.max_by(|a, b| by_size(a).total_cmp(&by_size(b)))
        }
    };
    chosen.map_or((all, None), |run| (run, run.0[0].pid))
}

/// Without its first and last observations, which are partly idle.
fn longest_burst<'a>(all: Span<'a>, steady: &Steady) -> Span<'a> {
    let starts = [steady.range.start].into_iter().chain(steady.gaps.iter().map(|gap| gap.end));
    let ends = steady.gaps.iter().map(|gap| gap.start).chain([steady.range.end]);
    let burst = starts
        .zip(ends)
        .map(|(start, end)| start..end)
        .max_by_key(ExactSizeIterator::len)
        .unwrap_or_default();
    all.part(if burst.len() > 2 { burst.start + 1..burst.end - 1 } else { burst })
}

fn rate(bytes_per_second: f64) -> String {
    crate::model::display::quantity(bytes_per_second, Unit::BytesPerSecond)
}

fn size(bytes: f64) -> String {
    crate::model::display::quantity(bytes, Unit::Bytes)
}
