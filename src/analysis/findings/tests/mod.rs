//! Findings on frames that are made here, with only the sensors that a Radeon or an Instinct has.

mod stacks;

use std::time::SystemTime;

use super::*;
use crate::devices::demo::Scenario;
use crate::model::FindingKind::{self, *};
use crate::model::portable::{self, *};
use crate::model::{
    Agent, AgentFrame, Diagnosis, EventKind, Identity, Process, ProcessInfo, Reading, USAGES,
};
use crate::testing::{Stepper, gpu};

const GIB: f64 = (1_u64 << 30) as f64;
const TICK: Duration = Duration::from_millis(100);

type Values = Vec<(&'static str, f64)>;

/// A healthy job on one GPU, but for `changes`. Names that begin with `job.` are its process's.
/// Every limit is 100.
fn agent(index: u32, changes: &Values) -> AgentFrame {
    let mut values = BTreeMap::from([
        (GPU_BUSY, 99.0),
        (MEM_BUSY, 55.0),
        (POWER_DRAW, 90.0),
        (CLOCK_GFX, 95.0),
        (VRAM_USED, 10.0 * GIB),
        (VRAM_TOTAL, 16.0 * GIB),
        ("job.cpu.used", 100.0),
    ]);
    values.extend(changes.iter().copied());
    let mut agent =
        AgentFrame::new(Arc::new(Agent { id: gpu(index), identity: Identity::default() }));
    let info = ProcessInfo { job: Some("1".into()), ..ProcessInfo::unknown(100 + index) };
    let mut process = Process { info: Arc::new(info), readings: Vec::new() };
    for (name, value) in values {
        match USAGES.iter().find(|metric| name.strip_prefix("job.") == Some(&metric.name)) {
            Some(metric) => process.readings.push(Reading::new(metric, Ok(value))),
            None => {
                let reading = Reading::new(&Arc::new(portable::metric(name)), Ok(value));
                agent.readings.push(Reading { limit: Some(100.0), ..reading });
            }
        }
    }
    agent.processes.list.push(process);
    agent
}

/// `gpus` gives the changes on each GPU at a time.
fn frames(seconds: u32, gpus: impl Fn(f64) -> Vec<Values>) -> impl Iterator<Item = Frame> {
    (1..=10 * seconds).map(move |tick| {
        let agents = (0..).zip(gpus(f64::from(tick) / 10.0)).map(|(index, it)| agent(index, &it));
        Frame::new(SystemTime::UNIX_EPOCH + TICK * tick, TICK, "node".into(), agents.collect())
    })
}

fn diagnose(seconds: u32, gpus: impl Fn(f64) -> Vec<Values>) -> Vec<Diagnosis> {
    diagnose_frames(frames(seconds, gpus))
}

fn diagnose_frames(frames: impl Iterator<Item = Frame>) -> Vec<Diagnosis> {
    let mut run = RunFindings::new(FindingThresholds::default());
    let mut last = frames.inspect(|frame| run.push(frame, None)).last().unwrap();
    run.apply_to(&mut last);
    last.agents.iter().map(|agent| agent.diagnosis.as_deref().cloned().unwrap()).collect()
}

fn kinds(diagnosis: &Diagnosis) -> Vec<FindingKind> {
    diagnosis.findings.iter().map(|finding| finding.kind).collect()
}

fn of_one(seconds: u32, changes: impl Fn(f64) -> Values) -> Diagnosis {
    diagnose(seconds, |time| vec![changes(time)]).remove(0)
}

#[test]
fn sensors_alone_show_these_and_do_not_mistake_what_is_like_them() {
    let cases: [(Values, Option<FindingKind>); 13] = [
        (vec![], None),
        (vec![(THROTTLE_POWER, 100.0), (CLOCK_GFX, 70.0)], None),
        (vec![(THROTTLE_THERMAL, 60.0), (CLOCK_GFX, 70.0)], Some(Throttled)),
        (vec![(THROTTLE_POWER, 100.0), (CLOCK_GFX, 30.0)], Some(Throttled)),
        (
            vec![
                (POWER_CAP, 300.0),
                (POWER_CAP_DEFAULT, 750.0),
                (POWER_DRAW, 99.0),
                (CLOCK_GFX, 70.0),
            ],
            Some(Throttled),
        ),
        (vec![(GTT_USED, 3.0 * GIB)], None),
        (vec![(GTT_USED, 3.0 * GIB), (VRAM_USED, 15.8 * GIB)], Some(Spilling)),
        (vec![(XGMI_TX, 75.0), (MEM_BUSY, 10.0)], Some(LinkBound)),
        (vec![(GPU_BUSY, 30.0), ("job.engine.dma", 65.0)], Some(TransferBound)),
        (vec![(GPU_BUSY, 30.0), (MEM_BUSY, 1.0), ("job.cu.occupancy", 1.0)], Some(LaunchBound)),
        (
            vec![(MEM_BUSY, 3.0), (POWER_DRAW, 25.0), ("job.cu.occupancy", 2.0)],
            Some(LowParallelism),
        ),
        (vec![(GPU_BUSY, 30.0), ("job.cpu.used", 30.0)], None),
        (
            vec![(GPU_BUSY, 30.0), ("job.cpu.used", 30.0), ("job.disk.read", 2e8)],
            Some(InputStarved),
        ),
    ];
    for (changes, expected) in cases {
        assert_eq!(
            kinds(&of_one(10, |_| changes.clone())),
            Vec::from_iter(expected),
            "{changes:?}"
        );
    }
    let unsure = of_one(10, |_| vec![(MEM_BUSY, 10.0)]).unsure.unwrap();
    assert!(unsure.contains("--deep"), "{unsure}");
}

#[test]
fn what_could_not_be_judged_is_not_ruled_out() {
    let undecided = |seconds| Vec::from_iter(of_one(seconds, |_| vec![]).undecided.into_keys());
    assert!(undecided(2).contains(&InputStarved));
    assert_eq!(undecided(10), [LowParallelism, CacheBound, MatrixUnused]);
}

#[test]
fn a_job_gets_no_credit_for_the_work_of_another() {
    let mut run = RunFindings::new(FindingThresholds::default());
    let mut frames = frames(10, |_| vec![vec![("job.cu.occupancy", 60.0)]]).collect::<Vec<_>>();
    let idle = vec![("job.cu.occupancy", 0.0), ("job.cpu.used", 0.0), ("job.vram.used", 4.0 * GIB)];
    let mut idle = agent(1, &idle).processes.list.remove(0);
    idle.info = Arc::new(ProcessInfo::unknown(7));
    for frame in &mut frames {
        frame.agents[0].processes.list.push(idle.clone());
        run.push(frame, Some(&[7].into()));
    }
    run.apply_to(&mut frames[0]);
    assert_eq!(kinds(frames[0].agents[0].diagnosis.as_ref().unwrap()), [IdleHolding]);
}

#[test]
fn a_gpu_is_shared_with_another_job_and_not_with_the_jobs_own_processes() {
    let beside = |job: &str| {
        let mut other = agent(1, &vec![("job.cu.occupancy", 30.0)]).processes.list.remove(0);
        other.info = Arc::new(ProcessInfo { job: Some(job.into()), ..ProcessInfo::unknown(7) });
        let frames = frames(10, |_| vec![vec![("job.cu.occupancy", 40.0)]]).map(|mut frame| {
            frame.agents[0].processes.list.push(other.clone());
            frame
        });
        kinds(&diagnose_frames(frames)[0])
    };
    assert_eq!([beside("2"), beside("1")], [vec![Shared], vec![]]);
}

#[test]
fn a_gpu_that_only_spins_is_hung_after_30_s_and_nothing_before() {
    let spinning =
        |_| vec![(GPU_BUSY, 100.0), (MEM_BUSY, 0.0), (POWER_DRAW, 25.0), ("job.cu.occupancy", 2.0)];
    let early = of_one(20, spinning);
    assert!(early.findings.is_empty() && early.unsure.is_some());
    assert_eq!(kinds(&of_one(31, spinning)), [Hung]);
}

#[test]
fn start_up_and_shutdown_are_not_the_job() {
    let diagnosis = of_one(40, |time| match time {
        // It fills its memory, compiles, tunes its kernels, and compiles some more.
        ..1.0 | 6.0..8.0 => vec![(VRAM_USED, 4.0 * GIB)],
        ..12.0 | 32.0..38.0 | 38.3.. => vec![(GPU_BUSY, 0.0), (VRAM_USED, 4.0 * GIB)],
        _ => vec![],
    });
    let steady = diagnosis.steady.clone().unwrap();
    let seconds = [steady.start, steady.end]
        .map(|time| crate::model::since_epoch(time).as_secs_f64().round());
    assert_eq!((kinds(&diagnosis), seconds), (vec![], [12.0, 32.0]));
}

#[test]
fn a_run_of_any_length_fits_and_keeps_its_finding() {
    let diagnosis =
        of_one(3000, |time| vec![(GPU_BUSY, if time % 100.0 < 80.0 { 99.0 } else { 0.0 })]);
    assert_eq!(kinds(&diagnosis), [Stalls]);
    assert!((diagnosis.findings[0].lost.unwrap() - 0.2).abs() < 0.01);
}

#[test]
fn memory_that_levels_off_is_no_leak() {
    let leak = of_one(10, |time| vec![(VRAM_USED, (4.0 + 0.1 * time) * GIB)]);
    assert!(
        leak.findings[0].evidence.ends_with("full in about 1m50s")
            || leak.findings[0].evidence.ends_with("1m51s"),
        "{leak:?}"
    );
    assert_eq!(
        kinds(&of_one(10, |time| vec![(VRAM_USED, (8.0 - 4.0 * (-time / 2.0).exp()) * GIB)])),
        []
    );
}

#[test]
fn memory_that_has_only_begun_to_grow_is_not_called_healthy() {
    for (seconds, start) in [(10, 4.0), (100, 78.0)] {
        let used = |time: f64| (4.0 + 0.1 * (time - start).max(0.0)) * GIB;
        let late = of_one(seconds, |time| vec![(VRAM_USED, used(time))]);
        assert!(kinds(&late).is_empty() && late.unsure.unwrap().ends_with("watch for longer"));
    }
}

#[test]
fn a_hole_in_the_frames_is_not_steady_time_and_does_not_speed_up_a_leak() {
    let all = frames(20, |time| vec![vec![(VRAM_USED, (4.0 + 0.125 * time) * GIB)]]);
    let seen = all.enumerate().filter(|(tick, _)| !(50..150).contains(tick));
    let leak = diagnose_frames(seen.map(|(_, frame)| frame)).remove(0);
    assert!(leak.findings[0].evidence.contains("by 128 MiB a second"), "{leak:?}");
    assert_eq!(leak.steady_seconds.round(), 10.0);
}

#[test]
fn memory_that_is_freed_in_cycles_is_no_leak_once_that_has_been_seen() {
    let mut live = LiveFindings::new(FindingThresholds::default());
    let sawtooth = |time: f64| vec![vec![(VRAM_USED, (4.0 + 0.1 * (time % 40.0)) * GIB)]];
    let leaks = frames(115, sawtooth).map(|mut frame| {
        live.add_to(&mut frame);
        frame.events.iter().filter(|event| event.kind == EventKind::Finding).count()
    });
    assert_eq!(leaks.sum::<usize>(), 1);
}

#[test]
fn the_straggler_is_the_gpu_that_the_others_spin_for() {
    let waiting = vec![(GPU_BUSY, 100.0), (MEM_BUSY, 25.0), (XGMI_TX, 5.0)];
    let with = |odd: Values, others: &Values| {
        let all = diagnose(10, |_| vec![others.clone(), odd.clone(), others.clone()]);
        all.iter().map(|it| kinds(it).first().copied()).collect::<Vec<_>>()
    };
    for odd in [
        vec![(GPU_BUSY, 50.0), (MEM_BUSY, 25.0)],
        vec![(THROTTLE_THERMAL, 80.0), (CLOCK_GFX, 60.0)],
        vec![],
    ] {
        assert_eq!(with(odd, &waiting), [None, Some(Straggler), None]);
    }
    // These only run side by side.
    assert_eq!(
        with(vec![(GPU_BUSY, 50.0), (MEM_BUSY, 27.0)], &vec![]),
        [None, Some(HostBound), None]
    );
}

#[test]
fn a_live_finding_begins_and_ends_once_and_a_hang_outlasts_the_memory_of_work() {
    let mut live = LiveFindings::new(FindingThresholds::default());
    let changes = |time| match time {
        20.0..50.0 => vec![vec![(GPU_BUSY, 50.0)]],
        80.0.. => vec![vec![(GPU_BUSY, 0.0), ("job.cpu.used", 0.0)]],
        _ => vec![vec![]],
    };
    let mut events = Vec::new();
    for mut frame in frames(400, changes) {
        live.add_to(&mut frame);
        let second = crate::model::since_epoch(frame.time).as_secs();
        events.extend(frame.events.iter().map(|event| (event.kind, second / 10)));
    }
    assert_eq!(
        events,
        [(EventKind::Finding, 2), (EventKind::FindingEnd, 5), (EventKind::Finding, 11)]
    );
}

#[test]
fn the_demo_shows_a_finding_on_each_gpu_and_its_healthy_jobs_get_none() {
    let firsts = |scenario, seconds| {
        let mut demo = Stepper::demo(scenario, Duration::from_secs(1));
        let frames = (0..seconds).map(move |_| demo.step());
        frames.map(|frame| {
            Vec::from_iter(frame.agents.iter().map(|it| Some(it.findings().first()?.kind)))
        })
    };
    let expected = [
        InputStarved,
        HostBound,
        MemoryGrowth,
        IdleHolding,
        Stalls,
        CpuStarved,
        LinkBound,
        LinkBound,
    ];
    for found in firsts(Scenario::Problems, 200).skip(25) {
        assert_eq!(found, expected.map(Some));
    }
    assert!(firsts(Scenario::Training, 20).any(|found| found[5] == Some(Straggler)));
    for found in firsts(Scenario::Inference, 200) {
        assert_eq!(found, [None; 8]);
    }
}
