//! The always-on sensors of one GPU and its partitions, from one read of `gpu_metrics`.

mod ecc;
mod hwmon;
mod panel;
mod probe;
mod sensor;
mod spec;

use std::sync::Arc;
use std::time::Duration;

use self::ecc::Ecc;
use self::hwmon::Hwmon;
use self::panel::Panel;
use self::probe::{Moment, Site};
use self::sensor::Sensor;
use self::spec::{Place, SPECS, Show, Spec};
use super::discovery::Gpu;
use super::gpu_metrics::{Family, Layout, MetricsFile, Scope};
use crate::devices::sleep::SleepGuard;
use crate::model::{Agent, AgentId, Catalogue, GapKind, NoteKind, Reading, State};
use crate::os::sysfs::Attribute;
use crate::sampler::{Report, Request, Source};

pub struct GpuSensors {
    gpu: Gpu,
    arch: Option<String>,
    integrated: bool,
    /// The SMI event groups provide `xgmi.tx` on this chip.
    has_link_counters: bool,
    guard: SleepGuard,
    ecc: Ecc,
    /// The GPU's, then each partition's.
    panels: Vec<Panel>,
    /// In the order of the panels. A partition without its own table uses the GPU's.
    tables: Vec<Option<MetricsFile>>,
    /// What the panels were last fitted to.
    fitted: Option<Fit>,
}

struct Fit {
    was_awake: bool,
    layouts: Vec<Option<Arc<Layout>>>,
}

impl GpuSensors {
    pub fn new(gpu: Gpu, agents: &[Arc<Agent>], has_link_counters: bool) -> Self {
        let mut sensors = Self {
            arch: gpu.arch(),
            integrated: agents[0].identity.integrated,
            has_link_counters,
            guard: SleepGuard::new(&gpu.directory),
            ecc: Ecc::default(),
            panels: Vec::new(),
            tables: Vec::new(),
            fitted: None,
            gpu,
        };
        for (nth, agent) in agents.iter().enumerate() {
            let certain = sensors.specs(nth).filter(|(spec, _)| spec.show == Some(Show::Always));
            let outlines = Catalogue::of_sensors(certain.map(|(spec, _)| Sensor::outline(spec)));
            sensors.panels.push(Panel::new(agent.id, outlines));
        }
        sensors
    }

    /// The sensors that panel `nth` may have, each with the places to look for it.
    fn specs(&self, nth: usize) -> impl Iterator<Item = (&'static Spec, &'static [Place])> + use<> {
        let version = self.table(0).and_then(MetricsFile::layout).map(|layout| &layout.version);
        let is_apu = self.integrated || version.is_some_and(|version| !version.starts_with("1."));
        let left_to_counters = self.has_link_counters.then_some("xgmi.tx");
        SPECS.iter().filter(move |spec| Some(&*spec.name) != left_to_counters).filter_map(
            move |spec| {
                let places = match nth {
                    0 => spec.apu.as_ref().filter(|_| is_apu).unwrap_or(&spec.from),
                    _ => spec.partition.as_ref()?,
                };
                Some((spec, &places[..]))
            },
        )
    }

    fn table(&self, nth: usize) -> Option<&MetricsFile> {
        self.tables.get(nth)?.as_ref()
    }

    fn find_tables(&mut self) {
        let open = |path, family| Some(MetricsFile::new(Attribute::if_present(path)?, family));
        let partitions = self.gpu.partitions().iter();
        self.tables = vec![open(self.gpu.directory.join("gpu_metrics"), Family::Device)];
        self.tables.extend(
            partitions.map(|p| open(p.directory.join("xcp/xcp_metrics"), Family::Partition)),
        );
    }

    fn refresh_tables(&mut self, now: Duration) {
        let Some((parent, partitions)) = self.tables.split_first_mut() else { return };
        parent.iter_mut().for_each(|table| table.refresh(now, None));
        partitions.iter_mut().flatten().for_each(|table| table.refresh(now, parent.as_ref()));
    }

    fn layouts(&self) -> impl Iterator<Item = Option<&Arc<Layout>>> {
        self.tables.iter().map(|table| table.as_ref()?.layout())
    }

    fn needs_fitting(&self, is_awake: bool) -> bool {
        self.fitted.as_ref().is_none_or(|fit| {
            let fitted = fit.layouts.iter().map(|layout| layout.as_ref().map(Arc::as_ptr));
            (is_awake && !fit.was_awake) || fitted.ne(self.layouts().map(|l| l.map(Arc::as_ptr)))
        })
    }

