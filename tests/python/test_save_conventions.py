"""Times, objects and CF's attributes mean to each reader what they meant when they were saved."""

import datetime

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import tenfold
from tests.python.test_save import LABELLED, load


def saved_dates(path, name="time"):
    with netCDF4.Dataset(path) as file:
        return file[name].units, netCDF4.num2date(
            file[name][:], file[name].units, file[name].calendar
        )


def routes(x):
    """Its labels reach a save as a coordinate, as an index and as numbers."""
    return {"x": x}, {"x": tenfold.lazy(x) * 1}, {"x": tenfold.lazy(x).take([0, 1], "time")}


@pytest.mark.parametrize(("step", "unit"), [("D", "seconds"), ("5ms", "milliseconds")])
def test_dates_are_in_a_unit_that_cftime_reads(tmp_path, step, unit):
    edges = pd.date_range("2020", periods=3, freq=step).as_unit("ns")
    x = xr.DataArray([1.0, 2], {"time": edges[:2]})
    bounds = {"time_bnds": (("time", "nv"), np.c_[edges[:2], edges[1:]])}
    for tensors in routes(x):
        tenfold.save(tmp_path / "a.nc", tensors | bounds, overwrite=True)
        units, dates = saved_dates(tmp_path / "a.nc")
        assert units == saved_dates(tmp_path / "a.nc", "time_bnds")[0] == f"{unit} since 1970-01-01"
        assert [date.isoformat() for date in dates] == [date.isoformat() for date in edges[:2]]


def test_a_draft_and_a_npy_file_keep_the_unit_of_dates(tmp_path):
    dates = np.array(["2020", "NaT"], "M8[ns]")
    tenfold.save(tmp_path / "a.npy", dates)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), dates, strict=True)
    with tenfold.begin_save(tmp_path / "a.zarr", {"x": dates}) as draft:
        draft.write({"x": dates}, [0])
    np.testing.assert_array_equal(load(tmp_path / "a.zarr").x, dates)


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "standard", "julian", "360_day"])
def test_early_dates_keep_their_calendar(tmp_path, calendar):
    time = xr.date_range("0850", periods=2, calendar=calendar, use_cftime=True)
    for tensors in routes(xr.DataArray([1.0, 2], {"time": time})):
        tenfold.save(tmp_path / "a.nc", tensors, overwrite=True)
        dates = saved_dates(tmp_path / "a.nc")[1]
        assert [(date.calendar, date.isoformat()) for date in dates] == [
            (calendar, date.isoformat()) for date in time
        ]


@LABELLED
def test_objects_are_saved_as_what_they_are(tmp_path, ending):
    noon = datetime.datetime(2020, 1, 1, 12)
    east = datetime.timezone(datetime.timedelta(hours=2))
    cases = {
        "naive": ([noon, None], np.array([noon, "NaT"], "M8[s]")),
        "days": ([noon.date()] * 2, np.array(["2020-01-01"] * 2, "M8[s]")),
        "aware": ([noon.replace(tzinfo=east), pd.NaT], np.array(["2020-01-01T10", "NaT"], "M8[s]")),
        "index": (
            pd.date_range(noon, periods=2, freq="h", tz=east),
            np.array(["2020-01-01T10", "2020-01-01T11"], "M8[s]"),
        ),
        "lasted": ([datetime.timedelta(hours=1)] * 2, np.array([1, 1], "m8[h]")),
        "gap": ([2.5, None], np.array([2.5, np.nan])),
        "large": (np.array([2**60 + 1, 1], object), np.array([2**60 + 1, 1])),
        "flags": (np.array([True, False], object), np.array([True, False])),
        "padded": (["a ", " b"], np.array(["a ", " b"])),
        "names": (np.array(["a", pd.NA], object), np.array(["a", ""])),
    }
    path = tmp_path / f"a.{ending}"
    tensors = {name: ("x", given) for name, (given, _) in cases.items()}
    tenfold.save(path, tensors, attrs={"by": b"me"})
    found = load(path)
    assert found.attrs == {"by": "me"}
    for name, (_, expected) in cases.items():
        np.testing.assert_array_equal(found[name].values, expected, name)
        assert found[name].dtype.kind.replace("T", "U") == expected.dtype.kind, name


@pytest.mark.parametrize("use_cftime", [False, True])
@pytest.mark.parametrize("attrs", [{"units": "days since 2000-01-01"}, {"calendar": "noleap"}])
def test_an_attribute_cannot_give_dates_another_meaning(tmp_path, use_cftime, attrs):
    dates = xr.date_range("2020", periods=2, use_cftime=use_cftime)
    with pytest.raises(
        ValueError, match=f"'x': times are saved with their own {next(iter(attrs))}"
    ):
        tenfold.save(tmp_path / "a.nc", {"x": ("time", dates, attrs)})


@LABELLED
def test_a_missing_value_is_rounded_as_the_values_are(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    tenfold.save(path, {"x": ("x0", np.array([1, 1e20], "f4"), {"missing_value": 1e20})})
    np.testing.assert_array_equal(load(path).x, [1, np.nan])


def test_attributes_of_values_have_their_type_in_netcdf(tmp_path):
    tensors = {
        "real": ("x", np.array([0.1, 0.2], "f4"), {"valid_range": [0, 0.1]}),
        "class": ("x", np.array([1, 2], "u1"), {"flag_values": [1, 2], "valid_max": 300}),
        "packed": ("x", np.array([1, 2], "i2"), {"valid_range": [1.0, 9.0], "missing_value": 2}),
    }
    tenfold.save(tmp_path / "a.nc", tensors)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["real"][:].mask.tolist() == [False, True]
        assert {
            (name, key): file[name].getncattr(key).dtype.str
            for name, (_, _, attrs) in tensors.items()
            for key in attrs
        } == {
            ("real", "valid_range"): "<f4",
            ("class", "flag_values"): "|u1",
            ("class", "valid_max"): "<i8",
            ("packed", "valid_range"): "<f8",
            ("packed", "missing_value"): "<i2",
        }


@LABELLED
@pytest.mark.parametrize("name", ["station name", "station\u00a0name"])
def test_only_a_dimension_s_coordinate_may_have_a_space(tmp_path, ending, name):
    path = tmp_path / f"a.{ending}"
    with pytest.raises(tenfold.InvalidArgumentError, match=r"station.*names can have none"):
        tenfold.save(path, xr.DataArray([1.0, 2], {name: ("x", [3, 4])}, "x"))
    x = xr.DataArray([1.0, 2], {name: [3, 4]}, name="x")
    tenfold.save(path, x)
    xr.testing.assert_identical(load(path).x, x)


@LABELLED
def test_a_datetime64_coordinate_in_zarr_is_carried(embedded, tmp_path, ending):
    dates = np.array(
        ["1969-12-31T23:59:59.999999999", "2020-02-29T01:02:03.000000007", "NaT"], "M8[ns]"
    )
    group = zarr.open_group(tmp_path / "in.zarr")
    group.create_array("time", data=dates, dimension_names=["time"])
    group.create_array("x", data=np.arange(3.0), dimension_names=["time"])
    x = embedded.open(tmp_path / "in.zarr", "x")
    for tensor, expected in ((x, dates), (x[1:] * 2, dates[1:])):
        embedded.save(tmp_path / f"a.{ending}", {"x": tensor}, overwrite=True)
        np.testing.assert_array_equal(load(tmp_path / f"a.{ending}").time, expected, strict=True)
