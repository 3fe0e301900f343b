//! Prometheus families, types, labels and values, and the HTTP routes.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};
use tempfile::TempDir;

use super::expected::{assert_json, assert_lines};
use super::recordings::export;
use super::{
    Workspace, binary_under_test, machines, need_release_binary, parse, stdout, stdout_with_status,
};
use crate::support::{Server, agent, free_port, need_program, value, wait_until};

/// A line of a page that holds a sample.
struct Sample {
    name: String,
    /// Each `name="value"`, sorted, since their order means nothing.
    labels: Vec<String>,
    value: f64,
}

fn samples(page: &str) -> Vec<Sample> {
    let mut samples = Vec::new();
    for line in page.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, rest) = line.split_once('{').unwrap();
        let (labels, numbers) = rest.rsplit_once("\"} ").unwrap();
        let mut labels: Vec<_> = labels.split("\",").map(|label| format!("{label}\"")).collect();
        labels.sort();
        let value = numbers.split(' ').next().unwrap().parse().unwrap();
        samples.push(Sample { name: name.into(), labels, value });
    }
    samples
}

/// `NAME TYPE` for each family, and `NAME{LABEL,...}` for each set of label names.
fn families(page: &str) -> BTreeSet<String> {
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let mut lines: BTreeSet<_> = types.map(String::from).collect();
    for sample in samples(page) {
        let names: Vec<_> = sample.labels.iter().map(|l| l.split_once('=').unwrap().0).collect();
        lines.insert(format!("{}{{{}}}", sample.name, names.join(",")));
    }
    lines
}

/// The last value of each series, but for the one that names the version.
fn series(page: &str) -> Value {
    let mut series = Map::new();
    for sample in samples(page).into_iter().filter(|sample| sample.name != "rocount_build_info") {
        let key = format!("{}{{{}}}", sample.name, sample.labels.join(","));
        series.insert(key, sample.value.into());
    }
    series.into()
}

#[test]
fn the_families_and_series_of_recorded_frames() {
    let cases = [
        ("training", "gpu5"),
        ("partitions", "gpu0.1"),
        ("amd", "gpu0,cpu"),
        ("amd_tables", "gpu0,gpu1"),
        ("events", "gpu0"),
        ("nvidia", "gpu0"),
    ];
    let mut all_families = BTreeSet::new();
    for (name, agents) in cases {
        let flags = format!("--format prometheus --metric-names amd --agent {agents}");
        let page = export(name, &flags);
        assert_json(&format!("prometheus_{name}"), &series(&page));
        all_families.extend(families(&page));
    }
    assert_lines("prometheus_recorded", &all_families);
}

fn serve(workspace: &Workspace, binary: &Path, flags: &str) -> Server {
    let port = free_port();
    let run = workspace.run_with(binary, &format!("serve --listen 127.0.0.1:{port} {flags}"));
    let server = Server::start(run.0, port);
    wait_until("it has a frame", || server.request("GET /health").0 == 200);
    server
}

#[test]
fn the_families_that_serve_offers_under_each_set_of_names() {
    let workspace = Workspace::empty();
    for (name, flags) in [("rocount", ""), ("amd", "--metric-names amd")] {
        let flags = format!("--demo --all --agent gpu0,gpu1 --interval 100ms {flags}");
        let server = serve(&workspace, &workspace.binary, &flags);
        let mut page = String::new();
        wait_until("it has rates", || {
            page = server.request("GET /metrics").1;
            page.contains("rocount_energy_joules_total{") && page.contains("rocount_verdict{")
        });
        assert_lines(&format!("prometheus_serve_{name}"), &families(&page));
    }
}

#[test]
fn the_families_of_a_snapshot() {
    let page = stdout(Workspace::empty().run("snapshot --demo=faults --format prometheus"));
    assert_lines("prometheus_snapshot", &families(&page));
}

#[test]
fn the_http_routes() {
    let workspace = Workspace::empty();
    let server = serve(&workspace, &workspace.binary, "--demo --agent gpu0");
    for (request, status) in [
        ("GET /metrics", 200),
        ("HEAD /metrics", 200),
        ("GET /health", 200),
        ("GET /", 200),
        ("GET /missing", 404),
        ("POST /metrics", 405),
    ] {
        assert_eq!(server.request(request).0, status, "{request}");
    }
}

#[test]
fn each_version_reads_a_fleet_that_the_other_serves() {
    let Some(release) = need_release_binary() else { return };
    let Some(program) = need_program("prometheus") else { return };
    let ours = binary_under_test();
    for (client, host) in [(&ours, &release), (&release, &ours)] {
        let workspace = machines::amd();
        let server = serve(&workspace, host, "--root .");
        let storage = TempDir::new().unwrap();
        let prometheus = Server::prometheus(&program, storage.path(), &[server.address()]);
        let arguments = format!("snapshot --prometheus http://{}", prometheus.address());
        let mut text = String::new();
        wait_until("the host is scraped", || {
            text = stdout_with_status(workspace.run_with(client, &arguments), &[0, 3]);
            text.contains(r#""power.draw":{"value":120"#)
        });
        let frame = parse(&text);
        assert_eq!(value(&frame, "gpu0", "power.draw"), 120.0);
        assert_eq!(agent(&frame, "gpu0")["pci"], "0000:05:00.0");
    }
}
