"""`tenfold stats` and `tenfold diff` as commands, beside PyTorch in a process that is running."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from job import Job, command
from safetensors import safe_open
from safetensors.torch import save_file

WIDTH, VOCABULARY, LAYERS = 2048, 39_680, 8  # 923 MiB of bfloat16.
LAYER = {"q": (1, 1), "k": (1, 1), "v": (1, 1), "o": (1, 1), "up": (4, 1), "down": (1, 4)}
# The first fits the second-level cache in float32, and the second wakes the threads less often.
CHUNKS = (1 << 18, 1 << 21)
TINY_TENSORS = 10_000


def _save_models(first: Path, second: Path) -> None:
    shapes: dict[str, tuple[int, ...]] = {"embedding": (VOCABULARY, WIDTH)}
    for layer in range(LAYERS):
        shapes |= {f"{layer}.{name}": (WIDTH * m, WIDTH * n) for name, (m, n) in LAYER.items()}
        shapes[f"{layer}.norm"] = (WIDTH,)
    torch.manual_seed(0)
    # Each tensor is another stretch of one draw, which is quicker than drawing them all.
    draw = torch.randn(VOCABULARY * WIDTH + len(shapes)) * 0.02
    for path, values in ((first, draw.bfloat16()), (second, (draw + draw.roll(1) / 20).bfloat16())):
        tensors = {
            name: values[start : start + int(np.prod(shape))].reshape(shape).clone()
            for start, (name, shape) in enumerate(shapes.items())
        }
        save_file(tensors, path)


def _save_tiny(path: Path, seed: int) -> None:
    torch.manual_seed(seed)
    save_file({f"t{i:05}": torch.randn(16, 16) for i in range(TINY_TENSORS)}, path)


def _tensors(path: Path) -> Iterator[torch.Tensor]:
    with safe_open(path, "pt") as file:
        for name in sorted(file.keys()):
            yield file.get_tensor(name).ravel()


def _stats_with_torch(path: Path, dtype: torch.dtype, size: int) -> list[Any]:
    """Only a sum that is not finite makes it look for NaN and infinity, as none here does."""
    rows = []
    for tensor in _tensors(path):
        low, high, total, squares, zeros = np.inf, -np.inf, 0.0, 0.0, 0
        for chunk in tensor.split(size):
            x = chunk.to(dtype)
            least, greatest = x.aminmax()
            low, high = min(low, least.item()), max(high, greatest.item())
            total, squares = total + x.sum().item(), squares + x.dot(x).item()
            zeros += len(x) - int(torch.count_nonzero(x))
        nan = inf = 0
        if not np.isfinite(total):
            nan, inf = int(tensor.isnan().sum()), int(tensor.isinf().sum())
        mean = total / len(tensor)
        rows.append([low, high, mean, np.sqrt(squares / len(tensor) - mean**2), nan, inf, zeros])
    return list(np.transpose(rows))


def _diff_with_torch(first: Path, second: Path, dtype: torch.dtype, size: int) -> list[Any]:
    rows = []
    for a, b in zip(_tensors(first), _tensors(second), strict=True):
        differing, largest, sums = 0, 0.0, np.zeros(4)
        for a_chunk, b_chunk in zip(a.split(size), b.split(size), strict=True):
            x, y = a_chunk.to(dtype), b_chunk.to(dtype)
            d = x - y
            differing += int(torch.count_nonzero(d))
            sums += [d.dot(d).item(), x.dot(x).item(), y.dot(y).item(), x.dot(y).item()]
            largest = max(largest, d.abs_().max().item())
        dd, xx, yy, xy = sums
        rows.append([differing, largest, *np.sqrt([dd / len(a), dd / yy]), xy / np.sqrt(xx * yy)])
    return list(np.transpose(rows))


def _unequal_with_torch(first: Path, second: Path) -> list[Any]:
    pairs = zip(_tensors(first), _tensors(second), strict=True)
    return [[not torch.equal(a, b) for a, b in pairs]]


def _columns(keys: str, *words: object) -> Callable[[], list[Any]]:
    def run() -> list[Any]:
        rows = sorted(command(*words), key=lambda row: row["name"])
        return [[row[key] for row in rows] for key in keys.split()]

    return run


def _by_chunks(peer: Callable[..., object], *paths: Path) -> dict[str, Callable[[], object]]:
    return {
        f"PyTorch by chunks of {size >> 10}K": partial(peer, *paths, torch.float32, size)
        for size in CHUNKS
    }


def _stats_job(name: str, target: float, path: Path, bins: int) -> Job:
    return Job(
        name,
        target,
        _columns("min max mean std nan inf zero", "stats", path, f"--bins={bins}"),
        lambda: _stats_with_torch(path, torch.float64, CHUNKS[0]),
        _by_chunks(_stats_with_torch, path),
        is_embedded=False,
    )


def _diff_job(name: str, target: float, first: Path, second: Path) -> Job:
    return Job(
        name,
        target,
        _columns("differing largest rmse relative cosine", "diff", first, second),
        lambda: _diff_with_torch(first, second, torch.float64, CHUNKS[0]),
        _by_chunks(_diff_with_torch, first, second),
        is_embedded=False,
    )


def jobs(directory: Path) -> Iterator[Job]:
    first, second, copy, tiny, other = (directory / f"{name}.safetensors" for name in "abcde")
    _save_models(first, second)
    shutil.copyfile(first, copy)
    _save_tiny(tiny, 0)
    _save_tiny(other, 1)
    yield _stats_job("stats --bins 0, of 923 MiB of bfloat16", 2, first, 0)
    yield _stats_job("the same with histograms, which the peer lacks", 1, first, 12)
    yield _diff_job("diff of two such files", 2, first, second)
    yield Job(
        "diff of two that are equal",
        1,
        _columns("differing", "diff", first, copy),
        lambda: _unequal_with_torch(first, copy),
        {"torch.equal": lambda: _unequal_with_torch(first, copy)},
        is_embedded=False,
    )
    yield _stats_job("stats --bins 0, of 10,000 tiny tensors", 1, tiny, 0)
    yield _diff_job("diff of 10,000 tiny tensors", 1, tiny, other)
