//! Commands, flags, their values and exit statuses.
//!
//! Each command really runs, because `--help` would skip the checks between flags.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use serde_json::Value;

use super::recordings::long_recording;
use super::{Workspace, machines, parse, parse_lines, stdout, stdout_with_status};
use crate::support::{Server, TIMEOUT, free_port, repository, wait_until};

// Together these hold the 25 global flags, in sets that can be given at once.
const COMMON: &str = "--seed 1 --mine --ssh ./ssh --remote-command ./host --interval 50ms \
    --smi kernel --metric-names amd --force --theme light --ascii --config data/shipped/config.toml";
const TREE: &str = "--root . --agent gpu0 --all --events";
const DEMO: &str = "--demo --agent gpu0 --all --events";
const SELECTION: &str = "--pmc SQ_WAVES --preset cache --pmc-file pmc.txt --define x=2*SQ_WAVES \
    --alert gpu.busy>1";
const OUTPUT: &str = "--format json --output out";
const HOST: &str = "--host node7";

fn workspace() -> Workspace {
    let workspace = machines::amd();
    workspace.tree.write("pmc.txt", "pmc: GRBM_COUNT\n");
    workspace
}

/// The command line with `flags` before the command, and with them after it.
fn both_orders(command: &str, flags: &[&str]) -> [String; 2] {
    let flags = flags.join(" ");
    let after = match command.split_once(" -- ") {
        Some((command, program)) => format!("{command} {flags} -- {program}"),
        None => format!("{command} {flags}"),
    };
    [format!("{flags} {command}"), after]
}

#[track_caller]
fn assert_accepted(workspace: &Workspace, command: &str, flags: &[&str], statuses: &[i32]) {
    for arguments in both_orders(command, flags) {
        stdout_with_status(workspace.run(&arguments), statuses);
    }
}

#[test]
fn commands_that_sample_take_the_global_flags() {
    let workspace = workspace();
    for command in ["", "snapshot --window 50ms", "stream --count 1", "record new.rec --count 1"] {
        assert_accepted(&workspace, command, &[COMMON, TREE, SELECTION, OUTPUT], &[0]);
        assert_accepted(&workspace, command, &[COMMON, DEMO, SELECTION, OUTPUT, HOST], &[0]);
    }
}

#[test]
fn other_commands_take_the_global_flags() {
    let workspace = workspace();
    for machine in [TREE, DEMO] {
        for command in ["list", "stat -- true", "eval data/inputs/counters.csv --arch gfx942"] {
            assert_accepted(&workspace, command, &[COMMON, machine, SELECTION, OUTPUT], &[0]);
        }
        let export = "export data/recordings/appended.rec";
        assert_accepted(&workspace, export, &[COMMON, machine, OUTPUT], &[0]);
    }
    for command in ["doctor", "selftest"] {
        assert_accepted(&workspace, command, &[COMMON, TREE, SELECTION, OUTPUT], &[0, 1]);
    }
}

#[test]
fn commands_that_print_a_fixed_text_take_the_global_flags() {
    let workspace = workspace();
    let prometheus = EmptyPrometheus::start();
    for command in ["completions bash", "man", "schema"] {
        assert_accepted(&workspace, command, &[COMMON, TREE, SELECTION, OUTPUT, HOST], &[0]);
        assert_accepted(&workspace, command, &[DEMO], &[0]);
        assert_accepted(&workspace, command, &[&prometheus.flag], &[0]);
    }
}

#[test]
fn serve_takes_the_global_flags() {
    let workspace = workspace();
    for machine in [TREE, DEMO] {
        let port = free_port();
        let command = format!("serve --listen {port}");
        for arguments in both_orders(&command, &[COMMON, machine, SELECTION, OUTPUT]) {
            let server = Server::start(workspace.run(&arguments).0, port);
            wait_until("it has a frame", || server.request("GET /health").0 == 200);
        }
    }
}

#[test]
fn the_live_view_and_replay_take_the_global_flags() {
    let workspace = workspace();
    let replay = "replay data/recordings/appended.rec --from -1s";
    let mut cases =
        vec![[COMMON, TREE, SELECTION].join(" "), [COMMON, DEMO, SELECTION, HOST].join(" ")];
    cases.extend(both_orders(replay, &[COMMON, TREE, OUTPUT]));
    cases.extend(both_orders(replay, &[DEMO]));
    for arguments in cases {
        let mut view = workspace.view(&arguments);
        view.press("q");
        view.finish();
    }
}

/// A server on loopback that answers every query with no series.
struct EmptyPrometheus {
    flag: String,
    request_lines: Receiver<String>,
}

impl EmptyPrometheus {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let flag = format!("--prometheus http://{}", listener.local_addr().unwrap());
        let (sender, request_lines) = mpsc::channel();
        thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let _ = sender.send(head.concat());
                let body = r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#;
                let _ = write!(connection, "HTTP/1.0 200 OK\r\n\r\n{body}");
            }
        });
        Self { flag, request_lines }
    }
}

