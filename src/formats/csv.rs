//! The CSV format: one row for each value, so that the columns never change.

use std::borrow::Cow;

use super::Listing;
use crate::model::display::{printable, timestamp};
use crate::model::{
    AgentFrame, Dimension, Frame, GapKind, Instance, Process, ProcessInfo, Reading, Unit,
};

const FRAME_COLUMNS: [&str; 22] = [
    "time",
    "host",
    "simulated",
    "agent",
    "state",
    "metric",
    "instance",
    "value",
    "unit",
    "coverage",
    "gap",
    "detail",
    "verdict",
    "evidence",
    "odd_metric",
    "peer",
    "pid",
    "process",
    "user",
    "job",
    "container",
    "pod",
];
const LISTING_COLUMNS: [&str; 8] =
    ["agent", "simulated", "name", "unit", "block", "description", "expression", "instance_count"];

pub struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    pub fn new() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    pub fn row<const N: usize>(&mut self, cells: [&str; N]) {
        let cells = cells.map(inert);
        self.0
            .write_record(cells.iter().map(|cell| cell.as_bytes()))
            .expect("rows are equally long");
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("writing to memory succeeds")
    }
}

/// Keeps a spreadsheet from taking text for a formula, and a terminal from obeying it.
fn inert(cell: &str) -> Cow<'_, str> {
    let is_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{}", printable(cell)).into() } else { printable(cell) }
}

pub fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The cells that differ between the rows of one frame.
#[derive(Clone, Copy, Default)]
struct Row<'a> {
    time: &'a str,
    agent: Option<&'a AgentFrame>,
    task: Option<&'a ProcessInfo>,
    metric: &'a str,
    instance: &'a str,
    value: Option<f64>,
    unit: &'a str,
    coverage: Option<f64>,
    gap: Option<GapKind>,
    detail: &'a str,
    peer: &'a str,
}

pub fn frame(frame: &Frame, with_header: bool) -> Vec<u8> {
    let mut sheet = Sheet::new();
    if with_header {
        sheet.row(FRAME_COLUMNS);
    }
    let time = timestamp(frame.time);
    for agent in &frame.agents {
        let row = Row { time: &time, agent: Some(agent), ..Row::default() };
        for reading in &agent.readings {
            sheet.reading(frame, Row { metric: &reading.metric.name, ..row }, reading);
        }
        for Process { info: task, readings } in &agent.processes.list {
            for reading in readings {
                // Under the agent's own names, a sum over rows would count the memory twice.
                let metric = &format!("process.{}", reading.metric.name);
                sheet.reading(frame, Row { task: Some(task), metric, ..row }, reading);
            }
        }
    }
    for event in &frame.events {
        let task = event.pid.map(ProcessInfo::unknown);
        let row = Row {
            time: &timestamp(event.time),
            agent: event.agent.and_then(|id| frame.agent(id)),
            task: task.as_ref(),
            metric: &format!("event.{}", event.kind.name()),
            value: Some(event.count as f64),
            unit: Unit::Count.name(),
            detail: &event.message,
            ..Row::default()
        };
        sheet.of_frame(frame, row);
    }
    sheet.finish()
}

impl Sheet {
    fn reading(&mut self, frame: &Frame, row: Row, reading: &Reading) {
        let (row, gap) = (
            Row { unit: reading.metric.unit.name(), coverage: reading.coverage, ..row },
            reading.value.as_ref().err(),
        );
        let detail = &gap.and_then(|gap| gap.detail()).unwrap_or_default();
        self.of_frame(
            frame,
            Row { value: reading.measured(), gap: gap.map(|gap| gap.kind), detail, ..row },
        );
        for &Instance { at, value } in &reading.instances {
            let peer = at.index(Dimension::Link).and_then(|port| frame.peer_on(row.agent?, port));
            let peer = &peer.map(|peer| peer.id().to_string()).unwrap_or_default();
            self.of_frame(
                frame,
                Row { instance: &at.to_string(), value: value.ok(), gap: value.err(), peer, ..row },
            );
        }
    }

    fn of_frame(&mut self, frame: &Frame, row: Row) {
        let (verdict, outlier) = (
            row.agent.and_then(|a| a.verdict.as_ref()),
            row.agent.and_then(|a| a.outlier.as_ref()),
        );
        let of_task = |field: fn(&ProcessInfo) -> &Option<String>| {
            row.task.and_then(|task| field(task).as_deref()).unwrap_or_default()
        };
        self.row([
            row.time,
            &frame.host,
            &frame.simulated.to_string(),
            &row.agent.map(|agent| agent.id().to_string()).unwrap_or_default(),
            row.agent.map_or("", |agent| agent.state.name()),
            row.metric,
            row.instance,
            &number(row.value),
            row.unit,
            &number(row.coverage),
            row.gap.map_or("", GapKind::name),
            row.detail,
            verdict.map_or("", |verdict| verdict.kind.name()),
            verdict.map_or("", |verdict| &verdict.evidence),
            outlier.map_or("", |odd| &odd.metric),
            row.peer,
            &row.task.map(|task| task.pid.to_string()).unwrap_or_default(),
            of_task(|task| &task.name),
            of_task(|task| &task.user),
            of_task(|task| &task.job),
            of_task(|task| &task.container),
            of_task(|task| &task.pod),
        ]);
    }
}

pub fn listing(listing: &Listing) -> Vec<u8> {
    let mut sheet = Sheet::new();
    sheet.row(LISTING_COLUMNS);
    for agent in &listing.agents {
        for metric in &agent.metrics {
            sheet.row([
                &agent.id,
                &listing.simulated.to_string(),
                &metric.name,
                metric.unit.name(),
                &metric.block,
                &metric.description,
                metric.expression.as_deref().unwrap_or_default(),
                &metric.instance_count().to_string(),
            ]);
        }
    }
    sheet.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_a_formula_or_a_new_cell() {
        let mut sheet = Sheet::new();
        sheet.row(["=cmd()", " @x", "-5.5", "a,\"b\""]);
        assert_eq!(sheet.finish(), b"'=cmd(),' @x,-5.5,\"a,\"\"b\"\"\"\n");
    }
}
