"""Runs the binary, and sees to it that it does not outlive the interpreter."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import select
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from typing import IO, cast

_NAME = "rocount-top"
# The binary gives its own orderly stop 5 s.
_STOP_SECONDS = 6


class Error(Exception):
    """The binary refused a request or failed. The message names the cause."""


class Note(UserWarning):
    """Something that the binary said on standard error, such as what a counter costs."""


@functools.cache
def _installed_binary() -> str:
    """The wheel's, which need not be on PATH, as in a notebook's kernel."""
    try:
        files = importlib.metadata.files(_NAME) or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((os.path.normpath(str(it.locate())) for it in files if it.name == _NAME), _NAME)


class Process:
    """One run of the binary.

    It ends on `close`, when this object is collected, and at exit. If the interpreter is killed, it
    ends because its pipes close.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        binary = os.environ.get("ROCOUNT_TOP_BINARY") or _installed_binary()
        # A pipe that nobody drains would stall the binary.
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        self._told = 0
        try:
            self._child = subprocess.Popen(
                [binary, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._messages,
                env={**os.environ, "ROCOUNT_TOP_NO_PROGRESS": "1"},
                # Ctrl-C is for the interpreter, and the totals up to then are still wanted.
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._messages.close()
            raise Error(f"cannot run {binary}: {error}") from None
        self._input = cast("IO[bytes]", self._child.stdin)
        self._output = cast("IO[bytes]", self._child.stdout)
        self.close = weakref.finalize(self, _stop, self._child, self._messages)
        _running.add(self)

    def end_input(self) -> None:
        self._input.close()

    def read_line(self, timeout: float | None = None) -> bytes | None:
        """None once it has ended well. A `timeout` suits only a line that comes alone."""
        if not self.close.alive:
            raise Error(f"{_NAME} was stopped at exit, or belongs to the parent of this process")
        if timeout is not None:
            waiting = select.poll()
            waiting.register(self._output, select.POLLIN)
            if not waiting.poll(1000 * timeout):
                raise Error(f"{_NAME} has not answered for {timeout:g} s")
        line = self._output.readline()
        if not self.close.alive:
            # The interpreter is exiting, and this ends a daemon thread without a traceback.
            raise SystemExit
        if line.endswith(b"\n"):
            self._pass_on_notes()
            return line
        status = self._child.wait()
        if status != 0:
            raise Error("\n".join(self._new_messages()) or f"{_NAME} ended with status {status}")
        self._pass_on_notes()
        return None

    def _pass_on_notes(self) -> None:
        for message in self._new_messages():
            warnings.warn(message.removeprefix("note: "), Note, stacklevel=1)

    def _new_messages(self) -> list[str]:
        descriptor = self._messages.fileno()
        new = os.pread(descriptor, os.fstat(descriptor).st_size - self._told, self._told)
        self._told += len(new)
        messages = ("\n" + new.decode(errors="replace")).split(f"\n{_NAME}: ")
        return [message.strip() for message in messages if message.strip()]

    def _leave_to_parent(self) -> None:
        """A forked child, such as a loader's worker, must not stop it nor hold its pipes open."""
        if not self.close.detach():
            return
        self._child.returncode = 0
        _let_go(self._input)
        _let_go(self._output)


def _let_go(pipe: IO[bytes]) -> None:
    """Closes our end. Closing the file would wait for its lock, which another thread may hold."""
    if not pipe.closed:
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)


def _stop(child: subprocess.Popen[bytes], messages: IO[bytes]) -> None:
    with child, messages:
        child.terminate()
        # It may be waiting to write.
        _let_go(cast("IO[bytes]", child.stdout))
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()


def _after_fork() -> None:
    for process in _running:
        process._leave_to_parent()


_running: weakref.WeakSet[Process] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
