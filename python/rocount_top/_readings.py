"""A value, or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._table import quantity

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


def to_gap(json: Json) -> Gap:
    return Gap(json["gap"], json.get("detail"))


def to_reading(json: Json) -> Reading:
    gap = to_gap(json) if "gap" in json else None
    return Reading(
        json["value"],
        json["unit"],
        gap,
        json.get("coverage"),
        json.get("limit"),
        json.get("assumes"),
    )
