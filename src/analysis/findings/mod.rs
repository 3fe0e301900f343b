//! Says why a job is slow. It uses only portable metrics, so all vendors share it.
//!
//! Frames become [`observation`]s, which a [`track`] keeps for each agent. [`steady`] finds the part
//! of them that is the job, and the [`rules`] judge that. Where stacks are sampled, [`blame`] names
//! the code.

mod advice;
mod blame;
mod live;
mod observation;
mod pace;
mod rules;
mod span;
mod stack_log;
mod steady;
mod step;
#[cfg(test)]
mod tests;
mod thresholds;
mod track;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::live::Shown;
use self::observation::Signal;
pub use self::pace::{Pace, apply_straggler, find_slow_host, find_straggler};
pub use self::rules::straggler::is_symptom;
use self::rules::{Case, Scope, ranks, straggler};
pub use self::thresholds::FindingThresholds;
use self::track::Track;
use super::signals::Signals;
use crate::model::{AgentId, Frame};

/// How far a live diagnosis looks back, at the least.
const LIVE_MEMORY: Duration = Duration::from_secs(120);
const LIVE_PERIOD: Duration = Duration::from_millis(950);

/// From 0 to 1, to a tenth of a percent.
fn rounded_share(share: f64) -> f64 {
    (share.clamp(0.0, 1.0) * 1e3).round() / 1e3
}

/// The past of every agent.
struct Tracks {
    limits: FindingThresholds,
    memory: Duration,
    by_agent: BTreeMap<AgentId, Track>,
}

impl Tracks {
    fn push(&mut self, frame: &Frame, focus: Option<&BTreeSet<u32>>) {
        if frame.window.is_zero() {
            return;
        }
        for agent in frame.agents.iter().filter(|agent| agent.id() != AgentId::Cpu) {
            let track = self.by_agent.entry(agent.id()).or_insert_with(|| Track::new(agent));
            track.push(frame, agent, focus, self.memory);
        }
    }

    fn cases(&self, scope: Scope) -> BTreeMap<AgentId, Case<'_>> {
        let examine = |(&id, track)| (id, Case::examine(track, &self.limits, scope));
        let mut cases: BTreeMap<_, _> = self.by_agent.iter().map(examine).collect();
        let mut all = Vec::from_iter(cases.values_mut());
        straggler::examine(&mut all);
        ranks::compare_stacks(&mut all);
        cases
    }
}

/// Diagnoses the jobs as they are at each frame.
pub struct LiveFindings {
    tracks: Tracks,
    shown: BTreeMap<AgentId, Shown>,
    since_diagnosis: Duration,
}

impl LiveFindings {
    pub fn new(limits: FindingThresholds) -> Self {
        let memory = LIVE_MEMORY.max(Duration::from_secs_f64(2.0 * limits.hung_seconds));
        let tracks = Tracks { limits, memory, by_agent: BTreeMap::new() };
        Self { tracks, shown: BTreeMap::new(), since_diagnosis: Duration::ZERO }
    }

    /// Adds findings to the next frame, and events where they begin and end.
    pub fn add_to(&mut self, frame: &mut Frame) {
        self.tracks.push(frame, None);
        // What was true of a GPU that cannot be read may be so no longer.
        let is_readable = |id| frame.agent(id).and_then(Signals::of).is_some();
        self.since_diagnosis += frame.window;
        if self.since_diagnosis >= LIVE_PERIOD {
            self.since_diagnosis = Duration::ZERO;
            let mut events = Vec::new();
            for (id, case) in self.tracks.cases(Scope::Live) {
                let latest =
                    if is_readable(id) { case.into_diagnosis() } else { Default::default() };
                self.shown.entry(id).or_default().update(id, latest, &mut events);
            }
            frame.events.append(&mut events);
        }
        for agent in &mut frame.agents {
            agent.diagnosis = self.shown.get(&agent.id()).and_then(|it| it.diagnosis.clone());
        }
    }
}

/// Diagnoses a run or a watch as a whole.
pub struct RunFindings(Tracks);

impl RunFindings {
    pub fn new(limits: FindingThresholds) -> Self {
        Self(Tracks { limits, memory: Duration::MAX, by_agent: BTreeMap::new() })
    }

    /// With a `focus`, those processes are the job, and any others are other jobs.
    pub fn push(&mut self, frame: &Frame, focus: Option<&BTreeSet<u32>>) {
        self.0.push(frame, focus);
    }

    /// Of each agent whose pace could be judged.
    pub(super) fn paces(&self) -> BTreeMap<AgentId, Pace> {
        let cases = self.0.cases(Scope::Whole).into_iter();
        cases.filter_map(|(id, case)| Some((id, Pace::of(case.pace()?)?))).collect()
    }

    /// Gives each agent of `frame` its diagnosis. Returns the means over each steady phase, with
    /// gaps where only a total over the whole run is known.
    pub(super) fn apply_to(&self, frame: &mut Frame) -> BTreeMap<AgentId, Signals> {
        let mut cases = self.0.cases(Scope::Whole);
        let mut means = BTreeMap::new();
        for agent in &mut frame.agents {
            let case = cases.remove(&agent.id());
            if let Some(steady) = case.as_ref().and_then(Case::steady) {
                means.insert(agent.id(), signals_over(steady));
            }
            agent.diagnosis = case.map(|case| Arc::new(case.into_diagnosis()));
        }
        means
    }
}

fn signals_over(span: span::Span) -> Signals {
    Signals {
        busy: span.busy(),
        units: span.mean(Signal::Units),
        matrix: span.mean(Signal::Matrix),
        vector: span.mean(Signal::Vector),
        // `Signals::completed_by` sets it.
        is_compute_of_busy_time: false,
        memory: span.mean(Signal::Memory),
        link: span.mean(Signal::AnyLink),
        power: span.mean(Signal::Power),
        clock: span.mean(Signal::Clock),
        thermal_throttle: span.mean(Signal::ThermalThrottle),
        power_throttle: span.mean(Signal::PowerThrottle),
    }
}
