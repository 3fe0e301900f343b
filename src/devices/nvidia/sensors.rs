//! Reads the sensors of one NVIDIA GPU.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;

use super::gpm::Gpm;
use super::memory::Amounts;
use super::spec::{Method, SPECS, Spec};
use super::window::{Value, Window};
use super::{Failure, Gpu, links, mig, plausible};
use crate::devices::limits::possible_range;
use crate::devices::sleep::SleepGuard;
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, GapKind, Instance, NoteKind, Reading, State, portable,
};
use crate::sampler::{Cached, FIRMWARE_PERIOD, Report, Request, SLOW_PERIOD, Selected, Source};

/// Reading the states takes a call for each port.
const LINK_STATE_PERIOD: Duration = Duration::from_secs(2);
/// An administrator can make and destroy MIG instances at any time.
const MIG_PERIOD: Duration = Duration::from_secs(5);
/// GPM gives traffic in MiB/s.
const MEBIBYTE: f64 = (1 << 20) as f64;
/// The ports whose metrics of GPM have ids in a row.
const GPM_PORTS: u16 = 18;

pub struct NvmlSensors {
    agent: AgentId,
    gpu: Gpu,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    guard: SleepGuard,
    window: Window,
    /// When to read between ticks.
    next_turn: Option<Duration>,
    /// In the order of the catalogue.
    caches: Vec<SensorCache>,
    link_states: Cached<Result<Vec<Instance>, Failure>>,
    memory: Cached<Result<Amounts, Failure>>,
    mig_listing: Cached<()>,
}

#[derive(Default)]
struct SensorCache {
    value: Cached<Result<Value, Failure>>,
    limit: Cached<Option<f64>>,
}

impl NvmlSensors {
    pub fn new(agent: AgentId, gpu: Gpu) -> Self {
        let metrics = SPECS.iter().map(|spec| spec.metric(gpu.flops.as_ref().ok()));
        Self {
            agent,
            catalogue: Catalogue::of_sensors(metrics),
            selected: Selected::default(),
            guard: SleepGuard::new(&gpu.directory),
            window: Window::new(&gpu),
            next_turn: None,
            caches: SPECS.iter().map(|_| SensorCache::default()).collect(),
            link_states: Cached::default(),
            memory: Cached::default(),
            mig_listing: Cached::default(),
            gpu,
        }
    }

