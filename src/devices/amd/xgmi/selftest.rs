//! The SMI event groups: each event alone, then in batches of the free slots.

use std::thread;
use std::time::{Duration, Instant};

use super::{BYTES_PER_BEAT, Event, Links};
use crate::model::display::quantity;
use crate::model::{Check, Gap, GapKind, MetricIndex, Status, Total, Unit};
use crate::sampler::counters::Counters;

const PAUSE: Duration = Duration::from_millis(50);
/// Several times what any link with these counters can carry.
const MAX_EVENTS_PER_SECOND: f64 = 5e9;

pub fn examine(links: Option<Links>) -> Vec<Check> {
    let Some(links) = links else {
        return vec![Check::new(
            "event groups",
            Status::Skipped,
            "only Vega 20 and MI100 have them",
        )];
    };
    let events = links.events.clone();
    let (_, mut counters) = links.into_counters();
    let checks = match counters.free_slots() {
        Some(0) => {
            vec![Check::new("event groups", Status::Skipped, "other programs hold every slot")]
        }
        free => examine_events(&mut counters, &events, free),
    };
    counters.release();
    checks
}

fn examine_events(
    counters: &mut impl Counters,
    events: &[&Event],
    free: Option<usize>,
) -> Vec<Check> {
    let (mut checks, mut working) = (Vec::new(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        checks.push(match run(counters, &[index]) {
            Ok((rates, _)) => {
                working.push(index);
                Check::new(event.name, Status::Pass, describe(event, rates[0]))
            }
            Err(gap) => Check::skipped_or_failed(event.name, &gap),
        });
    }
    for (batch, nth) in working.chunks(free.unwrap_or(1)).zip(1..) {
        let name = format!("batch {nth}");
        match run(counters, batch) {
            Err(gap) => checks.push(Check::skipped_or_failed(&name, &gap)),
            Ok((rates, left)) => {
                let each = batch.iter().zip(rates).map(|(&at, rates)| {
                    format!("{} {}", events[at].name, describe(events[at], rates))
                });
                checks.push(Check::new(&name, Status::Pass, each.collect::<Vec<_>>().join("; ")));
                if let Some((free, left)) =
                    free.zip(left).filter(|(free, left)| left + batch.len() != *free)
                {
                    let detail = format!(
                        "with {} running, the free count went from {free} to {left}",
                        batch.len()
                    );
                    checks.push(Check::new(&format!("{name} slots"), Status::Warning, detail));
                }
            }
        }
    }
    checks
}

/// Each event's rate in two windows in a row, and the slots left free meanwhile.
///
/// One read would miss the mistake in AMD's own tools, whose rates decay from the second read on.
fn run(
    counters: &mut impl Counters,
    set: &[MetricIndex],
) -> Result<(Vec<[f64; 2]>, Option<usize>), Gap> {
    let began = Instant::now();
    counters.start(set)?;
    let left = counters.free_slots();
    let reads = [(); 2].map(|()| {
        thread::sleep(PAUSE);
        counters
            .read()?
            .into_iter()
            .map(|totals| Ok(totals?.instances[0]))
            .collect::<Result<Vec<_>, Gap>>()
    });
    counters.stop();
    let [first, second] = reads;
    let rates = first?.into_iter().zip(second?).map(|(first, second)| {
        Ok([rate(Total::default(), first, began.elapsed())?, rate(first, second, began.elapsed())?])
    });
    Ok((rates.collect::<Result<_, Gap>>()?, left))
}

fn rate(before: Total, after: Total, at_most: Duration) -> Result<f64, Gap> {
    let counted = Duration::from_nanos(after.nanoseconds.saturating_sub(before.nanoseconds));
    if counted < PAUSE.mul_f64(0.9) || counted > at_most.mul_f64(1.1) {
        return Err(GapKind::Error.because(format!(
            "it says that it counted for {counted:.1?}, across a pause of {PAUSE:?}"
        )));
    }
    let rate = (after.count - before.count) / counted.as_secs_f64();
    if !(0.0..=MAX_EVENTS_PER_SECOND).contains(&rate) {
        return Err(GapKind::Error
            .because(format!("its total changed by an impossible {rate:.0} a second")));
    }
    Ok(rate)
}

fn describe(event: &Event, rates: [f64; 2]) -> String {
    let (scale, unit) = if event.counts_beats() {
        (BYTES_PER_BEAT, Unit::BytesPerSecond)
    } else {
        (1, Unit::PerSecond)
    };
    rates.map(|rate| quantity(rate * f64::from(scale), unit)).join(", then ")
}
