//! The CSV format: one row for each value, so that the columns never change.

use std::borrow::Cow;

use super::{Listing, timestamp};
use crate::model::{Frame, GapKind};

const FRAME_COLUMNS: [&str; 15] = [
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

/// Keeps a spreadsheet from taking text for a formula.
fn inert(cell: &str) -> Cow<'_, str> {
    let is_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}

pub fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn frame(frame: &Frame, with_header: bool) -> Vec<u8> {
    let mut sheet = Sheet::new();
    if with_header {
        sheet.row(FRAME_COLUMNS);
    }
    let (time, simulated) = (timestamp(frame.time), frame.simulated.to_string());
    for agent in &frame.agents {
        let (id, state) = (agent.id().to_string(), agent.state.name());
        let (verdict, evidence) =
            agent.verdict.as_ref().map_or(("", ""), |v| (v.kind.name(), &v.evidence));
        let odd_metric = agent.oddity.as_ref().map_or("", |odd| odd.metric);
        for reading in &agent.readings {
            let (metric, coverage) = (&reading.metric, number(reading.coverage));
            let mut row = |instance: &str, value: Result<f64, GapKind>, detail: &str| {
                let (gap, value) = (value.err().map_or("", GapKind::name), number(value.ok()));
                let (host, name, unit) = (&frame.host, &metric.name, metric.unit.name());
                sheet.row([
                    &time, host, &simulated, &id, state, name, instance, &value, unit, &coverage,
                    gap, detail, verdict, evidence, odd_metric,
                ]);
            };
            match &reading.value {
                Ok(value) => row("", Ok(*value), ""),
                Err(gap) => row("", Err(gap.kind), gap.detail.as_deref().unwrap_or_default()),
            }
            for instance in &reading.instances {
                row(&instance.at.to_string(), instance.value, "");
            }
        }
    }
    sheet.finish()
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
