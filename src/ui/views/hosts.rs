//! Every host on a line, with a letter for each GPU, and below them the GPUs that need attention.

use std::cmp::Reverse;

use strum::VariantArray;

use crate::model::display::outlier;
use crate::model::{AgentFrame, Fold, State, VerdictKind, portable};
use crate::ui::prelude::*;
use crate::ui::shared::Host;

/// A column's title and width, how it combines a host's GPUs, and the metrics to try on each.
const SUMMARIES: [(&str, u16, Fold, &[&str]); 6] = [
    ("BUSY", 5, Fold::Mean, &[portable::GPU_BUSY]),
    ("POWER", 8, Fold::Sum, &[portable::POWER_DRAW]),
    ("HOTTEST", 8, Fold::Max, &[portable::TEMP_JUNCTION, portable::TEMP_EDGE]),
    ("MATRIX", 7, Fold::Mean, &[portable::MATRIX_BUSY]),
    ("MEMORY", 7, Fold::Mean, &[portable::MEM_BUSY]),
    ("VRAM", 10, Fold::Sum, &[portable::VRAM_USED]),
];
const MIN_REMARK_WIDTH: u16 = 24;

/// A GPU as one letter.
type Symbol = (char, Tone);
const ASLEEP: Symbol = ('z', Tone::Muted);
const UNREACHABLE: Symbol = ('!', Tone::Danger);
const NO_VERDICT: Symbol = ('?', Tone::Muted);

/// A host, and its index among all hosts.
type Row<'a> = (usize, &'a Host);

#[derive(Default)]
pub struct HostsView {
    table: Table,
    filter: TextField,
    is_worst_first: bool,
}

impl View for HostsView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let shared = canvas.shared;
        let rows = self.rows(shared);
        let all_gpus: Vec<_> = rows.iter().flat_map(|(_, host)| gpus(host)).collect();
        let hosts = pluralize(rows.len(), "host", "hosts");
        let heading = format!("{hosts}, {}", pluralize(all_gpus.len(), "GPU", "GPUs"));
        self.filter.draw_heading(canvas, &mut area, &heading);
        if let Some(error) = &shared.hosts.server_error {
            canvas.text(take_top(&mut area, 1), format!(" {error}"), Tone::Danger);
        }
        let legend = legend(canvas, &all_gpus);
        let lines = legend.width().div_ceil(area.width.into()).min(2) as u16;
        canvas.paragraph(take_top(&mut area, lines), vec![legend]);
        draw_troubled(canvas, &mut area, &rows);
        self.draw_table(canvas, area, &rows);
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let rows = self.rows(shared);
        let is_opening = self.table.is_opening(action);
        self.table.act(action, &rows);
        // Even without a movement: a filter may have put another host under the cursor.
        if let Some(&(index, _)) = rows.get(self.table.cursor) {
            shared.hosts.switch_to(index);
        }
        if is_opening {
            shared.view = ViewId::Overview;
        } else if matches!(action, Action::Sort | Action::Reverse) {
            self.is_worst_first = !self.is_worst_first;
            let order = if self.is_worst_first { "trouble" } else { "name" };
            shared.notify(Tone::Text, format!("Hosts are sorted by {order}"));
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[(Action::Open, "open"), (Action::Sort, "sort"), (Action::Search, "filter")]
    }

    fn filter(&mut self) -> Option<&mut TextField> {
        Some(&mut self.filter)
    }
}

