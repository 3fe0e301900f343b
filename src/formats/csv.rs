//! The CSV format: one row for each value, so that the columns never change.

use std::borrow::Cow;

use super::Listing;
use crate::model::display::{printable, timestamp};
use crate::model::{
    AgentFrame, AgentId, Dimension, Frame, GapKind, Instance, Process, ProcessInfo, Reading, Unit,
};

const LISTING_COLUMNS: [&str; 8] =
    ["agent", "simulated", "name", "unit", "block", "description", "expression", "instance_count"];

/// CSV text in memory. Every cell is made safe to open in a spreadsheet or to print.
pub struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    pub fn new() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) {
        for cell in cells {
            self.0.write_field(sanitized(cell).as_bytes()).expect("writing to memory succeeds");
        }
        self.0.write_record(None::<&[u8]>).expect("rows are equally long");
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("writing to memory succeeds")
    }
}

/// Keeps a spreadsheet from running text as a formula, and replaces control characters.
fn sanitized(cell: &str) -> Cow<'_, str> {
    let is_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{}", printable(cell)).into() } else { printable(cell) }
}

/// An empty cell for `None`.
pub fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The cells that differ between the rows of one frame.
#[derive(Clone, Copy, Default)]
struct Row<'a> {
    time: &'a str,
    agent: Option<&'a AgentFrame>,
    process: Option<&'a ProcessInfo>,
    metric: &'a str,
    instance: &'a str,
    value: Option<f64>,
    unit: &'a str,
    coverage: Option<f64>,
    gap: Option<GapKind>,
    detail: &'a str,
    peer: Option<AgentId>,
}

pub fn frame(frame: &Frame, with_header: bool) -> Vec<u8> {
    let mut sheet = Sheet::new();
    if with_header {
        sheet.row(columns(frame, Row::default()).map(|(name, _)| name));
    }
    let time = timestamp(frame.time);
    for agent in &frame.agents {
        let row = Row { time: &time, agent: Some(agent), ..Row::default() };
        for reading in &agent.readings {
            add_reading(&mut sheet, frame, Row { metric: &reading.metric.name, ..row }, reading);
        }
        for finding in agent.findings() {
            let process = finding.pid.map(ProcessInfo::unknown);
            let row = Row {
                process: process.as_ref(),
                metric: &format!("finding.{}", finding.kind.name()),
                value: finding.lost.map(|share| (1e3 * share).round() / 10.0),
                gap: finding.lost.is_none().then_some(GapKind::Unsupported),
                unit: Unit::Percent.name(),
                detail: &Vec::from_iter(finding.sentences()).join(" "),
                ..row
            };
            add_row(&mut sheet, frame, row);
        }
        for Process { info, readings } in &agent.processes.list {
            for reading in readings {
                // Without the prefix, a sum over the rows of `vram.used` would count it twice.
                let metric = &format!("process.{}", reading.metric.name);
                add_reading(&mut sheet, frame, Row { process: Some(info), metric, ..row }, reading);
            }
        }
    }
    for event in &frame.events {
        let process = event.pid.map(ProcessInfo::unknown);
        let row = Row {
            time: &timestamp(event.time),
            agent: event.agent.and_then(|id| frame.agent(id)),
            process: process.as_ref(),
            metric: &format!("event.{}", event.kind.name()),
            value: Some(event.count as f64),
            unit: Unit::Count.name(),
            detail: &event.message,
            ..Row::default()
        };
        add_row(&mut sheet, frame, row);
    }
    sheet.finish()
}

/// Adds a row for the whole reading, and then one for each instance.
fn add_reading(sheet: &mut Sheet, frame: &Frame, row: Row, reading: &Reading) {
    let row = Row { unit: reading.metric.unit.name(), coverage: reading.coverage, ..row };
    let gap = reading.value.as_ref().err();
    let estimate = reading.assumes().map(|what| format!("an estimate: assumes that {what}").into());
    let detail = &gap.and_then(|gap| gap.detail()).or(estimate).unwrap_or_default();
    let gap = gap.map(|gap| gap.kind);
    add_row(sheet, frame, Row { value: reading.measured(), gap, detail, ..row });
    for &Instance { at, value } in &reading.instances {
        let instance = &at.to_string();
        let peer = at.index(Dimension::Link).and_then(|port| frame.peer_on(row.agent?, port));
        let peer = peer.map(AgentFrame::id);
        add_row(sheet, frame, Row { instance, value: value.ok(), gap: value.err(), peer, ..row });
    }
}

fn add_row(sheet: &mut Sheet, frame: &Frame, row: Row) {
    sheet.row(columns(frame, row).each_ref().map(|(_, cell)| &**cell));
}

/// The name of each column, and its cell in `row`.
fn columns<'a>(frame: &'a Frame, row: Row<'a>) -> [(&'static str, Cow<'a, str>); 22] {
    let Row { agent, process, .. } = row;
    let verdict = agent.and_then(|agent| agent.verdict.as_ref());
    let outlier = agent.and_then(|agent| agent.outlier.as_ref());
    let text = |text: Option<&'a str>| Cow::from(text.unwrap_or_default());
    [
        ("time", row.time.into()),
        ("host", (*frame.host).into()),
        ("simulated", frame.simulated.to_string().into()),
        ("agent", number(agent.map(AgentFrame::id)).into()),
        ("state", text(agent.map(|agent| agent.state.name()))),
        ("metric", row.metric.into()),
        ("instance", row.instance.into()),
        ("value", number(row.value).into()),
        ("unit", row.unit.into()),
        ("coverage", number(row.coverage).into()),
        ("gap", text(row.gap.map(GapKind::name))),
        ("detail", row.detail.into()),
        ("verdict", text(verdict.map(|verdict| verdict.kind.name()))),
        ("evidence", text(verdict.map(|verdict| &*verdict.evidence))),
        ("odd_metric", text(outlier.map(|outlier| &*outlier.metric))),
        ("peer", number(row.peer).into()),
        ("pid", number(process.map(|process| process.pid)).into()),
        ("process", text(process.and_then(|process| process.name.as_deref()))),
        ("user", text(process.and_then(|process| process.user.as_deref()))),
        ("job", text(process.and_then(|process| process.job.as_deref()))),
        ("container", text(process.and_then(|process| process.container.as_deref()))),
        ("pod", text(process.and_then(|process| process.pod.as_deref()))),
    ]
}

pub fn listing(listing: &Listing) -> Vec<u8> {
    let mut sheet = Sheet::new();
    sheet.row(LISTING_COLUMNS);
    for agent in &listing.agents {
        for metric in &agent.metrics {
            sheet.row([
                agent.id.as_str(),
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
