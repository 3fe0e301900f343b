//! A monitor that is stopped, and later continued.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::support::{Machine, Rocm, agent, is_running, is_stopped, value, wait_until};

#[test]
fn ctrl_z_releases_the_counters_of_a_stream_until_it_is_continued() {
    let rocm = Rocm::mi300x(&[(5, &[8])]);
    rocm.machine.set(5, "gpu_busy_percent", "0\n");
    let mut stream = rocm.run("stream --interval 100ms --pmc SQ_WAVES").stream();
    let counts = |frame: &Value| agent(frame, "gpu0")["metrics"]["SQ_WAVES"]["value"].is_number();
    stream.until(counts);

    let pid = Pid::from_child(&stream.child);
    kill_process(pid, Signal::TSTP).unwrap();
    wait_until("it is stopped", || is_stopped(stream.child.id()));
    let workers = rocm.logged("pid");
    assert!(!workers.iter().any(|worker| is_running(worker.parse().unwrap())));

    kill_process(pid, Signal::CONT).unwrap();
    stream.until(|frame| rocm.logged("pid").len() > workers.len() && counts(frame));
    assert_eq!(stream.terminate(), Some(0));
    rocm.assert_used_well();
}

#[test]
fn the_power_after_a_stall_does_not_stand_for_the_stall() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    let set_watts = |watts| machine.set(5, "hwmon/hwmon3/power1_input", format!("{watts}000000\n"));
    set_watts(100);
    let script = "sleep 1; touch started; until [ -e ended ]; do sleep 0.01; done";
    let mut run = machine.run("stat --agent gpu0 --format json -- sh -c").arg(script);
    let stat =
        run.0.current_dir(machine.path()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
    wait_until("the command runs", || machine.path().join("started").exists());

    let pid = Pid::from_child(&stat);
    kill_process_group(pid, Signal::STOP).unwrap();
    sleep(Duration::from_secs(3));
    set_watts(700);
    machine.write("ended", "");
    kill_process_group(pid, Signal::CONT).unwrap();

    let frame: Value = serde_json::from_slice(&stat.wait_with_output().unwrap().stdout).unwrap();
    // Spread over the stall, the last sample would make it more than 500 W.
    assert!(value(&frame, "gpu0", "power.draw") < 400.0, "{frame}");
    let coverage = agent(&frame, "gpu0")["metrics"]["energy"]["coverage"].as_f64().unwrap();
    assert!(coverage < 0.9, "{coverage}");
}
