"""Measures the Python client against a server on loopback, and prints one JSON object.

`file_statistics` is min, max, mean and std of a .npy in the page cache, beside NumPy's four calls
on a memory map. `throughput` is the sum of an array that the client sends, in GB/s.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import tenfold
from tests.python.exact import rounded
from tests.support.servers import Server

OPS = ["min", "max", "mean", "std"]
MIB_ELEMENTS = 1 << 18
# Values are multiples of 1 / SCALE below 1: exact in float32, and summed exactly as integers.
SCALE = 1 << 22


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    tenfold.clear_cache()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def require(actual: Any, expected: float, ulps: int = 0) -> None:
    if not abs(actual - np.float32(expected)) <= ulps * np.spacing(np.float32(abs(expected))):
        raise SystemExit(f"wrong result: {actual} in place of {expected}")


def fill(x: np.ndarray) -> dict[str, float]:
    """Fills a float32 array of rows of 1 MiB, and returns its true statistics."""
    rng = np.random.default_rng(0)
    least, greatest, total, squares = SCALE, 0, 0, 0
    for row in x:
        units = rng.integers(SCALE, size=MIB_ELEMENTS)
        row[:] = units / SCALE
        least, greatest = min(least, units.min()), max(greatest, units.max())
        total += int(units.sum())
        squares += int(units @ units)
    mean = Fraction(total, SCALE * x.size)
    return {
        "min": least / SCALE,
        "max": greatest / SCALE,
        "sum": rounded(Fraction(total, SCALE), np.float32),
        "mean": rounded(mean, np.float32),
        "std": math.sqrt(Fraction(squares, SCALE**2 * x.size) - mean**2),
    }


def file_statistics(client: tenfold.Client, path: Path, mib: int, rounds: int) -> dict[str, Any]:
    mapped = np.lib.format.open_memmap(path, "w+", np.float32, (mib, MIB_ELEMENTS))
    truth = fill(mapped)
    mapped.flush()
    del mapped  # A file that is open for writing is read twice.

    def with_numpy() -> list[Any]:
        x = np.load(path, mmap_mode="r")
        return [getattr(x, op)() for op in OPS]

    ours, numpys = [], []
    for _ in range(rounds):
        numpys.append(timed(with_numpy)[0])
        seconds, result = timed(lambda: client.reduce(client.open(path.name), OPS))
        ours.append(seconds)
        for op in OPS:
            require(result[op], truth[op], ulps=1 if op == "std" else 0)
    return {
        "mib": mib,
        "tenfold_seconds": statistics.median(ours),
        "numpy_seconds": statistics.median(numpys),
        "speedup": statistics.median(numpys) / statistics.median(ours),
    }


def throughput(client: tenfold.Client, mib: int, rounds: int) -> dict[str, float]:
    x = np.empty((mib, MIB_ELEMENTS), np.float32)
    total = fill(x)["sum"]

    def rate(tensor: Any) -> float:
        runs = [timed(lambda: client.sum(tensor)) for _ in range(rounds)]
        for _, result in runs:
            require(result, total)
        return x.nbytes / statistics.median(seconds for seconds, _ in runs) / 1e9

    with client.put(x) as stored:
        return {"sent": rate(x), "sent_transposed": rate(x.T), "stored": rate(stored)}


def small_call_microseconds(client: tenfold.Client) -> float:
    x = np.ones(256, np.float32)
    runs = [timed(lambda: client.sum(x)) for _ in range(1000)]
    for _, result in runs:
        require(result, x.size)
    return statistics.median(seconds for seconds, _ in runs) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file-mib", type=int, default=2048, help="the size of the .npy")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is their median")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as root,
        Server("--data-root", root, "--cache-size", 0) as server,
        tenfold.Client(server.address) as client,
    ):
        path = Path(root) / "x.npy"
        report = {
            "file_statistics": file_statistics(client, path, arguments.file_mib, arguments.rounds),
            "throughput": {
                f"{mib}_mib": throughput(client, mib, arguments.rounds) for mib in (64, 512)
            },
            "small_call_microseconds": small_call_microseconds(client),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
