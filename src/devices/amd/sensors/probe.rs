//! Turns each [`Method`] of reading a sensor into a [`Probe`] of one agent's files and fields.

use std::path::Path;
use std::time::Duration;

use super::ecc::Ecc;
use super::hwmon::Hwmon;
use super::pcie;
use super::spec::Method;
use crate::devices::amd::Gpu;
use crate::devices::amd::gpu_metrics::{FieldReader, Instances, MetricsFile, Scope};
use crate::model::{Dimension, Gap, GapKind, Instance, Position};
use crate::os::sysfs::Attribute;
use crate::sampler::Cached;

const HOTSPOT_FLAG: u64 = 1 << 36;
/// RDNA 3 raises the hotspot flag at idle. No chip throttles for its hotspot below this.
const MIN_THROTTLING_CELSIUS: f64 = 90.0;

/// A value that has no instances comes as one instance with no position.
type Values = Result<Instances, Gap>;

pub struct Probe {
    pub read: Box<dyn FnMut(&mut Tick) -> Values + Send>,
    /// It reads a field that this chip's firmware does not fill in.
    pub is_blank: bool,
    pub is_rate: bool,
    /// Its dimension, and how many instances are present along it.
    pub extent: Option<(Dimension, usize)>,
}

/// What all probes of an agent share in one sample.
pub struct Tick<'a> {
    pub now: Duration,
    pub table: Option<&'a MetricsFile>,
    pub ecc: &'a mut Ecc,
    /// Why the GPU is being left alone, if it is. Only passive sensors are read then.
    pub pause: Option<&'a Gap>,
}

/// What one agent has to read sensors from.
pub struct Hardware<'a> {
    pub gpu: &'a Gpu,
    pub arch: Option<&'a str>,
    pub table: Option<&'a MetricsFile>,
    pub scope: Scope,
    pub hwmon: Option<&'a Hwmon>,
    /// The directory whose files describe the PCIe link.
    pub link: Option<&'a Path>,
    pub has_ecc: bool,
    pub memory_bytes: Option<u64>,
}

impl Hardware<'_> {
    /// `None` if the agent lacks what `method` needs. Files are read at most once per `period`.
    pub fn probe(&self, method: &Method, period: Duration) -> Option<Probe> {
        let file = |name| Attribute::if_present(self.gpu.directory.join(name));
        let link_file = |name| Attribute::if_present(self.link?.join(name));
        Some(match method {
            Method::Field(name) => self.field_probe(name, FieldReader::values)?,
            Method::Filled(name) => self.field_probe(name, filled_values)?,
            Method::Rate(name) => {
                Probe { is_rate: true, ..self.field_probe(name, FieldReader::rates)? }
            }
            Method::States(name) => self.field_probe(name, link_states)?,
            &Method::Flags([first, last]) => {
                let mask = (first..=last).fold(0, |mask, bit| mask | 1 << bit);
                let hotspot = self.field("temperature_hotspot");
                self.field_probe("indep_throttle_status", move |flags, table| {
                    single(is_throttled(flags.bits(table)? & mask, hotspot.as_ref(), table))
                })?
            }
            Method::Product([a, b]) => {
                let b = self.filled_field(b)?;
                self.field_probe(a, move |a, table| single(a.first(table)? * b.first(table)?))?
            }
            Method::Rising(names) => {
                let fields: Vec<_> =
                    names.iter().map(|name| self.filled_field(name)).collect::<Option<_>>()?;
                Probe::of_table(move |table| single(has_any_grown(&fields, table)?))
            }
            Method::Links([status, width, speed]) => {
                let [status, width, speed] = [
                    self.filled_field(status)?,
                    self.filled_field(width)?,
                    self.filled_field(speed)?,
                ];
                Probe::of_table(move |table| {
                    let up = status.values(table)?.iter().filter(|at| at.value == Ok(1.0)).count();
                    single(up as f64 * width.first(table)? * speed.first(table)?)
                })
            }
            Method::File(name) => Probe::of_file(file(name)?, period, read_number),
            Method::Hwmon(pattern) => {
                let (file, divisor) = self.hwmon?.file(pattern)?;
                Probe::of_file(file, period, move |file| Ok(read_number(file)? / divisor))
            }
            Method::Level(name) => Probe::of_text(file(name)?, period, current_level),
            Method::LinkWidth(name) => Probe::of_file(link_file(name)?, period, read_number),
            Method::LinkSpeed(name) => {
                Probe::of_text(link_file(name)?, period, pcie::transfer_rate)
            }
            &Method::LinkLevel(figure) => {
                let parse = move |text: &str| pcie::current_level(text, figure);
                Probe::of_text(self.link_levels()?, period, parse)
            }
            &Method::LinkTopLevel(figure) => {
                let parse = move |text: &str| pcie::top_level(text, figure);
                Probe::of_text(self.link_levels()?, period, parse)
            }
            Method::Ecc(_) if !self.has_ecc => return None,
            &Method::Ecc(kind) => Probe::new(move |tick| single(tick.ecc.count(kind, tick.now)?)),
            Method::KfdMemory => Probe::constant(self.memory_bytes? as f64),
            Method::KfdTopClock => {
                let megahertz = self.gpu.first_node()?.property("max_engine_clk_fcompute");
                Probe::constant(megahertz.filter(|&megahertz| megahertz > 0)? as f64 * 1e6)
            }
        })
    }

    pub fn field_probe(
        &self,
        name: &str,
        read: impl Fn(&FieldReader, &MetricsFile) -> Values + Send + 'static,
    ) -> Option<Probe> {
        let field = self.field(name)?;
        let present = field.values(self.table?).ok().map(|instances| instances.len());
        Some(Probe {
            is_blank: present.is_none(),
            extent: field.dimension.zip(present),
            ..Probe::of_table(move |table| read(&field, table))
        })
    }

    /// `None` where the link's own files are in view, since they are more exact.
    fn link_levels(&self) -> Option<Attribute> {
        Attribute::if_present(self.gpu.directory.join("pp_dpm_pcie"))
            .filter(|_| self.link.is_none())
    }

    /// `None` also if the firmware does not fill it in.
    fn filled_field(&self, name: &str) -> Option<FieldReader> {
        let table = self.table?;
        self.field(name).filter(|field| field.values(table).is_ok())
    }

    fn field(&self, name: &str) -> Option<FieldReader> {
        FieldReader::new(self.table?.layout()?.field(name)?, self.scope, self.arch)
    }
}

