"""Turns keyword arguments into the binary's flags."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from datetime import timedelta
from typing import TypedDict, Union

# A number is in seconds, and text is as on the command line: "250ms".
Duration = Union[float, str, timedelta]
Path = Union[str, "os.PathLike[str]"]


class MachineOptions(TypedDict, total=False):
    """Each is the flag of the same name."""

    agent: str | Sequence[str]
    mine: bool | str
    stacks: bool
    events: bool
    config: Path
    root: Path
    demo: bool | str
    seed: int


class Options(MachineOptions, total=False):
    preset: str | Sequence[str]
    define: Mapping[str, str]
    all: bool


def flags(options: Mapping[str, object]) -> list[str]:
    """A value is joined to its flag, so that it can never be taken for another flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={text}" for key, text in value.items()]
        elif isinstance(value, os.PathLike):
            words.append(f"{flag}={os.fspath(value)}")
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def checked(options: Mapping[str, object], known: type) -> Mapping[str, object]:
    for name in options.keys() - known.__annotations__.keys():
        names = ", ".join(known.__annotations__)
        raise TypeError(f"unexpected keyword argument {name!r}; the options are {names}")
    agents = options.get("agent")
    # No flag would be written for it, and without one all agents are measured.
    if isinstance(agents, Sized) and len(agents) == 0:
        raise ValueError("`agent` is empty; leave it out for all agents")
    return options


def to_seconds(value: float | timedelta) -> float:
    return value.total_seconds() if isinstance(value, timedelta) else value


def duration(value: Duration | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    seconds = to_seconds(value)
    if not 0 <= seconds < float("inf"):
        raise ValueError(f"{value!r} is not a length of time")
    return f"{round(seconds * 1e6)}us"


def shown_metrics(metrics: Sequence[str], options: Mapping[str, object]) -> list[str]:
    """The globs that a result is confined to. Without any, it has all that was measured."""
    for metric in metrics:
        if not isinstance(metric, str) or not metric.strip():
            raise TypeError(f"expected the name of a metric, not {metric!r}")
    if not metrics or options.get("preset") or options.get("all"):
        return []
    defined = options.get("define")
    names = ",".join([*metrics, *(defined if isinstance(defined, Mapping) else [])]).split(",")
    # What comes before a colon names an architecture.
    return [name.rpartition(":")[2].strip().lower() for name in names]
