//! Traffic between GPUs as a matrix, how each GPU is attached, and charts of the selected one.

mod attachment;
mod matrix;

use self::matrix::Matrix;
use crate::model::portable::{PCIE_BANDWIDTH, PCIE_REPLAYS, PCIE_RX, PCIE_TX};
use crate::model::{AgentFrame, AgentKind};
use crate::ui::prelude::*;

#[derive(Default)]
pub struct LinksView {
    shows_received: bool,
    matrix: Table,
    attachments: Table,
}

impl View for LinksView {
    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let gpus = self.rows(canvas.shared);
        let Some(selected) = gpus.get(self.attachments.cursor) else {
            return canvas.text(area, " There is no GPU, and so no link.", Tone::Muted);
        };
        if !canvas.shared.is_maximised {
            self.draw_tables(canvas, &mut area, &gpus);
        }
        if area.height >= 6 {
            let fabric = selected.fabric();
            let names = [fabric.tx, fabric.rx, PCIE_TX, PCIE_RX, PCIE_BANDWIDTH, PCIE_REPLAYS];
            let readings = names.iter().filter_map(|name| selected.reading(name));
            let readings: Vec<_> = readings.filter(|reading| !is_unsupported(reading)).collect();
            let charts = Vec::from_iter(readings.iter().map(|it| Chart::new(selected.id(), it)));
            chart_grid::draw(canvas, area, &charts);
        }
    }

    fn act(&mut self, action: Action, shared: &mut Shared) {
        let gpus = self.rows(shared);
        if self.attachments.is_opening(action) {
            shared.view = ViewId::Agent;
        } else if let Some(gpu) = self.attachments.act(action, &gpus) {
            shared.chosen_agent = Some(gpu.id());
        } else if matches!(action, Action::Left | Action::Right) {
            self.shows_received = !self.shows_received;
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[(Action::Open, "open")]
    }
}

impl LinksView {
    /// The whole GPUs. Both tables have these rows, and the same cursor.
    fn rows<'a>(&mut self, shared: &'a Shared) -> Vec<&'a AgentFrame> {
        let mut gpus = shared.agents();
        gpus.retain(|agent| agent.id().kind() == AgentKind::Gpu);
        let selected = shared.agent_id().map(|id| id.parent().unwrap_or(id));
        self.attachments.follow(&gpus, |gpu| Some(gpu.id()) == selected);
        self.matrix.cursor = self.attachments.cursor;
        gpus
    }

    /// Takes the top of `area`. The two tables go side by side if they fit.
    fn draw_tables(&mut self, canvas: &mut Canvas, area: &mut Rect, gpus: &[&AgentFrame]) {
        let matrix = Matrix::new(gpus, self.shows_received);
        pad_top(area);
        let mut caption = vec![canvas.span(format!(" {}  ", matrix.caption), Tone::Muted)];
        if !matrix.is_empty() {
            caption.extend(canvas.hint((Action::Right, "other way")));
        }
        canvas.line(take_top(area, 1), caption);

        let wanted = table_height(gpus.len());
        let attachments = if matrix.is_empty() {
            take_top(area, wanted)
        } else if matrix.max_width() + attachment::WIDTH <= area.width {
            let tall = table_height(matrix::TALL_ROW_HEIGHT * gpus.len());
            let mut both = take_top(area, if tall + 20 <= area.height { tall } else { wanted });
            matrix.draw(canvas, take_left(&mut both, matrix.max_width()), &mut self.matrix);
            both
        } else {
            // Each gets half, unless that would keep the matrix from showing eight GPUs.
            let half = area.height.saturating_sub(1) / 2;
            let height = wanted.min(half.max(area.height.saturating_sub(3).min(table_height(8))));
            matrix.draw(canvas, take_top(area, height), &mut self.matrix);
            take_top(area, 1);
            take_top(area, height)
        };
        attachment::draw(canvas, attachments, &mut self.attachments, gpus);
        take_top(area, 1);
    }
}
