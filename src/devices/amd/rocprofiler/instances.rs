//! Some versions of the SDK read more or fewer instances of a block than the chip has.

use super::assets::{Architecture, instance_count};
use super::catalogue::Chip;
use crate::model::{Gap, GapKind, Total};

/// Versions from this one on may give zeros for disabled units. Earlier ones read a neighbour.
const FIRST_TO_SKIP_DISABLED: (u32, u32) = (1, 3);

/// Fails if the sum of `instances` is not that of the chip's.
pub fn check_instances(
    chip: &Chip,
    sdk_version: (u32, u32),
    block: &str,
    instances: &[Total],
) -> Result<(), Gap> {
    let mismatch = |read: usize, present: usize, effect: &str| {
        let cause = format!(
            "this ROCm reads {read} instances of {block} where the chip has {present}, so {effect}"
        );
        Err(GapKind::Unsupported.because(cause).with_fix("install ROCm 10 or later"))
    };
    if let Some(present) = instance_count(&chip.arch, block)
        && instances.len() < present
    {
        return mismatch(instances.len(), present, "it misses events");
    }
    let per_instance = Architecture::of(&chip.arch).units_per_instance.get(block);
    let Some((units, &per_instance)) = chip.compute_units().zip(per_instance) else {
        return Ok(());
    };
    let present = (units as usize).div_ceil(per_instance);
    let was_read = |total: &&Total| sdk_version < FIRST_TO_SKIP_DISABLED || total.count > 0.0;
    match instances.iter().filter(was_read).count() {
        read if read > present => mismatch(read, present, "it counts some twice"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `moving` instances have counted, and `still` ones have not.
    fn passes(
        arch: &str,
        units: u64,
        sdk: (u32, u32),
        block: &str,
        [moving, still]: [usize; 2],
    ) -> bool {
        let chip = Chip::new(arch, |key| Some(if key == "simd_count" { 2 * units } else { 2 }));
        let mut instances = vec![Total { count: 1.0, nanoseconds: 1 }; moving];
        instances.resize(moving + still, Total::default());
        check_instances(&chip, sdk, block, &instances).is_ok()
    }

    #[test]
    fn disabled_units_must_read_as_zeros() {
        assert!(passes("gfx1100", 96, (1, 0), "SQ", [48, 0]));
        assert!(!passes("gfx1100", 84, (1, 0), "SQ", [48, 0]));
        assert!(!passes("gfx1101", 54, (1, 0), "SQ", [2, 28]));
        assert!(!passes("gfx1100", 84, (1, 3), "SQ", [48, 0]));
        assert!(passes("gfx1100", 84, (1, 3), "SQ", [42, 6]));
        assert!(passes("gfx1100", 84, (1, 0), "TA", [96, 0]));
    }

    #[test]
    fn every_l2_channel_must_be_read() {
        assert!(!passes("gfx1151", 40, (1, 1), "GL2C", [4, 0]));
        assert!(passes("gfx1151", 40, (1, 1), "GL2C", [4, 4]));
        assert!(passes("gfx1150", 16, (1, 1), "GL2C", [4, 0]));
    }
}
