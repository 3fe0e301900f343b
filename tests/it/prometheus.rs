//! `serve`, and a fleet seen through the real Prometheus.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Machine, Nvidia, Pty, Run, Server, agent, free_port, need_program, repository, value,
    wait_until,
};

const NO_PROXY: &str = "127.0.0.1";

fn serve(run: impl Fn(&str) -> Run, more: &str) -> Server {
    let port = free_port();
    let server =
        Server::start(run(&format!("serve --interval 100ms --listen {port} {more}")).0, port);
    wait_until("it is healthy", || server.request("GET /health").0 == 200);
    server
}

/// The value of the one series of `family` whose labels hold `labels`.
fn sample(page: &str, family: &str, labels: &str) -> Option<f64> {
    let mut lines = page
        .lines()
        .filter(|line| line.starts_with(&format!("{family}{{")) && line.contains(labels));
    let value = lines.next()?.rsplit(' ').next()?.parse().ok();
    assert_eq!(lines.next(), None);
    value
}

fn machine(busy: u32) -> Machine {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    machine.set(5, "gpu_busy_percent", busy.to_string());
    machine
}

#[test]
fn values_are_in_base_units_with_their_labels_and_gaps_are_left_out() {
    let machine = machine(40);
    machine.set(5, "product_name", "a \"b\" \\");
    machine.set(5, "ras/umc_err_count", "ue: 0\nce: 3\n");
    [0, 1].into_iter().for_each(|partition| drop(machine.add_kfd_node(5, partition, 90402, 1)));
    machine.add_kfd_process(21, 1281, 4096);
    machine.write("proc/21/comm", "train");
    machine.write("proc/21/cgroup", "0::/slurm/job_77");
    let page = machine.run("snapshot --format prometheus").text();
    let gpu = r#"agent="gpu0",pci="0000:05:00.0",job_id="77"}"#;
    let of_gpu = |family| sample(&page, family, gpu);
    assert_eq!(of_gpu("rocount_gpu_busy_ratio"), Some(0.4));
    assert_eq!(of_gpu("rocount_vram_used_bytes"), Some(1_073_741_824.0));
    assert_eq!(sample(&page, "rocount_ecc_corrected_total", r#"pci="0000:05:00.0"}"#), Some(3.0));
    let streamed = machine.run("stream --interval 10ms --count 1 --format prometheus").text();
    assert!(streamed.contains("link_down") && !streamed.contains("vm_fault"), "nothing listens");
    assert!(
        page.contains("# TYPE rocount_ecc_corrected_total counter")
            && page.contains(r#"name="a \"b\" \\""#)
    );
    assert!(!page.contains("fan_speed") && !page.contains("rocount_energy"));
    assert_eq!(
        sample(
            &page,
            "rocount_process_vram_used_bytes",
            r#"partition="1",pid="21",name="train",job_id="77""#
        ),
        Some(4096.0)
    );
}

#[test]
fn amds_names_come_in_amds_units() {
    let frame = Run::new("--demo snapshot").json();
    let page = Run::new("--demo snapshot --format prometheus --metric-names amd").text();
    let of = |family| {
        sample(
            &page,
            family,
            r#"hostname="demo-node",simulated="true",gpu_id="3",gpu_partition_id="0""#,
        )
        .unwrap()
    };
    assert_eq!(["gpu_total_vram", "pcie_max_speed", "gpu_health"].map(of), [196_608.0, 32.0, 1.0]);
    assert_eq!(of("gpu_used_vram") + of("gpu_free_vram"), 196_608.0);
    assert_eq!(
        ["gpu_gfx_activity", "gpu_package_power"].map(of),
        ["gpu.busy", "power.draw"].map(|name| value(&frame, "gpu3", name))
    );
    assert_eq!(
        sample(
            &page,
            "gpu_clock",
            r#"0003",card_model="AMD Instinct MI300X",job_id="4182",clock_type="memory""#
        ),
        Some(1300.0)
    );
}

#[test]
fn amds_dashboards_find_a_card_by_its_part_number_and_with_their_prefix() {
    let machine = machine(40);
    machine.set(5, "product_number", "102-G30211-00\n");
    let page = machine.run("snapshot --format prometheus --metric-names amd_prefixed").text();
    let of = |family| sample(&page, family, r#"card_model="102-G30211-00""#);
    assert_eq!(["amd_gpu_package_power", "gpu_package_power"].map(of), [Some(120.0), None]);
}

#[test]
fn an_nvidia_gpu_gets_none_of_amds_names_whatever_it_is_called() {
    let nvidia = Nvidia::h100(1);
    let run = nvidia.run("snapshot --format prometheus --metric-names amd");
    let page = run.env("STAND_IN_GPU_NAME", "Tesla T4").text();
    assert_eq!(sample(&page, "gpu_nodes_total", ""), Some(0.0));
    assert!(!page.contains("card_model") && !page.contains("gpu_health"), "{page}");
}

#[test]
fn health_is_left_out_while_the_count_of_errors_is_unknown() {
    let machine = Machine::empty();
    for (bus, counts) in [(5, "ue: 0\nce: 0\n"), (6, "ue: 2\nce: 0\n"), (7, "?\n")] {
        machine.add_gpu(bus, 0x74a1);
        machine.set(bus, "ras/umc_err_count", counts);
    }
    for partition in 0..2 {
        machine.add_kfd_node(6, partition, 90402, 4);
    }
    let page = machine.run("snapshot --format prometheus --metric-names amd").text();
    assert_eq!(sample(&page, "gpu_health", r#"gpu_id="1",gpu_partition_id="1""#), Some(0.0));
    let health =
        |gpu| sample(&page, "gpu_health", &format!(r#"gpu_id="{gpu}",gpu_partition_id="0""#));
    assert_eq!([0, 1, 2].map(health), [Some(1.0), Some(0.0), None]);
}

#[test]
fn a_total_is_the_sum_of_each_rate_over_its_window() {
    let page = Run::new("--demo stream --interval 20ms --count 1 --format prometheus").text();
    // A tick that is missed lengthens the window by a whole interval.
    let window = sample(&page, "rocount_energy_joules_total", "\"gpu0\"").unwrap()
        / sample(&page, "rocount_power_draw_watts", "\"gpu0\"").unwrap();
    assert!(
        ((window / 0.02).round() - window / 0.02).abs() < 1e-9 && window >= 0.02 - 1e-9,
        "{window}"
    );
    let [total, rate] = ["rocount_sq_waves_total", "rocount_sq_waves_per_second"]
        .map(|family| sample(&page, family, "\"gpu0\"").unwrap());
    assert!((total / rate - window).abs() < 1e-9);
}

#[test]
fn promtool_accepts_the_exposition_and_the_rules() {
    let Some(promtool) = need_program("promtool") else { return };
    let succeeds = |arguments: &str, input: &str| {
        let mut tool = Command::new(&promtool)
            .args(arguments.split(' '))
            .current_dir(repository())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        tool.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        tool.wait().unwrap().success()
    };
    for flags in [
        "--demo=faults --preset roofline,cache",
        "--demo=partitions",
        "--demo --metric-names amd",
        "--agent cpu",
    ] {
        let server = serve(Run::new, flags);
        wait_until("there are rates", || server.request("GET /metrics").1.contains("_per_second{"));
        assert!(succeeds("check metrics", &server.request("GET /metrics").1), "{flags}");
    }
    assert!(
        succeeds("check rules assets/packaging/prometheus/rules.yml", "")
            && succeeds("test rules tests/rules_test.yml", "")
    );
}

#[test]
fn neither_a_stuck_gpu_nor_idle_clients_hold_up_a_scrape() {
    let machine = machine(40);
    machine.add_gpu(6, 0x74a1);
    let server = serve(|arguments| machine.run(arguments), "");
    machine.block(5, "gpu_busy_percent");
    wait_until("it is noticed", || {
        server.request("GET /metrics").1.contains("state=\"unresponsive\"")
    });
    let idle = |_| {
        TcpStream::connect(server.address())
            .and_then(|mut idle| idle.write_all(b"GET /met").map(|()| idle))
            .unwrap()
    };
    let _idle: Vec<_> = (0..400).map(idle).collect();
    let (status, page) = server.request("GET /metrics");
    assert_eq!(
        (status, ["\"gpu0\"", "\"gpu1\""].map(|id| sample(&page, "rocount_gpu_busy_ratio", id))),
        (200, [None, Some(0.4)])
    );
    assert_eq!(
        ["GET /health", "GET /", "GET /x", "POST /metrics"]
            .map(|request| server.request(request).0),
        [200, 200, 404, 405]
    );
    assert!(
        Run::new(&format!("serve --listen {}", server.port))
            .error(3)
            .contains("cannot listen on 127.0.0.1:")
    );
}

fn query(prometheus: &Server, expression: &str) -> Value {
    let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
    serde_json::from_str(&prometheus.request(&format!("GET /api/v1/query?query={encoded}")).1)
        .unwrap_or_default()
}

#[test]
fn a_fleet_is_scraped_charted_and_viewed_and_survives_its_servers_being_killed() {
    let Some(program) = need_program("prometheus") else { return };
    let (scratch, machines) = (TempDir::new().unwrap(), [machine(41), machine(73)]);
    let [mut first, second] =
        machines.each_ref().map(|machine| serve(|arguments| machine.run(arguments), ""));
    let demo = serve(Run::new, "--demo");
    let mut prometheus = Server::prometheus(
        &program,
        scratch.path(),
        &[&first, &second, &demo].map(Server::address),
    );

    let dashboard: Value = serde_json::from_slice(
        &fs::read(repository().join("assets/packaging/prometheus/grafana.json")).unwrap(),
    )
    .unwrap();
    for target in dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let expression = target["expr"]
            .as_str()
            .unwrap()
            .replace("$host", ".*")
            .replace("$__rate_interval", "1m")
            .replace("$__range", "1m");
        wait_until(&format!("{expression} gives data"), || {
            query(&prometheus, &expression)["data"]["result"][0].is_object()
        });
    }
    wait_until("all are scraped", || {
        query(&prometheus, "sum(up)")["data"]["result"][0]["value"][1] == "3"
    });

    let flags = format!("--prometheus {} --interval 500ms", prometheus.address());
    let frames = Run::new(&format!("snapshot --prometheus {}", prometheus.address()))
        .env("NO_PROXY", NO_PROXY)
        .json_lines();
    let of = |name: &str| {
        frames.iter().find(|frame| frame["host"].as_str().unwrap().ends_with(name)).unwrap()
    };
    let direct = machines[1].run("snapshot").json();
    for metric in ["gpu.busy", "vram.used", "temp.junction", "power.draw"] {
        assert_eq!(
            agent(of(&second.address()), "gpu0")["metrics"][metric],
            agent(&direct, "gpu0")["metrics"][metric]
        );
    }
    let simulated = agent(of("demo-node"), "gpu5");
    assert_eq!(
        json!([
            of("demo-node")["simulated"],
            simulated["links"][0]["peer"],
            simulated["processes"][0]["job"]
        ]),
        json!([true, "gpu6", "4182"])
    );

    let mut pty = Pty::open(&flags, |_, command| command.env("NO_PROXY", NO_PROXY));
    pty.see(&["3 hosts, 10 GPUs"]);
    pty.see(&[&first.address(), "41%", "120 W"]);
    pty.see(&["demo-node gpu5", "throttled"]);
    // Its past, which the view never saw, is in the maximum.
    machines[1].set(5, "gpu_busy_percent", "12");
    pty.see(&[&second.address(), "12%"]);
    pty.press(&format!("/{}\r\r", second.port));
    pty.see(&["max 73%"]);
    pty.press("0\x1b");

    first.kill();
    pty.see(&[&first.address(), "lost", "cannot scrape"]);
    first.restart();
    pty.see(&[&first.address(), "41%"]);
    prometheus.kill();
    pty.see(&[&second.address(), "lost", "Prometheus at"]);
    assert!(
        Run::new(&format!("snapshot --prometheus {}", prometheus.address()))
            .env("NO_PROXY", NO_PROXY)
            .error(3)
            .contains("refused")
    );
    machines[1].set(5, "gpu_busy_percent", "55");
    prometheus.restart();
    pty.see(&[&second.address(), "55%"]);
}
