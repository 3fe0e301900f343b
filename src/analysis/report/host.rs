//! Makes one host's report from its digest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use strum::VariantArray;

use super::{RunDigest, gpu};
use crate::analysis::accumulator::Accumulator;
use crate::analysis::findings::Pace;
use crate::model::display::{pluralize, short_duration};
use crate::model::report::{GpuReport, HostReport, MIN_COVERAGE, Part, Phase, PhaseKind};
use crate::model::{AgentFrame, AgentId, CallTree, FindingKind, Frame, InputError, Role, portable};

/// A start-up or a shutdown that is shorter is only the edge of a frame.
const MIN_PHASE_SECONDS: f64 = 0.25;

/// A host's report, with the paces of its GPUs, among which a straggler is looked for.
pub struct JudgedHost {
    pub report: HostReport,
    pub(super) paces: BTreeMap<AgentId, Pace>,
    pub(super) slurm_jobs: BTreeSet<String>,
}

impl RunDigest {
    pub fn into_report(mut self) -> Result<JudgedHost, InputError> {
        let (mut totals, judged) = self.judge()?;
        let times = self.latest.as_ref().map_or(totals.times(), |(last, start)| *start..last.time);
        let own = self.job_gpus(&totals);
        let size = |agent: &AgentFrame| {
            let is_split = own.iter().any(|other| other.id().parent() == Some(agent.id()));
            if is_split { 0.0 } else { totals.gpu_share(agent) }
        };
        let report =
            |&it: &&AgentFrame| gpu::report(it.clone(), size(it), &self.trends, judged.clone());
        let gpus = Vec::from_iter(own.iter().map(report));
        let phases = self.all_phases(&totals, &times);
        let is_left_out = |gpu: &&AgentFrame| own.iter().all(|it| it.id() != gpu.id());
        let mut notes = self.notes(totals.gpus().filter(is_left_out).count(), &totals);
        notes.extend(partly_read(&gpus));
        totals.agents.retain(|agent| agent.id() == AgentId::Cpu);
        totals.events.clear();
        let report = HostReport {
            totals,
            times,
            command: self.phases.command.clone(),
            exit_status: self.phases.exit_status,
            phases,
            gpus,
            stacks: self.call_trees(),
            notes,
            events: self.contents.events(),
            event_times: self.contents.event_times,
            point_times: self.trends.times,
        };
        Ok(JudgedHost { report, paces: self.findings.paces(), slurm_jobs: self.slurm_jobs })
    }

    fn all_phases(&self, totals: &Frame, times: &Range<SystemTime>) -> Vec<Phase> {
        let own = self.job_gpus(totals);
        // As the duration does, unless it is that of one command.
        let skips_holes = self.unrecorded_seconds > 0.0
            && (self.phases.runs != 1 || self.phases.exit_status.is_none());
        let mut phases = Vec::new();
        if let Some(steady) = self.steady(totals).filter(|_| !matches!(self.part, Part::Phase(_))) {
            let stalls = own.iter().filter_map(|agent| Some(&agent.diagnosis.as_ref()?.stalls));
            let is_hung = own.iter().any(|it| FindingKind::Hung.is_in(it.findings()));
            // Without a command, the recording may only have begun or ended in a pause.
            let [first, last] = match self.phases.command {
                Some(_) => ["start-up", "shutdown"],
                None => ["before", "after"],
            };
            for (kind, name, all_times) in [
                (PhaseKind::StartUp, first, vec![times.start..steady.start]),
                (PhaseKind::Steady, "steady", vec![steady.clone()]),
                (
                    PhaseKind::Stalls,
                    "stalls",
                    stalls.max_by_key(|it| it.len()).cloned().unwrap_or_default(),
                ),
                (
                    PhaseKind::Shutdown,
                    if is_hung { "hung" } else { last },
                    vec![steady.end..times.end],
                ),
            ] {
                let mut phase = Phase::new(kind, name);
                all_times.into_iter().for_each(|times| phase.add(times));
                if skips_holes {
                    let recorded = |times| self.trends.seconds(self.trends.within(times));
                    phase.seconds = phase.times.iter().map(recorded).sum();
                }
                phases.extend((phase.seconds >= MIN_PHASE_SECONDS).then_some(phase));
            }
        }
        phases.extend(self.phases.marked.iter().cloned());
        let busy =
            own.iter().filter_map(|it| self.trends.agents[&it.id()].trend(portable::GPU_BUSY));
        for phase in &mut phases {
            let mut all = Accumulator::default();
            for times in &phase.times {
                busy.clone().for_each(|trend| all.absorb(&trend.over(self.trends.within(times))));
            }
            phase.busy = all.mean();
        }
        phases
    }

    fn call_trees(&self) -> Vec<(Role, CallTree)> {
        let of_role = |&role: &Role| {
            let mut tree = CallTree::default();
            for ((_, stack), &seconds) in self.stacks.iter().filter(|((it, _), _)| *it == role) {
                tree.add(stack.outermost_first(), seconds);
            }
            (tree.amount > 0.0).then_some((role, tree))
        };
        Role::VARIANTS.iter().filter_map(of_role).collect()
    }

    fn notes(&self, gpus_left_out: usize, totals: &Frame) -> Vec<String> {
        if totals.agents.iter().all(|agent| agent.id() == AgentId::Cpu) {
            return vec!["No GPU was measured in this time.".into()];
        }
        let has_command = self.phases.command.is_some();
        let others = pluralize(gpus_left_out, "other GPU is", "other GPUs are");
        let hole = short_duration(
            Duration::try_from_secs_f64(self.unrecorded_seconds).unwrap_or_default(),
        );
        let notes = [
            (has_command && self.phases.exit_status.is_none())
                .then(|| "The recording ends before its command does.".into()),
            (has_command && self.pids.is_empty()).then(|| {
                "The command was not seen on a GPU, so these may be other jobs' figures.".into()
            }),
            (self.phases.runs > 1).then(|| {
                format!("It holds {} commands, and the figures are of them all.", self.phases.runs)
            }),
            (gpus_left_out > 0).then(|| format!("{others} left out as unused.")),
            (self.unrecorded_seconds > 0.0)
                .then(|| format!("Nothing was recorded for {hole} in between.")),
            (!self.clock_steps.is_zero())
                .then(|| "The clock stepped back; later times are given as if it had not.".into()),
        ];
        notes.into_iter().flatten().chain(self.contents.lacks(has_command)).collect()
    }
}

fn partly_read(gpus: &[GpuReport]) -> Option<String> {
    let partly = gpus.iter().filter(|gpu| gpu.busy().is_some() && gpu.coverage() < MIN_COVERAGE);
    let each = partly.map(|gpu| format!("{} {:.0}%", gpu.totals.id(), 100.0 * gpu.coverage()));
    let list = Vec::from_iter(each).join(", ");
    (!list.is_empty()).then(|| {
        format!(
            "Read for only part of the time, so with no energy and with means of that part: {list}."
        )
    })
}
