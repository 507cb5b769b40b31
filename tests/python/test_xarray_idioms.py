"""What xarray's, flox's and xclim's tutorials do, on Tenfold's arrays and on NumPy's.

Each idiom says whether it stays lazy, and how often it reads the file.
"""

import textwrap
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tenfold.xarray
from tenfold._compute import Compute
from tenfold._explain import Explain
from tenfold._nodes import parts_of


class Idiom(NamedTuple):
    #: Its last line is the result.
    source: str
    #: Whether no values are asked of the engine until the result's are.
    is_lazy: bool = True
    #: How many times over, to the nearest whole time above, the most read variable is decoded.
    reads: int = 1


IDIOMS = {
    # xarray's user guide and gallery.
    "units": Idiom("(t - 273.15).mean('time')"),
    "wind speed": Idiom("np.hypot(ds.u, ds.t).mean(['lat', 'lon'])"),
    "where": Idiom("t.where((t > 280) & (t.lat > 0)).max('time')"),
    "three-way where": Idiom("xr.where(t > 285, 1, 0).sum('time')"),
    "fillna and clip": Idiom("t.fillna(280).clip(275, 290).round(1).min('time')"),
    "count and sum": Idiom("xr.merge([t.count('time').rename('n'), t.sum('time', min_count=1)])"),
    "slices": Idiom("t.sel(time=slice('2019-03', '2020-06'), lat=slice(-30, 90)).std('lon')"),
    "nearest": Idiom("t.sel(lat=[11, -50], lon=[100, 10, 300], method='nearest')"),
    "stations": Idiom(
        "t.isel(lat=xr.Variable('site', [1, 3, 0]), lon=xr.Variable('site', [4, 0, 2]))"
    ),
    "summers": Idiom("t.sel(time=t.time.dt.season == 'JJA').median('time')"),
    "longitudes": Idiom("t.assign_coords(lon=(t.lon + 180) % 360 - 180).sortby('lon').roll(lat=1)"),
    "reindex": Idiom("ds.n.reindex(lat=[20.0, 25, -60]).shift(time=2).pad(lon=1, mode='wrap')"),
    "climatology": Idiom("ds.groupby('time.month').mean('time')"),
    "anomalies": Idiom("g = t.groupby('time.month')\n(g - g.mean()).std('time')"),
    "standardized": Idiom(
        """
        g = t.groupby('time.month')
        xr.apply_ufunc(lambda x, m, s: (x - m) / s, g, g.mean(), g.std(), dask='allowed')
        """
    ),
    "seasons by month length": Idiom(
        """
        days = t.time.dt.days_in_month.groupby('time.season')
        (t * (days / days.sum())).groupby('time.season').sum('time')
        """
    ),
    "groupby map": Idiom("t.groupby('time.year').map(lambda x: x - x.mean('time'))"),
    "resample": Idiom("ds.resample(time='QS-DEC').max()"),
    "resample with gaps": Idiom("ds.n.resample(time='2D').sum()"),
    "first and last": Idiom("t.resample(time='MS').last() - t.resample(time='MS').first()"),
    "upsample": Idiom("t.isel(time=slice(9)).resample(time='1D').ffill()"),
    "rolling mean": Idiom("t.rolling(time=7, center=True, min_periods=3).mean()"),
    "rolling of a Dataset": Idiom("ds[['t', 'n']].rolling(time=4).std(ddof=1)"),
    "rolling in two dimensions": Idiom("t.rolling(lat=2, lon=3, min_periods=1).max()"),
    "tapered window": Idiom(
        "t.rolling(time=3).construct('w').dot(xr.DataArray([0.25, 0.5, 0.25], dims='w'))"
    ),
    "coarsen": Idiom("t.coarsen(time=7, lon=2, boundary='pad').mean()"),
    "area weights": Idiom("ds[['t', 'n']].weighted(area).mean(['lat', 'lon'])"),
    "weighted spread": Idiom("t.weighted(area).std(['lat', 'lon'])"),
    "weighted quantile": Idiom("t.weighted(area).quantile([0.1, 0.5], dim=['lat', 'lon'])"),
    "quantile": Idiom("t.quantile([0.05, 0.95], 'time')"),
    "cumsum and diff": Idiom("ds.pr.cumsum('time').diff('time', n=2)"),
    "integrate": Idiom("ds.pr.integrate('lat')"),
    "idxmax": Idiom("t.idxmax('time')"),
    "the hottest day": Idiom(
        "t.isel(time=t.mean(['lat', 'lon']).argmax('time'))", is_lazy=False, reads=2
    ),
    "argmax of a map": Idiom("xr.Dataset(ds.u.argmax(['lat', 'lon']))"),
    "corr": Idiom("xr.corr(t, ds.pr.isel(lat=1, lon=1, drop=True), 'time')"),
    "lagged cov": Idiom("xr.cov(t, t.shift(time=1), 'time')"),
    "dot": Idiom("xr.dot(ds.u, ds.pr, dim='time')"),
    "trend": Idiom("t.polyfit('time', 1)"),
    "concat": Idiom("xr.concat([t, t + ds.u], 'member').var('member')"),
    "stack": Idiom("t.stack(cell=['lat', 'lon']).isel(cell=slice(3, 17)).unstack()"),
    "assignment": Idiom("x = t.copy()\nx.loc[{'lat': 20}] = 0\nx[::2] -= 1\nx", reads=2),
    "dropna": Idiom("t.dropna('time', thresh=19)", is_lazy=False, reads=2),
    "differentiate": Idiom("t.differentiate('lat')", is_lazy=False),
    "apply_ufunc": Idiom(
        "xr.apply_ufunc(np.sort, t, input_core_dims=[['time']], output_core_dims=[['time']])",
        is_lazy=False,
    ),
    # flox's user stories.
    "day of year": Idiom("t.groupby('time.dayofyear').mean(method='cohorts')"),
    "year by month": Idiom("t.groupby(['time.year', 'time.month']).mean()"),
    "zonal statistics": Idiom("t.groupby(ds.zone).mean()"),
    "composites": Idiom("t.groupby(ds.n.max(['lat', 'lon'])).mean()", is_lazy=False, reads=2),
    "bins": Idiom("t.groupby_bins('lat', [-90, -70, 0, 90]).var()"),
    "monthly quantiles": Idiom("t.groupby('time.month').quantile([0.1, 0.9])"),
    "overlapping regions": Idiom("t.weighted(regions * area).mean(['lat', 'lon'])", reads=2),
    # xclim's indices, as it writes them.
    "degree days": Idiom("(t - 283.15).clip(min=0).resample(time='YS').sum()"),
    "frost days": Idiom("(t < 273.15).resample(time='YS').sum()"),
    "wettest five steps": Idiom("ds.pr.rolling(time=5).sum().resample(time='YS').max()"),
    "days above a percentile": Idiom(
        """
        windows = t.rolling(time=5, center=True).construct('w')
        p90 = windows.groupby('time.month').quantile(0.9, ['time', 'w'])
        (t.groupby('time.month') > p90).resample(time='YS').sum()
        """
    ),
    "dry spell": Idiom(
        """
        total = (ds.pr < 1).cumsum('time')
        run = total - np.maximum.accumulate(total.where(ds.pr >= 1, 0).data, axis=0)
        run.resample(time='YS').max()
        """
    ),
}


