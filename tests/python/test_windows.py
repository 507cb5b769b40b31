"""Rolling and cumulative reductions, through the API."""

from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits

INF, NAN = np.inf, np.nan


def values_of(client, tensor):
    """As a list, with None for what is missing."""
    return np.ma.asarray(client.compute(tensor)[0]).tolist()


def rolling(values, *arguments, dtype=np.float64, **options):
    return tenfold.lazy(np.array(values, dtype)).rolling(*arguments, axis=0, **options)


def test_a_huge_element_or_an_infinity_leaves_with_its_window(client):
    assert values_of(client, rolling([1e100, 1, 1, 1], 2).sum()) == [None, 1e100, 2, 2]
    assert values_of(client, rolling([INF, 1, 2, 3], 2).sum()) == [None, INF, 3, 5]
    assert values_of(client, rolling([1e9, 3, 5, 5, 5], 3).std())[-1] == 0


def test_a_prefix_is_the_true_sum(client):
    terms = tenfold.lazy(np.array([1e100, 1, -1e100]))
    assert values_of(client, terms.cumsum(0)) == [1e100, 1e100, 1]


def test_a_prefix_of_float32_ones_passes_two_to_the_24():
    sums = tenfold.lazy(np.broadcast_to(np.float32(1), 2**25)).cumsum(0).compute()
    assert sums[-1] == 2**25
    assert np.array_equal(sums[::4097], np.arange(1, 2**25 + 1, 4097).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", ["sum", "mean", "var", "std", "min", "max", "median"])
def test_no_outlier_leaves_a_trace(op, dtype):
    limits = np.finfo(dtype)
    outliers = [1e9, -1e30, limits.max, limits.smallest_subnormal, INF, -INF, NAN]
    plain = np.random.default_rng(1).normal(size=(700, len(outliers))).astype(dtype)
    spoiled = plain.copy()
    spoiled[100] = outliers
    for size in (2, 365):
        of_plain, of_spoiled = (
            getattr(tenfold.lazy(x).rolling(size, axis=0), op)().compute() for x in (plain, spoiled)
        )
        assert_same_bits(of_spoiled.data[100 + size :], of_plain.data[100 + size :])
        alone = getattr(tenfold, op)(spoiled[100 : 100 + size], axis=0)
        assert_same_bits(of_spoiled.data[99 + size], alone)


@pytest.mark.parametrize("size", [4, 5, 600])
def test_quantiles_are_the_true_values(size):
    x = exact.sample(900)
    levels = [0.1, 0.5]
    actual = tenfold.lazy(x).rolling(size, axis=0, min_count=1).quantile(levels).compute()
    assert actual.shape == (2, 900)
    for end in range(1, 901, 7):
        window = sorted(x[max(end - size, 0) : end].tolist())
        for slot, level in enumerate(levels):
            rank, fraction = divmod(Fraction(level * (len(window) - 1)), 1)
            low, high = Fraction(window[rank]), Fraction(window[rank + (fraction > 0)])
            assert actual[slot, end - 1] == exact.rounded(low + fraction * (high - low), x.dtype)


@pytest.mark.parametrize("size", [1, 4, 5, 12])
@pytest.mark.parametrize("center", [False, True])
def test_windows_lie_where_xarrays_do(client, size, center):
    x = np.array([3, 1, NAN, 4, 1, 5, NAN, NAN, 9, 2])
    for min_count in (None, 1):
        expected = xr.DataArray(x, dims="t").rolling(t=size, center=center, min_periods=min_count)
        actual = rolling(x, size, center=center, min_count=min_count).sum(skip_nan=True)
        assert values_of(client, actual) == np.ma.masked_invalid(expected.sum().values).tolist()


def test_what_is_missing_takes_no_part_in_a_prefix(client):
    x = tenfold.lazy(np.array([NAN, 2, NAN, 1, 3]))
    assert values_of(client, x.cumsum(0, skip_nan=True)) == [None, 2, 2, 3, 6]
    assert values_of(client, x.cumsum(0, skip_nan=True, min_count=0)) == [0, 2, 2, 3, 6]
    assert values_of(client, x.cummin(0, skip_nan=True)) == [None, 2, 2, 1, 1]
    assert np.isnan(values_of(client, x.cummax(0))).all()


def test_an_index_counts_from_where_its_window_would_begin(client):
    windows = rolling([5, 1, 7, 2], 3, min_count=1)
    assert values_of(client, windows.argmax()) == [2, 1, 2, 1]
    assert values_of(client, windows.count()) == [1, 2, 3, 3]


def test_pairs_and_weights_move_with_the_values(client):
    x, y, w = (exact.sample(40, np.float64, seed) for seed in range(3))
    moving = client.compute(rolling(x, 6).corr(y), rolling(x, 6).mean(weights=w))
    assert moving[0][25] == tenfold.corr(x[20:26], y[20:26])
    assert moving[1][25] == tenfold.mean(x[20:26], weights=w[20:26])


def test_times_keep_their_type():
    days = np.array(["2020-01-03", "2020-01-01", "NaT", "2020-01-05", "2020-01-09"], "M8[D]")
    means = tenfold.lazy(days).rolling(2, axis=0, min_count=1).mean().compute()
    expected = ["2020-01-03", "2020-01-02", "NaT", "NaT", "2020-01-07"]
    assert np.asarray(means).astype(str).tolist() == expected


def test_an_empty_axis_has_no_windows(client):
    nothing = tenfold.lazy(np.zeros((0, 3)))
    results = client.compute(nothing.cummax(0), nothing.rolling(2, axis=1).median())
    assert [result.shape for result in results] == [(0, 3), (0, 3)]


def test_the_wettest_days_of_each_year_are_one_read(client, files, data_root):
    rain = np.random.default_rng(2).gamma(0.3, 5, (730, 16, 32)).astype(np.float32)
    dataset = xr.Dataset({"pr": (("time", "y", "x"), rain)}, {"time": np.arange(730)})
    dataset.to_netcdf(data_root / "rain.nc", encoding={"pr": {"chunksizes": (1, 16, 32)}})
    sums = client.open("rain.nc", "pr").rolling(5, axis="time").sum()
    assert (sums.dims, sums.shape) == (("time", "y", "x"), rain.shape)
    wettest = sums.max(axis="time", by=(np.arange(730) // 365)[:, None, None])
    assert client.explain(wettest).reads == 1
    windows = np.lib.stride_tricks.sliding_window_view(rain[:, 0, :2], 5, axis=0)
    totals = exact.total(windows, -1)
    expected = np.stack([totals[:361].max(axis=0), totals[361:].max(axis=0)])
    assert_same_bits(wettest.compute()[:, 0, :2].filled(), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x.rolling(0, axis=0).sum(), "rolling.size: 0 is out of range"),
        (lambda x: x.rolling(2**24 + 1, axis=0).sum(), "runs from 1 to 16777216"),
        (lambda x: x.rolling(2, axis=0).prod(), "prod of float64 is not exact"),
        (lambda x: x.rolling(2, axis=0).logsumexp(), "not exact"),
        (lambda x: x.rolling(2, axis=0).sum(keepdims=True), "the windows are the groups"),
        (lambda x: x.rolling(2, axis=0).sum(by=[0, 0, 1]), "the windows are the groups"),
    ],
)
def test_a_refusal_says_why(build, message):
    with pytest.raises(tenfold.InvalidArgumentError, match=message):
        build(tenfold.lazy(np.ones(3))).compute()


def test_a_server_limits_the_work_of_an_op_that_reads_each_window(remote):
    windows = tenfold.lazy(np.zeros(2**16, np.int8)).rolling(2**16, axis=0)
    with pytest.raises(tenfold.InvalidArgumentError, match="this op reads each window in full"):
        remote.compute(windows.argmax())
    assert remote.compute(windows.max())[0][-1] == 0


def test_a_chain_of_prefixes_is_cut_to_fit_a_small_server(start_server, tmp_path):
    """Each prefix fits on its own, and there is no room for copies of all the years."""
    zarr.create_array(tmp_path / "pr.zarr", shape=(7300, 64, 128), chunks=(1, 64, 128), dtype="f4")
    server = start_server("--memory-limit", "512MiB", "--data-root", str(tmp_path))
    with tenfold.Client(server.address, retries=0) as client:
        rain, spells = client.open("pr.zarr"), []
        for first in range(0, 7300, 365):
            is_dry = rain[first : first + 365] < 1
            total = is_dry.cumsum(0).astype("f8")
            spells.append((total - tenfold.where(is_dry, 0, total).cummax(0)).max(0))
        assert client.explain(*spells).working_bytes < 300 << 20
