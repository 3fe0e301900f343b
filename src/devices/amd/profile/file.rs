//! Reads a profiler's counter file. rocprofv3 writes a row for each counter of each dispatch.
//! rocprof writes a row for each dispatch with a column for each counter, and rocprof-compute either.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::columns::{Columns, CounterName, block_of, marks_header};
use super::sheet::{Row, Sheet};
use crate::model::display::{pluralize, printable};
use crate::model::{Gap, GapKind, InputContext, InputError};

#[derive(Debug, Default)]
pub struct Profile {
    pub counters: BTreeSet<String>,
    pub dispatches: Vec<Dispatch>,
    /// What could not be read, for the user.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Dispatch {
    pub id: String,
    pub kernel: String,
    pub agent: String,
    /// `None` if the file has no times.
    pub seconds: Option<Result<f64, Gap>>,
    /// Every counter that the file names for it, even with an empty cell.
    pub counts: HashMap<String, Count>,
    first_pass: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct Count {
    pub total: Option<f64>,
    /// From columns such as `TCC_HIT[3]`, in order.
    pub channels: Vec<(usize, f64)>,
    /// How many channels there should be: the most that the file names for this block and agent.
    pub channel_count: usize,
}

impl Profile {
    /// `derived` names the counters that are known although they belong to no block.
    pub fn read(path: &Path, derived: &[&str]) -> Result<Self, InputError> {
        let sheet =
            Sheet::open(path, "any counter", |name| marks_header(name) || derived.contains(&name))?;
        Self::from_sheet(&sheet, derived).at(path.display())
    }

    fn from_sheet(sheet: &Sheet, derived: &[&str]) -> Result<Self, InputError> {
        let mut columns = Columns::of(sheet, derived);
        let name_and_value = columns.counter_name.zip(columns.counter_value);
        if columns.counter_name.is_some() && (name_and_value.is_none() || columns.id.is_none()) {
            return Err("a file with Counter_Name also needs Counter_Value and Dispatch_Id".into());
        }
        let mut profile = Self::default();
        profile.accept_numeric_columns(sheet, &mut columns)?;

        let mut indices = HashMap::new();
        for row in sheet.rows() {
            let row = row?;
            let mut index = profile.dispatches.len();
            if name_and_value.is_some() {
                let key = [columns.process, columns.agent, columns.id];
                index = *indices.entry(key.map(|at| row.text(at).to_owned())).or_insert(index);
            }
            if index == profile.dispatches.len() {
                profile.dispatches.push(Dispatch::new(&row, &columns));
            }
            // A later pass may count a counter again. The first value stands.
            let may_repeat = row.text(columns.pass) != profile.dispatches[index].first_pass;
            let mut add = |counter: &CounterName, column| {
                if profile.add(index, counter, row.count(column)?) || may_repeat {
                    return Ok(());
                }
                Err(row
                    .error(format!("this dispatch already has another value of {}", counter.name)))
            };
            if let Some((name, value)) = name_and_value {
                let name = row.text(Some(name));
                if name.is_empty() {
                    return Err(row.error("Counter_Name is empty"));
                }
                let counter = CounterName::parse(name).unwrap_or_else(|| CounterName::whole(name));
                add(&counter, value)?;
            }
            for (column, counter) in &columns.counters {
                add(counter, *column)?;
            }
        }
        let mut counts = profile.dispatches.iter().flat_map(|dispatch| dispatch.counts.values());
        if !counts.any(Count::has_value) {
            let error = InputError::from("it holds no counter values");
            return Err(profile.notes.iter().fold(error, InputError::with_note));
        }
        profile.settle_channel_counts();
        profile.note_bad_times();
        Ok(profile)
    }

