//! The always-on sensors of one NVIDIA GPU.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nvml_wrapper::Device;

use super::figures::{FIGURES, Figure, From};
use super::gpm::Gpm;
use super::{Gpu, gap_for, lost, processes};
use crate::model::{
    AgentId, Catalogue, Gap, GapKind, Metric, Origin, Process, Reading, State, Unit,
};
use crate::sources::amd::sensor_metric;
use crate::sources::sleep::SleepGuard;
use crate::sources::{FIRMWARE_PACE, Paced, Report, Request, SLOW_PACE, Selected, Source};

const PROCESS_PACE: Duration = Duration::from_secs(1);
/// GPM's shares can overshoot a little.
const MOST_PERCENT: f64 = 105.0;

pub struct NvmlSensors {
    agent: AgentId,
    gpu: Gpu,
    proc: PathBuf,
    catalogue: Arc<Catalogue>,
    selected: Selected,
    guard: SleepGuard,
    gpm: Gpm,
    gpm_read: Paced<()>,
    /// Each figure's value and limit.
    held: Vec<(Paced<f64>, Paced<f64>)>,
    processes: (Paced<()>, Vec<Process>),
}

impl NvmlSensors {
    pub fn new(agent: AgentId, gpu: Gpu, proc: PathBuf) -> Self {
        let metric = |figure: &Figure| {
            let own = figure.about.map(|(unit, block, about)| {
                Metric::new(figure.name, unit, block, about, Origin::Sensor)
            });
            let metric =
                own.or_else(|| sensor_metric(figure.name)).expect("AMD has a sensor of this name");
            Metric { default: figure.name != "mem.active", ..metric }
        };
        Self {
            agent,
            proc,
            catalogue: Catalogue::of_sensors(FIGURES.iter().map(metric)),
            selected: Selected::default(),
            guard: SleepGuard::new(&gpu.directory),
            gpm: Gpm::default(),
            gpm_read: Paced::default(),
            held: FIGURES.iter().map(|_| Default::default()).collect(),
            processes: Default::default(),
            gpu,
        }
    }

    fn read(&mut self, index: usize, handle: &Device, now: Duration) -> Reading {
        let (figure, metric, (value, limit)) =
            (&FIGURES[index], &self.catalogue.metrics[index], &mut self.held[index]);
        let is_slow = figure.name.starts_with("ecc.")
            || figure.name.ends_with(".total")
            || figure.name.ends_with(".cap");
        let value =
            value.get(now, if is_slow { SLOW_PACE } else { FIRMWARE_PACE }, || match figure.from {
                From::Nvml(query) => query(handle).map_err(gap_for),
                From::Gpm(metrics, factor) => self.gpm.largest(metrics).map(|value| value * factor),
                From::Nowhere => Err(GapKind::Unsupported.into()),
            });
        let value = value.and_then(|value| match metric.unit {
            Unit::Percent if value <= MOST_PERCENT => Ok(value.min(100.0)),
            Unit::Percent => {
                Err(GapKind::Error.because(format!("NVML reports an impossible {value:.0}%")))
            }
            _ => Ok(value),
        });
        let limit = figure
            .limit
            .and_then(|query| limit.get(now, SLOW_PACE, || query(handle).map_err(gap_for)).ok());
        Reading { limit: limit.filter(|&limit| limit > 0.0), ..Reading::new(metric, value) }
    }

    fn report(&mut self, now: Duration) -> Result<Report, Gap> {
        self.guard.permit(now)?;
        let handle = self.gpu.handle.clone()?;
        let indices = self.selected.indices().to_vec();
        if indices.iter().any(|&index| matches!(FIGURES[index].from, From::Gpm(..))) {
            self.gpm_read.when_due(now, FIRMWARE_PACE, || self.gpm.advance(&handle));
        }
        let readings: Vec<_> =
            indices.into_iter().map(|index| self.read(index, &handle, now)).collect();
        if readings.iter().any(|reading| reading.value.as_ref().is_err_and(|gap| *gap == lost())) {
            return Err(lost());
        }
        let (pace, known) = &mut self.processes;
        pace.when_due(now, PROCESS_PACE, || {
            if let Some(memory) = self.catalogue.metrics.iter().find(|m| m.name == "vram.used") {
                *known = processes::list(&handle, &self.proc, memory, known);
            }
        });
        let is_busy = |reading: &Reading| {
            reading.metric.name == "gpu.busy" && reading.measured() >= Some(1.0)
        };
        self.guard.observe(now, !known.is_empty() || readings.iter().any(is_busy));
        Ok(Report { processes: known.clone(), ..Report::new(self.agent, readings) })
    }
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
                _ => report.notes.extend(gap.detail.as_deref().map(Arc::from)),
            }
            report
        })]
    }
}
