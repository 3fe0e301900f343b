//! A time within a recording, as people give one.

use std::time::{Duration, SystemTime};

use crate::model::display::parse_duration;

const DAY: u64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeSpec {
    At(SystemTime),
    /// Since midnight, in UTC.
    TimeOfDay(Duration),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl TimeSpec {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_uppercase();
        let stamp = |text: &str| {
            let text = text.trim_end_matches('Z').trim_end();
            let seconds = if text.matches(':').count() == 1 { ":00" } else { "" };
            humantime::parse_rfc3339_weak(&format!("{text}{seconds}")).ok()
        };
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.clone() };
        let of_day =
            || stamp(&format!("1970-01-01 {padded}"))?.duration_since(SystemTime::UNIX_EPOCH).ok();
        let moment = match text.strip_prefix('-') {
            Some(before) => parse_duration(before).ok().map(Self::BeforeEnd),
            None if text.contains(':') => {
                stamp(&text).map(Self::At).or_else(|| of_day().map(Self::TimeOfDay))
            }
            None => parse_duration(text.trim_start_matches('+')).ok().map(Self::AfterStart),
        };
        moment.ok_or_else(|| "expected a time in UTC such as 03:10 or 2026-12-25T03:10:00Z, or 10m from the start, or -10m from the end".into())
    }

    /// A time of day is its first within the recording, or else the nearest.
    pub fn within(self, start: SystemTime, end: SystemTime) -> SystemTime {
        match self {
            Self::At(time) => time,
            Self::AfterStart(offset) => start + offset,
            Self::BeforeEnd(offset) => end.checked_sub(offset).unwrap_or(start),
            Self::TimeOfDay(offset) => {
                let days =
                    start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
                        / DAY;
                let that_day = SystemTime::UNIX_EPOCH + Duration::from_secs(days * DAY) + offset;
                let outside = |time: &SystemTime| {
                    start.duration_since(*time).or(time.duration_since(end)).unwrap_or_default()
                };
                std::cmp::min_by_key(that_day, that_day + Duration::from_secs(DAY), outside)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::display::clock_time;

    fn in_a_night(text: &str) -> Result<String, String> {
        let [start, end] = ["2026-12-24T22:00:00Z", "2026-12-25T06:00:00Z"]
            .map(|t| humantime::parse_rfc3339(t).unwrap());
        TimeSpec::parse(text)
            .map(|moment| clock_time(moment.within(start, end), true)[8..19].into())
    }

    #[test]
    fn each_way_of_giving_a_time() {
        let texts = [
            "3:10",
            "23:00:05",
            "21:00",
            "07:00",
            " 2026-12-25t01:02:03z",
            "2026-12-25 01:02",
            "+90m",
            "-1h",
        ];
        let expected = [
            "25 03:10:00",
            "24 23:00:05",
            "24 21:00:00",
            "25 07:00:00",
            "25 01:02:03",
            "25 01:02:00",
            "24 23:30:00",
            "25 05:00:00",
        ];
        assert_eq!(texts.map(|text| in_a_night(text).unwrap()), expected);
        assert!(
            ["25:00", "noon", "", "2026-12-25T01:02:03+02:00"]
                .iter()
                .all(|text| in_a_night(text).is_err())
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_a_time_or_an_error_with_examples(text in "(2026-12-25|[0-9]{1,2}|[:TZ +.é-]|h){0,8}") {
            prop_assert!(in_a_night(&text).err().is_none_or(|error| error.contains("03:10")));
        }
    }
}
