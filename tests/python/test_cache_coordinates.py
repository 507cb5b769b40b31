"""Queries by coordinate read no coordinate twice, and see each change to one."""

import contextlib
import os
import shutil
import threading
import time

import numpy as np
import pytest
import zarr

import tenfold
from tests.support.climate import daily
from tests.support.queries import Port

QUERY = "?name=t2m&op=mean&axis=time&by=time.month&sel=lat=35:70"


def write_store(path, cube, **options):
    chunks = {"t2m": {"chunks": (10, 9, 5)}, "time": {"chunks": (20,)}}
    cube.to_dataset().to_zarr(path, consolidated=False, encoding=chunks, **options)


def monthly_means(t):
    return t.sel(lat=slice(35, 70)).mean(axis="time", by="time.month")


def climatology(client, t):
    return client.compute(monthly_means(t))[0].tolist()


def expected_of(cube):
    return cube.sel(lat=slice(70, 35)).groupby("time.month").mean().values.tolist()


def bytes_asked_for(site):
    """The objects of which more than the version was asked for since the last time."""
    requests, site.requests = site.requests, []
    reads = (r for r in requests if r.headers["Range"] != "bytes=0-0" and not r.query)
    return sorted(request.path.removeprefix("/b/") for request in reads)


@pytest.fixture(params=["embedded", "grpc", "http"])
def ask(request, serve_bucket):
    """Gives the climatology of a path in the bucket, making a client's query only once."""
    tenfold.clear_cache()
    server = None if request.param == "embedded" else serve_bucket()
    opened = {}

    def by_url(path, concat=None):
        url = f"/v1/reduce/b/{path}{QUERY}" + (f"&concat={concat}" if concat else "")
        return Port(server.http_address).json(url)["data_vars"]["mean"]["data"]

    def by_client(path, **options):
        if path not in opened:
            t = client.open(("b:" if server else "s3://b/") + path, "t2m", **options)
            opened[path] = monthly_means(t)
        return client.compute(opened[path])[0].tolist()

    with tenfold.Client(server.address if server else "embedded") as client:
        yield by_url if request.param == "http" else by_client


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_repeat_takes_two_round_trips(site, tmp_path, ask, zarr_format):
    cube = daily(periods=400)
    write_store(tmp_path / "x.zarr", cube, zarr_format=zarr_format)
    site.upload(tmp_path, "/b")
    assert ask("x.zarr") == ask("x.zarr") == expected_of(cube)
    site.requests = []
    ask("x.zarr")
    count = len(site.requests)
    assert all(name.startswith(("x.zarr/t2m/.z", "x.zarr/t2m/z")) for name in bytes_asked_for(site))

    # Nothing is answered until all but the last request have come, so none waits for another.
    together = threading.Barrier(count - 1, timeout=20)

    def answer(request):
        if "t2m/" not in request.query.get("prefix", ""):
            with contextlib.suppress(threading.BrokenBarrierError):
                together.wait()
        return site.serve(request)

    site.answer = answer
    assert ask("x.zarr") == expected_of(cube)
    assert len(site.requests) == count
    assert not together.broken


def test_a_repeat_over_joined_files_asks_only_for_versions(site, tmp_path, ask):
    cube = daily()
    for year, part in cube.groupby("time.year"):
        part.to_netcdf(tmp_path / f"{year}.nc")
    site.upload(tmp_path, "/b")
    assert ask("*.nc", concat="time") == expected_of(cube)
    site.requests = []
    assert ask("*.nc", concat="time") == expected_of(cube)
    assert not bytes_asked_for(site)


@pytest.mark.parametrize("name", ["x.zarr", "x.nc"])
def test_a_repeat_on_an_immutable_mount_asks_for_nothing(site, tmp_path, serve_bucket, name):
    cube = daily(periods=400).drop_vars("lon")
    write_store(tmp_path / "x.zarr", cube)
    cube.to_netcdf(tmp_path / "x.nc")
    site.upload(tmp_path, "/b")
    port = Port(serve_bucket().http_address)
    first = port.json(f"/v1/reduce/fixed/{name}{QUERY}")
    assert first["data_vars"]["mean"]["data"] == expected_of(cube)
    port.json(f"/v1/reduce/fixed/{name}{QUERY}")
    site.requests = []
    assert port.json(f"/v1/reduce/fixed/{name}{QUERY}") == first
    assert not site.requests


def test_after_an_append_only_the_new_dates_and_values_are_read(site, tmp_path, serve_bucket):
    cube = daily(periods=406)
    write_store(tmp_path / "x.zarr", cube[:405])
    site.upload(tmp_path, "/b")
    server = serve_bucket()
    with tenfold.Client(server.address) as client:
        earlier = client.open("b:x.zarr", "t2m")
        climatology(client, earlier)
        cube[405:].to_dataset().to_zarr(tmp_path / "x.zarr", append_dim="time", consolidated=False)
        site.upload(tmp_path, "/b")
        site.requests = []
        assert climatology(client, client.open("b:x.zarr", "t2m")) == expected_of(cube)
        chunks = [name for name in bytes_asked_for(site) if "/c/" in name]
        assert chunks == ["x.zarr/t2m/c/40/0/0", "x.zarr/time/c/20"]
        assert climatology(client, earlier) == expected_of(cube[:405])


