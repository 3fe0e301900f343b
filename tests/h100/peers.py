"""Our CPU time and memory beside nvitop's and dmon's, all at once: `peers.py BINARY [SECONDS]`.

Each refreshes once a second, on a terminal of 200 by 60. `nvitop` must be on PATH.
"""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

WARM_UP_SECONDS = 10
# SM activity and occupancy, tensor, DRAM, FP64, FP32, FP16, PCIe and NVLink, as we read by default.
GPM_METRICS = "1,2,3,5,10,11,12,13,20,21,60,61"


def start(command):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 60, 200, 0, 0))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    environment = {**os.environ, "TERM": "xterm-256color"}
    return ours, subprocess.Popen(command, env=environment, start_new_session=True, **streams)


def drain(terminals, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for terminal in select.select(terminals, [], [], 0.1)[0]:
            os.read(terminal, 1 << 16)


def cpu_seconds(pid):
    """The process's CPU clock, which unlike /proc is finer than a tick."""
    return time.clock_gettime(~pid << 3 | 2)


def mebibytes(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def main(binary, seconds="30"):
    commands = {
        "rocount-top": [binary],
        "rocount-top stream": [binary, "stream", "--format", "compact"],
        "nvitop": ["nvitop", "--monitor", "full", "--interval", "1"],
        "dmon": ["nvidia-smi", "dmon", "-s", "pucvme", "--gpm-metrics", GPM_METRICS],
    }
    terminals, monitors = zip(*map(start, commands.values()))
    try:
        drain(terminals, WARM_UP_SECONDS)
        before = [cpu_seconds(it.pid) for it in monitors]
        drain(terminals, float(seconds))
        for name, monitor, earlier in zip(commands, monitors, before):
            if monitor.poll() is not None:
                print(f"{name:20} ended with status {monitor.returncode}")
                continue
            cpu = 1000 * (cpu_seconds(monitor.pid) - earlier) / float(seconds)
            private, resident = (mebibytes(monitor.pid, it) for it in ["RssAnon", "VmRSS"])
            print(
                f"{name:20} {cpu:6.2f} ms a second, {private:.1f} MiB private, {resident:.1f} in all"
            )
    finally:
        for monitor in monitors:
            monitor.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
