"""Runs the binary, and sees to it that it does not outlive the interpreter."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

_NAME = "rocount-top"
# The binary gives its own orderly stop 5 s.
_STOP_SECONDS = 6
_OWN_MODULES = ("rocount_top.", "contextlib")
# What the binary adds to a refused flag, for somebody at a shell.
_COMMAND_LINE_HELP = re.compile(r"^error: |\n\n(Usage:|For more information).*", re.DOTALL)


class Error(Exception):
    """The binary refused a request or failed. The message names the cause."""


class Note(UserWarning):
    """Something that the binary said on standard error, such as what a counter costs."""


def note(message: str) -> None:
    """Warns, at the line of the caller's code that came into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OWN_MODULES):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Note, stacklevel=level)


@functools.cache
def _installed_binary() -> str:
    """The wheel's, which need not be on PATH, as in a notebook's kernel."""
    folder = Path(__file__).parents[1]
    # `pip install --target` puts it here, and lists a path that does not exist.
    places = [folder / "bin" / _NAME]
    for wheel in importlib.metadata.distributions(name=_NAME, path=[str(folder)]):
        places += [folder / it for it in wheel.files or [] if it.name == _NAME]
    return next((os.path.normpath(it) for it in places if it.is_file()), _NAME)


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
        self._has_answered = False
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
            raise Error(f"cannot run {binary}: {error}; ROCOUNT_TOP_BINARY names another") from None
        self._input = cast("IO[bytes]", self._child.stdin)
        self._output = cast("IO[bytes]", self._child.stdout)
        self.close = weakref.finalize(self, _stop, self._child, self._messages)
        _running.add(self)

    def end_input(self) -> None:
        self._input.close()

    def read_line(self, timeout: float | None = None) -> bytes | None:
        """None once it has ended well. A `timeout` suits only a line that comes alone.

        It never warns, so the caller can first keep its result, and then take the `notes`.
        """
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
            self._has_answered = True
            return line
        status = self._child.wait()
        # Where SIGCHLD is ignored, every status reads 0. A failure then shows only by its message.
        is_status_lost = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        if status != 0 or (is_status_lost and not self._has_answered):
            messages = self._new_messages()
            if status != 0 or messages:
                cause = _COMMAND_LINE_HELP.sub("", "\n".join(messages))
                raise Error(cause or f"{_NAME} ended with status {status}")
        return None

    def notes(self) -> list[str]:
        """What it has said on standard error since the last call."""
        return [message.removeprefix("note: ") for message in self._new_messages()]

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
