"""Frames as rows, in the shape that pandas takes."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from ._readings import Gap
from ._results import Agent, Frame
from ._table import ShownAsTable, Table, quantity

# At each end of a long table.
_ROWS_SHOWN = 5


class Row(dict[str, Any]):
    """One agent in one frame. `gaps` has the reason for each metric that is None."""

    __slots__ = ("gaps",)
    gaps: dict[str, Gap]


class Rows(ShownAsTable, list[Row]):
    """A row for each agent in each frame. `units` has the unit of each metric."""

    def __init__(self, frames: Iterable[Frame] = ()) -> None:
        super().__init__()
        self.units: dict[str, str] = {}
        # Rows share one copy of each name and of each set of gaps, to save memory.
        names: dict[str, str] = {}
        gaps: dict[tuple[tuple[str, Gap], ...], dict[str, Gap]] = {}
        for frame in frames:
            for agent in frame.values():
                row = Row(_heading(frame, agent))
                row.update((names.setdefault(name, name), value) for name, value in agent.items())
                own_gaps = agent.gaps
                row.gaps = gaps.setdefault(tuple(own_gaps.items()), own_gaps)
                for name, unit in agent.units.items():
                    if self.units.setdefault(name, unit) != unit:
                        raise ValueError(f"{name} comes both in {self.units[name]} and in {unit}")
                self.append(row)

    def _table(self) -> Table:
        is_cut = len(self) > 2 * _ROWS_SHOWN
        shown = self[:_ROWS_SHOWN] + self[-_ROWS_SHOWN:] if is_cut else self
        names = list(dict.fromkeys(name for row in shown for name in row))
        cells = [[self._cell(row, name) for name in names] for row in shown]
        if is_cut:
            cells.insert(_ROWS_SHOWN, ["..."] * len(names))
        return Table(names, cells, notes=[f"{len(self):,} rows"])

    def _cell(self, row: Row, name: str) -> str:
        value = row.get(name)
        if value is None:
            return row.gaps[name].kind if name in row.gaps else ""
        if isinstance(value, datetime):
            return value.isoformat(" ", "milliseconds")
        if name == "lost":
            return f"{value:.0%}"
        return quantity(value, self.units[name]) if name in self.units else str(value)


def _heading(frame: Frame, agent: Agent) -> dict[str, Any]:
    worst = agent.findings[0] if agent.findings else None
    return {
        "time": frame.time,
        "window": frame.window,
        "host": frame.host,
        "simulated": frame.simulated,
        "agent": agent.id,
        "state": agent.state,
        "verdict": agent.verdict and agent.verdict.kind,
        "finding": worst and worst.kind,
        "lost": worst and worst.lost,
    }
