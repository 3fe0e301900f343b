//! The live view: updates and input go into the app, and its effects are carried out.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};
use std::time::SystemTime;

use super::config::{self, Presets};
use super::settings::{MineFilter, Settings, ViewSettings};
use crate::feed::{Backlog, Command, Feed, Origin, deliver_to, replay};
use crate::formats::json;
use crate::formats::recording::{Opening, Recording, TimeSpec, Writer};
use crate::model::display::{pluralize, timestamp};
use crate::model::{Error, Frame, InputError};
use crate::os::output::{Overwrite, write_whole};
use crate::os::process::send_signal;
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;
use crate::ui::{self, Action, App, Effect, Message, Mode, Playback, Terminal, Themes, Tone};

/// If a slow terminal lets more than this pile up, frames are dropped.
const MAX_QUEUED_MESSAGES: usize = 64;

type Channel = (SyncSender<Message>, Receiver<Message>);

pub fn run(mut settings: Settings) -> Result<(), Error> {
    let (sender, inbox) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let feed =
        settings.origin.start(&mut settings.plan, Run::Live, sender.clone(), Message::Update)?;
    let mouse = settings.view.mouse;
    let (mode, hosts) = match &settings.origin {
        Origin::Local => (Mode::Local, Vec::new()),
        Origin::Ssh { hosts, .. } => (Mode::Ssh, hosts.clone()),
        Origin::Prometheus { .. } => (Mode::Prometheus, Vec::new()),
    };
    show(new_app(settings, mode, &hosts), &*feed, mouse, (sender, inbox))
}

pub fn replay(settings: Settings, path: &Path, from: Option<TimeSpec>) -> Result<(), Error> {
    let recording = Recording::open(path)?;
    if !io::stdout().is_terminal() {
        return Err(Error::usage("replay needs a terminal; `export` prints a recording"));
    }
    // The view covers these, and they reappear when it closes.
    for warning in &recording.warnings {
        warn(&format!("{}: {warning}", path.display()));
    }
    let damage = recording.warnings.first().cloned();
    let (start, end) = (recording.start, recording.end());
    let playback = Playback { start, end, speed: 1.0, is_playing: from.is_none() };
    let from = from.map_or(start, |from| from.within(start, end));

    let (sender, inbox) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let deliver = deliver_to(sender.clone(), Message::Update);
    let feed = replay::start(recording, from, settings.view.history, deliver)?;
    Feed::send(&feed, playback.command());
    let mouse = settings.view.mouse;
    let mut app = new_app(settings, Mode::Replay(playback), &[]);
    if let Some(damage) = damage {
        app.notify(Tone::Warning, format!("The recording is damaged: {damage}"));
    }
    show(app, &feed, mouse, (sender, inbox))
}

fn new_app(Settings { view, plan, mine, .. }: Settings, mode: Mode, hosts: &[String]) -> App {
    // One broken file does not keep the others from being used.
    let mut last_error = None;
    let mut note = |error: InputError| last_error = Some(error);
    let files = Presets::under(config::directory());
    let presets = files.names().iter().flat_map(|it| files.load(it).map_err(&mut note)).collect();
    let files = Themes::under(config::directory());
    let themes = files.names().iter().flat_map(|it| files.load(it).map_err(&mut note)).collect();
    let ViewSettings { theme, keymap, ascii, .. } = view;
    let MineFilter { owner, by: mine } = mine;
    let options = ui::Options { theme, themes, presets, keymap, ascii, owner, mine };
    let hosts = ui::Hosts::new(hosts, &plan.selection, view.history);
    let mut app = App::new(options, mode, hosts, plan.interval);
    if let Some(error) = last_error {
        app.notify(Tone::Warning, error.to_string());
    }
    app
}

fn show(app: App, feed: &dyn Feed, mouse: bool, (sender, inbox): Channel) -> Result<(), Error> {
    let on_signal = sender.clone();
    signals::on_termination(move || drop(on_signal.send(Message::Action(Action::Quit))))?;
    // Leaving the scope waits for files that are still being written. The event loop is dropped
    // before that, which restores the terminal and ends a recording.
    thread::scope(|scope| {
        let terminal = Terminal::open(mouse, sender.clone())?;
        EventLoop { terminal, app, feed, recording: None, scope, sender: &sender }.run(inbox)
    })
}

struct EventLoop<'scope, 'env> {
    terminal: Terminal,
    app: App,
    feed: &'env dyn Feed,
    /// The queue to the thread that writes a recording. Dropping it ends the recording.
    recording: Option<Backlog>,
    scope: &'scope Scope<'scope, 'env>,
    sender: &'env SyncSender<Message>,
}

