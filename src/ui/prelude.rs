//! What nearly every view and widget needs.

pub use ratatui::layout::{Rect, Size};
pub use ratatui::style::Style;
pub use ratatui::text::{Line, Span};

pub use super::keymap::Action;
pub use super::shared::Shared;
pub use super::views::{Next, View, ViewId};
pub use super::widgets::canvas::{Canvas, Hint, Target};
pub use super::widgets::chart::Chart;
pub use super::widgets::layout::*;
pub use super::widgets::reading::{describe_gap, gap_word, is_unsupported};
pub use super::widgets::status::{self, Status};
pub use super::widgets::table::{Cells, Column, Sort, SortKey, Table};
pub use super::widgets::text_field::TextField;
pub use super::widgets::{chart, chart_grid, heat};
pub use super::{Effect, Mode, Tone};
pub use crate::model::display::{pluralize, quantity};
