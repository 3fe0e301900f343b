//! A report as text, Markdown, HTML, JSON or JUnit. The first three share their [`words`] and [`tables`].

mod html;
mod json;
mod markdown;
mod tables;
mod text;
mod words;

pub use self::tables::gpu_table;
use super::{Checklist, Format};
use crate::model::Outcome;
use crate::model::report::Report;

pub fn render(report: &Report, format: Format) -> Vec<u8> {
    match format {
        Format::Json => json::render(report),
        Format::Markdown => markdown::render(report).into_bytes(),
        Format::Html => html::render(report).into_bytes(),
        Format::Junit => {
            let suite = if report.is_simulated() { "report (SIMULATED)" } else { "report" };
            checklist(report).render(suite, format)
        }
        _ => text::render(report).into_bytes(),
    }
}

pub fn checklist(report: &Report) -> Checklist {
    Checklist::new(report.outcomes.iter().map(Outcome::check).collect())
}
