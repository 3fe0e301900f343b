//! Reads a profiler's counter file of any size in a fixed amount of memory.
//!
//! The rows of a dispatch may be anywhere in the file, and its values depend on what the whole
//! file names. So the rows are sorted by dispatch, checked, and sorted back into the order in which
//! the dispatches first appear. Every fault is found before the first dispatch is given out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::columns::{BLOCKS, marks_header};
use super::counters::Counters;
use super::dispatch::{ChannelCounts, Dispatch};
use super::limits::{MAX_AGENTS, check_name, too_many};
use super::part::Part;
use super::rows::{KeyedPart, RowReader};
use super::sheet::{Sheet, error_at};
use super::sorter::{Record, Sorted, Sorter, decode, encode};
use crate::model::display::pluralize;
use crate::model::{Error, GapKind, InputContext, InputError};

pub struct Profile {
    pub counters: Counters,
    /// What could not be read, for the user.
    pub notes: Vec<String>,
    /// By agent. A missing row or column shows only against the other counters and dispatches.
    channels: BTreeMap<String, ChannelCounts>,
    /// Grouped by the first line of their dispatch.
    parts: Sorted,
    /// The first part of the next dispatch, once it has been read.
    next: Option<Part>,
    dispatch: Dispatch,
}

impl Profile {
    /// `derived` names the counters that are known although they belong to no block.
    pub fn read(path: &Path, derived: &[&str]) -> Result<Self, Error> {
        let mut sheet =
            Sheet::open(path, "any counter", |name| marks_header(name) || derived.contains(&name))?;
        let mut rows = RowReader::new(&sheet.header, derived).at(path.display())?;
        let by_dispatch = sort_by_dispatch(&mut sheet, &mut rows, path)?;
        let counters = rows.counters().at(path.display())?;
        let (parts, summary) = check_and_restore_order(by_dispatch, &counters, path)?;

        let mut notes = rows.notes;
        if !summary.has_values {
            let error = InputError::from("it holds no counter values");
            return Err(notes.iter().fold(error, InputError::with_note).at(path.display()).into());
        }
        if let Some((_, reason)) = summary.first_bad_time {
            let count = pluralize(summary.bad_times, "dispatch has", "dispatches have");
            notes.push(format!("{count} no duration: {reason}"));
        }
        let dispatch = Dispatch::new(&counters);
        Ok(Self { counters, notes, channels: summary.channels, parts, next: None, dispatch })
    }

    pub fn agents(&self) -> BTreeSet<&str> {
        self.channels.keys().map(String::as_str).collect()
    }

    /// Counters that are given by channel, and have fewer than `channels`, then lack the rest.
    pub fn expect_l2_channels(&mut self, channels: usize) {
        let l2 = BLOCKS.iter().position(|&block| block == "TCC").expect("it is listed");
        for counts in self.channels.values_mut() {
            counts[l2] = counts[l2].max(channels);
        }
    }

    /// In the order of their first rows.
    pub fn next_dispatch(&mut self) -> Result<Option<&Dispatch>, Error> {
        if self.next.is_none() {
            self.next = self.parts.next_record()?.map(|first| decode(first.bytes)).transpose()?;
        }
        let Some(first) = self.next.take() else { return Ok(None) };
        let group = first.head.line.to_be_bytes();
        self.dispatch.start(first, &self.counters)?;
        while let Some(record) = self.parts.next_record()? {
            let part = decode(record.bytes)?;
            if record.group != group {
                self.next = Some(part);
                break;
            }
            self.dispatch.extend(&part, &self.counters)?;
        }
        self.dispatch.expect_channels(&self.channels[&self.dispatch.head.agent], &self.counters);
        Ok(Some(&self.dispatch))
    }
}

fn sort_by_dispatch(sheet: &mut Sheet, rows: &mut RowReader, path: &Path) -> Result<Sorted, Error> {
    let mut sorter = Sorter::new();
    let mut add = |(key, part): KeyedPart| {
        sorter.add(Record { group: &key, bytes: &encode(&part) }, part.head.line)
    };
    while let Some(row) = sheet.next_row().at(path.display())? {
        rows.add(&row).at(path.display())?.map(&mut add).transpose()?;
    }
    rows.last_part().map(add).transpose()?;
    sorter.finish()
}

fn check_and_restore_order(
    mut by_dispatch: Sorted,
    counters: &Counters,
    path: &Path,
) -> Result<(Sorted, Summary), Error> {
    let mut sorter = Sorter::new();
    let mut summary = Summary::default();
    let mut dispatch = Dispatch::new(counters);
    let mut key = Vec::new();
    while let Some(Record { group, bytes }) = by_dispatch.next_record()? {
        let part: Part = decode(bytes)?;
        let line = part.head.line;
        if group == key {
            dispatch.extend(&part, counters).at(path.display())?;
        } else {
            if !key.is_empty() {
                summary.add(&dispatch, counters).at(path.display())?;
            }
            group.clone_into(&mut key);
            dispatch.start(part, counters).at(path.display())?;
        }
        sorter.add(Record { group: &dispatch.head.line.to_be_bytes(), bytes }, line)?;
    }
    if !key.is_empty() {
        summary.add(&dispatch, counters).at(path.display())?;
    }
    Ok((sorter.finish()?, summary))
}

/// What must be known of all dispatches before any is given out.
#[derive(Default)]
struct Summary {
    has_values: bool,
    channels: BTreeMap<String, ChannelCounts>,
    bad_times: usize,
    /// Its line, and the reason.
    first_bad_time: Option<(u64, String)>,
}

