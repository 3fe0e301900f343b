//! What a client sends, in version 1 of the protocol. The host answers with frame records.
//!
//! These types are frozen, like those of a recording. A new field needs a default. A host skips a
//! request that it does not know, but one of the first release ends the session on it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::analysis::{self, AlertSource, Alerts, FindingThresholds};
use crate::devices::Backends;
use crate::devices::demo::DemoProvider;
use crate::formats::recording::v1::wire::AgentId;
use crate::model::formula::Defines;
use crate::model::{self, InputError, Pattern};
use crate::{devices, feed};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Begin(Box<Plan>),
    Select(Selection),
    SetInterval(Duration),
    Heartbeat,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    world: Machine,
    agents: Vec<String>,
    interval: Duration,
    selection: Selection,
    asked_for: Vec<String>,
    defines: Vec<(String, String)>,
    typed_alerts: Vec<String>,
    configured_alerts: Vec<String>,
    thresholds: Thresholds,
}

#[derive(Serialize, Deserialize)]
struct Machine {
    root: PathBuf,
    smi: SmiRoute,
    demo: Option<Demo>,
}

#[derive(Serialize, Deserialize)]
struct Demo {
    scenario: Scenario,
    seed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Selection {
    all_sensors: bool,
    named: Vec<String>,
    drops_default_counters: bool,
    edits: Vec<Edit>,
    needs: Vec<Dependency>,
    kept: Vec<String>,
    is_listening: bool,
    is_browsing: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    wants_stacks: bool,
}

#[derive(Serialize, Deserialize)]
struct Edit {
    agent: Option<AgentId>,
    name: String,
    wanted: bool,
}

#[derive(Serialize, Deserialize)]
struct Dependency {
    metric: String,
    inputs: Vec<String>,
    is_coupled: bool,
}

/// Declares a frozen enum, and converts it to and from the program's, whose variants match so far.
macro_rules! frozen_enum {
    ($name:ident for $own:ty { $($variant:ident),* }) => {
        #[derive(Serialize, Deserialize)]
        enum $name { $($variant),* }

        impl From<$own> for $name {
            fn from(value: $own) -> Self {
                match value { $(<$own>::$variant => Self::$variant),* }
            }
        }

        impl From<$name> for $own {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant),* }
            }
        }
    };
}

frozen_enum!(SmiRoute for devices::amd::xgmi::SmiRoute { Auto, Kernel, Library });
frozen_enum!(Scenario for devices::demo::Scenario { Training, Inference, Partitions, Faults, Problems });

#[derive(Serialize, Deserialize)]
struct Thresholds {
    idle: f64,
    memory: f64,
    compute: f64,
    link: f64,
    underused: f64,
    low_power: f64,
    throttled: f64,
    low_clock: f64,
    odd: f64,
    margin: f64,
    hold: Duration,
    /// Those of findings that differ from their defaults, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<(String, f64)>,
}

impl From<&feed::Plan> for Plan {
    fn from(plan: &feed::Plan) -> Self {
        let Backends { root, smi, demo } = plan.backends.clone();
        let demo = demo.map(|demo| Demo { scenario: demo.scenario.into(), seed: demo.seed });
        Self {
            world: Machine { root, smi: smi.into(), demo },
            agents: plan.agents.clone(),
            interval: plan.interval,
            selection: (&plan.selection).into(),
            asked_for: plan.required.iter().map(Pattern::source).collect(),
            defines: plan.defines.definitions().collect(),
            typed_alerts: plan.alerts.texts(AlertSource::Flag),
            configured_alerts: plan.alerts.texts(AlertSource::Config),
            thresholds: plan.thresholds.clone().into(),
        }
    }
}

impl TryFrom<Plan> for feed::Plan {
    type Error = InputError;

