"""Checks rocount-top on an otherwise idle H100. The loads run here, the monitor in another process.

Usage: check.py BINARY [--record FILE] [CHECK...]
Needs root, PyTorch from pip, nvidia-smi, and CUDA's toolkit in /usr/local/cuda.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache

import loads
import torch
from monitor import Monitor, mean, values
from peers import cpu_seconds

LOADS = {
    "idle": (loads.idle, 100),
    "copy": (loads.copy, 200),
    "matmul": (loads.matmul, 100),
    "fp32 matmul": (lambda: loads.matmul(torch.float32), 4),
    "fp64 matmul": (lambda: loads.matmul(torch.float64), 4),
    "gather": (loads.gather, 20),
    "train": (loads.train, 10),
    "spin": (loads.spin, 100),
    "decode": (loads.decode, 10),
    "decode, graphed": (lambda: loads.decode(graphed=True), 20),
    "tiny": (loads.tiny, 20000),
}
VERDICTS = {
    "copy": "memory_bound",
    "matmul": "compute_bound",
    "spin": "underused",
    "idle": "idle",
    "decode, graphed": "memory_bound",
    "tiny": "underused",
    # Where this one falls depends on how fast the CPU launches its kernels.
    "decode": None,
}
SAMPLED = ("--pmc", "mem.read,mem.write")
ROTATED = [
    "dram__bytes_read.sum",
    "l1tex__data_bank_reads.sum",
    "l1tex__data_bank_writes.sum",
    "sm__inst_executed.sum",
    "sm__inst_executed_pipe_alu.sum",
    "sm__inst_executed_pipe_fma.sum",
    "sm__inst_executed_pipe_lsu.sum",
    "sm__warps_launched.sum",
]
failures = []


@cache
def load(name):
    return loads.Load(*LOADS[name])


def report(passed, text):
    print("ok  " if passed else "FAIL", text, flush=True)
    if not passed:
        failures.append(text)


def compare(what, ours, theirs, percent):
    apart = 100 * (ours / theirs - 1)
    report(abs(apart) <= percent, f"{what}: {ours:.5g} against {theirs:.5g}, {apart:+.2f}%")


def verdicts():
    """Each load follows the last without a pause, so the time includes leaving the old verdict."""
    records = []
    ready = {name: load(name) for name in VERDICTS}
    for flags in [(), SAMPLED]:
        with Monitor(options.binary, *flags) as monitor:
            monitor.wait_for("mem.read" if flags else "cu.busy")
            for name, expected in VERDICTS.items():
                start, end, rate = ready[name].run(7)
                frames = [frame for frame in monitor.frames(end=end) if frame["at"] > start]
                kinds = [(frame["verdict"] or {}).get("kind") for frame in frames]
                settled = min(at for at in range(len(kinds)) if len(set(kinds[at:])) == 1)
                delay = frames[settled]["at"] - start
                outcome = f"{frames[-1]['verdict']} after {delay:.1f} s; {rate:.4g}/s"
                report(
                    expected is None or (kinds[-1] == expected and delay <= 3),
                    f"{name} {' '.join(flags)}: {outcome}",
                )
                for frame in frames[-2:] if expected else []:
                    records.append({"load": name, "expected": expected, "metrics": kept(frame)})
    if options.record:
        with open(options.record, "w") as file:
            file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def kept(frame):
    return {
        name: {key: float(f"{reading[key]:.4g}") for key in ("value", "limit") if key in reading}
        for name, reading in frame["metrics"].items()
        if reading["value"] is not None and not name.startswith(("vram", "ecc"))
    }


def bandwidth():
    copy = load("copy")
    for interval in ["1s", "10ms"]:
        with Monitor(options.binary, *SAMPLED, "--interval", interval) as monitor:
            monitor.wait_for("mem.read")
            start, end, rate = copy.run(6)
            frames = monitor.frames(start + 0.1, end)
        filled = f"{len(values(frames, 'mem.read'))} of {len(frames)} frames"
        total = mean(frames, "mem.read") + mean(frames, "mem.write")
        compare(f"bytes a second at {interval}, in {filled}", total, rate, 2)


def stat():
    copies = 5000
    expectation = f"gpu0: mem.read + mem.write == {copies * 2 * loads.GIB} +- 2%"
    command = [options.binary, "stat", "--agent", "gpu0", "--expect", expectation, "--"]
    result = subprocess.run([*command, sys.executable, loads.__file__, str(copies)], check=False)
    report(result.returncode == 0, f"stat --expect '{expectation}'")


def sensors():
    # Each has nvidia-smi's name, the factor to our unit, and the percentage allowed.
    pairs = {
        "gpu.busy": ("utilization.gpu", 1, 2),
        "vram.used": ("memory.used", 1 << 20, 0.1),
        "vram.total": ("memory.total", 1 << 20, 0.1),
        "power.draw": ("power.draw", 1, 2),
        "power.cap": ("enforced.power.limit", 1, 0),
        "temp.edge": ("temperature.gpu", 1, 3),
        "temp.memory": ("temperature.memory", 1, 3),
        "clock.gfx": ("clocks.sm", 1e6, 1),
        "clock.memory": ("clocks.mem", 1e6, 0),
    }
    query = ",".join(name for name, _, _ in pairs.values())
    command = ["nvidia-smi", "-i", "0", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
    running = threading.Thread(target=load("copy").run, args=[9])
    with Monitor(options.binary, "--all") as monitor:
        running.start()
        time.sleep(4)
        start, rows = time.time(), []
        while time.time() - start < 4:
            rows.append(map(float, subprocess.check_output(command, text=True).split(",")))
            time.sleep(0.3)
        frames = monitor.frames(start)
        running.join()
    for (metric, (_, factor, percent)), theirs in zip(pairs.items(), zip(*rows)):
        compare(metric, mean(frames, metric), factor * statistics.mean(theirs), percent)


def processes():
    """This script holds the GPU's memory and makes its load."""
    load("matmul").run(1)
    with Monitor(options.binary) as monitor:
        monitor.wait_for("gpu.busy")
        busy = monitor.frames(load("matmul").run(5)[0] + 2)[-1]
        idle = monitor.frames(load("idle").run(4)[0] + 2)[-1]
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    pid, mebibytes = map(int, subprocess.check_output(query, text=True).split(","))
    (process,) = busy["processes"]
    report(process["pid"] == pid, f"process {pid}, here {os.getpid()}: {process}")
    compare("its vram.used", mean([process], "vram.used"), mebibytes * 2**20, 1)
    shares = [mean(frame["processes"], "engine.compute") for frame in (busy, idle)]
    report(shares[0] > 90 and shares[1] < 5, f"its engine.compute, busy and idle: {shares}")
    states = subprocess.check_output(["nvidia-smi", "nvlink", "--status"], text=True)
    up = [link for link in busy["links"] if link["up"]]
    report(len(up) == states.count("GB/s"), f"{len(up)} links up, as {up[:1]}, against {states}")


