"""Runs the installed wheel's binary, and AMD's real SMI library in its worker, on an old glibc.

    old_glibc.py PREFIX

PREFIX is a conda environment with `sysroot_linux-64` and `rocm-smi`. It must run in a mount namespace
of its own, with an MI100 tree whose link 0 carries 32 GB/s as /sys. `.ci/test-wheel` does that.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

prefix = Path(sys.argv[1])
glibc = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
# The binary names its loader by this path, and so do the workers that it starts.
subprocess.run(["mount", "--bind", glibc, "/lib64"], check=True)

command = [Path(sys.executable).with_name("rocount-top"), "stream", "--smi=library", "--count=3"]
environment = {**os.environ, "LD_LIBRARY_PATH": f"{glibc}:{prefix}/lib"}
with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as monitor:
    frame = json.loads(monitor.stdout.readline())
    maps = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            parent = int((process / "stat").read_text().rpartition(") ")[2].split()[1])
        except OSError:
            continue
        if monitor.pid in (parent, int(process.name)):
            maps.append((process / "maps").read_text())
    monitor.stdout.read()

assert monitor.returncode == 0 and len(maps) > 1
assert all("/libc-2.28.so" in it and "/x86_64-linux-gnu/" not in it for it in maps), maps
assert any(f"{prefix}/lib/librocm_smi64" in it for it in maps), maps
gpu = next(agent for agent in frame["agents"] if agent["id"] == "gpu0")
rate = gpu["metrics"]["xgmi.tx"]["instances"][0]["value"]
assert abs(rate / 32e9 - 1) < 0.03, rate
print(f"on glibc 2.28, AMD's library gives {rate / 1e9:.1f} GB/s")
