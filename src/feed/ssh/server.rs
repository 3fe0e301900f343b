//! The far end: samples as it is asked, for as long as the client is heard.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use super::wire;
use super::wire::{HEARTBEAT, Request};
use crate::feed::Relay;
use crate::formats::recording::codec::{Encoder, unpack};
use crate::model::Failure;
use crate::model::display::check_interval;
use crate::os::signals;
use crate::sampler::Run;

const HEARTBEATS_MISSED: u32 = 6;
/// Frames that may wait for a slow link before newer ones are dropped.
const BACKLOG: usize = 16;

pub fn serve() -> Result<(), Failure> {
    let failure = |error| Failure::io("serve a remote view", &error);
    io::stdout().write_all(wire::greeting().as_bytes()).map_err(failure)?;
    let (sender, requests) = mpsc::sync_channel(BACKLOG);
    let (for_signals, for_output) = (sender.clone(), sender.clone());
    signals::on_termination(move || drop(for_signals.send(None)))?;
    thread::Builder::new().spawn(move || listen(&sender)).map_err(failure)?;
    let mut requests =
        std::iter::from_fn(|| requests.recv_timeout(HEARTBEAT * HEARTBEATS_MISSED).ok()?);
    let Some(Request::Begin(mut plan)) = requests.next() else {
        return Err(Failure::Usage("this command is for `rocount-top --host`".into()));
    };
    check_interval(plan.interval).map_err(Failure::Usage)?;

    let (frames, outbox) = mpsc::sync_channel(BACKLOG);
    let write = move || {
        let mut encoder = Encoder::with_catalogues();
        let _ = outbox.iter().try_for_each(|frame| {
            let mut record = Vec::new();
            encoder.encode(&Arc::new(frame), &mut record);
            wire::send(io::stdout().lock(), &record)
        });
        drop(for_output.send(None));
    };
    thread::Builder::new().spawn(write).map_err(failure)?;
    let mut relay = Relay::default();
    let running = plan.open_sampler()?.start(Run::Measured { windows: None }, move |frame| {
        relay.pass(frame, |frame| frames.try_send(frame).is_ok())
    })?;
    for request in requests {
        match request {
            Request::Select(selection) => running.select(selection),
            Request::SetInterval(interval) => {
                running.set_interval(check_interval(interval).map_err(Failure::Usage)?)
            }
            Request::Begin(_) | Request::Heartbeat => {}
        }
    }
    Ok(())
}

fn listen(requests: &SyncSender<Option<Request>>) {
    let next = || unpack(&mut &wire::receive(io::stdin().lock()).ok()?[..]).ok();
    std::iter::from_fn(next)
        .map(Some)
        .chain([None])
        .for_each(|request| drop(requests.send(request)));
}
