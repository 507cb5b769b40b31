"""NumPy's functions on lazy arrays and on tensors, against NumPy on the values."""

import copy
import pickle
import warnings

import netCDF4
import numpy as np
import pytest

import tenfold
from tenfold._numpy import dispatch
from tenfold._numpy.array import as_array
from tenfold._numpy.storing import store

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of NaN.

LAZY = """
x + y
2 - x * np.float32(3)
x ** 2 / (y + 0.5)
(x > y) | (x != x) | ~(x <= 1)
np.isnan(x) ^ np.isfinite(x)
np.fmax(x, y) + np.minimum(x, 1)
np.power(1.0, x)
abs(x) // 2 % 3
np.where(x > 1, x, y)
np.where(x, 1, 0.5)
np.clip(x, 0, y + 5)
x.clip(min=1).round(1)
np.isin(x, [1, 2.0])
np.nan_to_num(x)
np.fabs(x) + x.conj().real + x.imag
x.astype(bool)
x.astype(np.float16)
(x * 100.0).astype(np.int8)
(x * 1e3).astype(np.uint16)
(x * 1e10).astype(np.int32)
x.astype(np.int64).astype(np.uint8)
x.astype(np.int8) * 100
np.zeros_like(x) + np.ones_like(x, int) + np.full_like(x, 7, shape=5)
x.sum() + x.mean(0) + x.std((0, 1), ddof=1)
np.nansum(x, 1, keepdims=True)
np.nanprod(x, -1)
np.nanmean(x, axis=0)
np.nanvar(x, (0, 2), np.float64, ddof=1)
np.sum(x, axis=())
np.nanmin(x, 0) + np.nanmax(x, 0) + np.amax(x, 0) + np.ptp(x, 0)
x.argmax() + x.argmin(1, keepdims=True) + np.nanargmax(x)
x.any(0) ^ x.all(0)
np.count_nonzero(x, 1)
np.median(x, 1) + np.nanmedian(x, 1)
np.nanquantile(x, [0.1, 0.5], (0, 2), keepdims=True)
np.percentile(x, 30, 0, method="hazen")
np.quantile(x, 0.4, 2, method="inverted_cdf", weights=[1, 2, 1, 1, 3])
np.average(x, 1, weights=[0.0, 1, 2, 3])
x.cumsum(1) + np.nancumsum(x, 0)
np.maximum.accumulate(x) + np.minimum.accumulate(x, 2) + np.add.reduce(x)
np.einsum("...j,kj->k...", x, y)
np.einsum("ijk,jk,k", x, y, y[0])
x @ y.T
np.dot(y, x[0, 0]) + np.tensordot(x, y)[0]
x[1:, None, ::-2, -1]
x[[0, 2], :, [1, 3]]
x[0, :, [1, 3]]
x[np.ix_([2, 0], [1, 1, 3])]
x[..., np.array([[0, 1], [4, 4]])]
x[:, np.arange(20).reshape(4, 5) % 3 == 0]
x[:, 0, x[1, 1].argmax()]
x[[]]
x.reshape(2, -1).T.ravel()
np.squeeze(np.expand_dims(x, (0, 2)), 0).swapaxes(0, 3)
np.concatenate([x[0], y, x[2]], 1)[:, 3:12:2]
np.stack([x, x + 1], -1)
np.roll(np.flip(x, 1), (1, -2), (0, 2))
np.take(x, [[3], [0]], 1) + np.repeat(x, 2, 0)[::2, :1, None]
np.diff(x, 2)
np.pad(x, ((1, 0), (0, 2), (0, 0)), constant_values=3)
np.pad(x, 2, "reflect")
sliding_window_view(x, (2, 3), (0, 2))
np.nanmean(sliding_window_view(x, 3, 1)[::2], -1)
sliding_window_view(x, 2, 2).T.max(0)
assigned(x, np.s_[1, ::2], 9)
assigned(x, np.s_[:, [3, 0]], x[:, :2])
assigned(x, np.s_[[0, 2], :, [1, 3]], y[:, :2].T)
assigned(x, x > 1, 0)
"""
BY_NUMPY = """
np.sort(x, 0)
np.cumprod(x, 1)
np.sum(x, where=y > 0)
x * 1j
x[x.astype(bool)].tolist()
np.linalg.norm(x)
np.pad(x, 1, "maximum")
np.var(x, 0, ddof=3)
np.histogram(np.nan_to_num(x, posinf=0), 4)[0]
"""


