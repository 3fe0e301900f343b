//! The dispatches in a counter file: rocprofv3's, with a row for each counter, or rocprof-compute's,
//! with a column for each.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::sheet::{Row, Sheet, same_name};
use crate::model::display::printable;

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

impl Profile {
    /// `derived` names the counters that can have a column although they belong to no block.
    pub fn read(path: &Path, derived: &[&str]) -> Result<Self, String> {
        let sheet =
            Sheet::open(path, |column| is_known_column(column) || derived.contains(&column))?;
        Self::from_sheet(&sheet, derived).map_err(|cause| format!("{}: {cause}", path.display()))
    }

    fn from_sheet(sheet: &Sheet, derived: &[&str]) -> Result<Self, String> {
        let [id, kernel, agent, process, start, end, name, value] = [
            &["Dispatch_Id", "Index", "Correlation_Id"][..],
            &["Kernel_Name"],
            &["Agent_Id", "GPU_ID"],
            &["Process_Id"],
            &["Start_Timestamp", "BeginNs"],
            &["End_Timestamp", "EndNs"],
            &["Counter_Name"],
            &["Counter_Value"],
        ]
        .map(|names| sheet.column(names));
        if name.is_some() && value.and(id).is_none() {
            return Err("a file with Counter_Name also needs Counter_Value and Dispatch_Id".into());
        }
        let dispatch = |row: &Row| {
            let [id, kernel, agent] =
                [id, kernel, agent].map(|at| printable(row.text(at)).into_owned());
            // A time that a spreadsheet has put in exponent form has lost the digits that matter.
            let is_whole = |&column: &usize| !row.text(Some(column)).contains(['e', 'E']);
            let time = |column: Option<usize>| row.count(column.filter(is_whole)?).ok().flatten();
            let seconds = time(end).zip(time(start)).map(|(end, start)| (end - start) / 1e9);
            Dispatch {
                id,
                kernel,
                agent,
                seconds: seconds.filter(|&s| s > 0.0),
                counts: HashMap::new(),
            }
        };
        let wide: Vec<_> = sheet
            .columns
            .iter()
            .enumerate()
            .filter_map(|(at, c)| {
                Some((
                    at,
                    counter_in(c).or_else(|| derived.contains(&&**c).then(|| (c.clone(), None)))?,
                ))
            })
            .collect();

        let (mut profile, mut places) = (Self::default(), HashMap::new());
        for row in sheet.rows() {
            let row = row?;
            let key = [process, agent, id].map(|at| row.text(at).to_owned());
            let next = profile.dispatches.len();
            let place = if name.is_some() { *places.entry(key).or_insert(next) } else { next };
            profile.dispatches.extend((place == next).then(|| dispatch(&row)));
            if let Some(value) = value.filter(|_| name.is_some()) {
                let text = row.text(name);
                let counter =
                    counter_in(text).unwrap_or_else(|| (printable(text).into_owned(), None));
                profile
                    .add(place, &counter, row.count(value)?)
                    .map_err(|cause| row.error(&cause))?;
            }
            for (column, counter) in &wide {
                profile
                    .add(place, counter, row.count(*column)?)
                    .map_err(|cause| row.error(&cause))?;
            }
        }
        if profile.counters.is_empty() {
            Err("it holds no counter values".into())
        } else {
            Ok(profile)
        }
    }

    fn add(
        &mut self,
        dispatch: usize,
        (name, channel): &(String, Option<usize>),
        count: Option<f64>,
    ) -> Result<(), String> {
        let Some(count) = count else { return Ok(()) };
        let counts = &mut self.dispatches[dispatch].counts;
        let own = counts.entry(name.clone()).or_default();
        match channel {
            Some(channel) => {
                let at = own.channels.partition_point(|(other, _)| other < channel);
                own.channels.insert(at, (*channel, count));
            }
            None if own.total.is_some_and(|total| total != count) => {
                return Err(format!("this dispatch already has another value of {name}"));
            }
            None => own.total = Some(count),
        }
        if !self.counters.contains(name) {
            self.counters.insert(name.clone());
        }
        match name.strip_suffix("_sum") {
            Some(raw) if counts.get(raw).is_none_or(|own| own.total.is_none()) => {
                self.add(dispatch, &(raw.into(), None), Some(count))
            }
            _ => Ok(()),
        }
    }
}

fn is_known_column(column: &str) -> bool {
    same_name(column, "Counter_Name") || counter_in(column).is_some()
}

/// Reads `TCC_HIT[3]` as a counter and a channel, and restores AMD's letter case.
fn counter_in(text: &str) -> Option<(String, Option<usize>)> {
    let (name, channel) = match text.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
        Some((name, channel)) => (name, Some(channel.parse::<u16>().ok()?.into())),
        None => (text, None),
    };
    let mut name = Some(name.to_ascii_uppercase())
        .filter(|n| n.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))?;
    name.split_once('_').filter(|(block, _)| BLOCKS.contains(block))?;
    if let Some(reduction) =
        REDUCTIONS.iter().find(|reduction| name.to_lowercase().ends_with(**reduction))
    {
        name.replace_range(name.len() - reduction.len().., reduction);
    }
    Some((name, channel))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn profile(text: &str) -> Result<Profile, String> {
        Profile::from_sheet(
            &Sheet::new(text.into(), is_known_column).ok_or("no header")?,
            &["FETCH_SIZE"],
        )
    }

    #[test]
    fn rocprofv3s_rows_are_gathered_by_dispatch() {
        let text = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n\
                    1,\"f(a, b)\",SQ_WAVES,1.6e1\n2,g,SQ_WAVES,7\n1,\"f(a, b)\",TCC_HIT_sum,5\n";
        let [first, second] = &profile(text).unwrap().dispatches[..] else { panic!() };
        assert_eq!((first.kernel.as_str(), second.counts.len()), ("f(a, b)", 1));
        assert_eq!(
            ["SQ_WAVES", "TCC_HIT"].map(|name| first.counts[name].total),
            [Some(16.0), Some(5.0)]
        );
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
        assert!(
            profile("x;SQ_WAVES\n1;16,384")
                .unwrap_err()
                .starts_with("line 2: SQ_WAVES is '16,384'")
        );
        assert!(profile("x;SQ_WAVES\n1;16.384").is_err());
        assert!(profile("title\nx,SQ_WAVES\n1,2\n3").unwrap_err().starts_with("line 4: 1 cells"));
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
