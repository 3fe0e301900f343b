use std::sync::mpsc;
use std::time::Duration;

use super::setup::{Setup, state_cost};
use crate::error::Failure;
use crate::export::Format;
use crate::model::Frame;
use crate::sampler::Run;

pub fn run(setup: &mut Setup, window: Duration, default_format: Format) -> Result<(), Failure> {
    let (destination, format) = (setup.destination()?, setup.format(default_format)?);
    let frame = measure(setup, window)?;
    let frame = setup.narrowed(frame);
    state_cost(&frame);
    destination.write(&format.frame(&frame, true))
}

fn measure(setup: &mut Setup, window: Duration) -> Result<Frame, Failure> {
    let mut sampler = setup.open_sampler(window)?;
    if window.is_zero() {
        return Ok(sampler.survey());
    }
    let (sender, frames) = mpsc::channel();
    let _running =
        sampler.start(Run::Measured { windows: Some(1) }, move |f| drop(sender.send(f)))?;
    frames.iter().nth(1).ok_or_else(|| Failure::Other("the sampler stopped unexpectedly".into()))
}
