//! Turns what can go wrong in any scan or sample into a gap.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::model::{Gap, GapKind};
use crate::os::shortage::unless_short;

/// Fails if `work` panics, or ran out of descriptors or memory while it read optional files.
/// Whatever it has changed or cached may then be wrong, so the caller must discard that.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Gap> {
    let outcome = catch_unwind(AssertUnwindSafe(|| unless_short(work))).map_err(gap_for_panic)?;
    outcome.map_err(gap_for_error)
}

/// The same for a scan, which may also fail by itself.
pub fn attempt_scan<T>(scan: impl FnOnce() -> io::Result<T>) -> Result<T, Gap> {
    attempt(scan)?.map_err(gap_for_error)
}

fn gap_for_error(error: io::Error) -> Gap {
    GapKind::Error.because(format!("cannot read the kernel's files: {error}"))
}

fn gap_for_panic(panic: Box<dyn Any + Send>) -> Gap {
    let cause = panic.downcast_ref::<String>().map(String::as_str);
    let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    tracing::error!(cause, "a source panicked");
    GapKind::Error.because(format!("a bug in rocount-top: {cause}"))
}
