//! The counts of one kernel dispatch, joined from its parts.

use super::columns::BLOCKS;
use super::counters::{CounterIndex, Counters};
use super::part::{Cell, Head, Part};
use super::sheet::error_at;
use crate::model::InputError;

/// A number of channels for each of `BLOCKS`.
pub type ChannelCounts = [usize; BLOCKS.len()];

/// One is filled again for each dispatch of a file.
#[derive(Debug)]
pub struct Dispatch {
    pub head: Head,
    counts: Vec<Count>,
    is_named: Vec<bool>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Count {
    pub total: Option<f64>,
    /// From columns such as `TCC_HIT[3]`, in order.
    pub channels: Vec<(usize, f64)>,
    /// How many channels there should be: the most that the file names for this block and agent.
    pub channel_count: usize,
}

impl Dispatch {
    pub(super) fn new(counters: &Counters) -> Self {
        Self {
            head: Head::default(),
            counts: counters.list.iter().map(|_| Count::default()).collect(),
            is_named: vec![false; counters.list.len()],
        }
    }

    /// `None` if the file does not name the counter for this dispatch, even with an empty cell.
    pub(super) fn count(&self, counter: CounterIndex) -> Option<&Count> {
        self.is_named[counter].then(|| &self.counts[counter])
    }

    /// Forgets the dispatch that it held.
    pub(super) fn start(&mut self, first: Part, counters: &Counters) -> Result<(), InputError> {
        self.counts.iter_mut().for_each(Count::clear);
        self.is_named.fill(false);
        self.head = first.head;
        self.add_cells(&first.cells, self.head.line, false, counters)
    }

    pub(super) fn extend(&mut self, part: &Part, counters: &Counters) -> Result<(), InputError> {
        // A later pass may count a counter again. The first value stands.
        let may_repeat = part.head.pass != self.head.pass;
        self.add_cells(&part.cells, part.head.line, may_repeat, counters)
    }

    fn add_cells(
        &mut self,
        cells: &[Cell],
        line: u64,
        may_repeat: bool,
        counters: &Counters,
    ) -> Result<(), InputError> {
        for cell in cells {
            let Some((counter, channel)) = counters.by_label[cell.label] else { continue };
            if !self.add(counter, channel, cell.value.count(), counters) && !may_repeat {
                let name = &counters.list[counter].name;
                let problem = format!("this dispatch already has another value of {name}");
                return Err(error_at(line + cell.lines_after_head, problem));
            }
        }
        Ok(())
    }

    /// Returns false if the dispatch already has another value.
    fn add(
        &mut self,
        counter: CounterIndex,
        channel: Option<usize>,
        value: Option<f64>,
        counters: &Counters,
    ) -> bool {
        self.is_named[counter] = true;
        if !self.counts[counter].set(channel, value) {
            return false;
        }
        match counters.list[counter].sum_of {
            Some(raw) if self.counts[raw].total.is_none() => self.add(raw, None, value, counters),
            _ => true,
        }
    }

    pub(super) fn has_values(&self) -> bool {
        self.counts.iter().any(Count::has_value)
    }

    /// Raises `most` to the channels that this dispatch names.
    pub(super) fn note_channels(&self, most: &mut ChannelCounts, counters: &Counters) {
        for (count, counter) in self.counts.iter().zip(&counters.list) {
            if let Some(block) = counter.block {
                most[block] = most[block].max(count.channel_count);
            }
        }
    }

    /// Counters that are given by channel, and have fewer than `expected`, then lack the rest.
    pub(super) fn expect_channels(&mut self, expected: &ChannelCounts, counters: &Counters) {
        for (count, counter) in self.counts.iter_mut().zip(&counters.list) {
            if let Some(block) = counter.block.filter(|_| count.channel_count > 0) {
                count.channel_count = expected[block];
            }
        }
    }
}

impl Count {
    /// Returns false if the total, or that channel, already has another value.
    fn set(&mut self, channel: Option<usize>, value: Option<f64>) -> bool {
        self.channel_count = self.channel_count.max(channel.map_or(0, |channel| channel + 1));
        let Some(value) = value else { return true };
        let Some(channel) = channel else { return *self.total.get_or_insert(value) == value };
        if self.channels.last().is_none_or(|&(last, _)| last < channel) {
            self.channels.push((channel, value));
            return true;
        }
        match self.channels.binary_search_by_key(&channel, |&(channel, _)| channel) {
            Ok(at) => return self.channels[at].1 == value,
            Err(at) => self.channels.insert(at, (channel, value)),
        }
        true
    }

    /// Keeps its memory for the next dispatch.
    fn clear(&mut self) {
        self.total = None;
        self.channels.clear();
        self.channel_count = 0;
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
