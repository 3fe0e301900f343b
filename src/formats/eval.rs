//! The output of `eval`: the readings of one kernel dispatch at a time.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use serde::Serialize;

use super::json::{self, Number};
use super::{Format, csv, text};
use crate::model::{Gap, Metric, Reading};

const COLUMNS: [&str; 7] = ["dispatch", "kernel", "agent", "metric", "value", "unit", "gap"];

/// What comes before a dispatch's metrics.
#[derive(Serialize)]
pub struct DispatchRecord<'a> {
    pub dispatch: &'a str,
    pub kernel: &'a str,
    pub agent: &'a str,
    pub seconds: Option<Number>,
    /// Why the file's timestamps give no `seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_detail: Option<Cow<'a, str>>,
}

/// Most of the output is names and gaps that the dispatch before had too, so their text is kept.
pub struct DispatchEncoder {
    format: Format,
    is_first: bool,
    /// One for each place in the list of readings.
    fields: Vec<Field>,
}

struct Field {
    metric: Arc<Metric>,
    /// The metric's name, quoted as the format needs.
    name: Vec<u8>,
    /// The last gap in this place, and its reading as JSON.
    gap: Option<(Gap, Vec<u8>)>,
}

impl DispatchEncoder {
    pub fn new(format: Format) -> Self {
        Self { format, is_first: true, fields: Vec::new() }
    }

    /// Appends to `out`.
    pub fn encode(&mut self, record: &DispatchRecord, readings: &[Reading], out: &mut Vec<u8>) {
        match self.format {
            Format::Json => self.json(record, readings, out),
            Format::Csv => self.csv(record, readings, out),
            _ => {
                let mut lines = vec![format!("dispatch {}  {}", record.dispatch, record.kernel)];
                lines.extend(text::readings(readings));
                out.extend_from_slice(text::joined(&lines).as_bytes());
            }
        }
        self.is_first = false;
    }

    fn update_fields(&mut self, readings: &[Reading], quoted: fn(&str) -> Vec<u8>) {
        for (at, Reading { metric, .. }) in readings.iter().enumerate() {
            let new = || Field { metric: metric.clone(), name: quoted(&metric.name), gap: None };
            match self.fields.get_mut(at) {
                Some(field) if Arc::ptr_eq(&field.metric, metric) => {}
                Some(field) => *field = new(),
                None => self.fields.push(new()),
            }
        }
    }

    fn json(&mut self, record: &DispatchRecord, readings: &[Reading], out: &mut Vec<u8>) {
        self.update_fields(readings, |name| to_json(&name));
        append_json(record, out);
        // The metrics go inside the record's closing brace.
        out.pop();
        out.extend_from_slice(br#","metrics":{"#);
        for (at, (reading, field)) in readings.iter().zip(&mut self.fields).enumerate() {
            if at > 0 {
                out.push(b',');
            }
            out.extend_from_slice(&field.name);
            out.push(b':');
            match &reading.value {
                Err(gap) if reading.instances.is_empty() => {
                    field.gap.take_if(|(last, _)| last != gap);
                    let new = || (gap.clone(), to_json(&json::reading(reading)));
                    out.extend_from_slice(&field.gap.get_or_insert_with(new).1);
                }
                _ => append_json(&json::reading(reading), out),
            }
        }
        out.extend_from_slice(b"}}\n");
    }

    fn csv(&mut self, record: &DispatchRecord, readings: &[Reading], out: &mut Vec<u8>) {
        self.update_fields(readings, |name| first_cells(&[name]));
        if self.is_first {
            out.extend_from_slice(COLUMNS.join(",").as_bytes());
            out.push(b'\n');
        }
        let start = first_cells(&[record.dispatch, record.kernel, record.agent]);
        for (Reading { metric, value, .. }, field) in readings.iter().zip(&self.fields) {
            out.extend_from_slice(&start);
            out.extend_from_slice(&field.name);
            // Numbers, units and kinds of gap need no quotes.
            if let Ok(value) = value {
                write!(out, "{value}").expect("writing to memory succeeds");
            }
            let gap = value.as_ref().err().map_or("", |gap| gap.kind.name());
            for text in [",", metric.unit.name(), ",", gap, "\n"] {
                out.extend_from_slice(text.as_bytes());
            }
        }
    }
}

fn append_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("every key is a string");
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key is a string")
}

/// The start of a CSV row, up to and with the comma after `cells`.
fn first_cells(cells: &[&str]) -> Vec<u8> {
    let mut sheet = csv::Sheet::new();
    sheet.row(cells.iter().copied().chain([""]));
    let mut row = sheet.finish();
    row.pop();
    row
}
