//! `stream`: a frame for each interval.

use std::ops::ControlFlow;

use super::notes::NoteLogger;
use super::settings::Settings;
use crate::feed::stream::{Limits, Stream};
use crate::model::Error;
use crate::os::signals;

pub fn run(mut settings: Settings, limits: Limits) -> Result<(), Error> {
    let mut printer = settings.output.frame_printer()?;
    let stream = Stream::start(&settings.origin, &mut settings.plan, limits)?;
    if settings.output.path.is_none() {
        signals::on_closed_output(signals::terminate);
    }
    let mut notes = NoteLogger::default();
    stream.for_each(|frame| {
        let frame = settings.mine.apply(frame);
        notes.state_cost_and_gaps(&frame);
        printer.print(&frame).map(ControlFlow::Continue)
    })?;
    printer.finish()
}
