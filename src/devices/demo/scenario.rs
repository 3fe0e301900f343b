//! What each GPU is doing at each moment of each story.

use std::f64::consts::TAU;
use std::ops::Range;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::jobs::VISITED;
use super::load::Load;
use crate::model::{Gap, GapKind, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[derive(EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scenario {
    /// Data-parallel training, held up by one overheating GPU
    Training,
    /// Memory-bound decoding under changing demand
    Inference,
    /// Every GPU split into eight, with a different job on each partition
    Partitions,
    /// Sleep, resets, a lost device, heat, bad links and memory errors
    Faults,
}

pub const STRAGGLER: usize = 5;
/// Moments at which a window is sampled.
const STEPS: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub scenario: Scenario,
    pub seed: u64,
    pub gpu: usize,
}

impl Workload {
    /// The mean load of some XCCs over a span of seconds.
    pub fn mean(self, xccs: Range<usize>, span: Range<f64>) -> Load {
        let moment = |step| {
            span.start + (span.end - span.start) * (f64::from(step) + 0.5) / f64::from(STEPS)
        };
        Load::mean(xccs.flat_map(|xcc| (0..STEPS).map(move |step| self.at(xcc, moment(step)))))
    }

    /// What keeps this GPU from being read, if anything does.
    pub fn trouble(self, time: f64) -> Option<(State, Gap)> {
        let during = |period: f64, length: f64| time % period < length;
        match (self.scenario, self.gpu) {
            (Scenario::Faults, 1) if during(40.0, 25.0) => {
                Some((State::Asleep, GapKind::Asleep.because("the GPU is powered down")))
            }
            (Scenario::Faults, 2) if during(30.0, 12.0) => {
                Some((State::Unresponsive, GapKind::Stale.because("the read has not returned")))
            }
            (Scenario::Faults, 6) if during(50.0, 15.0) => {
                Some((State::Gone, GapKind::Error.because("the device is gone")))
            }
            _ => None,
        }
    }

    pub fn corrected_errors(self, time: f64) -> f64 {
        if (self.scenario, self.gpu) == (Scenario::Faults, 4) {
            17.0 + (time / 6.0).floor()
        } else {
            0.0
        }
    }

    fn at(self, xcc: usize, time: f64) -> Load {
        let own = (self.gpu * 8 + xcc) as u64;
        let load = match (self.scenario, self.gpu) {
            (Scenario::Training, _) => self.training(time),
            (Scenario::Inference, VISITED) if self.visit(time).is_some() => {
                Load { links: 0.0, ..self.computing(7, time) }
            }
            (Scenario::Inference, VISITED) | (Scenario::Faults, 1) => Load::IDLE,
            (Scenario::Inference, ..=5) => {
                let load = self.serving(self.gpu as u64 / 4, time);
                Load { links: 0.3 * load.busy, ..load }
            }
            (Scenario::Inference, _) | (Scenario::Faults, 4 | 6) => {
                self.serving(self.gpu as u64, time)
            }
            (Scenario::Partitions, _) => match (self.random(own, 0) * 5.0) as u8 {
                0 => Load::IDLE,
                1 | 2 => self.serving(own, time),
                3 => Load { vram: 0.3, ..Load::WAITING },
                _ => Load { links: 0.0, ..self.computing(own, time) },
            },
            (Scenario::Faults, 3) => Load { overheated: 0.8, ..self.computing(3, time) },
            (Scenario::Faults, 7) => Load { vram: 0.88, ..Load::WAITING },
            (Scenario::Faults, _) => self.computing(self.gpu as u64, time),
        };
        load.mixed_with(Load { vram: load.vram, ..Load::IDLE }, 0.02 * self.noise(own + 900, time))
    }

    /// Each step computes and then exchanges gradients. The others spin until the straggler is done.
    fn training(self, time: f64) -> Load {
        let heat = (0.55 + 0.6 * (time * TAU / 70.0).cos()).clamp(0.0, 0.9);
        let exchange = (1.5 * (time * TAU / 11.0 - 1.0).sin() - 0.55).clamp(0.04, 0.8);
        let own = self.computing(self.gpu as u64, time);
        let work = match self.gpu {
            STRAGGLER => Load { overheated: heat, ..own },
            _ => own.mixed_with(Load::WAITING, 0.42 * heat),
        };
        let step = work.mixed_with(Load::ALL_REDUCE, exchange);
        Load {
            vram: 0.86 + 0.03 * self.random(self.gpu as u64, 1),
            overheated: work.overheated,
            ..step
        }
    }

    fn computing(self, stream: u64, time: f64) -> Load {
        let load =
            Load::MATRIX_PRODUCT.mixed_with(Load::DECODE, 0.14 * self.noise(stream, time / 2.0));
        Load { vram: 0.72, ..load }
    }

    /// Requests come in waves, and each new batch begins with a burst of matrix work.
    fn serving(self, stream: u64, time: f64) -> Load {
        let demand = (0.45 + 0.9 * self.noise(stream + 300, time / 12.0)).min(1.0);
        let prefill = (2.0 * self.noise(stream + 600, time / 1.5) - 1.3).max(0.0);
        let load =
            Load::IDLE.mixed_with(Load::DECODE.mixed_with(Load::MATRIX_PRODUCT, prefill), demand);
        Load { vram: 0.62 + 0.3 * demand, links: 0.0, ..load }
    }

    /// Wanders smoothly between 0 and 1, about once per unit of `x`.
    fn noise(self, stream: u64, x: f64) -> f64 {
        let (cell, along) = (x.floor() as i64, x - x.floor());
        let (from, to) = (self.random(stream, cell), self.random(stream, cell + 1));
        from + (to - from) * along * along * (3.0 - 2.0 * along)
    }

    /// SplitMix64's mixing step, as a number from 0 to 1.
    pub fn random(self, stream: u64, index: i64) -> f64 {
        let mix = |z: u64, input: u64| {
            let z = z.wrapping_add(input).wrapping_add(0x9e37_79b9_7f4a_7c15);
            let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            z ^ z >> 31
        };
        ([self.seed, stream, index as u64].into_iter().fold(0, mix) >> 11) as f64
            / (1_u64 << 53) as f64
    }
}
