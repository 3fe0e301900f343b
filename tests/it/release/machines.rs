//! The machines that the release was run on. Changing one means capturing again.

use super::Workspace;
use crate::support::{Machine, Nvidia, Rocm, table};

/// KFD's id of the GPU on bus 5.
pub const GPU_ID: u32 = 1280;

/// `gpu0` is a whole MI300X with one process, and `gpu1` is split in two. Both have counters.
pub fn amd() -> Workspace {
    let tree = Rocm::mi300x(&[(5, &[2]), (6, &[1, 1])]).with_every_counter().machine;
    for bus in [5, 6] {
        tree.set(bus, "xgmi_hive_info/xgmi_hive_id", "255\n");
        tree.set(bus, "numa_node", "1\n");
        tree.set(bus, "power_dpm_force_performance_level", "profile_standard\n");
    }
    tree.set(5, "hwmon/hwmon3/temp2_crit", "100000\n");
    tree.set(5, "hwmon/hwmon3/power1_cap", "750000000\n");
    tree.add_kfd_process(4101, GPU_ID, 1 << 30);
    add_process(&tree, 4101, "/dev/kfd");
    add_cpu(&tree);
    Workspace::in_tree(tree)
}

/// A GPU for each of several versions of the `gpu_metrics` table, with a value in every field.
pub fn amd_tables() -> Workspace {
    let tree = Machine::empty();
    let gpus = [
        (5, 0x744c, (1, 3, 120)),
        (6, 0x74a1, (1, 8, 3872)),
        (7, 0x163f, (2, 4, 168)),
        (8, 0x150e, (3, 0, 264)),
    ];
    for (bus, device_id, version) in gpus {
        let mut bytes = table(version, &[]);
        for (offset, byte) in bytes.iter_mut().enumerate().skip(4) {
            *byte = if offset % 2 == 0 { (offset / 2 % 89 + 1) as u8 } else { 0 };
        }
        tree.add_gpu(bus, device_id);
        tree.set(bus, "gpu_metrics", bytes);
    }
    Workspace::in_tree(tree)
}

/// Two H100s, with counters, a process, and three links of which one is down.
pub fn nvidia() -> Workspace {
    let nvidia = Nvidia::h100(2).with_cupti();
    nvidia.set(
        "pid.0 4242, pid_memory.0 1048576, pid_busy.0 64, pcie_replays 5, \
         ports 3, ports_down 4, far_bus.0 17, far_bus.1 16, gpm63 10, gpm65 20, gpm67 0",
    );
    add_process(&nvidia.machine, 4242, "/dev/nvidiactl");
    Workspace::in_tree(nvidia.machine)
}

/// Its user has no name on any machine.
fn add_process(tree: &Machine, pid: u32, device: &str) {
    tree.write(format!("proc/{pid}/comm"), "python3\n");
    tree.write(format!("proc/{pid}/cmdline"), "python3\0train.py\0");
    tree.write(format!("proc/{pid}/status"), "Name:\tpython3\nUid:\t3999999\t0\t0\t0\n");
    tree.write(format!("proc/{pid}/cgroup"), "0::/system.slice/slurmstepd.scope/job_4182/step_0\n");
    tree.link(&format!("proc/{pid}/fd/3"), device);
}

fn add_cpu(tree: &Machine) {
    tree.write("proc/cpuinfo", "model name\t: Test CPU\n");
    tree.write("proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 6291456 kB\n");
    tree.write("proc/loadavg", "0.50 0.25 0.10 1/100 4101\n");
    tree.write("proc/stat", "cpu 10 0 10 80 0 0 0 0\ncpu0 10 0 10 80 0 0 0 0\nctxt 100\n");
    tree.write("proc/vmstat", "pgfault 100\n");
}
