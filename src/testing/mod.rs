//! What the benchmarks measure and the fuzzers feed. Not part of the stable interface.

mod consumers;
pub mod fuzz;
mod sampling;
mod stepper;
#[cfg(test)]
mod unit;

pub use self::consumers::{fleet_screen, live_view, record_demo};
pub use self::sampling::{counter_pass, process_scan, sampler_tick, sensor_sample};
pub(crate) use self::stepper::Stepper;
#[cfg(test)]
pub(crate) use self::unit::{Tree, frame_with_processes, gpu, seeded, shared, skip};
