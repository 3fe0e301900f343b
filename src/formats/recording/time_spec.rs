//! A time within a recording, as `--from` and `--to` give it.

use std::time::{Duration, SystemTime};

use crate::model::display::{clock_time, parse_duration};
use crate::model::{InputError, since_epoch};
use crate::os::time_zone::Zone;

const SECONDS_PER_DAY: u64 = 86_400;
/// A time that is given to the minute may lie this far outside the recording that it means.
const SLACK: Duration = Duration::from_secs(60);
const EXPECTED: &str = "expected a time such as 03:10 or 2026-12-25T03:10, in UTC unless +02:00, \
                        Europe/Berlin or local follows; or 10m from the start, or -10m from the end";

/// Without a zone, a clock's reading is in UTC.
#[derive(Debug, Clone, PartialEq)]
pub enum TimeSpec {
    At(SystemTime, Option<Zone>),
    /// Since midnight.
    TimeOfDay(Duration, Option<Zone>),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl TimeSpec {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let text = text.trim();
        let parsed = if let Some(offset) = text.strip_prefix('-') {
            parse_duration(offset).ok().map(Self::BeforeEnd)
        } else if let Some((clock, zone)) = split_off_zone(text) {
            let unknown = || format!("unknown time zone '{zone}'; {EXPECTED}");
            let zone = (!zone.is_empty()).then(|| Zone::parse(zone).ok_or_else(unknown));
            let (clock, zone) = (clock.to_uppercase(), zone.transpose()?);
            match date_and_time(&clock) {
                Some(reading) => Some(Self::At(reading, zone)),
                None => time_of_day(&clock).map(|reading| Self::TimeOfDay(reading, zone)),
            }
        } else {
            parse_duration(text.trim_start_matches('+')).ok().map(Self::AfterStart)
        };
        Ok(parsed.ok_or(EXPECTED)?)
    }

    /// A time of day means its first occurrence within the recording, or else the nearest one.
    pub fn within(&self, start: SystemTime, end: SystemTime) -> SystemTime {
        match self {
            Self::At(reading, zone) => zone.as_ref().unwrap_or(&Zone::UTC).time_of(*reading),
            Self::AfterStart(offset) => start + *offset,
            Self::BeforeEnd(offset) => end.checked_sub(*offset).unwrap_or(start),
            Self::TimeOfDay(offset, zone) => {
                let zone = zone.clone().unwrap_or(Zone::UTC);
                let first_day = since_epoch(zone.reading_at(start)).as_secs() / SECONDS_PER_DAY;
                let on = |day: u64| {
                    let midnight = Duration::from_secs(day * SECONDS_PER_DAY);
                    zone.time_of(SystemTime::UNIX_EPOCH + midnight + *offset)
                };
                std::cmp::min_by_key(on(first_day), on(first_day + 1), |time| {
                    start.duration_since(*time).or(time.duration_since(end)).unwrap_or_default()
                })
            }
        }
    }

    /// For a time without a zone that misses the recording: it may have been read off a screen.
    pub fn zone_hint(&self, start: SystemTime, end: SystemTime) -> Option<String> {
        let (Self::At(_, None) | Self::TimeOfDay(_, None)) = self else { return None };
        let time = self.within(start, end);
        let clock = clock_time(time, false);
        (time + SLACK < start || time > end + SLACK).then(|| {
            format!(
                "{clock} is taken as UTC, and is outside the recording; for another zone, write \
                 '{clock} local', {clock}+02:00 or '{clock} Europe/Berlin'"
            )
        })
    }
}

/// The zone begins after the digits that follow the first colon. `None` without a colon.
fn split_off_zone(text: &str) -> Option<(&str, &str)> {
    let (_, after_hour) = text.split_once(':')?;
    let zone = after_hour.trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c));
    Some((&text[..text.len() - zone.len()], zone.trim()))
}

/// RFC 3339 without a zone, and with the seconds optional.
fn date_and_time(text: &str) -> Option<SystemTime> {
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
            ("2026-12-25T03:02:03+02:00", "25 01:02:03"),
            ("19:30 -0800", "25 03:30:00"),
            ("0:30 europe/berlin", "24 23:30:00"),
            ("+90m", "24 23:30:00"),
            ("-1h", "25 05:00:00"),
        ] {
            assert_eq!(in_a_night(text).unwrap(), expected);
        }
        for text in ["25:00", "noon", "", "03:10 Mars/Olympus", "03:10+25:00", "03:10 UTC+2"] {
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
