//! The `sysinfo.csv` that rocprof-compute writes beside its counters.

use std::collections::HashMap;
use std::path::Path;

use super::sheet::{Sheet, same_name};

const NUMBER_COLUMNS: [&str; 5] =
    ["cu_per_gpu", "simd_per_cu", "se_per_gpu", "wave_size", "num_xcd"];

#[derive(Default)]
pub struct SystemInfo {
    pub arch: Option<String>,
    numbers: HashMap<&'static str, u64>,
}

impl SystemInfo {
    /// Empty if there is no such file, or none that can be read.
    pub fn beside(counter_file: &Path) -> Self {
        Self::read(&counter_file.with_file_name("sysinfo.csv")).unwrap_or_default()
    }

    fn read(path: &Path) -> Option<Self> {
        let sheet = Sheet::open(path, |column| same_name(column, "gpu_arch")).ok()?;
        let row = sheet.rows().next()?.ok()?;
        let arch = Some(row.text(sheet.column(&["gpu_arch"])).to_lowercase());
        let number = |name| Some((name, row.count(sheet.column(&[name])?).ok()?? as u64));
        Some(Self { arch, numbers: NUMBER_COLUMNS.into_iter().filter_map(number).collect() })
    }

    /// Overrides a column of the file, if there is a `value`.
    pub fn set(&mut self, column: &'static str, value: Option<u64>) {
        self.numbers.extend(value.map(|value| (column, value)));
    }

    /// The value that KFD would give under `key`, on a GPU of `arch`.
    pub fn property(&self, arch: &str, key: &str) -> Option<u64> {
        let number = |name| self.numbers.get(name).copied().filter(|&value| value > 0);
        let is_cdna = arch.starts_with("gfx9");
        let has_chiplets = arch.starts_with("gfx94") || arch == "gfx950";
        let simds = number("simd_per_cu").unwrap_or(if is_cdna { 4 } else { 2 });
        match key {
            "simd_count" => number("cu_per_gpu")?.checked_mul(simds),
            "simd_per_cu" => Some(simds),
            // Expressions only ever divide these two, for the number of engines.
            "array_count" => number("se_per_gpu"),
            "simd_arrays_per_engine" => Some(1),
            "wave_front_size" => number("wave_size").or(is_cdna.then_some(64)),
            "num_xcc" => number("num_xcd").or((!has_chiplets).then_some(1)),
            _ => None,
        }
    }
}
