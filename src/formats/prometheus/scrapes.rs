//! Sorts raw samples into the scrapes that they came from.
//!
//! An instant query looks back five minutes, so after Prometheus restarts it revives series that
//! have ended. The raw samples of one scrape share a timestamp, and so show just what it held.

use std::collections::BTreeMap;

use super::Series;
use super::names::FRAME_TIME;

/// One series at one time.
pub type Sample<'s> = (&'s Series, f64);

/// The scrapes of one target, by their time in milliseconds.
#[derive(Default)]
pub struct Scrapes<'s>(BTreeMap<u64, Vec<Sample<'s>>>);

impl<'s> Scrapes<'s> {
    pub fn by_instance(series: &'s [Series]) -> BTreeMap<&'s str, Self> {
        let mut targets = BTreeMap::<_, Self>::new();
        for series in series {
            let instance = series.label("instance").unwrap_or_default();
            let Self(scrapes) = targets.entry(instance).or_default();
            for (time, value) in series.points() {
                scrapes.entry(milliseconds(time)).or_default().push((series, value));
            }
        }
        let is_frame_time = |(series, _): &Sample| series.name() == FRAME_TIME;
        for Self(scrapes) in targets.values_mut() {
            scrapes.retain(|_, samples| samples.iter().any(is_frame_time));
        }
        targets
    }

    pub fn latest(&self) -> Option<&[Sample<'s>]> {
        self.0.values().next_back().map(Vec::as_slice)
    }

    /// The scrape that was current at each time. A scrape expires after two usual intervals.
    pub fn at_each(
        &self,
        times: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = Option<&[Sample<'s>]>> {
        let scraped = self.0.keys();
        let mut intervals: Vec<_> =
            scraped.clone().zip(scraped.skip(1)).map(|(a, b)| b - a).collect();
        intervals.sort_unstable();
        let median = intervals.get(intervals.len() / 2);
        let max_age = median.map_or(u64::MAX, |interval| interval.saturating_mul(2));
        times.map(milliseconds).map(move |time| {
            let (scraped, samples) = self.0.range(..=time).next_back()?;
            (time - scraped <= max_age).then_some(&samples[..])
        })
    }
}

fn milliseconds(seconds: f64) -> u64 {
    (seconds * 1e3).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_series_is_not_brought_back_and_an_outage_is_a_gap() {
        let answer = serde_json::json!([
            {"metric": {"__name__": FRAME_TIME}, "values": [[10, "1"], [11, "1"], [12, "1"], [60, "1"]]},
            {"metric": {"__name__": "rocount_power_draw_watts"}, "values": [[11, "40"], [12, "41"]]},
        ]);
        let series: Vec<Series> = serde_json::from_value(answer).expect("it is well formed");
        let scrapes = &Scrapes::by_instance(&series)[""];
        assert_eq!(scrapes.latest().map(<[_]>::len), Some(1));
        let found = scrapes.at_each([9.0, 12.5, 30.0, 60.0].into_iter());
        let counts: Vec<_> = found.map(|samples| samples.map(<[_]>::len)).collect();
        assert_eq!(counts, [None, Some(2), None, Some(1)]);
    }
}
