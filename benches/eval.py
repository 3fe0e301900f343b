"""`eval` beside pandas, on generated counter files of an MI300X.

    python3 benches/eval.py target/release/rocount-top [--megabytes 56] [--rounds 3] [LAYOUT...]

Both read the file, compute every metric that its counters allow, and write a file. The results
must agree. pandas writes a bare number for each metric; `eval` also writes units and gaps.
"""

import argparse
import csv
import gzip
import importlib
import itertools
import json
import math
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LAYOUTS = ["long", "shuffled", "passes", "gzip", "single", "wide", "channels"]
COMPUTE_UNITS = 304
XCCS = 8
CHANNELS = 128
GPU_FLAGS = ["--arch", "gfx942", "--compute-units", str(COMPUTE_UNITS), "--xccs", str(XCCS)]
# A count is between this and twice this, which keeps every share below 100%.
COUNTERS = {
    "GRBM_COUNT": 800_000,
    "GRBM_GUI_ACTIVE": 800_000,
    "SQ_WAVES": 16_000,
    "SQ_BUSY_CU_CYCLES": 10_000_000,
    "SQ_WAVE_CYCLES": 90_000_000,
    "SQ_WAIT_ANY": 30_000_000,
    "SQ_INSTS": 5_000_000,
    "SQ_ACTIVE_INST_VALU": 4_000_000,
    "SQ_THREAD_CYCLES_VALU": 100_000_000,
    "TCC_HIT": 60_000,
    "TCC_MISS": 130_000,
    "TCC_REQ": 200_000,
}
BY_CHANNEL = ["TCC_HIT", "TCC_MISS", "TCC_REQ", "TCC_READ", "TCC_WRITE", "TCC_ATOMIC"]
KERNEL = '"void kernel_{}<float>(float*, float const*, float const*, int, int)"'
LONG_HEADER = (
    "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,"
    "Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,"
    "SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp"
)
WIDE_HEADER = (
    "Dispatch_Id,Kernel_Name,Agent_Id,Grid_Size,Workgroup_Size,LDS_Per_Workgroup,"
    "Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR,Wave_Size,Start_Timestamp,End_Timestamp"
)
DESCRIPTIONS = ["Dispatch_Id", "Kernel_Name", "Agent_Id"]


def times(dispatch: int) -> str:
    start = 3_200_098_838_431_081 + 200_000 * dispatch
    return f"{start},{start + 40_000 + dispatch % 9973}"


def count(least: int) -> int:
    return random.randrange(least, 2 * least)


def long_row(dispatch: int, counter: str) -> str:
    kernel = dispatch % 40
    return (
        f'{dispatch},{dispatch},"Agent 1",1,15606,15606,1048576,{kernel},{KERNEL.format(kernel)},'
        f'64,0,0,8,0,16,"{counter}",{count(COUNTERS[counter])}.000000,{times(dispatch)}'
    )


