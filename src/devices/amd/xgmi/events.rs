//! The events of both groups, and the metrics made from them.

use strum::IntoStaticStr;

use crate::model::formula::{Expression, parse};
use crate::model::portable::XGMI_TX;
use crate::model::{Dimension, Metric, Unit};
use crate::sampler::counters::{CounterSet, CounterSetBuilder, derived_metric, portable_metric};

/// Both groups draw on one pool of fabric counters, shared with every other process.
const SLOTS: usize = 4;
pub const BYTES_PER_BEAT: u32 = 32;

/// Numbered as in both libraries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
pub enum Group {
    #[strum(serialize = "XGMI")]
    Xgmi = 0,
    #[strum(serialize = "XGMI_DATA_OUT")]
    DataOut = 10,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LinkEvent {
    pub name: &'static str,
    /// Its number in both libraries.
    pub id: u32,
    /// Its file under the PMU's `events`.
    pub kernel_name: &'static str,
}

const fn event(id: u32, name: &'static str, kernel_name: &'static str) -> LinkEvent {
    LinkEvent { name, id, kernel_name }
}

pub static EVENTS: [LinkEvent; 14] = [
    event(0, "XGMI_0_NOP_TX", "cake0_pcsout_txmeta"),
    event(1, "XGMI_0_REQUEST_TX", "cake0_ftiinstat_reqalloc"),
    event(2, "XGMI_0_RESPONSE_TX", "cake0_ftiinstat_rspalloc"),
    event(3, "XGMI_0_BEATS_TX", "cake0_pcsout_txdata"),
    event(4, "XGMI_1_NOP_TX", "cake1_pcsout_txmeta"),
    event(5, "XGMI_1_REQUEST_TX", "cake1_ftiinstat_reqalloc"),
    event(6, "XGMI_1_RESPONSE_TX", "cake1_ftiinstat_rspalloc"),
    event(7, "XGMI_1_BEATS_TX", "cake1_pcsout_txdata"),
    event(10, "XGMI_DATA_OUT_0", "xgmi_link0_data_outbound"),
    event(11, "XGMI_DATA_OUT_1", "xgmi_link1_data_outbound"),
    event(12, "XGMI_DATA_OUT_2", "xgmi_link2_data_outbound"),
    event(13, "XGMI_DATA_OUT_3", "xgmi_link3_data_outbound"),
    event(14, "XGMI_DATA_OUT_4", "xgmi_link4_data_outbound"),
    event(15, "XGMI_DATA_OUT_5", "xgmi_link5_data_outbound"),
];

impl LinkEvent {
    pub fn group(&self) -> Group {
        if self.id < Group::DataOut as u32 { Group::Xgmi } else { Group::DataOut }
    }

    pub fn link(&self) -> usize {
        match self.group() {
            Group::Xgmi => self.id as usize / 4,
            Group::DataOut => (self.id - Group::DataOut as u32) as usize,
        }
    }

    pub fn counts_beats(&self) -> bool {
        self.group() == Group::DataOut || self.id % 4 == 3
    }

    pub fn exists_on(&self, arch: &str) -> bool {
        match arch {
            "gfx906" => self.link() < 2,
            "gfx908" => self.group() == Group::DataOut,
            _ => false,
        }
    }

    fn description(&self) -> String {
        let what = match self.id % 4 {
            _ if self.counts_beats() => "32-byte data beats",
            0 => "No-ops",
            1 => "Requests",
            _ => "Responses",
        };
        format!("{what} sent {}.", self.destination())
    }

    fn destination(&self) -> String {
        match self.group() {
            Group::Xgmi => format!("to neighbour {}", self.link()),
            Group::DataOut => format!("on link {}", self.link()),
        }
    }
}

/// `events` as counters, each beat count again in bytes, and `xgmi.tx` over all links.
pub fn counter_set(events: &[&LinkEvent]) -> CounterSet {
    let mut builder = CounterSetBuilder::new(None);
    for event in events {
        let origin = builder.slot_in("XGMI", SLOTS);
        let block = event.group().into();
        builder.counter(Metric::new(
            event.name,
            Unit::PerSecond,
            block,
            &event.description(),
            origin,
        ));
    }

    // The total is from the second group, except on Vega 20 under old kernels, which lack it.
    let total_group = events.last().map(|event| event.group());
    let mut links = Vec::new();
    let mut names = Vec::new();
    for event in events.iter().filter(|event| event.counts_beats()) {
        let formula = format!("{BYTES_PER_BEAT} * {}", event.name);
        let expression = parse(&formula).expect("a product of a number and a name");
        if Some(event.group()) == total_group {
            links.push((event.link(), expression.clone()));
            names.push(event.name);
        }
        let kind = if event.group() == Group::Xgmi { "neighbour" } else { "link" };
        let name = format!("xgmi.{kind}{}.tx", event.link());
        let block = event.group().into();
        let description = format!("Data sent {}.", event.destination());
        let metric = derived_metric(&name, Unit::BytesPerSecond, block, &description, &formula);
        builder.derive(Metric { companion_of: Some(event.name.into()), ..metric }, expression);
    }
    let formula = format!("{BYTES_PER_BEAT} * ({})", names.join(" + "));
    let total = portable_metric(XGMI_TX, Some("Data sent over XGMI, by link."), &formula);
    builder.derive(Metric { default: true, ..total }, Expression::stack(Dimension::Link, links));
    builder.build()
}
