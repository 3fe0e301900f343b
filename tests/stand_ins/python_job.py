"""The host's side of a job on a GPU: `python_job.py DEVICE KIND`.

Like a framework, it waits for the GPU by spinning in compiled code, without Python's lock.
"""

import functools
import hashlib
import multiprocessing
import os
import signal
import sys
import time
import types

sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))

loss = types.SimpleNamespace(item=functools.partial(hashlib.pbkdf2_hmac, "sha1", b"", b"", 20_000))


def train_step():
    loss.item()


def tokenise(seconds, secret="a local variable"):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(2000))


def load_batch(batches, parent):
    while os.getppid() == parent:
        batches.put(sum(i * i for i in range(400_000)))


def computes():
    while True:
        began = time.monotonic()
        train_step()
        tokenise(1.5 * (time.monotonic() - began))


def loads():
    context = multiprocessing.get_context("fork")
    batches = context.Queue()
    context.Process(target=load_batch, args=(batches, os.getpid()), daemon=True).start()
    while True:
        batches.get()


def reduces():
    import collectives

    collectives.all_reduce()


def save_checkpoint():
    time.sleep(600)


if __name__ == "__main__":
    # A pause would end with this signal.
    signal.signal(signal.SIGCONT, lambda *_: os._exit(1))
    with open(sys.argv[1]):
        print(os.getpid(), flush=True)
        globals()[os.environ.get("JOB_KIND") or sys.argv[2]]()
