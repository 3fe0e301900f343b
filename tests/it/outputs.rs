//! The guard that every output goes through, and recordings that meet trouble.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{BINARY, Machine, Pty, Run, as_nobody, installed, need_root, wait_until};

fn run_in(scratch: &Machine, arguments: &str) -> Run {
    let mut run = Run::new(arguments);
    run.0.current_dir(scratch.path());
    run
}

fn names_in(scratch: &Machine) -> Vec<String> {
    let entries = fs::read_dir(scratch.path()).unwrap().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().into_string().unwrap()));
    names.sort();
    names
}

fn read(scratch: &Machine, name: &str) -> Vec<u8> {
    fs::read(scratch.path().join(name)).unwrap()
}

/// 0 if it cannot be read yet.
fn frames_in(path: &std::path::Path) -> usize {
    let output = Run::new("export --agent gpu0").arg(path).output();
    output.stdout.iter().filter(|&&byte| byte == b'\n').count()
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let scratch = Machine::empty();
    run_in(&scratch, "--demo record in --count 1 --interval 10ms").text();
    let original = read(&scratch, "in");
    fs::hard_link(scratch.path().join("in"), scratch.path().join("hard")).unwrap();
    symlink("in", scratch.path().join("soft")).unwrap();
    for command in [
        "export in",
        "eval in",
        "eval other --defs in",
        "list --arch gfx942 --defs in",
        "snapshot --config in",
        "stream --pmc-file in",
        "selftest --kernel k --code-object in",
        "record in --count 1",
        "doctor --bundle in",
        "snapshot --log in",
        "stat --expect-file in true",
        "stat sh in",
        "stat dd if=in",
    ] {
        for name in ["in", "./hard", "soft"] {
            let said = run_in(&scratch, &format!("--force --output {name} {command}")).error(2);
            assert!(said.contains("would overwrite"), "{command}: {said}");
        }
    }
    let mut run = run_in(&scratch, "--demo snapshot --force --output in");
    run.0.stdin(File::open(scratch.path().join("in")).unwrap());
    assert!(run.error(2).contains("standard input"));
    assert!(run_in(&scratch, "--demo snapshot --log in").error(2).contains("is a recording"));
    let mut run = run_in(&scratch, "export in");
    run.0.stdout(File::options().append(true).open(scratch.path().join("in")).unwrap());
    assert!(run.error(2).contains("the input itself"));
    assert_eq!(read(&scratch, "in"), original);
}

#[test]
fn no_output_replaces_a_file_that_is_being_written() {
    let scratch = Machine::empty();
    let _recorder = run_in(&scratch, "--demo record rec --interval 50ms --output frames").stream();
    let mut redirected = run_in(&scratch, "--demo stream --interval 50ms --log log");
    let file = File::create(scratch.path().join("redirected")).unwrap();
    let mut redirected = redirected.0.stdout(file).spawn().unwrap();
    let names = ["rec", "frames", "redirected", "log"];
    let has_content =
        |name: &&str| fs::metadata(scratch.path().join(name)).is_ok_and(|it| it.len() > 0);
    wait_until("all are written", || names.iter().all(has_content));
    for name in names {
        for command in [
            "--output FILE snapshot",
            "--output FILE stream",
            "--output FILE stat true",
            "record FILE",
        ] {
            let said =
                run_in(&scratch, &format!("--demo --force {}", command.replace("FILE", name)))
                    .error(2);
            assert!(said.contains("is being written by another process"), "{said}");
        }
    }
    assert!(run_in(&scratch, "--demo snapshot --log frames").error(2).contains("being written"));
    redirected.kill().unwrap();
    redirected.wait().unwrap();
}

#[test]
fn the_old_file_stays_until_the_new_one_has_content() {
    let scratch = Machine::empty();
    scratch.write("old", "precious");
    let path = scratch.path().join("old");
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    for command in ["record old", "stream --output old"] {
        run_in(&scratch, &format!("--demo --force {command} --pmc no.such")).error(2);
        let mut waiting =
            run_in(&scratch, &format!("--demo --force {command} --interval 1h")).stream();
        wait_until("it has the file", || File::open(&path).unwrap().try_lock_shared().is_err());
        waiting.terminate();
        let mut no_room = Command::new("prlimit");
        no_room.args(["--fsize=4", BINARY]).current_dir(scratch.path());
        Run::through(no_room, &format!("--demo --force {command} --interval 10ms")).error(3);
        assert_eq!(
            (read(&scratch, "old"), names_in(&scratch)),
            (b"precious".into(), vec!["old".into()])
        );
    }
    run_in(&scratch, "--demo --force record old --count 1 --interval 10ms").text();
    assert_eq!(
        (frames_in(&path), path.metadata().unwrap().permissions().mode() & 0o777),
        (1, 0o640)
    );
}

