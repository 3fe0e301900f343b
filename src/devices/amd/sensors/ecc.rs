//! RAS error counts. Each read queries the hardware, so all ECC sensors share one cached read.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::spec::EccKind;
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, names, unsigned, value_of};
use crate::sampler::{Cached, SLOW_PERIOD};

const MEMORY_BLOCK: &str = "umc";

/// Indexed by [`EccKind`]. `None` where no block reports that kind.
type Counts = [Option<u64>; 3];

#[derive(Default)]
pub struct Ecc {
    is_present: bool,
    blocks: BTreeMap<String, Block>,
    totals: Cached<Result<Counts, Gap>>,
}

#[derive(Default)]
struct Block {
    /// `BLOCK_err_count`, `aca_BLOCK` or both, which then hold the same counts.
    files: Vec<Attribute>,
    has_been_read: bool,
}

impl Ecc {
    pub fn open(device: &Path) -> Self {
        let directory = device.join("ras");
        let mut blocks = BTreeMap::<String, Block>::new();
        for name in names(&directory) {
            if let Some(block) = name.strip_prefix("aca_").or(name.strip_suffix("_err_count")) {
                let file = Attribute::new(directory.join(&name));
                blocks.entry(block.into()).or_default().files.push(file);
            }
        }
        Self { is_present: directory.exists(), blocks, totals: Cached::default() }
    }

    pub fn is_present(&self) -> bool {
        self.is_present
    }

    pub fn count(&mut self, kind: EccKind, now: Duration) -> Result<f64, Gap> {
        let totals = self.totals.get(now, SLOW_PERIOD, || sum_blocks(&mut self.blocks))?;
        let missing = || GapKind::Unsupported.because("the driver gives no such error count");
        Ok(totals[kind as usize].ok_or_else(missing)? as f64)
    }
}

impl Block {
    fn read(&mut self) -> Result<Counts, Gap> {
        let mut counts = Err(GapKind::Unsupported.into());
        for file in &mut self.files {
            counts = counts.or_else(|_| file.parse(parse_counts));
        }
        self.has_been_read |= counts.is_ok();
        counts
    }
}

/// A block that cannot be read would make the sum too low, so its gap is passed on.
fn sum_blocks(blocks: &mut BTreeMap<String, Block>) -> Result<Counts, Gap> {
    let mut totals = Counts::default();
    for (name, block) in blocks {
        // Old kernels make a file even for a minor block that has no counter.
        let may_lack_counter = name != MEMORY_BLOCK && !block.has_been_read;
        let counts = match block.read() {
            Err(gap) if gap.kind == GapKind::Unsupported && may_lack_counter => continue,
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
    let count = |key| unsigned(value_of(text, key, ':')?);
    Some([Some(count("ce")?), Some(count("ue")?), count("de")])
}
