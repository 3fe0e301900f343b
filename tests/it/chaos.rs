//! A machine whose files go bad at random while it is watched.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::thread;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;

use crate::support::{Machine, Pty, Run, agent, build_stand_in, table, wait_until};

const BUSES: [u8; 4] = [5, 6, 7, 8];
/// Each file, and what it holds when all is well.
const FILES: [(&str, &str); 6] = [
    ("gpu_busy_percent", "40\n"),
    ("mem_info_vram_used", "1073741824\n"),
    ("hwmon/hwmon3/temp2_input", "61000\n"),
    ("hwmon/hwmon3/power1_input", "120000000\n"),
    ("power/runtime_status", "active\n"),
    ("gpu_metrics", ""),
];
/// The only value that each metric may ever have, whichever file it comes from.
const TRUTH: [(&str, f64); 5] = [
    ("gpu.busy", 40.0),
    ("vram.used", 1_073_741_824.0),
    ("vram.total", 17_179_869_184.0),
    ("temp.junction", 61.0),
    ("power.draw", 120.0),
];
/// All keys but those that quit, suspend, or send a signal.
const KEYS: [&str; 30] = [
    "j",
    "k",
    "h",
    "l",
    "G",
    "\r",
    "\t",
    "1",
    "2",
    "3",
    "4",
    "5",
    "o",
    "f",
    " ",
    ",",
    "<",
    "N",
    "z",
    "Z",
    "c",
    "p",
    "x",
    "e",
    "m",
    "t",
    "?",
    "/",
    "é",
    "\x1b[<0;9;4M",
];

struct Chaos {
    machine: Machine,
    random: TestRng,
}

fn healthy(file: &str, text: &str) -> Vec<u8> {
    match file {
        "gpu_metrics" => table((1, 3, 120), &[(6, 2, 61), (16, 2, 40), (22, 2, 120)]),
        _ => text.into(),
    }
}

impl Chaos {
    /// `ROCOUNT_TOP_SEED` gives another run.
    fn new() -> Self {
        let seed = std::env::var("ROCOUNT_TOP_SEED").map_or(1, |seed| seed.parse().unwrap());
        let chaos = Self {
            machine: Machine::empty(),
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
        };
        BUSES.into_iter().for_each(|bus| chaos.machine.add_gpu(bus, 0x740f));
        chaos.heal();
        chaos
    }

