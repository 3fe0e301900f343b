//! Finds the one GPU that differs from peers which agree with each other.

use std::collections::HashMap;

use crate::model::{AgentFrame, AgentKind, Outlier, State, Unit, portable};

/// The first in which a GPU differs is reported, so those nearer to a cause come first.
const METRICS: [&str; 8] = [
    portable::GPU_BUSY,
    portable::CLOCK_GFX,
    portable::TEMP_JUNCTION,
    portable::TEMP_EDGE,
    portable::MATRIX_BUSY,
    portable::CU_BUSY,
    portable::MEM_BUSY,
    portable::POWER_DRAW,
];

/// An entry for each of `agents`. Peers are whole, active GPUs of one model.
pub fn find(agents: &[AgentFrame], percent: f64) -> Vec<Option<Outlier>> {
    let mut models = HashMap::<&str, Vec<usize>>::new();
    for (index, agent) in agents.iter().enumerate() {
        if agent.id().kind() == AgentKind::Gpu && agent.state == State::Active {
            models.entry(&agent.agent.identity.name).or_default().push(index);
        }
    }
    let mut outliers = vec![None; agents.len()];
    for peers in models.values() {
        let found = METRICS.into_iter().find_map(|metric| find_in(metric, agents, peers, percent));
        if let Some((index, outlier)) = found {
            outliers[index] = Some(outlier);
        }
    }
    outliers
}

/// An outlier lies `percent` of the metric's range from the median of the rest, while those lie
/// within half of that of each other. It takes three GPUs.
fn find_in(
    metric: &'static str,
    agents: &[AgentFrame],
    peers: &[usize],
    percent: f64,
) -> Option<(usize, Outlier)> {
    let mut values: Vec<_> =
        peers.iter().filter_map(|&index| Some((agents[index].value(metric)?, index))).collect();
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [lowest, _, .., highest] = values[..] else { return None };
    let reading = agents[lowest.1].reading(metric)?;
    let unit = reading.metric.unit;
    let range = if unit == Unit::Percent { 100.0 } else { reading.limit.unwrap_or(highest.0) };
    let distance = range * percent / 100.0;
    for ((value, index), rest) in [(lowest, &values[1..]), (highest, &values[..values.len() - 1])] {
        let typical = rest[rest.len() / 2].0;
        let spread = rest[rest.len() - 1].0 - rest[0].0;
        if distance > 0.0 && (value - typical).abs() >= distance && spread <= distance / 2.0 {
            return Some((index, Outlier { metric: metric.into(), unit, value, typical }));
        }
    }
    None
}
