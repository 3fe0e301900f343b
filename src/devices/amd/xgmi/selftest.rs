//! Tests the SMI event groups: each event alone, then in batches that fill the free slots.

use std::thread;
use std::time::{Duration, Instant};

use super::Links;
use super::events::{BYTES_PER_BEAT, LinkEvent};
use crate::model::display::quantity;
use crate::model::{Check, Gap, GapKind, MetricIndex, Status, Total, Unit};
use crate::sampler::counters::{Counters, Guarded};

const READ_PERIOD: Duration = Duration::from_millis(50);
/// Several times what any link with these counters can carry.
const MAX_EVENTS_PER_SECOND: f64 = 5e9;

pub fn examine(links: Option<Links>) -> Vec<Check> {
    let skipped = |reason| vec![Check::new("event groups", Status::Skipped, reason)];
    let Some(links) = links else { return skipped("only Vega 20 and MI100 have them") };
    let events = links.events.clone();
    let (_, mut counters) = links.into_counters();
    let checks = match counters.free_slots() {
        Some(0) => skipped("other programs hold every slot"),
        free => check_events(&mut counters, &events, free),
    };
    counters.release();
    checks
}

fn check_events(counters: &mut Guarded, events: &[&LinkEvent], free: Option<usize>) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut working = Vec::new();
    for (index, event) in events.iter().enumerate() {
        match measure(counters, &[index]) {
            Ok(Measured { rates, .. }) => {
                working.push(index);
                checks.push(Check::new(event.name, Status::Pass, describe(event, rates[0])));
            }
            Err(gap) => checks.push(Check::skipped_or_failed(event.name, &gap)),
        }
    }
    for (batch, number) in working.chunks(free.unwrap_or(1)).zip(1..) {
        let name = format!("batch {number}");
        let Measured { rates, slots_left } = match measure(counters, batch) {
            Ok(measured) => measured,
            Err(gap) => {
                checks.push(Check::skipped_or_failed(&name, &gap));
                continue;
            }
        };
        let each = batch.iter().map(|&index| events[index]).zip(rates);
        let each = each.map(|(event, rates)| format!("{} {}", event.name, describe(event, rates)));
        checks.push(Check::new(&name, Status::Pass, Vec::from_iter(each).join("; ")));
        let running = batch.len();
        if let (Some(free), Some(left)) = (free, slots_left)
            && left + running != free
        {
            let detail =
                format!("with {running} running, the free count went from {free} to {left}");
            checks.push(Check::new(&format!("{name} slots"), Status::Warning, detail));
        }
    }
    checks
}

struct Measured {
    /// Each event's rate in two windows in a row.
    rates: Vec<[f64; 2]>,
    slots_left: Option<usize>,
}

/// One read would miss the mistake in AMD's own tools, whose rates decay from the second read on.
fn measure(counters: &mut Guarded, set: &[MetricIndex]) -> Result<Measured, Gap> {
    let began = Instant::now();
    counters.start(set)?;
    let slots_left = counters.free_slots();
    let first = wait_and_read(counters);
    let second = wait_and_read(counters);
    counters.stop();
    let elapsed = began.elapsed();
    let mut rates = Vec::new();
    for (first, second) in first?.into_iter().zip(second?) {
        rates.push([rate(Total::default(), first, elapsed)?, rate(first, second, elapsed)?]);
    }
    Ok(Measured { rates, slots_left })
}

fn wait_and_read(counters: &mut Guarded) -> Result<Vec<Total>, Gap> {
    thread::sleep(READ_PERIOD);
    counters.read()?.into_iter().map(|totals| Ok(totals?.instances[0])).collect()
}

fn rate(before: Total, after: Total, elapsed: Duration) -> Result<f64, Gap> {
    let counted = Duration::from_nanos(after.nanoseconds.saturating_sub(before.nanoseconds));
    if counted < READ_PERIOD.mul_f64(0.9) || counted > elapsed.mul_f64(1.1) {
        let cause =
            format!("it says that it counted for {counted:.1?}, across a pause of {READ_PERIOD:?}");
        return Err(GapKind::Error.because(cause));
    }
    let rate = (after.count - before.count) / counted.as_secs_f64();
    if !(0.0..=MAX_EVENTS_PER_SECOND).contains(&rate) {
        let cause = format!("its total changed by an impossible {rate:.0} a second");
        return Err(GapKind::Error.because(cause));
    }
    Ok(rate)
}

fn describe(event: &LinkEvent, rates: [f64; 2]) -> String {
    let (scale, unit) = if event.counts_beats() {
        (BYTES_PER_BEAT, Unit::BytesPerSecond)
    } else {
        (1, Unit::PerSecond)
    };
    rates.map(|rate| quantity(rate * f64::from(scale), unit)).join(", then ")
}
