"""tenfold.dask, on threads and on a cluster of two worker processes with a server each."""

import os
import signal

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_reduce import ON_1_8_8_3
from tests.support.servers import ROOT, Server

X = exact.sample((13, 7, 9))
EXACT_OPS = ["sum", "mean", "l1", "min", "argmax", "any", "count"]


def random_chunks(rng, shape):
    """Up to four chunks on each axis, some of them empty."""
    cuts = [sorted(rng.integers(0, n + 1, rng.integers(4))) for n in shape]
    return tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True))


@pytest.fixture(scope="module")
def servers():
    with Server("--threads", 1) as first, Server("--threads", 2) as second:
        yield first, second


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            env={"PYTHONPATH": f"{ROOT}/client/python:{ROOT}/build/python"},
        ) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def beside_the_worker(servers):
    addresses = [server.address for server in servers]
    return lambda: addresses[distributed.get_worker().name]


@pytest.mark.parametrize("axis", [None, 0, (0, 2), -1, ()], ids=str)
def test_any_chunking_gives_the_bits_of_one_call(embedded, cluster, beside_the_worker, axis):
    whole = embedded.reduce(X, EXACT_OPS, axis)
    assert_same_bits(whole["sum"], exact.total(X, axis))
    rng = np.random.default_rng(5)
    for chunks in (X.shape, (2, 7, 4), *(random_chunks(rng, X.shape) for _ in range(3))):
        darr = da.from_array(X, chunks)
        lazy = tenfold.dask.reduce(darr, EXACT_OPS, axis, target=beside_the_worker, split_every=3)
        for op, actual in zip(lazy, dask.compute(*lazy.values(), scheduler=cluster), strict=True):
            assert_same_bits(actual, whole[op])


def test_a_worker_is_killed_midway(embedded, cluster, servers, beside_the_worker, tmp_path):
    killed, loads = tmp_path / "killed", tmp_path / "loads"
    loads.touch()

    def load(chunk):
        with loads.open("a") as log:
            print(os.getpid(), file=log)
        # By its twelfth chunk a worker holds states that nobody else has.
        if loads.read_text().split().count(str(os.getpid())) == 12:
            try:
                killed.touch(exist_ok=False)
            except FileExistsError:
                return chunk
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    x = exact.sample((600, 11))
    darr = da.from_array(x, (10, 11)).map_blocks(load, meta=x[:0, :0])
    mean = tenfold.dask.reduce(darr, "mean", axis=0, target=beside_the_worker, split_every=4)
    actual = mean.compute(scheduler=cluster)

    assert killed.exists()
    assert len(loads.read_text().split()) > darr.npartitions
    assert all('method="ReduceStream"' in server.metrics() for server in servers)
    assert_same_bits(actual, embedded.mean(x, axis=0))
    assert_same_bits(actual, exact.total(x, 0, mean=True))


@pytest.mark.parametrize("dtype", exact.DTYPES, ids=str)
def test_lazy_dtypes_are_the_servers(client, dtype):
    ops = [
        op
        for op in ON_1_8_8_3
        if op != "median" and not (dtype.kind == "c" and op.startswith(("log", "abs")))
    ]
    lazy = tenfold.dask.reduce(da.zeros(4, dtype=dtype, chunks=2), ops)
    inferred = client.infer_shapes({"x": np.zeros(4, dtype)}, [tenfold.Node("y", ops, "x")])["y"]
    assert tuple(getattr(lazy[op], "values", lazy[op]).dtype for op in ops) == inferred.dtypes


def test_options(target):
    options = {"batch_rank": 1, "keepdims": True, "dtype": "float64", "target": target}
    lazy = tenfold.dask.reduce(da.from_array(X, 4), ["max_with_index", "sum"], 0, **options)
    values, indices = lazy["max_with_index"]
    assert (values.shape, values.dtype, lazy.batch_rank) == ((13, 1, 9), np.float64, 1)
    assert_same_bits(indices.compute()[:, 0], exact.argmax(X, 1))
    assert_same_bits(values.compute()[:, 0], X.max(axis=1).astype(np.float64))
    assert_same_bits(lazy["sum"].compute()[:, 0], exact.total(X.astype(np.float64), 1))


