"""The replies of real web servers and buckets."""

import collections
import email.utils
import gzip
import io
import itertools
import time
import zlib

import numpy as np
import pytest
import zarr

import tenfold
from tests.support.web import Reply, Site, s3_error

#: It takes several requests of 2 MiB.
VALUES = np.random.default_rng(0).integers(0, 9, (1500, 1000)).astype(np.float32)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def put_zarr(site, directory, prefix, data, **options):
    group = zarr.open_group(directory, mode="w", zarr_format=options.pop("zarr_format", 3))
    group.create_array("v", data=data, **options)
    site.upload(directory, prefix)


@pytest.fixture
def published(site, tmp_path):
    """The site, with VALUES as a file and as two stores."""
    site.put("/b/v.npy", npy(VALUES))
    plain = {"chunks": (100, 1000), "compressors": None}
    put_zarr(site, tmp_path, "/b/chunks.zarr", VALUES, **plain)
    put_zarr(site, tmp_path, "/b/shards.zarr", VALUES, shards=(500, 1000), **plain)
    return site


@pytest.fixture(params=["embedded", "mounted"])
def opened(request, site, start_server):
    """Gives a client, and what it opens at a path under the site's /b."""
    is_embedded = request.param == "embedded"
    target = "embedded" if is_embedded else start_server("--mount", f"web={site.url}/b").address
    root = f"{site.url}/b/" if is_embedded else "web:"
    with tenfold.Client(target, timeout=120) as client:
        yield lambda path, name=None: (client, client.open(root + path, name))


def assert_all_are_read(opened):
    for path, name in (("v.npy", None), ("chunks.zarr", "v"), ("shards.zarr", "v")):
        client, t = opened(path, name)
        np.testing.assert_array_equal(client.sum(t, axis=1), VALUES.sum(axis=1))


@pytest.mark.parametrize("heeds_ranges", [False, True], ids=["on-the-fly", "stored-packed"])
@pytest.mark.parametrize(("encoding", "module"), [("gzip", gzip), ("deflate", zlib)])
def test_a_content_encoding_is_undone(published, opened, heeds_ranges, encoding, module):
    for path, (data, _) in published.objects.items():
        published.put(path, module.compress(data, 1))

    def answer(request):
        if not heeds_ranges:
            del request.headers["Range"]
        reply = published.serve(request)
        if reply.status < 300:
            reply.headers["Content-Encoding"] = encoding
        return reply

    published.answer = answer
    assert_all_are_read(opened)


@pytest.mark.parametrize(
    ("encoding", "body", "outcome"),
    [
        ("gzip", gzip.compress(bytes([1, 2, 3, 4])), 10),
        ("gzip", gzip.compress(bytes([1, 2])) + gzip.compress(bytes([3, 4])), 10),
        ("aws-chunked, identity", bytes([1, 2, 3, 4]), 10),
        ("gzip", gzip.compress(bytes([1, 2, 3, 4]))[:-4], "malformed or cut short"),
        ("gzip", bytes([1, 2, 3, 4]), "malformed or cut short"),
        ("br", bytes([1, 2, 3, 4]), "Content-Encoding 'br'"),
    ],
    ids=["gzip", "two-streams", "plain", "cut", "mislabelled", "brotli"],
)
def test_raw_bytes_are_never_summed_as_they_arrive(site, encoding, body, outcome):
    site.answer = lambda _: Reply(200, body, {"Content-Encoding": encoding})
    if isinstance(outcome, str):
        with pytest.raises(tenfold.Error, match=outcome):
            tenfold.open(f"{site.url}/x", dtype="u1", shape=4)
    else:
        assert tenfold.sum(tenfold.open(f"{site.url}/x", dtype="u1", shape=4)) == outcome


def test_a_chunks_own_gzip_may_be_called_its_encoding(site, tmp_path):
    codec = zarr.codecs.GzipCodec()
    put_zarr(site, tmp_path, "/b/x.zarr", VALUES[:8], chunks=(2, 1000), compressors=codec)

    def answer(request):
        reply = site.serve(request)
        if "/c/" in request.path:
            reply.headers["Content-Encoding"] = "gzip"
        return reply

    site.answer = answer
    assert tenfold.sum(tenfold.open("s3://b/x.zarr", "v")) == VALUES[:8].sum()


@pytest.mark.parametrize(
    "target",
    [
        "/o/run%2Fv.npy?alt=media",
        "/o/a%2Fb%2Fv.npy",
        "/refs%2Fpr%2F1/v(1)+%7E.npy?X-Amz-Signature=a%2Fb",
    ],
)
def test_a_url_is_sent_as_it_was_written(site, target):
    site.answer = lambda asked: Reply(200, npy([1, 2])) if asked.target == target else Reply(403)
    assert tenfold.sum(tenfold.open(site.url + target)) == 3


def test_what_no_url_may_hold_is_encoded(site):
    site.put("/a b/é 100%.npy", npy([1, 2]))
    assert tenfold.sum(tenfold.open(f"{site.url}/a b/é 100%.npy")) == 3


