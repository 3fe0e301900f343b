//! Starts the feed that the options ask for.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use super::Setup;
use crate::analysis::events::Alerts;
use crate::feed::ssh::Transport;
use crate::feed::{Deliver, Feed, Relay, Update, prometheus, ssh};
use crate::model::{Failure, Pattern};
use crate::sampler::Run;

pub enum Origin {
    Here,
    Hosts(Vec<String>),
    Prometheus,
}

impl Origin {
    pub fn most_hosts(&self) -> usize {
        match self {
            Self::Here => 1,
            Self::Hosts(hosts) => hosts.len(),
            Self::Prometheus => usize::MAX,
        }
    }
}

/// Updates go into `queue`, as `wrap` makes them. A frame of this machine is dropped if it is full.
pub fn start<T: Send + 'static>(
    setup: &mut Setup,
    run: Run,
    queue: SyncSender<T>,
    wrap: fn(Update) -> T,
) -> Result<(Box<dyn Feed>, Origin), Failure> {
    let Setup { options, plan, .. } = setup;
    if !options.is_remote() {
        let mut relay = Relay::default();
        let deliver = move |frame| {
            relay.pass(frame, |frame| queue.try_send(wrap(Update::Frame(frame))).is_ok())
        };
        return Ok((Box::new(plan.open_sampler()?.start(run, deliver)?), Origin::Here));
    }
    let deliver: Deliver = Arc::new(move |update| queue.send(wrap(update)).is_ok());
    if let Some(url) = &options.prometheus {
        let (server, history) = (
            prometheus::Server::at(url).map_err(Failure::Usage)?,
            matches!(run, Run::Live).then_some(setup.config.history),
        );
        return Ok((
            Box::new(prometheus::start(server, plan.interval, history, deliver)?),
            Origin::Prometheus,
        ));
    }
    // Only a host knows which of these are counters, and the picker's changes must keep them.
    let inputs = Alerts::new(&plan.typed_alerts, &setup.defines).map_err(Failure::Usage)?.inputs();
    plan.selection = plan.selection.extended_by(inputs.into_iter().map(Pattern::from).collect());
    let hosts = ssh::expand(&options.host).map_err(Failure::Usage)?;
    let transport = Transport {
        ssh: options.ssh.clone().unwrap_or("ssh".into()),
        program: options.remote_command.clone().unwrap_or("rocount-top".into()),
    };
    Ok((Box::new(ssh::start(&hosts, &transport, plan, &deliver)?), Origin::Hosts(hosts)))
}
