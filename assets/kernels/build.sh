#!/bin/sh
# Rebuilds known_answer-ARCH.hsaco from known_answer.cl. Needs no ROCm and no GPU, only Debian's
#   apt-get install clang-22 lld-22
# (clang 19 lacks gfx950). CLANG and LLD name other binaries; the same version gives the same bytes.
#
# Code object version 5 loads in ROCm 6.4 and 7. With xnack and sramecc left unsaid, an object runs
# with either setting of each.
set -eu
cd "$(dirname "$0")"

object=$(mktemp)
trap 'rm -f "$object"' EXIT

for arch in gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201; do
    "${CLANG:-clang-22}" -x cl -cl-std=CL1.2 -cl-no-stdinc -target amdgcn-amd-amdhsa -mcpu="$arch" \
        -mcode-object-version=5 -nogpulib -O2 -Wall -Werror -fno-ident \
        -c known_answer.cl -o "$object"
    "${LLD:-ld.lld-22}" -shared --no-undefined --build-id=none "$object" -o "known_answer-$arch.hsaco"
    chmod 644 "known_answer-$arch.hsaco"
done
