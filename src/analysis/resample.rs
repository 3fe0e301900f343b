//! Joins frames into longer ones.

use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use super::accumulator::Accumulator;
use super::signals::Signals;
use super::verdict::Classifier;
use super::{MAX_JITTER_SECONDS, Thresholds};
use crate::model::{
    AgentId, Frame, Position, ProcessStacks, Reading, Sample, Verdict, VerdictKind, seconds_of,
};

/// Rates and shares become means, and sizes and temperatures peaks.
pub struct Resampler {
    interval: Duration,
    classifier: Classifier,
    /// The latest frame, with the window, events and stacks of them all.
    joined: Option<Frame>,
    /// By agent and process, and then by metric.
    values: HashMap<(AgentId, Option<u32>), HashMap<String, Values>>,
    /// Each kind's time, and its latest evidence.
    verdicts: HashMap<AgentId, Vec<(VerdictKind, f64, String)>>,
    stacks: HashMap<u32, HashMap<Sample, f64>>,
}

#[derive(Default)]
struct Values {
    whole: Accumulator,
    /// For a counter, the seconds in which it really counted.
    counted: f64,
    instances: HashMap<Position, Accumulator>,
}

impl Resampler {
    pub fn new(interval: Duration, thresholds: Thresholds) -> Self {
        let (values, verdicts, stacks) = Default::default();
        Self {
            interval,
            classifier: Classifier::new(thresholds),
            joined: None,
            values,
            verdicts,
            stacks,
        }
    }

    /// The frames that are complete now, of which there are at most two.
    pub fn push(&mut self, mut frame: Frame) -> Vec<Frame> {
        let start = frame.times().start;
        let is_after_hole = self.joined.as_ref().is_some_and(|joined| {
            seconds_of(&(joined.time.min(start)..joined.time.max(start))) > MAX_JITTER_SECONDS
        });
        let mut complete = Vec::from_iter(is_after_hole.then(|| self.finish()).flatten());
        self.add_values(&frame);
        let last_window = frame.window;
        if let Some(earlier) = self.joined.take() {
            frame.window += earlier.window;
            frame.events.splice(..0, earlier.events);
        }
        let is_complete = frame.window + last_window / 2 > self.interval;
        self.joined = Some(frame);
        complete.extend(is_complete.then(|| self.finish()).flatten());
        complete
    }

    fn add_values(&mut self, frame: &Frame) {
        let seconds = frame.window.as_secs_f64();
        for agent in &frame.agents {
            let processes = agent.processes.list.iter().map(|it| (Some(it.info.pid), &it.readings));
            for (pid, readings) in [(None, &agent.readings)].into_iter().chain(processes) {
                let by_name = self.values.entry((agent.id(), pid)).or_default();
                for reading in readings {
                    by_name.entry(reading.metric.name.clone()).or_default().add(reading, seconds);
                }
            }
            if let Some(verdict) = &agent.verdict {
                let kinds = self.verdicts.entry(agent.id()).or_default();
                let earlier =
                    kinds.extract_if(.., |it| it.0 == verdict.kind).map(|it| it.1).sum::<f64>();
                kinds.push((verdict.kind, earlier + seconds, verdict.evidence.clone()));
            }
        }
        for ProcessStacks { pid, samples, .. } in &frame.stacks {
            let sums = self.stacks.entry(*pid).or_default();
            for (sample, seconds) in samples {
                *sums.entry(sample.clone()).or_default() += seconds;
            }
        }
    }

    /// What has been pushed since the last complete frame.
    pub fn finish(&mut self) -> Option<Frame> {
        let mut frame = self.joined.take()?;
        let (values, mut verdicts, mut stacks) =
            (take(&mut self.values), take(&mut self.verdicts), take(&mut self.stacks));
        let seconds = frame.window.as_secs_f64();
        for agent in &mut frame.agents {
            let id = agent.id();
            let processes = agent.processes.list.iter_mut();
            let processes = processes.map(|it| (Some(it.info.pid), &mut it.readings));
            for (pid, readings) in [(None, &mut agent.readings)].into_iter().chain(processes) {
                for reading in readings {
                    values[&(id, pid)][&reading.metric.name].apply_to(reading, seconds);
                }
            }
            let kinds = verdicts.remove(&id).unwrap_or_default().into_iter();
            let longest = kinds.max_by(|a, b| a.1.total_cmp(&b.1));
            agent.verdict = longest.map(|(kind, _, evidence)| Verdict { kind, evidence });
            // A verdict must agree with the means that it stands beside.
            if self.classifier.kind_without_hold(agent) != agent.verdict.as_ref().map(|it| it.kind)
            {
                agent.verdict = Signals::of(agent).and_then(|it| self.classifier.verdict_on(&it));
            }
        }
        for process in &mut frame.stacks {
            process.samples = stacks.remove(&process.pid).into_iter().flatten().collect();
            process.samples.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        Some(frame)
    }
}

impl Values {
    fn add(&mut self, reading: &Reading, seconds: f64) {
        self.whole.add_reading(reading, seconds);
        self.counted +=
            reading.measured().map_or(0.0, |_| seconds * reading.coverage.unwrap_or(1.0));
        for instance in &reading.instances {
            self.instances.entry(instance.at).or_default().add(instance.value.ok(), seconds);
        }
    }

    fn apply_to(&self, reading: &mut Reading, seconds: f64) {
        let metric = &reading.metric;
        let is_peak = metric.is_level() && metric.is_sensor();
        let joined = |values: &Accumulator| if is_peak { values.max() } else { values.mean() };
        let Some(value) = joined(&self.whole) else { return };
        // Rounded, since the windows add up in another order here.
        reading.value = Ok(if value.abs() < 1e6 { (value * 1e9).round() / 1e9 } else { value });
        let coverage = (self.counted / seconds * 1e6).round() / 1e6;
        reading.coverage = Some(coverage).filter(|&it| it < 1.0 || reading.coverage.is_some());
        for instance in &mut reading.instances {
            instance.value = joined(&self.instances[&instance.at]).map_or(instance.value, Ok);
        }
    }
}
