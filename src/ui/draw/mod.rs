//! Paints the state. Three zones stay fixed: identity above, data between, and keys below.

mod agent;
mod ascii;
mod attachment;
mod bars;
mod canvas;
mod chart;
mod columns;
mod dialogs;
mod events;
mod explanation;
mod fleet;
mod heat;
mod links;
mod overview;
mod picker;
mod processes;
mod roofline;
mod seek;
mod spark;
mod status;

use ratatui::buffer::Buffer;

use self::canvas::{Canvas, take_bottom, take_top};
use super::state::{App, Geometry, Mode, View};
use super::theme::Tone;

const SMALLEST: (u16, u16) = (36, 8);

pub fn draw(app: &mut App, buffer: &mut Buffer) {
    let mut geometry = Geometry { targets: Vec::new(), ..std::mem::take(&mut app.geometry) };
    paint(&mut Canvas { app, buffer, geometry: &mut geometry });
    app.geometry = geometry;
    if app.ascii {
        ascii::flatten(buffer);
    }
}

fn paint(canvas: &mut Canvas) {
    let (app, area) = (canvas.app, canvas.buffer.area);
    canvas.clear(area);
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let label = if app.shows_simulation() { "SIMULATED. " } else { "" };
        let text = format!("{label}Too small: needs {}x{}", SMALLEST.0, SMALLEST.1);
        return canvas.paragraph(area, vec![canvas.span(text, Tone::Muted).into()]);
    }
    let (footer, mut body) = (bars::footer_height(canvas, area), area);
    bars::header(canvas, take_top(&mut body, 1));
    bars::footer(canvas, take_bottom(&mut body, footer));
    if let Mode::Replay(playback) = app.mode {
        seek::draw(canvas, take_bottom(&mut body, 1), playback);
    }
    if let Some(cause) =
        app.host().trouble.as_ref().filter(|_| app.view != View::Fleet && app.frozen.is_none())
    {
        canvas.line(
            take_top(&mut body, 1),
            canvas.span(format!(" ! {} is lost: {cause}", app.host().name), Tone::Danger),
        );
    }
    match (app.view, app.agent()) {
        (View::Fleet, _) => fleet::draw(canvas, body),
        (_, None) if app.host().trouble.is_some() => {}
        (_, None) if app.frame().is_some() => {
            canvas.line(body, canvas.span(" No GPU is yours.", Tone::Muted))
        }
        (_, None) => canvas.line(body, canvas.span(" Reading the first frame…", Tone::Muted)),
        (View::Overview, Some(agent)) => overview::draw(canvas, body, agent),
        (View::Agent, Some(agent)) => agent::draw(canvas, body, agent),
        (View::Links, Some(agent)) => links::draw(canvas, body, agent),
        (View::Processes, _) => processes::draw(canvas, body),
        (View::Events, Some(agent)) => events::draw(canvas, body, agent),
    }
    if let Some((picker, agent)) = app.picker.as_ref().zip(app.agent()) {
        picker::draw(canvas, body, picker, agent);
    }
    if let Some(dialog) = &app.dialog {
        dialogs::draw(canvas, body, dialog);
    }
}
