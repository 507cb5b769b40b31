"""Prints, as JSON, what importing Tenfold and two embedded calls cost a fresh process."""

import importlib
import json
import re
import time
from pathlib import Path

import numpy as np


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1024


def main():
    x = np.ones((8191, 4099), np.float32)
    start = time.perf_counter()
    tenfold = importlib.import_module("tenfold")
    row = {"import_seconds": time.perf_counter() - start}
    tenfold.sum([1.0])  # Loads the engine.
    before = peak_mib()
    if tenfold.sum(x, dtype="float64") != x.size or tenfold.std(x, axis=0).any():
        raise SystemExit("wrong result")
    print(json.dumps(row | {"extra_mib": peak_mib() - before}))


if __name__ == "__main__":
    main()
