//! Numbers the counters of a file, so that no dispatch has to look one up by name.

use std::collections::BTreeMap;

use super::columns::{BLOCKS, CounterName, block_of};
use super::limits::{MAX_COUNTERS, check_name, too_many};
use crate::model::InputError;

pub type CounterIndex = usize;

#[derive(Default)]
pub struct Counters {
    pub list: Vec<Counter>,
    by_name: BTreeMap<String, CounterIndex>,
    /// The counter and channel of each label. `None` for a column that is left out.
    pub by_label: Vec<Option<(CounterIndex, Option<usize>)>>,
}

pub struct Counter {
    pub name: String,
    /// An index into `BLOCKS`. Only a counter that has one can have channels.
    pub block: Option<usize>,
    /// `TCC_HIT_sum` also gives the total of `TCC_HIT`.
    pub sum_of: Option<CounterIndex>,
}

impl Counters {
    pub fn new(labels: &[Option<CounterName>]) -> Result<Self, InputError> {
        let mut counters = Self::default();
        for label in labels {
            let place = match label {
                Some(label) => Some((counters.add(&label.name)?, label.channel)),
                None => None,
            };
            counters.by_label.push(place);
        }
        Ok(counters)
    }

    fn add(&mut self, name: &str) -> Result<CounterIndex, InputError> {
        if let Some(index) = self.index_of(name) {
            return Ok(index);
        }
        check_name(name)?;
        let sum_of = name.strip_suffix("_sum").map(|raw| self.add(raw)).transpose()?;
        let index = self.list.len();
        if index == MAX_COUNTERS {
            return Err(too_many(MAX_COUNTERS, "counters").into());
        }
        let block = BLOCKS.iter().position(|&block| block_of(name) == Some(block));
        self.list.push(Counter { name: name.into(), block, sum_of });
        self.by_name.insert(name.into(), index);
        Ok(index)
    }

    pub fn index_of(&self, name: &str) -> Option<CounterIndex> {
        self.by_name.get(name).copied()
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }
}
