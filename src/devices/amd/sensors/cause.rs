//! Checks a throttle sensor against the power or the temperature that would cause the throttling.
//!
//! Some firmware counts every tick as throttled, even on a cool and idle GPU.

use super::probe::{Hardware, Probe, Tick};
use super::spec::CauseSpec;
use crate::model::{Gap, GapKind};
use crate::sampler::{FIRMWARE_PERIOD, SLOW_PERIOD};

pub struct Cause {
    spec: &'static CauseSpec,
    probes: Vec<Probe>,
    limit: Option<Probe>,
}

impl Cause {
    pub fn new(spec: &'static CauseSpec, hardware: &Hardware) -> Self {
        let probes = spec.from.iter().filter_map(|method| hardware.probe(method, FIRMWARE_PERIOD));
        let limit = spec.limit.as_ref().and_then(|method| hardware.probe(method, SLOW_PERIOD));
        Self { spec, probes: probes.collect(), limit }
    }

    /// The gap to show if the GPU cannot have been throttled for this share of the time.
    pub fn contradiction(&mut self, share: f64, tick: &mut Tick) -> Option<Gap> {
        let mut read = |probe: &mut Probe| {
            (probe.read)(tick).ok()?.first()?.value.ok().filter(|&value| value > 0.0)
        };
        let value = self.probes.iter_mut().find_map(&mut read)?;
        let limit = self.limit.as_mut().and_then(read).or(self.spec.usual_limit)?;
        // A mean power falls with the share of time at the limit, while heat lingers.
        let share = if self.spec.is_mean { share } else { 1.0 };
        (value < share * self.spec.min_of_limit * limit)
            .then(|| GapKind::Error.because("the firmware reports throttling far below the limit"))
    }
}
