//! The file of `--log`.

use std::path::Path;
use std::sync::Arc;

use tracing::Level;

use super::output::open_shared;
use crate::model::Error;

/// Appends to `path`, so that no earlier log is lost. Once the file is open, a failure to write is
/// ignored: it must not end the monitor, nor print into the live view.
pub fn log_to(path: &Path) -> Result<(), Error> {
    let file = open_shared(path).map_err(|error| Error::usage(format!("--log: {error}")))?;
    tracing_subscriber::fmt()
        .with_writer(Arc::new(file))
        .with_max_level(Level::DEBUG)
        .log_internal_errors(false)
        .init();
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        kernel,
        pid = std::process::id(),
        "started"
    );
    Ok(())
}
