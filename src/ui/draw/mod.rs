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
mod heat;
mod links;
mod overview;
mod picker;
mod processes;
mod roofline;
mod spark;
mod status;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout};

use self::canvas::Canvas;
use super::state::{App, Geometry, View};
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
        let label =
            if app.frame().is_some_and(|frame| frame.simulated) { "SIMULATED. " } else { "" };
        let text = format!("{label}Too small: needs {}x{}", SMALLEST.0, SMALLEST.1);
        return canvas.paragraph(area, vec![canvas.span(text, Tone::Muted).into()]);
    }
    let footer = bars::footer_height(canvas, area);
    let [top, body, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer)])
            .areas(area);
    bars::header(canvas, top);
    bars::footer(canvas, bottom);
    let Some(agent) = app.agent() else {
        let text =
            if app.frame().is_some() { " No GPU is yours." } else { " Reading the first frame…" };
        return canvas.line(body, canvas.span(text, Tone::Muted));
    };
    match app.view {
        View::Overview => overview::draw(canvas, body, agent),
        View::Agent => agent::draw(canvas, body, agent),
        View::Links => links::draw(canvas, body, agent),
        View::Processes => processes::draw(canvas, body),
        View::Events => events::draw(canvas, body, agent),
    }
    if let Some(picker) = &app.picker {
        picker::draw(canvas, body, picker, agent);
    }
    if let Some(dialog) = &app.dialog {
        dialogs::draw(canvas, body, dialog);
    }
}
