"""States that a server with little memory must still hold."""

import math

import numpy as np

import tenfold


def test_a_stream_of_wide_range_fits_a_small_memory_limit(start_server):
    random = np.random.default_rng(0)
    x = np.ldexp(random.standard_normal((4, 10**6)), random.integers(-1000, 1000, (4, 10**6)))
    x[3] = -x[0]
    with tenfold.Client(start_server("--memory-limit", "512MiB").address) as client:
        sums = client.sum(x, axis=0)
    np.testing.assert_array_equal(sums, x[1] + x[2])


def test_twenty_thousand_states_merge_in_shuffled_order(client):
    random = np.random.default_rng(1)
    x = random.standard_normal(20_000)
    with tenfold.Client("embedded") as local:
        states = [
            local.partial(x[i : i + 1], "sum", full_shape=x.shape, origin=(i,))
            for i in random.permutation(x.size).tolist()
        ]
    assert client.merge(states)["sum"] == math.fsum(x)