impl<'scope> EventLoop<'scope, '_> {
    fn run(mut self, inbox: Receiver<Message>) -> Result<(), Error> {
        loop {
            self.terminal.draw(&mut self.app)?;
            // Messages that have piled up share one drawing.
            let first = inbox.recv().unwrap_or(Message::Action(Action::Quit));
            for message in [first].into_iter().chain(inbox.try_iter().take(MAX_QUEUED_MESSAGES)) {
                for effect in self.app.handle(message) {
                    if matches!(effect, Effect::Quit) {
                        return Ok(());
                    }
                    self.execute(effect)?;
                }
            }
        }
    }

    fn execute(&mut self, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Quit => {}
            Effect::Suspend => self.suspend()?,
            Effect::Repaint => self.terminal.repaint()?,
            Effect::Send(command) => self.feed.send(command),
            Effect::StartRecording(history) => self.start_recording(history),
            Effect::RecordFrame(frame) => self.record(&frame),
            Effect::StopRecording => self.stop_recording(),
            Effect::WriteSnapshot(frame) => self.spawn(move || {
                let path = unused_path(frame.time, "json");
                write_whole(&path, [json::frame(&frame)], Overwrite::Never).map(|()| saved(path))
            }),
            Effect::SavePreset(preset, overwrite) => self.spawn(move || {
                Presets::under(config::directory()).save(&preset, overwrite).map(saved)
            }),
            Effect::Signal { process, signal, name } => self.spawn(move || {
                let sent = format!("Sent {name} to {}", process.title());
                send_signal(&process, signal).map(|()| sent)
            }),
        }
        Ok(())
    }

    /// Runs what may block on a thread of its own, and shows its outcome as a notice.
    fn spawn<E: Display>(&self, task: impl FnOnce() -> Result<String, E> + Send + 'scope) {
        let sender = self.sender;
        self.scope.spawn(move || {
            let _ = sender.send(match task() {
                Ok(text) => Message::Notice(Tone::Good, text),
                Err(error) => Message::Notice(Tone::Danger, error.to_string()),
            });
        });
    }

    /// A stopped monitor must not keep a profiler out, nor hold a queue on the GPU.
    fn suspend(&mut self) -> Result<(), Error> {
        for (host, selection) in self.app.selections() {
            self.feed.send(Command::Select(host, selection.released()));
        }
        self.feed.settle();
        self.terminal.suspend()?;
        for (host, selection) in self.app.selections() {
            self.feed.send(Command::Select(host, selection.clone()));
        }
        Ok(())
    }

    fn start_recording(&mut self, history: impl Iterator<Item = Frame> + Send + 'scope) {
        let (backlog, queue) = Backlog::new();
        self.recording = Some(backlog);
        let sender = self.sender;
        self.spawn(move || {
            let path = unused_path(SystemTime::now(), "rec");
            let mut writer = Writer::open(&path, Opening::New(Overwrite::Never))?;
            let notice = format!("Recording to {}", path.display());
            let _ = sender.send(Message::Notice(Tone::Good, notice));
            for frame in history {
                writer.push(&Arc::new(frame))?;
            }
            writer.drain(&queue).map(|()| saved(path))
        });
    }

    fn record(&mut self, frame: &Frame) {
        let is_writing = self.recording.as_mut().is_some_and(|backlog| backlog.offer(frame));
        if !is_writing {
            self.recording = None;
            self.app.recording_failed();
        }
    }

    fn stop_recording(&mut self) {
        if let Some(backlog) = self.recording.take().filter(|backlog| backlog.dropped > 0) {
            let frames = pluralize(backlog.dropped, "frame", "frames");
            self.app.notify(Tone::Warning, format!("The disk was too slow for {frames}"));
        }
    }
}

fn saved(path: PathBuf) -> String {
    format!("Saved {}", path.display())
}

/// In the working directory, and named after `time`.
fn unused_path(time: SystemTime, extension: &str) -> PathBuf {
    let time = timestamp(time).replace(['-', ':'], "");
    let path = |copy: u32| match copy {
        1 => PathBuf::from(format!("rocount-top-{time}.{extension}")),
        _ => PathBuf::from(format!("rocount-top-{time}-{copy}.{extension}")),
    };
    (1..1000).map(path).find(|path| !path.exists()).unwrap_or_else(|| path(1))
}
