//! A report in GitHub's Markdown, for a pull request.

use super::{tables, words};
use crate::formats::table::Table;
use crate::formats::text::SIMULATED;
use crate::model::display::{capitalised, printable};
use crate::model::report::Report;

/// A comment may have 65,536 characters.
const MAX_ROWS: usize = 64;
const MAX_METRICS: usize = 12;
const MAX_EVENTS: usize = 12;

pub fn render(report: &Report) -> String {
    let mut blocks = vec![format!("## {}", code(&words::title(report)))];
    blocks.push(text(&words::facts(report).join(" · ")));
    blocks.extend(report.is_simulated().then(|| format!("**{SIMULATED}**")));
    if let Some(comparison) = &report.comparison {
        blocks.push("### Against the base".into());
        for (index, sentence) in words::comparison(comparison).iter().enumerate() {
            blocks.push(if index == 0 {
                format!("**{}**", text(sentence))
            } else {
                text(sentence)
            });
        }
        blocks.push(table(&tables::changes(comparison, MAX_METRICS)));
    }
    blocks.push("### Findings".into());
    blocks.extend(words::failure(report).map(|sentence| format!("**{}**", text(&sentence))));
    blocks.push(findings(report));
    blocks.extend(words::slowest_host(report).map(|sentence| text(&sentence)));

    let figures = words::figures(report).into_iter();
    let figures = figures.map(|(label, value, rest)| format!("{label}: {value} {rest}"));
    let verdicts = words::verdicts(report);
    let verdicts = (!verdicts.is_empty()).then(|| format!("Verdicts: {}", verdicts.join(", ")));
    let sections = [
        ("Expectations", table(&tables::outcomes(report))),
        ("Totals", list(figures.chain(verdicts))),
        ("Phases", table(&tables::phases(report.main_host()))),
        ("Hosts", tables::hosts(report, usize::MAX).map(|it| table(&it)).unwrap_or_default()),
        ("GPUs", table(&tables::gpus(report, usize::MAX))),
        ("Events, in UTC", list(words::events(report).into_iter().take(MAX_EVENTS))),
        ("Notes", list(words::notes(report).into_iter().take(MAX_ROWS))),
    ];
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        blocks.extend([format!("### {title}"), body]);
    }
    blocks.join("\n\n") + "\n"
}

fn findings(report: &Report) -> String {
    let groups = report.findings();
    let items = groups.iter().map(|group| {
        let (headline, subject) = words::heading(report, group);
        let finding = group.worst;
        let places = finding.blame.places.iter().map(|place| {
            format!(
                "\n  - Where: {:.0}% in {}",
                100.0 * place.share,
                code(&place.line().to_string())
            )
        });
        format!(
            "- **{}**, {}. {}.{}\n  - Fix: {}",
            text(&headline),
            text(&subject),
            text(&capitalised(&finding.evidence)),
            String::from_iter(places),
            text(&finding.advice)
        )
    });
    items
        .reduce(|all, item| format!("{all}\n{item}"))
        .unwrap_or_else(|| text(&words::without_findings(report)))
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items.map(|item| format!("- {}", text(item.trim_end())))).join("\n")
}

fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let titles = table.columns.iter().map(|(title, _)| text(title));
    let rules =
        table.columns.iter().map(|&(_, is_number)| if is_number { "--:" } else { "---" }.into());
    let rows =
        table.rows.iter().take(MAX_ROWS).map(|row| line(row.iter().map(|it| text(it)).collect()));
    let mut lines =
        Vec::from_iter([line(titles.collect()), line(rules.collect())].into_iter().chain(rows));
    lines.extend(
        (table.rows.len() > MAX_ROWS)
            .then(|| format!("\nAnd {} more.", table.rows.len() - MAX_ROWS)),
    );
    lines.join("\n")
}

/// It can make no markup, link or mention. A joiner that has no width breaks the last two.
fn text(text: &str) -> String {
    let mut safe = String::new();
    for character in
        printable(text).replace("://", ":\u{2060}//").replace("www.", "www\u{2060}.").chars()
    {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                safe.extend(['\\', character])
            }
            '@' => safe.extend(['@', '\u{2060}']),
            '#' => safe.extend(['\\', '#', '\u{2060}']),
            _ => safe.push(character),
        }
    }
    safe
}

fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'"))
}
