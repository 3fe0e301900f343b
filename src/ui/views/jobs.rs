//! Every job across its hosts, by the GPU-hours that it has lost, and the selected one's GPUs.

use crate::model::display::hours;
use crate::model::{JobGpu, JobId, JobSummary};
use crate::ui::prelude::*;

const DETAILS_HEIGHT: u16 = 9;
const GPU_WIDTH: usize = "  gpu0:100%!".len();
const MIN_TABLE_HEIGHT: u16 = 4;
const MIN_WIDTH_FOR_ALL_COLUMNS: u16 = 110;

#[derive(Default)]
pub struct JobsView {
    table: Table,
    filter: TextField,
    /// They stay as they are during a pause.
    jobs: Vec<JobSummary>,
    /// `None` follows the worst.
    chosen: Option<JobId>,
}

impl View for JobsView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        if !shared.hosts.is_paused() || self.jobs.is_empty() {
            self.jobs = shared.jobs.summaries();
        }
        let rows = shown(&self.jobs, &self.filter, shared);
        self.table.follow(&rows, |job| self.chosen.as_ref().is_none_or(|id| job.id == *id));
        self.filter.draw_heading(canvas, &mut area, &heading(shared, &rows));
        let Some(selected) = rows.get(self.table.cursor) else {
            return self.filter.draw_empty(canvas, area, "No job has been seen on a GPU.");
        };
        let room = area.height.saturating_sub(DETAILS_HEIGHT).max(MIN_TABLE_HEIGHT);
        let table_area = take_top(&mut area, table_height(rows.len()).min(room));
        draw_table(&mut self.table, canvas, table_area, &rows);
        take_top(&mut area, 1);
        draw_details(canvas, area, selected);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = shown(&self.jobs, &self.filter, shared);
        if !self.table.is_opening(action) {
            if let Some(job) = self.table.act(action, &rows) {
                self.chosen = Some(job.id.clone());
            }
            return;
        }
        let Some(job) = rows.get(self.table.cursor) else { return };
        self.chosen = Some(job.id.clone());
        let of_finding = job.finding.as_ref().map(|top| (&top.host, top.agent));
        let first = job.gpus.first().map(|gpu| (&gpu.host, Some(gpu.agent)));
        if let Some((host, agent)) = of_finding.or(first)
            && let Some(index) = shared.hosts.find(host)
        {
            shared.hosts.switch_to(index);
            shared.chosen_agent = agent;
            shared.view = ViewId::Overview;
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[(Action::Open, "open its host"), (Action::Search, "filter")]
    }

    fn filter(&mut self) -> Option<&mut TextField> {
        Some(&mut self.filter)
    }
}

fn shown<'a>(jobs: &'a [JobSummary], filter: &TextField, shared: &Shared) -> Vec<&'a JobSummary> {
    let is_shown = |job: &&JobSummary| is_mine(job, shared) && filter.passes(|| search_text(job));
    jobs.iter().filter(is_shown).collect()
}

fn is_mine(job: &JobSummary, shared: &Shared) -> bool {
    let Some(by) = shared.options.mine else { return true };
    job.gpus.first().is_some_and(|gpu| {
        let frame = shared.hosts.find(&gpu.host).and_then(|index| shared.hosts.list[index].frame());
        frame.is_some_and(|frame| {
            let mut processes =
                frame.agent(gpu.agent).into_iter().flat_map(|it| &it.processes.list);
            shared.options.owner.agents(by, frame).contains(&gpu.agent)
                && processes.any(|it| shared.is_shown(it) && JobId::of(&it.info) == job.id)
        })
    })
}

fn search_text(job: &JobSummary) -> String {
    let mut words = vec![job.id.to_string(), job.id.kind.name().into()];
    words.extend(job.user.clone());
    words.extend(job.hosts().map(|gpus| gpus[0].host.to_string()));
    words.extend(job.finding.iter().flat_map(|top| [top.words(), top.finding.kind.name().into()]));
    words.push(if job.is_running { "running" } else { "ended" }.into());
    words.join(" ")
}

fn heading(shared: &Shared, rows: &[&JobSummary]) -> String {
    let count = pluralize(rows.len(), "job", "jobs");
    let each = || rows.iter().filter_map(|job| job.hours());
    let Some(times) = shared.jobs.times().filter(|_| each().next().is_some()) else { return count };
    let (used, lost) = (each().map(|it| it.0).sum(), each().map(|it| it.1).sum());
    let since = shared.clock_time(times.start);
    format!("{count}: {} of {} GPU-hours lost since {since}", hours(lost), hours(used))
}

