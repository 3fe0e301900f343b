//! CUPTI as the worker's library of counters.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::ffi::{Cupti, Host, MetricKind};
use super::metrics::{factors, products_of};
use super::pass::Pass;
use super::session::Session;
use crate::model::{Gap, GapKind};
use crate::sampler::counters::PassTotals;
use crate::sampler::worker::{CounterLibrary, Definition, Target};

/// The hardware writes more records the more it counts, whatever the time between samples. Under
/// load, the counters of an H100's SMs fill its buffer in less than a second.
const DECODE_PERIOD: Duration = Duration::from_millis(100);

struct PmSampling {
    cupti: Arc<Cupti>,
    /// Shared with the thread that decodes between reads.
    state: Arc<Mutex<State>>,
}

struct State {
    session: Session,
    /// Each pass that has run, by its counters.
    passes: HashMap<Vec<String>, Pass>,
    running: Option<Vec<String>>,
}

impl State {
    /// Brings the running pass up to date.
    fn decode(&mut self) -> Option<&Pass> {
        let pass = self.passes.get_mut(self.running.as_ref()?)?;
        pass.decode(&mut self.session);
        Some(pass)
    }
}

pub fn load() -> Result<impl CounterLibrary, Gap> {
    let cupti = Cupti::start()?;
    let session = Session::new(cupti.clone());
    let state = Arc::new(Mutex::new(State { session, passes: HashMap::new(), running: None }));
    let shared = Arc::downgrade(&state);
    thread::Builder::new()
        .spawn(move || keep_decoding(&shared))
        .map_err(|error| GapKind::Error.because(format!("cannot start a thread: {error}")))?;
    Ok(PmSampling { cupti, state })
}

fn keep_decoding(state: &Weak<Mutex<State>>) {
    loop {
        thread::sleep(DECODE_PERIOD);
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock();
        state.decode();
    }
}

impl CounterLibrary for PmSampling {
    fn describe(&self) -> String {
        self.cupti.library.file().display().to_string()
    }

    fn list(&mut self, _: Target) -> Result<Vec<Definition>, Gap> {
        let host = Host::new(&self.cupti, &[])?;
        let mut definitions = Vec::new();
        for kind in [MetricKind::Counter, MetricKind::Ratio, MetricKind::Throughput] {
            for base in host.base_metrics(kind)? {
                let suffixes: &[_] = match kind {
                    MetricKind::Counter => &["sum", "avg"],
                    MetricKind::Ratio if base.name.ends_with("hit_rate") => &["pct"],
                    MetricKind::Ratio => &["ratio"],
                    MetricKind::Throughput => &["avg.pct_of_peak_sustained_elapsed"],
                };
                for suffix in suffixes {
                    let name = format!("{}.{suffix}", base.name);
                    definitions.push(Definition { name, ..base.clone() });
                }
            }
        }
        definitions.extend(products_of(&definitions));
        Ok(definitions)
    }

    fn fits(&mut self, _: Target, counters: &[String]) -> Result<bool, Gap> {
        let metrics: BTreeSet<_> = counters.iter().flat_map(|counter| factors(counter)).collect();
        let host = Host::new(&self.cupti, &Vec::from_iter(metrics))?;
        Ok(host.configure().is_ok_and(|(_, passes)| passes <= 1))
    }

    fn start(&mut self, _: Target, counters: &[String]) -> Result<(), Gap> {
        let State { session, passes, running } = &mut *self.state.lock();
        passes.entry(counters.to_vec()).or_insert_with(|| Pass::new(counters)).start(session)?;
        *running = Some(counters.to_vec());
        Ok(())
    }

    fn read(&mut self, _: Target) -> Result<PassTotals, Gap> {
        self.state.lock().decode().ok_or(GapKind::NotScheduled)?.totals()
    }

    fn stop(&mut self, _: Target) {
        let mut state = self.state.lock();
        state.running = None;
        state.session.stop();
    }
}

impl Drop for PmSampling {
    /// The process may end before the other thread lets go of the state.
    fn drop(&mut self) {
        self.state.lock().session.disable();
    }
}
