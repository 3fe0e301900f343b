//! Encodes a sequence of frames. Some formats depend on the frames before.

use std::collections::HashMap;
use std::sync::Arc;

use crate::analysis::RunningTotals;
use crate::formats::folded::Folded;
use crate::formats::prometheus::{MetricNames, exposition};
use crate::formats::trace::Trace;
use crate::formats::wide_csv::WideCsv;
use crate::formats::{Format, compact, csv, json, text};
use crate::model::Frame;
use crate::os::stderr::warn;

pub struct FrameEncoder {
    format: Format,
    metric_names: MetricNames,
    /// The frames may be of several hosts.
    names_host: bool,
    is_first: bool,
    /// By host.
    totals: HashMap<Arc<str>, RunningTotals>,
    trace: Trace,
    wide: WideCsv,
    folded: Folded,
}

impl FrameEncoder {
    pub fn new(format: Format, metric_names: MetricNames, names_host: bool) -> Self {
        Self {
            format,
            metric_names,
            names_host,
            is_first: true,
            totals: HashMap::new(),
            trace: Trace::default(),
            wide: WideCsv::default(),
            folded: Folded::default(),
        }
    }

    /// For output that begins anew. Folded stacks are all written at the end, so they are kept.
    pub fn restart(&mut self) {
        let folded = std::mem::take(&mut self.folded);
        *self = Self { folded, ..Self::new(self.format, self.metric_names, self.names_host) };
    }

    /// Where all frames are known beforehand, a header can cover them all.
    pub fn preview(&mut self, frames: impl Iterator<Item = Frame>) {
        if self.format == Format::WideCsv {
            frames.for_each(|frame| self.wide.add_columns(&frame));
        }
    }

    pub fn encode(&mut self, frame: &Frame) -> Vec<u8> {
        let is_first = std::mem::replace(&mut self.is_first, false);
        match self.format {
            Format::Json => json::frame(frame),
            Format::Csv => csv::frame(frame, is_first),
            Format::WideCsv => self.wide.frame(frame),
            Format::Text | Format::Junit | Format::Markdown | Format::Html => {
                text::frame(frame, is_first).into_bytes()
            }
            Format::Compact => compact::frame(frame, self.names_host).into_bytes(),
            Format::Perfetto => self.trace.frame(frame),
            Format::Folded => {
                self.folded.add(frame, self.names_host);
                Vec::new()
            }
            Format::Prometheus => {
                let totals = self.totals.entry(frame.host.clone()).or_default();
                totals.add(frame);
                (exposition(frame, Some(totals), self.metric_names) + "# EOF\n").into_bytes()
            }
        }
    }

    /// What comes after the last frame.
    pub fn finish(&mut self) -> Vec<u8> {
        match self.format {
            Format::Perfetto if !self.is_first => self.trace.finish(),
            Format::Folded if self.folded.is_empty() => {
                warn("there are no stacks; they take --stacks, and a Python process on a GPU");
                Vec::new()
            }
            Format::Folded => self.folded.finish(),
            _ => Vec::new(),
        }
    }

    /// One frame for each host. It has no totals, since each snapshot would restart them.
    pub fn snapshot(mut self, frames: &[Frame]) -> Vec<u8> {
        self.preview(frames.iter().cloned());
        let mut bytes = Vec::new();
        for frame in frames {
            bytes.extend(match self.format {
                Format::Prometheus => exposition(frame, None, self.metric_names).into_bytes(),
                _ => self.encode(frame),
            });
        }
        bytes.extend(self.finish());
        bytes
    }
}
