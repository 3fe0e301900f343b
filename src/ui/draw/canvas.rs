//! Drawing primitives. Each keeps within the screen, whatever area it is given.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};

use crate::model::display::printable;
use crate::ui::keymap::Action;
use crate::ui::state::{App, Geometry, Target};
use crate::ui::theme::Tone;

/// The lists that scroll, each with its own position.
#[derive(Clone, Copy)]
pub enum List {
    Agents,
    Metrics,
    Picker,
    Dialog,
    Links,
    Attachments,
    Processes,
    Events,
    Hosts,
}

pub struct Canvas<'a, 'b> {
    pub app: &'a App,
    pub buffer: &'b mut Buffer,
    pub geometry: &'b mut Geometry,
}

/// One line of `area`. Empty if there is no such line.
pub fn row(area: Rect, nth: usize) -> Rect {
    let nth = nth.min(area.height.into()) as u16;
    Rect { y: area.y + nth, height: 1.min(area.height - nth), ..area }
}

/// Cuts `width` columns off the left of `area`.
pub fn take_left(area: &mut Rect, width: u16) -> Rect {
    let taken = Rect { width: width.min(area.width), ..*area };
    (area.x, area.width) = (area.x + taken.width, area.width - taken.width);
    taken
}

pub fn take_right(area: &mut Rect, width: u16) -> Rect {
    let left = take_left(area, area.width.saturating_sub(width));
    std::mem::replace(area, left)
}

pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(area.height), ..*area };
    (area.y, area.height) = (area.y + taken.height, area.height - taken.height);
    taken
}

pub fn take_bottom(area: &mut Rect, height: u16) -> Rect {
    let top = take_top(area, area.height.saturating_sub(height));
    std::mem::replace(area, top)
}

/// Cuts `area` into `count` even parts, with one of the functions above.
pub fn share_out(
    mut area: Rect,
    length: u16,
    count: usize,
    take: fn(&mut Rect, u16) -> Rect,
) -> impl Iterator<Item = Rect> {
    let edge = move |nth: usize| (2 * nth * usize::from(length) + count) / (2 * count);
    (0..count).map(move |nth| take(&mut area, (edge(nth + 1) - edge(nth)) as u16))
}

/// Every text passes here, so none from outside can steer the terminal.
fn disarmed(mut line: Line) -> Line {
    for span in &mut line.spans {
        if let Cow::Owned(safe) = printable(&span.content) {
            span.content = safe.into();
        }
    }
    line
}

impl Canvas<'_, '_> {
    pub fn style(&self, tone: Tone) -> Style {
        self.app.theme.style(tone)
    }

