//! Reports on frames that are made here.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::*;
use crate::analysis::{Resampler, Thresholds};
use crate::model::portable::{self, *};
use crate::model::report::{Comparison, Figure, Part, PhaseKind, Report};
use crate::model::{
    Agent, AgentFrame, Event, EventDetail, EventKind, FindingKind, Frame, GapKind, Identity,
    Reading, from_epoch_nanos,
};
use crate::testing::gpu;

const TICK: Duration = Duration::from_millis(100);

fn time(seconds: f64) -> SystemTime {
    from_epoch_nanos(1_000_000_000_000 + (seconds * 1e9) as u64)
}

/// A command of this length on one GPU. Its power is four times `busy`, and NaN is a gap.
fn run(seconds: u32, mut busy: impl FnMut(f64) -> f64) -> Vec<Frame> {
    let metrics = [GPU_BUSY, POWER_DRAW, MEM_BUSY].map(|name| Arc::new(portable::metric(name)));
    let agent = Arc::new(Agent { id: gpu(0), identity: Identity::default() });
    let frame = |tick| {
        let busy = busy(f64::from(tick) / 10.0);
        let value = |factor| {
            Some(factor * busy).filter(|it: &f64| it.is_finite()).ok_or(GapKind::Stale.into())
        };
        let readings =
            metrics.iter().zip([1.0, 4.0, 0.5]).map(|(it, factor)| Reading::new(it, value(factor)));
        let agent = AgentFrame { readings: readings.collect(), ..AgentFrame::new(agent.clone()) };
        Frame::new(time(0.0) + TICK * (tick + 1), TICK, "node".into(), vec![agent])
    };
    let mut frames = Vec::from_iter((0..10 * seconds).map(frame));
    add_event(&mut frames, 0.0, EventKind::CommandStart, "job");
    add_event(&mut frames, seconds.into(), EventKind::CommandEnd, "");
    frames
}

fn add_event(frames: &mut [Frame], at: f64, kind: EventKind, message: &str) {
    let detail = (kind == EventKind::CommandEnd).then_some(EventDetail::ExitStatus(0));
    let frame = frames.iter_mut().find(|frame| frame.time >= time(at)).unwrap();
    frame.events.push(Event { time: time(at), detail, ..Event::new(None, kind, message.into()) });
}

fn judged(part: &Part, frames: Vec<Frame>) -> JudgedHost {
    let mut digest = RunDigest::new(part.clone(), Thresholds::default());
    frames.into_iter().for_each(|frame| digest.push(frame));
    digest.into_report().unwrap()
}

fn report_of(part: Part, frames: Vec<Frame>) -> Report {
    let host = judged(&part, frames);
    of_job(part, vec![host], &Default::default())
}

fn compared(base: Vec<Frame>, new: Vec<Frame>) -> Comparison {
    compare(&report_of(Part::Whole, base), &report_of(Part::Whole, new))
}

fn rounded(value: Option<f64>) -> f64 {
    (value.unwrap() * 10.0).round() / 10.0
}

#[test]
fn the_whole_the_steady_phase_and_a_marked_one_each_have_their_own_totals() {
    let mut frames = run(40, |at| if (10.0..38.0).contains(&at) { 100.0 } else { 0.0 });
    for (at, name) in [(5.0, "warm"), (15.0, "train"), (20.0, "Warm"), (25.0, "train")] {
        add_event(&mut frames, at, EventKind::Mark, name);
    }
    let totals = |part| {
        let report = report_of(part, frames.clone());
        [Some(report.seconds()), report.energy(), report.wasted_gpu_seconds()].map(rounded)
    };
    assert_eq!(totals(Part::Whole), [40.0, 11_200.0, 12.0]);
    assert_eq!(totals(Part::Steady), [28.0, 11_200.0, 0.0]);
    assert_eq!(totals(Part::Phase("WARM".into())), [15.0, 4000.0, 5.0]);

    let phases = report_of(Part::Whole, frames).hosts.remove(0).phases;
    let phases = phases.iter().map(|it| format!("{} {}×{:.0}", it.name, it.count, it.seconds));
    assert_eq!(
        Vec::from_iter(phases),
        ["start-up 1×10", "steady 1×28", "shutdown 1×2", "warm 2×15", "train 2×20"]
    );
}

#[test]
fn a_long_run_keeps_its_peak_its_gap_and_its_stalls_in_few_points() {
    let busy = |at: f64| match at {
        700.0 => 99.0,
        1000.0..1100.0 => f64::NAN,
        _ if at % 100.0 >= 80.0 => 0.0,
        _ => 90.0,
    };
    let host = report_of(Part::Whole, run(2000, busy)).hosts.remove(0);
    let points = &host.gpus[0].series(GPU_BUSY).unwrap().points;
    assert!(points.len() <= 1024 && points.iter().any(Option::is_none));
    assert_eq!(points.iter().flatten().map(|point| point.max).fold(0.0, f32::max), 99.0);
    assert_eq!(host.phase(PhaseKind::Stalls).unwrap().count, 18);
}

