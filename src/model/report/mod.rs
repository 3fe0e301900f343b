//! How a job did over a whole run, on one host or several.

mod change;
mod host;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

pub use self::change::{Change, Comparison, Estimate, Figure};
pub use self::host::{GpuReport, HostReport, MeanValue, Phase, PhaseKind, Point, Series};
use super::{Finding, FindingKind, Outcome, VerdictKind, portable};

/// What was read for a smaller share of the time does not stand for all of it.
pub const MIN_COVERAGE: f64 = 0.95;

/// The part of a run that is judged.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Part {
    #[default]
    Whole,
    Steady,
    /// All the time under marks of this name.
    Phase(String),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("the whole run"),
            Self::Steady => f.write_str("the steady phase"),
            Self::Phase(name) => write!(f, "the phase '{name}'"),
        }
    }
}

pub struct Report {
    pub part: Part,
    /// At least one.
    pub hosts: Vec<HostReport>,
    /// False where its GPUs ran several Slurm jobs, so that hosts cannot be compared.
    pub is_one_job: bool,
    /// Of several hosts: the index of the slowest, and why it counts as that.
    pub slowest: Option<(usize, String)>,
    pub comparison: Option<Comparison>,
    pub outcomes: Vec<Outcome>,
}

/// One kind of finding, over all the GPUs that have it.
pub struct FindingGroup<'a> {
    pub worst: &'a Finding,
    /// The one with `worst` comes first.
    pub gpus: Vec<(&'a HostReport, &'a GpuReport)>,
    /// `None` where the loss cannot be measured.
    pub lost_gpu_seconds: Option<f64>,
}

impl Report {
    pub fn gpus(&self) -> impl Iterator<Item = (&HostReport, &GpuReport)> + Clone {
        self.hosts.iter().flat_map(|host| host.gpus.iter().map(move |gpu| (host, gpu)))
    }

    /// The host that stands for the job where only one can be shown.
    pub fn main_host(&self) -> &HostReport {
        &self.hosts[self.slowest.as_ref().map_or(0, |(index, _)| *index)]
    }

    pub fn is_simulated(&self) -> bool {
        self.hosts.iter().any(|host| host.totals.simulated)
    }

    pub fn times(&self) -> Range<SystemTime> {
        let widen = |all: Range<SystemTime>, host: &HostReport| {
            all.start.min(host.times.start)..all.end.max(host.times.end)
        };
        self.hosts.iter().fold(self.main_host().times.clone(), widen)
    }

    /// That of the host that took the longest.
    pub fn seconds(&self) -> f64 {
        self.hosts.iter().map(HostReport::seconds).fold(0.0, f64::max)
    }

    /// The worst of any host's.
    pub fn exit_status(&self) -> Option<u8> {
        self.hosts.iter().filter_map(|host| host.exit_status).max()
    }

    pub fn is_cut_short(&self) -> bool {
        self.hosts.iter().any(HostReport::is_cut_short)
    }

    /// `gpu0`, or among several hosts `node7:gpu0`.
    pub fn name_of(&self, host: &HostReport, gpu: &GpuReport) -> String {
        match self.hosts.len() {
            1 => gpu.totals.id().to_string(),
            _ => format!("{}:{}", host.totals.host, gpu.totals.id()),
        }
    }

