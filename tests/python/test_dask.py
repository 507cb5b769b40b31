"""tenfold.dask, on threads and on a cluster of two worker processes with a server each."""

import contextlib
import functools
import itertools
import os
import signal
import weakref

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr

import tenfold
from tenfold._op_table import FAMILIES
from tenfold._proto import OPS
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_reduce import ON_1_8_8_3
from tests.support.servers import ROOT, Server

X = exact.sample((13, 7, 9))
EXACT_OPS = ["sum", "mean", "l1", "min", "argmax", "any", "count"]
COMPLEX_IS_REFUSED = (
    "log",
    "abs",
    "median",
    "mode",
    "mad",
    "skew",
    "kurtosis",
    "longest_run",
    "count_runs",
)
# These arrays are so small that they would be one task.
reduce = functools.partial(tenfold.dask.reduce, task_bytes=1)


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
        lazy = reduce(darr, EXACT_OPS, axis, target=beside_the_worker, split_every=3)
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
    mean = reduce(darr, "mean", axis=0, target=beside_the_worker, split_every=4)
    actual = mean.compute(scheduler=cluster)

    assert killed.exists()
    assert len(loads.read_text().split()) > darr.npartitions
    assert all('method="ReduceStream"' in server.metrics() for server in servers)
    assert_same_bits(actual, embedded.mean(x, axis=0))
    assert_same_bits(actual, exact.total(x, 0, mean=True))


@pytest.mark.parametrize("dtype", exact.DTYPES, ids=str)
def test_lazy_dtypes_are_the_servers(client, dtype):
    ops = [op for op in ON_1_8_8_3 if not (dtype.kind == "c" and op.startswith(COMPLEX_IS_REFUSED))]
    lazy = reduce(da.zeros(4, dtype=dtype, chunks=2), ops)
    inferred = client.infer_shapes({"x": np.zeros(4, dtype)}, [tenfold.Node("y", ops, "x")])["y"]
    assert tuple(getattr(lazy[op], "values", lazy[op]).dtype for op in ops) == inferred.dtypes


def test_the_package_reads_every_row_of_the_op_table():
    assert list(FAMILIES) == list(OPS.numbers)


def test_options(target):
    options = {"batch_rank": 1, "keepdims": True, "dtype": "float64", "target": target}
    lazy = reduce(da.from_array(X, 4), ["max_with_index", "sum"], 0, **options)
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
    lazy = reduce(darr, ["sum"], 1, target=target, **options)
    total, counts = dask.compute(lazy["sum"], lazy.counts)
    assert total.mask.any()
    assert_same_bits(total.mask, x.mask.all(axis=1))
    assert_same_bits(total.filled(0), exact.total(x, 1))
    assert_same_bits(counts, x.count(axis=1))


def test_bad_requests_fail_before_any_computing():
    darr = da.ones((4, 4), chunks=2)
    with pytest.raises(np.exceptions.AxisError):
        reduce(darr, "sum", axis=2)
    with pytest.raises(ValueError, match="unknown op"):
        reduce(darr, "average")
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        reduce(darr[darr > 0], "sum")


def test_workers_reduce_in_their_own_process(cluster):
    total = reduce(da.from_array(X, 4), "sum", axis=0, target="embedded")
    assert_same_bits(total.compute(scheduler=cluster), exact.total(X, 0))


def test_compute_fills_the_dict_of_several_ops(target):
    darr = da.from_array(np.array([[1, np.nan], [3, 5]]), 1)
    lazy = reduce(darr, ["sum", "max_with_index"], 0, skip_nan=True, target=target)
    (result,) = dask.compute(lazy)
    assert isinstance(result, tenfold.Result)
    assert (result["sum"].tolist(), result.counts.tolist()) == ([4, 5], [2, 1])
    assert result["max_with_index"].indices.tolist() == [1, 1]


