//! The thread that keeps one host connected.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::Transport;
use super::handshakes::{self, Handshake, Handshakes};
use super::protocol::HEARTBEAT;
use super::session::Session;
use super::wire::Request;
use crate::feed::liveness::Liveness;
use crate::feed::{Command, Deliver, Plan, Stopped};
use crate::model::Frame;

/// For connecting, and then loading a vendor's library.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How overdue a frame may be before its host counts as lost.
const LOST_AFTER: Duration = Duration::from_secs(3);
/// How overdue a frame may be before ssh is restarted.
const RESTART_AFTER: Duration = Duration::from_secs(20);
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
const TURN_CHECK: Duration = Duration::from_millis(50);
const QUEUE_LENGTH: usize = 64;
const NO_ANSWER: &str = "it does not answer";

pub enum Input {
    Command(Command),
    Received { session: u64, frame: io::Result<Frame> },
    Stop,
}

pub fn spawn(
    host: Arc<str>,
    transport: Transport,
    plan: Plan,
    deliver: Deliver,
    handshakes: Handshakes,
) -> io::Result<SyncSender<Input>> {
    let (sender, inbox) = mpsc::sync_channel(QUEUE_LENGTH);
    let mut client = Client {
        liveness: Liveness::of(host.clone()),
        host,
        transport,
        plan,
        deliver,
        handshakes,
        inbox,
        sender: sender.clone(),
        session: 0,
        backoff: MIN_BACKOFF,
    };
    thread::Builder::new().name("ssh".into()).spawn(move || client.run())?;
    Ok(sender)
}

struct Client {
    host: Arc<str>,
    transport: Transport,
    /// Follows the commands, so that the next session begins where this one was.
    plan: Plan,
    deliver: Deliver,
    liveness: Liveness,
    handshakes: Handshakes,
    inbox: Receiver<Input>,
    sender: SyncSender<Input>,
    /// The number of the current session. Frames of earlier ones may still be queued.
    session: u64,
    backoff: Duration,
}

impl Client {
    fn run(&mut self) -> Result<(), Stopped> {
        loop {
            let handshake = self.wait_for_turn()?;
            let cause = match self.connect() {
                Ok(mut session) => {
                    let error = self.run_session(&mut session, handshake)?;
                    session.explain(&error)
                }
                Err(error) => {
                    drop(handshake);
                    format!("cannot run {}: {error}", self.transport.ssh_program())
                }
            };
            tracing::warn!(host = &*self.host, cause, "the ssh session ended");
            self.back_off(&cause)?;
        }
    }

    fn wait_for_turn(&mut self) -> Result<Handshake, Stopped> {
        loop {
            if let Some(handshake) = self.handshakes.try_begin() {
                return Ok(handshake);
            }
            if let Some(Input::Command(command)) = self.next_input(Instant::now() + TURN_CHECK)? {
                self.apply(command);
            }
        }
    }

    fn connect(&mut self) -> io::Result<Session> {
        self.session += 1;
        let session = self.session;
        let sender = self.sender.clone();
        Session::open(&self.transport, &self.host, move |frame| {
            let _ = sender.send(Input::Received { session, frame });
        })
    }

    /// Returns the error that ended it.
    fn run_session(
        &mut self,
        session: &mut Session,
        handshake: Handshake,
    ) -> Result<io::Error, Stopped> {
        let (mut handshake, began) = (Some(handshake), Instant::now());
        let mut request = Some(Request::Begin(Box::new((&self.plan).into())));
        let mut heartbeat_at = Instant::now();
        let mut lost_at = Instant::now() + START_TIMEOUT;
        let mut restart_at = lost_at;
        loop {
            handshake.take_if(|_| began.elapsed() >= handshakes::MAX_LENGTH);
            let heartbeat = (Instant::now() >= heartbeat_at).then_some(Request::Heartbeat);
            if let Some(request) = request.take().or(heartbeat) {
                heartbeat_at = Instant::now() + HEARTBEAT;
                if let Err(error) = session.send(&request) {
                    return Ok(error);
                }
            }
            let mut resets_deadlines = false;
            match self.next_input(heartbeat_at.min(lost_at))? {
                Some(Input::Received { session, frame }) if session == self.session => {
                    handshake = None;
                    match frame {
                        Ok(frame) => (self.deliver)(self.liveness.received(frame))?,
                        Err(error) => return Ok(error),
                    }
                    self.backoff = MIN_BACKOFF;
                    resets_deadlines = true;
                }
                Some(Input::Command(command)) => {
                    resets_deadlines = matches!(command, Command::SetInterval(_));
                    request = self.apply(command);
                }
                None if Instant::now() >= restart_at => return Ok(io::Error::other(NO_ANSWER)),
                None if Instant::now() >= lost_at => {
                    lost_at += self.lost_interval();
                    (self.deliver)(self.liveness.lost(NO_ANSWER.into()))?;
                }
                _ => {}
            }
            if resets_deadlines {
                let due = Instant::now() + self.plan.interval;
                lost_at = due + LOST_AFTER;
                restart_at = due + RESTART_AFTER;
            }
        }
    }

    /// Waits before the next attempt, and reports the host as lost meanwhile.
    fn back_off(&mut self, cause: &str) -> Result<(), Stopped> {
        let retry_at = Instant::now() + self.backoff;
        self.backoff = (2 * self.backoff).min(MAX_BACKOFF);
        while Instant::now() < retry_at {
            (self.deliver)(self.liveness.lost(cause.into()))?;
            let deadline = retry_at.min(Instant::now() + self.lost_interval());
            while let Some(input) = self.next_input(deadline)? {
                if let Input::Command(command) = input {
                    self.apply(command);
                }
            }
        }
        Ok(())
    }

    /// The time between the placeholder frames of a lost host.
    fn lost_interval(&self) -> Duration {
        self.plan.interval.max(MIN_BACKOFF)
    }

    /// `None` at the deadline.
    fn next_input(&self, deadline: Instant) -> Result<Option<Input>, Stopped> {
        match self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Input::Stop) | Err(RecvTimeoutError::Disconnected) => Err(Stopped),
            other => Ok(other.ok()),
        }
    }

    /// Updates the plan, and returns what the host must be sent.
    fn apply(&mut self, command: Command) -> Option<Request> {
        match command {
            Command::Select(_, selection) | Command::SelectEverywhere(selection) => {
                self.plan.selection = selection;
                Some(Request::Select((&self.plan.selection).into()))
            }
            Command::SetInterval(interval) => {
                self.plan.interval = interval;
                Some(Request::SetInterval(interval))
            }
            Command::Focus(_) | Command::Replay(_) => None,
        }
    }
}
