#!/usr/bin/env bash
# Rewrites tests/release from a build of commit 9f3c779: capture.sh BINARY
#
# Run it only to pin more of that release, never to make a failing test pass. It needs root, for a
# neutral host name. `inputs/`, `config/rocount-top/config.toml` and the theme beside it are
# written by hand, since the release writes no config or theme.
set -euo pipefail
ROCOUNT_TOP_CAPTURE=$(realpath "$1")
export ROCOUNT_TOP_CAPTURE ROCOUNT_TOP_RELEASE=$ROCOUNT_TOP_CAPTURE
cd "$(dirname "$0")/../.."

data=tests/release
rm -rf "$data"/{expected,recordings,shipped,ssh}
mkdir -p "$data"/{expected,recordings,shipped,ssh}
git archive 9f3c779 themes | tar -x -C "$data/shipped"
git show 9f3c779:assets/config.toml >"$data/shipped/config.toml"

run_tests() {
    unshare --uts sh -c 'hostname node7 && exec cargo test --locked --test it -- "$@"' sh "$@"
}
# First the files that the release writes, then what it prints for each test.
run_tests release::capture --ignored --test-threads 1
run_tests release::
