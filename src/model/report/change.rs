//! What differs between a run and its base.

use strum::{IntoStaticStr, VariantArray};

use crate::model::{FindingKind, Unit};

/// In percent. A change is real only if its whole interval lies beyond this.
const MIN_CHANGE: f64 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// Half of its 95% interval. `None` if there are too few samples.
    pub margin: Option<f64>,
}

/// The figures of a whole job that are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    Duration,
    SteadyTime,
    StepTime,
    Energy,
    PeakMemory,
}

impl Figure {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Duration | Self::SteadyTime | Self::StepTime => Unit::Seconds,
            Self::Energy => Unit::Joules,
            Self::PeakMemory => Unit::Bytes,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Change {
    /// `None` for a metric, of which more is neither better nor worse.
    pub figure: Option<Figure>,
    pub name: String,
    pub unit: Unit,
    pub base: f64,
    pub new: f64,
    /// Half of the 95% interval of the difference, or why there is none.
    pub margin: Result<f64, &'static str>,
}

impl Change {
    /// `None` from a base of zero.
    pub fn percent(&self) -> Option<f64> {
        self.percent_of_base(self.new - self.base)
    }

    /// In percent.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let (difference, margin) = (self.new - self.base, self.margin.ok()?);
        Some([
            self.percent_of_base((difference - margin).max(-self.base.abs()))?,
            self.percent_of_base(difference + margin)?,
        ])
    }

    pub fn is_real(&self) -> bool {
        let least = self.base.abs() * MIN_CHANGE / 100.0;
        self.margin.is_ok_and(|margin| (self.new - self.base).abs() - margin > least)
    }

    fn percent_of_base(&self, difference: f64) -> Option<f64> {
        Some(100.0 * difference / self.base.abs()).filter(|percent| percent.is_finite())
    }
}

pub struct Comparison {
    /// The job's figures, and then its metrics, whether or not they have changed.
    pub changes: Vec<Change>,
    /// How much longer the start-up and shutdown took, if that alone moved the duration.
    pub unproven_seconds: Option<f64>,
    /// Each with its share of the time, where that is known.
    pub came: Vec<(FindingKind, Option<f64>)>,
    pub went: Vec<(FindingKind, Option<f64>)>,
    /// How the two runs differ besides.
    pub notes: Vec<String>,
}

impl Comparison {
    pub fn of(&self, figure: Figure) -> Option<&Change> {
        self.changes.iter().find(|change| change.figure == Some(figure))
    }

    /// The real change that best says how much faster or slower the job is.
    pub fn of_speed(&self) -> Option<&Change> {
        let times = [Figure::Duration, Figure::SteadyTime, Figure::StepTime];
        times.into_iter().filter_map(|figure| self.of(figure)).find(|change| change.is_real())
    }

    pub fn has_changed(&self) -> bool {
        self.changes.iter().any(Change::is_real) || !self.came.is_empty() || !self.went.is_empty()
    }
}
