//! The sensors of one GPU and its partitions, which need neither ROCm nor root.
//!
//! `sensors.toml` gives each sensor a [`Spec`] with one or more [`Method`]s of reading it. Each
//! method that the hardware supports becomes a probe of a sysfs file or a `gpu_metrics` field, and
//! a [`Sensor`] tries its probes in turn. [`AgentSensors`] reads the selected sensors of one agent.

mod agent;
mod cause;
mod ecc;
mod hwmon;
mod known_files;
mod pcie;
mod plausible;
mod probe;
mod sensor;
mod spec;

use std::sync::Arc;

use self::agent::AgentSensors;
use self::ecc::Ecc;
use self::hwmon::Hwmon;
use self::known_files::KnownFiles;
use self::probe::{Hardware, Tick};
use self::sensor::Sensor;
use self::spec::{Method, Show, Spec};
use super::Gpu;
use super::gpu_metrics::{MetricsFile, Tables};
use crate::devices::sleep::SleepGuard;
use crate::model::{Agent, AgentId, Catalogue, GapKind, NoteKind, Reading, State, portable};
use crate::sampler::{Report, Request, Source};

pub struct GpuSensors {
    gpu: Gpu,
    arch: Option<String>,
    is_integrated: bool,
    /// The SMI event groups provide `xgmi.tx` on this chip.
    has_link_counters: bool,
    guard: SleepGuard,
    ecc: Ecc,
    /// The GPU's, then each partition's.
    agents: Vec<AgentSensors>,
    /// Opened by the first sample, since `new` must not block.
    tables: Option<Tables>,
    /// `None` until the GPU has been awake.
    files: Option<KnownFiles>,
}

impl GpuSensors {
    pub fn new(gpu: Gpu, agents: &[Arc<Agent>], has_link_counters: bool) -> Self {
        let mut sensors = Self {
            arch: gpu.arch(),
            is_integrated: agents[0].identity.integrated,
            has_link_counters,
            guard: SleepGuard::new(&gpu.directory),
            ecc: Ecc::default(),
            agents: Vec::new(),
            tables: None,
            files: None,
            gpu,
        };
        // Until the hardware has been read, offer only the sensors that every chip shows.
        for agent in agents {
            let specs =
                sensors.specs(agent.id, sensors.is_integrated).into_iter().map(|(spec, _)| spec);
            let metrics = specs.filter(|spec| spec.show == Some(Show::Always)).map(Spec::metric);
            let mut agent = AgentSensors::new(agent.id, Vec::new());
            agent.catalogue = Catalogue::of_sensors(metrics);
            sensors.agents.push(agent);
        }
        sensors
    }

    /// The sensors that `agent` may have, each with the methods that suit it.
    fn specs(&self, agent: AgentId, is_apu: bool) -> Vec<(&'static Spec, &'static [Method])> {
        let is_counted = |spec: &Spec| self.has_link_counters && spec.name == portable::XGMI_TX;
        let specs = Spec::all_for(self.arch.as_deref())
            .filter(|spec| !is_counted(spec))
            .filter_map(|spec| {
                let methods = match &spec.apu {
                    _ if agent.parent().is_some() => spec.partition.as_ref()?,
                    Some(for_apu) if is_apu => for_apu,
                    _ => &spec.from,
                };
                Some((spec, methods.as_slice()))
            });
        specs.collect()
    }

