"""Libraries that are used with xarray, on Tenfold's arrays."""

import itertools
import warnings

import numpy as np
import pytest
import xarray as xr
import xclim
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from xclim.core.calendar import percentile_doy

import tenfold.xarray
from tenfold._numpy import dispatch, display

INDICES = {
    "tg_mean": lambda ds: xclim.indices.tg_mean(ds.tas),
    "tg_mean, as an indicator": lambda ds: xclim.atmos.tg_mean(ds.tas, freq="MS"),
    "wettest days": lambda ds: xclim.indices.max_n_day_precipitation_amount(ds.pr, window=5),
    "wettest days, as an indicator": lambda ds: xclim.atmos.max_n_day_precipitation_amount(
        ds.pr, window=5
    ),
    "dry spell": lambda ds: xclim.indices.maximum_consecutive_dry_days(ds.pr),
    "dry spell, as an indicator": lambda ds: xclim.atmos.maximum_consecutive_dry_days(ds.pr),
    # xclim has other code for data that is chunked in time, so the plain side is Dask's here.
    "dry spell across years": lambda ds: xclim.indices.maximum_consecutive_dry_days(
        ds.pr.chunk(time=100, chunked_array_type=None if ds.chunks else "dask"),
        resample_before_rl=False,
    ),
    "degree days": lambda ds: xclim.indices.growing_degree_days(ds.tas),
    "warm days": lambda ds: xclim.indices.tg90p(
        ds.tas, percentile_doy(ds.tas, per=90).sel(percentiles=90)
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("years"), np.random.default_rng(3)
    for year in (2017, 2018, 2019):
        coords = {
            "time": xr.date_range(f"{year}-01-01", f"{year}-12-31"),
            "lat": [0, 9],
            "lon": [1, 2, 3],
        }
        tas = xr.DataArray(rng.normal(285, 9, (365, 2, 3)), coords)
        tas.attrs = {"units": "K", "standard_name": "air_temperature", "cell_methods": "time: mean"}
        pr = xr.DataArray(rng.exponential(1.5e-5, tas.shape), coords)
        pr.attrs = {"units": "kg m-2 s-1", "standard_name": "precipitation_flux"}
        ds = xr.Dataset({"tas": tas, "pr": pr}).where(rng.random(tas.shape) > 0.001)
        ds.to_netcdf(folder / f"{year}.nc")
    return folder


@pytest.fixture
def lazy(files, monkeypatch):
    """A fallback of any size is an error."""
    monkeypatch.setattr(dispatch, "LARGE_BYTES", 1)
    with tenfold.xarray.enable(), warnings.catch_warnings():
        warnings.simplefilter("error", tenfold.FallbackWarning)
        warnings.filterwarnings("ignore", ".*interpolate_na")  # Of a percentile on 29 February.
        yield xr.open_mfdataset(f"{files}/*.nc", engine="tenfold")


@pytest.fixture(scope="module")
def plain(files):
    return xr.concat([xr.load_dataset(file) for file in sorted(files.iterdir())], "time")


@pytest.mark.parametrize("name", INDICES)
def test_an_index_of_xclim_s_stays_lazy_and_agrees(plain, lazy, name):
    ours = INDICES[name](lazy)
    assert isinstance(ours.data, tenfold.LazyArray)
    # numbagg would spend seconds compiling, and filling gaps needs it or Bottleneck.
    with xr.set_options(use_numbagg=False, use_bottleneck=True):
        theirs = INDICES[name](plain)
    xr.testing.assert_allclose(ours.compute(), theirs, rtol=1e-12, atol=0)
    for result in (ours, theirs):
        result.attrs.pop("history", None)
    assert (ours.dtype, ours.attrs) == (theirs.dtype, theirs.attrs)


@pytest.mark.parametrize("limit", [None, 1])
def test_gaps_are_filled_as_bottleneck_fills_them(plain, lazy, limit):
    for method in ("ffill", "bfill"):
        ours = getattr(lazy.tas.where(lazy.tas > 285), method)("time", limit)
        with xr.set_options(use_numbagg=False, use_bottleneck=True):
            theirs = getattr(plain.tas.where(plain.tas > 285), method)("time", limit)
        xr.testing.assert_identical(ours.compute(), theirs)


def test_flox_still_serves_other_arrays(plain, lazy, monkeypatch):
    import flox.xarray

    calls, reduce = [], flox.xarray.xarray_reduce
    monkeypatch.setattr(
        flox.xarray, "xarray_reduce", lambda *a, **k: calls.append(1) or reduce(*a, **k)
    )
    ours = lazy.groupby("time.month").max().compute()
    assert not calls
    xr.testing.assert_identical(ours, plain.groupby("time.month").max(engine="numpy"))
    assert calls


def test_long_work_shows_progress_in_a_notebook(monkeypatch):
    monkeypatch.setattr(InteractiveShell.instance(), "kernel", object(), raising=False)
    monkeypatch.setattr(display.time, "monotonic", itertools.count().__next__)
    told = []
    for progress, is_shown in (
        (True, True),
        (False, False),
        (lambda *work: told.append(work), False),
    ):
        with tenfold.xarray.enable(progress=progress), capture_output() as shown:
            row = xr.DataArray(np.arange(10_000.0)).chunk()
            np.sin(row - row.rename(dim_0="other")).max().compute()
        assert any("<progress" in x.data["text/html"] for x in shown.outputs) == is_shown
    assert told
