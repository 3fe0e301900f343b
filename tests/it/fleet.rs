//! `--prometheus` on other exporters, on awkward scrape configs, and on other servers.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Pty, Run, Server, agent, answer_http, free_port, need_program, value, wait_until,
    write_scrape_config,
};

/// An exporter that always has this page.
fn exporter(page: String) -> String {
    answer_http(move |_| page.clone())
}

fn demo_page(host: &str) -> String {
    Run::new("--demo snapshot --format prometheus --metric-names amd")
        .text()
        .replace("demo-node", host)
}

fn lines(labels: &str, values: &[(&str, f64)]) -> String {
    values.iter().map(|(name, value)| format!("{name}{{{labels}}} {value}\n")).collect()
}

/// With the default counters. `gpu0` multiplies matrices, `gpu1` is busy in another way, and `gpu2` has MIG.
fn dcgm_page(host: &str) -> String {
    let of = |gpu: u32, more: &str, busy, tensor| {
        let labels = format!(
            r#"gpu="{gpu}",UUID="GPU-{gpu}",pci_bus_id="00000000:1{gpu}:00.0",modelName="NVIDIA H100",Hostname="{host}"{more}"#
        );
        let values = [
            ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", busy),
            ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", tensor),
            ("DCGM_FI_PROF_DRAM_ACTIVE", 0.125),
            ("DCGM_FI_DEV_FB_USED", 1024.0),
            ("DCGM_FI_DEV_FB_FREE", 3072.0),
            ("DCGM_FI_DEV_POWER_USAGE", 300.0),
            ("DCGM_FI_DEV_SM_CLOCK", 1980.0),
            ("DCGM_FI_DEV_MEMORY_TEMP", 0.0),
        ];
        lines(&labels, &values)
    };
    [
        of(0, r#",pod="a""#, 1.0, 0.75),
        of(0, r#",pod="b""#, 1.0, 0.75),
        of(1, "", 1.0, 0.0),
        of(2, r#",GPU_I_ID="1""#, 0.25, 0.0),
        of(2, r#",GPU_I_ID="2""#, 0.0, 0.0),
    ]
    .concat()
}

/// One GPU in two partitions, of which the second gives 0 for what only the whole has.
fn amd_page() -> String {
    let of = |partition: u32, whole: f64| {
        let labels = format!(
            r#"gpu_id="{partition}",serial_number="7",gpu_partition_id="{partition}",card_series="AMD Instinct MI300X",hostname="amd1""#
        );
        let values = [
            ("amd_gpu_total_vram", 1000.0),
            ("amd_gpu_used_vram", 10.0 + f64::from(partition)),
            ("amd_gpu_package_power", 600.0 * whole),
            ("amd_gpu_gfx_activity", 99.0 * whole),
            ("amd_gpu_umc_activity", 80.0 * whole),
        ];
        lines(&labels, &values)
    };
    of(0, 1.0) + &of(1, 0.0)
}

/// The frames and what it says on stderr, once `is_ready` accepts those.
fn snapshot_once(server: &Server, is_ready: impl Fn(&[Value], &str) -> bool) -> Vec<Value> {
    let mut frames = Vec::new();
    wait_until("the fleet is as expected", || {
        let run = Run::new(&format!("snapshot --prometheus {}", server.address()));
        let output = run.env("NO_PROXY", "127.0.0.1").output();
        frames =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
        is_ready(&frames, &String::from_utf8_lossy(&output.stderr))
    });
    frames
}

fn hosts(frames: &[Value]) -> Vec<&str> {
    frames.iter().map(|frame| frame["host"].as_str().unwrap()).collect()
}

fn has_scraped(server: &Server, count: usize) -> bool {
    let answer = server.request("GET /api/v1/query?query=sum(up)").1;
    answer.contains(&format!("\"{count}\"]"))
}

#[test]
fn other_exporters_give_portable_metrics_and_verdicts_and_each_gpu_shows_once() {
    let Some(program) = need_program("prometheus") else { return };
    let scratch = TempDir::new().unwrap();
    let pages = [
        amd_page(),
        dcgm_page("nv1"),
        demo_page("ours"),
        // The same GPUs from a pod, and another exporter on a host that has ours.
        dcgm_page("pod-x7"),
        amd_page().replace("amd1", "ours.example"),
    ];
    let server = Server::prometheus(&program, scratch.path(), &pages.map(exporter));
    wait_until("all are scraped", || has_scraped(&server, 5));
    let frames = snapshot_once(&server, |frames, _| !frames.is_empty());
    assert_eq!(hosts(&frames), ["amd1", "nv1", "ours"]);

    let (amd, nvidia) = (&frames[0], &frames[1]);
    let names = ["gpu.busy", "matrix.busy", "vram.used", "vram.total", "power.draw", "clock.gfx"];
    assert_eq!(
        names.map(|name| value(nvidia, "gpu0", name)),
        [100.0, 75.0, 1_073_741_824.0, 4_294_967_296.0, 300.0, 1.98e9]
    );
    let has = |frame, id, name: &str| agent(frame, id)["metrics"].get(name).is_some();
    assert!(!has(nvidia, "gpu0", "temp.memory") && !has(nvidia, "gpu2", "gpu.busy"));
    assert_eq!(
        [value(nvidia, "gpu2", "power.draw"), value(nvidia, "gpu2.1", "gpu.busy")],
        [300.0, 25.0]
    );
    let verdict = |frame, id| &agent(frame, id)["verdict"]["kind"];
    assert_eq!(
        json!([verdict(nvidia, "gpu0"), verdict(nvidia, "gpu1"), verdict(amd, "gpu0")]),
        json!(["compute_bound", null, "memory_bound"])
    );
    assert_eq!(
        [value(amd, "gpu0", "power.draw"), value(amd, "gpu0.1", "vram.used")],
        [600.0, 11.0 * 1_048_576.0]
    );
    assert!(!has(amd, "gpu0.1", "power.draw") && !has(amd, "gpu0.1", "gpu.busy"));
}

#[test]
fn hosts_with_one_instance_stay_apart_and_a_dropped_one_is_lost_with_its_age() {
    let Some(program) = need_program("prometheus") else { return };
    let scratch = TempDir::new().unwrap();
    let targets = ["a", "b"].map(|host| exporter(demo_page(host)));
    let mut server = Server::prometheus(&program, scratch.path(), &[]);
    let mut scrape = |targets: &[String]| {
        server.kill();
        let one_instance = "relabel_configs: [{target_label: instance, replacement: local}, {source_labels: [__address__], target_label: node}]";
        write_scrape_config(scratch.path(), targets, one_instance);
        server.restart();
        let is_scraped_twice = || {
            server
                .request("GET /api/v1/query?query=min(count_over_time(up[1m]))>bool+2")
                .1
                .contains("\"1\"]")
        };
        wait_until("all are scraped", || has_scraped(&server, 2) && is_scraped_twice());
        let is_dropped = targets.len() < 2;
        snapshot_once(&server, |frames, said| {
            frames.len() == 2
                && said.contains("b: Prometheus has had no values from local for") == is_dropped
        })
    };
    let frames = scrape(&targets);
    assert_eq!(hosts(&frames), ["a", "b"]);
    assert!(frames.iter().all(|frame| value(frame, "gpu7", "power.draw") > 0.0));
    let frames = scrape(&targets[..1]);
    assert!(value(&frames[0], "gpu7", "power.draw") > 0.0);
    assert_eq!(frames[1]["agents"], json!([]));
}

#[test]
fn a_host_outlives_its_exporters_pod_and_a_gpu_that_leaves_its_page_is_gone() {
    let Some(program) = need_program("prometheus") else { return };
    let scratch = TempDir::new().unwrap();
    let pages = [dcgm_page("nv1"), String::new()].map(|page| Arc::new(Mutex::new(page)));
    let targets = pages.clone().map(|page| answer_http(move |_| page.lock().unwrap().clone()));
    let set = |pod: usize, page: String| *pages[pod].lock().unwrap() = page;
    let server = Server::prometheus(&program, scratch.path(), &targets);
    let flags = format!("--prometheus {} --interval 300ms", server.address());
    let mut pty = Pty::open(&flags, |_, command| command.env("NO_PROXY", "127.0.0.1"));
    pty.see(&["nv1", "900 W"]);

    set(1, dcgm_page("nv1").replace(" 300\n", " 200\n"));
    wait_until("both are scraped", || {
        server.request("GET /api/v1/query?query=count(DCGM_FI_DEV_FB_USED)").1.contains("\"10\"]")
    });
    set(0, "not a page".into());
    pty.see(&["nv1", "600 W"]);
    pty.see(&["1 host, 3 GPUs"]);

    let page = dcgm_page("nv1");
    set(1, page.split_inclusive('\n').filter(|line| !line.contains("GPU-1")).collect());
    pty.see(&["nv1 gpu1", "gone"]);
    pty.press("\r6");
    pty.see(&["gpu0", "not sure"]);

    set(1, "not a page".into());
    snapshot_once(&server, |frames, said| frames.len() == 2 && said.contains("cannot scrape"));
}

#[test]
fn no_host_flaps_on_victoria_metrics() {
    let Some(program) = need_program("victoria-metrics") else { return };
    let scratch = TempDir::new().unwrap();
    let targets = [demo_page("a"), demo_page("b"), dcgm_page("c")].map(exporter);
    let server = Server::victoria_metrics(&program, scratch.path(), &targets);
    snapshot_once(&server, |frames, said| frames.len() == 3 && said.is_empty());
    let stream = format!("stream --prometheus {} --interval 300ms --count 8", server.address());
    let frames = Run::new(&stream).env("NO_PROXY", "127.0.0.1").json_lines();
    assert_eq!(frames.len(), 24);
    assert!(frames.iter().all(|frame| value(frame, "gpu0", "power.draw") > 0.0));
}

#[test]
fn logins_headers_proxies_and_warnings_work_as_in_curl() {
    let (sender, heads) = mpsc::channel();
    let api = answer_http(move |head| {
        sender.send(head.to_owned()).unwrap();
        json!({"data": {"result": []}, "warnings": ["a store is down"]}).to_string()
    });
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("headers");
    fs::write(&file, "\u{feff}Authorization: Bearer t0ken \r\n\r\nX-Scope-OrgID:lab\r\n").unwrap();
    let ask = |run: Run| {
        let said = String::from_utf8(run.output().stderr).unwrap();
        assert_eq!(said.matches("warns: a store is down").count(), 1, "{said}");
        heads.try_iter().last().unwrap()
    };
    let without_proxies = |arguments: String| {
        let mut run = Run::new(&arguments);
        for name in ["no_proxy", "NO_PROXY", "http_proxy", "all_proxy", "ALL_PROXY"] {
            run.0.env_remove(name);
        }
        run.env("https_proxy", "http://127.0.0.1:1")
    };
    let head = ask(without_proxies(format!("snapshot --prometheus http://me:p%40ss@{api}/sub/")));
    assert!(
        head.starts_with("GET /sub/api/v1/query?") && head.contains("Basic bWU6cEBzcw=="),
        "{head}"
    );
    let with_file = format!("snapshot --prometheus {api} --prometheus-header @{}", file.display());
    let head = ask(without_proxies(with_file));
    assert!(
        head.contains("authorization: Bearer t0ken\n") && head.contains("x-scope-orgid: lab"),
        "{head}"
    );

    let proxied = without_proxies(format!("snapshot --prometheus {api}"));
    assert!(proxied.env("http_proxy", "http://127.0.0.1:1").error(3).contains("refused"));
    let said =
        Run::new(&format!("snapshot --prometheus {api} --prometheus-header s3cret")).error(2);
    assert!(said.contains("expected 'Name: value'") && !said.contains("s3cret"));
}

#[test]
fn https_works_with_a_certificate_that_the_system_trusts_and_with_no_other() {
    let Some((program, openssl)) = need_program("prometheus").zip(need_program("openssl")) else {
        return;
    };
    let scratch = TempDir::new().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false";
    let made = Command::new(openssl).args(request.split(' ')).current_dir(&scratch).output();
    assert!(made.unwrap().status.success());
    let web = "tls_server_config: {cert_file: cert.pem, key_file: key.pem}";
    fs::write(scratch.path().join("web.yml"), web).unwrap();
    let config = write_scrape_config(scratch.path(), &[exporter(dcgm_page("nv1"))], "");
    let (port, mut command) = (free_port(), Command::new(program));
    command.current_dir(&scratch).env("NO_PROXY", "127.0.0.1").arg("--config.file").arg(config);
    command.args(["--web.config.file=web.yml", &format!("--web.listen-address=127.0.0.1:{port}")]);
    let server = Server::start(command, port);

    let snapshot = || {
        let run = Run::new(&format!("snapshot --prometheus https://{}", server.address()));
        run.env("NO_PROXY", "127.0.0.1")
    };
    wait_until("its host is seen", || {
        let output = snapshot().env("SSL_CERT_FILE", scratch.path().join("cert.pem")).output();
        String::from_utf8_lossy(&output.stdout).contains("nv1")
    });
    assert!(snapshot().error(3).contains("certificate"));
}
