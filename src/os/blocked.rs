//! Lets a search through many files go on past one whose read never returns.
//!
//! The search runs on a thread of its own. If a read blocks, that thread is left behind and the
//! search begins again. Until the read returns, every file of its directory then fails at once.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use parking_lot::Mutex;

use super::panic::SOURCE_THREAD;
use super::shortage::unless_short;

const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
/// Once one device is stuck others may well be, and the wait for each adds up.
const LATER_TIMEOUT: Duration = Duration::from_millis(250);

/// The files whose reads have not returned.
static BLOCKED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

thread_local! {
    static PROGRESS: OnceCell<Arc<Mutex<Progress>>> = const { OnceCell::new() };
}

#[derive(Default)]
struct Progress {
    reading: Option<(PathBuf, Instant)>,
    is_abandoned: bool,
}

/// Runs `search`, which must be safe to repeat. Fails if it met a [shortage](super::shortage).
pub fn skipping_blocked<T: Send + 'static>(
    search: impl FnOnce() -> T + Clone + Send + 'static,
) -> io::Result<T> {
    loop {
        let progress = Arc::<Mutex<Progress>>::default();
        let (sender, outcome) = mpsc::channel();
        let (search, own_progress) = (search.clone(), progress.clone());
        let thread = thread::Builder::new().name(SOURCE_THREAD.into()).spawn(move || {
            PROGRESS.with(|progress| progress.set(own_progress).ok());
            let _ = sender.send(unless_short(search));
        })?;
        while !abandon_if_blocked(&progress) {
            match outcome.recv_timeout(LATER_TIMEOUT / 2) {
                Ok(found) => return found,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    panic::resume_unwind(thread.join().err().unwrap_or(Box::new(())))
                }
            }
        }
    }
}

fn abandon_if_blocked(progress: &Mutex<Progress>) -> bool {
    let mut progress = progress.lock();
    let mut blocked = BLOCKED.lock();
    let timeout = if blocked.is_empty() { FIRST_TIMEOUT } else { LATER_TIMEOUT };
    if let Some((path, _)) = progress.reading.take_if(|(_, since)| since.elapsed() >= timeout) {
        tracing::warn!(path = %path.display(), "a read does not return");
        blocked.push(path);
        progress.is_abandoned = true;
    }
    progress.is_abandoned
}

/// Calls `read`, which reads `path`. Outside a search it does nothing else.
pub fn watched<T>(path: &Path, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(progress) = PROGRESS.with(|progress| progress.get().cloned()) else { return read() };
    if progress.lock().is_abandoned {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let is_beside = |file: &&PathBuf| file.parent().is_some_and(|parent| path.starts_with(parent));
    if let Some(file) = BLOCKED.lock().iter().find(is_beside) {
        let name = file.file_name().unwrap_or_default().display();
        return Err(io::Error::other(format!("the read of {name} has not returned")));
    }
    progress.lock().reading = Some((path.into(), Instant::now()));
    let outcome = read();
    if progress.lock().reading.take().is_none() {
        BLOCKED.lock().retain(|file| file != path);
    }
    outcome
}
