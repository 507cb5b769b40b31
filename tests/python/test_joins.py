"""A join is one consistent array, or a refusal that names two files and how they disagree."""

import cftime
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tenfold
import tenfold.xarray

JANUARY = "days since 2020-01-01"


def series(times, values, units=JANUARY, **attributes):
    time = ("time", times, {"units": units, **attributes})
    return xr.Dataset({"v": ("time", np.broadcast_to(values, len(times)) * 1.0)}, {"time": time})


def refused(cause, error=tenfold.InvalidArgumentError):
    return pytest.raises(error, match=rf"b\.nc.*{cause}.*a\.nc")


def dates_of(tensor, units=None):
    attrs = units or tensor.attrs
    return cftime.num2date(tensor.read(), attrs["units"], attrs.get("calendar", "standard"))


def test_files_that_overlap_are_refused(folder, join):
    series([0, 1, 2, 3], 1).to_netcdf(folder / "a.nc")
    series([2, 3, 4, 5], 2).to_netcdf(folder / "b.nc")
    for name in ("v", "time", None):
        with refused("along 'time' it overlaps"):
            join(name)
    assert join(overlap="first").read().tolist() == [1, 1, 1, 1, 2, 2]
    assert join(overlap="last").read().tolist() == [1, 1, 2, 2, 2, 2]
    assert join(overlap="all").read().tolist() == [1, 1, 1, 1, 2, 2, 2, 2]
    assert join(None, overlap="last")["time"].read().tolist() == list(range(6))
    with pytest.raises(ValueError, match="first, last, all"):
        join(overlap="both")


def test_a_stray_copy_does_not_count_twice(client, folder, join):
    for name in ("a.nc", "b.nc"):
        series([0, 1], 1).to_netcdf(folder / name)
    with refused("overlaps"):
        join()
    assert client.sum(join(overlap="first")) == 2


def test_a_file_that_two_paths_name_does_not_count_twice(client, folder):
    np.save(folder / "a.npy", [1, 2])
    paths = [f"{folder.name}/*.npy", f"{folder.name}/./a.npy"]
    with pytest.raises(tenfold.InvalidArgumentError, match="given twice"):
        client.open(paths, concat=0)
    assert client.open(paths, concat=0, overlap="last").shape == (2,)
    assert client.open(paths, concat=0, overlap="all").shape == (4,)


def test_an_overlap_shows_through_other_units_and_precisions(folder, join):
    series(np.float32([0.1, 0.2]), 1).to_netcdf(folder / "a.nc")
    series([28.8, 31.2], 2, "hours since 2019-12-31").to_netcdf(folder / "b.nc")
    with refused("overlaps"):
        join()
    assert join(overlap="last").read().tolist() == [1, 2, 2]


def test_dates_that_interleave_are_merged_only_if_asked(folder, join):
    series([0, 1, 2], [1, 3, 5]).to_netcdf(folder / "a.nc")
    series([0.5, 1.5], [2, 4]).to_netcdf(folder / "b.nc")
    with refused("overlaps"):
        join()
    assert join(overlap="first").read().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("overlap", ["first", "last"])
@pytest.mark.parametrize("sign", [1, -1])
def test_drawn_overlaps_keep_what_a_dict_would(client, folder, join, overlap, sign):
    random = np.random.default_rng(7)
    spans = [start + np.arange(random.integers(2, 9)) for start in random.permutation(20)[:8]]
    for number, span in enumerate(spans):
        series(sign * span, number).to_netcdf(folder / f"{number}.nc")
    order = sorted(range(8), key=lambda number: spans[number][0], reverse=overlap == "first")
    expected = dict(sorted({time: number for number in order for time in spans[number]}.items()))
    both = join(None, overlap=overlap)
    assert both["time"].read().tolist() == [sign * time for time in expected]
    assert both["v"].read().tolist() == list(expected.values())
    assert both["v"][::-3].read().tolist() == list(expected.values())[::-3]


def stations(names, values, day=0):
    return xr.Dataset({"v": (("time", "station"), [values])}, {"time": [day], "station": names})


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("labels", ["station", "station_name"])
def test_text_coordinates_are_compared(client, folder, join, form, labels):
    def write(name, *content):
        stations(*content).rename_vars(station=labels).to_netcdf(folder / name, format=form)

    write("a.nc", ["Oslo", "Cairo"], [5.0, 25], 0)
    write("b.nc", ["Cairo", "Oslo"], [25.0, 5], 1)
    with pytest.raises(ValueError, match=rf"b\.nc.*'{labels}'.*a\.nc.*'Cairo' for 'Oslo'"):
        join()
    write("b.nc", ["Oslo", "Cairo"], [5.0, 25], 1)
    assert client.mean(join(), axis="time").tolist() == [5, 25]


