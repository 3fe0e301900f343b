//! Where frames come from: this machine, a run, a recording, other hosts, or a Prometheus server.

#[cfg(feature = "cli")]
mod history;
#[cfg(feature = "cli")]
mod live;
#[cfg(feature = "cli")]
mod liveness;
mod local;
mod log;
#[cfg(feature = "cli")]
mod mailbox;
mod plan;
#[cfg(feature = "cli")]
pub mod prometheus;
mod relay;
#[cfg(feature = "cli")]
mod repeats;
#[cfg(feature = "cli")]
pub mod replay;
pub mod run;
#[cfg(feature = "cli")]
pub mod ssh;
#[cfg(feature = "cli")]
pub mod stream;

#[cfg(feature = "cli")]
pub use self::history::History;
#[cfg(feature = "cli")]
pub use self::live::{
    Command, Deliver, Feed, Origin, Stopped, Update, deliver_to, release_on_suspend,
};
pub use self::local::LocalSampler;
#[cfg(feature = "cli")]
pub use self::mailbox::Mailbox;
pub use self::plan::Plan;
pub use self::relay::{Backlog, Relay};
#[cfg(feature = "cli")]
pub use self::repeats::RepeatFilter;
