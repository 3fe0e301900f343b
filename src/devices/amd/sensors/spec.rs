//! The contents of `assets/amd/sensors.toml`, which explains each key.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::devices::amd::chips::arch_matches;
use crate::model::{Metric, portable};

static FILE: LazyLock<File> = LazyLock::new(|| {
    let text = include_str!("../../../../assets/amd/sensors.toml");
    toml::from_str(text).expect("the built-in sensors are valid")
});
pub static OWN_SWITCH: LazyLock<&OwnSwitch> = LazyLock::new(|| &FILE.own_switch);

#[derive(Deserialize)]
struct File {
    own_switch: OwnSwitch,
    sensor: Vec<Spec>,
}

#[derive(Deserialize)]
pub struct OwnSwitch {
    pub ports: Vec<String>,
    pub arch: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub name: String,
    arch: Option<String>,
    pub from: Vec<Method>,
    pub apu: Option<Vec<Method>>,
    pub partition: Option<Vec<Method>>,
    pub instances: Vec<Method>,
    pub limit: Option<String>,
    pub show: Option<Show>,
    pub slow: bool,
    pub passive: bool,
    pub never_zero: bool,
    pub max: Option<f64>,
    pub max_of_limit: Option<f64>,
    pub cause: Option<CauseSpec>,
}

/// What has to be near its limit for a throttle sensor to be believed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CauseSpec {
    pub from: Vec<Method>,
    pub limit: Option<Method>,
    pub usual_limit: Option<f64>,
    pub min_of_limit: f64,
    #[serde(default)]
    pub is_mean: bool,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    Always,
    Default,
}

/// One way to read a sensor.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Field(String),
    Filled(String),
    Rate(String),
    Flags([u32; 2]),
    Rising(Vec<String>),
    Product([String; 2]),
    States(String),
    Links([String; 3]),
    File(String),
    Hwmon(String),
    Level(String),
    LinkWidth(String),
    LinkSpeed(String),
    LinkLevel(LinkFigure),
    LinkTopLevel(LinkFigure),
    Ecc(EccKind),
    KfdMemory,
    KfdTopClock,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EccKind {
    Corrected,
    Uncorrected,
    Deferred,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkFigure {
    Width,
    Speed,
}

impl Spec {
    /// For each sensor, the first of its entries that suits `arch`.
    pub fn all_for(arch: Option<&str>) -> impl Iterator<Item = &'static Self> {
        let suits = move |spec: &&Self| match &spec.arch {
            Some(globs) => arch.is_some_and(|arch| arch_matches(arch, globs)),
            None => true,
        };
        let sensors = FILE.sensor.chunk_by(|a, b| a.name == b.name);
        sensors.filter_map(move |entries| entries.iter().find(suits))
    }

    pub fn metric(&self) -> Metric {
        Metric { default: self.show.is_some(), ..portable::metric(&self.name) }
    }
}

impl Method {
    pub fn needs_table(&self) -> bool {
        use Method::*;
        matches!(
            self,
            Field(_) | Filled(_) | Rate(_) | Flags(_) | Rising(_) | Product(_) | States(_)
        )
    }
}
