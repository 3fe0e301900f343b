//! A screen without a terminal, for tests and benchmarks.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;

use super::App;
use super::draw::draw;

pub struct Offscreen(Buffer);

impl Offscreen {
    pub fn new(width: u16, height: u16) -> Self {
        Self(Buffer::empty(Rect::new(0, 0, width, height)))
    }

    /// The picture's text.
    pub fn draw(&mut self, app: &mut App) -> String {
        draw(app, &mut self.0);
        let text = |line: &[Cell]| line.iter().map(Cell::symbol).collect::<String>();
        self.0
            .content
            .chunks(self.0.area.width.max(1).into())
            .map(|line| text(line).trim_end().to_owned() + "\n")
            .collect()
    }
}