def long_lines(layout: str, size: int) -> Iterator[str]:
    counters = ["SQ_WAVES"] if layout == "single" else list(COUNTERS)
    row_bytes = statistics.mean(len(long_row(size // 4000, name)) + 1 for name in counters)
    dispatches = range(int(size / row_bytes / len(counters)))
    if layout == "passes":
        yield f"Guid,{LONG_HEADER}"
        for run in range(3):
            yield from (
                f"{run},{long_row(d, name)}" for d in dispatches for name in counters[run::3]
            )
        return
    yield LONG_HEADER
    cells = list(range(len(dispatches) * len(counters)))
    if layout == "shuffled":
        random.shuffle(cells)
    yield from (long_row(cell // len(counters), counters[cell % len(counters)]) for cell in cells)


def wide_lines(layout: str, size: int) -> Iterator[str]:
    columns = dict(COUNTERS)
    if layout == "channels":
        columns = {name: least for name, least in columns.items() if name not in BY_CHANNEL}
        columns |= {f"{name}[{at}]": 1000 for at in range(CHANNELS) for name in BY_CHANNEL}
    yield ",".join([WIDE_HEADER, *columns])
    dispatch = 0
    while size > 0:
        counts = ",".join(str(count(least)) for least in columns.values())
        kernel = KERNEL.format(dispatch % 40)
        line = f"{dispatch},{kernel},2,1048576,256,0,0,8,0,16,64,{times(dispatch)},{counts}"
        yield line
        size -= len(line) + 1
        dispatch += 1


def generate(layout: str, size: int, path: Path) -> None:
    random.seed(1)
    lines = (wide_lines if layout in ("wide", "channels") else long_lines)(layout, size)
    with gzip.open(path, "wt", compresslevel=6) if layout == "gzip" else path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)


def add_metrics(table: Any) -> None:
    table["GRBM_COUNT"] /= XCCS
    table["GRBM_GUI_ACTIVE"] /= XCCS
    active = table.GRBM_GUI_ACTIVE * COMPUTE_UNITS
    table["cu.busy"] = 100 * table.SQ_BUSY_CU_CYCLES / (table.GRBM_COUNT * COMPUTE_UNITS)
    table["occupancy"] = 400 * table.SQ_WAVE_CYCLES / (32 * active)
    table["vector.busy"] = 100 * table.SQ_ACTIVE_INST_VALU / active
    table["lanes.active"] = 100 * table.SQ_THREAD_CYCLES_VALU / (64 * table.SQ_ACTIVE_INST_VALU)
    table["ipc"] = table.SQ_INSTS / table.SQ_BUSY_CU_CYCLES
    table["stall.data"] = 100 * table.SQ_WAIT_ANY / table.SQ_WAVE_CYCLES
    table["l2.hit"] = 100 * table.TCC_HIT / (table.TCC_HIT + table.TCC_MISS)
    table["l2.traffic"] = 128 * table.TCC_REQ


def run_pandas(source: str, form: str) -> None:
    """With the form `none` it writes nothing."""
    # Imported by name, so that mypy does not need it installed.
    pandas = importlib.import_module("pandas")
    rows = pandas.read_csv(source)
    if "Counter_Name" in rows:
        key = ["Process_Id", "Agent_Id", "Dispatch_Id"]
        counts = rows.pivot(index=key, columns="Counter_Name", values="Counter_Value")
        rows = rows.drop_duplicates(key).join(counts, on=key)
    table = rows[DESCRIPTIONS + [name for name in COUNTERS if name in rows]].copy()
    table["seconds"] = (rows.End_Timestamp - rows.Start_Timestamp) / 1e9
    channels = rows.filter(like="[")
    if not channels.empty:
        for name in BY_CHANNEL:
            table[name] = channels.filter(like=f"{name}[").sum(axis=1)
    if "GRBM_COUNT" in table:
        add_metrics(table)
    if form == "json":
        # Only in JSON does `eval` give each channel.
        table.join(channels).to_json(sys.stdout, orient="records", lines=True, double_precision=15)
    elif form == "csv":
        table.to_csv(sys.stdout, index=False)


Values = tuple[str, dict[str, float]]


def our_json(path: Path) -> Iterator[Values]:
    with path.open() as file:
        for record in map(json.loads, file):
            values = {"seconds": record["seconds"]}
            for name, metric in record["metrics"].items():
                if metric["value"] is not None:
                    values[name] = metric["value"]
                for one in metric.get("instances", []):
                    values[f"{name}[{one['at']['instance']}]"] = one["value"]
            yield record["dispatch"], values


def our_csv(path: Path) -> Iterator[Values]:
    with path.open() as file:
        rows = csv.DictReader(file)
        for dispatch, group in itertools.groupby(rows, lambda row: row["dispatch"]):
            yield dispatch, {row["metric"]: float(row["value"]) for row in group if row["value"]}


def their_values(path: Path, form: str) -> Iterator[Values]:
    left_out = [*DESCRIPTIONS, "seconds"] if form == "csv" else DESCRIPTIONS
    with path.open() as file:
        for row in map(json.loads, file) if form == "json" else csv.DictReader(file):
            values = {name: float(value) for name, value in row.items() if name not in left_out}
            yield str(row["Dispatch_Id"]), values


def check_agreement(ours: Path, theirs: Path, form: str) -> None:
    our_values = our_json(ours) if form == "json" else our_csv(ours)
    for (dispatch, a), (other, b) in zip(our_values, their_values(theirs, form), strict=True):
        if dispatch != other or a.keys() != b.keys():
            sys.exit(f"dispatch {dispatch} against {other}: only one has {a.keys() ^ b.keys()}")
        for name, value in a.items():
            if not math.isclose(value, b[name], rel_tol=1e-9):
                sys.exit(f"dispatch {dispatch}: {name} is {value}, but pandas has {b[name]}")


@dataclass
class Cost:
    wall: float
    cpu: float
    mebibytes: float


def measure(command: list[str], output: Path) -> Cost:
    with output.open("wb") as file:
        start = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
        wall = time.monotonic() - start
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def summary(costs: list[Cost]) -> str:
    wall = statistics.median(cost.wall for cost in costs)
    cpu = statistics.median(cost.cpu for cost in costs)
    return f"{wall:5.2f} s, {cpu:5.2f} s of CPU, {max(cost.mebibytes for cost in costs):4.0f} MiB"


def compare(binary: str, layout: str, size: int, rounds: int, folder: Path) -> None:
    source = folder / ("counters.csv.gz" if layout == "gzip" else "counters.csv")
    # In a process of its own, since a child's peak memory starts at its parent's.
    with multiprocessing.Pool(1) as pool:
        pool.apply(generate, (layout, size, source))
    commands = {}
    for form in ["json", "csv", "text"]:
        commands[f"eval {form}"] = [binary, "eval", str(source), *GPU_FLAGS, "--format", form]
    for form in ["json", "csv", "none"]:
        commands[f"pandas {form}"] = [sys.executable, __file__, "pandas", str(source), form]
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            costs[name].append(measure(command, folder / name))
    for form in ["json", "csv"]:
        check_agreement(folder / f"eval {form}", folder / f"pandas {form}", form)
    print(f"{layout}, {source.stat().st_size / 1e6:.0f} MB: the results agree")
    for name in commands:
        written = (folder / name).stat().st_size / 1e6
        print(f"  {name:12}{summary(costs[name])}, {written:4.0f} MB written", flush=True)


def main() -> None:
    if sys.argv[1:2] == ["pandas"]:
        run_pandas(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("layouts", nargs="*", default=LAYOUTS, help=", ".join(LAYOUTS))
    parser.add_argument("--megabytes", type=int, default=56)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    if unknown := set(options.layouts) - set(LAYOUTS):
        parser.error(f"unknown layout {', '.join(unknown)}")
    for layout in options.layouts:
        with tempfile.TemporaryDirectory() as folder:
            size = options.megabytes * 1_000_000
            compare(options.binary, layout, size, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