def assigned(x, key, value):
    changed = x.copy()
    changed[key] = value
    return changed


def evaluate(source, x, y):
    view = np.lib.stride_tricks.sliding_window_view
    return eval(
        source, {"np": np, "assigned": assigned, "sliding_window_view": view, "x": x, "y": y}
    )


@pytest.fixture(scope="module", params=["float32", "float64", "int16"])
def values(request):
    rng = np.random.default_rng(8)
    x = rng.integers(-4, 9, (3, 4, 5)).astype(request.param)
    if x.dtype.kind == "f":
        x[0, 0, :2], x[:, 3, 3], x[2, 1, 4] = np.nan, np.nan, 0.25
    return x, rng.integers(-3, 3, (4, 5)).astype(request.param)


@pytest.mark.parametrize("source", [*LAZY.strip().splitlines(), *BY_NUMPY.strip().splitlines()])
def test_a_function_has_numpy_s_meaning(values, source):
    x, y = values
    # NaN reaches the engine as a missing element.
    tensor = tenfold.lazy(np.ma.masked_invalid(x) if x.dtype.kind == "f" else x)
    ours, theirs = evaluate(source, tenfold.LazyArray(tensor[...] + 0), y), evaluate(source, x, y)
    assert type(ours).__name__ in (
        ["LazyArray"] if source in LAZY else ["ndarray", "list", "float32", "float64", "int64"]
    )
    tolerance = 1e-5 if x.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(np.asarray(ours), theirs, tolerance, tolerance, strict=True)


def test_a_file_answers_numpy_s_functions(client, folder):
    with netCDF4.Dataset(folder / "gap.nc", "w") as file:
        file.createDimension("x", 3)
        for name, dtype in (("f", "f4"), ("i", "i2")):
            file.createVariable(name, dtype, "x", fill_value=-9)[:] = [1, -9, 3]
    for name in "fi":
        t = client.open(f"{folder.name}/gap.nc", name)
        mean = np.nanmean(t, axis=0)
        assert (type(mean), float(mean)) == (tenfold.LazyArray, 2)
        assert np.isnan(np.mean(t))
        assert (int(np.sum(np.isnan(t))), float(np.mean(t > 2))) == (1, 1 / 3)
        assert np.sum((t != 3).astype(int)) == 2
        assert np.asarray(np.nansum(t) - t).tolist()[::2] == [3, 1]
        np.testing.assert_array_equal(np.sort(t), [1, 3, np.nan])
        assert np.transpose(t).dims == ("x",)
        assert client.max(np.nan_to_num(t, nan=5)) == 5


def test_results_are_rounded_once():
    x = as_array(np.array([1e100, 1, -1e100]))
    assert [float(x.sum()), float(x.cumsum()[-1]), float(x @ np.ones(3))] == [1, 1, 1]


def test_a_weight_of_zero_does_not_hide_infinity():
    assert np.isnan(np.average(as_array(np.array([np.inf, 1])), weights=[0, 1]))


def test_an_index_of_nothing_but_nan_is_an_error():
    with pytest.raises(ValueError, match="All-NaN slice"):
        np.nanargmax(as_array(np.array([[1, np.nan]])), 0).compute()


def test_mistakes_raise_numpy_s_errors_and_read_nothing(monkeypatch):
    x = as_array(np.ones((2, 3))) + 1
    monkeypatch.setattr(dispatch, "compute", None)
    for error, mistake in (
        (np.exceptions.AxisError, lambda: x.sum(2)),
        (ValueError, lambda: x + np.ones(2)),
        (ValueError, lambda: x.reshape(4)),
        (ValueError, lambda: np.quantile(x, 2)),
        (ValueError, lambda: np.concatenate([x, x.T])),
        (ValueError, lambda: bool(x)),
        (IndexError, lambda: x[2]),
        (IndexError, lambda: x[[0, 1], [0, 3]]),
        (IndexError, lambda: x[0, 0, 0]),
        (IndexError, lambda: x[0.5]),
    ):
        with pytest.raises(error):
            mistake()