    pub fn span<'t>(&self, text: impl Into<Cow<'t, str>>, tone: Tone) -> Span<'t> {
        Span::styled(text, self.style(tone))
    }

    pub fn bold<'t>(&self, text: impl Into<Cow<'t, str>>, tone: Tone) -> Span<'t> {
        Span::styled(text, self.style(tone).bold())
    }

    /// A column's title, marked if the rows are sorted by it.
    pub fn heading(&self, title: &'static str, is_ascending: Option<bool>) -> Span<'static> {
        match is_ascending {
            None => self.span(title, Tone::Muted),
            Some(up) => self.bold(format!("{title}{}", if up { '▲' } else { '▼' }), Tone::Accent),
        }
    }

    /// An action's key and what it does. Empty if the action has no key.
    pub fn hint(&self, action: Action, what: &str) -> Vec<Span<'static>> {
        let spans =
            |key| vec![self.span(key, Tone::Accent), self.span(format!(" {what}"), Tone::Muted)];
        self.app.keymap.label(action).map(spans).unwrap_or_default()
    }

    pub fn clear(&mut self, area: Rect) {
        let (area, mut blank) = (area.intersection(self.buffer.area), Cell::EMPTY);
        blank.set_style(self.style(Tone::Background).patch(self.style(Tone::Text)));
        for line in area.rows().filter(|_| !area.is_empty()) {
            let first = self.buffer.index_of(line.x, line.y);
            self.buffer.content[first..][..line.width.into()].fill(blank.clone());
        }
    }

    pub fn put(&mut self, x: u16, y: u16, symbol: char, style: Style) {
        if let Some(cell) = self.buffer.cell_mut((x, y)) {
            cell.set_char(symbol).set_style(style);
        }
    }

    /// A line that is too long ends in an ellipsis.
    pub fn line<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        let line = disarmed(line.into());
        let is_cut = line.width() > area.width.into() && !area.is_empty();
        if is_cut {
            line.left_aligned().render(area, self.buffer);
            self.put(area.right() - 1, area.y, '…', Style::new());
        } else {
            line.render(area, self.buffer);
        }
    }

    pub fn right<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        self.line(area, line.into().right_aligned());
    }

    pub fn paragraph(&mut self, area: Rect, lines: Vec<Line>) {
        Paragraph::new(Vec::from_iter(lines.into_iter().map(disarmed)))
            .wrap(Wrap { trim: false })
            .render(area, self.buffer);
    }

    /// A thin border with a title at each top corner. Returns the room inside.
    pub fn panel(&mut self, area: Rect, border: Tone, title: Vec<Span>, aside: Vec<Span>) -> Rect {
        let block =
            Block::bordered().border_type(BorderType::Rounded).border_style(self.style(border));
        block.render(area, self.buffer);
        let padded = |mut spans: Vec<_>| {
            spans.insert(0, Span::raw(" "));
            spans.push(Span::raw(" "));
            Line::from(spans)
        };
        let mut edge = row(area, 0).inner(Margin::new(1, 0));
        let has_aside = !aside.is_empty();
        let (title, aside) = (padded(title), padded(aside));
        if has_aside && aside.width() + 8 < edge.width.into() {
            let place = take_right(&mut edge, aside.width() as u16);
            self.clear(place);
            self.line(place, aside);
        }
        let place = take_left(&mut edge, title.width().min(u16::MAX.into()) as u16);
        self.clear(place);
        self.line(place, title);
        area.inner(Margin::new(1, 1))
    }

    /// As many of `hints` as fit, each clickable. The last is kept at the cost of others.
    pub fn hints(&mut self, mut area: Rect, hints: &[(Action, &str)]) {
        let line = |&(action, what): &(Action, &str)| (action, Line::from(self.hint(action, what)));
        let mut lines: Vec<_> =
            hints.iter().map(line).filter(|(_, line)| line.width() > 0).collect();
        while lines.len() > 2
            && lines.iter().map(|(_, l)| l.width() + 2).sum::<usize>() > area.width.into()
        {
            lines.remove(lines.len() - 3);
        }
        for (action, line) in lines {
            let place = take_left(&mut area, line.width() as u16 + 2);
            self.clear(place);
            self.line(place.inner(Margin::new(1, 0)), line);
            self.target(place, Target::Action(action));
        }
    }

    pub fn target(&mut self, area: Rect, target: Target) {
        self.geometry.targets.push((area, target));
    }

    pub fn highlight(&mut self, area: Rect) {
        self.buffer.set_style(area, self.style(Tone::Selection));
        if !area.is_empty() {
            self.put(area.x, area.y, '▸', self.style(Tone::Accent));
        }
    }

    /// Scrolls as little as keeps `cursor` in view, draws a scroll bar if one is needed, and
    /// returns the rows to draw. They should keep clear of the last column.
    pub fn scroll(&mut self, list: List, area: Rect, cursor: usize, length: usize) -> Range<usize> {
        let height = usize::from(area.height);
        let first = &mut self.geometry.scroll[list as usize];
        *first = (*first)
            .max((cursor + 1).saturating_sub(height))
            .min(cursor)
            .min(length.saturating_sub(height));
        let rows = *first..length.min(*first + height);
        self.geometry.page = height;
        if length > height && !area.is_empty() {
            let thumb = rows.start * height / length..(rows.end * height).div_ceil(length);
            for nth in 0..height {
                let (symbol, tone) =
                    if thumb.contains(&nth) { ('┃', Tone::Muted) } else { ('│', Tone::Faint) };
                self.put(area.right() - 1, area.y + nth as u16, symbol, self.style(tone));
            }
        }
        rows
    }
}
