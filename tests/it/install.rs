//! What comes with the binary. `.ci/install` tries `cargo install`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{BINARY, Machine, Nvidia, Run, need_program, repository, skip, value};

fn shell(directory: &TempDir, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euc", script])
        .current_dir(directory.path())
        .env("SOURCE", repository())
        .env("BINARY", BINARY);
    Run(bash).text()
}

#[test]
fn the_deb_runs_outside_the_checkout_with_its_manual_and_completions() {
    let Some(_) = ["dpkg-deb", "objdump", "man", "lintian"]
        .into_iter()
        .try_for_each(|tool| need_program(tool).map(drop))
    else {
        return;
    };
    let scratch = TempDir::new().unwrap();
    let fields = shell(
        &scratch,
        r#"deb=$("$SOURCE/assets/packaging/debian/build.sh" "$BINARY"); dpkg-deb -x "$deb" .; dpkg-deb -f "$deb" Version Depends"#,
    );
    assert!(
        fields.contains(env!("CARGO_PKG_VERSION")) && fields.contains("libc6 (>= 2."),
        "{fields}"
    );
    let frame = Run::through(
        Command::new(scratch.path().join("usr/bin/rocount-top")),
        "--demo --preset cache snapshot",
    )
    .json();
    assert!(value(&frame, "gpu0", "l2.hit") > 0.0);

    assert_eq!(shell(&scratch, "lintian --allow-root --fail-on error,warning *.deb"), "");
    let dead_links = r#"cd usr/share/doc/rocount-top
        for link in $(grep -hoP '\]\(\K(?!http)[^)#]+' *.md); do test -e "$link" || echo "$link"; done"#;
    assert_eq!(shell(&scratch, dead_links), "");

    let manual =
        shell(&scratch, "MANWIDTH=200 man --warnings -l usr/share/man/man1/rocount-top.1.gz");
    for words in ["--pmc", "--listen ADDR", "--append", "rocount-top --demo", "Exit status"] {
        assert!(manual.contains(words) && !manual.contains("__worker"), "{words}: {manual}");
    }
    let complete = r#". usr/share/bash-completion/completions/rocount-top
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "$(complete -p rocount-top | sed 's/.*-F \([^ ]*\).*/\1/')" "$1" "${!#}" "${@: -2:1}" || true; echo "${COMPREPLY[*]}"; }
        try rocount-top re; try rocount-top __; try rocount-top stream --format pro"#;
    assert_eq!(shell(&scratch, complete), "record report replay\n\nprometheus\n");
}

/// Here a field that the schema does not name is an error too.
fn close(schema: &mut Value) {
    if let Some(fields) = schema.as_object_mut() {
        fields.values_mut().for_each(close);
        if fields.contains_key("required") && fields.contains_key("properties") {
            fields.insert("additionalProperties".into(), false.into());
        }
    }
}

#[test]
fn real_output_fits_the_schema_and_a_false_frame_does_not() {
    let mut schema = Run::new("schema").json();
    close(&mut schema);
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:frame", schema).unwrap();
    let index = compiler.compile("urn:frame", &mut schemas).unwrap();

    let (machine, nvidia) = (Machine::empty(), Nvidia::h100(2));
    machine.add_gpu(5, 0x74a1);
    machine.add_kfd_node(5, 0, 90402, 8);
    machine.add_kfd_process(21, 1280, 4096);
    nvidia.set("pid 7, ports 2, far_bus 17, lost.1 1");
    let runs = [
        Run::new("snapshot --all"),
        Run::new("--demo=partitions snapshot"),
        Run::new("--demo stat --repeat 2 --format json --expect SQ_WAVES>0 -- sleep 0.2"),
        Run::new("export --from 28s --to 32s")
            .arg(repository().join("tests/recordings/version-1.rec")),
        machine.run("snapshot --events"),
        nvidia.run("snapshot"),
    ];
    let mut frames: Vec<_> = runs.into_iter().flat_map(Run::json_lines).collect();
    for frame in &frames {
        schemas.validate(frame, index).unwrap_or_else(|error| panic!("{error:#}"));
    }
    frames[1]["agents"][0]["metrics"]["temp.edge"]["value"] = json!(0);
    assert!(schemas.validate(&frames[1], index).is_err());
    assert_eq!(
        Run::new("schema").text(),
        fs::read_to_string(repository().join("assets/frame.schema.json")).unwrap()
    );
}

#[test]
fn the_daemonset_fits_the_schema_of_kubernetes_and_a_misspelt_one_does_not() {
    let validator = repository().join("target/python/bin/kubernetes-validate");
    if !validator.exists() {
        return skip("kubernetes-validate is not installed").unwrap_or(());
    }
    let scratch = Machine::empty();
    let is_valid = |manifest: &str| {
        scratch.write("manifest.yaml", manifest);
        let mut check = Command::new(&validator);
        check.arg("--strict").arg(scratch.path().join("manifest.yaml"));
        check.output().unwrap().status.success()
    };
    let path = repository().join("assets/packaging/kubernetes/daemonset.yaml");
    let manifest = fs::read_to_string(path).unwrap();
    assert!(is_valid(&manifest) && !is_valid(&manifest.replace("hostPID", "hostPid")));
    assert!(manifest.contains(concat!("image: rocount-top:", env!("CARGO_PKG_VERSION"))));
}
