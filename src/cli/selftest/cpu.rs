use std::hint::black_box;

use super::count;
use crate::devices::Backends;
use crate::model::{AgentId, Check, Error};

/// Enough that the allocator maps them afresh, rather than reusing pages that were touched before.
const PAGES: usize = 16_384;

/// Each fresh page faults once when it is first written.
pub fn examine(backends: &Backends) -> Result<Check, Error> {
    // A huge page would take one fault for hundreds.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let page = rustix::param::page_size();
    let totals = count(backends, AgentId::Cpu, &["cpu.page_faults"], || {
        let mut block = black_box(vec![0_u8; PAGES * page]);
        block.iter_mut().step_by(page).for_each(|byte| *byte = 1);
        black_box(block);
        true
    })?;
    Ok(Check::of_total(
        "page faults",
        &totals,
        "cpu.page_faults",
        [PAGES as f64, 1.01 * PAGES as f64],
    ))
}
