//! A machine whose ROCm is the stand-ins of `tests/stand_ins`.

use super::{Machine, Run, build_stand_in};

/// The stand-in SDK's raw counters, with the blocks and architectures that AMD gives them.
const RAW_COUNTERS: &str = include_str!("../../stand_ins/amd_counters.tsv");
const DERIVED_COUNTERS: &str = "\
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
                let minor = 128 + 8 * u32::from(bus) + u32::from(partition);
                agents += &format!("{arch} {location} {minor} {xccs} {location}\n");
            }
        }
        machine.write("agents", agents);

        machine.write("counters", counters_file(|architectures| architectures.contains(&arch)));
        build_stand_in(
            "rocprofiler_sdk.c",
            &machine.path().join("lib/librocprofiler-sdk.so.1"),
            sdk_flags,
        );
        build_stand_in("hsa_init.c", &machine.path().join("lib/libhsa-runtime64.so.1"), &[]);
        build_stand_in("clock.c", &machine.path().join("lib/clock.so"), &[]);
        Self { machine }
    }

    /// Its SDK then defines the counters of all architectures.
    pub fn with_every_counter(self) -> Self {
        self.machine.write("counters", counters_file(|_| true));
        self
    }

    /// Each raw counter's name, block and architectures.
    pub fn raw_counters() -> impl Iterator<Item = (&'static str, &'static str, Vec<&'static str>)> {
        RAW_COUNTERS.lines().skip(1).map(|line| {
            let cells: Vec<_> = line.split('\t').collect();
            (cells[0], cells[1], cells[2].split(' ').collect())
        })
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

fn counters_file(is_wanted: impl Fn(&[&str]) -> bool) -> String {
    let mut file = String::new();
    for (name, block, _) in
        Rocm::raw_counters().filter(|(.., architectures)| is_wanted(architectures))
    {
        let description = match name {
            "SQ_BUSY_CYCLES" => "Busy cycles.",
            "SQ_INSTS_LDS" => "LDS \x1b[31minstructions.",
            "SQ_INST_LEVEL_LDS" => "LDS instructions in flight.",
            _ => "A counter.",
        };
        file += &format!("{name}\t{block}\t\t{description}\n");
    }
    file + DERIVED_COUNTERS
}
