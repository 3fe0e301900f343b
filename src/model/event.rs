use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::AgentId;

/// The time of an event that takes the time of its frame.
const UNDATED: SystemTime = SystemTime::UNIX_EPOCH;

/// Something that happened at one time, unlike a metric, which is measured in every frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: SystemTime,
    /// `None` for the machine as a whole.
    pub agent: Option<AgentId>,
    pub kind: EventKind,
    /// That of its kind, unless the circumstances make it harmless.
    pub severity: Severity,
    /// For people. Logic reads `kind` and `detail`, and of a mark its name.
    pub message: String,
    pub detail: Option<EventDetail>,
    pub pid: Option<u32>,
    /// More than 1 where it stands for many alike. The message then describes the first.
    pub count: u64,
}

impl Event {
    /// It gets its time from the frame that carries it.
    pub fn new(agent: impl Into<Option<AgentId>>, kind: EventKind, message: String) -> Self {
        Self {
            time: UNDATED,
            agent: agent.into(),
            kind,
            severity: kind.severity(),
            message,
            detail: None,
            pid: None,
            count: 1,
        }
    }

    /// Says that the driver's event stream is open.
    pub fn listening(scope: DriverScope) -> Self {
        let message = match scope {
            DriverScope::AllProcesses => "listening to the driver",
            DriverScope::DeviceOnly => {
                "listening to the driver; without CAP_SYS_ADMIN it reports only resets and throttling"
            }
        };
        let event = Self::new(None, EventKind::Listening, message.into());
        Self { detail: Some(EventDetail::Listening(scope)), ..event }
    }

    pub fn date_if_undated(&mut self, time: SystemTime) {
        if self.time == UNDATED {
            self.time = time;
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventDetail {
    Listening(DriverScope),
    /// As a shell would give it.
    ExitStatus(u8),
    Xid(u64),
}

/// Which events the driver lets us see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DriverScope {
    /// Resets and throttling.
    DeviceOnly,
    /// Also every process's faults, evictions and migrations.
    AllProcesses,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    VmFault,
    ThermalThrottle,
    ResetBegin,
    ResetEnd,
    Migration,
    PageFault,
    QueueEviction,
    QueueRestore,
    Unmap,
    /// A line from the driver that we cannot parse.
    Driver,
    Listening,
    ProcessStart,
    ProcessEnd,
    ThrottleBegin,
    ThrottleEnd,
    EccCorrected,
    EccUncorrected,
    LinkDown,
    LinkUp,
    AgentGone,
    AgentUnresponsive,
    AgentBack,
    Repartition,
    Alert,
    AlertEnd,
    HostLost,
    HostBack,
    Finding,
    FindingEnd,
    /// Of the command that is recorded. The message is its command line.
    CommandStart,
    /// One of its processes has come to a GPU.
    CommandOnGpu,
    CommandEnd,
    /// A phase begins. The message is its name.
    Mark,
    /// NVIDIA's driver reports a fault of the GPU, or of its own.
    Xid,
    /// It reports one that a program has probably caused.
    XidJob,
}

impl EventKind {
    /// The kinds on one GPU that are worth paging someone for.
    pub const CRITICAL: [Self; 8] = [
        Self::Xid,
        Self::VmFault,
        Self::ResetBegin,
        Self::EccUncorrected,
        Self::LinkDown,
        Self::AgentGone,
        Self::AgentUnresponsive,
        Self::Alert,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn severity(self) -> Severity {
        use EventKind::*;
        match self {
            VmFault | ResetBegin | EccUncorrected | LinkDown | AgentGone | AgentUnresponsive
            | HostLost | Xid => Severity::Error,
            ThermalThrottle | QueueEviction | ThrottleBegin | EccCorrected | Repartition
            | Alert | Finding | XidJob => Severity::Warning,
            _ => Severity::Info,
        }
    }

    /// Whether a job can cause thousands a second.
    pub fn can_flood(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            VmFault | Migration | PageFault | QueueEviction | QueueRestore | Unmap | Driver
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
