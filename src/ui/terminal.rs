//! The real terminal: its modes, its input, and getting it back as it was, whatever happens.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::mpsc::SyncSender;
use std::{env, panic, process, thread};

use crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, MouseEventKind};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, style};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::tcgetwinsize;
use signal_hook::consts::{SIGCONT, SIGSTOP, SIGTSTP};
use signal_hook::iterator::Signals;

use super::draw::draw;
use super::{App, Event};
use crate::model::Error;
use crate::os::panic::SOURCE_THREAD;

/// A terminal may claim any size, and every cell costs memory.
const LARGEST: (u16, u16) = (1000, 400);

pub struct Terminal {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    /// What the terminal shows now.
    shown: Buffer,
    draft: Buffer,
    mouse: bool,
    has_true_color: bool,
}

impl Terminal {
    /// Takes over the terminal, and sends what happens to it to `events`.
    pub fn open(mouse: bool, events: SyncSender<Event>) -> Result<Self, Error> {
        restore_on_panic();
        // The theme has already answered NO_COLOR.
        style::force_color_output(true);
        let says = |name, words: &[&str]| {
            env::var(name).is_ok_and(|v| words.iter().any(|w| v.contains(w)))
        };
        let mut terminal = Self {
            backend: CrosstermBackend::new(BufWriter::with_capacity(1 << 15, io::stdout())),
            shown: Buffer::default(),
            draft: Buffer::default(),
            mouse,
            has_true_color: says("COLORTERM", &["truecolor", "24bit"])
                || says("TERM", &["direct", "kitty"]),
        };
        terminal.repaint()?;
        listen(events).map_err(failure)?;
        Ok(terminal)
    }

    /// Writes only the cells that changed, and so nothing if none did.
    pub fn draw(&mut self, app: &mut App) -> Result<(), Error> {
        // Asking about the output saves opening /dev/tty for each picture.
        let size = tcgetwinsize(io::stdout()).map(|size| (size.ws_col, size.ws_row));
        let size = size.ok().filter(|&size| size != (0, 0)).unwrap_or((80, 24));
        let area = Rect::new(0, 0, size.0.min(LARGEST.0), size.1.min(LARGEST.1));
        if area != self.shown.area {
            self.shown = Buffer::empty(area);
            self.draft = Buffer::empty(area);
            execute!(self.backend, Clear(ClearType::All)).map_err(failure)?;
        }
        draw(app, &mut self.draft);
        if !self.has_true_color {
            for cell in &mut self.draft.content {
                cell.fg = nearest_of_256(cell.fg);
                cell.bg = nearest_of_256(cell.bg);
            }
        }
        let changes = self.shown.diff(&self.draft);
        if !changes.is_empty() {
            self.backend.draw(changes.into_iter()).map_err(failure)?;
            Write::flush(&mut self.backend).map_err(failure)?;
        }
        std::mem::swap(&mut self.shown, &mut self.draft);
        Ok(())
    }

    /// Sets the terminal's modes again, and forgets what is on it.
    pub fn repaint(&mut self) -> Result<(), Error> {
        self.shown = Buffer::default();
        // Crossterm would otherwise trust that raw mode is still on, which a shell may have undone.
        let _ = terminal::disable_raw_mode();
        terminal::enable_raw_mode().map_err(failure)?;
        execute!(self.backend, EnterAlternateScreen, cursor::Hide).map_err(failure)?;
        if self.mouse {
            execute!(self.backend, EnableMouseCapture).map_err(failure)?;
        }
        Ok(())
    }

    /// Gives the terminal back to the shell until the process is continued.
    pub fn suspend(&mut self) -> Result<(), Error> {
        restore();
        signal_hook::low_level::raise(SIGSTOP).map_err(failure)?;
        self.repaint()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Errors are ignored: the terminal may be gone, and there is nowhere to report that.
fn restore() {
    let _ = execute!(
        io::stdout(),
        DisableMouseCapture,
        style::ResetColor,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}

fn restore_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().name() != Some(SOURCE_THREAD) {
            restore();
            report(panic);
            process::exit(3);
        }
    }));
}

