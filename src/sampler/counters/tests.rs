//! The meter, against counters that run on a scripted clock.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::*;
use crate::model::formula::parse;
use crate::model::{GapKind, Metric, Pattern, Reading, Selection, Unit};
use crate::sampler::{Request, Source, TotalsRequest};
use crate::testing::gpu;

/// Counter `Cn` counts 1000 × (n + 1) a second, times `load`.
#[derive(Default)]
struct Hardware {
    now: Duration,
    load: f64,
    running: Vec<(MetricIndex, Total)>,
    starts: usize,
    free_slots: Option<usize>,
    refusal: Option<Gap>,
    pacing: Pacing,
    /// Fails the next read.
    read_failure: Option<Gap>,
    timing_error: Duration,
    restart_period: Option<Duration>,
}

#[derive(Clone)]
struct Scripted(Arc<Mutex<Hardware>>);

impl Scripted {
    fn with<T>(&self, change: impl FnOnce(&mut Hardware) -> T) -> T {
        change(&mut self.0.lock())
    }
}

impl Counters for Scripted {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.with(|hardware| {
            assert!(hardware.running.is_empty(), "started twice");
            assert!(set.len() <= hardware.free_slots.unwrap_or(2), "more counters than slots");
            if let Some(gap) = &hardware.refusal {
                return Err(gap.clone());
            }
            hardware.running = set.iter().map(|&counter| (counter, Total::default())).collect();
            hardware.starts += 1;
            Ok(())
        })
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        if let Some(gap) = self.with(|hardware| hardware.read_failure.take()) {
            return Err(gap);
        }
        Ok(self.with(|h| h.running.iter().map(|&(_, total)| Ok(Totals::single(total))).collect()))
    }

    fn timing_error(&self) -> Duration {
        self.with(|hardware| hardware.timing_error)
    }

    fn restart_period(&self) -> Option<Duration> {
        self.with(|hardware| hardware.restart_period)
    }

    fn stop(&mut self) {
        self.with(|hardware| hardware.running.clear());
    }

    fn free_slots(&mut self) -> Option<usize> {
        self.with(|hardware| hardware.free_slots)
    }

    fn pacing(&self, _: &[MetricIndex]) -> Pacing {
        self.with(|hardware| hardware.pacing)
    }

    fn clock(&mut self, scheduled: Duration) -> Duration {
        self.with(|hardware| {
            let step = scheduled - std::mem::replace(&mut hardware.now, scheduled);
            for (counter, total) in &mut hardware.running {
                let rate = 1000.0 * (*counter + 1) as f64 * hardware.load;
                total.count += rate * step.as_secs_f64();
                total.nanoseconds += step.as_nanos() as u64;
            }
        });
        scheduled
    }
}

struct Rig {
    meter: Meter<Scripted>,
    hardware: Scripted,
    request: Request,
}

impl Rig {
    /// Four counters in two slots, with ticks a second apart. The first tick is done.
    fn new(names: &str, prepare: impl FnOnce(&mut Hardware)) -> Self {
        let mut builder = CounterSetBuilder::new(None);
        for name in ["C0", "C1", "C2", "C3"] {
            let origin = builder.slot_in("pool", 2);
            builder.counter(Metric::new(name, Unit::PerSecond, "", "", origin));
        }
        let formulas =
            [("half", "100 * C0 / C1"), ("third", "100 * C0 / C2"), ("thrice", "100 * C2 / C0")];
        for (name, text) in formulas {
            builder.derive(derived_metric(name, Unit::Percent, "", "", text), parse(text).unwrap());
        }
        let hardware =
            Scripted(Arc::new(Mutex::new(Hardware { load: 1.0, ..Hardware::default() })));
        hardware.with(prepare);
        let meter = Meter::new(gpu(0), Arc::new(builder.build()), hardware.clone());
        let next_tick = Some(Duration::ZERO);
        let request = Request { next_tick, selection: named(names), ..Request::default() };
        let mut rig = Self { meter, hardware, request };
        assert!(rig.tick().iter().all(|reading| reading.value.is_err()));
        rig
    }

