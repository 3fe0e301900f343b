"""GPU loads with known behaviour. `loads.py COUNT` copies 1 GiB that many times."""

import sys
import time

import torch

GIB = 1 << 30


def copy():
    source = torch.zeros(GIB // 4, device="cuda")
    target = torch.empty_like(source)
    return lambda: torch.add(source, 1, out=target), 2 * GIB


def matmul(dtype=torch.bfloat16):
    left, right, product = torch.randn(3, 8192, 8192, device="cuda", dtype=dtype)
    return lambda: torch.matmul(left, right, out=product), 2 * 8192**3


def gather():
    """Random reads of a table that fits in L2."""
    table = torch.zeros(1 << 22, device="cuda")
    indices = torch.randint(1 << 22, (1 << 26,), device="cuda", dtype=torch.int32)
    return lambda: torch.index_select(table, 0, indices), 1


def train():
    layer = torch.nn.TransformerEncoderLayer(1024, 8, device="cuda", dtype=torch.bfloat16)
    batch = torch.randn(512, 32, 1024, device="cuda", dtype=torch.bfloat16)
    return lambda: layer(batch).sum().backward(), 1


def spin():
    return lambda: torch.cuda._sleep(2_000_000), 1


def idle():
    return lambda: time.sleep(0.001), 1


def tiny():
    values = torch.zeros(1024, device="cuda")
    return lambda: values.add_(1), 1


def decode(graphed=False):
    """One token at batch 1, through 32 transformer layers of width 4096 with 1024 cached tokens."""
    width, heads, hidden = 4096, 32, 11008
    ops = torch.nn.functional

    def weights(*shape):
        return torch.randn(*shape, device="cuda", dtype=torch.bfloat16) / 64

    shapes = [(3 * width, width), (width, width), (2 * hidden, width), (width, hidden)]
    shapes.append((2, 1, heads, 1024, width // heads))
    layers = [[weights(*shape) for shape in shapes] for _ in range(32)]
    token = weights(1, width)

    def step():
        x = token
        for qkv, out, up, down, cache in layers:
            parts = ops.linear(ops.rms_norm(x, [width]), qkv).view(3, 1, heads, 1, -1)
            cache[:, :, :, -1:] = parts[1:]
            attended = ops.scaled_dot_product_attention(parts[0], cache[0], cache[1])
            x = x + ops.linear(attended.reshape(1, width), out)
            gate, value = ops.linear(ops.rms_norm(x, [width]), up).chunk(2, -1)
            x = x + ops.linear(ops.silu(gate) * value, down)

    step()
    if not graphed:
        return step, 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph does not keep its tensors alive, and `step` does.
    return lambda keep=step: graph.replay(), 1


class Load:
    def __init__(self, make, batch):
        self.step, self.work = make()
        self.batch = batch
        self.run(0.05)

    def run(self, seconds):
        """Returns when it began, when it ended, and its own figure for work per second."""
        torch.cuda.synchronize()
        start, steps = time.time(), 0
        while time.time() - start < seconds:
            for _ in range(self.batch):
                self.step()
            torch.cuda.synchronize()
            steps += self.batch
        end = time.time()
        return start, end, steps * self.work / (end - start)

    def run_in_steps(self, seconds, launches, pause):
        """Waits after every few launches. Returns each span in which the GPU itself worked."""
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start, spans = time.time(), []
        while time.time() - start < seconds:
            before.record()
            for _ in range(launches):
                self.step()
            after.record()
            after.synchronize()
            end = time.time()
            spans.append((end - before.elapsed_time(after) / 1e3, end))
            time.sleep(pause)
        return spans


if __name__ == "__main__":
    step, _ = copy()
    for _ in range(int(sys.argv[1])):
        step()
    torch.cuda.synchronize()
