//! The contents of `assets/amd/sensors.toml`, which explains each key.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Metric, portable};

pub static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        sensor: Vec<Spec>,
    }
    let text = include_str!("../../../../assets/amd/sensors.toml");
    toml::from_str::<File>(text).expect("the built-in sensors are valid").sensor
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub name: String,
    pub from: Vec<Method>,
    pub apu: Option<Vec<Method>>,
    pub partition: Option<Vec<Method>>,
    pub instances: Vec<Method>,
    pub limit: Option<String>,
    pub show: Option<Show>,
    pub slow: bool,
    pub passive: bool,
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
    Rate(String),
    Flags([u32; 2]),
    Rising(Vec<String>),
    Product([String; 2]),
    States(String),
    Links([String; 3]),
    File(String),
    Hwmon(String),
    Level(String),
    Transfers(String),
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

impl Spec {
    pub fn metric(&self) -> Metric {
        Metric { default: self.show.is_some(), ..portable::metric(&self.name) }
    }
}

impl Method {
    pub fn needs_table(&self) -> bool {
        use Method::*;
        matches!(self, Field(_) | Rate(_) | Flags(_) | Rising(_) | Product(_) | States(_))
    }
}
