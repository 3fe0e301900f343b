//! Messages to the user on standard error.

use std::io::{self, Write};

use crate::model::display::printable;

/// Unlike `eprintln!`, this does not panic if standard error is closed.
pub fn warn(message: &str) {
    tracing::warn!(text = message, "told the user");
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "rocount-top: {}", lines.join("\n  "));
}
