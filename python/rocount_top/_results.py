"""Frames, and the values of each agent in them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NoReturn, Optional

from ._findings import Findings, Judgement, stack_gaps
from ._readings import Gap, Json, Reading, to_gap, to_reading
from ._table import ShownAsTable, Table, host_title


class Agent(Judgement, dict[str, Optional[float]]):
    """A GPU, a partition or the CPU, as the value of each metric."""

    def __init__(self, json: Json, metrics: Sequence[str] = ()) -> None:
        super().__init__(json)
        self.processes: list[Json] = json.get("processes", [])
        globs = tuple(metrics)
        self._metrics = {
            name: it for name, it in json.get("metrics", {}).items() if is_named(name, globs)
        }
        self.update((name, it["value"]) for name, it in self._metrics.items())

    @functools.cached_property
    def readings(self) -> dict[str, Reading]:
        return {name: to_reading(it) for name, it in self._metrics.items()}

    @property
    def units(self) -> dict[str, str]:
        return {name: it["unit"] for name, it in self._metrics.items()}

    @property
    def gaps(self) -> dict[str, Gap]:
        """The reason for each value that is None."""
        return {name: to_gap(it) for name, it in self._metrics.items() if "gap" in it}

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"{self.id} has no {name!r} here, only: {', '.join(self) or 'no metric'}")

    def _repr_html_(self) -> str:
        return _table([self], self.name).html()


class Frame(ShownAsTable, dict[str, Agent]):
    """The agents of one host, by id, as measured in the `window` seconds up to `time`."""

    json: Json
    host: str
    simulated: bool
    time: datetime
    window: float
    events: list[Json]

    def __init__(self, json: Json, metrics: Sequence[str] = ()) -> None:
        self.json, self.host, self.simulated = json, json["host"], json["simulated"]
        # Before Python 3.11, `Z` is not understood.
        self.time = datetime.fromisoformat(json["time"].replace("Z", "+00:00"))
        self.window, self.events = json["window"], json["events"]
        agents = (Agent(it, metrics) for it in json["agents"])
        super().__init__((it.id, it) for it in agents if it or it.id != "cpu")

    @property
    def findings(self) -> Findings:
        return Findings(agent.json for agent in self.values())

    @property
    def gaps(self) -> dict[str, dict[str, Gap]]:
        """By agent and metric, the reason for each value that is None."""
        return {agent.id: agent.gaps for agent in self.values() if agent.gaps}

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"there is no agent {name!r} here, only: {', '.join(self) or 'none'}")

    def _table(self) -> Table:
        span = f"{self.window:.3g} s up to {self.time:%Y-%m-%d %H:%M:%S} UTC"
        return _table(list(self.values()), f"{host_title(self.json)}, {span}")


@functools.lru_cache(maxsize=4096)
def is_named(name: str, globs: tuple[str, ...]) -> bool:
    return not globs or any(fnmatchcase(name.lower(), glob) for glob in globs)


def _table(agents: Sequence[Agent], title: str) -> Table:
    """A column for each agent, and below them the findings and the reason for each gap."""
    names = dict.fromkeys(name for agent in agents for name in agent)
    rows = [[name, *(str(agent.readings.get(name, "")) for agent in agents)] for name in names]
    if any(agent.verdict for agent in agents):
        rows.append(["verdict", *(it.verdict.kind if it.verdict else "" for it in agents)])
    findings = Findings(agent.json for agent in agents)
    notes = [*map(str, findings), *findings._doubts(), *stack_gaps(agents)]
    gaps = ((name, gap) for agent in agents for name, gap in agent.gaps.items() if gap.detail)
    notes += dict.fromkeys(f"{name}: {gap}" for name, gap in gaps)
    if not agents:
        notes.append("There is no GPU to show.")
    return Table(["", *(agent.id for agent in agents)], rows, title, notes)
