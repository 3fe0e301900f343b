//! Cutting areas up. Where there is too little room, the result is smaller or empty.

use ratatui::layout::{Margin, Rect};

/// Cuts `width` columns off the left of `area`, and returns them.
pub fn take_left(area: &mut Rect, width: u16) -> Rect {
    let taken = Rect { width: width.min(area.width), ..*area };
    area.x += taken.width;
    area.width -= taken.width;
    taken
}

pub fn take_right(area: &mut Rect, width: u16) -> Rect {
    let left = take_left(area, area.width.saturating_sub(width));
    std::mem::replace(area, left)
}

pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(area.height), ..*area };
    area.y += taken.height;
    area.height -= taken.height;
    taken
}

pub fn take_bottom(area: &mut Rect, height: u16) -> Rect {
    let top = take_top(area, area.height.saturating_sub(height));
    std::mem::replace(area, top)
}

/// `count` lengths that add up to `length`.
pub fn even_parts(length: u16, count: usize) -> impl Iterator<Item = u16> {
    let edge = move |part: usize| (2 * part * usize::from(length) + count) / (2 * count);
    (0..count).map(move |part| (edge(part + 1) - edge(part)) as u16)
}

pub fn line_at(area: Rect, index: usize) -> Rect {
    let index = index.min(area.height.into()) as u16;
    Rect { y: area.y + index, height: 1.min(area.height - index), ..area }
}

pub fn middle_line(area: Rect) -> Rect {
    line_at(area, usize::from(area.height / 2))
}

/// Without its first and last column.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Leaves a blank line at the top of an area that has lines to spare.
pub fn pad_top(area: &mut Rect) {
    if area.height > 30 {
        take_top(area, 1);
    }
}

/// The lines that `rows` and their header need, capped so that sums of heights cannot overflow.
pub fn table_height(rows: usize) -> u16 {
    rows.min(1000) as u16 + 1
}
