//! The text format, for people. Its layout is not for parsing.

use super::Listing;
use crate::model::display::{
    NO_GPU, agent_labels, event_line, outlier, printable, process_labels, quantity, timestamp,
};
use crate::model::{AgentFrame, Frame, Link, Process, Reading, State, Unit};

const SIMULATED: &str = "SIMULATED: none of this is from real hardware";

pub fn frame(frame: &Frame, is_first: bool) -> String {
    let mut lines = Vec::from_iter((!is_first).then(String::new));
    lines.push(format!("{}  {}", frame.host, timestamp(frame.time)));
    lines.extend(frame.simulated.then(|| SIMULATED.into()));
    lines.extend((!frame.has_gpus).then(|| NO_GPU.into()));
    for agent in &frame.agents {
        lines.extend([String::new(), heading(agent)]);
        lines.extend(agent.notes.iter().map(|note| format!("  note: {note}")));
        lines.extend(
            agent.verdict.iter().map(|v| format!("  verdict: {}: {}", v.kind.words(), v.evidence)),
        );
        lines.extend(agent.outlier.iter().map(|odd| format!("  {}", outlier(odd))));
        lines.extend(readings(&agent.readings));
        lines.extend(agent.links().iter().map(|one| link(one, agent, frame)));
        lines.extend(agent.processes.list.iter().flat_map(process));
        lines.extend(agent.processes.gap.iter().map(|gap| format!("  processes: {gap}")));
    }
    lines.extend((!frame.events.is_empty()).then(String::new));
    lines.extend(
        frame
            .events
            .iter()
            .map(|event| format!("{}  {}", timestamp(event.time), event_line(event))),
    );
    joined(&lines)
}

fn link(link: &Link, agent: &AgentFrame, frame: &Frame) -> String {
    let rate = |rate: f64| quantity(rate, Unit::BytesPerSecond);
    let parts = [
        frame.peer_on(agent, link.port).map(|peer| format!(" to {}", peer.id())),
        link.is_up.map(|is_up| if is_up { "  up" } else { "  DOWN" }.into()),
        link.tx.ok().map(|tx| format!("  out {}", rate(tx))),
        link.rx.ok().map(|rx| format!("  in {}", rate(rx))),
        link.capacity.map(|capacity| format!("  capacity {}", rate(capacity))),
    ];
    format!(
        "  {} port {}{}",
        agent.fabric().title,
        link.port,
        String::from_iter(parts.into_iter().flatten())
    )
}

fn process(Process { info: task, readings }: &Process) -> [String; 2] {
    let figures = readings.iter().filter_map(|r| {
        Some(format!("{} {}", r.metric.name, quantity(r.measured()?, r.metric.unit)))
    });
    let who = task.command.iter().chain(&task.name).take(1).cloned().chain(process_labels(task));
    [
        format!("  process {}  {}", task.pid, Vec::from_iter(who).join("  ")),
        format!("    {}", Vec::from_iter(figures).join("  ")),
    ]
}

fn heading(agent: &AgentFrame) -> String {
    let mut parts = vec![agent.id().to_string(), agent.agent.identity.name.clone()];
    parts.extend(agent_labels(&agent.agent.identity));
    if let Some(topology) = &agent.topology {
        parts.extend(topology.numa_node.map(|node| format!("NUMA {node}")));
        parts.extend(topology.hive.map(|hive| format!("hive {hive:016x}")));
    }
    parts.extend((agent.state != State::Active).then(|| agent.state.name().to_uppercase()));
    parts.join("  ")
}

pub fn readings(readings: &[Reading]) -> impl Iterator<Item = String> {
    let width = readings.iter().map(|reading| reading.metric.name.len()).max().unwrap_or(0);
    readings.iter().map(move |reading| {
        let (name, unit) = (&reading.metric.name, reading.metric.unit);
        let value = match reading.value {
            // A total is exact, so it is shown whole.
            Ok(total) if unit == Unit::Count && total.fract() == 0.0 && total < 1e15 => {
                total.to_string()
            }
            Ok(value) => quantity(value, unit),
            Err(ref gap) => return format!("  {name:width$}  {:>12}  {gap}", "-"),
        };
        let coverage = reading.coverage.filter(|&coverage| coverage < 0.995);
        let remarks = [
            reading.stddev.map(|stddev| format!("  +- {}", quantity(stddev, unit))),
            reading.limit.map(|limit| format!("  of {}", quantity(limit, unit))),
            coverage
                .map(|share| format!("  (an estimate: counted {:.0}% of the time)", 100.0 * share)),
        ];
        format!("  {name:width$}  {value:>12}{}", remarks.into_iter().flatten().collect::<String>())
    })
}

/// An agent with the same metrics as an earlier one refers to that one.
pub fn listing(listing: &Listing) -> String {
    let mut lines = Vec::from_iter(listing.simulated.then(|| SIMULATED.to_owned()));
    for (nth, agent) in listing.agents.iter().enumerate().filter(|(_, a)| !a.metrics.is_empty()) {
        let heading = format!("{}  {}", agent.id, agent.name);
        if let Some(twin) =
            listing.agents[..nth].iter().find(|other| other.metrics == agent.metrics)
        {
            lines.push(format!("{heading}: the same as {}", twin.id));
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
            let (name, unit, block) = (&metric.name, metric.unit.name(), &metric.block);
            lines.push(format!(
                "  {name:width$}  {unit:16}  {block:15}  {}{instances}",
                metric.description
            ));
            lines.extend(
                metric.expression.iter().map(|formula| format!("  {:width$}  = {formula}", "")),
            );
        }
    }
    joined(&lines)
}

pub fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line.trim_end()).into_owned() + "\n").collect()
}
