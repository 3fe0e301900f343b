"""Runs the Python examples of the README and the manual, on the demo."""

import re
import shlex
import shutil
import time

import pytest
from conftest import BINARY, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
]


@pytest.mark.filterwarnings("ignore::rocount_top.Note")
@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_prints(code, tmp_path, monkeypatch, capsys):
    wrapper = tmp_path / "on-demo"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(BINARY)} --demo=problems "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("ROCOUNT_TOP_BINARY", str(wrapper))
    shutil.copy(REPOSITORY / "tests/recordings/version-1.rec", tmp_path / "night.rec")
    monkeypatch.chdir(tmp_path)
    exec(f"import rocount_top\n{code}", {"train_one_epoch": lambda: time.sleep(0.3)})  # noqa: S102
    assert capsys.readouterr().out
