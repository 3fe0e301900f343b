//! The real terminal: its modes, its input, and restoring it however the program ends.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::mpsc::SyncSender;
use std::{env, panic, process, thread};

use crossterm::cursor::{Hide, Show};
use crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, Event, MouseEventKind};
use crossterm::execute;
use crossterm::style::{ResetColor, force_color_output};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::tcgetwinsize;
use signal_hook::consts::{SIGCONT, SIGSTOP, SIGTSTP};
use signal_hook::iterator::Signals;

use super::{Action, App, Message};
use crate::model::Error;
use crate::os::panic::SOURCE_THREAD;

/// A terminal may claim any size, and every cell costs memory.
const MAX_AREA: Rect = Rect::new(0, 0, 1000, 400);
const DEFAULT_AREA: Rect = Rect::new(0, 0, 80, 24);

pub struct Terminal {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    /// What the terminal shows now.
    shown: Buffer,
    next: Buffer,
    mouse: bool,
    has_true_color: bool,
}

impl Terminal {
    /// Takes over the terminal, and sends what happens to it to `sender`.
    pub fn open(mouse: bool, sender: SyncSender<Message>) -> Result<Self, Error> {
        restore_on_panic();
        // NO_COLOR is honoured by the choice of theme, so crossterm must not act on it too.
        force_color_output(true);
        let mentions = |variable, words: [&str; 2]| {
            env::var(variable).is_ok_and(|value| words.iter().any(|word| value.contains(word)))
        };
        let mut terminal = Self {
            backend: CrosstermBackend::new(BufWriter::with_capacity(1 << 15, io::stdout())),
            shown: Buffer::default(),
            next: Buffer::default(),
            mouse,
            has_true_color: mentions("COLORTERM", ["truecolor", "24bit"])
                || mentions("TERM", ["direct", "kitty"]),
        };
        terminal.repaint()?;
        spawn_watchers(sender).map_err(terminal_error)?;
        Ok(terminal)
    }

    /// Writes only the cells that changed, and so nothing if none did.
    pub fn draw(&mut self, app: &mut App) -> Result<(), Error> {
        // Crossterm's `size` would open /dev/tty on each call.
        let area = tcgetwinsize(io::stdout()).map(|size| Rect::new(0, 0, size.ws_col, size.ws_row));
        let area = area.ok().filter(|&it| it != Rect::ZERO).unwrap_or(DEFAULT_AREA).clamp(MAX_AREA);
        if area != self.shown.area {
            self.shown = Buffer::empty(area);
            self.next = Buffer::empty(area);
            execute!(self.backend, Clear(ClearType::All)).map_err(terminal_error)?;
        }
        app.draw(&mut self.next);
        if !self.has_true_color {
            for cell in &mut self.next.content {
                cell.fg = nearest_of_256(cell.fg);
                cell.bg = nearest_of_256(cell.bg);
            }
        }
        let changes = self.shown.diff(&self.next);
        if !changes.is_empty() {
            self.backend.draw(changes.into_iter()).map_err(terminal_error)?;
            Write::flush(&mut self.backend).map_err(terminal_error)?;
        }
        std::mem::swap(&mut self.shown, &mut self.next);
        Ok(())
    }

    /// Sets the terminal's modes again, and forgets what is on it.
    pub fn repaint(&mut self) -> Result<(), Error> {
        self.shown = Buffer::default();
        // Crossterm would otherwise trust that raw mode is still on, which a shell may have undone.
        let _ = terminal::disable_raw_mode();
        terminal::enable_raw_mode().map_err(terminal_error)?;
        execute!(self.backend, EnterAlternateScreen, Hide).map_err(terminal_error)?;
        if self.mouse {
            execute!(self.backend, EnableMouseCapture).map_err(terminal_error)?;
        }
        Ok(())
    }

    /// Gives the terminal back to the shell until the process is continued.
    pub fn suspend(&mut self) -> Result<(), Error> {
        restore();
        signal_hook::low_level::raise(SIGSTOP).map_err(terminal_error)?;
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
    let _ = execute!(io::stdout(), DisableMouseCapture, ResetColor, LeaveAlternateScreen, Show);
    let _ = terminal::disable_raw_mode();
}

/// A panic in a source is caught and becomes a gap, so that one leaves the screen as it is.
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

/// EIO means that the terminal has hung up.
fn terminal_error(error: io::Error) -> Error {
    match rustix::io::Errno::from_io_error(&error) {
        Some(rustix::io::Errno::IO) => Error::OutputClosed,
        _ => Error::io("use the terminal", error),
    }
}

/// Nobody joins these threads: after a hang-up, crossterm's read never returns.
fn spawn_watchers(sender: SyncSender<Message>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTSTP, SIGCONT])?;
    spawn_watcher("job control", sender.clone(), move |sender| {
        for signal in signals.forever() {
            let action = if signal == SIGTSTP { Action::Suspend } else { Action::Repaint };
            let _ = sender.send(Message::Action(action));
        }
    })?;
    spawn_watcher("input", sender.clone(), read_input)?;
    // A hang-up need not come with a signal. A poll for no events returns only then.
    spawn_watcher("hang-up", sender, |_| {
        while poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None).is_err() {}
    })
}

/// When `watch` returns there is no terminal left, so the program quits.
fn spawn_watcher(
    name: &str,
    sender: SyncSender<Message>,
    watch: impl FnOnce(&SyncSender<Message>) + Send + 'static,
) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(move || {
        watch(&sender);
        let _ = sender.send(Message::Action(Action::Quit));
    })?;
    Ok(())
}

fn read_input(sender: &SyncSender<Message>) {
    while let Ok(event) = event::read() {
        let message = match event {
            Event::Key(key) => Message::Key(key),
            Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => Message::Mouse(mouse),
            Event::Resize(..) => Message::Redraw,
            _ => continue,
        };
        let _ = sender.send(message);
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
        let indices = [index(255, 0, 0), index(95, 135, 175), index(18, 18, 18)];
        assert_eq!(indices, [196, 67, 233].map(Color::Indexed));
    }

    /// The test runs itself on a pseudo-terminal, where it opens the terminal and panics.
    #[test]
    fn a_panic_restores_the_terminal_before_it_is_reported() {
        const MARK: &str = "ROCOUNT_TOP_TEST_PANICS";
        if env::var_os(MARK).is_some() {
            let (sender, _inbox) = std::sync::mpsc::sync_channel(8);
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