    /// Takes each unknown column for a counter if it holds only numbers, and notes the rest.
    fn accept_numeric_columns(
        &mut self,
        sheet: &Sheet,
        columns: &mut Columns,
    ) -> Result<(), InputError> {
        if columns.others.is_empty() {
            return Ok(());
        }
        for row in sheet.rows() {
            let row = row?;
            columns.others.retain(|&column| {
                let error = row.count(column).err();
                self.notes.extend(error.as_ref().map(|e| format!("a column is left out: {e}")));
                error.is_none()
            });
        }
        let as_counter = |column: usize| (column, CounterName::whole(&sheet.columns[column]));
        columns.counters.extend(columns.others.drain(..).map(as_counter));
        Ok(())
    }

    /// Returns false if the dispatch already has another value.
    fn add(&mut self, index: usize, counter: &CounterName, value: Option<f64>) -> bool {
        let name = &counter.name;
        if !self.counters.contains(name) {
            self.counters.insert(name.clone());
        }
        let counts = &mut self.dispatches[index].counts;
        if !counts.entry(name.clone()).or_default().set(counter.channel, value) {
            return false;
        }
        // `TCC_HIT_sum` also gives the total of `TCC_HIT`.
        match name.strip_suffix("_sum") {
            Some(raw) if counts.get(raw).is_none_or(|count| count.total.is_none()) => {
                self.add(index, &CounterName::whole(raw), value)
            }
            _ => true,
        }
    }

    /// Counters that are given by channel, and have fewer than `channels`, then lack the rest.
    pub fn expect_l2_channels(&mut self, channels: usize) {
        let counts = self.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.counts);
        for (_, count) in
            counts.filter(|(name, count)| block_of(name) == Some("TCC") && count.channel_count > 0)
        {
            count.channel_count = channels.max(count.channel_count);
        }
    }

    /// A missing row or column shows only against the other counters and dispatches.
    fn settle_channel_counts(&mut self) {
        let mut most = HashMap::<_, usize>::new();
        let key = |agent: &str, name: &str| (agent.to_owned(), block_of(name).map(String::from));
        for Dispatch { agent, counts, .. } in &self.dispatches {
            for (name, count) in counts.iter().filter(|(_, count)| count.channel_count > 0) {
                let most = most.entry(key(agent, name)).or_default();
                *most = count.channel_count.max(*most);
            }
        }
        for Dispatch { agent, counts, .. } in &mut self.dispatches {
            for (name, count) in counts.iter_mut().filter(|(_, count)| count.channel_count > 0) {
                count.channel_count = most[&key(agent, name)];
            }
        }
    }

    fn note_bad_times(&mut self) {
        let gaps = self.dispatches.iter().filter_map(|one| one.seconds.as_ref()?.as_ref().err());
        let faults: Vec<_> = gaps.filter(|gap| gap.kind == GapKind::Error).collect();
        if let Some(first) = faults.first() {
            let count = pluralize(faults.len(), "dispatch has", "dispatches have");
            self.notes.push(format!("{count} no duration: {}", first.reason()));
        }
    }
}

impl Dispatch {
    fn new(row: &Row, columns: &Columns) -> Self {
        let text = |column| printable(row.text(column)).into_owned();
        Self {
            id: text(columns.id),
            kernel: text(columns.kernel),
            agent: text(columns.agent),
            seconds: columns.start.zip(columns.end).map(|(start, end)| seconds(row, start, end)),
            counts: HashMap::new(),
            first_pass: row.text(columns.pass).into(),
        }
    }
}

/// The time between the timestamps in two columns.
fn seconds(row: &Row, start: usize, end: usize) -> Result<f64, Gap> {
    let fault =
        |error: InputError| GapKind::Error.because(printable(&error.to_string()).into_owned());
    let time = |column| {
        let time = row.count(column).map_err(fault)?;
        let time = time.ok_or_else(|| fault(row.error("a timestamp is empty")))?;
        let text = row.text(Some(column));
        if text.contains(['e', 'E']) {
            let cause = "the timestamps are in exponent form, to which spreadsheets round them";
            return Err(GapKind::Unsupported
                .because(cause)
                .with_fix("use the profiler's own file"));
        }
        // Nanoseconds since 1970 have more digits than a float holds.
        Ok(text.parse().unwrap_or(time as u64))
    };
    let (start, end): (u64, u64) = (time(start)?, time(end)?);
    if end <= start {
        return Err(fault(row.error("the dispatch does not end after it starts")));
    }
    Ok((end - start) as f64 / 1e9)
}

