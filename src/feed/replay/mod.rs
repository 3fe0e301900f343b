//! Plays a recording. Its frames hold the verdicts and events that the analyzer gave them then.

mod cursor;
mod hosts;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use self::hosts::HostsPlayer;
use super::{Command, Deliver, History, Stopped, Update};
use crate::formats::recording::{Recording, RecordingFile, TimeSpec};
use crate::model::{Error, Frame};

/// Every seek decodes the history again, so it is kept short.
const MAX_HISTORY: usize = 3600;
/// However long a frame's window was, the next frame comes after this.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// A shorter pause between frames is jitter.
const MIN_HOLE: Duration = Duration::from_millis(500);
const NOT_RECORDED: &str = "nothing was recorded then";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Control {
    /// At this multiple of real time. `None` pauses.
    Play(Option<f64>),
    /// By this many frames.
    Step(i64),
    /// To the first frame at or after this time.
    Seek(SystemTime),
}

/// It begins paused, at `from` or at the start. Of several hosts, the first is in focus.
pub fn start(
    mut file: RecordingFile,
    from: Option<TimeSpec>,
    history: usize,
    deliver: Deliver,
) -> Result<Sender<Command>, Error> {
    let (commands, inbox) = mpsc::channel();
    let capacity = history.min(MAX_HISTORY);
    let play = move || {
        if file.hosts.len() > 1 {
            let (start, end) = file.span();
            let from = from.map_or(start, |from| from.within(start, end));
            return HostsPlayer::new(file, capacity, deliver).run(from, &inbox);
        }
        let recording = file.hosts.remove(0);
        let from = from.map_or(Some(0), |from| recording.first_frame_from(from));
        let mut player = Player {
            recording,
            deliver,
            capacity,
            position: 0,
            shown: None,
            upcoming: Box::new(std::iter::empty()),
            pace: Pace::paused(),
        };
        player.run(from, &inbox)
    };
    thread::Builder::new()
        .name("replay".into())
        .spawn(play)
        .map_err(|error| Error::io("start the replay", error))?;
    Ok(commands)
}

/// When the next frame is shown.
struct Pace {
    /// `None` during a pause.
    speed: Option<f64>,
    due: Instant,
}

impl Pace {
    fn paused() -> Self {
        Self { speed: None, due: Instant::now() }
    }

    fn time_left(&self) -> Duration {
        self.speed.map_or(Duration::MAX, |_| self.due.saturating_duration_since(Instant::now()))
    }

    /// For the frame that is being shown, which covers `window`.
    fn wait_for(&mut self, window: Duration) {
        let wait = self.speed.map_or(Duration::ZERO, |speed| window.div_f64(speed).min(MAX_WAIT));
        // After a slow terminal, it catches up by one frame at most.
        self.due = (self.due + wait).max(Instant::now() - wait.min(self.due.elapsed()));
    }
}

/// Plays one host, frame by frame.
struct Player {
    recording: Recording,
    deliver: Deliver,
    capacity: usize,
    /// The number of the frame that is `shown`.
    position: u64,
    shown: Option<Frame>,
    upcoming: Box<dyn Iterator<Item = (u64, Frame)>>,
    pace: Pace,
}

impl Player {
    fn run(&mut self, from: Option<u64>, inbox: &Receiver<Command>) -> Result<(), Stopped> {
        self.jump(from.unwrap_or(self.last()))?;
        loop {
            match inbox.recv_timeout(self.pace.time_left()) {
                Ok(first) => self.handle([first].into_iter().chain(inbox.try_iter()))?,
                Err(RecvTimeoutError::Timeout) => self.advance()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// A key that is held down sends many commands, which together cost one jump.
    fn handle(&mut self, commands: impl Iterator<Item = Command>) -> Result<(), Stopped> {
        let mut target = self.position;
        for command in commands {
            match command {
                Command::Replay(Control::Play(speed)) => {
                    self.pace = Pace { speed, due: Instant::now() }
                }
                Command::Replay(Control::Step(by)) => {
                    target = target.saturating_add_signed(by).min(self.last())
                }
                Command::Replay(Control::Seek(time)) => target = self.number_at(time),
                _ => {}
            }
        }
        match target.checked_sub(self.position) {
            Some(0) => Ok(()),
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

    fn advance(&mut self) -> Result<(), Stopped> {
        let Some((number, frame)) = self.upcoming.next() else {
            self.pace.speed = None;
            return (self.deliver)(Update::End);
        };
        self.pace.wait_for(frame.window);
        self.move_to(number, frame).try_for_each(|frame| (self.deliver)(Update::Frame(frame)))
    }

    fn jump(&mut self, target: u64) -> Result<(), Stopped> {
        let mut history = History::new(self.capacity);
        history.timeline = self.recording.timeline.clone();
        let first = (target + 1).saturating_sub(self.capacity as u64);
        self.upcoming = Box::new(self.recording.frames_from(first).flatten());
        self.shown = None;
        while let Some((number, frame)) = self.upcoming.next() {
            for frame in self.move_to(number, frame) {
                history.push(Arc::new(frame));
            }
            if number >= target {
                break;
            }
        }
        (self.deliver)(Update::Past(Box::new(history)))
    }

    /// Returns the frame, after one without values if the recording has a hole before it.
    fn move_to(&mut self, number: u64, frame: Frame) -> impl Iterator<Item = Frame> + use<> {
        let hole = self.shown.replace(frame.clone()).and_then(|it| hole_between(&it, &frame));
        self.position = number;
        hole.into_iter().chain([frame])
    }
}

/// A frame without values, if time is missing between the two.
fn hole_between(before: &Frame, frame: &Frame) -> Option<Frame> {
    let missing = frame.time.duration_since(before.time).ok()?.checked_sub(frame.window)?;
    (missing > frame.window.max(MIN_HOLE)).then(|| before.stale_after(missing, NOT_RECORDED))
}
