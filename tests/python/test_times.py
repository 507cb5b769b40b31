"""datetime64 and timedelta64 give times, exact to their unit, with NaT as NumPy has it."""

from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
import tenfold.xarray

pytestmark = [
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning"),
]

NAT = np.iinfo(np.int64).min
DAYS = np.array(["2020-01-05", "NaT", "1969-12-31", "2400-02-29"], "M8[D]")


def assert_same(found, expected):
    assert (found.dtype, np.shape(found)) == (expected.dtype, np.shape(expected))
    assert np.asarray(found).astype("i8").tolist() == np.asarray(expected).astype("i8").tolist()


def exact(op, times, skip_nan):
    """For each row, in Python's integers. Halves round to even."""
    results = []
    for row in times.astype("i8").tolist():
        row = sorted(count for count in row if count != NAT or not skip_nan)
        if not row or row[0] == NAT:
            results.append(NAT)
            continue
        middle = Fraction(row[len(row) // 2] + row[(len(row) - 1) // 2], 2)
        mean = Fraction(sum(row), len(row))
        results.append(round({"min": row[0], "max": row[-1], "mean": mean, "median": middle}[op]))
    return np.array(results).astype(times.dtype.newbyteorder("="))


def random_times(dtype, shape):
    rng = np.random.default_rng(1)
    counts = rng.integers(NAT + 1, -(NAT + 1), shape)  # A float64 holds few of these.
    counts[1, 2] = counts[2] = counts[3, :2] = NAT
    return counts.astype(dtype)


@pytest.mark.parametrize("dtype", ["M8[ns]", ">M8[s]", "m8[15m]"])
@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("length", [6, 3000])
def test_statistics_are_exact(any_client, dtype, skip_nan, length):
    times = random_times(dtype, (5, length))
    ops = ["max", "mean", "median"]
    together = any_client.reduce(times, ops, 1, skip_nan=skip_nan)
    assert list(together) == ops
    for op in ops:
        assert_same(together[op], exact(op, times, skip_nan))
    for op in "min", *ops:
        found = any_client.reduce(times.T, op, 0, skip_nan=skip_nan)
        assert_same(found, exact(op, times, skip_nan))


def test_nat_is_where_numpy_has_it(client):
    times = random_times("M8[us]", (5, 6))
    for op in "min", "max", "argmin", "argmax":
        assert_same(getattr(client, op)(times, 1), getattr(times, op)(1))
    assert_same(client.max(DAYS, skip_nan=True), np.nanmax(DAYS))
    assert_same(client.quantile(times, [0, 1], 1), np.stack([times.min(1), times.max(1)]))
    assert client.count(DAYS, skip_nan=True) == 3
    assert_same(client.mean(np.zeros((2, 0), "m8[s]"), 1), np.full(2, "NaT", "m8[s]"))
    assert_same(client.max(np.ma.masked_array(DAYS, [0, 1, 0, 1])), DAYS[0])


def test_weights_labels_views_and_stored_tensors(client):
    hours = np.array([1, 2, 4, 9], "m8[h]")
    assert_same(client.mean(hours, weights=[1, 0, 0, 3]), np.timedelta64(7, "h"))
    assert_same(client.max(DAYS, by=[0, 1, 0, 1]), np.array([DAYS[0], "NaT"], "M8[D]"))
    with client.put(DAYS) as stored:
        assert_same(client.stored(stored.handle)[::-1].read(), DAYS[::-1])
        assert_same(client.max(stored[2:]), DAYS[3])
    both = [DAYS, np.array(["2020-01-01T12"], "M8[h]")]
    assert_same(client.min(tenfold.concatenate(both), ()), np.concatenate(both))
    assert client.sum(tenfold.lazy(hours).astype(np.int64)) == 16


def test_what_means_nothing_on_times_is_refused_by_name(client):
    for op in "sum", "prod", "var", "l2", "any", "logsumexp":
        with pytest.raises(
            tenfold.InvalidArgumentError, match=rf"{op} does not take datetime64\[D"
        ):
            client.reduce(DAYS, op)
    with pytest.raises(tenfold.InvalidArgumentError, match=r"weights: it holds times"):
        client.mean([1, 2, 3, 4], weights=DAYS)
    with pytest.raises(tenfold.InvalidArgumentError, match=r"spec\.dtype"):
        client.mean(DAYS, dtype=float)
    with pytest.raises(TypeError, match=r"datetime64\[D\] is not supported"):
        tenfold.lazy(DAYS) * 2


@pytest.mark.parametrize("dtype", ["M8[ns]", ">M8[D]", "m8[10us]"])
def test_files(client, files, way, dtype):
    times = random_times(dtype, (5, 6))
    native = times.astype(times.dtype.newbyteorder("="))
    stem = f"times-{way}-{times.dtype.kind}{np.datetime_data(times.dtype)[0]}"
    np.save(f"{stem}.npy", times)
    np.savez_compressed(f"{stem}.npz", times)
    for version in 2, 3:
        options = {"chunks": (1, 4), "fill_value": "NaT", "zarr_format": version}
        zarr.create_array(f"{stem}.{version}.zarr", data=times, **options)
    for suffix in "npy", "npz", "2.zarr", "3.zarr":
        tensor = client.open(f"{stem}.{suffix}")
        assert tensor.dtype == native.dtype
        assert_same(tensor.read(), native)
        assert_same(client.mean(tensor, 1), exact("mean", times, False))
        with client.batch() as batch:
            results = {op: batch.reduce(tensor, op, 1) for op in ("max", "median")}
        for op, result in results.items():
            assert_same(result.result(), exact(op, times, False))


def test_times_serve_as_a_coordinate(client, files, way):
    days = np.array(["2020-01-01", "2020-01-02"], "M8[s]")
    group = zarr.open_group(f"dated-{way}.zarr", mode="w")
    group.create_array("time", data=days, dimension_names=["time"])
    group.create_array("v", data=np.array([1.0, 2.0]), dimension_names=["time"])
    opened = tenfold.xarray.open_dataset(f"dated-{way}.zarr", client=client)
    assert opened.equals(xr.Dataset({"v": ("time", [1.0, 2.0])}, {"time": days}))
    assert opened.v.sel(time="2020-01-02") == 2


def test_a_missing_time_is_not_a_time_under_its_mask(client):
    for dtype in ("M8[s]", "m8[ns]"):
        times = tenfold.lazy(np.ma.array(np.array([1, 2], dtype), mask=[False, True]))
        for values in (
            client.read(times),
            client.compute(times)[0],
            client.compute(times.shift(-1, 0)[::-1])[0],
        ):
            assert values.mask.any()
            assert np.isnat(values.data).tolist() == values.mask.tolist()
