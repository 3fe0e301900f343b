//! The text format, for people. Its layout is not for parsing.

use strum::VariantArray;

use super::Listing;
use crate::model::display::{
    NO_GPU, agent_labels, event_line, outlier, printable, process_labels, quantity, timestamp,
};
use crate::model::{
    AgentFrame, Frame, Link, Metric, Process, ProcessStacks, Reading, Role, State, Unit,
};

pub const SIMULATED: &str = "SIMULATED: none of this is from real hardware";
/// A counter that ran for less of the window than this is marked as an estimate.
const MIN_EXACT_COVERAGE: f64 = 0.995;
/// Sentences are wrapped to fit a terminal of 80 columns.
pub const WIDTH: usize = 79;
const VALUES_PER_LINE: usize = 4;

pub fn frame(frame: &Frame, is_first: bool) -> String {
    let mut lines = if is_first { Vec::new() } else { vec![String::new()] };
    lines.push(format!("{}  {}", frame.host, timestamp(frame.time)));
    if frame.simulated {
        lines.push(SIMULATED.into());
    }
    if !frame.has_gpus {
        lines.push(NO_GPU.into());
    }
    for agent in &frame.agents {
        lines.extend([String::new(), heading(agent)]);
        lines.extend(agent.notes.iter().map(|note| format!("  note: {note}")));
        if let Some(verdict) = &agent.verdict {
            lines.push(format!("  verdict: {}: {}", verdict.kind.words(), verdict.evidence));
        }
        lines.extend(agent.outlier.as_ref().map(|found| format!("  {}", outlier(found))));
        for finding in agent.findings() {
            lines.push(format!("  finding: {}: {}", finding.headline(), finding.evidence));
            lines.extend(finding.sentences().skip(1).map(|sentence| format!("    {sentence}")));
        }
        lines.extend(readings(&agent.readings));
        lines.extend(agent.links().iter().map(|link| link_line(link, agent, frame)));
        for process in &agent.processes.list {
            lines.extend(process_lines(process));
            lines.extend(frame.stacks_of(process.info.pid).into_iter().flat_map(stack_lines));
        }
        lines.extend(agent.processes.gap.as_ref().map(|gap| format!("  processes: {gap}")));
    }
    if !frame.events.is_empty() {
        lines.push(String::new());
    }
    for event in &frame.events {
        lines.push(format!("{}  {}", timestamp(event.time), event_line(event)));
    }
    joined(&lines)
}

fn link_line(link: &Link, agent: &AgentFrame, frame: &Frame) -> String {
    let rate = |rate: f64| quantity(rate, Unit::BytesPerSecond);
    let parts = [
        frame.peer_on(agent, link.port).map(|peer| format!(" to {}", peer.id())),
        link.is_up.map(|is_up| if is_up { "  up" } else { "  DOWN" }.into()),
        link.tx.ok().map(|tx| format!("  out {}", rate(tx))),
        link.rx.ok().map(|rx| format!("  in {}", rate(rx))),
        link.capacity.map(|capacity| format!("  capacity {}", rate(capacity))),
    ];
    let details: String = parts.into_iter().flatten().collect();
    format!("  {} port {}{details}", agent.fabric().title, link.port)
}

fn process_lines(Process { info, readings }: &Process) -> Vec<String> {
    let command = info.command.as_ref().or(info.name.as_ref()).cloned();
    let labels: Vec<_> = command.into_iter().chain(process_labels(info)).collect();
    let values = readings.iter().filter_map(|Reading { metric, value, .. }| {
        Some(format!("{} {}", metric.name, quantity(*value.as_ref().ok()?, metric.unit)))
    });
    let mut lines = vec![format!("  process {}  {}", info.pid, labels.join("  "))];
    lines.extend(
        Vec::from_iter(values).chunks(VALUES_PER_LINE).map(|it| format!("    {}", it.join("  "))),
    );
    lines
}

