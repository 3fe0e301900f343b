//! What is wrong with a job over a span of time. A [`Verdict`](super::Verdict) is of one frame.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::{Blame, Gap, Place};

/// All that is known of the job on one agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Diagnosis {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What could not be settled, and what would settle it.
    pub unsure: Option<String>,
    /// Of a whole run: the kinds that could be neither found nor ruled out, each with the reason.
    pub undecided: BTreeMap<FindingKind, String>,
    /// The time that was judged, where that is a whole run or watch.
    pub steady: Option<Range<SystemTime>>,
    /// The part of `steady` that was seen. A phase or a recording can have holes.
    pub steady_seconds: f64,
    /// The times within `steady` in which the job had stopped, if it has stalls.
    pub stalls: Vec<Range<SystemTime>>,
    /// The share of the time in which it only waits for a straggler of its job.
    pub waiting_for_straggler: Option<f64>,
    /// The period of the work, if it clearly has one.
    pub step_seconds: Option<f64>,
    /// Why the job's stacks, which were asked for, are missing.
    pub stacks_gap: Option<Gap>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: FindingKind,
    /// The share of wall time that it costs, from 0 to 1, if that can be measured.
    pub lost: Option<f64>,
    pub pid: Option<u32>,
    pub evidence: String,
    pub advice: String,
    /// Empty unless stacks are sampled.
    pub blame: Blame,
}

/// The true figure is at least a lower bound, and at most an upper one.
#[derive(Debug, Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Bound {
    Lower,
    Upper,
}

/// Where the time lost does not rank two findings, this order does. Each message is a headline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FindingKind {
    #[strum(message = "hung")]
    Hung,
    #[strum(message = "holding up its job")]
    Straggler,
    #[strum(message = "spilling out of VRAM")]
    Spilling,
    #[strum(message = "memory keeps growing")]
    MemoryGrowth,
    #[strum(message = "shared with another job")]
    Shared,
    #[strum(message = "throttled")]
    Throttled,
    #[strum(message = "short of CPU")]
    CpuStarved,
    #[strum(message = "waiting for input")]
    InputStarved,
    #[strum(message = "waiting for copies")]
    TransferBound,
    #[strum(message = "waiting for the host")]
    HostBound,
    #[strum(message = "waiting for launches")]
    LaunchBound,
    #[strum(message = "stopping now and then")]
    Stalls,
    #[strum(message = "waiting for links")]
    LinkBound,
    #[strum(message = "idle, holding memory")]
    IdleHolding,
    #[strum(message = "too little parallel work")]
    LowParallelism,
    #[strum(message = "limited by a cache")]
    CacheBound,
    #[strum(message = "matrix units unused")]
    MatrixUnused,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn words(self) -> &'static str {
        self.get_message().unwrap_or_default()
    }

    pub fn is_in(self, findings: &[Finding]) -> bool {
        findings.iter().any(|finding| finding.kind == self)
    }

    /// Whether its time lost is time in which the GPU is idle.
    pub fn is_of_idle_time(self) -> bool {
        use FindingKind::*;
        matches!(self, CpuStarved | InputStarved | TransferBound | HostBound | LaunchBound | Stalls)
    }

    pub fn is_urgent(self) -> bool {
        self.urgency() < 2
    }

    /// Lower comes first, whatever the time lost. A hang or a leak ends the job, and a straggler
    /// explains other findings.
    pub fn urgency(self) -> u8 {
        match self {
            Self::Hung | Self::MemoryGrowth => 0,
            Self::Straggler => 1,
            _ => 2,
        }
    }
}

impl Finding {
    /// Worst first.
    pub fn compare(&self, other: &Self) -> Ordering {
        let by_loss = other.lost.unwrap_or(0.0).total_cmp(&self.lost.unwrap_or(0.0));
        self.kind
            .urgency()
            .cmp(&other.kind.urgency())
            .then(by_loss)
            .then(self.kind.cmp(&other.kind))
    }

    /// The evidence, the line at fault if that is known, and the advice.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        let place = self.blame.places.first().map(Place::sentence);
        [format!("{}.", self.evidence)].into_iter().chain(place).chain([self.advice.clone()])
    }

    /// `None` if `lost` is the true time lost, or is unknown.
    pub fn lost_bound(&self) -> Option<Bound> {
        self.lost?;
        match self.kind {
            // These two also waste part of the time that counts as busy.
            FindingKind::LaunchBound | FindingKind::LinkBound => Some(Bound::Lower),
            // With enough CPU, the GPU may still wait for some of that time.
            FindingKind::CpuStarved => Some(Bound::Upper),
            _ => None,
        }
    }

    /// `waiting for input, 49% lost`
    pub fn headline(&self) -> String {
        let bound = match self.lost_bound() {
            Some(Bound::Lower) => "at least ",
            Some(Bound::Upper) => "up to ",
            None => "",
        };
        match self.lost {
            Some(lost) => format!("{}, {bound}{:.0}% lost", self.kind.words(), 100.0 * lost),
            None => self.kind.words().into(),
        }
    }
}
