"""A function for each of the binary's commands that suits Python."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from . import _options
from ._findings import Diagnosis
from ._options import Duration, MachineOptions, Options, Path, checked, flags, shown_metrics
from ._process import Error, Process, note
from ._readings import Json
from ._results import Frame, is_named
from ._rows import Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack


def snapshot(*metrics: str, window: Duration | None = None, **options: Unpack[Options]) -> Frame:
    """One frame of this machine. Rates cover `window`, 100 ms by default."""
    shown = shown_metrics(metrics, options)
    own = {"pmc": metrics, "window": _options.duration(window)}
    [frame] = _lines("snapshot", {**own, **checked(options, Options)})
    return Frame(frame, shown)


def stream(
    *metrics: str,
    interval: Duration | None = None,
    count: int | None = None,
    duration: Duration | None = None,
    host: str | Sequence[str] | None = None,
    prometheus: str | None = None,
    **options: Unpack[Options],
) -> Generator[Frame, None, None]:
    """A frame for each `interval`, 1 s by default, and for each host.

    Sampling begins at the first `next`, and ends when the generator is closed or collected.
    """
    shown = shown_metrics(metrics, options)
    own = {
        # Prometheus gives what it has, and takes no choice of counters.
        "pmc": None if prometheus else metrics,
        "interval": _options.duration(interval),
        "count": count,
        "duration": _options.duration(duration),
        "host": host,
        "prometheus": prometheus,
    }
    frames = _lines("stream", {**own, **checked(options, Options)})
    return (Frame(frame, shown) for frame in frames)


def why(
    pid: int | None = None,
    *,
    duration: Duration | None = None,
    deep: bool = False,
    recording: Path | None = None,
    phase: str | None = None,
    **options: Unpack[MachineOptions],
) -> Diagnosis:
    """Watches the GPUs for `duration`, 10 s by default, or judges a `recording`.

    It blocks meanwhile, so use `measure` for your own code.
    """
    if isinstance(pid, (str, os.PathLike)):
        raise TypeError(f"{pid!r} is not a pid; a file is given as `recording=`")
    own = {
        "pid": pid,
        "duration": _options.duration(duration),
        "deep": deep,
        "recording": recording,
        "phase": phase,
    }
    [result] = _lines("why", {**own, **checked(options, MachineOptions)})
    return Diagnosis(result)


def read(
    path: Path,
    *metrics: str,
    start: Duration | datetime | None = None,
    end: Duration | datetime | None = None,
    interval: Duration | None = None,
    agent: str | Sequence[str] | None = None,
) -> Rows:
    """A recording as rows for `pandas.DataFrame`. `interval` joins frames to that length.

    `start` and `end` are datetimes, or lengths of time from the start, or if negative from the end.
    Text is as on the command line: "03:10" (in UTC) or "-10m".
    """
    shown = shown_metrics(metrics, {})
    own = {
        "from": _time(start),
        "to": _time(end),
        "interval": _options.duration(interval),
        "agent": agent,
    }
    with closing(_lines("export", own, os.fspath(path))) as frames:
        rows = Rows(Frame(frame, shown) for frame in frames)
    for glob in shown:
        if not any(is_named(name, (glob,)) for name in rows.units):
            raise Error(f"{os.fspath(path)} has no metric {glob!r}")
    return rows


def mark(name: str) -> None:
    """Begins a named phase, in a script that `record`, `stat` or `why` runs. It never fails."""
    try:
        with closing(Process(["mark", "--", str(name)])) as process:
            process.read_line()
    except (Error, OSError) as error:
        note(f"no mark was made: {error}")


def _lines(command: str, options: Mapping[str, object], *files: str) -> Generator[Json, None, None]:
    with closing(Process([command, "--format=json", *flags(options), "--", *files])) as process:
        while line := process.read_line():
            for message in process.notes():
                note(message)
            yield json.loads(line)
        for message in process.notes():
            note(message)


def _time(value: Duration | datetime | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat(timespec="milliseconds")
    seconds = _options.to_seconds(value)
    return f"{'-' if seconds < 0 else ''}{_options.duration(abs(seconds))}"