fn failure(error: io::Error) -> Error {
    match rustix::io::Errno::from_io_error(&error) {
        Some(rustix::io::Errno::IO) => Error::OutputClosed,
        _ => Error::io("use the terminal", error),
    }
}

/// Nobody joins these threads: after a hang-up, crossterm's read never returns.
fn listen(events: SyncSender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTSTP, SIGCONT])?;
    watch("job control", events.clone(), move |events| {
        for signal in signals.forever() {
            drop(events.send(if signal == SIGTSTP { Event::Suspend } else { Event::Repaint }));
        }
    })?;
    watch("input", events.clone(), read_input)?;
    // A hang-up need not come with a signal.
    watch("hang-up", events, |_| {
        while poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None).is_err() {}
    })
}

/// Runs `watcher` on its own thread. When it returns there is no terminal left, so we quit.
fn watch(
    name: &str,
    events: SyncSender<Event>,
    watcher: impl FnOnce(&SyncSender<Event>) + Send + 'static,
) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        watcher(&events);
        drop(events.send(Event::Quit));
    });
    thread.map(drop)
}

fn read_input(events: &SyncSender<Event>) {
    while let Ok(input) = event::read() {
        let event = match input {
            event::Event::Key(key) => Event::Key(key),
            event::Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => {
                Event::Mouse(mouse)
            }
            event::Event::Resize(..) => Event::Resize,
            _ => continue,
        };
        drop(events.send(event));
    }
}

/// The nearest colour in xterm's 6×6×6 cube or its ramp of greys.
fn nearest_of_256(color: Color) -> Color {
    const LEVELS: [i32; 6] = [0, 95, 135, 175, 215, 255];
    let Color::Rgb(r, g, b) = color else { return color };
    let wanted = [r, g, b].map(i32::from);
    let steps = wanted.map(|level| if level < 48 { 0 } else { ((level - 35) / 40).max(1) });
    let grey = ((wanted.iter().sum::<i32>() / 3 - 3) / 10).clamp(0, 23);
    let error = |got: [i32; 3]| (0..3).map(|c| (got[c] - wanted[c]).pow(2)).sum::<i32>();
    let index = if error(steps.map(|step| LEVELS[step as usize])) < error([8 + 10 * grey; 3]) {
        16 + 36 * steps[0] + 6 * steps[1] + steps[2]
    } else {
        232 + grey
    };
    Color::Indexed(index as u8)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    #[test]
    fn colours_fall_back_to_the_xterm_palette() {
        let index = |r, g, b| nearest_of_256(Color::Rgb(r, g, b));
        assert_eq!(
            [index(255, 0, 0), index(95, 135, 175), index(18, 18, 18)],
            [196, 67, 233].map(Color::Indexed)
        );
    }

    /// The test runs itself on a pseudo-terminal, where it opens the terminal and panics.
    #[test]
    fn a_panic_restores_the_terminal_before_it_is_reported() {
        const MARK: &str = "ROCOUNT_TOP_TEST_PANICS";
        if env::var_os(MARK).is_some() {
            let (sender, _events) = std::sync::mpsc::sync_channel(8);
            let _terminal = Terminal::open(true, sender).unwrap();
            panic!("on purpose");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(env::current_exe().unwrap());
        command.args(["a_panic_restores_the_terminal", "--nocapture"]);
        command.env(MARK, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut output);

        let mut screen = vt100::Parser::default();
        screen.process(&output);
        assert_eq!(child.wait().unwrap().exit_code(), 3);
        assert!(String::from_utf8_lossy(&output).contains("\x1b[?1049h"));
        assert!(!screen.screen().alternate_screen() && !screen.screen().hide_cursor());
        assert!(screen.screen().contents().contains("on purpose"));
    }
}