    /// Worst first.
    pub fn findings(&self) -> Vec<FindingGroup<'_>> {
        let mut by_kind = BTreeMap::<FindingKind, Vec<_>>::new();
        for (host, gpu) in self.gpus() {
            for finding in gpu.totals.findings() {
                by_kind.entry(finding.kind).or_default().push((finding, host, gpu));
            }
        }
        let mut groups = Vec::new();
        for mut members in by_kind.into_values() {
            members.sort_by(|a, b| a.0.compare(b.0));
            let loss = |finding: &Finding, gpu: &GpuReport| match finding.kind {
                FindingKind::IdleHolding => Some(gpu.wasted_seconds? * gpu.size),
                _ => Some(gpu.cost(finding.lost?)),
            };
            let mut losses =
                Vec::from_iter(members.iter().filter_map(|(it, _, gpu)| loss(it, gpu)));
            // A straggler also costs the time of all that wait for it.
            let waiting = self.gpus().filter(|_| members[0].0.kind == FindingKind::Straggler);
            losses.extend(waiting.map(|(_, gpu)| gpu.cost(gpu.waiting_for_straggler())));
            groups.push(FindingGroup {
                worst: members[0].0,
                lost_gpu_seconds: losses.into_iter().reduce(|sum, loss| sum + loss),
                gpus: members.iter().map(|&(_, host, gpu)| (host, gpu)).collect(),
            });
        }
        groups.sort_by(|a, b| {
            let [of_a, of_b] = [a, b].map(|group| group.lost_gpu_seconds.unwrap_or(0.0));
            a.worst.kind.urgency().cmp(&b.worst.kind.urgency()).then(of_b.total_cmp(&of_a))
        });
        groups
    }

    /// The GPU-seconds in each verdict, largest first.
    pub fn verdicts(&self) -> Vec<(VerdictKind, f64)> {
        let mut sums: Vec<(VerdictKind, f64)> = Vec::new();
        for (_, gpu) in self.gpus().filter(|(_, gpu)| gpu.size > 0.0) {
            for &(kind, seconds) in &gpu.verdict_seconds {
                match sums.iter_mut().find(|(other, _)| *other == kind) {
                    Some((_, sum)) => *sum += seconds * gpu.size,
                    None => sums.push((kind, seconds * gpu.size)),
                }
            }
        }
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        sums
    }

    /// The median over the GPUs that show one.
    pub fn step_seconds(&self) -> Option<f64> {
        let mut steps = Vec::from_iter(self.gpus().filter_map(|(_, gpu)| gpu.step_seconds()));
        steps.sort_by(f64::total_cmp);
        steps.get(steps.len() / 2).copied()
    }

    /// In joules. `None` unless it is known of every GPU, since a part would pass for the whole.
    pub fn energy(&self) -> Option<f64> {
        // Such a host never answered, so its GPUs are unknown.
        if self.hosts.iter().any(|host| host.gpus.is_empty() && host.totals.agents.is_empty()) {
            return None;
        }
        let whole = self.gpus().filter(|(_, gpu)| gpu.totals.id().parent().is_none());
        let each: Option<Vec<_>> =
            whole.map(|(_, gpu)| gpu.totals.value(portable::ENERGY)).collect();
        each?.into_iter().reduce(|sum, energy| sum + energy)
    }

    /// The fullest GPU's.
    pub fn peak_memory(&self) -> Option<f64> {
        self.gpus().filter_map(|(_, gpu)| gpu.totals.value(portable::VRAM_PEAK)).reduce(f64::max)
    }

    pub fn used_gpu_seconds(&self) -> f64 {
        self.gpus().map(|(host, gpu)| host.seconds() * gpu.size).sum::<f64>().abs()
    }

    /// `None` unless it is known how busy some GPU was.
    pub fn wasted_gpu_seconds(&self) -> Option<f64> {
        let each = self.gpus().filter_map(|(_, gpu)| Some(gpu.wasted_seconds? * gpu.size));
        each.reduce(|sum, seconds| sum + seconds)
    }

    /// In percent of the GPU time that could be read.
    pub fn wasted_percent(&self) -> Option<f64> {
        let read = self.gpus().filter(|(_, gpu)| gpu.wasted_seconds.is_some());
        let seconds: f64 = read.map(|(host, gpu)| host.seconds() * gpu.coverage() * gpu.size).sum();
        self.wasted_gpu_seconds().filter(|_| seconds > 0.0).map(|wasted| 100.0 * wasted / seconds)
    }

    /// See [`GpuReport::mean`].
    pub fn mean(&self, value: impl Fn(&GpuReport) -> Option<f64>) -> Option<f64> {
        GpuReport::mean(self.gpus().map(|(_, gpu)| gpu), value)
    }
}
