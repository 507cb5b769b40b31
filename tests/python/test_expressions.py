"""Elementwise steps and joins have the bits of NumPy's, and both clients agree bit for bit."""

import functools
import operator
import random
import re

import ml_dtypes
import numpy as np
import pytest

import tenfold
from tenfold import lazy
from tenfold._proto import OPS
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_inputs import LAYOUTS

A, B = exact.sample((30, 200)), exact.sample((200,), np.float64, seed=1)
N = np.arange(-100, 100, dtype=np.int16)

FORMULAS = {
    "arithmetic": lambda m, a, b, n: (a * 2 + b) / 3 - n,
    "reflected": lambda m, a, b, n: 1 - 0.1 * a + 2 / (B + b),
    "weak numbers": lambda m, a, b, n: a * 0.1 + 7,
    "strong numbers": lambda m, a, b, n: a * np.float64(0.1) + np.int8(7),
    "integers": lambda m, a, b, n: -n * 3 + n**2 - True,
    "division of integers": lambda m, a, b, n: n / 7 + n**2.0,
    "roots": lambda m, a, b, n: m.sqrt(abs(a - n)),
    "extremes": lambda m, a, b, n: m.minimum(m.maximum(a, 0.25), b),
    "comparisons": lambda m, a, b, n: (
        (a > 0.1) & ~(b <= a) | (n == 3) | (n != n) | (a < b) & (n >= 9)
    ),
    "classes": lambda m, a, b, n: m.isnan(m.sqrt(a)) | m.isinf(1 / (n * 1.0)) & m.isfinite(b),
    "where": lambda m, a, b, n: m.where(a > b, a, 0.1) + m.where(n < 0, 1, n),
    "astype": lambda m, a, b, n: b.astype(np.float32) + n.astype("float16"),
    "views": lambda m, a, b, n: (a - b)[::-2, 5:].T.reshape(5, -1) * n[0],
    "numpy's functions": lambda m, a, b, n: np.sqrt(np.abs(np.subtract(a, 1))),
    "joins": lambda m, a, b, n: m.concatenate([a[:2] + 1, b[None], n[None]], 0)[1:] * 2,
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_a_formula_has_numpys_bits(any_client, formula):
    with np.errstate(all="ignore"):
        expected = formula(np, A, B, N)
    with any_client.put(B) as stored:
        tensor = formula(tenfold, lazy(A), stored, lazy(N))
        assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
        assert_same_bits(any_client.read(tensor), expected)
        assert_same_bits(any_client.sum(tensor, axis=0), exact.total(expected, 0))


def test_an_integer_step_that_would_wrap(client):
    doubled = lazy(np.int8([100])) * 2
    with pytest.raises(tenfold.OutOfRangeError):
        client.sum(doubled)
    assert client.sum(doubled, wrap=True) == -56


def test_missing_spreads_through_steps(client):
    gappy = np.ma.array([1, 2, 4], mask=[0, 1, 0])
    assert client.read(lazy([10, 20, 40]) + gappy).tolist() == [11, None, 44]
    with client.put(lazy(gappy)[::-1] * 2) as stored:
        assert client.mean(stored) == 5


def test_a_shared_step_is_sent_once(client):
    x = lazy([1.0])
    for _ in range(60):
        x = x + x
    assert client.sum(x) == 2.0**60


def test_what_cannot_be_lazy_says_so(client):
    x = lazy([1.0])
    for call, message in (
        (lambda: bool(x > 0), "no truth value"),
        (lambda: np.cbrt(x), "np.cbrt cannot be lazy"),
        (lambda: x + np.ones(2) + np.ones(3), "broadcast"),
        (lambda: functools.reduce(operator.add, [x] * 2000), "at most 1000"),
        (lambda: tenfold.concatenate([x, [[1]]]), "part 1 has shape"),
        (lambda: client.sum(x, axis="time"), "no axis is named 'time'"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def outcome(client, x, op, options):
    try:
        result = client.reduce(x, [op], **options)
    except tenfold.Error as error:
        # Of several groups that overflow, the one that is quoted is the first to be finished.
        return type(error), error.code, error.field, re.sub("is [^,]*, which", "", str(error))
    parts = [*(result[op] if isinstance(result[op], tuple) else [result[op]]), result.counts]
    return [
        (
            type(part),
            part.dtype,
            part.shape,
            np.asarray(part).tobytes(),
            np.ma.getmask(part).tobytes(),
        )
        for part in parts
        if part is not None
    ]


def test_embedded_and_remote_agree_in_bits_and_in_errors(embedded, remote):
    rng = random.Random(0)
    needs = {"quantile": {"q": [0.1, 0.5]}, "topk": {"k": 2}}
    succeeded = 0
    for seed in range(600):
        op, dtype = rng.choice(list(OPS.numbers)), rng.choice(exact.DTYPES)
        x = exact.sample((rng.randint(2, 5), 4, rng.choice([5, 70, 900])), dtype, seed)
        layouts = [name for name in LAYOUTS if name != "big-endian" or dtype.kind != "V"]
        x = LAYOUTS[rng.choice(layouts)](x)
        extras = {
            "keepdims": True,
            "dtype": rng.choice(exact.DTYPES),
            "skip_nan": True,
            "mask": exact.sample(x.shape[1:], bool, seed),
            "weights": abs(exact.sample(x.shape[-1:], np.float32, seed)),
            "by": exact.sample((len(x), 1, 1), np.uint8, seed) % 3,
        }
        options = {name: value for name, value in extras.items() if rng.random() < 0.15}
        options.update(needs.get(op, {}), axis=rng.choice([None, 0, -1, (0, 2), (), 1, 1, 3]))
        if op in ("dot", "cov", "corr", "cosine", "slope"):
            options["other"] = x[::-1]
        here, there = outcome(embedded, x, op, options), outcome(remote, x, op, options)
        assert here == there, (seed, op, dtype, options)
        succeeded += isinstance(here, list)
    assert succeeded > 300


@pytest.mark.parametrize(("dtype", "sign"), [(np.int64, 1), (np.int64, -1), (np.uint64, 1)])
def test_long_integers_are_rounded_once_to_bfloat16(client, dtype, sign):
    tie = 2**60 + 2**52
    x = np.array([sign * n for n in (tie - 1, tie, tie + 1, 257, 259)], dtype)
    rounded = client.max(lazy(x).astype("bfloat16"), axis=(), dtype="float64")
    assert rounded.tolist() == [sign * n for n in (2**60, 2**60, 2**60 + 2**53, 256, 260)]


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u8", "f2", "f4", "f8"])
def test_where_and_concatenate_promote_bfloat16_as_adding_does(embedded, dtype):
    a, b = np.array([0.3, 2], ml_dtypes.bfloat16), np.array([1, 77], dtype)
    common = (lazy(a) + b).read().dtype
    assert (lazy(a) + b).dtype == common
    wide = np.concatenate([a.astype(common), b.astype(common)])
    for made, expected in (
        (tenfold.where([True, False], a, b), wide[[0, 3]]),
        (tenfold.where([True, False], b, a), wide[[2, 1]]),
        (tenfold.concatenate([a, b]), wide),
    ):
        assert made.dtype == common
        assert_same_bits(made.read(), expected)
