//! Sorts raw samples into the scrapes that they came from.
//!
//! Asked for a value at some time, Prometheus looks back five minutes, and after its own restart
//! that brings back series that have ended. Samples of one scrape share a time, and cannot mislead.

use std::collections::BTreeMap;

use super::Series;
use super::names::FRAME_TIME;

/// One series at one time.
pub type Sample<'s> = (&'s Series, f64);

/// Those of one target, by their time in milliseconds.
#[derive(Default)]
pub struct Scrapes<'s>(BTreeMap<u64, Vec<Sample<'s>>>);

impl<'s> Scrapes<'s> {
    pub fn by_instance(series: &'s [Series]) -> BTreeMap<&'s str, Self> {
        let mut targets = BTreeMap::<_, Self>::new();
        for series in series {
            let Self(scrapes) =
                targets.entry(series.label("instance").unwrap_or_default()).or_default();
            for (time, value) in series.points() {
                scrapes.entry(milliseconds(time)).or_default().push((series, value));
            }
        }
        for Self(scrapes) in targets.values_mut() {
            scrapes
                .retain(|_, samples| samples.iter().any(|(series, _)| series.name() == FRAME_TIME));
        }
        targets
    }

    pub fn latest(&self) -> Option<&[Sample<'s>]> {
        self.0.values().next_back().map(Vec::as_slice)
    }

    /// The scrape that was current at each time. There is none once the next is well overdue.
    pub fn at_each(
        &self,
        times: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = Option<&[Sample<'s>]>> {
        let mut pauses: Vec<_> =
            self.0.keys().zip(self.0.keys().skip(1)).map(|(a, b)| b - a).collect();
        pauses.sort_unstable();
        let longest_wait =
            pauses.get(pauses.len() / 2).map_or(u64::MAX, |usual| usual.saturating_mul(2));
        times.map(milliseconds).map(move |time| {
            let (scraped, samples) = self.0.range(..=time).next_back()?;
            (time - scraped <= longest_wait).then_some(&samples[..])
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
