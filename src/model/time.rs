use std::ops::Range;
use std::time::{Duration, SystemTime};

/// Zero for a time before 1970.
pub fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

pub fn from_epoch_nanos(nanoseconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds)
}

/// Zero if it ends before it starts.
pub fn seconds_of(times: &Range<SystemTime>) -> f64 {
    times.end.duration_since(times.start).unwrap_or_default().as_secs_f64()
}
