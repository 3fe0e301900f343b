//! Python stacks as JSON.

use serde::Serialize;

use super::{GapJson, Number};
use crate::model::{CodeLine, Place, ProcessStacks, Sample};

#[derive(Serialize)]
struct LineJson<'a> {
    function: &'a str,
    file: &'a str,
    line: Option<u32>,
    library: bool,
}

impl<'a> From<&'a CodeLine> for LineJson<'a> {
    fn from(CodeLine { function, file, line, is_library }: &'a CodeLine) -> Self {
        Self { function, file, line: (*line > 0).then_some(*line), library: *is_library }
    }
}

#[derive(Serialize)]
pub struct PlaceJson<'a> {
    #[serde(flatten)]
    line: LineJson<'a>,
    share: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<LineJson<'a>>,
}

impl<'a> From<&'a Place> for PlaceJson<'a> {
    fn from(place: &'a Place) -> Self {
        let calls = place.callee().map(Into::into);
        Self { line: place.line().into(), share: Number(place.share), calls }
    }
}

#[derive(Serialize)]
pub struct StacksJson<'a> {
    pid: u32,
    rank: Option<u32>,
    samples: Vec<SampleJson<'a>>,
    #[serde(flatten)]
    gap: Option<GapJson<'a>>,
}

#[derive(Serialize)]
struct SampleJson<'a> {
    thread: &'static str,
    running: bool,
    seconds: Number,
    /// Outermost first.
    stack: Vec<LineJson<'a>>,
}

impl<'a> From<&'a ProcessStacks> for StacksJson<'a> {
    fn from(ProcessStacks { pid, rank, samples, gap }: &'a ProcessStacks) -> Self {
        let sample = |(sample, seconds): &'a (Sample, f64)| SampleJson {
            thread: sample.role.name(),
            running: sample.is_running,
            // As precise as a recording keeps it.
            seconds: Number((seconds * 1e6).round() / 1e6),
            stack: sample.stack.outermost_first().into_iter().map(|it| (&**it).into()).collect(),
        };
        let samples = samples.iter().map(sample).collect();
        Self {
            pid: *pid,
            rank: rank.map(|rank| rank.number),
            samples,
            gap: gap.as_ref().map(Into::into),
        }
    }
}