#[test]
fn a_hole_and_a_step_of_the_clock_add_no_time() {
    let mut frames = run(30, |_| 100.0);
    frames.iter_mut().for_each(|frame| frame.events.clear());
    frames[100..].iter_mut().for_each(|frame| frame.time += Duration::from_secs(300));
    frames[200..].iter_mut().for_each(|frame| frame.time -= Duration::from_secs(900));
    let host = report_of(Part::Whole, frames).hosts.remove(0);
    assert_eq!(rounded(Some(host.seconds())), 30.0);
    assert!(host.notes[0].contains("for 5m in between") && host.notes[1].contains("stepped back"));
}

/// Noise that keeps 98% of itself from one frame to the next.
fn wandering(seed: u64) -> impl FnMut(f64) -> f64 {
    let (mut state, mut offset) = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), 0.0);
    move |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        offset = 0.98 * offset + 3.0 * ((state >> 40) as f64 / f64::from(1 << 24) - 0.5);
        88.0 + offset
    }
}

#[test]
fn correlated_noise_is_no_change() {
    let has_changed = |seed: &u64| {
        compared(run(30, wandering(*seed)), run(30, wandering(seed + 100))).has_changed()
    };
    assert!((0..60).filter(has_changed).count() <= 3);
}

#[test]
fn a_faster_steady_phase_is_real_and_a_faster_start_is_not() {
    let job = |start: u32, steady: u32, busy| {
        run(start + steady, move |at| if at < start.into() { 0.0 } else { busy })
    };
    let fixed = compared(job(4, 60, 50.0), job(9, 30, 100.0));
    let steady = fixed.of(Figure::SteadyTime).unwrap();
    assert!(steady.is_real() && rounded(steady.percent()) == -50.0, "{steady:?}");
    assert!(fixed.of(Figure::Duration).unwrap().is_real());
    assert!(!compared(job(20, 30, 100.0), job(4, 30, 100.0)).has_changed());
}

#[test]
fn a_busier_gpu_is_no_speed_up_and_neither_is_a_crash() {
    let busier = compared(run(30, |_| 90.0), run(30, |_| 100.0));
    assert!(busier.has_changed() && busier.of_speed().is_none());
    let mut crashed = run(10, |_| 100.0);
    crashed[99].events[0].detail = Some(EventDetail::ExitStatus(1));
    assert!(compared(run(30, |_| 100.0), crashed).of_speed().is_none());
}

#[test]
fn a_straggler_is_found_across_hosts_and_makes_its_host_the_slowest() {
    let host = |name: &str, busy, memory| {
        let mut frames = run(20, |_| busy);
        for frame in &mut frames {
            frame.host = name.into();
            frame.agents[0].readings[2].value = Ok(memory);
        }
        judged(&Part::Whole, frames)
    };
    let hosts = vec![host("a", 100.0, 30.0), host("b", 60.0, 30.0), host("c", 100.0, 30.0)];
    let report = of_job(Part::Whole, hosts, &Default::default());
    let first = &report.findings()[0];
    assert_eq!((first.worst.kind, &*report.main_host().totals.host), (FindingKind::Straggler, "b"));
    assert_eq!([first.lost_gpu_seconds, report.wasted_gpu_seconds()].map(rounded), [24.0, 24.0]);
}

#[test]
fn resampling_gives_means_and_says_how_much_of_the_time_they_cover() {
    let mut resampler = Resampler::new(Duration::from_secs(2), Thresholds::default());
    let frames = run(5, |at| if (3.0..4.0).contains(&at) { f64::NAN } else { 10.0 * at.floor() });
    let mut joined = Vec::from_iter(frames.into_iter().flat_map(|frame| resampler.push(frame)));
    joined.extend(resampler.finish());
    let summary = |frame: &Frame| {
        let busy = &frame.agents[0].readings[0];
        (frame.window.as_secs(), rounded(busy.measured()), busy.coverage, frame.events.len())
    };
    let expected = [(2, 5.0, None, 1), (2, 20.0, Some(0.5), 0), (1, 40.0, None, 1)];
    assert_eq!(Vec::from_iter(joined.iter().map(summary)), expected);
}

#[test]
fn a_slower_start_is_stated_though_it_is_not_real() {
    let job = |start: u32| run(start + 30, move |at| if at < start.into() { 0.0 } else { 100.0 });
    assert_eq!(rounded(compared(job(4), job(20)).unproven_seconds), 16.0);
    assert_eq!(compared(job(4), job(4)).unproven_seconds, None);
}

#[test]
fn time_that_was_not_read_has_no_energy_and_is_not_wasted() {
    let gone = run(40, |at| if at < 10.0 { 50.0 } else { f64::NAN });
    let mut damaged = run(40, |_| 50.0);
    damaged.drain(100..350);
    for (frames, wasted) in [(gone, 5.0), (damaged, 7.5)] {
        let report = report_of(Part::Whole, frames);
        assert_eq!((report.energy(), rounded(report.wasted_gpu_seconds())), (None, wasted));
        assert!(report.hosts[0].notes.iter().any(|note| note.contains("only part of the time")));
    }
}

#[test]
fn a_later_command_does_not_hide_a_failed_one() {
    let mut frames = run(10, |_| 100.0);
    add_event(&mut frames, 4.0, EventKind::CommandEnd, "");
    frames[39].events[0].detail = Some(EventDetail::ExitStatus(4));
    add_event(&mut frames, 5.0, EventKind::CommandStart, "again");
    assert_eq!(report_of(Part::Whole, frames).exit_status(), Some(4));
}
