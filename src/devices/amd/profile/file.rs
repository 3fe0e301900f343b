//! Reads a profiler's counter file. rocprofv3 writes a row for each counter of each dispatch, and
//! rocprof-compute a row for each dispatch with a column for each counter.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::sheet::{Row, Sheet, same_name};
use crate::model::display::printable;
use crate::model::{InputContext, InputError};

const BLOCKS: [&str; 12] =
    ["SQ", "SQC", "GRBM", "TCC", "TCA", "TCP", "TA", "TD", "SPI", "CPC", "CPF", "GL2C"];
const REDUCTIONS: [&str; 4] = ["_sum", "_avr", "_min", "_max"];

#[derive(Debug, Default)]
pub struct Profile {
    pub counters: BTreeSet<String>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Debug, Default)]
pub struct Dispatch {
    pub id: String,
    pub kernel: String,
    pub agent: String,
    pub seconds: Option<f64>,
    pub counts: HashMap<String, Count>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Count {
    pub total: Option<f64>,
    /// From columns such as `TCC_HIT[3]`, in order.
    pub channels: Vec<(usize, f64)>,
}

/// A counter, or one channel of it.
struct CounterName {
    name: String,
    channel: Option<usize>,
}

/// The columns that describe a dispatch. A file may lack any of them.
struct DispatchColumns {
    id: Option<usize>,
    kernel: Option<usize>,
    agent: Option<usize>,
    process: Option<usize>,
    start: Option<usize>,
    end: Option<usize>,
}

impl Profile {
    /// `derived` names the counters that can have a column although they belong to no block.
    pub fn read(path: &Path, derived: &[&str]) -> Result<Self, InputError> {
        let sheet = Sheet::open(path, |name| is_known_column(name) || derived.contains(&name))?;
        Self::from_sheet(&sheet, derived).at(path.display())
    }

    fn from_sheet(sheet: &Sheet, derived: &[&str]) -> Result<Self, InputError> {
        let columns = DispatchColumns::of(sheet);
        let name_column = sheet.column(&["Counter_Name"]);
        let name_and_value = name_column.zip(sheet.column(&["Counter_Value"]));
        if name_column.is_some() && (name_and_value.is_none() || columns.id.is_none()) {
            return Err("a file with Counter_Name also needs Counter_Value and Dispatch_Id".into());
        }
        let counter_columns = sheet.columns.iter().enumerate().filter_map(|(column, name)| {
            let as_derived = || derived.contains(&name.as_str()).then(|| CounterName::whole(name));
            Some((column, CounterName::parse(name).or_else(as_derived)?))
        });
        let counter_columns: Vec<_> = counter_columns.collect();

        let mut profile = Self::default();
        let mut indices = HashMap::new();
        for row in sheet.rows() {
            let row = row?;
            let mut index = profile.dispatches.len();
            if name_and_value.is_some() {
                let key =
                    [columns.process, columns.agent, columns.id].map(|at| row.text(at).to_owned());
                index = *indices.entry(key).or_insert(index);
            }
            if index == profile.dispatches.len() {
                profile.dispatches.push(columns.dispatch(&row));
            }
            let mut add = |counter: &CounterName, column| match row.count(column)? {
                Some(count) => profile.add(index, counter, count).map_err(|error| row.error(error)),
                None => Ok(()),
            };
            if let Some((name, value)) = name_and_value {
                let name = row.text(Some(name));
                let counter = CounterName::parse(name).unwrap_or_else(|| CounterName::whole(name));
                add(&counter, value)?;
            }
            for (column, counter) in &counter_columns {
                add(counter, *column)?;
            }
        }
        if profile.counters.is_empty() {
            return Err("it holds no counter values".into());
        }
        Ok(profile)
    }

    fn add(&mut self, index: usize, counter: &CounterName, value: f64) -> Result<(), InputError> {
        let name = &counter.name;
        let counts = &mut self.dispatches[index].counts;
        let count = counts.entry(name.clone()).or_default();
        match counter.channel {
            Some(channel) => {
                let at = count.channels.partition_point(|&(other, _)| other < channel);
                count.channels.insert(at, (channel, value));
            }
            None if count.total.is_some_and(|total| total != value) => {
                return Err(format!("this dispatch already has another value of {name}").into());
            }
            None => count.total = Some(value),
        }
        if !self.counters.contains(name) {
            self.counters.insert(name.clone());
        }
        // `TCC_HIT_sum` also gives the total of `TCC_HIT`.
        match name.strip_suffix("_sum") {
            Some(raw) if counts.get(raw).is_none_or(|count| count.total.is_none()) => {
                self.add(index, &CounterName::whole(raw), value)
            }
            _ => Ok(()),
        }
    }
}

impl DispatchColumns {
    fn of(sheet: &Sheet) -> Self {
        Self {
            id: sheet.column(&["Dispatch_Id", "Index", "Correlation_Id"]),
            kernel: sheet.column(&["Kernel_Name"]),
            agent: sheet.column(&["Agent_Id", "GPU_ID"]),
            process: sheet.column(&["Process_Id"]),
            start: sheet.column(&["Start_Timestamp", "BeginNs"]),
            end: sheet.column(&["End_Timestamp", "EndNs"]),
        }
    }

