//! CSV with a row for each agent, and a column for each metric. A gap is an empty cell.

use std::collections::HashSet;

use super::csv::Sheet;
use crate::model::display::timestamp;
use crate::model::{AgentFrame, Frame};
use crate::os::stderr::warn;

const COLUMNS: [&str; 8] =
    ["time", "host", "simulated", "agent", "state", "verdict", "finding", "lost"];

#[derive(Default)]
pub struct WideCsv {
    metrics: Vec<String>,
    seen: HashSet<String>,
    has_header: bool,
}

impl WideCsv {
    /// Gives the metrics of `frame` their columns, unless the header is written already.
    pub fn add_columns(&mut self, frame: &Frame) {
        for reading in frame.agents.iter().flat_map(|agent| &agent.readings) {
            let name = &reading.metric.name;
            if self.seen.contains(name) {
                continue;
            }
            self.seen.insert(name.clone());
            if self.has_header {
                warn(&format!("{name} came too late to get a column; --format csv has it"));
            } else {
                self.metrics.push(name.clone());
            }
        }
    }

    pub fn frame(&mut self, frame: &Frame) -> Vec<u8> {
        self.add_columns(frame);
        let mut sheet = Sheet::new();
        if !self.has_header && !frame.agents.is_empty() {
            self.has_header = true;
            sheet.row(COLUMNS.into_iter().chain(self.metrics.iter().map(String::as_str)));
        }
        for agent in &frame.agents {
            let values = self.metrics.iter().map(|name| number(agent.value(name)));
            let cells = Vec::from_iter(first_cells(frame, agent).into_iter().chain(values));
            sheet.row(cells.iter().map(String::as_str));
        }
        sheet.finish()
    }
}

fn first_cells(frame: &Frame, agent: &AgentFrame) -> [String; COLUMNS.len()] {
    let finding = agent.findings().first();
    [
        timestamp(frame.time),
        frame.host.to_string(),
        frame.simulated.to_string(),
        agent.id().to_string(),
        agent.state.name().into(),
        agent.verdict.as_ref().map_or("", |verdict| verdict.kind.name()).into(),
        finding.map_or("", |finding| finding.kind.name()).into(),
        number(finding.and_then(|finding| finding.lost)),
    ]
}

fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
