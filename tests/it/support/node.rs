//! An MI300X that is as busy as it is told, with this machine's own processes.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Machine, Run, Stream, repository};

pub struct Node {
    pub machine: Machine,
}

impl Node {
    pub const GPU_ID: u32 = 1280;

    pub fn new(busy: u8) -> Self {
        Self::in_tree(Machine::empty(), busy)
    }

    pub fn in_tree(machine: Machine, busy: u8) -> Self {
        machine.add_gpu(5, 0x74a1);
        machine.add_kfd_node(5, 0, 90402, 8);
        machine.set(5, "gpu_busy_percent", busy.to_string());
        machine.set(5, "mem_busy_percent", (busy / 2).to_string());
        machine.write("dev/kfd", "");
        machine.link("proc", "/proc");
        Self { machine }
    }

    pub fn build_host_job(&self) -> PathBuf {
        let program = self.machine.path().join("host_job");
        let source = repository().join("tests/stand_ins/host_job.c");
        assert!(Command::new("cc").arg("-o").args([&program, &source]).status().unwrap().success());
        program
    }

    /// A job of `tests/stand_ins/host_job.c`.
    pub fn start(&self, kind: &str) -> Stream {
        self.start_command(Command::new(self.build_host_job()), kind)
    }

    /// Copies `tests/stand_ins/python_job.py` here, where any user can read it, beside its library.
    pub fn install_python_job(&self) -> PathBuf {
        let library = "import hashlib\n\n\ndef all_reduce():\n    hashlib.pbkdf2_hmac('sha1', b'', b'', 10**9)\n";
        self.machine.write("site-packages/collectives.py", library);
        self.machine.write("job.py", include_str!("../../stand_ins/python_job.py"));
        self.machine.path().join("job.py")
    }

    pub fn start_python(&self, python: &Path, kind: &str) -> Stream {
        let mut command = Command::new(python);
        command.arg(self.install_python_job());
        self.start_command(command, kind)
    }

    /// It is given the device and `kind`, and prints a line once it has opened that.
    pub fn start_command(&self, mut command: Command, kind: &str) -> Stream {
        command.arg(self.machine.path().join("dev/kfd"));
        let mut job = Run::through(command, kind).stream();
        job.line();
        self.machine.add_kfd_process(job.child.id(), Self::GPU_ID, 8 << 30);
        job
    }
}
