//! The names under which the model's enumerations are stored.
//!
//! These tables are frozen, since the first release fails on a name that it does not know. A
//! variant that is added to the model is written as the fallback, and so is an unknown name read.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{
    Dimension, EventKind, Fold, GapKind, NoteKind, State, Unit, Vendor, VerdictKind,
};

pub trait Named: Copy + PartialEq + 'static {
    const NAMES: &[(Self, &str)];
    const FALLBACK: Self;

    fn stored_name(self) -> Option<&'static str> {
        Self::NAMES.iter().find(|(value, _)| *value == self).map(|(_, name)| *name)
    }

    fn from_stored_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, stored)| *stored == name).map(|(value, _)| *value)
    }
}

/// Serialises as its stored name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Name<T>(pub T);

impl<T: Named> Serialize for Name<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.stored_name().or(T::FALLBACK.stored_name()).serialize(serializer)
    }
}

impl<'de, T: Named> Deserialize<'de> for Name<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Ok(Self(T::from_stored_name(&name).unwrap_or(T::FALLBACK)))
    }
}

impl Named for State {
    const NAMES: &[(Self, &str)] = &[
        (Self::Active, "Active"),
        (Self::Asleep, "Asleep"),
        (Self::Unresponsive, "Unresponsive"),
        (Self::Gone, "Gone"),
    ];
    const FALLBACK: Self = Self::Unresponsive;
}

impl Named for GapKind {
    const NAMES: &[(Self, &str)] = &[
        (Self::Unsupported, "Unsupported"),
        (Self::Denied, "Denied"),
        (Self::Asleep, "Asleep"),
        (Self::Stale, "Stale"),
        (Self::NotVisible, "NotVisible"),
        (Self::NotScheduled, "NotScheduled"),
        (Self::Saturated, "Saturated"),
        (Self::Reset, "Reset"),
        (Self::Error, "Error"),
    ];
    const FALLBACK: Self = Self::Error;
}

impl Named for Unit {
    const NAMES: &[(Self, &str)] = &[
        (Self::Amperes, "amperes"),
        (Self::Bytes, "bytes"),
        (Self::BytesPerSecond, "bytes_per_second"),
        (Self::Celsius, "celsius"),
        (Self::Count, "count"),
        (Self::Hertz, "hertz"),
        (Self::Joules, "joules"),
        (Self::Percent, "percent"),
        (Self::PerSecond, "per_second"),
        (Self::Rpm, "rpm"),
        (Self::Seconds, "seconds"),
        (Self::Volts, "volts"),
        (Self::Watts, "watts"),
    ];
    const FALLBACK: Self = Self::Count;
}

impl Named for Fold {
    const NAMES: &[(Self, &str)] =
        &[(Self::Sum, "sum"), (Self::Mean, "mean"), (Self::Min, "min"), (Self::Max, "max")];
    const FALLBACK: Self = Self::Sum;
}

/// In the order of a stored position.
impl Named for Dimension {
    const NAMES: &[(Self, &str)] = &[
        (Self::Xcc, "Xcc"),
        (Self::Aid, "Aid"),
        (Self::ShaderEngine, "ShaderEngine"),
        (Self::ShaderArray, "ShaderArray"),
        (Self::Wgp, "Wgp"),
        (Self::Core, "Core"),
        (Self::Link, "Link"),
        (Self::Instance, "Instance"),
    ];
    const FALLBACK: Self = Self::Instance;
}

impl Named for VerdictKind {
    const NAMES: &[(Self, &str)] = &[
        (Self::Idle, "Idle"),
        (Self::ComputeBound, "ComputeBound"),
        (Self::MemoryBound, "MemoryBound"),
        (Self::LinkBound, "LinkBound"),
        (Self::Underused, "Underused"),
        (Self::Throttled, "Throttled"),
        (Self::Mixed, "Mixed"),
    ];
    const FALLBACK: Self = Self::Mixed;
}

impl Named for EventKind {
    const NAMES: &[(Self, &str)] = &[
        (Self::VmFault, "vm_fault"),
        (Self::ThermalThrottle, "thermal_throttle"),
        (Self::ResetBegin, "reset_begin"),
        (Self::ResetEnd, "reset_end"),
        (Self::Migration, "migration"),
        (Self::PageFault, "page_fault"),
        (Self::QueueEviction, "queue_eviction"),
        (Self::QueueRestore, "queue_restore"),
        (Self::Unmap, "unmap"),
        (Self::Driver, "driver"),
        (Self::Listening, "listening"),
        (Self::ProcessStart, "process_start"),
        (Self::ProcessEnd, "process_end"),
        (Self::ThrottleBegin, "throttle_begin"),
        (Self::ThrottleEnd, "throttle_end"),
        (Self::EccCorrected, "ecc_corrected"),
        (Self::EccUncorrected, "ecc_uncorrected"),
        (Self::LinkDown, "link_down"),
        (Self::LinkUp, "link_up"),
        (Self::AgentGone, "agent_gone"),
        (Self::AgentUnresponsive, "agent_unresponsive"),
        (Self::AgentBack, "agent_back"),
        (Self::Repartition, "repartition"),
        (Self::Alert, "alert"),
        (Self::AlertEnd, "alert_end"),
        (Self::HostLost, "host_lost"),
        (Self::HostBack, "host_back"),
    ];
    const FALLBACK: Self = Self::Driver;
}

/// The first release does not read this one, so it may grow.
impl Named for NoteKind {
    const NAMES: &[(Self, &str)] = &[
        (Self::Sensors, "sensors"),
        (Self::Counters, "counters"),
        (Self::DriverEvents, "driver_events"),
        (Self::Other, "other"),
    ];
    const FALLBACK: Self = Self::Other;
}

/// The first release does not read this one, so it may grow.
impl Named for Option<Vendor> {
    const NAMES: &[(Self, &str)] =
        &[(Some(Vendor::Amd), "amd"), (Some(Vendor::Nvidia), "nvidia"), (None, "other")];
    const FALLBACK: Self = None;
}