#[test]
fn snapshot_and_stream_take_a_prometheus_server() {
    let workspace = workspace();
    for command in ["", "snapshot", "stream --count 1"] {
        let prometheus = EmptyPrometheus::start();
        // A fleet without hosts is a failure, but not bad usage.
        assert_accepted(&workspace, command, &[COMMON, OUTPUT, &prometheus.flag], &[3]);
        assert!(prometheus.request_lines.recv_timeout(TIMEOUT).unwrap().contains("/api/v1/query"));
    }
}

#[test]
fn each_command_takes_its_own_flags() {
    let workspace = workspace();
    let recording = "data/recordings/appended.rec";
    for arguments in [
        "stream --demo --interval 20ms --duration 40ms --count 5",
        "record new.rec --demo --interval 20ms --duration 40ms --count 5",
        "record new.rec --demo --interval 20ms --count 1 --append",
        &format!("export {recording} --from 0s --to -0s"),
        "list temp.* --demo",
        "list temp --demo",
        "stat --demo true",
    ] {
        stdout(workspace.run(arguments));
    }
    let kernels = repository().join("assets/kernels");
    let selftest = workspace.run("selftest --root . --kernel copy --code-object").arg(kernels);
    stdout_with_status(selftest, &[0, 1]);
}

#[test]
fn export_takes_each_form_of_a_time() {
    let workspace = Workspace::empty();
    let file = long_recording();
    // It has a frame each second, from midnight on.
    for (range, frames) in [
        ("--from 00:02 --to 00:02:03", 4),
        ("--from 2026-01-01T00:02:05Z", 5),
        ("--to 2s", 3),
        ("--from -1s", 2),
    ] {
        let run = workspace.run(&format!("export --agent gpu0 {range}")).arg(&file);
        assert_eq!(stdout(run).lines().count(), frames, "{range}");
    }
}

#[test]
fn help_and_version() {
    let workspace = Workspace::empty();
    for flag in ["-V", "--version"] {
        assert!(stdout(workspace.run(flag)).starts_with("rocount-top "));
    }
    let commands = "snapshot stream record replay export serve list stat selftest eval doctor \
        completions man schema";
    for command in commands.split_whitespace().chain([""]) {
        for arguments in
            [format!("{command} -h"), format!("{command} --help"), format!("help {command}")]
        {
            let help = stdout(workspace.run(&arguments));
            assert!(help.contains(&format!("rocount-top {command}")), "{arguments}: {help}");
        }
    }
}

#[test]
fn each_listed_value_is_accepted() {
    let workspace = Workspace::empty();
    let snapshot = "snapshot --window 0 --agent gpu0";
    let cases = [
        (format!("{snapshot} --demo="), "training inference partitions faults FAULTS"),
        (format!("{snapshot} --demo --smi "), "auto kernel library Kernel"),
        (format!("{snapshot} --demo --metric-names "), "rocount amd AMD"),
        (format!("{snapshot} --demo --format "), "json csv text prometheus perfetto trace JSON"),
        (format!("{snapshot} --demo --interval "), "10ms 1.5s 2m 1h"),
        (
            format!("{snapshot} --demo --theme "),
            "dark light colourblind mono monochrome colorblind colour-blind color-blind Dark",
        ),
        ("completions ".into(), "bash elvish fish powershell zsh Bash"),
    ];
    for (prefix, values) in cases {
        for value in values.split(' ') {
            assert_ne!(stdout(workspace.run(&format!("{prefix}{value}"))), "");
        }
    }
}

#[test]
fn each_command_takes_the_formats_that_it_took_and_has_the_same_default() {
    let workspace = workspace();
    let of_frames = "json csv text prometheus perfetto";
    let of_checks = "json csv text junit";
    let cases = [
        ("--demo --agent gpu0", "text", of_frames),
        ("snapshot --demo --agent gpu0", "json", of_frames),
        ("stream --demo --agent gpu0 --interval 20ms --count 1", "json", of_frames),
        ("export data/recordings/appended.rec", "json", of_frames),
        ("list --demo --agent gpu0", "text", "json csv text"),
        ("eval data/inputs/counters.csv --arch gfx942", "json", "json csv text"),
        ("stat --demo --agent gpu0 -- true", "text", of_checks),
        ("doctor --root .", "text", of_checks),
        ("selftest --root . --agent gpu0", "text", of_checks),
    ];
    for (command, default, formats) in cases {
        let printed =
            |flag: &str| stdout_with_status(workspace.run(&format!("{flag} {command}")), &[0, 1]);
        assert_eq!(format_of(&printed("")), default, "{command}");
        for format in formats.split(' ') {
            assert_eq!(format_of(&printed(&format!("--format {format}"))), format, "{command}");
        }
    }
}

fn format_of(output: &str) -> &'static str {
    let first_line = output.lines().next().unwrap();
    match first_line.chars().next() {
        Some('{') => "json",
        Some('[') => "perfetto",
        Some('<') => "junit",
        Some('#') => "prometheus",
        _ if first_line.contains(',') && !first_line.contains(' ') => "csv",
        _ => "text",
    }
}

