"""Measures what the cache saves beside a bucket, and what it costs a first call.

A two-thread server reads a daily cube of 473 MB from a mock of S3 that is 30 ms away, both on
loopback. Run it from the repository's top as `python3 -m tests.bench.cache`. Exits with 1 if a
target is missed.
"""

import concurrent.futures
import contextlib
import functools
import math
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zarr

import tenfold
from tests.support import web
from tests.support.queries import Port
from tests.support.servers import Server

ROUND_TRIP = 0.03
DAYS, MAP, CHUNK = 3650, (180, 180), (30, 90, 90)
REGION = "sel=lat=35:70&sel=lon=0:40&weights=coslat"


def run_bucket(directory, pipe):
    """In a process of its own. Each message makes it take up the directory's files again."""
    web._entity_tag = functools.cache(web._entity_tag)
    with web.Site() as site:
        site.answer = lambda request: (time.sleep(ROUND_TRIP), site.serve(request))[1]
        while pipe.recv():
            site.upload(directory, "/b")
            for data, _ in site.objects.values():
                web._entity_tag(data)
            pipe.send(site.url)


def days(count):
    noise = np.random.default_rng(count).integers(-2000, 2000, (count, *MAP), np.int16)
    return noise * np.float32(1 / 128) + np.float32(280)


def write_cube(path):
    group = zarr.create_group(path)
    group.create_array("t2m", data=days(DAYS), chunks=CHUNK, dimension_names=("time", "lat", "lon"))
    for name, values, units in (
        ("time", np.arange(DAYS), "days since 2010-01-01"),
        ("lat", np.arange(MAP[0]) - 89.5, "degrees_north"),
        ("lon", np.arange(MAP[1]) * 2.0, "degrees_east"),
    ):
        group.create_array(name, data=values, dimension_names=(name,), attributes={"units": units})
    return group


def figures_of(usage):
    """The time in the server leaves out that of sending the reply."""
    milliseconds = sum(float(usage(f"{part}_ms")) for part in ("queued", "storage", "compute"))
    return milliseconds, int(usage("storage_requests")), int(usage("storage_bytes"))


def climatology(client, path):
    t = client.open(path, "t2m")

    def call():
        with tenfold.record_calls() as calls:
            client.mean(t, axis="time", by="time.month")
        return figures_of(lambda name: getattr(calls[-1], name))

    return call


def climatology_by_url(port, mount, more):
    def call():
        answer = port.ask(f"/v1/reduce/{mount}/t.zarr?name=t2m&op=mean&by=time.month&{more}")
        assert answer.status == 200, answer.body
        usage = dict(pair.split("=") for pair in answer.headers["tenfold-usage"].split(","))
        return figures_of(usage.get)

    return call


class Timing(NamedTuple):
    milliseconds: float
    in_server: float
    requests: int
    read: int


def measured(call):
    start = time.perf_counter()
    usage = call()
    return Timing((time.perf_counter() - start) * 1e3, *usage)


@contextlib.contextmanager
def serving(url, directory, *flags):
    bucket = f"s3://b#endpoint={url}#anonymous"
    mounts = ("--mount", f"b={bucket}", "--mount", f"fixed={bucket}#immutable")
    limits = ("--threads", 2, "--memory-limit", "1GiB", "--data-root", directory)
    flags = (*mounts, *limits, "--http-listen", "127.0.0.1:0", *flags)
    with (
        Server(*flags, environment={"no_proxy": "127.0.0.1"}) as server,
        tenfold.Client(server.address, timeout=120) as client,
    ):
        yield client, Port(server.http_address)


def beside_a_bucket(directory):
    """Gives whether each target was met."""
    met = []

    def report(name, timing, holds=True):
        print(
            f"{name:46}{timing.milliseconds:7.1f} ms, {timing.in_server:7.1f} in the server"
            f"{timing.requests:5} requests{timing.read / 1e6:8.2f} MB"
            + ("" if holds else "  MISSED"),
            flush=True,
        )
        met.append(holds)

    def repeated(call):
        return min(measured(call) for _ in range(6))

    pipe, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=run_bucket, args=(directory, theirs), daemon=True).start()
    cube = write_cube(directory / "t.zarr")
    pipe.send(True)
    url = pipe.recv()

    firsts = {"no cache": [], "first call": []}
    for _ in range(4):
        for timings, flags in zip(firsts.values(), (("--cache-size", 0), ()), strict=True):
            with serving(url, directory, *flags) as (client, _):
                timings.append(measured(climatology(client, "b:t.zarr")))
    for name, timings in firsts.items():
        report(name, min(timings))
    whole = firsts["no cache"][0].read

    with serving(url, directory) as (client, port):
        query = climatology(client, "b:t.zarr")
        start = time.perf_counter()
        with concurrent.futures.ThreadPoolExecutor(20) as pool:
            _, in_server, requests, read = zip(*pool.map(measured, [query] * 20), strict=True)
        elapsed = (time.perf_counter() - start) * 1e3
        timing = Timing(elapsed, max(in_server), sum(requests), sum(read))
        report("twenty at once", timing, timing.read < 1.05 * whole)

        for mount, kind, most in (("fixed", "immutable", 5), ("b", "mutable", 3e3 * ROUND_TRIP)):
            for way, call in (
                ("gRPC", climatology(client, f"{mount}:t.zarr")),
                ("a map as .npy", climatology_by_url(port, mount, "axis=time&format=npy")),
                ("a region as JSON", climatology_by_url(port, mount, REGION)),
            ):
                timing = repeated(call)
                report(f"repeated, {kind}, {way}", timing, timing.in_server < most)
        report("repeated, on disk", repeated(climatology(client, "t.zarr")))

        cube["t2m"].append(days(1))
        cube["time"].append(np.array([DAYS]))
        pipe.send(True)
        pipe.recv()
        timing = measured(climatology(client, "b:t.zarr"))
        report("after a day is appended", timing, timing.read < whole / 20)
    pipe.send(False)
    return met


def first_calls(directory):
    """Embedded and from the page cache, where the cache's own work shows most."""
    for count in (1, 30, 720):
        np.save(directory / f"{count}.npy", days(count))
    for count in (4, 120):
        zarr.create_array(directory / f"{count}.zarr", data=days(count), chunks=(count // 4, *MAP))
    tensors = [tenfold.open(directory / f"{count}.npy") for count in (1, 30, 720)]
    tensors += [tenfold.open(directory / f"{count}.zarr") for count in (4, 120)]
    tensors += [tenfold.open(directory / "t.zarr", "t2m")]
    for t, kind in zip(tensors, [".npy"] * 3 + ["Zarr"] * 3, strict=True):
        queries = {"map": {"axis": 0}, "series": {"axis": (1, 2)}}
        if t is tensors[-1]:
            queries["climatology"] = {"axis": "time", "by": "time.month"}
        for query, options in queries.items():
            best = {0: math.inf, 256 << 20: math.inf}
            for size in [*best] * 3:
                tenfold.set_cache_size(size)
                for _ in range(max(min(2000 // len(t), 200), 1)):
                    tenfold.clear_cache()
                    start = time.perf_counter()
                    tenfold.mean(t, **options)
                    best[size] = min(best[size], (time.perf_counter() - start) * 1e3)
            off, on = best.values()
            name = f"first {query} of {t.size * 4 / 1e6:.1f} MB, {kind}"
            print(f"{name:46}{on:7.3f} ms, {off:7.3f} with no cache", flush=True)


def main():
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        met = beside_a_bucket(Path(scratch))
        first_calls(Path(scratch))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
