"""Times the time mean of four compressed cubes, opening included, and prints a JSON line for each.

Tenfold runs embedded, beside xarray and beside the bare loop of cubes_loop.cc (the target
tenfold_bench_cubes), all on two threads and from the page cache. Speeds are in GB/s of decompressed
bytes. The first cube is also read from a loopback web server that waits 30 ms before each answer.
"""

import argparse
import contextlib
import ctypes
import http.server
import itertools
import json
import multiprocessing
import os
import tempfile
import time
import warnings
from pathlib import Path

import dask
import h5py
import numcodecs
import numpy as np
import xarray as xr

import tenfold
from tests.support.servers import ROOT

SHAPE, CHUNK = (365, 384, 768), (30, 128, 256)
SCALE, OFFSET = 0.002, 280.0
LATENCY = 0.030
ZLIB = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": CHUNK}
PACKED = {"dtype": "int16", "scale_factor": SCALE, "add_offset": OFFSET, "_FillValue": -32768}
# In the order of the loop's Encoding: the Zarr format, if any, and xarray's encoding.
CUBES = {
    "Zarr 3, zstd": (3, {"chunks": CHUNK}),
    "Zarr 2, blosc lz4": (2, {"chunks": CHUNK, "compressors": [numcodecs.Blosc("lz4")]}),
    "NetCDF-4 float32, zlib and shuffle": (None, ZLIB),
    "NetCDF-4 packed int16": (None, ZLIB | PACKED),
}

Triple = ctypes.c_int64 * 3


class Chunk(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("offset", ctypes.c_int64),
        ("length", ctypes.c_int64),
        ("origin", Triple),
    )


class Cube(ctypes.Structure):
    _fields_ = (
        ("encoding", ctypes.c_int64),
        ("shape", Triple),
        ("chunk", Triple),
        ("chunks", ctypes.POINTER(Chunk)),
        ("chunk_count", ctypes.c_int64),
    )


