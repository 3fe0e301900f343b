//! The live view, driven through a pseudo-terminal.

use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::Value;

use crate::support::{Machine, Pty, Run, is_stopped, value, wait_until};

const DEMO: &str = "--demo --interval 50ms";

#[test]
fn pick_a_counter_see_it_export_it_save_it_and_quit() {
    let mut pty = Pty::open(DEMO, |_, _| ());
    pty.see(&["SIMULATED", "live 50ms"]);
    pty.press("c");
    pty.see(&["1 pass", "TCC 3/4"]);
    pty.press("/l2hit ");
    pty.see(&["2 passes", "TCC 5/4"]);
    pty.see(&["[x] l2.hit", "%"]);
    pty.press("wmine\r");
    pty.see(&["Saved", "mine.toml"]);
    pty.press("c2");
    pty.see(&["▸l2.hit", "%"]);

    pty.press("s");
    pty.see(&["Saved rocount-top-"]);
    let mut files = fs::read_dir(pty.home()).unwrap().map(|entry| entry.unwrap().path());
    let snapshot = fs::read(files.find(|path| path.is_file()).unwrap()).unwrap();
    let frame: Value = serde_json::from_slice(&snapshot).unwrap();
    assert_eq!(frame["simulated"], true);
    assert!(frame["agents"][7]["metrics"]["l2.hit"].is_object());
    pty.press("q");
    pty.finish();

    let frame = Run::new("--demo --preset mine snapshot").env("XDG_CONFIG_HOME", pty.home()).json();
    assert!(value(&frame, "gpu0", "l2.hit") > 0.0);
}

#[test]
fn without_a_gpu_it_says_so_and_shows_the_cpu() {
    let machine = Machine::empty();
    machine.write("proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 6291456 kB\n");
    let pty = Pty::open(&format!("--root {}", machine.path().display()), |_, _| ());
    pty.see(&["No GPU was found", "--demo"]);
    pty.see(&["cpu", "2.0/8.00"]);
}

#[test]
fn an_apu_leads_with_the_model_in_its_gtt() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x150e);
    for (file, bytes) in
        [("vram_used", 5_u64 << 20), ("gtt_used", 24 << 30), ("gtt_total", 64 << 30)]
    {
        machine.set(5, &format!("mem_info_{file}"), bytes.to_string());
    }
    let pty = Pty::open(&format!("--root {}", machine.path().display()), |_, _| ());
    pty.see(&["GTT GiB"]);
    pty.see(&["gpu0", "24.0/64.0"]);
}

#[test]
fn a_screen_that_does_not_change_writes_nothing() {
    let mut pty = Pty::open(DEMO, |_, _| ());
    pty.see(&["gpu7"]);
    pty.press(" ");
    pty.see(&["Space resume", "q quit"]);
    // Every frame and every key draws the screen again.
    let quiet = || {
        let before = pty.bytes_written();
        thread::sleep(Duration::from_millis(300));
        pty.bytes_written() == before
    };
    wait_until("six frames pass without a byte", quiet);
}

#[test]
fn the_mouse_selects_and_opens_an_agent() {
    let mut pty = Pty::open(DEMO, |_, _| ());
    let click = format!("\x1b[<0;4;{0}M\x1b[<0;4;{0}m", pty.see(&["gpu3"]) + 1);
    pty.press(&click);
    pty.see(&["▸gpu3"]);
    pty.press(&click);
    pty.see(&["METRIC", "NOW"]);
    pty.see(&["gpu3", "0000:65:00.0"]);
}

#[test]
fn the_config_sets_keys_and_theme() {
    let mut pty = Pty::open(DEMO, |home, _| {
        fs::create_dir_all(home.join("rocount-top/themes")).unwrap();
        fs::write(home.join("rocount-top/themes/red.toml"), "colors.background = '52'").unwrap();
        fs::write(home.join("rocount-top/config.toml"), "theme = 'red'\nkeys.quit = 'Q'").unwrap();
    });
    pty.see(&["Q quit"]);
    assert_eq!(pty.screen().cell(0, 0).unwrap().bgcolor(), vt100::Color::Idx(52));
    pty.press("qt");
    pty.see(&["Theme: dark"]);
    pty.press("Q");
    pty.finish();
}

