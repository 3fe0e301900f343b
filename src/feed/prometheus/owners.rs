//! Shows a GPU that several exporters have under one host.
//!
//! An exporter in a pod gets a new address when it restarts, and may give the pod's name for its
//! host. Only UUIDs then show that two targets have the same GPUs.

use std::collections::{BTreeMap, HashMap};
use std::mem::swap;

use super::hosts::Host;
use super::roster::{Roster, Status};
use crate::formats::prometheus::target::{Exporter, Target};
use crate::model::Frame;

/// The target under which each GPU is shown, by its UUID.
#[derive(Default)]
pub struct Owners(HashMap<String, Target>);

impl Owners {
    /// Removes from the `frame` of `target` the GPUs that another target still has. If that has
    /// lost them, `target` goes on as its host.
    pub fn settle(
        &mut self,
        target: &Target,
        frame: &mut Frame,
        hosts: &mut BTreeMap<Target, Host>,
        roster: &Roster,
    ) {
        let (mut shown_elsewhere, mut earlier_owner) = (Vec::new(), None);
        for gpu in frame.gpus() {
            let Some(uuid) = &gpu.agent.identity.uuid else { continue };
            let owner = self.0.entry(uuid.to_lowercase()).or_insert_with(|| target.clone());
            if owner == target {
                continue;
            }
            let is_current = matches!(roster.status(owner), Status::Current(_));
            if is_current && target.exporter != Exporter::Rocount {
                shown_elsewhere.push(gpu.id());
            } else {
                earlier_owner = Some(std::mem::replace(owner, target.clone()));
            }
        }
        frame.retain_agents(|it| !shown_elsewhere.contains(&it.id().parent().unwrap_or(it.id())));

        let Some(mut own) = hosts.remove(target) else { return };
        let is_new = own.scraped.is_none() && target.exporter != Exporter::Rocount;
        let earlier = earlier_owner.filter(|_| is_new || own.is_hidden);
        if let Some(earlier) = earlier.and_then(|earlier| hosts.get_mut(&earlier)) {
            swap(&mut own.name, &mut earlier.name);
            swap(&mut own.liveness, &mut earlier.liveness);
            (earlier.is_hidden, earlier.scraped) = (true, None);
        }
        own.is_hidden =
            own.scraped.is_none() && frame.agents.is_empty() && !shown_elsewhere.is_empty();
        hosts.insert(target.clone(), own);
    }
}
