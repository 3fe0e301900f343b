//! Computes our metrics from a profiler's counter file, as totals for each kernel dispatch.

mod columns;
mod evaluator;
mod file;
mod gpu;
mod saturation;
mod sheet;
mod storage;
mod system;

pub use self::evaluator::Evaluator;
pub use self::file::{Dispatch, Profile};
pub use self::gpu::ProfiledGpu;
pub use self::system::SystemInfo;
