"""Which requests a call makes of a web server or a bucket, and how many at once."""

import concurrent.futures
import threading

import numpy as np
import pytest

import tenfold
from tests.python.test_http import VALUES, npy, put_zarr
from tests.support.web import Reply


def paths_asked_by(site, call):
    """The fewest of nine runs, since up to eight requests of the first opening may come late."""
    runs = []
    for _ in range(9):
        tenfold.clear_cache()
        seen = len(site.requests)
        call()
        runs.append(sorted(request.path for request in site.requests[seen:]))
    return min(runs, key=len)


@pytest.fixture
def bucket_client(site, start_server):
    """A client of a two-thread server that has the site's bucket as the mount "b"."""
    server = start_server("--mount", "b=s3://b", "--threads", 2)
    with tenfold.Client(server.address, timeout=120) as client:
        yield client


@pytest.mark.parametrize("store", ["x.zarr", "x"])
@pytest.mark.parametrize(
    ("version", "asked"),
    [(3, ["c/2/0", "zarr.json"]), (2, [".zarray", ".zattrs", "2.0", "zarr.json"])],
)
def test_a_query_asks_only_for_its_metadata_and_its_chunk(
    site, bucket_client, tmp_path, store, version, asked
):
    put_zarr(site, tmp_path, f"/b/{store}", VALUES[:4], chunks=(1, 1000), zarr_format=version)
    t = bucket_client.open(f"b:{store}", "v")
    assert bucket_client.sum(t[2]) == VALUES[2].sum()
    paths = paths_asked_by(site, lambda: bucket_client.sum(t[2]))
    assert paths == [f"/b/{store}/v/{name}" for name in asked]


def test_what_a_path_was_never_makes_an_answer_stale(site, bucket_client, tmp_path):
    def total(name="v"):
        return bucket_client.sum(bucket_client.open("b:x", name))

    for value, version in enumerate([3, 2, 3, 2], 1):
        put_zarr(site, tmp_path, "/b/x", np.full(value, value), zarr_format=version)
        assert total() == total() == value * value
    older = site.objects
    put_zarr(site, tmp_path, "/b/x", np.full(5, 5), zarr_format=3)
    site.objects.update(older)  # With both, version 3 counts.
    assert total() == 25
    site.objects = {}
    with pytest.raises(tenfold.NotFoundError):
        total()
    site.put("/b/x", npy([7]))
    assert total(None) == 7


def test_a_quiet_bucket_is_asked_once_for_each_chunk(site, tmp_path):
    put_zarr(site, tmp_path, "/b/chunks.zarr", VALUES, chunks=(100, 1000), compressors=None)
    t = tenfold.open("s3://b/chunks.zarr", "v")
    assert tenfold.sum(t) == VALUES.sum()
    assert len(paths_asked_by(site, lambda: tenfold.sum(t))) == 1 + 15


def test_many_calls_have_their_requests_in_flight_at_once(site):
    calls = 48
    site.put("/x.npy", npy([1, 2]))
    together = threading.Barrier(calls, timeout=15)

    def answer(request):
        try:
            together.wait()
        except threading.BrokenBarrierError:
            return Reply(400)
        return site.serve(request)

    site.answer = answer
    with concurrent.futures.ThreadPoolExecutor(calls) as pool:
        shapes = pool.map(lambda _: tenfold.open(f"{site.url}/x.npy").shape, range(calls))
        assert set(shapes) == {(2,)}


def test_stalled_calls_leave_connections_for_another(site):
    site.put("/quick.npy", npy([1, 2]))
    arrivals, released = threading.Semaphore(0), threading.Event()

    def answer(request):
        if "stalled" in request.path:
            arrivals.release()
            released.wait(60)
        return site.serve(request)

    site.answer = answer
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        try:
            for call in range(16):  # Each asks for eight objects.
                pool.submit(tenfold.open, f"{site.url}/stalled{call}.zarr", "v")
            assert all(arrivals.acquire(timeout=30) for _ in range(32))
            assert tenfold.open(f"{site.url}/quick.npy", timeout=15).shape == (2,)
        finally:
            released.set()
