//! One named sensor on one agent: the first of its probes that has a believable value.

use std::sync::Arc;
use std::time::Duration;

use super::probe::{Moment, Probe, Site};
use super::spec::{Place, Show, Spec};
use crate::model::{Fold, Gap, GapKind, Instance, Metric, Origin, Position, Reading, Unit};
use crate::sampler::{FIRMWARE_PERIOD, SLOW_PERIOD};

pub struct Sensor {
    pub metric: Arc<Metric>,
    pub limit: Option<&'static str>,
    pub harmless: bool,
    probes: Vec<Probe>,
    instance_probes: Vec<Probe>,
    pace: Duration,
    /// The table would have it, so a fault in the table is why it is missing.
    relies_on_table: bool,
}

impl Sensor {
    /// Its metric before anything is known about the chip.
    pub fn outline(spec: &Spec) -> Metric {
        let metric =
            Metric::new(&spec.name, spec.unit, &spec.block, &spec.description, Origin::Sensor);
        let fold = spec.fold.unwrap_or(fold_for(spec.unit));
        Metric {
            default: spec.show.is_some(),
            fold,
            is_flag: crate::model::portable::metric(&spec.name).is_flag,
            is_cumulative: spec.is_cumulative,
            is_throughput: spec.is_throughput,
            ..metric
        }
    }

    /// `None` for a sensor that the chip lacks and that need not be shown.
    pub fn named(spec: &'static Spec, places: &'static [Place], site: &Site) -> Option<Self> {
        let resolve = |places: &'static [Place]| -> Vec<_> {
            places.iter().filter_map(|place| site.probe(place)).collect()
        };
        let (probes, instance_probes) = (resolve(places), resolve(&spec.instances));
        if spec.show != Some(Show::Always) && !probes.iter().any(|p| p.is_filled(site.table)) {
            return None;
        }
        let extent = instance_probes.iter().chain(&probes).find_map(|p| p.extent(site.table));
        Some(Self {
            metric: Arc::new(Metric { dimensions: Vec::from_iter(extent), ..Self::outline(spec) }),
            limit: spec.limit.as_deref(),
            harmless: spec.harmless,
            probes,
            instance_probes,
            pace: if spec.slow { SLOW_PERIOD } else { FIRMWARE_PERIOD },
            relies_on_table: places.iter().any(Place::is_in_table),
        })
    }

    /// Every field of the agent's table, each under its own name. Accumulators stay totals.
    pub fn fields(site: &Site) -> Vec<Self> {
        let Some(layout) = site.table.and_then(|table| table.layout()) else { return Vec::new() };
        let sensors = layout.fields.iter().filter_map(|field| {
            let view = site.view(field.name)?;
            let (unit, is_cumulative, probe) =
                (view.unit(), view.is_cumulative(), Probe::Field(view));
            let colon = if field.note.is_empty() { "" } else { ": " };
            let description = format!("A field of table {}{colon}{}.", layout.version, field.note);
            let name = format!("gpu_metrics.{}", field.name);
            let metric = Metric {
                dimensions: Vec::from_iter(probe.extent(site.table)),
                fold: fold_for(unit),
                is_cumulative,
                ..Metric::new(&name, unit, "gpu_metrics", &description, Origin::Sensor)
            };
            Some(Self {
                metric: Arc::new(metric),
                limit: None,
                harmless: false,
                probes: vec![probe],
                instance_probes: Vec::new(),
                pace: FIRMWARE_PERIOD,
                relies_on_table: true,
            })
        });
        sensors.collect()
    }

    pub fn read(&mut self, moment: &mut Moment) -> Reading {
        let (mut value, mut instances) =
            first_value(&self.metric, &mut self.probes, moment, self.pace);
        if value.is_ok() && instances.is_empty() && !self.instance_probes.is_empty() {
            (_, instances) =
                first_value(&self.metric, &mut self.instance_probes, moment, self.pace);
        }
        if let Err(gap) = &mut value
            && gap.kind == GapKind::Unsupported
            && let Some(Err(fault)) =
                moment.table.filter(|_| self.relies_on_table).map(|t| t.latest())
        {
            *gap = fault;
        }
        Reading { instances, ..Reading::new(&self.metric, value) }
    }

    /// Just the figure, for use as another sensor's limit.
    pub fn value(&mut self, moment: &mut Moment) -> Option<f64> {
        first_value(&self.metric, &mut self.probes, moment, self.pace).0.ok()
    }
}

fn first_value(
    metric: &Metric,
    probes: &mut [Probe],
    moment: &mut Moment,
    pace: Duration,
) -> (Result<f64, Gap>, Vec<Instance>) {
    let mut failure = None;
    let count = probes.len();
    for (nth, probe) in probes.iter_mut().enumerate() {
        let mut elements = match probe.read(moment, pace) {
            Ok(elements) => elements,
            Err(gap) => {
                failure =
                    failure.or((gap != GapKind::Unsupported.into()).then(|| (gap, Vec::new())));
                continue;
            }
        };
        let value = folded(metric, &mut elements);
        let instances =
            if elements[0].at == Position::default() { Vec::new() } else { elements.into_vec() };
        match value {
            // Firmware that does not fill an accumulator leaves it standing, so a gauge knows better.
            Ok(0.0) if matches!(probe, Probe::Rate(_)) && nth + 1 < count => {}
            Ok(value) => return (Ok(value), instances),
            Err(gap) => failure = failure.or(Some((gap, instances))),
        }
    }
    let (gap, instances) = failure.unwrap_or_else(|| (GapKind::Unsupported.into(), Vec::new()));
    (Err(gap), instances)
}

/// Marks the instances that cannot be true, and combines them if none is missing.
fn folded(metric: &Metric, instances: &mut [Instance]) -> Result<f64, Gap> {
    let mut fault = None;
    for instance in &mut *instances {
        match instance.value {
            Ok(value) if is_possible(value, metric.unit) => {}
            Ok(value) => {
                instance.value = Err(GapKind::Error);
                fault = Some(
                    GapKind::Error.because(format!("the driver reports an impossible {value}")),
                );
            }
            Err(GapKind::Reset) => {
                fault = Some(GapKind::Reset.because("the firmware's total fell or leapt"));
            }
            Err(kind) => fault = Some(kind.into()),
        }
    }
    match (fault, &*instances) {
        (Some(gap), _) => Err(gap),
        (None, [only]) => Ok(only.value?),
        (None, all) => {
            Ok(metric.fold.apply(all.iter().flat_map(|i| i.value)).ok_or(GapKind::Unsupported)?)
        }
    }
}

/// A GPU that has dropped off the bus reads as 511 °C, 65535 rpm and the like.
fn is_possible(value: f64, unit: Unit) -> bool {
    let range = match unit {
        Unit::Percent => 0.0..=100.0,
        Unit::Celsius => -200.0..=250.0,
        Unit::Watts => 0.0..=1e4,
        Unit::Hertz => 0.0..=2e10,
        Unit::Rpm => 0.0..=5e4,
        Unit::Volts => 0.0..=60.0,
        _ => 0.0..=f64::MAX,
    };
    range.contains(&value)
}

fn fold_for(unit: Unit) -> Fold {
    match unit {
        Unit::Percent => Fold::Mean,
        Unit::Celsius | Unit::Hertz | Unit::Count => Fold::Max,
        _ => Fold::Sum,
    }
}
