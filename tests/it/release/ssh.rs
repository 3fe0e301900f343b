//! A client of either version works with a host of the other.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::expected::{assert_json, assert_superset, repeatable};
use super::{Workspace, data, machines, need_release_binary, parse, parse_lines, stdout};
use crate::support::{BINARY, Server, agent, need_program, value, wait_until};

pub const STREAM: &str = "stream --host node7 --ssh ./ssh --interval 300ms --count 2";
/// Its counters fit in one pass. The values of counters that rotate depend on timing.
pub const DEMO_PLAN: &str = "--demo=inference --seed 3 --agent gpu0,gpu1 --preset overview \
    --define per_joule=mem.read/power.draw --alert power.draw>1";

/// The name, host and flags of each session whose bytes were captured.
pub fn sessions() -> [(&'static str, Workspace, &'static str); 4] {
    [
        ("demo", Workspace::empty(), DEMO_PLAN),
        ("faults", Workspace::empty(), "--demo=faults --smi library --agent gpu1,gpu2,gpu3,gpu6"),
        ("amd", machines::amd(), "--root . --all --events --smi kernel --pmc SQ_WAVES,l2.hit"),
        ("nvidia", machines::nvidia(), "--root . --agent gpu0 --pmc mem.read"),
    ]
}

/// The first message in `bytes`, once all of it is there.
fn first_message(bytes: &[u8]) -> Option<Value> {
    let (length, rest) = bytes.split_first_chunk()?;
    let message = rest.get(..u32::from_le_bytes(*length) as usize)?;
    Some(rmp_serde::from_slice(message).unwrap())
}

#[test]
fn the_client_reads_what_a_release_host_sent_and_asks_as_the_release_did() {
    for (name, workspace, plan) in sessions() {
        let host = format!("sh data/inputs/recorded_host.sh data/ssh/{name}.host");
        let run = workspace.run(&format!("{STREAM} {plan} --remote-command")).arg(host);
        assert_json(&format!("ssh_{name}_frames"), &parse_lines(&stdout(run)));

        assert_eq!(fs::read_to_string(workspace.path("arguments")).unwrap(), "__remote\n");
        let request = || first_message(&fs::read(workspace.path("requests")).ok()?);
        wait_until("the request is stored", || request().is_some());
        assert_json(&format!("ssh_{name}_request"), &request().unwrap());
    }
}

/// The frames that the client makes of the `faults` session, with `from` replaced in every message.
fn frames_with_replaced(from: &[u8], to: &[u8]) -> String {
    let session = fs::read(data("ssh/faults.host")).unwrap();
    let greeting = b"\nrocount-top remote 1\n";
    let mut rest = session.strip_prefix(greeting).unwrap();
    let mut edited = greeting.to_vec();
    let mut was_found = false;
    while let Some((length, tail)) = rest.split_first_chunk() {
        let length = u32::from_le_bytes(*length) as usize;
        let Some((mut message, next)) = tail.split_at_checked(length) else { break };
        let mut replaced: Vec<u8> = Vec::new();
        while let Some(at) = message.windows(from.len()).position(|window| window == from) {
            replaced.extend(&message[..at]);
            replaced.extend(to);
            message = &message[at + from.len()..];
            was_found = true;
        }
        replaced.extend(message);
        edited.extend((replaced.len() as u32).to_le_bytes());
        edited.extend(replaced);
        rest = next;
    }
    assert!(was_found, "the session has no {}", from.escape_ascii());

    let workspace = Workspace::empty();
    workspace.tree.write("edited", edited);
    stdout(workspace.run(STREAM).arg("--remote-command=sh data/inputs/recorded_host.sh edited"))
}

