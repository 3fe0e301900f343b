import mmap
import os
import pickle
import signal
import sys
import threading
import time
import types

import pytest
from conftest import running

import rocount_top


def test_a_block_has_its_totals_and_a_gap_is_none_with_its_reason(node):
    with rocount_top.measure("energy", "gpu.busy", "mem.read", root=node) as run:
        began = time.monotonic()
        time.sleep(0.5)
        length = time.monotonic() - began
    gpu = run["gpu0"]
    assert list(run) == ["gpu0"] and set(gpu) == {"energy", "gpu.busy", "mem.read"}
    assert run.window >= length
    assert gpu["energy"] == pytest.approx(120 * run.window, rel=0.01)
    assert (gpu["gpu.busy"], gpu.units["energy"]) == (40, "joules")
    assert gpu["mem.read"] is None and list(run.gaps["gpu0"]) == ["mem.read"]
    assert "ROCm" in str(run.gaps["gpu0"]["mem.read"])


def test_cpu_events_follow_a_thread_that_was_there_before():
    pages, go = 20_000, threading.Event()

    def touch():
        go.wait()
        with mmap.mmap(-1, pages * mmap.PAGESIZE) as block:
            block.madvise(mmap.MADV_NOHUGEPAGE)
            for page in range(pages):
                block[page * mmap.PAGESIZE] = 1

    thread = threading.Thread(target=touch)
    thread.start()
    with rocount_top.measure("cpu.page_faults", agent="cpu") as run:
        go.set()
        thread.join()
    if run.gaps and not os.environ.get("ROCOUNT_TOP_NO_SKIPS"):
        pytest.skip(str(run.gaps))
    assert run["cpu"]["cpu.page_faults"] == pytest.approx(pages, rel=0.02)


def test_the_monitor_is_not_taken_for_a_worker_of_the_job(node):
    with rocount_top.measure(root=node) as run:
        end = time.monotonic() + 5
        while time.monotonic() < end:
            pass
    [process] = run["gpu0"].processes
    assert (process["pid"], process["metrics"]["workers.count"]["value"]) == (os.getpid(), 0)
    [finding] = run.findings
    assert run.findings.judged == ["gpu0"]
    # Other tests may keep this one from its core.
    assert finding.kind in ("host_bound", "cpu_starved")
    assert (finding.pid, finding.lost) == (os.getpid(), pytest.approx(0.6))


def test_an_error_in_the_block_passes_through_and_the_totals_are_kept(node):
    with pytest.raises(KeyboardInterrupt), rocount_top.measure("gpu.busy", root=node) as run:
        with pytest.raises(rocount_top.Error, match="when the `with` block ends"):
            run["gpu0"]
        raise KeyboardInterrupt
    assert run["gpu0"]["gpu.busy"] == 40


def test_a_wrong_name_is_refused_before_the_block_runs(node):
    refusal = pytest.raises(rocount_top.Error, match="the nearest is 'energy'")
    with refusal, rocount_top.measure("enrgy", root=node):
        pytest.fail("the block ran")
    with pytest.raises(rocount_top.Error, match="between 10ms"), rocount_top.measure(interval=0):
        pytest.fail("the block ran")


def test_a_monitor_that_dies_costs_the_job_nothing(node):
    warning = pytest.warns(rocount_top.Note, match="the measurement failed")
    with warning, rocount_top.measure(root=node) as run:
        [pid] = running(str(node))
        os.kill(pid, signal.SIGKILL)
    for read in [list, len, lambda it: it.values(), lambda it: it.window, lambda it: it.findings]:
        with pytest.raises(rocount_top.Error, match="the measurement failed"):
            read(run)


def test_no_warning_is_raised_on_the_way_out_even_where_warnings_are_errors(node, capsys):
    with rocount_top.measure(root=node):
        os.kill(running(str(node))[0], signal.SIGKILL)
    assert "the measurement failed" in capsys.readouterr().err


def test_a_block_that_is_too_short_to_judge_says_so_and_its_result_can_be_kept(node):
    with rocount_top.measure("energy", root=node) as run:
        time.sleep(0.2)
    assert not run.findings and "gpu0: not sure" in repr(run.findings)
    copy = pickle.loads(pickle.dumps(run))
    assert copy == run and copy.window == run.window and repr(copy) == repr(run)


def test_an_interval_that_is_long_for_the_block_gets_a_warning(node):
    warning = pytest.warns(rocount_top.Note, match="few samples at an interval of 1m40s")
    with warning, rocount_top.measure("energy", root=node, interval=100):
        pass


def test_blocks_nest(node):
    with rocount_top.measure("energy", root=node) as outer:
        time.sleep(0.2)
        with rocount_top.measure("energy", root=node) as inner:
            time.sleep(0.2)
    assert outer["gpu0"]["energy"] > inner["gpu0"]["energy"] + 0.19 * 120


def test_kernels_that_pytorch_has_queued_are_waited_for_at_both_ends(node, monkeypatch):
    monitors = []
    cuda = types.SimpleNamespace(
        is_initialized=lambda: True, synchronize=lambda: monitors.append(len(running(str(node))))
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    for synchronize in (True, False):
        with rocount_top.measure(root=node, synchronize=synchronize):
            pass
    assert monitors == [0, 1]
