"""Weights and second inputs with axes of their own, from every interface."""

from fractions import Fraction

import dask.array as da
import grpc
import numpy as np
import pytest
import xarray as xr

import tenfold
import tenfold.dask
import tenfold.xarray
from tenfold._proto import pb
from tests.python import exact
from tests.python.exact import assert_same_bits

SPACE = ("lat", "lon")
RNG = np.random.default_rng(0)
CUBE = xr.DataArray(
    (280 + 10 * RNG.standard_normal((40, 8, 12))).astype(np.float32),
    {"lat": np.arange(8.0)},
    ("time", *SPACE),
    "t",
)
REGIONS = xr.DataArray(
    RNG.random((5, 8, 12)) * (RNG.random((5, 8, 12)) < 0.4),
    {"lat": np.arange(8.0)},
    ("region", *SPACE),
    "w",
)


def true_means():
    fractions = np.frompyfunc(lambda value: Fraction(float(value)), 1, 1)
    x, w = fractions(CUBE.values.reshape(40, -1)), fractions(REGIONS.values.reshape(5, -1))
    return np.array(
        [[exact.rounded(mean, np.float64) for mean in row] for row in x @ w.T / w.sum(1)]
    )


MEANS = true_means()


@pytest.fixture
def stored(folder):
    CUBE.to_netcdf(folder / "t.nc", encoding={"t": {"chunksizes": (1, 8, 12), "zlib": True}})
    REGIONS.to_netcdf(folder / "w.nc")
    return f"{folder.name}/t.nc", f"{folder.name}/w.nc"


def test_weights_bring_axes_by_position(any_client):
    x, w = CUBE.values, REGIONS.values
    assert_same_bits(any_client.mean(x[:, None], (2, 3), weights=w), MEANS)
    assert_same_bits(any_client.mean(x, (-2, -1), weights=w[:, None]), MEANS.T)
    assert_same_bits(any_client.mean(x[0], (1, 2), weights=w), MEANS[0])
    with pytest.raises(tenfold.InvalidArgumentError, match="weights"):
        any_client.mean(x, (1, 2), weights=w)


def test_weights_bring_axes_by_name(client, stored):
    for x in (CUBE, client.open(stored[0], "t")):
        for w in (REGIONS, REGIONS.transpose("lon", "region", "lat"), client.open(stored[1], "w")):
            assert_same_bits(client.mean(x, SPACE, weights=w), MEANS)
    assert_same_bits(client.mean(CUBE[0], SPACE, weights=REGIONS), MEANS[0])


def test_a_misspelt_axis_is_not_taken_for_a_new_one(client, stored):
    x = client.open(stored[0], "t")
    for axis, w in ((SPACE, REGIONS.rename(lat="y")), (None, REGIONS), ((1, 2), REGIONS)):
        with pytest.raises(ValueError, match="do not align by name"):
            client.mean(x, axis, weights=w)
    with pytest.raises((ValueError, tenfold.InvalidArgumentError), match="other labels"):
        client.mean(x, SPACE, weights=REGIONS.assign_coords(lat=REGIONS.lat + 1))


def test_the_engine_adds_named_axes(server, stored, folder):
    REGIONS.rename(lat="y").to_netcdf(folder / "y.nc")

    def reduce(path, role, op):
        spec = {"ops": [op], "axis_names": SPACE}
        other = {role: {"file": {"path": path, "name": "w"}}}
        request = pb.ReduceRequest(spec=spec, file={"path": stored[0], "name": "t"}, **other)
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            method = channel.unary_unary("/tenfold.v1.TenfoldService/Reduce")
            reply = pb.ReduceResponse.FromString(method(request.SerializeToString(), timeout=60))
        values = reply.outputs[0].values
        return np.frombuffer(values.data).reshape(values.shape)

    assert_same_bits(reduce(stored[1], "weights", "OP_MEAN"), MEANS)
    dots = tenfold.dot(CUBE.values[:, None], REGIONS.values, axis=(2, 3))
    assert_same_bits(reduce(stored[1], "second", "OP_DOT"), dots)
    with pytest.raises(grpc.RpcError, match="do not align by name"):
        reduce(f"{folder.name}/y.nc", "weights", "OP_MEAN")


