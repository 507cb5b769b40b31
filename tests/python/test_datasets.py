"""Opening variables by name, in one file or many. The formats themselves are tested elsewhere."""

import itertools
import json

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from safetensors.numpy import save_file

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits

STORED = np.random.default_rng(0).integers(-3000, 3000, (12, 6, 8), np.int16)
STORED[:, 0, 0] = STORED[3, 1] = -9999
KELVIN = np.ma.masked_equal(STORED, -9999) * 0.01 + 280.0
DIMS = ("time", "lat", "lon")


@pytest.fixture(scope="module", autouse=True)
def era5(data_root):
    (data_root / "era5").mkdir(exist_ok=True)
    write_era5(data_root / "era5")


def write_era5(directory):
    for number, rows in ((9, range(4)), (10, range(4, 12))):
        with netCDF4.Dataset(directory / f"t2m_{number}.nc", "w") as file:
            for name, extent in zip(DIMS, STORED[rows].shape, strict=True):
                file.createDimension(name, extent)
            file.createVariable("time", "i4", ["time"])[:] = rows
            file["time"].units = "days since 2020-01-26"
            t2m = file.createVariable(
                "t2m", "i2", DIMS, zlib=True, chunksizes=(2, 3, 8), fill_value=-9999
            )
            t2m[:] = STORED[rows]
            t2m.setncatts({"scale_factor": 0.01, "add_offset": 280.0, "units": "K"})


@pytest.fixture
def t(client, files):
    return client.open("era5/t2m_*.nc", "t2m", concat="time")


def assert_same_masked(actual, expected):
    assert_same_bits(actual.mask, np.ma.getmaskarray(expected))
    assert_same_bits(actual.filled(0), expected.filled(0))


def test_what_a_variable_is(t):
    assert (t.dims, t.shape, t.dtype, t.chunks) == (DIMS, (12, 6, 8), np.float64, (2, 3, 8))
    assert t.attrs["units"] == t[0].attrs["units"] == "K"
    assert t[0, ..., None].T.dims == (None, "lon", "lat")
    assert t.transpose("lon", "time", "lat").shape == (8, 12, 6)
    assert t.reshape(-1).dims is None
    assert_same_masked(t[0].read(), KELVIN[0])


def test_axes_by_name(client, t):
    mean = client.mean(t[:, 0:4], axis="time")
    assert_same_bits(mean.filled(0), exact.total(KELVIN[:, 0:4], 0, mean=True))
    assert np.argwhere(mean.mask).tolist() == [[0, 0]]
    assert_same_masked(client.max(t.T - 1, axis=("lat", -1)), (KELVIN - 1).max((0, 1)))
    assert_same_masked(client.max(t, "lon", batch_rank=1), KELVIN.max(2))
    with pytest.raises(tenfold.AxisError, match=r"no axis is named 'time'.*\('lat', 'lon'\)"):
        client.mean(t[0], axis="time")


def test_operands_align_by_name(client, t):
    time = client.open("era5/t2m_*.nc", "time", concat="time")
    assert_same_masked(client.max(t, "time", mask=time > 4), KELVIN[:5].max(0))
    month = xr.DataArray(np.arange(12) % 3, dims="time")
    assert_same_masked(client.max(t, "time", by=month), KELVIN.reshape(4, 3, 6, 8).max(0))
    assert_same_bits(client.sum(t > 303.15, "time").filled(0), (KELVIN > 303.15).filled(0).sum(0))
    square = t[:6, :, 1]
    assert client.max(abs(square - square.T)) == 0
    by_position = client.dot(square, square.T.with_dims(None))
    assert by_position == client.dot(KELVIN[:6, :, 1], KELVIN[:6, :, 1].T)


def test_lists_joins_and_stored_values(client, files):
    paths = [files.joinpath("era5", name).relative_to(files) for name in ("t2m_9.nc", "t2m_10.nc")]
    assert_same_bits(client.open(paths, "t2m", concat=0, decode=False).read(), STORED)
    both = tenfold.concatenate([client.open(path, "t2m") for path in paths], axis="time")
    assert both.dims == DIMS
    assert_same_masked(both[2:7].read(), KELVIN[2:7])


def test_a_join_follows_a_file_that_is_rewritten(client, files):
    (files / "rewritten").mkdir(exist_ok=True)
    write_era5(files / "rewritten")
    paths = ("rewritten/t2m_*.nc", "t2m")
    before = client.open(*paths, concat="time")
    assert_same_masked(before.read(), KELVIN)
    with netCDF4.Dataset(files / "rewritten/t2m_9.nc", "a") as file:
        file["time"][:] = range(20, 24)
    with pytest.raises(tenfold.InvalidArgumentError, match="has changed"):
        before.read()
    assert_same_masked(client.open(*paths, concat="time").read(), np.roll(KELVIN, -4, 0))


def test_a_servers_threads_change_no_bits(start_server, tmp_path):
    x = 1 + np.random.default_rng(0).normal(0, 1e-4, (64, 1 << 16))
    zarr.create_array(tmp_path / "x", data=x, chunks=(1, 1 << 15), compressors=None)
    results = []
    for threads in (1, 3, 8):
        flags = ("--data-root", tmp_path, "--memory-limit", "256MiB", "--threads", threads)
        with tenfold.Client(start_server(*flags).address) as c:
            results.append(c.reduce(c.open("x"), ["prod", "logsumexp"], axis=0))
    for result, op in itertools.product(results[1:], results[0]):
        assert_same_bits(result[op], results[0][op])


def test_put_decodes_once(client, t):
    with client.put(t) as hot:
        assert (hot.dims, hot.attrs["units"]) == (DIMS, "K")
        assert_same_masked(client.stored(hot.handle).read(), KELVIN)
        assert_same_masked(client.min(hot, "time"), KELVIN.min(0))


def test_open_all_of_a_checkpoint(client, files):
    weights = {"a": exact.sample((3, 4)), "b": exact.sample((5,), np.float16)}
    (files / "llama").mkdir(exist_ok=True)
    for name, array in weights.items():
        save_file({name: array}, files / "llama" / f"{name}.safetensors")
    index = {"weight_map": {name: f"{name}.safetensors" for name in weights}}
    (files / "llama" / "model.safetensors.index.json").write_text(json.dumps(index))
    tensors = client.open_all("llama/")
    assert list(tensors) == list(weights)
    for total, array in zip(
        client.reduce_many(tensors.values(), "sum"), weights.values(), strict=True
    ):
        assert_same_bits(total, exact.total(array))


def test_open_all_tells_of_what_it_cannot_read(client, files):
    np.savez(files / "mixed.npz", numbers=[1, 2], pairs=np.zeros(1, "i4,f4"))
    with pytest.warns(UserWarning, match="1 of the arrays cannot be read"):
        tensors = client.open_all("mixed.npz")
    assert (list(tensors), list(tensors.refused)) == (["numbers"], ["pairs"])
    with pytest.raises(tenfold.InvalidArgumentError):
        tensors["pairs"]