def test_presigned_urls_join_and_list_with_their_signatures(site):
    for day in (1, 2):
        site.put(f"/{day}.npy", npy([day]))
    site.answer = lambda request: (
        site.serve(request)
        if request.query.get("Signature") == f"key{request.path}"
        else s3_error(403, "AccessDenied")
    )
    urls = [f"{site.url}/{day}.npy?Expires=9&Signature=key%2F{day}.npy" for day in (1, 2)]
    paths = tenfold.open_all(urls, concat=0).paths
    assert paths == urls
    assert tenfold.open(paths, concat=0).read().tolist() == [1, 2]
    with pytest.raises(tenfold.AccessError, match="403") as refusal:
        tenfold.open(urls[0].replace("key", "other"))
    assert "other" not in str(refusal.value)


class Hub:
    """Redirects each request to a signed address of the current file on another host."""

    def __init__(self, site, cdn):
        self.file, self.signature = "/ones", "1"
        cdn.put("/ones", npy(np.ones(1 << 22, np.float32)))
        cdn.put("/twos", npy(np.full(1 << 22, 2, np.float32)))
        site.answer = lambda _: Reply(
            302, headers={"Location": f"{cdn.url}{self.file}?sig={self.signature}"}
        )
        cdn.answer = lambda request: (
            cdn.serve(request) if request.query["sig"] == self.signature else Reply(403)
        )


@pytest.fixture
def cdn():
    with Site() as started:
        yield started


def test_a_redirect_is_asked_for_once_in_a_call(site, cdn):
    hub = Hub(site, cdn)
    t = tenfold.open(f"{site.url}/main/x.npy")
    site.requests.clear()
    assert tenfold.mean(t) == 1
    assert (len(site.requests), len(cdn.requests) > 8) == (1, True)

    hub.file = "/twos"
    assert tenfold.mean(tenfold.open(f"{site.url}/main/x.npy")) == 2
    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        tenfold.mean(t)


def test_a_signed_address_that_expires_is_asked_for_again(site, cdn):
    hub, checked = Hub(site, cdn), cdn.answer
    t, count = tenfold.open(f"{site.url}/main/x.npy"), itertools.count()

    def answer(request):
        if next(count) == 3:
            hub.signature = "2"
        return checked(request)

    cdn.answer = answer
    assert tenfold.mean(t) == 1
    assert hub.signature == "2"


def test_a_mount_follows_redirects_only_to_the_addresses_that_it_names(site, cdn, start_server):
    Hub(site, cdn)
    mounts = [f"closed={site.url}", f"hub={site.url}#redirect={cdn.url}"]
    server = start_server("--mount", mounts[0], "--mount", mounts[1])
    with tenfold.Client(server.address, timeout=120) as client:
        assert client.mean(client.open("hub:x.npy")) == 1
        cdn.requests.clear()
        with pytest.raises(tenfold.AccessError, match="#redirect="):
            client.open("closed:x.npy")
        assert not cdn.requests


@pytest.mark.parametrize(
    "refusal",
    [
        s3_error(301, "PermanentRedirect", x_amz_bucket_region="eu-west-1"),
        Reply(400, b"<Error><Code>Malformed</Code><Region>eu-west-1</Region></Error>"),
    ],
    ids=["301", "400"],
)
def test_a_bucket_is_found_in_its_own_region(published, refusal):
    def is_right(request):
        return "/eu-west-1/s3/" in request.headers["Authorization"]

    published.answer = lambda request: published.serve(request) if is_right(request) else refusal
    assert tenfold.sum(tenfold.open("s3://b/v.npy")) == VALUES.sum()
    assert tenfold.sum(tenfold.open("s3://b/chunks.zarr")) == VALUES.sum()
    assert sum(not is_right(request) for request in published.requests) == 1


def test_a_requester_pays_only_if_it_says_so(published, monkeypatch):
    published.answer = lambda request: (
        published.serve(request)
        if request.headers["x-amz-request-payer"] == "requester"
        and "x-amz-request-payer" in request.headers["Authorization"]
        else s3_error(403, "AccessDenied")
    )
    with pytest.raises(tenfold.AccessError, match="AWS_REQUEST_PAYER=requester"):
        tenfold.open("s3://b/chunks.zarr")
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert tenfold.sum(tenfold.open("s3://b/chunks.zarr")) == VALUES.sum()


@pytest.mark.parametrize("status", [200, 400, 416])
def test_shards_are_read_without_suffix_ranges(published, opened, status):
    refused = []

    def answer(request):
        if not request.headers.get("Range", "").startswith("bytes=-"):
            return published.serve(request)
        refused.append(request)
        del request.headers["Range"]
        return published.serve(request) if status == 200 else s3_error(status, "InvalidRange")

    published.answer = answer
    client, t = opened("shards.zarr", "v")
    for row in (0, 600, 1200):
        assert client.sum(t[row]) == VALUES[row].sum()
    assert len(refused) == 1


