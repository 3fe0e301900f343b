//! The mean of repeated runs.

use std::time::Duration;

use crate::model::{Frame, Gap, GapKind, Reading};

/// The last of `runs`, with each value replaced by its mean over all. A gap in any run is a gap.
/// It has the events of them all.
pub fn mean_of(mut runs: Vec<Frame>) -> Option<Frame> {
    let mut frame = runs.pop()?;
    if runs.is_empty() {
        return Some(frame);
    }
    let earlier_events = runs.iter().flat_map(|run| run.events.iter().cloned());
    frame.events.splice(..0, earlier_events);
    let total_time = frame.window + runs.iter().map(|run| run.window).sum::<Duration>();
    frame.window = total_time / (runs.len() as u32 + 1);
    for agent in &mut frame.agents {
        let id = agent.id();
        for reading in &mut agent.readings {
            let earlier = runs.iter().map(|run| run.agent(id)?.reading(&reading.metric.name));
            let all: Vec<_> = earlier.chain([Some(&*reading)]).collect();
            let statistics = mean_and_stddev(&all);
            *reading = Reading {
                stddev: statistics.as_ref().ok().map(|&(_, stddev)| stddev),
                coverage: all.iter().flatten().filter_map(|run| run.coverage).reduce(f64::min),
                limit: reading.limit,
                ..Reading::new(&reading.metric, statistics.map(|(mean, _)| mean))
            };
        }
    }
    Some(frame)
}

fn mean_and_stddev(readings: &[Option<&Reading>]) -> Result<(f64, f64), Gap> {
    let mut values = Vec::new();
    for reading in readings {
        values.push(reading.ok_or(GapKind::NotScheduled)?.value.clone()?);
    }
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Ok((mean, (squares / (count - 1.0)).sqrt()))
}
