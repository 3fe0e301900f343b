import json
import signal
import subprocess
import sys
from datetime import timedelta, timezone

import pandas
import pytest
from conftest import BINARY, RECORDINGS, REPOSITORY

import rocount_top

NIGHT = REPOSITORY / "tests/recordings/version-1.rec"


def test_a_snapshot_has_what_was_named_in_any_case(node):
    frame = rocount_top.snapshot("VRAM.*", "fan.speed", root=node)
    assert (frame["gpu0"]["vram.used"], frame["gpu0"]["fan.speed"]) == (1 << 30, None)
    assert frame.gaps["gpu0"]["fan.speed"].kind == "unsupported"
    assert frame.time.tzinfo == timezone.utc and not frame.simulated
    with pytest.raises(KeyError, match="only: gpu0"):
        frame["gpu9"]
    assert pandas.DataFrame(frame).loc["vram.total", "gpu0"] == 16 << 30


def test_a_stream_gives_a_frame_for_each_interval_and_its_own_metrics(node):
    frames = rocount_top.stream(
        "gpu.busy", interval=0.05, count=3, root=node, define={"half": "gpu.busy / 2"}
    )
    assert [dict(frame["gpu0"]) for frame in frames] == [{"gpu.busy": 40, "half": 20}] * 3


def test_why_judges_a_recording_of_an_h100():
    result = rocount_top.why(recording=RECORDINGS / "input_starved-workers.rec")
    [finding] = result.findings
    assert (finding.agent, finding.kind) == ("gpu0", "input_starved")
    assert finding.lost == pytest.approx(0.49, abs=0.05) and finding.advice in repr(result)
    assert list(pandas.DataFrame(result.findings).kind) == ["input_starved"]
    assert pandas.DataFrame(result).loc["verdict", "gpu0"]["kind"] == "mixed"


def test_a_bound_on_the_time_lost_and_the_share_of_a_line_are_kept():
    def finding(name):
        return rocount_top.why(recording=RECORDINGS / f"../scored/{name}.rec")["gpu0"].findings[0]

    launches, crowded = finding("launch_bound-recurrent"), finding("cpu_starved-noisy-neighbour")
    assert (launches.lost_bound, crowded.lost_bound) == ("lower", "upper")
    assert "at least 70% lost" in str(launches) and "up to 66% lost" in str(crowded)
    assert "Where: 16% in compute" in str(crowded)
    assert finding("stalls-waiting").lost_bound is None


def test_a_healthy_job_is_told_from_one_that_was_not_judged(tmp_path):
    healthy = rocount_top.why(recording=RECORDINGS / "healthy-transformer.rec")
    assert healthy.findings.judged == ["gpu0"] and "Nothing is wrong on gpu0" in repr(healthy)
    starting = rocount_top.why(recording=RECORDINGS / "../against/before.rec", duration=3)
    without_gpu = rocount_top.why(duration=0.2, root=tmp_path)
    for result in [starting, without_gpu, rocount_top.snapshot(demo="problems")]:
        assert not result.findings.judged and "Only `measure` or `why`" in repr(result.findings)


def test_a_recording_loads_into_pandas_with_no_zero_for_a_gap():
    exported = subprocess.check_output([BINARY, "export", NIGHT]).splitlines()
    agents = [agent for line in exported for agent in json.loads(line)["agents"]]
    rows = rocount_top.read(NIGHT)
    assert len(rows) == len(agents)
    for row, agent in zip(rows, agents):
        for name, reading in agent["metrics"].items():
            assert row[name] == reading["value"] and rows.units[name] == reading["unit"]
            assert (name in row.gaps) == (reading["value"] is None)
    table = pandas.DataFrame(rows)
    assert table["temp.edge"].isna().all() and table["power.draw"].dtype.kind == "f"
    assert str(table.time.dt.tz) == "UTC"


def test_part_of_a_recording_is_chosen_by_time_agent_and_metric():
    whole = rocount_top.read(NIGHT, "gpu.busy", agent="gpu0")
    local = whole[3]["time"].astimezone(timezone(timedelta(hours=2)))
    assert rocount_top.read(NIGHT, "gpu.busy", agent=["gpu0"], start=local) == whole[3:]
    last = rocount_top.read(NIGHT, start=timedelta(seconds=-5))
    assert last == rocount_top.read(NIGHT, start="-5s") == rocount_top.read(NIGHT, start=-5)
    assert len(rocount_top.read(NIGHT, agent="gpu0", interval=timedelta(hours=1))) < len(whole) / 4
    with pytest.raises(rocount_top.Error, match="no metric 'gpu.bsuy'"):
        rocount_top.read(NIGHT, "gpu.bsuy")


def test_tables_keep_outside_text_as_text_and_name_gaps_and_simulations(node):
    frame = rocount_top.snapshot("power.draw", "mem.read", root=node)
    assert "<td>power.draw</td><td>120 W</td>" in frame._repr_html_()
    assert "<td>mem.read</td><td>unsupported</td>" in frame._repr_html_()
    assert "&lt;b&gt;MI300X" in frame["gpu0"]._repr_html_()
    assert repr(rocount_top.snapshot(demo=True)).startswith("SIMULATED")
    assert rocount_top.read(NIGHT)._repr_html_().count("<tr>") == 12


def test_a_mark_reaches_the_recorder_and_elsewhere_does_nothing(tmp_path):
    rocount_top.mark("alone")
    script = "import rocount_top, time; rocount_top.mark('--warm up'); time.sleep(0.3)"
    file = tmp_path / "run.rec"
    subprocess.run(
        [BINARY, "--demo", "record", file, "--", sys.executable, "-c", script], check=True
    )
    assert '"--warm up"' in subprocess.check_output([BINARY, "export", file], text=True)
    for bad in ["", "a\0b"]:
        with pytest.warns(rocount_top.Note, match="no mark was made"):
            rocount_top.mark(bad)


def test_each_mistake_is_named(tmp_path, monkeypatch):
    with pytest.raises(rocount_top.Error, match="--force: No such file"):
        rocount_top.read("--force")
    with pytest.raises(TypeError, match="'agents'; the options are"):
        rocount_top.snapshot(agents="gpu0")
    with pytest.raises(TypeError, match="name of a metric"):
        rocount_top.snapshot(["gpu.busy"])
    with pytest.raises(TypeError, match="given as `recording=`"):
        rocount_top.why("run.rec")
    with pytest.raises(ValueError, match="`agent` is empty"):
        rocount_top.snapshot(agent=[])
    with pytest.raises(rocount_top.Error, match="^unexpected value '1' for '--stacks'.*expected$"):
        rocount_top.snapshot(stacks=1)
    with pytest.raises(ValueError, match="not a length of time"):
        rocount_top.why(duration=-1)
    with pytest.warns(rocount_top.Note, match="--seed has no effect"):
        rocount_top.snapshot(seed=1, agent="cpu")
    monkeypatch.setenv("ROCOUNT_TOP_BINARY", str(tmp_path / "none"))
    with pytest.raises(rocount_top.Error, match="cannot run .*none"):
        rocount_top.snapshot()


def test_a_refusal_is_an_error_even_if_sigchld_is_ignored():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(rocount_top.Error, match="No such file"):
            rocount_top.read("missing.rec")
        rocount_top.mark("quiet")
        assert rocount_top.snapshot(demo=True)
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_importing_needs_no_other_package():
    code = "import rocount_top, sys; assert not {'pandas', 'typing_extensions'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
