//! Copies the files that we read, for a bug report, without what identifies a machine or a person.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::amd::bundle::{AmdFiles, KFD_PROCESSES, copy_kfd_processes, is_amd};
use super::processes::Procfs;
use crate::model::PciAddress;
use crate::os::sysfs::names;
use crate::os::tree_copy::TreeCopy;

const PCI_DEVICES: &str = "sys/bus/pci/devices";
/// Display controllers and processing accelerators.
const GPU_CLASSES: [&[u8]; 2] = [b"0x03", b"0x12"];
const MACHINE_FILES: [&str; 6] = [
    "proc/stat",
    "proc/vmstat",
    "proc/meminfo",
    "proc/loadavg",
    "sys/devices/system/cpu/online",
    "sys/module/nvidia/version",
];
/// Of any PCI device. The kernel answers these from memory.
const PCI_FILES: [&str; 8] = [
    "uevent",
    "class",
    "vendor",
    "device",
    "revision",
    "numa_node",
    "power/control",
    "power/autosuspend_delay_ms",
];
const RUNTIME_STATUS: &str = "power/runtime_status";
const DEVICE_NODES: [&str; 4] = ["dev/kfd", "dev/nvidiactl", "dev/dri/card#", "dev/dri/renderD#"];
/// Only a process that has a name is taken to be in view, so each gets this one.
const PROCESS_NAME: &str = "process\n";

pub fn collect(root: &Path) -> TreeCopy {
    let mut copy = TreeCopy::new(root);
    for file in MACHINE_FILES {
        copy.copy("", file);
    }
    copy.copy_edited("proc", "cpuinfo", |text| {
        let model = text.lines().find(|line| line.starts_with("model name"));
        model.map(|line| format!("{line}\n")).unwrap_or_default()
    });
    for node in DEVICE_NODES {
        copy.replace("", node, "");
    }
    copy.begin_group();
    let mut amd = AmdFiles::of_machine(&mut copy);
    for device in find_gpus(&mut copy) {
        copy.begin_group();
        copy.copy(&device, RUNTIME_STATUS);
        copy_pci_files(&mut copy, &device);
        if is_amd(&mut copy, &device) {
            let why_not_wake = why_not_wake(&copy, &device);
            amd.copy_gpu(&mut copy, &device, why_not_wake);
        }
    }
    copy.begin_group();
    copy_kfd_processes(&mut copy);
    copy.begin_group();
    copy_clients(&mut copy);
    copy
}

/// The directory of every GPU, whoever made it and whether or not it has a driver.
fn find_gpus(copy: &mut TreeCopy) -> BTreeSet<PathBuf> {
    let mut gpus = BTreeSet::from_iter(copy.find("sys/class/drm", "card#/device"));
    gpus.extend(copy.find("sys/bus/pci/drivers/nvidia", "*:*"));
    for address in names(&copy.root().join(PCI_DEVICES)) {
        copy.begin_group();
        let class = copy.read(&Path::new(PCI_DEVICES).join(&address).join("class"));
        let is_other = |class: Vec<u8>| !GPU_CLASSES.iter().any(|gpu| class.starts_with(gpu));
        if !class.is_ok_and(is_other) {
            gpus.extend(copy.find(PCI_DEVICES, &address));
        }
    }
    gpus
}

/// Those of a device and of the bridges above it.
fn copy_pci_files(copy: &mut TreeCopy, device: &Path) {
    for directory in device.ancestors() {
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        if directory == device || name.parse::<PciAddress>().is_ok() {
            copy.find(PCI_DEVICES, &name);
            for file in PCI_FILES {
                copy.copy(directory, file);
            }
        }
    }
}

fn why_not_wake(copy: &TreeCopy, device: &Path) -> Option<&'static str> {
    match copy.text(&device.join(RUNTIME_STATUS)) {
        Some("suspended" | "suspending") => Some("the GPU is asleep, and a read would wake it"),
        Some("") => Some("the GPU may be asleep, since its runtime_status cannot be read"),
        _ => None,
    }
}

/// Of the processes that use a GPU: which of its nodes they have open, and what DRM counts for them.
fn copy_clients(copy: &mut TreeCopy) {
    let procfs = Procfs::under(copy.root());
    for pid in procfs.pids().unwrap_or_default() {
        let mut nodes = Vec::new();
        let listed = procfs.visit_descriptors(pid, |number, target| {
            nodes.extend(device_node(target).map(|node| (number, node)));
        });
        let may_compute =
            listed.is_err() && copy.root().join(format!("{KFD_PROCESSES}/{pid}")).exists();
        if nodes.is_empty() && !may_compute {
            continue;
        }
        let process = PathBuf::from(format!("proc/{pid}"));
        copy.replace(&process, "comm", PROCESS_NAME);
        for (number, node) in nodes {
            for descriptors in copy.find(&process, "fd") {
                copy.link(&descriptors.join(number.to_string()), &node);
            }
            copy.copy_edited(&process, &format!("fdinfo/{number}"), drm_lines);
        }
    }
}

/// A descriptor's target relative to the root, if it is a node of KFD or DRM.
fn device_node(target: &[u8]) -> Option<PathBuf> {
    let (_, node) = str::from_utf8(target).ok()?.rsplit_once("dev/")?;
    let kind = node.trim_end_matches(|c: char| c.is_ascii_digit());
    ["kfd", "dri/card", "dri/renderD"].contains(&kind).then(|| Path::new("dev").join(node))
}

/// A client chooses its own `drm-client-name`.
fn drm_lines(fdinfo: &str) -> String {
    let is_kept = |line: &&str| {
        line.starts_with("pdev")
            || (line.starts_with("drm-") && !line.starts_with("drm-client-name"))
    };
    fdinfo.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
}
