//! Who is on each GPU.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::{Machine, Pty, Run, agent, as_nobody, installed, need_root, skip, value};

const GIB: u64 = 1 << 30;
/// The `gpu_id` of the GPU on bus 5.
const GPU: u32 = 1280;

fn one_gpu() -> Machine {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 1);
    machine
}

/// A process of uid 1000 that has `files` open, from descriptor 3 on.
fn add_process(machine: &Machine, pid: u32, name: &str, files: &[&str]) {
    machine.write(format!("proc/{pid}/comm"), format!("{name}\n"));
    machine.write(format!("proc/{pid}/cmdline"), format!("{name}\0--fast\0"));
    machine.write(format!("proc/{pid}/status"), "Name:\tx\nUid:\t1000\t0\t0\t0\n");
    for (file, number) in files.iter().zip(3..) {
        machine.link(&format!("proc/{pid}/fd/{number}"), file);
    }
}

fn set_fdinfo(machine: &Machine, pid: u32, number: u32, client: u32, more: &str) {
    let head = format!("drm-driver:\tamdgpu\ndrm-pdev:\t0000:05:00.0\ndrm-client-id:\t{client}\n");
    machine.write(
        format!("proc/{pid}/fdinfo/{number}"),
        head + "drm-memory-vram:\t1048576 KiB\ndrm-memory-gtt: \t8 KiB\n" + more,
    );
}

fn processes<'f>(frame: &'f Value, id: &str) -> &'f [Value] {
    agent(frame, id)["processes"].as_array().unwrap()
}

/// The value, or else the gap.
fn figure(process: &Value, metric: &str) -> Value {
    let reading = &process["metrics"][metric];
    reading.get("gap").unwrap_or(&reading["value"]).clone()
}

fn ids(frame: &Value) -> Vec<&str> {
    frame["agents"].as_array().unwrap().iter().map(|agent| agent["id"].as_str().unwrap()).collect()
}

#[test]
fn kfds_processes_agree_with_amds_library_on_every_instinct_machine() {
    for name in [
        "mi50-2-softpmu",
        "mi100-4-softpmu",
        "mi210-8",
        "mi300x-1-metrics-1.4",
        "mi300x-8",
        "mi300x-cpx",
    ] {
        let Some(machine) = Machine::captured(name) else { return };
        let oracle: Value =
            serde_json::from_slice(&fs::read(machine.path().join("expected.json")).unwrap())
                .unwrap();
        let (oracle, frame) = (&oracle["rocm_smi"], machine.run("snapshot --window 0").json());
        let of_agent = |agent: &Value| {
            let own = agent["processes"].as_array().unwrap().iter();
            Vec::from_iter(own.map(|p| {
                json!([
                    p["pid"],
                    p["name"],
                    agent["pci"].as_str().unwrap()[..10],
                    agent["id"].as_str().unwrap().split_once('.').map_or("0", |id| id.1),
                    figure(p, "vram.used")
                ])
                .to_string()
            }))
        };
        let mut found: Vec<_> =
            frame["agents"].as_array().unwrap().iter().flat_map(of_agent).collect();
        let expected = oracle["compute_processes"].as_array().unwrap().iter().map(|process| {
            let address = oracle["devices"]
                [process["device_indices"][0].as_u64().unwrap() as usize]["bdf"]
                .as_str()
                .unwrap();
            json!([process["pid"], "python3", address[..10], address[11..], process["vram_usage"]])
                .to_string()
        });
        found.sort();
        assert_eq!(found, Vec::from_iter(expected), "{name}");
    }
}

#[test]
fn the_captured_fdinfo_is_read_and_its_old_form_is_a_gap() {
    let sizes = [
        ("rx6900xt", json!([2068 << 10, 8192 << 10, 0])),
        ("strixpoint", json!([44_564 << 10, 2392 << 10, 0])),
    ];
    for (name, expected) in sizes.into_iter().chain([("vangogh", json!(vec!["unsupported"; 3]))]) {
        let Some(machine) = Machine::captured(name) else { return };
        let frame = machine.run("snapshot").json();
        let [process] = processes(&frame, "gpu0") else { panic!("{frame}") };
        assert_eq!(process["pid"], 2001);
        assert_eq!(
            json!(["vram.used", "gtt.used", "engine.gfx"].map(|metric| figure(process, metric))),
            expected
        );
    }
}

