//! What is stored. Never rename, reorder or remove anything here.
//!
//! A tuple is written as an array, to save room in every frame, and a structure as a map.
//! Fields with a default were added after the first release, unless their whole structure has one.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::names::Name;
use crate::model::{
    Activity, Dimension, EventKind, Fold, GapKind, NoteKind, Role, State, Unit, Vendor, VerdictKind,
};

/// One frame. `None` for a head, a shape, catalogues or evidence means "as in the frame before".
#[derive(Serialize, Deserialize)]
pub struct Record(
    /// The time, in nanoseconds since 1970.
    pub u64,
    /// The window, in nanoseconds.
    pub u64,
    /// The monitor's own CPU use.
    pub Option<f64>,
    pub Option<Head>,
    /// Metrics that no earlier record had. They take the next numbers.
    pub Vec<Metric>,
    pub Vec<AgentRecord>,
    pub Vec<Event>,
    /// The numbers of all agents.
    pub ByteBuf,
);

/// New fields of a frame go here.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub host: Arc<str>,
    pub simulated: bool,
    pub has_gpus: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped_before: Option<NonZeroU32>,
    /// Here and not in a shape, which is far larger and would be written anew with each change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnoses: Vec<Diagnosis>,
    /// They are left out, since they are those of the frame before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_diagnoses: bool,
    /// Unlike the rest of a head, these hold only for their own record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<Stacks>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stacks {
    /// Earlier lines and calls are forgotten, and numbers begin at 0 again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts: bool,
    /// Those that no earlier record had: function, file, line, and whether it is a library's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<(String, String, u32, bool)>,
    /// The same for calls: the number of a line, and that of the call that led to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<(u32, Option<u32>)>,
    pub processes: Vec<ProcessStacks>,
}

#[derive(Serialize, Deserialize)]
pub struct ProcessStacks {
    pub pid: u32,
    /// Its number, and the pid of its launcher.
    pub rank: Option<(u32, u32)>,
    pub samples: Vec<Sample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

#[derive(Serialize, Deserialize)]
pub struct Sample(
    /// The number of its innermost call.
    pub u32,
    pub Name<Role>,
    pub Name<Activity>,
    /// Whether the thread was running.
    pub bool,
    /// The time that it stands for, in microseconds.
    pub u64,
);

#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    /// The agent's place in the frame.
    pub agent: usize,
    pub findings: Vec<Finding>,
    pub unsure: Option<String>,
    pub step_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks_gap: Option<Gap>,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// A finding of a kind that is unknown is left out.
    pub kind: String,
    pub lost: Option<f64>,
    pub pid: Option<u32>,
    pub evidence: String,
    pub advice: String,
    /// Each is the number of a call, and a share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<(u32, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<(u32, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct AgentRecord(
    pub Option<Box<Shape>>,
    pub Option<Vec<Catalogue>>,
    /// The verdict if there is one, with its evidence.
    pub Option<(Name<VerdictKind>, Option<String>)>,
    pub Option<Outlier>,
);

/// All of an agent but its numbers. It seldom changes. New fields of an agent go here.
#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub agent: Agent,
    pub state: Name<State>,
    pub notes: Vec<Arc<str>>,
    /// One for each note.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub note_kinds: Vec<Name<NoteKind>>,
    pub passes: usize,
    pub wiring: Option<Topology>,
    pub readings: Vec<Reading>,
    pub processes: Vec<(Process, Vec<Reading>)>,
    pub processes_gap: Option<Gap>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_indices: Vec<ExtraIndex>,
    /// Each job's kind, name and user. One of a kind that is unknown is left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocations: Vec<(String, Arc<str>, Option<String>)>,
}

/// A reading without its numbers.
#[derive(Serialize, Deserialize)]
pub struct Reading(
    /// The number of its metric.
    pub u32,
    pub Option<Gap>,
    /// Bits 0 to 2 say whether it has a coverage, a limit and a standard deviation. Bit 3 says
    /// that a sensor's value is the mean over the window.
    pub u8,
    pub Vec<(Position, Option<Name<GapKind>>)>,
);

/// For each released dimension, one more than the index, or 0 if it does not apply.
pub type Position = [u16; 8];

/// An instance's index along a dimension that a [`Position`] has no place for.
#[derive(Serialize, Deserialize)]
pub struct ExtraIndex {
    /// Counted through the agent's readings, and then through those of its processes.
    pub instance: usize,
    pub dimension: String,
    pub index: u16,
}

#[derive(Serialize, Deserialize)]
pub struct Gap {
    pub kind: Name<GapKind>,
    /// The cause, then `; ` and the fix.
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    pub identity: Identity,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum AgentId {
    Gpu { index: u32, partition: Option<u8> },
    Cpu,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: String,
    pub arch: Option<String>,
    pub pci: Option<PciAddress>,
    pub uuid: Option<String>,
    pub hip_index: Option<u32>,
    pub partition: Option<u8>,
    pub compute_units: Option<u32>,
    pub integrated: bool,
    /// Absent in the first release.
    pub vendor: Option<Name<Option<Vendor>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_share: Option<f64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PciAddress {
    pub domain: u32,
    pub location: u16,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub hive: Option<u64>,
    pub numa_node: Option<u32>,
    pub peers: Vec<Peer>,
}

#[derive(Serialize, Deserialize)]
pub struct Peer {
    pub pci: PciAddress,
    pub capacity: Option<f64>,
    pub ports: Vec<u16>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub name: Option<String>,
    pub command: Option<String>,
    pub uid: Option<u32>,
    pub user: Option<String>,
    pub job: Option<String>,
    pub container: Option<String>,
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Outlier {
    pub metric: Cow<'static, str>,
    pub unit: Name<Unit>,
    pub value: f64,
    pub typical: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub time: SystemTime,
    pub agent: Option<AgentId>,
    pub kind: Name<EventKind>,
    pub message: String,
    pub pid: Option<u32>,
    pub count: u64,
    /// The true kind, where `kind` is only its fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_kind: Option<String>,
    /// For `listening`: whether the driver reports the events of every process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all_processes: Option<bool>,
    /// For `command_end`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xid: Option<u64>,
    /// It is mere information, whatever its kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub harmless: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: Name<Unit>,
    pub block: String,
    pub description: String,
    pub expression: Option<String>,
    pub dimensions: Vec<(Name<Dimension>, usize)>,
    pub fold: Name<Fold>,
    pub origin: Origin,
    pub peak: Option<f64>,
    pub accumulates: bool,
    pub flows: bool,
    pub default: bool,
    pub companion_of: Option<String>,
    /// The extents of dimensions that have no released name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_dimensions: Vec<(String, usize)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumes: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Origin {
    Sensor,
    Counter(Vec<Claim>),
    Derived { inputs: Vec<usize>, is_coupled: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub pool: usize,
    pub slots: usize,
}

/// Only sent between hosts, for the picker.
#[derive(Serialize, Deserialize)]
pub struct Catalogue {
    /// By number.
    pub metrics: Vec<u32>,
    pub pools: Vec<SlotPool>,
    pub arch: Option<String>,
    pub caution: Option<Cow<'static, str>>,
    #[serde(default)]
    pub hidden_limits: Option<bool>,
    #[serde(default)]
    pub user_defined: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct SlotPool {
    pub name: String,
    pub slots: usize,
}
