//! What a panic does.

use std::{panic, process, thread};

use super::stderr::warn;
use crate::model::FAILURE_STATUS;

/// The name of the threads on which sources run. A panic there is caught and becomes a gap.
pub const SOURCE_THREAD: &str = "source";

/// Any other panic ends the process at once. It takes no backtrace, which can hang for lack of memory.
pub fn exit_on_panic() {
    panic::set_hook(Box::new(|panic| {
        if thread::current().name() != Some(SOURCE_THREAD) {
            warn(&format!("the monitor {panic}"));
            process::exit(FAILURE_STATUS.into());
        }
    }));
}
