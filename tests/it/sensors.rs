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
fn a_power_flag_is_not_believed_far_below_the_cap() {
    let machine = machine_with(NAVI_31, &[3]);
    machine.set(3, "hwmon/hwmon3/power1_cap", "300000000\n");
    for (watts, expected) in [(9, Some("error")), (280, None)] {
        machine.set(3, "gpu_metrics", table(V1_3, &[(22, 2, watts), (112, 8, 1)]));
        assert_eq!(gap(&gauges(&machine), "gpu0", "throttled.power"), expected);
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
fn ecc_counts_are_read_under_either_name_and_each_block_counts_once() {
    let machine = machine_with(MI300X, &[5]);
    machine.set(5, "ras/features", "feature mask: 0x00000005\n");
    assert_eq!(gap(&gauges(&machine), "gpu0", "ecc.uncorrected"), Some("unsupported"));
    machine.set(5, "ras/aca_umc", "ue: 2\nce: 3\nde: 0\n");
    machine.set(5, "ras/aca_xgmi_wafl", "ue: 1\nce: 0\nde: 0\n");
    assert_eq!(value(&gauges(&machine), "gpu0", "ecc.uncorrected"), 3.0);
    machine.set(5, "ras/umc_err_count", "ue: 2\nce: 3\nde: 0\n");
    assert_eq!(value(&gauges(&machine), "gpu0", "ecc.uncorrected"), 3.0);
    machine.set(5, "ras/aca_xgmi_wafl", format!("ue: {}\nce: 0\n", u64::MAX));
    assert_eq!(gap(&gauges(&machine), "gpu0", "ecc.uncorrected"), Some("error"));
}

#[test]
fn zeros_that_cannot_be_true_give_way_and_true_ones_stay() {
    let machine = machine_with(NAVI_31, &[3]);
    let read = |names: [&str; 3]| {
        let frame = gauges(&machine);
        names.map(|name| value(&frame, "gpu0", name))
    };
    // The driver still writes the time and the link's width.
    let mut zeros = table(V1_3, &[]);
    zeros[4..].fill(0);
    (zeros[33], zeros[74]) = (9, 16);
    machine.set(3, "gpu_metrics", zeros);
    assert_eq!(read(["gpu.busy", "temp.junction", "power.draw"]), [40.0, 61.5, 120.0]);
    assert_eq!(gap(&gauges(&machine), "gpu0", "fan.speed"), Some("error"));

    let zeros = [6, 8, 16, 22, 40, 72].map(|offset| (offset, 2, 0));
    machine.set(3, "gpu_metrics", table(V1_3, &[&zeros[..], &[(4, 2, 30), (54, 2, 500)]].concat()));
    assert_eq!(read(["gpu.busy", "clock.gfx", "fan.speed"]), [0.0; 3]);
    assert_eq!(read(["temp.edge", "temp.junction", "power.draw"]), [30.0, 61.5, 120.0]);
    assert_eq!(gap(&gauges(&machine), "gpu0", "temp.memory"), Some("unsupported"));
}

#[test]
fn more_memory_in_use_than_there_is_is_a_gap() {
    let machine = machine_with(NAVI_31, &[3]);
    for (gib, expected) in [(0_u64, None), (16, None), (40, Some("error"))] {
        machine.set(3, "mem_info_vram_used", (gib << 30).to_string());
        assert_eq!(gap(&gauges(&machine), "gpu0", "vram.used"), expected);
    }
    machine.set(3, "mem_info_gtt_used", (1_u64 << 60).to_string());
    assert_eq!(gap(&gauges(&machine), "gpu0", "gtt.used"), Some("error"));
}

#[test]
fn throttling_is_believed_only_near_the_limit() {
    let machine = machine_with(MI300X, &[5]);
    machine.set(5, "hwmon/hwmon3/power1_cap", "750000000\n");
    for (percent, watts, celsius, expected) in [
        (100, 150, 45, ["error"; 3]),
        (100, 745, 60, ["", "error", "error"]),
        (100, 400, 96, ["error", "", ""]),
        (40, 450, 42, ["", "error", "error"]),
    ] {
        let show = |seconds: u64| {
            let ticks = [(40, 100), (48, percent), (52, percent), (60, percent)]
                .map(|(offset, percent)| (offset, 4, seconds * percent * 10));
            let rest = [
                (4, 2, celsius),
                (6, 2, celsius),
                (24, 8, (seconds * watts) << 16),
                (288, 8, seconds * 100_000_000),
            ];
            machine.set(5, "gpu_metrics", table(V1_8, &[ticks, rest].concat()));
        };
        show(10);
        let mut stream = machine.run("stream --interval 100ms").stream();
        stream.frame();
        show(11);
        let frame =
            stream.until(|frame| agent(frame, "gpu0")["metrics"]["power.draw"]["value"] == watts);
        let names = ["throttle.power", "throttle.thermal", "throttle.memory"];
        assert_eq!(names.map(|name| gap(&frame, "gpu0", name).unwrap_or("")), expected);
    }
}

#[test]
fn a_clock_is_its_mean_where_the_chip_has_a_true_one() {
    const V2_2: (u8, u8, u16) = (2, 2, 128);
    // The mean and the current shader clock, then memory clock, then fabric clock.
    let (radeon, apu) = ([40, 54, 44, 58, 46, 60], [64, 76, 68, 80, 70, 82]);
    for (chip, version, offsets, megahertz, expected) in [
        (0x73bf, V1_3, radeon, [40, 500, 990, 1000, 0, 0], [40.0, 990.0]),
        (NAVI_31, V1_3, radeon, [900, 900, 2480, 1249, 0, 0], [900.0, 1249.0]),
        (0x740f, V1_3, radeon, [0, 800, 0, 1600, 0, 0], [800.0, 1600.0]),
        (0x1435, V2_2, apu, [300, 1100, 500, 800, 500, 800], [300.0, 500.0]),
        (0x1435, V2_2, apu, [0, 1100, 0, 800, 0, 800], [1100.0, 800.0]),
        (0x164c, V2_2, apu, [250, 400, 0xffff, 5, 0xffff, 1600], [250.0, 1600.0]),
    ] {
        let machine = machine_with(chip, &[3]);
        let cells: Vec<_> =
            offsets.into_iter().zip(megahertz).map(|(at, mhz)| (at, 2, mhz)).collect();
        machine.set(3, "gpu_metrics", table(version, &cells));
        let frame = gauges(&machine);
        let clocks = ["clock.gfx", "clock.memory"].map(|name| value(&frame, "gpu0", name) / 1e6);
        assert_eq!(clocks, expected, "{chip:x}");
    }
}

#[test]
fn a_fabric_clock_that_copies_the_memory_clock_is_not_used() {
    let machine = machine_with(0x15bf, &[3]);
    machine.set(3, "gpu_metrics", table((2, 1, 120), &[(68, 2, 2800), (70, 2, 2800)]));
    machine.set(3, "pp_dpm_fclk", "0: 500Mhz \n1: 1960Mhz *\n");
    let frame = machine.run("snapshot --all --window 0").json();
    let clocks = ["clock.memory", "clock.fabric"].map(|name| value(&frame, "gpu0", name));
    assert_eq!(clocks, [2.8e9, 1.96e9]);
}

#[test]
fn the_pcie_link_is_the_one_to_the_slot() {
    let link_of = |chip, ports: [(u16, u16); 2]| {
        let machine = machine_with(chip, &[3]);
        let gpu = machine.device(3);
        let [downstream, upstream] = [1, 2].map(|up| gpu.ancestors().nth(up).unwrap());
        for (port, (vendor, device)) in [upstream, downstream].into_iter().zip(ports) {
            machine.write(port.join("vendor"), format!("{vendor:#06x}\n"));
            machine.write(port.join("device"), format!("{device:#06x}\n"));
        }
        for (device, speed, width, top) in [(upstream, 5, 4, 8), (&gpu, 16, 16, 16)] {
            machine.write(device.join("current_link_speed"), format!("{speed}.0 GT/s PCIe\n"));
            machine.write(device.join("current_link_width"), format!("{width}\n"));
            machine.write(device.join("max_link_width"), format!("{top}\n"));
        }
        machine.set(3, "pp_dpm_pcie", "0: 2.5GT/s, x1 81Mhz *\n1: 8.0GT/s, x2 619Mhz \n");
        let frame = machine.run("snapshot --all --window 0").json();
        ["pcie.speed", "pcie.width", "pcie.width.top"].map(|name| value(&frame, "gpu0", name))
    };
    let (vega, navi, polaris) = (0x687f, 0x73ff, 0x67df);
    assert_eq!(link_of(navi, [(0x1002, 0x1478), (0x1002, 0x1479)]), [5e9, 4.0, 8.0]);
    assert_eq!(link_of(vega, [(0x1022, 0x1470), (0x1022, 0x1471)]), [5e9, 4.0, 8.0]);
    let chipset = [(0x1022, 0x57ad), (0x1022, 0x57a3)];
    assert_eq!(link_of(polaris, chipset), [16e9, 16.0, 16.0]);
    let virtual_machine = [(0x8086, 0x29c0), (0x1b36, 0x000c)];
    assert_eq!(link_of(navi, virtual_machine), [2.5e9, 1.0, 2.0]);
}

#[test]
fn links_that_the_table_leaves_blank_have_no_peak() {
    let machine = machine_with(MI300X, &[5]);
    machine.set(5, "gpu_metrics", table(V1_8, &[(4, 2, 40), (72, 2, 16)]));
    let frame = machine.run("snapshot --all --window 0").json();
    let metrics = &agent(&frame, "gpu0")["metrics"];
    assert!(metrics["xgmi.peak"].is_null() && metrics["xgmi.link_peak"].is_null());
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

#[test]
fn a_gpu_that_blocks_while_it_is_identified_is_the_only_one_to_suffer() {
    for file in ["uevent", "product_name"] {
        let machine = Machine::empty();
        [5, 6].into_iter().for_each(|bus| machine.add_gpu(bus, 0x740f));
        let content = std::fs::read(machine.device(5).join(file)).unwrap_or("Instinct".into());
        machine.block(5, file);
        let mut stream = machine.run("stream --interval 50ms").stream();
        let frame = stream.until(|frame| gap(frame, "gpu1", "gpu.busy").is_none());
        let stuck = agent(&frame, "gpu0");
        assert_eq!([&stuck["state"], &stuck["pci"]], ["unresponsive", "0000:05:00.0"]);
        assert!(stuck["metrics"]["gpu.busy"]["detail"].as_str().unwrap().contains(file));

        let writer = std::fs::OpenOptions::new().write(true).open(machine.device(5).join(file));
        machine.set(5, file, content);
        drop(writer);
        stream.until(|frame| agent(frame, "gpu0")["metrics"]["gpu.busy"]["value"] == 40);
    }
}
