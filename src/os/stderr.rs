use std::io::{self, Write};

use crate::model::display::printable;

/// Says something on standard error, which may be closed.
pub fn warn(message: &str) {
    tracing::warn!(text = message, "told the user");
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "rocount-top: {}", lines.join("\n  "));
}
