"""What a file can make a call hold or wait for, and which files may be joined."""

import socket

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
from tests.python.test_memory import MIB
from tests.support.memory import peak_bytes


def test_what_chunks_are_charged_bounds_what_they_take(start_server, tmp_path):
    for name, chunks in (("small", (16, 1 << 18)), ("huge", (1024, 1 << 18))):
        array = zarr.create_array(tmp_path / name, shape=(1024, 1 << 18), chunks=chunks, dtype="u1")
        array.blocks[0, 0] = 1
    for row in range(1, 64):
        (tmp_path / f"small/c/{row}").mkdir()
        (tmp_path / f"small/c/{row}/0").hardlink_to(tmp_path / "small/c/0/0")
    server = start_server("--data-root", tmp_path, "--threads", 2, "--memory-limit", "128MiB")
    with tenfold.Client(server.address, timeout=120) as client:
        before = peak_bytes(server.process.pid)
        assert (client.sum(client.open("small"), axis=0) == 1024).all()
        assert (client.sum(client.open("small"), axis=1) == 1 << 18).all()
        huge = client.open("huge")
        for call in (lambda: client.sum(huge), huge[0, :1].read, lambda: client.put(huge[0, :1])):
            with pytest.raises(tenfold.ResourceExhaustedError):
                call()
        assert peak_bytes(server.process.pid) - before < 128 * MIB


@pytest.mark.parametrize("served", [False, True])
def test_a_deadline_ends_the_wait_for_a_silent_site(start_server, monkeypatch, served):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as site:
        url = f"http://127.0.0.1:{site.getsockname()[1]}/"
        target = start_server("--mount", f"web={url}").address if served else "embedded"
        with (
            tenfold.Client(target, timeout=2) as client,
            pytest.raises(tenfold.DeadlineError),
        ):
            client.open(("web:" if served else url) + "x.nc")
        site.settimeout(10)
        with site.accept()[0] as connection:
            # Left alone, the request would go on for 20 seconds.
            connection.settimeout(10)
            while connection.recv(4096):
                pass


def test_a_blosc_block_is_no_larger_than_is_charged(embedded, tmp_path):
    def total(block):
        blosc = zarr.codecs.BloscCodec(cname="zstd", clevel=1, blocksize=block)
        ones = np.ones(32 * MIB, np.uint8)
        zarr.create_array(tmp_path, data=ones, chunks=ones.shape, compressors=blosc, overwrite=True)
        return embedded.sum(embedded.open(tmp_path))

    assert total(16 * MIB) == 32 * MIB
    with pytest.raises(tenfold.Error, match="blocks have 33554432 bytes; the limit is 16777216"):
        total(32 * MIB)


def write_attributes(path, attrs):
    """An array "v" of [1, 2], in the format that the suffix names."""
    if path.suffix == ".zarr":
        lists = {name: value.tolist() for name, value in attrs.items()}
        zarr.open_group(path).create_array("v", data=np.int32([1, 2]), attributes=lists)
    elif path.suffix == ".h5":
        with h5py.File(path, "w", libver="latest") as file:
            file.create_dataset("v", data=[1, 2]).attrs.update(attrs)
    else:
        with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("x", 2)
            file.createVariable("v", "i4", ("x",)).setncatts(attrs)
            file["v"][:] = [1, 2]


@pytest.mark.parametrize("suffix", ["zarr", "h5", "nc"])
def test_metadata_of_too_many_values_is_refused(embedded, tmp_path, suffix):
    path = tmp_path / f"many.{suffix}"
    write_attributes(path, {f"a{i}": np.zeros(60_000, np.int8) for i in range(5)})
    with pytest.raises(tenfold.Error, match="metadata with over 262144 values"):
        embedded.open(path, "v")


@pytest.mark.parametrize("suffix", ["h5", "nc"])
def test_a_huge_attribute_is_left_out(embedded, tmp_path, suffix):
    path = tmp_path / f"huge.{suffix}"
    write_attributes(path, {"table": np.zeros(1 << 20, np.int8), "kept": np.int8(3)})
    t = embedded.open(path, "v")
    assert (t.attrs, embedded.sum(t)) == ({"kept": 3}, 3)


def join_members(client, directory, *times, **encoding):
    """Joins files whose other dimension has these values and units."""
    for member, (values, units) in enumerate(times):
        data = xr.Dataset(
            {"v": (("member", "time"), [[1.0, 2.0]])}, {"time": ("time", values, {"units": units})}
        )
        options = {"unlimited_dims": ["time"], "encoding": {"time": encoding}}
        data.to_netcdf(directory / f"{member}.nc", **options)
    return client.open(directory / "*.nc", "v", concat="member")


DAYS = ([0.0, 1.0], "days since 2000-01-01")
SECONDS = "seconds since 1970-01-01"


@pytest.mark.parametrize(
    "times",
    [
        (DAYS, ([0.0, 1.0], "days since 2001-01-01")),
        (DAYS, ([0.0, 1.0], "hours since 2000-01-01")),
        (([1_700_000_000, 1_700_000_060], SECONDS), ([1_700_000_120, 1_700_000_180], SECONDS)),
        (([1.0, np.inf], "m"), ([2.0, np.inf], "m")),
    ],
)
def test_files_on_other_grids_are_not_joined(embedded, tmp_path, times):
    with pytest.raises(tenfold.InvalidArgumentError, match="coordinate 'time' differs"):
        join_members(embedded, tmp_path, *times)


@pytest.mark.parametrize(
    "times",
    [
        (DAYS, ([24.0, 48.0], "hours since 1999-12-31")),
        (([0.1, 0.7], "m"), (np.float32([0.1, 0.7]), "m")),
    ],
)
def test_one_grid_may_be_written_in_several_ways(embedded, tmp_path, times):
    assert join_members(embedded, tmp_path, *times).shape == (2, 2)


def test_a_join_does_not_decode_a_huge_chunk_of_a_coordinate(embedded, tmp_path):
    with pytest.raises(tenfold.InvalidArgumentError, match="'time' has chunks of over"):
        join_members(embedded, tmp_path, DAYS, DAYS, chunksizes=(1 << 22,), zlib=True)
