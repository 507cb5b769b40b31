"""`enable`: what it changes and leaves alone, exact results, writing, and other chunked arrays."""

import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import dask.array
import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold.xarray
from tenfold._compute import Compute
from tenfold._nodes import parts_of
from tenfold._numpy import storing
from tenfold.xarray import _functions, _hooks
from tenfold_xarray_backend import TenfoldBackend

VALUES = np.arange(24.0).reshape(6, 4)
PLAIN = xr.Dataset({"v": (("time", "x"), VALUES)}, {"time": xr.date_range("2020-01-30", periods=6)})


@pytest.fixture
def enabled():
    with tenfold.xarray.enable():
        yield


@pytest.fixture
def path(tmp_path):
    PLAIN.to_netcdf(tmp_path / "a.nc")
    return tmp_path / "a.nc"


@pytest.fixture
def ds(path, enabled):
    return xr.open_dataset(path, engine=TenfoldBackend)


@pytest.fixture
def computed(monkeypatch):
    """The calls for values."""
    calls, header = [], Compute.header
    monkeypatch.setattr(
        Compute, "header", lambda call, pack: calls.append(call) or header(call, pack)
    )
    return calls


def is_lazy(x):
    return isinstance(x.variable._data, tenfold.LazyArray)


def state():
    hooked = [vars(owner)[name] for owner, name in map(_hooks.find, _hooks.HOOKS)]
    return dict(xr.get_options()), hooked, xr.core._aggregations.contains_only_chunked_or_numpy


def test_it_can_be_undone(path, remote):
    tenfold.xarray.enable(), tenfold.xarray.enable(), tenfold.xarray.disable()
    before = state()  # This xarray has the function of every hook.
    with tenfold.xarray.enable():
        with pytest.raises(tenfold.AccessError), tenfold.xarray.enable(remote):
            xr.open_dataset(path, engine=TenfoldBackend)
        inside = [xr.open_dataset(path, engine=TenfoldBackend), tenfold.xarray.open_dataset(path)]
    assert state() == before
    assert isinstance(PLAIN.chunk().v.data, dask.array.Array)
    assert type(xr.open_dataset(path, engine=TenfoldBackend).v.data) is np.ndarray
    for ds in inside:
        assert is_lazy(ds.v + 1)
        assert type(ds.load().v.data) is np.ndarray
        xr.testing.assert_identical(ds, PLAIN)


def test_threads_leave_nothing_behind():
    def switch(_):
        with tenfold.xarray.enable():
            return hasattr(xr.Dataset.isel, "__wrapped__")

    switch(0)
    before, interval = state(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(list(pool.map(switch, range(40))))
    finally:
        sys.setswitchinterval(interval)
    assert state() == before


def test_a_file_is_found_from_another_directory(path, enabled, monkeypatch):
    monkeypatch.chdir(path.parent)
    opened = xr.open_dataset(path.name, engine="tenfold")
    monkeypatch.chdir("/")
    xr.testing.assert_identical(opened.compute(), PLAIN)


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_what_is_read_can_be_written_over(client, folder, monkeypatch, budget):
    monkeypatch.setattr(storing, "_MOST_WAITING_BYTES", budget)
    plain = PLAIN.assign_coords(area=("x", [1.0, 2, 3, 4]))
    plain.to_netcdf(folder / "a.nc")
    plain.to_netcdf(folder / "b.nc")
    plain.to_zarr(folder / "a.zarr", encoding={"v": {"chunks": (2, 4)}})

    def opened(name):
        return xr.open_dataset(f"{folder.name}/{name}", engine="tenfold")

    def check(name, expected):
        xr.testing.assert_equal(xr.load_dataset(folder / name), expected)

    with tenfold.xarray.enable(client):
        (opened("a.nc") + 1).to_netcdf(folder / "a.nc")
        check("a.nc", plain + 1)
        xr.save_mfdataset([opened("a.nc"), opened("b.nc")], [folder / "b.nc", folder / "a.nc"])
        check("a.nc", plain)
        check("b.nc", plain + 1)
        (opened("a.nc").v * 2).rename("w").to_netcdf(folder / "a.nc", mode="a")
        check("a.nc", plain.assign(w=plain.v * 2))
        (opened("a.zarr") + 1).to_zarr(zarr.storage.LocalStore(folder / "a.zarr"), mode="w")
        check("a.zarr", plain + 1)
        opened("a.zarr").to_zarr(folder / "a.zarr", append_dim="time")
        check("a.zarr", xr.concat([plain + 1] * 2, "time", coords="minimal", compat="override"))


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"client must be a tenfold\.Client"):
        tenfold.xarray.enable("localhost")
    with pytest.raises(TypeError, match="progress must be"):
        tenfold.xarray.enable(progress="bar")
    assert xr.get_options()["chunk_manager"] == "dask"


