"""A Zarr store that changes during a call gives the value of one version, or an error."""

import itertools
import json
import os
import threading
import time

import numpy as np
import pytest
import zarr

import tenfold
from tests.support.garage import BUCKET, Garage
from tests.support.web import LONG_AGO, s3_error


def put_ones(site, chunks, written=LONG_AGO):
    """An array at /b/x.zarr, with a byte in each chunk."""
    metadata = {"zarr_format": 2, "shape": [chunks], "chunks": [1], "dtype": "|u1", "order": "C"}
    site.put("/b/x.zarr/.zarray", json.dumps(metadata).encode())
    for chunk in range(chunks):
        site.put(f"/b/x.zarr/{chunk}", b"\1", written)


def after_chunk(site, chunk, change, may_list=True):
    """Makes a change once that chunk and all before it are sent, which may be in any order."""
    unsent, lock = {f"/b/x.zarr/{n}" for n in range(chunk + 1)}, threading.Lock()

    def answer(request):
        if "list-type" in request.query and not may_list:
            return s3_error(403, "AccessDenied")
        with lock:
            reply = site.serve(request)
            if unsent == {request.path}:
                change()
            unsent.discard(request.path)
        return reply

    site.answer = answer


@pytest.mark.parametrize("place", ["bucket", "unlisted-bucket", "web"])
def test_a_writer_that_only_deletes_chunks_is_noticed(site, place):
    put_ones(site, 600)
    t = tenfold.open(f"{site.url}/b/x.zarr" if place == "web" else "s3://b/x.zarr")

    def delete():
        """The store goes from 600 ones to 597, so it never has 599."""
        for chunk in (3, 4, 598):
            site.objects = {k: v for k, v in site.objects.items() if k != f"/b/x.zarr/{chunk}"}

    after_chunk(site, 200, delete, may_list=place == "bucket")
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.sum(t)
    assert tenfold.sum(t) == 597


@pytest.mark.parametrize("place", ["bucket", "web"])
def test_a_writer_whose_dates_are_old_is_noticed(site, place):
    """As rsync keeps a file's time, and S3 dates an object by the start of its upload."""
    put_ones(site, 600)
    written = LONG_AGO if place == "web" else time.time() - 100
    t = tenfold.open(f"{site.url}/b/x.zarr" if place == "web" else "s3://b/x.zarr")
    after_chunk(site, 200, lambda: [site.put(f"/b/x.zarr/{n}", b"\2", written) for n in (3, 598)])
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.sum(t)


def test_new_chunks_are_not_decoded_with_old_attributes(site):
    put_ones(site, 1)
    site.put("/b/x.zarr/.zattrs", b'{"scale_factor": 10}')
    t = tenfold.open("s3://b/x.zarr")

    def answer(request):
        if request.path == "/b/x.zarr/0":
            site.put("/b/x.zarr/.zattrs", b'{"scale_factor": 1}', time.time())
            site.put("/b/x.zarr/0", b"\7", time.time() - 0.5)
        return site.serve(request)

    site.answer = answer
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.sum(t)


