"""Measures how much `why` slows a training loop: `slowdown.py BINARY [ROUNDS [FLAG...]]`.

Each round times the loop for the whole life of one `why`, its start included, and for as long
without it. The order changes from round to round.
"""

import os
import statistics
import subprocess
import sys
import time

import work

binary, rounds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 20
SECONDS = 4
WHY = [binary, "why", "--pid", str(os.getpid()), "--duration", f"{SECONDS}s", *sys.argv[3:]]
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


def watched():
    why = subprocess.Popen(WHY, stdout=subprocess.DEVNULL)
    seconds = seconds_per_step(lambda: why.poll() is None)
    assert why.returncode == 0
    return seconds


alone(10)
slowdowns = []
for turn in range(rounds):
    times = {run: run() for run in ([alone, watched] if turn % 2 else [watched, alone])}
    slowdowns.append(100 * (times[watched] / times[alone] - 1))
mean, error = statistics.mean(slowdowns), statistics.stdev(slowdowns) / rounds**0.5
print(f"{mean:+.3f}% slower over {rounds} rounds, with a standard error of {error:.3f}")