def weather():
    rng = np.random.default_rng(21)
    time = pd.date_range("2019-01-01", "2020-12-31", freq="5D", unit="ns")
    dims, shape = ("time", "lat", "lon"), (len(time), 4, 5)
    t = np.where(rng.random(shape) < 0.05, np.nan, rng.normal(283, 8, shape))
    t[:, 0, 0] = np.nan
    return xr.Dataset(
        {
            "t": (dims, t, {"units": "K"}),
            "u": (dims, rng.normal(size=shape).astype(np.float32)),
            "pr": (dims, rng.exponential(2, shape).round(2)),
            "n": (dims, rng.integers(-9, 9, shape, np.int32)),
            "zone": (dims[1:], rng.integers(0, 3, shape[1:]) * 10),
        },
        {"time": time, "lat": [-60.0, -20, 20, 60], "lon": np.arange(5) * 72, "level": 2.0},
        {"title": "weather"},
    )


def evaluate(idiom, ds):
    regions = xr.DataArray(np.arange(60).reshape(3, 4, 5) % 4 / 3, dims=("region", "lat", "lon"))
    names = {"np": np, "xr": xr, "ds": ds, "t": ds.t, "regions": regions}
    names["area"] = np.cos(np.deg2rad(ds.lat))
    *steps, last = textwrap.dedent(idiom.source).strip().splitlines()
    exec("\n".join(steps), names)
    return eval(last, names)