    fn readable_handle(&mut self, now: Duration) -> Result<Arc<Device<'static>>, Failure> {
        let readable = self.guard.check_readable(now);
        self.gpu.activity.is_paused.store(readable.is_err(), Ordering::Relaxed);
        readable?;
        self.gpu.handle.clone()
    }

    fn read_selected(&mut self, request: &Request) -> Result<Vec<Reading>, Failure> {
        let now = request.at;
        let handle = self.readable_handle(now)?;
        self.mig_listing.get(now, MIG_PERIOD, || self.gpu.list_instances());
        let indices = self.selected.indices().to_vec();
        let is_whole = !self.gpu.is_split();
        if is_whole && indices.iter().any(|&index| SPECS[index].uses_gpm()) {
            self.window.gpm.sample_if_due(&handle, now);
        }
        if is_whole && indices.iter().any(|&index| matches!(SPECS[index].method, Method::Flops(_)))
        {
            self.window.flops.end_window(&handle, now);
        }
        let mut readings = Vec::with_capacity(indices.len());
        for index in indices {
            readings.push(self.read(index, &handle, request)?);
        }
        plausible::check_thermal_flag(&mut readings);
        let busy = readings.iter().find(|reading| reading.metric.name == portable::GPU_BUSY);
        let is_busy = busy.and_then(Reading::measured).is_some_and(|percent| percent >= 1.0);
        self.guard.observe(now, is_busy || self.gpu.activity.has_processes.load(Ordering::Relaxed));
        Ok(readings)
    }

    /// Fails for a sensor that would mislead on this GPU.
    fn check_applies(&self, spec: &Spec) -> Result<(), Gap> {
        if spec.is_of_pcie() && self.gpu.memory.is_unified() {
            return Err(GapKind::Unsupported.because("its data reaches the CPU by no PCIe link"));
        }
        if spec.is_of_work() && self.gpu.is_split() {
            return Err(mig::split_gap());
        }
        Ok(())
    }

    /// Fails only if the GPU is lost. Any other failure is a gap in the reading.
    fn read(&mut self, index: usize, gpu: &Device, request: &Request) -> Result<Reading, Failure> {
        let (spec, now) = (&SPECS[index], request.at);
        let metric = &self.catalogue.metrics[index];
        if let Err(gap) = self.check_applies(spec) {
            return Ok(Reading::new(metric, Err(gap)));
        }
        let window = &mut self.window;
        let mut memory = || self.memory.get(now, FIRMWARE_PERIOD, || self.gpu.memory.read(gpu));
        let mut ports = || self.link_states.get(now, LINK_STATE_PERIOD, || links::states(gpu));
        let period = if spec.is_slow { SLOW_PERIOD } else { FIRMWARE_PERIOD };
        let value = self.caches[index].value.get(now, period, || match spec.method {
            Method::Nvml(query) => Ok(Value::Sample(query(gpu)?)),
            Method::Busy => window.busy(gpu),
            Method::MemoryActive => window.memory_active(gpu),
            Method::Power => window.power(gpu, request),
            Method::MemoryUsed => Ok(Value::Sample(memory()?.used)),
            Method::MemoryTotal => Ok(Value::Sample(memory()?.total)),
            Method::Flops(units) => window.flops.value(units).map(Value::Sample),
            Method::GpmShare(ids) => window.gpm.max(ids).map(Value::WindowMean),
            Method::GpmTraffic(id, _) => Ok(Value::WindowMean(window.gpm.max(&[id])? * MEBIBYTE)),
            Method::LinkStates => Ok(Value::Sample(ports()?.iter().flat_map(|p| p.value).sum())),
            Method::Unsupported => Err(Failure::Other(GapKind::Unsupported.into())),
        });
        let instances = match (&value, &spec.method) {
            (Err(Failure::GpuLost), _) => return Err(Failure::GpuLost),
            (Ok(_), Method::LinkStates) => ports().ok(),
            (Ok(_), &Method::GpmTraffic(_, Some(first))) => {
                ports().ok().and_then(|ports| traffic_by_port(&mut window.gpm, &ports, first))
            }
            _ => None,
        };
        let is_window_mean = matches!(value, Ok(Value::WindowMean(_)));
        let limit = match spec.method {
            Method::MemoryUsed => memory().ok().map(|amounts| amounts.total),
            _ => self.caches[index].limit.get(now, SLOW_PERIOD, || spec.limit?(gpu).ok()),
        };
        let is_possible = |limit: &f64| *limit > 0.0 && possible_range(metric).contains(limit);
        let limit = limit.or(metric.peak).filter(is_possible);
        let value =
            value.map_err(Gap::from).and_then(|it| plausible::check(metric, it.number(), limit));
        Ok(Reading {
            is_window_mean,
            limit,
            instances: instances.unwrap_or_default(),
            ..Reading::new(metric, value)
        })
    }

    /// A read that is due just before a tick is left to that tick.
    fn plan_turn(&mut self, request: &Request) {
        let due = self.window.read_period().map(|period| request.at + period);
        self.next_turn = due.filter(|&due| Some(due + FIRMWARE_PERIOD) <= request.next_tick);
    }

    fn report_failure(&self, failure: Failure) -> Report {
        let gap = Gap::from(failure.clone());
        let metrics = self.selected.indices().iter().map(|&index| &self.catalogue.metrics[index]);
        let readings = metrics.map(|metric| Reading::new(metric, Err(gap.clone()))).collect();
        let mut report = Report::new(self.agent, readings);
        if failure == Failure::DriverNotLoaded || gap.kind == GapKind::Error {
            report.state = State::Unresponsive;
        }
        match (failure, gap.kind) {
            (Failure::GpuLost, _) => report.state = State::Gone,
            (_, GapKind::Asleep) => report.state = State::Asleep,
            (_, GapKind::NotScheduled) => {}
            _ => report.notes.extend(gap.detail().map(|detail| NoteKind::Sensors.note(detail))),
        }
        report
    }
}

/// GPM's ids alternate between the two directions, so each port's is two after the previous one's.
fn traffic_by_port(gpm: &mut Gpm, ports: &[Instance], first: GpmMetricId) -> Option<Vec<Instance>> {
    let id = |port: &Instance| {
        let number = port.at.index(Dimension::Link).filter(|&number| number < GPM_PORTS)?;
        GpmMetricId::try_from(first.as_c() + 2 * u32::from(number)).ok()
    };
    let ids: Vec<_> = ports.iter().map_while(id).collect();
    let mut rates = gpm.values(&ids).ok()?.into_iter();
    let instances = ports.iter().map(|port| {
        let rate = rates.next().unwrap_or(Err(Failure::Other(GapKind::Unsupported.into())));
        let value = rate.map(|rate| rate * MEBIBYTE).map_err(|failure| Gap::from(failure).kind);
        Instance { at: port.at, value }
    });
    Some(instances.collect())
}

impl Source for NvmlSensors {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let before = self.selected.indices().to_vec();
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        if self.selected.indices() != before {
            self.window.reselect(&self.gpu);
        }
        let report = match self.read_selected(request) {
            Ok(readings) => Report::new(self.agent, readings),
            Err(failure) => {
                // No later window may span the time in which nothing was read.
                self.window = Window::new(&self.gpu);
                self.report_failure(failure)
            }
        };
        self.plan_turn(request);
        vec![report]
    }

    fn adjust(&mut self, request: &Request) {
        if self.window.read_period().is_some()
            && let Ok(handle) = self.readable_handle(request.at)
        {
            self.window.read_between_ticks(&handle, request.at);
        }
        self.plan_turn(request);
    }

    fn next_turn(&self) -> Option<Duration> {
        self.next_turn
    }
}
