//! A machine with a real ROCr on the virtual GPU of `tests/virtual_gpu`, and the stand-in SDK.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{BINARY, Machine, Rocm, Run, build_stand_in, repository, skip};

const HEADERS: [(&str, &str); 2] = [
    ("/usr/include/hsa/hsa.h", "libhsa-runtime-dev"),
    ("/usr/include/libdrm/amdgpu.h", "libdrm-dev"),
];
const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const CPU_PROPERTIES: &str = "cpu_cores_count 1\nsimd_count 0\nmax_engine_clk_ccompute 3000\n";
/// What ROCr needs to know of any GPU, beyond what the monitor does.
const GPU_PROPERTIES: &str = "cpu_cores_count 0\nvendor_id 4098\nlds_size_in_kb 64\n\
    max_slots_scratch_cu 32\nnum_cp_queues 24\nnum_sdma_engines 2\nnum_sdma_queues_per_engine 8\n";

/// What KFD's topology says of one kind of GPU.
pub struct Chip {
    pub arch: &'static str,
    /// The XCCs of each of its KFD nodes.
    pub partitions: &'static [u32],
    /// Whether the CPU can reach its memory.
    pub has_large_bar: bool,
    pub properties: &'static str,
}

pub struct VirtualGpu {
    pub machine: Machine,
}

fn rig(file: &str) -> PathBuf {
    repository().join("tests/virtual_gpu").join(file)
}

fn rocr_libraries() -> PathBuf {
    repository().join("target/rocr/lib")
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn missing_requirement() -> Option<String> {
    if !rocr_libraries().join("libhsa-runtime64.so.1").exists() {
        return Some("ROCr is not in target/rocr; run .ci/install-rocr".into());
    }
    if let Some((_, package)) = HEADERS.iter().find(|(header, _)| !Path::new(header).exists()) {
        return Some(format!("{package} is not installed"));
    }
    let can_unshare = |flags: &[&str]| {
        let output = Command::new("unshare").args(flags).arg("true").output();
        output.is_ok_and(|output| output.status.success())
    };
    let can_mount = can_unshare(&["--mount"]) || can_unshare(&["--map-root-user", "--mount"]);
    (!can_mount).then(|| "it needs root, or unprivileged user namespaces".into())
}

impl VirtualGpu {
    /// An idle GPU on each of `buses`.
    pub fn new(chip: &Chip, buses: &[u8]) -> Option<Self> {
        if let Some(reason) = missing_requirement() {
            return skip(&reason);
        }
        let gpus: Vec<_> = buses.iter().map(|&bus| (bus, chip.partitions)).collect();
        let Rocm { machine } = Rocm::new(chip.arch, &gpus, &[]);
        for &bus in buses {
            machine.set(bus, "gpu_busy_percent", "0\n");
            machine.set(bus, "power_dpm_force_performance_level", "profile_standard\n");
        }
        let gpu = Self { machine };
        gpu.machine.write(format!("{NODES}/0/properties"), CPU_PROPERTIES);
        for node in 1..=buses.len() * chip.partitions.len() {
            gpu.complete_node(node, chip);
        }
        gpu.install_libraries();
        Some(gpu)
    }

    fn complete_node(&self, node: usize, chip: &Chip) {
        let directory = self.machine.path().join(NODES).join(node.to_string());
        let path = directory.join("properties");
        let name_of = |line: &str| line.split(' ').next().unwrap().to_owned();
        let added = format!("{GPU_PROPERTIES}{}", chip.properties);
        let added_names: Vec<_> = added.lines().map(name_of).collect();
        let written = fs::read_to_string(&path).unwrap();
        let kept: String = written
            .split_inclusive('\n')
            .filter(|line| !added_names.contains(&name_of(line)))
            .collect();
        self.machine.write(path, kept + &added);

        let bank = OpenOptions::new().append(true).open(directory.join("mem_banks/0/properties"));
        let heap_type = if chip.has_large_bar { 1 } else { 2 };
        writeln!(bank.unwrap(), "heap_type {heap_type}").unwrap();
        // Type 2 is PCIe, and flag 1 says that the link is enabled.
        let link = format!("type 2\nnode_from {node}\nnode_to 0\nweight 20\nflags 1\n");
        self.machine.write(directory.join("io_links/0/properties"), link);
    }

    /// The real ROCr replaces the stand-in. It looks for its own dependencies beside itself.
    fn install_libraries(&self) {
        let lib = self.machine.path().join("lib");
        fs::remove_file(lib.join("libhsa-runtime64.so.1")).unwrap();
        for entry in fs::read_dir(rocr_libraries()).unwrap().map(Result::unwrap) {
            symlink(entry.path(), lib.join(entry.file_name())).unwrap();
        }
        succeed(Command::new("sh").arg(rig("build")).arg(&lib));
        let broker = lib.join("librocprofiler-register.so.0");
        build_stand_in("../virtual_gpu/stand_in_broker.c", &broker, &[]);
    }

    fn launcher(&self) -> Command {
        let mut launcher = Command::new("sh");
        launcher.arg(rig("run")).arg(self.machine.path());
        launcher
    }

    pub fn run(&self, arguments: &str) -> Run {
        let mut launcher = self.launcher();
        launcher.arg(BINARY);
        let path = self.machine.path();
        Run::through(launcher, arguments).env("ROCM_PATH", path).env("STAND_IN_DIR", path)
    }

    pub fn probe(&self) -> Probe {
        self.probe_through(&[])
    }

    pub fn unprivileged_probe(&self) -> Probe {
        self.probe_through(&["setpriv", "--bounding-set=-perfmon,-sys_admin", "--inh-caps=-all"])
    }

    fn probe_through(&self, wrapper: &[&str]) -> Probe {
        let program = self.machine.path().join("probe");
        if !program.exists() {
            let mut compiler = Command::new("cc");
            compiler.args(["-O1", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
            compiler.arg(rig("probe.c")).arg(rocr_libraries().join("libhsa-runtime64.so.1"));
            succeed(compiler.arg(format!("-Wl,-rpath,{}", rocr_libraries().display())));
        }
        let mut launcher = self.launcher();
        launcher.args(wrapper).arg(program).env("STAND_IN_DIR", self.machine.path());
        launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A probe that aborts may leave a core file.
        let mut child = launcher.current_dir(self.machine.path()).spawn().unwrap();
        Probe { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

/// A running `tests/virtual_gpu/probe.c`. Dropping it kills it.
pub struct Probe {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Probe {
    /// Its answer, or if it ended instead, what it wrote to standard error.
    pub fn ask(&mut self, command: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{command}").unwrap();
        let mut answer = String::new();
        if self.answers.read_line(&mut answer).unwrap() == 0 {
            answer = std::io::read_to_string(self.child.stderr.as_mut().unwrap()).unwrap();
        }
        answer.trim_end().to_owned()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
