//! Frames in; verdicts, findings, events and run summaries out. It does no I/O and reads no clock.

mod accumulator;
mod alerts;
mod changes;
mod debouncer;
mod expectation;
mod findings;
mod jobs;
mod judge;
mod owner;
mod repeats;
pub mod report;
mod resample;
mod series;
mod signals;
mod summary;
#[cfg(test)]
mod tests;
mod totals;
mod verdict;
mod waste;
mod window;

use self::alerts::AlertMonitor;
pub use self::alerts::{AlertSource, Alerts};
use self::changes::ChangeDetector;
pub use self::expectation::Expectations;
use self::findings::LiveFindings;
pub use self::findings::{FindingThresholds, RunFindings};
pub use self::jobs::JobLedger;
pub use self::owner::{OwnedBy, Owner};
pub use self::repeats::mean_of;
pub use self::resample::Resampler;
pub use self::series::{Point, SeriesOwner, SeriesStore, SeriesView};
use self::signals::Signals;
pub use self::summary::{RunSummary, add_run_catalogue, complete_totals};
pub use self::totals::RunningTotals;
use self::verdict::Classifier;
pub use self::verdict::Thresholds;
use self::window::Window;
use crate::model::{Diagnosis, EventKind, FindingKind, Frame, State};

/// Frames further apart than this have a hole between them.
const MAX_JITTER_SECONDS: f64 = 1.0;

/// Interprets the frames of one host, in order. Every feed uses it, so that they all agree.
pub struct Analyzer {
    window: Window,
    classifier: Classifier,
    findings: LiveFindings,
    changes: ChangeDetector,
    alerts: AlertMonitor,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self::new(Thresholds::default(), Alerts::default())
    }
}

impl Analyzer {
    pub fn new(thresholds: Thresholds, alerts: Alerts) -> Self {
        Self {
            window: Window::new(thresholds.hold),
            findings: LiveFindings::new(thresholds.findings.clone()),
            classifier: Classifier::new(thresholds),
            changes: ChangeDetector::default(),
            alerts: AlertMonitor::new(alerts),
        }
    }

    /// Adds verdicts, findings and events to the next frame.
    pub fn analyze(&mut self, frame: &mut Frame) {
        self.window.push(frame);
        self.classifier.classify(&self.window, frame);
        if frame.window.is_zero() {
            // A first frame has no rates, so its verdicts must not delay the first real ones.
            self.classifier.reset();
        }
        self.findings.add_to(frame);
        self.add_events(frame);
    }

    /// Like [`Self::analyze`] for a frame whose host has chosen the kind of each verdict.
    pub fn analyze_classified(&mut self, frame: &mut Frame) {
        verdict::add_evidence(frame);
        self.add_events(frame);
    }

    /// Like [`Self::analyze`] for gauges that are read many seconds apart. They miss what happens in
    /// between, so they show only the findings that rest on a level which lasts.
    pub fn analyze_sparse(&mut self, frame: &mut Frame) {
        use FindingKind::{Hung, LowParallelism, MemoryGrowth, Throttled};
        self.analyze(frame);
        frame
            .events
            .retain(|event| !matches!(event.kind, EventKind::Finding | EventKind::FindingEnd));
        // A GPU that is split runs other work than one that is not, however alike they are.
        if frame.agents.iter().any(|agent| agent.id().parent().is_some()) {
            frame.agents.iter_mut().for_each(|agent| agent.outlier = None);
        }
        for agent in frame.agents.iter_mut().filter(|agent| agent.state == State::Active) {
            let mut findings = agent.findings().to_vec();
            findings
                .retain(|it| matches!(it.kind, Hung | LowParallelism | MemoryGrowth | Throttled));
            let unsure = "another exporter's series show only a few kinds of finding";
            let unsure = findings.is_empty().then(|| unsure.into());
            agent.diagnosis = Some(Diagnosis { findings, unsure, ..Diagnosis::default() }.into());
        }
    }

    /// Only gives those verdicts their evidence, where no past is kept for events.
    pub fn add_evidence(frame: &mut Frame) {
        verdict::add_evidence(frame);
    }

    /// Adds verdicts to a frame that has no past, such as a survey.
    pub fn classify_alone(&self, frame: &mut Frame) {
        let mut window = Window::new(frame.window);
        window.push(frame);
        let mut classifier = self.classifier.clone();
        classifier.reset();
        classifier.classify(&window, frame);
    }

    /// Adds findings to a frame that stands for a run, and verdicts on the steady phases.
    pub fn classify_run(&self, frame: &mut Frame, findings: &RunFindings) {
        self.classify_alone(frame);
        let steady_means = findings.apply_to(frame);
        for agent in &mut frame.agents {
            if let Some(steady) = steady_means.get(&agent.id()) {
                let signals = steady.completed_by(Signals::of(agent));
                agent.verdict = self.classifier.verdict_on(&signals);
            }
        }
    }

    fn add_events(&mut self, frame: &mut Frame) {
        let mut events = std::mem::take(&mut frame.events);
        for agent in &frame.agents {
            self.changes.compare(agent, frame, &mut events);
        }
        self.alerts.check(frame, &mut events);
        self.changes.end_frame(frame);
        for event in &mut events {
            event.date_if_undated(frame.time);
        }
        events.sort_by_key(|event| event.time);
        frame.events = events;
    }
}
