pub mod http;

use std::net::{SocketAddr, TcpListener};

use tokio::runtime;
use tokio::sync::oneshot;

use self::http::{publisher, serve};
use super::setup::{Setup, note_teller, state_cost};
use crate::model::Failure;
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;

pub fn run(setup: &mut Setup, address: SocketAddr) -> Result<(), Failure> {
    let failure = |error| Failure::io(format_args!("listen on {address}"), &error);
    let listener = TcpListener::bind(address).map_err(failure)?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(failure)?;
    let (stop, stopped) = oneshot::channel();
    signals::on_termination(move || stop.send(()).unwrap_or_default())?;

    let (mut publish, latest) =
        publisher(setup.plan.interval, setup.options.metric_names.unwrap_or_default());
    let (narrow, mut has_stated_cost) = (setup.narrowing(), false);
    let mut tell_notes = note_teller();
    let _running =
        setup.plan.open_sampler()?.start(Run::Measured { windows: None }, move |frame| {
            if frame.caution().is_some() && !std::mem::replace(&mut has_stated_cost, true) {
                state_cost(&frame);
            }
            tell_notes(&frame);
            publish(narrow(frame));
        })?;
    warn(&format!("serving http://{}/metrics", listener.local_addr().map_err(failure)?));
    runtime.block_on(async {
        tokio::select! {
            served = serve(listener, latest) => served.map_err(failure),
            _ = stopped => Ok(()),
        }
    })
}
