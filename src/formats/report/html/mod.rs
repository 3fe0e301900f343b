//! A report as one page, with no script and nothing to fetch. Maud escapes all text.

mod axis;
mod flame;
mod roofline;
mod timelines;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{tables, words};
use crate::formats::table::Table;
use crate::formats::text::SIMULATED;
use crate::model::VerdictKind;
use crate::model::display::{capitalised, printable};
use crate::model::report::{Comparison, FindingGroup, Report};

const STYLE: &str = include_str!("../../../../assets/report.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// These keep the page small, however large the job is.
const MAX_ROWS: usize = 256;
const MAX_METRICS: usize = 24;
const MAX_LINES: usize = 30;

pub fn render(report: &Report) -> String {
    let title = words::title(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(STYLE.replace('\n', " "))) }
            }
            body {
                header {
                    h1 { (title) }
                    p.facts { @for fact in words::facts(report) { span { (fact) } " " } }
                    @if report.is_simulated() { p.simulated { (SIMULATED) } }
                }
                main { (body(report)) }
                footer { "Made by rocount-top " (env!("CARGO_PKG_VERSION")) ". Times are in UTC." }
            }
        }
    };
    printable(&page.into_string()).into_owned() + "\n"
}

fn body(report: &Report) -> Markup {
    let groups = report.findings();
    html! {
        @if let Some(comparison) = &report.comparison { (against(comparison)) }
        section {
            h2 { "Findings" }
            @if let Some(sentence) = words::failure(report) { p.answer.bad { (sentence) } }
            @for group in &groups { (finding(report, group)) }
            @if groups.is_empty() { p.answer { (words::without_findings(report)) } }
            @if let Some(sentence) = words::slowest_host(report) { p.answer { (sentence) } }
        }
        (titled("Expectations", &tables::outcomes(report)))
        section {
            h2 { "Totals" }
            dl.tiles {
                @for (label, value, rest) in words::figures(report) {
                    div { dt { (label) } dd { b { (value) } " " small { (rest) } } }
                }
            }
            (verdicts(report))
        }
        (timelines::render(report))
        (titled("Phases", &tables::phases(report.main_host())))
        @if let Some(hosts) = tables::hosts(report, usize::MAX) { (titled("Hosts", &hosts)) }
        (titled("GPUs", &tables::gpus(report, usize::MAX)))
        (roofline::render(report))
        (flame::render(report.main_host()))
        (list("Events", &words::events(report)))
        (list("Notes", &words::notes(report)))
    }
}

fn against(comparison: &Comparison) -> Markup {
    let sentences = words::comparison(comparison);
    let class =
        comparison.of_speed().map_or("", |it| if it.new < it.base { "good" } else { "bad" });
    html! {
        section {
            h2 { "Against the base" }
            @for (index, sentence) in sentences.iter().enumerate() {
                @if index == 0 { p.answer.(class) { (sentence) } } @else { p { (sentence) } }
            }
            (table(&tables::changes(comparison, MAX_METRICS)))
            p.hint { "A change is real only if its whole interval lies beyond 1%. A higher metric is not in itself better." }
        }
    }
}

fn finding(report: &Report, group: &FindingGroup) -> Markup {
    let (headline, subject) = words::heading(report, group);
    let finding = group.worst;
    html! {
        article.finding {
            h3 { (headline) " " small { (subject) } }
            p { (capitalised(&finding.evidence)) "." }
            @for place in &finding.blame.places {
                p.place {
                    (format!("{:.0}%", 100.0 * place.share)) " in " code { (place.line()) }
                    @if let Some(callee) = place.callee() { ", most often calling " code { (callee.function) } }
                }
            }
            p.fix { b { "Fix: " } (finding.advice) }
        }
    }
}

fn verdicts(report: &Report) -> Markup {
    let shares = words::verdict_shares(report);
    let class = |kind: &Option<VerdictKind>| kind.map_or("band", VerdictKind::name);
    html! {
        @if !shares.is_empty() {
            h4 { "Time in each verdict" }
            div.bar aria-hidden="true" {
                @for (kind, share) in &shares { i.(class(kind)) style=(format!("flex-grow:{share:.1}")) {} }
            }
            p.legend {
                @for ((kind, _), text) in shares.iter().zip(words::verdicts(report)) {
                    span { i.(class(kind)) {} (text) } " "
                }
            }
        }
    }
}

fn titled(title: &str, content: &Table) -> Markup {
    html! { @if !content.rows.is_empty() { section { h2 { (title) } (table(content)) } } }
}

fn table(table: &Table) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for (title, is_number) in &table.columns { th.n[*is_number] { (title) } } } }
                tbody {
                    @for row in table.rows.iter().take(MAX_ROWS) {
                        tr { @for (cell, (_, is_number)) in row.iter().zip(&table.columns) { td.n[*is_number] { (cell) } } }
                    }
                }
            }
        }
        @if table.rows.len() > MAX_ROWS { p.hint { "And " (table.rows.len() - MAX_ROWS) " more." } }
    }
}

fn list(title: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            section {
                h2 { (title) }
                ul { @for item in items.iter().take(MAX_LINES) { li { (item) } } }
                @if items.len() > MAX_LINES { p.hint { "And " (items.len() - MAX_LINES) " more." } }
            }
        }
    }
}
