//! A screen without a terminal and an app without a config, for tests and benchmarks.

use std::time::Duration;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;

use super::{App, Hosts, Keymap, Mode, Options, Themes};
use crate::model::Selection;
use crate::os::time_zone::Zone;

pub struct Offscreen(Buffer);

impl Offscreen {
    pub fn new(width: u16, height: u16) -> Self {
        Self(Buffer::empty(Rect::new(0, 0, width, height)))
    }

    /// Returns the screen's text.
    pub fn draw(&mut self, app: &mut App) -> String {
        app.draw(&mut self.0);
        let text = |line: &[Cell]| line.iter().map(Cell::symbol).collect::<String>();
        let lines = self.0.content.chunks(self.0.area.width.max(1).into());
        lines.map(|line| text(line).trim_end().to_owned() + "\n").collect()
    }
}

impl App {
    pub fn with_defaults(mode: Mode, hosts: &[String], selection: Selection) -> Self {
        let options = Options {
            thresholds: Default::default(),
            theme: Themes::under(None).load("dark").expect("the theme is built in"),
            themes: Vec::new(),
            presets: Vec::new(),
            keymap: Keymap::with(&[]).expect("the default keys are valid"),
            ascii: false,
            zone: Zone::UTC,
            pinned: Vec::new(),
            owner: Default::default(),
            mine: None,
        };
        Self::new(options, mode, Hosts::new(hosts, &selection, 900), Duration::from_secs(1))
    }
}
