//! What formulas need to know about the GPU that a profile was taken on.

/// A figure is `None` where no file or flag gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProfiledGpu {
    pub arch: String,
    pub compute_units: Option<u64>,
    pub simds_per_unit: Option<u64>,
    pub shader_arrays: Option<u64>,
    pub arrays_per_engine: Option<u64>,
    pub wave_size: Option<u64>,
    pub xccs: Option<u64>,
}

impl ProfiledGpu {
    pub fn new(arch: &str) -> Self {
        Self { arch: arch.trim().to_lowercase(), ..Self::default() }
    }

    /// The value that KFD would give under `key`.
    pub fn property(&self, key: &str) -> Option<u64> {
        let is_cdna = self.arch.starts_with("gfx9");
        let has_chiplets = self.arch.starts_with("gfx94") || self.arch == "gfx950";
        let simds = self.simds_per_unit.unwrap_or(if is_cdna { 4 } else { 2 });
        match key {
            "simd_count" => self.compute_units?.checked_mul(simds),
            "simd_per_cu" => Some(simds),
            "array_count" => self.shader_arrays,
            "simd_arrays_per_engine" => self.arrays_per_engine,
            "wave_front_size" => self.wave_size.or(is_cdna.then_some(64)),
            "num_xcc" => self.xccs.or((!has_chiplets).then_some(1)),
            _ => None,
        }
    }
}
