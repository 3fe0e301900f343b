//! Runs the scripts of `docs/reports.md`, on the demo.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{BINARY, Machine, need_root, repository};

/// Runs the first block of code after `heading`, and returns whether it succeeded.
fn run_example(heading: &str, scratch: &Machine) -> bool {
    let manual = fs::read_to_string(repository().join("docs/reports.md")).unwrap();
    let (_, section) = manual.split_once(heading).unwrap();
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let on_demo = format!(
        "case $1 in record) exec {BINARY} --demo=problems --agent gpu0 \"$@\";; esac; exec {BINARY} \"$@\""
    );
    for (name, body) in [("rocount-top", on_demo.as_str()), ("python", "sleep \"$(cat seconds)\"")]
    {
        scratch.write(format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(
            scratch.path().join("bin").join(name),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    let path = format!(
        "{}/bin:{}/tests/stand_ins:/usr/bin:/bin",
        scratch.path().display(),
        repository().display()
    );
    let mut shell = Command::new("bash");
    shell.args(["-e", "-c", script]).current_dir(scratch.path()).env("PATH", path);
    shell
        .env("SLURM_JOB_ID", "42")
        .env("XDG_CONFIG_HOME", "/nonexistent")
        .status()
        .unwrap()
        .success()
}

#[test]
fn the_slurm_script_gives_one_page_for_both_hosts() {
    let Some(()) = need_root() else { return };
    let scratch = Machine::empty();
    scratch.write("seconds", "1");
    assert!(run_example("## Slurm", &scratch));
    assert!(
        ["node1", "node2"]
            .iter()
            .all(|host| scratch.path().join(format!("runs/42/{host}.rec")).exists())
    );
    assert!(fs::read_to_string(scratch.path().join("runs/42.html")).unwrap().contains("2 hosts"));
}

#[test]
fn the_ci_script_fails_on_a_slower_run_and_still_writes_its_files() {
    let scratch = Machine::empty();
    scratch.write("seconds", "3.5");
    super::recorded(&scratch, "base.rec", "--demo=problems --agent gpu0", "sleep 5");
    assert!(run_example("## CI", &scratch));
    scratch.write("seconds", "9");
    assert!(!run_example("## CI", &scratch));
    let read = |name| fs::read_to_string(scratch.path().join(name)).unwrap();
    assert!(read("report.md").contains("Slower") && read("junit.xml").contains("<failure"));
}
