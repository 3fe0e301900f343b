//! The CPU agent, on this machine's real kernel.

use std::{fs, hint};

use serde_json::Value;

use crate::support::{
    Run, agent, as_nobody, gap, installed, need_perf_events, need_root, skip, value,
};

/// Touches fresh pages while `run` streams, and checks that they are counted.
fn assert_page_faults_are_seen(run: Run) -> Value {
    const PAGES: usize = 2000;
    let mut stream = run.stream();
    stream.frame();
    // Many small blocks, because one large one could be mapped in a few huge pages.
    let blocks: Vec<_> = (0..PAGES / 50).map(|_| vec![1_u8; 50 * 4096]).collect();
    hint::black_box(&blocks);
    let mut counted = 0.0;
    for _ in 0..20 {
        let frame = stream.frame();
        let rate = agent(&frame, "cpu")["metrics"]["cpu.page_faults"]["value"].as_f64();
        counted += rate.unwrap_or(0.0) * frame["window"].as_f64().unwrap();
        if counted > 0.5 * PAGES as f64 {
            return frame;
        }
    }
    panic!("counted {counted} of {PAGES} page faults");
}

#[test]
fn proc_figures_need_nothing() {
    let frame = Run::new("snapshot --agent cpu --window 300ms").json();
    assert!((0.0..=100.0).contains(&value(&frame, "cpu", "cpu.busy")));
    assert!(value(&frame, "cpu", "ram.used") < value(&frame, "cpu", "ram.total"));
    assert!(value(&frame, "cpu", "cpu.context_switches") > 0.0);
    assert!(agent(&frame, "cpu")["metrics"]["cpu.busy"]["instances"][0]["at"]["core"].is_number());
}

#[test]
fn perf_events_count_other_processes_on_each_core() {
    let Some(()) = need_perf_events() else { return };
    let frame = assert_page_faults_are_seen(Run::new("stream --agent cpu --interval 100ms"));
    let metrics = &agent(&frame, "cpu")["metrics"];
    let cores = |metric: &str| metrics[metric]["instances"].as_array().unwrap().len();
    assert_eq!(cores("cpu.page_faults"), cores("cpu.busy"));
    assert!(metrics["cpu.page_faults"]["coverage"].is_number());
}

#[test]
fn an_ordinary_user_gets_proc_figures_and_the_fix_for_the_rest() {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let is_restricted = paranoid.trim().parse().is_ok_and(|level: i32| level > 0);
    let Some(()) = need_root()
        .and_then(|()| is_restricted.then_some(()).or_else(|| skip("anyone may use perf events")))
    else {
        return;
    };
    let (_directory, copy) = installed();
    let launcher = as_nobody(&copy);

    let run = Run::through(launcher, "stream --agent cpu --interval 100ms --pmc cpu.migrations");
    let frame = assert_page_faults_are_seen(run);
    assert_eq!(gap(&frame, "cpu", "cpu.migrations"), Some("denied"));
    assert!(
        agent(&frame, "cpu")["metrics"]["cpu.migrations"]["detail"]
            .as_str()
            .unwrap()
            .contains("CAP_PERFMON")
    );
}
