//! The live view: frames and input go into the app, and its effects are carried out.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, Scope};

use super::Setup;
use crate::config::{self, Presets};
use crate::error::Failure;
use crate::export::{Format, Overwrite, write_whole};
use crate::model::Frame;
use crate::sampler::{Run, Running};
use crate::signals;
use crate::sources::processes::{SIGNALS, send_signal};
use crate::text::timestamp;
use crate::ui::{App, Effect, Event, Notice, Terminal, Themes, Tone};

/// Events that may wait while the terminal is slow. Past this, frames are dropped.
const BACKLOG: usize = 64;

pub fn run(mut setup: Setup) -> Result<(), Failure> {
    let sampler = setup.open_sampler(setup.interval)?;
    let (sender, events) = mpsc::sync_channel(BACKLOG);
    let (for_signals, for_frames) = (sender.clone(), sender.clone());
    signals::on_termination(move || drop(for_signals.send(Event::Quit)))?;
    let sampler = sampler.start(Run::Live, move |f| drop(for_frames.try_send(Event::Frame(f))))?;

    let mouse = setup.config.mouse;
    let mut app = new_app(setup);
    // Leaving the scope waits for files that are still being written.
    thread::scope(|scope| {
        let events = events;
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
                        sampler.select(app.selection.released());
                        sampler.settle();
                        terminal.suspend()?;
                        sampler.select(app.selection.clone());
                    }
                    Some(Effect::Repaint) => terminal.repaint()?,
                    Some(effect) => carry_out(effect, &sampler, scope, &sender),
                }
            }
        }
    })
}

fn new_app(setup: Setup) -> App {
    let (presets, themes) =
        (Presets::under(config::directory()), Themes::under(config::directory()));
    let mut app =
        App::new(setup.theme, setup.keymap, setup.selection, setup.interval, setup.config.history);
    (app.owner, app.mine) = (setup.owner, setup.options.mine);
    app.ascii = setup.options.ascii || setup.config.ascii;
    // One broken file of the user's should not keep the others from being used.
    let mut faults = Vec::new();
    let mut note = |fault: String| faults.push(fault);
    app.presets = presets.names().iter().flat_map(|n| presets.load(n).map_err(&mut note)).collect();
    app.themes = themes.names().iter().flat_map(|n| themes.load(n).map_err(&mut note)).collect();
    app.notice = faults.pop().map(|fault| Notice::new(Tone::Warning, fault));
    app
}

fn carry_out<'s>(
    effect: Effect,
    sampler: &Running,
    scope: &'s Scope<'s, '_>,
    events: &'s SyncSender<Event>,
) {
    let in_background = |work: Box<dyn FnOnce() -> Result<String, String> + Send>| {
        scope.spawn(move || {
            let notice = match work() {
                Ok(done) => Notice::new(Tone::Good, done),
                Err(failure) => Notice::new(Tone::Danger, failure),
            };
            drop(events.send(Event::Notice(notice)));
        });
    };
    match effect {
        Effect::Select(selection) => sampler.select(selection),
        Effect::SetInterval(interval) => sampler.set_interval(interval),
        Effect::WriteSnapshot(frame) => {
            in_background(Box::new(move || saved(write_snapshot(&frame))))
        }
        Effect::SavePreset(preset, overwrite) => {
            in_background(Box::new(move || {
                saved(Presets::under(config::directory()).save(&preset, overwrite))
            }));
        }
        Effect::Signal(task, which) => in_background(Box::new(move || {
            let (signal, name, _) = SIGNALS[which];
            send_signal(&task, signal).map(|()| format!("Sent {name} to {}", task.title()))
        })),
        Effect::Quit | Effect::Suspend | Effect::Repaint => {}
    }
}

fn saved(path: Result<PathBuf, Failure>) -> Result<String, String> {
    path.map(|path| format!("Saved {}", path.display())).map_err(|failure| failure.to_string())
}

/// Into the working directory, under a name made of the frame's time.
fn write_snapshot(frame: &Frame) -> Result<PathBuf, Failure> {
    let time = timestamp(frame.time).replace(['-', ':'], "");
    let name = |copy: u32| match copy {
        1 => PathBuf::from(format!("rocount-top-{time}.json")),
        _ => PathBuf::from(format!("rocount-top-{time}-{copy}.json")),
    };
    let path = (1..1000).map(name).find(|path| !path.exists()).unwrap_or_else(|| name(1));
    write_whole(&path, [Format::Json.frame(frame, true)], Overwrite::Never).map(|()| path)
}
