"""Times calls whose speed rests on the planner, mostly on deflated files with a chunk a step.

Each is timed beside a simple call on the same data, which shows what one read of it costs. A JSON
line is printed for each. Use `./dev bench plans`, or name some rows' functions here.
"""

import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

os.environ |= {"TENFOLD_THREADS": "2", "no_proxy": "127.0.0.1"}

import netCDF4
import numpy as np
import safetensors.numpy
import zarr

import tenfold
from tests.support.servers import Server

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "build/bench/plans"
GRID = (64, 128)


def best(function, repeats=3):
    seconds = []
    for _ in range(repeats):
        tenfold.clear_cache()
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def row(call, seconds, beside, beside_seconds):
    line = {"call": call, "seconds": seconds, "beside": beside, "beside_seconds": beside_seconds}
    print(json.dumps(line), flush=True)


def field(steps, seed=0):
    """Temperatures to a sixteenth of a degree, which deflate to about half."""
    noise = np.random.default_rng(seed).standard_normal((steps, *GRID), np.float32)
    return np.round((280 + 10 * noise) * 16) / 16


def netcdf(steps):
    path = DATA / f"steps{steps}.nc"
    if not path.exists():
        with netCDF4.Dataset(path.with_suffix(".part"), "w") as file:
            for name, size in zip(("time", "lat", "lon"), (steps, *GRID), strict=True):
                file.createDimension(name, size)
            t = file.createVariable(
                "t", "f4", ("time", "lat", "lon"), zlib=True, complevel=1, chunksizes=(1, *GRID)
            )
            some = field(min(steps, 2048))
            for first in range(0, steps, len(some)):
                t[first : first + len(some)] = some[: steps - first]
        path.with_suffix(".part").rename(path)
    return tenfold.open(path, "t")


def store(name, values, chunks):
    if not (DATA / name).exists():
        zarr.create_array(DATA / name, data=values(), chunks=chunks)
        time.sleep(1)  # A call waits for chunks that were just written.
    return DATA / name


def along_time(labels):
    return labels[:, None, None]


