"""Features that are each tested elsewhere, where they meet."""

import json

import netCDF4
import numpy as np
import pytest

import tenfold
from tenfold import lazy
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_memory import MIB
from tests.support.memory import peak_bytes

NAN = np.nan


def unwritten(path, shape, chunks):
    """A Zarr array of ones, none of whose chunks is stored."""
    path.mkdir()
    array = {"shape": shape, "chunks": chunks, "dtype": "<f4", "fill_value": 1, "order": "C"}
    codecs = {"compressor": None, "filters": None}
    (path / ".zarray").write_text(json.dumps({"zarr_format": 2, **array, **codecs}))
    return path.name


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32])
def test_nan_is_missing_in_a_float_operand_beside_any_input(client, dtype):
    x, other = np.array([1, 3, 100, 9], dtype), np.array([1, 3, NAN, 0])
    assert client.mean(x, weights=other, skip_nan=True) == 2.5
    assert client.dot(x, other, skip_nan=True) == client.dot(other, x, skip_nan=True) == 10
    assert client.count(x, weights=other, skip_nan=True, fill_values=9) == 2
    assert np.isnan(client.mean(x, weights=other, fill_values=9))
    states = [
        client.partial(
            x[at : at + 2],
            "sum",
            weights=other[at : at + 2],
            skip_nan=True,
            full_shape=4,
            origin=at,
        )
        for at in (2, 0)
    ]
    assert client.merge(states)["sum"] == 10


@pytest.mark.parametrize(
    "options",
    [
        {"by": [0, 0, -1]},
        {"by": np.ma.array([0, 0, 0], mask=[0, 0, 1])},
        {"weights": [1, 1, NAN], "skip_nan": True},
        {"other": [1, 1, NAN], "skip_nan": True},
        {"other": [1, 1, 7], "fill_values": 7},
        {"other": np.ma.array([1, 1, 1], mask=[0, 0, 1])},
    ],
)
def test_a_histograms_range_is_that_of_the_elements_that_take_part(client, options):
    ops = ["histogram", "dot"] if "other" in options else ["histogram"]
    counts, edges = client.reduce([0, 1, 100], ops, bins=2, **options)["histogram"]
    assert (counts.ravel().tolist(), edges.tolist()) == ([1, 1], [0, 0.5, 1])


def test_a_reshaped_array_whose_reply_is_streamed(any_client):
    x = np.arange(6.0)
    shaped = lazy(x).reshape(2, 3)
    assert any_client.sum(shaped, axis=0, by=[[0], [0]]).tolist() == [[3, 5, 7]]
    state = any_client.partial(shaped, "sum", full_shape=(2, 3), origin=(0, 0))
    assert any_client.merge([state])["sum"] == 15


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("number", [2**64, -(2**63) - 1, 10**400], ids=["above", "below", "far"])
@pytest.mark.parametrize("compare", [np.equal, np.not_equal, np.less, np.greater_equal])
def test_integers_are_compared_exactly_with_long_numbers(embedded, dtype, number, compare):
    x = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    assert_same_bits(embedded.read(compare(lazy(x), number)), compare(x, number))
    assert_same_bits(embedded.read(compare(number, lazy(x))), compare(number, x))


def test_a_long_integer_becomes_float32_as_in_numpy(embedded):
    x, number = np.float32([0]), 2**60 + 2**36 + 1
    assert_same_bits(embedded.read(lazy(x) + number), x + number)


def test_a_number_leaves_bfloat16_as_it_is(embedded):
    x = lazy(np.array([1, 3], exact.FLOATS[1]))
    for tensor in (x * 0.5, 0.5 - x, tenfold.where(x > 2, x, 0.5), tenfold.where(x > 2, 0.5, x)):
        assert tensor.dtype == embedded.read(tensor).dtype == x.dtype
    assert tenfold.where(x, 0.5, 1).dtype == np.float64


def test_an_expression_that_doubles_at_each_step_is_computed_once(client):
    x, expected = lazy(np.arange(50.0)), np.arange(50.0)
    for _ in range(40):
        x, expected = x[1:] + x[:-1], expected[1:] + expected[:-1]
    np.testing.assert_array_equal(client.read(x), expected)


def test_a_join_that_doubles_at_each_step_reads_only_what_is_asked_for(client):
    x = lazy(np.arange(50.0))
    for _ in range(40):
        x = tenfold.concatenate([x, x])
    assert client.read(x[-3:]).tolist() == [47, 48, 49]


def test_large_gathers_do_not_nest_without_end(client):
    def shuffled(x, times):
        for _ in range(times):
            x = (x.T.reshape(x.shape) + 0).T.T
        return x

    small = np.arange(6).reshape(2, 3)
    assert_same_bits(client.read(shuffled(lazy(small), 8)), shuffled(small, 8))
    large = lazy(np.arange(3000.0)).broadcast_to((20_000, 3000))
    with pytest.raises(tenfold.InvalidArgumentError, match="one inside another"):
        client.sum(shuffled(large, 8))


def test_a_sparse_slice_of_a_gathered_broadcast(client):
    flat = lazy([1, 2, 3]).reshape(3).broadcast_to((2**44, 3)).reshape(-1)
    assert client.sum(flat[2**40 :][:6]) == 12
    assert client.sum(flat[: 2**23 : 2**20]) == 15
    with pytest.raises(tenfold.InvalidArgumentError, match="slice before reshaping"):
        client.sum(flat[:: 2**18])


def test_a_batch_of_slices_does_not_hold_them_all_at_once(start_server, tmp_path):
    name = unwritten(tmp_path / "steps.zarr", [100, 1000, 1000], [1, 1000, 1000])
    for step in range(100):
        with (tmp_path / name / f"{step}.0.0").open("wb") as chunk:
            chunk.truncate(4_000_000)
    server = start_server("--threads", 2, "--memory-limit", "4GiB", "--data-root", tmp_path)
    with tenfold.Client(server.address, timeout=120) as client:
        steps = client.open(name, decode=False)
        before = peak_bytes(server.process.pid)
        assert client.reduce_many([steps[i] for i in range(100)], "max") == [0] * 100
        assert peak_bytes(server.process.pid) - before < 100 * MIB


def test_very_many_groups_of_a_chunked_array(client, files, way):
    ones = client.open(unwritten(files / f"ones-{way}.zarr", [2**20], [2**14]), decode=False)
    sums = client.sum(ones, by=np.arange(2**20, dtype=np.int32) % 2**14)
    assert sums.tolist() == [64] * 2**14


def test_packing_loses_no_digits_of_a_variance(embedded, tmp_path):
    with netCDF4.Dataset(tmp_path / "packed.nc", "w") as file:
        file.createDimension("time", 4)
        packed = file.createVariable("packed", "i2", ("time",))
        packed[:] = [1, 2, 3, 4]
        packed.scale_factor, packed.add_offset = np.float32(2**-10), np.float32(2**20)
    assert embedded.var(embedded.open(tmp_path / "packed.nc", "packed")) == 5 / 4194304
