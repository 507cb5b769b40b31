"""Times queries over HTTP beside gRPC, and the CLI's climatology beside xarray's.

Run it from the repository's top as `python3 -m tests.bench.queries`. The server has two threads,
and everything is on loopback and in the page cache.
"""

import http.client
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import tenfold
from tests.support.servers import BIN, ROOT, Server

YEARS = range(2011, 2021)
CLIMATOLOGY = "--concat time --sel time=2012:2019 --axis time --by time.month -o ours.nc"
XARRAY = """
import time, xarray as xr
start = time.perf_counter()
t2m = xr.open_mfdataset("era5/*.nc").t2m.sel(time=slice("2012", "2019"))
t2m.groupby("time.month").mean().compute(num_workers=2).to_netcdf("theirs.nc")
print(time.perf_counter() - start)
"""


def milliseconds(call, repeats):
    """The best time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def small_queries(get, client):
    url = "/v1/reduce/sample/monthly.nc?name=t2m&op=mean&by=time.month&sel=lat=35:70&weights=coslat"
    box = client.open("sample:monthly.nc", "t2m").sel(lat=slice(35, 70))
    for name, call in {
        "HTTP": lambda: json.loads(get(url)),
        "gRPC": lambda: client.mean(box, by="time.month", weights="coslat"),
    }.items():
        print(f"a regional climatology of the sample, {name}: {milliseconds(call, 300):.2f} ms")
    refusal = milliseconds(lambda: get(url + "x" * 9000, 414), 100)
    print(f"a URL that is too long: {refusal:.2f} ms")


def large_replies(get, client, x):
    def as_csv():
        return pd.DataFrame({"values": x.ravel()}, pd.MultiIndex.from_product(map(range, x.shape)))

    t = client.open("map.npy")
    for name, (peer, call) in {
        "json": ("json.dumps", lambda: json.dumps(x.tolist())),
        "csv": ("pandas", lambda: as_csv().to_csv(io.StringIO())),
        "npy": ("gRPC", lambda: client.compute(t)),
    }.items():
        url = f"/v1/read/~/map.npy?format={name}"
        ours = milliseconds(lambda url=url: get(url), 5)
        theirs = milliseconds(call, 5 if name == "npy" else 1)
        print(f"{name}, {len(get(url)) / 1e6:.1f} MB: {ours:.1f} ms; {peer} {theirs:.1f} ms")


def climatology(directory):
    (directory / "era5").mkdir()
    grid = {"lat": np.linspace(90, -90, 145), "lon": np.arange(0, 360, 1.25)}
    for year in YEARS:
        dates = pd.date_range(str(year), f"{year}-12-31")
        values = 280 + np.random.default_rng(year).random((len(dates), 145, 288), np.float32)
        xr.DataArray(values, {"time": dates, **grid}, name="t2m").to_netcdf(
            directory / f"era5/{year}.nc"
        )
    command = [BIN / "tenfold", "reduce", "mean", "era5/*.nc::t2m", *CLIMATOLOGY.split()]
    ours = milliseconds(lambda: subprocess.run(command, cwd=directory, check=True), 3)
    inside = []
    script = [sys.executable, "-c", XARRAY]
    theirs = milliseconds(lambda: inside.append(subprocess.check_output(script, cwd=directory)), 2)
    xr.testing.assert_allclose(
        *(xr.load_dataset(directory / f"{name}.nc") for name in ("ours", "theirs")), rtol=1e-5
    )
    after_import = 1e3 * min(map(float, inside))
    print(f"the CLI: {ours:.0f} ms; xarray {theirs:.0f} ms, {after_import:.0f} after its import")


def main():
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        directory = Path(scratch).absolute()
        x = 280 + np.random.default_rng(0).standard_normal((721, 1440), np.float32)
        np.save(directory / "map.npy", x)
        places = ("--data-root", directory, "--mount", f"sample={ROOT / 'deploy/sample'}")
        with (
            Server("--http-listen", "127.0.0.1:0", "--threads", 2, *places) as server,
            tenfold.Client(server.address) as client,
        ):
            connection = http.client.HTTPConnection(server.http_address)

            def get(url, status=200):
                connection.request("GET", url)
                reply = connection.getresponse()
                assert reply.status == status
                return reply.read()

            small_queries(get, client)
            large_replies(get, client, x)
        climatology(directory)


if __name__ == "__main__":
    main()
