//! Gives each target a host with a name of its own, and shows no machine twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::roster::{Roster, Status};
use crate::analysis::Analyzer;
use crate::feed::liveness::Liveness;
use crate::formats::prometheus::target::{Exporter, Target};
use crate::model::display::printable;

pub struct Host {
    pub name: Arc<str>,
    pub liveness: Liveness,
    /// The time of the scrape that its latest frame came from, in seconds.
    pub scraped: Option<f64>,
    /// Another host shows its GPUs.
    pub is_hidden: bool,
    /// Our own exporter sends its verdicts, so its hosts have one only while they are in focus.
    pub analyzer: Option<Box<Analyzer>>,
}

/// Returns whether any target is new.
pub fn add_new(hosts: &mut BTreeMap<Target, Host>, roster: &Roster) -> bool {
    let is_ours = |target: &&Target| target.exporter == Exporter::Rocount;
    let ours = roster.targets().chain(hosts.keys()).filter(is_ours);
    let ours: HashSet<_> = ours.map(machine).collect();
    let is_covered = |target: &Target| !is_ours(&target) && ours.contains(&machine(target));
    let new = roster.targets().filter(|target| !hosts.contains_key(target) && !is_covered(target));
    let new = Vec::from_iter(new);
    if new.is_empty() {
        return false;
    }

    // A host stays the same when its exporter moves, as a pod does, or is replaced by ours.
    let has_left = |it: &&Target| is_covered(it) || matches!(roster.status(it), Status::Dropped(_));
    let shown = hosts.iter().filter(|(_, host)| !host.is_hidden).map(|(target, _)| target);
    let mut left: HashMap<_, _> =
        shown.filter(has_left).map(|it| (machine(it), it.clone())).collect();
    let mut uses = HashMap::<String, usize>::new();
    let taken = hosts.values().map(|host| host.name.to_string());
    for name in new.iter().flat_map(|target| target.names()).chain(taken) {
        *uses.entry(name).or_default() += 1;
    }
    for target in new {
        let is_current = matches!(roster.status(target), Status::Current(_));
        let earlier = is_current.then(|| left.remove(&machine(target))).flatten();
        let (name, liveness) = match earlier.and_then(|earlier| hosts.remove(&earlier)) {
            Some(Host { name, liveness, .. }) => (name, liveness),
            None => {
                let [shorter @ .., longest] = target.names();
                let name = shorter.into_iter().find(|name| uses[name] == 1).unwrap_or(longest);
                let name: Arc<str> = printable(&name).into();
                (name.clone(), Liveness::of(name))
            }
        };
        hosts.insert(
            target.clone(),
            Host { name, liveness, scraped: None, is_hidden: false, analyzer: None },
        );
    }
    true
}

/// Its cluster and host. Exporters differ in whether they give a host's domain.
fn machine(target: &Target) -> (String, String) {
    let host = target.host();
    let is_address = |first: &&str| first.parse::<u8>().is_ok();
    let name = host.split('.').next().filter(|first| !is_address(first)).unwrap_or(host);
    (target.label("cluster").into(), name.to_lowercase())
}
