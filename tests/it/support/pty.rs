//! The binary on a pseudo-terminal, with an emulator that keeps its screen.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::run::BINARY;
use super::{TIMEOUT, wait_until};

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    emulator: Arc<Mutex<vt100::Parser>>,
    written: Arc<AtomicUsize>,
    is_stalled: Arc<AtomicBool>,
    home: TempDir,
}

impl Pty {
    /// It runs at 100×30 in a scratch directory, which is also its `XDG_CONFIG_HOME`.
    pub fn open(arguments: &str, prepare: impl FnOnce(&Path, &mut CommandBuilder)) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() })
            .unwrap();
        let home = TempDir::new().unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.args(arguments.split_whitespace());
        command.cwd(home.path());
        command.env("XDG_CONFIG_HOME", home.path());
        command.env_remove("NO_COLOR");
        prepare(home.path(), &mut command);
        let child = pty.slave.spawn_command(command).unwrap();

        let [rows, columns] = [30, 100].map(|size| NonZeroU16::new(size).unwrap());
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(rows, columns, 0)));
        let (mut output, screen) = (pty.master.try_clone_reader().unwrap(), emulator.clone());
        let written = Arc::new(AtomicUsize::new(0));
        let count = written.clone();
        let is_stalled = Arc::new(AtomicBool::new(false));
        let stall = is_stalled.clone();
        thread::spawn(move || {
            let mut chunk = [0; 4096];
            while !stall.load(Ordering::Relaxed)
                && let Ok(length @ 1..) = output.read(&mut chunk)
            {
                count.fetch_add(length, Ordering::Relaxed);
                screen.lock().unwrap().process(&chunk[..length]);
            }
        });
        Self {
            keyboard: pty.master.take_writer().unwrap(),
            master: pty.master,
            child,
            emulator,
            written,
            is_stalled,
            home,
        }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn press(&mut self, keys: &str) {
        // Until then the line discipline would change the keys.
        wait_until("it has the terminal", || self.screen().alternate_screen());
        self.type_unseen(keys);
    }

    /// For a program that leaves the terminal's modes as they are.
    pub fn type_unseen(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// From now on nothing that it writes is read, as on a connection that has stalled.
    pub fn stall(&self) {
        self.is_stalled.store(true, Ordering::Relaxed);
    }

    pub fn bytes_written(&self) -> usize {
        self.written.load(Ordering::Relaxed)
    }

    pub fn screen(&self) -> vt100::Screen {
        self.emulator.lock().unwrap().screen().clone()
    }

    /// Waits for a line that holds all of `words`, and returns its number.
    #[track_caller]
    pub fn see(&self, words: &[&str]) -> usize {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let screen = self.screen();
            if let Some(at) =
                screen.rows(0, 100).position(|line| words.iter().all(|w| line.contains(w)))
            {
                return at;
            }
            assert!(Instant::now() < deadline, "no line has {words:?}:\n{}", screen.contents());
            thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Whether the screen, cursor, mouse and line discipline are as a shell wants them.
    pub fn is_restored(&self) -> bool {
        let screen = self.screen();
        let is_cooked =
            format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON");
        let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        is_cooked && !screen.alternate_screen() && !screen.hide_cursor() && !has_mouse
    }

    /// Waits for it to end well and to leave the terminal as it found it.
    pub fn finish(&mut self) {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().exit_code(), 0);
        wait_until("the terminal is restored", || self.is_restored());
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}
