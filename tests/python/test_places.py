"""The same files read from a directory, a real S3 server and a web server, embedded and served."""

import functools
import http.server
import itertools
import json
import os
import threading

import h5py
import numpy as np
import pytest
import safetensors.numpy
import xarray as xr
import zarr

import tenfold
from tests.support.garage import BUCKET, Garage
from tests.support.servers import Server, eventually

CUBE = np.random.default_rng(1).integers(-999, 999, (70, 90, 110)).astype(np.float64)
ODD_NAME = "a b+c=d&é%20.npy"


def write_files(root):
    np.save(root / "cube.npy", CUBE)
    np.save(root / "turned.npy", np.asfortranarray(CUBE.astype(">f8")))
    np.save(root / ODD_NAME, CUBE[0])
    np.savez(root / "stored.npz", other=CUBE[0], cube=CUBE)
    np.savez_compressed(root / "deflated.npz", cube=np.asfortranarray(CUBE))
    (root / "cube.bin").write_bytes(b"abc" + CUBE.tobytes())
    dataset = xr.Dataset({"cube": (("time", "y", "x"), CUBE)}, {"time": np.arange(70.0)})
    for version in (2, 3):
        chunks = {"cube": {"chunks": (30, 40, 50)}}
        dataset.to_zarr(
            root / f"v{version}", zarr_format=version, encoding=chunks, consolidated=False
        )
    dataset.to_netcdf(
        root / "cube.nc", encoding={"cube": {"zlib": True, "chunksizes": (9, 50, 50)}}
    )
    dataset.to_netcdf(root / "classic.nc", format="NETCDF3_CLASSIC")
    with h5py.File(root / "cube.h5", "w", userblock_size=1024) as file:
        file["cube"] = CUBE
    (root / "model").mkdir()
    safetensors.numpy.save_file({"bias": CUBE[0, 0]}, root / "model/1.safetensors")
    safetensors.numpy.save_file({"cube": CUBE}, root / "model/2.safetensors")
    index = {"weight_map": {"bias": "1.safetensors", "cube": "2.safetensors"}}
    (root / "model/model.safetensors.index.json").write_text(json.dumps(index))
    (root / "days").mkdir()
    for day in range(1003):  # More than one page of a listing.
        np.save(root / f"days/{day}.npy", [day])
    (root / ".env").write_text("secret")


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    """It ignores Range, gives no ETag, and answers for a directory with a page."""

    def log_message(self, *_):
        pass


class QuietServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A reader hangs up once it has its range."""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    write_files(directory)
    return directory


@pytest.fixture(scope="module")
def garage(root, tmp_path_factory):
    with (
        Garage(tmp_path_factory.mktemp("garage")) as started,
        pytest.MonkeyPatch.context() as patch,
    ):
        started.upload(root, "top dir")
        for name, value in started.environment.items():
            patch.setenv(name, value)
        yield started


@pytest.fixture(scope="module")
def locations(root, garage):
    handler = functools.partial(QuietHandler, directory=root.parent)
    with QuietServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield {
            "disk": str(root),
            "s3": f"s3://{BUCKET}/top dir",
            "web": f"http://127.0.0.1:{web.server_port}/{root.name}",
        }
        web.shutdown()


@pytest.fixture(scope="module")
def mounted(locations):
    flags = [word for item in locations.items() for word in ("--mount", "=".join(item))]
    with Server(*flags) as server, tenfold.Client(server.address, timeout=120) as client:
        yield client


@pytest.mark.parametrize("place", ["disk", "s3", "web"])
@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("cube.npy", None),
        ("turned.npy", None),
        ("stored.npz", "cube"),
        ("deflated.npz", None),
        ("model", "cube"),
        ("model/model.safetensors.index.json", "cube"),
        ("v2", "cube"),
        ("v3/", "cube"),
        ("v3/cube", None),
        ("cube.nc", None),
        ("classic.nc", "cube"),
        ("cube.h5", None),
    ],
)
def test_every_format_reads_in_every_place(mounted, locations, place, path, name):
    t = mounted.open(f"{place}:{path}", name)
    np.testing.assert_array_equal(mounted.sum(t, axis=0), CUBE.sum(axis=0))
    np.testing.assert_array_equal(t[60:3:-7, 5, 100:].read(), CUBE[60:3:-7, 5, 100:])
    direct = tenfold.open(f"{locations[place]}/{path}", name)
    np.testing.assert_array_equal(tenfold.max(direct, axis=2), CUBE.max(axis=2))


@pytest.mark.parametrize("place", ["disk", "s3", "web"])
def test_raw_bytes_odd_names_and_listings(mounted, place):
    raw = mounted.open(f"{place}:cube.bin", dtype="<f8", shape=CUBE.shape, offset=3)
    assert mounted.sum(raw) == CUBE.sum()
    assert mounted.sum(mounted.open(f"{place}:./{ODD_NAME}")) == CUBE[0].sum()
    sums = {name: mounted.sum(t) for name, t in mounted.open_all(f"{place}:model").items()}
    assert sums == {"bias": CUBE[0, 0].sum(), "cube": CUBE.sum()}
    with pytest.raises(tenfold.NotFoundError):
        mounted.open(f"{place}:absent.npy")


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_thousand_files_join_in_numeric_order(mounted, place):
    t = mounted.open(f"{place}:d*s/*.npy", concat=0)
    np.testing.assert_array_equal(t.read(), np.arange(1003))


def test_a_web_server_takes_lists_and_not_patterns(mounted):
    assert list(mounted.open(["web:days/9.npy", "web:days/10.npy"], concat=0).read()) == [9, 10]
    with pytest.raises(tenfold.Error, match="cannot be listed"):
        mounted.open("web:days/*.npy", concat=0)


@pytest.mark.parametrize("place", ["disk", "s3", "web"])
@pytest.mark.parametrize("path", [".env", "v2/.zgroup", "../x", "days/../../x", "/x", "*/../../x"])
def test_no_path_leaves_its_mount_or_reaches_a_hidden_file(mounted, place, path):
    with pytest.raises(tenfold.AccessError):
        mounted.open(f"{place}:{path}", dtype="u1", shape=1, concat=0)


def test_a_real_bucket_passes_its_check_unless_the_secret_is_wrong(
    locations, start_server, monkeypatch
):
    mount, series = ("--mount", f"s3={locations['s3']}"), 'tenfold_mount_up{mount="s3"}'
    server = start_server(*mount)
    assert eventually(lambda: server.metric(series) == 1)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused = start_server(*mount)
    assert eventually(lambda: refused.events("mount_failed"))
    assert refused.metric(series) == 0


def test_a_caller_cannot_choose_a_url(mounted, locations):
    for place in ("s3", "web"):
        with pytest.raises(tenfold.AccessError, match="--mount"):
            mounted.open(f"{locations[place]}/cube.npy")
    with pytest.raises(tenfold.InvalidArgumentError, match="disk, s3, web"):
        mounted.open("other:cube.npy")


def test_a_wrong_key_and_a_missing_bucket_are_not_absent_files(locations, monkeypatch):
    with pytest.raises(tenfold.InvalidArgumentError, match="NoSuchBucket"):
        tenfold.open("s3://missing/v2")
    tenfold.open(f"{locations['s3']}/cube.nc")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(tenfold.AccessError, match="403"):
        tenfold.open(f"{locations['s3']}/cube.nc")


def test_a_replaced_object_is_never_served_from_the_cache(mounted, garage, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(50_000))
    garage.upload(tmp_path, "top dir")
    old = mounted.open("s3:x.npy")
    np.save(tmp_path / "x.npy", np.append(np.ones(49_999), 2))
    garage.upload(tmp_path, "top dir")
    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        mounted.sum(old)
    assert mounted.sum(mounted.open("s3:x.npy")) == 50_001


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_a_bucket(locations):
    t = tenfold.open(f"{locations['s3']}/cube.npy")
    assert tenfold.sum(t) == CUBE.sum()
    child = os.fork()
    if child == 0:
        code = 1
        try:
            code = int(tenfold.sum(t) != CUBE.sum())
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("shards", [None, (2, 10)])
@pytest.mark.parametrize(("op", "new"), [("mean", 2), ("mean", 0), ("median", 2)])
def test_a_store_that_is_rewritten_during_a_call(tmp_path, op, new, shards):
    stored = zarr.create_array(tmp_path, shape=(80, 10), chunks=(1, 10), shards=shards, dtype="f4")
    stored[:] = 1
    for path in tmp_path.rglob("*"):
        os.utime(path, (1e9, 1e9))
    requests, one_at_a_time = itertools.count(), threading.Lock()

    class Rewriter(QuietHandler):
        def do_GET(self):
            with one_at_a_time:
                if "/c/" in self.path and next(requests) == 20:
                    stored[:] = new  # Zeros delete the chunks.
                super().do_GET()

    with QuietServer(("127.0.0.1", 0), functools.partial(Rewriter, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        try:
            array = tenfold.open(f"http://127.0.0.1:{web.server_port}/")
            with pytest.raises(tenfold.Error, match="changed while it was read"):
                tenfold.reduce(array, op)
            assert tenfold.reduce(array, op) == new
        finally:
            web.shutdown()