/// Recordings spell these as ssh does. No stand-in produces them all, so they are edited in.
#[test]
fn names_and_dimensions_that_no_capture_holds_are_still_decoded() {
    for (from, to, printed) in [
        ("NotVisible", "Denied", r#""gap":"denied""#),
        ("NotVisible", "Saturated", r#""gap":"saturated""#),
        ("NotVisible", "Reset", r#""gap":"reset""#),
        ("Throttled", "LinkBound", r#""kind":"link_bound""#),
        ("agent_gone", "throttle_end", r#""kind":"throttle_end""#),
        ("celsius", "joules", r#""unit":"joules""#),
        // These are not printed, but an unknown name would lose the frame.
        ("Xcc", "Aid", "gpu.busy"),
        ("Xcc", "ShaderArray", "gpu.busy"),
        ("Xcc", "Wgp", "gpu.busy"),
        ("mean", "min", "gpu.busy"),
        ("mean", "max", "gpu.busy"),
    ] {
        let from_bytes = rmp_serde::to_vec(from).unwrap();
        let to_bytes = rmp_serde::to_vec(to).unwrap();
        assert!(frames_with_replaced(&from_bytes, &to_bytes).contains(printed), "{to}");
    }

    // A position holds one more than its index along each dimension.
    let first_xcc = rmp_serde::to_vec(&[1, 0, 0, 0, 0, 0, 0, 0]).unwrap();
    let everywhere = rmp_serde::to_vec(&[1, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    let frames = parse_lines(&frames_with_replaced(&first_xcc, &everywhere));
    assert_eq!(
        agent(&frames[0], "gpu3")["metrics"]["gpu.busy"]["instances"][0]["at"],
        json!({"xcc": 0, "aid": 1, "shader_engine": 2, "shader_array": 3, "wgp": 4, "core": 5,
               "link": 6, "instance": 7})
    );
}

#[test]
fn the_host_obeys_what_a_release_client_sent() {
    let workspace = Workspace::empty();
    // Our own client only decodes the answer. Its requests are dropped, and its exit ends the host.
    let host = "(cat data/ssh/live_view.client; while read -r _; do :; done) | ./host";
    let run = workspace.run("stream --host node7 --ssh ./ssh --remote-command").arg(host);
    let mut stream = run.stream();
    assert_eq!(stream.event("alert")["agent"], "gpu0");
    let has_value =
        |frame: &Value, name| agent(frame, "gpu0")["metrics"][name]["value"].is_number();
    let frame = stream.until(|frame| {
        frame["window"] == 0.5
            && ["l1.hit", "icache.hit", "per_joule"].iter().all(|name| has_value(frame, *name))
    });
    assert_eq!(frame["agents"].as_array().unwrap().len(), 2);
    assert_eq!(agent(&frame, "gpu0")["processes"][0]["user"], "serve");
    let second = &agent(&frame, "gpu1")["metrics"];
    assert!(second["l1.hit"].is_object() && second["occupancy"].is_object());
    assert!(second["icache.hit"].is_null());
}

/// A real sshd on loopback, whose sessions run `host` in the workspace.
struct Connection {
    _server: Server,
    flags: [String; 3],
}

impl Connection {
    fn open(workspace: &Workspace, host: &Path) -> Option<Self> {
        need_program("ssh")?;
        let sshd = need_program("sshd")?;
        let directory = workspace.tree.path();
        let (server, config) = Server::sshd(&sshd, directory, "node7", directory);
        let variables = "ROCM_PATH=. LD_LIBRARY_PATH=lib STAND_IN_DIR=$MACHINE";
        let flags = [
            "--host=node7".into(),
            format!("--ssh=ssh -F {}", config.display()),
            format!("--remote-command=cd $MACHINE; {variables} exec {}", host.display()),
        ];
        Some(Self { _server: server, flags })
    }

    fn snapshot(&self, workspace: &Workspace, client: &Path, plan: &str) -> Value {
        let mut run = workspace.run_with(client, &format!("snapshot --window 300ms {plan}"));
        run.0.args(&self.flags);
        parse(&stdout(run))
    }
}

/// Runs `client` against `host`, one of which is `release`.
fn check_pair(client: &Path, host: &Path, release: &Path) -> Option<()> {
    let workspace = machines::amd();
    let connection = Connection::open(&workspace, host)?;
    let configured = "--demo --config data/config/rocount-top/config.toml --theme dark \
        --pmc per_wave";
    for plan in [DEMO_PLAN, configured, "--demo=faults --all", "--demo=partitions --agent gpu0"] {
        // The same frame as the release gives with itself at both ends.
        let arguments = format!("snapshot --window 300ms --host node7 --ssh ./ssh {plan}");
        let alone = workspace.run_with(release, &arguments).arg("--remote-command").arg(release);
        let expected = repeatable(parse(&stdout(alone)));
        assert_superset(
            plan,
            &expected,
            &repeatable(connection.snapshot(&workspace, client, plan)),
        );
    }

    let frame = connection.snapshot(&workspace, client, "--root . --all --pmc SQ_WAVES");
    assert_eq!(value(&frame, "gpu0", "temp.junction"), 61.5);
    assert_eq!(value(&frame, "cpu", "ram.used"), 2_147_483_648.0);
    assert_eq!(agent(&frame, "gpu0")["processes"][0]["pid"], 4101);
    assert!(agent(&frame, "gpu1.1")["metrics"]["SQ_WAVES"].is_object());

    let mut view = workspace.view_with(client, "--demo --interval 250ms", |command| {
        command.args(&connection.flags);
    });
    view.see(&["gpu7"]);
    view.press("c/l2.hit ");
    view.see(&["[x] l2.hit", "%"]);
    view.press("+");
    view.see(&["500ms"]);
    view.press("\x03");
    view.finish();

    let workspace = machines::nvidia();
    let connection = Connection::open(&workspace, host)?;
    let frame = connection.snapshot(&workspace, client, "--root . --pmc mem.read");
    assert_eq!(value(&frame, "gpu1", "power.draw"), 350.5);
    assert_eq!(agent(&frame, "gpu0")["links"][0]["peer"], "gpu1");
    Some(())
}

#[test]
fn this_client_works_with_the_real_release_as_host() {
    let Some(release) = need_release_binary() else { return };
    check_pair(Path::new(BINARY), &release, &release);
}

#[test]
fn the_real_release_as_client_works_with_this_host() {
    let Some(release) = need_release_binary() else { return };
    check_pair(&release, Path::new(BINARY), &release);
}
