"""Measures what the cache saves beside a bucket, and what it costs a first call.

A two-thread server reads a daily cube of 473 MB from a mock of S3 that is 30 ms away, both on
loopback. Run it from the repository's top as `python3 -m tests.bench.cache`. Exits with 1 if a
target is missed.
"""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

import tenfold
from tests.support import web
from tests.support.servers import Server

ROUND_TRIP = 0.03
DAYS, MAP, CHUNK = 3650, (180, 180), (30, 90, 90)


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


def climatology(client, t):
    dates = np.datetime64("2010-01-01") + np.arange(len(t))
    month = (dates.astype("M8[M]").astype(int) % 12)[:, None, None]
    return lambda: client.mean(t, axis=0, by=month, groups=12)


def measured(call):
    with tenfold.record_calls() as calls:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e3, calls[-1]


@contextlib.contextmanager
def serving(url, directory, *flags):
    bucket = f"s3://b#endpoint={url}#anonymous"
    mounts = ("--mount", f"b={bucket}", "--mount", f"fixed={bucket}#immutable")
    limits = ("--threads", 2, "--memory-limit", "1GiB", "--data-root", directory)
    with (
        Server(*mounts, *limits, *flags, environment={"no_proxy": "127.0.0.1"}) as server,
        tenfold.Client(server.address, timeout=120) as client,
    ):
        yield client


def main():
    missed = []

    def report(name, milliseconds, usage, holds=True):
        print(
            f"{name:42}{milliseconds:7.1f} ms, {usage.total_ms:7.1f} in the server"
            f"{usage.storage_requests:5} requests{usage.storage_bytes / 1e6:7.1f} MB"
            + ("" if holds else "  MISSED"),
            flush=True,
        )
        missed.extend([] if holds else [name])

    def best(call):
        return min((measured(call) for _ in range(5)), key=lambda pair: pair[0])

    with tempfile.TemporaryDirectory(dir="build") as scratch:
        directory = Path(scratch)
        pipe, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=run_bucket, args=(directory, theirs), daemon=True).start()
        cube = zarr.create_array(directory / "t.zarr", data=days(DAYS), chunks=CHUNK)
        pipe.send(True)
        url = pipe.recv()

        for where, path in (("on disk", "t.zarr"), ("in the bucket", "b:t.zarr")):
            for name, flags in (("no cache", ("--cache-size", 0)), ("first call", ())):
                firsts = []
                for _ in range(2):
                    with serving(url, directory, *flags) as client:
                        firsts.append(measured(climatology(client, client.open(path))))
                report(f"{where}, {name}", *min(firsts, key=lambda pair: pair[0]))
        whole = firsts[0][1].storage_bytes

        with serving(url, directory) as client:
            fixed = climatology(client, client.open("fixed:t.zarr"))
            fixed()
            milliseconds, usage = best(fixed)
            report("repeated, immutable", milliseconds, usage, usage.total_ms < 5)

            query = climatology(client, client.open("b:t.zarr"))
            start = time.perf_counter()
            with concurrent.futures.ThreadPoolExecutor(20) as pool:
                usages = [usage for _, usage in pool.map(measured, [query] * 20)]
            milliseconds = (time.perf_counter() - start) * 1e3
            copies = sum(usage.storage_bytes for usage in usages) / whole
            print(f"{'twenty at once':42}{milliseconds:7.1f} ms, {copies:.2f} copies fetched")
            missed.extend([] if copies < 1.05 else ["twenty at once"])

            milliseconds, usage = best(query)
            report("repeated", milliseconds, usage, usage.storage_requests <= 2)
            on_disk = climatology(client, client.open("t.zarr"))
            on_disk()
            report("repeated, on disk", *best(on_disk))

            cube.append(days(1))
            pipe.send(True)
            pipe.recv()
            milliseconds, usage = measured(climatology(client, client.open("b:t.zarr")))
            report("after a day is appended", milliseconds, usage, usage.storage_bytes < whole / 20)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
