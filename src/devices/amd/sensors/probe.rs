//! One place where a sensor's value may be found, resolved for one agent.

use std::path::Path;
use std::time::Duration;

use super::ecc::Ecc;
use super::hwmon::Hwmon;
use super::spec::{Fact, Place};
use crate::devices::amd::gpu_metrics::{Elements, MetricsFile, Scope, View};
use crate::model::{Dimension, Gap, GapKind, Instance, Position};
use crate::os::sysfs::Attribute;
use crate::sampler::Paced;

const HOTSPOT_FLAG: u64 = 1 << 36;
/// RDNA 3 raises the hotspot flag at idle. No chip throttles for its hotspot below this.
const COOLEST_THROTTLING_HOTSPOT: f64 = 90.0;

pub enum Probe {
    Field(View),
    Rate(View),
    Flags {
        flags: View,
        mask: u64,
        hotspot: Option<View>,
    },
    Rising(Vec<View>),
    Number {
        file: Attribute,
        divisor: f64,
        value: Paced<f64>,
    },
    /// A file of text, in which `find` looks for a value.
    Text {
        file: Attribute,
        find: fn(&str) -> Result<f64, Gap>,
        value: Paced<f64>,
    },
    Ecc(&'static str),
    Constant(f64),
    Links([View; 3]),
    States(View),
    Product([View; 2]),
}

/// What an agent has, for resolving places.
pub struct Site<'a> {
    pub device: &'a Path,
    pub arch: Option<&'a str>,
    pub table: Option<&'a MetricsFile>,
    pub scope: Scope,
    pub hwmon: Option<&'a Hwmon>,
    pub has_ecc: bool,
    /// In MHz.
    pub top_clock: Option<u64>,
    pub memory: Option<u64>,
}

/// What probes read from at one tick.
pub struct Moment<'a> {
    pub now: Duration,
    pub table: Option<&'a MetricsFile>,
    pub ecc: &'a mut Ecc,
}

impl Site<'_> {
    pub fn view(&self, field: &str) -> Option<View> {
        View::new(self.table?.layout()?.field(field)?, self.scope, self.arch)
    }

    /// `None` if this agent has no such place.
    pub fn probe(&self, place: &'static Place) -> Option<Probe> {
        let file = |name| Attribute::if_present(self.device.join(name));
        let number = |(file, divisor)| Probe::Number { file, divisor, value: Paced::default() };
        let text = |file, find| Probe::Text { file, find, value: Paced::default() };
        Some(match place {
            Place::Field(field) => Probe::Field(self.view(field)?),
            Place::Rate(field) => Probe::Rate(self.view(field)?),
            Place::Flags([first, last]) => Probe::Flags {
                flags: self.view("indep_throttle_status")?,
                mask: (*first..=*last).fold(0, |mask, bit| mask | 1 << bit),
                hotspot: self.view("temperature_hotspot"),
            },
            Place::Rising(fields) => {
                Probe::Rising(fields.iter().map(|field| self.view(field)).collect::<Option<_>>()?)
            }
            Place::File(name) => number((file(name)?, 1.0)),
            Place::Hwmon(pattern) => number(self.hwmon?.file(pattern)?),
            Place::Level(name) => text(file(name)?, current_level),
            Place::Transfers(name) => text(file(name)?, transfer_rate),
            Place::States(field) => Probe::States(self.view(field)?),
            Place::Product([a, b]) => Probe::Product([self.view(a)?, self.view(b)?]),
            Place::Ecc(key) => self.has_ecc.then_some(Probe::Ecc(key))?,
            Place::Links([status, width, speed]) => {
                Probe::Links([self.view(status)?, self.view(width)?, self.view(speed)?])
            }
            Place::Topology(Fact::TopClock) => {
                Probe::Constant(self.top_clock.filter(|&mhz| mhz > 0)? as f64 * 1e6)
            }
            Place::Topology(Fact::Memory) => Probe::Constant(self.memory? as f64),
        })
    }
}

