//! The picker's rows: a tree of groups, or the results of a search.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};

use crate::model::{AgentFrame, AgentId, Metric, Origin, portable};
use crate::ui::prelude::*;

/// Larger groups begin folded.
const MAX_OPEN_GROUP_METRICS: usize = 12;

pub enum Row<'a> {
    Group { name: &'a str, members: Vec<&'a Metric>, is_open: bool },
    Metric(&'a Metric),
}

impl<'a> Row<'a> {
    pub fn metrics(&self) -> &[&'a Metric] {
        match self {
            Self::Group { members, .. } => members,
            Self::Metric(metric) => std::slice::from_ref(metric),
        }
    }
}

#[derive(Default)]
pub struct MetricList {
    pub search: TextField,
    /// Groups that the user has folded or unfolded.
    toggled: BTreeSet<String>,
    matcher: Matcher,
}

impl MetricList {
    pub fn rows<'a>(&mut self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        if self.search.is_set() { self.matches(agent) } else { self.tree(agent) }
    }

    pub fn toggle_group(&mut self, name: &str) {
        if !self.toggled.remove(name) {
            self.toggled.insert(name.into());
        }
    }

    /// First our derived metrics and the user's, then counters, the vendor's formulas and sensors.
    fn tree<'a>(&self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        let mut ranked = Vec::new();
        for catalogue in &agent.catalogues {
            let has_no_vendor = catalogue.is_user_defined || agent.id() == AgentId::Cpu;
            for metric in &catalogue.metrics {
                let is_ours = portable::is_declared(&metric.name) || metric.companion_of.is_some();
                let rank = match metric.origin {
                    Origin::Derived { .. } if has_no_vendor || is_ours => 0,
                    Origin::Counter(_) => 1,
                    Origin::Derived { .. } => 2,
                    Origin::Sensor => 3,
                };
                ranked.push((rank, &**metric));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
        for (_, metric) in ranked {
            match groups.iter_mut().find(|(name, _)| *name == metric.block) {
                Some((_, members)) => members.push(metric),
                None => groups.push((&metric.block, vec![metric])),
            }
        }
        let mut rows = Vec::new();
        for (name, members) in groups {
            let is_open = (members.len() <= MAX_OPEN_GROUP_METRICS) != self.toggled.contains(name);
            rows.push(Row::Group { name, members: members.clone(), is_open });
            if is_open {
                rows.extend(members.into_iter().map(Row::Metric));
            }
        }
        rows
    }

    /// Names match fuzzily, best first. After them come descriptions that hold the whole query.
    fn matches<'a>(&mut self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        let query = self.search.text();
        let pattern =
            Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut buffer = Vec::new();
        let mut score = |metric: &Metric| {
            if metric.name.eq_ignore_ascii_case(&query) {
                return Some(u32::MAX);
            }
            let by_name =
                pattern.score(Utf32Str::new(&metric.name, &mut buffer), &mut self.matcher);
            by_name.or_else(|| metric.description.to_lowercase().contains(&query).then_some(0))
        };
        let mut found: Vec<_> = agent.offered().filter_map(|it| Some((score(it)?, it))).collect();
        found.sort_by_key(|&(score, metric)| (Reverse(score), metric.name.len()));
        found.into_iter().map(|(_, metric)| Row::Metric(metric)).collect()
    }
}
