//! The processes on each GPU, and the selected one in full.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::analysis::SeriesOwner;
use crate::model::display::process_labels;
use crate::model::{AgentId, Process, ProcessInfo, Reading, Unit, Usage};
use crate::ui::prelude::*;

const MIN_SPARKLINE_WIDTH: u16 = 9;
const MAX_SPARKLINE_WIDTH: u16 = 40;
const MIN_COMMAND_WIDTH: u16 = 16;
const DETAILS_HEIGHT: u16 = 4;
const MIN_CHART_SIZE: Size = Size::new(38, 8);
pub const UNKNOWN_COMMAND: &str = "(a pid of another namespace)";

const COLUMNS: [(Field, &str); 21] = [
    (Field::Agent, "AGENT"),
    (Field::Pid, "PID"),
    (Field::User, "USER"),
    (Field::Job, "JOB"),
    (Field::Usage(Usage::Vram), "VRAM"),
    (Field::Usage(Usage::Gtt), "GTT"),
    (Field::Usage(Usage::Occupancy), "CUs"),
    (Field::Usage(Usage::Graphics), "GFX"),
    (Field::Usage(Usage::Compute), "COMP"),
    (Field::Usage(Usage::Copy), "COPY"),
    (Field::Usage(Usage::Decode), "DEC"),
    (Field::Usage(Usage::Encode), "ENC"),
    (Field::Usage(Usage::Evicted), "EVICTED"),
    (Field::Usage(Usage::Cpu), "CPU"),
    (Field::Usage(Usage::CpuWait), "WAIT"),
    (Field::Usage(Usage::Workers), "WORKERS"),
    (Field::Usage(Usage::WorkersCpu), "W.CPU"),
    (Field::Usage(Usage::Ram), "RSS"),
    (Field::Usage(Usage::DiskRead), "READ"),
    (Field::Usage(Usage::DiskWrite), "WRITE"),
    (Field::Command, "COMMAND"),
];
/// Where room is short, columns are dropped in this order, and then the job and the user.
const OPTIONAL_USAGES: [Usage; 14] = {
    use Usage::*;
    [
        Encode, Decode, CpuWait, DiskWrite, DiskRead, Evicted, Copy, Gtt, Ram, Workers, Graphics,
        Compute, WorkersCpu, Cpu,
    ]
};

#[derive(Default)]
pub struct ProcessesView {
    table: Table,
    filter: TextField,
    sort: Sort<Field>,
    chosen: Option<SeriesOwner>,
    /// The columns last drawn. `None` is the sparkline.
    fields: Vec<Option<Field>>,
}

impl View for ProcessesView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        let rows = self.rows(shared);
        self.filter.draw_heading(canvas, &mut area, &pluralize(rows.len(), "process", "processes"));
        if let Some(gap) = shared.agents().iter().find_map(|agent| agent.processes.gap.as_ref()) {
            let text = format!(" The list may be incomplete: {gap}");
            canvas.text(take_bottom(&mut area, 1), text, Tone::of_gap(gap.kind));
        }
        let Some(&selected) = rows.get(self.table.cursor) else {
            return self.filter.draw_empty(canvas, area, "No process is seen on a GPU.");
        };
        if !shared.is_maximised {
            let reserved = match area.height {
                ..10 => 0,
                10..30 => DETAILS_HEIGHT + 1,
                _ => DETAILS_HEIGHT + MIN_CHART_SIZE.height + 4,
            };
            let height = table_height(rows.len()).min(area.height - reserved);
            self.draw_table(canvas, take_top(&mut area, height), &rows);
            take_top(&mut area, 1);
        }
        draw_details(canvas, take_top(&mut area, DETAILS_HEIGHT), selected);
        if area.height >= 5 {
            draw_charts(canvas, area, selected, self.sort.key);
        }
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = self.rows(shared);
        match action {
            _ if let Some(row) = self.table.act(action, &rows) => {
                self.chosen = Some(row.key());
                shared.chosen_agent = Some(row.agent);
            }
            Action::Open => shared.is_maximised = !shared.is_maximised,
            _ => self.sort.act(action, &self.fields),
        }
    }

    fn hints(&self) -> &'static [Hint] {
        use Action::{Mine, Search, Signal, Sort};
        &[(Sort, "sort"), (Search, "filter"), (Mine, "mine"), (Signal, "signal")]
    }

    fn filter(&mut self) -> Option<&mut TextField> {
        Some(&mut self.filter)
    }

    fn selected_process(&mut self, shared: &Shared) -> Option<Arc<ProcessInfo>> {
        Some(self.rows(shared).get(self.table.cursor)?.process.info.clone())
    }
}

