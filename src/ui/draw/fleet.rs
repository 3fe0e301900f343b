//! Every host on a line, with a letter for each GPU, and below them the GPUs that stand out.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use strum::VariantArray;

use super::canvas::{Canvas, List, row, take_bottom, take_left, take_right, take_top};
use super::{bars, status};
use crate::model::display::{outlier, pluralize, quantity};
use crate::model::{AgentFrame, Fold, State, Unit, VerdictKind};
use crate::ui::state::{Host, Target};
use crate::ui::theme::Tone;

/// Each with its title, the first metric that a GPU has, how GPUs combine, and its width.
const FIGURES: [(&str, &[&str], Fold, u16); 6] = [
    ("BUSY", &["gpu.busy"], Fold::Mean, 5),
    ("POWER", &["power.draw"], Fold::Sum, 8),
    ("HOTTEST", &["temp.junction", "temp.edge"], Fold::Max, 8),
    ("MATRIX", &["matrix.busy"], Fold::Mean, 7),
    ("MEMORY", &["mem.busy"], Fold::Mean, 7),
    ("VRAM", &["vram.used"], Fold::Sum, 10),
];
const LEAST_FOR_REMARK: u16 = 24;

fn letter(kind: VerdictKind) -> char {
    match kind {
        VerdictKind::Idle => '·',
        VerdictKind::ComputeBound => 'C',
        VerdictKind::MemoryBound => 'M',
        VerdictKind::LinkBound => 'L',
        VerdictKind::Underused => 'U',
        VerdictKind::Throttled => 'T',
        VerdictKind::Mixed => 'x',
    }
}

fn gpus(host: &Host) -> impl Iterator<Item = &AgentFrame> {
    host.frame().into_iter().flat_map(|frame| frame.gpus())
}

pub fn draw(canvas: &mut Canvas, mut area: Rect) {
    let app = canvas.app;
    let (rows, cursor) = app.listed_hosts();
    let hosts: Vec<_> = rows.iter().map(|&nth| (nth, &app.hosts[nth])).collect();
    let count = hosts.iter().map(|(_, host)| gpus(host).count()).sum();
    let heading =
        format!("{}, {}", pluralize(hosts.len(), "host", "hosts"), pluralize(count, "GPU", "GPUs"));
    bars::list_heading(canvas, &mut area, heading, &app.host_filter);
    if let Some(complaint) = &app.complaint {
        canvas.line(take_top(&mut area, 1), canvas.span(format!(" {complaint}"), Tone::Danger));
    }
    let legend = legend(canvas, &hosts);
    let lines = legend.width().div_ceil(usize::from(area.width)).min(2) as u16;
    canvas.paragraph(take_top(&mut area, lines), vec![legend]);

    let suspects: Vec<_> = hosts
        .iter()
        .flat_map(|&(nth, host)| host.suspects().map(move |agent| (nth, host, agent)))
        .collect();
    if !suspects.is_empty() && area.height >= 12 {
        let spare = area.height.saturating_sub(hosts.len().min(1000) as u16 + 2);
        let height = (suspects.len().min(1000) as u16 + 2).min(spare.max(area.height / 3));
        let place = if spare >= height {
            Rect { y: area.bottom() - spare, height, ..area }
        } else {
            take_bottom(&mut area, height)
        };
        stand_outs(canvas, place, &suspects);
    }
    table(canvas, area, &hosts, cursor);
}

/// How many GPUs have each verdict, which also says what the letters mean.
fn legend(canvas: &Canvas, hosts: &[(usize, &Host)]) -> Line<'static> {
    let entry = |symbol: char, count: usize, words: &str, tone| {
        let spans = [
            canvas.bold(format!(" {symbol}"), tone),
            canvas
                .span(format!("\u{a0}{count}\u{a0}{} ", words.replace(' ', "\u{a0}")), Tone::Text),
        ];
        spans.into_iter().filter(move |_| count > 0)
    };
    let all = || hosts.iter().flat_map(|(_, host)| gpus(host));
    let verdicts = VerdictKind::VARIANTS.iter().copied().flat_map(|kind| {
        let count = all()
            .filter(|gpu| gpu.verdict.as_ref().is_some_and(|verdict| verdict.kind == kind))
            .count();
        entry(letter(kind), count, &kind.words(), status::tone_of(kind))
    });
    let others = [
        ('z', "asleep", Tone::Muted),
        ('!', "unreachable", Tone::Danger),
        ('?', "without a verdict", Tone::Muted),
    ];
    let others = others.into_iter().flat_map(|(own, words, tone)| {
        entry(own, all().filter(|gpu| symbol(gpu).0 == own).count(), words, tone)
    });
    Line::from_iter(verdicts.chain(others))
}

fn symbol(gpu: &AgentFrame) -> (char, Tone) {
    match (gpu.state, &gpu.verdict) {
        (State::Gone | State::Unresponsive, _) => ('!', Tone::Danger),
        (State::Asleep, _) => ('z', Tone::Muted),
        (_, Some(verdict)) => (letter(verdict.kind), status::tone_of(verdict.kind)),
        _ => ('?', Tone::Muted),
    }
}

