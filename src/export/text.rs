//! The text format, for people. Its layout is not for parsing.

use super::{Listing, timestamp};
use crate::model::{AgentFrame, Frame, Process, Reading, State, Unit};
use crate::text::{NO_GPU, agent_facts, oddity, printable, quantity};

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
        lines.extend(agent.oddity.iter().map(|odd| format!("  {}", oddity(odd))));
        lines.extend(readings(&agent.readings));
        for Process { pid, name, readings } in &agent.processes {
            let sizes = readings
                .iter()
                .filter_map(|r| Some(format!("  {}", quantity(r.measured()?, r.metric.unit))));
            lines.push(format!(
                "  process {pid} {}{}",
                name.as_deref().unwrap_or("?"),
                sizes.collect::<String>()
            ));
        }
    }
    joined(&lines)
}

fn heading(agent: &AgentFrame) -> String {
    let mut parts = vec![agent.id().to_string(), agent.agent.identity.name.clone()];
    parts.extend(agent_facts(&agent.agent.identity));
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
            reading.spread.map(|spread| format!("  +- {}", quantity(spread, unit))),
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
