//! NVIDIA's sensors and counters, against the stand-ins for NVML and CUPTI.

mod counters;
mod datacentre;
mod sensors;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Nvidia, Pty, agent, assert_near, assert_total_covers_the_run, build_stand_in, gap, is_running,
    skip, value, wait_until,
};

const SNAPSHOT: &str = "snapshot --window 300ms";
const STREAM: &str = "stream --interval 100ms";
const MEBIBYTE: f64 = 1_048_576.0;

fn reading<'f>(frame: &'f Value, metric: &str) -> &'f Value {
    &agent(frame, "gpu0")["metrics"][metric]
}

#[track_caller]
fn assert_gap(frame: &Value, metric: &str, kind: &str, words: &str) {
    let reading = reading(frame, metric);
    assert_eq!(gap(frame, "gpu0", metric), Some(kind), "{reading}");
    assert!(reading["detail"].as_str().unwrap_or_default().contains(words), "{reading}");
}

#[track_caller]
fn assert_no_values(frame: &Value, id: &str) {
    let metrics = agent(frame, id)["metrics"].as_object().unwrap();
    assert!(metrics.contains_key("gpu.busy"), "{frame}");
    assert!(metrics.keys().all(|name| gap(frame, id, name).is_some()), "{frame}");
}

/// The check of this name has `status`, and `words` in its detail or its fix.
#[track_caller]
fn assert_doctor(nvidia: &Nvidia, name: &str, status: &str, (field, words): (&str, &str)) {
    let output = nvidia.run("doctor --format json").output();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some((status == "fail").into()), "{report}");
    let mut checks = report["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == name).unwrap_or(&report);
    assert_eq!([&check["agent"], &check["status"]], ["gpu0", status], "{check}");
    assert!(check[field].as_str().unwrap_or_default().contains(words), "{check}");
}

/// A library that is really installed would be found in place of a missing stand-in.
fn need_no_real_libraries() -> Option<()> {
    let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout);
    let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
    let is_installed = Path::new("/usr/local/cuda").exists()
        || ["libnvidia-ml.", "libcuda.", "libcupti."].iter().any(|name| cache.contains(name));
    if is_installed { skip("NVIDIA's own libraries are installed") } else { Some(()) }
}
