"""Runs the climate jobs from one source text under Tenfold and under Dask with flox, beside
xclim and CDO.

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
import subprocess
import tempfile
import textwrap
import time
import uuid
import warnings
from pathlib import Path

import data
import numpy as np
import xarray as xr
from jobs import CDO, CDO_INPUTS, JOBS, NEARLY_THE_SAME, XCLIM

THREADS = 2
ROUNDS = 3
SECONDS_EACH = 2  # A side that has had this long gets no more turns.
OURS = ("tenfold", "avx2")
JOBS_OF = {"tenfold": JOBS, "avx2": JOBS, "xarray": JOBS, "xclim": XCLIM, "CDO": CDO}
# Some tens of MiB each, and whole files of the daily data.
DASK_CHUNKS = {"daily": {"time": -1}, "hourly": {"time": 72}, "ensemble": {"time": 1, "member": -1}}


def start(side):
    warnings.simplefilter("ignore")
    if side in OURS:
        import tenfold.xarray

        tenfold.set_threads(THREADS)
        tenfold.xarray.enable()
        if side == "avx2":
            from tests.bench.core import bridge

            bridge.limit_to("AVX2")
    else:
        import dask

        dask.config.set(num_workers=THREADS)


def opened(side, folder, name):
    """The only lines that differ."""
    if side in OURS:
        return xr.open_mfdataset(f"{folder}/{name}/*.nc", engine="tenfold")
    return xr.open_mfdataset(f"{folder}/{name}/*.nc", chunks=DASK_CHUNKS[name])


def _kibibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _keep(result, answer):
    np.save(answer, result.squeeze().transpose(..., "lat", "lon", missing_dims="ignore").values)


def run_cdo(folder, job, answer):
    """Unless the job says otherwise it writes a plain file, which is its quickest."""
    out = folder / "out.nc"
    command = f"cdo -s -P {THREADS} -f nc2 {CDO[job].format(**CDO_INPUTS)}".split()
    began = time.perf_counter()
    done = subprocess.run([*command, out], cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - began
    assert done.returncode == 0, done.stderr
    (result,) = (x for x in xr.load_dataset(out).data_vars.values() if "lat" in x.dims)
    out.unlink()
    _keep(result, answer)
    return seconds, None


def run(side, folder, job, answer):
    """Its seconds, and how far the memory rose. The result goes to the file `answer`."""
    if side == "CDO":
        return run_cdo(folder, job, answer)
    source, out = textwrap.dedent(JOBS_OF[side][job]).strip(), folder / "out.zarr"
    names = {"np": np, "out": out, "regions": data.regions()}
    *steps, last = source.splitlines()
    if side in OURS:
        import tenfold

        tenfold.clear_cache()
    elif side == "xclim":
        import xclim

        names["xclim"] = xclim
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
    _keep(result.transpose(*sorted(result.dims)), answer)
    return seconds, peak / 1024


def check(side, job, ours, theirs):
    """A peer's sums are only near, and a count may be off where it rounds a bound."""
    ours, theirs = np.load(ours, mmap_mode="r"), np.load(theirs, mmap_mode="r")
    assert ours.shape == theirs.shape, (side, job)
    if side in OURS:
        assert ours.tobytes() == theirs.tobytes(), (side, job)
    elif (side, job) in NEARLY_THE_SAME:
        assert np.isclose(np.nanmean(abs(ours)), np.nanmean(abs(theirs)), 0.02), (side, job)
    elif ours.dtype.kind == "i":
        assert np.mean(ours != theirs) < 1e-3, (side, job)
    else:
        tolerance = 2e-4 * np.nanmax(abs(theirs))
        for row in range(len(ours)):
            assert np.allclose(ours[row], theirs[row], 0, tolerance, equal_nan=True), (side, job)


def best_of(worker, side, folders, job, answer):
    """A first run on one year takes imports and Numba's compiling out of the times."""
    small, large = folders
    worker.submit(run, side, small, job, answer).result()
    turns = []
    while len(turns) < ROUNDS and sum(seconds for seconds, _ in turns) < SECONDS_EACH:
        # Under a new path, not even the files' metadata is in a cache.
        moved = large.rename(large.with_name(uuid.uuid4().hex))
        try:
            turns.append(worker.submit(run, side, moved, job, answer).result())
        finally:
            moved.rename(large)
    return min(turns)


def measure(job, workers, folders, scratch):
    row = {"job": job}
    for side, worker in workers.items():
        if job not in JOBS_OF[side]:
            continue
        seconds, peak = best_of(worker, side, folders, job, scratch / f"{side}.npy")
        row[f"{side}_seconds"] = round(seconds, 3)
        if side in ("tenfold", "xarray"):
            row[f"{side}_mib"] = round(peak)
        if side != "tenfold":
            check(side, job, scratch / "tenfold.npy", scratch / f"{side}.npy")
    peers = {x: row[f"{x}_seconds"] for x in JOBS_OF.keys() - OURS if f"{x}_seconds" in row}
    if peers:
        row["peer"] = min(peers, key=peers.get)
        row["ratio"] = round(peers[row["peer"]] / row["tenfold_seconds"], 2)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="parts of the names of the jobs to run")
    parser.add_argument("--years", type=int, default=30, help="the size: a multiple of 3, or 30")
    parser.add_argument("--data", type=Path, help="a directory that keeps the files between runs")
    parser.add_argument("--no-peers", action="store_true", help="time Tenfold alone")
    arguments = parser.parse_args()
    sides = ["tenfold"] if arguments.no_peers else JOBS_OF
    spawn = multiprocessing.get_context("spawn")
    workers = {x: concurrent.futures.ProcessPoolExecutor(1, spawn, start, (x,)) for x in sides}
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (1, arguments.years)
        folders = [(arguments.data or Path(scratch)) / str(years) for years in sizes]
        for years, folder in zip(sizes, folders, strict=True):
            if not (folder / "ensemble/0.nc").exists():
                data.write(folder, years)
        for job in JOBS:
            if any(part in job for part in arguments.jobs or [""]):
                print(json.dumps(measure(job, workers, folders, Path(scratch))), flush=True)


if __name__ == "__main__":
    main()