    fn turn(&mut self) -> bool {
        let Some(due) = self.meter.next_turn() else { return false };
        self.request.at = due;
        self.meter.adjust(&self.request);
        true
    }

    fn tick(&mut self) -> Vec<Reading> {
        while self.turn() {}
        self.request.at = self.request.next_tick.unwrap();
        self.request.next_tick = Some(self.request.at + Duration::from_secs(1));
        self.meter.sample(&self.request).remove(0).readings
    }

    /// Each reading's value and coverage.
    fn values(&mut self) -> Vec<Result<(f64, f64), GapKind>> {
        let brief =
            |r: Reading| r.value.map(|v| (v.round(), r.coverage.unwrap())).map_err(|g| g.kind);
        self.tick().into_iter().map(brief).collect()
    }
}

fn named(names: &str) -> Arc<Selection> {
    Arc::new(Selection::new(false, Some(names.split(',').map(Pattern::new).collect())))
}

#[test]
fn a_lone_pass_is_never_restarted_and_its_rate_does_not_decay() {
    let mut rig = Rig::new("C0,C1", |_| ());
    for _ in 0..5 {
        assert_eq!(rig.values(), [Ok((1000.0, 1.0)), Ok((2000.0, 1.0))]);
    }
    assert_eq!(rig.hardware.with(|hardware| hardware.starts), 1);
}

#[test]
fn rotated_counters_keep_their_rate_and_report_coverage() {
    let mut rig = Rig::new("C*", |_| ());
    for _ in 0..3 {
        assert_eq!(rig.values(), [1000.0, 2000.0, 3000.0, 4000.0].map(|rate| Ok((rate, 0.5))));
    }
}

#[test]
fn a_ratio_is_taken_within_its_own_pass() {
    let mut rig = Rig::new("C0,half,third", |_| ());
    rig.turn();
    rig.hardware.with(|hardware| hardware.load = 9.0);
    assert_eq!(rig.values(), [Ok((5000.0, 1.0)), Ok((50.0, 0.5)), Ok((33.0, 0.5))]);
}

#[test]
fn an_impossible_or_empty_ratio_is_a_gap() {
    assert_eq!(Rig::new("thrice", |_| ()).values(), [Err(GapKind::Error)]);
    assert_eq!(Rig::new("half", |h| h.load = 0.0).values(), [Err(GapKind::NotScheduled)]);
}

#[test]
fn a_falling_total_costs_one_window() {
    let mut rig = Rig::new("C0", |_| ());
    rig.tick();
    rig.tick();
    rig.hardware.with(|hardware| hardware.running[0].1.count = 0.0);
    assert_eq!(rig.values(), [Err(GapKind::Reset)]);
    assert_eq!(rig.values(), [Ok((1000.0, 1.0))]);
}

#[test]
fn a_counter_picked_between_ticks_has_a_value_at_the_next() {
    let mut rig = Rig::new("C0", |_| ());
    rig.request.at = Duration::from_millis(600);
    rig.request.selection = named("C1,C2,C3");
    rig.meter.adjust(&rig.request);
    assert_eq!(rig.values(), [Ok((2000.0, 0.2)), Ok((3000.0, 0.2)), Ok((4000.0, 0.2))]);
}

#[test]
fn slots_held_by_others_are_respected_and_taken_when_freed() {
    let mut rig = Rig::new("C0,C1", |hardware| hardware.free_slots = Some(0));
    rig.hardware.with(|hardware| hardware.free_slots = Some(1));
    assert_eq!(rig.values(), [Err(GapKind::NotScheduled); 2]);
    assert_eq!(rig.values(), [Ok((1000.0, 0.5)), Ok((2000.0, 0.5))]);
}

#[test]
fn a_refused_start_is_retried_at_each_tick() {
    let mut rig = Rig::new("C0", |hardware| hardware.refusal = Some(GapKind::Denied.into()));
    assert_eq!(rig.values(), [Err(GapKind::Denied)]);
    rig.hardware.with(|hardware| hardware.refusal = None);
    assert_eq!(rig.values(), [Err(GapKind::Denied)]);
    assert_eq!(rig.values(), [Ok((1000.0, 1.0))]);
}

