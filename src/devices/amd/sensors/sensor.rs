//! One sensor of one agent. Its value comes from the first probe that gives a plausible one.

use std::sync::Arc;

use super::cause::Cause;
use super::plausible::Plausible;
use super::probe::{Hardware, Probe, Tick};
use super::spec::{Method, Show, Spec};
use crate::devices::amd::gpu_metrics::{Field, FieldReader};
use crate::model::{GapKind, Metric, Origin, Position, Reading, Unit, portable};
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
    plausible: Plausible,
    cause: Option<Cause>,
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
        let metric = Metric { dimensions: Vec::from_iter(extent), ..spec.metric() };
        Some(Self {
            plausible: Plausible::of_sensor(spec, &metric),
            cause: spec.cause.as_ref().map(|cause| Cause::new(cause, hardware)),
            metric: Arc::new(metric),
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
            plausible: Plausible::of_unit(&metric),
            cause: None,
            metric: Arc::new(metric),
            limit: None,
            is_passive: false,
            probes: vec![probe],
            instance_probes: Vec::new(),
            needs_table: true,
        })
    }

    /// `limit` is the value of the sensor that is its ceiling.
    pub fn read(&mut self, limit: Option<f64>, tick: &mut Tick) -> Reading {
        if let Some(gap) = tick.pause.filter(|_| !self.is_passive) {
            return Reading::new(&self.metric, Err(gap.clone()));
        }
        let mut read = |probes| try_probes(&self.metric, probes, &self.plausible, limit, tick);
        let mut reading = read(&mut self.probes);
        let Some(value) = reading.measured() else {
            let is_unsupported =
                reading.value.as_ref().is_err_and(|gap| gap.kind == GapKind::Unsupported);
            if is_unsupported
                && self.needs_table
                && let Some(Err(fault)) = tick.table.map(|table| table.latest())
            {
                reading.value = Err(fault);
            }
            return reading;
        };
        if reading.instances.is_empty() && !self.instance_probes.is_empty() {
            reading.instances = read(&mut self.instance_probes).instances;
        }
        let share = if self.metric.unit == Unit::Percent { value / 100.0 } else { value };
        if let Some(cause) = self.cause.as_mut().filter(|_| share > 0.0)
            && let Some(gap) = cause.contradiction(share, tick)
        {
            return Reading::new(&self.metric, Err(gap));
        }
        Reading { limit, ..reading }
    }

    pub fn read_as_limit(&mut self, tick: &mut Tick) -> Option<f64> {
        self.read(None, tick).measured().filter(|&limit| limit > 0.0)
    }
}

/// The first plausible reading, or else the first failure that has a reason.
fn try_probes(
    metric: &Arc<Metric>,
    probes: &mut [Probe],
    plausible: &Plausible,
    limit: Option<f64>,
    tick: &mut Tick,
) -> Reading {
    let mut failure = None;
    // Some firmware never advances an accumulator, so a later probe can overrule a rate of zero.
    let mut zero_rate = None;
    for probe in probes {
        let reading = match (probe.read)(tick) {
            Ok(mut instances) => {
                let value = plausible.check(&mut instances, limit).and_then(|()| {
                    let values = instances.iter().flat_map(|instance| instance.value);
                    Ok(metric.fold.apply(values).ok_or(GapKind::Unsupported)?)
                });
                let mut reading = Reading::new(metric, value);
                reading.is_window_mean = probe.is_rate;
                if instances.first().is_some_and(|first| first.at != Position::default()) {
                    reading.instances = instances.into_vec();
                }
                reading
            }
            Err(gap) if gap == GapKind::Unsupported.into() => continue,
            Err(gap) => Reading::new(metric, Err(gap)),
        };
        match reading.value {
            Ok(0.0) if probe.is_rate => zero_rate = Some(reading),
            Ok(0.0) => return zero_rate.unwrap_or(reading),
            Ok(_) => return reading,
            Err(_) => failure = failure.or(Some(reading)),
        }
    }
    zero_rate.or(failure).unwrap_or_else(|| Reading::new(metric, Err(GapKind::Unsupported.into())))
}
