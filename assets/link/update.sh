#!/bin/sh
# Writes live.txt again: the functions that the live view runs. It needs valgrind and tmux.
#
#     cargo build --release && assets/link/update.sh target/release/rocount-top --root TREE
set -eu
binary=${1:?give the path of the built rocount-top, and its arguments}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
screen() { tmux -S "$scratch/socket" "$@"; }

screen new -d -x 200 -y 60 -e COLORTERM=truecolor valgrind --tool=cachegrind --demangle=no \
    --cache-sim=no --cachegrind-out-file="$scratch/calls" "$@"
sleep 25
screen send-keys q
while screen has-session 2>/dev/null; do sleep 1; done

# Equal functions share an address. Hashes differ from build to build, and so become wildcards.
sed -n "s/^fn=\([^']*\).*/\1/p" "$scratch/calls" >"$scratch/names"
nm "$binary" >"$scratch/symbols"
awk 'pass == 1 { ran[$1] } pass == 2 && $3 in ran { at[$1] } pass == 3 && $1 in at && $3 ~ /^_[ZR]/ { print $3 }' \
    pass=1 "$scratch/names" pass=2 "$scratch/symbols" pass=3 "$scratch/symbols" |
    sed -E 's/17h[0-9a-f]{16}E.*/17h/; /^_R/{s/\..*//; s/Cs[0-9A-Za-z]+_/Cs*_/g}' |
    LC_ALL=C sort -u >"$(dirname "$0")/live.txt"
