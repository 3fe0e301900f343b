//! DRM's clients, which is where graphics and video work shows, and all use of GTT.

use std::collections::HashMap;
use std::time::Instant;

use super::fdinfo::{Client, ENGINES};
use crate::model::{Gap, GapKind, PciAddress};

type Totals = [u64; ENGINES.len()];

/// The sum of one process's clients on one agent.
#[derive(Clone)]
pub struct Figures {
    pub vram: Result<f64, Gap>,
    pub gtt: Result<f64, Gap>,
    /// In percent, in the order of [`ENGINES`].
    pub shares: Result<[f64; ENGINES.len()], Gap>,
    /// Which engines it has ever used.
    pub has_used: [bool; ENGINES.len()],
}

impl Figures {
    pub fn missing(gap: Gap) -> Self {
        let has_used = Default::default();
        Self { vram: Err(gap.clone()), gtt: Err(gap.clone()), shares: Err(gap), has_used }
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Result<f64, Gap>, b: Result<f64, Gap>| Ok(a? + b?);
        let shares =
            self.shares.and_then(|a| other.shares.map(|b| std::array::from_fn(|n| a[n] + b[n])));
        Self {
            vram: sum(self.vram, other.vram),
            gtt: sum(self.gtt, other.gtt),
            shares,
            has_used: std::array::from_fn(|n| self.has_used[n] || other.has_used[n]),
        }
    }

    pub fn has_worked(&self) -> bool {
        self.has_used.contains(&true)
    }

    pub fn is_empty(&self) -> bool {
        !self.has_worked() && self.vram == Ok(0.0) && self.gtt == Ok(0.0)
    }
}

/// Each client's engine totals, in this census and in the one before.
#[derive(Default)]
pub struct Ledger {
    before: HashMap<(PciAddress, u64), (Totals, Instant)>,
    now: HashMap<(PciAddress, u64), (Totals, Instant)>,
}

impl Ledger {
    pub fn turn_page(&mut self) {
        self.before = std::mem::take(&mut self.now);
    }

    /// `None` for a client that is already counted, through a duplicated or inherited descriptor.
    pub fn count(&mut self, client: &Client, read_at: Instant) -> Option<Figures> {
        let Some(key) = client.id.map(|id| (client.pci, id)) else {
            return Some(Figures::missing(GapKind::Unsupported.because("it needs Linux 5.19")));
        };
        if self.now.contains_key(&key) {
            return None;
        }
        let before = self.before.get(&key);
        // A total may dip for a moment, and must then hold until it has caught up.
        let totals: Totals =
            std::array::from_fn(|n| client.engines[n].max(before.map_or(0, |b| b.0[n])));
        self.now.insert(key, (totals, read_at));
        let shares = before.ok_or_else(Gap::no_window).map(|(before, since)| {
            let nanoseconds = (read_at - *since).as_nanos().max(1) as f64;
            std::array::from_fn(|n| 100.0 * (totals[n] - before[n]) as f64 / nanoseconds)
        });
        let size = |bytes: Option<u64>| Ok(bytes.ok_or(GapKind::Unsupported)? as f64);
        let has_used = totals.map(|total| total > 0);
        Some(Figures { vram: size(client.vram), gtt: size(client.gtt), shares, has_used })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_share_is_engine_time_over_wall_time_and_a_dip_is_held() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        let shares = [(0, 100), (1, 350), (2, 300), (4, 1350)].map(|(second, millis)| {
            let engines = [millis * 1_000_000, 0, 0, 0, 0];
            let client = Client { id: Some(7), engines, ..Client::default() };
            ledger.turn_page();
            let figures = ledger.count(&client, start + Duration::from_secs(second));
            assert!(ledger.count(&client, start).is_none());
            figures.unwrap().shares.ok().map(|shares| shares[0])
        });
        assert_eq!(shares, [None, Some(25.0), Some(0.0), Some(50.0)]);
    }
}