def test_options_are_fixed_when_the_graph_is_built(target):
    darr = da.from_array(np.array([1, 2, 3, 4]), 1)
    in_a_list, in_an_array = [1], np.array([1])
    totals = [
        reduce(darr, "sum", fill_values=fills, target=target)
        for fills in (iter([1]), in_a_list, in_an_array)
    ]
    in_a_list[0] = in_an_array[0] = 7
    assert dask.compute(*totals) == (9, 9, 9)


def test_chunks_that_are_masked_only_where_they_have_gaps(target):
    def mask_gaps(chunk):
        return np.ma.masked_less(chunk, 0) if (chunk < 0).any() else chunk

    x = np.array([[1, -9, 5], [2, -9, 6], [-9, -9, 7]])
    darr = da.from_array(x, 1).map_blocks(mask_gaps, meta=x[:0, :0])
    mean = reduce(darr, "mean", axis=0, target=target)
    assert mean.compute().tolist() == [1.5, None, 6]
    assert type(mean[2:].compute()) is np.ndarray


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize("x", [np.float32([1, 2, 4]), np.ma.masked_equal([1, 2, 4], 2)], ids=repr)
def test_a_result_of_rank_0_has_the_type_of_dasks_own(target, x, chunks):
    darr = da.from_array(x, chunks, asarray=False)
    ours, theirs = dask.compute(reduce(darr, "sum", target=target), darr.sum())
    assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_missing_result_of_rank_0_never_becomes_a_number(target, dtype):
    darr = da.full(4, -999, dtype=dtype, chunks=2)
    options = {"op": "max", "fill_values": -999, "target": target}
    through_xarray = xr.DataArray(darr, dims="time").reduce(reduce, **options)
    for v in (reduce(darr, **options), through_xarray):
        assert np.isnan([float(v), float(v - 273.15), float(v.compute() - 273.15)]).all()


RNG = np.random.default_rng(8)
Y, WEIGHTS = exact.sample(X.shape)[::-1], RNG.random((7, 1))
LABELS = RNG.integers(-1, 3, (13, 1, 1))
GAPS = np.where(RNG.random(X.shape) < 0.2, np.nan, X).astype(X.dtype)
STATISTICS = {
    "weights": (["mean", "std", "max"], {"weights": WEIGHTS}),
    "labels": (["sum", "argmax"], {"by": LABELS, "groups": 4, "keepdims": True}),
    "pairs": (["dot", "corr", "cov"], {"other": Y, "ddof": 1}),
    "edges": (["histogram"], {"bins": [-1, 0, 0.5, 9], "weights": WEIGHTS}),
    "range": (["histogram", "mean"], {"bins": 5, "by": LABELS, "groups": 3}),
    "topk": (["topk"], {"k": 3, "largest": False}),
    "quantiles": (["median", "quantile", "sum"], {"q": [0, 0.3, 1], "by": LABELS, "groups": 4}),
}


