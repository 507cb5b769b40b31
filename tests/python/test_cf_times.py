"""xarray stores NaT among int64 times as -2^63, and declares no fill for it."""

import numpy as np
import pytest
import xarray as xr

from tenfold_xarray_backend import TenfoldBackend

WRITERS = pytest.mark.parametrize("writer", ["nc", "2.zarr", "3.zarr"])
DATES = np.array(["2020-01-01", "NaT", "2020-01-04"], "M8[ns]")
# float64 would round these, as nanoseconds since the first.
FINE = np.array(
    ["1990", "2020-01-01T00:00:00.000000001", "2020-02-01T00:00:00.000000003"], "M8[ns]"
)


def written(dataset, path, **options):
    if path.suffix == ".nc":
        dataset.to_netcdf(path, **options)
    else:
        dataset.to_zarr(path, zarr_format=int(path.stem[-1]), consolidated=False, **options)
    return path


def load(path, **options):
    more = {"engine": "zarr", "consolidated": False} if path.suffix == ".zarr" else {}
    return xr.load_dataset(path, **more, **options)


def with_gaps(dates=DATES, time=FINE):
    return xr.Dataset({"seen": ("time", dates), "wait": ("time", dates - dates[0])}, {"time": time})


@WRITERS
def test_nat_is_missing(embedded, tmp_path, writer):
    path = written(with_gaps(), tmp_path / f"a.{writer}")
    for name in ("seen", "wait"):
        x = embedded.open(path, name)
        assert x.read().tolist() == [0, None, 3]
        assert (embedded.min(x), embedded.mean(x), embedded.count(x)) == (0, 1.5, 2)
        assert embedded.open(path, name, decode=False).read().tolist() == [0, -(2**63), 3]


@pytest.mark.parametrize(("units", "least"), [("days", 3), ("m", -(2**63))])
def test_a_duration_is_known_by_its_units_alone(embedded, tmp_path, units, least):
    dataset = xr.Dataset({"x": ("n", [3, -(2**63)], {"units": units})})
    assert embedded.min(embedded.open(written(dataset, tmp_path / "3.zarr"), "x")) == least


@WRITERS
@pytest.mark.parametrize("time", [FINE, np.insert(FINE[::2], 1, "NaT"), DATES])
def test_a_coordinate_keeps_every_digit(embedded, tmp_path, writer, time):
    dataset = with_gaps(time=time)
    opened = embedded.open_all(written(dataset, tmp_path / f"a.{writer}"))
    seen = opened["seen"]
    np.testing.assert_array_equal(seen.coordinates()["time"], time)
    assert seen.sel(time=time[2]).read() == 3
    for ending in ("nc", "zarr"):
        embedded.save(tmp_path / f"b.{ending}", {"seen": seen, "wait": opened["wait"]})
        xr.testing.assert_equal(load(tmp_path / f"b.{ending}"), dataset)


@WRITERS
def test_joined_times_with_their_own_epochs(embedded, tmp_path, writer):
    year = np.timedelta64(366, "D")
    parts = with_gaps(), with_gaps(DATES + year, FINE + 40 * year)
    paths = [written(part, tmp_path / f"{at}.{writer}") for at, part in enumerate(parts)]
    seen = embedded.open(paths, "seen", concat="time")
    assert seen.read().tolist() == [0, None, 3, 366, None, 369]
    np.testing.assert_array_equal(seen.coordinates()["time"], np.r_[FINE, FINE + 40 * year])
    months = xr.concat(parts, "time").seen.groupby("time.month").count()
    counts = embedded.count(seen, by="time.month")
    assert counts[counts > 0].tolist() == months[months > 0].values.tolist()


@WRITERS
@pytest.mark.parametrize("decodes", [True, False])
@pytest.mark.parametrize("encoding", [{}, {"_FillValue": -1, "dtype": "int64"}])
def test_the_backend_gives_what_xarray_gives(tmp_path, writer, decodes, encoding):
    dataset = with_gaps().assign(whole=("time", FINE))
    path = written(dataset, tmp_path / f"a.{writer}", encoding={"seen": encoding})
    ours = xr.load_dataset(path, engine=TenfoldBackend, decode_times=decodes)
    expected = load(path, decode_times=decodes)
    xr.testing.assert_equal(ours, expected)
    assert ours.dtypes == expected.dtypes
