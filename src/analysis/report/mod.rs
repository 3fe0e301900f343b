//! Sums up a run of any length in bounded memory, and compares two. `docs/reports.md` has the rules.
//!
//! Each host's frames go into a [`RunDigest`], and [`of_job`] joins those into one report.

mod compare;
mod digest;
mod estimate;
mod gate;
mod gpu;
mod host;
mod job;
mod notes;
mod phases;
#[cfg(test)]
mod tests;
mod trends;

pub use self::compare::compare;
pub use self::digest::RunDigest;
pub use self::gate::gate;
pub use self::host::JudgedHost;
pub use self::job::of_job;
pub use self::phases::PhaseLog;
