"""How the files of a join are laid out, and which of them a call opens and checks."""

import itertools

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
import tenfold.xarray
from tests.python.test_joins import series

CUBE = xr.Dataset(
    {
        "v": (("time", "lat", "lon"), np.arange(120.0).reshape(4, 5, 6)),
        "area": (("lat", "lon"), np.arange(30.0).reshape(5, 6)),
    },
    {"time": np.arange(4), "lat": np.arange(5.0)[::-1], "lon": np.arange(6.0)},
)


def test_a_file_for_each_member(client, folder, join):
    for member in (10, 9):
        (CUBE + member).assign_coords(number=member).to_netcdf(folder / f"m{member}.nc")
    joined = join(None, "member")
    assert joined["v"].dims == ("member", "time", "lat", "lon")
    np.testing.assert_array_equal(client.mean(joined["v"], axis="member"), CUBE.v + 9.5)
    np.testing.assert_array_equal(joined["v"][1].read(), CUBE.v + 10)
    assert (joined["lat"].dims, joined["number"].read().tolist()) == (("lat",), [9, 10])
    with pytest.raises(ValueError, match="no dimension 'Time'"):
        join(concat="Time")


def test_plain_arrays_are_stacked(client, folder):
    for number in range(3):
        np.save(folder / f"{number}.npy", np.full((2, 2), number))
    stack = client.open(f"{folder.name}/*.npy", concat="frame")
    assert stack.dims == ("frame", None, None)
    assert client.sum(stack, axis="frame").tolist() == [[3, 3], [3, 3]]


def test_a_scalar_time_in_each_file(folder, join):
    for name, day in zip("cadb", range(4), strict=True):
        time = ((), 0, {"units": f"days since 2020-01-0{day + 1}", "bounds": "edges"})
        one = CUBE[["v"]].isel(time=day).assign_coords(time=time, edges=("nv", [0, 1]))
        one.to_netcdf(folder / f"{name}.nc")
    joined = join(None)
    np.testing.assert_array_equal(joined["v"].read(), CUBE.v)
    assert joined["v"].dims == CUBE.v.dims
    assert joined["time"].read().tolist() == [0, 1, 2, 3]
    assert joined["edges"].read().tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]
    (folder / "e.nc").write_bytes((folder / "a.nc").read_bytes())
    with pytest.raises(ValueError, match=r"e\.nc.*overlaps.*a\.nc"):
        join()


def write_tiles(folder, **cuts):
    tiles = list(itertools.product(*cuts.values()))
    for number, tile in zip(np.random.default_rng(2).permutation(len(tiles)), tiles, strict=True):
        CUBE.isel(dict(zip(cuts, tile, strict=True))).to_netcdf(folder / f"{number}.nc")


HALVES = (slice(0, 2), slice(2, None))


@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "time"), ("time", "lat", "lon")])
def test_tiles(folder, join, dims):
    write_tiles(folder, **dict.fromkeys(dims, HALVES))
    joined = join(None, dims)
    for name, variable in CUBE.variables.items():
        np.testing.assert_array_equal(joined[name].read(), variable)
    np.testing.assert_array_equal(joined["v"][1:, ::-2, 1].read(), CUBE.v[1:, ::-2, 1])
    (folder / "0.nc").rename(folder / "0.gone")
    with pytest.raises(ValueError, match=r"do not fill a grid: no file has .*\.nc.* and .*\.nc"):
        join(concat=dims)


def test_tiles_with_halos_or_a_copy(folder, join):
    write_tiles(folder, lat=(slice(0, 3), slice(2, None)), lon=(slice(0, 4), slice(2, None)))
    with pytest.raises(ValueError, match="overlaps"):
        join(concat=["lat", "lon"])
    np.testing.assert_array_equal(join(concat=["lat", "lon"], overlap="first").read(), CUBE.v)
    write_tiles(folder, lat=HALVES, lon=HALVES)
    (folder / "copy.nc").write_bytes((folder / "1.nc").read_bytes())
    with pytest.raises(ValueError, match=r"copy\.nc.*overlaps.*1\.nc"):
        join(concat=["lat", "lon"])