def test_a_join_along_text(folder, join):
    stations(["Oslo", "Cairo"], [5.0, 25]).to_netcdf(folder / "a.nc")
    stations(["Lima", "Oslo"], [19.0, 6]).to_netcdf(folder / "b.nc")
    with pytest.raises(ValueError, match=r"b\.nc.*overlaps.*a\.nc.*'Oslo'"):
        join(concat="station")
    both = join(None, "station", overlap="last")
    assert both["station"].read().tolist() == ["Cairo", "Lima", "Oslo"]
    assert both["v"].read().tolist() == [[25, 19, 6]]


def curvilinear(day, lat, area=1.0, **coords):
    variables = {
        "v": (("time", "y", "x"), np.ones((1, 2, 3))),
        "area": (("y", "x"), np.full((2, 3), area)),
    }
    return xr.Dataset(
        variables, {"time": [day], "lat": (("y", "x"), np.full((2, 3), lat)), **coords}
    )


def test_an_auxiliary_coordinate_is_compared(folder, join):
    curvilinear(0, 0.1).to_netcdf(folder / "a.nc")
    curvilinear(1, 60.0).to_netcdf(folder / "b.nc")
    for name in ("v", "lat"):
        with refused("'lat'.*differs"):
            join(name)
    curvilinear(1, np.float32(0.1)).to_netcdf(folder / "b.nc")
    assert (join().shape, join("lat").shape) == ((2, 2, 3), (2, 3))


def test_a_scalar_coordinate_is_compared_unless_it_is_a_time(folder, join):
    for day, name in enumerate(("a.nc", "b.nc")):
        curvilinear(day, 0.0, began=((), day, {"units": JANUARY})).to_netcdf(folder / name)
    assert join().shape == (2, 2, 3)
    for day, name in enumerate(("a.nc", "b.nc")):
        curvilinear(day, 0.0, height=2 + 8 * day).to_netcdf(folder / name)
    with refused("'height'.*differs"):
        join()


def test_a_variable_without_the_joined_dimension_is_the_same_in_all(folder, join):
    curvilinear(0, 0.0, area=3.0).to_netcdf(folder / "a.nc")
    curvilinear(1, 0.0, area=3.0).to_netcdf(folder / "b.nc")
    assert join(None)["area"].read().tolist() == [[3] * 3] * 2
    curvilinear(1, 0.0, area=4.0).to_netcdf(folder / "b.nc")
    with refused("'area'.*differs"):
        join("area")
    with pytest.warns(UserWarning, match="'area'"):
        assert list(join(None).refused) == ["area"]


@pytest.mark.parametrize("shape", [(200_000,), (2, 2_200_000)])
def test_every_value_of_a_large_coordinate_is_compared(folder, join, shape):
    dims = ("y", "x")[-len(shape) :]
    for day, name in enumerate(("a.nc", "b.nc")):
        grid = np.zeros(shape, np.int8)
        grid.flat[-3] = day
        label = "x" if len(shape) == 1 else "lat"
        data = {"v": (("time", *dims), np.zeros((1, *shape), np.int8))}
        xr.Dataset(data, {"time": [day], label: (dims, grid)}).to_netcdf(folder / name)
    with refused("differs"):
        join()


def test_files_with_different_variables(folder, join):
    xr.Dataset({"v": ("time", [1, 1])}).to_netcdf(folder / "a.nc")
    xr.Dataset({"v": ("time", [9, 9]), "w": ("time", [3, 3])}).to_netcdf(folder / "b.nc")
    with pytest.warns(UserWarning, match=r"a\.nc': it has no array 'w', which .*b\.nc' has"):
        assert join(None)["v"].read().tolist() == [1, 1, 9, 9]
    with pytest.raises(tenfold.NotFoundError, match=r"a\.nc.*no array 'w'.*b\.nc"):
        join("w")