def test_without_dask_nothing_becomes_chunked_by_default(installed, tmp_path):
    program = """
import sys
sys.modules["dask"] = None
import xarray as xr, tenfold.xarray
xr.Dataset({"v": ("x", [1.0, 3])}).to_zarr("a.zarr", consolidated=False)
with tenfold.xarray.enable():
    median = xr.open_mfdataset("*.zarr", engine="tenfold").v.quantile(0.5)
    assert xr.open_zarr("a.zarr", consolidated=False).v.sum() == 4
assert xr.open_zarr("a.zarr", consolidated=False).v.chunks is None
print(type(median.data).__name__, median.compute().item())
"""
    assert installed.run("python", "-c", program, cwd=tmp_path) == "LazyArray 2.0\n"


def test_statistics_are_rounded_once(enabled):
    """xarray's own steps lose the small terms of each."""
    x = xr.DataArray([1e16, 1, -1e16, 1], {"t": range(4), "g": ("t", [0, 0, 0, 1])}, "t").chunk()
    ones = xr.ones_like(x)
    assert x.sum() == xr.dot(x, ones) == x.cumsum()[-1] == x.weighted(ones).sum() == 2
    assert x.groupby("g").mean()[0] == x.rolling(t=3).mean()[2] == 1 / 3
    assert x.coarsen(t=4).mean() == x.weighted(ones).mean() == 0.5

    rng = np.random.default_rng(2)
    a, b, w = (xr.DataArray(1e9 + rng.random((200, 7)), dims=("p", "t")) for _ in range(3))
    for ours, exact in (
        (a.chunk().weighted(w).mean("t"), tenfold.mean(a, "t", weights=w)),
        (a.chunk().weighted(w).var("t"), tenfold.var(a, "t", weights=w)),
        (a.chunk().weighted(w).std("t"), tenfold.std(a, "t", weights=w)),
        (xr.corr(a.chunk(), b, "t"), tenfold.corr(a, b, "t")),
        (xr.corr(a.chunk(), b, "t", weights=w), tenfold.corr(a, b, "t", weights=w)),
        (xr.cov(a, b.chunk(), "t"), tenfold.cov(a, b, "t", ddof=1)),
    ):
        np.testing.assert_array_equal(ours, exact)
    means = [float(sum(map(Fraction, row)) / 7) for row in a.values]
    assert a.chunk().rolling(t=7).mean().isel(t=-1).values.tolist() == means


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("weights", [[0, 1, 2], [-1, -2, -3], [1, -1, 0]], ids=str)
@pytest.mark.parametrize("skipna", [True, False])
def test_weights_have_xarray_s_meaning(enabled, weights, skipna):
    x = xr.DataArray(
        [[np.inf, 1, 2], [np.nan, 1, 3], [4, 1, 2], [np.inf, np.inf, 0]], dims=("p", "t")
    )
    for op in ("sum", "mean", "var"):
        ours, theirs = (
            getattr(one.weighted(xr.DataArray(weights, dims="t")), op)("t", skipna=skipna)
            for one in (x.chunk(), x)
        )
        # Of a variance with an infinity, xarray skips the NaN that its own steps make.
        rows = slice(1, 3) if op == "var" else slice(None)
        xr.testing.assert_allclose(ours[rows].compute(), theirs[rows])


def test_any_number_of_groups_is_one_node(enabled):
    time = xr.date_range("1980-01-01", periods=2 * 14_610, freq="12h")
    x = xr.DataArray(np.arange(len(time), dtype=float), {"time": time}).chunk()
    for daily in (
        x.resample(time="D").mean(),
        x.to_dataset(name="x").resample(time="D").median().x,
    ):
        assert len(parts_of([daily.data.tensor])) <= 4
        np.testing.assert_array_equal(daily, np.arange(14_610) * 2 + 0.5)


def test_windows_are_never_laid_out(ds):
    for rolled in (ds.v.rolling(time=3).max(), ds.v.rolling(time=3).construct("w").mean("w")):
        assert rolled.data.tensor.source.kind == "reduction"
        assert rolled.data.tensor.source.inputs[0].ndim == 2


def test_a_dataset_of_many_kinds_is_grouped(enabled):
    dates = xr.date_range("2000-01-30", periods=6, calendar="noleap").values
    ds = PLAIN.assign(name=("time", list("abcdef")), seen=("time", dates), z=("x", [1, 2, 3, 4]))
    mixed = ds.assign(
        v=ds.v.chunk(), d=ds.v.chunk(chunked_array_type="dask"), lag=ds.time - ds.time[0]
    )
    for op in ("mean", "max", "count"):
        theirs = getattr(mixed.compute().resample(time="MS"), op)()
        xr.testing.assert_identical(getattr(mixed.resample(time="MS"), op)().compute(), theirs)


