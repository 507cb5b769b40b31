"""One table of retry and channel scenarios, run against the Python client and, through the CLI, the
C++ client. Every address here is one that the test itself listens on."""

import contextlib
import socket
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc
import numpy as np
import pytest

import tenfold
from tenfold._proto import pb
from tests.support.servers import BIN, ROOT, clean_environment

SMALL, LARGE = 4, 1 << 19  # Elements: a unary call, and a stream.

PYTHON_CALL = """
import sys, numpy, tenfold
print(tenfold.Client(sys.argv[1]).sum(numpy.ones(4)))
"""
PYTHON_CALLS = """
import contextlib, sys, time, numpy, tenfold
client = tenfold.Client(sys.argv[1], retries=0)
while True:
    with contextlib.suppress(tenfold.Error):
        client.sum(numpy.ones(4))
    time.sleep(0.05)
"""


class Failure(NamedTuple):
    code: str
    hint_ms: int | None = None


BUSY = Failure("RESOURCE_EXHAUSTED", hint_ms=1)
DOWN = Failure("UNAVAILABLE")


class Scenario(NamedTuple):
    failures: list[Failure]  # What the first attempts meet. Later ones reach a real server.
    attempts: int
    succeeds: bool
    retry: bool = True
    timeout: float = 100


SCENARIOS = {
    "a healthy server": Scenario([], 1, True),
    "a busy server is waited out": Scenario([BUSY] * 9, 10, True),
    "a lost connection is tried again": Scenario([DOWN] * 3, 4, True),
    "but only four times": Scenario([DOWN] * 4, 4, False),
    "refusals do not use up those four": Scenario([BUSY, DOWN] * 3, 7, True),
    "a hint past the deadline ends the call": Scenario([BUSY._replace(hint_ms=900_000)], 1, False),
    "a refusal without a hint is final": Scenario([Failure("RESOURCE_EXHAUSTED")], 1, False),
    "so is a bad request": Scenario([Failure("INVALID_ARGUMENT")], 1, False),
    "so is an internal error": Scenario([Failure("INTERNAL")], 1, False),
    "so is a changed file": Scenario([Failure("ABORTED")], 1, False),
    "without retries, a busy server": Scenario([BUSY], 1, False, retry=False),
    "without retries, a lost connection": Scenario([DOWN], 1, False, retry=False),
}


class Front(grpc.GenericRpcHandler):
    """Fails the first reductions as told, and passes all else on to a real server."""

    def __init__(self, channel, failures):
        self.channel = channel
        self.failures = list(failures)
        self.arrivals = []
        self.reached = threading.Event()

    def service(self, call):
        def handle(requests, context):
            if "/Reduce" in call.method:
                self.arrivals.append(time.monotonic())
                self.reached.set()
                if self.failures:
                    fail(context, self.failures.pop(0))
            yield from self.channel.stream_stream(call.method)(requests)

        if "Health" in call.method:
            return None
        return grpc.stream_stream_rpc_method_handler(handle)


def fail(context, failure):
    code = grpc.StatusCode[failure.code]
    if failure.hint_ms is not None:
        seconds, milliseconds = divmod(failure.hint_ms, 1000)
        retry = pb.RetryInfo(retry_delay={"seconds": seconds, "nanos": milliseconds * 10**6})
        status = pb.ErrorStatus(code=code.value[0], message="as scripted")
        status.details.add(
            type_url="type.googleapis.com/google.rpc.RetryInfo", value=retry.SerializeToString()
        )
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, "as scripted")


@contextlib.contextmanager
def front_of(server, failures=(), listen="127.0.0.1:0"):
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(4) as threads:
        front = Front(channel, failures)
        listener = grpc.server(threads, [front])
        front.port = listener.add_insecure_port(listen)
        listener.start()
        try:
            yield front
        finally:
            listener.stop(None).wait()


def python_sum(_cli, address, count, scenario):
    options = {} if scenario.retry else {"retries": 0}
    with tenfold.Client(address, timeout=scenario.timeout, **options) as client:
        try:
            return str(client.sum(np.ones(count)))
        except tenfold.Error as error:
            return str(error)