@pytest.mark.parametrize(("chunks", "step"), [(900, 1), (2500, 1), (2500, 5)])
def test_a_listing_vouches_for_a_thousand_chunks(site, chunks, step):
    put_ones(site, chunks)
    del site.objects["/b/x.zarr/5"]
    t = tenfold.open("s3://b/x.zarr")[::step]
    assert tenfold.sum(t) == len(t) - 1
    pages = sum("list-type" in request.query for request in site.requests)
    asked_again = sum("Range" in r.headers and r.path[-1].isdigit() for r in site.requests)
    assert pages == -(-chunks // 1000)
    assert asked_again <= pages


def test_a_real_buckets_listing_agrees_with_its_objects(tmp_path, monkeypatch):
    values = np.arange(60) % 3  # Chunks of zeros are absent.
    zarr.create_array(tmp_path / "files/a b+é.zarr", data=values, chunks=(1,))
    (tmp_path / "garage").mkdir()
    with Garage(tmp_path / "garage") as garage:
        garage.upload(tmp_path / "files", "top")
        for name, value in garage.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("AWS_REGION", "elsewhere")
        assert tenfold.sum(tenfold.open(f"s3://{BUCKET}/top/a b+é.zarr")) == values.sum()


@pytest.mark.parametrize("shards", [None, (500,)])
@pytest.mark.parametrize("act", ["chmod", "link", "write-beside"])
def test_what_changes_no_chunk_ends_no_call(tmp_path, act, shards):
    values = np.repeat([1, 0, 1, 1], 500)
    stored = zarr.create_array(tmp_path / "x", data=values, chunks=(1,), shards=shards)
    files = list((tmp_path / "x/c").iterdir())[:: 1 if shards else 50]
    t, done, modes = tenfold.open(stored.store.root), threading.Event(), itertools.count(1)

    def meddle():
        while not done.wait(0.002) and (step := next(modes)) < 0o100:
            for file in files:
                if act == "chmod":
                    file.chmod(0o600 | step)
                elif act == "link":
                    os.link(file, tmp_path / f"{file.name}-{step}")
            if act == "write-beside":
                (tmp_path / "x/c/9999").write_bytes(b"x")
                (tmp_path / "x/c/9999").unlink()

    meddler = threading.Thread(target=meddle)
    meddler.start()
    try:
        while meddler.is_alive():
            assert tenfold.sum(t) == 1500
    finally:
        done.set()
        meddler.join()


WEAK = pytest.mark.parametrize(
    "dropped", [["ETag"], ["ETag", "Last-Modified"]], ids=["fresh", "undated"]
)


@WEAK
@pytest.mark.parametrize("changed", ["chunks", "metadata"])
def test_a_rewrite_that_no_header_shows_is_noticed(site, dropped, changed):
    site.dropped, now = dropped, time.time() - 5
    put_ones(site, 200, now)
    metadata = site.objects["/b/x.zarr/.zarray"][0]
    site.put("/b/x.zarr/.zarray", metadata, now)
    t = tenfold.open(f"{site.url}/b/x.zarr")

    def rewrite():
        if changed == "metadata":
            site.put("/b/x.zarr/.zarray", metadata.replace(b"|u1", b"|i1"), now)
        for chunk in range(200 if changed == "chunks" else 0):
            site.put(f"/b/x.zarr/{chunk}", b"\2", now)

    after_chunk(site, 100, rewrite)
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.sum(t)
    assert tenfold.sum(tenfold.open(f"{site.url}/b/x.zarr")) == (
        400 if changed == "chunks" else 200
    )


@WEAK
@pytest.mark.parametrize("replies", [1, 2, 3, 4])
def test_a_shard_that_is_rewritten_under_the_same_index(site, tmp_path, dropped, replies):
    """It is larger than the first piece of a checksum, and only its last chunks change."""
    site.dropped, now = dropped, time.time() - 5
    values = np.ones(6 << 20, np.uint8)
    stored = zarr.create_array(
        tmp_path, data=values, chunks=(1 << 20,), shards=values.shape, compressors=None
    )
    site.upload(tmp_path, "/x", now)
    stored[1 << 20 :] = 2
    t, count, lock = tenfold.open(f"{site.url}/x"), itertools.count(1), threading.Lock()

    def answer(request):
        with lock:
            reply = site.serve(request)
            if request.path == "/x/c/0" and next(count) == replies + 2:
                site.upload(tmp_path, "/x", now)
        return reply

    site.answer = answer
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.sum(t)
    assert tenfold.sum(t) == 11 << 20


def test_an_old_date_saves_reading_the_chunks_again(site):
    site.dropped = ["ETag"]
    put_ones(site, 20)
    assert tenfold.sum(tenfold.open(f"{site.url}/b/x.zarr")) == 20
    ranges = [r.headers["Range"] for r in site.requests if r.path == "/b/x.zarr/7"]
    assert ranges == [None, "bytes=0-0"]
