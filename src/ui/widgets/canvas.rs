//! Drawing primitives. Each keeps within the screen, whatever area it is given.

use std::borrow::Cow;
use std::time::SystemTime;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Margin;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use crate::model::AgentId;
use crate::model::display::printable;
use crate::ui::Theme;
use crate::ui::prelude::*;

/// An action, and a few words on what it does here.
pub type Hint = (Action, &'static str);

/// What a click can land on.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Action(Action),
    Time(SystemTime),
    /// Of an agent's metric with this name.
    Chart(AgentId, String),
    /// An agent of the host with this index.
    Agent(usize, AgentId),
    /// It only keeps clicks from what lies beneath.
    Popup,
}

pub struct Canvas<'a> {
    pub shared: &'a Shared,
    pub buffer: &'a mut Buffer,
    pub targets: Vec<(Rect, Target)>,
}

impl<'a> Canvas<'a> {
    pub fn theme(&self) -> &'a Theme {
        &self.shared.options.theme
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.theme().style(tone)
    }

    pub fn span<'t>(&self, text: impl Into<Cow<'t, str>>, tone: Tone) -> Span<'t> {
        Span::styled(text, self.style(tone))
    }

    pub fn bold<'t>(&self, text: impl Into<Cow<'t, str>>, tone: Tone) -> Span<'t> {
        Span::styled(text, self.style(tone).bold())
    }

    /// Empty if the action has no key.
    pub fn hint(&self, (action, words): Hint) -> Vec<Span<'static>> {
        let Some(key) = self.shared.options.keymap.label(action) else { return Vec::new() };
        vec![self.span(key, Tone::Accent), self.span(format!(" {words}"), Tone::Muted)]
    }

    pub fn on_click(&mut self, area: Rect, action: Action) {
        self.targets.push((area, Target::Action(action)));
    }

    pub fn clear(&mut self, area: Rect) {
        let area = area.intersection(self.buffer.area);
        let mut blank = Cell::EMPTY;
        blank.set_style(self.style(Tone::Background).patch(self.style(Tone::Text)));
        for line in area.rows().filter(|line| !line.is_empty()) {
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
        let line = sanitise(line.into());
        if line.width() > area.width.into() && !area.is_empty() {
            line.left_aligned().render(area, self.buffer);
            self.put(area.right() - 1, area.y, '…', Style::new());
        } else {
            line.render(area, self.buffer);
        }
    }

    pub fn line_right<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        self.line(area, line.into().right_aligned());
    }

    pub fn text<'t>(&mut self, area: Rect, text: impl Into<Cow<'t, str>>, tone: Tone) {
        self.line(area, self.span(text, tone));
    }

    pub fn text_right<'t>(&mut self, area: Rect, text: impl Into<Cow<'t, str>>, tone: Tone) {
        self.line_right(area, self.span(text, tone));
    }

    pub fn paragraph(&mut self, area: Rect, lines: Vec<Line>) {
        let lines: Vec<_> = lines.into_iter().map(sanitise).collect();
        Paragraph::new(lines).wrap(Wrap { trim: false }).render(area, self.buffer);
    }

    /// Draws `line` over as many rows as it needs, and takes those off the top of `area`.
    pub fn wrapped(&mut self, area: &mut Rect, line: Line) {
        let rows = wrapped_height(&line, *area);
        self.paragraph(inset(take_top(area, rows)), vec![line]);
    }

    /// A heavy line on a faint track. `share` runs from 0 to 1.
    pub fn meter(&mut self, area: Rect, share: f64, tone: Tone) {
        let end = area.x + (share.clamp(0.0, 1.0) * f64::from(area.width)).round() as u16;
        for at in area.positions() {
            let (symbol, tone) = if at.x < end { ('━', tone) } else { ('─', Tone::Faint) };
            self.put(at.x, at.y, symbol, self.style(tone));
        }
    }

    /// A thin border with `title` at the top left and `aside` at the top right. Returns the inside.
    pub fn frame(&mut self, area: Rect, border: Tone, title: Vec<Span>, aside: Vec<Span>) -> Rect {
        self.border(area, self.style(border));
        let mut edge = inset(line_at(area, 0));
        if !aside.is_empty() && padded_width(&aside) + 8 < edge.width {
            self.label(take_right(&mut edge, padded_width(&aside)), aside);
        }
        self.label(take_left(&mut edge, padded_width(&title)), title);
        area.inner(Margin::new(1, 1))
    }

    /// Unlike ratatui's `Block`, it does not visit the cells inside.
    fn border(&mut self, area: Rect, style: Style) {
        if area.is_empty() {
            return;
        }
        let (left, top, right, bottom) = (area.x, area.y, area.right() - 1, area.bottom() - 1);
        let sides = (top..=bottom).flat_map(|y| [(left, y, '│'), (right, y, '│')]);
        let ends = (left..=right).flat_map(|x| [(x, top, '─'), (x, bottom, '─')]);
        let corners =
            [(right, bottom, '╯'), (right, top, '╮'), (left, bottom, '╰'), (left, top, '╭')];
        for (x, y, symbol) in sides.chain(ends).chain(corners) {
            self.put(x, y, symbol, style);
        }
    }

    /// Replaces whatever is in `area` with `spans` between two blanks.
    fn label(&mut self, area: Rect, mut spans: Vec<Span>) {
        spans.insert(0, Span::raw(" "));
        spans.push(Span::raw(" "));
        self.clear(area);
        self.line(area, spans);
    }

    /// Dims `area` and opens a frame in its middle, with `hints` in the border. Returns the inside.
    pub fn popup(
        &mut self,
        area: Rect,
        size: Size,
        title: &str,
        aside: Vec<Span>,
        hints: &[Hint],
    ) -> Rect {
        let width = size.width.min(area.width);
        let height = size.height.min(area.height);
        let x = area.x + (area.width - width).div_ceil(2);
        let y = area.y + (area.height - height).div_ceil(2);
        let popup = Rect::new(x, y, width, height);
        self.buffer.set_style(area, Style::new().dim());
        self.on_click(area, Action::Back);
        self.targets.push((popup, Target::Popup));
        self.clear(popup);
        let inside = self.frame(popup, Tone::Accent, vec![self.bold(title, Tone::Text)], aside);
        self.hints(inset(line_at(popup, usize::from(height) - 1)), hints);
        inside
    }

    /// As many of `hints` as fit, each clickable. The last two are always kept.
    pub fn hints(&mut self, mut area: Rect, hints: &[Hint]) {
        let mut labels: Vec<_> = hints.iter().map(|&hint| (hint.0, self.hint(hint))).collect();
        labels.retain(|(_, spans)| !spans.is_empty());
        while labels.len() > 2
            && labels.iter().map(|(_, spans)| padded_width(spans)).sum::<u16>() > area.width
        {
            labels.remove(labels.len() - 3);
        }
        for (action, spans) in labels {
            let label = take_left(&mut area, padded_width(&spans));
            self.clear(label);
            self.line(inset(label), spans);
            self.on_click(label, action);
        }
    }

    /// A clickable line of `text` and then a hint.
    pub fn prompt(&mut self, area: Rect, text: &str, hint: Hint) {
        let mut spans = vec![self.span(text, Tone::Muted)];
        spans.extend(self.hint(hint));
        self.line(area, spans);
        self.on_click(area, hint.0);
    }
}

/// The rows of `area` that [`Canvas::wrapped`] takes.
pub fn wrapped_height(line: &Line, area: Rect) -> u16 {
    let width = usize::from(inset(area).width).max(1);
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&line.to_string(), options).len().min(area.height.into()) as u16
}

/// With a blank on either side, and capped at more than any screen has.
fn padded_width(spans: &[Span]) -> u16 {
    spans.iter().map(Span::width).sum::<usize>().min(2000) as u16 + 2
}

/// All text passes here, so that none from outside can control the terminal.
fn sanitise(mut line: Line) -> Line {
    for span in &mut line.spans {
        if let Cow::Owned(safe) = printable(&span.content) {
            span.content = safe.into();
        }
    }
    line
}