def labels():
    for steps in (1800, 7200):
        t = netcdf(steps)
        by = along_time(np.arange(steps) // 30)
        seconds = best(lambda t=t, by=by: tenfold.mean(t, axis=0, by=by))
        reshaped = t.reshape(steps // 30, 30, *GRID)
        beside = best(lambda r=reshaped: tenfold.mean(r, axis=1))
        row(f"Means of each 30 of {steps:,} steps", seconds, "a reshape", beside)
    t = netcdf(10958)
    days = np.arange("1991-01-01", "2021-01-01", dtype="M8[D]")
    day = along_time((days - days.astype("M8[Y]")).astype(int))
    mean = best(lambda: tenfold.mean(t, axis=0))
    climatology = best(lambda: tenfold.mean(t, axis=0, by=day))
    row("Day-of-year climatology of 30 years", climatology, "a mean over time", mean)
    percentile = best(lambda: tenfold.quantile(t, 0.9, axis=0, by=day))
    row("Day-of-year percentile of 30 years", percentile, "a mean over time", mean)


def quantile():
    t = netcdf(32768)
    mean = best(lambda: tenfold.mean(t, axis=0), 2)
    held = best(lambda: tenfold.quantile(t, 0.95, axis=0), 2)
    row("Quantile over time of 1 GiB, held", held, "a mean over time", mean)
    with server("--memory-limit", "1GiB", "--spill-dir", DATA) as client:
        remote = client.open("steps32768.nc", "t")
        spilled = best(lambda: client.quantile(remote, 0.95, axis=0), 2)
    row("Quantile over time of 1 GiB, spilled", spilled, "a mean over time", mean)


def sharing():
    t = netcdf(8096)
    month = along_time(np.arange(8096) % 365 // 31)
    mean = best(lambda: tenfold.mean(t, axis=0))

    def three():
        with tenfold.batch() as b:
            calls = b.mean(t, axis=0, by=month), b.mean(t, axis=(1, 2)), b.median(t, 0, by=month)
        return [call.result() for call in calls]

    row("Two means and a median by month, 253 MiB", best(three), "a mean over time", mean)

    def slices():
        with tenfold.batch() as b:
            calls = [b.mean(t[day]) for day in range(256)]
        return [call.result() for call in calls]

    beside = best(lambda: tenfold.mean(t[:256], axis=(1, 2)))
    row("A batch of 256 day slices", best(slices), "one call for all", beside)

    maps = tenfold.open(store("maps.zarr", lambda: field(8096), (1, *GRID)))
    series = tenfold.open(store("series.zarr", lambda: field(8096, 1), (8096, 8, 8)))
    beside = best(lambda: (tenfold.std(maps, axis=0), tenfold.std(series, axis=0)))
    seconds = best(lambda: tenfold.corr(maps, series, axis=0))
    row("`corr` of two stores that are chunked differently", seconds, "`std` of each", beside)


def joins():
    (DATA / "many").mkdir(exist_ok=True)
    for day in range(2223):
        if not (path := DATA / f"many/t{day:04}.nc").exists():
            with netCDF4.Dataset(path, "w") as file:
                for name, size in zip(("time", "lat", "lon"), (1, *GRID), strict=True):
                    file.createDimension(name, size)
                file.createVariable("time", "f8", ("time",))[:] = day
                file.createVariable("t", "f4", ("time", "lat", "lon"), zlib=True)[:] = 1
    many = tenfold.open(DATA / "many/t*.nc", "t", concat="time")
    few = tenfold.open(DATA / "many/t000[012].nc", "t", concat="time")
    seconds, beside = (best(lambda t=t: tenfold.mean(t[0]), 5) for t in (many, few))
    row("`mean(t[0])` of 2,223 joined files", seconds, "of 3 files", beside)


@contextlib.contextmanager
def server(*flags, threads=2):
    with (
        Server("--data-root", DATA, "--cache-size", 0, "--threads", threads, *flags) as started,
        tenfold.Client(started.address) as client,
    ):
        yield client


@contextlib.contextmanager
def bucket(round_trip):
    command = [sys.executable, HERE / "cliffs/bucket.py", DATA, str(round_trip)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{process.stdout.readline().strip()}"
        finally:
            process.kill()


def latency():
    tensors = {f"w{i}": np.full(4096, i, np.float32) for i in range(100)}
    safetensors.numpy.save_file(tensors, DATA / "model.safetensors")
    store("maps.zarr", lambda: field(8096), (1, *GRID))
    with bucket(0.03) as url:
        model = list(tenfold.open_all(f"{url}/model.safetensors").values())
        seconds = best(lambda: tenfold.reduce_many(model, "sum"))
        row("`reduce_many` of 100 tensors through 30 ms", seconds, "a round trip", 0.03)
        with (
            server("--mount", f"far={url}") as client,
            concurrent.futures.ThreadPoolExecutor(64) as callers,
        ):
            t = client.open("far:maps.zarr")
            days = [t[day] for day in range(1000)]
            seconds = best(lambda: list(callers.map(client.mean, days)), 2)
        row("1,000 one-chunk queries through 30 ms, 64 at once", seconds, "a round trip", 0.03)


def fairness():
    netcdf(10958)
    netcdf(30)
    store("maps.zarr", lambda: field(8096), (1, *GRID))
    with bucket(60) as url, server("--mount", f"far={url}") as client:
        small, large = client.open("steps30.nc", "t"), client.open("steps10958.nc", "t")

        def typical():
            return float(np.median([best(lambda: client.mean(small[0]), 1) for _ in range(21)]))

        def beside(load):
            def keep_on():
                while not done.is_set():
                    with contextlib.suppress(tenfold.Error):
                        load()

            done = threading.Event()
            with concurrent.futures.ThreadPoolExecutor(16) as callers:
                for _ in range(16):
                    callers.submit(keep_on)
                time.sleep(0.5)
                try:
                    return typical()
                finally:
                    done.set()

        alone = typical()
        scans = beside(lambda: client.std(large, axis=0, timeout=2))
        row("A small file call beside 16 scans", scans, "alone", alone)
        stalled = beside(lambda: client.open("far:maps.zarr", timeout=2))
        row("The same beside 16 calls on a stalled bucket", stalled, "alone", alone)


def scaling():
    t = netcdf(7200)
    with server(threads=1) as client:
        alone = best(lambda: client.logsumexp(client.open("steps7200.nc", "t"), axis=0))
    row("`logsumexp` over time", best(lambda: tenfold.logsumexp(t, axis=0)), "one thread", alone)


if __name__ == "__main__":
    DATA.mkdir(parents=True, exist_ok=True)
    for rows in (labels, quantile, sharing, joins, latency, fairness, scaling):
        if rows.__name__ in sys.argv or all(word.startswith("-") for word in sys.argv[1:]):
            rows()
