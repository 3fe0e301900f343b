//! The contents of `assets/amd/sensors.toml`, which explains each key.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Fold, Unit};

pub static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        sensor: Vec<Spec>,
    }
    let text = include_str!("../../../../assets/amd/sensors.toml");
    toml::from_str::<File>(text).expect("the built-in sensors are valid").sensor
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: String,
    pub unit: Unit,
    pub block: String,
    pub description: String,
    pub from: Vec<Place>,
    pub apu: Option<Vec<Place>>,
    pub partition: Option<Vec<Place>>,
    #[serde(default)]
    pub instances: Vec<Place>,
    pub limit: Option<String>,
    pub show: Option<Show>,
    #[serde(default)]
    pub slow: bool,
    #[serde(default)]
    pub harmless: bool,
    #[serde(default)]
    #[serde(rename = "accumulates")]
    pub is_cumulative: bool,
    #[serde(default)]
    #[serde(rename = "flows")]
    pub is_throughput: bool,
    pub fold: Option<Fold>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    Always,
    Default,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Field(String),
    Rate(String),
    Flags([u32; 2]),
    Rising(Vec<String>),
    File(String),
    Hwmon(String),
    Level(String),
    Ecc(String),
    Topology(Fact),
    /// The capacity of all links that are up, from the fields of their status, width and speed.
    Links([String; 3]),
    /// The state of each link, from the field of their status.
    States(String),
    Product([String; 2]),
    /// A file like `16.0 GT/s PCIe`.
    Transfers(String),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Memory,
    TopClock,
}

impl Place {
    pub fn is_in_table(&self) -> bool {
        matches!(
            self,
            Self::Field(_)
                | Self::Rate(_)
                | Self::Flags(_)
                | Self::Rising(_)
                | Self::States(_)
                | Self::Product(_)
        )
    }
}
