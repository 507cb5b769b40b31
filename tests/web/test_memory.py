"""What a flood of HTTP queries really takes, as the kernel sees it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.memory import peak_bytes
from tests.support.queries import Port

MIB = 1 << 20


def test_large_replies_stay_inside_the_limit(start_server, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(MIB, np.float64))
    flags = ("--memory-limit", "128MiB", "--threads", 2, "--queue-timeout", "300s")
    server = start_server("--http-listen", "127.0.0.1:0", "--data-root", tmp_path, *flags)
    port, before = Port(server.http_address), peak_bytes(server.process.pid)

    def ask(_):
        answer = port.ask("/v1/read/~/x.npy?format=npy")
        return answer.status, len(answer.body) > 8 * MIB, "Retry-After" in answer.headers

    with ThreadPoolExecutor(48) as callers:
        outcomes = set(callers.map(ask, range(48)))
    assert outcomes - {(429, False, True)} == {(200, True, False)}
    # The server lets freed memory lie until it is over its limit, by at most 32 MiB.
    assert peak_bytes(server.process.pid) - before < 160 * MIB
    too_long = port.ask("/v1/read/~/x.npy?format=csv")
    assert (too_long.status, too_long.error["code"]) == (400, "RESOURCE_EXHAUSTED")
