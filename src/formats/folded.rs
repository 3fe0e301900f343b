//! Folded stacks, which flame graph tools read: the calls of a stack, and then its milliseconds.

use std::collections::{BTreeMap, HashMap};

use crate::model::display::printable;
use crate::model::{Frame, Role, Stack};

/// The sum of the samples of many frames.
#[derive(Default)]
pub struct Folded {
    /// By process, as it is named in the output.
    seconds: BTreeMap<String, HashMap<(Role, Stack), f64>>,
}

impl Folded {
    pub fn add(&mut self, frame: &Frame, names_host: bool) {
        let host = if names_host { format!("{} ", frame.host) } else { String::new() };
        let mark = if frame.simulated { "simulated " } else { "" };
        for stacks in frame.stacks.iter().filter(|stacks| !stacks.samples.is_empty()) {
            let rank =
                stacks.rank.map(|rank| format!("rank {}, ", rank.number)).unwrap_or_default();
            let sums = self.seconds.entry(format!("{mark}{host}{rank}pid {}", stacks.pid));
            let sums = sums.or_default();
            for (sample, seconds) in &stacks.samples {
                *sums.entry((sample.role, sample.stack.clone())).or_default() += seconds;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seconds.is_empty()
    }

    pub fn finish(&self) -> Vec<u8> {
        let lines = self.seconds.iter().flat_map(|(process, sums)| {
            sums.iter()
                .map(|((role, stack), &seconds)| line([process, &role.words()], stack, seconds))
        });
        sorted(lines)
    }
}

/// Only the stacks that findings blame, each with the time that it cost, or where that is unknown
/// with its share of a second. `frame` stands for a watch.
pub fn findings(frame: &Frame) -> Vec<u8> {
    let mut lines = Vec::new();
    for agent in &frame.agents {
        let steady = agent.diagnosis.as_ref().and_then(|it| it.steady.as_ref());
        let length = steady.and_then(|it| it.end.duration_since(it.start).ok());
        let name = format!("{}{}", if frame.simulated { "simulated " } else { "" }, agent.id());
        for finding in agent.findings() {
            let lost =
                length.zip(finding.lost).map_or(1.0, |(all, share)| all.as_secs_f64() * share);
            let roots = [name.as_str(), finding.kind.name()];
            let stacks = finding.blame.stacks.iter();
            lines.extend(stacks.map(|(stack, share)| line(roots, stack, share * lost)));
        }
    }
    sorted(lines.into_iter())
}

fn line(roots: [&str; 2], stack: &Stack, seconds: f64) -> String {
    let calls = stack.outermost_first().into_iter().map(ToString::to_string);
    let names = roots.map(String::from).into_iter().chain(calls);
    let names = Vec::from_iter(names.map(|name| printable(&name).replace(';', ",")));
    format!("{} {:.0}\n", names.join(";"), (1e3 * seconds).max(1.0))
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<u8> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines.concat().into_bytes()
}
