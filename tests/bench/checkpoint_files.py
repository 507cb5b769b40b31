"""PyTorch and GGUF files, beside the libraries that write them.

A JSON line is printed for each row. Use `./dev bench checkpoint_files`, or name some rows'
functions here.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ |= {"TENFOLD_THREADS": "2"}

import gguf
import numpy as np
import torch

import tenfold
from tests.support.checkpoints import random_blocks, write_gguf

BUILD = Path(__file__).resolve().parents[2] / "build"
SHAPE = (4096, 4096)


def report(call, path, ours, beside, theirs, is_first=True):
    """Both give one number for each tensor. A first call finds nothing of the file cached."""
    seconds = {ours: [], theirs: []}
    for _ in range(7):
        found = []
        for function, times in seconds.items():
            if is_first:
                os.utime(path)
            time.sleep(0.1)  # PyTorch's idle threads spin for a while.
            tenfold.clear_cache()
            start = time.perf_counter()
            found.append(function(path))
            times.append(time.perf_counter() - start)
        np.testing.assert_allclose(*np.array(found, "f8"), rtol=1e-2, atol=1e-3)
    row = {"call": call, "seconds": min(seconds[ours]), "beside": beside}
    print(json.dumps(row | {"beside_seconds": min(seconds[theirs])}), flush=True)


def with_tenfold(op, path):
    return [float(x) for x in tenfold.reduce_many(list(tenfold.open_all(path).values()), op)]


def with_torch(op, path):
    tensors = torch.load(path, mmap=True)
    return [float(getattr(tensors[name], op)()) for name in sorted(tensors)]


def with_gguf(path):
    tensors = gguf.GGUFReader(path).tensors
    return [gguf.dequantize(tensor.data, tensor.tensor_type).mean() for tensor in tensors]


def beside_torch(call, path, op, **options):
    ours, theirs = partial(with_tenfold, op), partial(with_torch, op)
    report(call, path, ours, "`torch.load(mmap=True)`", theirs, **options)


def large_tensors(directory):
    for dtype in "float32", "bfloat16":
        path = directory / f"{dtype}.pt"
        weight = torch.randn(SHAPE).to(getattr(torch, dtype))
        torch.save({f"w{n}": weight + n for n in range(4)}, path)
        for op in "std", "mean":
            beside_torch(f"`{op}` of 4 {dtype} tensors in a `.pt`, first call", path, op)
        later = f"`mean` of 4 {dtype} tensors in a `.pt`, later calls"
        beside_torch(later, path, "mean", is_first=False)


def tiny_tensors(directory):
    path = directory / "tiny.pt"
    torch.save({f"layer{n}.bias": torch.randn(16) for n in range(10_000)}, path)
    beside_torch("`mean` of each of 10,000 tensors of 16 values in a `.pt`", path, "mean")

    def summarized(path):
        return [row.mean for _, row in sorted(tenfold.summarize(path).items())]

    theirs = partial(with_torch, "mean")
    report("`summarize` of the tiny tensors", path, summarized, "`torch.load(mmap=True)`", theirs)


def quantized(directory):
    for kind in "Q8_0", "Q4_0", "Q4_K", "Q5_K", "Q6_K":
        path = directory / f"{kind}.gguf"
        write_gguf(path, {"w": (random_blocks(np.random.default_rng(0), kind, SHAPE), kind)})
        ours = partial(with_tenfold, "mean")
        report(f"`mean` of a {kind} tensor", path, ours, "`gguf` and NumPy", with_gguf)


def main():
    torch.set_num_threads(2)
    for name in sys.argv[1:] or ("large_tensors", "tiny_tensors", "quantized"):
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            globals()[name](Path(directory))


if __name__ == "__main__":
    main()
