//! `eval` on files that it cannot hold in memory, and on what shows only late in a file.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use crate::support::{BINARY, Machine, Run};

const LONG_HEADER: &str = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n";

fn eval(scratch: &Machine, flags: &str) -> Run {
    Run::new(&format!("eval --arch gfx942 {flags}")).arg(scratch.path().join("run.csv"))
}

fn scratch_with(text: &str) -> Machine {
    let scratch = Machine::empty();
    scratch.write("run.csv", text);
    scratch
}

/// Dispatches 0 to `count`, each with one row.
fn waves(count: usize) -> String {
    let rows = (0..count).map(|id| format!("{id},kernel,SQ_WAVES,64\n"));
    LONG_HEADER.to_owned() + &String::from_iter(rows)
}

#[test]
fn scattered_rows_are_joined_in_less_memory_than_the_file_takes() {
    const DISPATCHES: usize = 6000;
    const LIMIT_KIB: usize = 64 << 10;
    let kernel = "k".repeat(6000);
    let mut text = LONG_HEADER.to_owned();
    // Neither order is that of the numbers, nor of their text.
    let order = Vec::from_iter((0..DISPATCHES).map(|at| at * 7 % DISPATCHES));
    for id in &order {
        writeln!(text, "{id},{kernel},TCC_HIT,{id}").unwrap();
    }
    for id in order.iter().rev() {
        writeln!(text, "{id},{kernel},TCC_MISS,{}", DISPATCHES - id).unwrap();
    }
    assert!(text.len() > LIMIT_KIB << 10);
    let scratch = scratch_with(&text);

    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -d {LIMIT_KIB} && exec \"$@\""), "sh", BINARY]);
    let run = Run::through(limited, "eval --arch gfx942 --pmc l2.hit --format csv");
    let output = run.arg(scratch.path().join("run.csv")).text().replace(&kernel, "k");
    let hit_rate = |id: usize| 100.0 * id as f64 / DISPATCHES as f64;
    let expected = order.iter().map(|&id| format!("{id},k,,l2.hit,{},percent,", hit_rate(id)));
    assert_eq!(Vec::from_iter(output.lines().skip(1)), Vec::from_iter(expected));
}

#[test]
fn a_late_fault_is_named_by_its_line_and_nothing_is_written() {
    let cases = [
        ("9,kernel,SQ_INSTS,many\n", "Counter_Value is 'many'"),
        ("9,kernel,SQ_WAVES,65\n", "this dispatch already has another value of SQ_WAVES"),
        ("9,kernel\n", "2 cells, but the header has 4"),
        (&format!("9,\"kernel{}", ",\n".repeat(1 << 19)), "the row is longer than the 1 MiB"),
    ];
    for (row, cause) in cases {
        let scratch = scratch_with(&(waves(5000) + row));
        let output = eval(&scratch, "").output();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(&format!("run.csv: line 5002: {cause}")), "{error}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));

        scratch.write("out", "older");
        let out = scratch.path().join("out");
        eval(&scratch, "--force").arg("--output").arg(&out).error(2);
        assert_eq!(fs::read_to_string(out).unwrap(), "older");
    }
}

#[test]
fn the_last_row_can_change_the_first_dispatch() {
    let scratch = scratch_with(&format!("{LONG_HEADER}1,f,TCC_HIT[0],5\n2,f,TCC_HIT[1],6\n"));
    let first = &eval(&scratch, "").json_lines()[0]["metrics"];
    assert_eq!(first["TCC_HIT"]["detail"], "the file has no value of TCC_HIT[1]");

    let scratch = scratch_with("SQ_WAVES,Remark,Remark\n1,2,3\n4,5,none given\n");
    let output = eval(&scratch, "--pmc Remark --format csv").output();
    assert!(output.stdout.ends_with(b"gap\n,,,Remark,2,count,\n,,,Remark,5,count,\n"));
}

#[test]
fn each_dispatch_shows_its_own_gaps() {
    let rows = "1,f,TCC_HIT,\n2,f,TCC_HIT,3\n3,f,TCC_HIT,3\n3,f,TCC_MISS,1\n4,f,TCC_MISS,1\n";
    let lines = eval(&scratch_with(&format!("{LONG_HEADER}{rows}")), "").json_lines();
    let details = lines.iter().map(|line| line["metrics"]["l2.hit"]["detail"].as_str());
    let expected = [
        Some("the file's TCC_HIT is empty"),
        Some("the file has no TCC_MISS"),
        None,
        Some("the file has no TCC_HIT"),
    ];
    assert_eq!(Vec::from_iter(details), expected);
    assert!(lines[3]["metrics"]["TCC_HIT"].is_null());
}

#[test]
fn a_pipe_reads_as_a_file_does() {
    let scratch = scratch_with(&waves(3));
    let mut piped = Command::new("sh");
    piped.args(["-c", "cat \"$0\" | \"$@\""]).arg(scratch.path().join("run.csv")).arg(BINARY);
    let from_pipe = Run::through(piped, "eval --arch gfx942 /dev/stdin").text();
    assert_eq!(from_pipe, eval(&scratch, "").text());
}

#[test]
fn only_a_large_file_needs_a_temporary_directory() {
    let without_directory = |scratch: &Machine| {
        eval(scratch, "--pmc SQ_WAVES").env("TMPDIR", scratch.path().join("missing"))
    };
    assert_eq!(without_directory(&scratch_with(&waves(10))).json_lines().len(), 10);
    let error = without_directory(&scratch_with(&waves(20_000))).error(3);
    assert!(error.contains("temporary file in") && error.contains("missing"), "{error}");
}

#[test]
fn too_many_names_are_refused() {
    let error = |count, row: fn(usize) -> String| {
        let rows = String::from_iter((0..count).map(row));
        let text = format!("Dispatch_Id,Agent_Id,Counter_Name,Counter_Value\n{rows}");
        eval(&scratch_with(&text), "").error(2)
    };
    assert!(error(4097, |n| format!("1,0,SQ_{n},1\n")).contains("4096 counters allowed"));
    assert!(error(4097, |n| format!("1,{n},SQ_WAVES,1\n")).contains("4096 agents allowed"));
    assert!(error(32_769, |n| format!("1,0,TCC_HIT[{n}],1\n")).contains("line 32770: it names"));
    assert!(error(1, |_| format!("1,0,SQ{},1\n", "_sum".repeat(99))).contains("256 bytes allowed"));
}
