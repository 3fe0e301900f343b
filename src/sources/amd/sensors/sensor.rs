//! One named sensor on one agent: the first of its probes that has a believable value.

use std::sync::Arc;
use std::time::Duration;

use super::SLOW_PACE;
use super::probe::{Moment, Probe, Site};
use super::spec::{Place, Show, Spec};
use crate::model::{Fold, Gap, GapKind, Instance, Metric, Origin, Position, Reading, Unit};
use crate::sources::FIRMWARE_PACE;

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
        Metric { default: spec.show.is_some(), fold: fold_for(spec.unit), ..metric }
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
            pace: if spec.slow { SLOW_PACE } else { FIRMWARE_PACE },
            relies_on_table: places.iter().any(Place::is_in_table),
        })
    }

    /// Every field of the agent's table, each under its own name. Accumulators stay totals.
    pub fn fields(site: &Site) -> Vec<Self> {
        let Some(layout) = site.table.and_then(|table| table.layout()) else { return Vec::new() };
        let sensors = layout.fields.iter().filter_map(|field| {
            let view = site.view(field.name)?;
            let (unit, probe) = (view.unit(), Probe::Field(view));
            let colon = if field.note.is_empty() { "" } else { ": " };
            let description = format!("A field of table {}{colon}{}.", layout.version, field.note);
            let name = format!("gpu_metrics.{}", field.name);
            let metric = Metric {
                dimensions: Vec::from_iter(probe.extent(site.table)),
                fold: fold_for(unit),
                ..Metric::new(&name, unit, "gpu_metrics", &description, Origin::Sensor)
            };
            Some(Self {
                metric: Arc::new(metric),
                limit: None,
                harmless: false,
                probes: vec![probe],
                instance_probes: Vec::new(),
                pace: FIRMWARE_PACE,
                relies_on_table: true,
            })
        });
        sensors.collect()
    }

    pub fn read(&mut self, moment: &mut Moment) -> Reading {
        let mut reading = first_value(&self.metric, &mut self.probes, moment, self.pace);
        if reading.value.is_ok() && reading.instances.is_empty() && !self.instance_probes.is_empty()
        {
            reading.instances =
                first_value(&self.metric, &mut self.instance_probes, moment, self.pace).instances;
        }
        if let Err(gap) = &mut reading.value
            && gap.kind == GapKind::Unsupported
            && let Some(Err(fault)) =
                moment.table.filter(|_| self.relies_on_table).map(|t| t.latest())
        {
            *gap = fault;
        }
        reading
    }
}

fn first_value(
    metric: &Arc<Metric>,
    probes: &mut [Probe],
    moment: &mut Moment,
    pace: Duration,
) -> Reading {
    let mut best = Reading::new(metric, Err(GapKind::Unsupported.into()));
    let count = probes.len();
    for (nth, probe) in probes.iter_mut().enumerate() {
        let (value, mut instances) = match probe.read(moment, pace) {
            Ok(mut instances) => (folded(metric, &mut instances), instances),
            Err(gap) => (Err(gap), Vec::new()),
        };
        // Firmware that does not fill an accumulator leaves it standing, so a gauge knows better.
        if value == Ok(0.0) && matches!(probe, Probe::Rate(_)) && nth + 1 < count {
            continue;
        }
        let says_more = best.value.as_ref().is_err_and(|gap| gap.kind == GapKind::Unsupported);
        if value.is_ok() || says_more {
            instances.retain(|instance| instance.at != Position::default());
            (best.value, best.instances) = (value, instances);
        }
        if best.value.is_ok() {
            break;
        }
    }
    best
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
    let value = metric.fold.apply(instances.iter().flat_map(|instance| instance.value));
    fault.map_or(value.ok_or(GapKind::Unsupported.into()), Err)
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
