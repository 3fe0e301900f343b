//! The counter picker's tree and its search.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tui_input::Input;

use crate::model::{AgentFrame, Metric, Origin};

/// Groups larger than this begin folded.
const SMALL_GROUP: usize = 12;

pub struct Picker {
    pub search: Input,
    pub is_typing: bool,
    pub cursor: usize,
    /// Whether a choice applies to every agent, or only to the selected one.
    pub for_all: bool,
    /// Groups that the user has folded or unfolded.
    flipped: BTreeSet<String>,
    matcher: RefCell<Matcher>,
}

pub enum Row<'a> {
    Group { name: &'a str, members: Vec<&'a Arc<Metric>>, is_open: bool },
    Metric(&'a Arc<Metric>),
}

impl<'a> Row<'a> {
    pub fn metrics(&self) -> &[&'a Arc<Metric>] {
        match self {
            Self::Group { members, .. } => members,
            Self::Metric(metric) => std::slice::from_ref(metric),
        }
    }
}

impl Picker {
    pub fn new() -> Self {
        Self {
            search: Input::default(),
            is_typing: false,
            cursor: 0,
            for_all: true,
            flipped: BTreeSet::new(),
            matcher: RefCell::new(Matcher::new(Config::DEFAULT)),
        }
    }

    pub fn is_searching(&self) -> bool {
        !self.search.value().trim().is_empty()
    }

    pub fn rows<'a>(&self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        if self.is_searching() { self.matches(agent) } else { self.tree(agent) }
    }

    /// Folds or unfolds the group that the cursor is in. `None` flips it.
    pub fn set_open(&mut self, agent: &AgentFrame, open: Option<bool>) {
        let rows = self.rows(agent);
        let above = rows.iter().enumerate().take(self.cursor + 1);
        let group = above.rev().find_map(|(at, row)| match row {
            Row::Group { name, is_open, .. } => Some((at, *name, *is_open)),
            Row::Metric(_) => None,
        });
        if let Some((at, name, _)) = group.filter(|&(.., is_open)| open != Some(is_open)) {
            self.cursor = at;
            if !self.flipped.remove(name) {
                self.flipped.insert(name.into());
            }
        }
    }

    /// Our own derived metrics come first, then raw counters, then sensors.
    fn tree<'a>(&self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        let mut metrics: Vec<_> = agent.offered().collect();
        metrics.sort_by_key(|metric| match metric.origin {
            Origin::Derived { .. } if metric.name.starts_with(char::is_lowercase) => 0,
            Origin::Counter(_) => 1,
            Origin::Derived { .. } => 2,
            Origin::Sensor => 3,
        });
        let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
        for metric in metrics {
            match groups.iter_mut().find(|(name, _)| *name == metric.block) {
                Some((_, members)) => members.push(metric),
                None => groups.push((&metric.block, vec![metric])),
            }
        }
        let mut rows = Vec::new();
        for (name, members) in groups {
            let is_open = (members.len() <= SMALL_GROUP) != self.flipped.contains(name);
            rows.push(Row::Group { name, members: members.clone(), is_open });
            rows.extend(members.into_iter().filter(|_| is_open).map(Row::Metric));
        }
        rows
    }

    /// Names match fuzzily, best first. After them come descriptions that hold the very words.
    fn matches<'a>(&self, agent: &'a AgentFrame) -> Vec<Row<'a>> {
        let query = self.search.value().trim().to_lowercase();
        let pattern =
            Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut scratch) = (self.matcher.borrow_mut(), Vec::new());
        let mut score = |metric: &Metric| {
            let exact = metric.name.eq_ignore_ascii_case(&query).then_some(u32::MAX);
            exact
                .or_else(|| pattern.score(Utf32Str::new(&metric.name, &mut scratch), &mut matcher))
                .or_else(|| metric.description.to_lowercase().contains(&query).then_some(0))
        };
        let mut found: Vec<_> = agent.offered().filter_map(|m| Some((score(m)?, m))).collect();
        found.sort_by_key(|&(score, metric)| (Reverse(score), metric.name.len()));
        found.into_iter().map(|(_, metric)| Row::Metric(metric)).collect()
    }
}
