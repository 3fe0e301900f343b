//! All captured machines, against what AMD's library and a second decoder read from them.

use std::fs;

use serde_json::Value;

use crate::support::{Machine, assert_near, shared};

/// Our name, the library's, what turns its number into ours, and the table's field for the same.
const SENSORS: [(&str, &str, f64, &str); 18] = [
    ("gpu.busy", "/busy_percent", 1.0, "average_gfx_activity"),
    ("mem.busy", "/memory_busy_percent", 1.0, ""),
    ("vram.used", "/vram_used_bytes", 1.0, ""),
    ("vram.total", "/vram_total_bytes", 1.0, ""),
    ("vram.visible_used", "/vis_vram_used_bytes", 1.0, ""),
    ("gtt.used", "/gtt_used_bytes", 1.0, ""),
    ("gtt.total", "/gtt_total_bytes", 1.0, ""),
    ("power.draw", "/power_microwatts", 1e-6, ""),
    ("power.cap", "/power_cap_microwatts", 1e-6, ""),
    ("temp.edge", "/temp_edge_millicelsius", 1e-3, ""),
    ("temp.junction", "/temp_junction_millicelsius", 1e-3, ""),
    ("temp.junction.limit", "/temp_junction_critical_millicelsius", 1e-3, ""),
    ("temp.memory", "/temp_memory_millicelsius", 1e-3, ""),
    ("fan.speed", "/fan_rpm", 1.0, ""),
    ("voltage.gfx", "/vddgfx_millivolts", 1e-3, ""),
    ("ecc.corrected", "/ecc_umc/correctable", 1.0, ""),
    ("clock.gfx", "/gpu_metrics/current_gfxclk", 1e6, ""),
    ("clock.memory", "/gpu_metrics/current_uclk", 1e6, ""),
];

/// Where we differ from the library by choice: the machine, the sensor and our value.
const DIFFERENCES: [(&str, &str, Option<f64>); 3] = [
    // The firmware's mean, where the library gives the clock of the moment.
    ("rx6900xt", "clock.gfx", Some(41e6)),
    ("rx6900xt", "clock.memory", Some(993e6)),
    // The driver gives a constant 0 V for this chip.
    ("strixpoint", "voltage.gfx", None),
];

/// The library's names for the kernel's fields, where they differ.
const RENAMED: [(&str, &str); 6] = [
    ("current_socket_power", "curr_socket_power"),
    ("vram_max_bandwidth", "mem_max_bandwidth"),
    ("current_gfxclks", "current_gfxclk"),
    ("current_socclks", "current_socclk"),
    ("current_vclk0s", "current_vclk0"),
    ("current_dclk0s", "current_dclk0"),
];

#[test]
fn values_agree_with_the_oracles_on_every_machine() {
    let Some(directory) = shared("data/machines") else { return };
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".tar.gz")?.to_owned())).collect();
    assert!(names.len() >= 21);
    let mut compared = 0;
    for name in names {
        println!("{name}");
        let machine = Machine::captured(&name).unwrap();
        let expected: Value =
            serde_json::from_slice(&fs::read(machine.path().join("expected.json")).unwrap())
                .unwrap();
        let frame = machine.run("snapshot --all --window 0").json();
        let agents = frame["agents"].as_array().unwrap();
        let devices = expected["rocm_smi"]["devices"].as_array().unwrap();

        let is_leaf = |a: &&Value| {
            a["kind"] != "cpu" && !agents.iter().any(|other| other["parent"] == a["id"])
        };
        assert_eq!(agents.iter().filter(is_leaf).count(), devices.len());
        for (leaf, device) in agents.iter().filter(is_leaf).zip(devices) {
            let gpu = agents.iter().find(|agent| agent["id"] == leaf["parent"]).unwrap_or(leaf);
            compare_identity(leaf, device, devices);
            if device["partition_id"].as_u64().unwrap_or(0) > 0 {
                assert_eq!(leaf["metrics"]["vram.total"]["value"], device["vram_total_bytes"]);
                continue;
            }
            compared += compare_sensors(&name, gpu, device);
            compared += compare_table(gpu, &device["gpu_metrics"], true);
            let second_opinion =
                &expected["libdrm_amdgpu_sys"]["gpu_metrics"][gpu["pci"].as_str().unwrap()];
            compared += compare_table(gpu, second_opinion, false);
        }
    }
    println!("{compared} values compared");
    assert!(compared > 3000, "only {compared} values were compared");
}