def assert_same_result(lazy, whole, **scheduler):
    (computed,) = dask.compute(lazy, **scheduler)
    for op in whole:
        outputs = [x[op] if isinstance(x[op], tuple) else [x[op]] for x in (lazy, computed, whole)]
        for promised, actual, expected in zip(*outputs, strict=True):
            assert (promised.shape, promised.dtype) == (expected.shape, expected.dtype), op
            assert_same_bits(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
            assert_same_bits(np.ma.filled(actual, 0), np.ma.filled(expected, 0))


def write_zarr(path, x, chunks):
    dataset = xr.Dataset({"t": (("time", "y", "x")[: x.ndim], x)})
    dataset.to_zarr(path, mode="w", encoding={"t": {"chunks": chunks}}, consolidated=False)
    return path


@pytest.mark.parametrize("axis", [None, 0, (0, 2)], ids=str)
@pytest.mark.parametrize("kind", STATISTICS)
@pytest.mark.parametrize("source", ["Dask", "file"])
def test_statistics_have_the_bits_of_one_call(embedded, tmp_path, source, kind, axis):
    ops, options = STATISTICS[kind]
    whole = embedded.reduce(GAPS, ops, axis, skip_nan=True, **options)
    if source == "file":
        x = tenfold.open(write_zarr(tmp_path / "t.zarr", GAPS, (5, 4, 9)))
    else:
        x = da.from_array(GAPS, (5, 4, 9))
        options = {k: da.from_array(v, 6) if np.ndim(v) > 1 else v for k, v in options.items()}
    lazy = reduce(x, ops, axis, skip_nan=True, target="embedded", task_bytes=300, **options)
    assert_same_result(lazy, whole)


@pytest.mark.parametrize("dtype", [d for d in exact.DTYPES if d.kind != "c"], ids=str)
def test_quantiles_of_groups_that_no_task_can_hold(embedded, dtype):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 256, 3 * 50 * dtype.itemsize, np.uint8).view(dtype).reshape(3, 50)
    if dtype.kind == "b":
        x = x.view(np.uint8) > 99
    elif dtype.kind not in "iu":
        x = np.where(x == x, x, np.zeros_like(x))
        x[1], x[2, 7] = rng.choice([-np.inf, -0.0, 0.0, 1, np.inf], 50), -np.nan
    methods = ["linear", "midpoint", "lower", "higher", "nearest", "inverted_cdf"]
    for method in methods if dtype.itemsize == 2 else methods[:1]:
        options = {"q": [0, 0.37, 0.5, 1], "method": method, "axis": 1}
        lazy = reduce(da.from_array(x, (3, 20)), ["quantile"], target="embedded", **options)
        assert_same_result(lazy, embedded.reduce(x, ["quantile"], **options))


def test_a_long_median_holds_few_chunks_at_once():
    alive, most = weakref.WeakValueDictionary(), [0]

    def load(chunk):
        chunk = chunk.copy()
        alive[id(chunk)] = chunk
        most[0] = max(most[0], len(alive))
        return chunk

    x = np.random.default_rng(1).standard_normal(6001, np.float32)
    darr = da.from_array(x, 100).map_blocks(load, meta=x[:0])
    assert reduce(darr, "median", target="embedded").compute(scheduler="sync") == np.median(x)
    assert 0 < most[0] < 10


def test_lazy_dtypes_of_pairs_and_weights_are_the_engines(embedded):
    reals = [dtype for dtype in exact.DTYPES if dtype.kind != "c"]
    for a, b in itertools.product(reals, reals):
        x, y = np.ones(2, a), np.ones(2, b)
        for ops, options in (
            (["dot", "corr", "median", "quantile"], {"other": y, "q": 1, "method": "lower"}),
            (["sum", "var", "abs_max", "histogram"], {"weights": y, "bins": 2, "range": (0, 1)}),
        ):
            lazy, whole = reduce(x, ops, **options), embedded.reduce(x, ops, **options)
            for op in ops:
                promised, actual = (r[op][0] if op == "histogram" else r[op] for r in (lazy, whole))
                assert promised.dtype == actual.dtype, (op, a, b)


def test_small_chunks_are_combined(tmp_path):
    x = exact.sample((365, 8))
    for daily in (da.from_array(x, (1, 8)), tenfold.open(write_zarr(tmp_path / "t", x, (1, 8)))):
        mean = reduce(daily, "mean", 0, target="embedded", task_bytes=x[:100].nbytes)
        assert sum(key[0].startswith("partial-") for key in mean.dask) == 4
        assert_same_bits(np.asarray(mean.compute()), exact.total(x, 0, mean=True))


def test_views_expressions_and_names(client, files):
    t = client.open(write_zarr(files / "named.zarr", GAPS, (5, 4, 9)).name)
    weights = xr.DataArray(RNG.random((9, 6)), dims=("x", "y"))
    anomaly = t[2:, 1:] - t[0, 1:]
    whole = client.reduce(anomaly, ["mean"], ["y", "time"], weights=weights)
    assert_same_result(reduce(anomaly, ["mean"], ["y", "time"], weights=weights.chunk(4)), whole)


def test_labels_that_are_not_at_hand_need_their_number():
    assert reduce(da.ones(3), "sum", by=[0, 4, 1]).shape == (5,)
    with pytest.raises(ValueError, match="groups="):
        reduce(da.ones(3), "sum", by=da.zeros(3, dtype=int))


