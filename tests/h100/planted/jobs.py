"""Jobs with one planted problem each, or none.

`jobs.py NAME` starts once it has read a line, prints `steady` when it is warm, and runs until its
input is closed. Then it prints its own figures as JSON. A job's name begins with the finding that it
must get. The analyzer was tuned on those in TUNING, and is scored on those in SCORING.
"""

from __future__ import annotations

import http.server
import json
import os
import queue
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass

import torch
import work
from work import compute, convnet, inference, loader, mlp, products, stream, transformer


@dataclass
class Job:
    step: Callable
    # The seconds that a step would take without the problem, where that is known.
    ideal: float | None = None


def timed(step, seconds=0.5):
    step()
    step()
    start, count = time.time(), 0
    while time.time() - start < seconds:
        step()
        count += 1
    return (time.time() - start) / count


def after(delay, step):
    """Each step begins with `delay`."""
    ideal = timed(step)
    return Job(lambda: (delay(), step()), ideal)


def loaded(step, prepare, workers):
    return after(loader(prepare, workers), step)


def loaded_from_disk(step, mib):
    file = tempfile.NamedTemporaryFile(dir=".")  # noqa: SIM115 (it lasts as long as the job)
    file.write(os.urandom(1 << 20) * mib)
    os.fsync(file.fileno())
    return loaded(step, lambda: work.read_from_disk(file.name, mib), 1)


def eager(launch):
    return Job(work.repeated(launch, 1), timed(work.repeated(work.graphed(launch), 1)))


def confined(cores):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), range(cores))


def on_few_cores(step, cost, workers, cores):
    ideal = timed(step)
    confined(cores)
    return Job(loaded(step, lambda: compute(cost), workers).step, ideal)


def rival(code):
    """Another job. It is no descendant of this one, and ends with it."""
    line = '(python3 -c "$0" <&3 &) 3<&0'
    return subprocess.Popen(["sh", "-c", line, code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


ENDS_WITH_US = "import os,sys,threading;threading.Thread(target=lambda:(sys.stdin.read(),os._exit(0))).start()\n"
RIVALS = []


def beside_cpu_hogs(step, cost, hogs):
    job = after(lambda: compute(cost), step)
    ideal = timed(job.step)
    confined(1)
    RIVALS.extend(rival(ENDS_WITH_US + "while True: pass") for _ in range(hogs))
    return Job(job.step, ideal)


def sharing(step, other):
    ideal = timed(step)
    here = os.path.relpath(os.path.dirname(__file__))
    code = f"sys.path.append('{here}');import work;step=work.{other};step();print(flush=True)\n"
    RIVALS.append(rival(ENDS_WITH_US + code + "while True: step()"))
    RIVALS[-1].stdout.readline()
    return Job(step, ideal)


def copying(step, mib, pinned, back=False):
    host = torch.ones(mib << 18, pin_memory=pinned)
    device = host.cuda()
    source, target = (device, host) if back else (host, device)
    return after(lambda: target.copy_(source, non_blocking=True), step)


def every(seconds, action, step):
    last = [None]

    def now_and_then():
        last[0] = last[0] or time.time() - seconds / 2
        if time.time() - last[0] > seconds:
            action()
            last[0] = time.time()

    return after(now_and_then, step)


def checkpointing(step, seconds):
    def save():
        with tempfile.NamedTemporaryFile(dir=".") as file:
            torch.save(step.model.state_dict(), file)
            os.fsync(file.fileno())

    return every(seconds, save, step)


def hanging(step, hang):
    return Job(every(8, hang, step).step)


def spin(blocks):
    """As a collective does whose peer never comes. It ends by itself after about 45 s."""
    body = "long long t = clock64(); while (*(volatile float *)a && clock64() - t < 88e9);"
    launch = work.kernel(body, blocks, 512, 1)
    return lambda: (launch(), torch.cuda.synchronize())


def holding(gib, wait):
    memory = torch.ones(gib << 28, device="cuda")
    return Job(lambda: (memory, wait()))


def growing(step, mib, limit=float("inf")):
    kept = []

    def grow():
        if len(kept) < limit:
            kept.append(torch.empty(mib << 20, dtype=torch.uint8, device="cuda"))

    return Job(lambda: (grow(), step()))


def http_server(step, requests_per_second):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            step()
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def ask():
        while requests_per_second:
            urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}").close()
            time.sleep(1 / requests_per_second)

    step()
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=ask, daemon=True).start()
    return Job(server.handle_request)


