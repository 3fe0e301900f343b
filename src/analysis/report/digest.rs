//! All that is kept of one host's frames, and the totals that come of it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::notes::Contents;
use super::phases::PhaseLog;
use super::trends::{AgentTrends, Trends};
use crate::analysis::summary::{add_run_readings, relabel_totals, summarise};
use crate::analysis::verdict::Classifier;
use crate::analysis::{Analyzer, MAX_JITTER_SECONDS, RunFindings, Thresholds, add_run_catalogue};
use crate::model::report::{MIN_COVERAGE, Part};
use crate::model::{
    AgentFrame, AgentId, Catalogue, Event, EventKind, Frame, GapKind, InputError, JobKind, Role,
    Stack, Timeline, portable, seconds_of,
};

/// Of more different stacks, the later ones are left out.
const MAX_STACKS: usize = 20_000;
/// In percent. A GPU without a process counts as used if it was busier.
const MIN_BUSY: f64 = 1.0;

pub struct RunDigest {
    pub(super) part: Part,
    thresholds: Thresholds,
    classifier: Classifier,
    /// The processes of the recorded command, and their GPUs. Both are empty if they are unknown.
    pub(super) pids: BTreeSet<u32>,
    own_gpus: BTreeSet<AgentId>,
    /// The first two that were seen, which is enough to know that there are several.
    pub(super) slurm_jobs: BTreeSet<String>,
    pub(super) findings: RunFindings,
    pub(super) trends: Trends,
    pub(super) phases: PhaseLog,
    pub(super) contents: Contents,
    events: Timeline,
    pub(super) stacks: HashMap<(Role, Stack), f64>,
    /// The latest, without its agents, and when the first began.
    pub(super) latest: Option<(Frame, SystemTime)>,
    /// How far the clock has stepped back so far. Later times are moved on by that.
    pub(super) clock_steps: Duration,
    pub(super) unrecorded_seconds: f64,
}

impl RunDigest {
    pub fn new(part: Part, thresholds: Thresholds) -> Self {
        let wanted = if let Part::Phase(name) = &part { Some(name.clone()) } else { None };
        Self {
            part,
            pids: BTreeSet::new(),
            own_gpus: BTreeSet::new(),
            slurm_jobs: BTreeSet::new(),
            findings: RunFindings::new(thresholds.findings.clone()),
            classifier: Classifier::new(thresholds.clone()),
            thresholds,
            trends: Trends::default(),
            phases: PhaseLog::new(wanted),
            contents: Contents::default(),
            events: Timeline::default(),
            stacks: HashMap::new(),
            latest: None,
            clock_steps: Duration::ZERO,
            unrecorded_seconds: 0.0,
        }
    }

