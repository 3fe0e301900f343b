use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::devices::demo::Scenario;
use crate::formats::json;
use crate::model::{
    Agent, CodeLine, Dimension, DriverScope, EventKind, Frame, GapKind, Sample, Selection,
    Severity, Stack, Vendor,
};
use crate::testing::Stepper;

pub fn demo_frames(scenario: Scenario, count: usize) -> Vec<Arc<Frame>> {
    let mut stepper = Stepper::demo(scenario, Duration::from_secs(1));
    (0..count).map(|_| Arc::new(stepper.step())).collect()
}

fn encoded(mut encoder: Encoder, frames: &[Arc<Frame>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| encoder.encode(frame, &mut bytes));
    bytes
}

fn decoded(mut bytes: &[u8]) -> Result<Vec<Frame>, Damage> {
    let mut decoder = Decoder::default();
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| decoder.decode(&mut bytes))).collect()
}

#[test]
fn every_scenario_comes_back_as_it_was() {
    for (scenario, count) in
        [(Scenario::Training, 20), (Scenario::Partitions, 4), (Scenario::Faults, 60)]
    {
        let frames = demo_frames(scenario, count);
        let back = decoded(&encoded(Encoder::with_catalogues(), &frames)).unwrap();
        assert_eq!(back.len(), count);
        for (frame, back) in frames.iter().zip(&back) {
            assert_eq!(String::from_utf8(json::frame(back)), String::from_utf8(json::frame(frame)));
            assert!(back.agents[1].offered().eq(frame.agents[1].offered()));
        }
    }
}

#[test]
fn stacks_come_back_when_they_start_stop_and_outgrow_their_table() {
    let mut stepper = Stepper::demo(Scenario::Problems, Duration::from_secs(1));
    let mut frames = Vec::new();
    for second in 0..24 {
        stepper
            .select(Selection { wants_stacks: (2..20).contains(&second), ..Selection::default() });
        let mut frame = stepper.step();
        if let Some(stacks) = frame.stacks.first_mut().filter(|_| second == 15) {
            let deep =
                |first| (first..first + 100).map(|line| CodeLine::new("f", "a.py", line, false));
            let (usual, _) = stacks.samples[0].clone();
            let rare =
                |first| (Sample { stack: Stack::of(deep(first)).unwrap(), ..usual.clone() }, 0.01);
            stacks.samples.extend((0..250).map(rare));
        }
        frames.push(Arc::new(frame));
    }
    assert!(!frames[19].agents[0].findings()[0].blame.places.is_empty());
    let back = decoded(&encoded(Encoder::default(), &frames)).unwrap();
    assert!(back.iter().map(json::frame).eq(frames.iter().map(|frame| json::frame(frame))));
}

fn one_gpu(count: usize) -> Vec<Frame> {
    let cut =
        |frame: Arc<Frame>| Frame { agents: frame.agents[..1].to_vec(), ..Frame::clone(&frame) };
    demo_frames(Scenario::Training, count).into_iter().map(cut).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn any_numbers_come_back_to_the_bit(
        numbers in proptest::collection::vec(prop_oneof![proptest::num::f64::ANY, any::<i64>().prop_map(|n| (n >> (n & 63)) as f64)], 27),
    ) {
        let mut frames = one_gpu(4).split_off(1);
        for (frame, numbers) in frames.iter_mut().zip(numbers.chunks(9)) {
            let busy = &mut frame.agents[0].readings[0];
            busy.value = Ok(numbers[8]);
            busy.instances.iter_mut().zip(numbers).for_each(|(one, &number)| one.value = Ok(number));
        }
        let back = decoded(&encoded(Encoder::default(), &Vec::from_iter(frames.into_iter().map(Arc::new)))).unwrap();
        let bits = back.iter().map(|frame| &frame.agents[0].readings[0]).flat_map(|busy| {
            busy.instances.iter().flat_map(|one| one.value).chain(busy.measured()).map(f64::to_bits)
        });
        prop_assert!(bits.eq(numbers.into_iter().map(f64::to_bits)));
    }

    #[test]
    fn damaged_bytes_are_an_error_or_frames_that_can_be_exported(changes: [(usize, u8); 3]) {
        let mut bytes = encoded(Encoder::default(), &Vec::from_iter(one_gpu(3).into_iter().map(Arc::new)));
        let length = bytes.len();
        changes.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
        for frame in decoded(&bytes).into_iter().flatten() {
            prop_assert!(serde_json::from_slice::<serde_json::Value>(&json::frame(&frame)).is_ok());
        }
    }
}

