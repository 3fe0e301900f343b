//! What the selection costs an agent: `2 passes, 50% of the time each   slots:  SQ 5/8  TCC 6/4`.

use std::sync::Arc;

use crate::model::{AgentFrame, AgentId, Catalogue, Selection, SlotPool, planner};
use crate::ui::prelude::*;

/// Planning is a search, so its result is kept until the inputs change.
#[derive(Default)]
pub struct PassPlan {
    agent: Option<AgentId>,
    catalogues: Vec<Arc<Catalogue>>,
    selection: Selection,
    passes: usize,
    /// Each limited pool that is in use, and how many of its slots are wanted.
    demand: Vec<(SlotPool, usize)>,
}

impl PassPlan {
    pub fn update(&mut self, agent: &AgentFrame, selection: &Selection) {
        let is_current = self.agent == Some(agent.id())
            && self.selection == *selection
            && self.catalogues.iter().map(Arc::as_ptr).eq(agent.catalogues.iter().map(Arc::as_ptr));
        if is_current {
            return;
        }
        self.agent = Some(agent.id());
        self.catalogues = agent.catalogues.clone();
        self.selection = selection.clone();
        self.passes = 0;
        self.demand.clear();
        for catalogue in agent.catalogues.iter().filter(|catalogue| !catalogue.pools.is_empty()) {
            let choice = catalogue.choice(agent.id(), selection);
            let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots).collect();
            self.passes = self.passes.max(planner::plan(catalogue, &choice, &capacity).len());
            let demand = planner::demand(catalogue, &choice.metrics);
            self.demand.extend(catalogue.pools.iter().cloned().zip(demand));
        }
        self.demand.retain(|(pool, wanted)| *wanted > 0 && pool.slots != usize::MAX);
    }

    pub fn line(&self, canvas: &Canvas, agent: &AgentFrame) -> Line<'static> {
        // Where only the vendor's library knows what fits, the source may need more than our plan.
        let has_hidden_limits = self.catalogues.iter().any(|catalogue| catalogue.has_hidden_limits);
        let passes = if has_hidden_limits { self.passes.max(agent.passes) } else { self.passes };
        let several = format!("{passes} passes, {:.0}% of the time each", 100.0 / passes as f64);
        let mut line = Line::from(match passes {
            0 => canvas.span("No counter is running", Tone::Muted),
            1 => canvas.bold("1 pass", Tone::Good),
            _ => canvas.bold(several, Tone::Warning),
        });
        if !self.demand.is_empty() {
            line.push_span(canvas.span("   slots:", Tone::Muted));
        }
        for (pool, wanted) in &self.demand {
            let tone = if *wanted > pool.slots { Tone::Warning } else { Tone::Text };
            line.push_span(canvas.span(format!("  {} ", pool.name), Tone::Muted));
            line.push_span(canvas.span(format!("{wanted}/{}", pool.slots), tone));
        }
        line
    }
}
