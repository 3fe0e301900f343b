//! A machine of H100s whose NVML and CUPTI are the stand-ins of `tests/stand_ins`.

use std::fs;

use super::{Machine, Run, build_stand_in, repository, skip};

/// Busy, and near no limit. GPM's ids are 2 SMs, 3 occupancy, 4 integer, 5 tensor, 10 memory,
/// 6 and 7 FP64 and FP16 tensor, 11 to 13 FP64, FP32 and FP16, 20 and 21 PCIe out and in, and 60 and 61 NVLink in and out.
const H100: &str = "busy 100, memory_active 45, memory_used 1073741824, memory_total 85899345920, \
    milliwatts 350500, cap_milliwatts 700000, celsius 55, slowdown_celsius 89, memory_celsius 61, \
    clock_mhz 1755, max_clock_mhz 1980, memory_mhz 2619, bus_width 5120, throttle 0, \
    ecc_corrected 3, ecc_uncorrected 0, pcie_generation 5, pcie_width 16, links 18, link_mbps 25000, \
    gpm 1, gpm2 95, gpm3 40, gpm4 5, gpm5 10, gpm10 30, gpm11 1, gpm12 25, gpm13 2, \
    cores 16896, gpm6 0, gpm7 10, gpm20 100, gpm21 200, gpm60 1000, gpm61 2000";

pub struct Nvidia {
    pub machine: Machine,
    gpus: u8,
}

impl Nvidia {
    /// With the driver, and none of its libraries.
    pub fn bare(gpus: u8) -> Self {
        let nvidia = Self { machine: Machine::empty(), gpus };
        for bus in (0x10..).take(gpus.into()) {
            let bound = format!("sys/bus/pci/drivers/nvidia/0000:{bus:02x}:00.0");
            fs::create_dir_all(nvidia.machine.path().join(bound)).unwrap();
        }
        nvidia.set("");
        nvidia
    }

    /// With NVML only.
    pub fn h100(gpus: u8) -> Self {
        let nvidia = Self::bare(gpus);
        build_stand_in("nvml.c", &nvidia.machine.path().join("lib/libnvidia-ml.so.1"), &[]);
        nvidia
    }

    /// With Xid errors, MIG and unified memory too. It needs the header that `.ci/run` installs.
    pub fn datacentre(gpus: u8) -> Option<Self> {
        let include = repository().join("target/nvml/nvidia/nvml_dev/include");
        if !include.join("nvml.h").exists() {
            return skip("NVIDIA's nvml.h is not installed");
        }
        let nvidia = Self::bare(gpus);
        let lib = nvidia.machine.path().join("lib");
        let base = lib.join("libnvml_base.so");
        build_stand_in("nvml.c", &base, &[]);
        let flags = ["-I", include.to_str()?, base.to_str()?];
        build_stand_in("nvml_datacentre.c", &lib.join("libnvidia-ml.so.1"), &flags);
        Some(nvidia)
    }

    pub fn with_cupti(self) -> Self {
        let lib = self.machine.path().join("lib");
        build_stand_in("cupti.c", &lib.join("libcuda.so.1"), &[]);
        fs::copy(lib.join("libcuda.so.1"), lib.join("libcupti.so.13")).unwrap();
        self
    }

    /// NVML's values become the usual ones, but for `changes`, as in `busy 0, celsius.2 90`.
    pub fn set(&self, changes: &str) {
        self.set_only(&format!("{H100}, {changes}"));
    }

    /// Every other query is then unsupported.
    pub fn set_only(&self, values: &str) {
        let lines = format!("gpus {}, {values}\n", self.gpus).replace(", ", "\n");
        self.machine.write("values", lines);
    }

    pub fn run(&self, arguments: &str) -> Run {
        let path = self.machine.path();
        let mut run = self.machine.run(arguments);
        for name in ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"] {
            run.0.env_remove(name);
        }
        // Pip's CUPTI would be found through these too.
        run.0.env("HOME", path.join("home")).env("PATH", "/usr/bin:/bin");
        run.env("LD_LIBRARY_PATH", path.join("lib")).env("STAND_IN_DIR", path)
    }

    pub fn logged(&self, word: &str) -> Vec<String> {
        self.machine.logged(word)
    }

    #[track_caller]
    pub fn assert_used_well(&self) {
        self.machine.assert_used_well();
        assert_eq!(self.logged("enable").len(), self.logged("disable").len());
    }
}
