//! CSV columns keep their names and positions, and their cells keep their values.

use serde_json::{Map, Value, json};

use super::expected::{PROSE, assert_json, mask};
use super::json::EVAL;
use super::recordings::export;
use super::{Workspace, machines, stdout, stdout_with_status};

const FRAME_COLUMNS: &str = "time,host,simulated,agent,state,metric,instance,value,unit,coverage,\
    gap,detail,verdict,evidence,odd_metric,peer,pid,process,user,job,container,pod";
const LIST_COLUMNS: &str = "agent,simulated,name,unit,block,description,expression,instance_count";
const CHECK_COLUMNS: &str = "check,agent,status,detail,fix";
const EVAL_COLUMNS: &str = "dispatch,kernel,agent,metric,value,unit,gap";

#[test]
fn each_command_begins_with_the_columns_that_it_had() {
    let workspace = machines::amd();
    let cases = [
        ("--demo", FRAME_COLUMNS),
        ("snapshot --demo", FRAME_COLUMNS),
        ("stream --demo --interval 20ms --count 1", FRAME_COLUMNS),
        ("record new.rec --demo --interval 20ms --count 1", FRAME_COLUMNS),
        ("export data/recordings/appended.rec", FRAME_COLUMNS),
        ("stat --root . -- true", FRAME_COLUMNS),
        ("list --demo --agent gpu0", LIST_COLUMNS),
        ("doctor --root .", CHECK_COLUMNS),
        ("selftest --root .", CHECK_COLUMNS),
        (EVAL, EVAL_COLUMNS),
    ];
    for (command, columns) in cases {
        let text = stdout_with_status(workspace.run(&format!("--format csv {command}")), &[0, 1]);
        let header = text.lines().next().unwrap();
        assert!(format!("{header},").starts_with(&format!("{columns},")), "{command}: {header}");
    }
}

/// Each row as an object by column name, without its prose.
fn rows(text: &str) -> Value {
    let mut reader = ::csv::Reader::from_reader(text.as_bytes());
    let columns = reader.headers().unwrap().clone();
    let mut rows = Vec::new();
    for record in reader.records() {
        let mut row = Map::new();
        for (column, cell) in columns.iter().zip(&record.unwrap()) {
            row.insert(column.into(), cell.into());
        }
        rows.push(row);
    }
    mask(json!({"rows": rows}), &PROSE)
}

#[test]
fn the_cells_of_frames() {
    for (name, agents) in [("training", "gpu5"), ("amd", "gpu0"), ("inference", "gpu7")] {
        let text = export(name, &format!("--format csv --agent {agents}"));
        assert_json(&format!("csv_{name}"), &rows(&text));
    }
}

#[test]
fn the_cells_of_eval_and_list() {
    let workspace = Workspace::empty();
    assert_json("csv_eval", &rows(&stdout(workspace.run(EVAL).arg("--format=csv"))));
    let listed = rows(&stdout(workspace.run("list l2.hit --demo --format csv")));
    assert_json("csv_list", &mask(listed, &["expression"]));
}
