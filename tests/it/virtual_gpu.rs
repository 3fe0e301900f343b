//! `selftest` through AMD's real HSA runtime, on the virtual GPU; and that GPU's own profiling.

use serde_json::Value;

use crate::support::{Chip, VirtualGpu};

const MI300X: Chip = Chip {
    arch: "gfx942",
    partitions: &[8],
    has_large_bar: true,
    properties: "device_id 29857\ncapability 2893521536\nfw_version 177\nsdma_fw_version 24\n\
        max_waves_per_simd 8\ncu_per_simd_array 10\n",
};
const SPLIT_MI300X: Chip = Chip { partitions: &[4, 4], ..MI300X };
const MI210: Chip = Chip {
    arch: "gfx90a",
    partitions: &[1],
    has_large_bar: true,
    properties: "device_id 29711\ncapability 746037888\nfw_version 92\nsdma_fw_version 9\n\
        max_waves_per_simd 8\nsimd_count 416\narray_count 8\ncu_per_simd_array 14\n",
};
/// No capture has a Radeon's KFD node, so these two are made up from the cards' specifications.
/// This one's capabilities lack shared virtual memory, so ROCr pins host memory in the other way.
const RX_7900_XTX: Chip = Chip {
    arch: "gfx1100",
    partitions: &[1],
    has_large_bar: false,
    properties: "device_id 29772\ncapability 537371264\nfw_version 2250\nsdma_fw_version 21\n\
        max_waves_per_simd 16\nsimd_count 192\nsimd_per_cu 2\nwave_front_size 32\n\
        array_count 12\nsimd_arrays_per_engine 2\ncu_per_simd_array 8\n",
};
const RX_9070_XT: Chip = Chip {
    arch: "gfx1201",
    partitions: &[1],
    has_large_bar: true,
    properties: "device_id 30032\ncapability 671588992\nfw_version 2250\nsdma_fw_version 21\n\
        max_waves_per_simd 16\nsimd_count 128\nsimd_per_cu 2\nwave_front_size 32\n\
        array_count 8\nsimd_arrays_per_engine 2\ncu_per_simd_array 8\n",
};

const BUS: u8 = 5;
const OTHER_BUS: u8 = 9;
const WORK_ITEMS: u32 = 8 << 20;
const COPIED_BYTES: u32 = 8 * WORK_ITEMS;
const SQ_WAVES_EVENT: u32 = 4;

/// The exit status of `selftest`, and a line for each check of the kernels.
fn selftest(gpu: &VirtualGpu, agent: &str) -> (Option<i32>, Vec<String>) {
    let output = gpu.run(&format!("selftest --format json --agent {agent}")).output();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let line = |check: &Value| {
        ["status", "name", "detail"].map(|field| check[field].as_str().unwrap()).join(": ")
    };
    let checks = report["checks"].as_array().unwrap().iter();
    let of_kernels = checks.filter(|check| check["name"] != "event groups");
    (output.status.code(), of_kernels.map(line).collect())
}

/// The dispatches that the GPU ran, but for ROCr's own. One that is repeated is listed once.
fn distinct_dispatches(gpu: &VirtualGpu) -> Vec<String> {
    let mut dispatches = gpu.machine.logged("dispatch");
    dispatches.retain(|dispatch| !dispatch.contains(" rocr_"));
    dispatches.dedup();
    dispatches
}

/// `node` is how the virtual GPU's log names the one that `agent` should run on.
#[track_caller]
fn assert_selftest_passes(gpu: &VirtualGpu, agent: &str, node: &str, wave_size: u32) {
    let waves = WORK_ITEMS / wave_size;
    let (status, mut checks) = selftest(gpu, agent);
    gpu.machine.assert_used_well();
    assert_eq!(checks.remove(0), "pass: copy: the kernel ran, and its copy is right");
    assert_eq!(checks.remove(3), "pass: arithmetic: the kernel ran");
    let expected = [
        ("copy waves", waves),
        ("copy bytes read", COPIED_BYTES),
        ("copy bytes written", COPIED_BYTES),
        ("arithmetic waves", waves),
    ];
    assert_eq!((status, checks.len()), (Some(0), expected.len()), "{checks:#?}");
    for (check, (name, count)) in checks.iter().zip(expected) {
        assert!(check.starts_with(&format!("pass: {name}: ")), "{check}");
        assert!(check.ends_with(&format!("measured {count}")), "{check}");
    }

    let launch = format!(
        "grid={WORK_ITEMS}x1x1 workgroup=256x1x1 waves={waves} acquire=system release=system"
    );
    assert_eq!(
        distinct_dispatches(gpu),
        ["copy", "arithmetic"].map(|kernel| format!("{node} {kernel} {launch}"))
    );
    assert_eq!(gpu.machine.logged("create_queue").len(), gpu.machine.logged("destroy_queue").len());
}

#[test]
fn selftest_passes_on_the_second_of_two_mi300x() {
    let Some(gpu) = VirtualGpu::new(&MI300X, &[BUS, OTHER_BUS]) else { return };
    assert_selftest_passes(&gpu, "gpu1", "gpu1", 64);
}

#[test]
fn selftest_passes_on_one_partition_of_an_mi300x() {
    let Some(gpu) = VirtualGpu::new(&SPLIT_MI300X, &[BUS]) else { return };
    assert_selftest_passes(&gpu, "gpu0.1", "gpu1", 64);
}

