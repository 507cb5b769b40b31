"""Ends, runs, modes, shapes, slopes and NumPy's quantiles, as callers reach them.

tests/core/order has the property tests of all but `slope`.
"""

import itertools
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.stats
import xarray as xr
import zarr

import tenfold
from tenfold._proto import METHODS
from tests.python import exact
from tests.python.exact import assert_same_bits

REALS = [np.dtype(bool), *exact.INTEGERS, *exact.FLOATS]


def run_lengths(truths):
    return [len(list(run)) for is_true, run in itertools.groupby(truths) if is_true]


def true_slope(x, y, weights):
    x, y, weights = ([Fraction(value) for value in row.tolist()] for row in (x, y, weights))
    total = sum(weights)
    x_mean, y_mean = (sum(map(Fraction.__mul__, weights, row)) / total for row in (x, y))
    joint = sum(w * (a - x_mean) * (b - y_mean) for w, a, b in zip(weights, x, y, strict=True))
    return joint / sum(w * (b - y_mean) ** 2 for w, b in zip(weights, y, strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_slope_is_the_true_value_rounded_once(embedded, seed):
    rng = np.random.default_rng(seed)
    shape = (9, int(rng.integers(20, 80)))
    x, y = (exact.sample(shape, rng.choice(REALS), seed + 100 * i) for i in range(2))
    if seed % 4 == 0:  # The spread is tiny beside the mean.
        y = 2.0**52 + rng.integers(0, 9, shape)
    weights = rng.integers(1, 5, shape) if seed % 3 == 0 else np.ones(shape, int)
    dtype = rng.choice([np.float32, np.float64])
    expected = [exact.rounded(true_slope(*rows), dtype) for rows in zip(x, y, weights, strict=True)]
    operands = {"other": y} | ({"weights": weights} if seed % 3 == 0 else {})
    assert_same_bits(embedded.reduce(x, "slope", 1, dtype=dtype, **operands), dtype(expected))
    turned = {role: operand.T.copy() for role, operand in operands.items()}
    assert_same_bits(
        embedded.reduce(x.T.copy(), "slope", 0, dtype=dtype, **turned), dtype(expected)
    )
    parts = [
        embedded.partial(
            x[:, cut],
            "slope",
            1,
            dtype=dtype,
            full_shape=shape,
            origin=(0, cut.start),
            **{role: operand[:, cut] for role, operand in operands.items()},
        )
        for cut in (slice(7, None), slice(0, 7))
    ]
    assert_same_bits(embedded.merge(parts)["slope"], dtype(expected))


def test_a_slope_against_a_constant_or_an_infinity_is_nan(client):
    assert client.slope([1, 3, 5], [10, 11, 12]) == 2
    assert np.isnan(client.slope([1, 3, 5], [7, 7, 7]))
    assert np.isnan(client.slope([1, np.inf, 5], [1, 0, 3]))


def test_the_definitions_are_scipy_s(client):
    x = np.random.default_rng(0).gamma(2, size=(5, 200))
    found = client.reduce(x, ["skew", "kurtosis", "mad", "var"], 1)
    np.testing.assert_allclose(found["skew"], scipy.stats.skew(x, 1), 1e-13)
    np.testing.assert_allclose(found["kurtosis"], scipy.stats.kurtosis(x, 1), 1e-12)
    np.testing.assert_allclose(found["mad"], scipy.stats.median_abs_deviation(x, 1), 1e-14)
    assert_same_bits(found["var"], client.var(x, 1))
    assert_same_bits(client.mode(x.round(), 1), scipy.stats.mode(x.round(), 1).mode)


@pytest.mark.parametrize("scale", [2.0**-1074, 2.0**-300, 2.0**300, 2.0**960])
def test_a_shape_does_not_depend_on_scale_or_offset(client, scale):
    x = np.array([0.0, 1, 1, 2, 7])
    for op in ("skew", "kurtosis"):
        assert_same_bits(client.reduce((x + 2**52) * scale, op), client.reduce(x, op))


@pytest.mark.parametrize("method", METHODS.numbers)
def test_each_quantile_method_is_numpy_s(client, method):
    q = np.arange(41) / 40
    for size in (1, 2, 5, 8, 20):
        x = np.random.default_rng(size).integers(1, 1000, (3, size))
        found, theirs = (m.quantile(x, q, 1, method=method) for m in (client, np))
        assert found.dtype == theirs.dtype
        np.testing.assert_allclose(found, theirs, 1e-14)


def test_weighted_quantiles_are_numpy_s_and_xarray_s(client):
    rng = np.random.default_rng(1)
    x, q = rng.uniform(1, 2, (4, 10)), np.arange(21) / 20
    for weights in (np.ones(10), rng.integers(0, 4, 10), rng.random(10)):
        options = {"method": "inverted_cdf", "weights": weights}
        assert_same_bits(client.quantile(x, q, 1, **options), np.quantile(x, q, 1, **options))
        weighted = xr.DataArray(x).weighted(xr.DataArray(weights, dims="dim_1"))
        theirs = weighted.quantile(q, dim="dim_1")
        np.testing.assert_allclose(client.quantile(x, q, 1, weights=weights), theirs, 1e-13)


def test_cumulative_weights_are_exact(client):
    # The light element takes 2^-200 of the window, and the heavy ones cancel.
    assert client.median([-1.0, 0.5, 1], weights=[2.0**200, 1, 2.0**200]) == 2.0**-201


def test_times(client):
    days = np.array(["NaT", "2020-01-05", "2020-01-02", "2020-01-05", "2020-01-03"], "M8[D]")
    found = client.reduce(days, ["first", "last", "mode"])
    assert [str(value) for value in found.values()] == ["NaT", "2020-01-03", "NaT"]
    found = client.reduce(days, ["first", "last", "mode"], skip_nan=True)
    assert [str(value) for value in found.values()] == ["2020-01-05", "2020-01-03", "2020-01-05"]


def test_the_ends_of_complex_numbers(client):
    z = np.complex64([[np.nan, 1 + 2j, 3 - 4j, complex(0, np.nan)]] * 2)
    assert client.first(z, 1, skip_nan=True).tolist() == [1 + 2j] * 2
    assert client.last(z, 1, skip_nan=True, dtype="complex128").tolist() == [3 - 4j] * 2


@pytest.mark.parametrize("period", [None, 3])
def test_dry_spells_of_a_file_with_a_chunk_for_each_day_are_one_read(client, folder, period):
    rain = np.random.default_rng(2).exponential(0.5, (200, 32, 64)).astype(np.float32)
    rain[::37, 0] = np.nan
    zarr.create_array(folder / "rain.zarr", data=rain, chunks=(1, 32, 64), compressors=None)
    labels = np.arange(200) // 23 % (period or 200)
    t = client.open(f"{folder.name}/rain.zarr")
    with client.batch() as batch:
        longest = batch.longest_run(t < 1, 0, by=labels[:, None, None])
        count = batch.count_runs(t < 1, 4, 0, by=labels[:, None, None])
        assert batch.explain().chunks == 200
    for label, column in itertools.product(np.unique(labels), range(64)):
        lengths = run_lengths((rain[:, 0, column] < 1) & (labels == label))
        assert longest.result()[label, 0, column] == max(lengths)
        assert count.result()[label, 0, column] == sum(length >= 4 for length in lengths)


@pytest.mark.parametrize("step", [1, -1])
def test_streams_have_the_bits_of_one_call(embedded, narrow_client, step):
    x = np.random.default_rng(3).poisson(3, (9000, 64)).astype(np.float64)[::step]
    by = (np.arange(9000) // 50 % 7)[:, None]
    for ops in (["longest_run", "count_runs", "first", "last", "kurtosis"], ["mode", "mad"]):
        streamed, whole = (c.reduce(x, ops, 0, by=by) for c in (narrow_client, embedded))
        for op in ops:
            assert_same_bits(streamed[op], whole[op])


def test_runs_of_a_state_that_grows_end_at_its_gaps(client):
    def part(origin, length):
        return client.partial(
            np.ones(length, bool), "longest_run", full_shape=[None], origin=[origin]
        )

    apart = client.merge([part(9, 4), part(0, 3), part(5, 2)], partial=True)
    assert client.merge([apart])["longest_run"] == 4
    assert client.merge([apart, part(7, 2)])["longest_run"] == 8


def test_dask_has_the_bits_of_one_call(embedded):
    x = np.random.default_rng(4).poisson(2, (60, 5)).astype(np.float32)
    for ops, options in (
        (["first", "last", "skew", "longest_run", "count_runs"], {"min_length": 3}),
        (["mode", "mad", "median"], {}),
        (["quantile"], {"q": [0.3], "method": "hazen"}),
        (["quantile", "median"], {"q": [0.3], "method": "inverted_cdf", "weights": x + 1.0}),
    ):
        chunked = da.from_array(x, (7, 2))
        lazy = tenfold.dask.reduce(chunked, ops, 0, target="embedded", task_bytes=64, **options)
        for op, expected in embedded.reduce(x, ops, 0, **options).items():
            assert lazy[op].dtype == expected.dtype
            assert_same_bits(lazy[op].compute(scheduler="sync"), expected)


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("longest_run", {}, "spec.axes: 2 axes are reduced"),
        ("count_runs", {"axis": 0, "min_length": 0}, "spec.min_length: 0 is out of range"),
        ("sum", {"min_length": 2}, "only count_runs takes it"),
        ("median", {"weights": [1, -1]}, "weights: one is negative"),
        ("quantile", {"q": 0, "method": "hazen", "weights": [1, 1]}, "linear or inverted_cdf"),
        ("mode", {"weights": [1, 1]}, "mode has no weighted form"),
        ("first", {"min_count": 0}, "0 allows empty groups"),
    ],
)
def test_refusals_say_why(client, op, options, message):
    with pytest.raises(tenfold.InvalidArgumentError, match=message):
        client.reduce(np.ones((2, 2)), op, **options)


@pytest.mark.parametrize("op", ["mode", "mad"])
def test_ops_on_whole_groups_have_no_partial_state(client, op):
    with pytest.raises(tenfold.InvalidArgumentError, match=f"{op} has no partial state"):
        client.partial([1, 2], op, full_shape=[3], origin=[0])
