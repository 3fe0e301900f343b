"""Prints a table of findings against the jobs' own figures: `score.py BINARY FOLDER`.

It takes what `why` said live if `record.py --why` kept that, and otherwise judges the recordings.
The last column needs `record.py --stacks`.
"""

import fnmatch
import json
import subprocess
import sys
from pathlib import Path

binary, folder = sys.argv[1], Path(sys.argv[2])
# The function that holds each planted problem on the host. The first pattern that matches counts.
FUNCTIONS = {
    "input_starved-disk": "read_from_disk",
    "*-remote": "<lambda>",
    "*-slow-store": "<lambda>",
    "stalls-waiting": "<lambda>",
    "transfer_bound-*": "<lambda>",
    "stalls-*checkpoint": "save",
    "launch_bound-*": "launch",
    "input_starved-*": "compute",
    "host_bound-*": "compute",
    "cpu_starved-*": "compute",
    "stalls-*": "compute",
}


def judged(name, own):
    if "why" in own:
        return own["why"]
    deep = folder / f"{name}.deep.rec"
    file = deep if deep.exists() else folder / f"{name}.rec"
    command = [binary, "why", "--recording", file, "--format", "json"]
    return json.loads(subprocess.check_output(command))


def where(name, findings):
    """Empty for a job whose problem is not on the host."""
    planted = next((it for key, it in FUNCTIONS.items() if fnmatch.fnmatch(name, key)), None)
    places = findings[0]["where"] if findings else []
    first = places[0]["function"] if places else "none"
    return "" if planted is None else first + ("" if first == planted else " (**miss**)")


def against(ours, own, factor, digits):
    if ours is None:
        return ""
    return " / ".join("?" if it is None else f"{factor * it:.{digits}f}" for it in (ours, own))


print("| Job | Findings | Lost, ours / own (%) | Step, ours / own (ms) | Where |")
print("|---|---|---|---|---|")
for name, own in json.loads((folder / "own.json").read_text()).items():
    agent = judged(name, own)["agents"][0]
    kinds = [finding["kind"] for finding in agent["findings"]]
    planted = name.split("-")[0]
    is_right = kinds[:1] == ([] if planted == "healthy" else [planted])
    found = ", ".join(kinds) or ("not sure" if "unsure" in agent else "none")
    lost = against(agent["findings"][0]["lost"] if kinds else None, own["lost"], 100, 0)
    step = against(agent["step_seconds"], own["step_seconds"], 1000, 1)
    found += "" if is_right else " (**miss**)"
    print(f"| {name} | {found} | {lost} | {step} | {where(name, agent['findings'])} |")
