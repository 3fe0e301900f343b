//! AMD's part of a bundle: the files of `assets/amd/bundle.toml`, and those with serial numbers.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::rocm::rocm_directories;
use crate::model::PciAddress;
use crate::os::sysfs::{hex, names, value_of};
use crate::os::tree_copy::TreeCopy;

pub const KFD_PROCESSES: &str = "sys/class/kfd/kfd/proc";
const KFD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const SERIAL_PROPERTIES: [&str; 2] = ["unique_id", "hive_id"];
const LIBRARIES: [&str; 4] =
    ["librocprofiler-sdk.so.", "libhsa-runtime64.so.", "libamd_smi.so.", "librocm_smi64.so."];

static FILES: LazyLock<Files> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/amd/bundle.toml")).expect("bundle.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Files {
    passive: Vec<String>,
    waking: Vec<String>,
    directories: Vec<String>,
    bridge: Vec<String>,
    machine: Vec<String>,
    process: Vec<String>,
}

#[derive(Default)]
pub struct AmdFiles {
    /// Serial numbers become 1, 2, 3 and so on, so that what shared one still does.
    serials: HashMap<u64, u64>,
    /// The address and the render minor of each KFD node.
    nodes: Vec<(PciAddress, u64)>,
}

impl AmdFiles {
    /// Copies the files that belong to no one GPU.
    pub fn of_machine(copy: &mut TreeCopy) -> Self {
        let mut files = Self::default();
        for pattern in &FILES.machine {
            copy.copy("", pattern);
        }
        copy.copy_edited(KFD_NODES, "#/properties", |properties| {
            files.nodes.extend(address_and_minor(properties));
            properties.lines().map(|line| files.without_serial(line) + "\n").collect()
        });
        files
    }

    /// `why_not_wake` is the reason to leave the GPU alone, if there is one.
    pub fn copy_gpu(&mut self, copy: &mut TreeCopy, device: &Path, why_not_wake: Option<&str>) {
        for pattern in &FILES.directories {
            copy.find(device, pattern);
        }
        for pattern in &FILES.passive {
            copy.copy(device, pattern);
        }
        copy.copy_edited(device, "unique_id", |id| {
            format!("{:016x}\n", self.replace(hex(id.trim())))
        });
        copy.copy_edited(device, "xgmi_hive_info/xgmi_hive_id", |id| {
            format!("{}\n", self.replace(id.trim().parse().ok()))
        });

        let partitions = self.partitions(copy, device);
        let devices = std::iter::once(device).chain(partitions.iter().map(PathBuf::as_path));
        let bridges = device.ancestors().skip(1).filter(|path| address_of(path).is_some());
        let lists = devices.map(|path| (path, &FILES.waking));
        for (directory, patterns) in lists.chain(bridges.map(|path| (path, &FILES.bridge))) {
            for pattern in patterns {
                match why_not_wake {
                    Some(reason) => copy.leave_out(directory, pattern, reason),
                    None => copy.copy(directory, pattern),
                }
            }
        }
    }

    /// The devices that own the render nodes of a GPU's partitions after the first.
    fn partitions(&self, copy: &mut TreeCopy, device: &Path) -> Vec<PathBuf> {
        let gpu = address_of(device);
        let nodes = self.nodes.iter().filter(|(at, _)| Some(at.without_function()) == gpu);
        let owners = nodes
            .flat_map(|(_, minor)| copy.find("sys/class/drm", &format!("renderD{minor}/device")));
        owners.filter(|owner| address_of(owner).is_none()).collect()
    }

    fn without_serial(&mut self, line: &str) -> String {
        match line.split_once(' ') {
            Some((key, serial)) if SERIAL_PROPERTIES.contains(&key) => {
                format!("{key} {}", self.replace(serial.trim().parse().ok()))
            }
            _ => line.into(),
        }
    }

    /// 0 means that there is none.
    fn replace(&mut self, serial: Option<u64>) -> u64 {
        let next = self.serials.len() as u64 + 1;
        serial.filter(|&serial| serial != 0).map_or(0, |s| *self.serials.entry(s).or_insert(next))
    }
}

