"""Runs `rocount-top stream` in a process of its own."""

import json
import statistics
import subprocess
import tempfile
import time
from datetime import datetime


class Monitor:
    def __init__(self, binary, *flags):
        self.command = [binary, "stream", "--agent", "gpu0", *flags]

    def __enter__(self):
        # A file, so that reading it takes no time from the load.
        self.output = tempfile.NamedTemporaryFile("r")
        with open(self.output.name, "a") as sink:
            self.process = subprocess.Popen(self.command, stdout=sink)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.output.close()

    def worker(self):
        """The pid of the process that samples the counters."""
        return int(subprocess.check_output(["pgrep", "-P", str(self.process.pid)]))

    def frames(self, start=0.0, end=float("inf")):
        """The frames whose windows lie wholly between the two times."""
        self.output.seek(0)
        frames = []
        for line in self.output.read().split("\n")[:-1]:
            frame = json.loads(line)
            at = datetime.fromisoformat(frame["time"]).timestamp()
            if start <= at - frame["window"] and at <= end:
                frames.append({**frame, **frame["agents"][0], "at": at})
        return frames

    def wait_for(self, metric, pause=time.sleep):
        deadline = time.time() + 20
        while not values(self.frames(), metric):
            last = [frame["metrics"].get(metric) for frame in self.frames()[-1:]]
            assert time.time() < deadline, f"{metric} has no value: {last}"
            pause(0.1)


def values(frames, metric):
    found = (frame["metrics"].get(metric, {}).get("value") for frame in frames)
    return [value for value in found if value is not None]


def mean(frames, metric):
    return statistics.mean(values(frames, metric))
