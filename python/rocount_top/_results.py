"""The binary's JSON as Python objects."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, NoReturn, Optional

from ._table import ShownAsTable, Table, quantity

Json = dict[str, Any]


@dataclass(frozen=True)
class Gap:
    """Why a value is None. `kind` is such as "denied", and `detail` gives the cause or the fix."""

    kind: str
    detail: str | None

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}" if self.detail else self.kind


@dataclass(frozen=True)
class Reading:
    """A value with what qualifies it. It is an estimate if `coverage` is below 1, or it `assumes`."""

    value: float | None
    unit: str
    gap: Gap | None
    coverage: float | None
    limit: float | None
    assumes: str | None

    def __str__(self) -> str:
        if self.value is None:
            return self.gap.kind if self.gap else "-"
        is_estimate = self.assumes or (self.coverage is not None and self.coverage < 0.99)
        return ("~" if is_estimate else "") + quantity(self.value, self.unit)


@dataclass(frozen=True)
class Verdict:
    """What limits a GPU. `kind` is such as "memory_bound"."""

    kind: str
    evidence: str


@dataclass(frozen=True)
class Finding:
    """Why a job is slow. `lost` is a share of the time, and `where` needs `stacks=True`."""

    agent: str
    kind: str
    lost: float | None
    pid: int | None
    evidence: str
    advice: str
    where: list[Json]

    def __str__(self) -> str:
        lost = "" if self.lost is None else f", {self.lost:.0%} lost"
        return f"{self.agent}: {self.kind}{lost}: {self._explanation()}"

    def _explanation(self) -> str:
        where = "".join(" Where: {function} ({file}:{line}).".format(**it) for it in self.where[:1])
        return f"{self.evidence}.{where} {self.advice}"


class Findings(list[Finding]):
    """By agent, and worst first on each. `unsure` says by agent what could not be settled."""

    def __init__(self, agents: Sequence[Agent] = ()) -> None:
        super().__init__(
            _finding(it.id, one) for it in agents for one in it.json.get("findings", [])
        )
        self.unsure = {agent.id: agent.unsure for agent in agents if agent.unsure}

    def __repr__(self) -> str:
        return "\n".join([*map(str, self), *self._notes()])

    def _repr_html_(self) -> str:
        rows = [
            [it.agent, it.kind, "" if it.lost is None else f"{it.lost:.0%}", it._explanation()]
            for it in self
        ]
        header = ["agent", "finding", "lost", "evidence and advice"]
        return Table(header, rows, notes=self._notes()).html()

    def _notes(self) -> list[str]:
        doubts = [f"{agent}: not sure: {doubt}" for agent, doubt in self.unsure.items()]
        return doubts if self or doubts else ["No finding."]


class Agent(dict[str, Optional[float]]):
    """A GPU, a partition or the CPU, as the value of each metric."""

    def __init__(self, json: Json, metrics: Sequence[str] = ()) -> None:
        self.json = json
        self.id: str = json["id"]
        self.name: str = json["name"]
        self.state: str = json["state"]
        self.step_seconds: float | None = json.get("step_seconds")
        self.unsure: str | None = json.get("unsure")
        self.processes: list[Json] = json.get("processes", [])
        verdict = json.get("verdict")
        self.verdict: Verdict | None = verdict and Verdict(verdict["kind"], verdict["evidence"])
        stacks_gap = json.get("stacks_gap")
        self.stacks_gap: Gap | None = stacks_gap and _gap(stacks_gap)
        self.findings = Findings([self])
        globs = tuple(metrics)
        self._metrics = {
            name: it for name, it in json.get("metrics", {}).items() if is_named(name, globs)
        }
        super().__init__((name, it["value"]) for name, it in self._metrics.items())

    @functools.cached_property
    def readings(self) -> dict[str, Reading]:
        return {name: _reading(it) for name, it in self._metrics.items()}

    @property
    def units(self) -> dict[str, str]:
        return {name: it["unit"] for name, it in self._metrics.items()}

    @property
    def gaps(self) -> dict[str, Gap]:
        """The reason for each value that is None."""
        return {name: _gap(it) for name, it in self._metrics.items() if "gap" in it}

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
        return Findings(list(self.values()))

    @property
    def gaps(self) -> dict[str, dict[str, Gap]]:
        """By agent and metric, the reason for each value that is None."""
        return {agent.id: agent.gaps for agent in self.values() if agent.gaps}

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"there is no agent {name!r} here, only: {', '.join(self) or 'none'}")

    def _table(self) -> Table:
        title = f"{_title(self.json)}, {self.window:.3g} s up to {self.time:%Y-%m-%d %H:%M:%S} UTC"
        return _table(list(self.values()), title)


class Diagnosis(ShownAsTable, dict[str, Json]):
    """What `why` says of each GPU, by id, with the fields of its JSON."""

    def __init__(self, json: Json) -> None:
        super().__init__((agent["id"], agent) for agent in json["agents"])
        self.json = json
        self.host: str = json["host"]
        self.simulated: bool = json["simulated"]
        self._agents = [Agent(it) for it in json["agents"]]
        self.findings = Findings(self._agents)

    def _table(self) -> Table:
        return _table(self._agents, _title(self.json))


def _title(json: Json) -> str:
    return f"{'SIMULATED ' if json['simulated'] else ''}{json['host']}"


@functools.lru_cache(maxsize=4096)
def is_named(name: str, globs: tuple[str, ...]) -> bool:
    return not globs or any(fnmatchcase(name.lower(), glob) for glob in globs)


def _gap(json: Json) -> Gap:
    return Gap(json["gap"], json.get("detail"))


def _reading(json: Json) -> Reading:
    gap = _gap(json) if "gap" in json else None
    return Reading(
        json["value"],
        json["unit"],
        gap,
        json.get("coverage"),
        json.get("limit"),
        json.get("assumes"),
    )


def _finding(agent: str, json: Json) -> Finding:
    return Finding(
        agent,
        json["kind"],
        json["lost"],
        json["pid"],
        json["evidence"],
        json["advice"],
        json["where"],
    )


def _table(agents: Sequence[Agent], title: str) -> Table:
    """A column for each agent, and below them the findings and the reason for each gap."""
    names = dict.fromkeys(name for agent in agents for name in agent)
    rows = [[name, *(str(agent.readings.get(name, "")) for agent in agents)] for name in names]
    if any(agent.verdict for agent in agents):
        rows.append(["verdict", *(it.verdict.kind if it.verdict else "" for it in agents)])
    notes = [str(finding) for agent in agents for finding in agent.findings]
    notes += [f"{agent.id}: not sure: {agent.unsure}" for agent in agents if agent.unsure]
    notes += [f"{agent.id}: no stacks: {agent.stacks_gap}" for agent in agents if agent.stacks_gap]
    gaps = ((name, gap) for agent in agents for name, gap in agent.gaps.items() if gap.detail)
    notes += dict.fromkeys(f"{name}: {gap}" for name, gap in gaps)
    if not agents:
        notes.append("There is no GPU to show.")
    return Table(["", *(agent.id for agent in agents)], rows, title, notes)
