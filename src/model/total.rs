use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    /// Exact up to 2^53, as in AMD's own records.
    pub count: f64,
    /// The time for which it held a hardware slot.
    pub nanoseconds: u64,
}
