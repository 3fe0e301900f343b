//! `doctor --bundle`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{Machine, agent, gap, shared, table, value};

struct Bundle {
    doctor: Output,
    archive: PathBuf,
    unpacked: Machine,
    _directory: Machine,
}

impl Bundle {
    fn of(machine: &Machine) -> Self {
        let (directory, unpacked) = (Machine::empty(), Machine::empty());
        let archive = directory.path().join("bundle.tar.gz");
        let doctor = machine.run("doctor --bundle").arg(&archive).output();
        let said = String::from_utf8_lossy(&doctor.stderr);
        assert!(said.contains(&format!("wrote {}", archive.display())), "{said}");
        let mut tar = Command::new("tar");
        assert!(
            tar.arg("-xf").arg(&archive).arg("-C").arg(unpacked.path()).status().unwrap().success()
        );
        Self { doctor, archive, unpacked, _directory: directory }
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.unpacked.path().join(file)).unwrap()
    }

    /// Every name, header and content.
    fn inflated(&self) -> String {
        let output = Command::new("gzip").arg("-dc").arg(&self.archive).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }
}

/// The GPUs and their processes, without what a bundle leaves out or renumbers.
fn comparable(machine: &Machine) -> Value {
    let text = machine.run("snapshot --all --window 0").text();
    let mut frame: Value =
        serde_json::from_str(&text.replace(machine.path().to_str().unwrap(), "")).unwrap();
    let mut agents = frame["agents"].take();
    agents.as_array_mut().unwrap().retain(|agent| agent["id"] != "cpu");
    forget(&mut agents, &mut Vec::new());
    agents
}

fn forget(value: &mut Value, serials: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| forget(item, serials)),
        Value::Object(fields) => {
            if fields.contains_key("pid") {
                let private = ["name", "command", "uid", "user", "job", "container", "pod"];
                fields.retain(|key, _| !private.contains(&key.as_str()));
            }
            for (key, field) in fields {
                if ["uuid", "hive"].contains(&key.as_str()) && !field.is_null() {
                    serials.push(field.clone());
                    *field = serials.iter().position(|serial| serial == field).into();
                }
                forget(field, serials);
            }
        }
        _ => {}
    }
}

/// A whole GPU with a process, and a GPU in two partitions. Each private word has `secret` in it.
fn machine() -> Machine {
    let machine = Machine::empty();
    machine.add_gpu(1, 0x74a1);
    machine.add_gpu(2, 0x74a1);
    machine.add_kfd_node(1, 0, 90402, 8);
    machine.add_kfd_node(2, 0, 90402, 4);
    machine
        .write(machine.add_kfd_node(2, 1, 90402, 4).join("xcp/xcp_metrics"), "partition's table");
    for node in 1..=3 {
        let path =
            machine.path().join(format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"));
        let serials = format!("hive_id 77665544332211\nunique_id 99887766554{node}\n");
        machine.write(&path, fs::read_to_string(&path).unwrap() + &serials);
    }
    machine.set(1, "gpu_metrics", table((1, 3, 120), &[(4, 2, 55)]));
    machine.set(1, "unique_id", "fedcba9876543210\n");
    machine.set(1, "xgmi_hive_info/xgmi_hive_id", "77665544332211\n");
    machine.set(1, "ras/umc_err_count", "ue: 1\nce: 2\n");
    machine.set(1, "../current_link_width", "8\n");
    machine.set(1, "serial_number", "secret-serial\n");
    machine.set(1, "pcie_bw", "secret-slow\n");
    machine.add_kfd_process(41, 256, 1 << 30);
    machine.link("proc/41/fd/3", "/dev/kfd");
    machine.link("proc/41/fd/4", "/dev/dri/renderD136");
    machine.link("proc/41/fd/5", "/home/secret/data");
    let fdinfo = "drm-driver: amdgpu\ndrm-client-id: 9\ndrm-client-name: secret\n\
                  drm-pdev: 0000:01:00.0\ndrm-memory-gtt: 64 KiB\n";
    let files = [
        ("proc/41/fdinfo/4", fdinfo),
        ("proc/41/comm", "rocprof-secret\n"),
        ("proc/41/cmdline", "train\0--token\0secret\0"),
        ("proc/41/environ", "TOKEN=secret\0"),
        ("proc/41/status", "Name:\tsecret\nUid:\t4242424\n"),
        ("proc/41/cgroup", "0::/user.slice/user-4242424.slice/secret.scope\n"),
        ("proc/cpuinfo", "model name\t: Some CPU\nSerial\t: secret\n"),
        ("etc/passwd", "secret:x:4242424:1::/:/bin/sh\n"),
        ("sys/module/amdgpu/version", "6.14.14\n"),
        ("dev/kfd", "secret"),
    ];
    files.iter().for_each(|(path, text)| machine.write(path, text));
    machine
}

#[test]
fn a_bundle_reads_as_the_machine_does_and_holds_nothing_private() {
    let machine = machine();
    let bundle = Bundle::of(&machine);
    let plain = machine.run("doctor").output();
    assert_eq!((&bundle.doctor.stdout, bundle.doctor.status), (&plain.stdout, plain.status));
    assert_eq!(comparable(&bundle.unpacked), comparable(&machine));
    assert_eq!(agent(&bundle.unpacked.run("snapshot").json(), "gpu0")["processes"][0]["pid"], 41);
    assert!(bundle.text("versions.txt").contains("amdgpu: 6.14.14"));
    assert!(bundle.text("doctor.txt").contains("2 GPUs"));
    assert_eq!(bundle.text("sys/devices/pci0000:00/0000:00:01.0/current_link_width"), "8\n");
    assert_eq!(bundle.text("sys/class/drm/renderD145/device/xcp/xcp_metrics"), "partition's table");

    let hive = bundle.text("sys/class/drm/card1/device/xgmi_hive_info/xgmi_hive_id");
    let node = bundle.text("sys/class/kfd/kfd/topology/nodes/3/properties");
    assert!(hive != "0\n" && node.contains(&format!("hive_id {hive}")));
    let all = bundle.inflated();
    let root = machine.path().to_str().unwrap();
    for private in ["secret", "4242424", "fedcba98", "7766554433", "9988776655", root] {
        assert!(!all.contains(private), "{private}");
    }
    let listing = Command::new("tar").arg("-tvf").arg(&bundle.archive).output().unwrap().stdout;
    assert!(String::from_utf8(listing).unwrap().lines().all(|line| line.contains(" 0/0 ")));
}

#[test]
fn every_captured_machine_reads_the_same_from_its_bundle() {
    let Some(directory) = shared("data/machines") else { return };
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".tar.gz")?.to_owned())).collect();
    assert!(names.len() >= 21);
    for name in names {
        let machine = Machine::captured(&name).unwrap();
        assert!(comparable(&Bundle::of(&machine).unpacked) == comparable(&machine), "{name}");
    }
}

