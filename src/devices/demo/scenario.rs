//! What each GPU is doing over time in each scenario. All times are in seconds.

use std::f64::consts::TAU;
use std::ops::Range;

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::load::Load;
use super::{XCCS, problems};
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
    /// Jobs that are slow, each for a reason of its own
    Problems,
}

/// In training, the GPU that overheats.
pub const STRAGGLER: usize = 5;
/// In inference, the GPU that is idle between batch jobs.
pub const BATCH: usize = 7;
// The GPU that has each fault.
const SLEEPING: usize = 1;
pub const CRASHING: usize = 2;
pub const OVERHEATING: usize = 3;
/// Its job needs more memory than it has, and that memory has errors.
pub const THRASHING: usize = 4;
pub const VANISHING: usize = 6;
/// Its job hangs, and its PCIe link is bad.
pub const HANGING: usize = 7;

/// How often the crashing GPU's job touches a bad address, so that the GPU is reset.
pub const CRASH_PERIOD: f64 = 30.0;
const SAMPLES_PER_WINDOW: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub scenario: Scenario,
    pub seed: u64,
    pub gpu: usize,
}

impl Workload {
    /// Whether this is that GPU of the faults scenario.
    pub fn has_fault(self, gpu: usize) -> bool {
        self.scenario == Scenario::Faults && self.gpu == gpu
    }

    pub fn mean_load(self, xccs: Range<usize>, span: &Range<f64>) -> Load {
        let length = span.end - span.start;
        let time = |n| span.start + length * (f64::from(n) + 0.5) / f64::from(SAMPLES_PER_WINDOW);
        let samples = |xcc| (0..SAMPLES_PER_WINDOW).map(move |n| self.load(xcc, time(n)));
        Load::mean(xccs.flat_map(samples))
    }

    /// What keeps this GPU from being read, if anything does.
    pub fn outage(self, time: f64) -> Option<(State, Gap)> {
        if self.has_fault(SLEEPING) && time % 40.0 < 25.0 {
            Some((State::Asleep, GapKind::Asleep.because("the GPU is powered down")))
        } else if self.has_fault(CRASHING) && time % CRASH_PERIOD < 12.0 {
            Some((State::Unresponsive, GapKind::Stale.because("the read has not returned")))
        } else if self.has_fault(VANISHING) && time % 50.0 < 15.0 {
            Some((State::Gone, GapKind::Error.because("the device is gone")))
        } else {
            None
        }
    }

    /// The number of the batch job that is running, if any is.
    pub fn batch_job(time: f64) -> Option<u32> {
        (8.0..22.0).contains(&(time % 40.0)).then_some((time / 40.0) as u32)
    }

    fn load(self, xcc: usize, time: f64) -> Load {
        // Random streams. GPUs that work on one job share theirs.
        let of_gpu = self.gpu as u64;
        let of_xcc = (self.gpu * XCCS + xcc) as u64;
        let load = match (self.scenario, self.gpu) {
            (Scenario::Training, _) => self.training(time),
            (Scenario::Problems, gpu) => problems::load(gpu, self.computing(of_gpu, time), time),
            (Scenario::Inference, BATCH) if Self::batch_job(time).is_some() => {
                Load { links: 0.0, ..self.computing(of_gpu, time) }
            }
            (Scenario::Inference, BATCH) | (Scenario::Faults, SLEEPING) => Load::IDLE,
            (Scenario::Inference, ..=5) => {
                let load = self.serving(of_gpu / 4, time);
                Load { links: 0.3 * load.busy, ..load }
            }
            (Scenario::Inference, _) | (Scenario::Faults, THRASHING | VANISHING) => {
                self.serving(of_gpu, time)
            }
            (Scenario::Partitions, _) => match (self.random(of_xcc, 0) * 5.0) as u8 {
                0 => Load::IDLE,
                1 | 2 => self.serving(of_xcc, time),
                3 => Load { vram: 0.3, ..Load::WAITING },
                _ => Load { links: 0.0, ..self.computing(of_xcc, time) },
            },
            (Scenario::Faults, OVERHEATING) => {
                Load { overheated: 0.8, ..self.computing(of_gpu, time) }
            }
            (Scenario::Faults, HANGING) => Load { vram: 0.88, ..Load::WAITING },
            (Scenario::Faults, _) => self.computing(of_gpu, time),
        };
        let idle = Load { vram: load.vram, ..Load::IDLE };
        load.mixed_with(idle, 0.02 * self.noise(of_xcc + 900, time))
    }

    /// Each step computes and then exchanges gradients. The others wait for the straggler.
    fn training(self, time: f64) -> Load {
        let heat = (0.55 + 0.6 * (time * TAU / 70.0).cos()).clamp(0.0, 0.9);
        let exchange = (1.5 * (time * TAU / 11.0 - 1.0).sin() - 0.55).clamp(0.04, 0.8);
        let compute = self.computing(self.gpu as u64, time);
        let work = match self.gpu {
            STRAGGLER => Load { overheated: heat, ..compute },
            _ => compute.mixed_with(Load::WAITING, 0.42 * heat),
        };
        let step = work.mixed_with(Load::ALL_REDUCE, exchange);
        let vram = 0.86 + 0.03 * self.random(self.gpu as u64, 1);
        Load { vram, overheated: work.overheated, ..step }
    }

    fn computing(self, stream: u64, time: f64) -> Load {
        let memory_bound = 0.14 * self.noise(stream, time / 2.0);
        Load { vram: 0.72, ..Load::MATRIX_PRODUCT.mixed_with(Load::DECODE, memory_bound) }
    }

    /// Requests come in waves, and each new batch begins with a burst of matrix work.
    fn serving(self, stream: u64, time: f64) -> Load {
        let demand = (0.45 + 0.9 * self.noise(stream + 300, time / 12.0)).min(1.0);
        let prefill = (2.0 * self.noise(stream + 600, time / 1.5) - 1.3).max(0.0);
        let work = Load::DECODE.mixed_with(Load::MATRIX_PRODUCT, prefill);
        Load { vram: 0.62 + 0.3 * demand, links: 0.0, ..Load::IDLE.mixed_with(work, demand) }
    }

    /// Wanders smoothly between 0 and 1, about once per unit of `x`.
    fn noise(self, stream: u64, x: f64) -> f64 {
        let [from, to] = [0, 1].map(|step| self.random(stream, x.floor() as i64 + step));
        let t = x - x.floor();
        from + (to - from) * t * t * (3.0 - 2.0 * t)
    }

    /// A number from 0 to 1, hashed from the seed and the arguments with SplitMix64.
    pub fn random(self, stream: u64, index: i64) -> f64 {
        let mix = |z: u64, input: u64| {
            let z = z.wrapping_add(input).wrapping_add(0x9e37_79b9_7f4a_7c15);
            let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            z ^ z >> 31
        };
        let hash = [self.seed, stream, index as u64].into_iter().fold(0, mix);
        (hash >> 11) as f64 / (1_u64 << 53) as f64
    }
}
