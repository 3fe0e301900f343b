//! The targets whose parsers read files. Each gives the same bytes to every parser of its kind.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::SECOND;
use crate::analysis::Expectations;
use crate::cli::config::{Config, Presets, read_pmc_file};
use crate::devices::amd::AmdProvider;
use crate::devices::amd::hsa::CodeObject;
use crate::devices::amd::profile::{Evaluator, Profile, ProfiledGpu, SystemInfo};
use crate::devices::amd::rocprofiler::{Chip, counter_set, definitions_for};
use crate::devices::amd::xgmi::{Smi, SmiRoute};
use crate::devices::cpu::CpuProvider;
use crate::feed::ssh::expand;
use crate::formats::json;
use crate::formats::recording::TimeSpec;
use crate::model::display::parse_duration;
use crate::model::formula::Defines;
use crate::model::{Pattern, PciAddress, Selection};
use crate::sampler::Provider;
use crate::testing::Stepper;
use crate::ui::{Keymap, Themes};

const ARCH: &str = "gfx942";
const DEVICE: &str = "sys/class/drm/card0/device";
const NODE: &str = "sys/class/kfd/kfd/topology/nodes/1";

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a scratch directory"))
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.root().join(name);
        let written =
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content));
        written.expect("room for a file");
        path
    }
}

/// What users write: each kind of file, and the values of flags.
pub fn user_text(bytes: &[u8]) {
    let scratch = Scratch::new();
    if let Ok(config) = Config::load(Some(&scratch.write("config.toml", bytes))) {
        let _ = Keymap::with(&config.keys);
    }
    scratch.write("themes/mine.toml", bytes);
    let _ = Themes::under(Some(scratch.root().into())).load("mine");
    scratch.write("presets/mine.toml", bytes);
    let _ = Presets::under(Some(scratch.root().into())).load("mine");
    for name in ["pmc.txt", "pmc.json", "pmc.yaml"] {
        let _ = read_pmc_file(&scratch.write(name, bytes));
    }
    let text = String::from_utf8_lossy(bytes);
    let _ = Expectations::default().add_file(&text, "file");
    for line in text.lines().take(4) {
        let _ = (parse_duration(line), TimeSpec::parse(line), line.parse::<PciAddress>());
        let _ = expand(&[line.into()]);
        Pattern::new(line).matches("gpu.busy");
    }
}

/// What AMD's profilers write: counters, descriptions of GPUs, and definitions of counters.
pub fn profile(bytes: &[u8]) {
    let scratch = Scratch::new();
    let file = scratch.write("counter_collection.csv", bytes);
    for description in ["sysinfo.csv", "agent_info.csv"] {
        scratch.write(description, bytes);
        let _ = SystemInfo::beside(&file);
    }
    if let Ok(mut profile) = Profile::read(&file, &["FETCH_SIZE"]) {
        let definitions = definitions_for(ARCH, None).expect("it is built in");
        let evaluator = Evaluator::new(
            ProfiledGpu::new(ARCH),
            definitions,
            &profile.counters,
            &Defines::default(),
            &Selection::default(),
        );
        while let Some(dispatch) = profile.next_dispatch().expect("the whole file was checked") {
            for reading in evaluator.readings(dispatch) {
                assert!(reading.measured().is_none_or(f64::is_finite), "{reading:?}");
            }
        }
    }
    if let Ok(definitions) = definitions_for(ARCH, Some(&file)) {
        counter_set(&Chip::new(ARCH, |_| None), &definitions).build_with_refusals();
    }
}

pub fn code_object(bytes: &[u8]) {
    if let Ok(object) = CodeObject::read(&Scratch::new().write("object", bytes)) {
        let _ = object.kernel("copy").map(|kernel| kernel.workgroup_size());
    }
}

/// The text files of sysfs and procfs, through discovery, every sensor and a process scan.
pub fn kernel_text(bytes: &[u8]) {
    let scratch = Scratch::new();
    let uevent = b"DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0000:05:00.0\n";
    scratch.write(&format!("{DEVICE}/uevent"), &[bytes, b"\n", uevent].concat());
    let properties = b"simd_count 8\nlocation_id 1280\ngfx_target_version 90402\n";
    scratch.write(&format!("{NODE}/properties"), &[bytes, b"\n", properties].concat());
    scratch.write(&format!("{NODE}/gpu_id"), b"7");
    let groups: [(&str, &[&str]); 6] = [
        (DEVICE, &["product_name", "xgmi_port_num", "gpu_busy_percent", "current_link_speed"]),
        (DEVICE, &["ras/umc_err_count", "pp_dpm_sclk", "hwmon/hwmon0/power1_input"]),
        (NODE, &["mem_banks/0/properties", "io_links/0/properties"]),
        ("sys/class/kfd/kfd/proc/9", &["vram_7", "queues/0/gpuid", "stats_7/cu_occupancy"]),
        ("proc/9", &["stat", "status", "cgroup", "comm", "cmdline", "environ", "fdinfo/3"]),
        ("proc", &["stat", "meminfo", "vmstat", "cpuinfo"]),
    ];
    for (directory, names) in groups {
        names.iter().for_each(|name| drop(scratch.write(&format!("{directory}/{name}"), bytes)));
    }
    let descriptor = scratch.write("proc/9/fd/0", b"");
    for (number, target) in [("3", "/dev/dri/renderD128"), ("4", "/dev/kfd")] {
        symlink(target, descriptor.with_file_name(number)).expect("room for a link");
    }

    let mut amd = AmdProvider::new(scratch.root().into(), Smi::new(SmiRoute::Kernel));
    let mut scanner = amd.process_scanner().expect("AMD has one");
    let found = [amd.scan(), CpuProvider::new(scratch.root().into()).scan()];
    let mut machine = Stepper::new(found.into_iter().flatten().flatten().collect(), SECOND);
    machine.select(Selection::new(true, Some(Vec::new())));
    for second in 0..2 {
        json::frame(&machine.step());
        scanner.scan(SECOND * second).expect("a readable tree");
    }
}
