"""Totals and findings over a block of code."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, NoReturn

from ._options import Duration, Options, checked, duration, flags, shown_metrics
from ._process import Error, Note, Process, note
from ._results import Frame
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A vendor's library can take long to load.
_START_SECONDS = 120
_STOP_SECONDS = 30


class Run(Frame):
    """The totals of a block, and a context manager for it. `window` is the block's length.

    It is filled when the block ends. Until then, and if the measurement fails, reading it raises.
    """

    def __init__(self, flags: list[str], metrics: list[str], synchronizes: bool) -> None:
        self._flags, self._metrics, self._synchronizes = flags, metrics, synchronizes
        self._problem: str | None = "the results come when the `with` block ends"
        self._pid: int | None = None

    def __enter__(self) -> Run:  # noqa: PYI034
        if self._pid is not None:
            raise Error("a run measures one block; call `measure` again")
        self._pid = os.getpid()
        if self._synchronizes:
            _wait_for_torch()
        with ExitStack() as on_failure:
            self._process = Process(["__measure", str(self._pid), *self._flags])
            on_failure.callback(self._process.close)
            self._read(_START_SECONDS)
            for message in self._process.notes():
                note(message)
            on_failure.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # A child that was forked in the block may leave it too.
        if os.getpid() != self._pid:
            return
        try:
            if self._synchronizes and error_type is None:
                _wait_for_torch()
        finally:
            with closing(self._process):
                messages = self._finish()
            del self._process
            for message in messages:
                try:
                    note(message)
                except Note:
                    # Even where warnings are errors, finished work must not be lost over one.
                    print(f"rocount-top: {message}", file=sys.stderr)

    def _read(self, timeout: float) -> bytes:
        line = self._process.read_line(timeout)
        if line is None:
            raise Error("rocount-top ended without a result")
        return line

    def _finish(self) -> list[str]:
        """Returns what there is to warn of."""
        self._process.end_input()
        try:
            line = self._read(_STOP_SECONDS)
        except Error as error:
            self._problem = f"the measurement failed: {error}"
            return [self._problem]
        self._problem = None
        super().__init__(json.loads(line), self._metrics)
        return self._process.notes()

    def _table(self) -> Table:
        return Table([], [], f"No totals: {self._problem}") if self._problem else super()._table()

    # Without totals it is an empty dict, which must not pass for a measurement of nothing.
    def _check(self) -> None:
        if problem := vars(self).get("_problem"):
            raise Error(problem)

    if not TYPE_CHECKING:  # A type checker would otherwise accept any attribute.

        def __getattribute__(self, name):
            if not name.startswith("_"):
                self._check()
            return super().__getattribute__(name)

    def __missing__(self, name: str) -> NoReturn:
        self._check()
        super().__missing__(name)

    def __iter__(self) -> Iterator[str]:
        self._check()
        return super().__iter__()

    def __len__(self) -> int:
        self._check()
        return super().__len__()


def measure(
    *metrics: str,
    interval: Duration | None = None,
    synchronize: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Measures a `with` block: the totals of `metrics`, which may be globs, and the findings.

    Without `metrics`, it has the sensors and the CPU's events. GPU figures are device-wide. Kernels
    run behind the code that launches them, so if PyTorch is using a GPU, `synchronize` waits for
    its current device at both ends.
    """
    shown = shown_metrics(metrics, options)
    words = flags({"pmc": metrics, "interval": duration(interval), **checked(options, Options)})
    return Run(words, shown, synchronize)


def _wait_for_torch() -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.synchronize()
