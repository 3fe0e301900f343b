use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::analysis::Analyzer;
use crate::model::{Agent, AgentFrame, Frame, GapKind, Identity, Metric, Origin, Reading, Unit};
use crate::testing::gpu;

/// `metrics` reads like `gpu.busy=100 power.draw=180/750 cu.busy=blind mem.busy=gap`.
fn agent(index: u32, metrics: &str) -> AgentFrame {
    let reading = |word: &str| {
        let (name, figures) = word.split_once('=').unwrap();
        let (value, limit) =
            figures.split_once('/').map_or((figures, None), |(v, l)| (v, l.parse().ok()));
        let gap = if value == "blind" { GapKind::NotVisible } else { GapKind::Stale };
        let unit = if limit.is_some() { Unit::Count } else { Unit::Percent };
        let metric = Arc::new(Metric::new(name, unit, "", "", Origin::Sensor));
        Reading { limit, ..Reading::new(&metric, value.parse().map_err(|_| gap.into())) }
    };
    let agent = Arc::new(Agent { id: gpu(index), identity: Identity::default() });
    AgentFrame {
        readings: metrics.split_whitespace().map(reading).collect(),
        ..AgentFrame::new(agent)
    }
}

fn analyzed(analyzer: &mut Analyzer, millis: u64, gpus: &[&str]) -> Frame {
    let agents = gpus.iter().zip(0..).map(|(metrics, index)| agent(index, metrics)).collect();
    let mut frame =
        Frame::new(SystemTime::UNIX_EPOCH, Duration::from_millis(millis), "".into(), agents);
    analyzer.analyze(&mut frame);
    frame
}

fn kind(analyzer: &mut Analyzer, millis: u64, metrics: &str) -> &'static str {
    analyzed(analyzer, millis, &[metrics]).agents[0]
        .verdict
        .as_ref()
        .map_or("none", |verdict| verdict.kind.name())
}

#[test]
fn each_rule_and_what_it_needs() {
    let cases = [
        ("gpu.busy=2", "idle"),
        ("gpu.busy=100 mem.busy=30 power.draw=700/750", "none"),
        ("gpu.busy=100 mem.total=4/5 mem.busy=10 matrix.busy=55", "memory_bound"),
        ("gpu.busy=100 mem.read=7/10", "memory_bound"),
        ("gpu.busy=100 mem.read=1/10 vector.busy=3", "none"),
        (
            "gpu.busy=100 matrix.busy=70 mem.busy=62 throttled.power=1 clock.gfx=15/20",
            "compute_bound",
        ),
        ("gpu.busy=100 matrix.busy=70 throttled.power=1 clock.gfx=8/20", "throttled"),
        ("gpu.busy=100 matrix.busy=70 throttle.thermal=45", "throttled"),
        ("gpu.busy=100 matrix.busy=1 mem.busy=9 xgmi.tx=300/448", "link_bound"),
        ("gpu.busy=100 cu.busy=1", "underused"),
        ("gpu.busy=100 mem.busy=0 power.draw=181/750", "underused"),
        ("gpu.busy=100 mem.busy=gap power.draw=181/750", "none"),
        ("gpu.busy=100 matrix.busy=30 vector.busy=5 mem.busy=35", "mixed"),
        ("gpu.busy=100 matrix.busy=0 mem.busy=10", "none"),
        ("gpu.busy=gap mem.busy=90", "none"),
        ("gpu.busy=100 mem.busy=0 power.draw=181/750 cu.busy=blind", "underused"),
        ("gpu.busy=100 mem.busy=0 power.draw=600/750 cu.busy=blind", "none"),
        ("gpu.busy=100 matrix.busy=80 mem.busy=20 l2.hit=blind", "compute_bound"),
    ];
    for (metrics, expected) in cases {
        assert_eq!(kind(&mut Analyzer::default(), 1000, metrics), expected, "{metrics}");
    }
}

#[test]
fn a_verdict_outlasts_noise_and_one_odd_frame_but_not_its_evidence() {
    let mut analyzer = Analyzer::default();
    let memory = ["61", "57", "62", "20", "61", "20", "20", "61", "gap"];
    let kinds = memory.map(|memory| {
        kind(
            &mut analyzer,
            1000,
            &format!("gpu.busy=100 matrix.busy=30 vector.busy=5 mem.busy={memory}"),
        )
    });
    assert_eq!(kinds[..6], ["memory_bound"; 6]);
    assert_eq!(kinds[6..], ["mixed", "memory_bound", "none"]);
}

#[test]
fn a_held_verdict_keeps_the_evidence_of_a_frame_that_called_for_it() {
    for (millis, held_frames) in [(1000, 1), (100, 9)] {
        let mut analyzer = Analyzer::default();
        analyzed(&mut analyzer, millis, &["gpu.busy=100 matrix.busy=1 mem.busy=9 xgmi.tx=300/400"]);
        for _ in 0..held_frames {
            let frame = analyzed(
                &mut analyzer,
                millis,
                &["gpu.busy=100 matrix.busy=70 mem.busy=9 xgmi.tx=0/400"],
            );
            let evidence = &frame.agents[0].verdict.as_ref().unwrap().evidence;
            assert_eq!(evidence, "links at 75% of capacity, matrix units 1% busy");
        }
    }
}

#[test]
fn at_a_short_interval_a_change_must_last_a_second() {
    let mut analyzer = Analyzer::default();
    kind(&mut analyzer, 100, "gpu.busy=0");
    let kinds = [(); 10].map(|()| kind(&mut analyzer, 100, "gpu.busy=100 mem.busy=90"));
    assert_eq!(kinds[8..], ["idle", "memory_bound"]);
}

#[test]
fn the_one_that_differs_is_marked_with_its_metric() {
    let (spinning, working) = (
        "gpu.busy=100 mem.busy=0 power.draw=180/750",
        "gpu.busy=100 mem.busy=4 power.draw=700/750",
    );
    let outliers = |gpus: &[&str]| {
        let frame = analyzed(&mut Analyzer::default(), 1000, gpus);
        frame
            .agents
            .iter()
            .map(|agent| agent.outlier.as_ref().map(|odd| (odd.metric.clone(), odd.typical)))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        outliers(&[spinning, working, spinning]),
        [None, Some(("power.draw".into(), 180.0)), None]
    );
    assert_eq!(outliers(&[spinning, working]), [const { None }; 2]);
    assert_eq!(outliers(&[spinning, working, spinning, working]), [const { None }; 4]);
}

/// Each line is a frame that an H100 gave under a load, with the verdict that the load calls for.
#[test]
fn frames_recorded_on_an_h100_get_their_verdicts() {
    let recorded = include_str!("../../../tests/h100/recorded.jsonl");
    assert!(recorded.lines().count() >= 18);
    for line in recorded.lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let word = |(name, reading): (&String, &Value)| {
            format!("{name}={}/{}", reading["value"], reading["limit"])
        };
        let metrics: Vec<_> = record["metrics"].as_object().unwrap().iter().map(word).collect();
        assert_eq!(
            kind(&mut Analyzer::default(), 1000, &metrics.join(" ")),
            record["expected"],
            "{line}"
        );
    }
}
