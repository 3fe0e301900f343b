//! For benchmarks: the demo's frames, written to a recording or drawn on a screen.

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
use crate::ui::{App, Message, Mode, Offscreen};

const SECOND: Duration = Duration::from_secs(1);

/// Frames a second apart, made as fast as they can be.
pub fn record_demo(path: &Path, scenario: &str, frames: usize) {
    let mut demo = Stepper::demo(scenario.parse().expect("a scenario"), SECOND);
    let mut writer =
        Writer::open(path, Opening::New(Overwrite::Allowed), |_| ()).expect("a writable path");
    for _ in 0..frames {
        writer.push(&Arc::new(demo.step())).expect("room on the disk");
    }
    writer.finish().expect("room on the disk");
}

/// Each call gives the live view the next frame of `gpus` faulty GPUs, and returns the number of
/// agents.
pub fn live_view(gpus: usize, frames_per_drawing: u64) -> impl FnMut() -> usize {
    let mut devices = Vec::new();
    for node in 0..gpus as u32 / 8 {
        let mut demo = DemoProvider { scenario: Scenario::Faults, seed: node.into() };
        for mut device in demo.scan().expect("it reads nothing") {
            for pci in device.identities.iter_mut().flat_map(|identity| &mut identity.pci) {
                pci.domain = node;
            }
            devices.push(device);
        }
    }
    let mut sampler = Stepper::new(devices, SECOND);
    let mut app = App::with_defaults(Mode::Local, &[], Selection::default());
    let mut screen = Offscreen::new(200, 60);
    let mut frames = 0_u64;
    move || {
        let frame = sampler.step();
        let agents = frame.agents.len();
        app.handle(Message::Update(Update::Frame(frame)));
        frames += 1;
        if frames.is_multiple_of(frames_per_drawing) {
            screen.draw(&mut app);
        }
        agents
    }
}

/// Each call draws the Hosts view, and returns the length of its text.
pub fn fleet_screen(hosts: usize, with_new_frames: bool) -> impl FnMut() -> usize {
    let scenarios = [Scenario::Training, Scenario::Inference, Scenario::Faults];
    let mut demos = scenarios.map(|scenario| Stepper::demo(scenario, SECOND));
    let frame =
        |host: usize| Frame { host: format!("node{host:03}").into(), ..demos[host % 3].step() };
    let frames: Vec<_> = (0..hosts).map(frame).collect();
    let mut app = App::with_defaults(Mode::Prometheus, &[], Selection::default());
    let mut screen = Offscreen::new(200, 60);
    let mut needs_frames = true;
    move || {
        if needs_frames {
            for frame in &frames {
                app.handle(Message::Update(Update::Frame(frame.clone())));
            }
        }
        needs_frames = with_new_frames;
        screen.draw(&mut app).lines().map(|line| line.trim().len()).sum()
    }
}
