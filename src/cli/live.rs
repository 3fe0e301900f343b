//! The live view: updates and input go into the app, and its effects are carried out.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};
use std::time::SystemTime;

use super::config::{self, Presets};
use super::settings::Settings;
use crate::feed::replay::Control;
use crate::feed::{Backlog, Command, Feed, Origin, deliver_to, replay};
use crate::formats::json;
use crate::formats::recording::{Opening, Recording, TimeSpec, Writer};
use crate::model::Error;
use crate::model::display::timestamp;
use crate::os::output::{Overwrite, write_whole};
use crate::os::process::{SIGNALS, send_signal};
use crate::os::signals;
use crate::os::stderr::warn;
use crate::sampler::Run;
use crate::ui::{App, Effect, Event, Mode, Notice, Playback, Terminal, Themes, Tone};

/// Events that may wait while the terminal is slow. Past this, frames are dropped.
const BACKLOG: usize = 64;

pub fn run(mut settings: Settings) -> Result<(), Error> {
    let (sender, events) = mpsc::sync_channel(BACKLOG);
    let feed =
        settings.origin.start(&mut settings.plan, Run::Live, sender.clone(), Event::Update)?;
    let mouse = settings.view.mouse;
    let (mode, hosts) = match &settings.origin {
        Origin::Local => (Mode::Local, Vec::new()),
        Origin::Ssh { hosts, .. } => (Mode::Hosts, hosts.clone()),
        Origin::Prometheus { .. } => (Mode::Fleet, Vec::new()),
    };
    let app = new_app(settings, mode, &hosts);
    show(app, &*feed, mouse, sender, events)
}

pub fn replay(settings: Settings, path: &Path, from: Option<TimeSpec>) -> Result<(), Error> {
    let recording = Recording::open(path)?;
    if !io::stdout().is_terminal() {
        return Err(Error::usage("replay needs a terminal; `export` prints a recording"));
    }
    // They are on the terminal again once the view is left.
    recording.warnings.iter().for_each(|warning| warn(&format!("{}: {warning}", path.display())));
    let (start, end, damage) =
        (recording.start, recording.end(), recording.warnings.first().cloned());
    let playback = Playback { start, end, speed: 1.0, is_playing: from.is_none() };

    let (sender, events) = mpsc::sync_channel(BACKLOG);
    let (queue, mouse, time) =
        (sender.clone(), settings.view.mouse, from.map_or(start, |from| from.within(start, end)));
    let deliver = deliver_to(queue, Event::Update);
    let feed = replay::start(recording, time, settings.view.history, deliver)?;
    feed.send(Command::Replay(Control::Play(playback.pace())));
    let mut app = new_app(settings, Mode::Replay(playback), &[]);
    app.notice = damage
        .map(|damage| Notice::new(Tone::Warning, format!("The recording is damaged: {damage}")))
        .or(app.notice);
    show(app, &feed, mouse, sender, events)
}

fn new_app(settings: Settings, mode: Mode, hosts: &[String]) -> App {
    let (presets, themes) =
        (Presets::under(config::directory()), Themes::under(config::directory()));
    let mut app = App::new(
        settings.view.theme,
        settings.view.keymap,
        settings.plan.selection,
        settings.plan.interval,
        settings.view.history,
    );
    app.watch(mode, hosts);
    (app.owner, app.mine) = (settings.mine.owner, settings.mine.by);
    app.ascii = settings.view.ascii;
    // One broken file of the user's should not keep the others from being used.
    let mut faults = Vec::new();
    let mut note = |fault: crate::model::InputError| faults.push(fault.to_string());
    app.presets = presets.names().iter().flat_map(|n| presets.load(n).map_err(&mut note)).collect();
    app.themes = themes.names().iter().flat_map(|n| themes.load(n).map_err(&mut note)).collect();
    app.notice = faults.pop().map(|fault| Notice::new(Tone::Warning, fault));
    app
}

