//! `--format` and `--output`: which formats each command has, and where they go.

use std::path::PathBuf;
use std::process::ExitCode;

use super::status_of_check;
use crate::analysis::RunningTotals;
use crate::formats::prometheus::{MetricNames, exposition};
use crate::formats::trace::Trace;
use crate::formats::{Checklist, Format, csv, json, text};
use crate::model::{Check, Error, Frame};
use crate::os::output::{Appender, Destination, Overwrite};
use crate::os::stderr::warn;

pub struct Output {
    pub format: Option<Format>,
    pub path: Option<PathBuf>,
    pub overwrite: Overwrite,
    pub metric_names: MetricNames,
    /// The frames may be of several hosts.
    pub is_remote: bool,
}

/// What a command prints. Each has JSON, CSV and text, and some have more.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Frames,
    Checks,
    Table,
}

impl Output {
    pub fn is_requested(&self) -> bool {
        self.format.is_some() || self.path.is_some()
    }

    pub fn format(&self, content: Content, default: Format) -> Result<Format, Error> {
        let problem = match self.format.unwrap_or(default) {
            Format::Junit if content != Content::Checks => {
                "--format junit is only for stat, selftest and doctor"
            }
            Format::Prometheus | Format::Perfetto if content != Content::Frames => {
                "--format prometheus and perfetto are only for snapshot, stream, record and export"
            }
            Format::Prometheus | Format::Perfetto if self.is_remote => {
                "--format prometheus and perfetto take the frames of one machine"
            }
            format => return Ok(format),
        };
        Err(Error::usage(problem))
    }

    pub fn frame_encoder(&self, default: Format) -> Result<FrameEncoder, Error> {
        Ok(FrameEncoder::new(self.format(Content::Frames, default)?, self.metric_names))
    }

    pub fn frame_printer(&self) -> Result<FramePrinter, Error> {
        let encoder = self.frame_encoder(Format::Json)?;
        Ok(FramePrinter { encoder, output: self.destination()?.open() })
    }

    pub fn destination(&self) -> Result<Destination, Error> {
        Destination::claim(self.path.as_deref(), self.overwrite)
    }

    /// Fails now on a bad format or file. The function that it returns prints the results.
    pub fn checklist_writer(
        &self,
        suite: &'static str,
    ) -> Result<impl FnOnce(Vec<Check>) -> Result<ExitCode, Error> + use<>, Error> {
        let format = self.format(Content::Checks, Format::Text)?;
        let destination = self.destination()?;
        Ok(move |checks| {
            let checklist = Checklist::new(checks);
            destination.write(&checklist.render(suite, format))?;
            Ok(status_of_check(checklist.passed))
        })
    }
}

/// Prints each frame as it comes.
pub struct FramePrinter {
    encoder: FrameEncoder,
    output: Appender,
}

impl FramePrinter {
    pub fn print(&mut self, frame: &Frame) -> Result<(), Error> {
        if let Some(loss) = self.output.recover()? {
            warn(&loss);
            self.encoder = FrameEncoder::new(self.encoder.format, self.encoder.metric_names);
        }
        self.output.append(&self.encoder.encode(frame))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        match self.output.is_empty() {
            true => Ok(()),
            false => self.output.append(&self.encoder.finish()),
        }
    }
}

/// Encodes a sequence of frames. Some formats depend on the frames before.
pub struct FrameEncoder {
    format: Format,
    metric_names: MetricNames,
    is_first: bool,
    totals: RunningTotals,
    trace: Trace,
}

impl FrameEncoder {
    pub fn new(format: Format, metric_names: MetricNames) -> Self {
        Self {
            format,
            metric_names,
            is_first: true,
            totals: RunningTotals::default(),
            trace: Trace::default(),
        }
    }

    pub fn encode(&mut self, frame: &Frame) -> Vec<u8> {
        let is_first = std::mem::replace(&mut self.is_first, false);
        match self.format {
            Format::Json => json::frame(frame),
            Format::Csv => csv::frame(frame, is_first),
            Format::Text | Format::Junit => text::frame(frame, is_first).into_bytes(),
            Format::Perfetto => self.trace.frame(frame),
            Format::Prometheus => {
                self.totals.add(frame);
                (exposition(frame, Some(&self.totals), self.metric_names) + "# EOF\n").into_bytes()
            }
        }
    }

    /// What comes after the last frame.
    pub fn finish(&mut self) -> Vec<u8> {
        if self.format == Format::Perfetto { self.trace.finish() } else { Vec::new() }
    }

    /// One frame for each host. It has no totals, since each snapshot would restart them.
    pub fn snapshot(mut self, frames: &[Frame]) -> Vec<u8> {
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
