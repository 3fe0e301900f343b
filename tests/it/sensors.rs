//! AMD's sensors, on small trees written here.

use std::fs;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::{Value, json};

use crate::support::{Machine, agent, gap, table, value};

const MI300X: u16 = 0x74a1;
const NAVI_31: u16 = 0x744c;
const V1_3: (u8, u8, u16) = (1, 3, 120);
const V1_8: (u8, u8, u16) = (1, 8, 3872);

fn machine_with(device_id: u16, buses: &[u8]) -> Machine {
    let machine = Machine::empty();
    buses.iter().for_each(|&bus| machine.add_gpu(bus, device_id));
    machine
}

fn gauges(machine: &Machine) -> Value {
    machine.run("snapshot --window 0").json()
}

/// Counts the reads of the GPU's files that can reach the firmware.
fn watch_sensors(machine: &Machine, bus: u8) -> impl FnMut() -> usize + use<> {
    let watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    for file in
        ["gpu_metrics", "gpu_busy_percent", "hwmon/hwmon3/temp2_input", "hwmon/hwmon3/power1_input"]
    {
        inotify::add_watch(&watcher, machine.device(bus).join(file), WatchFlags::ACCESS).unwrap();
    }
    move || {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&watcher, &mut buffer);
        std::iter::from_fn(|| events.next().ok().map(|event| event.wd()))
            .collect::<std::collections::BTreeSet<_>>()
            .len()
    }
}

#[test]
fn the_table_is_the_only_file_that_asks_firmware() {
    let machine = machine_with(NAVI_31, &[3]);
    machine.set(3, "gpu_metrics", table(V1_3, &[(6, 2, 70), (16, 2, 97), (22, 2, 300)]));
    let mut files_read = watch_sensors(&machine, 3);
    let frame = machine.run("snapshot").json();
    let values =
        ["gpu.busy", "temp.junction", "power.draw"].map(|name| value(&frame, "gpu0", name));
    assert_eq!((values, files_read()), ([97.0, 70.0, 300.0], 1));
}

#[test]
fn accumulators_become_rates() {
    let machine = machine_with(MI300X, &[5]);
    let show = |seconds: u64| {
        let cells = [
            (10, 2, 555),
            (288, 8, seconds * 100_000_000),
            (40, 4, seconds * 1000),
            (24, 8, (seconds * 700) << 16),
            (48, 4, seconds * 250),
            (208, 8, seconds * 30_000_000),
            (216, 8, seconds * 10_000_000),
        ];
        machine.set(5, "gpu_metrics", table(V1_8, &cells));
    };
    show(10);
    let mut stream = machine.run("stream --interval 100ms").stream();
    let still = stream.until(|frame| gap(frame, "gpu0", "power.draw").is_none());
    assert_eq!(value(&still, "gpu0", "power.draw"), 555.0);

    show(12);
    let frame = stream.until(|frame| gap(frame, "gpu0", "xgmi.tx").is_none());
    assert_eq!(
        ["power.draw", "throttle.power"].map(|name| value(&frame, "gpu0", name)),
        [700.0, 25.0]
    );
    let links = json!([{"at": {"link": 1}, "value": 30_000_000_000_u64}, {"at": {"link": 2}, "value": 10_000_000_000_u64}]);
    assert_eq!(agent(&frame, "gpu0")["metrics"]["xgmi.tx"]["instances"], links);

    show(1);
    stream.until(|frame| gap(frame, "gpu0", "xgmi.tx") == Some("reset"));
}

#[test]
fn partitions_nest_under_their_gpu_and_hip_order_is_kfds() {
    let machine = machine_with(MI300X, &[5, 9]);
    machine.add_kfd_node(9, 0, 90402, 8);
    machine.add_kfd_node(5, 0, 90402, 4);
    let second = machine.add_kfd_node(5, 1, 90402, 4);
    machine.set(
        5,
        "gpu_metrics",
        table(V1_8, &[(338, 2, 2), (344, 4, 10), (348, 4, 20), (784, 4, 90)]),
    );
    let frame = gauges(&machine);
    let agents = frame["agents"].as_array().unwrap().iter();
    let outline: Vec<_> =
        agents.map(|a| json!([a["id"], a["kind"], a["parent"], a["hip_index"]])).collect();
    let expected = json!([
        ["gpu0", "gpu", null, null],
        ["gpu0.0", "partition", "gpu0", 1],
        ["gpu0.1", "partition", "gpu0", 2],
        ["gpu1", "gpu", null, 0],
        ["cpu", "cpu", null, null],
    ]);
    assert_eq!(json!(outline), expected);
    assert_eq!(["gpu0.0", "gpu0.1"].map(|id| value(&frame, id, "gpu.busy")), [15.0, 90.0]);
    assert!(
        ["power.draw", "vram.used"]
            .iter()
            .all(|name| agent(&frame, "gpu0.1")["metrics"][name].is_null())
    );

    machine.write(second.join("xcp/xcp_metrics"), table((1, 0, 488), &[(48, 4, 33)]));
    assert_eq!(value(&gauges(&machine), "gpu0.1", "gpu.busy"), 33.0);
}