def cpp_sum(cli, address, count, scenario):
    np.save("x.npy", np.ones(count))
    flags = ["--server", address, "--timeout", scenario.timeout]
    done = cli.run("reduce", "sum", "x.npy", *flags, *([] if scenario.retry else ["--no-retry"]))
    return done.stdout.strip() + done.stderr


both_clients = pytest.mark.parametrize("call", [python_sum, cpp_sum], ids=["python", "cpp"])


@both_clients
@pytest.mark.parametrize("count", [SMALL, LARGE], ids=["unary", "stream"])
@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_retries(cli, server, call, count, scenario):
    with front_of(server, scenario.failures) as front:
        outcome = call(cli, f"127.0.0.1:{front.port}", count, scenario)
    assert len(front.arrivals) == scenario.attempts
    assert outcome == f"{count}.0" if scenario.succeeds else "as scripted" in outcome


@both_clients
def test_a_retry_comes_no_sooner_than_the_hint(cli, server, call):
    scenario = Scenario([BUSY._replace(hint_ms=300)], 2, True)
    with front_of(server, scenario.failures) as front:
        assert call(cli, f"127.0.0.1:{front.port}", SMALL, scenario) == "4.0"
    assert front.arrivals[1] - front.arrivals[0] >= 0.3


def run_alone(client, target, **variables):
    """One call in a process of its own, since gRPC reads its variables once."""
    command = [sys.executable, "-c", PYTHON_CALL, target]
    if client == "cpp":
        command = [BIN / "tenfold", "reduce", "sum", "[1.0,1,1,1]", "--server", target]
    environment = {k: v for k, v in clean_environment().items() if "proxy" not in k.lower()}
    environment |= {"PYTHONPATH": str(ROOT / "client/python"), **variables}
    return subprocess.check_output(command, env=environment, text=True, timeout=100)


@pytest.mark.parametrize("client", ["python", "cpp"])
@pytest.mark.parametrize("hosts", [["127.0.0.1"], ["0.0.0.0", "0.0.0.0"]], ids=["local", "list"])
def test_a_proxy_is_not_asked_for_loopback_or_for_replicas(server, client, hosts):
    # 0.0.0.0 leads to the test's server, and neither client counts it as loopback.
    target = ",".join(f"{host}:{server.address.rpartition(':')[2]}" for host in hosts)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # It does not listen, so a call through it would fail.
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        assert run_alone(client, target, https_proxy=url) == "4.0\n"


@pytest.mark.parametrize("client", ["python", "cpp"])
def test_a_unix_socket(server, client, tmp_path_factory):
    target = f"unix:{tmp_path_factory.mktemp('socket')}/s"
    with front_of(server, listen=target) as front:
        assert run_alone(client, target) == "4.0\n"
    assert len(front.arrivals) == 1


class NameServer:
    """Answers every question for an IPv4 address with `address`, and any other with nothing."""

    def __init__(self, address):
        self.address = address
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, peer = received
            question = query[12 : query.index(0, 12) + 5]
            wants_ipv4 = question[-4:-2] == b"\0\1"
            header = query[:2] + struct.pack(">5H", 0x8180, 1, wants_ipv4, 0, 0)
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(self.address)
            self.socket.sendto(header + question + record * wants_ipv4, peer)

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()


@pytest.mark.parametrize("client", ["python", "cpp"])
def test_a_name_is_looked_up_again_when_its_replica_goes(server, client):
    with contextlib.ExitStack() as stack:
        names = stack.enter_context(contextlib.closing(NameServer("127.0.0.1")))
        new = stack.enter_context(front_of(server, listen="127.0.0.2:0"))
        with front_of(server, listen=f"127.0.0.1:{new.port}") as old:
            target = f"dns://127.0.0.1:{names.socket.getsockname()[1]}/tenfold.test.:{new.port}"
            command = [sys.executable, "-c", PYTHON_CALLS, target]
            if client == "cpp":
                command = [BIN / "tenfold", "load", "--server", target, "--shape=4", "--rate=20"]
                command.append("--duration=5m")
            environment = {k: v for k, v in clean_environment().items() if "proxy" not in k.lower()}
            environment["PYTHONPATH"] = str(ROOT / "client/python")
            caller = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(caller.kill)
            assert old.reached.wait(100)
            names.address = "127.0.0.2"
        # It takes about a second. Left to itself, gRPC would not look for 30.
        assert new.reached.wait(25)
