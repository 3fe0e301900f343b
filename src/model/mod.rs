//! The types and pure functions that every layer shares. It imports no other module of ours.
//!
//! Stored formats have types of their own, so everything here is free to change.

mod agent;
mod call_tree;
mod catalogue;
mod check;
pub mod display;
mod error;
mod event;
mod finding;
pub mod formula;
mod frame;
mod gap;
mod instance;
mod job;
mod link;
mod metric;
mod note;
mod outcome;
pub mod planner;
pub mod portable;
mod preset;
mod process;
mod process_metrics;
mod reading;
pub mod report;
mod selection;
mod stack;
mod time;
mod timeline;
mod total;
mod unit;
mod verdict;

pub use self::agent::{Agent, AgentId, AgentKind, Identity, PciAddress, State, Vendor};
pub use self::call_tree::CallTree;
pub use self::catalogue::{Catalogue, Choice, MetricIndex, SlotPool};
pub use self::check::{Check, Status};
pub use self::error::{Error, FAILURE_STATUS, InputContext, InputError, USAGE_STATUS};
pub use self::event::{DriverScope, Event, EventDetail, EventKind, Severity};
pub use self::finding::{Bound, Diagnosis, Finding, FindingKind};
pub use self::frame::{AgentFrame, Frame};
pub use self::gap::{Gap, GapKind};
pub use self::instance::{Dimension, Fold, Instance, Position};
pub use self::job::{Allocation, JobFinding, JobGpu, JobId, JobKind, JobSummary};
pub use self::link::{Link, Peer, Topology};
pub use self::metric::{Claim, Metric, Origin};
pub use self::note::{Note, NoteKind};
pub use self::outcome::{Outcome, Terms};
pub use self::preset::Preset;
pub use self::process::{PodName, Process, ProcessInfo, Processes};
pub use self::process_metrics::{USAGES, Usage, usage};
pub use self::reading::Reading;
pub use self::selection::{Dependency, Edit, Pattern, Selection};
pub use self::stack::{
    Activity, Blame, CodeLine, MAX_STACK_DEPTH, Place, ProcessStacks, Rank, Role, Sample, Stack,
};
pub use self::time::{from_epoch_nanos, seconds_of, since_epoch};
pub use self::timeline::Timeline;
pub use self::total::{EventClass, Total, Totals};
pub use self::unit::Unit;
pub use self::verdict::{Outlier, Verdict, VerdictKind};