def socket_server(step):
    step()
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=listener.accept, daemon=True).start()
    return Job(lambda: (step, time.sleep(1)))


def in_cuda(body, blocks, threads, times):
    return Job(work.repeated(work.kernel(body, blocks, threads), times))


def gather(table_bits, count_bits):
    table = torch.zeros(1 << table_bits, device="cuda")
    indices = torch.randint(1 << table_bits, (1 << count_bits,), device="cuda", dtype=torch.int32)
    return Job(work.repeated(lambda: torch.index_select(table, 0, indices), 40))


def sleep(seconds):
    return lambda: time.sleep(seconds)


TRANSPOSED = "size_t j = i % 16384 * 16384 + i / 16384; b[j] = 2 * a[j];"
STRIDED = "size_t j = i % 4096 * 65536 + i / 4096; b[j] = a[j] + 1;"
SCATTERED = "b[i * 2654435761u % (1 << 22)] = i;"
SERIAL_SUM = (
    "float s = 0; for (size_t j = i; j < 1 << 24; j += gridDim.x * blockDim.x) s += a[j]; b[i] = s;"
)
SERIAL_MATH = "float s = a[i]; for (int j = 0; j < 200000; j++) s = sinf(s) + j; b[i] = s;"

TUNING = {
    "healthy-transformer": lambda: Job(transformer()),
    "healthy-convnet": lambda: Job(convnet()),
    "healthy-fed-by-workers": lambda: Job(loaded(transformer(), lambda: compute(0.1), 4).step),
    "healthy-inference": lambda: Job(inference()),
    "healthy-bandwidth": lambda: Job(stream()),
    "healthy-idle-server": lambda: http_server(inference(), 0),
    "healthy-quiet-server": lambda: http_server(inference(), 4),
    "healthy-growing-cache": lambda: growing(inference(), 64, limit=90),
    "input_starved-workers": lambda: loaded(transformer(), lambda: compute(0.3), 2),
    "input_starved-remote": lambda: loaded(convnet(), sleep(0.15), 1),
    "input_starved-disk": lambda: loaded_from_disk(mlp(batch=4096), 256),
    "host_bound-short": lambda: after(lambda: compute(0.04), inference(layers=6)),
    "host_bound-long": lambda: after(lambda: compute(0.3), work.repeated(transformer(), 4)),
    "host_bound-tokeniser": lambda: after(lambda: compute(0.5), stream(2, 200)),
    "launch_bound-decode": lambda: eager(work.small_kernels(2048, 32)),
    "launch_bound-tiny": lambda: eager(work.small_kernels(128, 200, 16)),
    "cpu_starved-affinity": lambda: on_few_cores(transformer(), 0.2, 4, 1),
    "cpu_starved-rivals": lambda: beside_cpu_hogs(inference(layers=6), 0.002, 3),
    "transfer_bound-pageable": lambda: copying(stream(times=4), 512, False),
    "transfer_bound-pinned": lambda: copying(products(times=6), 1024, True),
    "stalls-checkpoint": lambda: checkpointing(transformer(), 2.5),
    "stalls-evaluation": lambda: every(3, lambda: compute(1), convnet()),
    "hung-deadlock": lambda: hanging(transformer(), threading.Event().wait),
    "hung-collective": lambda: hanging(convnet(), spin(32)),
    "idle_holding-sleep": lambda: holding(20, sleep(1)),
    "idle_holding-lock": lambda: holding(4, threading.Event().wait),
    "matrix_unused-transformer": lambda: Job(transformer(layers=2, autocast=False)),
    "matrix_unused-products": lambda: Job(products(4096, dtype=torch.float32)),
    "cache_bound-transposed": lambda: in_cuda(TRANSPOSED, 1 << 20, 256, 5),
    "cache_bound-gather": lambda: gather(22, 26),
    "low_parallelism-sum": lambda: in_cuda(SERIAL_SUM, 4, 256, 10),
    "low_parallelism-math": lambda: in_cuda(SERIAL_MATH, 16, 64, 2),
    "shared-products": lambda: sharing(transformer(), "products()"),
    "shared-training": lambda: sharing(inference(), "convnet()"),
    "memory_growth-fast": lambda: growing(transformer(), 96),
    "memory_growth-slow": lambda: growing(convnet(), 8),
}

