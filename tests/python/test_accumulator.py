"""An Accumulator has the bits of one call on all its batches."""

import copy
import pickle

import numpy as np
import pytest

import tenfold
from tenfold import Accumulator
from tests.python import exact
from tests.python.exact import assert_same_bits


def assert_same_result(found, expected):
    assert list(found) == list(expected)
    for op in expected:
        parts = (one if isinstance(one, tuple) else [one] for one in (found[op], expected[op]))
        for ours, theirs in zip(*parts, strict=True):
            assert type(ours) is type(theirs), op
            assert_same_bits(ours, theirs)
            assert_same_bits(np.ma.getmaskarray(ours), np.ma.getmaskarray(theirs))


@pytest.mark.parametrize("axis", [None, 0, 1, (1, 2)])
@pytest.mark.parametrize("dtype", ["f4", "i2", "c8"])
def test_batches_and_merges_have_the_bits_of_one_call(client, axis, dtype):
    x = exact.sample((9, 9, 5), dtype)
    x[-1, -1], x[4, 4] = x[0, 0], x[0, 0]
    ops, options = ["sum", "var", "max", "argmax", "min_with_index", "first", "last"], {}
    if dtype != "c8":
        ops, options = [*ops, "topk"], {"k": 3}
    batches = np.split(x, [0, 2, 2, 3, 7], axis=np.min(axis or 0))
    head, tail = (Accumulator(ops, axis, client=client, **options) for _ in range(2))
    for number, batch in enumerate(batches):
        (head if number < 3 else tail).update(batch)
    head.merge(pickle.loads(pickle.dumps(tail)))
    assert_same_result(head.result(), client.reduce(x, ops, axis, **options))


def test_runs_go_on_across_batches(client):
    x = np.random.default_rng(0).random((60, 7)) < 0.8
    ops = ["longest_run", "count_runs"]
    runs = Accumulator(ops, 0, client=client)
    for batch in np.split(x, [1, 5, 6, 30]):
        runs.update(batch)
    assert_same_result(runs.result(), client.reduce(x, ops, 0))


def test_each_batch_has_its_own_operands(any_client):
    x, y = exact.sample((2, 300, 20))
    operands = {
        "other": y,
        "weights": abs(exact.sample((300, 1), seed=1)),
        "by": np.arange(300)[:, None] % 3 * 10**12,
        "mask": exact.sample(x.shape, bool),
    }
    operands["mask"][:100] = False
    ops, groups = ["mean", "cov"], [0, 7, 2 * 10**12]
    total = Accumulator(ops, 0, client=any_client, groups=groups)
    for first in (0, 100, 200):
        own = {name: operand[first : first + 100] for name, operand in operands.items()}
        total.update(x[first : first + 100], **(own if first else own | {"mask": None}))
    assert_same_result(total.result(), any_client.reduce(x, ops, 0, groups=groups, **operands))


def test_the_reduced_extents_of_batches_may_differ(client):
    batches = [exact.sample((n, length, 4), seed=n) for n, length in [(2, 7), (3, 1), (1, 30)]]
    spread, best = (Accumulator(op, (0, 1), client=client) for op in ("std", "argmax"))
    for batch in batches:
        spread.update(batch)
    rows = np.concatenate([batch.reshape(-1, 4) for batch in batches])
    assert_same_bits(spread.result(), client.std(rows, 0))
    best.update(batches[0])
    with pytest.raises(tenfold.InvalidArgumentError, match="full shape"):
        best.update(batches[1])


def test_a_failed_update_loses_nothing(client):
    total = Accumulator("max_with_index", 0, client=client)
    with pytest.raises(ValueError, match="no batch"):
        total.result()
    total.update(np.int8([[1, 5]]))
    before = copy.copy(total)
    for bad in (np.int8([[9, 9, 9]]), np.int16([[9, 9]]), tenfold.lazy(np.int8([[99, 9]])) * 2):
        with pytest.raises(tenfold.Error):
            total.update(bad)
    total.update(np.int8([[3, 2]]))
    assert [part.tolist() for part in total.result()] == [[3, 5], [1, 0]]
    assert [part.tolist() for part in before.result()] == [[1, 5], [0, 0]]


def test_one_op_on_numbers_gives_a_scalar():
    total = Accumulator("sum")
    for number in (1e100, 1.0, -1e100):
        total.update(number)
    total.merge(total)
    assert repr(total.result()) == repr(np.float64(2))


def test_named_axes_must_agree():
    total, x = Accumulator("sum", "time"), tenfold.lazy(np.ones((2, 2, 2)))
    total.update(x.with_dims(["time", "y", "x"]))
    with pytest.raises(ValueError, match="the batch has the axes"):
        total.update(x.with_dims(["time", "x", "y"]))


def test_what_cannot_be_accumulated_says_why(client):
    for op, options, message in (
        ("median", {}, "no partial state"),
        ("sum", {"axis": ()}, "along a reduced axis"),
        ("sum", {"by": [0, 1]}, "groups"),
        ("sum", {"by": ["a", "b"]}, "list the labels"),
    ):
        with pytest.raises(ValueError, match=message):
            Accumulator(op, client=client, **options).update([1, 2])