    fn dispatch(&self, row: &Row) -> Dispatch {
        let text = |column| printable(row.text(column)).into_owned();
        // A time that a spreadsheet has put in exponent form has lost the digits that matter.
        let is_exact = |&column: &usize| !row.text(Some(column)).contains(['e', 'E']);
        let time = |column: Option<usize>| row.count(column.filter(is_exact)?).ok().flatten();
        let seconds = time(self.start).zip(time(self.end)).map(|(start, end)| (end - start) / 1e9);
        Dispatch {
            id: text(self.id),
            kernel: text(self.kernel),
            agent: text(self.agent),
            seconds: seconds.filter(|&seconds| seconds > 0.0),
            counts: HashMap::new(),
        }
    }
}

impl CounterName {
    fn whole(name: &str) -> Self {
        Self { name: printable(name).into(), channel: None }
    }

    /// Reads a name such as `tcc_hit[3]` and restores AMD's letter case. `None` if it is of no block.
    fn parse(text: &str) -> Option<Self> {
        let (name, channel) = match text.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((name, channel)) => (name, Some(channel.parse::<u16>().ok()?.into())),
            None => (text, None),
        };
        let mut name = name.to_ascii_uppercase();
        let (block, _) = name.split_once('_')?;
        if !BLOCKS.contains(&block) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return None;
        }
        if let Some(suffix) = REDUCTIONS.iter().find(|&r| name.to_lowercase().ends_with(r)) {
            name.replace_range(name.len() - suffix.len().., suffix);
        }
        Some(Self { name, channel })
    }
}

fn is_known_column(column: &str) -> bool {
    same_name(column, "Counter_Name") || CounterName::parse(column).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn profile(text: &str) -> Result<Profile, InputError> {
        Profile::from_sheet(&Sheet::new(text.into(), is_known_column)?, &["FETCH_SIZE"])
    }

    #[test]
    fn rocprofv3s_rows_are_gathered_by_dispatch() {
        let text = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n\
                    1,\"f(a, b)\",SQ_WAVES,1.6e1\n2,g,SQ_WAVES,7\n1,\"f(a, b)\",TCC_HIT_sum,5\n";
        let [first, second] = &profile(text).unwrap().dispatches[..] else { panic!() };
        assert_eq!((first.kernel.as_str(), second.counts.len()), ("f(a, b)", 1));
        let totals = ["SQ_WAVES", "TCC_HIT"].map(|name| first.counts[name].total);
        assert_eq!(totals, [Some(16.0), Some(5.0)]);
    }

    #[test]
    fn a_spreadsheets_copy_reads_the_same() {
        let text =
            "Run 7;;\n\n tcc_hit[1] ;tcc_hit[0];Sq_Waves;FETCH_SIZE\n;;;\n2,5;1;;8\nTotal;1;1;1\n";
        let counts = &profile(text).unwrap().dispatches[0].counts;
        assert_eq!(counts["TCC_HIT"], Count { total: None, channels: vec![(0, 1.0), (1, 2.5)] });
        assert!(!counts.contains_key("SQ_WAVES") && counts["FETCH_SIZE"].total == Some(8.0));
    }

    #[test]
    fn what_is_ambiguous_or_cut_short_is_refused_by_line() {
        let error = |text| profile(text).unwrap_err().to_string();
        assert!(error("x;SQ_WAVES\n1;16,384").starts_with("line 2: SQ_WAVES is '16,384'"));
        assert!(profile("x;SQ_WAVES\n1;16.384").is_err());
        assert!(error("title\nx,SQ_WAVES\n1,2\n3").starts_with("line 4: 1 cells"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_finite_counts_or_an_error(
            text in r#"(SQ_WAVES|TCC_HIT\[[0-9]{1,6}\]|TA_X_sum|Counter_Name|Counter_Value|Index|inf|[-0-9e.é"]{1,3}|[,;\n]){0,24}"#,
        ) {
            for dispatch in profile(&text).iter().flat_map(|profile| &profile.dispatches) {
                prop_assert!(dispatch.counts.values().flat_map(|count| count.total).all(|n| n.is_finite() && n >= 0.0));
            }
        }
    }
}
