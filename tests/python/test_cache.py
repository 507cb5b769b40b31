"""What the cache saves, and its limits."""

import concurrent.futures
import os
import threading

import numpy as np
import pytest
import zarr

import tenfold
from tests.support.cache import (
    MAP,
    Cube,
    bits,
    chunks_read,
    climatology,
    field,
    in_a_graph,
    lookups,
    months,
    series,
    vouches_for_chunks,
    wettest_week,
)
from tests.support.memory import peak_bytes
from tests.support.servers import Server, eventually


@pytest.fixture
def cube(site, tmp_path):
    tenfold.clear_cache()
    return Cube(site, tmp_path / "x.zarr", 725, chunks=(10, *MAP))


@pytest.mark.parametrize("query", [climatology, series, in_a_graph, wettest_week])
def test_a_repeat_asks_for_the_metadata_and_one_listing(site, cube, query):
    t = tenfold.open("s3://b/x.zarr")
    first = query(tenfold, t)
    assert len(chunks_read(site)) == 73
    expected = bits(first)
    first[...] = 0  # A result is its caller's own.
    assert bits(query(tenfold, t)) == expected
    assert ["list-type" in request.query for request in site.requests] == [False, True]
    tenfold.clear_cache()
    query(tenfold, t)
    assert len(chunks_read(site)) == 73


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_repeat_on_an_immutable_mount_asks_for_nothing(site, tmp_path, serve_bucket, zarr_format):
    cube = Cube(site, tmp_path / "x.zarr", 100, chunks=(10, *MAP), zarr_format=zarr_format)
    np.save(tmp_path / "y.npy", cube.array[:])
    site.put("/b/y.npy", (tmp_path / "y.npy").read_bytes())
    server = serve_bucket()
    with tenfold.Client(server.address) as client:
        tensors = [client.open("fixed:x.zarr"), client.open("fixed:y.npy")]
        first = [bits(climatology(client, t)) for t in tensors]
        site.requests = []
        assert [bits(climatology(client, t)) for t in tensors] == first
        # Opening did not wait for metadata that an array lacks, so those requests may come late.
        lacked = (".zgroup",) if zarr_format == 2 else (".zgroup", ".zarray", ".zattrs")
        assert not [one for one in site.requests if not one.path.endswith(lacked)]
        assert lookups(server, "result", "hit") == 2

        with pytest.raises(tenfold.NotFoundError):
            client.open("fixed:later.zarr")
        site.upload(cube.directory, "/b/later.zarr")
        assert bits(climatology(client, client.open("fixed:later.zarr"))) == first[0]


@pytest.mark.parametrize("query", [climatology, series, in_a_graph])
def test_after_an_append_only_the_end_is_read(site, cube, serve_bucket, query):
    """The cache is too small for the decoded chunks, so this is the work of the runs."""
    server = serve_bucket("--cache-size", "600KiB")
    with tenfold.Client(server.address) as client:
        earlier = client.open("b:x.zarr")
        before = query(client, earlier)
        for days, chunks in [(1, [72]), (20, [72, 73, 74])]:
            cube.append(days)
            chunks_read(site)
            result = query(client, client.open("b:x.zarr"))
            assert sorted(chunks_read(site)) == [f"/b/x.zarr/c/{chunk}/0/0" for chunk in chunks]
            assert bits(result) == bits(query(tenfold, tenfold.lazy(cube.array[:])))
        assert bits(query(client, earlier)) == bits(before)


@pytest.mark.parametrize("axis", [0, (1, 2)])
def test_after_a_rewrite_only_its_run_is_read(site, tmp_path, serve_bucket, axis):
    """A run has 32 MiB, so these are three and a last chunk. Most chunks are absent."""
    shape, chunks = (5000, 64, 64), (128, 64, 64)
    array = zarr.create_array(tmp_path / "x.zarr", shape=shape, chunks=chunks, dtype="f4")
    options = {"op": ["mean", "max_with_index"], "axis": axis}
    for day in (3, 2500, 4999):
        array[day] = np.random.default_rng(day).random(shape[1:])
    cached, plain = serve_bucket("--cache-size", "64MiB"), serve_bucket("--cache-size", 0)
    with tenfold.Client(cached.address) as client, tenfold.Client(plain.address) as fresh:
        for value, reads in [(0, range(40)), (7, [*range(17, 34), 39])]:
            array[2600] = value
            site.upload(tmp_path, "/b")
            result = client.reduce(client.open("b:x.zarr"), **options)
            assert {int(path.split("/")[4]) for path in chunks_read(site)} == set(reads)
            assert bits(result) == bits(fresh.reduce(fresh.open("b:x.zarr"), **options))
            chunks_read(site)


