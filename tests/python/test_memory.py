"""What a server really allocates, as the kernel sees it."""

import numpy as np

import tenfold
from tests.support.memory import peak_bytes

MIB = 1 << 20


def test_a_streams_memory_does_not_follow_its_input(start_server):
    server = start_server("--threads", 2, "--memory-limit", "2GiB")
    x = np.zeros(512 * MIB, np.uint8)  # Untouched pages take no memory here.
    with tenfold.Client(server.address, timeout=120) as client:
        before = peak_bytes(server.process.pid)
        assert client.sum(x) == 0
        assert peak_bytes(server.process.pid) - before < x.nbytes / 4
        # The measure does see memory that is held.
        client.put(x[: x.size // 2])
        assert peak_bytes(server.process.pid) - before > x.nbytes / 4


def test_many_groups_of_few_elements_are_not_charged_for_spills(start_server):
    server = start_server("--threads", 2, "--memory-limit", "1GiB")
    x, labels = np.arange(1000.0), np.arange(1000) // 2
    with tenfold.Client(server.address, timeout=120) as client:
        assert client.sum(x, by=labels, groups=10**6)[:3].tolist() == [1, 5, 9]
        assert client.var(x, by=labels, groups=200_000)[:3].tolist() == [0.25] * 3
        assert client.corr(x, x, weights=x, by=labels, groups=40_000)[1] == 1
