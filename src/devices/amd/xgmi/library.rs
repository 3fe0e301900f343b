//! The event groups through AMD's library. This runs in the worker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::events::{EVENTS, Group};
use super::ffi;
use super::ffi::{SmiCounter, SmiDevice};
use crate::model::{Gap, GapKind, PciAddress, Total};
use crate::sampler::counters::{PassTotals, Totals, any_started};
use crate::sampler::worker::{About, Target, Vendor};

struct Library {
    file: PathBuf,
    devices: BTreeMap<PciAddress, Box<dyn SmiDevice>>,
    running: BTreeMap<Target, Vec<Result<SamplerHandle, Gap>>>,
}

struct SamplerHandle {
    counter: SmiCounter,
    /// The library gives each read's change, but its time as a total.
    count: u64,
}

pub fn load() -> Result<Box<dyn Vendor>, Gap> {
    let by_address = |device: Box<dyn SmiDevice>| Some((device.address().ok()?, device));
    let library = ffi::find_library()?;
    let devices = ffi::devices(&library)?.into_iter().filter_map(by_address).collect();
    Ok(Box::new(Library {
        file: library.file().unwrap_or(library.path),
        devices,
        running: BTreeMap::new(),
    }))
}

impl Library {
    fn device(&self, Target { pci, .. }: Target) -> Result<&dyn SmiDevice, Gap> {
        let unlisted =
            || GapKind::Unsupported.because(format!("the SMI library does not list {pci}"));
        self.devices.get(&pci).map(|device| &**device).ok_or_else(unlisted)
    }
}

impl Vendor for Library {
    fn about(&mut self, _: Target) -> About {
        About { library: self.file.display().to_string(), log_id: None }
    }

    fn free_slots(&mut self, target: Target) -> Result<usize, Gap> {
        let device = self.device(target)?;
        let free = device.free_slots(Group::DataOut as u32);
        Ok(free.or_else(|_| device.free_slots(Group::Xgmi as u32))? as usize)
    }

    fn start(&mut self, target: Target, counters: &[String]) -> Result<(), Gap> {
        let device = self.device(target)?;
        let start = |name: &String| {
            let event =
                EVENTS.iter().find(|event| event.name == name).ok_or(GapKind::Unsupported)?;
            device.check_supported(event.group() as u32)?;
            Ok(SamplerHandle { counter: device.start(event.id)?, count: 0 })
        };
        let running = any_started(counters.iter().map(start).collect())?;
        self.running.insert(target, running);
        Ok(())
    }

    fn read(&mut self, target: Target) -> Result<PassTotals, Gap> {
        let read = |running: &mut Result<SamplerHandle, Gap>| match running {
            Ok(SamplerHandle { counter, count }) => counter.read().map(|value| {
                *count = count.wrapping_add(value.events);
                Ok(Totals::single(Total {
                    count: *count as f64,
                    nanoseconds: value.total_running_ns,
                }))
            }),
            Err(gap) => Ok(Err(gap.clone())),
        };
        self.running.get_mut(&target).into_iter().flatten().map(read).collect()
    }

    fn stop(&mut self, target: Target) {
        self.running.remove(&target);
    }
}
