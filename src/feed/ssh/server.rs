//! The host's side: it samples as it is asked, for as long as the client sends heartbeats.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use super::protocol::{self, HEARTBEAT};
use super::wire::Request;
use crate::feed::{LocalSampler, Plan, Relay};
use crate::formats::recording::v1::{Encoder, MAX_RECORD_BYTES, unpack};
use crate::model::display::check_interval;
use crate::model::{Error, Frame};
use crate::os::process::raise_file_limit;
use crate::os::{framing, signals};
use crate::sampler::Run;

const MAX_MISSED_HEARTBEATS: u32 = 6;
/// Frames that may wait for a slow link before newer ones are dropped.
const QUEUE_LENGTH: usize = 16;

/// `None` tells the host to stop.
type Inbox = SyncSender<Option<Request>>;

pub fn serve() -> Result<(), Error> {
    raise_file_limit();
    let io_error = |error| Error::io("serve a remote view", error);
    io::stdout().write_all(protocol::greeting().as_bytes()).map_err(io_error)?;
    let (inbox, requests) = mpsc::sync_channel(QUEUE_LENGTH);
    let for_signals = inbox.clone();
    signals::on_termination(move || drop(for_signals.send(None)))?;
    let for_input = inbox.clone();
    thread::Builder::new().spawn(move || read_requests(&for_input)).map_err(io_error)?;
    let next_request = || requests.recv_timeout(HEARTBEAT * MAX_MISSED_HEARTBEATS).ok().flatten();

    let Some(Request::Begin(plan)) = next_request() else {
        return Err(Error::usage("this command is for `rocount-top --host`"));
    };
    let mut plan = Plan::try_from(*plan)?;
    let (outbox, frames) = mpsc::sync_channel(QUEUE_LENGTH);
    thread::Builder::new().spawn(move || write_frames(frames, &inbox)).map_err(io_error)?;
    let mut relay = Relay::default();
    let deliver = move |frame| relay.pass(frame, |frame| outbox.try_send(frame).is_ok());
    let sampler =
        LocalSampler::open(&mut plan, None)?.start(Run::Measured { windows: None }, deliver)?;

    while let Some(request) = next_request() {
        match request {
            Request::Select(selection) => sampler.select(selection.into()),
            Request::SetInterval(interval) => sampler.set_interval(check_interval(interval)?),
            Request::Begin(_) | Request::Heartbeat => {}
        }
    }
    Ok(())
}

fn read_requests(inbox: &Inbox) {
    while let Ok(message) = framing::receive(io::stdin().lock(), MAX_RECORD_BYTES) {
        // An unknown request is from a newer client, which is alive at least.
        let _ = inbox.send(Some(unpack(&mut &message[..]).unwrap_or(Request::Heartbeat)));
    }
    let _ = inbox.send(None);
}

fn write_frames(frames: Receiver<Frame>, inbox: &Inbox) {
    let mut encoder = Encoder::with_catalogues();
    for frame in frames {
        let mut record = Vec::new();
        encoder.encode(&Arc::new(frame), &mut record);
        if framing::send(io::stdout().lock(), &record).is_err() {
            break;
        }
    }
    let _ = inbox.send(None);
}
