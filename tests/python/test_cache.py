"""What the cache saves, and that it never changes an answer."""

import concurrent.futures
import mmap
import os
import shutil
import subprocess
import threading
import time

import numpy as np
import pytest
import zarr

import tenfold
from tests.support.memory import peak_bytes
from tests.support.servers import Server, clean_environment, eventually
from tests.support.web import LONG_AGO, s3_error

MAP = (8, 16)


def field(days, seed=0):
    values = np.random.default_rng(seed).standard_normal((days, *MAP), np.float32)
    values[:, 0, 0] = np.nan
    return values


def months(days):
    return (np.arange(days) % 360 // 30)[:, None, None]


def climatology(client, t):
    return client.mean(t, axis=0, by=months(len(t)), groups=12, skip_nan=True)


def series(client, t):
    return client.std(t, axis=(1, 2), skip_nan=True)


def in_a_graph(client, t):
    lazy = t.mean(axis=0, skip_nan=True) - t.max(axis=0, skip_nan=True)
    return client.compute(lazy)[0]


def wettest_week(client, t):
    return client.compute(t.rolling(7, axis=0).sum().max(axis=0, skip_nan=True))[0]


def bits(result):
    if isinstance(result, dict):
        return [bits(each) for each in result.values()]
    if isinstance(result, tuple | list):
        return [bits(each) for each in result]
    data = np.asarray(np.ma.getdata(result))
    return data.dtype, data.shape, data.tobytes(), np.ma.getmaskarray(result).tobytes()


def chunks_read(site):
    """The chunks whose bytes were sent since this was last asked."""
    requests, site.requests = site.requests, []
    return [r.path for r in requests if "/c/" in r.path and r.headers["Range"] != "bytes=0-0"]


class Cube:
    """An array in a directory, and its copy in the bucket."""

    def __init__(self, site, directory, days, **options):
        self.site, self.directory = site, directory
        self.array = zarr.create_array(directory, data=field(days), **options)
        self.publish()

    def publish(self):
        self.site.upload(self.directory, f"/b/{self.directory.name}")

    def append(self, days):
        self.array.append(field(days, seed=self.array.shape[0]))
        self.publish()


@pytest.fixture
def cube(site, tmp_path):
    tenfold.clear_cache()
    return Cube(site, tmp_path / "x.zarr", 725, chunks=(10, *MAP))


@pytest.fixture
def serve(site, start_server):
    """Starts a server that has the bucket as `b` and, immutable, as `fixed`."""

    def start(*flags):
        mounts = ("--mount", "b=s3://b", "--mount", "fixed=s3://b#immutable")
        quiet = ("--mount-check-interval", "1h")
        server = start_server(*mounts, *quiet, *flags, environment=clean_environment())
        assert eventually(lambda: server.metric('tenfold_mount_up{mount="fixed"}') == 1)
        return server

    return start


def lookups(server, kind, outcome):
    return server.metric(f'tenfold_cache_lookups_total{{kind="{kind}",outcome="{outcome}"}}')


def vouches_for_chunks(directory):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", directory], text=True)
    return kind.strip() in ("ext2/ext3", "xfs", "btrfs")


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
def test_a_repeat_on_an_immutable_mount_asks_for_nothing(site, tmp_path, serve, zarr_format):
    cube = Cube(site, tmp_path / "x.zarr", 100, chunks=(10, *MAP), zarr_format=zarr_format)
    np.save(tmp_path / "y.npy", cube.array[:])
    site.put("/b/y.npy", (tmp_path / "y.npy").read_bytes())
    server = serve()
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
def test_after_an_append_only_the_end_is_read(site, cube, serve, query):
    """The cache is too small for the decoded chunks, so this is the work of the runs."""
    server = serve("--cache-size", "600KiB")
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
def test_after_a_rewrite_only_its_run_is_read(site, tmp_path, serve, axis):
    """A run has 32 MiB, so these are three and a last chunk. Most chunks are absent."""
    shape, chunks = (5000, 64, 64), (128, 64, 64)
    array = zarr.create_array(tmp_path / "x.zarr", shape=shape, chunks=chunks, dtype="f4")
    options = {"op": ["mean", "max_with_index"], "axis": axis}
    for day in (3, 2500, 4999):
        array[day] = np.random.default_rng(day).random(shape[1:])
    cached, plain = serve("--cache-size", "64MiB"), serve("--cache-size", 0)
    with tenfold.Client(cached.address) as client, tenfold.Client(plain.address) as fresh:
        for value, reads in [(0, range(40)), (7, [*range(17, 34), 39])]:
            array[2600] = value
            site.upload(tmp_path, "/b")
            result = client.reduce(client.open("b:x.zarr"), **options)
            assert {int(path.split("/")[4]) for path in chunks_read(site)} == set(reads)
            assert bits(result) == bits(fresh.reduce(fresh.open("b:x.zarr"), **options))
            chunks_read(site)


def test_what_a_plan_needs_to_know_is_not_read_again(site, cube, serve, tmp_path):
    """That is a histogram's range, and labels in a file. The cube's chunks do not fit."""
    zarr.create_array(tmp_path / "months.zarr", data=months(725))
    site.upload(tmp_path, "/b")
    with tenfold.Client(serve("--cache-size", "600KiB").address) as client:
        t, labels = client.open("b:x.zarr"), client.open("b:months.zarr")
        for reads in (True, False):
            client.histogram(t, bins=5), client.max(t, axis=0, by=labels)
            assert bool(chunks_read(site)) == reads


def test_a_chunk_is_not_taken_for_one_of_another_dtype(site, tmp_path):
    values = np.full(8, -1, "i1")
    zarr.create_array(tmp_path / "x", data=values, attributes={"_Unsigned": "true"})
    site.upload(tmp_path, "/b")
    for decode, largest in [(True, 255), (False, -1), (True, 255)]:
        t = tenfold.open("s3://b/x", decode=decode)
        assert tenfold.max(t) == t.compute().max() == largest


def test_a_tensor_that_was_opened_earlier_follows_only_growth(client, folder):
    stored = zarr.create_array(folder / "x.zarr", data=np.arange(10), chunks=(4,))
    t = client.open(f"{folder.name}/x.zarr")
    stored.append(np.arange(5))
    assert client.sum(t) == 45
    assert client.sum(t[-2:]) == 17
    stored.attrs["scale_factor"] = 2
    with pytest.raises(tenfold.Error, match="changed since it was opened"):
        client.sum(t)
    del stored.attrs["scale_factor"]
    stored.resize((9,))
    with pytest.raises(tenfold.Error, match="changed since it was opened"):
        client.sum(t)


def test_another_query_finds_the_decoded_chunks(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    tenfold.max(t[:, 1:3])
    cube.array[15] = 100
    cube.publish()
    chunks_read(site)
    assert bits(tenfold.median(t[:, 4:], axis=0)) == bits(tenfold.median(cube.array[:, 4:], axis=0))
    assert chunks_read(site) == ["/b/x.zarr/c/1/0/0"]


def test_a_scan_that_is_larger_than_the_cache_leaves_it_alone(site, cube, serve):
    server = serve("--cache-size", "400KiB")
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


def test_identical_queries_at_once_fetch_one_copy(site, cube, serve):
    server = serve("--threads", 2, "--memory-limit", "1GiB")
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


def test_a_failure_is_not_kept(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    site.answer = lambda r: s3_error(403, "AccessDenied") if "c/9/" in r.path else site.serve(r)
    with pytest.raises(tenfold.Error, match="403"):
        climatology(tenfold, t)
    site.answer = site.serve
    assert bits(climatology(tenfold, t)) == bits(climatology(tenfold, cube.array[:]))


def test_callers_share_no_entry(site, cube, serve, tmp_path):
    (tmp_path / "tokens").write_text("a name=ana\nb name=bo\nc name=ana mounts=b\n")
    server = serve("--token-file", tmp_path / "tokens")
    for token, reads in [("a", 73), ("b", 73), ("a", 0)]:
        with tenfold.Client(server.address, token=token) as client:
            climatology(client, client.open("fixed:x.zarr"))
            assert len(chunks_read(site)) == reads
    with tenfold.Client(server.address, token="c") as client, pytest.raises(tenfold.Error):
        climatology(client, client.open("fixed:x.zarr"))


@pytest.mark.parametrize("flaw", ["no tag", "fresh"])
def test_what_has_no_version_to_prove_it_is_read_again(site, tmp_path, flaw):
    Cube(site, tmp_path / "x.zarr", 40, chunks=(10, *MAP))
    site.dropped = ["ETag"] if flaw == "no tag" else []
    site.upload(tmp_path / "x.zarr", "/b/x.zarr", time.time() + 60 if flaw == "fresh" else LONG_AGO)
    t = tenfold.open(f"{site.url}/b/x.zarr")
    for _ in range(3):
        tenfold.sum(t)
        assert len(set(chunks_read(site))) == 4


def test_a_callers_own_arrays_count_by_their_contents(site, cube):
    t, weights = tenfold.open("s3://b/x.zarr"), np.ones(MAP)
    for _ in range(2):
        weights[3, 3] += 1
        options = {"axis": (1, 2), "weights": weights, "skip_nan": True}
        assert bits(tenfold.mean(t, **options)) == bits(tenfold.mean(cube.array[:], **options))


def test_a_chunk_that_is_written_through_a_memory_map_is_not_kept(tmp_path):
    zarr.create_array(tmp_path / "x", data=np.ones(64, "u1"), chunks=(8,), compressors=None)
    with (tmp_path / "x/c/3").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        file.close()
        for value in range(2, 6):
            mapped[0] = value  # Only the first of these moves the file's times.
            time.sleep(0.02)
            assert tenfold.sum(tenfold.open(tmp_path / "x")) == 63 + value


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


def test_a_local_rewrite_shows_though_it_keeps_the_size_and_the_time(tmp_path):
    values = np.zeros((8, 1 << 18), "u1")
    zarr.create_array(tmp_path / "x", data=values + 1, chunks=(1, 1 << 18), compressors=None)
    np.save(tmp_path / "x.npy", values + 1)
    for name, written in [("x", "x/c/3/0"), ("x.npy", "x.npy")]:
        times = (tmp_path / written).stat()
        for value in range(2, 40):
            with (tmp_path / written).open("r+b") as file:
                file.seek(-1, os.SEEK_END)
                file.write(bytes([value]))
            os.utime(tmp_path / written, ns=(times.st_atime_ns, times.st_mtime_ns))
            time.sleep(0.02 if value % 4 == 0 else 0)  # The rest come within the clock's tick.
            assert tenfold.sum(tenfold.open(tmp_path / name)) == values.size + value - 1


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


def test_the_directory_outlives_a_restart_and_may_be_damaged(site, cube, serve, tmp_path):
    directory = tmp_path / "cache"
    directory.mkdir()
    (directory / "notes.txt").write_text("not the cache's")

    def reads_after_a_restart(query, *flags):
        server = serve("--cache-dir", directory, *flags)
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


def in_a_batch(client, t):
    with client.batch() as batch:
        calls = [batch.var(t, axis=0), batch.argmax(t[:, 1:], axis=0), batch.sum(t[5:], axis=1)]
    return [call.result() for call in calls]


QUERIES = [
    climatology,
    series,
    in_a_graph,
    in_a_batch,
    wettest_week,
    lambda c, t: c.compute(t.rolling(3, axis=0, center=True).mean()[20:60].min(axis=0)),
    lambda c, t: c.compute(t.cumsum(axis=0)[-1]),
    lambda c, t: c.reduce(t, ["mean", "std", "min", "max_with_index"], axis=0, skip_nan=True),
    lambda c, t: c.reduce(t[:, 1:], ["prod", "logsumexp"], axis=0),
    lambda c, t: c.quantile(t, [0.1, 0.5], axis=(1, 2), skip_nan=True),
    lambda c, t: c.topk(t[:, 2], 3, axis=0),
    lambda c, t: c.histogram(t[7::3], bins=5, range=(-2, 2)),
    lambda c, t: c.histogram(t, bins=5),
    lambda c, t: c.mean(t[:, 1:] > 0, axis=0, weights=1 + np.arange(len(t))[:, None, None] % 3),
    lambda c, t: c.corr(t[:, 1], t[:, 2], axis=0),
    lambda c, t: c.sum(t[40:90, 3:]),
    lambda c, t: c.compute((t - t.mean(axis=0)).max(axis=(1, 2), skip_nan=True)),
]


@pytest.mark.parametrize("shards", [None, (60, *MAP)])
def test_whatever_happens_every_answer_is_that_of_an_engine_with_no_cache(
    site, serve, tmp_path, shards
):
    random = np.random.default_rng([int(os.environ.get("TENFOLD_TEST_SEED", 0)), bool(shards)])
    root, directory = tmp_path / "root", tmp_path / "cache"
    cube = Cube(site, root / "x.zarr", 410, chunks=(20, *MAP), shards=shards)

    def publish():
        cube.publish()
        np.save(root / "x.npy", cube.array[:])
        site.put("/b/x.npy", (root / "x.npy").read_bytes())
        time.sleep(random.choice([0, 0.02]))  # Some queries come within the clock's tick.

    def start():
        size = random.choice(["200KiB", "1MiB", "64MiB"])
        return serve("--data-root", root, "--cache-dir", directory, "--cache-size", size)

    publish()
    plain, cached = serve("--data-root", root, "--cache-size", 0), start()
    hits = 0
    for _ in range(30 * int(os.environ.get("TENFOLD_TEST_SCALE", 1))):
        event = random.choice(["rewrite", "append", "delete", "evict", "restart", "none"])
        if event == "rewrite":
            cube.array[random.integers(cube.array.shape[0])] = field(1, random.integers(99))[0]
        elif event == "append":
            cube.append(random.choice([1, 10, 45]))
        elif event == "delete":
            random.choice(sorted(cube.directory.glob("c/*/0/0"))).unlink()
        elif event == "evict":
            shutil.rmtree(directory, ignore_errors=True)
            tenfold.clear_cache()
        elif event == "restart":
            hits += lookups(cached, "result", "hit")
            cached.stop()
            cached = start()
        if event in ("rewrite", "append", "delete"):
            publish()
        with tenfold.Client(plain.address) as fresh, tenfold.Client(cached.address) as client:
            for query in [climatology, *random.choice(QUERIES, 2)]:
                name = random.choice(["x.zarr", "x.zarr", "x.npy"])
                path = random.choice(["b:", ""]) + name
                expected = bits(query(fresh, fresh.open(path)))
                for _ in range(2):
                    assert bits(query(client, client.open(path))) == expected, (event, path)
                here = tenfold.open(f"s3://b/{name}" if ":" in path else root / name)
                assert bits(query(tenfold, here)) == expected, (event, path)
    assert hits + lookups(cached, "result", "hit") > 30


def test_a_full_cache_gives_way_to_calls(site, serve, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=np.ones((160, 1 << 17)), chunks=(1, 1 << 17))
    site.upload(tmp_path / "x.zarr", "/b/x.zarr")
    server = serve("--memory-limit", "128MiB", "--cache-size", "128MiB", "--threads", 2)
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
