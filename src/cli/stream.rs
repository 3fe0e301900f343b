//! `stream`: a frame for each interval.

use super::notes::NoteLogger;
use super::settings::Settings;
use crate::feed::stream::{Limits, Stream};
use crate::formats::Format;
use crate::model::Error;

pub fn run(mut settings: Settings, limits: Limits) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let mut encoder = settings.output.frame_encoder(Format::Json)?;
    let stream = Stream::start(&settings.origin, &mut settings.plan, limits)?;
    let mut output = destination.open()?;
    let mut notes = NoteLogger::default();
    stream.for_each(|frame| {
        notes.state_cost(&frame);
        output.append(&encoder.encode(&settings.mine.apply(frame)))
    })?;
    output.append(&encoder.finish())
}
