//! Traffic between GPUs as a heat map, and how each is attached.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;

use super::canvas::{Canvas, List, row, take_left, take_top};
use super::spark::{gap_tone, gap_word, level};
use super::{attachment, overview};
use crate::model::{AgentFrame, AgentKind, GapKind, Link, State};
use crate::ui::keymap::Action;
use crate::ui::state::{Target, is_unsupported};
use crate::ui::theme::Tone;

const ID_WIDTH: u16 = 7;
const CELL_WIDTHS: (u16, u16) = (4, 11);
const GIGA: f64 = 1e9;

/// What one square of the map stands for.
#[derive(Clone, Copy)]
struct Square {
    rate: Result<f64, GapKind>,
    capacity: Option<f64>,
    is_down: bool,
}

struct Map {
    titles: Vec<String>,
    /// A row for each GPU.
    squares: Vec<Vec<Option<Square>>>,
    caption: String,
}

pub fn draw(canvas: &mut Canvas, mut area: Rect, selected: &AgentFrame) {
    let gpus: Vec<_> =
        canvas.app.own_agents().into_iter().filter(|a| a.id().kind() == AgentKind::Gpu).collect();
    let own = selected.id().parent().unwrap_or(selected.id());
    let cursor = gpus.iter().position(|gpu| gpu.id() == own).unwrap_or(0);
    let Some(selected) = gpus.get(cursor) else {
        return canvas.line(area, canvas.span(" There is no GPU, and so no link.", Tone::Muted));
    };
    let (map, height) = (Map::of(&gpus, canvas.app.shows_inbound), gpus.len().min(1000) as u16 + 1);
    if !canvas.app.maximised {
        if area.height > 30 {
            take_top(&mut area, 1);
        }
        let mut caption = vec![canvas.span(format!(" {}  ", map.caption), Tone::Muted)];
        caption.extend(
            (!map.titles.is_empty())
                .then(|| canvas.hint(Action::Right, "other way"))
                .into_iter()
                .flatten(),
        );
        canvas.line(take_top(&mut area, 1), caption);
        let map_width = ID_WIDTH + 1 + CELL_WIDTHS.1 * map.titles.len().min(100) as u16;
        let table = match (map.titles.is_empty(), area.width >= map_width + attachment::WIDTH) {
            (true, _) => take_top(&mut area, height),
            (_, true) => {
                let tall = 3 * height - 2;
                let is_tall = tall + 20 <= area.height;
                let mut both = take_top(&mut area, if is_tall { tall } else { height });
                map.draw(canvas, take_left(&mut both, map_width), &gpus, cursor);
                both
            }
            _ => {
                let share = height
                    .min(area.height.saturating_sub(1) / 2)
                    .max(height.min(area.height.saturating_sub(3)).min(9));
                map.draw(canvas, take_top(&mut area, share), &gpus, cursor);
                take_top(&mut area, 1);
                take_top(&mut area, share)
            }
        };
        attachment::table(canvas, table, &gpus, cursor);
        take_top(&mut area, 1);
    }
    if area.height >= 6 {
        let fabric = selected.fabric();
        let names = [fabric.tx, fabric.rx, "pcie.tx", "pcie.rx", "pcie.bandwidth", "pcie.replays"];
        let readings = names.into_iter().filter_map(|name| selected.reading(name));
        let readings: Vec<_> = readings.filter(|reading| !is_unsupported(reading)).collect();
        overview::chart_grid(canvas, area, selected, readings);
    }
}

