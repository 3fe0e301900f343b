"""Records planted jobs: `record.py BINARY FOLDER PATTERN...`, such as `tuning/*`.

For each job FOLDER gets NAME.rec, of the sensors, and for some NAME.deep.rec, with the counters of
`why --deep`. own.json has the jobs' own figures. With --why it also has what `why` printed live.
"""

import argparse
import fnmatch
import json
import os
import signal
import subprocess
from pathlib import Path

JOBS = ["python3", os.path.relpath(Path(__file__).with_name("jobs.py"))]
COUNTERS = "l1.busy,l2.busy,mem.total,kernel.launches"
# Those that only counters can settle, and those whose step time is scored.
DEEP = ["cache_bound-*", "input_starved-*workers", "host_bound-*", "healthy-*transformer"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("binary")
parser.add_argument("folder", type=Path)
parser.add_argument("patterns", nargs="+")
parser.add_argument("--why", action="store_true")
parser.add_argument("--stacks", action="store_true", help="sample stacks in each command")
options = parser.parse_args()


def matches(name, patterns):
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def prepare(name):
    """It imports PyTorch while the job before it runs."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([*JOBS, name], text=True, start_new_session=True, **pipes)


def watch(name, job):
    duration = ["--duration", "40s" if name.startswith("hung") else "10s"]
    record = ["record", "--force", "--agent", "gpu0,cpu", *duration]
    commands = {"": [*record, "--interval", "100ms", options.folder / f"{name}.rec"]}
    is_deep = matches(name, DEEP)
    if options.why:
        deep = ["--deep"] if is_deep else []
        commands["why"] = ["why", "--pid", str(job.pid), "--format", "json", *duration, *deep]
    elif is_deep:
        file = options.folder / f"{name}.deep.rec"
        commands["deep"] = [*record, "--interval", "10ms", "--pmc", COUNTERS, file]
    stacks = ["--stacks"] if options.stacks else []
    started = {
        key: subprocess.Popen([options.binary, *stacks, *command], stdout=subprocess.PIPE)
        for key, command in commands.items()
    }
    printed = {key: process.communicate()[0] for key, process in started.items()}
    return {"why": json.loads(printed["why"])} if options.why else {}


def measure(name, job, following):
    job.stdin.write("\n")
    job.stdin.flush()
    if job.stdout.readline() != "steady\n":
        return None, following()
    upcoming = following()
    seen = watch(name, job)
    job.stdin.close()
    own = json.loads(job.stdout.readline())
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    return own | seen, upcoming


suites = json.loads(subprocess.check_output(JOBS))
names = [n for suite in suites for n in suites[suite] if matches(f"{suite}/{n}", options.patterns)]
options.folder.mkdir(parents=True, exist_ok=True)
figures, upcoming = {}, prepare(names[0])
for name, following in zip(names, [*names[1:], None]):
    figures[name], upcoming = measure(name, upcoming, lambda it=following: it and prepare(it))
    print(name, {key: value for key, value in (figures[name] or {}).items() if key != "why"})
    (options.folder / "own.json").write_text(json.dumps(figures, indent=1) + "\n")
