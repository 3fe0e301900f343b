//! The overview's columns: which there are, which fit, and what goes in their cells.

use super::bars::short_name;
use crate::model::display::{quantity, quantity_of};
use crate::model::{AgentFrame, AgentKind, Reading};
use crate::ui::state::is_unsupported;

pub const SPACING: u16 = 2;
const MIN_PICTURE: u16 = 5;
const MAX_PICTURE: u16 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Name,
    Address,
    /// A value, and a sparkline beside it.
    Trend,
    /// A value out of its limit.
    Share,
    Value,
}

pub struct Spec {
    title: &'static str,
    /// The first of these that an agent has.
    metrics: &'static [&'static str],
    pub content: Content,
    /// Room for the widest value likely, so that columns do not move as values change.
    width: u16,
    /// Lower ranks get room first.
    rank: u8,
}

const fn spec(
    title: &'static str,
    metrics: &'static [&'static str],
    content: Content,
    width: u16,
    rank: u8,
) -> Spec {
    Spec { title, metrics, content, width, rank }
}

/// An APU's capacity is its GTT: its VRAM is only a small carve-out.
const CAPACITY: &[&str] = &["vram.used", "ram.used"];
const INTEGRATED_CAPACITY: &[&str] = &["gtt.used", "vram.used"];

static SPECS: [Spec; 14] = [
    spec("NAME", &[], Content::Name, 0, 9),
    spec("PCI      HIP", &[], Content::Address, 12, 10),
    spec("BUSY", &["gpu.busy", "cpu.busy"], Content::Trend, 4, 0),
    spec("UNITS", &["cu.busy"], Content::Trend, 4, 11),
    spec("MATRIX", &["matrix.busy"], Content::Trend, 4, 4),
    spec("MEMORY", &["mem.busy"], Content::Trend, 4, 5),
    spec("READ", &["mem.read"], Content::Value, 9, 12),
    spec("VRAM", CAPACITY, Content::Share, 0, 1),
    spec("POWER W", &["power.draw"], Content::Share, 7, 2),
    spec("TEMP", &["temp.junction", "temp.edge"], Content::Value, 5, 3),
    spec("CLOCK", &["clock.gfx"], Content::Value, 8, 6),
    spec("LINKS OUT", &["xgmi.tx", "nvlink.tx"], Content::Trend, 9, 7),
    spec("SWITCHES", &["cpu.context_switches"], Content::Trend, 7, 8),
    spec("FAULTS", &["cpu.page_faults"], Content::Trend, 7, 8),
];

pub struct Column {
    pub spec: &'static Spec,
    pub title: String,
    pub text_width: u16,
    pub picture_width: u16,
    /// What kind of memory the title names, so that only other kinds need say so.
    memory: &'static str,
}

impl Spec {
    pub fn reading<'a>(&self, agent: &'a AgentFrame) -> Option<&'a Reading> {
        let is_integrated = self.metrics == CAPACITY && agent.agent.identity.integrated;
        let names = if is_integrated { INTEGRATED_CAPACITY } else { self.metrics };
        let mut readings = names.iter().filter_map(|name| agent.reading(name));
        readings.clone().find(|reading| !is_unsupported(reading)).or_else(|| readings.next())
    }
}

impl Column {
    /// `None` if it would say nothing about any of `agents`.
    fn new(spec: &'static Spec, agents: &[&AgentFrame]) -> Option<Self> {
        let has_gpus = agents.iter().any(|agent| agent.id().kind() != AgentKind::Cpu);
        let mut leading =
            agents.iter().filter(|agent| (agent.id().kind() != AgentKind::Cpu) == has_gpus);
        let mut column = Self {
            spec,
            title: spec.title.into(),
            text_width: spec.width,
            picture_width: 0,
            memory: "",
        };
        match spec.content {
            Content::Address => has_gpus.then_some(())?,
            Content::Name => {
                let names = agents
                    .iter()
                    .map(|agent| short_name(&agent.agent.identity.name).chars().count());
                column.text_width = names.max()?.clamp(4, 24) as u16;
            }
            _ => {
                let shown = |agent| spec.reading(agent).filter(|reading| !is_unsupported(reading));
                let first = leading.find_map(|agent| shown(agent));
                // Busy stays even if unknown, so that a row is never empty.
                let first = first.or(spec.reading(agents.first()?).filter(|_| spec.rank == 0))?;
                if spec.metrics == CAPACITY {
                    column.memory = memory_kind(first);
                    column.title = format!("{} GiB", column.memory);
                    let widest = |r: &Reading| column.text(r, r.limit.unwrap_or(1e11)).len() + 1;
                    let widths = agents.iter().filter_map(|agent| shown(agent)).map(widest);
                    column.text_width = widths.max().unwrap_or(0).max(column.title.len()) as u16;
                }
            }
        }
        column.picture_width = if spec.content == Content::Trend { MIN_PICTURE + 1 } else { 0 };
        Some(column)
    }

    pub fn width(&self) -> u16 {
        self.text_width + self.picture_width
    }

    /// A share leaves its unit to the title.
    pub fn text(&self, reading: &Reading, value: f64) -> String {
        let unit = reading.metric.unit;
        let text = match reading.limit.filter(|_| self.spec.content == Content::Share) {
            Some(limit) => quantity_of(value, limit, unit),
            None => quantity(value, unit),
        };
        let text = text.trim_end_matches(" GiB").trim_end_matches(" W");
        match memory_kind(reading) {
            kind if kind != self.memory => format!("{kind} {text}"),
            _ => text.into(),
        }
    }
}

fn memory_kind(reading: &Reading) -> &'static str {
    match reading.metric.name.as_str() {
        "vram.used" => "VRAM",
        "gtt.used" => "GTT",
        "ram.used" => "RAM",
        _ => "",
    }
}

/// The columns that fit `room`, in their order, with what is left over shared among pictures.
pub fn fit(agents: &[&AgentFrame], mut room: u16) -> Vec<Column> {
    let mut columns: Vec<_> = SPECS
        .iter()
        .enumerate()
        .filter_map(|(nth, s)| Some((nth, Column::new(s, agents)?)))
        .collect();
    columns.sort_by_key(|(_, column)| column.spec.rank);
    let mut trends = 0;
    columns.retain(|(_, column)| {
        // Lesser columns must not squeeze every sparkline to its minimum.
        let reserve = if column.spec.rank > 5 { 5 * trends } else { 0 };
        let fits = room >= column.width() + SPACING + reserve;
        if fits {
            room -= column.width() + SPACING;
            trends += u16::from(column.spec.content == Content::Trend);
        }
        fits
    });
    columns.sort_by_key(|&(nth, _)| nth);
    let extra = (room / trends.max(1)).min(MAX_PICTURE - MIN_PICTURE);
    let widen = |(_, column): (usize, Column)| match column.spec.content {
        Content::Trend => Column { picture_width: column.picture_width + extra, ..column },
        _ => column,
    };
    columns.into_iter().map(widen).collect()
}
