//! Splits a process's memory into VRAM and GTT, so that no byte shows in both.
//!
//! KFD counts what a process asked for as VRAM, and DRM where it lies. An APU's driver may put it
//! in GTT.

use crate::devices::amd::Gpu;
use crate::devices::amd::chips::{Chip, Memory};
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{text, unsigned};

type Bytes = Result<f64, Gap>;

/// Where the driver puts what a compute process asks for as VRAM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Vram,
    /// An APU's VRAM, though some kernels use GTT however large that is.
    CarveOut,
    /// The GTT of an APU, which is larger than its VRAM.
    Gtt,
    /// The GPU's only memory, which KFD calls VRAM and DRM calls GTT.
    Unified,
}

impl Placement {
    pub fn of(gpu: &Gpu) -> Self {
        let size = |name| unsigned(&text(gpu.directory.join(name))?);
        // What KFD offers as the GPU's memory.
        let pool = gpu.whole().and_then(|node| node.memory_bytes);
        let is_gtt_larger = || {
            let vram = size("mem_info_vram_total");
            vram < size("mem_info_gtt_total") && vram != pool
        };
        match Chip::find(gpu.device_id).map(|chip| chip.memory) {
            Some(Memory::Dedicated) => Self::Vram,
            Some(Memory::Unified) => Self::Unified,
            Some(Memory::CarveOut) if is_gtt_larger() => Self::Gtt,
            Some(Memory::CarveOut) => Self::CarveOut,
            // Only an APU offers more than its VRAM.
            None if pool
                .zip(size("mem_info_vram_total"))
                .is_some_and(|(pool, vram)| pool > vram) =>
            {
                Self::Gtt
            }
            None => Self::Vram,
        }
    }

    /// A compute process's VRAM and GTT, from KFD's figure and DRM's two.
    pub fn split(self, kfd: Bytes, [vram, gtt]: [Bytes; 2]) -> [Bytes; 2] {
        let either = |best: Bytes, next: Bytes| best.or_else(|gap| next.or(Err(gap)));
        match self {
            Self::Vram => [either(kfd, vram), gtt],
            Self::CarveOut => [either(vram, kfd), gtt],
            Self::Gtt => [vram, either(gtt, kfd)],
            Self::Unified => {
                let gap = GapKind::Unsupported.because("this GPU has one memory, shown as VRAM");
                [either(kfd, gtt), Err(gap)]
            }
        }
    }
}
