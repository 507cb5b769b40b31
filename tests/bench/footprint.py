"""Prints, as JSON, what importing Tenfold and two embedded calls cost a fresh process."""

import importlib
import json
import os
import time

import numpy as np

from tests.support.memory import peak_bytes


def main():
    x = np.ones((8191, 4099), np.float32)
    start = time.perf_counter()
    tenfold = importlib.import_module("tenfold")
    row = {"import_seconds": time.perf_counter() - start}
    tenfold.sum([1.0])  # Loads the engine.
    before = peak_bytes(os.getpid())
    if tenfold.sum(x, dtype="float64") != x.size or tenfold.std(x, axis=0).any():
        raise SystemExit("wrong result")
    print(json.dumps(row | {"extra_mib": (peak_bytes(os.getpid()) - before) / 2**20}))


if __name__ == "__main__":
    main()
