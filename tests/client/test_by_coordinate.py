"""`tenfold reduce` by coordinate, and `tenfold browse`."""

import json

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import daily


@pytest.fixture
def cube(tmp_path):
    x = daily("noleap")
    (tmp_path / "era5").mkdir()
    for year, part in x.groupby("time.year"):
        part.to_dataset().assign(area=(part.lat + 1)).to_netcdf(tmp_path / f"era5/{year}.nc")
    return x


def test_a_climatology_is_saved_with_its_coordinates(anywhere, cube):
    source = ("era5/*.nc::t2m", "--concat", "time", "--sel", "time=2000:2001", "--axis", "time")
    chosen = cube.sel(time=slice("2000", "2001"))
    anywhere("reduce", "mean", *source, "--by", "time.month", "-o", "clim.nc")
    saved = xr.load_dataset(anywhere.directory / "clim.nc")
    xr.testing.assert_equal(saved.t2m, chosen.groupby("time.month").mean())
    assert (saved.t2m.units, saved.lat.units) == ("K", "degrees_north")

    anywhere("reduce", "max,p50,std", "--ddof", 1, *source, "--by", "time.yearly", "-o", "y.zarr")
    saved, years = (
        xr.open_zarr(anywhere.directory / "y.zarr", consolidated=False),
        chosen.resample(time="YS"),
    )
    xr.testing.assert_equal(saved.t2m_max, years.max())
    xr.testing.assert_equal(saved.t2m_p50, years.median())
    xr.testing.assert_allclose(saved.t2m_std, years.std(ddof=1), rtol=1e-14)

    anywhere("reduce", "min", *source, "--by", "time.season", "-o", "clim.nc")
    assert xr.load_dataset(anywhere.directory / "clim.nc").season.values.tolist() == [
        "DJF",
        "MAM",
        "JJA",
        "SON",
    ]


def test_what_is_printed_has_its_labels(anywhere, cube):
    source = ("era5/2000.nc::t2m", "--sel", "lat=35:70", "--sel", "lon=~9", "--by", "time.quarter")
    box = cube.sel(time="2000", lat=slice(70, 35), lon=10)
    for flag, weights in {"coslat": np.cos(np.deg2rad(box.lat)), "::area": box.lat + 1}.items():
        reply = json.loads(anywhere("reduce", "mean", *source, "--weights", flag, "--json"))
        assert (reply["dims"], reply["coords"]) == (["quarter"], {"quarter": [1, 2, 3, 4]})
        expected = box.weighted(weights).mean("lat").resample(time="QS").mean()
        np.testing.assert_allclose(reply["outputs"]["mean"]["values"], expected, rtol=1e-14)
    printed = anywhere("reduce", "max", *source, "--axis", "lat").splitlines()
    assert printed[:2] == ["quarter: 1, 2, 3, 4", "lon: 10.0"]


def test_mistakes_are_explained(local, cube):
    source = ("reduce", "mean", "era5/2000.nc::t2m")
    assert "is not AXIS=START:STOP" in local.error(*source, "--sel", "lat", code=2)
    outside = local.error(*source, "--sel", "time=2010:")
    assert "tenfold: --sel: axis 'time': it has nothing in that range" in outside
    assert "tenfold: file.path: " in local.error("reduce", "mean", "none.nc", "-o", "x.nc")
    assert "input" in local.error(*source, "-o", "era5/2000.nc")


@pytest.mark.parametrize(
    ("flag", "rule", "cause"),
    [
        ("--by", "time.week", "'week' is neither a field (year, "),
        ("--by", "month", "as in time.month"),
        ("--weights", "cos_lat", "coslat and cos(AXIS)"),
    ],
)
def test_an_unknown_rule_is_not_just_a_missing_file(anywhere, cube, flag, rule, cause):
    error = anywhere.error("reduce", "mean", "era5/2000.nc::t2m", flag, rule)
    assert f"tenfold: {flag}: '{rule}' is neither a rule nor a file" in error
    assert cause in error


def test_browse_lists_mounts_and_folders(local, start_server, cube, tmp_path):
    server = ("--server", start_server("--mount", f"climate={tmp_path}").address)
    assert local("browse", *server) == "climate:"
    assert local("browse", "climate:", "--remote", *server) == "climate:era5/"
    assert local("browse", "era5").split() == [f"era5/{year}.nc" for year in range(1999, 2003)]
