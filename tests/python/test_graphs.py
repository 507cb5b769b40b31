"""Whole jobs as graphs: their values, what they read, their names and their refusals."""

import functools

import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
from tenfold import lazy
from tests.python import exact
from tests.python.exact import assert_same_bits

STEPS = 730
MONTH = np.arange(STEPS) % 365 // 31
VALUES = np.random.default_rng(3).normal(280, 9, (STEPS, 32, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def cube(data_root):
    """A file with a chunk for each step."""
    coords = {"time": np.arange(STEPS), "y": np.arange(32) / 2}
    dataset = xr.Dataset({"t": (("time", "y", "x"), VALUES)}, coords)
    encoding = {"t": {"chunksizes": (1, 32, 64), "_FillValue": None}}
    dataset.to_netcdf(data_root / "graph-cube.nc", encoding=encoding)
    return "graph-cube.nc"


@pytest.fixture
def t(client, files, cube):
    return client.open(cube, "t")


@pytest.fixture(scope="module")
def steps_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("steps") / "t.zarr"
    zarr.create_array(
        path, data=VALUES[:, :8, :8], chunks=(1, 8, 8), dimension_names=["time", "y", "x"]
    )
    return path


def monthly_anomalies(t):
    climatology = t.mean(axis="time", by=MONTH[:, None, None], groups=12)
    return t - climatology.take(MONTH, axis=0)


def test_the_spread_of_monthly_anomalies_is_one_call_and_one_read(client, t):
    spread = monthly_anomalies(t).std(axis="time")
    assert (spread.dims, spread.shape, spread.dtype) == (("y", "x"), (32, 64), np.float32)
    assert client.explain(spread).reads == 1
    means = np.stack(
        [exact.total(VALUES[month == MONTH, :2, :3], 0, mean=True) for month in range(12)]
    )
    expected = tenfold.std(VALUES[:, :2, :3] - means[MONTH], axis=0)
    assert_same_bits(spread.compute()[:2, :3].filled(), expected)


def test_with_no_room_for_a_copy_it_is_two_reads(files, cube):
    spread = monthly_anomalies(tenfold.open(cube, "t")).std(axis="time")
    expected = spread.compute()
    tenfold.set_working_memory(8 << 20)
    try:
        plan = tenfold.explain(spread)
        assert (plan.reads, plan.chunks, plan.spilled_bytes) == (2, 2 * STEPS, 0)
        assert_same_bits(spread.compute(), expected)
    finally:
        tenfold.set_working_memory(0)


def test_equal_nodes_are_computed_once(client, t):
    plan = client.explain(t.mean("time") + 1, t.mean("time") * 2, t.max("time"))
    assert (str(plan).count("hold the mean"), plan.reads) == (1, 1)


@pytest.mark.parametrize(
    ("pick", "chunks"),
    [
        (lambda t: t[[3, 700, 4]], 3),
        (lambda t: t.take(np.arange(5000) % 2 * 700, "time"), 2),
        (lambda t: t[[1, 9, 9], [2, 3, 4]], 2),
        (lambda t: t.mean((1, 2))[10:20], 10),
        (lambda t: t.mean("time", by=np.arange(STEPS)[:, None, None] // 10)[3], 10),
        (lambda t: t.mean("time", by=MONTH[:, None, None])[1], 62),
        (lambda t: t.last("time", by=MONTH[:, None, None])[1], 62),
        (lambda t: (t > 275).longest_run("time", by=np.arange(STEPS)[:, None, None] // 10)[3], 10),
        (lambda t: t.coarsen({"time": 5}).max()[-2:], 10),
        (lambda t: t.reshape(2, 365, 8, 8)[:, 7], 2),
        (lambda t: t.shift(3, "time")[:5], 2),
    ],
)
def test_only_the_chunks_that_feed_a_result_are_read(embedded, site, steps_store, pick, chunks):
    values = VALUES[:, :8, :8]
    site.upload(steps_store, "/b/t.zarr")
    tensor = pick(embedded.open("s3://b/t.zarr"))
    site.requests.clear()
    assert_same_bits(tensor.compute(), pick(lazy(values).with_dims(["time", "y", "x"])).compute())
    assert sum("/c/" in one.path for one in site.requests) == chunks


def test_neighbouring_blocks_share_their_chunks(client, t):
    for tensor in (t.diff(axis="time"), t - t.shift(1, "time"), t[2:] + t[:-2]):
        assert client.explain(tensor.sum()).reads == 1


def test_names_and_coordinates_follow_the_nodes(client, t):
    assert t.mean("time", by=MONTH[:, None, None]).dims == ("time", "y", "x")
    assert t.quantile([0.1, 0.9], "y").dims == (None, "time", "x")
    assert tenfold.stack([t, t], name="member").dims == ("member", "time", "y", "x")
    assert_same_bits((t.max("y") - t.min("y").T).compute(), np.ptp(VALUES, axis=1))
    assert_same_bits((t.diff(axis="time") + t[1:]).compute(), np.diff(VALUES, axis=0) + VALUES[1:])
    with pytest.raises(tenfold.InvalidArgumentError, match="other labels along 'y'"):
        (t.max("time")[[0, 1, 5]] - t.min("time")[:3]).compute()


def test_a_take_pairs_its_indices_and_takes_labels(client, folder):
    array = xr.DataArray(VALUES[:4, 0, :6], {"y": [10, 20, 30, 40]}, ["y", "x"])
    rows = xr.DataArray([[0, 1], [2, 3]], dims=["a", "b"], name="rows")
    x, expected = lazy(array), array[rows, rows.T]
    xr.Dataset({"rows": rows, "columns": rows.T}).to_netcdf(folder / "points.nc")
    stored = [client.open(f"{folder.name}/points.nc", name) for name in ("rows", "columns")]
    for points in (x[rows, rows.T], x[tuple(stored)]):
        assert points.dims == ("a", "b")
        assert_same_bits(client.compute(points - rows.T)[0], (expected - rows.T).values)
    assert_same_bits((x.take([3, 0], "y") - array[[3, 0]]).compute(), np.zeros((2, 6), "f4"))
    with pytest.raises(ValueError, match="other labels along 'y'"):
        x.take([3, 2, 1, 0], "y") - x


def test_windows_keep_their_axis_beside_an_operand_with_more():
    array = xr.DataArray(np.arange(24).reshape(4, 6), dims=["y", "x"])
    other = xr.DataArray(np.arange(48).reshape(6, 2, 4), dims=["x", "m", "y"])
    found, expected = lazy(array).coarsen({"y": 2}).dot(other), (other * array).coarsen(y=2).sum()
    assert found.dims == expected.dims
    assert_same_bits(found.compute(), expected.values)
    weights = np.arange(48).reshape(2, 4, 6)
    assert_same_bits(
        lazy(array.values).coarsen({0: 2}).sum(weights=weights).compute(),
        (weights * array.values).reshape(2, 2, 2, 6).sum(2),
    )


def test_labels_that_are_in_no_group_give_no_groups(client):
    (found,) = client.compute(lazy(np.ones((4, 6))).sum(0, by=np.full((4, 1), -1)))
    assert found.shape == (0, 6)


def test_the_cost_of_an_iteration_is_linear(client, t):
    x, expected = t[:, :2, :3], VALUES[:, :2, :3]
    for _ in range(40):
        x = (x.shift(1, "time", 0) + x + x.shift(-1, "time", 0)) / 3
        padded = np.pad(expected, [(1, 1), (0, 0), (0, 0)])
        expected = (padded[:-2] + expected + padded[2:]) / 3
    assert_same_bits(x.compute(), expected)
    assert_same_bits(x[100].compute(), expected[100])
    assert_same_bits(t[:, 0].diff(64, "time").compute(), np.diff(VALUES[:, 0], 64, axis=0))


def test_a_long_chain_reads_only_the_files_of_a_join_that_its_slice_shows(client, folder):
    values = VALUES[:48, :2, :3]
    for at in range(0, 48, 4):
        part = xr.Dataset({"t": (("time", "y", "x"), values[at : at + 4])})
        part.assign_coords(time=np.arange(at, at + 4)).to_netcdf(folder / f"{at:02}.nc")
    x = client.open(f"{folder.name}/*.nc", "t", concat="time")
    for _ in range(300):
        x, values = x + 1, values + 1
    found = (x[::16] - x[::16].max("time")).compute()
    assert_same_bits(found.filled(), values[::16] - values[::16].max(0))


def test_takes_of_a_masked_tensor_nest_deeply():
    expected = np.ma.masked_equal(np.arange(5), 2)
    x, order = lazy(expected), [1, 3, 0, 4, 2]
    for _ in range(60):
        x, expected = x[order], expected[order]
    assert x.shift(1, 0).compute().tolist() == [None, *expected[:-1].tolist()]


@pytest.mark.parametrize("op", ["first", "last", "mode", "median", "argmin"])
@pytest.mark.parametrize("skip_nan", [False, True])
def test_a_node_of_times_has_the_value_of_a_call(client, op, skip_nan):
    times = np.array([["2020-01-03", "NaT"], ["NaT", "2021-01-01"], ["2020-01-01"] * 2], "M8[D]")
    options = {"axis": 0, "by": np.array([[0], [0], [2]]), "skip_nan": skip_nan}
    (found,) = client.compute(getattr(lazy(times), op)(**options))
    expected = getattr(client, op)(times, **options)
    assert (found.dtype, found.mask.tolist()) == (expected.dtype, expected.mask.tolist())
    np.testing.assert_array_equal(found.compressed(), expected.compressed())


def test_a_server_counts_padding_as_work_and_as_memory(start_server):
    server = start_server("--memory-limit", "128MiB")
    x = lazy(np.arange(6.0))
    with tenfold.Client(server.address, timeout=120) as client:
        with pytest.raises(tenfold.Error, match=r"coarsening\.windows"):
            client.compute(x.coarsen({0: 2**50}, "pad").sum())
        with pytest.raises(tenfold.ResourceExhaustedError):
            client.compute(*((x + at).pad(2**19, "wrap")[0] for at in range(4)))


def test_times_go_through_nodes(client):
    times = np.array([["2020-01-03", "NaT"], ["2020-01-01", "2021-01-01"]], "M8[D]")
    x = lazy(times)
    found = client.compute(
        x.max(0),
        x.argmax(0),
        x.min(0, skip_nan=True),
        x.take([1, 1], 0),
        x.shift(1, 0, "2000-01-01"),
    )
    expected = [times.max(0), [0, 0], times[1], times[[1, 1]], [["2000-01-01"] * 2, times[0]]]
    for array, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(array), np.array(wanted, array.dtype))


def test_pairs_and_dicts_come_back_as_they_went(any_client):
    x = lazy(VALUES[:, 0])
    top, named = any_client.compute(x.topk(2, axis=0), {"bins": x.histogram(4), "all": x})
    assert_same_bits(top.indices, tenfold.topk(VALUES[:, 0], 2, axis=0).indices)
    assert_same_bits(named["all"], VALUES[:, 0])
    for found, expected in zip(named["bins"], np.histogram(VALUES[:, 0], 4), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_node_serves_in_any_role_and_as_indices(client):
    values = VALUES[:20, 0, :5].astype(float)
    x = lazy(values)
    assert_same_bits(x.take(x.mean(1).argmax(), 0).compute(), values[values.mean(1).argmax()])
    assert_same_bits(x[x.mean(1) > 280].compute(), values[values.mean(1) > 280])
    assert client.mean(x, weights=x.var(0)) == client.mean(x, weights=client.var(x, 0))
    assert_same_bits(client.vjp(x - x.mean(), "sum_square", 1.0), 2 * (values - client.mean(x)))
    with client.put(x.max(0)) as stored:
        assert_same_bits(stored.read(), values.max(0))


def test_long_chains_of_views_and_steps_meet_no_limit(client, t):
    x, expected = t[:40] + 1, VALUES[:40] + 1
    for _ in range(30):
        x, expected = x[1:].transpose(0, 2, 1), expected[1:].transpose(0, 2, 1)
    for _ in range(400):
        x, expected = x + 1, expected + 1
    assert_same_bits(x.compute(), expected)
    assert_same_bits(t.diff(16, "time")[:9].compute(), np.diff(VALUES[:25], 16, axis=0))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: x.mean(axis=2), tenfold.AxisError, r"^spec.axes\[0\]: axis 2"),
        (lambda x: x.std(ddof=-1), tenfold.InvalidArgumentError, "^spec.ddof"),
        (lambda x: x.mean(timeout=1), TypeError, "give them to compute"),
        (lambda x: x.take([6], 1), IndexError, "index 6 is out of bounds"),
        (lambda x: x.take([0.5], 1), tenfold.InvalidArgumentError, "must be integers"),
        (lambda x: x[np.ones(5, bool)], IndexError, "mask of extent 5"),
        (lambda x: x.pad(-1), tenfold.InvalidArgumentError, "cannot be negative"),
        (lambda x: x.pad(1, "mean"), ValueError, "unknown mode 'mean'"),
        (lambda x: x.pad(2**30, "wrap"), tenfold.InvalidArgumentError, "over the limit"),
        (lambda x: x.shift(1, 0, np.nan), tenfold.InvalidArgumentError, "not a value of int64"),
        (lambda x: x.diff(65), tenfold.InvalidArgumentError, "from 0 to 64"),
        (lambda x: x.coarsen({1: 4}).mean(), tenfold.InvalidArgumentError, "4 does not divide"),
        (lambda x: x.coarsen({1: 2}).mean(0), tenfold.InvalidArgumentError, "takes no axes"),
        (lambda x: functools.reduce(lambda a, _: -a, range(1000), x), ValueError, "at most 1000"),
        (lambda x: tenfold.stack([x + i for i in range(66_000)]), ValueError, "at most 65536"),
    ],
)
def test_a_node_is_refused_as_it_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build(lazy(np.arange(24).reshape(4, 6)))


def test_an_error_in_the_data_fails_the_call(client):
    x = lazy(np.array([[2**62, 2**62], [1, 2]]))
    with pytest.raises(tenfold.OutOfRangeError):
        client.compute(x.sum(1) + 1)
    assert client.compute((x.sum(1) + 1)[1]) == (4,)
    with pytest.raises(tenfold.InvalidArgumentError, match=r"indices\[0\]: index 2 is out of"):
        client.compute(x.take(lazy([1]) + 1, 0))