@pytest.mark.parametrize("chunks", [None, (100, 36, 40)])
def test_after_a_file_is_added_the_others_are_not_read(site, tmp_path, serve_bucket, chunks):
    """Their decoded chunks do not fit the cache, so this is the work of the runs."""
    days = daily(start="2000-01-01", periods=2192)
    cube = days.isel(lat=np.repeat(range(9), 4), lon=np.tile(range(5), 8)).astype("f4")
    cube = cube.assign_coords(lat=np.arange(80.0, 8, -2), lon=np.arange(40.0))
    port = Port(serve_bucket("--cache-size", "8MiB").http_address)
    for years in (range(2000, 2005), [2005]):
        for year in years:
            encoding = {"t2m": {"chunksizes": chunks}}
            cube.sel(time=str(year)).to_netcdf(tmp_path / f"{year}.nc", encoding=encoding)
        site.upload(tmp_path, "/b")
        reply = port.json("/v1/reduce/b/*.nc?concat=time&name=t2m&op=max&by=time.month")
        expected = cube.sel(time=slice(None, str(year))).groupby("time.month").max(...)
        assert reply["data_vars"]["max"]["data"] == expected.values.tolist()
        read = set(bytes_asked_for(site))
    # The last file's last chunk was not full.
    assert "2005.nc" in read <= {"2004.nc", "2005.nc"}


def test_callers_share_no_coordinate(site, tmp_path, serve_bucket):
    write_store(tmp_path / "b/x.zarr", daily(periods=400))
    site.upload(tmp_path / "b", "/b")
    (tmp_path / "tokens").write_text("a name=ana\nb name=bo\nc name=cy mounts=b\n")
    port = Port(serve_bucket("--token-file", tmp_path / "tokens").http_address)
    url = "/v1/reduce/fixed"
    reads = []
    for token in "ab":
        port.json(f"{url}/x.zarr{QUERY}", Authorization=f"Bearer {token}")
        reads.append([name for name in bytes_asked_for(site) if "/c/" in name])
    assert reads[0] == reads[1]
    assert "x.zarr/time/c/0" in reads[1]
    assert port.ask(f"{url}/x.zarr{QUERY}", Authorization="Bearer c").status == 403


def test_whatever_happens_to_coordinates_every_reply_is_that_of_a_server_with_no_cache(
    site, serve_bucket, tmp_path
):
    random = np.random.default_rng(int(os.environ.get("TENFOLD_TEST_SEED", 0)))
    root, whole = tmp_path / "root", daily(periods=2000)
    store = root / "x.zarr"
    write_store(store, whole[:330])
    group = zarr.open_group(store)
    shutil.copytree(store / "lon", tmp_path / "lon")

    def append():
        days = random.choice([1, 25])
        group["t2m"].append(random.integers(200, 300, (days, 9, 5)))
        group["time"].append(group["time"][-1] + 1 + np.arange(days))

    def move_dates():
        group["time"][:] += random.integers(1, 40)

    def change_epoch():
        group["time"].attrs["units"] = f"days since 1990-{random.integers(1, 13):02}-01"

    def move_grid():
        group["lat"][:] = np.arange(80.0, -1, -10) + random.integers(9)

    def rewrite():
        group["t2m"][random.integers(300)] = random.integers(200, 300)

    def rescale():
        group["t2m"].attrs["scale_factor"] = int(random.integers(1, 4))

    def drop_or_restore_longitude():
        lon = store / "lon"
        shutil.rmtree(lon) if lon.exists() else shutil.copytree(tmp_path / "lon", lon)

    events = [append, move_dates, change_epoch, move_grid, rewrite, rescale]
    events += [drop_or_restore_longitude]
    queries = [
        QUERY,
        "?name=t2m&op=mean,std&axis=lat,lon&weights=coslat",
        "?name=t2m&op=max&by=time.season&sel=lat=~41&sel=lon=0,20",
        "?name=t2m&op=p90&axis=time&by=time.yearly",
    ]
    cached = serve_bucket("--data-root", root)
    plain = Port(serve_bucket("--data-root", root, "--cache-size", 0).http_address)
    for _ in range(int(os.environ.get("TENFOLD_TEST_SCALE", 1))):
        for event in random.permutation(events * 2):
            event()
            site.upload(root, "/b")
            time.sleep(random.choice([0, 0.02]))  # Some queries come within the clock's tick.
            for mount in "b~":
                url = f"/v1/reduce/{mount}/x.zarr{random.choice(queries)}"
                expected = plain.ask(url)
                for _ in range(2):
                    answer = Port(cached.http_address).ask(url)
                    assert (answer.status, answer.body) == (expected.status, expected.body), event
    for kind in ("metadata", "result"):
        assert cached.metric(f'tenfold_cache_lookups_total{{kind="{kind}",outcome="hit"}}') > 10