#[test]
fn a_client_counts_once_and_hip_work_has_occupancy_but_no_engine_time() {
    let (machine, render) = (one_gpu(), "/dev/dri/renderD168");
    add_process(&machine, 10, "game", &[render, render, render]);
    [(3, 1), (4, 1), (5, 2)]
        .into_iter()
        .for_each(|(number, client)| set_fdinfo(&machine, 10, number, client, ""));
    // A data loader has inherited its trainer's client, and has the lower pid.
    for (pid, name) in [(20, "loader"), (21, "train")] {
        add_process(&machine, pid, name, &[render, "/dev/kfd"]);
        set_fdinfo(&machine, pid, 3, 3, "");
    }
    machine.add_kfd_process(21, GPU, 5 * GIB);

    let frame = machine.run("snapshot").json();
    let [game, train] = processes(&frame, "gpu0") else { panic!("{frame}") };
    let figures = |process| {
        json!(
            ["vram.used", "gtt.used", "engine.compute", "cu.occupancy", "evicted.time"]
                .map(|m| figure(process, m))
        )
    };
    assert_eq!(figures(game), json!([2 * GIB, 16_384, 0, null, null]));
    assert_eq!(figures(train), json!([5 * GIB, 8192, "not_visible", 50, 1.5]));
}

#[test]
fn engine_time_becomes_a_share_and_a_process_that_comes_and_goes_is_an_event() {
    let machine = one_gpu();
    let mut stream = machine.run("stream --interval 50ms").stream();
    stream.frame();
    set_fdinfo(&machine, 10, 3, 1, "drm-engine-dec:\t1 ns\n");
    add_process(&machine, 10, "player", &["/dev/dri/renderD168"]);
    assert_eq!(stream.event("process_start")["pid"], 10);
    set_fdinfo(&machine, 10, 3, 1, "drm-engine-dec:\t400000001 ns\n");
    stream
        .until(|frame| figure(&processes(frame, "gpu0")[0], "engine.decode").as_f64() > Some(0.0));
    fs::remove_dir_all(machine.path().join("proc/10")).unwrap();
    assert_eq!(stream.event("process_end")["message"], "player (10) left the GPU");
}

#[test]
fn in_a_container_a_host_pid_keeps_its_row_and_borrows_no_name() {
    let machine = one_gpu();
    machine.link("proc/self/ns/pid", "pid:[4026532999]");
    add_process(&machine, 7, "bash", &["/dev/null"]);
    machine.write("proc/8/comm", "unreadable\n");
    add_process(&machine, 9, "train", &["/dev/kfd"]);
    [7, 8, 9, 41_001].into_iter().for_each(|pid| machine.add_kfd_process(pid, GPU, GIB));
    let frame = machine.run("snapshot").json();
    let rows = processes(&frame, "gpu0")
        .iter()
        .map(|p| json!([p["pid"], p["name"], p["uid"], figure(p, "vram.used")]));
    assert_eq!(
        Value::from_iter(rows),
        json!([
            [7, null, null, GIB],
            [8, null, null, GIB],
            [9, "train", 1000, GIB],
            [41_001, null, null, GIB]
        ])
    );
}

#[test]
fn a_partitions_process_is_listed_there_alone_and_the_gpus_memory_counts_once() {
    let machine = one_gpu();
    machine.add_kfd_node(5, 1, 90402, 1);
    machine.add_kfd_process(21, GPU + 1, GIB);
    add_process(&machine, 10, "game", &["/dev/dri/renderD169"]);
    set_fdinfo(&machine, 10, 3, 1, "");
    let frame = machine.run("snapshot").json();
    assert_eq!(["gpu0", "gpu0.0", "gpu0.1"].map(|id| processes(&frame, id).len()), [0, 0, 2]);
    let has = |metric: &str| {
        ["gpu0", "gpu0.0", "gpu0.1"].map(|id| agent(&frame, id)["metrics"][metric].is_object())
    };
    assert_eq!([has("vram.used"), has("power.draw")], [[true, false, false]; 2]);
}

