"""Exact quantiles of a file that is four times the server's memory limit."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest

import tenfold

LIMIT = 64 << 20
COLUMNS = 1024


def allocated_bytes(server):
    """What is resident, apart from the pages of files, which the kernel may drop at any time."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture(scope="module")
def values(data_root):
    x = np.random.default_rng(0).random((LIMIT // COLUMNS, COLUMNS), np.float32)
    np.save(data_root / "four-limits.npy", x)
    yield x
    (data_root / "four-limits.npy").unlink()


@pytest.mark.parametrize("axis", [None, 0])
def test_the_median_is_found_inside_the_limit(start_server, data_root, values, axis):
    server = start_server("--data-root", data_root, "--threads", 2, "--memory-limit", LIMIT)
    done = threading.Event()
    with tenfold.Client(server.address, timeout=120) as client:
        seen = [allocated_bytes(server)]

        def watch():
            while not done.wait(0.001):
                seen.append(allocated_bytes(server))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            median = client.median(client.open("four-limits.npy"), axis=axis)
        finally:
            done.set()
            watcher.join()
    # These values are multiples of 2**-24, so NumPy's mean of the middle two rounds only once.
    np.testing.assert_array_equal(median, np.median(values, axis=axis))
    assert max(seen) - seen[0] < LIMIT
