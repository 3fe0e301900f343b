use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::AgentId;

/// Something that happened, as against something that is measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: SystemTime,
    /// `None` for the machine as a whole.
    pub agent: Option<AgentId>,
    pub kind: EventKind,
    pub message: String,
    pub pid: Option<u32>,
    /// More than 1 where it sums up a flood, of which the message describes the first.
    pub count: u64,
}

impl Event {
    /// The message of [`EventKind::Listening`] when the driver tells of every process.
    pub const HEARING_ALL: &str = "listening to the driver";

    /// The frame that carries it gives it its time.
    pub fn new(agent: impl Into<Option<AgentId>>, kind: EventKind, message: String) -> Self {
        Self { time: UNDATED, agent: agent.into(), kind, message, pid: None, count: 1 }
    }

    pub fn date_if_undated(&mut self, time: SystemTime) {
        if self.time == UNDATED {
            self.time = time;
        }
    }
}

const UNDATED: SystemTime = SystemTime::UNIX_EPOCH;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// A line of the driver's that is not understood.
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl EventKind {
    /// Those of one GPU that somebody should be told of.
    pub const GRAVE: [Self; 7] = [
        Self::VmFault,
        Self::ResetBegin,
        Self::EccUncorrected,
        Self::LinkDown,
        Self::AgentGone,
        Self::AgentUnresponsive,
        Self::Alert,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::VmFault => "vm_fault",
            Self::ThermalThrottle => "thermal_throttle",
            Self::ResetBegin => "reset_begin",
            Self::ResetEnd => "reset_end",
            Self::Migration => "migration",
            Self::PageFault => "page_fault",
            Self::QueueEviction => "queue_eviction",
            Self::QueueRestore => "queue_restore",
            Self::Unmap => "unmap",
            Self::Driver => "driver",
            Self::Listening => "listening",
            Self::ProcessStart => "process_start",
            Self::ProcessEnd => "process_end",
            Self::ThrottleBegin => "throttle_begin",
            Self::ThrottleEnd => "throttle_end",
            Self::EccCorrected => "ecc_corrected",
            Self::EccUncorrected => "ecc_uncorrected",
            Self::LinkDown => "link_down",
            Self::LinkUp => "link_up",
            Self::AgentGone => "agent_gone",
            Self::AgentUnresponsive => "agent_unresponsive",
            Self::AgentBack => "agent_back",
            Self::Repartition => "repartition",
            Self::Alert => "alert",
            Self::AlertEnd => "alert_end",
            Self::HostLost => "host_lost",
            Self::HostBack => "host_back",
        }
    }

    pub fn severity(self) -> Severity {
        use EventKind::*;
        match self {
            VmFault | ResetBegin | EccUncorrected | LinkDown | AgentGone | AgentUnresponsive
            | HostLost => Severity::Error,
            ThermalThrottle | QueueEviction | ThrottleBegin | EccCorrected | Repartition
            | Alert => Severity::Warning,
            _ => Severity::Info,
        }
    }

    /// Whether a job can cause thousands a second.
    pub fn floods(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            VmFault | Migration | PageFault | QueueEviction | QueueRestore | Unmap | Driver
        )
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}