impl Probe {
    /// A single value comes as one instance with no position. Files are read once per `pace`.
    pub fn read(&mut self, moment: &mut Moment, pace: Duration) -> Result<Elements, Gap> {
        let table = moment.table.ok_or(GapKind::Unsupported);
        let value = match self {
            Self::Field(view) => return view.values(table?),
            Self::Rate(view) => return view.rates(table?),
            Self::Flags { flags, mask, hotspot } => {
                let mut set = flags.bits(table?)? & *mask;
                if set & HOTSPOT_FLAG != 0 && is_cool(hotspot.as_ref(), table?) {
                    set &= !HOTSPOT_FLAG;
                }
                f64::from(set != 0)
            }
            Self::Rising(views) => {
                let table = table?;
                let any = |any: bool, view: &View| view.grew(table).map(|grew| any | grew);
                f64::from(views.iter().try_fold(false, any)?)
            }
            Self::Number { file, divisor, value } => {
                value.get(moment.now, pace, || match file.integer()? {
                    0xffff_ffff => Err(file.fault("holds all ones")),
                    number => Ok(number as f64 / *divisor),
                })?
            }
            Self::Text { file, find, value } => {
                value.get(moment.now, pace, || file.parse(|text| Some(find(text)))?)?
            }
            Self::States(view) => {
                let mut states = view.values(table?)?;
                // 2 is the firmware's word for unknown.
                states.retain(|link| matches!(link.value, Ok(0.0 | 1.0)));
                return Some(states)
                    .filter(|known| !known.is_empty())
                    .ok_or(GapKind::Unsupported.into());
            }
            Self::Product([a, b]) => a.values(table?)?[0].value? * b.values(table?)?[0].value?,
            Self::Ecc(key) => moment.ecc.count(key, moment.now)?,
            Self::Constant(value) => *value,
            Self::Links([status, width, speed]) => {
                let up = status.values(table?)?.iter().filter(|link| link.value == Ok(1.0)).count();
                up as f64 * width.values(table?)?[0].value? * speed.values(table?)?[0].value?
            }
        };
        Ok([Instance { at: Position::default(), value: Ok(value) }].into())
    }

    /// Whether the chip fills it in, as far as can be told without asking the hardware again.
    pub fn is_filled(&self, table: Option<&MetricsFile>) -> bool {
        match self {
            Self::Field(view)
            | Self::Rate(view)
            | Self::States(view)
            | Self::Product([view, _])
            | Self::Flags { flags: view, .. } => {
                table.is_some_and(|table| view.values(table).is_ok())
            }
            _ => true,
        }
    }

    /// Its dimension and how many instances are present along it.
    pub fn extent(&self, table: Option<&MetricsFile>) -> Option<(Dimension, usize)> {
        let (Self::Field(view) | Self::Rate(view) | Self::States(view)) = self else { return None };
        Some((view.dimension?, view.values(table?).ok()?.len()))
    }
}

fn is_cool(hotspot: Option<&View>, table: &MetricsFile) -> bool {
    let temperature = hotspot.and_then(|view| view.values(table).ok()?.first()?.value.ok());
    temperature.is_some_and(|celsius| celsius < COOLEST_THROTTLING_HOTSPOT)
}

/// The clock, in hertz, on the starred line of lines like `1: 800Mhz *`.
fn current_level(text: &str) -> Result<f64, Gap> {
    let starred = text.lines().find(|line| line.trim_end().ends_with('*')).map(str::to_lowercase);
    let megahertz = starred
        .and_then(|line| line.split_once(':')?.1.split_once("mhz")?.0.trim().parse::<u32>().ok());
    let unmarked = || GapKind::Unsupported.because("the driver marks no current level");
    Ok(f64::from(megahertz.ok_or_else(unmarked)?) * 1e6)
}

/// Transfers per second, from `16.0 GT/s PCIe`. A link that is down reads `Unknown`.
fn transfer_rate(text: &str) -> Result<f64, Gap> {
    let billions = text.split_once("GT/s").and_then(|(rate, _)| rate.trim().parse::<f64>().ok());
    Ok(billions.ok_or(GapKind::Unsupported)? * 1e9)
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