def test_what_a_plan_needs_to_know_is_not_read_again(site, cube, serve_bucket, tmp_path):
    """That is a histogram's range, and labels in a file. The cube's chunks do not fit."""
    zarr.create_array(tmp_path / "months.zarr", data=months(725))
    site.upload(tmp_path, "/b")
    with tenfold.Client(serve_bucket("--cache-size", "600KiB").address) as client:
        t, labels = client.open("b:x.zarr"), client.open("b:months.zarr")
        for reads in (True, False):
            client.histogram(t, bins=5), client.max(t, axis=0, by=labels)
            assert bool(chunks_read(site)) == reads


def test_another_query_finds_the_decoded_chunks(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    tenfold.max(t[:, 1:3])
    cube.array[15] = 100
    cube.publish()
    chunks_read(site)
    assert bits(tenfold.median(t[:, 4:], axis=0)) == bits(tenfold.median(cube.array[:, 4:], axis=0))
    assert chunks_read(site) == ["/b/x.zarr/c/1/0/0"]


def test_a_scan_that_is_larger_than_the_cache_leaves_it_alone(site, cube, serve_bucket):
    server = serve_bucket("--cache-size", "400KiB")
    with tenfold.Client(server.address) as client:
        t = client.open("b:x.zarr")
        client.max(t[:50])
        held = server.metric('tenfold_cache_bytes{kind="chunk"}')
        client.prod(t)
        assert server.metric('tenfold_cache_bytes{kind="chunk"}') == held > 0
        chunks_read(site)
        client.min(t[:50])
        assert not chunks_read(site)


def hold_chunks(site):
    """No chunk is sent until the first event is set. The second says that one was asked for."""
    release, asked = threading.Event(), threading.Event()

    def answer(request):
        if "/c/" in request.path:
            asked.set()
            assert release.wait(60)
        return site.serve(request)

    site.answer = answer
    return release, asked


def test_identical_queries_at_once_fetch_one_copy(site, cube, serve_bucket):
    server = serve_bucket("--threads", 2, "--memory-limit", "1GiB")
    with (
        tenfold.Client(server.address) as client,
        concurrent.futures.ThreadPoolExecutor(20) as pool,
    ):
        t = client.open("b:x.zarr")
        release, _ = hold_chunks(site)
        calls = [pool.submit(climatology, client, t) for _ in range(20)]
        have_come = eventually(lambda: server.metric("tenfold_calls_in_flight") >= 20)
        release.set()
        assert have_come
        expected = bits(climatology(tenfold, cube.array[:]))
        assert all(bits(call.result()) == expected for call in calls)
    assert len(chunks_read(site)) == 73
    assert lookups(server, "result", "miss") == 1


def test_a_cancelled_leader_fails_nobody_else(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    release, asked = hold_chunks(site)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        leader = pool.submit(tenfold.sum, t, skip_nan=True, timeout=1)
        assert asked.wait(60)
        followers = [pool.submit(tenfold.sum, t, skip_nan=True) for _ in range(2)]
        hasty = pool.submit(tenfold.sum, t, skip_nan=True, timeout=0.1)
        for call in (hasty, leader):
            with pytest.raises(tenfold.DeadlineError):
                call.result()
        release.set()
        assert {call.result() for call in followers} == {tenfold.sum(cube.array[:], skip_nan=True)}


def test_local_files_are_not_read_twice(tmp_path, start_server):
    if not vouches_for_chunks(tmp_path):
        pytest.skip("times do not show every write on this file system")
    np.save(tmp_path / "x.npy", field(2000))
    zarr.create_array(tmp_path / "x.zarr", data=field(2000), chunks=(200, *MAP))
    server = start_server("--data-root", tmp_path)
    with tenfold.Client(server.address) as client:
        for name in ("x.npy", "x.zarr"):
            t = client.open(name)
            with tenfold.record_calls() as calls:
                assert bits(climatology(client, t)) == bits(climatology(client, t))
            assert calls[-1].storage_bytes < calls[-2].storage_bytes / 100
    assert lookups(server, "result", "hit") == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_cache_of_its_own(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    release, asked = hold_chunks(site)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        leader = pool.submit(tenfold.count, t, skip_nan=True)
        assert asked.wait(60)
        child = os.fork()
        if child == 0:
            try:
                os._exit(int(tenfold.count(t, skip_nan=True, timeout=60) != 725 * 127))
            finally:
                os._exit(2)
        release.set()
        assert leader.result() == 725 * 127
    assert os.waitpid(child, 0)[1] == 0


def test_the_directory_outlives_a_restart_and_may_be_damaged(site, cube, serve_bucket, tmp_path):
    directory = tmp_path / "cache"
    directory.mkdir()
    (directory / "notes.txt").write_text("not the cache's")

    def reads_after_a_restart(query, *flags):
        server = serve_bucket("--cache-dir", directory, *flags)
        with tenfold.Client(server.address) as client:
            t = client.open("b:x.zarr")
            assert bits(query(client, t)) == bits(query(tenfold, cube.array[:]))
        damaged = server.metric('tenfold_cache_disk_errors_total{cause="damaged"}')
        server.stop()
        return len(chunks_read(site)), damaged

    assert reads_after_a_restart(climatology) == (73, 0)
    assert reads_after_a_restart(climatology) == (0, 0)
    assert reads_after_a_restart(series) == (0, 0)
    files = list(directory.glob("*.tfc1"))
    assert {file.stat().st_mode & 0o077 for file in files} == {0}
    for number, file in enumerate(files):
        data = bytearray(file.read_bytes())
        data[number * 7919 % len(data)] ^= 1
        file.write_bytes(data if number % 2 else data[:-9])
    assert reads_after_a_restart(climatology) == (73, 75)
    reads_after_a_restart(series, "--cache-dir-size", "100KiB")
    assert 0 < sum(file.stat().st_size for file in directory.glob("*.tfc1")) <= 100 << 10
    assert (directory / "notes.txt").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--cache-dir", "/dev/null/x"], "--cache-dir"), (["--cache-size", "9TiB"], "--cache-size")],
)
def test_a_cache_that_cannot_work_stops_the_start(flags, cause):
    with pytest.raises(RuntimeError, match=cause):
        Server(*flags)


@pytest.mark.usefixtures("without_cache")
def test_the_embedded_cache_can_be_turned_off(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    tenfold.sum(t), tenfold.sum(t)
    assert len(chunks_read(site)) == 2 * 73
    with pytest.raises(ValueError, match="size is -1"):
        tenfold.set_cache_size(-1)


def test_a_full_cache_gives_way_to_calls(site, serve_bucket, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=np.ones((160, 1 << 17)), chunks=(1, 1 << 17))
    site.upload(tmp_path / "x.zarr", "/b/x.zarr")
    server = serve_bucket("--memory-limit", "128MiB", "--cache-size", "128MiB", "--threads", 2)
    large = np.ones(6 << 20, np.float32)

    def cached():
        return server.metric('tenfold_cache_bytes{kind="chunk"}')

    with tenfold.Client(server.address) as client, concurrent.futures.ThreadPoolExecutor(8) as pool:
        t = client.open("b:x.zarr")
        for first in range(0, 160, 10):
            client.sum(t[first : first + 10])
        full = cached()
        assert full > 16 << 20
        assert server.metric('tenfold_cache_evictions_total{kind="chunk"}') > 0
        assert set(pool.map(lambda _: client.sum(large), range(16))) == {large.size}
        with client.put(large):
            used = server.metric("tenfold_memory_used_bytes")
            assert cached() <= min(full, (128 << 20) - used)
    assert peak_bytes(server.process.pid) < (128 + 64) << 20