def test_a_range_may_come_without_the_size(published, opened):
    def answer(request):
        reply = published.serve(request)
        if reply.status == 206:
            reply.headers["Content-Range"] = reply.headers["Content-Range"].split("/")[0] + "/*"
        return reply

    published.answer = answer
    assert_all_are_read(opened)
    whole = collections.Counter(r.path for r in published.requests if "Range" not in r.headers)
    assert whole["/b/v.npy"] == 2  # One for each call.


@pytest.mark.parametrize("most_bytes", [50, 300_000])
def test_a_range_may_come_in_parts(site, opened, tmp_path, most_bytes):
    x = VALUES[: most_bytes // 250 + 1, :250]
    site.put("/b/v.npy", npy(x))
    options = {"chunks": (len(x), 50), "shards": x.shape, "compressors": None}
    put_zarr(site, tmp_path, "/b/x.zarr", x, **options)
    site.answer = lambda request: site.serve(request, most_bytes)
    for path, name in (("v.npy", None), ("x.zarr", "v")):
        np.testing.assert_array_equal(opened(path, name)[1].read(), x)


def test_parts_of_two_versions_are_never_joined(site):
    def answer(request):
        site.put("/x", bytes([len(site.requests)] * 8))
        return site.serve(request, most_bytes=4)

    site.answer = answer
    with pytest.raises(tenfold.Error, match="changed while it was read"):
        tenfold.open(f"{site.url}/x", dtype="u1", shape=8)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_server_gets_the_pause_that_it_asks_for(site, as_date):
    site.put("/x.npy", npy([1, 2]))
    ready = int(time.time()) + 3

    def answer(request):
        if time.time() >= ready:
            return site.serve(request)
        after = email.utils.formatdate(ready + 1, usegmt=True) if as_date else "3"
        return Reply(429, headers={"Retry-After": after})

    site.answer = answer
    assert tenfold.open(f"{site.url}/x.npy").shape == (2,)
    assert len(site.requests) <= 2


def test_a_long_pause_is_reported_and_not_waited_out(site):
    site.answer = lambda _: Reply(503, headers={"Retry-After": "3600"})
    with pytest.raises(tenfold.UnavailableError, match="pause of 3600 s"):
        tenfold.open(f"{site.url}/x.npy")
    assert len(site.requests) == 1


@pytest.mark.parametrize("root", ["s3://b", "{}/b"])
@pytest.mark.parametrize("store", ["chunks.zarr", "shards.zarr"])
def test_a_refused_chunk_is_never_filled(published, root, store):
    del published.objects[f"/b/{store}/v/c/1/0"]
    published.answer = lambda request: (
        published.serve(request)
        if request.path in published.objects
        else s3_error(403, "AccessDenied")
    )
    t = tenfold.open(f"{root.format(published.url)}/{store}", "v")
    with pytest.raises(tenfold.AccessError, match=r"c/1/0.*403"):
        tenfold.sum(t)


def test_a_stream_without_a_length_is_left_once_the_range_is_in(site):
    site.dropped, data, ends = ["Content-Length"], npy(np.ones(1 << 26, np.uint8)), []

    def rest():
        yield data
        ends.append(True)

    site.answer = lambda _: Reply(200, more=rest())
    t = tenfold.open(f"{site.url}/x.npy")
    assert tenfold.sum(t[:9]) == 9
    before = len(site.requests)
    assert tenfold.sum(t[1 << 20 : 2 << 20]) == 1 << 20
    exact = [r for r in site.requests if not r.headers["Range"].startswith("bytes=0-")]
    assert exact[-1] in site.requests[before:]
    assert len(ends) <= len(site.requests) - len(exact)


def test_an_endless_stream_is_refused(site):
    site.dropped = ["Content-Length"]
    site.answer = lambda _: Reply(200, more=itertools.repeat(bytes(1 << 20)))
    with pytest.raises(tenfold.Error, match="has not ended after 256 MiB"):
        tenfold.open(f"{site.url}/x.npy", timeout=60)
    assert len(site.requests) == 1


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "a/hunter2", "hunter2?a"])
@pytest.mark.parametrize("concat", [None, 0])
def test_no_error_shows_a_password(site, client, password, concat):
    host = site.url.removeprefix("http://")
    with pytest.raises(tenfold.Error, match=f"'http://{host}/no.nc'") as refusal:
        client.open(f"http://user:{password}@{host}/no.nc?sig=hunter2", concat=concat)
    assert "hunter2" not in str(refusal.value)


def test_a_password_is_sent_and_listed_but_not_shown(site, tmp_path):
    put_zarr(site, tmp_path, "/x.zarr", np.ones(3))
    url = site.url.replace("//", "//user:hunter2@") + "/x.zarr"
    t = tenfold.open(url, "v")
    assert tenfold.sum(t) == 3
    assert all(request.headers["Authorization"] for request in site.requests)
    assert tenfold.open_all(f"{url}/v").paths == [f"{url}/v"]
    site.put("/x.zarr/v/c/0", b"torn")
    with pytest.raises(tenfold.Error, match=r"x\.zarr") as refusal:
        tenfold.sum(t)
    assert "hunter2" not in f"{refusal.value} {t!r}"