/// Whether the device, whose `uevent` has been copied, is bound to one of AMD's drivers.
pub fn is_amd(copy: &mut TreeCopy, device: &Path) -> bool {
    let link = copy.find(device, "driver").pop();
    let linked = link.as_ref().and_then(|link| link.file_name()?.to_str());
    let uevent = copy.text(&device.join("uevent")).unwrap_or_default();
    matches!(linked.or(value_of(uevent, "DRIVER", '=')), Some("amdgpu" | "radeon"))
}

pub fn copy_kfd_processes(copy: &mut TreeCopy) {
    for process in copy.find(KFD_PROCESSES, "#") {
        for pattern in &FILES.process {
            copy.copy(&process, pattern);
        }
        // This read queries the hardware, and could wake a GPU that no queue is keeping awake.
        let queues = copy.find(&process, "queues/#/gpuid");
        let gpus = queues.iter().filter_map(|path| copy.text(path)?.parse::<u64>().ok());
        for id in BTreeSet::from_iter(gpus) {
            copy.copy(&process, &format!("stats_{id}/cu_occupancy"));
        }
    }
}

/// The files of ROCm's libraries, whose names hold their versions. None is loaded.
pub fn installed_libraries() -> BTreeSet<PathBuf> {
    let mut libraries = BTreeSet::new();
    for directory in rocm_directories() {
        let is_ours = |name: &String| LIBRARIES.iter().any(|library| name.starts_with(library));
        let files = names(&directory).into_iter().filter(is_ours);
        libraries.extend(files.flat_map(|name| directory.join(name).canonicalize()));
    }
    libraries
}

fn address_of(device: &Path) -> Option<PciAddress> {
    device.file_name()?.to_str()?.parse().ok()
}

fn address_and_minor(properties: &str) -> Option<(PciAddress, u64)> {
    let property = |key| value_of(properties, key, ' ')?.parse::<u64>().ok();
    let address = PciAddress {
        domain: property("domain").unwrap_or(0).try_into().ok()?,
        location: property("location_id")?.try_into().ok()?,
    };
    Some((address, property("drm_render_minor")?))
}

#[cfg(test)]
mod tests {
    use toml::{Table, Value};
    use wildmatch::WildMatch;

    use super::*;

    /// The keys of `sensors.toml` whose text is no file's name. That of any new key is taken for one.
    const NOT_FILES: &str = "name arch limit show field filled rate states";

    fn lists(patterns: &[String], file: &str) -> bool {
        patterns.iter().any(|pattern| WildMatch::new(&pattern.replace('#', "*")).matches(file))
    }

    /// The files that the methods anywhere within `value` name.
    fn files_in(value: &Value) -> Vec<String> {
        let of_key = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
            ("hwmon", Some(name)) => vec![format!("hwmon/hwmon0/{name}")],
            ("link_level" | "link_top_level", _) => vec!["pp_dpm_pcie".into()],
            ("ecc", _) => vec!["ras/umc_err_count".into(), "ras/aca_umc".into()],
            (key, Some(name)) if !NOT_FILES.split(' ').any(|other| other == key) => {
                vec![name.into()]
            }
            _ => files_in(value),
        };
        match value {
            Value::Array(items) => items.iter().flat_map(files_in).collect(),
            Value::Table(keys) => keys.iter().flat_map(of_key).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn every_file_of_a_sensor_is_listed_and_only_passive_ones_as_passive() {
        let table: Table = include_str!("../../../assets/amd/sensors.toml").parse().unwrap();
        let mut checked = 0;
        for sensor in table["sensor"].as_array().unwrap() {
            let is_passive = sensor.get("passive") == Some(&Value::Boolean(true));
            for file in files_in(sensor) {
                assert_eq!(lists(&FILES.passive, &file), is_passive, "{file}");
                assert_eq!(lists(&FILES.waking, &file), !is_passive, "{file}");
                checked += 1;
            }
        }
        assert!(checked > 30);
    }

    #[test]
    fn no_pattern_takes_a_slow_or_identifying_file() {
        for file in
            ["pcie_bw", "serial_number", "unique_id", "config", "rom", "ras/gpu_vram_bad_pages"]
        {
            assert!(!lists(&FILES.passive, file) && !lists(&FILES.waking, file), "{file}");
        }
    }
}
