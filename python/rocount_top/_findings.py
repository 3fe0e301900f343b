"""What limits each GPU, and why its job is slow."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._readings import Gap, Json, to_gap
from ._table import ShownAsTable, Table, host_title

_BOUND_WORDS = {None: "", "lower": "at least ", "upper": "up to "}
_NOT_JUDGED = "No finding. Only `measure` or `why` on a busy GPU can show that a job is healthy."


@dataclass(frozen=True)
class Verdict:
    """What limits a GPU. `kind` is such as "memory_bound"."""

    kind: str
    evidence: str


@dataclass(frozen=True)
class Finding:
    """Why a job is slow. `lost` is a share of the time, and `where` needs `stacks=True`.

    `lost_bound` is "lower" or "upper" where `lost` is only a bound on the true time lost.
    """

    agent: str
    kind: str
    lost: float | None
    lost_bound: str | None
    pid: int | None
    evidence: str
    advice: str
    where: list[Json]

    def __str__(self) -> str:
        lost = "" if self.lost is None else f", {self._loss()} lost"
        return f"{self.agent}: {self.kind}{lost}: {self._explanation()}"

    def _loss(self) -> str:
        return "" if self.lost is None else f"{_BOUND_WORDS[self.lost_bound]}{self.lost:.0%}"

    def _explanation(self) -> str:
        place = " Where: {share:.0%} in {function} ({file}:{line})."
        where = place.format(**self.where[0]) if self.where else ""
        return f"{self.evidence}.{where} {self.advice}"


class Findings(list[Finding]):
    """By agent, and worst first on each.

    An empty list speaks only for the GPUs in `judged`, and not for those in `unsure`, which says by
    agent what could not be settled.
    """

    def __init__(self, agents: Iterable[Json] = ()) -> None:
        super().__init__()
        self.judged: list[str] = []
        self.unsure: dict[str, str] = {}
        for agent in agents:
            self.extend(_finding(agent["id"], it) for it in agent.get("findings", []))
            if "steady" in agent:
                self.judged.append(agent["id"])
            if "unsure" in agent:
                self.unsure[agent["id"]] = agent["unsure"]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self), *self._notes()])

    def _repr_html_(self) -> str:
        rows = [[it.agent, it.kind, it._loss(), it._explanation()] for it in self]
        header = ["agent", "finding", "lost", "evidence and advice"]
        return Table(header, rows, notes=self._notes()).html()

    def _doubts(self) -> list[str]:
        return [f"{agent}: not sure: {doubt}" for agent, doubt in self.unsure.items()]

    def _notes(self) -> list[str]:
        if self or self.unsure:
            return self._doubts()
        if self.judged:
            return [f"Nothing is wrong on {', '.join(self.judged)} that these figures can show."]
        return [_NOT_JUDGED]


class Judgement:
    """What is said of the work on one agent."""

    def __init__(self, json: Json) -> None:
        self.json = json
        self.id: str = json["id"]
        self.name: str = json["name"]
        self.state: str = json["state"]
        self.step_seconds: float | None = json.get("step_seconds")
        self.unsure: str | None = json.get("unsure")
        verdict = json.get("verdict")
        self.verdict: Verdict | None = verdict and Verdict(verdict["kind"], verdict["evidence"])
        stacks_gap = json.get("stacks_gap")
        self.stacks_gap: Gap | None = stacks_gap and to_gap(stacks_gap)
        self.findings = Findings([json])


class AgentDiagnosis(Judgement, dict[str, Any]):
    """What `why` says of one GPU. Its items are the fields of the JSON."""

    def __init__(self, json: Json) -> None:
        super().__init__(json)
        self.update(json)


class Diagnosis(ShownAsTable, dict[str, AgentDiagnosis]):
    """What `why` says of each GPU, by id."""

    def __init__(self, json: Json) -> None:
        super().__init__((agent["id"], AgentDiagnosis(agent)) for agent in json["agents"])
        self.json = json
        self.host: str = json["host"]
        self.simulated: bool = json["simulated"]
        self.findings = Findings(json["agents"])

    def _table(self) -> Table:
        def row(agent: Judgement) -> list[str]:
            kinds = ", ".join(finding.kind for finding in agent.findings)
            verdict = f"{agent.verdict.kind}: {agent.verdict.evidence}" if agent.verdict else ""
            return [agent.id, agent.state, kinds, verdict]

        rows = [row(agent) for agent in self.values()]
        notes = [*map(str, self.findings), *self.findings._notes(), *stack_gaps(self.values())]
        return Table(["agent", "state", "findings", "verdict"], rows, host_title(self.json), notes)


def stack_gaps(agents: Iterable[Judgement]) -> list[str]:
    return [f"{agent.id}: no stacks: {agent.stacks_gap}" for agent in agents if agent.stacks_gap]


def _finding(agent: str, json: Json) -> Finding:
    return Finding(
        agent,
        json["kind"],
        json["lost"],
        json.get("lost_bound"),
        json["pid"],
        json["evidence"],
        json["advice"],
        json["where"],
    )
