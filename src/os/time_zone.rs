//! Times as a wall clock shows them.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use crate::model::display::clock_time;

const MAX_OFFSET_HOURS: i32 = 14;
const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);

#[derive(Debug, Clone, PartialEq)]
pub struct Zone(TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    pub fn local() -> Self {
        Self(TimeZone::try_system().unwrap_or(TimeZone::UTC))
    }

    /// Reads `Z`, `+02:00`, `Europe/Berlin`, `local`, or the local zone's name as the screen gives it.
    pub fn parse(text: &str) -> Option<Self> {
        let is = |name: &str| text.eq_ignore_ascii_case(name);
        if is("z") || is("utc") {
            return Some(Self::UTC);
        }
        let local = Self::local();
        let now = SystemTime::now();
        match [now, now + HALF_A_YEAR].into_iter().find(|&time| is(&local.name(time))) {
            Some(time) => Some(Self(TimeZone::fixed(local.0.to_offset(timestamp(time))))),
            None if is("local") => Some(local),
            None if text.starts_with(['+', '-']) => {
                let zone = DateTimeParser::new().parse_time_zone(text).ok()?;
                let hours = zone.to_offset(Timestamp::UNIX_EPOCH).seconds() / 3600;
                (hours.abs() <= MAX_OFFSET_HOURS).then_some(Self(zone))
            }
            // Not as a POSIX rule, in which `UTC+2` lies west of Greenwich.
            None => TimeZone::get(text).ok().map(Self),
        }
    }

    /// `CET`
    pub fn name(&self, time: SystemTime) -> String {
        self.0.to_offset_info(timestamp(time)).abbreviation().into()
    }

    /// As [`clock_time`], in this zone.
    pub fn clock_time(&self, time: SystemTime, in_full: bool) -> String {
        clock_time(self.reading_at(time), in_full)
    }

    /// What its clocks show at `time`, given as if that were UTC.
    pub fn reading_at(&self, time: SystemTime) -> SystemTime {
        let shown = self.0.to_datetime(timestamp(time));
        TimeZone::UTC.to_timestamp(shown).and_then(SystemTime::try_from).unwrap_or(time)
    }

    /// The reverse. Of a reading that comes twice, as summer time ends, it gives the first.
    pub fn time_of(&self, reading: SystemTime) -> SystemTime {
        let shown = TimeZone::UTC.to_datetime(timestamp(reading));
        self.0.to_timestamp(shown).and_then(SystemTime::try_from).unwrap_or(reading)
    }
}

fn timestamp(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or(Timestamp::MAX)
}