#[test]
fn owners_come_from_the_cgroup_and_names_stay_text_in_every_export() {
    let machine = one_gpu();
    add_process(&machine, 21, "=x\x1b]0;y\x07", &["/dev/kfd"]);
    machine.write("etc/passwd", "root:x:0:0::/:/bin/sh\ntrain:x:1000:1000::/:/bin/sh\n");
    machine.write(
        "proc/21/cgroup",
        format!("0::/system.slice/slurmstepd.scope/job_4182/docker-{}.scope\n", "ab".repeat(32)),
    );
    machine.add_kfd_process(21, GPU, GIB);
    let export = |format| machine.run(&format!("snapshot --format {format}")).text();
    assert!(export("json").contains(r#""command":"=x?]0;y? --fast","uid":1000,"user":"train","job":"4182","container":"abababababab""#));
    assert!(export("csv").contains(
        "process.vram.used,,1073741824,bytes,,,,,,,,21,'=x?]0;y?,train,4182,abababababab,\n"
    ));
    assert!(
        export("text")
            .contains("process 21  =x?]0;y? --fast  user train  job 4182  container abababababab")
    );
}

#[test]
fn memory_that_kfd_and_drm_both_count_shows_once() {
    let memory = |chip, vram_gib: u64, drm: Option<[u64; 2]>, kfd_bytes| {
        let machine = Machine::empty();
        machine.add_gpu(5, chip);
        machine.add_kfd_node(5, 0, 110_501, 1);
        machine.set(5, "mem_info_vram_total", (vram_gib * GIB).to_string());
        machine.set(5, "mem_info_gtt_total", (32 * GIB).to_string());
        machine.add_kfd_process(21, GPU, kfd_bytes);
        if let Some([vram, gtt]) = drm {
            add_process(&machine, 21, "serve", &["/dev/dri/renderD168", "/dev/kfd"]);
            let sizes = format!("drm-resident-vram:\t{vram} GiB\ndrm-resident-gtt:\t{gtt} GiB\n");
            set_fdinfo(&machine, 21, 3, 1, &sizes);
        }
        let frame = machine.run("snapshot --window 0").json();
        let gib = |name| figure(&processes(&frame, "gpu0")[0], name).as_u64().map(|b| b / GIB);
        ["vram.used", "gtt.used"].map(gib)
    };
    let (apu, mi300a, radeon) = (0x1586, 0x74a0, 0x744c);
    assert_eq!(memory(apu, 2, Some([0, 21]), 20 * GIB), [Some(0), Some(21)]);
    assert_eq!(memory(apu, 2, None, 20 * GIB), [None, Some(20)]);
    assert_eq!(memory(apu, 96, Some([20, 1]), 20 * GIB), [Some(20), Some(1)]);
    assert_eq!(memory(apu, 96, None, 20 * GIB), [Some(20), None]);
    assert_eq!(memory(mi300a, 96, Some([0, 21]), 20 * GIB), [Some(20), None]);
    assert_eq!(memory(radeon, 24, Some([19, 1]), 20 * GIB), [Some(20), Some(1)]);
    assert_eq!(memory(radeon, 24, Some([19, 1]), u64::MAX - GIB), [Some(19), Some(1)]);
}

#[test]
fn a_job_that_slurm_names_by_sluid_has_its_number_where_that_can_be_read() {
    let machine = one_gpu();
    add_process(&machine, 21, "train", &["/dev/kfd"]);
    machine.add_kfd_process(21, GPU, GIB);
    machine.write("proc/21/cgroup", "0::/system.slice/slurmstepd.scope/s8FXJ2R0M3QT00/step_1\n");
    let job = || processes(&machine.run("snapshot --window 0").json(), "gpu0")[0]["job"].clone();
    assert_eq!(job(), "s8FXJ2R0M3QT00");
    machine.write("proc/21/environ", "OLD_SLURM_JOB_ID=1\0SLURM_JOB_ID=977\0");
    assert_eq!(job(), "977");
}

#[test]
fn a_process_cannot_hold_far_more_memory_than_its_gpu_has() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 1);
    add_process(&machine, 21, "train", &["/dev/kfd"]);
    machine.add_kfd_process(21, 5 << 8, 50_000 * GIB);
    let frame = machine.run("snapshot --window 0").json();
    assert_eq!(frame["agents"][0]["processes"][0]["metrics"]["vram.used"]["gap"], "error");
}

#[test]
fn my_gpus_are_found_by_user_job_or_hips_own_order() {
    let machine = Machine::empty();
    for bus in [7, 5, 6] {
        machine.add_gpu(bus, 0x74a1);
        machine.add_kfd_node(bus, 0, 90402, 1);
        machine.set(bus, "unique_id", format!("{bus}bc0000000000000"));
    }
    add_process(&machine, 21, "train", &["/dev/kfd"]);
    machine.write("proc/21/status", format!("Uid:\t{}\n", rustix::process::getuid().as_raw()));
    machine.add_kfd_process(21, 6 << 8, GIB);
    add_process(&machine, 22, "other", &["/dev/kfd"]);
    machine.write("proc/22/status", "Uid:\t61234\n");
    machine.write("proc/22/cgroup", "1:cpu:/slurm/uid_61234/job_9/step_0\n");
    machine.add_kfd_process(22, 7 << 8, GIB);
    let mine = |by: &str, variables: &[(&str, &str)]| -> Run {
        let mut run = machine.run(&format!("snapshot --window 0 --mine{by}"));
        for name in [
            "SUDO_UID",
            "SLURM_JOB_ID",
            "ROCR_VISIBLE_DEVICES",
            "HIP_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
        ] {
            run.0.env_remove(name);
        }
        variables.iter().fold(run, |run, (name, value)| run.env(name, value))
    };
    assert_eq!(ids(&mine("", &[]).json()), ["gpu1", "cpu"]);
    assert_eq!(ids(&mine("=job", &[("SLURM_JOB_ID", "9")]).json()), ["gpu2", "cpu"]);
    assert_eq!(ids(&mine("=visible", &[("HIP_VISIBLE_DEVICES", "0")]).json()), ["gpu2", "cpu"]);
    let both = [("ROCR_VISIBLE_DEVICES", "2, GPU-5bc,2,0"), ("CUDA_VISIBLE_DEVICES", "1,2")];
    assert_eq!(ids(&mine("=visible", &both).json()), ["gpu0", "cpu"]);
    let stat = |expectation| {
        let run = machine.run("stat --mine=job --format json --expect").arg(expectation);
        run.arg("true").env("SLURM_JOB_ID", "9")
    };
    assert_eq!(ids(&stat("vram.used >= 0").json()), ["gpu2", "cpu"]);
    assert_eq!(stat("gpu1: vram.used >= 0").output().status.code(), Some(1));
    assert!(mine("=job", &[]).error(2).contains("SLURM_JOB_ID is not set"));
    assert!(mine("=visible", &[("HIP_VISIBLE_DEVICES", "")]).error(2).contains("leave no GPU"));
}

