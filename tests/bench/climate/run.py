"""Runs the climate jobs from one source text under Dask with flox, and under Tenfold.

It prints a JSON row for each job. A time includes opening the files, and each side has two threads
and a process of its own. The results must agree.
"""

import argparse
import concurrent.futures
import ctypes
import gc
import json
import multiprocessing
import re
import shutil
import tempfile
import textwrap
import time
import warnings
from pathlib import Path

import data
import numpy as np
import xarray as xr
from jobs import JOBS

THREADS = 2
# Some tens of MiB each, and whole files of the daily data.
DASK_CHUNKS = {"daily": {"time": -1}, "hourly": {"time": 72}, "ensemble": {"time": 1, "member": -1}}


def start(side):
    warnings.simplefilter("ignore")
    if side == "tenfold":
        import tenfold.xarray

        tenfold.set_threads(THREADS)
        tenfold.xarray.enable()
    else:
        import dask

        dask.config.set(num_workers=THREADS)


def opened(side, folder, name):
    """The only lines that differ."""
    if side == "tenfold":
        return xr.open_mfdataset(f"{folder}/{name}/*.nc", engine="tenfold")
    return xr.open_mfdataset(f"{folder}/{name}/*.nc", chunks=DASK_CHUNKS[name])


def _kibibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run(side, folder, job, answer):
    """Its seconds, and how far the memory rose. The result goes to the file `answer`."""
    source, out = textwrap.dedent(JOBS[job]).strip(), folder / "out.zarr"
    names = {"np": np, "out": out, "regions": data.regions()}
    *steps, last = source.splitlines()
    if side == "tenfold":
        import tenfold

        tenfold.clear_cache()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
    before, began = _kibibytes("VmRSS"), time.perf_counter()
    names |= {name: opened(side, folder, name) for name in DASK_CHUNKS if name in source}
    exec("\n".join(steps), names)
    result = eval(last, names)
    result = result.compute() if isinstance(result, xr.DataArray) else None
    seconds, peak = time.perf_counter() - began, _kibibytes("VmHWM") - before
    if result is None:
        result = xr.load_dataarray(out, engine="zarr", consolidated=False)
        shutil.rmtree(out)
    np.save(answer, result.transpose(*sorted(result.dims)).values)
    return seconds, peak / 1024


def check(job, ours, theirs):
    """xarray's sums are only near, and a count may be off where it rounds a bound."""
    ours, theirs = np.load(ours, mmap_mode="r"), np.load(theirs, mmap_mode="r")
    assert ours.shape == theirs.shape, job
    if ours.dtype.kind == "i":
        assert np.mean(ours != theirs) < 1e-3, job
        return
    tolerance = 2e-4 * np.nanmax(abs(theirs))
    for row in range(len(ours)):
        assert np.allclose(ours[row], theirs[row], 0, tolerance, equal_nan=True), job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="parts of the names of the jobs to run")
    parser.add_argument("--years", type=int, default=30, help="the size of the data; 30 by default")
    parser.add_argument("--data", type=Path, help="a directory that keeps the files between runs")
    parser.add_argument("--no-peers", action="store_true", help="time Tenfold alone")
    arguments = parser.parse_args()
    sides = ["tenfold"] if arguments.no_peers else ["tenfold", "dask"]
    spawn = multiprocessing.get_context("spawn")
    workers = {x: concurrent.futures.ProcessPoolExecutor(1, spawn, start, (x,)) for x in sides}
    with tempfile.TemporaryDirectory() as scratch:
        # A first run on one year takes imports and Numba's compiling out of the times.
        folders = {n: (arguments.data or Path(scratch)) / str(n) for n in (1, arguments.years)}
        for years, folder in folders.items():
            if not (folder / "ensemble/0.nc").exists():
                data.write(folder, years)
        answers = {side: Path(scratch) / f"{side}.npy" for side in sides}
        for job in JOBS:
            if not any(part in job for part in arguments.jobs or [""]):
                continue
            row = {"job": job}
            for side, worker in workers.items():
                for folder in folders.values():
                    seconds, peak = worker.submit(run, side, folder, job, answers[side]).result()
                row |= {f"{side}_seconds": round(seconds, 2), f"{side}_mib": round(peak)}
            if not arguments.no_peers:
                check(job, *answers.values())
                row["ratio"] = round(row["dask_seconds"] / row["tenfold_seconds"], 1)
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
