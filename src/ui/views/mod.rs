//! The views, and the popups that open over them. Each has its state, keys and drawing together.
//!
//! To add a view, implement [`View`], give it a [`ViewId`], and give it a key in the keymap.

mod agent;
pub mod dialogs;
mod events;
mod hosts;
mod jobs;
mod links;
mod overview;
pub mod picker;
mod processes;
mod why;

use std::sync::Arc;

use strum::{Display, VariantArray};

use crate::model::ProcessInfo;
use crate::ui::prelude::*;

/// In the order of the tabs. It displays as its tab's title.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, VariantArray)]
pub enum ViewId {
    Hosts,
    Overview,
    Agent,
    Links,
    #[strum(to_string = "Procs")]
    Processes,
    Events,
    Why,
    Jobs,
}

impl ViewId {
    /// Whether it shows all hosts, rather than the chosen one.
    pub fn is_of_all_hosts(self) -> bool {
        matches!(self, Self::Hosts | Self::Jobs)
    }

    pub fn create(self) -> Box<dyn View> {
        match self {
            Self::Hosts => Box::<hosts::HostsView>::default(),
            Self::Overview => Box::<overview::Overview>::default(),
            Self::Agent => Box::<agent::AgentView>::default(),
            Self::Links => Box::<links::LinksView>::default(),
            Self::Processes => Box::<processes::ProcessesView>::default(),
            Self::Events => Box::<events::EventsView>::default(),
            Self::Why => Box::<why::WhyView>::default(),
            Self::Jobs => Box::<jobs::JobsView>::default(),
        }
    }
}

pub trait View {
    fn draw(&mut self, canvas: &mut Canvas, area: Rect);

    /// Keys and clicks. The app handles those that all views have, such as pausing.
    fn act(&mut self, action: Action, shared: &mut Shared);

    /// For the bottom line, the most useful first.
    fn hints(&self) -> &'static [Hint];

    /// Where `/` sends what the user types.
    fn filter(&mut self) -> Option<&mut TextField> {
        None
    }

    /// The process that a signal would go to.
    fn selected_process(&mut self, _shared: &Shared) -> Option<Arc<ProcessInfo>> {
        None
    }
}

/// What becomes of a popup after an action.
#[derive(PartialEq)]
pub enum Next {
    Stay,
    Close,
}