#[test]
fn a_process_whose_files_block_holds_up_no_sensor() {
    let machine = one_gpu();
    add_process(&machine, 21, "train", &["/dev/kfd"]);
    machine.add_kfd_process(21, GPU, GIB);
    let mut stream = machine.run("stream --interval 50ms").stream();
    stream.frame();
    add_process(&machine, 22, "stuck", &["/dev/kfd"]);
    let command = machine.path().join("proc/22/cmdline");
    fs::remove_file(&command).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &command, rustix::fs::Mode::RWXU).unwrap();
    machine.add_kfd_process(22, GPU, GIB);
    let frame = stream.until(|frame| agent(frame, "gpu0")["processes_gap"]["gap"] == "stale");
    assert_eq!(figure(&processes(&frame, "gpu0")[0], "vram.used"), "stale");
    assert_eq!(value(&frame, "gpu0", "gpu.busy"), 40.0);
    assert_eq!(stream.terminate(), Some(0));
}

/// A real process that has the machine's `dev/kfd` open.
fn sleeper(machine: &Machine) -> Child {
    machine.write("dev/kfd", "");
    Command::new("sleep")
        .arg("600")
        .stdin(File::open(machine.path().join("dev/kfd")).unwrap())
        .spawn()
        .unwrap()
}

#[test]
fn a_signal_needs_a_confirmation_and_reaches_only_a_pid_that_is_sure() {
    let machine = one_gpu();
    machine.link("proc", "/proc");
    let (mut client, mut bystander) =
        (sleeper(&machine), Command::new("sleep").arg("600").spawn().unwrap());
    [client.id(), bystander.id()]
        .into_iter()
        .for_each(|pid| machine.add_kfd_process(pid, GPU, GIB));
    let mut pty =
        Pty::open(&format!("--root {} --interval 50ms", machine.path().display()), |_, _| ());
    pty.press(&format!("4/{}\r", bystander.id()));
    pty.see(&["▸gpu0", &bystander.id().to_string(), "another namespace"]);
    pty.press("K");
    pty.see(&["cannot be signalled"]);

    pty.press("/sleep 600\r");
    pty.see(&["▸gpu0", &client.id().to_string(), "sleep 600"]);
    pty.press("K");
    // Only in the first namespace are the driver's pids known to be ours.
    if fs::read_link("/proc/self/ns/pid").unwrap().to_str() == Some("pid:[4026531836]") {
        pty.press("j\r\r");
        pty.see(&["Send SIGINT to this process?"]);
        assert!(client.try_wait().unwrap().is_none());
        pty.press("\x1b");
        pty.see(&["K signal"]);
        pty.press("K\ry");
        pty.see(&["Sent SIGTERM to sleep"]);
        assert_eq!(client.wait().unwrap().signal(), Some(15));
    } else {
        pty.see(&["sleep", "cannot be signalled"]);
        client.kill().and(client.wait()).unwrap();
        skip::<()>("sending the signal needs the host's pid namespace");
    }
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().and(bystander.wait()).unwrap();
}

#[test]
fn a_gpu_that_a_container_was_not_given_has_a_gap_for_its_processes() {
    let Some(()) = need_root() else { return };
    let (machine, (_folder, program)) = (one_gpu(), installed());
    machine.add_kfd_process(21, GPU, GIB);
    let set_mode = |path: &str, mode| {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
        std::fs::set_permissions(machine.path().join(path), permissions).unwrap();
    };
    set_mode("", 0o755);
    set_mode("sys/class/kfd/kfd/topology/nodes/1/properties", 0o600);
    let run = Run::through(as_nobody(&program), "snapshot --root");
    let frame = run.arg(machine.path()).json();
    assert_eq!(agent(&frame, "gpu0")["processes_gap"]["gap"], "not_visible");
}
