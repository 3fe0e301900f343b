#!/bin/sh
# Builds, in target/dist, a wheel that runs on glibc 2.17 and later, and the binary that is in it.
# With dpkg-deb installed, it also packs that binary as a .deb.
# Any arguments, such as `--target aarch64-unknown-linux-gnu`, go to maturin, and no .deb is packed.
set -eu
cd "$(dirname "$0")/../.."
tools=$PWD/target/packaging
dist=$PWD/target/dist

[ -d "$tools" ] || python3 -m venv "$tools"
# Zig is the linker: it can link against an older glibc than this machine's.
"$tools/bin/pip" install --quiet 'maturin==1.17.3' 'ziglang==0.15.2'
rm -rf "$dist"
PATH=$tools/bin:$PATH maturin build --release --zig --compatibility manylinux2014 --out "$dist" "$@"

cd "$dist"
python3 -m zipfile --extract ./*.whl unpacked
install unpacked/*.data/scripts/rocount-top .
rm -r unpacked
if [ $# = 0 ] && command -v dpkg-deb >/dev/null; then
    ../../assets/packaging/debian/build.sh ./rocount-top
fi
