//! The vocabulary that every layer shares. It imports nothing else of ours.

mod agent;
mod catalogue;
mod event;
mod frame;
mod gap;
mod instance;
mod link;
mod metric;
mod process;
mod reading;
mod selection;
mod unit;
mod verdict;

pub use agent::{Agent, AgentId, Identity, Kind, PciAddress, State};
pub use catalogue::{Catalogue, Choice, MetricIndex, Pool};
pub use event::{Event, EventKind, Severity};
pub use frame::{AgentFrame, Frame};
pub use gap::{Gap, GapKind};
pub use instance::{Dimension, Fold, Instance, Position};
pub use link::{Link, Peer, Wiring};
pub use metric::{Claim, Metric, Origin};
pub use process::{Process, Processes, Task};
pub use reading::Reading;
pub use selection::{Need, Pattern, Selection};
pub use unit::Unit;
pub use verdict::{Oddity, Verdict, VerdictKind};
