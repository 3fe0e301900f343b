use std::sync::Arc;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::*;
use crate::model::formula::Defines;
use crate::model::{
    Agent, AgentFrame, Catalogue, GapKind, Identity, Process, ProcessInfo, Reading, Severity,
    State, portable,
};
use crate::testing::gpu;

/// Each event of one GPU, as its second and its message. `fill` makes the frame of each second.
fn timeline(
    alerts: &[&str],
    seconds: usize,
    fill: impl Fn(usize, &mut AgentFrame),
) -> Vec<(usize, String)> {
    let mut parsed = Alerts::default();
    for text in alerts {
        parsed.add(text, AlertSource::Flag, &Defines::default()).unwrap();
    }
    let mut analyzer = Analyzer::new(Thresholds::default(), parsed);
    let events = (0..seconds).flat_map(|second| {
        let mut agent =
            AgentFrame::new(Arc::new(Agent { id: gpu(0), identity: Identity::default() }));
        fill(second, &mut agent);
        let mut frame =
            Frame::new(SystemTime::now(), Duration::from_secs(1), "".into(), vec![agent]);
        analyzer.analyze(&mut frame);
        frame.events.into_iter().map(move |event| (second, event.message))
    });
    events.collect()
}

/// A negative value stands for a gap.
fn of_sensor(alerts: &[&str], name: &str, values: &[f64]) -> Vec<(usize, String)> {
    let catalogue = Catalogue::of_sensors(portable::find(name).cloned());
    timeline(alerts, values.len(), |second, agent| {
        let value = Some(values[second]).filter(|&value| value >= 0.0).ok_or(GapKind::Stale.into());
        agent.readings.push(Reading::new(&catalogue.metrics[0], value));
        agent.catalogues.push(catalogue.clone());
    })
}

fn expected<const N: usize>(events: [(usize, &str); N]) -> [(usize, String); N] {
    events.map(|(second, message)| (second, message.into()))
}

#[test]
fn an_alert_must_hold_without_a_break_and_a_gap_does_not_end_it() {
    let values = [99.0, 99.0, 90.0, 99.0, -1.0, 99.0, 99.0, 97.0, -1.0, 99.0, 80.0];
    assert_eq!(
        of_sensor(
            &["temp.junction  >  95 FOR 2s", "gpu1: temp.junction > 0"],
            "temp.junction",
            &values
        ),
        expected([
            (7, "temp.junction > 95 FOR 2s: now 97°C"),
            (10, "no longer temp.junction > 95 FOR 2s: now 80°C")
        ])
    );
}

#[test]
fn the_power_limit_is_a_warning_only_once_it_slows_the_job() {
    let reading = |name, value, limit| Reading {
        limit,
        ..Reading::new(&Arc::new(portable::metric(name)), Ok(value))
    };
    let mut analyzer = Analyzer::default();
    let mut events = Vec::new();
    for clock in [1700.0, 1700.0, 600.0, 600.0, 600.0, 1700.0, 1700.0] {
        let mut agent =
            AgentFrame::new(Arc::new(Agent { id: gpu(0), identity: Identity::default() }));
        agent.readings = vec![
            reading(portable::GPU_BUSY, 100.0, None),
            reading(portable::MATRIX_BUSY, 90.0, None),
            reading(portable::THROTTLED_POWER, 1.0, None),
            reading(portable::CLOCK_GFX, clock, Some(2000.0)),
        ];
        let mut frame =
            Frame::new(SystemTime::now(), Duration::from_secs(1), "".into(), vec![agent]);
        analyzer.analyze(&mut frame);
        events.extend(frame.events.into_iter().map(|event| (event.severity, event.message)));
    }
    let expected = [
        (Severity::Info, "running at its power limit".into()),
        (Severity::Warning, "throttled by its power limit".into()),
    ];
    assert_eq!(events, expected);
}

#[test]
fn throttling_that_flickers_is_one_episode() {
    let values = [&[0.0, 30.0, 0.0, 0.0, 80.0, 10.0][..], &[0.0; 12]].concat();
    assert_eq!(
        of_sensor(&[], "throttle.thermal", &values),
        expected([(1, "throttled by heat"), (15, "throttling by heat ended 10s ago, after 5s")])
    );
}

#[test]
fn only_a_rise_in_errors_is_an_event() {
    assert_eq!(
        of_sensor(&[], "ecc.corrected", &[3.0, -1.0, 3.0, -1.0, 5.0, 0.0]),
        expected([(4, "corrected ECC: 2 errors more, 5 in all")])
    );
}

#[test]
fn sleep_is_no_event_and_a_hang_is() {
    use State::*;
    let states = [Active, Asleep, Active, Unresponsive, Unresponsive, Active];
    assert_eq!(
        timeline(&[], states.len(), |second, agent| agent.state = states[second]),
        expected([(3, "its sensors do not answer"), (5, "its sensors answer again")])
    );
}

#[test]
fn a_list_that_failed_starts_and_ends_no_process() {
    let lists: [Option<&[u32]>; 5] = [None, Some(&[1]), None, Some(&[1, 2]), Some(&[2])];
    let events = timeline(&[], lists.len(), |second, agent| {
        let process =
            |&pid| Process { info: Arc::new(ProcessInfo::unknown(pid)), readings: Vec::new() };
        agent.processes.list.extend(lists[second].into_iter().flatten().map(process));
        agent.processes.gap = lists[second].is_none().then(|| GapKind::Stale.into());
    });
    assert_eq!(events, expected([(3, "pid 2 began to use the GPU"), (4, "pid 1 left the GPU")]));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_is_an_alert_or_an_error(text in "(a|1|>|=|:| |for|10s|é|\\(){0,8}") {
        let parsed = Alerts::default().add(&text, AlertSource::Flag, &Defines::default());
        prop_assert!(parsed.is_err() || text.contains(['>', '=']));
    }
}
