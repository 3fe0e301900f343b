//! A time within a recording, as `--from` and `--to` give it.

use std::time::{Duration, SystemTime};

use crate::model::display::parse_duration;
use crate::model::{InputError, since_epoch};

const SECONDS_PER_DAY: u64 = 86_400;
const EXPECTED: &str = "expected a time in UTC such as 03:10 or 2026-12-25T03:10:00Z, \
                        or 10m from the start, or -10m from the end";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeSpec {
    At(SystemTime),
    /// Since midnight, in UTC.
    TimeOfDay(Duration),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl TimeSpec {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let text = text.trim().to_uppercase();
        let parsed = if let Some(offset) = text.strip_prefix('-') {
            parse_duration(offset).ok().map(Self::BeforeEnd)
        } else if text.contains(':') {
            date_and_time(&text).map(Self::At).or_else(|| time_of_day(&text).map(Self::TimeOfDay))
        } else {
            parse_duration(text.trim_start_matches('+')).ok().map(Self::AfterStart)
        };
        Ok(parsed.ok_or(EXPECTED)?)
    }

    /// A time of day means its first occurrence within the recording, or else the nearest one.
    pub fn within(self, start: SystemTime, end: SystemTime) -> SystemTime {
        match self {
            Self::At(time) => time,
            Self::AfterStart(offset) => start + offset,
            Self::BeforeEnd(offset) => end.checked_sub(offset).unwrap_or(start),
            Self::TimeOfDay(offset) => {
                let midnight = since_epoch(start).as_secs() / SECONDS_PER_DAY * SECONDS_PER_DAY;
                let same_day = SystemTime::UNIX_EPOCH + Duration::from_secs(midnight) + offset;
                let next_day = same_day + Duration::from_secs(SECONDS_PER_DAY);
                std::cmp::min_by_key(same_day, next_day, |time| {
                    start.duration_since(*time).or(time.duration_since(end)).unwrap_or_default()
                })
            }
        }
    }
}

/// RFC 3339 in UTC, with the seconds optional.
fn date_and_time(text: &str) -> Option<SystemTime> {
    let text = text.trim_end_matches('Z').trim_end();
    let seconds = if text.matches(':').count() == 1 { ":00" } else { "" };
    humantime::parse_rfc3339_weak(&format!("{text}{seconds}")).ok()
}

fn time_of_day(text: &str) -> Option<Duration> {
    let padding = if text.find(':') == Some(1) { "0" } else { "" };
    date_and_time(&format!("1970-01-01 {padding}{text}")).map(since_epoch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::display::clock_time;

    fn in_a_night(text: &str) -> Result<String, InputError> {
        let [start, end] = ["2026-12-24T22:00:00Z", "2026-12-25T06:00:00Z"]
            .map(|t| humantime::parse_rfc3339(t).unwrap());
        Ok(clock_time(TimeSpec::parse(text)?.within(start, end), true)[8..19].into())
    }

    #[test]
    fn each_way_of_giving_a_time() {
        for (text, expected) in [
            ("3:10", "25 03:10:00"),
            ("23:00:05", "24 23:00:05"),
            ("21:00", "24 21:00:00"),
            ("07:00", "25 07:00:00"),
            (" 2026-12-25t01:02:03z", "25 01:02:03"),
            ("2026-12-25 01:02", "25 01:02:00"),
            ("+90m", "24 23:30:00"),
            ("-1h", "25 05:00:00"),
        ] {
            assert_eq!(in_a_night(text).unwrap(), expected);
        }
        for text in ["25:00", "noon", "", "2026-12-25T01:02:03+02:00"] {
            assert!(in_a_night(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_time_or_an_error_with_examples(text in "(2026-12-25|[0-9]{1,2}|[:TZ +.é-]|h){0,8}") {
            prop_assert!(in_a_night(&text).err().is_none_or(|error| error.to_string().contains("03:10")));
        }
    }
}
