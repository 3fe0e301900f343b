use std::time::{Duration, SystemTime};

use super::*;
use crate::devices::demo::Scenario;
use crate::formats::json;
use crate::formats::recording::v1::tests::demo_frames;
use crate::model::{Agent, AgentFrame, AgentId, GapKind, Identity, Metric, Origin, Reading, Unit};

/// A frame in which the CPU has the metric `m`, if a value is given.
fn push(history: &mut History, seconds: u64, value: Option<Result<f64, GapKind>>) {
    let metric = Arc::new(Metric::new("m", Unit::Count, "", "", Origin::Sensor));
    let mut cpu =
        AgentFrame::new(Arc::new(Agent { id: AgentId::Cpu, identity: Identity::default() }));
    cpu.readings.extend(value.map(|value| Reading::new(&metric, value.map_err(Into::into))));
    history.push(Arc::new(Frame::new(
        SystemTime::UNIX_EPOCH,
        Duration::from_secs(seconds),
        "".into(),
        vec![cpu],
    )));
}

#[test]
fn the_ring_is_bounded_and_forgets_a_metric_that_has_left() {
    let mut history = History::new(4);
    (0..100).for_each(|n| push(&mut history, 1, Some(Ok(n.into()))));
    push(&mut history, 1, None);
    let points = history.series(AgentId::Cpu, "m").unwrap().buckets(5, 1);
    let expected = [Ok(97.0), Ok(98.0), Ok(99.0), Err(GapKind::NotScheduled)].map(Some);
    assert_eq!((points[0], &points[1..]), (None, &expected[..]));
    (0..3).for_each(|_| push(&mut history, 1, None));
    assert!(history.series(AgentId::Cpu, "m").is_none());
}

#[test]
fn the_mean_weighs_by_time_and_passes_over_gaps() {
    let mut history = History::new(30);
    for (seconds, value) in [(1, Ok(10.0)), (5, Err(GapKind::Stale)), (3, Ok(50.0))] {
        push(&mut history, seconds, Some(value));
    }
    let series = history.series(AgentId::Cpu, "m").unwrap();
    let summary = series.summary(30).unwrap();
    assert_eq!((summary.mean, summary.max), (40.0, 50.0));
    assert_eq!(series.buckets(2, 2), [Some(Ok(10.0)), Some(Ok(50.0))]);
}

#[test]
fn the_cursor_shows_each_frame_that_is_held_as_it_was() {
    let (frames, mut history) = (demo_frames(Scenario::Faults, 330), History::new(130));
    frames.iter().for_each(|frame| history.push(frame.clone()));
    for age in [0, 1, 29, 30, 129, 500] {
        history.look_back(age);
        let then = &frames[329 - age.min(129)];
        assert_eq!(json::frame(history.shown().unwrap()), json::frame(then));
        let power = history.series(then.agents[0].id(), "power.draw").unwrap().at(0);
        assert_eq!(power, then.agents[0].value("power.draw").map(|watts| Ok(watts as f32)));
    }
    assert!(
        history.frames().map(|frame| frame.time).eq(frames[200..].iter().map(|frame| frame.time))
    );
}

#[test]
fn only_the_processes_that_ended_last_keep_their_series() {
    let mut history = History::new(900);
    for first in (0..1000).step_by(100) {
        history.push(Arc::new(crate::testing::frame_with_processes(first..first + 100)));
    }
    let has_series =
        |pid| history.series(SeriesOwner(crate::testing::gpu(0), Some(pid)), "vram.used").is_some();
    assert_eq!([0, 600, 700, 999].map(has_series), [false, false, true, true]);
}