@pytest.mark.parametrize("op", ["mean", "median"])
@pytest.mark.parametrize("stopped", ["nothing", "worker", "server"])
def test_zarr_on_a_cluster_has_the_bits_of_one_call(cluster, start_server, tmp_path, stopped, op):
    """The first worker to start its third task stops its own process, or its server's."""
    x = exact.sample((24, 8, 6))
    months = (np.arange(24) % 12)[:, None, None]
    write_zarr(tmp_path / "t.zarr", x, (8, 2, 2))
    started = [start_server("--data-root", tmp_path, "--threads", 1) for _ in range(2)]
    beside = [(server.address, server.process.pid) for server in started]
    log, done = tmp_path / "tasks", tmp_path / "stopped"
    log.touch()
    cluster.wait_for_workers(2)

    def target():
        address, server = beside[distributed.get_worker().name]
        with log.open("a") as tasks:
            print(os.getpid(), file=tasks)
        if stopped != "nothing" and log.read_text().split().count(str(os.getpid())) == 3:
            with contextlib.suppress(FileExistsError):
                done.touch(exist_ok=False)
                os.kill(server if stopped == "server" else os.getpid(), signal.SIGKILL)
        return "embedded" if stopped == "worker" else address

    opener = tenfold.Client("embedded" if stopped == "worker" else started[0].address, retries=0)
    with opener:
        t = opener.open(tmp_path / "t.zarr" if stopped == "worker" else "t.zarr")
    options = {"by": months} if op == "mean" else {}
    lazy = reduce(t, [op], "time", target=target, client_options={"retries": 0}, **options)
    whole = tenfold.reduce(tenfold.open(tmp_path / "t.zarr"), [op], "time", **options)
    assert_same_result(lazy, whole, scheduler=cluster)
    assert done.exists() == (stopped != "nothing")


def test_with_every_server_down_the_error_is_raised(cluster):
    with Server() as gone:
        pass
    lazy = reduce(da.ones(4, chunks=2), "sum", target=gone.address, client_options={"retries": 0})
    with pytest.raises(tenfold.UnavailableError):
        lazy.compute(scheduler=cluster)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(40)}, "must be 0 or more"),
        ({"min_count": 0}, "0 allows empty groups"),
        ({"method": "lower"}, "only quantile takes it"),
    ],
)
def test_a_long_median_refuses_what_one_call_does(target, options, message):
    with pytest.raises(ValueError, match=message):
        reduce(da.arange(40, chunks=10), "median", target=target, **options).compute()


def test_a_histogram_finds_its_range_beside_a_weighted_pair(embedded):
    ops, options = ["histogram", "cov"], {"other": Y, "weights": WEIGHTS}
    lazy = reduce(da.from_array(X, 5), ops, 0, target="embedded", **options)
    assert_same_result(lazy, embedded.reduce(X, ops, 0, **options))


@pytest.mark.parametrize("by", [[-1, -2], np.ma.array([0, 3], mask=True), [True, False]], ids=str)
def test_labels_give_as_many_groups_as_in_one_call(embedded, by):
    lazy = reduce(da.ones(2, chunks=1), ["sum"], by=by, target="embedded")
    assert_same_result(lazy, embedded.reduce(np.ones(2), ["sum"], by=by))


def test_a_median_with_no_groups(embedded):
    lazy = reduce(da.ones((0, 6), chunks=2), ["median"], 1, target="embedded")
    assert_same_result(lazy, embedded.reduce(np.ones((0, 6)), ["median"], 1))


def test_a_float64_range_widens_the_edges_of_float32(embedded):
    x = da.from_array(np.float32([0.3, 0.1]), chunks=1)
    found = tenfold.dask.reduce(x, "histogram", bins=1, range=np.array([0, 0.3]), target="embedded")
    assert (found.counts.compute().tolist(), found.edges.compute().tolist()) == ([1], [0, 0.3])
