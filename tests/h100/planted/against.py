"""Tries `report --against` on real runs: `against.py BINARY FOLDER`.

It records train.py twice while its loader starves it, and twice with enough workers. Neither pair
may show a change, and the fix must show the loop's own speed-up within 5%.
"""

import json
import subprocess
import sys
from pathlib import Path

binary, folder = (Path(argument).resolve() for argument in sys.argv[1:])
WORKERS = {"before-first": 2, "after-first": 8, "before": 2, "after": 8}


def record(name):
    """Returns the loop's own time."""
    job = ["python3", "train.py", str(WORKERS[name])]
    command = [binary, "record", "--force", "--stacks", folder / f"{name}.rec", "--", *job]
    seconds = float(subprocess.check_output(command, cwd=Path(__file__).parent))
    print(f"{name}: {seconds} s by its own clock")
    return seconds


def compare(base, new):
    files = [folder / f"{new}.rec", "--against", folder / f"{base}.rec"]
    report = json.loads(subprocess.check_output([binary, "report", *files, "--format", "json"]))
    steady = report["against"]["figures"]["steady_time"]
    print(f"{new} against {base}: changed is {report['against']['changed']}", end="; ")
    print(f"speed-up {steady['base'] / steady['new']:.3f}, its own {own[base] / own[new]:.3f}")


folder.mkdir(parents=True, exist_ok=True)
own = {name: record(name) for name in WORKERS}
compare("before-first", "before")
compare("after-first", "after")
compare("before-first", "after-first")
compare("before", "after")
