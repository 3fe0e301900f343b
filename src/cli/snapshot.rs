//! `snapshot`: one frame of each host.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use super::notes::NoteLogger;
use super::settings::Settings;
use crate::feed::{Update, release_on_suspend};
use crate::formats::Format;
use crate::model::display::{MIN_INTERVAL, pluralize};
use crate::model::{Error, Frame};
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;

const DEFAULT_WINDOW: Duration = Duration::from_millis(100);
/// Finding a process's interpreter takes part of it.
const WINDOW_FOR_STACKS: Duration = Duration::from_secs(1);

pub fn run(
    mut settings: Settings,
    window: Option<Duration>,
    default_format: Format,
) -> Result<(), Error> {
    let wants_stacks = settings.plan.selection.wants_stacks;
    let window = window.unwrap_or(if wants_stacks { WINDOW_FOR_STACKS } else { DEFAULT_WINDOW });
    let destination = settings.output.destination()?;
    let encoder = settings.output.frame_encoder(default_format)?;
    let (frames, lost) = measure(&mut settings, window)?;
    let frames: Vec<_> = frames.into_iter().map(|frame| settings.mine.apply(frame)).collect();
    let mut notes = NoteLogger::default();
    frames.iter().for_each(|frame| notes.state_cost_and_gaps(frame));
    destination.write(&encoder.snapshot(&frames))?;
    match lost {
        0 => Ok(()),
        _ => {
            Err(Error::Other(format!("{} could not be reached", pluralize(lost, "host", "hosts"))))
        }
    }
}

/// A frame for each host, and how many of those hosts are lost.
fn measure(settings: &mut Settings, window: Duration) -> Result<(Vec<Frame>, usize), Error> {
    let is_remote = settings.origin.is_remote();
    if window.is_zero() && !is_remote {
        return Ok((vec![settings.open_sampler()?.survey()?], 0));
    }
    settings.plan.interval = if is_remote { window.max(MIN_INTERVAL) } else { window };
    let (sender, updates) = mpsc::sync_channel(2);
    let run = Run::Measured { windows: Some(1) };
    let deliver = settings.origin.deliver_to(sender, |update| update);
    let feed = settings.origin.start(&mut settings.plan, run, deliver)?;
    let _feed = release_on_suspend(feed, &settings.plan.selection)?;
    if window > DEFAULT_WINDOW && !is_remote && settings.output.path.is_none() {
        signals::on_closed_output(|| std::process::exit(0));
    }

    let mut frames = BTreeMap::new();
    // Those of the first frame, which has no rates and is left out.
    let mut earlier_events = BTreeMap::new();
    let mut lost = 0;
    while Some(frames.len()) != settings.origin.host_count() {
        match updates.recv().map_err(|_| Error::ThreadStopped("sampler"))? {
            Update::Frame(frame) if frame.window.is_zero() && !window.is_zero() => {
                earlier_events.insert(frame.host, frame.events);
            }
            Update::Frame(mut frame) => {
                frame.events.splice(..0, earlier_events.remove(&frame.host).unwrap_or_default());
                frames.entry(frame.host.clone()).or_insert(frame);
            }
            Update::Lost(frame, cause) if !frames.contains_key(&frame.host) => {
                warn(&format!("{}: {cause}", frame.host));
                lost += 1;
                frames.insert(frame.host.clone(), frame);
            }
            Update::Round(Some(error)) => return Err(Error::Other(error)),
            Update::Round(None) => break,
            Update::Warning(text) => warn(&text),
            _ => {}
        }
    }
    Ok((frames.into_values().collect(), lost))
}
