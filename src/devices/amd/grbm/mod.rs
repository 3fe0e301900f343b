//! Each block's busy share, from polling the GRBM status registers. It needs no ROCm.

mod ffi;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{io, thread};

use super::{Gpu, is_among};
use crate::devices::sleep::RuntimeStatus;
use crate::model::{AgentId, Catalogue, Gap, GapKind, Metric, Origin, Reading, Unit};
use crate::sampler::{Report, Request, Selected, Source};

const BLOCKS: &str = include_str!("../../../../assets/amd/grbm.tsv");
/// GRBM_STATUS and GRBM_STATUS2.
const REGISTERS: [u32; 2] = [0x2004, 0x2002];
/// Not a divisor of common frame times, so that it does not lock on to one phase of them.
const POLL_PAUSE: Duration = Duration::from_micros(3700);
const CAUTION: &str = "polling GRBM keeps the shaders powered, which raises the GPU's idle power";

pub struct Grbm {
    agent: AgentId,
    render_node: PathBuf,
    status: RuntimeStatus,
    catalogue: Arc<Catalogue>,
    /// Each metric's register and bit.
    bits: Vec<(usize, usize)>,
    selected: Selected,
    /// The polling thread ends when this is dropped.
    polls: Result<Arc<Mutex<Polls>>, Gap>,
}

#[derive(Default)]
struct Polls {
    count: u32,
    /// How often each bit of each register was set.
    set: [[u32; 32]; REGISTERS.len()],
    failure: Option<Gap>,
}

impl Grbm {
    /// `None` before gfx8, where the registers lie elsewhere.
    pub fn new(root: &Path, gpu: &Gpu, agent: AgentId) -> Option<Self> {
        let arch =
            gpu.arch().filter(|arch| is_among(arch, "gfx8?? gfx9?? gfx10?? gfx11?? gfx12??"))?;
        let block = |line: &str| {
            let [name, register, bit, globs, what] =
                line.split('\t').collect::<Vec<_>>().try_into().ok()?;
            let description =
                format!("Share of polls that found {what} busy. On MI300, of the first XCC.");
            let origin = Origin::Counter(Vec::new());
            let metric = Metric::new(
                &format!("grbm.{name}"),
                Unit::Percent,
                "GRBM polling",
                &description,
                origin,
            );
            is_among(&arch, globs)
                .then_some((Arc::new(metric), (register.parse().ok()?, bit.parse().ok()?)))
        };
        let (metrics, bits) =
            BLOCKS.lines().skip(1).filter_map(block).unzip::<_, (usize, usize), _, _>();
        Some(Self {
            agent,
            render_node: root.join(format!("dev/dri/renderD{}", gpu.render_minor?)),
            status: RuntimeStatus::of(&gpu.directory),
            catalogue: Arc::new(Catalogue {
                metrics,
                cost_note: Some(CAUTION.into()),
                ..Catalogue::default()
            }),
            bits,
            selected: Selected::default(),
            polls: Err(Gap::no_window()),
        })
    }

    fn start(&mut self) -> Result<Arc<Mutex<Polls>>, Gap> {
        self.status.check_awake()?;
        let node = File::options().read(true).write(true).open(&self.render_node);
        let node = node.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                GapKind::Denied.because("the render node needs the group `render`")
            }
            _ => GapKind::Unsupported
                .because(format!("cannot open {}: {error}", self.render_node.display())),
        })?;
        let polls = Arc::default();
        let shared = Arc::downgrade(&polls);
        let spawned =
            thread::Builder::new().name("grbm".into()).spawn(move || poll(&node, &shared));
        spawned.map(|_| polls).map_err(|error| GapKind::Error.because(error.to_string()))
    }
}

fn poll(node: &File, shared: &Weak<Mutex<Polls>>) {
    while shared.strong_count() > 0 {
        let values: io::Result<Vec<_>> =
            REGISTERS.iter().map(|&at| ffi::read_register(node, at)).collect();
        let Some(shared) = shared.upgrade() else { return };
        let mut polls = shared.lock().unwrap_or_else(PoisonError::into_inner);
        match values {
            Ok(values) if values.contains(&u32::MAX) => {}
            Ok(values) => {
                polls.count += 1;
                for (set, value) in polls.set.iter_mut().zip(values) {
                    set.iter_mut().zip(0..).for_each(|(count, bit)| *count += value >> bit & 1);
                }
            }
            Err(error) => {
                let cause = format!("the driver refuses to read the GRBM registers: {error}");
                return polls.failure = Some(GapKind::Unsupported.because(cause));
            }
        }
        drop(polls);
        drop(shared);
        thread::sleep(POLL_PAUSE);
    }
}

impl Source for Grbm {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let window = self.polls.clone().and_then(|polls| {
            let window = std::mem::take(&mut *polls.lock().unwrap_or_else(PoisonError::into_inner));
            match (window.failure, window.count) {
                (Some(gap), _) => Err(gap).inspect_err(|gap| self.polls = Err(gap.clone())),
                (None, 0) => {
                    Err(GapKind::NotScheduled.because("no poll gave a value in this window"))
                }
                (None, count) => Ok((window.set, f64::from(count))),
            }
        });
        self.adjust(request);
        let read = |&at: &usize| {
            let (register, bit) = self.bits[at];
            let share =
                window.as_ref().map(|(set, count)| 100.0 * f64::from(set[register][bit]) / count);
            Reading::new(&self.catalogue.metrics[at], share.map_err(Gap::clone))
        };
        vec![Report::new(self.agent, self.selected.indices().iter().map(read).collect())]
    }

    fn adjust(&mut self, request: &Request) {
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        if self.selected.indices().is_empty() || request.next_tick.is_none() {
            self.polls = Err(Gap::no_window());
        } else if self.polls.is_err() {
            self.polls = self.start();
        }
    }
}
