//! What the release, commit 9f3c779, promised. Later versions may add to it and reword its prose.
//!
//! The data is in `tests/release`, whose `capture.sh` regenerates it from a build of the release.

mod api;
mod capture;
mod commands;
mod config;
mod csv;
mod expected;
mod json;
mod machines;
mod prometheus;
mod recordings;
mod ssh;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{BINARY, Machine, Pty, Run, repository, skip};

/// A file under `tests/release`.
fn data(path: &str) -> PathBuf {
    repository().join("tests/release").join(path)
}

/// The release's binary, while `capture.sh` runs.
fn binary_to_capture() -> Option<PathBuf> {
    env::var_os("ROCOUNT_TOP_CAPTURE").map(PathBuf::from)
}

fn binary_under_test() -> PathBuf {
    binary_to_capture().unwrap_or_else(|| BINARY.into())
}

fn need_release_binary() -> Option<PathBuf> {
    let path = env::var_os("ROCOUNT_TOP_RELEASE").map(PathBuf::from);
    path.or_else(|| skip("ROCOUNT_TOP_RELEASE is not set; .ci/build-release prints its value"))
}

/// Variables of the user's shell that would change what the binary does.
const INHERITED_VARIABLES: [&str; 15] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_HOME",
    "CUDA_PATH",
    "SLURM_JOB_ID",
    "SUDO_UID",
    "NO_COLOR",
    "COLORTERM",
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
];

/// A working directory, which is also a machine tree. Relative paths keep its name out of captures.
///
/// It holds `data` (`tests/release`), `ssh` (the stand-in) and `host` (the binary under test).
struct Workspace {
    tree: Machine,
    binary: PathBuf,
}

impl Workspace {
    fn empty() -> Self {
        Self::in_tree(Machine::empty())
    }

    fn in_tree(tree: Machine) -> Self {
        tree.link("data", data(""));
        tree.link("ssh", repository().join("tests/stand_ins/ssh"));
        tree.link("host", binary_under_test());
        Self { tree, binary: binary_under_test() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.tree.path().join(name)
    }

    /// Variables that lead the binary to the stand-in libraries, if the tree has any.
    fn variables(&self) -> [(&str, &OsStr); 3] {
        [
            ("ROCM_PATH", OsStr::new(".")),
            ("LD_LIBRARY_PATH", OsStr::new("lib")),
            ("STAND_IN_DIR", self.tree.path().as_os_str()),
        ]
    }

    fn run(&self, arguments: &str) -> Run {
        self.run_with(&self.binary, arguments)
    }

    fn run_with(&self, binary: &Path, arguments: &str) -> Run {
        let mut run = Run::through(Command::new(binary), arguments);
        for name in INHERITED_VARIABLES {
            run.0.env_remove(name);
        }
        run.0.current_dir(self.tree.path()).envs(self.variables());
        run
    }

    fn view(&self, arguments: &str) -> Pty {
        self.view_with(&self.binary, arguments, |_| ())
    }

    fn view_with(
        &self,
        binary: &Path,
        arguments: &str,
        prepare: impl FnOnce(&mut portable_pty::CommandBuilder),
    ) -> Pty {
        Pty::open(arguments, |_, command| {
            command.get_argv_mut()[0] = binary.into();
            command.cwd(self.tree.path());
            for name in INHERITED_VARIABLES {
                command.env_remove(name);
            }
            for (name, value) in self.variables() {
                command.env(name, value);
            }
            prepare(command);
        })
    }
}

/// Standard output of a run that succeeds. It may print notes to standard error.
#[track_caller]
fn stdout(run: Run) -> String {
    stdout_with_status(run, &[0])
}

#[track_caller]
fn stdout_with_status(run: Run, allowed: &[i32]) -> String {
    let arguments = format!("{:?}", Vec::from_iter(run.0.get_args()));
    let output = run.output();
    let is_allowed = output.status.code().is_some_and(|status| allowed.contains(&status));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(is_allowed, "{arguments}: {}, expected {allowed:?}: {stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

fn parse(json: &str) -> serde_json::Value {
    serde_json::from_str(json).unwrap()
}

/// An array with the JSON value on each line.
fn parse_lines(text: &str) -> serde_json::Value {
    text.lines().map(parse).collect()
}
