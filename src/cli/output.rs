//! `--format` and `--output`: which formats each command has, and where they go.

use std::path::PathBuf;
use std::process::ExitCode;

use super::encoder::FrameEncoder;
use super::status_of_check;
use crate::formats::prometheus::MetricNames;
use crate::formats::{Checklist, Format};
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

/// What a command prints. Each has JSON and text, and most have more.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Frames,
    Checks,
    Findings,
    Report,
    Table,
}

impl Output {
    pub fn is_requested(&self) -> bool {
        self.format.is_some() || self.path.is_some()
    }

    pub fn format(&self, content: Content, default: Format) -> Result<Format, Error> {
        let problem = match self.format.unwrap_or(default) {
            Format::Junit if !matches!(content, Content::Checks | Content::Report) => {
                "--format junit is only for stat, report, selftest and doctor"
            }
            Format::Markdown | Format::Html if content != Content::Report => {
                "--format markdown and html are only for report"
            }
            Format::Csv if content == Content::Report => "a report has no CSV; `export` gives that",
            Format::Prometheus | Format::Perfetto if content != Content::Frames => {
                "--format prometheus and perfetto are only for snapshot, stream, record and export"
            }
            Format::Compact | Format::WideCsv if content != Content::Frames => {
                "--format compact and wide-csv are only for snapshot, stream, record and export"
            }
            Format::Folded if !matches!(content, Content::Frames | Content::Findings) => {
                "--format folded is only for why, snapshot, stream, record and export"
            }
            Format::Prometheus | Format::Perfetto if self.is_remote => {
                "--format prometheus and perfetto take the frames of one machine"
            }
            format => return Ok(format),
        };
        Err(Error::usage(problem))
    }

    pub fn frame_encoder(&self, default: Format) -> Result<FrameEncoder, Error> {
        Ok(FrameEncoder::new(
            self.format(Content::Frames, default)?,
            self.metric_names,
            self.is_remote,
        ))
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
            self.encoder.restart();
        }
        self.output.append(&self.encoder.encode(frame))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.output.append(&self.encoder.finish())
    }
}