#[test]
fn selftest_passes_on_an_mi210() {
    let Some(gpu) = VirtualGpu::new(&MI210, &[BUS]) else { return };
    assert_selftest_passes(&gpu, "gpu0", "gpu0", 64);
}

#[test]
fn selftest_passes_on_rdna_3_whose_memory_the_cpu_cannot_reach() {
    let Some(gpu) = VirtualGpu::new(&RX_7900_XTX, &[BUS]) else { return };
    assert_selftest_passes(&gpu, "gpu0", "gpu0", 32);
}

#[test]
fn selftest_passes_on_rdna_4() {
    let Some(gpu) = VirtualGpu::new(&RX_9070_XT, &[BUS]) else { return };
    assert_selftest_passes(&gpu, "gpu0", "gpu0", 32);
}

#[test]
fn selftest_fails_when_the_gpu_corrupts_the_copy() {
    let Some(gpu) = VirtualGpu::new(&MI300X, &[BUS]) else { return };
    for byte in [0, COPIED_BYTES / 2 + 3, COPIED_BYTES - 1] {
        gpu.machine.write("options", format!("corrupt_byte {byte}\n"));
        let (status, checks) = selftest(&gpu, "gpu0");
        let failure =
            "fail: copy: the kernel did not copy its buffer: the first wrong item is at byte";
        assert_eq!(checks, [format!("{failure} {}", byte / 8 * 8)]);
        assert_eq!(status, Some(1));
    }
    gpu.machine.assert_used_well();
}

/// The `gpu_id` that `Machine` gives a KFD node.
fn gpu_id(bus: u8, partition: u32) -> u32 {
    u32::from(bus) << 8 | partition
}

#[test]
fn the_profiler_lock_covers_a_physical_device_and_ends_with_its_process() {
    let Some(gpu) = VirtualGpu::new(&SPLIT_MI300X, &[BUS, OTHER_BUS]) else { return };
    let lock_first = format!("lock {}", gpu_id(BUS, 0));
    let lock_second = format!("lock {}", gpu_id(BUS, 1));
    let mut holder = gpu.probe();
    let mut rival = gpu.probe();
    assert_eq!(gpu.unprivileged_probe().ask(&lock_first), "EPERM");
    assert_eq!(holder.ask(&lock_first), "ok");
    assert_eq!(holder.ask(&lock_second), "EALREADY");
    assert_eq!(rival.ask(&lock_second), "EBUSY");
    assert_eq!(rival.ask(&format!("unlock {}", gpu_id(BUS, 0))), "EINVAL");
    assert_eq!(rival.ask(&format!("lock {}", gpu_id(OTHER_BUS, 0))), "ok");
    drop(holder);
    assert_eq!(rival.ask(&lock_second), "ok");
    assert_eq!(rival.ask(&format!("unlock {}", gpu_id(BUS, 1))), "ok");
    assert_eq!(gpu.probe().ask(&lock_first), "ok");
}

#[test]
fn only_a_driver_with_the_profiler_ioctl_tells_its_version() {
    let Some(gpu) = VirtualGpu::new(&MI210, &[BUS]) else { return };
    assert_eq!(gpu.unprivileged_probe().ask("version"), "1");
    gpu.machine.write("options", "profiler_ioctl 0\n");
    assert_eq!(gpu.probe().ask("version"), "EINVAL");
}

/// Gives the GPU this many waves for each run of the arithmetic kernel, and for nothing else.
fn set_waves_of_arithmetic(gpu: &VirtualGpu, waves: u64) {
    gpu.machine.write("rates", format!("d1c0 {SQ_WAVES_EVENT} 0 0 {waves}\n"));
}

#[test]
fn sq_counters_see_another_process_only_under_the_lock_and_are_shared() {
    let Some(gpu) = VirtualGpu::new(&MI210, &[BUS]) else { return };
    set_waves_of_arithmetic(&gpu, 5_000_000_000);
    let start = format!("start {SQ_WAVES_EVENT}");
    let mut probe = gpu.probe();
    assert_eq!(probe.ask(&start), "ok");
    assert_eq!(selftest(&gpu, "gpu0").0, Some(0));
    assert_eq!(probe.ask("read"), "0");

    assert_eq!(probe.ask(&format!("lock {}", gpu_id(BUS, 0))), "ok");
    selftest(&gpu, "gpu0");
    assert_eq!(probe.ask("read"), "5000000000");

    // The lock does not keep another profiler from the registers.
    assert_eq!(gpu.probe().ask(&start), "ok");
    assert_eq!(probe.ask("read"), "0");
}

#[test]
fn sq_counters_of_rdna_3_stop_at_32_bits() {
    let Some(gpu) = VirtualGpu::new(&RX_7900_XTX, &[BUS]) else { return };
    set_waves_of_arithmetic(&gpu, 5_000_000_000);
    let mut probe = gpu.probe();
    assert_eq!(probe.ask(&format!("lock {}", gpu_id(BUS, 0))), "ok");
    assert_eq!(probe.ask(&format!("start {SQ_WAVES_EVENT}")), "ok");
    selftest(&gpu, "gpu0");
    assert_eq!(probe.ask("read"), u32::MAX.to_string());
}

#[test]
fn an_access_outside_mapped_memory_is_a_fault_that_the_runtime_reports() {
    let Some(gpu) = VirtualGpu::new(&MI210, &[BUS]) else { return };
    let message = gpu.probe().ask("read_unmapped");
    assert!(message.contains("Memory access fault by GPU"), "{message}");
    assert!(gpu.machine.logged("violation")[0].starts_with("gpu0 faults on a result: 4 bytes"));
}
