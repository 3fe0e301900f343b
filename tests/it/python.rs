//! The Python package, on this build. `.ci/test-wheel` runs the same tests on the installed wheel.

use std::process::Command;

use crate::support::{BINARY, repository, skip};

#[test]
fn the_python_packages_own_tests_pass() {
    let pytest = repository().join("target/python/bin/pytest");
    if !pytest.exists() {
        return skip("pytest and pandas are not in target/python; see .ci/run").unwrap_or(());
    }
    let mut run = Command::new(pytest);
    run.args(["-q", "-p", "no:cacheprovider"]).current_dir(repository());
    let output = run
        .env("PYTHONPATH", repository().join("python"))
        .env("ROCOUNT_TOP_BINARY", BINARY)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
