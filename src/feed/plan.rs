//! What to sample, with flags and files resolved. It can be sent to another host.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::analysis::events::Alerts;
use crate::analysis::owner::{Mine, Owner};
use crate::analysis::verdict::Thresholds;
use crate::devices::World;
use crate::model::formula::{Defines, check_survey};
use crate::model::{AgentId, Failure, Pattern, Selection};
use crate::sampler::{Sampler, Settings};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub world: World,
    /// Ids, PCI addresses or UUIDs. Empty means all.
    pub agents: Vec<String>,
    pub interval: Duration,
    pub selection: Selection,
    /// Names that the user typed, each of which must match some metric.
    pub asked_for: Vec<Pattern>,
    /// The user's own metrics, each with its expression.
    pub defines: Vec<(String, String)>,
    /// Those of the command line must be able to work, and start the counters that they need.
    pub typed_alerts: Vec<String>,
    pub configured_alerts: Vec<String>,
    pub thresholds: Thresholds,
}

impl Plan {
    pub fn settings(&self) -> Result<Settings, Failure> {
        let defines = Defines::new(self.defines.clone()).map_err(Failure::Usage)?;
        let alerts = [&self.typed_alerts[..], &self.configured_alerts].concat();
        Ok(Settings {
            interval: self.interval,
            selection: self.selection.clone(),
            alerts: Alerts::new(&alerts, &defines).map_err(Failure::Usage)?,
            defines,
            thresholds: self.thresholds.clone(),
            agents: self.agents.clone(),
        })
    }

    /// Fails on an unknown agent or metric before anything is started.
    pub fn open_sampler(&mut self) -> Result<Sampler, Failure> {
        raise_file_limit();
        let settings = self.settings()?;
        let defines = settings.defines.clone();
        let mut sampler = Sampler::open(self.world.providers(None), settings)?;
        if !self.asked_for.is_empty() {
            check_survey(&sampler.browse(), &self.asked_for, &defines)?;
        }
        if !self.typed_alerts.is_empty() {
            let alerts = Alerts::new(&self.typed_alerts, &defines).map_err(Failure::Usage)?;
            // A vendor's library is loaded only for a name that is not known without it.
            let counters = alerts
                .counters_needed(&sampler.survey())
                .or_else(|_| alerts.counters_needed(&sampler.browse()));
            self.selection = self.selection.extended_by(counters.map_err(Failure::Usage)?);
            sampler.select(self.selection.clone());
        }
        Ok(sampler)
    }

    /// Watches only what the visible-devices variables leave, so that no counter starts on another's GPU.
    pub fn confine_to_visible(&mut self, owner: &Owner) -> Result<(), Failure> {
        let survey = Sampler::open(self.world.providers(None), Settings::default())?.survey();
        let visible = owner.agents(Mine::Visible, &survey);
        let own = survey.agents.iter().map(|agent| &agent.agent).filter(|agent| {
            // A GPU's name would bring all its partitions.
            let is_split = survey.agents.iter().any(|other| other.id().parent() == Some(agent.id));
            let is_named =
                self.agents.is_empty() || self.agents.iter().any(|name| agent.answers_to(name));
            visible.contains(&agent.id) && is_named && !is_split
        });
        let own: Vec<_> = own.map(|agent| agent.id).collect();
        if own.iter().all(|&id| id == AgentId::Cpu) {
            return Err(Failure::Usage(
                "--mine: the visible-devices variables leave no GPU".into(),
            ));
        }
        self.agents = own.iter().map(ToString::to_string).collect();
        Ok(())
    }
}

/// Each perf event takes a descriptor on every core, which passes the usual 1024 on a big node.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
