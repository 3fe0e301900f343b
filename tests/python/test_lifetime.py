"""Nothing outlives the interpreter, however that ends."""

import os
import signal
import subprocess

import pytest
from conftest import running, start_script, wait_until

import rocount_top

# Each goes on for an hour, in a thread that the interpreter does not wait for.
CALLS = {
    "measure": "with rocount_top.measure(root=ROOT): time.sleep(3600)",
    "stream": "next(rocount_top.stream(root=ROOT, interval=3600))",
    "snapshot": "rocount_top.snapshot(root=ROOT, window=3600)",
    "why": "rocount_top.why(root=ROOT, duration=3600)",
}
SCRIPT = """
import os, sys, threading, time
ROOT = os.environ["NODE"]
def call():
    {call}
threading.Thread(target=call, daemon=True).start()
sys.stdin.readline()
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print(flush=True)
time.sleep({stay})
"""


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("is_killed", [False, True])
def test_the_binary_ends_with_the_interpreter_although_a_forked_child_lives_on(
    node, call, is_killed
):
    code = SCRIPT.format(call=CALLS[call], stay=3600 if is_killed else 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with start_script(code, env={**os.environ, "NODE": str(node)}, **pipes) as script:
        wait_until(lambda: running(str(node)))
        script.stdin.write(b"\n")
        script.stdout.readline()
        if is_killed:
            script.kill()
        assert script.wait(30) == (-signal.SIGKILL if is_killed else 0)
        wait_until(lambda: not running(str(node)))


def test_leaving_a_stream_ends_it(node):
    for _ in rocount_top.stream(root=node, interval=0.05):
        assert running(str(node))
        break
    assert not running(str(node))


def test_a_child_that_leaves_the_block_does_not_end_its_parents_measurement(node):
    code = f"""
import os, sys, time
with rocount_top.measure("energy", root={str(node)!r}) as run:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    time.sleep(0.5)
assert run.window > 0.5
"""
    assert start_script(code).wait(60) == 0


def test_ctrl_c_reaches_the_interpreter_alone(node):
    code = f"""
import os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with rocount_top.measure("energy", root={str(node)!r}) as run:
        os.killpg(0, signal.SIGINT)
        time.sleep(60)
except KeyboardInterrupt:
    assert run["gpu0"]["energy"] > 0
"""
    assert start_script(code, start_new_session=True).wait(50) == 0
