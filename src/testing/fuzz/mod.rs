//! The targets of `tests/fuzz`. Each takes any bytes, and must neither panic nor hang.

mod files;

use std::fs;
use std::io::{Seek, Write};
use std::time::Duration;

use crossterm::event::KeyCode;
use strum::VariantArray;

pub use self::files::{code_object, kernel_text, profile, user_text};
use super::Stepper;
use crate::analysis::{AlertSource, Alerts};
use crate::cli::encoder::FrameEncoder;
use crate::devices::amd::xgmi::{Smi, SmiRoute};
use crate::devices::amd::{AmdProvider, EventLines};
use crate::devices::demo::Scenario;
use crate::feed::Update;
use crate::feed::ssh::read_frames;
use crate::formats::prometheus::other_exporters;
use crate::formats::prometheus::rebuild::Families;
use crate::formats::prometheus::scrapes::Scrapes;
use crate::formats::prometheus::target::Exporter;
use crate::formats::prometheus::{MetricNames, Series};
use crate::formats::recording::{RecordingFile, TimeSpec, reseal};
use crate::formats::{Format, json};
use crate::model::display::printable;
use crate::model::formula::Defines;
use crate::model::{AgentFrame, Frame, Selection, Unit};
use crate::sampler::Provider;
use crate::ui::{App, Message, Mode, Offscreen};

const SECOND: Duration = Duration::from_secs(1);
/// Further frames would only run the same code again.
const MAX_FRAMES: usize = 4;

/// Two tables in a row, each half of the bytes, through every sensor of a GPU.
pub fn gpu_metrics(bytes: &[u8]) {
    let root = tempfile::tempdir().expect("a scratch directory");
    let device = root.path().join("sys/class/drm/card0/device");
    fs::create_dir_all(&device).expect("room for a directory");
    let write = |name, content: &[u8]| fs::write(device.join(name), content).expect("room for it");
    write("uevent", b"DRIVER=amdgpu\nPCI_SLOT_NAME=0000:05:00.0\n");
    write("gpu_metrics", b"");
    let mut provider = AmdProvider::new(root.path().into(), Smi::new(SmiRoute::Kernel));
    let mut gpu = Stepper::new(provider.scan().expect("a readable tree"), SECOND);
    gpu.select(Selection::new(true, None));
    let (first, second) = bytes.split_at(bytes.len() / 2);
    for table in [first, second] {
        write("gpu_metrics", table);
        let frame = gpu.step();
        for reading in &frame.agents[0].readings {
            let Some(value) = reading.measured() else { continue };
            let is_in_range =
                reading.metric.unit != Unit::Percent || (0.0..=100.0).contains(&value);
            assert!(value.is_finite() && is_in_range, "{reading:?}");
        }
        json::frame(&frame);
    }
}

/// As a definition over the demo's metrics, and as an alert.
pub fn expression(bytes: &[u8]) {
    thread_local!(static GPU: AgentFrame = {
        let mut demo = Stepper::demo(Scenario::Training, SECOND);
        demo.step();
        demo.step().agents.remove(0)
    });
    let text = String::from_utf8_lossy(bytes).into_owned();
    let _ = Alerts::default().add(&text, AlertSource::Flag, &Defines::default());
    let Ok(defines) = Defines::new([("it".into(), text)]) else { return };
    GPU.with(|gpu| {
        let bound = defines.bind(&gpu.catalogues);
        if !bound.catalogue.metrics.is_empty() {
            assert!(bound.reading(0, &gpu.readings, 1.0).measured().is_none_or(f64::is_finite));
        }
    });
}

/// The driver's event stream must parse alike when it is read whole and a byte at a time.
pub fn events(bytes: &[u8]) {
    let [whole, split] = [bytes.len().max(1), 1].map(|size| {
        let mut lines = EventLines::default();
        let mut events = Vec::new();
        for chunk in bytes.chunks(size) {
            lines.feed(chunk, |event| events.push(event));
        }
        events
    });
    assert_eq!(whole, split);
    assert!(whole.iter().all(|event| printable(&event.message) == event.message));
}

/// As it is, and with its checksums made right, so that the damage gets further.
pub fn recording(bytes: &[u8]) {
    for bytes in [bytes.into(), reseal(bytes)] {
        let mut file = tempfile::tempfile().expect("a scratch file");
        file.write_all(&bytes).and_then(|()| file.rewind()).expect("room for a file");
        let Ok(file) = RecordingFile::read(file) else { continue };
        let [from, to] = [TimeSpec::AfterStart(SECOND), TimeSpec::BeforeEnd(SECOND)].map(Some);
        file.ranges_between(from, to);
        for recording in &file.hosts {
            recording.frame_at(recording.span().1);
        }
        let frames = file.hosts.iter().flat_map(|recording| recording.frames_from(0).flatten());
        consume(frames.map(|(_, frame)| frame).take(MAX_FRAMES), "5");
    }
}

/// What comes from another host, through every export and every view.
pub fn remote(bytes: &[u8]) {
    let mut frames = Vec::new();
    let _ = read_frames(bytes, |frame| {
        if frames.len() < MAX_FRAMES {
            frames.push(frame);
        }
    });
    consume(frames.into_iter(), "123456c");
}

/// The series of a Prometheus server's answer.
pub fn prometheus(bytes: &[u8]) {
    let Ok(series) = serde_json::from_slice::<Vec<Series>>(bytes) else { return };
    let mut families = Families::default();
    families.learn(&series);
    let frames = Exporter::VARIANTS.iter().filter_map(|&exporter| {
        let scrapes = Scrapes::of(exporter, &series);
        match exporter {
            Exporter::Rocount => families.frame(scrapes.latest()?.samples, SECOND),
            other => Some(other_exporters::frame(other, scrapes.latest()?, SECOND)),
        }
    });
    consume(frames.take(MAX_FRAMES), "124");
}

/// `keys` are pressed once all frames are in, and the screen is drawn after each.
fn consume(frames: impl Iterator<Item = Frame>, keys: &str) {
    let encoder = |&format: &Format| FrameEncoder::new(format, MetricNames::Amd, true);
    let mut encoders: Vec<_> = Format::VARIANTS.iter().map(encoder).collect();
    let mut app = None;
    for frame in frames {
        for encoder in &mut encoders {
            let _ = encoder.encode(&frame);
        }
        let new_app = || App::with_defaults(Mode::Local, &[], Selection::default());
        app.get_or_insert_with(new_app).handle(Message::Update(Update::Frame(frame)));
    }
    let Some(mut app) = app else { return };
    let mut screen = Offscreen::new(100, 30);
    for key in keys.chars() {
        app.handle(Message::Key(KeyCode::Char(key).into()));
        assert!(screen.draw(&mut app).lines().all(|line| printable(line) == line));
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// Each file under `tests/fuzz/inputs` is a seed, or once broke its target.
    #[test]
    fn every_kept_input_passes() {
        let targets = [
            ("gpu_metrics", gpu_metrics as fn(&[u8])),
            ("expression", expression),
            ("events", events),
            ("recording", recording),
            ("remote", remote),
            ("prometheus", prometheus),
            ("user_text", user_text),
            ("profile", profile),
            ("code_object", code_object),
            ("kernel_text", kernel_text),
        ];
        for (name, target) in targets {
            let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/inputs");
            let inputs: Vec<_> = fs::read_dir(directory.join(name)).unwrap().collect();
            assert!(!inputs.is_empty(), "{name}");
            for input in inputs {
                target(&fs::read(input.unwrap().path()).unwrap());
            }
        }
    }
}