    /// Works out which sensors this chip has, and where.
    fn fit_panels(&mut self, is_awake: bool) {
        let hwmon = self.gpu.hwmon.as_deref().filter(|_| is_awake).map(Hwmon::open);
        if is_awake && !self.ecc.is_present() {
            self.ecc = Ecc::open(&self.gpu.directory);
        }
        for nth in 0..self.panels.len() {
            let part = nth.checked_sub(1).map(|at| &self.gpu.partitions()[at]);
            let source = table_for(&self.tables, nth);
            let site = Site {
                device: &self.gpu.directory,
                arch: self.arch.as_deref(),
                table: self.table(source),
                scope: part.filter(|_| source == 0).map_or(Scope::Whole, |part| Scope::Partition {
                    index: part.index.into(),
                    xccs: part.node.xcc_count(),
                }),
                hwmon: hwmon.as_ref(),
                top_clock: self
                    .gpu
                    .parts
                    .first()
                    .and_then(|part| part.node.property("max_engine_clk_fcompute")),
                has_ecc: self.ecc.is_present(),
                memory: part.map(|part| &part.node).or(self.gpu.whole()).and_then(|n| n.memory),
            };
            let named =
                self.specs(nth).filter_map(|(spec, places)| Sensor::named(spec, places, &site));
            let sensors = named.chain(Sensor::fields(&site)).collect();
            self.panels[nth].install(sensors);
        }
        let layouts = self.layouts().map(Option::<&_>::cloned).collect();
        self.fitted = Some(Fit { was_awake: is_awake, layouts });
    }

    /// Each MI200 die is a GPU of its own, and the first reports the power of both.
    fn disown_secondary_power(&self, readings: &mut [Reading]) {
        let is_power = |reading: &&mut Reading| reading.metric.name.starts_with("power.");
        if self.arch.as_deref() == Some("gfx90a") {
            for reading in readings.iter_mut().filter(is_power).filter(|r| r.value == Ok(0.0)) {
                let cause = "this is the second die of its package; the first reports for both";
                reading.value = Err(GapKind::Unsupported.because(cause));
            }
        }
    }
}

/// Which of `tables` panel `nth` reads: its own if that has ever decoded, else the GPU's.
fn table_for(tables: &[Option<MetricsFile>], nth: usize) -> usize {
    if tables[nth].as_ref().is_some_and(|table| table.layout().is_some()) { nth } else { 0 }
}

impl Source for GpuSensors {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        self.panels.iter().find(|panel| panel.agent == agent).map(|panel| panel.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        if self.tables.is_empty() {
            self.find_tables();
        }
        let permit = self.guard.permit(request.at);
        match permit {
            Ok(()) => self.refresh_tables(request.at),
            Err(_) => self.tables.iter_mut().flatten().for_each(MetricsFile::forget),
        }
        if self.needs_fitting(permit.is_ok()) {
            self.fit_panels(permit.is_ok());
        }

        let mut reports = Vec::with_capacity(self.panels.len());
        for (nth, panel) in self.panels.iter_mut().enumerate() {
            let table = self.tables[table_for(&self.tables, nth)].as_ref();
            let mut moment = Moment { now: request.at, table, ecc: &mut self.ecc };
            let readings = panel.read(&request.selection, &mut moment, &permit);
            reports.push(Report::new(panel.agent, readings));
        }
        self.disown_secondary_power(&mut reports[0].readings);

        let busy = reports[0].readings.iter().find(|reading| reading.metric.name == "gpu.busy");
        let busy = busy.and_then(Reading::measured);
        let state = match &permit {
            Err(gap) if gap.kind == GapKind::Asleep => State::Asleep,
            _ if busy.is_none() && !self.gpu.directory.exists() => State::Gone,
            _ => State::Active,
        };
        if permit.is_ok() {
            self.guard.observe(request.at, busy.is_some_and(|percent| percent >= 1.0));
            let fault = self.table(0).and_then(|table| table.latest().err()?.cause);
            reports[0]
                .notes
                .extend(fault.map(|fault| {
                    NoteKind::Sensors.note(format!("{fault}; using sysfs and hwmon"))
                }));
        }
        reports.iter_mut().for_each(|report| report.state = state);
        reports
    }
}