def write_with_bounds(path, times, half, units, dtype):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", len(times))
        file.createDimension("nv", 2)
        file.createVariable("time", dtype, "time")[:] = times
        file["time"].setncatts({"units": units, "calendar": "noleap", "bounds": "edges"})
        file.createVariable("edges", dtype, ("time", "nv"))[:] = np.add.outer(times, [-half, half])
        file.createVariable("v", "f8", "time")[:] = [
            date.year for date in cftime.num2date(times, units, "noleap")
        ]


@pytest.mark.parametrize("decode", [None, False])
@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_times_and_their_bounds_come_out_in_one_unit(folder, join, decode, dtype):
    write_with_bounds(folder / "a.nc", [1, 3], 1, "days since 2301-01-01", dtype)
    write_with_bounds(folder / "b.nc", [24, 72], 24, "hours since 2300-01-01", dtype)
    write_with_bounds(folder / "c.nc", [366, 368], 1, "days since 2298-01-01", dtype)
    joined = join(None, decode=decode)
    days = [(year, day) for year in (2299, 2300, 2301) for day in (2, 4)]
    assert joined["v"].read().tolist() == [year for year, _ in days]
    assert dates_of(joined["time"]).tolist() == [cftime.DatetimeNoLeap(y, 1, d) for y, d in days]
    assert dates_of(joined["edges"], joined["time"].attrs).tolist() == [
        [cftime.DatetimeNoLeap(y, 1, d + side) for side in (-1, 1)] for y, d in days
    ]
    assert joined["time"].dtype.kind == dtype[0]


def test_nanoseconds_stay_exact(folder, join):
    series([0, 1], 1, "nanoseconds since 2020-01-01").to_netcdf(folder / "b.nc")
    epoch = int(np.datetime64("2020-01-01", "ns").view(np.int64))
    series([epoch + 2], 2, "nanoseconds since 1970-01-01").to_netcdf(folder / "a.nc")
    assert join("time").read().tolist() == [epoch, epoch + 1, epoch + 2]


@pytest.mark.parametrize(
    ("origin", "hours"),
    [("20200101", 0), ("20200101T0600", 6), ("20200101 060000", 6), ("20200102T06Z", 30)],
)
def test_a_date_may_be_packed(folder, join, origin, hours):
    series([10], 2, f"days since {origin}").to_netcdf(folder / "a.nc")
    series([1], 1, "hours since 2020-01-01").to_netcdf(folder / "b.nc")
    assert join().read().tolist() == [1, 2]
    assert join("time").read().tolist() == [1, 240 + hours]


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        ("m s-1", "m s**-1", True),
        ("m s-1", "m/s", True),
        ("kg m-2 s-1", "kg/(m^2 s)", True),
        ("W m-2", "watts.metre^(-2)", True),
        ("K", "Kelvin", True),
        ("m s-1", "m s-2", False),
        ("m s-1", "ms-1", False),
        ("mm", "Mm", False),
        ("1", "1e-3", False),
        ("kg/m2/s", "kg/m2 s", False),
        ("", "K", False),
    ],
)
def test_one_unit_may_be_spelt_in_several_ways(folder, join, first, second, are_same):
    for day, (name, units) in enumerate((("a.nc", first), ("b.nc", second))):
        data = series([day], day)
        data.v.attrs["units"] = units
        data.to_netcdf(folder / name)
    if are_same:
        assert join().read().tolist() == [0, 1]
    else:
        with refused("units"):
            join()


def test_stored_values_must_be_packed_alike(folder, join):
    for day, name in enumerate(("a.nc", "b.nc")):
        packing = {"dtype": "i2", "scale_factor": 0.5 + day, "_FillValue": -1}
        series([day], 3).to_netcdf(folder / name, encoding={"v": packing})
    assert join().read().tolist() == [3, 3]
    with refused("scale_factor"):
        join(decode=False)


@pytest.fixture(params=["engine", "xarray"])
def either(request, client, folder):
    """Saves Datasets as a.nc and b.nc, and reads their joined `v` with one opener or the other."""

    def read(*datasets, **options):
        for name, dataset in zip("ab", datasets, strict=True):
            dataset.to_netcdf(folder / f"{name}.nc")
        pattern = f"{folder.name}/*.nc"
        if request.param == "engine":
            return client.open(pattern, "v", **options).read().tolist()
        return tenfold.xarray.open_dataset(pattern, client=client, **options).v.values.tolist()

    return read


