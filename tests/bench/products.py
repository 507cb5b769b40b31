"""Times many weights at once and covariance matrices, beside xarray and NumPy on their BLAS.

A JSON line is printed for each row. Use `./dev bench products`, or name some rows' functions here.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"TENFOLD_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}

import numpy as np
import xarray as xr
import zarr

import tenfold

DATA = Path(__file__).resolve().parents[2] / "build/bench/products"
STEPS, GRID, REGIONS = 10957, (64, 128), 46
SPACE = ("lat", "lon")


def best(function):
    """The least time of up to five calls in half a second, and the value."""
    seconds = []
    time.sleep(0.15)  # OpenBLAS's threads spin for a while after a call.
    while len(seconds) < 5 and sum(seconds) < 0.5:
        tenfold.clear_cache()
        start = time.perf_counter()
        value = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), np.ma.filled(np.asanyarray(value), np.nan)


def report(call, seconds, beside, beside_seconds, target=None):
    line = {"call": call, "seconds": seconds, "beside": beside, "beside_seconds": beside_seconds}
    print(json.dumps({**line, "target": target}), flush=True)


def row(call, ours, peers, target=None):
    seconds, value = best(ours)
    timed = {name: best(peer) for name, peer in peers.items()}
    for _, theirs in timed.values():
        np.testing.assert_allclose(theirs, value, atol=1e-4 * np.nanmax(np.abs(value)))
    peer = min(timed, key=lambda name: timed[name][0])
    report(call, seconds, peer, timed[peer][0], target)


def cube(steps=STEPS):
    values = np.random.default_rng(0).standard_normal((steps, *GRID), np.float32)
    values *= 10
    values += 280
    return values


def regions():
    """Overlapping ellipses with soft edges, times the cosine of latitude. They cover most of the
    globe, and each has 1 to 10% of it."""
    rng = np.random.default_rng(1)
    lat, lon = np.linspace(-89, 89, GRID[0])[:, None], np.linspace(0, 360, GRID[1], endpoint=False)
    low, high = (-70, 0, 10, 20), (70, 360, 30, 60)
    y, x, height, width = rng.uniform(low, high, (REGIONS, 4)).T[..., None, None]
    distance = np.hypot((lat - y) / height, ((lon - x + 180) % 360 - 180) / width)
    return np.clip(5 * (1.1 - distance), 0, 1) * np.cos(np.deg2rad(lat))


def regional_row(call, values, weights, target=None, skip_nan=False):
    t = xr.DataArray(values, dims=("time", *SPACE))
    w = xr.DataArray(weights, dims=("region", *SPACE))
    peers = {"weighted().mean()": lambda: t.weighted(w).mean(SPACE, skipna=skip_nan)}
    if not skip_nan:
        peers = {"xr.dot": lambda: xr.dot(t, w, dim=SPACE, optimize=True) / w.sum(SPACE)}
    x = values[:, None]
    row(call, lambda: tenfold.mean(x, (2, 3), weights=weights, skip_nan=skip_nan), peers, target)


def regional_means():
    values, weights = cube(), regions()
    call = "Means of 46 regions of (10957, 64, 128) float32"
    regional_row(call, values, weights.astype(np.float32), target=1.5)


def other_regional_means():
    values, weights = cube(2000), regions()
    narrow = weights.astype(np.float32)
    regional_row("46 regions with float64 weights", values, weights)
    regional_row("46 regions, all float64", values * np.float64(1.001), weights)
    regional_row("46 regions with no weight of 0", values, narrow + 0.01)
    values[:, weights[::4].sum(0) > 0] = np.nan
    regional_row("46 regions of an ocean field", values, narrow, skip_nan=True)


def covariance_row(call, x, target=None):
    peers = {"np.cov": lambda: np.cov(x, rowvar=False)}
    row(call, lambda: tenfold.cov(x[:, :, None], x[:, None, :], axis=0, ddof=1), peers, target)


def covariance():
    x = np.random.default_rng(2).standard_normal((20000, 384))
    covariance_row("Covariance matrix of (20000, 384) float32", x.astype(np.float32), target=0.7)
    covariance_row("Covariance matrix of (20000, 384) float64", x)
    covariance_row(
        "Covariance matrix of (500000, 12) float32", x.astype("f4").reshape(-1, 12)[:500000]
    )


def matrix_product():
    for dtype in (np.float32, np.float64):
        a, b = np.random.default_rng(3).standard_normal((2, 1000, 1000)).astype(dtype)
        call = f"Product of two (1000, 1000) {dtype.__name__}"
        peers = {"matmul": lambda a=a, b=b: a @ b}
        row(call, lambda a=a, b=b: tenfold.dot(a[:, :, None], b, axis=1), peers)


def from_files():
    """Beside a mean with one weight, which shows what one read of the store costs."""
    weights = regions().astype(np.float32)
    steps = 3650
    layouts = {"steps": (1, *GRID), "tiles": (365, 16, 32), "series": (steps, 4, 8)}
    for name, chunks in layouts.items():
        path = DATA / f"{name}.zarr"
        if not path.exists():
            zarr.create_array(path, data=cube(steps), chunks=chunks)
        t = tenfold.open(str(path))
        seconds, _ = best(lambda t=t: tenfold.mean(t[:, None], (2, 3), weights=weights))
        one, _ = best(lambda t=t: tenfold.mean(t, (1, 2), weights=weights[0]))
        report(f"46 regions of {steps:,} steps, from Zarr in {name}", seconds, "one region", one)


ROWS = [regional_means, other_regional_means, covariance, matrix_product, from_files]

if __name__ == "__main__":
    for rows in ROWS:
        if len(sys.argv) == 1 or rows.__name__ in sys.argv:
            rows()
