//! The `sysinfo.csv` that rocprof-compute writes beside its counters.

use std::collections::HashMap;
use std::path::Path;

use super::sheet::{Sheet, same_name};

const FIGURES: [&str; 5] = ["cu_per_gpu", "simd_per_cu", "se_per_gpu", "wave_size", "num_xcd"];

#[derive(Default)]
pub struct SystemInfo {
    pub arch: Option<String>,
    figures: HashMap<&'static str, u64>,
}

impl SystemInfo {
    /// Empty if there is no such file, or none that can be read.
    pub fn beside(counter_file: &Path) -> Self {
        let sheet =
            Sheet::open(&counter_file.with_file_name("sysinfo.csv"), |c| same_name(c, "gpu_arch"));
        let read = |sheet: Sheet| {
            let row = sheet.rows().next()?.ok()?;
            let figure = |name| Some((name, row.count(sheet.column(&[name])?).ok()?? as u64));
            let arch = Some(row.text(sheet.column(&["gpu_arch"])).to_lowercase());
            Some(Self { arch, figures: FIGURES.into_iter().filter_map(figure).collect() })
        };
        sheet.ok().and_then(read).unwrap_or_default()
    }

    pub fn set(&mut self, figure: &'static str, value: Option<u64>) {
        self.figures.extend(value.map(|value| (figure, value)));
    }

    /// The figure that KFD would give under `key`, on a GPU of `arch`.
    pub fn property(&self, arch: &str, key: &str) -> Option<u64> {
        let figure = |name| self.figures.get(name).copied().filter(|&value| value > 0);
        let is_cdna = arch.starts_with("gfx9");
        let simds = figure("simd_per_cu").unwrap_or(if is_cdna { 4 } else { 2 });
        match key {
            "simd_count" => figure("cu_per_gpu")?.checked_mul(simds),
            "simd_per_cu" => Some(simds),
            // Expressions only ever divide these two, for the number of engines.
            "array_count" => figure("se_per_gpu"),
            "simd_arrays_per_engine" => Some(1),
            "wave_front_size" => figure("wave_size").or(is_cdna.then_some(64)),
            "num_xcc" => {
                figure("num_xcd").or((!arch.starts_with("gfx94") && arch != "gfx950").then_some(1))
            }
            _ => None,
        }
    }
}
