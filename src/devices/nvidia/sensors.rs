//! Reads the sensors of one NVIDIA GPU.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;

use super::gpm::Gpm;
use super::spec::{Method, SPECS, Spec};
use super::{Failure, Gpu, links};
use crate::devices::sleep::SleepGuard;
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, GapKind, Instance, NoteKind, Reading, State, Unit, portable,
};
use crate::sampler::{Cached, FIRMWARE_PERIOD, Report, Request, SLOW_PERIOD, Selected, Source};

/// Reading the states takes a call for each port.
const LINK_STATE_PERIOD: Duration = Duration::from_secs(2);
/// GPM's percentages can overshoot a little.
const MAX_PERCENT: f64 = 105.0;
/// GPM gives traffic in MiB/s.
const MEBIBYTE: f64 = (1 << 20) as f64;

pub struct NvmlSensors {
    agent: AgentId,
    gpu: Gpu,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    guard: SleepGuard,
    gpm: Gpm,
    next_gpm_sample: Duration,
    /// In the order of the catalogue.
    caches: Vec<SensorCache>,
    link_states: Cached<Result<Vec<Instance>, Failure>>,
}

#[derive(Default)]
struct SensorCache {
    value: Cached<Result<f64, Failure>>,
    limit: Cached<Option<f64>>,
}

impl NvmlSensors {
    pub fn new(agent: AgentId, gpu: Gpu) -> Self {
        Self {
            agent,
            catalogue: Catalogue::of_sensors(SPECS.iter().map(Spec::metric)),
            selected: Selected::default(),
            guard: SleepGuard::new(&gpu.directory),
            gpm: Gpm::default(),
            next_gpm_sample: Duration::ZERO,
            caches: SPECS.iter().map(|_| SensorCache::default()).collect(),
            link_states: Cached::default(),
            gpu,
        }
    }

    fn read_selected(&mut self, now: Duration) -> Result<Vec<Reading>, Failure> {
        let readable = self.guard.check_readable(now);
        self.gpu.activity.is_paused.store(readable.is_err(), Ordering::Relaxed);
        readable?;
        let handle = self.gpu.handle.clone()?;
        let indices = self.selected.indices().to_vec();
        if now >= self.next_gpm_sample && indices.iter().any(|&index| SPECS[index].uses_gpm()) {
            self.gpm.sample(&handle);
            self.next_gpm_sample = now + FIRMWARE_PERIOD;
        }
        let mut readings = Vec::with_capacity(indices.len());
        for index in indices {
            readings.push(self.read(index, &handle, now)?);
        }
        let busy = readings.iter().find(|reading| reading.metric.name == portable::GPU_BUSY);
        let is_busy = busy.and_then(Reading::measured).is_some_and(|percent| percent >= 1.0);
        self.guard.observe(now, is_busy || self.gpu.activity.has_processes.load(Ordering::Relaxed));
        Ok(readings)
    }

    /// Fails only if the GPU is lost. Any other failure is a gap in the reading.
    fn read(&mut self, index: usize, gpu: &Device, now: Duration) -> Result<Reading, Failure> {
        let spec = &SPECS[index];

        let mut ports = || self.link_states.get(now, LINK_STATE_PERIOD, || links::states(gpu));
        let period = if spec.is_slow { SLOW_PERIOD } else { FIRMWARE_PERIOD };
        let value = self.caches[index].value.get(now, period, || match spec.method {
            Method::Nvml(query) => Ok(query(gpu)?),
            Method::GpmShare(ids) => self.gpm.max(ids),
            Method::GpmTraffic(total, _) => Ok(self.gpm.max(&[total])? * MEBIBYTE),
            Method::LinkStates => Ok(ports()?.iter().flat_map(|port| port.value).sum()),
            Method::Unsupported => Err(Failure::Other(GapKind::Unsupported.into())),
        });
        let instances = match (&value, &spec.method) {
            (Err(Failure::GpuLost), _) => return Err(Failure::GpuLost),
            (Ok(_), Method::LinkStates) => ports().ok(),
            (Ok(_), &Method::GpmTraffic(_, Some(first))) => {
                ports().ok().and_then(|ports| traffic_by_port(&self.gpm, &ports, first))
            }
            _ => None,
        };
        let metric = &self.catalogue.metrics[index];
        let mut value = value.map_err(Gap::from);
        if metric.unit == Unit::Percent {
            value = value.and_then(check_percent);
        }
        let limit = self.caches[index].limit.get(now, SLOW_PERIOD, || spec.limit?(gpu).ok());
        Ok(Reading {
            limit: limit.filter(|&limit| limit > 0.0),
            instances: instances.unwrap_or_default(),
            ..Reading::new(metric, value)
        })
    }

    fn report_failure(&self, failure: Failure) -> Report {
        let gap = Gap::from(failure.clone());
        let metrics = self.selected.indices().iter().map(|&index| &self.catalogue.metrics[index]);
        let readings = metrics.map(|metric| Reading::new(metric, Err(gap.clone()))).collect();
        let mut report = Report::new(self.agent, readings);
        match (failure, gap.kind) {
            (Failure::GpuLost, _) => report.state = State::Gone,
            (_, GapKind::Asleep) => report.state = State::Asleep,
            (_, GapKind::NotScheduled) => {}
            _ => report.notes.extend(gap.detail().map(|detail| NoteKind::Sensors.note(detail))),
        }
        report
    }
}

fn check_percent(value: f64) -> Result<f64, Gap> {
    if value <= MAX_PERCENT {
        return Ok(value.min(100.0));
    }
    Err(GapKind::Error.because(format!("NVML reports an impossible {value:.0}%")))
}

/// GPM's ids alternate between the two directions, so each port's is two after the previous one's.
fn traffic_by_port(gpm: &Gpm, ports: &[Instance], first: GpmMetricId) -> Option<Vec<Instance>> {
    let id = |port: &Instance| {
        let offset = 2 * u32::from(port.at.index(Dimension::Link)?);
        GpmMetricId::try_from(first.as_c() + offset).ok()
    };
    let ids: Vec<_> = ports.iter().map(id).collect::<Option<_>>()?;
    let instances = ports.iter().zip(gpm.values(&ids).ok()?).map(|(port, rate)| Instance {
        at: port.at,
        value: rate.map(|rate| rate * MEBIBYTE).map_err(|failure| Gap::from(failure).kind),
    });
    Some(instances.collect())
}

impl Source for NvmlSensors {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        match self.read_selected(request.at) {
            Ok(readings) => vec![Report::new(self.agent, readings)],
            Err(failure) => {
                // No later window may span the time in which nothing was read.
                self.gpm = Gpm::default();
                vec![self.report_failure(failure)]
            }
        }
    }
}
