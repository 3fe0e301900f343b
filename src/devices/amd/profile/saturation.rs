//! Tells whether a 32-bit counter filled up. Each instance then stays at its maximum, but most
//! files hold only the sum of all instances.

use super::columns::block_of;
use super::dispatch::Count;
use super::gpu::ProfiledGpu;
use crate::devices::amd::rocprofiler::Architecture;

const MAXIMUM: f64 = u32::MAX as f64;
/// Work is never spread quite evenly, so with the mean this high the busiest instance counts as full.
const NEARLY_FULL: f64 = 0.9 * MAXIMUM;
/// These counters have an instance in each workgroup processor.
const UNITS_PER_INSTANCE: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saturation {
    No,
    /// The sum is large enough to hide a full instance.
    Possible,
    Yes,
}

pub fn saturation(gpu: &ProfiledGpu, name: &str, count: &Count) -> Saturation {
    let sum = count.total.unwrap_or(0.0).max(count.channel_sum());
    if sum < NEARLY_FULL || !has_32_bits(&gpu.arch, name) {
        return Saturation::No;
    }
    let instances = gpu.compute_units.map(|units| units.div_ceil(UNITS_PER_INSTANCE) as f64);
    let has_all_channels = count.channel_count > 0 && count.first_missing_channel().is_none();
    let is_full = |value: f64| value > 0.0 && value % MAXIMUM == 0.0;
    if is_full(sum) || count.channels.iter().any(|&(_, value)| is_full(value)) {
        Saturation::Yes
    } else if name.ends_with("_avr") {
        // The mean over instances, which is nearly full.
        Saturation::Yes
    } else if sum < MAXIMUM
        || (has_all_channels && count.channels.iter().all(|one| one.1 < MAXIMUM))
    {
        Saturation::No
    } else if instances.is_some_and(|instances| sum / instances >= NEARLY_FULL) {
        Saturation::Yes
    } else {
        Saturation::Possible
    }
}

pub fn has_32_bits(arch: &str, counter: &str) -> bool {
    // The counters named SQC are in the SQ block.
    let block = block_of(counter).map(|block| block.replace("SQC", "SQ"));
    block.is_some_and(|block| Architecture::of(arch).narrow.contains(&block))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(arch: &str, compute_units: Option<u64>) -> ProfiledGpu {
        ProfiledGpu { compute_units, ..ProfiledGpu::new(arch) }
    }

    #[test]
    fn a_sum_shows_full_instances_as_far_as_it_can() {
        let cases = [
            ("gfx1201", Some(64), "SQ_WAVE_CYCLES", 32.0 * MAXIMUM, Saturation::Yes),
            ("gfx1151", None, "SQC_LDS_IDX_ACTIVE", 3.0 * MAXIMUM, Saturation::Yes),
            ("gfx1201", Some(64), "SQ_WAVE_CYCLES", 30.0 * MAXIMUM + 8e9, Saturation::Yes),
            ("gfx1201", None, "SQ_WAVE_CYCLES_max", MAXIMUM, Saturation::Yes),
            ("gfx1201", None, "SQ_WAVE_CYCLES_avr", MAXIMUM - 1e6, Saturation::Yes),
            ("gfx1201", Some(64), "SQ_WAVE_CYCLES", 2e10, Saturation::Possible),
            ("gfx1201", Some(64), "SQ_WAVE_CYCLES", MAXIMUM - 1.0, Saturation::No),
            ("gfx1201", Some(64), "GL2C_HIT", 32.0 * MAXIMUM, Saturation::No),
            ("gfx1030", Some(64), "SQ_WAVE_CYCLES", 32.0 * MAXIMUM, Saturation::No),
            ("gfx942", Some(304), "SQ_WAVE_CYCLES", 32.0 * MAXIMUM, Saturation::No),
        ];
        for (arch, units, name, total, expected) in cases {
            let count = Count { total: Some(total), ..Count::default() };
            assert_eq!(saturation(&gpu(arch, units), name, &count), expected, "{arch} {total}");
        }
    }

    #[test]
    fn instances_settle_it() {
        let with_second = |value| {
            let count =
                Count { total: None, channels: vec![(0, 9.0), (1, value)], channel_count: 2 };
            saturation(&gpu("gfx1100", Some(96)), "SQ_WAIT_ANY", &count)
        };
        assert_eq!([MAXIMUM, MAXIMUM - 1.0].map(with_second), [Saturation::Yes, Saturation::No]);
    }
}