SCORING = {
    "healthy-wide-mlp": lambda: Job(mlp()),
    "healthy-small-transformer": lambda: Job(transformer(1024, 12, 32, 512)),
    "healthy-convnet-with-workers": lambda: Job(loaded(convnet(128, 20), sleep(0.05), 8).step),
    "healthy-long-inference": lambda: Job(inference(4096, 4, 4, 4096)),
    "healthy-large-stream": lambda: Job(stream(4, 5)),
    "healthy-double-products": lambda: Job(products(4096, dtype=torch.float64)),
    "healthy-threaded-server": lambda: socket_server(inference(4096, 6)),
    "healthy-filling-cache": lambda: growing(transformer(1024, 12, 32, 512), 256, limit=70),
    "input_starved-four-workers": lambda: loaded(mlp(), lambda: compute(0.6), 4),
    "input_starved-slow-store": lambda: loaded(inference(1024, 24), sleep(0.2), 3),
    "host_bound-metrics": lambda: after(lambda: compute(0.025), mlp()),
    "host_bound-beam-search": lambda: after(lambda: compute(0.35), products(times=190)),
    "launch_bound-small-batch": lambda: eager(work.small_kernels(1024, 64, 8)),
    "launch_bound-recurrent": lambda: eager(work.small_kernels(512, 400, 64)),
    "cpu_starved-two-cores": lambda: on_few_cores(convnet(128, 20), 0.25, 8, 2),
    "cpu_starved-noisy-neighbour": lambda: beside_cpu_hogs(products(times=3), 0.001, 2),
    "transfer_bound-results": lambda: copying(inference(1024, 4), 256, False, back=True),
    "transfer_bound-weights": lambda: copying(stream(times=10), 2048, True),
    "stalls-large-checkpoint": lambda: checkpointing(mlp(6144), 3),
    "stalls-waiting": lambda: every(2, sleep(0.8), inference(1024, 24)),
    "hung-queue": lambda: hanging(mlp(), queue.Queue().get),
    "hung-barrier": lambda: hanging(inference(), spin(8)),
    "idle_holding-large": lambda: holding(60, queue.Queue().get),
    "idle_holding-polling": lambda: holding(8, sleep(0.05)),
    "matrix_unused-mlp": lambda: Job(mlp(4096, 4, 8192, autocast=False)),
    "matrix_unused-large-products": lambda: Job(products(8192, 4, torch.float32)),
    "cache_bound-strided": lambda: in_cuda(STRIDED, 1 << 20, 256, 5),
    "cache_bound-scatter": lambda: in_cuda(SCATTERED, 1 << 19, 256, 10),
    "low_parallelism-one-block": lambda: in_cuda(SERIAL_SUM, 1, 1024, 10),
    "low_parallelism-few-blocks": lambda: in_cuda(SERIAL_MATH, 24, 256, 1),
    "shared-stream": lambda: sharing(mlp(), "stream()"),
    "shared-inference": lambda: sharing(convnet(128, 20), "inference(1024, 24)"),
    "memory_growth-activations": lambda: growing(mlp(), 200),
    "memory_growth-results": lambda: growing(inference(1024, 24), 4),
}


def run(job):
    ends = [time.time()]
    print("steady", flush=True)

    def report():
        sys.stdin.read()
        seconds, steps = ends[-1] - ends[0], len(ends) - 1
        step = seconds / steps if steps else None
        lost = step and job.ideal and 1 - job.ideal / step
        try:
            print(json.dumps({"step_seconds": step, "lost": lost}), flush=True)
        finally:
            # Also when whoever started it has gone, and the print fails.
            os._exit(0)

    threading.Thread(target=report).start()
    while True:
        job.step()
        ends.append(time.time())


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(json.dumps({"tuning": list(TUNING), "scoring": list(SCORING)}))
    else:
        sys.stdin.readline()
        run((TUNING | SCORING)[sys.argv[1]]())
