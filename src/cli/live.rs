//! The live view: updates and input go into the app, and its effects are carried out.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};
use std::time::SystemTime;

use super::config::{self, Presets};
use super::mine::MineFilter;
use super::settings::{Settings, ViewSettings};
use crate::feed::{Command, Feed, Mailbox, Origin, RepeatFilter, deliver_to, replay};
use crate::formats::json;
use crate::formats::recording::{Opening, RecordingFile, TimeSpec, Writer};
use crate::model::display::{pluralize, timestamp};
use crate::model::{Error, Frame, InputError};
use crate::os::output::{Destination, Overwrite};
use crate::os::process::send_signal;
use crate::os::signals;
use crate::os::stderr::warn;
use crate::os::time_zone::Zone;
use crate::sampler::Run;
use crate::ui::{self, Action, App, Effect, Message, Mode, Playback, Terminal, Themes, Tone};

/// Keys and a replay's frames wait while this many messages have piled up.
const MAX_QUEUED_MESSAGES: usize = 64;

type Channel = (SyncSender<Message>, Receiver<Message>);

pub fn run(mut settings: Settings) -> Result<(), Error> {
    let (sender, inbox) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let mailbox = Mailbox::default();
    let wake = sender.clone();
    let deliver = mailbox.deliver(move || drop(wake.try_send(Message::Redraw)));
    settings.plan.selection.alert_inputs.extend(settings.view.charts.iter().cloned());
    let feed = settings.origin.start(&mut settings.plan, Run::Live, deliver)?;
    let mouse = settings.view.mouse;
    let (mode, hosts) = match &settings.origin {
        Origin::Local => (Mode::Local, Vec::new()),
        Origin::Ssh { hosts, .. } => (Mode::Ssh, hosts.clone()),
        Origin::Prometheus { .. } => (Mode::Prometheus, Vec::new()),
    };
    show(new_app(settings, mode, &hosts), &*feed, mode, mailbox, mouse, (sender, inbox))
}

pub fn replay(settings: Settings, path: &Path, from: Option<TimeSpec>) -> Result<(), Error> {
    let file = RecordingFile::open(path)?;
    if !io::stdout().is_terminal() {
        return Err(Error::usage("replay needs a terminal; `export` prints a recording"));
    }
    // The view covers these, and they reappear when it closes.
    for warning in file.warnings() {
        warn(&format!("{}: {warning}", path.display()));
    }
    let damage = file.warnings().first().cloned();
    let (start, end) = file.span();
    let has_hosts = file.hosts.len() > 1;
    let hosts =
        Vec::from_iter(file.hosts.iter().filter(|_| has_hosts).map(|it| it.host.to_string()));
    let playback = Playback { start, end, speed: 1.0, is_playing: from.is_none(), has_hosts };
    let hint = from.as_ref().and_then(|from| from.zone_hint(start, end));

    let (sender, inbox) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let deliver = deliver_to(sender.clone(), Message::Update);
    let feed = replay::start(file, from, settings.view.history, deliver)?;
    Feed::send(&feed, playback.command());
    let mouse = settings.view.mouse;
    let mode = Mode::Replay(playback);
    let mut app = new_app(settings, mode, &hosts);
    if let Some(hint) = hint {
        app.notify(Tone::Warning, hint);
    }
    if let Some(damage) = damage {
        app.notify(Tone::Warning, format!("The recording is damaged: {damage}"));
    }
    show(app, &feed, mode, Mailbox::default(), mouse, (sender, inbox))
}

fn new_app(Settings { view, plan, mine, .. }: Settings, mode: Mode, hosts: &[String]) -> App {
    // One broken file does not keep the others from being used.
    let mut last_error = None;
    let mut note = |error: InputError| last_error = Some(error);
    let files = Presets::under(config::directory());
    let presets = files.names().iter().flat_map(|it| files.load(it).map_err(&mut note)).collect();
    let files = Themes::under(config::directory());
    let themes = files.names().iter().flat_map(|it| files.load(it).map_err(&mut note)).collect();
    let ViewSettings { theme, keymap, ascii, utc, charts: pinned, .. } = view;
    let zone = if utc { Zone::UTC } else { Zone::local() };
    let MineFilter { owner, by: mine } = mine;
    let thresholds = plan.thresholds.findings.clone();
    let options = ui::Options {
        theme,
        themes,
        presets,
        keymap,
        ascii,
        zone,
        pinned,
        owner,
        mine,
        thresholds,
    };
    let hosts = ui::Hosts::new(hosts, &plan.selection, view.history);
    let mut app = App::new(options, mode, hosts, plan.interval);
    if let Some(error) = last_error {
        app.notify(Tone::Warning, error.to_string());
    }
    app
}