def test_an_operand_is_copied_and_a_copy_is_apart():
    operand = np.ones(3)
    x = as_array(np.zeros(3)) + operand
    operand[:] = 5
    others = [x.copy(), copy.deepcopy(x), x[...], x.astype(float), pickle.loads(pickle.dumps(x))]
    x += 1
    x[0] = 7
    assert x.tolist() == [7, 2, 2]
    assert all(other.tolist() == [1, 1, 1] for other in others)
    with pytest.raises(TypeError, match="same_kind"):
        np.add(x, 0.5, out=as_array(np.zeros(3, int)))


def test_a_chain_may_be_of_any_length():
    x = as_array(np.zeros((2, 2)))
    for _ in range(1100):
        x = x[::-1].T + 1
    assert np.asarray(x).tolist() == [[1100] * 2] * 2
    joined = x = as_array(np.asarray(x))
    for _ in range(150):
        x, joined = np.roll(x, 1, 0) + 1, np.concatenate([joined, [[0, 0]]])
    assert np.asarray(x).tolist() == [[1250] * 2] * 2
    assert (type(joined), joined.shape, float(joined.sum())) == (tenfold.LazyArray, (152, 2), 4400)


def test_arrays_beside_two_engines_meet_in_numpy(remote):
    with remote.put(np.arange(3.0)) as there, tenfold.put(np.ones(3)) as here:
        assert np.asarray(np.copy(there) + np.copy(here)).tolist() == [1, 2, 3]


def test_a_large_fallback_says_so_once(monkeypatch):
    monkeypatch.setattr(dispatch, "WARNED", set())
    large = as_array(np.broadcast_to(1.0, (1024, 1024))) + 1
    with warnings.catch_warnings(record=True, action="always") as said:
        np.cumprod(large[:9], 0), np.sort(large), np.sort(large), np.asarray(large)
    (warning,) = said
    assert (warning.category, warning.filename) == (tenfold.FallbackWarning, __file__)
    assert "np.sort, so it reads 8 MiB" in str(warning.message)


def test_blocks_are_written_while_the_engine_works_and_an_error_stops_it(client, way):
    """In this process, the whole result would take 8 TB."""

    class Full:
        def __setitem__(self, box, tile):
            assert tile.flat[0] == 1
            raise OSError("the disk is full")

    with client.put(np.zeros(1 << 20)) as stored:
        row = np.copy(stored)
        rows = 1 << (20 if way == "embedded" else 8)
        with pytest.raises(OSError, match="the disk is full"):
            store([row[:rows, None] + row + 1], [Full()])


def test_tiles_that_wait_go_to_disk(client, monkeypatch):
    """The engine's blocks are rows, and the target's chunks are columns."""
    monkeypatch.setattr("tenfold._numpy.storing._TILE_BYTES", 1 << 20)
    monkeypatch.setattr("tenfold._numpy.storing._MOST_WAITING_BYTES", 2 << 20)
    values, writes = np.arange(1 << 20, dtype=np.float64).reshape(1024, 1024), []

    class Target:
        shape, chunks = (1025, 1024), (1025, 100)

        def __setitem__(self, box, tile):
            np.testing.assert_array_equal(tile, values[:, box[1]] * 2)
            writes.append((box[0].start, box[1].start, box[1].stop))

    with client.put(values) as stored:
        store([np.copy(stored) * 2], [Target()], [(slice(1, None), slice(None))])
    assert sorted(writes) == [(1, at, min(at + 100, 1024)) for at in range(0, 1024, 100)]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.clip(x, 1, 2, out=x),
        lambda x: np.clip(x, 1, 2, x),
        lambda x: x.cumprod(0, out=x),
        lambda x: np.round(x / 3, 1, out=x),
        lambda x: np.nan_to_num(x, copy=False),
        lambda x: np.copyto(x, x[::-1], where=x > 0),
        lambda x: np.putmask(x, x > 2, -1),
        lambda x: np.place(x, x > 0, [7, 8]),
        lambda x: np.put(x, [0, 3], 9),
        lambda x: np.fill_diagonal(x, 5),
    ],
)
def test_a_function_that_writes_to_its_argument_changes_the_array(change):
    values = np.array([[0, 3], [np.nan, 4]])
    ours = np.copy(tenfold.lazy(values.copy()))
    earlier, before = ours + 0, values.copy()
    assert (change(ours) is ours) == (change(values) is values)
    np.testing.assert_array_equal(ours.compute(), values)
    np.testing.assert_array_equal(earlier.compute(), before)