impl ProcessesView {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<ProcessRow<'a>> {
        let mut rows = Vec::new();
        for agent in shared.agents() {
            for process in &agent.processes.list {
                let row = ProcessRow { agent: agent.id(), process };
                if shared.is_shown(process) && self.filter.passes(|| row.search_text()) {
                    rows.push(row);
                }
            }
        }
        rows.sort_by(|&a, &b| a.compare(b, self.sort));
        let chosen = rows.iter().position(|row| Some(row.key()) == self.chosen);
        let on_chosen_agent = || rows.iter().position(|row| Some(row.agent) == shared.chosen_agent);
        self.table.cursor = chosen.or_else(on_chosen_agent).unwrap_or(0);
        rows
    }

    fn draw_table(&mut self, canvas: &mut Canvas, area: Rect, rows: &[ProcessRow]) {
        let (fields, columns): (_, Vec<_>) = self.columns(area.width, rows).into_iter().unzip();
        self.fields = fields;
        self.table.draw(canvas, area, &columns, rows, |canvas, row, mut cells| {
            for (field, column) in self.fields.iter().zip(&columns) {
                if let Some(field) = *field {
                    cells.draw(canvas, row.cell(canvas, field, column.width));
                    continue;
                }
                let cell = cells.take();
                if let Some(reading) = row.main_reading(self.sort.key) {
                    canvas.sparkline(cell, row.key(), reading);
                }
            }
        });
    }

    /// Those that have something to show, and that fit `width`.
    fn columns(&self, width: u16, rows: &[ProcessRow]) -> Vec<(Option<Field>, Column)> {
        let mut shown = Vec::new();
        for (field, title) in COLUMNS {
            if let Some(needed) = content_width(field, rows) {
                shown.push((field, title, needed.max(title.len() as u16 + 1)));
            }
        }
        let used = |shown: &[(Field, &str, u16)]| shown.iter().map(|it| it.2 + 1).sum::<u16>();
        let usages = OPTIONAL_USAGES.map(Field::Usage);
        for dropped in usages.into_iter().chain([Field::Job, Field::User]) {
            if used(&shown) + MIN_SPARKLINE_WIDTH + 4 > width && dropped != self.sort.key {
                shown.retain(|&(field, ..)| field != dropped);
            }
        }
        let spare = width.saturating_sub(used(&shown));
        let sparkline = (spare / 4).clamp(MIN_SPARKLINE_WIDTH, MAX_SPARKLINE_WIDTH);

        let mut columns = Vec::new();
        for (field, title, width) in shown {
            let column = match field {
                Field::Pid | Field::Usage(_) => Column::right(title, width),
                Field::Command => {
                    columns.push((None, Column::left("HISTORY", sparkline).indented(2)));
                    Column::left(title, u16::MAX)
                }
                _ => Column::left(title, width),
            };
            columns.push((Some(field), column.indented(1).sortable(field, self.sort)));
        }
        columns
    }
}

/// `None` if no row has a value for the field.
fn content_width(field: Field, rows: &[ProcessRow]) -> Option<u16> {
    match field {
        Field::Command => Some(MIN_COMMAND_WIDTH),
        Field::Usage(usage) => {
            let mut readings = rows.iter().filter_map(|row| row.reading(usage));
            let reading = readings.find(|reading| reading.value.is_ok())?;
            Some(if matches!(reading.metric.unit, Unit::Bytes | Unit::BytesPerSecond) {
                9
            } else {
                5
            })
        }
        _ => {
            let lengths = rows.iter().filter_map(|row| Some(row.text(field)?.chars().count()));
            Some(lengths.max()?.min(12) as u16)
        }
    }
}

fn draw_details(canvas: &mut Canvas, mut area: Rect, row: ProcessRow) {
    let info = &row.process.info;
    let mut title = vec![canvas.bold(format!(" {} on {}", info.title(), row.agent), Tone::Accent)];
    title.extend(process_labels(info).map(|label| canvas.span(format!("  {label}"), Tone::Muted)));
    canvas.line(take_top(&mut area, 1), title);
    let command = row.text(Field::Command).unwrap_or(UNKNOWN_COMMAND.into());
    canvas.text(take_top(&mut area, 1), format!(" {command}"), Tone::Text);
    if let Some(summary) = host_summary(row.process) {
        canvas.text(take_top(&mut area, 1), format!(" {summary}"), Tone::Muted);
    }
    if let Some(gap) = row.process.readings.iter().rev().find_map(describe_gap) {
        canvas.text(area, format!(" {gap}"), Tone::Muted);
    }
}

