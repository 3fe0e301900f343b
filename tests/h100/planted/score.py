"""Prints a table of findings against the jobs' own figures: `score.py BINARY FOLDER`.

It takes what `why` said live if `record.py --why` kept that, and otherwise judges the recordings.
"""

import json
import subprocess
import sys
from pathlib import Path

binary, folder = sys.argv[1], Path(sys.argv[2])


def judged(name, own):
    if "why" in own:
        return own["why"]
    deep = folder / f"{name}.deep.rec"
    file = deep if deep.exists() else folder / f"{name}.rec"
    command = [binary, "why", "--recording", file, "--format", "json"]
    return json.loads(subprocess.check_output(command))


def against(ours, own, factor, digits):
    if ours is None:
        return ""
    return " / ".join("?" if it is None else f"{factor * it:.{digits}f}" for it in (ours, own))


print("| Job | Findings | Lost, ours / own (%) | Step, ours / own (ms) |\n|---|---|---|---|")
for name, own in json.loads((folder / "own.json").read_text()).items():
    agent = judged(name, own)["agents"][0]
    kinds = [finding["kind"] for finding in agent["findings"]]
    planted = name.split("-")[0]
    is_right = kinds[:1] == ([] if planted == "healthy" else [planted])
    found = ", ".join(kinds) or ("not sure" if "unsure" in agent else "none")
    lost = against(agent["findings"][0]["lost"] if kinds else None, own["lost"], 100, 0)
    step = against(agent["step_seconds"], own["step_seconds"], 1000, 1)
    print(f"| {name} | {found}{'' if is_right else ' (**miss**)'} | {lost} | {step} |")
