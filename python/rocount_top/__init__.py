"""What a GPU is really doing, and why its job is slow.

    with rocount_top.measure("mem.read", "energy") as run:
        train_one_epoch()
    run["gpu0"]["energy"]  # None for a gap, whose reason is in run.gaps
    run.findings

Everything is measured by the rocount-top binary, in a process of its own.
"""

from ._commands import mark, read, snapshot, stream, why
from ._findings import AgentDiagnosis, Diagnosis, Finding, Findings, Verdict
from ._measure import Run, measure
from ._process import Error, Note
from ._readings import Gap, Reading
from ._results import Agent, Frame
from ._rows import Row, Rows

__all__ = [
    "Agent",
    "AgentDiagnosis",
    "Diagnosis",
    "Error",
    "Finding",
    "Findings",
    "Frame",
    "Gap",
    "Note",
    "Reading",
    "Row",
    "Rows",
    "Run",
    "Verdict",
    "mark",
    "measure",
    "read",
    "snapshot",
    "stream",
    "why",
]
