//! Parses and prints durations and times.

use std::time::{Duration, SystemTime};

use crate::model::InputError;

pub const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
/// `humantime` cannot print a later time.
const END_OF_YEAR_9999: Duration = Duration::from_secs(253_402_300_799);

pub fn parse_duration(text: &str) -> Result<Duration, InputError> {
    // In upper case, `humantime` would read `1M` as a month.
    let duration = humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "expected a time with its unit, such as 250ms, 2s or 5m")?;
    if duration > MAX_DURATION {
        return Err("the longest time allowed is a year".into());
    }
    Ok(duration)
}

pub fn parse_interval(text: &str) -> Result<Duration, InputError> {
    check_interval(parse_duration(text)?)
}

pub fn check_interval(interval: Duration) -> Result<Duration, InputError> {
    if !(MIN_INTERVAL..=MAX_INTERVAL).contains(&interval) {
        return Err("the interval must lie between 10ms and 1h".into());
    }
    Ok(interval)
}

/// RFC 3339, in UTC, to the millisecond.
pub fn timestamp(time: SystemTime) -> String {
    let epoch = SystemTime::UNIX_EPOCH;
    humantime::format_rfc3339_millis(time.clamp(epoch, epoch + END_OF_YEAR_9999)).to_string()
}

/// `14:03:22` in UTC, or in full `2026-12-25 14:03:22.250`.
pub fn clock_time(time: SystemTime, in_full: bool) -> String {
    let stamp = timestamp(time);
    if in_full { stamp[..23].replace('T', " ") } else { stamp[11..19].into() }
}

/// `250ms`, `2.5s`, `3m20s`, `1h05m`.
pub fn short_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64().round() as u64;
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        millis @ ..9950 => format!("{}s", (millis as f64 / 100.0).round() / 10.0),
        _ if seconds < 60 => format!("{seconds}s"),
        _ if seconds < 3600 && seconds.is_multiple_of(60) => format!("{}m", seconds / 60),
        _ if seconds < 3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_a_unit_unless_they_are_zero() {
        assert_eq!(parse_duration("0").unwrap(), Duration::ZERO);
        assert_eq!(parse_duration(" 1.5S ").unwrap(), Duration::from_millis(1500));
        assert_eq!(parse_duration("1M").unwrap(), Duration::from_secs(60));
        for bad in ["5", "-1s", "fast", "", "9999999years"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn intervals_start_at_ten_milliseconds() {
        assert_eq!(parse_interval("10ms").unwrap(), Duration::from_millis(10));
        assert!(parse_interval("9ms").unwrap_err().to_string().contains("10ms"));
    }

    #[test]
    fn short_forms() {
        let printed = [250, 1000, 2500, 59_700, 200_000, 3_900_000]
            .map(|millis| short_duration(Duration::from_millis(millis)));
        assert_eq!(printed, ["250ms", "1s", "2.5s", "1m", "3m20s", "1h05m"]);
    }
}