/// Where each kind of thread was seen the most.
fn stack_lines(stacks: &ProcessStacks) -> impl Iterator<Item = String> {
    let commonest = |&role: &Role| {
        let samples = stacks.samples.iter().filter(|(sample, _)| sample.role == role);
        let (sample, _) = samples.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(format!("    {} in {}", role.words(), sample.stack.own_line()))
    };
    let gap = stacks.gap.iter().map(|gap| format!("    stacks: {gap}"));
    Role::VARIANTS.iter().filter_map(commonest).chain(gap)
}

fn heading(agent: &AgentFrame) -> String {
    let mut parts = vec![agent.id().to_string(), agent.agent.identity.name.clone()];
    parts.extend(agent_labels(&agent.agent.identity));
    if let Some(topology) = &agent.topology {
        parts.extend(topology.numa_node.map(|node| format!("NUMA {node}")));
        parts.extend(topology.hive.map(|hive| format!("hive {hive:016x}")));
    }
    if agent.state != State::Active {
        parts.push(agent.state.name().to_uppercase());
    }
    parts.join("  ")
}

pub fn readings(readings: &[Reading]) -> impl Iterator<Item = String> {
    let width = readings.iter().map(|reading| reading.metric.name.len()).max().unwrap_or(0);
    readings.iter().map(move |reading| {
        let Metric { ref name, unit, .. } = *reading.metric;
        let value = match reading.value {
            // A total is exact, so all its digits are shown.
            Ok(total) if unit == Unit::Count && total.fract() == 0.0 && total < 1e15 => {
                total.to_string()
            }
            Ok(value) => quantity(value, unit),
            Err(ref gap) => return format!("  {name:width$}  {:>12}  {gap}", "-"),
        };
        let coverage = reading.coverage.filter(|&coverage| coverage < MIN_EXACT_COVERAGE);
        let remarks = [
            reading.stddev.map(|stddev| format!("  +- {}", quantity(stddev, unit))),
            reading.limit.map(|limit| format!("  of {}", quantity(limit, unit))),
            reading.assumes().map(|what| format!("  (an estimate: assumes that {what})")),
            coverage
                .map(|share| format!("  (an estimate: counted {:.0}% of the time)", 100.0 * share)),
        ];
        format!("  {name:width$}  {value:>12}{}", remarks.into_iter().flatten().collect::<String>())
    })
}

/// An agent with the same metrics as an earlier one refers to that one.
pub fn listing(listing: &Listing) -> String {
    let mut lines = Vec::from_iter(listing.simulated.then(|| SIMULATED.to_owned()));
    let agents: Vec<_> = listing.agents.iter().filter(|agent| !agent.metrics.is_empty()).collect();
    for (index, agent) in agents.iter().enumerate() {
        let heading = format!("{}  {}", agent.id, agent.name);
        if let Some(same) = agents[..index].iter().find(|other| other.metrics == agent.metrics) {
            lines.push(format!("{heading}: the same as {}", same.id));
            continue;
        }
        lines.push(heading);
        lines.extend(agent.notes.iter().map(|note| format!("  note: {note}")));
        let width = agent.metrics.iter().map(|metric| metric.name.len()).max().unwrap_or(0);
        for metric in &agent.metrics {
            let instances = match metric.instance_count() {
                1 => String::new(),
                count => format!(" [{count} instances]"),
            };
            let Metric { name, block, description, .. } = &**metric;
            let unit = metric.unit.name();
            lines.push(format!("  {name:width$}  {unit:16}  {block:15}  {description}{instances}"));
            if let Some(expression) = &metric.expression {
                lines.push(format!("  {:width$}  = {expression}", ""));
            }
        }
    }
    joined(&lines)
}

pub fn wrapped(indent: &str, text: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent);
    textwrap::wrap(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        .into_iter()
        .map(String::from)
        .collect()
}

/// The lines as one text, with control characters replaced.
pub fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line.trim_end()).into_owned() + "\n").collect()
}
