"""What a large fleet costs through a real Prometheus, which scrapes a mock of each host.

    python3 benches/prometheus.py target/release/rocount-top rocount|dcgm [HOSTS...]

Each host has eight GPUs. A `rocount` host has the demo's page, with sensors only.
"""

import fcntl
import itertools
import json
import os
import pty
import select
import socket
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCRAPE_SECONDS = 30
WATCH_SECONDS = 60
DCGM = {
    "DEV_GPU_UTIL": 99,
    "DEV_MEM_COPY_UTIL": 40,
    "DEV_FB_USED": 60000,
    "DEV_FB_FREE": 20000,
    "DEV_POWER_USAGE": 600,
    "DEV_GPU_TEMP": 60,
    "DEV_MEMORY_TEMP": 70,
    "DEV_SM_CLOCK": 1980,
    "DEV_MEM_CLOCK": 2619,
    "DEV_PCIE_REPLAY_COUNTER": 0,
    "PROF_GR_ENGINE_ACTIVE": 0.99,
    "PROF_PIPE_TENSOR_ACTIVE": 0.6,
    "PROF_DRAM_ACTIVE": 0.4,
}


def page_of(binary: str, exporter: str) -> str:
    """Its host is called `demo-node`."""
    if exporter == "rocount":
        arguments = ["--demo", "snapshot", "--format", "prometheus", "--pmc", "gpu.busy"]
        return subprocess.check_output([binary, *arguments], text=True)
    labels = 'gpu="{0}",UUID="GPU-demo-node-{0}",modelName="NVIDIA H100",Hostname="demo-node"'
    return "".join(
        f"DCGM_FI_{name}{{{labels.format(gpu)}}} {value}\n"
        for name, value in DCGM.items()
        for gpu in range(8)
    )


def serve_hosts(page: str) -> int:
    """Each path is a host. Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = page.replace("demo-node", self.path[1:]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def scraped(address: str) -> int:
    try:
        with urllib.request.urlopen(f"http://{address}/api/v1/query?query=sum(up)") as answer:
            return int(json.load(answer)["data"]["result"][0]["value"][1])
    except (OSError, IndexError):
        return 0


@contextmanager
def prometheus(port: int, hosts: int) -> Iterator[str]:
    """Gives its address once it has scraped them all."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    targets = [
        {
            "targets": [f"127.0.0.1:{port}"],
            "labels": {"__metrics_path__": f"/node{n}", "instance": f"node{n}:9942"},
        }
        for n in range(hosts)
    ]
    job = {"job_name": "gpu", "scrape_interval": f"{SCRAPE_SECONDS}s", "static_configs": targets}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = ["prometheus", *flags, f"--web.listen-address={address}"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                while scraped(address) < hosts:
                    time.sleep(1)
                yield address
            finally:
                server.kill()


def cost(process: "subprocess.Popen[bytes]") -> str:
    _, _, usage = os.wait4(process.pid, 0)
    return f"{usage.ru_utime + usage.ru_stime:.2f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB"


def watch(binary: str, address: str, hosts: int) -> str:
    ours, theirs = pty.openpty()

    def resize(columns: int) -> None:
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 60, columns, 0, 0))

    def wait_for(text: bytes) -> float:
        drawn = b""
        for columns in itertools.cycle([199, 200]):
            # Only changed cells are drawn, unless the size changes.
            resize(columns)
            time.sleep(0.1)
            while select.select([ours], [], [], 0)[0]:
                drawn += os.read(ours, 1 << 16)
            if text in drawn:
                break
        return time.monotonic() - start

    resize(200)
    start = time.monotonic()
    command = ["setsid", "--ctty", binary, "--prometheus", address]
    view = subprocess.Popen(command, stdin=theirs, stdout=theirs)
    os.close(theirs)
    first, whole = wait_for(b"node0"), wait_for(f"{8 * hosts} GPUs".encode())
    threading.Timer(WATCH_SECONDS - whole, os.write, [ours, b"q"]).start()
    with suppress(OSError):
        while os.read(ours, 1 << 16):
            pass
    times = f"first hosts after {first:.1f} s, all after {whole:.1f} s"
    return f"{times}; in {WATCH_SECONDS} s, {cost(view)}"


def main() -> None:
    binary, exporter, *counts = sys.argv[1:]
    os.environ.update(no_proxy="127.0.0.1", NO_PROXY="127.0.0.1", TERM="xterm-256color")
    page = page_of(binary, exporter)
    port = serve_hosts(page)
    series = sum(not line.startswith("#") for line in page.splitlines())
    for hosts in map(int, counts or ["125", "1250"]):
        with prometheus(port, hosts) as address:
            print(f"{8 * hosts} GPUs, {series * hosts} series")
            print(f"  view: {watch(binary, address, hosts)}")
            start = time.monotonic()
            command = [binary, "snapshot", "--prometheus", address]
            figures = cost(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            print(f"  snapshot: {time.monotonic() - start:.1f} s, {figures}", flush=True)


if __name__ == "__main__":
    main()