fn show(
    app: App,
    feed: &dyn Feed,
    mode: Mode,
    mailbox: Mailbox,
    mouse: bool,
    (sender, inbox): Channel,
) -> Result<(), Error> {
    let on_signal = sender.clone();
    let recorder = mailbox.clone();
    signals::on_termination(move || {
        // The event loop may be stuck on the terminal.
        recorder.stop_recording();
        let _ = on_signal.send(Message::Action(Action::Quit));
    })?;
    // Leaving the scope waits for files that are still being written. The event loop is dropped
    // before that, which restores the terminal and ends a recording.
    thread::scope(|scope| {
        let terminal = Terminal::open(mouse, sender.clone())?;
        let has_repeats = mode == Mode::Prometheus;
        EventLoop { terminal, app, feed, has_repeats, mailbox, scope, sender: &sender }.run(inbox)
    })
}

struct EventLoop<'scope, 'env> {
    terminal: Terminal,
    app: App,
    feed: &'env dyn Feed,
    /// The feed sends a frame again while it has no newer one.
    has_repeats: bool,
    mailbox: Mailbox,
    scope: &'scope Scope<'scope, 'env>,
    sender: &'env SyncSender<Message>,
}

impl<'scope> EventLoop<'scope, '_> {
    fn run(mut self, inbox: Receiver<Message>) -> Result<(), Error> {
        loop {
            self.terminal.draw(&mut self.app)?;
            // Messages that have piled up share one drawing.
            let first = inbox.recv().unwrap_or(Message::Action(Action::Quit));
            let messages = [first].into_iter().chain(inbox.try_iter().take(MAX_QUEUED_MESSAGES));
            let mailbox = self.mailbox.clone();
            let updates = iter::from_fn(|| mailbox.take()).take(mailbox.waiting());
            for message in messages.chain(updates.map(Message::Update)) {
                for effect in self.app.handle(message) {
                    if matches!(effect, Effect::Quit) {
                        return Ok(());
                    }
                    self.execute(effect)?;
                }
            }
            if mailbox.waiting() > 0 {
                let _ = self.sender.try_send(Message::Redraw);
            }
            if !mailbox.is_recording() {
                self.app.recording_ended();
            }
        }
    }

    fn execute(&mut self, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Quit => {}
            Effect::Suspend => self.suspend()?,
            Effect::Repaint => self.terminal.repaint()?,
            Effect::Send(command) => self.feed.send(command),
            Effect::StartRecording { host, host_count, history } => {
                self.start_recording(host, host_count, history)
            }
            Effect::StopRecording => self.mailbox.stop_recording(),
            Effect::WriteSnapshot(frame) => self.spawn(move || {
                let path = unused_path(frame.time, "json");
                let destination = Destination::claim(Some(&path), Overwrite::Never)?;
                destination.write(&json::frame(&frame)).map(|()| saved(path))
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

    fn start_recording(
        &mut self,
        host: Option<Arc<str>>,
        host_count: usize,
        history: impl Iterator<Item = Frame> + Send + 'scope,
    ) {
        // Prometheus may come to know more hosts than it does now.
        let has_several = host.is_none() && (host_count > 1 || self.has_repeats);
        let queue = self.mailbox.start_recording(host, host_count);
        let mut repeats = self.has_repeats.then(RepeatFilter::default);
        let mut filter = move |frame| match &mut repeats {
            Some(repeats) => repeats.pass(frame),
            None => Some(frame),
        };
        let sender = self.sender.clone();
        // The writer must not wait for the view.
        let notify = move |tone, text| drop(sender.try_send(Message::Notice(tone, text)));
        self.spawn(move || {
            let path = unused_path(SystemTime::now(), "rec");
            notify(Tone::Good, format!("Recording to {}", path.display()));
            let warn = move |loss: &str| notify(Tone::Warning, loss.into());
            let mut writer = Writer::open(&path, Opening::New(Overwrite::Never), warn)?;
            if has_several {
                writer.keep_hosts_apart()?;
            }
            for frame in history.filter_map(&mut filter) {
                writer.push(&Arc::new(frame))?;
            }
            match writer.drain(&queue, filter)? {
                0 => Ok(saved(path)),
                dropped => {
                    let frames = pluralize(dropped, "frame", "frames");
                    Err(Error::Other(format!(
                        "{}, without {frames} that came too fast",
                        saved(path)
                    )))
                }
            }
        });
    }
}

impl Drop for EventLoop<'_, '_> {
    fn drop(&mut self) {
        self.mailbox.stop_recording();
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