#[test]
fn a_sleeping_gpu_is_not_woken() {
    let machine = machine();
    machine.set(1, "power/runtime_status", "suspended\n");
    machine.block(1, "gpu_metrics");
    let bundle = Bundle::of(&machine);
    let left_out = bundle.text("left-out.txt");
    for file in ["gpu_metrics", "temp2_input", "umc_err_count"] {
        assert!(left_out.contains(&format!("{file}: the GPU is asleep")), "{left_out}");
    }
    assert!(!left_out.contains("01.0/current_link_width"), "its bridge also leads to gpu1");
    let frame = bundle.unpacked.run("snapshot").json();
    assert_eq!(agent(&frame, "gpu0")["state"], "asleep");
    assert_eq!(value(&frame, "gpu0", "vram.used"), f64::from(1 << 30));
    assert_eq!(value(&frame, "gpu1", "temp.junction"), 61.5);
}

#[test]
fn a_file_that_blocks_costs_only_itself_and_gives_no_partial_sum() {
    let machine = machine();
    machine.block(1, "ras/gfx_err_count");
    let bundle = Bundle::of(&machine);
    assert_eq!(bundle.doctor.status.code(), Some(1));
    assert!(bundle.text("left-out.txt").contains("gfx_err_count: the read did not return"));
    let frame = bundle.unpacked.run("snapshot").json();
    assert_eq!(gap(&frame, "gpu0", "ecc.corrected"), Some("error"));
    assert_eq!(value(&frame, "gpu0", "temp.junction"), 61.5);
}

#[test]
fn a_gpu_that_blocks_from_the_start_costs_only_itself() {
    let machine = machine();
    for file in ["uevent", "product_name", "gpu_metrics", "gpu_busy_percent"] {
        machine.block(1, file);
    }
    let bundle = Bundle::of(&machine);
    assert_eq!(bundle.doctor.status.code(), Some(1));
    assert!(bundle.text("left-out.txt").contains("uevent: the read did not return"));
    assert_eq!(bundle.text("sys/class/drm/card2/device/gpu_busy_percent"), "40\n");
}

#[test]
fn a_file_is_replaced_only_with_force() {
    let (machine, scratch) = (Machine::empty(), Machine::empty());
    scratch.write("old", "precious");
    let old = scratch.path().join("old");
    let doctor = || machine.run("doctor --bundle").arg(&old);
    assert!(doctor().error(2).contains("--force"));
    assert!(doctor().arg("--force").arg("--output").arg(&old).error(2).contains("--bundle itself"));
    assert!(machine.run("doctor --bundle -").error(2).contains("needs a file"));
    assert_eq!(fs::read(&old).unwrap(), b"precious");
    doctor().arg("--force").output();
    assert!(fs::read(&old).unwrap().starts_with(b"\x1f\x8b"));
}