/// A record with one agent, whose one reading has one instance, as a later version might write it.
fn record_of_a_later_version() -> Vec<u8> {
    let metric = serde_json::json!({
        "name": "m", "unit": "furlongs", "block": "", "description": "", "expression": null,
        "dimensions": [], "more_dimensions": [["core", 4], ["socket", 2]], "fold": "sum",
        "origin": "Sensor", "peak": null, "accumulates": false, "flows": false, "default": true,
        "companion_of": null, "colour": "red",
    });
    let shape = serde_json::json!({
        "agent": {"id": "Cpu", "identity": {"name": "x", "vendor": "intel", "serial": 7}},
        "state": "Active", "notes": [], "passes": 0, "wiring": null, "processes": [],
        "readings": [[0, {"kind": "Jammed", "detail": "a; b", "fix": "b"}, 0, [[[2, 0, 0, 0, 0, 0, 0, 0], "Stale"]]]],
        "more_indices": [
            {"instance": 0, "dimension": "core", "index": 3},
            {"instance": 0, "dimension": "socket", "index": 1},
            {"instance": 9, "dimension": "core", "index": 1},
        ],
        "processes_gap": null, "findings": [{"kind": "hung"}],
    });
    let event = |kind, new_kind| {
        serde_json::json!({
            "time": {"secs_since_epoch": 1, "nanos_since_epoch": 0}, "agent": null, "kind": kind,
            "new_kind": new_kind, "message": "m", "pid": null, "count": 1, "code": 79,
        })
    };
    let events =
        [event("driver", Some("alert")), event("driver", Some("future")), event("future", None)];
    let head =
        serde_json::json!({"host": "h", "simulated": false, "has_gpus": true, "phase": "warm-up"});
    let agents = [(shape, (), (), ())];
    let mut bytes = Vec::new();
    pack(&(1, 1, (), head, [metric], agents, events, serde_bytes::Bytes::new(&[])), &mut bytes);
    bytes
}

#[test]
fn unknown_fields_kinds_and_dimensions_cost_only_themselves() {
    let frame = decoded(&record_of_a_later_version()).unwrap().remove(0);
    let kinds: Vec<_> = frame.events.iter().map(|event| event.kind).collect();
    assert_eq!(kinds, [EventKind::Alert, EventKind::Driver, EventKind::Driver]);
    let reading = &frame.agents[0].readings[0];
    assert_eq!(reading.value, Err(GapKind::Error.because("a").with_fix("b")));
    assert_eq!(reading.metric.dimensions, [(Dimension::Core, 4)]);
    assert_eq!(reading.instances[0].at.to_string(), "xcc=1 core=3");
}

#[test]
fn facts_that_the_first_release_kept_only_as_text_are_recovered() {
    let vendor = |name: &str| {
        let identity = wire::Identity { name: name.into(), ..wire::Identity::default() };
        Agent::from(wire::Agent { id: crate::testing::gpu(0).into(), identity }).identity.vendor
    };
    assert_eq!(
        ["NVIDIA H100", "AMD Instinct MI300X"].map(vendor),
        [Vendor::Nvidia, Vendor::Amd].map(Some)
    );
    for scope in [DriverScope::AllProcesses, DriverScope::DeviceOnly] {
        let event = Event::listening(scope);
        assert_eq!(Event::from(wire::Event { all_processes: None, ..(&event).into() }), event);
    }
}

#[test]
fn a_harmless_event_stays_mere_information() {
    let warning = Event::new(None, EventKind::ThrottleBegin, "at the limit".into());
    let harmless = Event { severity: Severity::Info, ..warning.clone() };
    for event in [warning, harmless] {
        assert_eq!(Event::from(wire::Event::from(&event)), event);
    }
}