@pytest.fixture(scope="session")
def stored(data_root):
    """A file for each year with a chunk for each step, and one store with chunks across those."""
    folder, ds = data_root / "idioms", weather()
    folder.mkdir()
    ds.t.encoding = {"_FillValue": -999.0}
    ds.pr.encoding = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}
    for year, part in ds.groupby("time.year"):
        for name in ("t", "u", "pr", "n"):
            part[name].encoding |= {"zlib": True, "chunksizes": (1, 4, 5)}
        part.to_netcdf(folder / f"{year}.nc")
    ds.chunk(time=40, lat=3).to_zarr(folder / "all.zarr", consolidated=False)
    return xr.load_dataset(folder / "all.zarr", engine="zarr", consolidated=False)


@pytest.fixture(scope="session")
def expected(stored):
    """By plain xarray, and only once for all the ways in."""
    known = {}

    def result_of(name):
        if name not in known:
            idiom = IDIOMS[name]._replace(
                source=IDIOMS[name].source.replace("method='cohorts'", "")
            )
            with warnings.catch_warnings(action="ignore"):  # NumPy's, of groups of NaN.
                known[name] = evaluate(idiom, stored)
        return known[name]

    return result_of


@pytest.fixture(scope="module", params=["NetCDF", "Zarr"])
def ds(request, stored, client, way, data_root):
    folder = "idioms" if way == "remote" else data_root / "idioms"
    with tenfold.xarray.enable(client):
        if request.param == "Zarr":
            ds = xr.open_dataset(f"{folder}/all.zarr", engine="tenfold")
            return ds.assign(zone=ds.zone.compute())  # As comparing those of several files does.
        options = {"data_vars": "minimal", "compat": "equals", "join": "exact"}
        return xr.open_mfdataset(f"{folder}/*.nc", engine="tenfold", **options)


@pytest.fixture
def reads(client, monkeypatch):
    """Those in the plan of each call for values."""
    planned, run = [], client._transport.run

    def spy(call):
        if isinstance(call, Compute):
            # The indices of a take are computed first, with a plan of their own.
            takes = [
                x.source for x in parts_of(call.tensors) if getattr(x.source, "kind", 0) == "take"
            ]
            for one in (call, *(Compute(take.inputs[1:]) for take in takes)):
                planned.append(run(Explain(one, None)).reads)
        return run(call)

    monkeypatch.setattr(client._transport, "run", spy)
    return planned


def assert_agrees(ours, theirs):
    """Identical but for xarray's rounding."""
    is_array = isinstance(theirs, xr.DataArray)
    for name in [None] if is_array else theirs.data_vars:
        a, b = (ours, theirs) if is_array else (ours[name], theirs[name])
        assert (a.dims, a.dtype) == (b.dims, b.dtype), name
        if b.dtype.kind == "f":
            error = 1e-5 if b.dtype == np.float32 else 1e-10
            np.testing.assert_allclose(
                a, b, error, error * min(1, float(abs(b).max())), err_msg=name
            )
        else:
            np.testing.assert_array_equal(a, b, err_msg=name)
    same_values = ours.values if is_array else {name: ours[name].values for name in ours}
    xr.testing.assert_identical(ours, theirs.copy(data=same_values))


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_agrees_with_plain_xarray(ds, client, expected, reads, name):
    with tenfold.xarray.enable(client):
        result = evaluate(IDIOMS[name], ds)
        is_lazy = not reads
        result = result.compute()
    assert_agrees(result, expected(name))
    assert (is_lazy, np.ceil(sum(reads))) == IDIOMS[name][1:]


@pytest.mark.parametrize("name", IDIOMS)
def test_an_array_outlives_enable(stored, expected, name):
    """This is also the path of a version of xarray that has none of the hooks' functions."""
    with tenfold.xarray.enable():
        lazy = stored.chunk().assign(zone=stored.zone, n=stored.n)
    idiom = IDIOMS[name]._replace(source=IDIOMS[name].source.replace("method='cohorts'", ""))
    # xarray refuses these for any chunked array but Dask's.
    if name not in ("idxmax", "the hottest day", "apply_ufunc"):
        with xr.set_options(chunk_manager="tenfold"), warnings.catch_warnings(action="ignore"):
            assert_agrees(evaluate(idiom, lazy).compute(), expected(name))
