"""Whole graphs on Dask have the bits of one call."""

import os
import signal

import dask
import distributed
import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_graph_properties import Drawing, assert_has_value
from tests.support.servers import ROOT

MONTH = np.arange(720) % 360 // 30


@pytest.fixture(scope="module")
def cluster():
    path = {"PYTHONPATH": f"{ROOT}:{ROOT}/client/python:{ROOT}/build/python"}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "env": path}
    with (
        # A worker waits this long for a peer that was killed.
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        distributed.LocalCluster(dashboard_address=None, **options) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def cube(tmp_path):
    values = exact.sample((720, 6, 10))
    zarr.create_array(
        tmp_path / "t.zarr", data=values, chunks=(12, 6, 5), dimension_names=["time", "y", "x"]
    )
    return tenfold.open(tmp_path / "t.zarr")


def anomalies(t):
    return t - t.mean("time", by=MONTH[:, None, None]).take(MONTH, "time")


class StopsOnce:
    """A target that logs each task's process, and kills the first that reaches its `nth` task."""

    def __init__(self, directory, nth):
        self.log, self.killed, self._nth = directory / "tasks", directory / "killed", nth

    def __call__(self):
        with self.log.open("a") as log:
            print(os.getpid(), file=log)
        if self.log.read_text().split().count(str(os.getpid())) == self._nth:
            try:
                self.killed.touch(exist_ok=False)
            except FileExistsError:
                return "embedded"
            os.kill(os.getpid(), signal.SIGKILL)
        return "embedded"


def test_the_anomaly_job_survives_a_lost_worker(cluster, cube, tmp_path):
    spread, target = anomalies(cube).std("time"), StopsOnce(tmp_path, 30)
    (found,) = tenfold.dask.compute(
        spread, target=target, task_bytes=3000, split_every=4, scheduler=cluster
    )
    assert target.killed.exists()
    assert len(set(target.log.read_text().split())) >= 2
    assert_same_bits(found, spread.compute())


def test_a_save_survives_a_lost_worker(cluster, cube, tmp_path):
    departures = anomalies(cube)
    tensors = {
        "anomalies": departures,
        "weekly": departures.rolling(7, "time").mean(),
        "spread": tenfold.Variable(departures.std("time"), attrs={"units": "K"}),
    }
    options, target = {"chunks": {"time": 24, "x": 5}}, StopsOnce(tmp_path, 60)
    tenfold.save(tmp_path / "one.zarr", tensors, **options)
    tenfold.dask.save(
        tmp_path / "many.zarr",
        tensors,
        target=target,
        task_bytes=3000,
        scheduler=cluster,
        **options,
    )
    assert target.killed.exists()
    one, many = (
        xr.open_zarr(tmp_path / name, consolidated=False, chunks=None).load()
        for name in ("one.zarr", "many.zarr")
    )
    xr.testing.assert_identical(many, one)
    for name in tensors:
        assert_same_bits(many[name].values, one[name].values)


def test_a_save_that_fails_leaves_nothing(tmp_path):
    doubled = tenfold.lazy(np.int8([1, 2, 3, 100])) * 2
    with pytest.raises(tenfold.OutOfRangeError):
        tenfold.dask.save(
            tmp_path / "x.zarr",
            {"x": doubled},
            chunks=[1],
            target="embedded",
            task_bytes=1,
            scheduler="sync",
        )
    assert not list(tmp_path.iterdir())


def test_any_graph_has_the_bits_of_its_nodes(embedded, folder):
    for seed in range(2000, 2040):
        drawing = Drawing(seed, embedded, folder)
        wanted = [drawing.nodes[-1], drawing.random.choice(drawing.nodes)]
        tensors = (node.lazy for node in wanted)
        values = tenfold.dask.compute(
            *tensors, target="embedded", task_bytes=20_000, split_every=3, scheduler="sync"
        )
        for found, node in zip(values, wanted, strict=True):
            assert_has_value(found, node._replace(text=f"seed {seed}: {node.text}"))


def test_a_chain_may_be_longer_than_the_stack_is_deep(cluster, cube):
    x = cube[:24]
    for _ in range(600):
        x = x + 1
    x = x - x.mean("time")
    (found,) = tenfold.dask.compute(x, target="embedded", scheduler=cluster)
    assert_same_bits(found, x.compute())


@pytest.mark.usefixtures("without_cache")
def test_each_stage_reads_each_chunk_once(site, tmp_path):
    zarr.create_array(
        tmp_path / "t.zarr",
        data=exact.sample((720, 2, 3)),
        chunks=(60, 2, 3),
        dimension_names=["time", "y", "x"],
    )
    site.upload(tmp_path / "t.zarr", "/b/t.zarr")
    spread = anomalies(tenfold.open("s3://b/t.zarr")).std("time")
    site.requests.clear()
    tenfold.dask.compute(spread, task_bytes=1, scheduler="sync")
    assert sum("/c/" in one.path and "Range" not in one.headers for one in site.requests) == 2 * 12


def test_a_store_that_changes_between_stages_is_an_error(cube, tmp_path):
    tasks = []

    def rewrites_midway():
        tasks.append(None)
        if len(tasks) == 100:
            zarr.open_array(tmp_path / "t.zarr")[:12] = 7
        return "embedded"

    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        tenfold.dask.compute(
            anomalies(cube).std("time"), target=rewrites_midway, task_bytes=3000, scheduler="sync"
        )
