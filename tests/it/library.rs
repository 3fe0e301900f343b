//! The Rust API's `start` and `stop`. `stat.rs` has `collect`.

use std::fs::File;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use rocount_top::Machine;

use crate::support::{Node, assert_near};

#[test]
fn totals_have_their_units_and_gaps_and_may_be_taken_on_another_thread() {
    let node = Node::new(40);
    let machine = Machine::at_root(node.machine.path()).only(&["gpu0"]);
    let measurement = machine.start(&["energy", "gpu.*", "fan.speed"]).unwrap();
    thread::sleep(Duration::from_millis(300));
    let totals = thread::spawn(|| measurement.stop()).join().unwrap().unwrap();
    let metrics = &totals.agents["gpu0"].metrics;
    assert_eq!(
        Vec::from_iter(metrics.iter().map(|(name, total)| (name.as_str(), total.unit))),
        [("energy", "joules"), ("fan.speed", "rpm"), ("gpu.busy", "percent")]
    );
    assert!(totals.duration >= Duration::from_millis(300));
    let joules = metrics["energy"].value.clone().unwrap();
    assert_near(joules, 120.0 * totals.duration.as_secs_f64(), 0.01);
    assert_eq!(metrics["fan.speed"].value.clone().unwrap_err().kind(), "unsupported");
    assert!(machine.start(&["enrgy"]).unwrap_err().to_string().contains("'energy'"));
}

/// The test runs itself again, alone, since other tests' children would count as its workers.
#[test]
fn a_finding_names_the_program_that_measures_itself() {
    if env::var_os("IS_ALONE").is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.arg("a_finding_names_the_program_that_measures_itself").env("IS_ALONE", "1");
        let said = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(said.contains(" 1 passed"), "{said}");
    }
    let node = Node::new(40);
    let _device = File::open(node.machine.path().join("dev/kfd")).unwrap();
    node.machine.add_kfd_process(process::id(), Node::GPU_ID, 8 << 30);
    let measurement = Machine::at_root(node.machine.path()).start(&[]).unwrap();
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(5) {}
    let gpu = &measurement.stop().unwrap().agents["gpu0"];
    let finding = &gpu.findings[0];
    // Other tests may keep this one from its core.
    assert!(["host_bound", "cpu_starved"].contains(&finding.kind), "{finding}");
    assert_eq!((finding.pid, finding.lost), (Some(process::id()), Some(0.6)));
    assert!(gpu.metrics.is_empty() && finding.to_string().ends_with(&finding.advice));
}