def rotation():
    def measure(selection, seconds):
        with Monitor(options.binary, "--pmc", ",".join(selection)) as monitor:
            monitor.wait_for(selection[0])
            start, end, _ = load("copy").run(seconds)
            return monitor.frames(start + 0.1, end)

    together = measure(ROTATED, 16)
    shares = [f["metrics"][name].get("coverage", 0) for name in ROTATED for f in together]
    coverage = statistics.mean(shares)
    report(coverage < 0.5, f"passes rotate: mean coverage is {coverage:.2f}")
    for metric in ROTATED:
        alone = measure([metric], 3)
        compare(f"rotated {metric}", mean(together, metric), mean(alone, metric), 1)
    # Single frames of GPM stray whether or not passes rotate, so this is a figure and not a check.
    busy = values(together, "mem.busy")
    print(f"     mem.busy meanwhile: {min(busy):.1f} to {max(busy):.1f}%")


def busy():
    """A job that works for 20 ms in every 63. Each frame is compared with its own window."""
    job = load("matmul")
    # GPM lags by up to 100 ms, so the first frame would otherwise include the load's warm-up.
    job.run_in_steps(0.5, launches=14, pause=0.043)
    with Monitor(options.binary) as short, Monitor(options.binary, "--interval", "5s") as long:
        spans = job.run_in_steps(16, launches=14, pause=0.043)
        by_interval = {1: short, 5: long}
        frames = {s: each.frames(spans[0][0], spans[-1][1]) for s, each in by_interval.items()}

    def own_figure(frame):
        opened, closed = frame["at"] - frame["window"], frame["at"]
        worked = sum(max(0, min(end, closed) - max(start, opened)) for start, end in spans)
        return 100 * worked / frame["window"]

    for seconds, of_interval in frames.items():
        worst = max(abs(mean([frame], "gpu.busy") - own_figure(frame)) for frame in of_interval)
        text = f"gpu.busy at {seconds} s: {mean(of_interval, 'gpu.busy'):.1f}%"
        report(worst <= 3, f"{text}, the worst of {len(of_interval)} frames {worst:.2f} points off")
        pairs = (f"{mean([f], 'gpu.busy'):.1f}/{own_figure(f):.1f}" for f in of_interval)
        print("     ours/own:", *pairs)
    # CUDA events also count any wait for the host between two launches.
    lengths = sorted(1e3 * (end - start) for start, end in spans)
    print(f"     steps: median {statistics.median(lengths):.1f} ms, longest {lengths[-1]:.1f} ms")
    seconds = [f for f in frames[1] if f["at"] > frames[5][0]["at"] - 5]
    compare(
        "power.draw at 5 s and at 1 s", *(mean(f, "power.draw") for f in (frames[5], seconds)), 5
    )


