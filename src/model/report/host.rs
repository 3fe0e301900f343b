//! One host's part of a report.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use strum::IntoStaticStr;

use super::Estimate;
use crate::model::{AgentFrame, CallTree, Event, Frame, Metric, Role, VerdictKind, portable};

pub struct HostReport {
    /// Stands for the part of the run that is judged, and has that part's length as its window.
    pub totals: Frame,
    /// Of the whole run.
    pub times: Range<SystemTime>,
    pub command: Option<String>,
    /// `None` also if the recording ends before its command does.
    pub exit_status: Option<u8>,
    pub phases: Vec<Phase>,
    /// The job's own.
    pub gpus: Vec<GpuReport>,
    /// The time that each point of every series covers.
    pub point_times: Vec<Range<SystemTime>>,
    /// Warnings and errors. One stands for all of its kind on its agent.
    pub events: Vec<Event>,
    /// When each of those happened, as far as there is room.
    pub event_times: Vec<Event>,
    /// In seconds.
    pub stacks: Vec<(Role, CallTree)>,
    /// What the recording lacks, and what was left out.
    pub notes: Vec<String>,
}

impl HostReport {
    pub fn seconds(&self) -> f64 {
        self.totals.window.as_secs_f64()
    }

    /// Whether the recording ends before its command does.
    pub fn is_cut_short(&self) -> bool {
        self.command.is_some() && self.exit_status.is_none()
    }

    pub fn phase(&self, kind: PhaseKind) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.kind == kind)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PhaseKind {
    StartUp,
    Steady,
    Shutdown,
    /// These lie within the steady phase.
    Stalls,
    Marked,
}

impl PhaseKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone)]
pub struct Phase {
    pub kind: PhaseKind,
    pub name: String,
    /// How often it began, and its length over all those times.
    pub count: usize,
    pub seconds: f64,
    /// Of a phase that begins very often, only the first.
    pub times: Vec<Range<SystemTime>>,
    /// In percent, over the job's GPUs.
    pub busy: Option<f64>,
}

pub struct GpuReport {
    pub totals: AgentFrame,
    /// 1 for a whole GPU, a share for a partition, and 0 for a GPU that its partitions stand for.
    pub size: f64,
    pub steady_seconds: f64,
    /// The time for which it was busy while it hung.
    pub spinning_seconds: f64,
    /// `None` if it is unknown how busy it was.
    pub wasted_seconds: Option<f64>,
    pub verdict_seconds: Vec<(VerdictKind, f64)>,
    /// The commonest at each point.
    pub verdicts: Vec<Option<VerdictKind>>,
    pub series: Vec<Series>,
    /// Over the steady phase, of the metrics that describe a job.
    pub means: Vec<MeanValue>,
}

impl GpuReport {
    pub fn busy(&self) -> Option<f64> {
        self.totals.value(portable::GPU_BUSY)
    }

    /// The share of the time in which it was read.
    pub fn coverage(&self) -> f64 {
        self.totals.reading(portable::GPU_BUSY).and_then(|it| it.coverage).unwrap_or(1.0)
    }

    /// The GPU-seconds in this share of the steady phase. No loss exceeds all that was wasted.
    pub fn cost(&self, share: f64) -> f64 {
        (share * self.steady_seconds).min(self.wasted_seconds.unwrap_or(f64::MAX)) * self.size
    }

    /// As a share of the steady phase.
    pub fn waiting_for_straggler(&self) -> f64 {
        self.totals.diagnosis.as_ref().and_then(|it| it.waiting_for_straggler).unwrap_or(0.0)
    }

    pub fn step_seconds(&self) -> Option<f64> {
        self.totals.diagnosis.as_ref()?.step_seconds
    }

    pub fn series(&self, name: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.metric.name == name)
    }

    pub fn steady_mean(&self, name: &str) -> Option<&MeanValue> {
        self.means.iter().find(|mean| mean.metric.name == name)
    }

    /// Over those that have a value, each for as long as it was read.
    pub fn mean<'a>(
        gpus: impl IntoIterator<Item = &'a Self>,
        value: impl Fn(&Self) -> Option<f64>,
    ) -> Option<f64> {
        let weighted = gpus.into_iter().filter_map(|gpu| Some((value(gpu)?, gpu.coverage())));
        let (sum, weights) = weighted.fold((0.0, 0.0), |(sum, weights), (value, weight)| {
            (sum + value * weight, weights + weight)
        });
        (weights > 0.0).then(|| sum / weights)
    }
}

pub struct Series {
    pub metric: Arc<Metric>,
    pub limit: Option<f64>,
    /// `None` is a gap.
    pub points: Vec<Option<Point>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub mean: f32,
    pub min: f32,
    pub max: f32,
}

pub struct MeanValue {
    pub metric: Arc<Metric>,
    pub limit: Option<f64>,
    pub estimate: Estimate,
}