fn show(
    app: App,
    feed: &dyn Feed,
    mouse: bool,
    sender: SyncSender<Event>,
    events: Receiver<Event>,
) -> Result<(), Error> {
    let for_signals = sender.clone();
    signals::on_termination(move || drop(for_signals.send(Event::Quit)))?;
    // Leaving the scope waits for files that are still being written.
    thread::scope(|scope| {
        let (mut app, events) = (app, events);
        let mut terminal = Terminal::open(mouse, sender.clone())?;
        loop {
            terminal.draw(&mut app)?;
            let next = events.recv().unwrap_or(Event::Quit);
            for event in [next].into_iter().chain(events.try_iter().take(BACKLOG)) {
                match app.handle(event) {
                    None => {}
                    Some(Effect::Quit) => return Ok(()),
                    Some(Effect::Suspend) => {
                        // A stopped monitor must not keep a profiler out, nor a queue on the GPU.
                        app.selections().for_each(|(host, selection)| {
                            feed.send(Command::Select(host, selection.released()))
                        });
                        feed.settle();
                        terminal.suspend()?;
                        app.selections().for_each(|(host, selection)| {
                            feed.send(Command::Select(host, selection.clone()))
                        });
                    }
                    Some(Effect::Repaint) => terminal.repaint()?,
                    Some(Effect::Commands(orders)) => {
                        orders.into_iter().for_each(|order| feed.send(order))
                    }
                    Some(effect) => carry_out(effect, &mut app, scope, &sender),
                }
            }
        }
    })
}

/// Whatever touches a file or another process is done on a thread of its own.
fn carry_out<'s>(
    effect: Effect,
    app: &mut App,
    scope: &'s Scope<'s, '_>,
    events: &'s SyncSender<Event>,
) {
    let tell = move |outcome: Result<String, String>| {
        let notice = outcome.map_or_else(
            |failure| Notice::new(Tone::Danger, failure),
            |done| Notice::new(Tone::Good, done),
        );
        drop(events.send(Event::Notice(notice)));
    };
    let saved = move |path: Result<PathBuf, Error>| {
        tell(
            path.map(|path| format!("Saved {}", path.display()))
                .map_err(|failure| failure.to_string()),
        )
    };
    match effect {
        Effect::WriteSnapshot(frame) => scope.spawn(move || {
            let path = unused_name(frame.time, "json");
            saved(write_whole(&path, [json::frame(&frame)], Overwrite::Never).map(|()| path));
        }),
        Effect::SavePreset(preset, overwrite) => {
            scope.spawn(move || saved(Presets::under(config::directory()).save(&preset, overwrite)))
        }
        Effect::Signal(task, which) => scope.spawn(move || {
            let (signal, name, _) = SIGNALS[which];
            tell(send_signal(&task, signal).map(|()| format!("Sent {name} to {}", task.title())));
        }),
        Effect::Record => {
            let ((backlog, queue), mut held) = (Backlog::new(), app.frames_held());
            app.record_with(backlog);
            let mut record = move || {
                let path = unused_name(SystemTime::now(), "rec");
                let mut writer = Writer::open(&path, Opening::New(Overwrite::Never))?;
                tell(Ok(format!("Recording to {}", path.display())));
                held.try_for_each(|frame| writer.push(&Arc::new(frame)))?;
                writer.drain(&queue).map(|()| path)
            };
            scope.spawn(move || saved(record()))
        }
        Effect::Commands(_) | Effect::Quit | Effect::Suspend | Effect::Repaint => return,
    };
}

/// In the working directory, and made of `time`.
fn unused_name(time: SystemTime, extension: &str) -> PathBuf {
    let time = timestamp(time).replace(['-', ':'], "");
    let name = |copy: u32| match copy {
        1 => PathBuf::from(format!("rocount-top-{time}.{extension}")),
        _ => PathBuf::from(format!("rocount-top-{time}-{copy}.{extension}")),
    };
    (1..1000).map(name).find(|path| !path.exists()).unwrap_or_else(|| name(1))
}
