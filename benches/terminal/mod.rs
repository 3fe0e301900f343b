//! A program on a pseudo-terminal of 200×60, and what it uses.
// Each benchmark uses only some of this.
#![allow(dead_code, clippy::unwrap_used)]

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fs, thread};

use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};

/// The variable names another build to measure, such as the portable one.
pub const BINARY: &str = match option_env!("ROCOUNT_TOP_BINARY") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_rocount-top"),
};
const SIZE: [u16; 2] = [60, 200];

pub fn config_home() -> std::path::PathBuf {
    std::env::temp_dir().join("rocount-top-bench")
}

pub struct Watched {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    /// Each read, with when it came, so that emulating the terminal is no part of any time.
    output: Receiver<(Instant, Vec<u8>)>,
    screen: vt100::Parser,
    /// The start, or the last key.
    since: Instant,
}

impl Watched {
    pub fn start(program: &str, arguments: &[&str]) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize { rows: SIZE[0], cols: SIZE[1], ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(std::env::current_dir().unwrap());
        for (name, value) in
            [("TERM", "xterm-256color"), ("COLORTERM", "truecolor"), ("LANG", "C.UTF-8")]
        {
            command.env(name, value);
        }
        command.env("XDG_CONFIG_HOME", config_home());
        let (mut reader, (sender, output)) =
            (pty.master.try_clone_reader().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let _ = sender.send((Instant::now(), chunk[..length].to_vec()));
            }
        });
        let [rows, columns] = SIZE.map(|size| NonZeroU16::new(size).unwrap());
        let (screen, keyboard, since) = (
            vt100::Parser::new(rows, columns, 0),
            pty.master.take_writer().unwrap(),
            Instant::now(),
        );
        Self { child: pty.slave.spawn_command(command).unwrap(), keyboard, output, screen, since }
    }

    pub fn press(&mut self, keys: &str) {
        self.since = Instant::now();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// The time from the start, or from the last key, until `text` was on screen.
    pub fn wait_for(&mut self, text: &str) -> Duration {
        self.wait_until(|screen| screen.contains(text))
    }

    pub fn wait_until(&mut self, is_there: impl Fn(&str) -> bool) -> Duration {
        loop {
            let Ok((at, bytes)) = self.output.recv_timeout(Duration::from_secs(60)) else {
                panic!("it never came:\n{}", self.screen.screen().contents());
            };
            self.screen.process(&bytes);
            if is_there(&self.screen.screen().contents()) {
                return at.saturating_duration_since(self.since);
            }
        }
    }

    /// The bytes that it writes in `time`.
    pub fn output_during(&mut self, time: Duration) -> usize {
        thread::sleep(time);
        self.output
            .try_iter()
            .inspect(|(_, bytes)| self.screen.process(bytes))
            .map(|(_, bytes)| bytes.len())
            .sum()
    }

    /// Of the threads that it has now, to the nanosecond.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.process_id().unwrap()))
            .unwrap()
            .flatten();
        let time = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse()
                .ok()
        };
        threads.filter_map(time).map(Duration::from_nanos).sum()
    }

    /// `RssAnon`, in MiB. Code is left out, since it is shared and the kernel can reclaim it.
    pub fn private_memory(&self) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.process_id().unwrap()))
                .unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        kibibytes.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
