//! What the live feeds have in common: their messages, and how one is started.

use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender};
use std::time::Duration;

use parking_lot::Mutex;

use super::{History, LocalSampler, Plan, Relay, prometheus, replay, ssh};
use crate::model::{Error, Frame, Selection};
use crate::os::signals;
use crate::sampler::{Run, SamplerHandle};

/// What a feed tells its consumer.
pub enum Update {
    Frame(Frame),
    /// A host cannot be reached, and why. Its frame has no values.
    Lost(Frame, String),
    /// Replaces the history of one host.
    Past(Box<History>),
    /// Every host that Prometheus knows has had its frame; or else what is wrong with the server.
    Round(Option<String>),
    /// The server says that an answer may be incomplete.
    Warning(String),
    /// The recording has no more frames.
    End,
}

/// What a consumer tells its feed.
#[derive(Debug, Clone)]
pub enum Command {
    /// On the host of this name.
    Select(Arc<str>, Selection),
    SelectEverywhere(Selection),
    SetInterval(Duration),
    /// The user is looking at this host.
    Focus(Arc<str>),
    Replay(replay::Control),
}

/// Takes updates from any thread. It may block, and fails once nobody wants more.
pub type Deliver = Arc<dyn Fn(Update) -> Result<(), Stopped> + Send + Sync>;

/// The consumer has gone, so the feed's thread should end.
pub struct Stopped;

/// Sends each update into `queue`, as `wrap` makes it.
pub fn deliver_to<T: Send + 'static>(queue: SyncSender<T>, wrap: fn(Update) -> T) -> Deliver {
    Arc::new(move |update| queue.send(wrap(update)).map_err(|_| Stopped))
}

/// Dropping one stops it.
pub trait Feed: Send + Sync {
    /// A command that does not apply to this feed is ignored.
    fn send(&self, command: Command);

    /// Waits a little, until the commands so far have taken effect.
    fn settle(&self) {}
}

impl Feed for SamplerHandle {
    fn send(&self, command: Command) {
        match command {
            Command::Select(_, selection) | Command::SelectEverywhere(selection) => {
                self.select(selection)
            }
            Command::SetInterval(interval) => self.set_interval(interval),
            Command::Focus(_) | Command::Replay(_) => {}
        }
    }

    fn settle(&self) {
        Self::settle(self);
    }
}

/// A feed that is one thread, which ends when this sender is dropped.
impl Feed for Sender<Command> {
    fn send(&self, command: Command) {
        let _ = Self::send(self, command);
    }
}

/// For a feed with no live view: a monitor that Ctrl-Z has stopped must hold nothing on any GPU.
pub fn release_on_suspend(
    feed: Box<dyn Feed>,
    selection: &Selection,
) -> Result<Arc<dyn Feed>, Error> {
    let feed = Arc::<dyn Feed>::from(feed);
    let weak = Arc::downgrade(&feed);
    let selection = selection.clone();
    signals::on_suspend(move |suspend| {
        let Some(feed) = weak.upgrade() else { return suspend() };
        feed.send(Command::SelectEverywhere(selection.released()));
        feed.settle();
        suspend();
        feed.send(Command::SelectEverywhere(selection.clone()));
    })?;
    Ok(feed)
}

/// Which machines are watched, live.
pub enum Origin {
    Local,
    Ssh {
        hosts: Vec<String>,
        transport: ssh::Transport,
    },
    /// A live view keeps `history` frames of a host.
    Prometheus {
        server: prometheus::Address,
        history: usize,
    },
}

impl Origin {
    pub fn is_remote(&self) -> bool {
        !matches!(self, Self::Local)
    }

    /// `None` where only the server knows.
    pub fn host_count(&self) -> Option<usize> {
        match self {
            Self::Local => Some(1),
            Self::Ssh { hosts, .. } => Some(hosts.len()),
            Self::Prometheus { .. } => None,
        }
    }

    /// Sends each update into `queue`, as `wrap` makes it. A local frame is dropped if it is full.
    pub fn deliver_to<T: Send + 'static>(
        &self,
        queue: SyncSender<T>,
        wrap: fn(Update) -> T,
    ) -> Deliver {
        if self.is_remote() {
            return deliver_to(queue, wrap);
        }
        let relay = Mutex::new(Relay::default());
        Arc::new(move |update| {
            if let Update::Frame(frame) = update {
                relay
                    .lock()
                    .pass(frame, |frame| queue.try_send(wrap(Update::Frame(frame))).is_ok());
            }
            Ok(())
        })
    }

    /// For this machine, `deliver` must not block. The plan gains the counters that its alerts need.
    pub fn start(
        &self,
        plan: &mut Plan,
        run: Run,
        deliver: Deliver,
    ) -> Result<Box<dyn Feed>, Error> {
        Ok(match self {
            Self::Local => {
                let deliver = move |frame| drop(deliver(Update::Frame(frame)));
                Box::new(LocalSampler::open(plan, None)?.start(run, deliver)?)
            }
            Self::Ssh { hosts, transport } => {
                plan.select_alert_inputs();
                Box::new(ssh::start(hosts, transport, plan, &deliver)?)
            }
            Self::Prometheus { server, history } => {
                let history =
                    (matches!(run, Run::Live) || plan.wants_only_headlines).then_some(*history);
                Box::new(prometheus::start(server.clone(), plan.interval, history, deliver)?)
            }
        })
    }
}
