"""Results of any size: how fast they leave, and in how much memory.

A JSON line is printed for each row. Use `./dev bench saves`, or name some rows' functions here.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"TENFOLD_THREADS": "2", "no_proxy": "127.0.0.1"}

import numpy as np
import xarray as xr
import zarr

import tenfold
from tests.support.memory import peak_bytes
from tests.support.servers import Server

BUILD = Path(__file__).resolve().parents[2] / "build"
GRID = (1024, 1024)


def timed(function):
    tenfold.clear_cache()
    start = time.perf_counter()
    value = function()
    return round(time.perf_counter() - start, 3), value


def report(call, seconds, note):
    print(json.dumps({"call": call, "seconds": seconds, "note": note}), flush=True)


def peak_of(server):
    return f"the server's peak is {peak_bytes(server.process.pid) >> 20} MiB"


def maps(steps):
    """A field, and what each step adds to it. Their sum compresses to about three tenths."""
    field = np.random.default_rng(0).integers(0, 256, GRID).astype("f4") + 2**15
    return field, np.arange(steps, dtype="f4")[:, None, None]


def small_server(limit, directory):
    mount = f"out={directory}#writable"
    limits = ("--memory-limit", limit, "--max-expanded-elements", 2**34)
    return Server("--threads", 2, "--mount", mount, "--cache-size", 0, *limits)


def large_saves(directory):
    """10 GiB become a Zarr store, and that a NetCDF file, on a server with 512 MiB."""
    field, rise = maps(2560)
    with small_server("512MiB", directory) as server, tenfold.Client(server.address) as client:
        tas = tenfold.Variable(tenfold.lazy(field) + rise, ("time", "y", "x"))
        for name, engine in (("a.zarr", "zarr"), ("a.nc", "netcdf4")):
            seconds, saved = timed(lambda: client.save(f"out:{name}", {"tas": tas}))  # noqa: B023
            with xr.open_dataset(directory / name, engine=engine) as found:
                for step in (0, 1234, 2559):
                    np.testing.assert_array_equal(found.tas[step], field + rise[step])
            stored = f"{saved.stored_bytes / 2**30:.1f} GiB stored"
            report(f"10 GiB to `{name}`, limit 512 MiB", seconds, f"{stored}; {peak_of(server)}")
            tas = client.open(f"out:{name}", "tas")


def large_stream(directory):
    """A result of 2.5 GB, from a server with 1 GiB."""
    field, rise = maps(600)
    with small_server("1GiB", directory) as server, tenfold.Client(server.address) as client:
        seconds, (found,) = timed(lambda: client.compute(tenfold.lazy(field) + rise))
        if not all(np.array_equal(a, field + b) for a, b in zip(found, rise, strict=True)):
            raise SystemExit("wrong result")
        report("2.5 GB streamed, limit 1 GiB", seconds, peak_of(server))


def beside_xarray(directory):
    """Arrays in memory, with the same chunks and compressor for both."""
    blosc = zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
    deflate = {"zlib": True, "complevel": 1, "shuffle": True}
    for shape in ((12, 64, 128), (32, *GRID)):
        noise = np.random.default_rng(1).normal(280, 2, shape).astype("f4")
        data = xr.Dataset({"tas": (("time", "y", "x"), noise)})
        chunks = tenfold.save(directory / "warm.zarr", data, overwrite=True).chunks["tas"]
        peers = {
            "zarr": (data.to_zarr, {"chunks": chunks, "compressors": [blosc]}),
            "nc": (data.to_netcdf, {"chunksizes": chunks, **deflate}),
        }
        for ending, (write, encoding) in peers.items():
            ours, theirs = [], []
            for _ in range(3):
                place = Path(tempfile.mkdtemp(dir=directory))
                a, b = place / f"a.{ending}", place / f"b.{ending}"
                ours.append(timed(lambda: tenfold.save(a, data))[0])  # noqa: B023
                theirs.append(timed(lambda: write(b, encoding={"tas": encoding}))[0])  # noqa: B023
                shutil.rmtree(place)
            report(f"{shape} float32 to `.{ending}`", min(ours), f"xarray takes {min(theirs)} s")


def main():
    for name in sys.argv[1:] or ("beside_xarray", "large_stream", "large_saves"):
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            globals()[name](Path(directory))


if __name__ == "__main__":
    main()
