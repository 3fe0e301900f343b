//! What `benches/` measures. Not part of the stable interface.

mod consumers;
mod sampling;

pub use self::consumers::{fleet_screen, record_demo};
pub use self::sampling::{census, counter_pass, sampler_tick, sensor_sample};
