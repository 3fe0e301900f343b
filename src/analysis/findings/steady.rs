//! Finds the steady phase: the job without its start-up and its shutdown.

use std::ops::Range;

use super::observation::{Observation, Signal};
use super::span::{Span, quantile};

/// In percent busy. Below it a GPU does nothing.
pub const MIN_WORK: f64 = 1.0;
/// Of the job's usual load. Below it the job has stopped, though it may still copy a checkpoint.
const STOPPED_SHARE: f64 = 0.1;
/// A first or last burst is not the job if it has less than this share of a usual burst's work.
const MIN_BURST_SHARE: f64 = 0.4;
/// A job that holds less than this share of its later memory is still starting.
const MIN_MEMORY_SHARE: f64 = 0.9;
/// The load at an edge is judged over this long, so that it spans several steps.
const EDGE_SECONDS: f64 = 1.0;

/// Ranges are of the observations that it was found in.
pub struct Steady {
    pub range: Range<usize>,
    /// The times within it in which the job had stopped for long.
    pub gaps: Vec<Range<usize>>,
}

impl Steady {
    /// `None` if the GPU did no work. A gap lasts at least `min_gap` seconds.
    pub fn find(span: Span, min_gap: f64) -> Option<Self> {
        let loads = span.0.iter().map(Observation::busy).filter(|&busy| busy >= MIN_WORK);
        let stopped = (STOPPED_SHARE * quantile(loads, 0.75)?).max(MIN_WORK);
        let bursts = bursts(span, stopped, min_gap);
        let mut bursts = without_start_and_end(span, &bursts).to_vec();

        let (first, last) = (bursts.first()?.clone(), bursts.last()?.clone());
        let half_load = |burst: &Range<usize>| span.part(burst.clone()).busy() / 2.0;
        let start = first.start + ramp(span.0[first.clone()].iter(), half_load(&first));
        let end = last.end - ramp(span.0[last.clone()].iter().rev(), half_load(&last));
        bursts.first_mut()?.start = start;
        let gaps = bursts.windows(2).map(|pair| pair[0].end..pair[1].start).collect();
        (start < end).then_some(Self { range: start..end, gaps })
    }

    /// From one gap to another if there are two, so that gaps and work get their true shares.
    pub fn whole_cycles(&self) -> Range<usize> {
        match &self.gaps[..] {
            [first, .., last] => first.start..last.start,
            _ => self.range.clone(),
        }
    }
}

/// The stretches of work between long gaps.
fn bursts(span: Span, stopped: f64, min_gap: f64) -> Vec<Range<usize>> {
    let mut bursts: Vec<Range<usize>> = Vec::new();
    let mut idle_seconds = 0.0;
    for (index, observation) in span.0.iter().enumerate() {
        if observation.busy() < stopped {
            idle_seconds += observation.seconds;
            continue;
        }
        match bursts.last_mut().filter(|_| idle_seconds < min_gap) {
            Some(burst) => burst.end = index + 1,
            None => bursts.push(index..index + 1),
        }
        idle_seconds = 0.0;
    }
    bursts
}

fn without_start_and_end<'b>(span: Span, mut bursts: &'b [Range<usize>]) -> &'b [Range<usize>] {
    let of = |burst: &Range<usize>| span.part(burst.clone());
    // The burst in which half of all the work has been done, counted from the smallest.
    let mut works: Vec<_> = bursts.iter().map(|burst| of(burst).work()).collect();
    works.sort_by(f64::total_cmp);
    let mut left = works.iter().sum::<f64>() / 2.0;
    let usual = works.into_iter().find(|work| {
        left -= work;
        left <= 0.0
    });
    let largest = bursts.iter().map(of).max_by(|a, b| a.work().total_cmp(&b.work()));
    let load = largest.map(Span::busy);
    let is_slight = |burst: &Range<usize>| {
        // One that the watch has cut short shows only its load.
        if burst.start == 0 || burst.end == span.0.len() {
            return Some(of(burst).busy() / 0.6) < load;
        }
        Some(of(burst).work() / MIN_BURST_SHARE) < usual
    };
    let is_starting = |burst: &Range<usize>| {
        let memory = of(burst).last(Signal::Vram).map(|it| it / MIN_MEMORY_SHARE);
        is_slight(burst) || memory < largest.and_then(|it| it.first(Signal::Vram))
    };
    while let [first, _, ..] = bursts
        && is_starting(first)
    {
        bursts = &bursts[1..];
    }
    while let [rest @ .., last] = bursts
        && !rest.is_empty()
        && is_slight(last)
    {
        bursts = rest;
    }
    bursts
}

/// How many observations come before the first from which the load is at least `load`.
fn ramp<'a>(mut observations: impl Iterator<Item = &'a Observation> + Clone, load: f64) -> usize {
    let mut count = 0;
    loop {
        let (mut work, mut seconds) = (0.0, 0.0);
        for observation in observations.clone() {
            work += observation.busy() * observation.seconds;
            seconds += observation.seconds;
            if seconds >= EDGE_SECONDS {
                break;
            }
        }
        match observations.next() {
            Some(first) if first.busy() >= load && work >= load * seconds => return count,
            Some(_) => count += 1,
            None => return 0,
        }
    }
}
