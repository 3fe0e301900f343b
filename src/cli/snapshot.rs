use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use super::setup::{Setup, state_cost};
use super::start_feed;
use crate::feed::Update;
use crate::formats::Format;
use crate::model::display::{SHORTEST_INTERVAL, counted};
use crate::model::{Failure, Frame};
use crate::os::stderr::warn;
use crate::sampler::Run;

pub fn run(setup: &mut Setup, window: Duration, default_format: Format) -> Result<(), Failure> {
    let (destination, format) = (setup.destination()?, setup.frame_format(default_format)?);
    let (frames, lost) = measure(setup, window)?;
    frames.first().into_iter().for_each(state_cost);
    destination
        .write(&format.moment(&Vec::from_iter(frames.into_iter().map(setup.narrowing()))))?;
    if lost == 0 {
        Ok(())
    } else {
        Err(Failure::Other(format!("{} could not be reached", counted(lost, "host", "hosts"))))
    }
}

/// A frame for each host, and how many of those hosts are lost.
fn measure(setup: &mut Setup, window: Duration) -> Result<(Vec<Frame>, usize), Failure> {
    if window.is_zero() && !setup.options.is_remote() {
        return Ok((vec![setup.plan.open_sampler()?.survey()], 0));
    }
    setup.plan.interval =
        if setup.options.is_remote() { window.max(SHORTEST_INTERVAL) } else { window };
    let (sender, updates) = mpsc::sync_channel(2);
    let (_feed, origin) =
        start_feed::start(setup, Run::Measured { windows: Some(1) }, sender, |update| update)?;
    let (mut frames, mut lost) = (BTreeMap::new(), 0);

    while frames.len() < origin.most_hosts() {
        match updates
            .recv()
            .map_err(|_| Failure::Other("the sampler stopped unexpectedly".into()))?
        {
            Update::Frame(frame) if frame.window.is_zero() && !window.is_zero() => {}
            Update::Frame(frame) => drop(frames.entry(frame.host.clone()).or_insert(frame)),
            Update::Lost(frame, cause) if !frames.contains_key(&frame.host) => {
                warn(&format!("{}: {cause}", frame.host));
                lost += 1;
                frames.insert(frame.host.clone(), frame);
            }
            Update::Round(Some(complaint)) => return Err(Failure::Other(complaint)),
            Update::Round(None) => break,
            _ => {}
        }
    }
    Ok((frames.into_values().collect(), lost))
}
