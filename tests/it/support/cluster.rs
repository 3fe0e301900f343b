//! Three machine trees, reached through the stand-in for ssh.

use std::path::PathBuf;

use super::{BINARY, Machine, Run, repository};

pub const HOSTS: [&str; 3] = ["node1", "node2", "node3"];
pub const BUSY: [f64; 3] = [41.0, 73.0, 95.0];

/// Runs each host's command in its own tree, unless that has a file named `down`.
const SSH: &str = r#"
for word; do [ "$before" = -- ] && host=$word; before=$word; done
cd "$(dirname "$0")/$host" && [ ! -e down ] || { echo "no route to $host" >&2; exit 255; }
echo $$ > pid
exec sh "$@"
"#;

/// Each host has one GPU.
pub struct Cluster {
    pub machines: [Machine; 3],
    pub scratch: Machine,
}

impl Cluster {
    pub fn new() -> Self {
        let scratch = Machine::empty();
        scratch.write("ssh", SSH);
        let machines = [0, 1, 2].map(|index| {
            let machine = Machine::empty();
            machine.add_gpu(5, 0x74a1);
            machine.set(5, "gpu_busy_percent", BUSY[index].to_string());
            scratch.link(HOSTS[index], machine.path());
            machine
        });
        Self { machines, scratch }
    }

    pub fn file(&self) -> PathBuf {
        self.scratch.path().join("job.rec")
    }

    pub fn flags(&self) -> [String; 3] {
        let script = self.scratch.path().join("ssh");
        let stand_in = repository().join("tests/stand_ins/ssh");
        [
            format!("--ssh=sh {} {}", script.display(), stand_in.display()),
            format!("--remote-command=exec {BINARY}"),
            "--root=.".into(),
        ]
    }

    pub fn record(&self, arguments: &str) -> Run {
        // The demo takes no --root.
        let flags = self.flags().into_iter().take(if arguments.contains("--demo") { 2 } else { 3 });
        let run = flags.fold(Run::new("record").arg(self.file()), Run::arg);
        arguments.split_whitespace().fold(run, Run::arg)
    }

    pub fn read(&self, command: &str) -> Run {
        Run::new(command).arg(self.file())
    }
}
