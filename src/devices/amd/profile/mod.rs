//! Computes our metrics from a profiler's counter file, as totals for each kernel dispatch.

mod columns;
mod counters;
mod dispatch;
mod evaluator;
mod file;
mod gpu;
mod limits;
mod part;
mod rows;
mod saturation;
mod sheet;
mod sorter;
mod storage;
mod system;

pub use self::dispatch::Dispatch;
pub use self::evaluator::Evaluator;
pub use self::file::Profile;
pub use self::gpu::ProfiledGpu;
pub use self::system::SystemInfo;
