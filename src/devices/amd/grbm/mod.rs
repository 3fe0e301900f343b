//! How busy each hardware block is, from polling the GRBM status registers. It needs no ROCm.

mod ffi;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use super::{Gpu, arch_matches};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{AgentId, Catalogue, Gap, GapKind, Metric, Origin, Reading, Unit};
use crate::sampler::{Report, Request, Selected, Source};

const BLOCKS: &str = include_str!("../../../../assets/amd/grbm.tsv");
/// Before gfx8 the registers have other offsets.
const SUPPORTED_ARCHS: &str = "gfx8?? gfx9?? gfx10?? gfx11?? gfx12??";
/// GRBM_STATUS and GRBM_STATUS2.
const REGISTERS: [u32; 2] = [0x2004, 0x2002];
/// Not a divisor of common frame times, so that polls do not always hit one phase of a frame.
const POLL_PERIOD: Duration = Duration::from_micros(3700);
const COST_NOTE: &str = "polling GRBM keeps the shaders powered, which raises the GPU's idle power";

pub struct GrbmSource {
    agent: AgentId,
    render_node: PathBuf,
    status: RuntimeStatus,
    catalogue: Arc<Catalogue>,
    /// Each metric's register and bit.
    bits: Vec<(usize, usize)>,
    selected: Selected,
    /// Shared with the polling thread, which ends when this is dropped.
    polls: Result<Arc<Mutex<Polls>>, Gap>,
}

/// The polls since the last sample.
#[derive(Default)]
struct Polls {
    count: u32,
    /// How often each bit of each register was set.
    busy: [[u32; 32]; REGISTERS.len()],
    failure: Option<Gap>,
}

impl GrbmSource {
    pub fn new(root: &Path, gpu: &Gpu, agent: AgentId) -> Option<Self> {
        let arch = gpu.arch().filter(|arch| arch_matches(arch, SUPPORTED_ARCHS))?;
        let (metrics, bits) = BLOCKS.lines().filter_map(|line| parse_block(line, &arch)).unzip();
        let cost_note = Some(COST_NOTE.into());
        Some(Self {
            agent,
            render_node: root.join(format!("dev/dri/renderD{}", gpu.render_minor?)),
            status: RuntimeStatus::of(&gpu.directory),
            catalogue: Arc::new(Catalogue { metrics, cost_note, ..Catalogue::default() }),
            bits,
            selected: Selected::default(),
            polls: Err(Gap::no_window()),
        })
    }

    fn start_polling(&mut self) -> Result<Arc<Mutex<Polls>>, Gap> {
        self.status.check_awake()?;
        let path = &self.render_node;
        let node = File::options().read(true).write(true).open(path).map_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied {
                GapKind::Denied.because("the render node needs the group `render`")
            } else {
                GapKind::Unsupported.because(format!("cannot open {}: {error}", path.display()))
            }
        })?;
        let polls = Arc::default();
        let shared = Arc::downgrade(&polls);
        let thread = thread::Builder::new().name("grbm".into()).spawn(move || poll(&node, &shared));
        thread.map_err(|error| GapKind::Error.because(error.to_string()))?;
        Ok(polls)
    }

    fn take_polls(&mut self) -> Result<Polls, Gap> {
        let polls = std::mem::take(&mut *self.polls.clone()?.lock());
        if let Some(gap) = polls.failure {
            self.polls = Err(gap.clone());
            return Err(gap);
        }
        if polls.count == 0 {
            return Err(GapKind::NotScheduled.because("no poll gave a value in this window"));
        }
        Ok(polls)
    }
}

/// A line of `grbm.tsv`, if it applies to `arch`.
fn parse_block(line: &str, arch: &str) -> Option<(Arc<Metric>, (usize, usize))> {
    let [name, register, bit, archs, block] = Vec::from_iter(line.split('\t')).try_into().ok()?;
    let position = (register.parse().ok()?, bit.parse().ok()?);
    let name = format!("grbm.{name}");
    let about = format!("Share of polls that found {block} busy. On MI300, of the first XCC.");
    let origin = Origin::Counter(Vec::new());
    let metric = Metric::new(&name, Unit::Percent, "GRBM polling", &about, origin);
    arch_matches(arch, archs).then(|| (Arc::new(metric), position))
}

fn poll(node: &File, shared: &Weak<Mutex<Polls>>) {
    while shared.strong_count() > 0 {
        let values: io::Result<Vec<_>> =
            REGISTERS.iter().map(|&register| ffi::read_register(node, register)).collect();
        let Some(polls) = shared.upgrade() else { return };
        match values {
            Ok(values) => polls.lock().add(&values),
            Err(error) => {
                let cause = format!("the driver refuses to read the GRBM registers: {error}");
                polls.lock().failure = Some(GapKind::Unsupported.because(cause));
                return;
            }
        }
        drop(polls);
        thread::sleep(POLL_PERIOD);
    }
}

impl Polls {
    fn add(&mut self, values: &[u32]) {
        // All ones is a failed read, not a GPU with every block busy.
        if values.contains(&u32::MAX) {
            return;
        }
        self.count += 1;
        for (counts, value) in self.busy.iter_mut().zip(values) {
            for (bit, count) in counts.iter_mut().enumerate() {
                *count += value >> bit & 1;
            }
        }
    }

    fn percent_busy(&self, (register, bit): (usize, usize)) -> f64 {
        100.0 * f64::from(self.busy[register][bit]) / f64::from(self.count)
    }
}

impl Source for GrbmSource {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let polls = self.take_polls();
        self.adjust(request);
        let readings = self.selected.indices().iter().map(|&index| {
            let percent = polls.as_ref().map(|polls| polls.percent_busy(self.bits[index]));
            Reading::new(&self.catalogue.metrics[index], percent.map_err(Gap::clone))
        });
        vec![Report::new(self.agent, readings.collect())]
    }

    fn adjust(&mut self, request: &Request) {
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        if self.selected.indices().is_empty() || request.next_tick.is_none() {
            self.polls = Err(Gap::no_window());
        } else if self.polls.is_err() {
            self.polls = self.start_polling();
        }
    }
}
