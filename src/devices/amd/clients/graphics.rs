//! Turns DRM's client totals into usage. Graphics, video and all use of GTT show only here.

use std::array;
use std::collections::HashMap;
use std::time::Instant;

use super::fdinfo::{Client, ENGINES};
use crate::model::{Gap, GapKind, PciAddress};

type PerEngine<T> = [T; ENGINES.len()];
/// A GPU and a client id.
type ClientKey = (PciAddress, u64);

/// Of one client, or of all that one process has on one agent.
pub struct DrmUsage {
    pub vram: Result<f64, Gap>,
    pub gtt: Result<f64, Gap>,
    pub percents: Result<PerEngine<f64>, Gap>,
    pub has_ever_used: PerEngine<bool>,
}

impl DrmUsage {
    pub fn missing(gap: Gap) -> Self {
        let has_ever_used = PerEngine::default();
        Self { vram: Err(gap.clone()), gtt: Err(gap.clone()), percents: Err(gap), has_ever_used }
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |a: PerEngine<f64>, b: PerEngine<f64>| array::from_fn(|i| a[i] + b[i]);
        Self {
            vram: self.vram.and_then(|vram| Ok(vram + other.vram?)),
            gtt: self.gtt.and_then(|gtt| Ok(gtt + other.gtt?)),
            percents: self.percents.and_then(|percents| Ok(add(percents, other.percents?))),
            has_ever_used: array::from_fn(|i| self.has_ever_used[i] || other.has_ever_used[i]),
        }
    }

    pub fn has_engine_time(&self) -> bool {
        self.has_ever_used.contains(&true)
    }

    pub fn is_empty(&self) -> bool {
        !self.has_engine_time() && self.vram == Ok(0.0) && self.gtt == Ok(0.0)
    }
}

/// Each client's nanoseconds on each engine, and when they were read, in two successive scans.
#[derive(Default)]
pub struct EngineTimes {
    previous: HashMap<ClientKey, (PerEngine<u64>, Instant)>,
    current: HashMap<ClientKey, (PerEngine<u64>, Instant)>,
}

impl EngineTimes {
    pub fn begin_scan(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    /// `None` for a client already seen in this scan, through a duplicated or inherited descriptor.
    pub fn record(&mut self, client: &Client, read_at: Instant) -> Option<DrmUsage> {
        let Some(key) = client.id.map(|id| (client.pci, id)) else {
            return Some(DrmUsage::missing(GapKind::Unsupported.because("it needs Linux 5.19")));
        };
        if self.current.contains_key(&key) {
            return None;
        }
        let mut totals = client.engines;
        let mut percents = Err(Gap::no_window());
        if let Some((before, since)) = self.previous.get(&key) {
            // DRM allows a total to dip. The reader must keep the larger one until it catches up.
            totals = array::from_fn(|i| totals[i].max(before[i]));
            let elapsed = (read_at - *since).as_nanos().max(1) as f64;
            percents = Ok(array::from_fn(|i| 100.0 * (totals[i] - before[i]) as f64 / elapsed));
        }
        self.current.insert(key, (totals, read_at));
        let size = |bytes: Option<u64>| Ok(bytes.ok_or(GapKind::Unsupported)? as f64);
        let has_ever_used = totals.map(|total| total > 0);
        Some(DrmUsage { vram: size(client.vram), gtt: size(client.gtt), percents, has_ever_used })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_share_is_engine_time_over_wall_time_and_a_dip_is_held() {
        let mut times = EngineTimes::default();
        let start = Instant::now();
        let shares = [(0, 100), (1, 350), (2, 300), (4, 1350)].map(|(second, millis)| {
            let engines = [millis * 1_000_000, 0, 0, 0, 0];
            let client = Client { id: Some(7), engines, ..Client::default() };
            times.begin_scan();
            let usage = times.record(&client, start + Duration::from_secs(second));
            assert!(times.record(&client, start).is_none());
            usage.unwrap().percents.ok().map(|percents| percents[0])
        });
        assert_eq!(shares, [None, Some(25.0), Some(0.0), Some(50.0)]);
    }
}
