//! The demo's frames, going into recordings and onto screens.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Stepper;
use crate::devices::demo::{DemoProvider, Scenario};
use crate::feed::Update;
use crate::formats::recording::{Opening, Writer};
use crate::model::{Frame, Selection};
use crate::os::output::Overwrite;
use crate::sampler::Provider;
use crate::ui::{App, Event, Keymap, Mode, Offscreen, Themes};

const SECOND: Duration = Duration::from_secs(1);

/// Frames a second apart, made as fast as they can be.
pub fn record_demo(path: &Path, scenario: &str, frames: usize) {
    let mut demo = Stepper::demo(scenario.parse().expect("a scenario"), SECOND);
    let mut writer = Writer::open(path, Opening::New(Overwrite::Allowed)).expect("a writable path");
    let written = (0..frames).try_for_each(|_| writer.push(&Arc::new(demo.step())));
    written.and_then(|()| writer.finish()).expect("room on the disk");
}

pub(super) fn app() -> App {
    let (theme, keymap) = (Themes::under(None).load("dark"), Keymap::with(&[]));
    App::new(theme.expect("built in"), keymap.expect("built in"), Selection::default(), SECOND, 900)
}

/// Each call takes the next frame of `gpus` faulty GPUs into the live view, which is drawn for one
/// frame in `per_drawing`. It returns the number of agents.
pub fn live_view(gpus: usize, per_drawing: u64) -> impl FnMut() -> usize {
    let nodes = (0..gpus as u32 / 8).flat_map(|node| {
        let mut devices = DemoProvider { scenario: Scenario::Faults, seed: node.into() }.scan();
        let addresses = devices
            .iter_mut()
            .flat_map(|device| &mut device.identities)
            .flat_map(|identity| &mut identity.pci);
        addresses.for_each(|pci| pci.domain = node);
        devices
    });
    let (mut sampler, mut app, mut screen) =
        (Stepper::new(nodes.collect(), SECOND), app(), Offscreen::new(200, 60));
    let mut frames = 0_u64;
    move || {
        let frame = sampler.step();
        let agents = frame.agents.len();
        app.handle(Event::Update(Update::Frame(frame)));
        frames += 1;
        frames.is_multiple_of(per_drawing).then(|| screen.draw(&mut app));
        agents
    }
}

/// Each call draws the fleet view, and counts the cells that are not blank.
pub fn fleet_screen(hosts: usize, with_frames: bool) -> impl FnMut() -> usize {
    let mut demos = [Scenario::Training, Scenario::Inference, Scenario::Faults]
        .map(|one| Stepper::demo(one, SECOND));
    let frame =
        |nth: usize| Frame { host: format!("node{nth:03}").into(), ..demos[nth % 3].step() };
    let frames: Vec<_> = (0..hosts).map(frame).collect();
    let (mut app, mut screen, mut is_first) = (app(), Offscreen::new(200, 60), true);
    app.watch(Mode::Fleet, &[]);
    move || {
        if std::mem::take(&mut is_first) || with_frames {
            frames
                .iter()
                .for_each(|frame| drop(app.handle(Event::Update(Update::Frame(frame.clone())))));
        }
        screen.draw(&mut app).lines().map(|line| line.trim().len()).sum()
    }
}