impl HostsView {
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<Row<'a>> {
        let mut rows: Vec<_> = shared.hosts.list.iter().enumerate().collect();
        rows.retain(|(_, host)| !host.name.is_empty() && self.filter.passes(|| search_text(host)));
        // By length first, so that node9 comes before node10.
        rows.sort_by_key(|&(_, host)| (host.name.len(), &host.name));
        if self.is_worst_first {
            let score = |host: &Host| 2 * troubled(host).count() + usize::from(host.lost.is_some());
            rows.sort_by_cached_key(|(_, host)| Reverse(score(host)));
        }
        self.table.follow(&rows, |&(index, _)| index == shared.hosts.index);
        rows
    }

    fn draw_table(&mut self, canvas: &mut Canvas, area: Rect, rows: &[Row]) {
        let widest = |width_of: fn(&Host) -> usize| {
            rows.iter().map(|(_, host)| width_of(host)).max().unwrap_or(0).clamp(4, 32) as u16
        };
        let name_width = widest(|host| host.name.chars().count()) + 3;
        let max_gpus = widest(|host| gpus(host).count());
        let step = if area.width >= 100 + 2 * max_gpus { 2 } else { 1 };
        let gpus_width = step * max_gpus;
        let mut columns = vec![Column::left(" HOST", name_width), Column::left("GPUS", gpus_width)];
        let mut used = name_width + gpus_width + MIN_REMARK_WIDTH;
        let mut summaries = Vec::new();
        for (title, width, fold, metrics) in SUMMARIES {
            used += width;
            if used <= area.width {
                columns.push(Column::right(title, width));
                summaries.push((fold, metrics));
            }
        }
        self.table.draw(canvas, area, &columns, rows, |canvas, (_, host), mut cells| {
            cells.draw(canvas, canvas.bold(format!(" {}", host.name), Tone::Text));
            for (at, gpu) in cells.take().positions().step_by(step.into()).zip(gpus(host)) {
                let (letter, tone) = gpu_symbol(gpu);
                let style = canvas.style(tone).bold();
                let style = if gpu.outlier.is_some() { style.underlined() } else { style };
                canvas.put(at.x, at.y, letter, style);
            }
            if host.lost.is_none() {
                for &(fold, metrics) in &summaries {
                    cells.draw(canvas, summary(canvas, host, fold, metrics));
                }
            }
            canvas.line(cells.rest, remark(canvas, host));
        });
    }
}

fn gpus(host: &Host) -> impl Iterator<Item = &AgentFrame> {
    host.frame().into_iter().flat_map(|frame| frame.gpus())
}

/// The agents that need attention, without partitions. A lost host has none.
fn troubled(host: &Host) -> impl Iterator<Item = &AgentFrame> {
    let frame = host.frame().filter(|_| host.lost.is_none());
    frame.into_iter().flat_map(|frame| &frame.agents).filter(|agent| {
        let verdict = agent.verdict.as_ref().map(|verdict| verdict.kind);
        let is_broken = matches!(agent.state, State::Gone | State::Unresponsive)
            || agent.value(portable::ECC_UNCORRECTED) > Some(0.0);
        let stands_out = verdict == Some(VerdictKind::Throttled) || agent.outlier.is_some();
        let is_urgent = agent.findings().iter().any(|finding| finding.kind.is_urgent());
        agent.id().parent().is_none() && (is_broken || stands_out || is_urgent)
    })
}

fn search_text(host: &Host) -> String {
    let mut words = vec![host.name.to_string()];
    words.extend(host.lost.as_ref().map(|_| "lost".into()));
    for agent in host.frame().iter().flat_map(|frame| &frame.agents) {
        words.extend(agent.verdict.as_ref().map(|verdict| verdict.kind.words()));
        words.extend(agent.findings().iter().map(|finding| finding.kind.name().into()));
        words.extend(agent.outlier.as_ref().map(|_| "odd".into()));
        words.extend(agent.processes.list.iter().filter_map(|process| process.info.job.clone()));
    }
    words.join(" ")
}

/// A sum that lacks a GPU begins with `>`.
fn summary(canvas: &Canvas, host: &Host, fold: Fold, metrics: &[&str]) -> Span<'static> {
    let readings = gpus(host).filter_map(|gpu| {
        metrics.iter().filter_map(|name| gpu.reading(name)).find(|reading| reading.value.is_ok())
    });
    let readings: Vec<_> = readings.collect();
    let value = fold.apply(readings.iter().filter_map(|reading| reading.measured()));
    let Some((value, first)) = value.zip(readings.first()) else {
        return canvas.span("-", Tone::Faint);
    };
    let prefix = if fold == Fold::Sum && readings.len() < gpus(host).count() { ">" } else { "" };
    canvas.span(format!("{prefix}{}", quantity(value, first.metric.unit)), Tone::Text)
}

fn remark(canvas: &Canvas, host: &Host) -> Vec<Span<'static>> {
    let muted = |text: String| canvas.span(text, Tone::Muted);
    let describe = |agent: &AgentFrame| {
        let status = Status::of(agent)?;
        Some(canvas.span(format!("  {} {}", agent.id(), status.text()), status.tone))
    };
    match (&host.lost, host.frame()) {
        (Some(cause), _) => {
            vec![canvas.bold("  ! lost", Tone::Danger), muted(format!(": {cause}"))]
        }
        (None, None) => vec![muted("  connecting…".into())],
        (None, Some(frame)) if !frame.has_gpus => vec![muted("  no GPU".into())],
        _ => troubled(host).filter_map(describe).collect(),
    }
}

