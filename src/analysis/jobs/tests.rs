use super::*;
use crate::model::{
    Agent, AgentId, FindingKind, Identity, Process, ProcessInfo, Reading, portable,
};
use crate::testing::gpu;

/// How busy a GPU is, and how busy its compute units are.
type Load = (f64, f64);
const WORKING: Load = (100.0, 90.0);
const SPINNING: Load = (100.0, 30.0);
const LATE: Load = (60.0, 55.0);

fn agent(id: AgentId, (busy, units): Load, jobs: &[&str]) -> AgentFrame {
    let mut agent = AgentFrame::new(Arc::new(Agent { id, identity: Identity::default() }));
    for (name, value) in [(portable::GPU_BUSY, busy), (portable::CU_BUSY, units)] {
        agent.readings.push(Reading::new(&portable::metric(name).into(), Ok(value)));
    }
    for (pid, job) in (1..).zip(jobs) {
        let job = Some(job.to_string()).filter(|job| !job.is_empty());
        let info = ProcessInfo { job, ..ProcessInfo::unknown(pid) }.into();
        agent.processes.list.push(Process { info, readings: Vec::new() });
    }
    agent
}

fn frame(second: u64, host: &str, agents: Vec<AgentFrame>) -> Frame {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
    Frame::new(time, Duration::from_secs(1), host.into(), agents)
}

/// One job on four hosts of two GPUs each, whose loads depend on the second, the host and the GPU.
fn watch(seconds: u64, load: impl Fn(u64, u32, u32) -> Load) -> JobSummary {
    let mut ledger = JobLedger::default();
    for second in 1..=seconds {
        for host in 0..4 {
            let agents = [0, 1].map(|index| agent(gpu(index), load(second, host, index), &["7"]));
            ledger.add(&frame(second, &format!("n{host}"), agents.into()));
        }
    }
    let [job] = ledger.summaries().try_into().unwrap();
    job
}

#[test]
fn a_straggler_is_found_across_hosts_and_costs_every_gpu_its_time() {
    let load = |_, host, index| if (host, index) == (2, 1) { LATE } else { SPINNING };
    let (early, job) = (watch(50, load), watch(100, load));
    let top = job.finding.clone().unwrap();
    assert_eq!((top.finding.kind, top.place().as_str()), (FindingKind::Straggler, "n2 gpu1"));
    assert!(top.finding.evidence.starts_with("7 other GPUs of its job wait"), "{top:?}");
    assert_eq!((job.size(), job.gpu_seconds), (8.0, 800.0));
    assert!((job.lost_seconds - early.lost_seconds - 0.4 * 8.0 * 50.0).abs() < 1e-6);
}

#[test]
fn a_whole_host_can_be_the_straggler() {
    let job = watch(30, |_, host, _| if host == 3 { LATE } else { SPINNING });
    assert_eq!(job.finding.unwrap().place(), "n3");
    assert_eq!(job.gpus.iter().filter(|gpu| gpu.finding.is_some()).count(), 2);
}

#[test]
fn a_healthy_job_a_short_dip_and_independent_work_have_no_straggler() {
    for seconds in [15, 25, 35] {
        let dips =
            |second, host, _| if host == 1 && (12..18).contains(&second) { LATE } else { SPINNING };
        assert!(watch(seconds, dips).finding.is_none());
    }
    let healthy = watch(60, |_, _, _| WORKING);
    assert!(healthy.finding.is_none() && healthy.lost_seconds == 0.0);
    assert!(watch(60, |_, host, _| if host == 1 { LATE } else { WORKING }).finding.is_none());
}

#[test]
fn a_finding_that_has_ended_is_still_named() {
    let job = watch(120, |second, host, _| match (second, host) {
        (60.., _) => WORKING,
        (_, 0) => LATE,
        _ => SPINNING,
    });
    assert_eq!(job.finding.unwrap().words(), "earlier: holding up its job");
}

#[test]
fn shares_scrapes_lost_hosts_and_ended_jobs_are_counted_as_they_were() {
    let partition = |number| AgentId::Gpu { index: 1, partition: Some(number) };
    let agents = || {
        vec![
            agent(gpu(0), (50.0, 50.0), &["1", "2", ""]),
            agent(gpu(1), WORKING, &["3"]),
            agent(partition(0), (0.0, 0.0), &["3"]),
            agent(partition(1), WORKING, &[]),
        ]
    };
    let mut ledger = JobLedger::default();
    for second in [10, 10, 25, 25, 40] {
        ledger.add(&frame(second, "n", agents()));
    }
    ledger.add(&frame(40, "n", agents()).stale_after(Duration::from_secs(60), "lost"));
    assert!(ledger.summaries().iter().all(|job| job.is_running && job.busy().is_none()));
    ledger.add(&frame(101, "n", vec![agent(gpu(0), WORKING, &["1"])]));

    let figures = |job: &JobSummary| {
        (job.id.to_string(), job.is_running, job.size(), job.gpu_seconds, job.lost_seconds)
    };
    assert_eq!(
        Vec::from_iter(ledger.summaries().iter().map(figures)),
        [
            ("job 3".into(), false, 0.5, 15.5, 15.5),
            ("job 1".into(), true, 1.0, 16.5, 7.75),
            ("job 2".into(), false, 0.5, 15.5, 7.75),
        ]
    );
}

#[test]
fn of_countless_ended_jobs_the_costliest_are_kept() {
    let mut ledger = JobLedger::default();
    for second in 1..10_000 {
        let load = if second == 5 { LATE } else { WORKING };
        ledger.add(&frame(second, "n", vec![agent(gpu(0), load, &[&second.to_string()])]));
    }
    let jobs = ledger.summaries();
    assert!(jobs.len() <= 2 * ENDED_JOBS_KEPT + 1);
    assert_eq!(&*jobs[0].id.name, "5");
}

#[test]
fn power_alone_names_a_straggler_and_not_a_gpu_that_has_less_to_do() {
    // Three GPUs are fully busy at `theirs`, and all are on one host.
    let finding = |theirs: f64, own: (f64, f64)| {
        let mut ledger = JobLedger::default();
        for second in 1..=30 {
            let loads = (0..).zip([(100.0, theirs), (100.0, theirs), (100.0, theirs), own]);
            let agents = loads.map(|(index, (busy, watts))| {
                let mut agent = agent(gpu(index), (busy, 0.0), &["7"]);
                let power = Reading::new(&portable::metric(portable::POWER_DRAW).into(), Ok(watts));
                agent.readings[1] = Reading { limit: Some(700.0), ..power };
                agent
            });
            ledger.add(&frame(second, "n", agents.collect()));
        }
        ledger.summaries().remove(0).finding.map(|it| it.finding.kind)
    };
    assert_eq!(finding(470.0, (60.0, 440.0)), Some(FindingKind::Straggler));
    assert_eq!([(0.0, 90.0), (30.0, 265.0)].map(|own| finding(650.0, own)), [None, None]);
}
