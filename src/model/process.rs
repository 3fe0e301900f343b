use std::fmt;
use std::sync::Arc;

use super::{Gap, Reading, Usage};

/// One process's use of one agent.
#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub info: Arc<ProcessInfo>,
    pub readings: Vec<Reading>,
}

impl Process {
    pub fn reading(&self, name: &str) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.metric.name == name)
    }

    pub fn value(&self, usage: Usage) -> Option<f64> {
        self.reading(usage.name())?.measured()
    }
}

/// What identifies a process. If its pid may be of another namespace, only that pid is known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProcessInfo {
    pub pid: u32,
    pub name: Option<String>,
    pub command: Option<String>,
    pub uid: Option<u32>,
    pub user: Option<String>,
    /// Slurm's job id.
    pub job: Option<String>,
    pub container: Option<String>,
    /// Kubernetes's uid of the pod.
    pub pod: Option<String>,
    pub pod_name: Option<PodName>,
    /// Clock ticks from boot to its start, known only where this pid can be signalled from here.
    pub started: Option<u64>,
}

impl ProcessInfo {
    pub fn unknown(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Its user's name, or number.
    pub fn owner(&self) -> Option<String> {
        self.user.clone().or_else(|| Some(self.uid?.to_string()))
    }

    /// Its pod's namespace and name, or else its uid.
    pub fn pod_title(&self) -> Option<String> {
        self.pod_name.as_ref().map(PodName::to_string).or_else(|| self.pod.clone())
    }

    /// `python3 (4101)`
    pub fn title(&self) -> String {
        match &self.name {
            Some(name) => format!("{name} ({})", self.pid),
            None => format!("pid {}", self.pid),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The processes on one agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Processes {
    pub list: Vec<Process>,
    /// Why the list may be incomplete.
    pub gap: Option<Gap>,
}