/// Goes right below the table, or takes the bottom of `area` if the table is long.
fn draw_troubled(canvas: &mut Canvas, area: &mut Rect, rows: &[Row]) {
    let mut entries = Vec::new();
    for &(index, host) in rows {
        entries.extend(troubled(host).map(|agent| (index, host, agent)));
    }
    if entries.is_empty() || area.height < 12 {
        return;
    }
    let spare = area.height.saturating_sub(table_height(rows.len()) + 1);
    let height = (table_height(entries.len()) + 1).min(spare.max(area.height / 3));
    let frame = if spare >= height {
        Rect { y: area.bottom() - spare, height, ..*area }
    } else {
        take_bottom(area, height)
    };
    let title = format!("{} to look at", pluralize(entries.len(), "GPU", "GPUs"));
    let inside = canvas.frame(frame, Tone::Faint, vec![canvas.bold(title, Tone::Text)], Vec::new());
    if entries.len() > inside.height.into() {
        // The selected host's come first, so that each of many can be brought into view.
        let first = entries.iter().position(|&(index, ..)| index == canvas.shared.hosts.index);
        entries.rotate_left(first.unwrap_or(0));
    }
    for (line, (index, host, agent)) in inside.rows().zip(entries) {
        let mut spans = vec![canvas.bold(format!(" {} {}  ", host.name, agent.id()), Tone::Text)];
        if let Some(status) = Status::of(agent).filter(|status| !status.is_only_odd) {
            spans.push(canvas.span(status.words, status.tone));
        }
        if let Some(difference) = &agent.outlier {
            spans.push(canvas.span(format!("  ◂ {}", outlier(difference)), Tone::Warning));
        }
        let of_finding = agent.findings().first().map(|finding| &finding.evidence);
        let of_verdict = agent.verdict.as_ref().map(|verdict| &verdict.evidence);
        let is_urgent = agent.findings().first().is_some_and(|it| it.kind.is_urgent());
        if let Some(evidence) = if is_urgent { of_finding } else { of_verdict } {
            spans.push(canvas.span(format!("  {evidence}"), Tone::Muted));
        }
        canvas.line(line, spans);
        canvas.targets.push((line, Target::Agent(index, agent.id())));
    }
}

fn verdict_symbol(kind: VerdictKind) -> Symbol {
    let letter = match kind {
        VerdictKind::Idle => '·',
        VerdictKind::ComputeBound => 'C',
        VerdictKind::MemoryBound => 'M',
        VerdictKind::LinkBound => 'L',
        VerdictKind::Underused => 'U',
        VerdictKind::Throttled => 'T',
        VerdictKind::Mixed => 'x',
    };
    (letter, Tone::of_verdict(kind))
}

fn gpu_symbol(gpu: &AgentFrame) -> Symbol {
    match gpu.state {
        State::Gone | State::Unresponsive => UNREACHABLE,
        State::Asleep => ASLEEP,
        State::Active => gpu.verdict.as_ref().map_or(NO_VERDICT, |it| verdict_symbol(it.kind)),
    }
}

/// How many GPUs have each letter, and what it means.
fn legend(canvas: &Canvas, gpus: &[&AgentFrame]) -> Line<'static> {
    let verdicts = VerdictKind::VARIANTS.iter().map(|&kind| (verdict_symbol(kind), kind.words()));
    let others =
        [(ASLEEP, "asleep"), (UNREACHABLE, "unreachable"), (NO_VERDICT, "without a verdict")];
    let mut legend = Line::default();
    for ((letter, tone), words) in verdicts.chain(others.map(|(it, words)| (it, words.into()))) {
        let count = gpus.iter().filter(|gpu| gpu_symbol(gpu) == (letter, tone)).count();
        if count > 0 {
            // No-break spaces keep an entry on one line.
            let meaning = format!(" {count} {words}").replace(' ', "\u{a0}");
            legend.push_span(canvas.bold(format!(" {letter}"), tone));
            legend.push_span(canvas.span(meaning + " ", Tone::Text));
        }
    }
    legend
}
