//! What the terminal shows, in under half the memory of a second buffer, and quicker to compare.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

/// A cell's symbol as a number, its colour, its ground and its weight.
type Look = (u32, Color, Color, Modifier);

/// Equal to no cell's look.
const UNKNOWN: Look = (0, Color::Reset, Color::Reset, Modifier::all());

#[derive(Default)]
pub struct Shown {
    pub area: Rect,
    looks: Vec<Look>,
}

impl Shown {
    pub fn blank(area: Rect) -> Self {
        Self { area, looks: vec![look(&Cell::EMPTY); area.area() as usize] }
    }

    /// The cells of `picture` that must be written, which from now on count as shown.
    pub fn changes<'p>(
        &mut self,
        picture: &'p mut Buffer,
    ) -> impl Iterator<Item = (u16, u16, &'p mut Cell)> {
        let (width, mut covered) = (usize::from(self.area.width), 0);
        let cells = picture.content.iter_mut().zip(&mut self.looks).enumerate();
        cells.filter_map(move |(nth, (cell, shown))| {
            // Writing under the right half of a wide character would wipe it out.
            if covered > 0 {
                (covered, *shown) = (covered - 1, UNKNOWN);
                return None;
            }
            if may_be_wide(cell.symbol()) {
                covered = cell.symbol().width().saturating_sub(1);
            }
            let look = look(cell);
            (std::mem::replace(shown, look) != look)
                .then(|| ((nth % width) as u16, (nth / width) as u16, cell))
        })
    }
}

/// Spares most cells the table of widths: ASCII, lines, blocks and braille.
fn may_be_wide(symbol: &str) -> bool {
    !matches!(symbol.as_bytes(), [_] | [0xe2, 0x94..=0x96 | 0xa0..=0xa3, _])
}

fn look(cell: &Cell) -> Look {
    let symbol = match *cell.symbol().as_bytes() {
        [a] => a.into(),
        [a, b, c] => u32::from_le_bytes([a, b, c, 0]),
        ref other => crc32fast::hash(other),
    };
    (symbol, cell.fg, cell.bg, cell.modifier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_are_written_and_a_wide_character_covers_its_neighbour() {
        let mut shown = Shown::blank(Rect::new(0, 0, 4, 1));
        let mut columns =
            |text| Vec::from_iter(shown.changes(&mut Buffer::with_lines([text])).map(|(x, ..)| x));
        assert_eq!(columns("ab ▇"), [0, 1, 3]);
        assert_eq!(columns("ab ▇"), [0; 0]);
        assert_eq!(columns("a漢▆"), [1, 3]);
        assert_eq!(columns("a漢▆"), [0; 0]);
        assert_eq!(columns("aé ▆"), [1, 2]);
    }
}
