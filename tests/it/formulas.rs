//! `eval`, `list --defs` and `--define`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Machine, Run, assert_near, shared, value};

fn total(line: &Value, metric: &str) -> f64 {
    line["metrics"][metric]["value"]
        .as_f64()
        .unwrap_or_else(|| panic!("{metric}: {}", line["metrics"][metric]))
}

fn gap<'l>(line: &'l Value, metric: &str) -> Option<&'l str> {
    line["metrics"][metric]["gap"].as_str()
}

/// The lines and the notes of `eval` on the first of `files`.
#[track_caller]
fn eval_files(flags: &str, files: &[(&str, &str)]) -> (Vec<Value>, String) {
    let scratch = Machine::empty();
    files.iter().for_each(|(name, text)| scratch.write(name, text));
    let output = Run::new(&format!("eval {flags}")).arg(scratch.path().join(files[0].0)).output();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    (lines.map(Result::unwrap).collect(), notes)
}

#[track_caller]
fn eval_text(flags: &str, text: &str) -> (Vec<Value>, String) {
    eval_files(flags, &[("run.csv", text)])
}

#[test]
fn a_missing_channel_gives_a_gap_and_not_a_partial_sum() {
    let wide =
        "TCC_HIT[0],TCC_HIT[1],TCC_MISS[0],TCC_MISS[1]\n30,30,20,20\n30,,20,20\n-nan,30,20,20\n";
    let long = "Dispatch_Id,Counter_Name,Counter_Value\n\
                1,TCC_HIT[0],30\n1,TCC_HIT[1],30\n1,TCC_MISS[0],20\n1,TCC_MISS[1],20\n\
                2,TCC_HIT[0],30\n2,TCC_MISS[0],20\n2,TCC_MISS[1],20\n\
                3,TCC_HIT[1],30\n3,TCC_MISS[0],20\n3,TCC_MISS[1],20\n";
    for text in [wide, long] {
        let (lines, _) = eval_text("--arch gfx942 --define most=reduce(TCC_HIT,max)", text);
        assert_eq!((lines.len(), total(&lines[0], "l2.hit")), (3, 60.0));
        for (line, channel) in lines[1..].iter().zip([1, 0]) {
            let gaps = ["TCC_HIT", "l2.hit", "most"].map(|name| &line["metrics"][name]["detail"]);
            assert_eq!(gaps, [&format!("the file has no value of TCC_HIT[{channel}]"); 3]);
            assert_eq!(total(line, "TCC_MISS"), 40.0);
        }
    }
    let (lines, _) = eval_text("--arch gfx942", "TCC_HIT[0],TCC_HIT[1],TCC_HIT_sum\n99,,100\n");
    assert_eq!(total(&lines[0], "TCC_HIT"), 100.0);

    let system = ("sysinfo.csv", "gpu_arch,total_l2_chan\ngfx942,4\n");
    let (lines, _) = eval_files("", &[("run.csv", "TCC_HIT[0],TCC_HIT[1]\n5,6\n"), system]);
    assert_eq!(lines[0]["metrics"]["TCC_HIT"]["detail"], "the file has no value of TCC_HIT[2]");
}

#[test]
fn a_timestamp_that_cannot_be_used_is_explained() {
    let text = "SQ_WAVES,BeginNs,EndNs\n8,0,2000000000\n8,soon,5\n8,9,5\n8,8.1E+14,8.2E+14\n";
    let (lines, notes) = eval_text("--arch gfx942 --define rate=SQ_WAVES/SECONDS", text);
    assert_eq!(total(&lines[0], "rate"), 4.0);
    assert!(notes.contains("2 dispatches have no duration: line 3: BeginNs is 'soon'"), "{notes}");
    for (line, cause) in lines[1..].iter().zip(["'soon'", "does not end after", "exponent"]) {
        assert!(line["seconds"].is_null() && total(line, "SQ_WAVES") == 8.0);
        assert!(line["seconds_detail"].as_str().unwrap().contains(cause));
        assert_eq!(line["metrics"]["rate"]["detail"], line["seconds_detail"]);
    }
}

