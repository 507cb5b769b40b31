"""Results that are larger than the server's memory: streamed, or saved."""

import grpc
import netCDF4
import numpy as np
import pytest
import zarr

import tenfold
from tenfold._compute import Compute
from tenfold._grpc import _Inline
from tenfold._proto import SERVICE, pb
from tests.support.memory import peak_bytes
from tests.support.servers import Server, eventually

MIB = 1 << 20
ROWS, COLUMNS = np.arange(6000, dtype="i4")[:, None], np.arange(8192, dtype="i4")
TABLE = tenfold.lazy(ROWS) + COLUMNS  # 188 MiB
ENDED = 'tenfold_call_duration_seconds_count{method="Compute"}'


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    top = tmp_path_factory.mktemp("small")
    flags = ("--memory-limit", "96MiB", "--threads", 2, "--mount", f"out={top}#writable")
    with Server(*flags) as server, tenfold.Client(server.address, timeout=120) as client:
        client.compute(TABLE[:2])
        before = peak_bytes(server.process.pid)
        yield server, client, top
        assert peak_bytes(server.process.pid) - before < 96 * MIB


def replies_to(channel, *tensors):
    method = channel.stream_stream(
        f"/{SERVICE.full_name}/Compute", response_deserializer=pb.ComputeResponse.FromString
    )
    request = Compute(tensors).encode(_Inline(MIB))
    return method(iter([request]), 120, [("tenfold-message-bytes", str(len(request)))])


@pytest.fixture
def channel(small):
    # Without probing, the caller's own buffers stay small.
    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(small[0].address, options) as opened:
        yield opened


def test_callers_that_do_not_read_hold_no_threads_and_little_memory(small, channel):
    server, client, _ = small
    assert eventually(lambda: server.metric(ENDED))
    ended = server.metric(ENDED)
    stalled = [replies_to(channel, TABLE) for _ in range(2)]  # As many as there are threads.
    for replies in stalled:
        assert list(next(replies).outputs[0].shape) == [6000, 8192]
    assert client.sum(TABLE[:500]) == (ROWS[:500] + COLUMNS).sum()
    rows = 0
    for reply in stalled.pop():
        (first, _), (count, _) = reply.block.origin, reply.block.values.shape
        assert reply.block.values.data == (ROWS[first : first + count] + COLUMNS).tobytes()
        rows += count
    assert rows == len(ROWS)
    for replies in stalled:
        replies.cancel()
    assert eventually(lambda: server.metric(ENDED) == ended + 2)


def test_marks_travel_only_where_an_element_is_missing(channel):
    shifted = TABLE[:200].shift(1, axis=0)
    blocks = [reply.block for reply in replies_to(channel, shifted) if reply.HasField("block")]
    assert len(blocks) > 1
    assert [list(block.origin) for block in blocks if block.HasField("missing")] == [[0, 0]]


def test_an_error_after_some_blocks_fails_the_call(small):
    with pytest.raises(OverflowError):
        small[1].compute(TABLE[:900] + (2**31 - 9000), TABLE)


def test_an_eager_result_over_the_limit_is_streamed(small):
    _, client, _ = small
    expected = ROWS[:1000] + COLUMNS
    assert expected.nbytes > client.describe().limits.max_result_bytes
    with client.put(ROWS[:1000]) as rows:
        np.testing.assert_array_equal((rows + COLUMNS).read(), expected)
        pairs = (rows + COLUMNS).broadcast_to((2, 1000, 8192))
        np.testing.assert_array_equal(client.max(pairs, axis=0), expected)
        with pytest.raises(ValueError, match="compute and save are not bound by it"):
            client.reduce(pairs, ["min", "max"], axis=0)


def test_a_save_is_larger_than_the_memory(small):
    _, client, top = small
    done = []
    client.save("out:a.zarr", {"x": TABLE}, progress=lambda *pair: done.append(pair))
    assert all(0 <= part <= whole == TABLE.size for part, whole in done)
    client.save("out:a.nc", {"x": client.open("out:a.zarr", "x")})
    with netCDF4.Dataset(top / "a.nc") as file:
        for x in (zarr.open_array(top / "a.zarr/x", mode="r"), file["x"]):
            np.testing.assert_array_equal(x[::1999], ROWS[::1999] + COLUMNS)
    assert client.sum(client.open("out:a.nc", "x")) == ROWS.sum() * 8192 + COLUMNS.sum() * 6000
