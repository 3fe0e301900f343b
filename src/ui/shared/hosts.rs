//! The machines being watched, each with its history.

use std::collections::HashMap;
use std::sync::Arc;

use crate::feed::History;
use crate::model::{Frame, Selection};

pub struct Host {
    /// Empty until the first frame of a host that the user did not name.
    pub name: Arc<str>,
    /// Why it cannot be reached.
    pub lost: Option<String>,
    pub selection: Selection,
    /// It keeps growing during a pause.
    pub history: History,
    paused_frame: Option<Arc<Frame>>,
}

impl Host {
    fn new(name: &str, selection: &Selection, capacity: usize) -> Self {
        Self {
            name: name.into(),
            lost: None,
            selection: selection.clone(),
            history: History::new(capacity),
            paused_frame: None,
        }
    }

    /// Its latest frame, or the one that it had when the screen was paused.
    pub fn frame(&self) -> Option<&Arc<Frame>> {
        self.paused_frame.as_ref().or(self.history.shown())
    }
}

pub struct Hosts {
    /// Never empty, and never reordered.
    pub list: Vec<Host>,
    /// Into `list`, by name.
    indices: HashMap<Arc<str>, usize>,
    /// Of the host on screen. Only [`Self::switch_to`] changes it.
    pub index: usize,
    /// Frames of history for each host.
    pub(super) capacity: usize,
    /// During a pause: a copy of the current host's history.
    pub(super) paused_history: Option<History>,
    /// The host whose history Prometheus has been asked for.
    pub(super) fetched: Option<usize>,
    /// What is wrong with the Prometheus server.
    pub server_error: Option<String>,
}

impl Hosts {
    /// Without `names`, hosts are named by their frames.
    pub fn new(names: &[String], selection: &Selection, capacity: usize) -> Self {
        let names = if names.is_empty() { &[String::new()] } else { names };
        let list = names.iter().map(|name| Host::new(name, selection, capacity)).collect();
        let indices = names.iter().enumerate().map(|(index, name)| (name.as_str().into(), index));
        Self {
            list,
            indices: indices.collect(),
            index: 0,
            capacity,
            paused_history: None,
            fetched: None,
            server_error: None,
        }
    }

    pub fn current(&self) -> &Host {
        &self.list[self.index]
    }

    pub fn switch_to(&mut self, index: usize) {
        if index != self.index && self.is_paused() {
            self.paused_history = Some(self.list[index].history.clone());
        }
        self.index = index;
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        if *self.list[0].name == *name { Some(0) } else { self.indices.get(name).copied() }
    }

    /// Adds the host if it is new. With `is_remote` unset there is one host, whatever its name.
    pub(super) fn index_of(&mut self, name: &Arc<str>, is_remote: bool) -> usize {
        if !is_remote || self.list[0].name.is_empty() {
            self.list[0].name = name.clone();
        }
        if let Some(index) = self.find(name) {
            return index;
        }
        self.indices.insert(name.clone(), self.list.len());
        self.list.push(Host::new(name, &self.current().selection, self.capacity));
        self.list.len() - 1
    }

    pub fn is_paused(&self) -> bool {
        self.paused_history.is_some()
    }

    /// Shows the frame that is `age` frames older than the start of the pause.
    pub(super) fn pause_at(&mut self, age: usize) {
        if !self.is_paused() {
            for host in &mut self.list {
                host.paused_frame = host.history.shown().cloned();
            }
        }
        let live = &self.list[self.index].history;
        self.paused_history.get_or_insert_with(|| live.clone()).look_back(age);
    }

    pub(super) fn resume(&mut self) {
        self.paused_history = None;
        for host in &mut self.list {
            host.paused_frame = None;
        }
    }
}