#[test]
fn a_sleeping_gpu_is_not_touched_and_is_read_once_it_wakes() {
    let machine = machine_with(NAVI_31, &[3]);
    machine.set(3, "gpu_metrics", table(V1_3, &[(16, 2, 12)]));
    machine.set(3, "power/runtime_status", "suspended\n");
    let mut files_read = watch_sensors(&machine, 3);
    let mut stream = machine.run("stream --all --interval 100ms").stream();
    let frame = stream.until(|frame| agent(frame, "gpu0")["state"] == "asleep");
    assert_eq!(
        ["gpu.busy", "vram.used"].map(|name| gap(&frame, "gpu0", name)),
        [Some("asleep"), None]
    );
    assert_eq!(files_read(), 0);

    machine.set(3, "power/runtime_status", "active\n");
    let frame = stream.until(|frame| agent(frame, "gpu0")["state"] == "active");
    assert_eq!(["gpu.busy", "temp.junction"].map(|name| value(&frame, "gpu0", name)), [12.0, 61.5]);
}

#[test]
fn a_read_that_never_returns_costs_only_its_own_gpu() {
    let machine = machine_with(NAVI_31, &[3, 4]);
    machine.block(3, "gpu_metrics");
    let frame = machine.run("snapshot").json();
    assert_eq!(agent(&frame, "gpu0")["state"], "unresponsive");
    assert_eq!(["gpu0", "gpu1"].map(|id| gap(&frame, id, "gpu.busy")), [Some("stale"), None]);

    let mut stream = machine.run("stream --interval 100ms").stream();
    machine.set(4, "gpu_busy_percent", "77\n");
    stream.until(|frame| agent(frame, "gpu1")["metrics"]["gpu.busy"]["value"] == 77);
    assert_eq!(stream.terminate(), Some(0));
}

#[test]
fn damaged_files_are_gaps_until_they_recover() {
    let machine = machine_with(NAVI_31, &[3]);
    let mut stream = machine.run("stream --interval 100ms").stream();
    for damage in ["", "N/A\n", "65535\n", "-1\n", "4294967295\n"] {
        machine.set(3, "gpu_busy_percent", damage);
        stream.until(|frame| gap(frame, "gpu0", "gpu.busy") == Some("error"));
        machine.set(3, "gpu_busy_percent", "41\n");
        let frame = stream.until(|frame| gap(frame, "gpu0", "gpu.busy").is_none());
        assert_eq!(value(&frame, "gpu0", "gpu.busy"), 41.0);
    }
}

#[test]
fn an_unknown_or_unfilled_table_falls_back_to_labelled_hwmon() {
    let machine = machine_with(NAVI_31, &[3]);
    for content in
        [table(V1_3, &[]), table(V1_3, &[(16, 2, 5)])[..60].to_vec(), table((1, 42, 300), &[])]
    {
        machine.set(3, "gpu_metrics", content);
        let frame = gauges(&machine);
        let values =
            ["gpu.busy", "temp.junction", "power.draw"].map(|name| value(&frame, "gpu0", name));
        assert_eq!(values, [40.0, 61.5, 120.0]);
        assert!(gap(&frame, "gpu0", "temp.edge").is_some());
    }
    assert!(
        agent(&gauges(&machine), "gpu0")["notes"][0].as_str().unwrap().contains("gpu_metrics 1.42")
    );
}

#[test]
fn a_hotspot_flag_counts_only_when_the_hotspot_is_hot() {
    let machine = machine_with(NAVI_31, &[3]);
    for (celsius, expected) in [(37, 0.0), (109, 1.0)] {
        machine.set(3, "gpu_metrics", table(V1_3, &[(6, 2, celsius), (112, 8, 1 << 36)]));
        assert_eq!(value(&gauges(&machine), "gpu0", "throttled.thermal"), expected);
    }
}

#[test]
fn the_second_die_of_an_mi250_does_not_claim_zero_watts() {
    let machine = machine_with(0x740c, &[3]);
    machine.set(3, "gpu_metrics", table(V1_3, &[(22, 2, 0), (24, 8, 0)]));
    assert_eq!(gap(&gauges(&machine), "gpu0", "power.draw"), Some("unsupported"));
}

#[test]
fn ecc_counts_add_up_over_blocks_and_a_sentence_is_a_gap() {
    let machine = machine_with(MI300X, &[5]);
    machine.set(5, "ras/umc_err_count", "ue: 1\nce: 3\nde: 0\n");
    machine.set(5, "ras/gfx_err_count", "ue: 0\nce: 4\n");
    let frame = gauges(&machine);
    assert_eq!(
        ["ecc.corrected", "ecc.uncorrected"].map(|name| value(&frame, "gpu0", name)),
        [7.0, 1.0]
    );
    machine.set(5, "ras/gfx_err_count", "Query currently inaccessible\n");
    assert_eq!(gap(&gauges(&machine), "gpu0", "ecc.corrected"), Some("error"));
}

#[test]
fn a_gpu_that_is_removed_is_gone_and_keeps_its_id_when_it_returns() {
    let machine = machine_with(NAVI_31, &[3, 4]);
    let mut stream = machine.run("stream --interval 100ms").stream();
    stream.frame();
    fs::remove_dir_all(machine.device(3)).unwrap();
    ["card3", "renderD152"]
        .iter()
        .for_each(|n| fs::remove_file(machine.path().join("sys/class/drm").join(n)).unwrap());
    let frame = stream.until(|frame| agent(frame, "gpu0")["state"] == "gone");
    assert!(gap(&frame, "gpu0", "gpu.busy").is_some());
    assert_eq!(agent(&frame, "gpu1")["pci"], "0000:04:00.0");
    machine.add_gpu(3, NAVI_31);
    stream.until(|frame| gap(frame, "gpu0", "gpu.busy").is_none());
}

#[test]
fn a_product_name_stays_text() {
    let machine = machine_with(NAVI_31, &[3]);
    machine.set(3, "product_name", "Evil\x1b]0;title\x07\nCard\n");
    assert!(machine.run("").text().contains("gpu0  Evil?]0;title??Card  0000:03:00.0"));
}
