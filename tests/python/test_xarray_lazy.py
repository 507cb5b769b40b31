"""The array behind an opened variable, against NumPy."""

import numpy as np
import pytest
import xarray as xr

import tenfold.xarray

VALUES = np.arange(7 * 4 * 5.0).reshape(7, 4, 5)
WHOLE = xr.DataArray(VALUES, {"time": np.arange(7)}, ("time", "y", "x"), "v")


@pytest.fixture(scope="module")
def v(data_root, remote):
    (data_root / "thirds").mkdir()
    for number, part in enumerate((slice(3), slice(3, 4), slice(4, 7))):
        WHOLE[part].to_netcdf(data_root / "thirds" / f"{number}.nc")
    return tenfold.xarray.open_dataset("thirds/*.nc", client=remote).v


@pytest.fixture
def calls(remote, monkeypatch):
    """Those that the client makes."""
    made, run = [], remote._transport.run
    monkeypatch.setattr(remote._transport, "run", lambda call: made.append(call) or run(call))
    return made


def random_change(rng, shape):
    """A function of an array of this shape that moves no data."""
    axis = int(rng.integers(len(shape))) if shape else 0
    extent, lead = shape[axis] if shape else 0, (slice(None),) * axis
    start, stop = rng.integers(-extent - 1, extent + 2, 2).tolist()
    step, order = int(rng.choice([-2, -1, 1, 3])), rng.permutation(len(shape))
    changes = [
        lambda x: x.transpose(order),
        lambda x: np.stack([x, x[...]], -1),
        lambda x: np.broadcast_to(x, (2, *shape)),
        lambda x: x[None],
    ][: 4 if len(shape) < 5 else 1]
    if extent:
        picks = rng.integers(-extent, extent, 5)
        changes += [
            lambda x: x[(*lead, slice(start, stop, step))],
            lambda x: x[(*lead, slice(None, None, step))],
            lambda x: x[(*lead, picks)],
            lambda x: x[(*lead, picks[0], ...)],
            lambda x: np.concatenate([x[(*lead, picks)], np.ones(shape), x], axis),
            lambda x: np.moveaxis(x, axis, 0),
        ]
    return changes[rng.integers(len(changes))]


def test_chains_of_selections_and_joins(v, calls):
    rng = np.random.default_rng(5000)
    for _ in range(200):
        ours, theirs = v.variable._data.lazy, VALUES
        calls.clear()
        for _ in range(5):
            change = random_change(rng, theirs.shape)
            ours, theirs = change(ours), change(theirs)
        assert {call.method for call in calls} <= {"Stat"}
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)


def test_any_number_of_selections_stay_within_the_limit_on_views(v):
    for _ in range(40):
        v = v.isel(time=slice(None, None, -1)).transpose()
    assert v.tenfold.sum(["y", "x"]).values.tolist() == VALUES.sum((1, 2)).tolist()


def test_a_request_names_only_the_files_that_it_needs(v, calls):
    assert v.sel(time=[3, 5]).tenfold.sum() == VALUES[[3, 5]].sum()
    (call,) = calls
    assert len(call.values.source.parts) == 2


def test_xarray_s_concat_moves_no_data(v, calls):
    joined = xr.concat([v[4:], v[:2].transpose()], "time")
    assert joined.tenfold.max(["y", "x"]).values.tolist() == [99, 119, 139, 19, 39]
    assert [call.method for call in calls] == ["Reduce"]


def test_all_else_gets_the_values(v):
    for use in (
        lambda x: (x - x.mean("time")).where(x > 9).groupby(x.time % 2).std(),
        lambda x: x.rolling(time=2).sum().cumsum("x"),
        lambda x: x.reindex(time=[1, 9]).shift(x=1),
        lambda x: x.stack(cell=("y", "x")).real.astype(int),
        lambda x: xr.concat([x, WHOLE.chunk(), WHOLE.astype(str).astype(float)], "time"),
        lambda x: xr.concat([x, x], "member"),
    ):
        xr.testing.assert_identical(use(v).compute(), use(WHOLE))
    lazy = v.variable._data.lazy
    assert np.median(lazy + 1) == np.median(VALUES) + 1
    assert lazy[[0, 1], [2, 3]].tolist() == VALUES[[0, 1], [2, 3]].tolist()
    assert (lazy.max(), bool(lazy[0, 0, :1]), v[1, 0, 0].item()) == (139, False, 20)
    assert type(v.compute().variable._data) is np.ndarray
