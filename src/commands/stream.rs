use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::TrySendError;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::setup::{Setup, state_cost};
use crate::error::Failure;
use crate::export::Format;
use crate::model::Frame;
use crate::sampler::Run;
use crate::signals;
use crate::text::{counted, warn};

/// Frames that may wait for a slow reader before newer ones are dropped.
const BACKLOG: usize = 128;

pub fn run(
    setup: &mut Setup,
    count: Option<u64>,
    duration: Option<Duration>,
) -> Result<(), Failure> {
    if duration.is_some_and(|duration| duration.is_zero()) {
        return Err(Failure::Usage("--duration must be longer than 0".into()));
    }
    let (destination, format) = (setup.destination()?, setup.format(Format::Json)?);
    let interval = duration.map_or(setup.interval, |duration| duration.min(setup.interval));
    let sampler = setup.open_sampler(interval)?;
    let mut output = destination.open()?;

    let (sender, frames) = mpsc::sync_channel::<Option<Frame>>(BACKLOG);
    let (stop, dropped) = (sender.clone(), Arc::new(AtomicU64::new(0)));
    signals::on_termination(move || drop(stop.send(None)))?;
    let _running = sampler.start(Run::Measured { windows: None }, {
        let dropped = dropped.clone();
        // Events wait for the next frame that is written.
        let mut untold = Vec::new();
        move |mut frame| {
            frame.events.splice(..0, untold.drain(untold.len().saturating_sub(BACKLOG)..));
            if frame.window.is_zero() {
                untold = frame.events;
            } else if let Err(TrySendError::Full(Some(frame))) = sender.try_send(Some(frame)) {
                untold = frame.events;
                dropped.fetch_add(1, Ordering::Relaxed);
            }
        }
    })?;

    let mut elapsed = Duration::ZERO;
    for (frame, written) in frames.iter().map_while(|frame| Some(setup.narrowed(frame?))).zip(1..) {
        if written == 1 {
            state_cost(&frame);
        }
        output.append(&format.frame(&frame, written == 1))?;
        let lost = dropped.swap(0, Ordering::Relaxed);
        if lost > 0 {
            let frames = counted(lost as usize, "frame", "frames");
            warn(&format!("the output is not being read fast enough; dropped {frames}"));
        }
        elapsed += frame.window + interval.mul_f64(lost as f64);
        if count == Some(written) || duration.is_some_and(|duration| elapsed + interval > duration)
        {
            break;
        }
    }
    Ok(())
}