def test_flox_s_options(ds):
    labels = xr.groupers.UniqueGrouper(labels=[2, 7, 1])
    ds.coords["month"] = ds.time.dt.month
    assert ds.v[:, 0].groupby(month=labels).sum(fill_value=0).values.tolist() == [56, 0, 4]
    is_odd = (ds.v % 2 == 1).rename("odd")
    sums = ds.v.groupby(is_odd).max("time", engine="flox").transpose("odd", "x")
    np.testing.assert_array_equal(sums, [[20, np.nan, 22, np.nan], [np.nan, 21, np.nan, 23]])


def test_other_arrays_stay_dask_s_and_mix_with_ours(ds, path, tmp_path):
    theirs = xr.open_mfdataset([path]).v.chunk(time=2)
    assert isinstance(theirs.data, dask.array.Array)
    assert type(ds.v.chunk(2, chunked_array_type="dask").data.blocks[0].compute()) is np.ndarray
    mixed = ds.assign(d=theirs, a=theirs + ds.v, b=ds.v + theirs)
    mixed.to_zarr(tmp_path / "mixed.zarr", consolidated=False)
    expected = PLAIN.assign(d=PLAIN.v, a=PLAIN.v * 2, b=PLAIN.v * 2)
    xr.testing.assert_identical(mixed.compute(), expected)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "mixed.zarr", consolidated=False), expected)


def test_writing_takes_one_plan(client, folder, computed):
    PLAIN.to_netcdf(folder / "a.nc")
    with tenfold.xarray.enable(client):
        v = xr.open_mfdataset(f"{folder.name}/*.nc", engine=TenfoldBackend).v
        result = xr.Dataset(
            {"anomaly": v - v.mean("time"), "total": v.sum(), "when": v.idxmax("time")}
        )
        packing = {"anomaly": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -99}}
        result.drop_vars("when").to_netcdf(folder / "out", encoding=packing)
        assert len(computed) == 1
        result.to_zarr(folder / "out.zarr", consolidated=False)
    xr.testing.assert_identical(xr.load_dataset(folder / "out"), result.drop_vars("when").compute())
    xr.testing.assert_identical(
        xr.open_zarr(folder / "out.zarr", consolidated=False), result.compute()
    )


def test_zarr_s_chunks_regions_and_appending(ds, tmp_path):
    store, options = tmp_path / "a.zarr", {"consolidated": False}
    (ds.chunk(time=2) * 1).to_zarr(store, **options)
    assert zarr.open_array(store / "v").chunks == (2, 4)
    ds.isel(time=slice(3)).to_zarr(store, mode="w", encoding={"v": {"chunks": (2, 3)}}, **options)
    (-ds.isel(time=slice(3, None))).to_zarr(store, append_dim="time", **options)
    delayed = ds.isel(time=slice(3, 6)).to_zarr(
        store, region={"time": slice(3, 6)}, compute=False, **options
    )
    assert zarr.open_array(store / "v")[-1, -1] == -23
    delayed.compute()
    xr.testing.assert_identical(xr.open_zarr(store, **options).compute(), PLAIN)
    large = xr.zeros_like(ds.v).isel(time=0, drop=True).expand_dims(n=1 << 20)
    assert large.chunks == ((1 << 17,) * 8, (4,))


def test_a_function_of_large_arrays_gets_them_in_parts(ds, monkeypatch):
    monkeypatch.setattr(_functions, "_MOST_BYTES_AT_ONCE", 150)
    shapes = []

    def ends(x, offset):
        shapes.append(x.shape)
        return x[..., 0] + offset, x[..., ::5]

    options = {"input_core_dims": [["time"], []], "output_core_dims": [[], ["end"]]}
    offsets = xr.DataArray([0, 10, 20, 30], dims="x")
    sizes = {"output_sizes": {"end": 2}}
    ours = xr.apply_ufunc(
        ends, ds.v, offsets, dask="parallelized", dask_gufunc_kwargs=sizes, **options
    )
    assert shapes == [(2, 6)] * 2
    for a, b in zip(ours, xr.apply_ufunc(ends, PLAIN.v, offsets, **options), strict=True):
        xr.testing.assert_identical(a, b)


def test_the_accessor_and_calls_take_lazy_arrays_unread(ds, computed):
    celsius = ds.v - 273.15
    expected = tenfold.mean(VALUES - 273.15, 0)
    np.testing.assert_array_equal(celsius.tenfold.mean("time"), expected)
    np.testing.assert_array_equal(tenfold.mean(celsius, "time"), expected)
    assert not computed
    assert is_lazy(celsius.persist())


def test_a_notebook_shows_the_shape_chunks_and_plan(ds):
    mean = ds.v.groupby("time.month").mean()
    page = mean._repr_html_()
    assert "<th>Shape</th><td>(2, 4)</td>" in page
    assert "<th>Chunks</th><td>(2, 4)</td>" in page
    assert str(mean.data.explain()).splitlines()[0] in page
    assert "tenfold.LazyArray(shape=(2, 4), dtype=float64, chunks=(2, 4))" in repr(mean)
    assert "tenfold.LazyArray" in repr(ds)
    assert "It depends on the data." in ds.v.idxmax("time")._repr_html_()
