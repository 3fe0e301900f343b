//! Finds the counter that makes sampling fail, since CUPTI does not say which it is.
//!
//! A first failure may be chance. After each further one a different counter is left out, until
//! the failures end. If leaving out any one is not enough, the likeliest stays out, and the search
//! goes on among the rest. Failures depend on the load, so all are tried again later.

use std::time::{Duration, Instant};

use super::metrics::is_amount;

/// It doubles with each retry.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);

pub struct Suspects {
    /// Indices into the set, the likeliest first.
    ranking: Vec<usize>,
    /// How many at the head of the ranking stay out.
    excluded: usize,
    /// The place in the ranking of the one that is left out besides.
    on_trial: Option<usize>,
    /// `None` if nothing has failed since all were last tried.
    retry_at: Option<Instant>,
    retries: u32,
}

impl Suspects {
    pub fn new(counters: &[String]) -> Self {
        let mut ranking: Vec<_> = (0..counters.len()).collect();
        // A share is made of several of the hardware's counters, and so writes the most.
        ranking.sort_by_key(|&index| is_amount(&counters[index]));
        Self { ranking, excluded: 0, on_trial: None, retry_at: None, retries: 0 }
    }

    pub fn is_left_out(&self, counter: usize) -> bool {
        self.ranking[..self.excluded].contains(&counter)
            || self.on_trial.and_then(|place| self.ranking.get(place)) == Some(&counter)
    }

    /// Returns whether any counter is left to sample. If none is, the next start has them all.
    pub fn record_failure(&mut self, now: Instant) -> bool {
        let delay = FIRST_RETRY_DELAY * 2_u32.saturating_pow(self.retries);
        if self.retry_at.replace(now + delay).is_none() {
            return true;
        }
        let mut next = self.on_trial.map_or(0, |place| place + 1);
        if next == self.ranking.len() {
            self.excluded += 1;
            next = self.excluded;
        }
        self.on_trial = Some(next);
        let has_any_left = self.excluded + 1 < self.ranking.len();
        if !has_any_left {
            self.clear();
        }
        has_any_left
    }

    /// Ends the search once its time is up. Returns whether that brings a counter back.
    pub fn retry_if_due(&mut self, now: Instant) -> bool {
        if self.retry_at.is_none_or(|due| now < due) {
            return false;
        }
        let was_any_left_out = self.on_trial.is_some();
        self.retries += u32::from(was_any_left_out);
        self.clear();
        was_any_left_out
    }

    fn clear(&mut self) {
        self.excluded = 0;
        self.on_trial = None;
        self.retry_at = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suspects() -> Suspects {
        Suspects::new(&["a.sum", "b.sum", "c.pct", "d.sum"].map(String::from))
    }

    /// Fails for as long as any of `culprits` is sampled, and gives those that are then left out.
    fn search(suspects: &mut Suspects, culprits: &[usize], now: Instant) -> Option<Vec<usize>> {
        while !culprits.iter().all(|&culprit| suspects.is_left_out(culprit)) {
            suspects.record_failure(now).then_some(())?;
        }
        Some((0..4).filter(|&counter| suspects.is_left_out(counter)).collect())
    }

    #[test]
    fn only_the_culprits_stay_out() {
        for culprits in [&[0][..], &[1], &[2], &[3], &[1, 2]] {
            assert_eq!(search(&mut suspects(), culprits, Instant::now()).unwrap(), culprits);
        }
    }

    #[test]
    fn one_failure_or_a_failure_of_all_blames_no_counter() {
        let now = Instant::now();
        let mut suspects = suspects();
        assert!(suspects.record_failure(now));
        assert_eq!(search(&mut suspects, &[], now), Some(vec![]));
        assert_eq!(search(&mut suspects, &[0, 1, 2, 3], now), None);
        assert_eq!(search(&mut suspects, &[], now), Some(vec![]));
    }

    #[test]
    fn a_culprit_is_tried_again_ever_more_seldom() {
        let now = Instant::now();
        let mut suspects = suspects();
        for delay in [5, 10, 20].map(Duration::from_secs) {
            search(&mut suspects, &[3], now);
            assert!(!suspects.retry_if_due(now + delay - Duration::from_millis(1)));
            assert!(suspects.retry_if_due(now + delay));
            assert!(!suspects.is_left_out(3));
        }
    }
}