#[test]
fn slow_pacing_spans_ticks_and_shows_no_old_value() {
    let mut rig = Rig::new("C0,C1,C2", |h| h.pacing.min_turn = Duration::from_secs(3));
    let counted: Vec<_> = (0..6).map(|_| rig.values()[0].is_ok()).collect();
    assert_eq!(counted, [false, false, false, true, true, true]);
}

#[test]
fn short_pacing_restarts_a_lone_pass_and_adds_up_its_windows() {
    let mut rig = Rig::new("C0", |h| h.pacing.max_turn = Some(Duration::from_millis(40)));
    assert_eq!(rig.values(), [Ok((1000.0, 1.0))]);
    assert_eq!(rig.hardware.with(|hardware| hardware.starts), 26);
}

#[test]
fn a_saturated_or_badly_timed_turn_costs_only_its_coverage() {
    let mut rig = Rig::new("C0", |h| h.pacing.max_turn = Some(Duration::from_millis(250)));
    rig.hardware.with(|hardware| hardware.read_failure = Some(GapKind::Saturated.into()));
    assert_eq!(rig.values(), [Ok((1000.0, 0.75))]);

    rig.hardware.with(|h| (h.load, h.timing_error) = (9.0, Duration::from_millis(30)));
    rig.turn();
    rig.hardware.with(|h| (h.load, h.timing_error) = (1.0, Duration::from_millis(20)));
    assert_eq!(rig.values(), [Ok((1000.0, 0.75))]);

    rig.hardware.with(|hardware| hardware.timing_error = Duration::from_millis(30));
    assert_eq!(rig.values(), [Err(GapKind::Stale)]);
}

#[test]
fn an_unbroken_total_is_exact_however_it_was_timed() {
    let mut rig = Rig::new("C0", |hardware| {
        hardware.timing_error = Duration::from_secs(1);
        hardware.restart_period = Some(Duration::from_secs(1));
    });
    rig.request.totals = Some(TotalsRequest { reports: true, ..TotalsRequest::default() });
    rig.tick();
    rig.request.at = rig.request.next_tick.take().unwrap();
    let total = rig.meter.sample(&rig.request).remove(0).readings.remove(0);
    assert_eq!((total.value, total.coverage), (Ok(2000.0), Some(1.0)));
}

#[test]
fn a_lone_pass_on_shared_registers_is_restarted_now_and_then() {
    let mut rig = Rig::new("C0", |h| h.restart_period = Some(Duration::from_secs(3)));
    for _ in 0..7 {
        assert_eq!(rig.values(), [Ok((1000.0, 1.0))]);
    }
    assert_eq!(rig.hardware.with(|hardware| hardware.starts), 3);
}

#[test]
fn a_crash_on_shared_registers_spoils_the_turn_before_it_too() {
    let mut rig = Rig::new("C*", |h| h.restart_period = Some(Duration::MAX / 2));
    rig.turn();
    rig.hardware.with(|hardware| hardware.read_failure = Some(GapKind::Error.into()));
    assert_eq!(rig.values(), [Err(GapKind::Error); 4]);
    assert!(rig.values().iter().all(Result::is_ok));
}

#[test]
fn dropping_the_meter_stops_the_counters() {
    let Rig { meter, hardware, .. } = Rig::new("C0", |_| ());
    assert_eq!(hardware.with(|hardware| hardware.running.len()), 1);
    drop(meter);
    assert_eq!(hardware.with(|hardware| hardware.running.len()), 0);
}

#[test]
fn a_guard_ends_the_pass_and_keeps_the_next_from_starting() {
    let hardware = Scripted(Arc::default());
    let mut checks = [Ok(())].into_iter();
    let check = move || checks.next().unwrap_or(Err(GapKind::Asleep.into()));
    let mut guarded = Guarded::new(hardware.clone(), check);
    assert_eq!(guarded.start(&[0]), Ok(()));
    assert_eq!(guarded.read(), Err(GapKind::Asleep.into()));
    guarded.stop();
    assert_eq!(guarded.start(&[0]), Err(GapKind::Asleep.into()));
    assert!(hardware.with(|hardware| hardware.starts == 1 && hardware.running.is_empty()));
}