#[test]
fn no_color_and_ascii_leave_plain_text() {
    let pty = Pty::open(&format!("{DEMO} --ascii"), |_, command| command.env("NO_COLOR", "1"));
    pty.see(&["mean", "max"]);
    let screen = pty.screen();
    assert!(screen.contents().is_ascii());
    for cell in (0..30).flat_map(|row| (0..100).map(move |column| (row, column))) {
        let cell = screen.cell(cell.0, cell.1).unwrap();
        assert_eq!([cell.fgcolor(), cell.bgcolor()], [vt100::Color::Default; 2]);
    }
}

#[test]
fn signals_restore_the_terminal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut pty = Pty::open(DEMO, |_, _| ());
        pty.see(&["gpu7"]);
        assert!(!pty.is_restored());
        pty.signal(signal);
        pty.finish();
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_it_is_continued() {
    let mut pty = Pty::open(DEMO, |_, _| ());
    pty.see(&["gpu7"]);
    pty.press("\x1a");
    wait_until("it is suspended", || pty.is_restored());
    wait_until("it resumes", || {
        pty.signal(Signal::CONT);
        !pty.is_restored()
    });
    pty.see(&["gpu7"]);
    pty.press("\x03");
    pty.finish();
}

#[test]
fn it_survives_being_resized_to_nothing_and_back() {
    let mut pty = Pty::open(DEMO, |_, _| ());
    pty.see(&["gpu7"]);
    pty.resize(34, 5);
    pty.see(&["Too small"]);
    for (columns, rows) in [(1, 1), (0, 0)] {
        pty.resize(columns, rows);
        pty.press("\t");
    }
    pty.resize(100, 30);
    // crossterm holds a key that comes together with a resize until the next key.
    pty.see(&["SIMULATED", "2 Agent"]);
    pty.press("2");
    pty.see(&["METRIC", "SEEN"]);
    pty.press("q");
    pty.finish();
}

/// The terminal is not its controlling one, so no SIGHUP is sent.
#[test]
fn a_hang_up_without_a_signal_ends_it() {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = || -> OwnedFd { rustix::fs::open(&name, flags, Mode::empty()).unwrap() };
    let mut launcher = Command::new("setsid");
    launcher.arg(env!("CARGO_BIN_EXE_rocount-top"));
    let Run(mut command) = Run::through(launcher, "--demo --interval 1h");
    let mut child = command.stdin(slave()).stdout(slave()).stderr(Stdio::null()).spawn().unwrap();
    drop(command);

    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains("gpu7") {
        let mut chunk = [0; 4096];
        let length = rustix::io::read(&master, &mut chunk).unwrap();
        seen.extend(&chunk[..length]);
    }
    drop(master);
    wait_until("it exits", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_key_is_taken_at_once_with_a_resize_or_after_escape() {
    let mut pty = Pty::open("--demo --interval 60s", |_, _| ());
    pty.see(&["gpu7"]);
    for round in 0..10 {
        let (key, heading) = [("4", "PID"), ("1", "VERDICT")][round % 2];
        pty.signal(Signal::STOP);
        wait_until("it is stopped", || is_stopped(pty.pid()));
        pty.resize(100, 30 - round as u16 % 2);
        pty.press(key);
        pty.signal(Signal::CONT);
        pty.see(&[heading]);
    }
    pty.press("/mem");
    pty.see(&["mem.read"]);
    pty.press("\x1bq");
    pty.finish();
}

#[test]
fn the_clock_is_local_and_names_its_zone_unless_utc_is_asked_for() {
    for (flag, zone) in [("", " IST"), ("--utc", " UTC")] {
        let pty = Pty::open(&format!("--demo {flag}"), |_, command| command.env("TZ", "IST-5:30"));
        pty.see(&[zone]);
    }
}
