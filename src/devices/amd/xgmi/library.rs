//! The event groups through AMD's library. This runs in the worker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::events::{EVENTS, Group};
use super::ffi::{self, SmiCounter, SmiDevice};
use crate::model::{Gap, GapKind, PciAddress};
use crate::sampler::counters::{PassTotals, Totals, any_started};
use crate::sampler::worker::{CounterLibrary, Target};

struct SmiLibrary {
    file: PathBuf,
    devices: BTreeMap<PciAddress, Box<dyn SmiDevice>>,
    running: BTreeMap<Target, Vec<Result<SmiCounter, Gap>>>,
}

pub fn load() -> Result<impl CounterLibrary, Gap> {
    let library = ffi::find_library()?;
    let with_address = |device: Box<dyn SmiDevice>| Some((device.address().ok()?, device));
    let devices = ffi::devices(&library)?.into_iter().filter_map(with_address).collect();
    Ok(SmiLibrary { file: library.file(), devices, running: BTreeMap::new() })
}

impl SmiLibrary {
    fn device(&self, Target { pci, .. }: Target) -> Result<&dyn SmiDevice, Gap> {
        let unlisted =
            || GapKind::Unsupported.because(format!("the SMI library does not list {pci}"));
        self.devices.get(&pci).map(Box::as_ref).ok_or_else(unlisted)
    }
}

impl CounterLibrary for SmiLibrary {
    fn describe(&self) -> String {
        self.file.display().to_string()
    }

    fn free_slots(&mut self, target: Target) -> Result<usize, Gap> {
        let device = self.device(target)?;
        device.free_slots(Group::DataOut).or_else(|_| device.free_slots(Group::Xgmi))
    }

    fn start(&mut self, target: Target, counters: &[String]) -> Result<(), Gap> {
        let device = self.device(target)?;
        let start = |name: &String| {
            let event = EVENTS.iter().find(|event| event.name == name);
            device.start(event.ok_or(GapKind::Unsupported)?)
        };
        let running = any_started(counters.iter().map(start).collect())?;
        self.running.insert(target, running);
        Ok(())
    }

    fn read(&mut self, target: Target) -> Result<PassTotals, Gap> {
        let read = |counter: &mut Result<SmiCounter, Gap>| match counter {
            Ok(counter) => counter.read().map(|total| Ok(Totals::single(total))),
            Err(gap) => Ok(Err(gap.clone())),
        };
        self.running.get_mut(&target).into_iter().flatten().map(read).collect()
    }

    fn stop(&mut self, target: Target) {
        self.running.remove(&target);
    }
}