def flops():
    """Every frame must be within the bound, and not only their mean."""
    ready = {name: load(name) for name in ["matmul", "fp32 matmul", "fp64 matmul"]}
    with Monitor(options.binary, "--preset", "roofline") as monitor:
        monitor.wait_for("mem.total")
        for name, job in ready.items():
            # The clock takes a moment to settle at the power limit.
            job.run(1)
            start, end, rate = job.run(4)
            frames = monitor.frames(start, end)
            worst = max(values(frames, "flops"), key=lambda value: abs(value - rate))
            compare(f"flops of {name}, the worst of {len(frames)} frames", worst, rate, 5)
    report("BF16" in frames[0]["metrics"]["flops"]["assumes"], "flops names the type it assumes")


def portable():
    ready = {name: load(name) for name in ["copy", "gather", "tiny"]}
    names = ["l2.busy", "l1.busy", "l2.hit", "kernel.launches", "mem.total"]
    with Monitor(options.binary, "--pmc", ",".join(names), "--interval", "500ms") as monitor:
        monitor.wait_for("l2.hit")
        seen, rates = {}, {}
        for name, job in ready.items():
            start, end, rates[name] = job.run(2.5)
            frames = monitor.frames(start, end)
            seen[name] = {metric: round(mean(frames, metric), 1) for metric in names}
            is_one_pass = all(len(values(frames, metric)) == len(frames) for metric in names)
            coverage = min(f["metrics"][m].get("coverage", 0) for f in frames for m in names)
            report(is_one_pass, f"{name}, in every frame, with coverage {coverage}: {seen[name]}")
        spans = ready["gather"].run_in_steps(2.5, launches=20, pause=0.04)
        stepping = mean(monitor.frames(spans[0][0], spans[-1][1]), "l2.hit")
    copy, gather = seen["copy"], seen["gather"]
    compare("kernel.launches", seen["tiny"]["kernel.launches"], rates["tiny"], 3)
    compare("l2.hit of the gather, with pauses and without", stepping, gather["l2.hit"], 2)
    is_cache_bound = gather["l2.busy"] > 80 and gather["l1.busy"] > copy["l1.busy"]
    report(is_cache_bound and gather["l2.hit"] > copy["l2.hit"], "the gather loads the caches")


