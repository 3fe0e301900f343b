//! Sorts raw samples into the scrapes that they came from.
//!
//! An instant query looks back five minutes, so after Prometheus restarts it revives series that
//! have ended. The raw samples of one scrape share a timestamp, and so show just what it held.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::Series;
use super::target::Exporter;

/// One series at one time.
pub type Sample<'s> = (&'s Series, f64);

/// Keeps arithmetic on a nonsensical timestamp from overflowing. It is in the year 2248.
const MAX_TIME_MILLIS: u64 = u64::MAX >> 21;

#[derive(Clone, Copy)]
pub struct Scrape<'a, 's> {
    pub time: SystemTime,
    pub samples: &'a [Sample<'s>],
}

impl<'a, 's> Scrape<'a, 's> {
    fn new(milliseconds: u64, samples: &'a [Sample<'s>]) -> Self {
        Self { time: SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds), samples }
    }
}

/// The scrapes of one target, by their time in milliseconds.
pub struct Scrapes<'s>(BTreeMap<u64, Vec<Sample<'s>>>);

impl<'s> Scrapes<'s> {
    /// `series` are those of one target.
    pub fn of(exporter: Exporter, series: impl IntoIterator<Item = &'s Series>) -> Self {
        let mut scrapes = BTreeMap::<_, Vec<_>>::new();
        for series in series {
            for (time, value) in series.points() {
                scrapes.entry(milliseconds(time)).or_default().push((series, value));
            }
        }
        scrapes.retain(|_, samples| samples.iter().any(|(series, _)| exporter.is_marker(series)));
        Self(scrapes)
    }

    pub fn latest(&self) -> Option<Scrape<'_, 's>> {
        self.0.iter().next_back().map(|(&time, samples)| Scrape::new(time, samples))
    }

    /// The median time between them. `None` if there is only one.
    pub fn usual_interval_millis(&self) -> Option<u64> {
        let times = self.0.keys();
        let mut intervals = Vec::from_iter(times.clone().zip(times.skip(1)).map(|(a, b)| b - a));
        intervals.sort_unstable();
        intervals.get(intervals.len() / 2).copied()
    }

    /// The scrape that was current at each time. A scrape expires after two usual intervals.
    pub fn at_each(
        &self,
        times: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = Option<Scrape<'_, 's>>> {
        let max_age = self.usual_interval_millis().map_or(u64::MAX, |it| it.saturating_mul(2));
        times.map(milliseconds).map(move |time| {
            let (scraped, samples) = self.0.range(..=time).next_back()?;
            (time - scraped <= max_age).then(|| Scrape::new(*scraped, samples))
        })
    }
}

pub(super) fn milliseconds(seconds: f64) -> u64 {
    ((seconds * 1e3).round() as u64).min(MAX_TIME_MILLIS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::prometheus::names::FRAME_TIME;

    #[test]
    fn an_ended_series_is_not_brought_back_and_an_outage_is_a_gap() {
        let answer = serde_json::json!([
            {"metric": {"__name__": FRAME_TIME}, "values": [[10, "1"], [11, "1"], [12, "1"], [60, "1"]]},
            {"metric": {"__name__": "rocount_power_draw_watts"}, "values": [[11, "40"], [12, "41"]]},
        ]);
        let series: Vec<Series> = serde_json::from_value(answer).expect("it is well formed");
        let scrapes = Scrapes::of(Exporter::Rocount, &series);
        assert_eq!(scrapes.latest().map(|it| it.samples.len()), Some(1));
        let found = scrapes.at_each([9.0, 12.5, 30.0, 60.0].into_iter());
        let counts: Vec<_> = found.map(|scrape| scrape.map(|it| it.samples.len())).collect();
        assert_eq!(counts, [None, Some(2), None, Some(1)]);
    }
}
