"""Retry hints, from a front that refuses on cue, and replicas."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tenfold
from tenfold._proto import pb

SMALL, LARGE = np.ones(3), np.ones(500_000)
HINT_SECONDS = 0.2


class Front(grpc.GenericRpcHandler):
    """Passes calls on to a real server, after failing the first few reductions."""

    def __init__(self, channel):
        self.channel = channel
        self.failures = 0
        self.code = grpc.StatusCode.RESOURCE_EXHAUSTED
        self.hinted = True
        self.deletes = True
        self.arrivals = []
        self.size_hints = {}

    def service(self, call):
        def handle(requests, context):
            requests = list(requests)
            name = call.method.rpartition("/")[2]
            self.size_hints[name] = int(dict(call.invocation_metadata)["tenfold-message-bytes"])
            if name == "Delete" and not self.deletes:
                context.abort(grpc.StatusCode.INTERNAL, "not deleted")
            if "Reduce" in call.method:
                self.arrivals.append(time.monotonic())
                if len(self.arrivals) <= self.failures:
                    self.refuse(context)
            yield from self.channel.stream_stream(call.method)(iter(requests))

        is_tenfolds = call.method.startswith("/tenfold.")
        return grpc.stream_stream_rpc_method_handler(handle) if is_tenfolds else None

    def refuse(self, context):
        if self.hinted:
            hint = pb.RetryInfo(retry_delay={"nanos": int(HINT_SECONDS * 1e9)}).SerializeToString()
            detail = {"type_url": "type.googleapis.com/google.rpc.RetryInfo", "value": hint}
            status = pb.ErrorStatus(details=[detail]).SerializeToString()
            context.set_trailing_metadata([("grpc-status-details-bin", status)])
        context.abort(self.code, "not now")


@pytest.fixture
def front(server):
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(2) as pool:
        handler = Front(channel)
        listener = grpc.server(pool, [handler])
        handler.address = f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
        listener.start()
        yield handler
        listener.stop(None).wait()


@pytest.mark.parametrize("x", [SMALL, LARGE], ids=["unary", "streamed"])
def test_a_hint_is_followed(front, x):
    front.failures = 2
    with tenfold.Client(front.address) as client:
        assert client.sum(x) == x.size
    assert len(front.arrivals) == 3
    assert all(b - a >= HINT_SECONDS for a, b in itertools.pairwise(front.arrivals))


@pytest.mark.parametrize(
    ("retries", "hinted", "attempts"), [(0, True, 1), (1, True, 2), (8, False, 1)]
)
def test_retries_end(front, retries, hinted, attempts):
    front.failures, front.hinted = 100, hinted
    with (
        tenfold.Client(front.address, retries=retries) as client,
        pytest.raises(tenfold.ResourceExhaustedError, match="not now") as raised,
    ):
        client.sum(SMALL)
    assert len(front.arrivals) == attempts
    assert raised.value.retry_after == (HINT_SECONDS if hinted else None)


def test_a_tiny_upload_promises_tiny_messages(front):
    with tenfold.Client(front.address) as client:
        client.put(SMALL).delete()
        client.merge([client.partial(SMALL, "sum", full_shape=3, origin=0)])
    assert max(front.size_hints[name] for name in ("Put", "ReduceStream", "Merge")) < 200


def test_a_failed_delete_hides_nothing(front, narrow_server):
    front.deletes = False
    with (
        grpc.insecure_channel(narrow_server.address) as channel,
        tenfold.Client(front.address) as client,
    ):
        front.channel = channel
        with pytest.raises(ZeroDivisionError), client.put(SMALL):
            raise ZeroDivisionError
        with pytest.raises(tenfold.Error, match="not deleted"), client.put(SMALL):
            pass
        stored_first = np.ones(5000)
        assert client.jvp(stored_first, "sum", stored_first) == 5000


def test_the_timeout_covers_the_retries(front):
    front.failures = 100
    with tenfold.Client(front.address, retries=100) as client:
        client.describe()
        with pytest.raises((tenfold.ResourceExhaustedError, tenfold.DeadlineError)):
            client.sum(SMALL, timeout=2.5 * HINT_SECONDS)
    assert len(front.arrivals) <= 3


@pytest.mark.parametrize("x", [SMALL, LARGE], ids=["unary", "streamed"])
def test_a_lost_call_is_sent_again(front, x):
    front.failures, front.code, front.hinted = 2, grpc.StatusCode.UNAVAILABLE, False
    with tenfold.Client(front.address) as client:
        assert client.sum(x) == x.size
    assert len(front.arrivals) == 3


def test_streams_to_a_dead_replica_arrive_whole_at_another(start_server):
    survivor = start_server()
    for _ in range(10):
        doomed = start_server()
        with tenfold.Client([doomed.address, survivor.address]) as client:
            assert client.sum(LARGE) == LARGE.size
            doomed.process.kill()
            assert [client.sum(LARGE) for _ in range(2)] == [LARGE.size] * 2


def test_a_draining_replica_is_passed_by(start_server):
    draining, serving = start_server("--threads", 1), start_server("--threads", 2)
    release = threading.Event()

    def slow_upload():
        header = {"tensor": {"dtype": "DTYPE_UINT8", "shape": [1]}}
        yield pb.PutRequest(header=header).SerializeToString()
        release.wait(60)
        yield pb.PutRequest(data=b"1").SerializeToString()

    with grpc.insecure_channel(draining.address) as channel:
        put = channel.stream_unary("/tenfold.v1.TenfoldService/Put").future(slow_upload())
        assert any("tenfold_stored_bytes 0\n" not in draining.metrics() for _ in range(1000))
        draining.process.terminate()
        assert any("tenfold_draining 1" in draining.metrics() for _ in range(1000))
        with tenfold.Client([draining.address, serving.address], retries=0) as client:
            assert [client.describe().threads for _ in range(20)] == [2] * 20
        release.set()
        assert put.result(60)


def test_replicas_share_calls_and_cover_for_each_other(start_server):
    replicas = [start_server("--threads", threads) for threads in (1, 2)]
    with tenfold.Client([replica.address for replica in replicas]) as client:
        # The calls alternate from the moment both connections are up.
        assert any(client.describe().threads != client.describe().threads for _ in range(1000))
        assert sorted(client.describe().threads for _ in range(6)) == [1, 1, 1, 2, 2, 2]

        stored = client.put(SMALL)
        assert [client.sum(stored) for _ in range(4)] == [3] * 4
        assert [client.stored(stored.handle).shape for _ in range(2)] == [(3,)] * 2

        replicas[0].process.kill()
        assert [client.sum(x) for x in (LARGE, SMALL) * 2] == [LARGE.size, 3] * 2
        with pytest.raises(tenfold.NotFoundError):
            client.sum(stored)
        assert client.sum(client.put(SMALL)) == 3
