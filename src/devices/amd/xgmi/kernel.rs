//! The event groups straight from amdgpu's perf PMUs.

use std::path::{Path, PathBuf};

use super::events::{EVENTS, Group, LinkEvent};
use crate::devices::amd::Gpu;
use crate::model::{Gap, GapKind, MetricIndex};
use crate::os::perf::{self, RunningEvent};
use crate::os::sysfs::{Attribute, hex, text};
use crate::sampler::counters::{Counters, PassTotals, Totals, any_started};

/// The counters belong to the GPU, so one CPU is enough, and more would take more slots.
const CPU: usize = 0;

pub struct Pmus {
    xgmi: PathBuf,
    data_out: PathBuf,
    free_slots: Attribute,
}

impl Pmus {
    pub fn of(root: &Path, gpu: &Gpu) -> Self {
        let devices = root.join("sys/bus/event_source/devices");
        let card = gpu.card.map(|card| card.to_string()).unwrap_or_default();
        Self {
            xgmi: devices.join(format!("amdgpu_df_{card}")),
            data_out: devices.join(format!("amdgpu_{card}")),
            free_slots: Attribute::new(gpu.directory.join("df_cntr_avail")),
        }
    }

    pub fn events(&self) -> Vec<&'static LinkEvent> {
        if !self.xgmi.exists() && !self.data_out.exists() {
            return Vec::new();
        }
        EVENTS.iter().filter(|event| self.terms_file(event).exists()).collect()
    }

    fn directory(&self, event: &LinkEvent) -> &Path {
        match event.group() {
            Group::Xgmi => &self.xgmi,
            Group::DataOut => &self.data_out,
        }
    }

    fn terms_file(&self, event: &LinkEvent) -> PathBuf {
        self.directory(event).join("events").join(event.kernel_name)
    }

    fn perf_event(&self, event: &LinkEvent) -> Result<perf::Event, Gap> {
        let directory = self.directory(event);
        let terms = text(self.terms_file(event))
            .ok_or_else(|| GapKind::Unsupported.because("the kernel has no PMU for this event"))?;
        let config = encode(&terms, |term| text(directory.join("format").join(term)));
        let pmu = text(directory.join("type")).and_then(|number| number.parse().ok());
        let (Some(pmu), Some(config)) = (pmu, config) else {
            let cause = format!("the PMU's description of {} is malformed", event.kernel_name);
            return Err(GapKind::Error.because(cause));
        };
        // The driver loses its count whenever the kernel rotates an event, so it is pinned.
        Ok(perf::Event { pmu, config, pinned: true })
    }
}

/// Packs terms like `event=0x7,umask=0x2` by formats like `config:16-23`.
fn encode(terms: &str, format_of: impl Fn(&str) -> Option<String>) -> Option<u64> {
    let mut config = 0;
    for term in terms.split(',').map(str::trim) {
        let (name, value) = term.split_once('=').unwrap_or((term, "1"));
        let value = if value.starts_with("0x") { hex(value)? } else { value.parse().ok()? };
        // The name becomes that of a file.
        if name.contains('/') {
            return None;
        }
        let format = format_of(name)?;
        let bits = format.strip_prefix("config:")?;
        let (low, high) = bits.split_once('-').unwrap_or((bits, bits));
        let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
        if low > high || high >= u64::BITS || u64::BITS - value.leading_zeros() > high - low + 1 {
            return None;
        }
        config |= value << low;
    }
    Some(config)
}

pub struct KernelCounters {
    pmus: Pmus,
    /// In the order of the catalogue, each with its perf event once that has been looked up.
    events: Vec<(&'static LinkEvent, Option<perf::Event>)>,
    running: Vec<Result<RunningEvent, Gap>>,
}

impl KernelCounters {
    pub fn new(pmus: Pmus, events: Vec<&'static LinkEvent>) -> Self {
        Self { pmus, events: events.into_iter().map(|e| (e, None)).collect(), running: Vec::new() }
    }

    fn start_one(&mut self, index: MetricIndex) -> Result<RunningEvent, Gap> {
        let (event, known) = &mut self.events[index];
        match known {
            Some(perf_event) => perf_event.start(CPU),
            None => known.insert(self.pmus.perf_event(event)?).start(CPU),
        }
    }
}

impl Counters for KernelCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.running = any_started(set.iter().map(|&index| self.start_one(index)).collect())?;
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        // An event that lost its slot stays dead until it is opened again, so that ends the pass.
        let read = |event: &mut Result<RunningEvent, Gap>| match event {
            Ok(event) => event.read().map(|total| Ok(Totals::single(total))),
            Err(gap) => Ok(Err(gap.clone())),
        };
        self.running.iter_mut().map(read).collect()
    }

    fn stop(&mut self) {
        self.running.clear();
    }

    fn free_slots(&mut self) -> Option<usize> {
        self.pmus.free_slots.parse(|free| free.parse().ok()).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn amdgpu_format(term: &str) -> Option<String> {
        let formats =
            [("event", "0-7"), ("instance", "8-15"), ("umask", "16-23"), ("type", "56-63")];
        formats.iter().find(|(name, _)| *name == term).map(|(_, bits)| format!("config:{bits}"))
    }

    #[test]
    fn real_events_pack_as_the_driver_expects() {
        let config = |terms| encode(terms, amdgpu_format);
        assert_eq!(config("event=0x7,instance=0x46,umask=0x2"), Some(0x02_4607));
        assert_eq!(
            config("event=0x7,instance=0x4b,umask=0x2,type=0x2"),
            Some(0x0200_0000_0002_4b07)
        );
        for malformed in ["event=0x100", "colour=1", "event=", "../event=1", ""] {
            assert_eq!(config(malformed), None, "{malformed}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_term_never_leaves_its_bits(value: u16, low in 0..80u32, high in 0..80u32) {
            if let Some(config) = encode(&format!("x={value}"), |_| Some(format!("config:{low}-{high}"))) {
                prop_assert_eq!(config >> low, u64::from(value));
                prop_assert_eq!(u128::from(config) >> (high + 1), 0);
            }
        }
    }
}