#[test]
fn a_full_counter_is_saturated_with_all_that_is_derived_from_it() {
    let full = 32 * u64::from(u32::MAX);
    let text = format!(
        "GRBM_GUI_ACTIVE,SQ_WAVES,SQ_WAVE_CYCLES\n9e8,64,{full}\n9e8,64,{}\n9e8,64,2e10\n",
        full - 1_000_000
    );
    let eval = |arch| {
        let flags =
            format!("--arch {arch} --compute-units 64 --define life=SQ_WAVE_CYCLES/SQ_WAVES");
        eval_text(&flags, &text).0
    };
    let lines = eval("gfx1201");
    for name in ["SQ_WAVE_CYCLES", "occupancy", "life"] {
        assert_eq!([gap(&lines[0], name), gap(&lines[1], name)], [Some("saturated"); 2]);
        let doubtful = &lines[2]["metrics"][name];
        assert!(doubtful["value"].is_number() && doubtful.to_string().contains("filled up"));
    }
    assert_eq!(total(&lines[0], "SQ_WAVES"), 64.0);
    assert!(!lines[2]["metrics"]["SQ_WAVES"].to_string().contains("filled up"));
    assert_eq!(total(&eval("gfx90a")[0], "SQ_WAVE_CYCLES"), full as f64);
}

#[test]
fn rocprofs_derived_columns_are_kept_or_named() {
    let text = "Index,KernelName,gpu-id,grd,arch_vgpr,obj,MemUnitBusy,GL1C_REQ,Remark,DurationNs\n\
                0,\"f(int, int)\",0,256,8,0x7f00,12.5,,slow,900\n";
    let (lines, notes) = eval_text("--arch gfx90a", text);
    assert_eq!(total(&lines[0], "MemUnitBusy"), 12.5);
    assert_eq!(gap(&lines[0], "GL1C_REQ"), Some("unsupported"));
    assert!(lines[0]["metrics"]["grd"].is_null());
    assert!(notes.lines().count() == 1 && notes.contains("Remark is 'slow'"), "{notes}");
}

#[test]
fn each_dispatch_is_judged_by_its_own_gpu_in_agent_info() {
    let agents = "Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Simd_Per_Cu,Num_Xcc,Name\n\
                  0,0,CPU,64,0,1,AMD EPYC\n5,1,GPU,304,4,8,gfx942\n7,2,GPU,104,4,1,gfx90a\n";
    let eval = |flags, [first, second]: [&str; 2]| {
        let counters = format!(
            "Dispatch_Id,Agent_Id,Counter_Name,Counter_Value\n\
             1,{first},GRBM_COUNT,8000\n1,{first},SQ_BUSY_CU_CYCLES,152000\n\
             2,{second},GRBM_COUNT,1000\n2,{second},SQ_BUSY_CU_CYCLES,26000\n"
        );
        let files = [("7_counter_collection.csv", &*counters), ("7_agent_info.csv", agents)];
        let (lines, notes) = eval_files(flags, &files);
        (Vec::from_iter(lines.iter().map(|line| total(line, "cu.busy"))), notes)
    };
    for ids in [["Agent 1", "Agent 2"], ["Agent 5", "Agent 7"], ["GPU 0", "GPU 1"], ["1", "2"]] {
        assert_eq!(eval("", ids), (vec![50.0, 25.0], String::new()));
    }
    let (busy, notes) = eval("--arch gfx942 --compute-units 152", ["Agent 1", "Agent 2"]);
    assert!(busy == [100.0, 25.0] && notes.contains("Agent 2 is a gfx90a"), "{notes}");
}

#[test]
fn a_gzip_is_read_and_a_database_gets_the_command_that_converts_it() {
    let scratch = Machine::empty();
    let eval = |name| Run::new("eval").arg(scratch.path().join(name));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(b"Dispatch_ID,SQ_WAVES\n0,64\n").unwrap();
    scratch.write("pmc_perf.csv.gz", gzip.finish().unwrap());
    scratch.write("sysinfo.csv", "gpu_arch\ngfx942\n");
    assert_eq!(total(&eval("pmc_perf.csv.gz").json(), "SQ_WAVES"), 64.0);

    scratch.write("my results.db", b"SQLite format 3\0\x10\0");
    let database = scratch.path().join("my results.db");
    let command = format!("rocpd convert -i '{}' --output-format csv", database.display());
    assert!(eval("my results.db").error(2).contains(&command));

    let onto_input = eval("pmc_perf.csv.gz").arg("--force").arg("--output");
    assert!(onto_input.arg(scratch.path().join("pmc_perf.csv.gz")).error(2).contains("itself"));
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
