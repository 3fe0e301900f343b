//! The load on one XCC, and the power, clock and temperature that follow from it.

pub const MAX_POWER: f64 = 750.0;
pub const TOP_CLOCK: f64 = 2.1e9;
pub const MEMORY_PEAK: f64 = 5.3248e12;
pub const VRAM_BYTES: f64 = 192.0 * (1_u64 << 30) as f64;
/// One XGMI link, in one direction.
pub const LINK_PEAK: f64 = 64e9;
const IDLE_POWER: f64 = 135.0;

/// Every field is a share from 0 to 1. Shares of time are of all time, not of busy time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub busy: f64,
    /// Compute units that hold a wave.
    pub units: f64,
    pub waves: f64,
    pub matrix: f64,
    pub vector: f64,
    pub memory: f64,
    pub l2_hits: f64,
    pub links: f64,
    pub vram: f64,
    /// Time throttled by heat.
    pub overheated: f64,
}

impl Load {
    pub const IDLE: Self = Self {
        busy: 0.0,
        units: 0.0,
        waves: 0.0,
        matrix: 0.0,
        vector: 0.0,
        memory: 0.0,
        l2_hits: 0.0,
        links: 0.0,
        vram: 0.0,
        overheated: 0.0,
    };
    pub const MATRIX_PRODUCT: Self = Self::working([0.98, 0.26, 0.78, 0.14, 0.34, 0.81, 0.05]);
    pub const ALL_REDUCE: Self = Self::working([0.22, 0.05, 0.0, 0.04, 0.12, 0.35, 0.74]);
    pub const DECODE: Self = Self::working([0.95, 0.71, 0.06, 0.21, 0.8, 0.18, 0.0]);
    /// A few waves that spin until a peer arrives.
    pub const WAITING: Self = Self::working([0.05, 0.004, 0.0, 0.003, 0.001, 0.97, 0.0]);

    const fn working([units, waves, matrix, vector, memory, l2_hits, links]: [f64; 7]) -> Self {
        Self { busy: 1.0, units, waves, matrix, vector, memory, l2_hits, links, ..Self::IDLE }
    }

    /// `other` for `share` of the time, and this for the rest.
    pub fn mixed_with(self, other: Self, share: f64) -> Self {
        let mix = |ours: f64, theirs: f64| ours + (theirs - ours) * share.clamp(0.0, 1.0);
        Self {
            busy: mix(self.busy, other.busy),
            units: mix(self.units, other.units),
            waves: mix(self.waves, other.waves),
            matrix: mix(self.matrix, other.matrix),
            vector: mix(self.vector, other.vector),
            memory: mix(self.memory, other.memory),
            l2_hits: mix(self.l2_hits, other.l2_hits),
            links: mix(self.links, other.links),
            vram: mix(self.vram, other.vram),
            overheated: mix(self.overheated, other.overheated),
        }
    }

    pub fn mean(loads: impl Iterator<Item = Self>) -> Self {
        let add = |mean: Self, (index, load)| mean.mixed_with(load, 1.0 / (index + 1) as f64);
        loads.enumerate().fold(Self::IDLE, add)
    }

    fn unthrottled_power(self) -> f64 {
        let work = 60.0 * self.units + 590.0 * self.matrix + 200.0 * self.vector;
        IDLE_POWER + 40.0 * self.busy + work + 390.0 * self.memory
    }

    pub fn power_throttled(self) -> f64 {
        ((self.unthrottled_power() - MAX_POWER) / 120.0).clamp(0.0, 1.0) * (1.0 - self.overheated)
    }

    pub fn clock(self) -> f64 {
        TOP_CLOCK * (1.0 - 0.12 * self.power_throttled() - 0.42 * self.overheated)
    }

    pub fn power(self) -> f64 {
        let work = (self.unthrottled_power() - IDLE_POWER) * (1.0 - 0.42 * self.overheated);
        (IDLE_POWER + work).min(MAX_POWER)
    }

    pub fn junction_temperature(self) -> f64 {
        let cooled = 31.0 + 0.068 * self.power();
        cooled + (99.0 - cooled) * (2.0 * self.overheated).min(1.0)
    }
}