/// What the table has no column for.
fn host_summary(process: &Process) -> Option<String> {
    let part = |usage, before: &str, after: &str| {
        Some(format!("{before}{:.0}{after}", process.value(usage)?))
    };
    let parts = [
        part(Usage::BusiestThread, "busiest thread ", "%"),
        part(Usage::BusiestWorker, "worker ", "%"),
        part(Usage::CpuWait, "run queue ", "%"),
        part(Usage::AllowedCores, "", " cores"),
        process.value(Usage::Quota).map(|cores| format!("quota {cores:.1}")),
        part(Usage::Throttled, "throttled ", "%"),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

fn draw_charts(canvas: &mut Canvas, mut area: Rect, row: ProcessRow, sorted_by: Field) {
    let main = row.main_reading(sorted_by);
    let others = row.process.readings.iter().filter(|&it| it.value.is_ok() && Some(it) != main);
    let charts = Vec::from_iter(main.into_iter().chain(others).map(|it| Chart::new(row.key(), it)));
    let columns = usize::from(area.width / MIN_CHART_SIZE.width).clamp(1, 3);
    let max_bands = usize::from(area.height / MIN_CHART_SIZE.height).max(1);
    let bands = charts.chunks(columns).take(max_bands);
    let height = area.height / bands.len().max(1) as u16;
    for charts in bands {
        chart::draw_row(canvas, take_top(&mut area, height), charts);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    #[default]
    Agent,
    Pid,
    User,
    /// The Slurm job, or else the pod or the container.
    Job,
    Usage(Usage),
    Command,
}

impl SortKey for Field {
    fn starts_ascending(self) -> bool {
        !matches!(self, Self::Usage(_))
    }
}

#[derive(Clone, Copy)]
struct ProcessRow<'a> {
    agent: AgentId,
    process: &'a Process,
}

impl<'a> ProcessRow<'a> {
    fn key(self) -> SeriesOwner {
        SeriesOwner(self.agent, Some(self.process.info.pid))
    }

    fn reading(self, usage: Usage) -> Option<&'a Reading> {
        self.process.reading(usage.name())
    }

    /// The one that the table is sorted by, or else the best sign of the process's work.
    fn main_reading(self, sorted_by: Field) -> Option<&'a Reading> {
        if let Field::Usage(usage) = sorted_by {
            return self.reading(usage);
        }
        let usages = [Usage::Occupancy, Usage::Graphics, Usage::Compute, Usage::Vram];
        usages.into_iter().filter_map(|usage| self.reading(usage)).find(|it| it.value.is_ok())
    }

    /// `None` for a usage, and for what is not known.
    fn text(self, field: Field) -> Option<String> {
        let info = &self.process.info;
        let short = |kind, id: &Option<String>| Some(format!("{kind}:{:.8}", id.as_ref()?));
        match field {
            Field::Agent => Some(self.agent.to_string()),
            Field::Pid => Some(info.pid.to_string()),
            Field::User => info.owner(),
            Field::Job => {
                let pod_name = info.pod_name.as_ref().map(|pod| pod.name.clone());
                info.job
                    .clone()
                    .or(pod_name)
                    .or(short("pod", &info.pod))
                    .or(short("ctr", &info.container))
            }
            Field::Command => info.command.clone().or(info.name.clone()),
            Field::Usage(_) => None,
        }
    }

    fn cell(self, canvas: &Canvas, field: Field, width: u16) -> Span<'static> {
        match (field, self.text(field)) {
            (Field::Usage(usage), _) if let Some(reading) = self.reading(usage) => {
                match &reading.value {
                    Ok(value) => canvas.span(quantity(*value, reading.metric.unit), Tone::Text),
                    Err(gap) => canvas.span(gap_word(gap.kind, width), Tone::Muted),
                }
            }
            (Field::Agent, Some(text)) => canvas.bold(text, Tone::Text),
            (Field::Command, Some(text)) => canvas.span(text, Tone::Text),
            (Field::Command, None) => canvas.span(UNKNOWN_COMMAND, Tone::Muted),
            (_, text) => canvas.span(text.unwrap_or_default(), Tone::Muted),
        }
    }

    fn compare(self, other: Self, sort: Sort<Field>) -> Ordering {
        match sort.key {
            Field::Agent => sort.compare(Some(self.agent), Some(other.agent), Ord::cmp),
            Field::Pid => sort.compare(self.key().1, other.key().1, Ord::cmp),
            Field::Usage(usage) => {
                let amount = |row: Self| row.reading(usage)?.measured().filter(|it| !it.is_nan());
                sort.compare(amount(self), amount(other), f64::total_cmp)
            }
            field => sort.compare(self.text(field), other.text(field), Ord::cmp),
        }
    }

    fn search_text(self) -> String {
        let ProcessInfo { name, command, job, container, pod, .. } = &*self.process.info;
        let columns = [Field::Agent, Field::Pid, Field::User].map(|field| self.text(field));
        let pod_title = self.process.info.pod_title();
        let words =
            columns.iter().chain([name, command, job, container, pod, &pod_title]).flatten();
        Vec::from_iter(words.map(String::as_str)).join(" ")
    }
}
