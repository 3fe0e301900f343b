//! The always-on sensors of one NVIDIA GPU.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId;

use super::figures::{FIGURES, Figure, From};
use super::gpm::Gpm;
use super::{Gpu, gap_for, links, lost};
use crate::devices::sleep::SleepGuard;
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, GapKind, Instance, Metric, NoteKind, Origin, Reading,
    State, Unit, portable,
};
use crate::sampler::{FIRMWARE_PERIOD, Paced, Report, Request, SLOW_PERIOD, Selected, Source};

/// The states take a call for each port.
const LINK_PACE: Duration = Duration::from_secs(2);
/// GPM's shares can overshoot a little.
const MAX_PERCENT: f64 = 105.0;

pub struct NvmlSensors {
    agent: AgentId,
    gpu: Gpu,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    guard: SleepGuard,
    gpm: Gpm,
    gpm_read: Paced<()>,
    /// Each figure's value and limit.
    held: Vec<(Paced<f64>, Paced<f64>)>,
    link_states: Paced<Vec<Instance>>,
}

impl NvmlSensors {
    pub fn new(agent: AgentId, gpu: Gpu) -> Self {
        let metric = |figure: &Figure| {
            let own = figure.about.map(|(unit, block, about)| {
                Metric::new(figure.name, unit, block, about, Origin::Sensor)
            });
            let metric = own
                .or_else(|| portable::find(figure.name).cloned())
                .expect("AMD has a sensor of this name");
            let is_throughput = matches!(figure.from, From::Gpm(..)) && metric.is_rate();
            Metric { default: figure.name != "mem.active", is_throughput, ..metric }
        };
        Self {
            agent,
            catalogue: Catalogue::of_sensors(FIGURES.iter().map(metric)),
            selected: Selected::default(),
            guard: SleepGuard::new(&gpu.directory),
            gpm: Gpm::default(),
            gpm_read: Paced::default(),
            held: FIGURES.iter().map(|_| Default::default()).collect(),
            link_states: Paced::default(),
            gpu,
        }
    }

    fn read(&mut self, index: usize, handle: &Device, now: Duration) -> Reading {
        let (figure, metric, (value, limit)) =
            (&FIGURES[index], &self.catalogue.metrics[index], &mut self.held[index]);
        let mut states = || self.link_states.get(now, LINK_PACE, || links::states(handle));
        let value =
            value.get(now, if figure.is_slow { SLOW_PERIOD } else { FIRMWARE_PERIOD }, || {
                match figure.from {
                    From::Nvml(query) => query(handle).map_err(gap_for),
                    From::Gpm(metrics, factor) => {
                        self.gpm.largest(metrics).map(|value| value * factor)
                    }
                    From::LinkStates => Ok(states()?.iter().flat_map(|link| link.value).sum()),
                    From::Nowhere => Err(GapKind::Unsupported.into()),
                }
            });
        let instances = match (&figure.from, figure.by_port) {
            _ if value.is_err() => Ok(Vec::new()),
            (From::LinkStates, _) => states(),
            (&From::Gpm(_, factor), Some(first)) => {
                states().and_then(|ports| by_port(&self.gpm, &ports, first, factor))
            }
            _ => Ok(Vec::new()),
        };
        let value = value.and_then(|value| match metric.unit {
            Unit::Percent if value <= MAX_PERCENT => Ok(value.min(100.0)),
            Unit::Percent => {
                Err(GapKind::Error.because(format!("NVML reports an impossible {value:.0}%")))
            }
            _ => Ok(value),
        });
        let limit = figure
            .limit
            .and_then(|query| limit.get(now, SLOW_PERIOD, || query(handle).map_err(gap_for)).ok());
        Reading {
            limit: limit.filter(|&limit| limit > 0.0),
            instances: instances.unwrap_or_default(),
            ..Reading::new(metric, value)
        }
    }

    fn report(&mut self, now: Duration) -> Result<Report, Gap> {
        let (permit, presence) = (self.guard.permit(now), self.gpu.presence.clone());
        presence.is_resting.store(permit.is_err(), Ordering::Relaxed);
        permit?;
        let handle = self.gpu.handle.clone()?;
        let indices = self.selected.indices().to_vec();
        if indices.iter().any(|&index| matches!(FIGURES[index].from, From::Gpm(..))) {
            self.gpm_read.when_due(now, FIRMWARE_PERIOD, || self.gpm.advance(&handle));
        }
        let readings: Vec<_> =
            indices.into_iter().map(|index| self.read(index, &handle, now)).collect();
        if readings.iter().any(|reading| reading.value.as_ref().is_err_and(|gap| *gap == lost())) {
            return Err(lost());
        }
        let is_busy = |reading: &Reading| {
            reading.metric.name == "gpu.busy" && reading.measured() >= Some(1.0)
        };
        self.guard.observe(
            now,
            presence.has_clients.load(Ordering::Relaxed) || readings.iter().any(is_busy),
        );
        Ok(Report::new(self.agent, readings))
    }
}

/// The rate on each of `ports`.
fn by_port(
    gpm: &Gpm,
    ports: &[Instance],
    first: GpmMetricId,
    factor: f64,
) -> Result<Vec<Instance>, Gap> {
    let id = |port: &Instance| {
        let offset = 2 * u32::from(port.at.index(Dimension::Link)?);
        GpmMetricId::try_from(first.as_c() + offset).ok()
    };
    let ids = ports.iter().map(id).collect::<Option<Vec<_>>>().ok_or(GapKind::Unsupported)?;
    let rates =
        gpm.values(&ids)?.map(|rate| rate.map(|rate| rate * factor).map_err(|gap| gap.kind));
    Ok(ports.iter().zip(rates).map(|(port, value)| Instance { at: port.at, value }).collect())
}

impl Source for NvmlSensors {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.selected.update(&self.catalogue, self.agent, &request.selection);
        vec![self.report(request.at).unwrap_or_else(|gap| {
            self.gpm = Gpm::default();
            let missing =
                |&index: &usize| Reading::new(&self.catalogue.metrics[index], Err(gap.clone()));
            let mut report =
                Report::new(self.agent, self.selected.indices().iter().map(missing).collect());
            match gap.kind {
                GapKind::Asleep => report.state = State::Asleep,
                GapKind::NotScheduled => {}
                _ if gap == lost() => report.state = State::Gone,
                _ => report.notes.extend(gap.detail().map(|detail| NoteKind::Sensors.note(detail))),
            }
            report
        })]
    }
}
