//! What `--append` may add to a recording. A replay would blend two machines into one history.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::formats::recording::{MAX_HOSTS, RecordingFile};
use crate::model::{Error, Frame};

/// The hosts that a file has already.
pub struct EarlierHosts {
    /// Whether each was simulated. `None` for one that has never answered.
    hosts: HashMap<Arc<str>, Option<bool>>,
    takes_new_hosts: bool,
}

impl EarlierHosts {
    pub fn read(path: &Path, takes_new_hosts: bool) -> Option<Self> {
        let hosts = RecordingFile::open(path).ok()?.hosts.into_iter().map(|recording| {
            match recording.first_frame_with_agents() {
                Some(frame) => (frame.host, Some(frame.simulated)),
                None => (recording.host, None),
            }
        });
        Some(Self { hosts: hosts.collect(), takes_new_hosts })
    }

    pub fn check(&mut self, frame: &Frame) -> Result<(), Error> {
        let earlier = if self.takes_new_hosts {
            self.hosts.entry(frame.host.clone()).or_default();
            self.hosts.get_key_value(&frame.host)
        } else {
            self.hosts.iter().next()
        };
        if self.hosts.len() > MAX_HOSTS {
            return Err(Error::Other(format!("a recording holds at most {MAX_HOSTS} hosts")));
        }
        let Some((name, &Some(simulated))) = earlier else { return Ok(()) };
        if (name, simulated) == (&frame.host, frame.simulated) || frame.agents.is_empty() {
            return Ok(());
        }
        let old = describe(name, simulated);
        let new = describe(&frame.host, frame.simulated);
        Err(Error::usage(format!("the recording is of {old}, so nothing of {new} is appended")))
    }
}

fn describe(host: &str, is_simulated: bool) -> String {
    format!("{host}{}", if is_simulated { " (simulated)" } else { "" })
}
