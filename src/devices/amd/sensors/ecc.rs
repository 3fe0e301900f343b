//! RAS error counts. Each read queries the hardware, so all of them share one slow read.

use std::path::Path;
use std::time::Duration;

use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, names, value_of};
use crate::sampler::{Paced, SLOW_PERIOD};

const KEYS: [&str; 3] = ["ce", "ue", "de"];

/// A total for each of `KEYS` that some block reports.
type Counts = [Option<u64>; KEYS.len()];

#[derive(Default)]
pub struct Ecc {
    blocks: Vec<Attribute>,
    counts: Paced<Counts>,
}

impl Ecc {
    pub fn open(device: &Path) -> Self {
        let directory = device.join("ras");
        let files = names(&directory).into_iter().filter(|name| name.ends_with("_err_count"));
        let blocks = files.map(|name| Attribute::new(directory.join(name))).collect();
        Self { blocks, counts: Paced::default() }
    }

    pub fn is_present(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub fn count(&mut self, key: &str, now: Duration) -> Result<f64, Gap> {
        let counts = self.counts.get(now, SLOW_PERIOD, || read(&mut self.blocks))?;
        let count = KEYS.iter().position(|own| *own == key).and_then(|at| counts[at]);
        Ok(count.ok_or(GapKind::Unsupported)? as f64)
    }
}

/// A block that is not counted is passed over; one that fails spoils the sum.
fn read(blocks: &mut [Attribute]) -> Result<Counts, Gap> {
    let mut totals = Counts::default();
    for block in blocks {
        let counts = block.parse(|text| {
            let counts = KEYS.map(|key| value_of(text, key, ':')?.parse::<u64>().ok());
            (counts[0].is_some() && counts[1].is_some()).then_some(counts)
        });
        let counts = match counts {
            Err(gap) if gap.kind == GapKind::Unsupported => continue,
            other => other?,
        };
        for (total, count) in totals.iter_mut().zip(counts) {
            *total = count.map(|count| count.saturating_add(total.unwrap_or(0))).or(*total);
        }
    }
    Ok(totals)
}