impl Map {
    /// By peer where every port that is up has one, else by port.
    fn of(gpus: &[&AgentFrame], inbound: bool) -> Self {
        let links: Vec<_> = gpus.iter().map(|gpu| gpu.links()).collect();
        let all = || links.iter().flatten();
        let (fabric, way) = (gpus[0].fabric().title, if inbound { "received" } else { "sent" });
        let rate = |link: &Link| if inbound { link.rx } else { link.tx };
        let square = |links: &[&Link], capacity: Option<f64>| Square {
            rate: if links.is_empty() {
                Err(GapKind::Unsupported)
            } else {
                links.iter().map(|link| rate(link)).sum()
            },
            capacity: links
                .iter()
                .map(|link| link.capacity)
                .sum::<Option<f64>>()
                .filter(|&sum| sum > 0.0)
                .or(capacity),
            is_down: links.iter().any(|link| link.is_up == Some(false)),
        };
        if all().any(|link| link.peer.is_none() && link.is_up != Some(false)) {
            let mut ports: Vec<_> = all().map(|link| link.port).collect();
            ports.sort_unstable();
            ports.dedup();
            let on = |links: &[Link], port| {
                Some(square(&[links.iter().find(|link| link.port == port)?], None))
            };
            return Self {
                titles: ports.iter().map(|port| format!("#{port}")).collect(),
                squares: links
                    .iter()
                    .map(|own| ports.iter().map(|&port| on(own, port)).collect())
                    .collect(),
                caption: format!("{fabric}, GB/s {way} by port; their peers are not known"),
            };
        }
        if gpus.iter().all(|gpu| gpu.peers().is_empty()) {
            let caption = "No link between GPUs is up: they talk over PCIe, if at all".into();
            return Self { titles: Vec::new(), squares: Vec::new(), caption };
        }
        let between = |gpu: &AgentFrame, links: &[Link], other: &AgentFrame| {
            let peer =
                gpu.peers().iter().find(|peer| Some(peer.pci) == other.agent.identity.pci)?;
            let own: Vec<_> = links.iter().filter(|link| link.peer == Some(peer.pci)).collect();
            let unread = gpu
                .reading(gpu.fabric().tx)
                .and_then(|tx| tx.value.as_ref().err())
                .filter(|_| own.is_empty());
            let square = square(&own, peer.capacity);
            Some(Square { rate: unread.map_or(square.rate, |gap| Err(gap.kind)), ..square })
        };
        let squares = gpus
            .iter()
            .zip(&links)
            .map(|(gpu, own)| gpus.iter().map(|other| between(gpu, own, other)).collect());
        let mut map = Self {
            titles: gpus.iter().map(|gpu| gpu.id().to_string()).collect(),
            squares: squares.collect(),
            caption: format!("{fabric}, GB/s {way} by each row's GPU"),
        };
        if map
            .squares
            .iter()
            .flatten()
            .flatten()
            .all(|square| square.rate == Err(GapKind::Unsupported))
        {
            map.caption = format!("{fabric}: these chips have no counter of what is {way}");
        }
        map
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect, gpus: &[&AgentFrame], cursor: usize) {
        let room = area.width.saturating_sub(ID_WIDTH + 1);
        let width = (room / self.titles.len().min(1000) as u16).clamp(CELL_WIDTHS.0, CELL_WIDTHS.1);
        let busiest = self
            .squares
            .iter()
            .flatten()
            .flatten()
            .flat_map(|square| square.rate)
            .fold(0.0, f64::max);
        let mut titles = take_top(&mut area, 1);
        take_left(&mut titles, ID_WIDTH);
        for title in &self.titles {
            let title =
                if title.len() < width.into() { title } else { title.trim_start_matches("gpu") };
            canvas.right(
                take_left(&mut titles, width),
                canvas.span(format!("{title} "), Tone::Muted),
            );
        }
        let height = if usize::from(area.height) >= 3 * gpus.len() { 3 } else { 1 };
        for at in canvas.scroll(List::Links, area, cursor, gpus.len()) {
            let mut line = take_top(&mut area, height);
            canvas.target(line, Target::Agent(gpus[at].id()));
            let id = middle(take_left(&mut line, ID_WIDTH));
            canvas.line(id, canvas.bold(format!(" {}", gpus[at].id()), Tone::Text));
            if at == cursor {
                canvas.highlight(id);
            }
            for square in &self.squares[at] {
                let place = take_left(&mut line, width);
                match square {
                    Some(_) if gpus[at].state == State::Gone => {
                        canvas.right(middle(place), canvas.span("gone ", Tone::Danger))
                    }
                    Some(square) => square.draw(canvas, place, busiest),
                    None => canvas.right(middle(place), canvas.span("· ", Tone::Faint)),
                }
            }
        }
    }
}

fn middle(area: Rect) -> Rect {
    row(area, usize::from(area.height / 2))
}

impl Square {
    /// Shaded by its share of the capacity, or of the `busiest` link where that is not known.
    fn draw(self, canvas: &mut Canvas, area: Rect, busiest: f64) {
        let room = area.width.saturating_sub(1);
        let text = match self.rate {
            _ if self.is_down => canvas.bold(if room > 3 { "down" } else { "x" }, Tone::Danger),
            Err(GapKind::Unsupported) => {
                canvas.span(if room > 5 { "linked" } else { "○" }, Tone::Link)
            }
            Err(kind) => canvas.span(gap_word(kind, room), gap_tone(kind)),
            Ok(rate) => {
                let share = Some(rate / self.capacity.unwrap_or(busiest))
                    .filter(|share| share.is_finite())
                    .unwrap_or(0.0);
                let ground = canvas.app.theme.tint(Tone::Link, 0.04 + 0.5 * share.min(1.0));
                ground
                    .into_iter()
                    .for_each(|tint| canvas.buffer.set_style(area, Style::new().bg(tint)));
                if room >= 7 && ground.is_none() {
                    canvas.line(
                        middle(area).inner(Margin::new(1, 0)),
                        canvas.span(level(share).to_string(), Tone::Link),
                    );
                }
                if self.capacity.is_some() && area.height > 2 {
                    canvas.right(
                        row(area, 2),
                        canvas.span(format!("{:.0}% ", 100.0 * share), Tone::Text),
                    );
                }
                let places = usize::from(room >= 5 && rate < 99.95 * GIGA);
                canvas.span(
                    format!("{:.places$}", rate / GIGA),
                    if rate > 0.0 { Tone::Text } else { Tone::Muted },
                )
            }
        };
        canvas.right(Rect { width: room, ..middle(area) }, text);
    }
}
