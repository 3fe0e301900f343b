//! Reads the activity and the memory of one MIG instance.

use std::sync::Arc;
use std::time::Duration;

use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;

use super::Instance;
use crate::devices::nvidia::gpm::Gpm;
use crate::devices::nvidia::spec::{Method, SPECS, Spec};
use crate::devices::nvidia::{Failure, Gpu, plausible};
use crate::devices::sleep::RuntimeStatus;
use crate::model::display::printable;
use crate::model::{AgentId, Catalogue, Gap, GapKind, Reading, State};
use crate::sampler::{Report, Request, Selected, Source};

pub struct InstanceSensors {
    agent: AgentId,
    gpu: Gpu,
    instance: Instance,
    status: RuntimeStatus,
    /// In the order of the catalogue.
    specs: Vec<&'static Spec>,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    gpm: Gpm,
}

impl InstanceSensors {
    pub fn new(agent: AgentId, gpu: Gpu, instance: Instance) -> Self {
        let is_own = |spec: &&Spec| {
            use Method::{Busy, GpmShare, MemoryTotal, MemoryUsed};
            matches!(spec.method, Busy | GpmShare(_) | MemoryUsed | MemoryTotal)
        };
        let specs = Vec::from_iter(SPECS.iter().filter(is_own));
        Self {
            agent,
            status: RuntimeStatus::of(&gpu.directory),
            catalogue: Catalogue::of_sensors(specs.iter().map(|spec| spec.metric(None))),
            specs,
            selected: Selected::default(),
            gpm: Gpm::of_instance(instance.id),
            gpu,
            instance,
        }
    }

    /// NVML gives the handle of an instance that was destroyed to the next one that is made.
    fn exists(&self) -> Result<bool, Failure> {
        match self.instance.devices[0].uuid() {
            Err(NvmlError::InvalidArg | NvmlError::NotFound) => Ok(false),
            uuid => Ok(Some(&*printable(&uuid?)) == self.instance.identity.uuid.as_deref()),
        }
    }

    fn sample_gpm(&mut self, now: Duration) -> Result<(), (State, Gap)> {
        let failed = |failure: Failure| match failure {
            Failure::GpuLost => (State::Gone, failure.into()),
            _ => (State::Unresponsive, failure.into()),
        };
        self.status.check_awake().map_err(|gap| (State::Asleep, gap))?;
        if !self.exists().map_err(failed)? {
            return Err((State::Gone, GapKind::Error.because("the MIG instance was destroyed")));
        }
        self.gpm.sample_if_due(&*self.gpu.handle.clone().map_err(failed)?, now);
        Ok(())
    }

    fn read_selected(&mut self) -> Vec<Reading> {
        let memory = self.gpu.memory.read(&self.instance.devices[0]);
        let read = |&index: &usize| {
            let (metric, method) = (&self.catalogue.metrics[index], &self.specs[index].method);
            let value = match method {
                Method::MemoryUsed => memory.clone().map(|it| it.used),
                Method::MemoryTotal => memory.clone().map(|it| it.total),
                Method::GpmShare(ids) => self.gpm.max(ids),
                _ => self.gpm.max(&[GpmMetricId::GraphicsUtil]),
            };
            let capacity = memory.as_ref().ok().filter(|_| matches!(method, Method::MemoryUsed));
            let limit = capacity.map(|it| it.total).or(metric.peak);
            let value = value.map_err(Gap::from).and_then(|it| plausible::check(metric, it, limit));
            let is_window_mean = self.specs[index].uses_gpm();
            Reading { is_window_mean, limit, ..Reading::new(metric, value) }
        };
        self.selected.indices().iter().map(read).collect()
    }
}

impl Source for InstanceSensors {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        let Err((state, gap)) = self.sample_gpm(request.at) else {
            return vec![Report::new(self.agent, self.read_selected())];
        };
        // No later window may span the time in which nothing was read.
        self.gpm = Gpm::of_instance(self.instance.id);
        let metrics = self.selected.indices().iter().map(|&index| &self.catalogue.metrics[index]);
        let readings = metrics.map(|metric| Reading::new(metric, Err(gap.clone()))).collect();
        vec![Report { state, ..Report::new(self.agent, readings) }]
    }
}
