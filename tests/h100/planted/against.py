"""Tries `report --against` on real runs: `against.py BINARY`.

It records a training loop of a fixed length twice while its loader starves it, and twice with enough
workers. Neither pair may show a change, and the fix must show the loop's own speed-up within 5%.
"""

import json
import subprocess
import sys
import tempfile
import time

STEPS = 150
STARVED, FED = 2, 8


def train(workers):
    import work

    step = work.transformer()
    next_batch = work.loader(lambda: work.compute(0.3), workers)
    began = time.time()
    for _ in range(STEPS):
        next_batch()
        step()
    print(time.time() - began)


def record(binary, file, workers):
    """Returns the loop's own time."""
    job = [sys.executable, __file__, "--train", str(workers)]
    return float(subprocess.check_output([binary, "record", file, "--", *job]))


def against(binary, base, new):
    command = [binary, "report", new, "--against", base, "--format", "json"]
    return json.loads(subprocess.check_output(command))["against"]


def main(binary):
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number}.rec" for number in range(4)]
        own = [record(binary, *run) for run in zip(files, [STARVED, FED, STARVED, FED])]
        for name, base, new in [("starved", 0, 2), ("fed", 1, 3)]:
            print(f"{name} twice: changed is {against(binary, files[base], files[new])['changed']}")
        steady = against(binary, files[2], files[3])["figures"]["steady_time"]
        print(f"speed-up: {steady['base'] / steady['new']:.3f}; its own is {own[2] / own[3]:.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--train":
        train(int(sys.argv[2]))
    else:
        main(sys.argv[1])
