"""What a flood of HTTP queries really takes, as the kernel sees it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr

from tests.support.memory import peak_bytes
from tests.support.queries import Port
from tests.support.web import Site

MIB = 1 << 20


def test_large_replies_stay_inside_the_limit_with_a_full_cache(start_server, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(2 * MIB, np.float64))
    zarr.create_array(tmp_path / "x.zarr", data=np.ones((160, MIB // 8)), chunks=(1, MIB // 8))
    with Site() as site:
        site.upload(tmp_path / "x.zarr", "/x.zarr")
        server = start_server(
            *("--http-listen", "127.0.0.1:0", "--data-root", tmp_path, "--threads", 2),
            *("--memory-limit", "128MiB", "--cache-size", "128MiB", "--queue-timeout", "300s"),
            *("--mount", f"far={site.url}"),
            environment={"no_proxy": "127.0.0.1"},
        )
        port, before = Port(server.http_address), peak_bytes(server.process.pid)
        for first in range(0, 160, 2):
            port.body(f"/v1/reduce/far/x.zarr?op=sum&sel=0={first}:{first + 2}")
    assert server.metric('tenfold_cache_bytes{kind="chunk"}') > 32 * MIB
    assert server.metric('tenfold_cache_evictions_total{kind="chunk"}') > 0

    def ask(number):
        query = ["format=npy", "format=json&sel=0=:500000", "format=csv&sel=0=:500000"][number % 3]
        answer = port.ask(f"/v1/read/~/x.npy?{query}")
        return answer.status, len(answer.body) > 10**6, "Retry-After" in answer.headers

    with ThreadPoolExecutor(48) as callers:
        outcomes = set(callers.map(ask, range(48)))
    assert outcomes - {(429, False, True)} == {(200, True, False)}
    # The server lets freed memory lie until it is over its limit, by at most 32 MiB.
    assert peak_bytes(server.process.pid) - before < 160 * MIB
    too_long = port.ask("/v1/read/~/x.npy?format=csv")
    assert (too_long.status, too_long.error["code"]) == (400, "RESOURCE_EXHAUSTED")
