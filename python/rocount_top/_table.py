"""Draws a table as text, and as HTML for a notebook."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_PREFIXES = ["", "k", "M", "G", "T", "P"]
_BINARY_PREFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi"]
_SYMBOLS = {
    "amperes": "A",
    "bytes": "B",
    "bytes_per_second": "B/s",
    "hertz": "Hz",
    "joules": "J",
    "per_second": "/s",
    "volts": "V",
    "watts": "W",
}
_UNSCALED = {"celsius": " °C", "percent": "%", "rpm": " rpm", "seconds": " s"}


def quantity(value: float, unit: str) -> str:
    if unit in _UNSCALED:
        return f"{value:.4g}{_UNSCALED[unit]}"
    if unit not in _SYMBOLS:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    # As on the screens, sizes are binary and rates decimal.
    base, prefixes = (1024, _BINARY_PREFIXES) if unit == "bytes" else (1000, _PREFIXES)
    step = 0
    while abs(value) >= base and step + 1 < len(prefixes):
        value, step = value / base, step + 1
    return f"{value:.4g} {prefixes[step]}{_SYMBOLS[unit]}"


def host_title(json: dict[str, Any]) -> str:
    return f"{'SIMULATED ' if json['simulated'] else ''}{json['host']}"


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = [self.header, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(filter(None, [self.title, *lines, *self.notes]))

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(_element(tag, cell) for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        table = f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        title = _element("p", self.title) if self.title else ""
        notes = "".join(_element("p", note) for note in self.notes)
        # These classes keep Jupyter from reading `$` as the start of a formula.
        content = title + (table if self.rows else "") + notes
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


class ShownAsTable(ABC):
    @abstractmethod
    def _table(self) -> Table: ...

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    # IPython would otherwise print it as a plain dict or list.
    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(repr(self))


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"
