//! As an ordinary user, and as a binary that is setuid or has file capabilities.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{XattrFlags, setxattr};

use crate::support::{
    Machine, NOBODY, Run, agent, as_nobody, build_stand_in, gap, installed, need_perf_events,
    need_root, value,
};

/// Version 2, effective, with CAP_SYS_PTRACE and CAP_PERFMON permitted.
const CAPABILITY: [u32; 5] = [0x0200_0001, 1 << 19, 0, 1 << (38 - 32), 0];

/// A machine with a GPU that any user may read, and the binary in it.
fn readable() -> Option<(Machine, PathBuf)> {
    need_root()?;
    let (machine, binary) = installed();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 8);
    Some((machine, binary))
}

pub fn grant(binary: &Path, is_setuid: bool) {
    match is_setuid {
        true => fs::set_permissions(binary, Permissions::from_mode(0o6755)).unwrap(),
        false => setxattr(
            binary,
            "security.capability",
            CAPABILITY.map(u32::to_le_bytes).as_flattened(),
            XattrFlags::empty(),
        )
        .unwrap(),
    }
}

#[test]
fn a_privileged_binary_counts_and_does_nothing_else_that_its_caller_could_not() {
    for is_setuid in [false, true] {
        let Some((machine, binary)) = need_perf_events().and(readable()) else { return };
        grant(&binary, is_setuid);
        let run = |arguments: &str| Run::through(as_nobody(&binary), arguments);
        assert_eq!(
            gap(&run("snapshot --agent cpu --pmc cpu.migrations").json(), "cpu", "cpu.migrations"),
            None
        );

        let status = run("stat --agent cpu -- cat /proc/self/status").text();
        let field = |name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace()
        };
        assert!(field("Uid:").chain(field("Gid:")).all(|id| id == NOBODY.to_string()), "{status}");
        assert!(
            ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"]
                .into_iter()
                .flat_map(field)
                .all(|set| set == "0".repeat(16)),
            "{status}"
        );

        let hidden =
            run("stat --agent cpu -- printenv LD_LIBRARY_PATH").env("LD_LIBRARY_PATH", "/mine");
        assert!(hidden.text().starts_with("/mine\n"));

        let secret = machine.path().join("secret");
        machine.write("secret", "root's own");
        fs::set_permissions(&secret, Permissions::from_mode(0o660)).unwrap();
        assert!(run("snapshot --config").arg(&secret).error(2).contains("Permission denied"));
        assert!(run("stream --force --output").arg(&secret).error(3).contains("Permission denied"));
    }
}

#[test]
fn a_privileged_binary_loads_no_library_that_its_caller_chose() {
    for privilege in [None, Some(false), Some(true)] {
        let Some((machine, binary)) = readable() else { return };
        let (root, witness) = (machine.path(), machine.path().join("witness"));
        let library = root.join("opt/rocm/lib/librocprofiler-sdk.so.1");
        build_stand_in("witness.c", &library, &[&format!("-DWITNESS={witness:?}")]);
        privilege.into_iter().for_each(|is_setuid| grant(&binary, is_setuid));
        let loads = |launcher: Command, variable: &str, path: &Path| {
            machine.write("witness", "");
            fs::set_permissions(&witness, Permissions::from_mode(0o666)).unwrap();
            let run = Run::through(launcher, &format!("list --root {}", root.display()));
            assert!(
                run.env(variable, path).env("HSA_MODEL_LIB", "mine.so").output().status.success()
            );
            fs::read_to_string(&witness).unwrap().lines().next().map(String::from)
        };
        let ways = [
            ("ROCM_PATH", root.join("opt/rocm")),
            ("LD_LIBRARY_PATH", root.join("opt/rocm/lib")),
            ("LD_PRELOAD", library.clone()),
        ];
        for (variable, path) in ways {
            assert_eq!(
                loads(as_nobody(&binary), variable, &path).is_some(),
                privilege.is_none(),
                "{variable} {privilege:?}"
            );
        }

        // Installed under /opt, in a mount namespace of this run's own, it is loaded but not steered.
        let script = format!(
            r#"mount --bind "$OPT" /opt && exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$0" "$@""#
        );
        let mut launcher = Command::new("unshare");
        launcher.args(["--mount", "--propagation", "private", "sh", "-c", &script]).arg(&binary);
        let plug_in = if privilege.is_some() { "nothing" } else { "mine.so" };
        assert_eq!(
            loads(launcher, "OPT", &root.join("opt")),
            Some(format!("loaded with {plug_in}"))
        );
    }
}

#[test]
fn an_ordinary_user_gets_the_sensors_and_each_gap_names_the_permission() {
    let Some((machine, binary)) = readable() else { return };
    machine.add_kfd_process(21, 1280, 4096);
    machine.write("proc/21/comm", "train");
    machine.link("proc/21/fd/3", "/dev/dri/renderD168");
    machine.write("dev/kfd", "");
    for path in
        [machine.path().join("proc/21/fd"), machine.device(5).join("hwmon/hwmon3/power1_input")]
    {
        fs::set_permissions(path, Permissions::from_mode(0o500)).unwrap();
    }
    let frame =
        Run::through(as_nobody(&binary), "snapshot --events --root").arg(machine.path()).json();
    let (gpu, process) = (agent(&frame, "gpu0"), &agent(&frame, "gpu0")["processes"][0]);
    assert_eq!(
        (value(&frame, "gpu0", "gpu.busy"), &process["metrics"]["vram.used"]["value"]),
        (40.0, &4096.into())
    );
    let missing = [
        (&gpu["metrics"]["power.draw"], "no permission to read power1_input"),
        (&process["metrics"]["gtt.used"], "CAP_SYS_PTRACE"),
        (&gpu["processes_gap"], "CAP_SYS_PTRACE"),
    ];
    for (missing, fix) in missing {
        assert!(
            missing["gap"] == "denied" && missing["detail"].as_str().unwrap().contains(fix),
            "{missing}"
        );
    }
    assert!(gpu["notes"].to_string().contains("usermod -aG render"));
}
