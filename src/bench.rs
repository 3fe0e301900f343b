//! What `benches/` measures. Not part of the stable interface.

use std::hint::black_box;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use crate::model::Selection;
use crate::sampler::{Run, Sampler, Settings, Stepper};
use crate::sources::Provider;
use crate::sources::amd::AmdProvider;
use crate::sources::smi::{Route, Smi};

fn amd(root: &Path) -> AmdProvider {
    AmdProvider::new(root.into(), Smi::new(Route::Kernel))
}

/// Each call makes one frame of the GPUs under `root`, a second after the last, and counts its readings.
pub fn sensor_sample(root: &Path) -> impl FnMut() -> usize + use<> {
    let mut stepper = Stepper::new(amd(root).scan(), Duration::from_secs(1));
    stepper.select(Selection::default());
    move || black_box(stepper.step()).agents.iter().map(|agent| agent.readings.len()).sum()
}

/// Runs the real sampler, with its threads, timers and rescans. Each call waits for one frame.
pub fn sampler_tick(root: &Path, interval: Duration) -> impl FnMut() -> usize + use<> {
    let settings = Settings {
        interval,
        selection: Selection::default(),
        agents: Vec::new(),
        host: "".into(),
        simulated: false,
    };
    let (sender, frames) = mpsc::channel();
    let sampler =
        Sampler::open(vec![Box::new(amd(root))], settings).expect("the tree can be scanned");
    let running = sampler.start(Run::Live, move |frame| drop(sender.send(frame)));
    move || {
        let _keep_running = &running;
        frames.recv().map_or(0, |frame| frame.agents.len())
    }
}
