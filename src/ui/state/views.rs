//! What actions do in the views.

use super::{App, Effect, Filter, View};
use crate::analysis::OwnedBy;
use crate::model::AgentKind;
use crate::model::display::short_duration;
use crate::ui::Tone;
use crate::ui::keymap::Action;

pub const DEFAULT_SPAN: usize = 60;
const SPANS: [usize; 8] = [30, DEFAULT_SPAN, 120, 300, 900, 3600, 14_400, usize::MAX];

impl App {
    /// How many frames a chart covers. A young history gets a shorter span, so that it shows.
    pub fn chart_span(&self) -> usize {
        let held = self.history().store().frames_held();
        [15].into_iter()
            .chain(SPANS)
            .find(|&span| span >= held)
            .map_or(self.span, |s| s.min(self.span))
    }

    /// How many frames before the latest the charts end. They scroll to keep the cursor in view.
    pub fn chart_end(&self) -> usize {
        self.history().cursor().saturating_sub(self.chart_span() * 3 / 4)
    }

    pub(super) fn act_in_view(&mut self, action: Action) -> Option<Effect> {
        use Action::*;
        if self.act_on_filter(action) {
            return None;
        }
        let views = self.views();
        let place = views.iter().position(|&(view, ..)| view == self.view)?;
        if self.view == View::Fleet {
            // A filter may have left another host under the cursor.
            let (rows, cursor) = self.listed_hosts();
            self.turn_to(rows.get(cursor).copied().unwrap_or(self.current));
        }
        match (action, self.view) {
            (Fleet | Overview | AgentView | Links | Processes | Events, _) => {
                self.view = views.iter().find(|(_, own, _)| *own == action)?.0;
            }
            (NextView, _) => self.view = views[(place + 1) % views.len()].0,
            (PreviousView, _) => self.view = views[(place + views.len() - 1) % views.len()].0,
            (Open, View::Fleet) => self.view = View::Overview,
            (Open, View::Overview | View::Links) => self.view = View::Agent,
            (Maximise, _) | (Open, View::Agent | View::Processes) => self.maximised ^= true,
            (Back, _) if self.maximised => self.maximised = false,
            (Back, View::Overview | View::Fleet) => self.view = views[0].0,
            (Back, _) => self.view = View::Overview,
            (Mine, _) => self.next_ownership(),
            (Pause | Earlier | Later | FarEarlier | FarLater | PreviousEvent | NextEvent, _) => {
                return self.act_on_time(action);
            }
            (ZoomIn | ZoomOut, _) => self.zoom(action == ZoomOut),
            (_, View::Fleet) => self.act_on_hosts(action),
            (_, View::Processes) => self.act_on_processes(action),
            (_, View::Events) => return self.act_on_events(action),
            (Sort, View::Agent) => self.sort = self.sort.next(),
            (Reverse, View::Agent) => self.sort.reversed ^= true,
            (Left | Right, View::Agent) => self.step_agent(action == Right),
            (Left | Right, View::Overview) => self.fold(action == Left),
            (Left | Right, View::Links) => self.shows_inbound ^= true,
            (_, View::Overview | View::Links) => self.move_among_agents(action),
            (_, View::Agent) => {
                let (rows, cursor) = self.table();
                self.metric =
                    Some(rows[self.moved(cursor, rows.len(), action)?].metric.name.clone());
            }
        }
        None
    }

    /// Returns whether the view's filter took the action.
    fn act_on_filter(&mut self, action: Action) -> bool {
        match (self.filter(), action) {
            (Some(filter), Action::Open) if filter.is_typing => filter.is_typing = false,
            (Some(filter), Action::Back) if filter.is_typing || filter.is_set() => {
                *filter = Filter::default()
            }
            _ => return false,
        }
        true
    }

    fn move_among_agents(&mut self, action: Action) {
        let mut ids: Vec<_> = self.listed_agents().into_iter().map(|agent| agent.id()).collect();
        ids.retain(|id| self.view != View::Links || id.kind() == AgentKind::Gpu);
        let selected = self.agent().map(|agent| agent.id());
        let cursor = ids.iter().rposition(|&id| Some(id) <= selected).unwrap_or(0);
        self.agent = self.moved(cursor, ids.len(), action).map(|to| ids[to]).or(selected);
    }

    /// Passes over the ways that have nothing to go by.
    fn next_ownership(&mut self) {
        let cycle = [None, Some(OwnedBy::User), Some(OwnedBy::Job), Some(OwnedBy::Visible)];
        let after = cycle.into_iter().skip_while(|&mine| mine != self.mine).skip(1).flatten();
        self.mine = after.into_iter().find(|&mine| self.owner.check(mine).is_ok());
        self.say(
            Tone::Text,
            match self.mine {
                None => "All GPUs",
                Some(OwnedBy::User) => "Only the GPUs on which you have a process",
                Some(OwnedBy::Job) => "Only the GPUs on which your Slurm job has a process",
                Some(OwnedBy::Visible) => "Only the GPUs that the visible-devices variables leave",
            },
        );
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
        let mut spans = SPANS.into_iter().map(|span| span.min(self.capacity));
        let next =
            if out { spans.find(|&s| s > self.span) } else { spans.rfind(|&s| s < self.span) };
        self.span = next.unwrap_or(self.span);
        let age = short_duration(self.history().store().duration(self.span, self.interval));
        self.say(Tone::Text, format!("Charts, means and maxima cover {age}"));
    }
}