def temperatures():
    """A seasonal field with weather, of which 8.5% is NaN: an island, and scattered gaps."""
    rng = np.random.default_rng(0)
    day, y, x = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
    cube = rng.standard_normal(SHAPE, np.float32)
    cube += (280 + 20 * np.sin(y / 122) + 5 * np.cos(x / 61)).astype(np.float32)
    cube += (8 * np.sin(day / 58)).astype(np.float32)
    cube[:, ((y - 190) ** 2 + (x - 300) ** 2 < 87**2)[0]] = np.nan
    cube.reshape(-1)[rng.integers(0, cube.size, cube.size // 200)] = np.nan
    return xr.Dataset({"t": (("time", "y", "x"), cube)})


def chunks_of(path, zarr_format):
    if zarr_format is None:
        found = []
        with h5py.File(path) as file:
            file["t"].id.chunk_iter(found.append)
        return [Chunk(bytes(path), c.byte_offset, c.size, c.chunk_offset) for c in found]
    chunks = []
    for origin in itertools.product(*map(range, (0, 0, 0), SHAPE, CHUNK)):
        index = [str(start // size) for start, size in zip(origin, CHUNK, strict=True)]
        file = path / "t" / ("/".join(["c", *index]) if zarr_format == 3 else ".".join(index))
        chunks.append(Chunk(bytes(file), 0, file.stat().st_size, origin))
    return chunks


def bare_loop(path, name):
    library = ctypes.CDLL(ROOT / "build/bench/libtenfold_bench_cubes.so")
    zarr_format, encoding = CUBES[name]
    chunks = chunks_of(path, zarr_format)
    cube = Cube(list(CUBES).index(name), SHAPE, CHUNK, (Chunk * len(chunks))(*chunks), len(chunks))

    def run():
        mean = np.empty(SHAPE[1:])
        library.tenfold_time_mean(ctypes.byref(cube), ctypes.c_void_p(mean.ctypes.data))
        return mean * SCALE + OFFSET if "scale_factor" in encoding else mean

    return run


def with_tenfold(path):
    return np.ma.filled(tenfold.mean(tenfold.open(path, "t"), axis="time"), np.nan)


def with_xarray(path, chunks):
    options = {"engine": "zarr", "consolidated": False} if path.is_dir() else {}
    with xr.open_dataset(path, chunks=chunks, **options) as data:
        return data.t.mean("time").values


class SlowHandler(http.server.BaseHTTPRequestHandler):
    """Serves whole files of the working directory."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        time.sleep(LATENCY)
        path = Path(self.path[1:])
        found = path.is_file() and ".." not in path.parts and not path.is_absolute()
        self.send_response(200 if found else 404)
        self.send_header("Content-Length", str(path.stat().st_size if found else 0))
        self.send_header("ETag", '"1"')
        self.end_headers()
        if found and self.command == "GET":
            with path.open("rb") as file:
                self.connection.sendfile(file)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class SlowServer(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A reader hangs up on what it no longer needs."""


def serve(directory, ports):
    os.chdir(directory)
    server = SlowServer(("127.0.0.1", 0), SlowHandler)
    ports.put(server.server_port)
    server.serve_forever()


@contextlib.contextmanager
def slow_site(directory):
    spawn = multiprocessing.get_context("spawn")
    ports = spawn.Queue()
    process = spawn.Process(target=serve, args=(directory, ports))
    process.start()
    try:
        yield f"http://127.0.0.1:{ports.get(timeout=120)}"
    finally:
        process.terminate()
        process.join()


def measure(name, path, site, arguments):
    # Each has its tolerance. The loop's sums are exact, so Tenfold may differ by one rounding.
    is_packed = "scale_factor" in CUBES[name][1]
    rounding = 2.0**-50 if is_packed else 2.0**-24
    contenders = {
        "loop": (bare_loop(path, name), 0),
        "tenfold": (lambda: with_tenfold(path), rounding),
    }
    if name == next(iter(CUBES)):
        contenders["tenfold_30ms"] = lambda: with_tenfold(f"{site}/{path.name}"), rounding
    expected = contenders["loop"][0]()
    peers = {
        "xarray": (lambda: with_xarray(path, None), 1e-5),
        "xarray_dask": (lambda: with_xarray(path, {}), 1e-5),
    }
    seconds = {}
    for turn in range(arguments.rounds):
        takes_peers = turn < 2 and not arguments.no_peers
        for who, (run, tolerance) in (contenders | peers if takes_peers else contenders).items():
            tenfold.clear_cache()
            start = time.perf_counter()
            mean = run()
            seconds[who] = min(time.perf_counter() - start, seconds.get(who, np.inf))
            np.testing.assert_allclose(mean, expected, rtol=tolerance, err_msg=f"{name}, {who}")

    gigabytes = np.prod(SHAPE) * (2 if is_packed else 4) / 1e9
    row = {who: gigabytes / taken for who, taken in seconds.items()}
    row["of_loop"] = row["tenfold"] / row["loop"]
    if "xarray" in row:
        row["times_xarray"] = row["tenfold"] / max(row[who] for who in peers)
    if "tenfold_30ms" in row:
        row["of_local_at_30ms"] = row["tenfold_30ms"] / row["tenfold"]
    return {"cube": name} | {key: round(float(value), 3) for key, value in row.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-peers", action="store_true", help="leave xarray out")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the cubes between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # The island's mean is of nothing.
    tenfold.set_threads(2)
    dask.config.set(num_workers=2)
    data = None
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        directory.mkdir(exist_ok=True)
        with slow_site(directory) as site:
            for number, (name, (zarr_format, encoding)) in enumerate(CUBES.items()):
                path = directory / f"cube{number}.{'zarr' if zarr_format else 'nc'}"
                if not path.exists():
                    data = data or temperatures()
                    options = {"zarr_format": zarr_format, "consolidated": False}
                    if zarr_format:
                        data.to_zarr(path, encoding={"t": encoding}, **options)
                    else:
                        data.to_netcdf(path, encoding={"t": encoding})
                print(json.dumps(measure(name, path, site, arguments)), flush=True)


if __name__ == "__main__":
    main()