fn compare_identity(agent: &Value, device: &Value, devices: &[Value]) {
    // The library gives a partition's number as the PCI function.
    assert_eq!(agent["pci"].as_str().unwrap()[..11], device["bdf"].as_str().unwrap()[..11]);
    assert!(agent["arch"].as_str().unwrap().starts_with("gfx"));
    assert!(!agent["name"].as_str().unwrap().contains("1002:"), "{}", agent["name"]);
    if let Some(id) = device["unique_id"].as_u64().filter(|&id| id != 0) {
        assert_eq!(agent["uuid"], format!("GPU-{id:016x}"));
    }
    let earlier = |node: u64| {
        devices.iter().filter(|other| other["kfd_node"].as_u64() < Some(node)).count() as u64
    };
    assert_eq!(agent["hip_index"].as_u64(), device["kfd_node"].as_u64().map(earlier));
}

fn compare_sensors(machine: &str, gpu: &Value, device: &Value) -> usize {
    let pairs = SENSORS.iter().filter_map(|&(name, pointer, factor, field)| {
        // The files of a captured card were read a moment apart, and we prefer the table.
        let expected =
            device["gpu_metrics"][field].as_f64().or(device.pointer(pointer)?.as_f64())?;
        Some((name, expected * factor))
    });
    let check = |&(name, expected): &(&str, f64)| {
        let reading = &gpu["metrics"][name];
        if let Some(&(.., ours)) = DIFFERENCES.iter().find(|row| (row.0, row.1) == (machine, name))
        {
            return assert_eq!(reading["value"].as_f64(), ours, "{name}");
        }
        assert_near(
            reading["value"].as_f64().unwrap_or_else(|| panic!("{name} is {reading}")),
            expected,
            1e-9,
        );
    };
    pairs.inspect(check).count()
}

fn compare_table(gpu: &Value, table: &Value, is_from_library: bool) -> usize {
    let is_apu = table["common_header"]["format_revision"].as_u64() > Some(1);
    let Some(mut fields) = table.as_object().cloned() else { return 0 };
    for (theirs, ours) in RENAMED {
        fields.remove(theirs).and_then(|value| fields.insert(ours.into(), value));
    }
    let slots = fields.remove("xcp_stats").unwrap_or_default();
    for name in slots[0].as_object().into_iter().flat_map(|slot| slot.keys()) {
        let all = slots.as_array().unwrap().iter().flat_map(|slot| slot[name].as_array().unwrap());
        fields.insert(name.clone(), all.cloned().collect());
    }
    let mut compared = 0;
    for (field, expected) in fields {
        let reading = &gpu["metrics"][format!("gpu_metrics.{field}")];
        // The library scales this one, and fills in fields that the table does not have.
        if reading.is_null() || (is_from_library && field == "firmware_timestamp") {
            continue;
        }
        let is_present = |raw: &u64| ![0xffff, 0xffff_ffff, u64::MAX].contains(raw);
        let raw = expected.as_array().map_or(std::slice::from_ref(&expected), Vec::as_slice);
        let raw: Vec<_> = raw.iter().filter_map(Value::as_u64).filter(is_present).collect();
        let ours =
            reading["instances"].as_array().map_or(std::slice::from_ref(reading), Vec::as_slice);
        let ours: Vec<_> = ours.iter().filter_map(|instance| instance["value"].as_f64()).collect();
        assert_eq!(ours.len(), raw.len(), "{field}: {reading} against {expected}");
        for (ours, raw) in ours.into_iter().zip(raw) {
            assert_near(
                ours,
                raw as f64 * factor(&field, reading["unit"].as_str().unwrap(), is_apu),
                1e-9,
            );
            compared += 1;
        }
    }
    compared
}

/// From the kernel's number to a base unit, worked out apart from the program's own table.
fn factor(field: &str, unit: &str, is_apu: bool) -> f64 {
    match (unit, field) {
        ("celsius", _) if is_apu => 0.01,
        ("watts", _) if is_apu => 1e-3,
        ("volts", _) => 1e-3,
        ("hertz", _) => 1e6,
        ("joules", _) => 1.0 / 65536.0,
        ("bytes", _) => 1e3,
        (_, "system_clock_counter") => 1e-9,
        (_, "firmware_timestamp") => 1e-8,
        (_, "time_filter_alphavalue") => 1e-6,
        (_, "pcie_link_speed") => 1e8,
        (_, "mem_max_bandwidth") => 1e9,
        (_, "xgmi_link_speed") => 1e9 / 8.0,
        (_, "pcie_bandwidth_inst") => 1e6 / 8.0,
        ("bytes_per_second", _) => 1e6,
        _ => 1.0,
    }
}