@pytest.mark.parametrize("kind", ["masked array", "mask", "NaN"])
def test_missing_data(target, kind):
    x = np.ma.array(X, mask=X < 1)
    source, options = {
        "masked array": (x, {}),
        "mask": (X, {"mask": da.from_array(x.mask, 5)}),
        "NaN": (x.filled(np.nan), {"skip_nan": True}),
    }[kind]
    darr = da.from_array(source, 4, asarray=False)
    lazy = tenfold.dask.reduce(darr, ["sum"], 1, target=target, **options)
    total, counts = dask.compute(lazy["sum"], lazy.counts)
    assert total.mask.any()
    assert_same_bits(total.mask, x.mask.all(axis=1))
    assert_same_bits(total.filled(0), exact.total(x, 1))
    assert_same_bits(counts, x.count(axis=1))


def test_bad_requests_fail_before_any_computing():
    darr = da.ones((4, 4), chunks=2)
    with pytest.raises(np.exceptions.AxisError):
        tenfold.dask.reduce(darr, "sum", axis=2)
    with pytest.raises(ValueError, match="unknown op"):
        tenfold.dask.reduce(darr, "mode")
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        tenfold.dask.reduce(darr[darr > 0], "sum")


def test_workers_reduce_in_their_own_process(cluster):
    total = tenfold.dask.reduce(da.from_array(X, 4), "sum", axis=0, target="embedded")
    assert_same_bits(total.compute(scheduler=cluster), exact.total(X, 0))


def test_compute_fills_the_dict_of_several_ops(target):
    darr = da.from_array(np.array([[1, np.nan], [3, 5]]), 1)
    lazy = tenfold.dask.reduce(darr, ["sum", "max_with_index"], 0, skip_nan=True, target=target)
    (result,) = dask.compute(lazy)
    assert isinstance(result, tenfold.Result)
    assert (result["sum"].tolist(), result.counts.tolist()) == ([4, 5], [2, 1])
    assert result["max_with_index"].indices.tolist() == [1, 1]


def test_options_are_fixed_when_the_graph_is_built(target):
    darr = da.from_array(np.array([1, 2, 3, 4]), 1)
    in_a_list, in_an_array = [1], np.array([1])
    totals = [
        tenfold.dask.reduce(darr, "sum", fill_values=fills, target=target)
        for fills in (iter([1]), in_a_list, in_an_array)
    ]
    in_a_list[0] = in_an_array[0] = 7
    assert dask.compute(*totals) == (9, 9, 9)


def test_chunks_that_are_masked_only_where_they_have_gaps(target):
    def mask_gaps(chunk):
        return np.ma.masked_less(chunk, 0) if (chunk < 0).any() else chunk

    x = np.array([[1, -9, 5], [2, -9, 6], [-9, -9, 7]])
    darr = da.from_array(x, 1).map_blocks(mask_gaps, meta=x[:0, :0])
    mean = tenfold.dask.reduce(darr, "mean", axis=0, target=target)
    assert mean.compute().tolist() == [1.5, None, 6]
    assert type(mean[2:].compute()) is np.ndarray


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize("x", [np.float32([1, 2, 4]), np.ma.masked_equal([1, 2, 4], 2)], ids=repr)
def test_a_result_of_rank_0_has_the_type_of_dasks_own(target, x, chunks):
    darr = da.from_array(x, chunks, asarray=False)
    ours, theirs = dask.compute(tenfold.dask.reduce(darr, "sum", target=target), darr.sum())
    assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_missing_result_of_rank_0_never_becomes_a_number(target, dtype):
    darr = da.full(4, -999, dtype=dtype, chunks=2)
    options = {"op": "max", "fill_values": -999, "target": target}
    through_xarray = xr.DataArray(darr, dims="time").reduce(tenfold.dask.reduce, **options)
    for v in (tenfold.dask.reduce(darr, **options), through_xarray):
        assert np.isnan([float(v), float(v - 273.15), float(v.compute() - 273.15)]).all()