fn draw_table(table: &mut Table, canvas: &mut Canvas, area: Rect, rows: &[&JobSummary]) {
    let widest = |text: fn(&JobSummary) -> String, most: u16| {
        let widths = rows.iter().map(|job| Span::raw(text(job)).width());
        widths.max().unwrap_or(0).clamp(4, most.max(4).into()) as u16
    };
    let user = |job: &JobSummary| job.user.clone().unwrap_or_default();
    let is_wide = area.width >= MIN_WIDTH_FOR_ALL_COLUMNS;
    let mut columns =
        vec![Column::left(" JOB", 2 + widest(|job| job.id.to_string(), area.width / 4))];
    if is_wide {
        columns.push(Column::left("USER", widest(user, 12)).indented(1));
        columns.push(Column::left("ON", widest(JobSummary::hosts_text, 16)).indented(2));
    }
    columns.extend([
        Column::right("GPUS", 6),
        Column::right("BUSY", 6),
        Column::right("LOST GPU-H", 12),
        Column::right("SHARE", 6),
        Column::left("FINDING", u16::MAX).indented(2),
    ]);
    table.draw(canvas, area, &columns, rows, |canvas, job, mut cells| {
        let tone = if job.is_running { Tone::Text } else { Tone::Muted };
        let figure = |canvas: &Canvas, text: Option<String>| match text {
            Some(text) => canvas.span(text, tone),
            None => canvas.span("-", Tone::Faint),
        };
        cells.draw(canvas, canvas.bold(format!(" {}", job.id), tone));
        if is_wide {
            cells.draw(canvas, canvas.span(user(job), Tone::Muted));
            cells.draw(canvas, canvas.span(job.hosts_text(), Tone::Muted));
        }
        let busy = job.busy().map(|busy| format!("{busy:.0}%"));
        for text in [
            Some(job.size_text()),
            if job.is_running { busy } else { Some("ended".into()) },
            job.hours().map(|(_, lost)| hours(lost)),
            job.lost_share().map(|share| format!("{:.0}%", 100.0 * share)),
        ] {
            cells.draw(canvas, figure(canvas, text));
        }
        if let Some(top) = &job.finding {
            let tone = if top.has_ended { Tone::Muted } else { Tone::of_finding(top.finding.kind) };
            cells.draw(canvas, canvas.span(top.words(), tone));
        }
    });
}

fn draw_details(canvas: &mut Canvas, mut area: Rect, job: &JobSummary) {
    let mut facts = Vec::from_iter(job.user.iter().map(|user| format!("user {user}")));
    facts.push(format!("on {}", job.hosts_text()));
    facts.extend(job.hours().map(|(used, _)| format!("{} GPU-hours used", hours(used))));
    let title = canvas.bold(format!(" {}  ", job.id), Tone::Text);
    canvas.line(take_top(&mut area, 1), vec![title, canvas.span(facts.join("  "), Tone::Muted)]);
    if let Some(top) = &job.finding {
        let mut lines = status::finding_lines(canvas, &top.finding, None);
        let when = if top.has_ended { "Earlier on" } else { "On" };
        lines[0].spans.insert(0, canvas.span(format!("{when} {}: ", top.place()), Tone::Text));
        lines.into_iter().for_each(|line| canvas.wrapped(&mut area, line));
    }
    if job.is_running {
        take_top(&mut area, 1);
        draw_hosts(canvas, area, job);
    }
}

/// A line for each host with how busy each GPU is. The host of the top finding comes first.
fn draw_hosts(canvas: &mut Canvas, area: Rect, job: &JobSummary) {
    let mut hosts = Vec::from_iter(job.hosts());
    hosts.sort_by_key(|gpus| {
        let is_named = job.finding.as_ref().is_some_and(|top| top.host == gpus[0].host);
        (!is_named, gpus.iter().all(|gpu| gpu.finding.is_none()))
    });
    let width = hosts.iter().map(|gpus| gpus[0].host.chars().count()).max().unwrap_or(0);
    let most_gpus = hosts.iter().map(|gpus| gpus.len()).max().unwrap_or(0);
    let is_wide = 1 + width + most_gpus * GPU_WIDTH <= usize::from(area.width);
    let room = usize::from(area.height);
    let drawn = if hosts.len() > room { room.saturating_sub(1) } else { hosts.len() };
    for (line, gpus) in area.rows().zip(&hosts[..drawn]) {
        let mut spans = vec![canvas.span(format!(" {:width$}", gpus[0].host), Tone::Text)];
        spans.extend(gpus.iter().flat_map(|gpu| gpu_spans(canvas, gpu, is_wide)));
        canvas.line(line, spans);
        if let Some(index) = canvas.shared.hosts.find(&gpus[0].host) {
            canvas.targets.push((line, Target::Agent(index, gpus[0].agent)));
        }
    }
    if drawn < hosts.len() && room > 0 {
        let more = pluralize(hosts.len() - drawn, "more host", "more hosts");
        canvas.text(line_at(area, drawn), format!(" and {more}"), Tone::Muted);
    }
}

/// `gpu3: 60%!`, or without room `3: 60%!`. The mark means a finding.
fn gpu_spans(canvas: &Canvas, gpu: &JobGpu, is_wide: bool) -> [Span<'static>; 2] {
    let number = gpu.agent.to_string().replace("gpu", if is_wide { "  gpu" } else { " " });
    let busy = gpu.busy.map_or_else(|| "   -".into(), |busy| format!("{busy:3.0}%"));
    let value = match gpu.finding {
        Some(kind) => canvas.bold(busy + "!", Tone::of_finding(kind)),
        None => canvas.span(busy + " ", Tone::Text),
    };
    [canvas.span(number + ":", Tone::Muted), value]
}
