//! The pieces that views are drawn from.

pub mod ascii;
pub mod call_tree;
pub mod canvas;
pub mod chart;
pub mod chart_grid;
pub mod footer;
pub mod header;
pub mod heat;
pub mod layout;
pub mod reading;
pub mod roofline;
pub mod seek;
pub mod status;
pub mod table;
pub mod text_field;