    fn try_from(plan: Plan) -> Result<Self, InputError> {
        let defines = Defines::new(plan.defines)?;
        let mut alerts = Alerts::default();
        for text in &plan.typed_alerts {
            alerts.add(text, AlertSource::Flag, &defines)?;
        }
        for text in &plan.configured_alerts {
            alerts.add(text, AlertSource::Config, &defines)?;
        }
        let Machine { root, smi, demo } = plan.world;
        let demo =
            demo.map(|demo| DemoProvider { scenario: demo.scenario.into(), seed: demo.seed });
        Ok(Self {
            backends: Backends { root, smi: smi.into(), demo },
            wants_only_headlines: false,
            agents: plan.agents,
            interval: model::display::check_interval(plan.interval)?,
            selection: plan.selection.into(),
            optional: Vec::new(),
            required: plan.asked_for.iter().map(|text| Pattern::new(text)).collect(),
            defines,
            alerts,
            thresholds: plan.thresholds.into(),
        })
    }
}

impl From<&model::Selection> for Selection {
    fn from(selection: &model::Selection) -> Self {
        let selection = selection.clone();
        let edit = |model::Edit { agent, name, wanted }| Edit {
            agent: agent.map(Into::into),
            name,
            wanted,
        };
        let dependency = |model::Dependency { metric, inputs, is_coupled }| Dependency {
            metric,
            inputs,
            is_coupled,
        };
        Self {
            all_sensors: selection.all_sensors,
            named: selection.named.iter().map(Pattern::source).collect(),
            drops_default_counters: selection.drops_default_counters,
            edits: selection.edits.into_iter().map(edit).collect(),
            needs: selection.dependencies.into_iter().map(dependency).collect(),
            kept: selection.alert_inputs,
            is_listening: selection.wants_driver_events,
            is_browsing: selection.is_listing,
            wants_stacks: selection.wants_stacks,
        }
    }
}

impl From<Selection> for model::Selection {
    fn from(selection: Selection) -> Self {
        let edit = |Edit { agent, name, wanted }| model::Edit {
            agent: agent.map(Into::into),
            name,
            wanted,
        };
        let dependency = |Dependency { metric, inputs, is_coupled }| model::Dependency {
            metric,
            inputs,
            is_coupled,
        };
        Self {
            all_sensors: selection.all_sensors,
            named: selection.named.iter().map(|text| Pattern::new(text)).collect(),
            drops_default_counters: selection.drops_default_counters,
            edits: selection.edits.into_iter().map(edit).collect(),
            dependencies: selection.needs.into_iter().map(dependency).collect(),
            alert_inputs: selection.kept,
            wants_driver_events: selection.is_listening,
            is_listing: selection.is_browsing,
            wants_stacks: selection.wants_stacks,
        }
    }
}

impl From<analysis::Thresholds> for Thresholds {
    fn from(own: analysis::Thresholds) -> Self {
        let defaults = FindingThresholds::default().entries();
        let changed = own.findings.entries().into_iter().filter(|entry| !defaults.contains(entry));
        Self {
            findings: changed.map(|(name, value)| (name.into(), value)).collect(),
            idle: own.idle,
            memory: own.memory,
            compute: own.compute,
            link: own.link,
            underused: own.underused,
            low_power: own.low_power,
            throttled: own.throttled,
            low_clock: own.low_clock,
            odd: own.odd,
            margin: own.margin,
            hold: own.hold,
        }
    }
}

impl From<Thresholds> for analysis::Thresholds {
    fn from(sent: Thresholds) -> Self {
        let mut findings = FindingThresholds::default();
        for (name, value) in &sent.findings {
            // One that is unknown is of a newer client.
            let _ = findings.set(name, *value);
        }
        Self {
            findings,
            idle: sent.idle,
            memory: sent.memory,
            compute: sent.compute,
            link: sent.link,
            underused: sent.underused,
            low_power: sent.low_power,
            throttled: sent.throttled,
            low_clock: sent.low_clock,
            odd: sent.odd,
            margin: sent.margin,
            hold: sent.hold,
        }
    }
}