def test_a_name_that_exists_is_no_pattern(client, folder):
    for directory, name in itertools.product(("exp1", "exp[1]"), ("run1.nc", "run[1].nc")):
        (folder / directory).mkdir(exist_ok=True)
        value = 10 * ("[" in directory) + ("[" in name)
        series([value], value).to_netcdf(folder / directory / name)
    for path, expected in {
        "exp1/run[1].nc": [1],
        "exp[1]/run[1].nc": [11],
        "exp[1]/*.nc": [10, 11],
        "exp1/run[12].nc": [0],
    }.items():
        assert client.open(f"{folder.name}/{path}", concat="time").read().tolist() == expected


def write_days(folder, count=6):
    for day in range(count):
        row = xr.Dataset({"v": (("time", "x"), [[day, day + 2.0]])}, {"time": [day], "x": [0, 1]})
        row.to_netcdf(folder / f"{day}.nc")


def test_a_call_opens_only_the_files_that_it_reads(client, folder, join):
    write_days(folder)
    t, listed = join(), join(None)["v"]
    for day in (0, 2, 5):
        (folder / f"{day}.nc").unlink()
    weights = xr.DataArray([1, 0], {"x": [0, 1]})
    assert client.mean(t[1]) == client.mean(listed[1]) == 2
    assert client.mean(t.T[:, -3:-1], axis="x").tolist() == [4, 5]
    assert client.mean(t[3:0:-2], axis="x", weights=weights).tolist() == [3, 1]
    assert client.sum((2 * (t - 1)[1:])[2]) == 12
    assert client.sum((t[1:] - t[:-1])[3]) == 2
    assert client.reduce_many([t[1], t[3], t[4]], "max") == [3, 5, 6]
    for reads_a_lost_file in (t, t[0], t[1:3], t.reshape(-1)[:2]):
        with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
            client.sum(reads_a_lost_file)


def test_a_file_that_is_read_is_checked(client, folder, join):
    write_days(folder)
    t = join()
    with netCDF4.Dataset(folder / "3.nc", "a") as file:
        file["v"][:] = 100
    assert client.mean(t[2]) == 3
    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        client.mean(t[3])


def test_a_store_whose_coordinate_is_rewritten_has_changed(client, folder):
    for day in range(3):
        series([day + 1], day).to_zarr(folder / f"{day}.zarr", consolidated=False)
    t = client.open(f"{folder.name}/*.zarr", "v", concat="time")
    assert client.sum(t[:2]) == 1
    zarr.open_array(folder / "0.zarr/time")[:] = 9
    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        client.sum(t[:2])


def test_an_engine_that_did_not_open_a_join_serves_it(start_server, tmp_path):
    write_days(tmp_path)
    first = start_server("--data-root", tmp_path)
    with tenfold.Client(first.address) as one:
        t = one.open("*.nc", "v", concat="time")
    with tenfold.Client(start_server("--data-root", tmp_path).address) as other:
        assert other.mean(t[4]) == 5
        (tmp_path / "0.nc").unlink()
        assert other.mean(t[5]) == 6


def test_a_join_outlasts_a_header_cache_that_is_too_small_for_it(start_server, tmp_path):
    write_days(tmp_path, 1)
    for day in range(1, 400):
        (tmp_path / f"{day}.nc").write_bytes((tmp_path / "0.nc").read_bytes())
    server = start_server("--data-root", tmp_path, "--memory-limit", "64MiB")
    with tenfold.Client(server.address) as client:
        t = client.open("*.nc", "v", concat="member")
        assert client.mean(t) == 1
        (tmp_path / "7.nc").unlink()
        assert client.mean(t[0]) == 1
