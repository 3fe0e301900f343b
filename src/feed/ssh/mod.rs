//! Other hosts, each through the user's own ssh. Nothing listens on them, and nothing stays behind.

mod hosts;
mod server;
mod session;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

pub use self::hosts::expand;
pub use self::server::serve;
use self::session::Session;
#[cfg(any(test, feature = "internals"))]
pub use self::session::read_frames;
pub use self::wire::COMMAND;
use self::wire::{HEARTBEAT, Request};
use super::liveness::Liveness;
use super::plan::Plan;
use super::{Deliver, Feed, Order};
use crate::model::{Failure, Frame};

/// Connecting, and then loading a vendor's library.
const START_LIMIT: Duration = Duration::from_secs(60);
/// How much later than due a frame may be before its host counts as lost, and before ssh is restarted.
const LATENESS: Duration = Duration::from_secs(3);
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(15));
const BACKLOG: usize = 64;

#[derive(Clone)]
pub struct Transport {
    /// The program that stands for ssh, with any options.
    pub ssh: String,
    /// What the far shell runs.
    pub program: String,
}

enum Input {
    Order(Order),
    /// From the session of this number.
    Heard(u64, io::Result<Frame>),
    Stop,
}

pub struct Hosts(HashMap<Arc<str>, SyncSender<Input>>);

pub fn start(
    hosts: &[String],
    transport: &Transport,
    plan: &Plan,
    deliver: &Deliver,
) -> Result<Hosts, Failure> {
    let mut started = Hosts(HashMap::new());
    for name in hosts.iter().map(|name| Arc::<str>::from(&**name)) {
        let (sender, inbox) = mpsc::sync_channel(BACKLOG);
        started.0.insert(name.clone(), sender.clone());
        let (transport, plan, deliver, liveness) =
            (transport.clone(), plan.clone(), deliver.clone(), Liveness::of(name.clone()));
        let mut host = Host {
            name,
            transport,
            plan,
            deliver,
            liveness,
            inbox,
            sender,
            sessions: 0,
            pause: PAUSES.0,
        };
        let thread = thread::Builder::new()
            .name("ssh".into())
            .spawn(move || while host.attempt().is_some() {});
        thread.map_err(|error| Failure::io("start a thread for a host", &error))?;
    }
    Ok(started)
}

impl Feed for Hosts {
    fn obey(&self, order: Order) {
        let is_meant = |name: &Arc<str>| !matches!(&order, Order::Select(host, _) if host != name);
        for (_, host) in self.0.iter().filter(|(name, _)| is_meant(name)) {
            // A host's thread may be waiting for this one to take a frame.
            if let Err(mpsc::TrySendError::Full(order)) = host.try_send(Input::Order(order.clone()))
            {
                let host = host.clone();
                thread::spawn(move || host.send(order).is_ok());
            }
        }
    }

    fn settle(&self) {
        thread::sleep(Duration::from_millis(200));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        self.0.values().for_each(|host| drop(host.try_send(Input::Stop)));
    }
}

struct Host {
    name: Arc<str>,
    transport: Transport,
    /// As the orders so far have left it, for the next connection to begin with.
    plan: Plan,
    deliver: Deliver,
    liveness: Liveness,
    inbox: Receiver<Input>,
    sender: SyncSender<Input>,
    sessions: u64,
    pause: Duration,
}

/// Its methods return `None` once it is to stop.
impl Host {
    /// One connection, and the pause after it.
    fn attempt(&mut self) -> Option<()> {
        self.sessions += 1;
        let (number, sender) = (self.sessions, self.sender.clone());
        let cause = match Session::open(&self.transport, &self.name, move |heard| {
            drop(sender.send(Input::Heard(number, heard)))
        }) {
            Ok(mut session) => {
                let error = self.converse(&mut session)?;
                session.explain(&error)
            }
            Err(error) => format!("cannot run {}: {error}", self.transport.ssh),
        };
        let retry = Instant::now() + self.pause;
        self.pause = (2 * self.pause).min(PAUSES.1);
        while Instant::now() < retry {
            (self.deliver)(self.liveness.lost(cause.clone())).then_some(())?;
            let next = retry.min(Instant::now() + self.plan.interval.max(PAUSES.0));
            while let Some(input) = self.next_input(next)? {
                if let Input::Order(order) = input {
                    self.note(order);
                }
            }
        }
        Some(())
    }

    /// Until the session fails, with this error.
    fn converse(&mut self, session: &mut Session) -> Option<io::Error> {
        let (mut request, now) =
            (Some(Request::Begin(Box::new(self.plan.clone()))), Instant::now());
        let (mut heartbeat, mut late, mut dead) = (now, now + START_LIMIT, now + START_LIMIT);
        loop {
            let now = Instant::now();
            if let Some(request) =
                request.take().or((now >= heartbeat).then_some(Request::Heartbeat))
            {
                heartbeat = now + HEARTBEAT;
                if let Err(error) = session.send(&request) {
                    return Some(error);
                }
            }
            let mut is_alive = false;
            match self.next_input(heartbeat.min(late))? {
                Some(Input::Heard(number, heard)) if number == self.sessions => {
                    let frame = match heard {
                        Ok(frame) => frame,
                        Err(error) => return Some(error),
                    };
                    (is_alive, self.pause) = (true, PAUSES.0);
                    (self.deliver)(self.liveness.heard(frame)).then_some(())?;
                }
                Some(Input::Order(order)) => {
                    is_alive = matches!(order, Order::SetInterval(_));
                    request = self.note(order);
                }
                None if Instant::now() >= dead => {
                    return Some(io::Error::other("it does not answer"));
                }
                None if Instant::now() >= late => {
                    late += self.plan.interval.max(PAUSES.0);
                    (self.deliver)(self.liveness.lost("it does not answer".into())).then_some(())?;
                }
                _ => {}
            }
            if is_alive {
                let due = Instant::now() + self.plan.interval;
                (late, dead) = (due + LATENESS, due + SILENCE_LIMIT);
            }
        }
    }

    fn next_input(&self, deadline: Instant) -> Option<Option<Input>> {
        match self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Input::Stop) | Err(RecvTimeoutError::Disconnected) => None,
            other => Some(other.ok()),
        }
    }

    /// Takes an order into the plan, and returns what the far end must be told of it.
    fn note(&mut self, order: Order) -> Option<Request> {
        match order {
            Order::Select(_, selection) => {
                self.plan.selection.clone_from(&selection);
                Some(Request::Select(selection))
            }
            Order::SetInterval(interval) => {
                self.plan.interval = interval;
                Some(Request::SetInterval(interval))
            }
            Order::Focus(_) | Order::Replay(_) => None,
        }
    }
}
