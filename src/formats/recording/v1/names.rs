//! The names under which the model's enumerations are stored.
//!
//! These tables are frozen, since the first release fails on a name that it does not know. A
//! variant that is added to the model is written as the fallback, and so is an unknown name read.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{
    Activity, Dimension, EventKind, Fold, GapKind, NoteKind, Role, State, Unit, Vendor, VerdictKind,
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

macro_rules! names {
    ($type:ty, else $fallback:ident: $($variant:ident = $name:literal,)*) => {
        impl Named for $type {
            const NAMES: &[(Self, &str)] = &[$((Self::$variant, $name)),*];
            const FALLBACK: Self = Self::$fallback;
        }
    };
}

names! { State, else Unresponsive:
    Active = "Active", Asleep = "Asleep", Unresponsive = "Unresponsive", Gone = "Gone",
}

names! { GapKind, else Error:
    Unsupported = "Unsupported", Denied = "Denied", Asleep = "Asleep", Stale = "Stale",
    NotVisible = "NotVisible", NotScheduled = "NotScheduled", Saturated = "Saturated",
    Reset = "Reset", Error = "Error",
}

names! { Unit, else Count:
    Amperes = "amperes", Bytes = "bytes", BytesPerSecond = "bytes_per_second", Celsius = "celsius",
    Count = "count", Hertz = "hertz", Joules = "joules", Percent = "percent",
    PerSecond = "per_second", Rpm = "rpm", Seconds = "seconds", Volts = "volts", Watts = "watts",
}

names! { Fold, else Sum:
    Sum = "sum", Mean = "mean", Min = "min", Max = "max",
}

// In the order of a stored position.
names! { Dimension, else Instance:
    Xcc = "Xcc", Aid = "Aid", ShaderEngine = "ShaderEngine", ShaderArray = "ShaderArray",
    Wgp = "Wgp", Core = "Core", Link = "Link", Instance = "Instance",
}

names! { VerdictKind, else Mixed:
    Idle = "Idle", ComputeBound = "ComputeBound", MemoryBound = "MemoryBound",
    LinkBound = "LinkBound", Underused = "Underused", Throttled = "Throttled", Mixed = "Mixed",
}

names! { EventKind, else Driver:
    VmFault = "vm_fault", ThermalThrottle = "thermal_throttle", ResetBegin = "reset_begin",
    ResetEnd = "reset_end", Migration = "migration", PageFault = "page_fault",
    QueueEviction = "queue_eviction", QueueRestore = "queue_restore", Unmap = "unmap",
    Driver = "driver", Listening = "listening", ProcessStart = "process_start",
    ProcessEnd = "process_end", ThrottleBegin = "throttle_begin", ThrottleEnd = "throttle_end",
    EccCorrected = "ecc_corrected", EccUncorrected = "ecc_uncorrected", LinkDown = "link_down",
    LinkUp = "link_up", AgentGone = "agent_gone", AgentUnresponsive = "agent_unresponsive",
    AgentBack = "agent_back", Repartition = "repartition", Alert = "alert", AlertEnd = "alert_end",
    HostLost = "host_lost", HostBack = "host_back",
}

// The first release does not read this one, so it may grow.
names! { NoteKind, else Other:
    Sensors = "sensors", Counters = "counters", DriverEvents = "driver_events", Other = "other",
}

names! { Role, else OtherThread:
    MainThread = "main", OtherThread = "thread", Worker = "worker",
}

names! { Activity, else Unknown:
    Host = "host", GpuWait = "wait", Copy = "copy", Unknown = "unknown",
}

/// The first release does not read this one, so it may grow.
impl Named for Option<Vendor> {
    const NAMES: &[(Self, &str)] =
        &[(Some(Vendor::Amd), "amd"), (Some(Vendor::Nvidia), "nvidia"), (None, "other")];
    const FALLBACK: Self = None;
}
