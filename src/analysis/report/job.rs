//! Joins the hosts of one job.

use std::collections::BTreeSet;
use std::time::Duration;

use super::JudgedHost;
use super::gpu::wasted_seconds;
use crate::analysis::FindingThresholds;
use crate::analysis::findings::{apply_straggler, find_straggler};
use crate::model::display::short_duration;
use crate::model::report::{GpuReport, HostReport, Part, Report};
use crate::model::{AgentFrame, Finding, FindingKind};

/// Hosts that differ by less than these are alike: in percent of the time, and in seconds.
const MIN_DIFFERENCE: f64 = 2.0;
const MIN_DELAY: f64 = 1.0;

/// `hosts` must not be empty.
pub fn of_job(part: Part, mut hosts: Vec<JudgedHost>, limits: &FindingThresholds) -> Report {
    hosts.sort_by(|a, b| a.report.totals.host.cmp(&b.report.totals.host));
    let is_one_job = BTreeSet::from_iter(hosts.iter().flat_map(|host| &host.slurm_jobs)).len() < 2;
    if hosts.len() > 1 && is_one_job {
        add_straggler(&mut hosts, limits);
    }
    let mut hosts = Vec::from_iter(hosts.into_iter().map(|host| host.report));
    for host in &mut hosts {
        let seconds = host.seconds();
        for gpu in &mut host.gpus {
            gpu.wasted_seconds = wasted_seconds(gpu, seconds);
        }
    }
    let latest_start = hosts.iter().map(|host| host.times.start).max();
    for host in hosts.iter_mut().filter(|host| Some(host.times.end) < latest_start) {
        host.notes
            .insert(0, "It ended before another recording began: are they of one job?".into());
    }
    let slowest = slowest(&hosts).filter(|_| hosts.len() > 1 && is_one_job);
    Report { part, hosts, is_one_job, slowest, comparison: None, outcomes: Vec::new() }
}

fn straggling(agent: &AgentFrame) -> Option<&Finding> {
    agent.findings().iter().find(|finding| finding.kind == FindingKind::Straggler)
}

fn add_straggler(hosts: &mut [JudgedHost], limits: &FindingThresholds) {
    let (mut agents, mut paces) = (Vec::new(), Vec::new());
    for JudgedHost { report, paces: by_agent, .. } in hosts {
        for gpu in report.gpus.iter_mut().filter(|gpu| gpu.size > 0.0) {
            if let Some(pace) = by_agent.get(&gpu.totals.id()) {
                paces.push(pace);
                agents.push(&mut gpu.totals);
            }
        }
    }
    if let Some((straggler, finding)) = find_straggler(&paces, limits) {
        for (index, agent) in agents.into_iter().enumerate() {
            apply_straggler(agent, &finding, index == straggler);
        }
    }
}

/// Hosts that work in step end together, so how long each took says the least.
fn slowest(hosts: &[HostReport]) -> Option<(usize, String)> {
    let highest = |value: &dyn Fn(&HostReport) -> f64| {
        let mut values = Vec::from_iter(hosts.iter().map(value).enumerate());
        values.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (&(index, top), &(_, median)) = values.first().zip(values.get(values.len() / 2))?;
        Some((index, top, top - median))
    };
    let straggler = |host: &HostReport| {
        let each = host
            .gpus
            .iter()
            .filter_map(|gpu| Some((straggling(&gpu.totals)?.lost?, gpu.totals.id())));
        each.max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (index, ..) = highest(&|host| straggler(host).map_or(0.0, |(lost, _)| lost))?;
    if let Some((_, gpu)) = straggler(&hosts[index]) {
        return Some((index, format!("the others wait for its {gpu}")));
    }
    let (index, seconds, delay) = highest(&HostReport::seconds)?;
    let ran_command = hosts.iter().all(|host| host.exit_status.is_some());
    if ran_command && delay >= MIN_DELAY.max(seconds * MIN_DIFFERENCE / 100.0) {
        let delay = short_duration(Duration::try_from_secs_f64(delay).ok()?);
        return Some((index, format!("it took {delay} longer than the median")));
    }
    let lost = |gpu: &GpuReport| {
        Some(100.0 * gpu.totals.findings().iter().filter_map(|it| it.lost).fold(0.0, f64::max))
    };
    let (index, lost, excess) = highest(&|host| GpuReport::mean(&host.gpus, lost).unwrap_or(0.0))?;
    (excess >= MIN_DIFFERENCE)
        .then(|| (index, format!("findings cost its GPUs the most time, {lost:.0}%")))
}