fn table(canvas: &mut Canvas, mut area: Rect, hosts: &[(usize, &Host)], cursor: usize) {
    let widest = |width: &dyn Fn(&Host) -> usize| {
        hosts.iter().map(|(_, host)| width(host)).max().unwrap_or(0).clamp(4, 32) as u16
    };
    let (name_width, count) =
        (widest(&|host| host.name.chars().count()) + 3, widest(&|host| gpus(host).count()));
    let step = if area.width >= 100 + 2 * count { 2 } else { 1 };
    let mut room = area.width.saturating_sub(name_width + step * count + LEAST_FOR_REMARK);
    let figures: Vec<_> = FIGURES
        .iter()
        .take_while(|figure| room.checked_sub(figure.3).inspect(|&left| room = left).is_some())
        .collect();

    let mut titles = take_top(&mut area, 1);
    canvas.line(take_left(&mut titles, name_width), canvas.span(" HOST", Tone::Muted));
    canvas.line(take_left(&mut titles, step * count), canvas.span("GPUS", Tone::Muted));
    figures.iter().for_each(|&&(title, .., width)| {
        canvas.right(take_left(&mut titles, width), canvas.span(title, Tone::Muted))
    });
    for (nth, at) in canvas.scroll(List::Hosts, area, cursor, hosts.len()).enumerate() {
        let (mut line, (place, host)) = (row(area, nth), hosts[at]);
        take_right(&mut line, 1);
        let whole = line;
        canvas.line(
            take_left(&mut line, name_width),
            canvas.bold(format!(" {}", host.name), Tone::Text),
        );
        let strip = take_left(&mut line, step * count);
        for (x, gpu) in (strip.left()..strip.right()).step_by(step.into()).zip(gpus(host)) {
            let ((symbol, tone), odd) =
                (symbol(gpu), gpu.outlier.as_ref().map(|_| Style::new().underlined()));
            canvas.put(
                x,
                strip.y,
                symbol,
                canvas.style(tone).bold().patch(odd.unwrap_or_default()),
            );
        }
        for &&(_, names, fold, width) in figures.iter().filter(|_| host.trouble.is_none()) {
            canvas.right(take_left(&mut line, width), figure(canvas, host, names, fold));
        }
        canvas.line(line, remark(canvas, host));
        if at == cursor {
            canvas.highlight(whole);
        }
        canvas.target(whole, Target::Host(place, None));
    }
}

/// A sum that lacks a GPU says so.
fn figure(canvas: &Canvas, host: &Host, names: &[&str], fold: Fold) -> Span<'static> {
    let readings: Vec<_> = gpus(host)
        .filter_map(|gpu| {
            names.iter().filter_map(|name| gpu.reading(name)).find(|r| r.value.is_ok())
        })
        .collect();
    let Some(value) = fold.apply(readings.iter().filter_map(|reading| reading.measured())) else {
        return canvas.span("-", Tone::Faint);
    };
    let floor = if fold == Fold::Sum && readings.len() < gpus(host).count() { ">" } else { "" };
    canvas.span(
        format!(
            "{floor}{}",
            quantity(value, readings.first().map_or(Unit::Count, |reading| reading.metric.unit))
        ),
        Tone::Text,
    )
}

fn remark(canvas: &Canvas, host: &Host) -> Line<'static> {
    let spans = match (&host.trouble, host.frame()) {
        (Some(cause), _) => vec![
            canvas.bold("  ! lost", Tone::Danger),
            canvas.span(format!(": {cause}"), Tone::Muted),
        ],
        (None, None) => vec![canvas.span("  connecting…", Tone::Muted)],
        (None, Some(frame)) if !frame.has_gpus => vec![canvas.span("  no GPU", Tone::Muted)],
        _ => {
            let said = |agent: &AgentFrame| {
                status::status(agent)
                    .map(|(words, tone)| canvas.span(format!("  {} {words}", agent.id()), tone))
            };
            host.suspects().filter_map(said).collect()
        }
    };
    spans.into()
}

fn stand_outs(canvas: &mut Canvas, area: Rect, suspects: &[(usize, &Host, &AgentFrame)]) {
    let title = vec![
        canvas.bold(format!("{} to look at", pluralize(suspects.len(), "GPU", "GPUs")), Tone::Text),
    ];
    let inside = canvas.panel(area, Tone::Faint, title, Vec::new());
    // The selected host's come first, so that any of many can be read.
    let from = suspects
        .iter()
        .position(|&(nth, ..)| nth == canvas.app.current)
        .filter(|_| suspects.len() > inside.height.into());
    for (line, &(nth, host, agent)) in
        inside.rows().zip(suspects.iter().cycle().skip(from.unwrap_or(0)).take(suspects.len()))
    {
        let mut spans = vec![canvas.bold(format!(" {} {}  ", host.name, agent.id()), Tone::Text)];
        spans.extend(
            status::status(agent).map(|(words, tone)| {
                canvas.span(words.trim_end_matches(" ◂ odd").to_owned(), tone)
            }),
        );
        spans.extend(
            agent
                .outlier
                .iter()
                .map(|odd| canvas.span(format!("  ◂ {}", outlier(odd)), Tone::Warning)),
        );
        spans.extend(
            agent
                .verdict
                .iter()
                .map(|verdict| canvas.span(format!("  {}", verdict.evidence), Tone::Muted)),
        );
        canvas.line(line, spans);
        canvas.target(line, Target::Host(nth, Some(agent.id())));
    }
}
