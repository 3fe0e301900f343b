//! The one scrolled list: a header with sort marks, rows, a highlight, a scroll bar and clicks.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use ratatui::layout::Alignment;

use crate::ui::prelude::*;

#[derive(Default)]
pub struct Table {
    /// A view whose rows can be reordered sets this each time that it lists them.
    pub cursor: usize,
    /// Blank lines above and below each row's text.
    pub row_padding: u16,
    pub highlight_width: Option<u16>,
    first_visible: usize,
    /// How many rows there was room for when it was last drawn.
    page: usize,
}

impl Table {
    /// Puts the cursor on the first of `rows` that matches, or else at the top.
    pub fn follow<T>(&mut self, rows: &[T], is_selected: impl FnMut(&T) -> bool) {
        self.cursor = rows.iter().position(is_selected).unwrap_or(0);
    }

    /// Whether `action` is Enter, or a click on the row that has the cursor already.
    pub fn is_opening(&self, action: Action) -> bool {
        action == Action::Open || action == Action::ClickRow(self.cursor)
    }

    /// If `action` is a movement or a click, moves the cursor and returns its row.
    pub fn act<'r, T>(&mut self, action: Action, rows: &'r [T]) -> Option<&'r T> {
        self.cursor = move_cursor(self.cursor, rows.len(), self.page, action)?;
        rows.get(self.cursor)
    }

    /// Calls `draw_row` for each visible row. Without `columns` there is no header.
    pub fn draw<T>(
        &mut self,
        canvas: &mut Canvas,
        mut area: Rect,
        columns: &[Column],
        rows: &[T],
        mut draw_row: impl FnMut(&mut Canvas, &T, Cells),
    ) {
        if !columns.is_empty() {
            draw_header(canvas, take_top(&mut area, 1), columns);
        }
        let row_height = 1 + 2 * self.row_padding;
        let visible = self.scroll(usize::from(area.height / row_height), rows.len());
        let scroll_bar = take_right(&mut area, 1);
        if visible.len() < rows.len() {
            draw_scroll_bar(canvas, scroll_bar, &visible, rows.len());
        }
        for index in visible {
            let row = take_top(&mut area, row_height);
            canvas.on_click(row, Action::ClickRow(index));
            draw_row(canvas, &rows[index], Cells { index, columns: columns.iter(), rest: row });
            let marked = take_left(&mut middle_line(row), self.highlight_width.unwrap_or(u16::MAX));
            if index == self.cursor && !marked.is_empty() {
                canvas.buffer.set_style(marked, canvas.style(Tone::Selection));
                canvas.put(marked.x, marked.y, '▸', canvas.style(Tone::Accent));
            }
        }
    }

    /// Scrolls as little as keeps the cursor in view, and returns the visible rows.
    fn scroll(&mut self, page: usize, rows: usize) -> Range<usize> {
        let earliest = (self.cursor + 1).saturating_sub(page);
        let latest = self.cursor.min(rows.saturating_sub(page));
        self.first_visible = self.first_visible.max(earliest).min(latest);
        self.page = page;
        self.first_visible..rows.min(self.first_visible + page)
    }
}

pub fn move_cursor(cursor: usize, rows: usize, page: usize, action: Action) -> Option<usize> {
    let last = rows.checked_sub(1)?;
    let moved = match action {
        Action::Up => cursor.saturating_sub(1),
        Action::Down => cursor + 1,
        Action::PageUp => cursor.saturating_sub(page.max(1)),
        Action::PageDown => cursor + page.max(1),
        Action::First => 0,
        Action::Last => last,
        Action::ClickRow(row) | Action::ClickCheckbox(row) => row,
        _ => return None,
    };
    Some(moved.min(last))
}

fn draw_header(canvas: &mut Canvas, area: Rect, columns: &[Column]) {
    let mut cells = Cells::of(columns, area);
    for (index, column) in columns.iter().enumerate() {
        let title = match column.sort_mark {
            Some(mark) => canvas.bold(format!("{}{mark}", column.title), Tone::Accent),
            None => canvas.span(&*column.title, Tone::Muted),
        };
        let cell = cells.draw(canvas, title);
        canvas.on_click(cell, Action::ClickColumn(index));
    }
}

