//! A writer on a thread of its own, so that a slow disk holds up nothing.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};

use super::Writer;
use super::writer::FLUSH_DELAY;
use crate::error::Failure;
use crate::model::Frame;

/// Frames that may wait for the disk before newer ones are dropped.
const BACKLOG: usize = 256;

/// Dropping it ends the recording.
pub struct Recorder {
    frames: SyncSender<Arc<Frame>>,
    pub dropped: usize,
}

impl Recorder {
    /// Also gives the work, which the caller runs on another thread. It writes `past` first.
    pub fn new<P: Iterator<Item = Frame>>(
        past: P,
    ) -> (Self, impl FnOnce(Writer) -> Result<(), Failure> + use<P>) {
        let (frames, queue) = mpsc::sync_channel(BACKLOG);
        (Self { frames, dropped: 0 }, move |writer| write(writer, past, &queue))
    }

    /// Returns whether the work is still going on.
    pub fn offer(&mut self, frame: Arc<Frame>) -> bool {
        let outcome = self.frames.try_send(frame);
        self.dropped += usize::from(matches!(outcome, Err(TrySendError::Full(_))));
        !matches!(outcome, Err(TrySendError::Disconnected(_)))
    }
}

fn write(
    mut writer: Writer,
    mut past: impl Iterator<Item = Frame>,
    queue: &Receiver<Arc<Frame>>,
) -> Result<(), Failure> {
    past.try_for_each(|frame| writer.push(&Arc::new(frame)))?;
    loop {
        match queue.recv_timeout(FLUSH_DELAY) {
            Ok(frame) => writer.push(&frame)?,
            Err(RecvTimeoutError::Timeout) => writer.flush()?,
            Err(RecvTimeoutError::Disconnected) => return writer.finish(),
        }
    }
}
