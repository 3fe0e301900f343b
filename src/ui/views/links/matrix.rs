//! Traffic as a heat map: a row for each GPU, and a column for each peer or port.

use std::collections::BTreeSet;

use crate::model::{AgentFrame, AgentId, GapKind, Link, State};
use crate::ui::prelude::*;
use crate::ui::widgets::reading::bar;

pub const TALL_ROW_HEIGHT: usize = 3;
const ID_WIDTH: u16 = 7;
const MIN_CELL_WIDTH: u16 = 4;
const MAX_CELL_WIDTH: u16 = 11;
const GIGA: f64 = 1e9;

pub struct Matrix<'a> {
    pub caption: String,
    gpus: &'a [&'a AgentFrame],
    destinations: Vec<Destination>,
    /// By GPU, and then by destination. `None` where there is no link.
    traffic: Vec<Vec<Option<Traffic>>>,
}

#[derive(Clone, Copy)]
enum Destination {
    Port(u16),
    /// An index into the GPUs.
    Peer(usize),
}

/// Over all links between one GPU and one destination.
#[derive(Clone, Copy)]
struct Traffic {
    rate: Result<f64, GapKind>,
    capacity: Option<f64>,
    is_down: bool,
}

impl<'a> Matrix<'a> {
    /// By peer if every port that is up has a known peer, and otherwise by port.
    pub fn new(gpus: &'a [&'a AgentFrame], is_rx: bool) -> Self {
        let links: Vec<_> = gpus.iter().map(|gpu| gpu.links()).collect();
        let all_links = || links.iter().flatten();
        let is_by_port = all_links().any(|link| link.peer.is_none() && link.is_up != Some(false));
        let destinations: Vec<_> = if is_by_port {
            let ports: BTreeSet<_> = all_links().map(|link| link.port).collect();
            ports.into_iter().map(Destination::Port).collect()
        } else if gpus.iter().any(|gpu| !gpu.peers().is_empty()) {
            (0..gpus.len()).map(Destination::Peer).collect()
        } else {
            Vec::new()
        };
        let over = |link| Traffic::over(&[link], is_rx);
        let mut traffic: Vec<Vec<_>> = Vec::new();
        for (gpu, links) in gpus.iter().zip(&links) {
            let row = destinations.iter().map(|&destination| match destination {
                Destination::Port(port) => links.iter().find(|link| link.port == port).map(over),
                Destination::Peer(peer) => Traffic::to_peer(gpu, gpus[peer], links, is_rx),
            });
            traffic.push(row.collect());
        }

        let fabric = gpus[0].fabric().title;
        let direction = if is_rx { "received" } else { "sent" };
        let mut rates = traffic.iter().flatten().flatten().map(|traffic| traffic.rate);
        let caption = if is_by_port {
            format!("{fabric}, GB/s {direction} by port; their peers are not known")
        } else if gpus.iter().all(|gpu| gpu.topology.is_none()) {
            "The links between these GPUs are not known".into()
        } else if destinations.is_empty() {
            "No link between GPUs is up: they talk over PCIe, if at all".into()
        } else if rates.all(|rate| rate == Err(GapKind::Unsupported)) {
            format!("{fabric}: these chips have no counter of what is {direction}")
        } else {
            format!("{fabric}, GB/s {direction} by each row's GPU")
        };
        Self { caption, gpus, destinations, traffic }
    }

    pub fn is_empty(&self) -> bool {
        self.destinations.is_empty()
    }

    pub fn max_width(&self) -> u16 {
        ID_WIDTH + 1 + MAX_CELL_WIDTH * self.destinations.len().min(100) as u16
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect, table: &mut Table) {
        let width = usize::from(area.width.saturating_sub(ID_WIDTH + 1)) / self.destinations.len();
        let width = (width as u16).clamp(MIN_CELL_WIDTH, MAX_CELL_WIDTH);
        let mut columns = vec![Column::left("", ID_WIDTH)];
        for &destination in &self.destinations {
            columns.push(Column::right(self.title(destination, width) + " ", width));
        }
        let rates = self.traffic.iter().flatten().flatten().flat_map(|traffic| traffic.rate);
        let max_rate = rates.fold(0.0, f64::max);

        let is_tall = usize::from(area.height) > TALL_ROW_HEIGHT * self.gpus.len();
        table.row_padding = u16::from(is_tall);
        table.highlight_width = Some(ID_WIDTH);
        table.draw(canvas, area, &columns, self.gpus, |canvas, gpu, mut cells| {
            let id = canvas.bold(format!(" {}", gpu.id()), Tone::Text);
            canvas.line(middle_line(cells.take()), id);
            for traffic in &self.traffic[cells.index] {
                let cell = cells.take();
                match traffic {
                    None => canvas.text_right(middle_line(cell), "· ", Tone::Faint),
                    Some(_) if gpu.state == State::Gone => {
                        canvas.text_right(middle_line(cell), "gone ", Tone::Danger);
                    }
                    Some(traffic) => traffic.draw(canvas, cell, max_rate),
                }
            }
        });
    }

    /// `#3` for a port. For a peer `gpu3`, or only `3` in a narrow column.
    fn title(&self, destination: Destination, width: u16) -> String {
        let id = match destination {
            Destination::Port(port) => return format!("#{port}"),
            Destination::Peer(peer) => self.gpus[peer].id(),
        };
        match id {
            AgentId::Gpu { index, .. } if id.to_string().len() >= width.into() => index.to_string(),
            _ => id.to_string(),
        }
    }
}

