//! `jobs` and the Jobs view: on the demo, through ssh, in a recording, and through other exporters.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::cluster::Cluster;
use crate::support::{
    Machine, Pty, Run, Server, answer_http, assert_near, free_port, need_program, wait_until,
};

const POD: &str = "1b4e28ba-2fa1-11d2-883f-0016d3cca427";

fn jobs(list: &Value) -> &[Value] {
    list["jobs"].as_array().unwrap()
}

fn lost_share(job: &Value) -> f64 {
    job["lost_gpu_hours"].as_f64().unwrap() / job["gpu_hours"].as_f64().unwrap()
}

fn run_in(machine: &Machine, cgroup: &str) {
    machine.add_kfd_node(5, 0, 90402, 8);
    machine.add_kfd_process(21, 1280, 4096);
    machine.write("proc/21/comm", "train");
    machine.write("proc/21/cgroup", format!("0::/{cgroup}"));
}

fn run_in_pod(machine: &Machine) {
    run_in(machine, &format!("kubepods/burstable/pod{POD}/{}", "ab".repeat(32)));
    machine.write(format!("var/log/pods/vision_trainer-0_{POD}/main/0.log"), "");
    machine.write("var/log/pods/kube-system_dns_5d41402abc4b2a76b9719d911017c592/dns/0.log", "");
}

/// Job 77 has the GPUs that are 41% and 73% busy, and a pod the one that is 95% busy.
fn cluster() -> Cluster {
    let cluster = Cluster::new();
    let [first, second, third] = &cluster.machines;
    run_in(first, "slurm/job_77");
    run_in(second, "slurm/job_77");
    run_in_pod(third);
    cluster
}

fn assert_is_of_the_cluster(list: &Value) {
    let hosts = |job: &Value| job["hosts"].as_array().unwrap().len();
    let facts = |job: &Value| json!([job["kind"], job["name"], hosts(job), job["gpus"]]);
    assert_eq!(
        Vec::from_iter(jobs(list).iter().map(facts)),
        [json!(["slurm", "77", 2, 2]), json!(["pod", "vision/trainer-0", 1, 1])]
    );
    assert_near(lost_share(&jobs(list)[0]), 0.43, 0.15);
    assert_near(lost_share(&jobs(list)[1]), 0.05, 1e-6);
}

#[test]
fn a_job_is_followed_across_its_hosts_live_and_in_a_recording() {
    let cluster = cluster();
    let watch = Run::new("jobs --host node[1-3] --interval 100ms --duration 3s --format json");
    assert_is_of_the_cluster(&cluster.flags().into_iter().fold(watch, Run::arg).json());

    cluster.record("--host node[1-3] --interval 100ms --count 30").text();
    assert_is_of_the_cluster(&cluster.read("jobs --format json --recording").json());
    let csv = cluster.read("jobs --format csv --recording").text();
    assert!(csv.contains(",false,slurm,77,,true,node1 node2,2,57,"), "{csv}");
    let text = cluster.read("jobs --recording").text();
    assert!(text.starts_with("2 jobs from ") && text.contains("2 hosts"), "{text}");
}

#[test]
fn the_view_lists_the_worst_job_first_and_opens_its_host() {
    let cluster = cluster();
    let mut pty = Pty::open("--host node[1-3] --interval 100ms", |_, command| {
        command.args(cluster.flags());
    });
    pty.see(&["3 hosts"]);
    pty.press("7");
    pty.see(&["2 jobs", "GPU-hours lost since"]);
    wait_until("the worst is first", || {
        pty.see(&["job 77", "57%"]) < pty.see(&["vision/trainer-0", "95%"])
    });
    pty.press("/vision\r");
    pty.see(&["1 job:"]);
    pty.press("\r");
    pty.see(&["gpu0", "95%"]);
}