fn agent_ids(frame: &Value) -> Vec<&str> {
    frame["agents"].as_array().unwrap().iter().map(|agent| agent["id"].as_str().unwrap()).collect()
}

#[test]
fn lists_may_have_commas_or_be_repeated() {
    let workspace = Workspace::empty();
    let arguments = "snapshot --demo --agent gpu0,0000:27:00.0 --agent GPU-de30000000000002 \
        --pmc ipc,SQ_INSTS_V* --pmc gfx94?:flops --preset cache,memory --preset compute \
        --define a=1+gpu.busy --define b=2*a --alert a>1 --alert b>1";
    let frame = parse(&stdout(workspace.run(arguments)));
    assert_eq!(agent_ids(&frame), ["gpu0", "gpu1", "gpu2"]);
    for metric in ["ipc", "SQ_INSTS_VALU", "flops", "l1.hit", "mem.read", "occupancy", "a", "b"] {
        assert!(frame["agents"][0]["metrics"][metric].is_object(), "{metric}");
    }

    let arguments = "snapshot --demo --agent gpu0 --ssh ./ssh --remote-command ./host \
        --host a,n[08-09] --host z";
    let frames = parse_lines(&stdout(workspace.run(arguments)));
    let hosts: Vec<_> = frames.as_array().unwrap().iter().map(|frame| &frame["host"]).collect();
    assert_eq!(hosts, ["a", "n08", "n09", "z"]);
}

#[test]
fn a_pmc_file_may_be_text_json_or_yaml() {
    let workspace = Workspace::empty();
    for extension in ["txt", "json", "yaml"] {
        let arguments = format!("snapshot --demo --pmc-file data/inputs/pmc.{extension}");
        let frame = parse(&stdout(workspace.run(&arguments)));
        for metric in ["SQ_WAVES", "GRBM_COUNT", "TCC_HIT"] {
            assert!(frame["agents"][0]["metrics"][metric].is_object(), "{extension}: {metric}");
        }
    }
}

#[test]
fn mine_follows_the_environment() {
    let workspace = Workspace::empty();
    let mut cases = vec![
        ("--mine=job", "SLURM_JOB_ID", "4182", "gpu0 gpu3 gpu5 gpu7"),
        ("--mine=visible", "ROCR_VISIBLE_DEVICES", "1", "gpu1"),
        ("--mine=visible", "HIP_VISIBLE_DEVICES", "3", "gpu3"),
        ("--mine=Visible", "CUDA_VISIBLE_DEVICES", "4,5", "gpu4 gpu5"),
    ];
    if rustix::process::getuid().is_root() {
        cases.push(("--mine=user", "SUDO_UID", "1002", "gpu4"));
    }
    for (flag, variable, setting, gpus) in cases {
        let run = workspace.run("snapshot --demo=faults");
        let frame = parse(&stdout(run.arg(flag).env(variable, setting)));
        assert_eq!(agent_ids(&frame).join(" "), gpus, "{variable}");
    }
    stdout(workspace.run("snapshot --demo --mine=user"));
}

#[test]
fn cuda_home_and_cuda_path_lead_to_cupti() {
    let workspace = machines::nvidia();
    fs::create_dir_all(workspace.path("cuda/lib64")).unwrap();
    let library = workspace.path("cuda/lib64/libcupti.so.13");
    fs::rename(workspace.path("lib/libcupti.so.13"), library).unwrap();
    for variable in ["CUDA_HOME", "CUDA_PATH"] {
        let run = workspace.run("list sm__inst_a --root .").env(variable, workspace.path("cuda"));
        assert!(stdout(run).contains("sm__inst_a"), "{variable}");
    }
}

#[test]
fn exit_statuses() {
    let workspace = workspace();
    workspace.tree.write("taken", "");
    workspace.tree.write("exit_7", "exit 7\n");
    for (arguments, status) in [
        ("stat --root . --agent gpu0 --expect gpu.busy>39 -- true", 0),
        ("stat --root . --agent gpu0 --expect gpu.busy>41 -- true", 1),
        ("stat --root . -- sh exit_7", 7),
        ("--no-such-flag", 2),
        ("snapshot --demo --root .", 2),
        ("snapshot --demo --pmc no.such.metric", 2),
        ("snapshot --demo --agent gpu9", 2),
        ("snapshot --demo --interval 1ms", 2),
        ("snapshot --demo --config missing.toml", 2),
        ("snapshot --demo --output taken", 2),
        ("record taken --demo --count 1", 2),
        ("record taken --demo --count 1 --append --force", 2),
        ("export data/inputs/counters.csv", 2),
        ("eval missing.csv --arch gfx942", 2),
        ("doctor --demo", 2),
        ("snapshot --host node7 --ssh ./ssh --remote-command false", 3),
    ] {
        stdout_with_status(workspace.run(arguments), &[status]);
    }
}
