//! One sensor of one agent. Its value comes from the first probe that gives a plausible one.

use std::sync::Arc;

use super::probe::{Hardware, Probe, Tick};
use super::spec::{Method, Show, Spec};
use crate::devices::amd::gpu_metrics::{Field, FieldReader};
use crate::model::{Gap, GapKind, Instance, Metric, Origin, Position, Reading, Unit, portable};
use crate::sampler::{FIRMWARE_PERIOD, SLOW_PERIOD};

pub struct Sensor {
    pub metric: Arc<Metric>,
    /// The name of the sensor that is its ceiling.
    pub limit: Option<&'static str>,
    /// Reading it neither wakes the GPU nor keeps it awake.
    is_passive: bool,
    probes: Vec<Probe>,
    instance_probes: Vec<Probe>,
    /// If the table is unreadable, that is the likely reason for a missing value.
    needs_table: bool,
}

impl Sensor {
    /// `None` if the chip lacks it, unless it is always shown.
    pub fn new(spec: &'static Spec, methods: &[Method], hardware: &Hardware) -> Option<Self> {
        let period = if spec.slow { SLOW_PERIOD } else { FIRMWARE_PERIOD };
        let probe = |method| hardware.probe(method, period);
        let probes: Vec<_> = methods.iter().filter_map(probe).collect();
        if spec.show != Some(Show::Always) && probes.iter().all(|probe| probe.is_blank) {
            return None;
        }
        let instance_probes: Vec<_> = spec.instances.iter().filter_map(probe).collect();
        let extent = instance_probes.iter().chain(&probes).find_map(|probe| probe.extent);
        Some(Self {
            metric: Arc::new(Metric { dimensions: Vec::from_iter(extent), ..spec.metric() }),
            limit: spec.limit.as_deref(),
            is_passive: spec.passive,
            probes,
            instance_probes,
            needs_table: methods.iter().any(Method::needs_table),
        })
    }

    /// A field of the table as `gpu_metrics.NAME`. An accumulator gives its total, not its rate.
    pub fn of_field(field: &Field, table_version: &str, hardware: &Hardware) -> Option<Self> {
        let probe = hardware.field_probe(field.name, FieldReader::values)?;
        let name = format!("gpu_metrics.{}", field.name);
        let description = match field.note {
            "" => format!("A field of table {table_version}."),
            note => format!("A field of table {table_version}: {note}."),
        };
        let metric = Metric {
            dimensions: Vec::from_iter(probe.extent),
            fold: portable::sensor_fold(field.scale.unit),
            is_cumulative: field.scale.accumulator.is_some(),
            ..Metric::new(&name, field.scale.unit, "gpu_metrics", &description, Origin::Sensor)
        };
        Some(Self {
            metric: Arc::new(metric),
            limit: None,
            is_passive: false,
            probes: vec![probe],
            instance_probes: Vec::new(),
            needs_table: true,
        })
    }

    pub fn read(&mut self, tick: &mut Tick) -> Reading {
        if let Some(gap) = tick.pause.filter(|_| !self.is_passive) {
            return Reading::new(&self.metric, Err(gap.clone()));
        }
        let mut reading = try_probes(&self.metric, &mut self.probes, tick);
        match &reading.value {
            Ok(_) if reading.instances.is_empty() && !self.instance_probes.is_empty() => {
                reading.instances =
                    try_probes(&self.metric, &mut self.instance_probes, tick).instances;
            }
            Err(gap) if gap.kind == GapKind::Unsupported && self.needs_table => {
                if let Some(Err(fault)) = tick.table.map(|table| table.latest()) {
                    reading.value = Err(fault);
                }
            }
            _ => {}
        }
        reading
    }

    pub fn read_as_limit(&mut self, tick: &mut Tick) -> Option<f64> {
        try_probes(&self.metric, &mut self.probes, tick).measured().filter(|&limit| limit > 0.0)
    }
}

/// The first plausible reading, or else the first failure that has a reason.
fn try_probes(metric: &Arc<Metric>, probes: &mut [Probe], tick: &mut Tick) -> Reading {
    let mut failure = None;
    let mut probes = probes.iter_mut().peekable();
    while let Some(probe) = probes.next() {
        let reading = match (probe.read)(tick) {
            Ok(mut instances) => {
                let mut reading = Reading::new(metric, combine(metric, &mut instances));
                if instances[0].at != Position::default() {
                    reading.instances = instances.into_vec();
                }
                reading
            }
            Err(gap) if gap == GapKind::Unsupported.into() => continue,
            Err(gap) => Reading::new(metric, Err(gap)),
        };
        match reading.value {
            // Some firmware never advances an accumulator, so let the next probe confirm a zero.
            Ok(0.0) if probe.is_rate && probes.peek().is_some() => {}
            Ok(_) => return reading,
            Err(_) => failure = failure.or(Some(reading)),
        }
    }
    failure.unwrap_or_else(|| Reading::new(metric, Err(GapKind::Unsupported.into())))
}

/// Turns implausible instances into gaps, and combines the instances if none is a gap.
fn combine(metric: &Metric, instances: &mut [Instance]) -> Result<f64, Gap> {
    let mut fault = None;
    for instance in &mut *instances {
        fault = Some(match instance.value {
            Ok(value) if is_plausible(value, metric.unit) => continue,
            Ok(value) => {
                instance.value = Err(GapKind::Error);
                GapKind::Error.because(format!("the driver reports an impossible {value}"))
            }
            Err(GapKind::Reset) => GapKind::Reset.because("the firmware's total fell or jumped"),
            Err(kind) => kind.into(),
        });
    }
    if let Some(gap) = fault {
        return Err(gap);
    }
    let values = instances.iter().flat_map(|instance| instance.value);
    Ok(metric.fold.apply(values).ok_or(GapKind::Unsupported)?)
}

/// A GPU that has dropped off the bus reads as 511 °C, 65535 rpm and the like.
fn is_plausible(value: f64, unit: Unit) -> bool {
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