impl Count {
    /// Returns false if the total, or that channel, already has another value.
    fn set(&mut self, channel: Option<usize>, value: Option<f64>) -> bool {
        self.channel_count = self.channel_count.max(channel.map_or(0, |channel| channel + 1));
        let Some(value) = value else { return true };
        let Some(channel) = channel else { return *self.total.get_or_insert(value) == value };
        match self.channels.binary_search_by_key(&channel, |&(channel, _)| channel) {
            Ok(at) => return self.channels[at].1 == value,
            Err(at) => self.channels.insert(at, (channel, value)),
        }
        true
    }

    pub fn has_value(&self) -> bool {
        self.total.is_some() || !self.channels.is_empty()
    }

    pub fn first_missing_channel(&self) -> Option<usize> {
        (0..self.channel_count).find(|&at| self.channels.get(at).is_none_or(|one| one.0 != at))
    }

    pub fn channel_sum(&self) -> f64 {
        self.channels.iter().map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn profile(text: &str) -> Result<Profile, InputError> {
        Profile::from_sheet(
            &Sheet::new(text.into(), marks_header).ok_or("no header")?,
            &["FETCH_SIZE"],
        )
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
        assert_eq!(counts["TCC_HIT"].channels, [(0, 1.0), (1, 2.5)]);
        assert!(!counts["SQ_WAVES"].has_value() && counts["FETCH_SIZE"].total == Some(8.0));
    }

    #[test]
    fn what_is_ambiguous_or_cut_short_is_refused_by_line() {
        let error = |text| profile(text).unwrap_err().to_string();
        assert!(error("x;SQ_WAVES\n1;16,384").starts_with("line 2: SQ_WAVES is '16,384'"));
        assert!(profile("x;SQ_WAVES\n1;16.384").is_err());
        assert!(error("title\nx,SQ_WAVES\n1,2\n3").starts_with("line 4: 1 cells"));
    }

    #[test]
    fn a_repeated_channel_counts_once() {
        let twice = |second: u32| profile(&format!("TCC_HIT[0],TCC_HIT[0]\n5,{second}\n"));
        assert_eq!(twice(5).unwrap().dispatches[0].counts["TCC_HIT"].channel_sum(), 5.0);
        assert!(twice(6).unwrap_err().to_string().contains("another value of TCC_HIT"));
    }

    #[test]
    fn the_passes_of_a_dispatch_are_joined() {
        let text = "GUID,Dispatch_ID,Counter_Name,Counter_Value\n\
                    a,0,GRBM_COUNT,90\nb,0,GRBM_COUNT,95\nb,0,SQ_WAVES,4\n";
        let [only] = &profile(text).unwrap().dispatches[..] else { panic!() };
        assert_eq!(
            ["GRBM_COUNT", "SQ_WAVES"].map(|name| only.counts[name].total),
            [Some(90.0), Some(4.0)]
        );
    }

    #[test]
    fn a_duration_keeps_its_nanoseconds() {
        let text = "SQ_WAVES,BeginNs,EndNs\n1,1798000000000000001,1798000000000001002\n";
        assert_eq!(profile(text).unwrap().dispatches[0].seconds, Some(Ok(1.001e-6)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_finite_counts_or_an_error(
            text in r#"(SQ_WAVES|TCC_HIT\[[0-9]{1,6}\]|TA_X_sum|Counter_Name|Counter_Value|Index|BeginNs|EndNs|inf|[-0-9e.é"]{1,3}|[,;\n]){0,24}"#,
        ) {
            for dispatch in profile(&text).iter().flat_map(|profile| &profile.dispatches) {
                prop_assert!(dispatch.counts.values().flat_map(|count| count.total).all(|n| n.is_finite() && n >= 0.0));
            }
        }
    }
}
