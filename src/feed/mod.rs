//! Where frames come from: this machine, a recording, other hosts, or a Prometheus server.

pub mod history;
mod liveness;
pub mod plan;
pub mod prometheus;
mod relay;
pub mod replay;
pub mod run;
pub mod ssh;

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use self::history::History;
pub use self::relay::{Backlog, Relay};
use crate::model::{Frame, Selection};
use crate::sampler::Running;

pub enum Update {
    Frame(Frame),
    /// A host cannot be reached, and why. Its frame has no values.
    Lost(Frame, String),
    /// All that is known of the past of one host, in place of what was.
    Past(Box<History>),
    /// Every host that the server knows has had its frame, if this is no complaint about the server.
    Round(Option<String>),
    /// The recording has no more frames.
    End,
}

/// Takes updates from any thread. It may block, and returns whether more are wanted.
pub type Deliver = Arc<dyn Fn(Update) -> bool + Send + Sync>;

#[derive(Debug, Clone)]
pub enum Order {
    /// On the host of this name.
    Select(Arc<str>, Selection),
    SetInterval(Duration),
    /// This host is being looked at.
    Focus(Arc<str>),
    Replay(replay::Control),
}

/// Dropping one stops it.
pub trait Feed {
    /// An order that means nothing to this feed is passed over.
    fn obey(&self, order: Order);

    /// Waits a little, until the orders so far have had their effect.
    fn settle(&self) {}
}

impl Feed for Running {
    fn obey(&self, order: Order) {
        match order {
            Order::Select(_, selection) => self.select(selection),
            Order::SetInterval(interval) => self.set_interval(interval),
            Order::Focus(_) | Order::Replay(_) => {}
        }
    }

    fn settle(&self) {
        Self::settle(self);
    }
}

/// A feed that is one thread, which ends when its orders do.
impl Feed for Sender<Order> {
    fn obey(&self, order: Order) {
        let _ = self.send(order);
    }
}
