//! Which lines get the blame.

use super::*;
use crate::model::Activity::{self, Copy, GpuWait, Host, Unknown};
use crate::model::Role::{self, MainThread, OtherThread, Worker};
use crate::model::{CodeLine, ProcessStacks, Rank, Sample, Stack};

/// Whose stack, what it does, its functions from the outermost, and its share of the time.
/// Functions that begin with `lib.` are a library's, and a thread whose last is `sleep` sleeps.
type Part = (Role, Activity, &'static str, f64);

fn sampled(mut frame: Frame, parts: impl Fn(u32, f64) -> Vec<Part>) -> Frame {
    let time = crate::model::since_epoch(frame.time).as_secs_f64();
    let line = |name: &str| CodeLine::new(name, "job.py", 1, name.starts_with("lib."));
    for rank in 0..frame.agents.len() as u32 {
        let samples = parts(rank, time).into_iter().map(|(role, activity, calls, share)| {
            let stack = Stack::of(calls.split(' ').map(line)).unwrap();
            (
                Sample { role, activity, is_running: !calls.ends_with("sleep"), stack },
                share * TICK.as_secs_f64(),
            )
        });
        let samples = samples.collect();
        frame.stacks.push(ProcessStacks {
            pid: 100 + rank,
            rank: Some(Rank { number: rank, launcher: 1 }),
            samples,
            gap: None,
        });
    }
    frame
}

fn places(diagnosis: &Diagnosis) -> Vec<String> {
    let places = diagnosis.findings[0].blame.places.iter();
    places.map(|it| format!("{} {:.0}", it.line().function, 100.0 * it.share)).collect()
}

fn blamed(
    seconds: u32,
    gpu: impl Fn(f64) -> Values,
    parts: impl Fn(f64) -> Vec<Part>,
) -> Vec<String> {
    let frames = frames(seconds, |time| vec![gpu(time)]);
    places(&diagnose_frames(frames.map(|it| sampled(it, |_, time| parts(time))))[0])
}

/// Its steps are too short for the sensors to follow.
fn at_60_percent(parts: &[Part]) -> Vec<String> {
    blamed(10, |_| vec![(GPU_BUSY, 60.0)], |_| parts.to_vec())
}

#[test]
fn a_line_that_only_waits_is_never_blamed_whether_or_not_its_name_shows_that() {
    for wait in [GpuWait, Copy, Unknown] {
        let parts =
            [(MainThread, wait, "main step", 0.6), (MainThread, Host, "main score lib.sort", 0.4)];
        assert_eq!(at_60_percent(&parts), ["score 100"]);
    }
}

#[test]
fn compiled_code_is_blamed_once_it_cannot_be_a_wait() {
    let with = |wait| {
        at_60_percent(&[
            (MainThread, wait, "main step", 0.6),
            (MainThread, Unknown, "main resize", 0.36),
            (MainThread, Host, "main log", 0.04),
        ])
    };
    assert_eq!(with(GpuWait), ["resize 90", "log 10"]);
    assert_eq!(with(Unknown), ["log 10"]);
}

#[test]
fn only_the_samples_in_which_the_gpu_waited_count() {
    let parts =
        |is_idle: bool| vec![(MainThread, Host, if is_idle { "late" } else { "overlapped" }, 1.0)];
    let is_idle = |time: f64| (time * 10.0).round() % 5.0 < 2.0;
    let load = |time, full| if is_idle(time) { 0.0 } else { full };
    let by_sensor = |time| vec![(GPU_BUSY, load(time, 100.0))];
    let by_counter = |time| vec![(GPU_BUSY, 60.0), (CU_BUSY, load(time, 90.0))];
    assert_eq!(blamed(10, by_sensor, |time| parts(is_idle(time))), ["late 100"]);
    assert_eq!(blamed(10, by_counter, |time| parts(is_idle(time))), ["late 100"]);
}

#[test]
fn a_starved_job_blames_its_workers_and_its_own_lines_before_a_librarys() {
    let starved = |_| {
        let workers = [("job.workers.count", 2.0), ("job.workers.cpu", 200.0)];
        [&workers[..], &[("job.workers.busiest", 100.0), (GPU_BUSY, 50.0), ("job.cpu.used", 50.0)]]
            .concat()
    };
    let main = [(MainThread, GpuWait, "main step", 0.5), (MainThread, Host, "main lib.next", 0.5)];
    let workers = [
        (Worker, Unknown, "lib.loop load lib.decode", 0.8),
        (Worker, Host, "lib.loop lib.collate", 1.2),
    ];
    assert_eq!(blamed(10, starved, |_| [main, workers].concat()), ["load 40", "lib.collate 60"]);
    assert_eq!(blamed(10, starved, |_| main.to_vec()), ["main 100"]);
}

#[test]
fn stalls_keep_their_line_over_a_long_run() {
    let is_saving = |time| time % 100.0 >= 80.0;
    let gpu = |time| vec![(GPU_BUSY, if is_saving(time) { 0.0 } else { 99.0 })];
    let parts =
        |time| vec![(MainThread, Unknown, if is_saving(time) { "save" } else { "step" }, 1.0)];
    // The rest of the idle time is the 1% between the kernels of each step.
    assert_eq!(blamed(1000, gpu, parts), ["save 96"]);
}

#[test]
fn what_runs_or_sleeps_whatever_the_gpu_does_is_not_blamed() {
    let is_stalled = |time| time % 5.0 >= 3.0;
    let gpu = |time| vec![(GPU_BUSY, if is_stalled(time) { 0.0 } else { 100.0 })];
    let parts = |time| {
        let job = if is_stalled(time) {
            (OtherThread, Host, "validate", 1.0)
        } else {
            (OtherThread, GpuWait, "step", 1.0)
        };
        vec![job, (MainThread, Host, "main lib.sleep", 1.0), (OtherThread, Host, "decode", 1.0)]
    };
    assert_eq!(blamed(23, gpu, parts), ["validate 100"]);

    let own = [(MainThread, GpuWait, "step", 0.6), (MainThread, Host, "score", 0.4)];
    assert_eq!(
        at_60_percent(&[&own[..], &[(OtherThread, Host, "decode", 1.0)]].concat()),
        ["score 100"]
    );
    let crowded = |_| vec![(GPU_BUSY, 60.0), ("job.cpu.wait", 60.0)];
    let with_heartbeat = |_| [&own[..], &[(Worker, Unknown, "heartbeat sleep", 1.0)]].concat();
    assert_eq!(blamed(10, crowded, with_heartbeat), ["score 100"]);
}

#[test]
fn ranks_in_different_collectives_are_told_apart_by_their_callers() {
    let spinning = vec![(GPU_BUSY, 100.0), (MEM_BUSY, 0.0), (POWER_DRAW, 25.0)];
    let evaluating = (MainThread, GpuWait, "main evaluate lib.all_reduce", 1.0);
    let parts = |rank, _| vec![if rank == 2 { evaluating } else { ALL_REDUCE }];
    let frames = frames(31, |_| vec![spinning.clone(); 3]);
    let first = &diagnose_frames(frames.map(|frame| sampled(frame, parts)))[0];
    let expected = "rank 2 is in lib.all_reduce, from evaluate (job.py:1)";
    assert!(first.findings[0].evidence.ends_with(expected), "{first:?}");
    assert_eq!(places(first), ["evaluate 100"]);
}

const ALL_REDUCE: Part = (MainThread, GpuWait, "main step lib.all_reduce", 1.0);

#[test]
fn in_a_hang_the_ranks_are_grouped_and_the_odd_one_is_blamed() {
    let spinning = vec![(GPU_BUSY, 100.0), (MEM_BUSY, 0.0), (POWER_DRAW, 25.0)];
    for count in [8, 2] {
        let gpu = |rank| if rank == 1 { vec![(GPU_BUSY, 0.0)] } else { spinning.clone() };
        let saving = (MainThread, Host, "main save_checkpoint lib.write", 1.0);
        let parts = |rank, _| vec![if rank == 1 { saving } else { ALL_REDUCE }];
        let frames = frames(31, |_| (0..count).map(gpu).collect());
        let first = &diagnose_frames(frames.map(|frame| sampled(frame, parts)))[0];
        let others = if count == 8 { "7 ranks are" } else { "Rank 0 is" };
        let expected = format!(". {others} in lib.all_reduce; rank 1 is in save_checkpoint");
        assert!(first.findings[0].evidence.ends_with(&expected), "{first:?}");
        assert_eq!(places(first), ["save_checkpoint 100"]);
    }
}

#[test]
fn a_straggler_is_blamed_for_what_only_it_does() {
    let waiting = vec![(GPU_BUSY, 100.0), (MEM_BUSY, 25.0), (XGMI_TX, 5.0)];
    let gpus = |_| vec![waiting.clone(), vec![(GPU_BUSY, 70.0), (MEM_BUSY, 25.0)], waiting.clone()];
    let with = |own: &'static str, activity| {
        let parts = |rank, _| {
            let rest = if rank == 1 {
                (MainThread, activity, own, 0.3)
            } else {
                (MainThread, GpuWait, ALL_REDUCE.2, 0.3)
            };
            vec![(MainThread, Unknown, "main step", 0.7), rest]
        };
        diagnose_frames(frames(10, gpus).map(|frame| sampled(frame, parts))).remove(1)
    };
    let odd = with("main log_images", Host);
    assert!(
        odd.findings[0]
            .evidence
            .ends_with("2 ranks are in lib.all_reduce; rank 1 is in log_images")
    );
    assert_eq!(places(&odd), ["log_images 100"]);
    assert!(places(&with("main lib.synchronize", GpuWait)).is_empty());
}