def recovery():
    """A counter that writes so much that the buffer overflows if nobody decodes for a second."""
    heavy = "TriageCompute.sm__throughput.avg.pct_of_peak_sustained_elapsed"
    training, products = load("train"), load("matmul")
    with Monitor(options.binary, "--pmc", f"mem.total,{heavy}") as monitor:
        monitor.wait_for(heavy)
        frames = monitor.frames(*training.run(4)[:2])
        filled = [len(values(frames, metric)) for metric in (heavy, "mem.total")]
        report(min(filled) == len(frames) > 0, f"values in {filled} of {len(frames)} frames")
        worker = monitor.worker()
        for _ in range(2):
            os.kill(worker, signal.SIGSTOP)
            training.run(3)
            os.kill(worker, signal.SIGCONT)
            training.run(1)
        start, end, _ = products.run(8)
        frames = monitor.frames(start, end)
    details = {frame["metrics"][heavy].get("detail") for frame in frames}
    is_left_out = any("left out" in detail for detail in details if detail)
    report(is_left_out, f"after two overflows that counter is a gap: {details}")
    filled = len(values(frames, "mem.total"))
    report(filled >= len(frames) - 1, f"mem.total goes on, in {filled} of {len(frames)} frames")
    report(bool(values(frames[-1:], heavy)), "and the counter comes back")


def pip():
    """The toolkit is hidden, in a mount namespace of the command's own."""

    def without_toolkit(*arguments):
        script = 'mount -t tmpfs none /usr/local/cuda/ && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", options.binary, *arguments]
        ran = subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE, check=False)
        return json.loads(ran.stdout)

    (check,) = (each for each in without_toolkit("doctor")["checks"] if each["name"] == "CUPTI")
    report(check["status"] == "pass" and "site-packages/nvidia" in check["detail"], check["detail"])
    with ThreadPoolExecutor() as pool:
        copying = pool.submit(load("copy").run, 5)
        frame = without_toolkit("snapshot", "--agent", "gpu0", "--pmc", "mem.total")
    compare("mem.total through it", mean(frame["agents"], "mem.total"), copying.result()[2], 2)


def worker_cpu():
    """Figures and not checks: the share of a core that decoding the counters takes."""
    ready = {name: load(name) for name in ["train", "gather"]}
    selections = {
        "--pmc=mem.total": "mem.total",
        "--preset=overview": "mem.total",
        "--preset=cache": "l1.busy",
    }
    for selection, metric in selections.items():
        with Monitor(options.binary, selection) as monitor:
            monitor.wait_for(metric)
            worker = monitor.worker()
            for name, job in ready.items():
                before = cpu_seconds(worker)
                start, end, _ = job.run(4)
                share = (cpu_seconds(worker) - before) / (end - start)
                print(f"     {selection}, {name}: {share:.1%} of a core")


def slowdown():
    """Each round runs every setting, starting with a different one, and compares within itself."""
    # Each has its flags, a metric that shows it to be running, and the percentage allowed.
    settings = {
        "unmonitored": (None, None, 0),
        "default": ((), "cu.busy", 0.5),
        "PM sampling": (SAMPLED, "mem.read", 1),
        "rotating": (("--pmc", ",".join(ROTATED)), "sm__warps_launched.sum", 1),
    }
    labels = list(settings)
    for name in ["copy", "matmul", "decode, graphed"]:
        load(name).run(5)
        rates = {label: [] for label in labels}
        for turn in range(8):
            for label in labels[turn % 4 :] + labels[: turn % 4]:
                flags, metric, _ = settings[label]
                with Monitor(options.binary, *flags) if metric else nullcontext() as monitor:
                    # The GPU stays warm while the monitor starts.
                    load(name).run(2)
                    if metric:
                        monitor.wait_for(metric, pause=load(name).run)
                    rates[label].append(load(name).run(2)[2])
        for label in labels[1:]:
            lost = [100 * (1 - a / b) for a, b in zip(rates[label], rates["unmonitored"])]
            text = f"{name}, {label}: {statistics.mean(lost):+.2f}% slower, standard deviation"
            is_cheap = statistics.mean(lost) <= settings[label][2]
            report(is_cheap, f"{text} {statistics.stdev(lost):.2f}")


if __name__ == "__main__":
    checks = [verdicts, bandwidth, stat, sensors, processes, rotation]
    checks += [busy, flops, portable, recovery, pip, worker_cpu, slowdown]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--record", help="write the frames that the verdict tests replay")
    parser.add_argument("checks", nargs="*", help=", ".join(check.__name__ for check in checks))
    options = parser.parse_intermixed_args()
    named = {check.__name__: check for check in checks}
    for name in options.checks or named:
        try:
            named[name]()
        except (AssertionError, ValueError, subprocess.CalledProcessError):
            report(False, f"{name}: {traceback.format_exc()}")
    sys.exit(bool(failures))
