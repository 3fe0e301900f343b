//! The list of jobs as text, JSON or CSV.

use std::ops::Range;
use std::time::SystemTime;

use serde::Serialize;

use super::Format;
use super::csv::{Sheet, number};
use super::json::diagnosis::{FindingJson, finding};
use super::json::{self, Number};
use super::table::Table;
use crate::model::display::{hours, pluralize, printable, timestamp};
use crate::model::{JobFinding, JobGpu, JobSummary};

/// Text gives the evidence and advice of this many of the worst jobs.
const EXPLAINED_JOBS: usize = 3;
const NAME_END_CHARS: usize = 24;
const TEXT_WIDTH: usize = 100;

pub struct JobList {
    /// Worst first.
    pub jobs: Vec<JobSummary>,
    /// `None` if no host could be read.
    pub times: Option<Range<SystemTime>>,
    pub is_simulated: bool,
}

impl JobList {
    pub fn render(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Text => self.text().into_bytes(),
            Format::Csv => self.csv(),
            _ => self.json(),
        }
    }

    fn bounds(&self) -> (Option<String>, Option<String>) {
        self.times.as_ref().map(|times| (timestamp(times.start), timestamp(times.end))).unzip()
    }

    fn text(&self) -> String {
        let label = if self.is_simulated { "SIMULATED. " } else { "" };
        let mut lines = vec![format!("{label}{}", pluralize(self.jobs.len(), "job", "jobs"))];
        if let (Some(from), Some(to)) = self.bounds() {
            lines[0] += &format!(" from {from} to {to}");
        }
        if !self.jobs.is_empty() {
            lines.extend(table(&self.jobs).lines());
        }
        let findings = self.jobs.iter().filter_map(|job| Some((job, job.finding.as_ref()?)));
        for (job, top) in findings.take(EXPLAINED_JOBS) {
            let sentences = Vec::from_iter(top.finding.sentences()).join(" ");
            let text = format!("{} on {}, {}: {sentences}", job.id, top.place(), top.words());
            lines.push(String::new());
            lines.extend(textwrap::wrap(&text, TEXT_WIDTH).into_iter().map(String::from));
        }
        lines.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect()
    }

    fn csv(&self) -> Vec<u8> {
        let (from, to) = self.bounds();
        let mut sheet = Sheet::new();
        #[rustfmt::skip]
        sheet.row([
            "from", "to", "simulated", "kind", "name", "user", "running", "hosts", "gpus", "busy",
            "gpu_hours", "lost_gpu_hours", "finding", "finding_host", "finding_agent", "finding_ended",
        ]);
        for job in &self.jobs {
            let (top, (used, lost)) = (job.finding.as_ref(), job.hours().unzip());
            let cells = [
                number(from.as_ref()),
                number(to.as_ref()),
                self.is_simulated.to_string(),
                job.id.kind.name().into(),
                job.id.name.to_string(),
                number(job.user.as_ref()),
                job.is_running.to_string(),
                Vec::from_iter(host_names(job)).join(" "),
                job.size().to_string(),
                number(job.busy()),
                number(used),
                number(lost),
                number(top.map(|top| top.finding.kind.name())),
                number(top.map(|top| &top.host)),
                number(top.and_then(|top| top.agent)),
                number(top.map(|top| top.has_ended)),
            ];
            sheet.row(cells.iter().map(String::as_str));
        }
        sheet.finish()
    }

    fn json(&self) -> Vec<u8> {
        let (from, to) = self.bounds();
        let jobs = self.jobs.iter().map(JobJson::of).collect();
        json::line(&ListJson { schema: json::SCHEMA, simulated: self.is_simulated, from, to, jobs })
    }
}

fn host_names(job: &JobSummary) -> impl Iterator<Item = &str> {
    job.hosts().map(|gpus| &*gpus[0].host)
}

/// Both ends stay, since the pods of one deployment differ only in their last letters.
fn shortened(name: String) -> String {
    let letters = Vec::from_iter(name.chars());
    if letters.len() <= 2 * NAME_END_CHARS + 1 {
        return name;
    }
    let (start, end) = (&letters[..NAME_END_CHARS], &letters[letters.len() - NAME_END_CHARS..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn table(jobs: &[JobSummary]) -> Table {
    let columns = [
        ("job", false),
        ("user", false),
        ("on", false),
        ("GPUs", true),
        ("busy", true),
        ("GPU-h", true),
        ("lost", true),
        ("share", true),
        ("finding", false),
    ];
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let row = |job: &JobSummary| {
        let busy = job.busy().map(|busy| format!("{busy:.0}%"));
        [
            shortened(job.id.to_string()),
            job.user.clone().unwrap_or_default(),
            job.hosts_text(),
            job.size_text(),
            if job.is_running { or_dash(busy) } else { "ended".into() },
            or_dash(job.hours().map(|(used, _)| hours(used))),
            or_dash(job.hours().map(|(_, lost)| hours(lost))),
            or_dash(job.lost_share().map(|share| format!("{:.0}%", 100.0 * share))),
            job.finding.as_ref().map(JobFinding::words).unwrap_or_default(),
        ]
    };
    Table::new(columns, jobs.iter().map(row))
}

#[derive(Serialize)]
struct ListJson<'a> {
    schema: u32,
    simulated: bool,
    from: Option<String>,
    to: Option<String>,
    jobs: Vec<JobJson<'a>>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    kind: &'static str,
    name: &'a str,
    user: Option<&'a str>,
    running: bool,
    hosts: Vec<&'a str>,
    gpus: Number,
    busy: Option<Number>,
    gpu_hours: Option<Number>,
    lost_gpu_hours: Option<Number>,
    finding: Option<TopFindingJson<'a>>,
    agents: Vec<GpuJson<'a>>,
}

#[derive(Serialize)]
struct TopFindingJson<'a> {
    host: &'a str,
    agent: Option<String>,
    ended: bool,
    #[serde(flatten)]
    finding: FindingJson<'a>,
}

#[derive(Serialize)]
struct GpuJson<'a> {
    host: &'a str,
    id: String,
    share: Number,
    busy: Option<Number>,
    finding: Option<&'static str>,
}

impl<'a> JobJson<'a> {
    fn of(job: &'a JobSummary) -> Self {
        let top = |top: &'a JobFinding| TopFindingJson {
            host: &top.host,
            agent: top.agent.map(|agent| agent.to_string()),
            ended: top.has_ended,
            finding: finding(&top.finding),
        };
        let gpu = |gpu: &'a JobGpu| GpuJson {
            host: &gpu.host,
            id: gpu.agent.to_string(),
            share: Number(gpu.share),
            busy: gpu.busy.map(Number),
            finding: gpu.finding.map(|kind| kind.name()),
        };
        let (used, lost) = job.hours().unzip();
        Self {
            kind: job.id.kind.name(),
            name: &job.id.name,
            user: job.user.as_deref(),
            running: job.is_running,
            hosts: host_names(job).collect(),
            gpus: Number(job.size()),
            busy: job.busy().map(Number),
            gpu_hours: used.map(Number),
            lost_gpu_hours: lost.map(Number),
            finding: job.finding.as_ref().map(top),
            agents: job.gpus.iter().map(gpu).collect(),
        }
    }
}