#[test]
fn jobs_and_pods_come_through_prometheus_from_our_own_exporter() {
    let Some(program) = need_program("prometheus") else { return };
    let cluster = cluster();
    let targets = cluster.machines.each_ref().map(|machine| {
        let port = free_port();
        Server::start(machine.run(&format!("serve --interval 100ms --listen {port}")).0, port)
    });
    let addresses = targets.each_ref().map(Server::address);
    let server = Server::prometheus(&program, cluster.scratch.path(), &addresses);
    wait_until("all are scraped", || {
        server.request("GET /api/v1/query?query=count(rocount_process_info)").1.contains("\"3\"]")
    });
    let watch = Run::new("jobs --interval 500ms --duration 3s --format json --prometheus");
    assert_is_of_the_cluster(&watch.arg(server.address()).env("NO_PROXY", "127.0.0.1").json());
}

#[test]
fn a_pod_is_named_from_the_nodes_log_folders_and_else_by_its_uid() {
    let machine = Machine::empty();
    machine.add_gpu(5, 0x74a1);
    run_in_pod(&machine);
    let pod = || {
        let frame = machine.run("snapshot --agent gpu0").json();
        let process = &frame["agents"][0]["processes"][0];
        json!([process["pod"], process["pod_namespace"], process["pod_name"]])
    };
    assert_eq!(pod(), json!([POD, "vision", "trainer-0"]));
    let page = machine.run("snapshot --format prometheus").text();
    assert!(page.contains(r#"pod_namespace="vision",pod_name="trainer-0""#), "{page}");
    fs::remove_dir_all(machine.path().join("var/log/pods")).unwrap();
    assert_eq!(pod(), json!([POD, null, null]));
}

/// dcgm-exporter's page for two GPUs, each with further labels, and how busy it and its SMs are.
fn dcgm_page(host: &str, gpus: [(&str, f64, f64); 2]) -> String {
    let mut page = String::new();
    for (gpu, (more, busy, units)) in gpus.into_iter().enumerate() {
        let labels = format!(r#"gpu="{gpu}",UUID="GPU-{host}-{gpu}",Hostname="{host}",{more}"#);
        page += &format!("DCGM_FI_DEV_FB_USED{{{labels}}} 1024\n");
        page += &format!("DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{labels}}} {busy}\n");
        page += &format!("DCGM_FI_PROF_SM_ACTIVE{{{labels}}} {units}\n");
    }
    page
}

#[test]
fn another_exporters_labels_give_jobs_and_a_straggler_across_hosts() {
    let Some(program) = need_program("prometheus") else { return };
    let scratch = TempDir::new().unwrap();
    let (waiting, late) = ((r#"hpc_job="9""#, 1.0, 0.3), (r#"hpc_job="9""#, 0.6, 0.55));
    let pages = [
        dcgm_page("a", [waiting, waiting]),
        dcgm_page("b", [waiting, late]),
        dcgm_page("c", [(r#"namespace="lab",pod="notebook""#, 0.0, 0.0), ("", 0.0, 0.0)]),
        dcgm_page(
            "d",
            [(r#"pod="small",GPU_I_ID="3",GPU_I_PROFILE="1g.10gb""#, 1.0, 1.0), ("", 0.0, 0.0)],
        ),
    ];
    let targets = pages.map(|page| answer_http(move |_| page.clone()));
    let server = Server::prometheus(&program, scratch.path(), &targets);
    wait_until("all are scraped", || {
        server.request("GET /api/v1/query?query=sum(up)").1.contains("\"4\"]")
    });
    let watch = "jobs --interval 500ms --duration 26s --format json --prometheus";
    let list = Run::new(watch)
        .env("ROCOUNT_TOP_NO_PROGRESS", "1")
        .arg(server.address())
        .env("NO_PROXY", "127.0.0.1")
        .json();
    let named = |name: &str| jobs(&list).iter().find(|job| job["name"] == name).unwrap();
    let (finding, notebook) = (&named("9")["finding"], named("lab/notebook"));
    assert_eq!(
        json!([finding["kind"], finding["host"], finding["agent"], named("9")["gpus"]]),
        json!(["straggler", "b", "gpu1", 4]),
        "{list}"
    );
    assert_eq!((jobs(&list).len(), lost_share(notebook)), (3, 1.0));
    assert_near(named("small")["gpus"].as_f64().unwrap(), 1.0 / 7.0, 1e-9);
}