    fn below(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    fn strike(&mut self) {
        let (bus, (file, text)) = (BUSES[self.below(BUSES.len())], FILES[self.below(FILES.len())]);
        let (device, away) =
            (self.machine.device(bus), self.machine.path().join(format!("away{bus}")));
        if away.exists() {
            return fs::rename(away, device).unwrap();
        }
        let (mut good, cut) = (healthy(file, text), self.below(120));
        self.unblock(bus, file);
        let content = match self.below(12) {
            0 => return drop(fs::remove_file(device.join(file))),
            1 => return self.machine.block(bus, file),
            2 => return fs::rename(device, away).unwrap(),
            3 => Vec::new(),
            // The kernel gives text whole, and a shorter number would be as good as any.
            4 => good.drain(..if text.is_empty() { cut } else { 0 }).collect(),
            5 => b"N/A\n".into(),
            6 => vec![0xff; good.len()],
            7 => format!("{}\n", [u64::from(u32::MAX), u64::MAX][cut % 2]).into(),
            _ => good,
        };
        self.machine.set(bus, file, content);
    }

    /// Runs the binary with a wall clock that [`Self::strike_host`] can step.
    fn run(&self, arguments: &str) -> Run {
        let library = self.machine.path().join("lib/wall_clock.so");
        build_stand_in("wall_clock.c", &library, &[]);
        let run = self.machine.run(arguments).env("LD_PRELOAD", library);
        run.env("CLOCK_OFFSET", self.machine.path().join("offset"))
    }

    /// Takes its descriptors away or gives them back, stops it for a moment, or steps its clock.
    fn strike_host(&mut self, pid: Pid) {
        match self.below(6) {
            0 => limit_descriptors(pid, Some(self.below(24) as u64)),
            1 | 2 => limit_descriptors(pid, None),
            3 => {
                kill_process(pid, Signal::STOP).unwrap();
                thread::sleep(Duration::from_millis(self.below(80) as u64));
                kill_process(pid, Signal::CONT).unwrap();
            }
            _ => {
                let _ = fs::remove_file(self.machine.path().join("offset"));
                let seconds = 1000 * (self.below(7) as i64 - 3);
                self.machine.link("offset", seconds.to_string());
            }
        }
    }

    /// Lets a read that is waiting return, with nothing.
    fn unblock(&self, bus: u8, file: &str) {
        let path = self.machine.device(bus).join(file);
        if fs::metadata(&path).is_ok_and(|file| file.file_type().is_fifo()) {
            let writer = OpenOptions::new()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(&path)
                .unwrap();
            fs::remove_file(path).unwrap();
            thread::sleep(Duration::from_millis(20));
            drop(writer);
        }
    }

    fn heal(&self) {
        for bus in BUSES {
            let _ = fs::rename(
                self.machine.path().join(format!("away{bus}")),
                self.machine.device(bus),
            );
            for (file, text) in FILES {
                self.unblock(bus, file);
                self.machine.set(bus, file, healthy(file, text));
            }
        }
    }
}

/// Returns whether every value is there.
fn assert_true(frame: &Value) -> bool {
    let mut is_whole = true;
    for gpu in (0..BUSES.len()).map(|nth| agent(frame, &format!("gpu{nth}"))) {
        for (name, reading) in gpu["metrics"].as_object().unwrap() {
            let truth = TRUTH.iter().find(|(own, _)| own == name).map(|&(_, value)| value);
            assert!(
                reading["gap"].is_string() || reading["value"].as_f64() == truth,
                "{name} is {reading}"
            );
        }
        is_whole &= TRUTH.iter().all(|(name, _)| gpu["metrics"][name]["value"].is_number());
    }
    is_whole
}

fn limit_descriptors(pid: Pid, count: Option<u64>) {
    let own = getrlimit(Resource::Nofile);
    prlimit(Some(pid), Resource::Nofile, Rlimit { current: count.or(own.current), ..own }).unwrap();
}

fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

#[test]
fn no_false_value_comes_out_no_descriptor_leaks_and_all_recovers() {
    let mut chaos = Chaos::new();
    let mut stream = chaos.run("stream --interval 20ms --agent gpu0,gpu1,gpu2,gpu3").stream();
    stream.until(assert_true);
    let pid = stream.child.id();
    // A file that stands in for the table stays open once it has been needed.
    let most = descriptors(pid) + BUSES.len() * FILES.len();
    // How many frames catch the damage depends on timing, so it goes on until enough have.
    let mut damaged = 0;
    for round in 0.. {
        if round >= 450 && damaged > 100 {
            break;
        }
        assert!(round < 10_000, "only {damaged} frames showed any damage");
        chaos.strike();
        if round % 10 == 0 {
            chaos.strike_host(Pid::from_child(&stream.child));
        }
        damaged += usize::from(!assert_true(&stream.frame()));
    }
    chaos.heal();
    limit_descriptors(Pid::from_child(&stream.child), None);
    stream.until(|frame| assert_true(frame) && descriptors(pid) <= most);
    assert_eq!(stream.terminate(), Some(0));
}

#[test]
fn trouble_on_the_host_makes_no_event_and_loses_no_recorded_frame() {
    let mut chaos = Chaos::new();
    chaos.machine.add_kfd_node(5, 0, 90402, 8);
    chaos.machine.add_kfd_process(21, 1280, 4096);
    let file = chaos.machine.path().join("recording");
    let run = chaos.run("record --interval 20ms --format json --agent gpu0,gpu1,gpu2,gpu3");
    let mut stream = run.arg(&file).stream();
    let pid = Pid::from_child(&stream.child);
    let mut times = Vec::new();
    let mut next_frame = || {
        let frame = stream.frame();
        // A stop can make any read late.
        let is_true =
            |event: &Value| event["kind"] == "agent_unresponsive" || event["kind"] == "agent_back";
        assert!(frame["events"].as_array().unwrap().iter().all(is_true), "{}", frame["events"]);
        let gpu = agent(&frame, "gpu0");
        assert!(gpu["processes"][0]["pid"] == 21 || gpu["processes_gap"].is_object(), "{gpu}");
        assert_true(&frame);
        times.push(frame["time"].as_str().unwrap().to_owned());
        frame
    };
    wait_until("it records", || assert_true(&next_frame()) && file.exists());

    limit_descriptors(pid, Some(0));
    wait_until("a scan of devices has failed", || {
        next_frame().to_string().contains("go unnoticed")
    });
    for _ in 0..40 {
        chaos.strike_host(pid);
        (0..5).for_each(|_| drop(next_frame()));
    }
    limit_descriptors(pid, None);
    wait_until("all has recovered", || {
        let frame = next_frame();
        assert_true(&frame) && !frame.to_string().contains("Too many open files")
    });
    assert_eq!(stream.terminate(), Some(0));

    for time in times.iter().step_by(25) {
        let found = Run::new(&format!("export --from {time} --to {time}")).arg(&file).json_lines();
        assert!(found.iter().all(|frame| frame["time"] == **time) && !found.is_empty(), "{time}");
    }
}

#[test]
fn the_live_view_takes_any_key_and_size_meanwhile_and_quits_with_reads_stuck() {
    let mut chaos = Chaos::new();
    let mut pty =
        Pty::open(&format!("--root {} --interval 20ms", chaos.machine.path().display()), |_, _| ());
    pty.see(&["gpu3"]);
    for step in 0..400 {
        chaos.strike();
        pty.press(KEYS[chaos.below(KEYS.len())]);
        if step % 4 == 0 {
            pty.resize(chaos.below(220) as u16, chaos.below(70) as u16);
        }
        thread::sleep(Duration::from_millis(15));
    }
    chaos.machine.add_gpu(9, 0x740f);
    chaos.machine.block(9, "gpu_busy_percent");
    pty.resize(100, 30);
    wait_until("it is drawn again", || pty.screen().contents().contains("? help"));
    pty.press("\x03");
    pty.finish();
}
