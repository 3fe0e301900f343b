//! The parts of a metric that repeated hardware reports, such as one for each XCC or link.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::GapKind;

/// The value of a metric on one piece of hardware.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Instance {
    pub at: Position,
    pub value: Result<f64, GapKind>,
}

/// A way in which hardware repeats, outermost first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[derive(EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Dimension {
    Xcc,
    Aid,
    ShaderEngine,
    ShaderArray,
    Wgp,
    Core,
    Link,
    Instance,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// An index along each dimension that an instance has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// One more than the index, so that zero marks a dimension that does not apply.
    ordinals: [u16; Dimension::VARIANTS.len()],
}

impl Position {
    pub fn along(dimension: Dimension, index: usize) -> Self {
        Self::default().with(dimension, index)
    }

    /// Every position within `extents`, the last dimension varying fastest.
    pub fn grid(extents: &[(Dimension, usize)]) -> Vec<Self> {
        extents.iter().fold(vec![Self::default()], |outer, &(dimension, extent)| {
            let within = |at: Self| (0..extent).map(move |index| at.with(dimension, index));
            outer.into_iter().flat_map(within).collect()
        })
    }

    pub fn with(mut self, dimension: Dimension, index: usize) -> Self {
        self.ordinals[dimension as usize] = index.saturating_add(1).try_into().unwrap_or(u16::MAX);
        self
    }

    pub fn without(mut self, dimension: Dimension) -> Self {
        self.ordinals[dimension as usize] = 0;
        self
    }

    pub fn index(self, dimension: Dimension) -> Option<u16> {
        self.ordinals[dimension as usize].checked_sub(1)
    }

    pub fn indices(self) -> impl Iterator<Item = (Dimension, u16)> {
        Dimension::VARIANTS.iter().copied().filter_map(move |d| Some((d, self.index(d)?)))
    }
}

/// Prints as `xcc=1 instance=4`.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (dimension, index) in self.indices() {
            write!(f, "{separator}{}={index}", dimension.name())?;
            separator = " ";
        }
        Ok(())
    }
}

/// How instances combine into one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    Sum,
    Mean,
    Min,
    Max,
}

impl Fold {
    /// `None` when there is nothing to combine.
    pub fn apply(self, values: impl IntoIterator<Item = f64>) -> Option<f64> {
        let mut values = values.into_iter();
        let first = values.next()?;
        Some(match self {
            Self::Sum => values.fold(first, |sum, value| sum + value),
            Self::Min => values.fold(first, f64::min),
            Self::Max => values.fold(first, f64::max),
            Self::Mean => {
                let (sum, n) = values.fold((first, 1.0), |(sum, n), value| (sum + value, n + 1.0));
                sum / n
            }
        })
    }
}