    /// Works out which sensors each agent has, and how to read them.
    fn find_sensors(&mut self, tables: &Tables, is_awake: bool) {
        let hwmon = self.gpu.hwmon.as_deref().filter(|_| is_awake).map(Hwmon::open);
        if is_awake && !self.ecc.is_present() {
            self.ecc = Ecc::open(&self.gpu.directory);
        }
        let is_apu = self.is_integrated || tables.is_of_apu();
        let link = pcie::link_directory(&self.gpu.directory, self.arch.as_deref(), is_apu);
        for index in 0..self.agents.len() {
            let id = self.agents[index].id;
            let partition = index.checked_sub(1).map(|at| &self.gpu.partitions()[at].node);
            let (table, scope) = tables.of_agent(index);
            let hardware = Hardware {
                gpu: &self.gpu,
                arch: self.arch.as_deref(),
                table,
                scope,
                hwmon: hwmon.as_ref(),
                link: link.as_deref(),
                has_ecc: self.ecc.is_present(),
                memory_bytes: partition.or(self.gpu.whole()).and_then(|node| node.memory_bytes),
            };
            let sensor = |(spec, methods)| Sensor::new(spec, methods, &hardware);
            let mut sensors: Vec<_> =
                self.specs(id, is_apu).into_iter().filter_map(sensor).collect();
            if let Some(layout) = table.and_then(MetricsFile::layout) {
                let sensor = |field| Sensor::of_field(field, &layout.version, &hardware);
                sensors.extend(layout.fields.iter().filter_map(sensor));
            }
            self.agents[index] = AgentSensors::new(id, sensors);
        }
    }
}

impl Source for GpuSensors {
    fn catalogue(&self, id: AgentId) -> Option<Arc<Catalogue>> {
        self.agents.iter().find(|agent| agent.id == id).map(|agent| agent.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        if let Some(fault) = &self.gpu.fault {
            let report = |agent| unresponsive(agent, fault, request);
            return self.agents.iter().map(report).collect();
        }
        let is_first = self.tables.is_none();
        let mut tables = self.tables.take().unwrap_or_else(|| Tables::open(&self.gpu));
        let pause = self.guard.check_readable(request.at).err();
        if pause.is_none() {
            let has_new_layout = tables.refresh(request.at);
            let has_grown = |files: &mut KnownFiles| files.has_grown(&self.gpu, request.at);
            if has_new_layout || self.files.as_mut().is_none_or(has_grown) {
                tables.log_version(self.gpu.pci);
                self.files = Some(KnownFiles::of(&self.gpu, request.at));
                self.find_sensors(&tables, true);
            }
        } else {
            tables.drop_baselines();
            if is_first {
                self.find_sensors(&tables, false);
            }
        }

        let mut reports = Vec::with_capacity(self.agents.len());
        for (index, agent) in self.agents.iter_mut().enumerate() {
            let (table, _) = tables.of_agent(index);
            let mut tick =
                Tick { now: request.at, table, ecc: &mut self.ecc, pause: pause.as_ref() };
            reports.push(Report::new(agent.id, agent.read(&request.selection, &mut tick)));
        }

        let whole = &mut reports[0];
        if self.arch.as_deref() == Some("gfx90a") {
            hide_power_of_second_die(&mut whole.readings);
        }
        let busy = whole.readings.iter().find(|reading| reading.metric.name == portable::GPU_BUSY);
        let busy = busy.and_then(Reading::measured);
        if pause.is_none() {
            self.guard.observe(request.at, busy.is_some_and(|percent| percent >= 1.0));
            if let Some(fault) = tables.fault() {
                whole.notes.push(NoteKind::Sensors.note(format!("{fault}; using sysfs and hwmon")));
            }
        }
        let state = match pause {
            Some(gap) if gap.kind == GapKind::Asleep => State::Asleep,
            _ if busy.is_none() && !self.gpu.directory.exists() => State::Gone,
            _ => State::Active,
        };
        for report in &mut reports {
            report.state = state;
        }
        self.tables = Some(tables);
        reports
    }
}

fn unresponsive(agent: &AgentSensors, fault: &str, request: &Request) -> Report {
    let gap = GapKind::Stale.because(fault.to_owned());
    let selected = agent.catalogue.choice(agent.id, &request.selection).metrics.into_iter();
    let readings = selected.map(|at| Reading::new(&agent.catalogue.metrics[at], Err(gap.clone())));
    Report { state: State::Unresponsive, ..Report::new(agent.id, readings.collect()) }
}

/// Each die of an MI200 is a GPU of its own. The first reports the power of both, and the second 0.
fn hide_power_of_second_die(readings: &mut [Reading]) {
    for reading in readings {
        if reading.metric.name == portable::POWER_DRAW && reading.value == Ok(0.0) {
            let cause = "this is the second die of its package; the first reports for both";
            reading.value = Err(GapKind::Unsupported.because(cause));
        }
    }
}
