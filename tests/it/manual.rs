//! Runs the commands of the README and the manual. `tests/python` runs their Python, and `cargo test` their Rust.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use crate::support::{
    BINARY, Machine, Pty, Server, free_port, need_program, repository, wait_until,
};

/// Stands for the binary. What measures does so on the demo, and what never ends is interrupted.
const WRAPPER: &str = r#"
case " $* " in
    " __"*) exec "$BINARY" "$@" ;;
    " eval "* | " report "* | " export "* | " completions "* | " man "* | " schema "*) ;;
    *" --demo"* | *" --root "* | *" --prometheus "* | *" --recording "*) ;;
    " doctor "*) "$BINARY" --root "$HOME/machine" "$@" || test $? = 1; exit ;;
    *) set -- --demo "$@" ;;
esac
case " $* " in
    *" -- "* | *" --recording "*) ;;
    *" stream "* | *" record "* | *" serve "* | *" why "* | *" jobs "*)
        exec timeout --preserve-status --signal INT 5 "$BINARY" "$@" ;;
esac
exec "$BINARY" "$@"
"#;

const PROFILE: &str = "Dispatch_Id,Agent_Id,Counter_Name,Counter_Value\n1,1,SQ_WAVES,64\n";
const AGENTS: &str =
    "Logical_Node_Id,Node_Id,Agent_Type,Name,Cu_Count,Num_Xcc\n1,1,GPU,gfx942,304,8\n";

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.chain([repository().join("README.md")]).collect()
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n')).map(Into::into).collect()
}

/// A home with the programs and the files that the examples name.
fn home() -> Machine {
    let home = Machine::empty();
    let programs = [
        ("bin/rocount-top", WRAPPER),
        ("bin/ssh", include_str!("../stand_ins/ssh")),
        ("bin/srun", "exec \"$@\""),
        ("bin/python", "sleep 1"),
        ("job", "sleep 1"),
        ("vcopy", "sleep 0.2"),
    ];
    for (name, body) in programs {
        home.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(home.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    for prefix in ["out/123", "rocpd-output-data/out"] {
        home.write(format!("{prefix}_counter_collection.csv"), PROFILE);
        home.write(format!("{prefix}_agent_info.csv"), AGENTS);
    }
    home.write("results.csv", "Index,KernelName,SQ_WAVES\n0,copy,64\n");
    home.write("workloads/vcopy/MI300X/pmc_perf.csv", "Dispatch_ID,SQ_WAVES\n0,64\n");
    home.write("workloads/vcopy/MI300X/sysinfo.csv", "gpu_arch,cu_per_gpu,num_xcd\ngfx942,304,8\n");
    home.write("input.txt", "pmc: SQ_WAVES\n");
    home.write("machine/sys/empty", "");
    assert!(shell(&home, "gzip workloads/vcopy/MI300X/pmc_perf.csv").status().unwrap().success());
    home
}

fn shell(home: &Machine, line: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.args(["-c", line]).current_dir(home.path()).env_clear();
    shell.env("PATH", format!("{}/bin:/usr/bin:/bin", home.path().display()));
    shell.env("HOME", home.path()).env("BINARY", BINARY);
    shell
}

fn run_example(home: &Machine, line: &str, prometheus: &str) {
    // Nothing may reach another machine, and no test can wait for three in the morning.
    let line = line
        .replace("http://prometheus:9090", prometheus)
        .replace(":9942", &format!("127.0.0.1:{}", free_port()))
        .replace("03:05", "0s")
        .replace("03:10", "1s")
        .replace("03:15", "3s");
    if let Some(arguments) = line.strip_prefix("rocount-top replay ") {
        let mut pty = Pty::open(&format!("replay {arguments}"), |_, it| it.cwd(home.path()));
        pty.see(&["gpu0"]);
        return pty.press("q");
    }
    for name in ["night.rec", "base.rec"] {
        let (path, made_here) = (home.path().join(name), format!("record {name}"));
        if line.contains(name) && !line.contains(&made_here) && !path.exists() {
            fs::copy(repository().join("tests/recordings/version-1.rec"), path).unwrap();
        }
    }
    let output = shell(home, &line).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    // The demo need not meet an expectation, but must understand it.
    let worst_status = i32::from(line.contains("--expect"));
    assert!(output.status.code().is_some_and(|it| it <= worst_status), "{line}: {said}");
    assert!(!said.contains("has no effect"), "{line}: {said}");
}

#[test]
fn every_command_runs() {
    let Some(program) = need_program("prometheus") else { return };
    let (scratch, port) = (Machine::empty(), free_port());
    let mut serve = Command::new(BINARY);
    serve.args(["--demo", "serve", "--listen", &port.to_string()]);
    let node = Server::start(serve, port);
    let prometheus = Server::prometheus(&program, scratch.path(), &[node.address()]);
    wait_until("it is scraped", || {
        prometheus.request("GET /api/v1/query?query=rocount_gpu_busy_ratio").1.contains("gpu0")
    });
    let url = format!("http://{}", prometheus.address());
    let run_page = |page: &PathBuf| {
        let home = home();
        // `report/manual.rs` runs the batch script.
        let scripts = blocks(page, "sh").into_iter().filter(|it| !it.starts_with("#!"));
        let text = String::from_iter(scripts).replace("\\\n", "");
        let is_ours = |line: &&str| line.starts_with("rocount-top") || line.starts_with("mkdir");
        text.lines().filter(is_ours).inspect(|line| run_example(&home, line, &url)).count()
    };
    let pages = pages();
    let count: usize = thread::scope(|scope| {
        let runs =
            pages.chunks(8).map(|part| scope.spawn(|| part.iter().map(run_page).sum::<usize>()));
        Vec::from_iter(runs).into_iter().map(|run| run.join().unwrap()).sum()
    });
    assert!(count > 50, "{count}");
}

#[test]
fn output_that_is_shown_is_the_real_one() {
    let mut count = 0;
    for page in pages() {
        for block in blocks(&page, "console") {
            let (line, shown) = block.split_once('\n').unwrap();
            let is_at_top = page.ends_with("README.md");
            let folder = if is_at_top { "" } else { "tests/h100/planted/against" };
            let mut command = Command::new(BINARY);
            command.args(line.strip_prefix("$ rocount-top ").unwrap().split(' '));
            let output = command.current_dir(repository().join(folder)).output().unwrap();
            let real = String::from_utf8(output.stdout).unwrap();
            assert!(shown.split("...\n").all(|part| real.contains(part)), "{line}:\n{real}");
            count += 1;
        }
    }
    assert_eq!(count, 3);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{page:?}: {link}");
        }
    }
}
