//! Limits how many hosts are logged in to at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// All may go through one jump host, whose sshd by default drops logins past ten at a time.
const MAX_AT_ONCE: usize = 8;
/// A login that takes longer waits for its own host, and is past any jump host.
pub const MAX_LENGTH: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Handshakes(Arc<Semaphore>);

/// It ends when it is dropped.
pub type Handshake = OwnedSemaphorePermit;

impl Default for Handshakes {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_AT_ONCE)))
    }
}

impl Handshakes {
    pub fn try_begin(&self) -> Option<Handshake> {
        self.0.clone().try_acquire_owned().ok()
    }
}
