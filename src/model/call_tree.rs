//! Stacks merged by their callers, as a tree or a flame graph shows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::CodeLine;

#[derive(Default)]
pub struct CallTree {
    /// That of all the stacks through this call.
    pub amount: f64,
    callees: BTreeMap<Arc<CodeLine>, CallTree>,
}

impl CallTree {
    /// `lines` are outermost first.
    pub fn add<'a>(&mut self, lines: impl IntoIterator<Item = &'a Arc<CodeLine>>, amount: f64) {
        let mut node = self;
        node.amount += amount;
        for line in lines {
            node = node.callees.entry(line.clone()).or_default();
            node.amount += amount;
        }
    }

    /// Largest first.
    pub fn callees(&self) -> Vec<(&CodeLine, &CallTree)> {
        let mut callees = Vec::from_iter(self.callees.iter().map(|(line, tree)| (&**line, tree)));
        callees.sort_by(|a, b| b.1.amount.total_cmp(&a.1.amount));
        callees
    }
}
