//! What actions do in the overview and the agent view.

use super::{App, View};
use crate::text::short_duration;
use crate::ui::Tone;
use crate::ui::keymap::Action;

pub const DEFAULT_SPAN: usize = 60;
const SPANS: [usize; 8] = [30, DEFAULT_SPAN, 120, 300, 900, 3600, 14_400, usize::MAX];

impl App {
    /// How many frames a chart covers. A young history gets a shorter span, so that it shows.
    pub fn chart_span(&self) -> usize {
        let held = self.history().frames_held();
        [15].into_iter()
            .chain(SPANS)
            .find(|&span| span >= held)
            .map_or(self.span, |s| s.min(self.span))
    }

    pub(super) fn act_in_view(&mut self, action: Action) {
        match (action, self.view) {
            (Action::Overview, _) => self.view = View::Overview,
            (Action::AgentView, _) | (Action::Open, View::Overview) => self.view = View::Agent,
            (Action::NextView | Action::PreviousView, View::Overview) => self.view = View::Agent,
            (Action::NextView | Action::PreviousView, View::Agent) => self.view = View::Overview,
            (Action::Maximise | Action::Open, _) => self.maximised = !self.maximised,
            (Action::Back, _) if self.maximised => self.maximised = false,
            (Action::Back, _) => self.view = View::Overview,
            (Action::Pause, _) => self.frozen = self.frozen.is_none().then(|| self.live.clone()),
            (Action::ZoomIn | Action::ZoomOut, _) => self.zoom(action == Action::ZoomOut),
            (Action::Sort, View::Agent) => self.sort = self.sort.next(),
            (Action::Reverse, View::Agent) => self.sort.reversed = !self.sort.reversed,
            (Action::Left | Action::Right, View::Agent) => self.step_agent(action == Action::Right),
            (Action::Left | Action::Right, View::Overview) => self.fold(action == Action::Left),
            (_, View::Overview) => {
                let (agents, selected) =
                    (self.listed_agents(), self.agent().map(|agent| agent.id()));
                let cursor =
                    agents.iter().position(|agent| Some(agent.id()) == selected).unwrap_or(0);
                self.agent =
                    self.moved(cursor, agents.len(), action).map(|to| agents[to].id()).or(selected);
            }
            (_, View::Agent) => {
                let (rows, cursor) = self.table();
                if let Some(to) = self.moved(cursor, rows.len(), action) {
                    self.metric = Some(rows[to].metric.name.clone());
                }
            }
        }
    }

    /// Wraps around at either end.
    pub(super) fn step_agent(&mut self, forwards: bool) {
        let (agents, selected) = (self.listed_agents(), self.agent().map(|agent| agent.id()));
        if let Some(at) = agents.iter().position(|agent| Some(agent.id()) == selected) {
            let step = if forwards { 1 } else { agents.len() - 1 };
            self.agent = Some(agents[(at + step) % agents.len()].id());
        }
    }

    fn fold(&mut self, hide: bool) {
        let Some(id) = self.agent().map(|agent| agent.id()) else { return };
        let gpu = id.parent().unwrap_or(id);
        if !hide {
            self.folded.remove(&gpu);
        } else if self.frame().is_some_and(|frame| frame.agent(gpu).is_some()) {
            self.folded.insert(gpu);
            self.agent = Some(gpu);
        }
    }

    fn zoom(&mut self, out: bool) {
        let mut spans = SPANS.into_iter().map(|span| span.min(self.live.capacity()));
        let next =
            if out { spans.find(|&s| s > self.span) } else { spans.rfind(|&s| s < self.span) };
        self.span = next.unwrap_or(self.span);
        let age = short_duration(self.history().age(self.span, self.interval));
        self.say(Tone::Text, format!("Charts, means and maxima cover {age}"));
    }
}
