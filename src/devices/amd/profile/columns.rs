//! What each column of a profiler's file holds.

use super::sheet::{Header, same_name};
use crate::model::display::printable;

pub const BLOCKS: [&str; 12] =
    ["SQ", "SQC", "GRBM", "TCC", "TCA", "TCP", "TA", "TD", "SPI", "CPC", "CPF", "GL2C"];
const REDUCTIONS: [&str; 4] = ["_sum", "_avr", "_min", "_max"];
/// Any of these marks the header, as a counter's name does.
const HEADER_MARKS: [&str; 4] = ["Counter_Name", "Kernel_Name", "Dispatch_Id", "GPU_ID"];
/// The columns that describe a dispatch, in any version of rocprof or rocprof-compute.
const DESCRIPTIONS: &str = "\
    Index Unnamed Guid Kind Node Dispatch_Id Correlation_Id Kernel_Id Kernel_Name Agent_Id GPU_ID \
    XCC_Index Queue_Id Queue_Index Stream_Id Process_Id Thread_Id pid tid Grid_Size grd \
    Workgroup_Size wgr LDS_Block_Size LDS_Per_Workgroup Group_Segment_Size lds Scratch_Size \
    Scratch_Per_Workitem Private_Segment_Size scr VGPR_Count Arch_VGPR vgpr Accum_VGPR_Count \
    Accum_VGPR SGPR_Count sgpr Wave_Size fbar sig obj Start_Timestamp End_Timestamp DispatchNs \
    BeginNs EndNs CompleteNs DurationNs";

/// A counter, or one channel of it.
pub struct CounterName {
    pub name: String,
    pub channel: Option<usize>,
}

/// A file may lack any of them.
pub struct Columns {
    pub id: Option<usize>,
    pub kernel: Option<usize>,
    pub agent: Option<usize>,
    pub process: Option<usize>,
    /// rocprof-compute runs the job once for each pass, and joins their rows.
    pub pass: Option<usize>,
    pub start: Option<usize>,
    pub end: Option<usize>,
    pub counter_name: Option<usize>,
    pub counter_value: Option<usize>,
    pub counters: Vec<(usize, CounterName)>,
    /// Those that are neither known counters nor descriptions, such as `VALUBusy`.
    pub others: Vec<usize>,
}

impl Columns {
    /// `derived` names the counters that are known although they belong to no block.
    pub fn of(header: &Header, derived: &[&str]) -> Self {
        let counter_name = header.column(&["Counter_Name"]);
        let mut counters = Vec::new();
        let mut others = Vec::new();
        for (column, name) in header.columns.iter().enumerate() {
            if let Some(counter) = CounterName::parse(name) {
                counters.push((column, counter));
            } else if derived.contains(&name.as_str()) {
                counters.push((column, CounterName::whole(name)));
            } else if counter_name.is_none() && !name.is_empty() && !is_description(name) {
                others.push(column);
            }
        }
        Self {
            id: header.column(&["Dispatch_Id", "Index", "Correlation_Id"]),
            kernel: header.column(&["Kernel_Name"]),
            agent: header.column(&["Agent_Id", "GPU_ID"]),
            process: header.column(&["Process_Id"]),
            pass: header.column(&["Guid"]),
            start: header.column(&["Start_Timestamp", "BeginNs"]),
            end: header.column(&["End_Timestamp", "EndNs"]),
            counter_name,
            counter_value: header.column(&["Counter_Value"]),
            counters,
            others,
        }
    }
}

impl CounterName {
    pub fn whole(name: &str) -> Self {
        Self { name: printable(name).into(), channel: None }
    }

    /// Reads a name such as `tcc_hit[3]` and restores AMD's letter case. `None` if it is of no block.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, channel) = match text.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((name, channel)) => (name, Some(channel.parse::<u16>().ok()?.into())),
            None => (text, None),
        };
        let mut name = name.to_ascii_uppercase();
        if !BLOCKS.contains(&block_of(&name)?)
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return None;
        }
        if let Some(suffix) = REDUCTIONS.iter().find(|&r| name.to_lowercase().ends_with(r)) {
            name.replace_range(name.len() - suffix.len().., suffix);
        }
        Some(Self { name, channel })
    }
}

/// `TCC` for `TCC_HIT`.
pub fn block_of(counter: &str) -> Option<&str> {
    counter.split_once('_').map(|(block, _)| block)
}

pub fn marks_header(column: &str) -> bool {
    HEADER_MARKS.iter().any(|mark| same_name(column, mark)) || CounterName::parse(column).is_some()
}

/// rocprof-compute repeats descriptions for each pass, as in `obj_2`, and sizes may have an axis.
fn is_description(column: &str) -> bool {
    let name = column.trim_end_matches(|c: char| c.is_ascii_digit());
    let name = ["_X", "_Y", "_Z"].iter().find_map(|axis| name.strip_suffix(axis)).unwrap_or(name);
    DESCRIPTIONS.split(' ').any(|description| same_name(name, description))
}
