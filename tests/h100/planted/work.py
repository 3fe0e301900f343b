"""The pieces that planted jobs are made of. Each maker returns a function that does one step."""

import os
import time

import torch
from torch import nn
from torch.nn import functional

BF16 = torch.bfloat16


def training(model, batch, autocast=True):
    model.cuda()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step():
        with torch.autocast("cuda", BF16, enabled=autocast):
            loss = model(batch).float().square().mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        loss.item()

    step.model = model
    return step


def encoder(width, layers):
    with torch.device("cuda"):
        options = {"dropout": 0, "batch_first": True}
        layer = nn.TransformerEncoderLayer(width, width // 128, 4 * width, **options)
        return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


def transformer(width=2048, layers=6, batch=16, tokens=1024, autocast=True):
    inputs = torch.randn(batch, tokens, width, device="cuda")
    return training(encoder(width, layers), inputs, autocast)


def convnet(channels=256, layers=12, batch=128, side=56):
    block = [nn.Conv2d(channels, channels, 3, padding=1) for _ in range(layers)]
    model = nn.Sequential(*(part for conv in block for part in (conv, nn.ReLU())))
    images = torch.randn(batch, channels, side, side, device="cuda")
    last = {"memory_format": torch.channels_last}
    return training(model.to(**last), images.to(**last))


def mlp(width=8192, layers=6, batch=16384, autocast=True):
    with torch.device("cuda"):
        parts = [part for _ in range(layers) for part in (nn.Linear(width, width), nn.GELU())]
    return training(nn.Sequential(*parts), torch.randn(batch, width, device="cuda"), autocast)


def inference(width=2048, layers=12, batch=32, tokens=512):
    model = encoder(width, layers).to(BF16).eval()
    inputs = torch.randn(batch, tokens, width, device="cuda", dtype=BF16)
    return torch.no_grad()(lambda: model(inputs).sum().item())


def repeated(launch, times):
    def step():
        for _ in range(times):
            launch()
        torch.cuda.synchronize()

    return step


def stream(gib=1, times=40):
    """A kernel that runs at the memory's bandwidth."""
    source = torch.zeros(int(gib * (1 << 28)), device="cuda")
    target = torch.empty_like(source)
    return repeated(lambda: torch.add(source, 1, out=target), times)


def products(side=8192, times=20, dtype=BF16):
    left, right, product = torch.randn(3, side, side, device="cuda", dtype=dtype)
    return repeated(lambda: torch.matmul(left, right, out=product), times)


def small_kernels(width, layers, batch=1):
    """Launches, without waiting, the many small kernels of a small network."""
    weights = torch.randn(layers, width, width, device="cuda", dtype=BF16) / width
    state = torch.randn(batch, width, device="cuda", dtype=BF16)

    def launch():
        x = state
        for weight in weights:
            x = x + functional.silu(functional.linear(functional.rms_norm(x, [width]), weight))

    return launch


def graphed(launch):
    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    # The graph does not keep its tensors alive, and `launch` does.
    return lambda keep=launch: graph.replay()


def kernel(body, blocks, threads, floats=1 << 28):
    """A CUDA kernel over the arrays `a` and `b`, in which `i` is the thread's number."""
    import cupy

    source = f"""extern "C" __global__ void run(float *a, float *b) {{
        size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; {body} }}"""
    compiled = cupy.RawKernel(source, "run")
    arrays = cupy.ones(floats, "float32"), cupy.zeros(floats, "float32")
    return lambda: compiled((blocks,), (threads,), arrays)


def compute(seconds):
    """Uses this much CPU time, however long it takes to get it."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def read_from_disk(path, mib):
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for _ in range(mib):
            file.read(1 << 20)


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, prepare):
        self.prepare = prepare

    def __iter__(self):
        while True:
            self.prepare()
            yield torch.zeros(16, 1024)


def loader(prepare, workers):
    """Returns a function that waits for the next batch."""
    options = {"num_workers": workers, "prefetch_factor": 1, "pin_memory": True}
    batches = iter(torch.utils.data.DataLoader(Batches(prepare), batch_size=None, **options))
    return lambda: next(batches)
