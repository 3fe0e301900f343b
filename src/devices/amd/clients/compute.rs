//! KFD's processes, which is where HIP's work shows.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::Place;
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, numbers, text};
use crate::sampler::{GpuKey, Paced};

/// Which GPUs a process uses takes a read for each GPU of the machine.
const SURVEY_PACE: Duration = Duration::from_secs(4);
/// One read of the waves in flight is mostly noise.
const OCCUPANCY_READS: usize = 5;

#[derive(Default)]
pub struct ComputeProcess {
    uses: BTreeMap<u64, Use>,
    surveyed: Paced<()>,
}

/// One process's files on one agent.
struct Use {
    place: Place,
    has_queue: bool,
    vram: Attribute,
    occupancy: Attribute,
    evicted: Attribute,
    copying: Attribute,
    occupancies: VecDeque<f64>,
    /// The total of microseconds spent copying, and when it was read.
    copied: Option<(f64, Instant)>,
}

pub struct Figures {
    pub vram: Result<f64, Gap>,
    pub occupancy: Result<f64, Gap>,
    pub evicted: Result<f64, Gap>,
    pub copying: Result<f64, Gap>,
}

impl ComputeProcess {
    /// Now and then, finds which agents it has memory or a queue on. Returns whether they changed.
    pub fn survey(&mut self, directory: &Path, places: &[Place], now: Duration) -> bool {
        let before = Vec::from_iter(self.uses.keys().copied());
        self.surveyed.when_due(now, SURVEY_PACE, || {
            let number = |path: &Path| text(path)?.parse::<u64>().ok();
            let queues = directory.join("queues");
            let on_gpu = |queue| number(&queues.join(format!("{queue}/gpuid")));
            let queued: Vec<_> = numbers(&queues).into_iter().filter_map(on_gpu).collect();
            let mut known = std::mem::take(&mut self.uses);
            for (place, id) in places.iter().filter_map(|place| Some((place, place.gpu_id?))) {
                let has_queue = queued.contains(&id);
                if has_queue || number(&directory.join(format!("vram_{id}"))) > Some(0) {
                    let files =
                        known.remove(&id).unwrap_or_else(|| Use::new(directory, id, *place));
                    self.uses.insert(id, Use { has_queue, place: *place, ..files });
                }
            }
        });
        !self.uses.keys().eq(&before)
    }

    pub fn read(&mut self) -> impl Iterator<Item = (GpuKey, Figures)> {
        self.uses.values_mut().map(|files| (files.place.seat, files.read()))
    }
}

impl Use {
    fn new(directory: &Path, id: u64, place: Place) -> Self {
        let file = |name: String| Attribute::new(directory.join(name));
        Self {
            place,
            has_queue: false,
            vram: file(format!("vram_{id}")),
            occupancy: file(format!("stats_{id}/cu_occupancy")),
            evicted: file(format!("stats_{id}/evicted_ms")),
            copying: file(format!("sdma_{id}")),
            occupancies: VecDeque::new(),
            copied: None,
        }
    }

    fn read(&mut self) -> Figures {
        Figures {
            vram: amount(&mut self.vram),
            occupancy: self.occupancy(),
            evicted: amount(&mut self.evicted).map(|millis| millis / 1e3),
            copying: self.copying(),
        }
    }

    fn occupancy(&mut self) -> Result<f64, Gap> {
        // The read asks the hardware, which only a queue is sure to keep awake.
        if !self.has_queue {
            return Err(GapKind::NotScheduled.because("it has no queue on this GPU"));
        }
        let units = f64::from(self.place.compute_units.ok_or(GapKind::Unsupported)?);
        let filled = amount(&mut self.occupancy).and_then(|filled| match filled <= units {
            true => Ok(filled),
            false => Err(self.occupancy.fault("names more compute units than there are")),
        });
        let filled = filled.inspect_err(|_| self.occupancies.clear())?;
        self.occupancies.push_front(filled);
        self.occupancies.truncate(OCCUPANCY_READS);
        Ok(100.0 * self.occupancies.iter().sum::<f64>() / self.occupancies.len() as f64 / units)
    }

    fn copying(&mut self) -> Result<f64, Gap> {
        let before = self.copied.take();
        let (total, now) = *self.copied.insert((amount(&mut self.copying)?, Instant::now()));
        let (before, since) = before.ok_or_else(Gap::no_window)?;
        let share = (total - before) / 1e4 / (now - since).as_secs_f64();
        if share >= 0.0 { Ok(share) } else { Err(GapKind::Reset.into()) }
    }
}

fn amount(file: &mut Attribute) -> Result<f64, Gap> {
    let is_real = |&number: &u64| ![u64::from(u32::MAX), u64::MAX].contains(&number);
    file.parse(|text| text.parse().ok().filter(is_real)).map(|number| number as f64)
}
