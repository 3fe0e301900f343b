"""Tries the Python package around a real PyTorch loop. The wheel must be installed.

Memory traffic must match the copies' own within 2%, and a starved loop must get its finding.
"""

import sys
import time
from pathlib import Path

import torch

import rocount_top

sys.path.append(str(Path(__file__).with_name("planted")))
import work

COPIES, GIB = 5000, 1 << 30


def copies():
    source, target = (torch.empty(GIB, dtype=torch.uint8, device="cuda") for _ in range(2))
    with rocount_top.measure("mem.total", "energy") as run:
        for _ in range(COPIES):
            torch.add(source, 1, out=target)
    error = run["gpu0"]["mem.total"] / (2 * COPIES * GIB) - 1
    print(f"{run}\nmem.total is {error:+.2%} off")
    assert abs(error) < 0.02


def training(workers, expected):
    step = work.transformer()
    next_batch = work.loader(lambda: work.compute(0.3), workers)
    step()
    with rocount_top.measure("gpu.busy", "energy") as run:
        end = time.monotonic() + 10
        while time.monotonic() < end:
            next_batch()
            step()
    print(run)
    assert [finding.kind for finding in run.findings] == expected


if __name__ == "__main__":
    copies()
    training(2, ["input_starved"])
    training(8, [])