#[test]
fn a_killed_export_leaves_nothing_behind() {
    let scratch = Machine::empty();
    run_in(&scratch, "--demo record one --count 50 --interval 10ms").text();
    let recording = read(&scratch, "one");
    scratch.write("long", recording.repeat(200));
    for signal in [Signal::TERM, Signal::KILL] {
        let mut export = run_in(&scratch, "export long --output out");
        let mut export = export.0.stderr(Stdio::null()).spawn().unwrap();
        wait_until("it has written some", || {
            let io = fs::read_to_string(format!("/proc/{}/io", export.id())).unwrap();
            io.lines().any(|line| line.starts_with("wchar") && line.len() > "wchar: 99999".len())
        });
        kill_process(Pid::from_child(&export), signal).unwrap();
        assert!(!export.wait().unwrap().success());
        assert_eq!(names_in(&scratch), ["long", "one"]);
    }
}

#[test]
fn a_folder_that_may_not_be_written_is_found_before_the_work() {
    let Some(()) = need_root() else { return };
    let (scratch, binary) = installed();
    let run = |arguments: &str| {
        let mut run = Run::through(as_nobody(&binary), arguments);
        run.0.current_dir(scratch.path());
        run
    };
    assert!(run("--demo stat --output totals -- echo ran").error(2).contains("Permission denied"));
    assert!(run("--demo record rec --interval 1h").error(3).contains("Permission denied"));

    scratch.write("writable", "old");
    fs::set_permissions(scratch.path().join("writable"), Permissions::from_mode(0o666)).unwrap();
    run("--demo stream --count 2 --interval 10ms --force --output writable").text();
    assert_eq!(String::from_utf8(read(&scratch, "writable")).unwrap().lines().count(), 2);
}

#[test]
fn a_recording_that_is_deleted_or_truncated_warns_and_goes_on() {
    let scratch = Machine::empty();
    let path = scratch.path().join("rec");
    let mut run = run_in(&scratch, "--demo record rec --interval 50ms");
    run.0.stderr(File::create(scratch.path().join("said")).unwrap());
    let mut recorder = run.stream();
    let said = || String::from_utf8(read(&scratch, "said")).unwrap();
    wait_until("it has frames", || frames_in(&path) > 0);
    fs::remove_file(&path).unwrap();
    wait_until("it goes on", || said().contains("rec was deleted") && frames_in(&path) > 0);
    File::create(&path).unwrap();
    wait_until("it goes on", || said().contains("rec was truncated") && frames_in(&path) > 0);
    assert_eq!(recorder.terminate(), Some(0));
    assert!(!Run::new("export").arg(&path).json_lines().is_empty());
}

#[test]
fn a_recording_goes_on_while_the_terminal_has_stalled() {
    let mut pty = Pty::open("--demo --interval 20ms", |_, _| ());
    pty.see(&["gpu7"]);
    pty.press("R");
    pty.see(&["Recording to"]);
    pty.stall();
    let find = || fs::read_dir(pty.home()).unwrap().flatten().next().map(|entry| entry.path());
    // Far more frames than any queue holds.
    wait_until("it has gone on", || find().is_some_and(|path| frames_in(&path) > 400));
    let path = find().unwrap();
    pty.signal(Signal::HUP);
    wait_until("it has ended the recording", || File::open(&path).unwrap().try_lock().is_ok());

    let frames = Run::new("export --agent gpu0").arg(&path).json_lines();
    let time = |frame: &Value| humantime::parse_rfc3339(frame["time"].as_str().unwrap()).unwrap();
    let span = time(frames.last().unwrap()).duration_since(time(&frames[0])).unwrap();
    let covered: f64 = frames[1..].iter().map(|frame| frame["window"].as_f64().unwrap()).sum();
    assert!(covered > span.as_secs_f64() - 1.0, "{covered} s of {span:?}");
}

#[test]
fn a_recording_does_not_share_standard_output_with_frames() {
    assert!(Run::new("--demo record - --format json").error(2).contains("--output FILE"));
}

#[test]
fn a_pipe_without_a_reader_holds_up_no_recording() {
    let scratch = Machine::empty();
    rustix::fs::mkfifoat(rustix::fs::CWD, scratch.path().join("pipe"), rustix::fs::Mode::RWXU)
        .unwrap();
    let _recorder = run_in(&scratch, "--demo record rec --interval 20ms --output pipe").stream();
    wait_until("it records", || frames_in(&scratch.path().join("rec")) > 0);
    assert!(run_in(&scratch, "--demo stat --log pipe true").error(2).contains("--log"));
}