fn draw_scroll_bar(canvas: &mut Canvas, area: Rect, visible: &Range<usize>, rows: usize) {
    let height = usize::from(area.height);
    let thumb = visible.start * height / rows..(visible.end * height).div_ceil(rows);
    for (line, at) in area.positions().enumerate() {
        let is_thumb = thumb.contains(&line);
        let (symbol, tone) = if is_thumb { ('┃', Tone::Muted) } else { ('│', Tone::Faint) };
        canvas.put(at.x, at.y, symbol, canvas.style(tone));
    }
}

pub struct Column {
    pub title: Cow<'static, str>,
    pub width: u16,
    alignment: Alignment,
    /// Blank cells before it.
    pub indent: u16,
    sort_mark: Option<char>,
}

impl Column {
    pub fn left(title: impl Into<Cow<'static, str>>, width: u16) -> Self {
        Self { title: title.into(), width, alignment: Alignment::Left, indent: 0, sort_mark: None }
    }

    pub fn right(title: impl Into<Cow<'static, str>>, width: u16) -> Self {
        Self { alignment: Alignment::Right, ..Self::left(title, width) }
    }

    pub fn indented(self, indent: u16) -> Self {
        Self { indent, ..self }
    }

    /// Marks the title if the rows are sorted by `key`.
    pub fn sortable<K: SortKey>(self, key: K, sort: Sort<K>) -> Self {
        let mark = if sort.is_ascending { '▲' } else { '▼' };
        Self { sort_mark: (key == sort.key).then_some(mark), ..self }
    }
}

/// The cells of one row, from left to right.
pub struct Cells<'a> {
    /// Of the row.
    pub index: usize,
    columns: std::slice::Iter<'a, Column>,
    /// What is left of the row.
    pub rest: Rect,
}

impl<'a> Cells<'a> {
    /// For a row outside a [`Table`].
    pub fn of(columns: &'a [Column], row: Rect) -> Self {
        Self { index: 0, columns: columns.iter(), rest: row }
    }

    /// The next cell, for the caller to draw in.
    pub fn take(&mut self) -> Rect {
        let Some(column) = self.columns.next() else { return Rect::ZERO };
        take_left(&mut self.rest, column.indent);
        take_left(&mut self.rest, column.width)
    }

    /// Draws `line` in the next cell, aligned as its column is, and returns that cell.
    pub fn draw<'t>(&mut self, canvas: &mut Canvas, line: impl Into<Line<'t>>) -> Rect {
        let alignment = self.columns.as_slice().first().map(|column| column.alignment);
        let cell = self.take();
        canvas.line(cell, Line { alignment, ..line.into() });
        cell
    }
}

pub trait SortKey: Copy + Default + PartialEq {
    /// Names do, while amounts start with the largest.
    fn starts_ascending(self) -> bool;
}

#[derive(Clone, Copy)]
pub struct Sort<K> {
    pub key: K,
    pub is_ascending: bool,
}

impl<K: SortKey> Default for Sort<K> {
    fn default() -> Self {
        Self::by(K::default())
    }
}

impl<K: SortKey> Sort<K> {
    fn by(key: K) -> Self {
        Self { key, is_ascending: key.starts_ascending() }
    }

    /// `keys` has what each column sorts by. A second click on a title reverses the order.
    pub fn act(&mut self, action: Action, keys: &[Option<K>]) {
        let current = keys.iter().position(|&key| key == Some(self.key));
        match action {
            Action::Sort => {
                let next = keys.iter().skip(current.map_or(0, |index| index + 1)).flatten().next();
                *self = Self::by(next.copied().unwrap_or_default());
            }
            Action::Reverse => self.is_ascending = !self.is_ascending,
            Action::ClickColumn(index) if Some(index) == current => self.act(Action::Reverse, keys),
            Action::ClickColumn(index) if let Some(&Some(key)) = keys.get(index) => {
                *self = Self::by(key)
            }
            _ => {}
        }
    }

    /// Unknown values go last in either direction.
    pub fn compare<T>(self, a: Option<T>, b: Option<T>, cmp: fn(&T, &T) -> Ordering) -> Ordering {
        match (a, b) {
            (Some(a), Some(b)) if self.is_ascending => cmp(&a, &b),
            (Some(a), Some(b)) => cmp(&b, &a),
            (a, b) => a.is_none().cmp(&b.is_none()),
        }
    }
}
