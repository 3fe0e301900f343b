//! Flame graphs of the job's Python stacks, with the outermost call at the top.

use maud::{Markup, html};

use crate::model::display::capitalised;
use crate::model::report::HostReport;
use crate::model::{CallTree, CodeLine};

/// A call with a smaller share of the time is not drawn.
const MIN_SHARE: f64 = 0.004;
/// Past this depth a call needs a larger share, or one rare, deep stack would set the graph's height.
const DEEP: usize = 16;
const MIN_DEEP_SHARE: f64 = 0.03;
const MAX_BOXES: usize = 250;
const ROW_PIXELS: usize = 20;

struct Call<'a> {
    line: &'a CodeLine,
    depth: usize,
    /// As shares of the whole.
    left: f64,
    width: f64,
}

pub fn render(host: &HostReport) -> Markup {
    html! {
        @if !host.stacks.is_empty() {
            section {
                h2 { "Python stacks" }
                p.hint { "All samples, waits for the GPU included. A call is as wide as its time, and your own code is in colour." }
                @for (role, tree) in &host.stacks { h4 { (capitalised(&role.words())) } (graph(tree)) }
            }
        }
    }
}

fn graph(tree: &CallTree) -> Markup {
    let mut calls = Vec::new();
    lay_out(tree, 0, 0.0, tree.amount, &mut calls);
    // A caller is never narrower than what it calls, so none is left without its caller.
    calls.sort_by(|a, b| b.width.total_cmp(&a.width).then(a.depth.cmp(&b.depth)));
    calls.truncate(MAX_BOXES);
    let rows = calls.iter().map(|call| call.depth + 1).max().unwrap_or(0);
    html! {
        div.flame style=(format!("height:{}px", rows * ROW_PIXELS)) {
            @for Call { line, depth, left, width } in calls {
                @let style = format!("top:{}px;left:{:.2}%;width:{:.2}%", depth * ROW_PIXELS, 100.0 * left, 100.0 * width);
                @let name = format!("{:.120}", line.to_string());
                span.own[!line.is_library] style=(style) title=(format!("{name}: {:.1}%", 100.0 * width)) { (name) }
            }
        }
    }
}

fn lay_out<'a>(
    tree: &'a CallTree,
    depth: usize,
    mut left: f64,
    whole: f64,
    calls: &mut Vec<Call<'a>>,
) {
    let min_share = if depth < DEEP { MIN_SHARE } else { MIN_DEEP_SHARE };
    for (line, below) in tree.callees() {
        let width = below.amount / whole;
        if width >= min_share {
            calls.push(Call { line, depth, left, width });
            lay_out(below, depth + 1, left, whole, calls);
        }
        left += width;
    }
}
