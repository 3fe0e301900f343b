//! RAS error counts. Each read queries the hardware, so all ECC sensors share one cached read.

use std::path::Path;
use std::time::Duration;

use super::spec::EccKind;
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, names, value_of};
use crate::sampler::{Cached, SLOW_PERIOD};

/// Indexed by [`EccKind`]. `None` where no block reports that kind.
type Counts = [Option<u64>; 3];

#[derive(Default)]
pub struct Ecc {
    blocks: Vec<Attribute>,
    totals: Cached<Result<Counts, Gap>>,
}

impl Ecc {
    pub fn open(device: &Path) -> Self {
        let directory = device.join("ras");
        let files = names(&directory).into_iter().filter(|name| name.ends_with("_err_count"));
        let blocks = files.map(|name| Attribute::new(directory.join(name))).collect();
        Self { blocks, totals: Cached::default() }
    }

    pub fn is_present(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub fn count(&mut self, kind: EccKind, now: Duration) -> Result<f64, Gap> {
        let totals = self.totals.get(now, SLOW_PERIOD, || sum_blocks(&mut self.blocks))?;
        Ok(totals[kind as usize].ok_or(GapKind::Unsupported)? as f64)
    }
}

/// Skips an unsupported block. Any other failure would make the sum too low, so it is passed on.
fn sum_blocks(blocks: &mut [Attribute]) -> Result<Counts, Gap> {
    let mut totals = Counts::default();
    for block in blocks {
        let counts = match block.parse(parse_counts) {
            Err(gap) if gap.kind == GapKind::Unsupported => continue,
            counts => counts?,
        };
        for (total, count) in totals.iter_mut().zip(counts) {
            if let Some(count) = count {
                *total = Some(count.saturating_add(total.unwrap_or(0)));
            }
        }
    }
    Ok(totals)
}

/// Only some blocks count deferred errors.
fn parse_counts(text: &str) -> Option<Counts> {
    let count = |key| value_of(text, key, ':')?.parse().ok();
    Some([Some(count("ce")?), Some(count("ue")?), count("de")])
}
