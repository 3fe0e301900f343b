"""Measures how much `why` slows a training loop: `slowdown.py BINARY [ROUNDS]`.

Each round times the loop for the whole life of one `why`, its start included, of one with --stacks,
and for as long without either. The order changes from round to round.
"""

import itertools
import os
import statistics
import subprocess
import sys
import time

import work

binary, rounds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 18
SECONDS = 4
WHY = [binary, "why", "--pid", str(os.getpid()), "--duration", f"{SECONDS}s"]
COMMANDS = {"alone": None, "why": WHY, "why --stacks": [*WHY, "--stacks"]}
step = work.transformer()


def seconds_per_step(goes_on):
    start, count = time.perf_counter(), 0
    while goes_on():
        step()
        count += 1
    return (time.perf_counter() - start) / count


def alone(seconds=SECONDS):
    end = time.perf_counter() + seconds
    return seconds_per_step(lambda: time.perf_counter() < end)


def watched(command):
    why = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    seconds = seconds_per_step(lambda: why.poll() is None)
    assert why.returncode == 0
    return seconds


alone(10)
orders = itertools.islice(itertools.cycle(itertools.permutations(COMMANDS.items())), rounds)
times = [{name: watched(it) if it else alone() for name, it in order} for order in orders]
for name in list(COMMANDS)[1:]:
    slowdowns = [100 * (turn[name] / turn["alone"] - 1) for turn in times]
    mean, error = statistics.mean(slowdowns), statistics.stdev(slowdowns) / rounds**0.5
    print(f"{name}: {mean:+.3f}% slower over {rounds} rounds, standard error {error:.3f}")
