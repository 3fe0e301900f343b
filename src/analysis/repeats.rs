use std::time::Duration;

use crate::model::{Frame, Gap, GapKind, Reading};

/// The last of `runs`, with each value replaced by its mean over all. A gap in any run is a gap.
pub fn mean_of(mut runs: Vec<Frame>) -> Option<Frame> {
    let count = runs.len();
    let mut frame = runs.pop()?;
    if runs.is_empty() {
        return Some(frame);
    }
    frame.window =
        (frame.window + runs.iter().map(|run| run.window).sum::<Duration>()) / count as u32;
    for agent in &mut frame.agents {
        let id = agent.id();
        for reading in &mut agent.readings {
            let earlier = runs.iter().map(|run| run.agent(id)?.reading(&reading.metric.name));
            let all: Vec<_> = earlier.chain([Some(&*reading)]).collect();
            let value =
                |run: &Option<&Reading>| run.ok_or(Gap::from(GapKind::NotScheduled))?.value.clone();
            let figures = all.iter().map(value).collect::<Result<Vec<_>, _>>().map(|values| {
                let mean = values.iter().sum::<f64>() / count as f64;
                let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
                (mean, (squares / (count - 1) as f64).sqrt())
            });
            *reading = Reading {
                spread: figures.as_ref().ok().map(|&(_, spread)| spread),
                coverage: all.iter().flatten().filter_map(|run| run.coverage).reduce(f64::min),
                limit: reading.limit,
                ..Reading::new(&reading.metric, figures.map(|(mean, _)| mean))
            };
        }
    }
    Some(frame)
}
