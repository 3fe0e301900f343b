//! `eval`, `list --defs` and `--define`.

use serde_json::{Value, json};

use crate::support::{Machine, Run, assert_near, shared, value};

fn total(line: &Value, metric: &str) -> f64 {
    line["metrics"][metric]["value"]
        .as_f64()
        .unwrap_or_else(|| panic!("{metric}: {}", line["metrics"][metric]))
}

/// Each dispatch copies 1,048,576 doubles.
#[test]
fn eval_gives_the_known_answers_of_real_workloads() {
    let Some(data) = shared("data/rocprofiler") else { return };
    let cases = [
        ("mi200", "gfx90a", Some(8_389_504.0), 35.7496, [72_906.0, 72_935.0]),
        ("mi300x", "gfx942", Some(8_403_904.0), 33.5037, [66_160.0; 2]),
        ("mi350", "gfx950", None, 33.7694, [66_864.0; 2]),
    ];
    for (name, arch, bytes_read, hit_rate, hits) in cases {
        let run = Run::new(&format!("eval --arch {arch} --define channels=reduce(TCC_HIT,sum)"));
        let run = run.arg(data.join(format!("vcopy-{name}/pmc_perf.csv")));
        let lines = run.arg("--defs").arg(data.join("counter_defs-list-schema.yaml")).json_lines();
        let first = &lines[0];
        assert_eq!(lines.len(), 3);
        let exact = ["SQ_WAVES", "lanes.active", "VALUUtilization", "mem.write"]
            .map(|name| total(first, name));
        assert_eq!(exact, [16_384.0, 100.0, 100.0, 8_388_608.0]);
        assert_eq!(["channels", "TCC_HIT_sum"].map(|name| total(first, name)), hits);
        assert_near(total(first, "l2.hit"), hit_rate, 1e-5);
        assert_eq!(first["metrics"]["mem.read"]["unit"], "bytes");
        // The MI350 file lacks the counters for the true figure, and AMD's formula gives half of it.
        assert_eq!(first["metrics"]["mem.read"]["value"].as_f64(), bytes_read);
        assert_eq!(
            first["metrics"]["FETCH_SIZE"]["value"].as_f64(),
            bytes_read.map(|bytes| bytes / 1024.0)
        );
    }
    let lines = Run::new("eval --arch gfx90a")
        .arg(data.join("rocprofv3-counter_collection.csv"))
        .json_lines();
    assert!(lines.len() >= 3 && lines.iter().all(|line| total(line, "SQ_WAVES") == 16_384.0));
}

#[test]
fn eval_takes_cycles_per_chiplet_and_does_not_guess_their_number() {
    let scratch = Machine::empty();
    scratch.write(
        "run.csv",
        "Kernel_Name,GRBM_COUNT,SQ_BUSY_CU_CYCLES,SQ_WAVES\n\"=f(a, b)\",8000,152000,64\n",
    );
    let eval = |more: &str| {
        Run::new(&format!("eval --arch gfx942 {more}")).arg(scratch.path().join("run.csv"))
    };
    assert_eq!(total(&eval("--xccs 8 --compute-units 304").json(), "cu.busy"), 50.0);
    assert!(
        eval("--compute-units 304").json()["metrics"]["cu.busy"]["detail"]
            .as_str()
            .unwrap()
            .contains("--xccs")
    );
    assert_eq!(eval("--xccs 8").json()["metrics"]["cu.busy"]["gap"], "unsupported");
    assert!(
        eval("--pmc SQ_WAVES --format csv")
            .text()
            .ends_with("\n,\"'=f(a, b)\",,SQ_WAVES,64,count,\n")
    );
    assert!(eval("--pmc SQ_WAVS").error(2).contains("the nearest is 'SQ_WAVES'"));
}

#[test]
fn list_reads_both_schemas_alike() {
    let scratch = Machine::empty();
    let map = "schema-version: 1\nA:\n  description: One.\n  architectures:\n    gfx90a/gfx942: {block: SQ, event: 4}\n\
               B:\n  description: Two.\n  architectures:\n    gfx942: {expression: 100*A/A}\n";
    let list = "rocprofiler-sdk:\n  counters:\n  - name: A\n    description: One.\n    definitions:\n    \
                - {architectures: [gfx90a, gfx942], block: SQ, event: 4}\n  - name: B\n    description: Two.\n    \
                definitions:\n    - {architectures: [gfx942], expression: 100*A/A}\n";
    let run = |text: &str, arch: &str| {
        scratch.write("defs.yaml", text);
        Run::new(&format!("list --format json --arch {arch} --defs"))
            .arg(scratch.path().join("defs.yaml"))
    };
    let metrics = run(map, "gfx942").json()["agents"][0]["metrics"].take();
    assert_eq!(
        json!([metrics[0]["block"], metrics[1]["name"], metrics[1]["unit"]]),
        json!(["SQ", "B", "percent"])
    );
    assert_eq!(run(list, "gfx942").json()["agents"][0]["metrics"], metrics);
    assert!(run(map, "gfx943").error(2).contains("'gfx943'; the nearest is 'gfx942'"));
    assert!(run(&map.replace("A/A", "A/"), "gfx942").error(2).contains("defs.yaml: B: column 7"));
    assert!(run("just: text", "gfx942").error(2).contains("defines no counters"));
}

#[test]
fn a_define_can_mix_sensors_counters_and_other_defines() {
    let scratch = Machine::empty();
    scratch.write("config.toml", "[define]\nmy.bytes = 'mem.read + mem.write'\nidle = 'flops'");
    let run = Run::new("--demo snapshot --define per_joule=my.bytes/power.draw --config");
    let frame = run.arg(scratch.path().join("config.toml")).json();
    let of = |metric| value(&frame, "gpu0", metric);
    assert_near(of("per_joule"), (of("mem.read") + of("mem.write")) / of("power.draw"), 1e-9);
    assert!(
        frame["agents"][0]["metrics"]["flops"].is_null(),
        "an unselected define started counters"
    );
}

#[test]
fn a_bad_define_is_refused_at_its_column() {
    let error = |defines: &str| Run::new(&format!("--demo snapshot --define {defines}")).error(2);
    assert!(error("x=2*(SQ_WAVES+)").ends_with("x: column 13: expected a number, a name or '(', found ')'\n  2*(SQ_WAVES+)\n              ^\n"));
    assert!(
        error("x=1+SQ_WAVS")
            .contains("column 3: unknown name 'SQ_WAVS'; the nearest is 'SQ_WAVES'")
    );
    assert!(error("a=b --define b=a+1").contains("a cycle: a -> b -> a"));
    assert!(error(&format!("x={}1", "(".repeat(500))).contains("nested more than"));
    assert!(error("gpu.busy=1").contains("a metric of this name exists"));
    assert!(error("nothing").contains("NAME=EXPR"));
}
