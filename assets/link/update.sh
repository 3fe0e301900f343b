#!/bin/sh
# Writes live.txt again: the functions that the live view keeps running, a blank line, and those that
# it runs as it starts. It needs valgrind and tmux.
#
#     cargo build --release && assets/link/update.sh target/release/rocount-top --root TREE
set -eu
binary=${1:?give the path of the built rocount-top, and its arguments}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

watch() {
    run=$scratch/$1 seconds=$2
    shift 2
    tmux -S "$run.socket" new -d -x 200 -y 60 -e COLORTERM=truecolor valgrind --tool=cachegrind \
        --demangle=no --cache-sim=no --cachegrind-out-file="$run" "$@"
    sleep "$seconds"
    tmux -S "$run.socket" send-keys q
    while tmux -S "$run.socket" has-session 2>/dev/null; do sleep 1; done
}
watch short 9 "$@" &
watch long 27 "$@"
wait
nm "$binary" | grep ' [tT] ' >"$scratch/symbols"

# Those whose count of instructions grew $1 times from the short run to the long. Equal functions
# share an address. Hashes differ from build to build, and so become wildcards.
names() {
    awk -v growth="$1" '/^fn=/ { name = substr($0, 4) }
        pass < 3 && /^[0-9]/ { count[pass, name] += $2 }
        pass == 3 && count[2, $3] > growth * count[1, $3] { at[$1] }
        pass == 4 && $1 in at { print $3 }' \
        pass=1 "$scratch/short" pass=2 "$scratch/long" pass=3 "$scratch/symbols" pass=4 "$scratch/symbols" |
        sed -E 's/17h[0-9a-f]{16}E.*/17h/; /^_R/{s/\..*//; s/Cs[0-9A-Za-z]+_/Cs*_/g}' | LC_ALL=C sort -u
}
names 1.1 >"$scratch/running"
{
    cat "$scratch/running"
    echo
    names 0 | grep -vxFf "$scratch/running"
} >"$(dirname "$0")/live.txt"
