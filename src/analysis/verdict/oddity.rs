//! Finds the one GPU that differs from peers which agree with each other.

use std::collections::HashMap;

use super::Thresholds;
use crate::model::{AgentFrame, Kind, Oddity, State, Unit};

/// Of two that differ alike, the earlier says more about the cause.
const METRICS: [&str; 8] = [
    "gpu.busy",
    "clock.gfx",
    "temp.junction",
    "temp.edge",
    "matrix.busy",
    "cu.busy",
    "mem.busy",
    "power.draw",
];

/// For each of `agents`, how it is odd, if it is. Peers are whole GPUs of one model.
pub fn find(agents: &[AgentFrame], thresholds: &Thresholds) -> Vec<Option<Oddity>> {
    let mut models = HashMap::<&str, Vec<usize>>::new();
    for (at, agent) in agents
        .iter()
        .enumerate()
        .filter(|(_, a)| a.id().kind() == Kind::Gpu && a.state == State::Active)
    {
        models.entry(&agent.agent.identity.name).or_default().push(at);
    }
    let mut oddities = vec![None; agents.len()];
    for peers in models.into_values().filter(|peers| peers.len() >= 3) {
        let odd =
            METRICS.into_iter().find_map(|metric| odd_in(metric, agents, &peers, thresholds.odd));
        odd.into_iter().for_each(|(at, oddity)| oddities[at] = Some(oddity));
    }
    oddities
}

/// One is odd if it lies `points` from the median of the rest, and those within half that of each other.
fn odd_in(
    metric: &'static str,
    agents: &[AgentFrame],
    peers: &[usize],
    points: f64,
) -> Option<(usize, Oddity)> {
    let mut values: Vec<_> =
        peers.iter().filter_map(|&at| Some((agents[at].value(metric)?, at))).collect();
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [lowest, _, .., highest] = values[..] else { return None };
    let reading = agents[lowest.1].reading(metric)?;
    let scale = if reading.metric.unit == Unit::Percent {
        100.0
    } else {
        reading.limit.unwrap_or(highest.0)
    };
    let distance = scale * points / 100.0;
    [(lowest, &values[1..]), (highest, &values[..values.len() - 1])].into_iter().find_map(
        |((value, at), rest)| {
            let (typical, range) = (rest[rest.len() / 2].0, rest[rest.len() - 1].0 - rest[0].0);
            let is_odd =
                distance > 0.0 && (value - typical).abs() >= distance && range <= distance / 2.0;
            is_odd.then_some((
                at,
                Oddity { metric: metric.into(), unit: reading.metric.unit, value, typical },
            ))
        },
    )
}
