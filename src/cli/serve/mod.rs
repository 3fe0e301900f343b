//! `serve`: an endpoint for Prometheus.

pub mod http;

use std::net::{SocketAddr, TcpListener};

use tokio::runtime;
use tokio::sync::oneshot;

use self::http::Publisher;
use super::notes::NoteLogger;
use super::settings::Settings;
use crate::feed::release_on_suspend;
use crate::model::Error;
use crate::os::signals;
use crate::os::stderr::{NonBlockingWarnings, warn};
use crate::sampler::Run;

pub fn run(mut settings: Settings, address: SocketAddr) -> Result<(), Error> {
    // Anyone who reaches the port could read them.
    settings.plan.selection.wants_stacks = false;
    let listen_error = |error| Error::io(format_args!("listen on {address}"), error);
    let listener = TcpListener::bind(address).map_err(listen_error)?;
    let runtime =
        runtime::Builder::new_current_thread().enable_all().build().map_err(listen_error)?;
    let (stop, stopped) = oneshot::channel();
    signals::on_termination(move || stop.send(()).unwrap_or_default())?;

    // The sampler states its notes, and must not wait for a log that nobody reads.
    let _warnings = NonBlockingWarnings::begin().map_err(listen_error)?;
    let mut publisher = Publisher::new(settings.plan.interval, settings.output.metric_names);
    let latest = publisher.subscribe();
    let mine = settings.mine.clone();
    let mut notes = NoteLogger::default();
    let sampler =
        settings.open_sampler()?.start(Run::Measured { windows: None }, move |frame| {
            notes.state_all(&frame);
            publisher.publish(mine.apply(frame));
        })?;
    let _sampler = release_on_suspend(Box::new(sampler), &settings.plan.selection)?;
    warn(&format!("serving http://{}/metrics", listener.local_addr().map_err(listen_error)?));
    runtime.block_on(async {
        tokio::select! {
            served = http::serve(listener, latest) => served.map_err(listen_error),
            _ = stopped => Ok(()),
        }
    })
}
