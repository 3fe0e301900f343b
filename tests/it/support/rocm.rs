//! A machine whose ROCm is the stand-ins of `tests/stand_ins`.

use super::{Machine, Run, build_stand_in};

/// What the stand-in SDK defines besides the counters of `assets/amd/counters.tsv`.
const MORE_COUNTERS: &str = "SQ_BUSY_CYCLES\tSQ\t\tBusy cycles.\n\
    SQ_INSTS_LDS\tSQ\t\tLDS \x1b[31minstructions.\n\
    SQ_INST_LEVEL_LDS\tSQ\t\tLDS instructions in flight.\n\
    TCC_HIT_sum\t\treduce(TCC_HIT,sum)\tHits.\n\
    GPU_UTIL\t\t100*reduce(GRBM_GUI_ACTIVE,max)/reduce(GRBM_COUNT,max)\tBusy.\n\
    LdsLatency\t\treduce(accumulate(SQ_INST_LEVEL_LDS, HIGH_RES),sum)/reduce(SQ_INSTS_LDS,sum)\tLatency.\n";

pub struct Rocm {
    pub machine: Machine,
}

/// A GPU's bus, and the XCCs of each of its compute agents.
pub type Gpus<'a> = &'a [(u8, &'a [u32])];

impl Rocm {
    pub fn mi300x(gpus: Gpus) -> Self {
        Self::new("gfx942", gpus, &[])
    }

    pub fn new(arch: &str, gpus: Gpus, sdk_flags: &[&str]) -> Self {
        let (digits, machine) = (&arch[3..], Machine::empty());
        let (major, rest) = digits.split_at(digits.len() - 2);
        let [minor, step] =
            [&rest[..1], &rest[1..]].map(|digit| u32::from_str_radix(digit, 16).unwrap());
        let version = major.parse::<u32>().unwrap() * 10_000 + minor * 100 + step;
        let mut agents = String::new();
        for &(bus, partitions) in gpus {
            machine.add_gpu(bus, 0x74a1);
            for (&xccs, partition) in partitions.iter().zip(0..) {
                machine.add_kfd_node(bus, partition, version, xccs);
                let location = u32::from(bus) << 8 | u32::from(partition);
                agents +=
                    &format!("{arch} {location} {} {xccs} {location}\n", 128 + 8 * u32::from(bus));
            }
        }
        machine.write("agents", agents);

        let names = include_str!("../../../assets/amd/counters.tsv")
            .lines()
            .skip(1)
            .filter_map(|l| l.split('\t').next());
        let block = |name: &str| name.split('_').next().unwrap().replace("SQC", "SQ");
        let counters: String =
            names.map(|name| format!("{name}\t{}\t\tA counter.\n", block(name))).collect();
        machine.write("counters", counters + MORE_COUNTERS);
        build_stand_in(
            "rocprofiler_sdk.c",
            &machine.path().join("lib/librocprofiler-sdk.so.1"),
            sdk_flags,
        );
        build_stand_in("hsa_init.c", &machine.path().join("lib/libhsa-runtime64.so.1"), &[]);
        build_stand_in("clock.c", &machine.path().join("lib/clock.so"), &[]);
        Self { machine }
    }

    /// Its workers run on a driven clock.
    pub fn run(&self, arguments: &str) -> Run {
        let path = self.machine.path();
        let run = self.machine.run(arguments).env("LD_PRELOAD", path.join("lib/clock.so"));
        run.env("ROCM_PATH", path).env("STAND_IN_DIR", path)
    }

    pub fn logged(&self, word: &str) -> Vec<String> {
        self.machine.logged(word)
    }

    #[track_caller]
    pub fn assert_used_well(&self) {
        self.machine.assert_used_well();
    }
}
