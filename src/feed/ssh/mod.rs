//! Other hosts, each through the user's own ssh. Nothing listens on them, and nothing stays behind.

mod client;
mod handshakes;
mod hosts;
mod protocol;
mod server;
mod session;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::thread;
use std::time::Duration;

use self::client::Input;
use self::handshakes::Handshakes;
pub use self::hosts::expand;
pub use self::protocol::COMMAND;
pub use self::server::serve;
#[cfg(any(test, feature = "internals"))]
pub use self::session::read_frames;
use super::{Command, Deliver, Feed, Plan};
use crate::model::Error;

/// Hosts do not acknowledge commands, so this is a guess at the round trip.
const SETTLE_TIME: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Transport {
    /// The ssh program, with any options.
    pub ssh: Vec<String>,
    /// The command that runs rocount-top on a host.
    pub program: String,
}

impl Transport {
    fn ssh_program(&self) -> &str {
        self.ssh.first().map_or("ssh", String::as_str)
    }
}

/// The queue to each host's thread.
pub struct Hosts(HashMap<Arc<str>, SyncSender<Input>>);

pub fn start(
    names: &[String],
    transport: &Transport,
    plan: &Plan,
    deliver: &Deliver,
) -> Result<Hosts, Error> {
    let mut hosts = Hosts(HashMap::new());
    let handshakes = Handshakes::default();
    for name in names {
        let name = Arc::<str>::from(name.as_str());
        let queue = client::spawn(
            name.clone(),
            transport.clone(),
            plan.clone(),
            deliver.clone(),
            handshakes.clone(),
        )
        .map_err(|error| Error::io("start a thread for a host", error))?;
        hosts.0.insert(name, queue);
    }
    Ok(hosts)
}

impl Feed for Hosts {
    fn send(&self, command: Command) {
        for (name, queue) in &self.0 {
            if matches!(&command, Command::Select(host, _) if host != name) {
                continue;
            }
            // The host's thread may be waiting for this one to take a frame, so this must not block.
            if let Err(TrySendError::Full(input)) = queue.try_send(Input::Command(command.clone()))
            {
                let queue = queue.clone();
                thread::spawn(move || queue.send(input).is_ok());
            }
        }
    }

    fn settle(&self) {
        thread::sleep(SETTLE_TIME);
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for queue in self.0.values() {
            let _ = queue.try_send(Input::Stop);
        }
    }
}