    /// Confines it to the command's own processes and GPUs, as far as `events` name them.
    pub fn focus_on_command<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) {
        for event in events.into_iter().filter(|event| event.kind == EventKind::CommandOnGpu) {
            self.pids.extend(event.pid);
            self.own_gpus.extend(event.agent);
        }
    }

    fn add_jobs(&mut self, frame: &Frame) {
        // A report that is confined to a command's own processes is of one job.
        if !self.pids.is_empty() {
            return;
        }
        for agent in &frame.agents {
            let of_processes = agent.processes.list.iter().filter_map(|it| it.info.job.as_deref());
            let allocated = agent.allocations.iter().filter(|it| it.job.kind == JobKind::Slurm);
            for job in of_processes.chain(allocated.map(|it| &*it.job.name)) {
                if self.slurm_jobs.len() < 2 && !self.slurm_jobs.contains(job) {
                    self.slurm_jobs.insert(job.into());
                }
            }
        }
    }

    pub fn push(&mut self, mut frame: Frame) {
        self.keep_time_rising(&mut frame);
        if self.phases.push(&frame) && !frame.window.is_zero() {
            self.findings.push(&frame, Some(&self.pids).filter(|pids| !pids.is_empty()));
            self.trends.push(&frame, &self.classifier);
            self.contents.push(&frame);
            self.events.extend(frame.events.iter().cloned());
            self.add_stacks(&frame);
            self.add_jobs(&frame);
        }
        let start = self.latest.as_ref().map_or(frame.times().start, |(_, start)| *start);
        let bare = Frame { agents: Vec::new(), events: Vec::new(), stacks: Vec::new(), ..frame };
        self.latest = Some((bare, start));
    }

    fn keep_time_rising(&mut self, frame: &mut Frame) {
        if let Some((latest, _)) = &self.latest {
            let start = frame.times().start + self.clock_steps;
            if seconds_of(&(start..latest.time)) > MAX_JITTER_SECONDS {
                self.clock_steps += latest.time.duration_since(start).unwrap_or_default();
            }
            let hole = seconds_of(&(latest.time..start));
            self.unrecorded_seconds += if hole > MAX_JITTER_SECONDS { hole } else { 0.0 };
        }
        frame.time += self.clock_steps;
        frame.events.iter_mut().for_each(|event| event.time += self.clock_steps);
    }

    fn add_stacks(&mut self, frame: &Frame) {
        let own =
            frame.stacks.iter().filter(|it| self.pids.is_empty() || self.pids.contains(&it.pid));
        for (sample, seconds) in own.flat_map(|stacks| &stacks.samples) {
            let key = (sample.role, sample.stack.clone());
            if self.stacks.len() < MAX_STACKS || self.stacks.contains_key(&key) {
                *self.stacks.entry(key).or_default() += seconds;
            }
        }
    }

    /// One frame that stands for the part that is judged, with totals, verdicts and findings.
    pub fn totals(&mut self) -> Result<Frame, InputError> {
        Ok(self.judge()?.0)
    }

    /// Also gives the points of that part.
    pub(super) fn judge(&mut self) -> Result<(Frame, Range<usize>), InputError> {
        let (latest, _) = self.latest.clone().ok_or("nothing was measured")?;
        self.phases.end_phase(latest.time);
        let all = self.trends.all();
        let seconds = match self.phases.wanted_phase()? {
            Some(phase) => phase.seconds,
            None => self.phases.command_seconds().unwrap_or(self.trends.seconds(all.clone())),
        };
        let whole = self.frame_over(&latest, all.clone(), seconds);
        if self.part != Part::Steady {
            return Ok((whole, all));
        }
        let steady =
            self.steady(&whole).ok_or("there is no steady phase: no GPU worked for a second")?;
        let points = self.trends.within(&steady);
        Ok((self.frame_over(&latest, points.clone(), self.trends.seconds(points.clone())), points))
    }

    fn frame_over(&self, latest: &Frame, points: Range<usize>, seconds: f64) -> Frame {
        let hole = seconds - self.trends.seconds(points.clone());
        let hole = if self.unrecorded_seconds > 0.0 { hole.max(0.0) } else { 0.0 };
        let agents =
            self.trends.agents.values().map(|it| totals_of(it, points.clone(), seconds, hole));
        let mut frame = Frame {
            window: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            agents: agents.collect(),
            events: self.events.events().iter().cloned().collect(),
            ..latest.clone()
        };
        let analyzer = Analyzer::new(self.thresholds.clone(), Default::default());
        analyzer.classify_run(&mut frame, &self.findings);
        frame
    }

    /// From when the first of the job's GPUs was steady to when the last was.
    pub(super) fn steady(&self, totals: &Frame) -> Option<Range<SystemTime>> {
        let each = self
            .job_gpus(totals)
            .into_iter()
            .filter_map(|it| it.diagnosis.as_ref()?.steady.clone());
        each.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    /// The command's, or else those that were used, or else all. A partition brings its GPU.
    pub(super) fn job_gpus<'f>(&self, totals: &'f Frame) -> Vec<&'f AgentFrame> {
        let is_used = |agent: &&AgentFrame| match self.own_gpus.is_empty() {
            true => {
                self.trends.agents[&agent.id()].had_job
                    || agent.value(portable::GPU_BUSY) >= Some(MIN_BUSY)
            }
            false => self.own_gpus.contains(&agent.id()),
        };
        let all = totals.agents.iter().filter(|agent| agent.id() != AgentId::Cpu);
        let used = all.clone().filter(is_used).map(AgentFrame::id);
        let used = BTreeSet::from_iter(used.flat_map(|id| [Some(id), id.parent()]).flatten());
        all.filter(|agent| used.is_empty() || used.contains(&agent.id())).collect()
    }
}

/// Of the `seconds`, nothing was recorded for `hole`.
fn totals_of(trends: &AgentTrends, points: Range<usize>, seconds: f64, hole: f64) -> AgentFrame {
    let mut agent = trends.latest.clone();
    for trend in &trends.metrics {
        let mut reading = trend.reading.clone();
        let rotation = reading.coverage.filter(|_| !reading.metric.is_sensor());
        if reading.value.is_ok() {
            reading.value = Err(GapKind::NotScheduled.because("it has no value in this time"));
        }
        let mut values = trend.over(points.clone());
        values.add(None, hole);
        summarise(&mut reading, &values, seconds);
        reading.coverage = reading.coverage.into_iter().chain(rotation).reduce(f64::min);
        agent.readings.push(reading);
    }
    // A recording has no catalogues, and expressions are compiled against one.
    if agent.catalogues.is_empty() {
        let metrics = agent.readings.iter().map(|reading| reading.metric.clone()).collect();
        agent.catalogues.push(Catalogue { metrics, ..Catalogue::default() }.into());
    }
    add_run_readings(&mut agent, seconds);
    // A report shows no coverage beside a figure, so a guess would pass for a measurement.
    for energy in agent.readings.iter_mut().filter(|it| it.metric.name == portable::ENERGY) {
        if energy.coverage.is_some_and(|share| share < MIN_COVERAGE) {
            energy.value = Err(GapKind::Stale.because("power was read for only part of the time"));
        }
    }
    add_run_catalogue(&mut agent);
    relabel_totals(&mut agent, seconds);
    agent
}