impl Probe {
    fn new(read: impl FnMut(&mut Tick) -> Values + Send + 'static) -> Self {
        Self { read: Box::new(read), is_blank: false, is_rate: false, extent: None }
    }

    fn constant(value: f64) -> Self {
        Self::new(move |_| single(value))
    }

    fn of_table(read: impl Fn(&MetricsFile) -> Values + Send + 'static) -> Self {
        Self::new(move |tick| read(tick.table.ok_or(GapKind::Unsupported)?))
    }

    fn of_file(
        mut file: Attribute,
        period: Duration,
        read: impl Fn(&mut Attribute) -> Result<f64, Gap> + Send + 'static,
    ) -> Self {
        let mut cache = Cached::default();
        Self::new(move |tick| single(cache.get(tick.now, period, || read(&mut file))?))
    }

    fn of_text(
        file: Attribute,
        period: Duration,
        parse: impl Fn(&str) -> Result<f64, Gap> + Send + 'static,
    ) -> Self {
        Self::of_file(file, period, move |file| file.parse(|text| Some(parse(text)))?)
    }
}

fn single(value: impl Into<f64>) -> Values {
    Ok([Instance { at: Position::default(), value: Ok(value.into()) }].into())
}

fn read_number(file: &mut Attribute) -> Result<f64, Gap> {
    match file.integer()? {
        0xffff_ffff => Err(file.fault("holds all ones")),
        number => Ok(number as f64),
    }
}

/// For a field that some firmware leaves at 0.
fn filled_values(field: &FieldReader, table: &MetricsFile) -> Values {
    let values = field.values(table)?;
    let is_filled = values.iter().any(|instance| instance.value != Ok(0.0));
    if is_filled { Ok(values) } else { Err(GapKind::Unsupported.into()) }
}

/// Leaves out the links whose state the firmware gives as 2, for unknown.
fn link_states(status: &FieldReader, table: &MetricsFile) -> Values {
    let mut states = status.values(table)?;
    states.retain(|link| matches!(link.value, Ok(0.0 | 1.0)));
    if states.is_empty() { Err(GapKind::Unsupported.into()) } else { Ok(states) }
}

fn is_throttled(flags: u64, hotspot: Option<&FieldReader>, table: &MetricsFile) -> bool {
    let celsius = || hotspot?.first(table).ok();
    match flags {
        HOTSPOT_FLAG => celsius().is_none_or(|celsius| celsius >= MIN_THROTTLING_CELSIUS),
        _ => flags != 0,
    }
}

fn has_any_grown(fields: &[FieldReader], table: &MetricsFile) -> Result<bool, Gap> {
    fields.iter().try_fold(false, |any, field| Ok(any | field.has_grown(table)?))
}

/// The clock, in hertz, on the starred line among lines like `1: 800Mhz *`.
fn current_level(text: &str) -> Result<f64, Gap> {
    let starred = text.lines().find(|line| line.trim_end().ends_with('*')).map(str::to_lowercase);
    let megahertz = starred
        .and_then(|line| line.split_once(':')?.1.split_once("mhz")?.0.trim().parse::<u32>().ok())
        .ok_or_else(|| GapKind::Unsupported.because("the driver marks no current level"))?;
    Ok(f64::from(megahertz) * 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_current_level_is_the_starred_one() {
        assert_eq!(current_level("0: 500Mhz \n1: 2085Mhz *\n2: 2100Mhz "), Ok(2.085e9));
        assert_eq!(current_level("S: 19MHz *\n0: 500MHz"), Ok(1.9e7));
        assert!(current_level("0: 300Mhz \n1: 1900Mhz").is_err());
    }
}