impl Summary {
    fn add(&mut self, dispatch: &Dispatch, counters: &Counters) -> Result<(), InputError> {
        let head = &dispatch.head;
        self.has_values = self.has_values || dispatch.has_values();
        check_name(&head.agent).map_err(|problem| error_at(head.line, problem))?;
        dispatch.note_channels(self.channels.entry(head.agent.clone()).or_default(), counters);
        if self.channels.len() > MAX_AGENTS {
            return Err(too_many(MAX_AGENTS, "agents").into());
        }
        if let Some(Err(gap)) = &head.seconds
            && gap.kind == GapKind::Error
        {
            self.bad_times += 1;
            if self.first_bad_time.as_ref().is_none_or(|(line, _)| head.line < *line) {
                self.first_bad_time = Some((head.line, gap.reason().into_owned()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::super::dispatch::Count;
    use super::*;
    use crate::model::Gap;

    #[derive(Debug)]
    struct Read {
        counts: HashMap<String, Count>,
        kernel: String,
        seconds: Option<Result<f64, Gap>>,
    }

    /// An error is given without the name of the file.
    fn dispatches(text: &str) -> Result<Vec<Read>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut profile = Profile::read(file.path(), &["FETCH_SIZE"])
            .map_err(|error| error.to_string().split_once(": ").unwrap().1.to_owned())?;
        let names = Vec::from_iter(profile.counters.list.iter().map(|it| it.name.clone()));
        let mut all = Vec::new();
        while let Some(dispatch) = profile.next_dispatch().unwrap() {
            let count =
                |(at, name): (_, &String)| Some((name.clone(), dispatch.count(at)?.clone()));
            all.push(Read {
                counts: names.iter().enumerate().filter_map(count).collect(),
                kernel: dispatch.head.kernel.clone(),
                seconds: dispatch.head.seconds.clone(),
            });
        }
        Ok(all)
    }

    #[test]
    fn rocprofv3s_rows_are_gathered_by_dispatch() {
        let text = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n\
                    1,\"f(a, b)\",SQ_WAVES,1.6e1\n2,g,SQ_WAVES,7\n1,\"f(a, b)\",TCC_HIT_sum,5\n";
        let [first, second] = &dispatches(text).unwrap()[..] else { panic!() };
        assert_eq!((first.kernel.as_str(), second.counts.len()), ("f(a, b)", 1));
        let totals = ["SQ_WAVES", "TCC_HIT"].map(|name| first.counts[name].total);
        assert_eq!(totals, [Some(16.0), Some(5.0)]);
    }

    #[test]
    fn a_spreadsheets_copy_reads_the_same() {
        let text =
            "Run 7;;\n\n tcc_hit[1] ;tcc_hit[0];Sq_Waves;FETCH_SIZE\n;;;\n2,5;1;;8\nTotal;1;1;1\n";
        let counts = &dispatches(text).unwrap()[0].counts;
        assert_eq!(counts["TCC_HIT"].channels, [(0, 1.0), (1, 2.5)]);
        assert!(!counts["SQ_WAVES"].has_value() && counts["FETCH_SIZE"].total == Some(8.0));
    }

    #[test]
    fn what_is_ambiguous_or_cut_short_is_refused_by_line() {
        let error = |text| dispatches(text).unwrap_err();
        assert!(error("x;SQ_WAVES\n1;16,384").starts_with("line 2: SQ_WAVES is '16,384'"));
        assert!(dispatches("x;SQ_WAVES\n1;16.384").is_err());
        assert!(error("title\nx,SQ_WAVES\n1,2\n3").starts_with("line 4: 1 cells"));
    }

    #[test]
    fn a_repeated_channel_counts_once() {
        let twice = |second: u32| dispatches(&format!("TCC_HIT[0],TCC_HIT[0]\n5,{second}\n"));
        assert_eq!(twice(5).unwrap()[0].counts["TCC_HIT"].channel_sum(), 5.0);
        assert!(twice(6).unwrap_err().contains("another value of TCC_HIT"));
    }

    #[test]
    fn the_passes_of_a_dispatch_are_joined() {
        let text = "GUID,Dispatch_ID,Counter_Name,Counter_Value\n\
                    a,0,GRBM_COUNT,90\nb,0,GRBM_COUNT,95\nb,0,SQ_WAVES,4\n";
        let [only] = &dispatches(text).unwrap()[..] else { panic!() };
        assert_eq!(
            ["GRBM_COUNT", "SQ_WAVES"].map(|name| only.counts[name].total),
            [Some(90.0), Some(4.0)]
        );
    }

    #[test]
    fn a_duration_keeps_its_nanoseconds() {
        let text = "SQ_WAVES,BeginNs,EndNs\n1,1798000000000000001,1798000000000001002\n";
        assert_eq!(dispatches(text).unwrap()[0].seconds, Some(Ok(1.001e-6)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_finite_counts_or_an_error(
            text in r#"(SQ_WAVES|TCC_HIT\[[0-9]{1,6}\]|TA_X_sum|Counter_Name|Counter_Value|Index|BeginNs|EndNs|inf|[-0-9e.é"]{1,3}|[,;\n]){0,24}"#,
        ) {
            for dispatch in dispatches(&text).iter().flatten() {
                prop_assert!(dispatch.counts.values().flat_map(|count| count.total).all(|n| n.is_finite() && n >= 0.0));
            }
        }
    }
}