def test_regions_are_a_node_of_a_graph_that_reads_once(client, stored):
    means = client.open(stored[0], "t").mean(SPACE, weights=REGIONS)
    assert (means.shape, means.dims) == ((40, 5), ("time", "region"))
    warmest = means.max("time")
    plan = client.explain(warmest)
    assert (plan.reads, plan.chunks) == (1, 40)
    assert "as a matrix product" in str(plan)
    assert_same_bits(warmest.read(), MEANS.max(0))


def test_a_covariance_matrix_of_a_file_reads_once(client, folder):
    x = exact.sample((300, 40), np.float32)
    x[RNG.random(x.shape) < 0.02] = np.nan
    table = xr.DataArray(x, dims=("time", "a"), name="x")
    table.to_netcdf(folder / "x.nc", encoding={"x": {"chunksizes": (300, 1), "zlib": True}})
    t = client.open(f"{folder.name}/x.nc", "x")
    matrix = t.cov(t.with_dims(("time", "b")), axis="time", ddof=1, skip_nan=True)
    assert matrix.dims == ("a", "b")
    assert client.explain(matrix).reads == 1
    rows = [client.cov(x, column[:, None], axis=0, ddof=1, skip_nan=True) for column in x.T]
    assert_same_bits(matrix.read(), np.array(rows))


def test_dask_and_the_accessor_take_them(embedded, stored):
    chunked = CUBE.copy(data=da.from_array(CUBE.values, (15, 8, 7)))
    for x in (chunked, tenfold.open(stored[0], "t")):
        means = tenfold.dask.reduce(x, "mean", SPACE, weights=REGIONS, target="embedded")
        assert_same_bits(means.compute(), MEANS)
    means = tenfold.dask.reduce(
        chunked.data, "mean", (2, 3), weights=REGIONS.values[:, None], target="embedded"
    )
    assert_same_bits(means.compute(), MEANS.T)
    means = CUBE.tenfold.mean(SPACE, weights=REGIONS, client=embedded)
    assert means.dims == ("time", "region")
    assert_same_bits(means.values, MEANS)


def test_shape_inference_agrees(client):
    inputs = {"x": tenfold.TensorType((40, 1, 96), "f4"), "w": tenfold.TensorType((5, 96), "f8")}
    inferred = client.infer_shapes(inputs, [tenfold.Node("m", "mean", ["x"], axis=2, weights="w")])
    assert inferred["m"].shape == (40, 5)


def test_derivatives_say_why_they_refuse_them(client):
    with pytest.raises(ValueError, match="broadcast the input first"):
        client.vjp(CUBE.values[0], "mean", np.ones(5), axis=(1, 2), weights=REGIONS.values)


def test_a_server_lets_a_product_use_each_element_a_bounded_number_of_times(start_server):
    server = start_server("--max-expanded-elements", str(4 << 20))
    x = np.ones((1400, 1, 1000), np.float32)
    with tenfold.Client(server.address) as client:
        assert (client.sum(x, 2, weights=np.ones((4, 1000), np.float32)) == 1000).all()
        with pytest.raises(tenfold.InvalidArgumentError, match="repeats its elements"):
            client.sum(x, 2, weights=np.ones((5, 1000), np.float32))


def test_a_server_lets_steps_on_pairs_use_each_element_a_quarter_as_often(start_server):
    server = start_server("--max-expanded-elements", str(16 << 20))
    with tenfold.Client(server.address) as client:
        with client.put(np.ones((1_100_000, 4), np.float32)) as four:
            assert client.sum(four[:, None] + four[..., None]) == 2 * 16 * 1_100_000
        five = client.put(np.ones((700_000, 5), np.float32))
        with pytest.raises(tenfold.InvalidArgumentError, match="repeats its elements"):
            client.sum(five[:, None] + five[..., None])