def observed(times, value, name="time", units=JANUARY):
    values = np.full(len(times), value * 1.0)
    return xr.Dataset({"v": ("obs", values)}, {name: ("obs", times, {"units": units})})


@pytest.mark.parametrize("name", ["time", "XTIME"])
@pytest.mark.parametrize("rows", [{}, {"obs": range(4)}])
def test_an_auxiliary_time_shows_an_overlap(either, name, rows):
    early = observed([0, 1, 2, 3], 1, name).assign_coords(rows)
    late = observed([0, 24, 48, 72], 2, name, "hours since 2020-01-03").assign_coords(rows)
    with pytest.raises(ValueError, match=f'overlap.* in \'{name}\'.*"first".*"all"'):
        either(early, late, concat="obs")
    assert either(early, late, concat="obs", overlap="first") == [1, 1, 1, 1, 2, 2]
    assert either(early, late, concat="obs", overlap="last") == [1, 1, 2, 2, 2, 2]
    assert either(early, late, concat="obs", overlap="all") == [1, 1, 1, 1, 2, 2, 2, 2]


def test_an_auxiliary_time_loses_the_same_rows_as_its_data(folder, join):
    observed([0, 1, 2], 1).to_netcdf(folder / "a.nc")
    observed([2, 3], 2).to_netcdf(folder / "b.nc")
    assert join("time", "obs", overlap="last").read().tolist() == [0, 1, 2, 3]


def test_observations_keep_their_order_and_their_repeated_times(either):
    assert either(observed([5, 5], 1), observed([0, 0], 2), concat="obs") == [1, 1, 2, 2]
    assert either(observed([0, 2, 0], 1), observed([1, 3], 2), concat="obs") == [1, 1, 1, 2, 2]
    with pytest.raises(ValueError, match='"all"'):
        either(observed([0, 0, 1], 1), observed([0, 1], 2), concat="obs")


def test_row_numbers_are_no_overlap(either):
    a, b = (pd.DataFrame({"v": values}).to_xarray() for values in ([1.0, 2, 3], [11.0, 12]))
    assert either(a, b, concat="index") == [1, 2, 3, 11, 12]
    assert either(a, b, concat="index", overlap="last") == [11, 12, 3]
    with pytest.raises(ValueError, match=r'overlap.*"all"'):
        either(a, b.assign_coords(index=[1, 2]), concat="index")
    a.index.attrs["units"] = b.index.attrs["units"] = "m"
    with pytest.raises(ValueError, match="overlap"):
        either(a, b, concat="index")


@pytest.mark.parametrize(
    ("labels", "attrs"),
    [(["Oslo", "Cairo"], {"cf_role": "timeseries_id"}), ([60, 30], {"standard_name": "latitude"})],
)
def test_a_coordinate_that_nothing_lists_must_agree(either, labels, attrs):
    def day(time, step):
        values = (("time", "station"), [[5.0, 25][::step]])
        return xr.Dataset({"v": values, "id": ("station", labels[::step], attrs)}, {"time": [time]})

    assert either(day(0, 1), day(1, 1), concat="time") == [[5, 25], [5, 25]]
    with pytest.raises(ValueError, match=r"'id'.* differ"):
        either(day(0, 1), day(1, -1), concat="time")


def test_a_slip_in_concat_stacks_nothing(either):
    data = xr.Dataset({"v": (("time", "x", "lat"), [[[1.0]]])})
    for slip in ("times", "valid_time", "t", "tme", "tiem", "tine", "Latitude"):
        with pytest.raises(ValueError, match=f"'{slip}'.*'(time|lat)'"):
            either(data, data, concat=slip)
    for new in ("experiment", "simulation", "tier"):
        assert either(data, data + 1, concat=new) == [[[[1]]], [[[2]]]]
    a, b = (data.assign_coords(valid_time=hour) * hour for hour in (2, 1))
    assert either(a, b, concat="valid_time") == [[[[1]]], [[[2]]]]


def test_levels_must_have_the_same_units(either):
    def day(time, units):
        coords = {"time": [time], "lev": ("lev", [10.0], {"units": units})}
        return xr.Dataset({"v": (("time", "lev"), [[1.0 + time]])}, coords)

    assert either(day(0, "hPa"), day(1, "millibars"), concat="time") == [[1], [2]]
    with pytest.raises(ValueError, match=r"'lev' .*'h?Pa'.*'h?Pa'"):
        either(day(0, "hPa"), day(1, "Pa"), concat="time")