impl Traffic {
    fn over(links: &[&Link], is_rx: bool) -> Self {
        let capacity: Option<f64> = links.iter().map(|link| link.capacity).sum();
        Self {
            rate: links.iter().map(|link| if is_rx { link.rx } else { link.tx }).sum(),
            capacity: capacity.filter(|&capacity| capacity > 0.0),
            is_down: links.iter().any(|link| link.is_up == Some(false)),
        }
    }

    fn to_peer(gpu: &AgentFrame, to: &AgentFrame, links: &[Link], is_rx: bool) -> Option<Self> {
        let peer = gpu.peers().iter().find(|peer| Some(peer.pci) == to.agent.identity.pci)?;
        let links: Vec<_> = links.iter().filter(|link| link.peer == Some(peer.pci)).collect();
        let mut traffic = Self::over(&links, is_rx);
        traffic.capacity = traffic.capacity.or(peer.capacity);
        if links.is_empty() {
            let gap = gpu.reading(gpu.fabric().tx).and_then(|tx| tx.value.as_ref().err());
            traffic.rate = Err(gap.map_or(GapKind::Unsupported, |gap| gap.kind));
        }
        Some(traffic)
    }

    fn draw(self, canvas: &mut Canvas, cell: Rect, max_rate: f64) {
        let width = cell.width.saturating_sub(1);
        let text = match self.rate {
            _ if self.is_down => canvas.bold(if width > 3 { "down" } else { "x" }, Tone::Danger),
            Err(GapKind::Unsupported) if width > 5 => canvas.span("linked", Tone::Link),
            Err(GapKind::Unsupported) => canvas.span("○", Tone::Link),
            Err(kind) => canvas.gap(kind, width),
            Ok(rate) => {
                self.shade(canvas, cell, rate / self.capacity.unwrap_or(max_rate));
                let decimals = usize::from(width >= 5 && rate < 99.95 * GIGA);
                let tone = if rate > 0.0 { Tone::Text } else { Tone::Muted };
                canvas.span(format!("{:.decimals$}", rate / GIGA), tone)
            }
        };
        canvas.line_right(Rect { width, ..middle_line(cell) }, text);
    }

    /// `share` is of the capacity, or of the busiest link's rate where that is not known.
    fn shade(self, canvas: &mut Canvas, cell: Rect, share: f64) {
        let share = if share.is_finite() { share } else { 0.0 };
        if let Some(tint) = canvas.theme().tint(Tone::Link, 0.04 + 0.5 * share.min(1.0)) {
            canvas.buffer.set_style(cell, Style::new().bg(tint));
        } else if cell.width >= 8 {
            canvas.text(inset(middle_line(cell)), bar(share).to_string(), Tone::Link);
        }
        if self.capacity.is_some() {
            canvas.text_right(line_at(cell, 2), format!("{:.0}% ", 100.0 * share), Tone::Text);
        }
    }
}
