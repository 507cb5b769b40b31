"""Reduces datasets far larger than a server's memory, and prints a JSON line for each measure.

A Zarr array of 10 GiB, and a tenth of it, are summed over each axis by a server with a limit of
512 MiB. Their chunks are hard links to a few files. Then a thousand NetCDF-4 files are joined.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import zarr

import tenfold
from tests.support.memory import peak_bytes
from tests.support.servers import Server

PLANE, CHUNK = (1024, 1024), (32, 256, 256)
KINDS = 3  # Of chunks.
FILES = 1000


def write_zarr(path, steps):
    """Writes the array, and gives its sum over each axis, worked out in integers."""
    t, y, x = np.indices(CHUNK, np.int32)
    kinds = [(t * 7 + y * (3 + kind) + x * 5) % (97 + kind) for kind in range(KINDS)]
    shape = (steps, *PLANE)
    array = zarr.create_array(path, shape=shape, chunks=CHUNK, dtype="f4")
    for kind, values in enumerate(kinds):
        array.blocks[0, 0, kind] = values
    sums = []
    for axis in range(3):
        parts = [values.sum(axis, keepdims=True) for values in kinds]
        total = np.zeros([1 if at == axis else n for at, n in enumerate(shape)], np.int64)
        for at in np.ndindex(array.cdata_shape):
            box = [slice(i * n, (i + 1) * n) for i, n in zip(at, CHUNK, strict=True)]
            box[axis] = slice(None)
            total[tuple(box)] += parts[sum(at) % KINDS]
        sums.append(total.squeeze(axis).astype(np.float32))
    for at in np.ndindex(array.cdata_shape):
        chunk = path.joinpath("c", *map(str, at))
        chunk.parent.mkdir(parents=True, exist_ok=True)
        if not chunk.exists():
            os.link(path / f"c/0/0/{sum(at) % KINDS}", chunk)
    return sums


def write_days(root):
    """Their names are in the opposite order to their times."""
    for day in range(FILES):
        with netCDF4.Dataset(root / f"day_{FILES - day}.nc", "w") as file:
            for name, values in (("time", [0]), ("y", range(16)), ("x", range(32))):
                file.createDimension(name, None if name == "time" else len(values))
                file.createVariable(name, "f8", (name,))[:] = values
            file["time"].units = f"days since {np.datetime64(day, 'D')}"
            file.createVariable("t", "f4", ("time", "y", "x"), zlib=True)[0] = day


def usage(server):
    """Its peak of resident MiB, and the CPU seconds that it has taken."""
    pid = server.process.pid
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
    return peak_bytes(pid) >> 20, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def timed(server, name, row, call, *arguments, **options):
    start, cpu = time.perf_counter(), usage(server)[1]
    result = call(*arguments, **options)
    row[f"{name}_seconds"] = round(time.perf_counter() - start, 3)
    row[f"{name}_cpu_seconds"] = round(usage(server)[1] - cpu, 2)
    row["peak_mib"] = usage(server)[0]
    return result


def main():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        sums = {name: write_zarr(root / name, n) for name, n in (("tenth", 256), ("whole", 2560))}
        write_days(root)
        flags = ("--data-root", root, "--memory-limit", "512MiB", "--threads", 2)
        with (
            Server(*flags, "--cache-size", 0) as server,
            tenfold.Client(server.address, timeout=600) as client,
        ):
            for axis in range(3):
                row = {"dataset": "Zarr, 10 GiB", "axis": axis}
                for name, expected in sums.items():
                    total = timed(server, name, row, client.sum, client.open(name), axis=axis)
                    np.testing.assert_array_equal(total, expected[axis])
                row["times_tenth"] = round(row["whole_seconds"] / row["tenth_seconds"], 1)
                print(json.dumps(row), flush=True)
            row = {"dataset": f"{FILES} NetCDF-4 files"}
            days = timed(server, "open", row, client.open, "day_*.nc", "t", concat="time")
            means = timed(server, "mean", row, client.mean, days, axis=("y", "x"))
            np.testing.assert_array_equal(means, np.arange(FILES))
            assert timed(server, "one_day", row, client.mean, days[7]) == 7
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
