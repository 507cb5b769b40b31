"""The ops and their options."""

import builtins
import math
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tenfold
from tenfold._proto import OPS
from tests.python import exact
from tests.python.exact import assert_same_bits

ON_1_8_8_3 = {
    "sum": 20,
    "mean": 5,
    "prod": 192,
    "min": 1,
    "max": 8,
    "argmin": 0,
    "argmax": 1,
    "min_with_index": (1, 0),
    "max_with_index": (8, 1),
    "var": 9.5,
    "std": math.sqrt(9.5),
    "l1": 20,
    "l2": math.sqrt(138),
    "sum_square": 138,
    "log_sum": math.log(20),
    "logsumexp": 8 + math.log(2 + math.exp(-7) + math.exp(-5)),
    "any": True,
    "all": True,
    "count": 4,
    "abs_max": 8,
    "rms": math.sqrt(34.5),
    "median": 5.5,
    "first": 1,
    "last": 3,
    "mode": 8,
    "skew": -4.5 / 9.5**1.5,
    "kurtosis": 108.5 / 9.5**2 - 3,
    "mad": 2.5,
    "longest_run": 4,
    "count_runs": 1,
}


@pytest.mark.parametrize("op", ON_1_8_8_3)
def test_each_op_is_a_method(client, op):
    expected = ON_1_8_8_3[op]
    if isinstance(expected, float):
        expected = pytest.approx(expected, rel=0, abs=16 * math.ulp(expected))
    assert getattr(client, op)([1.0, 8.0, 8.0, 3.0]) == expected


@pytest.mark.parametrize("dtype", exact.DTYPES, ids=str)
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
def test_sum_and_mean_are_the_true_value_rounded_once(client, dtype, axis):
    x = exact.sample((5, 3, 7), dtype)
    result = client.reduce(x, ["sum", "mean"], axis=axis)
    assert list(result) == ["sum", "mean"]
    assert_same_bits(result["sum"], exact.total(x, axis))
    assert_same_bits(result["mean"], exact.total(x, axis, mean=True))


def test_reduce_gives_writable_arrays_and_methods_give_scalars(client):
    result = client.reduce([1, 2], "sum")
    assert type(result) is np.ndarray
    assert result.flags.writeable
    assert type(client.sum([1, 2])) is np.int64
    assert [type(part) for part in client.min_with_index(np.int8([1]))] == [np.int8, np.int64]


def test_keepdims(client):
    x = exact.sample((2, 3, 4))
    expected = exact.total(x, (0, 2), mean=True).reshape(1, 3, 1)
    assert_same_bits(client.mean(x, axis=(0, 2), keepdims=True), expected)


@pytest.mark.parametrize("dtype", ["bfloat16", ml_dtypes.bfloat16])
def test_dtype_rounds_once(client, dtype):
    # By way of float64 this is a tie, which would go down to 256.
    assert_same_bits(client.sum([256, 1, 2.0**-60], dtype=dtype), ml_dtypes.bfloat16(258))


def test_wrap(client):
    assert_same_bits(client.sum([100, 100], dtype=np.int8, wrap=True), np.int8(-56))


@pytest.mark.parametrize(
    "initial",
    [
        np.uint64(2**64 - 1),
        np.int64(1 - 2**63),
        np.True_,
        ml_dtypes.bfloat16(1.5),
        np.complex64(2j),
    ],
    ids=repr,
)
def test_initial_keeps_every_bit(client, initial):
    assert_same_bits(client.max(np.empty(0, initial.dtype), initial=initial), initial)


def test_last_and_ddof(client):
    assert client.argmax([8, 1, 8], last=True) == 2
    assert client.var(np.float32([1, 3]), ddof=1) == 2


def test_ddof_may_be_a_float(client):
    assert [client.var([1, 3], ddof=ddof) for ddof in (1.0, 1.5, np.float32(0.5))] == [2, 4, 4 / 3]
    with pytest.raises(tenfold.InvalidArgumentError, match="ddof"):
        client.var([1, 3], ddof=np.nan)


def test_options_that_are_equal_but_differ_are_not_confused(client):
    for zero in (0.0, -0.0, 0.0):
        assert_same_bits(client.max(np.empty(0), initial=zero), np.float64(zero))


@pytest.mark.parametrize(
    ("options", "axes", "batch_rank"),
    [
        ({}, (2, 3), 2),
        ({"axis": 0}, 2, 2),
        ({"axis": -1, "batch_axes": 0}, (0, 3), 1),
        ({"axis": (), "batch_axes": "all"}, (0, 1), 0),
    ],
)
def test_batch_axes(client, options, axes, batch_rank):
    x = exact.sample((2, 3, 4, 5))
    result = client.reduce(x, ["sum"], batch_rank=2, **options)
    assert_same_bits(result["sum"], exact.total(x, axes))
    assert result.batch_rank == batch_rank


def test_empty_groups_and_no_groups(client):
    assert_same_bits(client.sum(np.empty((0, 2), np.float32), axis=0), np.zeros(2, np.float32))
    assert client.max(np.empty((0, 3)), axis=1).shape == (0,)


def test_progress_is_reported_and_can_end_the_call(way, start_server):
    def stop(done, elements):
        raise InterruptedError(done, elements)

    flags = ("--max-expanded-elements", 1 << 40, "--max-elements", 1 << 40)
    target = way if way == "embedded" else start_server(*flags).address
    with tenfold.Client(target) as client, client.put(np.ones(1 << 20)) as t:
        with pytest.raises(InterruptedError) as raised:
            client.logsumexp(t.broadcast_to((1 << 20, 1 << 20)), progress=stop)
        assert raised.value.args[0] < raised.value.args[1] == 1 << 40
        assert client.sum(t, progress=lambda *_: None) == 1 << 20


def test_a_progress_callback_may_reduce_too(embedded):
    labels = np.random.default_rng(0).integers(50, size=1 << 16)
    ones, found = np.ones(labels.size, np.int64), []

    def reduce_too(*_):
        found.append(embedded.sum(ones, by=labels, groups=50).tolist())

    repeats = 1
    while not found:
        repeats *= 4
        x = np.broadcast_to(ones * 3, (repeats, labels.size))
        sums = embedded.sum(x, by=labels, groups=50, progress=reduce_too)
        assert sums.tolist() == (np.bincount(labels) * 3 * repeats).tolist()
    assert found[0] == np.bincount(labels).tolist()


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda n: client.sum(np.arange(n)), range(0, 400_000, 10_000)))
    assert sums == [n * (n - 1) // 2 for n in range(0, 400_000, 10_000)]


def test_describe(remote, embedded, narrow_client):
    info = remote.describe()
    assert embedded.describe()[:2] == info[:2]
    assert info.version == tenfold.__version__
    assert info.files_enabled
    assert info.limits.max_message_bytes == 64 << 20
    assert narrow_client.describe().limits.max_message_bytes == 16 << 10


def test_every_method_has_a_twin_in_the_module():
    names = {name for name in dir(tenfold.Client) if not name.startswith("_")} - {"close"}
    assert {*OPS.numbers, "open", "batch"} <= names <= set(dir(tenfold))
    assert tenfold.std(np.float32([[1, 5], [3, 5]]), axis=0).tolist() == [1, 0]
    assert not set(tenfold.__all__) & set(dir(builtins))
