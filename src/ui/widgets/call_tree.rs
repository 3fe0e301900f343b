//! The stacks that a finding blames, as a tree from the outermost call down.

use std::iter::zip;
use std::sync::Arc;

use crate::model::{Blame, CallTree, CodeLine, Stack};
use crate::ui::prelude::*;

/// Of a stack without any line of the user's, this many calls are shown.
const LIBRARY_CALLS: usize = 4;
const METER_WIDTH: u16 = 10;

/// The lines of a stack that are shown, outermost first.
type Path<'a> = Vec<&'a Arc<CodeLine>>;

struct Row {
    branches: String,
    line: CodeLine,
    share: f64,
}

pub fn height(blame: &Blame) -> u16 {
    table_height(rows(&paths(&blame.stacks), blame.stacks.len(), usize::MAX).len()) + 1
}

/// Where room is short, it leaves out the rarest stacks, and then the outermost calls.
pub fn draw(canvas: &mut Canvas, area: Rect, blame: &Blame) {
    let title = vec![canvas.bold("Python stacks", Tone::Accent)];
    let aside = vec![canvas.span("share of the time lost", Tone::Muted)];
    let inside = inset(canvas.frame(area, Tone::Faint, title, aside));
    let room = usize::from(inside.height);
    let paths = paths(&blame.stacks);
    let fewer = (1..=paths.len()).rev().map(|count| rows(&paths, count, room));
    let rows = fewer.into_iter().find(|rows| rows.len() <= room).unwrap_or_default();
    for (row, mut area) in rows.iter().zip(inside.rows()) {
        let tone = if row.line.is_library { Tone::Muted } else { Tone::Text };
        canvas.text_right(take_left(&mut area, 4), format!("{:.0}%", 100.0 * row.share), tone);
        canvas.meter(inset(take_left(&mut area, METER_WIDTH)), row.share, Tone::Warning);
        let branches = canvas.span(row.branches.as_str(), Tone::Muted);
        canvas.line(area, vec![branches, canvas.span(row.line.to_string(), tone)]);
    }
}

/// Only the first `count` stacks get rows. The others still count for the callers that they share.
fn rows(paths: &[(Path, f64)], count: usize, max_depth: usize) -> Vec<Row> {
    let skipped = paths.first().map_or(0, |(path, _)| path.len().saturating_sub(max_depth));
    let mut tree = CallTree::default();
    for (path, share) in paths {
        let in_common =
            |(shown, _): &(Path, _)| zip(shown, path).take_while(|(a, b)| a == b).count();
        let depth = paths[..count].iter().map(in_common).max().unwrap_or(0);
        tree.add(path[..depth].iter().copied().skip(skipped), *share);
    }
    let mut rows = Vec::new();
    add_rows(&tree, None, &mut rows);
    rows
}

fn paths(stacks: &[(Stack, f64)]) -> Vec<(Path<'_>, f64)> {
    stacks.iter().map(|(stack, share)| (path(stack), *share)).collect()
}

/// The user's lines, and of the libraries below them the first call and the last.
fn path(stack: &Stack) -> Path<'_> {
    let lines = stack.outermost_first();
    let Some(last_own) = lines.iter().rposition(|line| !line.is_library) else {
        return lines[lines.len().saturating_sub(LIBRARY_CALLS)..].to_vec();
    };
    let is_shown = |index| index == last_own + 1 || index == lines.len() - 1;
    let shown = lines.iter().enumerate().filter(|&(at, line)| !line.is_library || is_shown(at));
    shown.map(|(_, line)| *line).collect()
}

/// `indent` is `None` for the outermost calls, which hang on no branch.
fn add_rows(tree: &CallTree, indent: Option<&str>, rows: &mut Vec<Row>) {
    let callees = tree.callees();
    for (index, &(line, below)) in callees.iter().enumerate() {
        let (branch, trunk) =
            if index + 1 < callees.len() { ("├ ", "│ ") } else { ("└ ", "  ") };
        let after = |part| indent.map_or(String::new(), |indent| format!("{indent}{part}"));
        rows.push(Row { branches: after(branch), line: line.clone(), share: below.amount });
        add_rows(below, Some(&after(trunk)), rows);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_keeps_the_share_of_a_stack_that_has_no_room() {
        let line = |name| CodeLine::new(name, "job.py", 1, false);
        let stack = |name| Stack::of([line("main"), line(name)]).unwrap();
        let rows = rows(&paths(&[(stack("load"), 0.5), (stack("save"), 0.25)]), 1, 2);
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.share)), [0.75, 0.5]);
    }
}
