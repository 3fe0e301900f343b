"""Totals and findings over a block of code."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, NoReturn

from ._options import Duration, Options, checked, duration, flags, shown_metrics
from ._process import Error, Note, Process
from ._results import Findings, Frame, Gap
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A vendor's library can take long to load.
_START_SECONDS = 120
_STOP_SECONDS = 30


class Run(Frame):
    """The totals of a block. It is filled when the block ends, and `window` is the block's length."""

    def __init__(self) -> None:
        self._problem: str | None = "the results come when the `with` block ends"

    @property
    def findings(self) -> Findings:
        self._check()
        return super().findings

    @property
    def gaps(self) -> dict[str, dict[str, Gap]]:
        self._check()
        return super().gaps

    def __missing__(self, name: str) -> NoReturn:
        self._check()
        super().__missing__(name)

    def _check(self) -> None:
        if self._problem:
            raise Error(self._problem)

    def _table(self) -> Table:
        return Table([], [], f"No totals: {self._problem}") if self._problem else super()._table()

    def _finish(self, process: Process, metrics: list[str]) -> None:
        process.end_input()
        try:
            line = process.read_line(_STOP_SECONDS)
            if line is None:
                raise Error("rocount-top ended without a result")
        except Error as error:
            # The work is done, and must not be lost over its measurement.
            self._problem = f"the measurement failed: {error}"
            warnings.warn(self._problem, Note, stacklevel=1)
        else:
            super().__init__(json.loads(line), metrics)
            self._problem = None


@contextmanager
def measure(
    *metrics: str,
    interval: Duration | None = None,
    synchronize: bool = True,
    **options: Unpack[Options],
) -> Iterator[Run]:
    """Measures a block: the totals of `metrics`, which may be globs, and the findings.

    Without `metrics`, it has the sensors and the CPU's events. GPU figures are device-wide. Kernels
    run behind the code that launches them, so if PyTorch is using a GPU, `synchronize` waits for
    its current device at both ends.
    """
    shown = shown_metrics(metrics, options)
    words = flags({"pmc": metrics, "interval": duration(interval), **checked(options, Options)})
    pid, run = os.getpid(), Run()
    if synchronize:
        _wait_for_torch()
    with closing(Process(["__measure", str(pid), *words])) as process:
        process.read_line(_START_SECONDS)
        try:
            yield run
            if synchronize and os.getpid() == pid:
                _wait_for_torch()
        finally:
            # A child that was forked in the block may leave it too.
            if os.getpid() == pid:
                run._finish(process, shown)


def _wait_for_torch() -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.synchronize()
