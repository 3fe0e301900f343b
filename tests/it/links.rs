//! Which GPU is joined to which, and what flows.

use serde_json::{Value, json};

use crate::support::{Machine, Nvidia, Pty, agent, assert_near, need_perf_events, table, value};

const TABLE_1_8: (u8, u8, u16) = (1, 8, 3872);

fn view(machine: &Machine) -> Pty {
    let mut pty =
        Pty::open(&format!("--root {} --interval 100ms", machine.path().display()), |_, _| ());
    pty.press("3");
    pty
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

/// At `second`, port 1 has carried 8 GB for each second and port 2 half that.
fn set_table(machine: &Machine, bus: u8, second: u64, port_2: u64) {
    let link = [(72, 2, 16), (74, 2, 32), (266, 2, 1), (268, 2, port_2)];
    let totals = [
        (32, 8, second * 1_000_000_000),
        (200, 8, 0),
        (208, 8, second * 8_000_000),
        (216, 8, second * 4_000_000),
    ];
    machine.set(bus, "gpu_metrics", table(TABLE_1_8, &[link, totals].concat()));
}

#[test]
fn ports_lead_to_peers_only_where_both_ends_say_so() {
    let machine = Machine::empty();
    // The hive's own numbering is not PCI's.
    let cables = [
        (5, "02:01 ->  03:02\n02:02 ->  01:01\n"),
        (6, "03:02 ->  02:01\n03:01 ->  01:02\n"),
        (7, "01:01 ->  02:02\n"),
    ];
    for (bus, cables) in cables {
        machine.add_gpu(bus, 0x74a1);
        machine.set(bus, "xgmi_hive_info/xgmi_hive_id", "255\n");
        machine.set(bus, "xgmi_port_num", cables);
        machine.set(bus, "numa_node", if bus == 7 { "-1" } else { "1" });
        set_table(&machine, bus, 1, 1);
    }
    let mut stream = machine.run("stream --interval 100ms").stream();
    let frame = stream.frame();
    let (first, second) = (agent(&frame, "gpu0"), agent(&frame, "gpu1"));
    assert_eq!(
        json!([first["hive"], first["numa_node"], agent(&frame, "gpu2")["numa_node"]]),
        json!(["00000000000000ff", 1, null])
    );
    assert_eq!(column(&first["links"], "peer"), json!(["gpu1", "gpu2"]));
    assert_eq!(column(&second["links"], "peer"), json!([null, "gpu0"]));

    set_table(&machine, 5, 2, 1);
    let frame = stream.until(|frame| agent(frame, "gpu0")["links"][0]["tx"].is_number());
    let links = &agent(&frame, "gpu0")["links"];
    assert_eq!(
        json!([column(links, "tx"), links[0]["capacity"]]),
        json!([[8_000_000_000_u64, 4_000_000_000_u64], 64_000_000_000_u64])
    );
    set_table(&machine, 5, 3, 0);
    assert_eq!(stream.event("link_down")["message"], "XGMI port 2 to gpu2 is down");
}

#[test]
fn an_mi300x_without_a_port_map_is_shown_by_port() {
    let Some(machine) = Machine::captured("mi300x-8") else { return };
    let frame = machine.run("snapshot --window 0").json();
    let gpu = agent(&frame, "gpu0");
    assert_eq!(column(&gpu["links"], "port"), json!([1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(column(&gpu["links"], "peer"), json!(vec![Value::Null; 7]));
    assert_eq!(column(&gpu["peers"], "capacity"), json!(vec![64_000_000_000_u64; 7]));
    assert_eq!(
        ["xgmi.up", "pcie.width", "pcie.speed", "pcie.replays"]
            .map(|name| value(&frame, "gpu0", name)),
        [7.0, 16.0, 32e9, 0.0]
    );
    let pty = view(&machine);
    pty.see(&["by port; their peers are not known"]);
    pty.see(&["gpu7", "A", "7/7", "64.0 GB/s", "x16"]);
}

#[test]
fn the_mi210s_two_hives_show_and_so_does_its_lack_of_counters() {
    let Some(machine) = Machine::captured("mi210-8") else { return };
    let frame = machine.run("snapshot --window 0").json();
    assert_eq!(column(&agent(&frame, "gpu0")["peers"], "id"), json!(["gpu1", "gpu2", "gpu3"]));
    assert_ne!(agent(&frame, "gpu0")["hive"], agent(&frame, "gpu4")["hive"]);
    let pty = view(&machine);
    pty.see(&["these chips have no counter"]);
    pty.see(&["gpu4", " B ", "50.0 GB/s"]);
}

#[test]
fn the_event_groups_feed_the_links_of_an_mi50() {
    let Some(machine) = need_perf_events().and(Machine::captured("mi50-2-softpmu")) else { return };
    let frame = machine.run("snapshot --window 300ms").json();
    let links = &agent(&frame, "gpu0")["links"];
    assert_eq!(
        json!([column(links, "port"), column(links, "peer")]),
        json!([[0, 1], [null, null]])
    );
    assert_near(links[0]["tx"].as_f64().unwrap(), 32e9, 0.05);
}

#[test]
fn nvlink_has_peers_unless_it_goes_through_a_switch() {
    let nvidia = Nvidia::h100(3);
    nvidia.set("ports 3, ports_down 4, far_bus.0 17, far_bus.1 16, far_bus.2 200, gpm63 10, gpm65 20, gpm67 0, pcie_width 8, pcie_replays 5");
    let frame = nvidia.run("snapshot").json();
    let links = &agent(&frame, "gpu0")["links"];
    assert_eq!(
        json!([column(links, "peer"), column(links, "up")]),
        json!([["gpu1", "gpu1", null], [true, true, false]])
    );
    assert_eq!(
        json!([column(links, "tx"), links[0]["capacity"]]),
        json!([[10 << 20, 20 << 20, 0], 25_000_000_000_u64])
    );
    assert_eq!(column(&agent(&frame, "gpu2")["links"], "peer"), json!([null, null, null]));
    assert_eq!(
        agent(&frame, "gpu0")["metrics"]["pcie.width"],
        json!({"value": 8, "unit": "count", "limit": 16})
    );
    assert_eq!(["pcie.speed", "pcie.replays"].map(|name| value(&frame, "gpu0", name)), [32e9, 5.0]);
}
