"""Times rolling and cumulative reductions beside Bottleneck, numbagg and NumPy.

A JSON line is printed for each case. Use `./dev bench windows`, or name some ops here.
"""

import itertools
import json
import os
import sys
import time
from functools import partial

os.environ |= {"TENFOLD_THREADS": "2", "NUMBA_NUM_THREADS": "2"}

import bottleneck
import numbagg
import numpy as np

import tenfold

# Each shape, with the axis that windows move along.
LAYOUTS = {"first": ((4000, 2500), 0), "last": ((2500, 4000), 1), "series": ((10_000_000,), 0)}
PREFIXES = {"cumsum": np.add.accumulate, "cummax": np.maximum.accumulate}


def best(function, budget=0.08):
    """The least of a few runs. The first of numbagg's compiles it."""
    seconds = []
    while len(seconds) < 1 or (sum(seconds[1:]) < budget and len(seconds) < 6):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def rolling(op, x, width, axis):
    return getattr(tenfold.lazy(x).rolling(width, axis=axis), op)().compute()


def cumulative(op, x, axis):
    return getattr(tenfold.lazy(x), op)(axis).compute()


def cases(op, x, axis):
    """Each has a name, Tenfold's call, and those of the peers."""
    if op in PREFIXES:
        yield op, partial(cumulative, op, x, axis), {"NumPy": partial(PREFIXES[op], x, axis)}
        return
    for width in (5, 365):
        peers = {"Bottleneck": partial(getattr(bottleneck, f"move_{op}"), x, width, axis=axis)}
        if move := getattr(numbagg, f"move_{op}", None):
            peers["numbagg"] = partial(move, x, window=width, axis=axis)
        yield f"rolling {op} of {width}", partial(rolling, op, x, width, axis), peers


def main(ops):
    for dtype, (layout, (shape, axis)) in itertools.product(
        ("float32", "float64"), LAYOUTS.items()
    ):
        x = np.random.default_rng(0).standard_normal(shape, dtype)
        for name, ours, peers in itertools.chain(*(cases(op, x, axis) for op in ops)):
            peer_seconds, peer = min((best(call), peer) for peer, call in peers.items())
            line = {
                "call": name,
                "input": f"{dtype}, {layout}",
                "seconds": best(ours),
                "beside": peer,
                "beside_seconds": peer_seconds,
            }
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["sum", "mean", "var", "max", "median", *PREFIXES])
