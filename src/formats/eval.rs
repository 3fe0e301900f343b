//! The output of `eval`: the readings of one kernel dispatch at a time.

use std::borrow::Cow;

use serde::Serialize;

use super::json::{self, Number, Readings};
use super::{Format, csv, text};
use crate::model::Reading;

const COLUMNS: [&str; 7] = ["dispatch", "kernel", "agent", "metric", "value", "unit", "gap"];

#[derive(Serialize)]
pub struct DispatchRecord<'a> {
    pub dispatch: &'a str,
    pub kernel: &'a str,
    pub agent: &'a str,
    pub seconds: Option<Number>,
    /// Why the file's timestamps give no `seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_detail: Option<Cow<'a, str>>,
    pub metrics: Readings<'a>,
}

impl DispatchRecord<'_> {
    pub fn render(&self, format: Format, is_first: bool) -> Vec<u8> {
        match format {
            Format::Json => json::line(self),
            Format::Csv => self.csv(is_first),
            _ => {
                let mut lines = vec![format!("dispatch {}  {}", self.dispatch, self.kernel)];
                lines.extend(text::readings(self.metrics.0));
                text::joined(&lines).into_bytes()
            }
        }
    }

    fn csv(&self, with_header: bool) -> Vec<u8> {
        let mut sheet = csv::Sheet::new();
        if with_header {
            sheet.row(COLUMNS);
        }
        for reading @ Reading { metric, value, .. } in self.metrics.0 {
            let number = csv::number(reading.measured());
            let gap = value.as_ref().err().map_or("", |gap| gap.kind.name());
            sheet.row([
                self.dispatch,
                self.kernel,
                self.agent,
                &metric.name,
                &number,
                metric.unit.name(),
                gap,
            ]);
        }
        sheet.finish()
    }
}
