//! Plays a recording.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::history::History;
use super::{Deliver, Order, Update};
use crate::formats::recording::Recording;
use crate::model::{Failure, Frame};

/// Every seek decodes the history anew, so there is a limit to it.
const MOST_HISTORY: usize = 3600;
/// However long a frame took, the next comes after this.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Control {
    /// At this many times the speed of life, or not at all.
    Play(Option<f64>),
    /// By this many frames.
    Step(i64),
    /// To the first frame at or after this time.
    Seek(SystemTime),
}

/// It begins paused, at `from`.
pub fn start(
    recording: Recording,
    from: SystemTime,
    history: usize,
    deliver: Deliver,
) -> Result<Sender<Order>, Failure> {
    let (orders, inbox) = mpsc::channel();
    let play = move || {
        let (capacity, upcoming) = (history.min(MOST_HISTORY), Box::new(std::iter::empty()));
        let mut player = Player {
            recording,
            deliver,
            capacity,
            position: 0,
            shown: None,
            upcoming,
            speed: None,
            due: Instant::now(),
        };
        player.jump(player.number_at(from)).and_then(|()| player.run(&inbox));
    };
    thread::Builder::new()
        .name("replay".into())
        .spawn(play)
        .map_err(|error| Failure::io("start the replay", &error))?;
    Ok(orders)
}

struct Player {
    recording: Recording,
    deliver: Deliver,
    capacity: usize,
    /// The number of the frame on screen, and that frame.
    position: u64,
    shown: Option<Frame>,
    upcoming: Box<dyn Iterator<Item = (u64, Frame)>>,
    speed: Option<f64>,
    due: Instant,
}

/// Its methods return `None` once nobody is watching.
impl Player {
    fn run(&mut self, inbox: &Receiver<Order>) -> Option<()> {
        loop {
            let wait = self
                .speed
                .map_or(Duration::MAX, |_| self.due.saturating_duration_since(Instant::now()));
            match inbox.recv_timeout(wait) {
                Ok(first) => self.obey([first].into_iter().chain(inbox.try_iter()))?,
                Err(RecvTimeoutError::Timeout) => self.advance()?,
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    /// A key that is held down gives many orders, and costs one jump.
    fn obey(&mut self, orders: impl Iterator<Item = Order>) -> Option<()> {
        let mut target = self.position;
        for order in orders {
            match order {
                Order::Replay(Control::Play(speed)) => {
                    (self.speed, self.due) = (speed, Instant::now())
                }
                Order::Replay(Control::Step(by)) => {
                    target = target.saturating_add_signed(by).min(self.last())
                }
                Order::Replay(Control::Seek(time)) => target = self.number_at(time),
                _ => {}
            }
        }
        match target.checked_sub(self.position) {
            Some(0) => Some(()),
            Some(1) => self.advance(),
            _ => self.jump(target),
        }
    }

    fn last(&self) -> u64 {
        self.recording.frame_count().saturating_sub(1)
    }

    fn number_at(&self, time: SystemTime) -> u64 {
        self.recording.frame_at(time).unwrap_or(self.last())
    }

    fn advance(&mut self) -> Option<()> {
        let Some((number, frame)) = self.upcoming.next() else {
            self.speed = None;
            return self.send(Update::End);
        };
        let wait = self
            .speed
            .map_or(Duration::ZERO, |speed| frame.window.div_f64(speed).min(LONGEST_WAIT));
        // Time lost to a slow terminal is not made up for in a rush.
        self.due = (self.due + wait).max(Instant::now() - wait.min(self.due.elapsed()));
        self.take(number, frame).try_for_each(|frame| self.send(Update::Frame(frame)))
    }

    fn jump(&mut self, target: u64) -> Option<()> {
        let mut history = History::new(self.capacity);
        history.timeline = self.recording.timeline.clone();
        self.upcoming = Box::new(
            self.recording.frames_from((target + 1).saturating_sub(self.capacity as u64)).flatten(),
        );
        self.shown = None;
        while let Some((number, frame)) = self.upcoming.next() {
            self.take(number, frame).for_each(|frame| history.push(Arc::new(frame)));
            if number >= target {
                break;
            }
        }
        self.send(Update::Past(Box::new(history)))
    }

    /// The frame, after one without values if the recording has a hole before it.
    fn take(&mut self, number: u64, frame: Frame) -> impl Iterator<Item = Frame> + use<> {
        let hole = self.shown.replace(frame.clone()).and_then(|before| {
            let missing = frame.time.duration_since(before.time).ok()?.checked_sub(frame.window)?;
            (missing > frame.window.max(Duration::from_millis(500)))
                .then(|| before.gone_stale(missing, "nothing was recorded then"))
        });
        self.position = number;
        hole.into_iter().chain([frame])
    }

    fn send(&self, update: Update) -> Option<()> {
        (self.deliver)(update).then_some(())
    }
}
