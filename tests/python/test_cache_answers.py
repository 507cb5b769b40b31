"""The cache never changes an answer."""

import mmap
import os
import shutil
import time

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
    series,
    wettest_week,
)
from tests.support.web import LONG_AGO, s3_error


@pytest.fixture
def cube(site, tmp_path):
    tenfold.clear_cache()
    return Cube(site, tmp_path / "x.zarr", 725, chunks=(10, *MAP))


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


def test_a_failure_is_not_kept(site, cube):
    t = tenfold.open("s3://b/x.zarr")
    site.answer = lambda r: s3_error(403, "AccessDenied") if "c/9/" in r.path else site.serve(r)
    with pytest.raises(tenfold.Error, match="403"):
        climatology(tenfold, t)
    site.answer = site.serve
    assert bits(climatology(tenfold, t)) == bits(climatology(tenfold, cube.array[:]))


def test_callers_share_no_entry(site, cube, serve_bucket, tmp_path):
    (tmp_path / "tokens").write_text("a name=ana\nb name=bo\nc name=ana mounts=b\n")
    server = serve_bucket("--token-file", tmp_path / "tokens")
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
    site, serve_bucket, tmp_path, shards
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
        return serve_bucket("--data-root", root, "--cache-dir", directory, "--cache-size", size)

    publish()
    plain, cached = serve_bucket("--data-root", root, "--cache-size", 0), start()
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
