"""reduce_many and batch."""

import re

import netCDF4
import numpy as np
import pytest

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.support.memory import peak_bytes


def test_reduce_many_keeps_the_order_whatever_the_sizes(any_client):
    sizes = [*range(300), 3000, 200_000, 5]
    inputs = [np.arange(2 * n).reshape(2, n) for n in sizes]
    for x, result in zip(inputs, any_client.reduce_many(inputs, ["sum", "max"], 0), strict=True):
        assert_same_bits(result["sum"], x[0] + x[1])
        assert_same_bits(result["max"], x[1])
    assert any_client.reduce_many([], "sum") == []


def test_many_small_calls_are_one_call_to_the_server(start_server):
    server = start_server()
    with tenfold.Client(server.address) as client:
        assert client.reduce_many(np.ones((1000, 4)), "sum") == [4] * 1000
    assert 'tenfold_received_bytes_total{method="Reduce"} 0\n' in server.metrics()


def test_a_batch_of_more_items_than_a_message_holds(remote):
    assert remote.reduce_many(np.arange(30_000), "max") == list(range(30_000))


def test_each_item_succeeds_or_fails_alone(client):
    inputs = [[1, 2], [2**62, 2**62], ["a"], 3, [4]]
    outcomes = client.reduce_many(inputs, "sum", axis=0, return_exceptions=True)
    kinds = [np.ndarray, tenfold.OutOfRangeError, TypeError, tenfold.AxisError, np.ndarray]
    assert list(map(type, outcomes)) == kinds
    assert (outcomes[0], outcomes[3].field, outcomes[4]) == (3, "spec.axes[0]", 4)
    with pytest.raises(tenfold.OutOfRangeError) as alone:
        client.sum(inputs[1])
    with pytest.raises(tenfold.OutOfRangeError) as together:
        client.reduce_many(inputs, "sum")
    assert str(together.value) == str(alone.value)


def test_any_call_gives_its_result(client, files):
    x = exact.sample((3, 4))
    np.save(files / "batched.npy", x)
    file = client.open("batched.npy")
    with client.batch() as b:
        total, top = b.sum(file, axis=0), b.topk(file, 1)
        opened, absent, stored = b.open("batched.npy"), b.open("absent.npy"), b.put(x)
        forward, backward = b.jvp(x, "sum", x), b.vjp(x, "sum", 2)
        state = b.partial(x, "mean", full_shape=x.shape, origin=(0, 0))
        shapes = b.infer_shapes({"x": x}, [tenfold.Node("y", "sum", "x", axis=0)])
        misspelt = b.sum(x, keepdim=True)
    assert_same_bits(total.result(), exact.total(x, 0))
    assert top.result().indices.tolist() == [x.argmax()]
    assert_same_bits(opened.result().read(), x)
    assert isinstance(absent.exception(), tenfold.NotFoundError)
    with stored.result() as t:
        assert_same_bits(t.read(), x)
    assert_same_bits(forward.result(), exact.total(x))
    assert_same_bits(backward.result(), np.full_like(x, 2))
    assert_same_bits(client.merge([state.result()])["mean"], exact.total(x, mean=True))
    assert shapes.result()["y"].shape == (4,)
    with pytest.raises(TypeError, match="keepdim"):
        misspelt.result()


def test_asking_early_runs_what_has_been_collected(client):
    with client.batch() as b:
        first = b.sum([1, 2])
        second = b.sum([first.result(), 4])
    assert second.result() == 7


def test_a_block_that_raises_runs_nothing(client):
    batch = client.batch()
    pending = batch.sum([1])
    with pytest.raises(ZeroDivisionError), batch:
        raise ZeroDivisionError
    with pytest.raises(RuntimeError, match="did not run"):
        pending.result()


def test_an_item_that_nests_too_deeply_fails_alone(client):
    deep = tenfold.lazy(np.ones(2))
    for _ in range(130):
        deep = deep.sum(axis=())
    first, failed, last = client.reduce_many([[1], deep, [2]], "sum", return_exceptions=True)
    assert (first, last) == (1, 2)
    assert isinstance(failed, tenfold.InvalidArgumentError)
    assert "more than 128 reductions" in str(failed)


def test_an_item_past_the_limit_on_metadata_fails_alone(remote):
    with remote.batch() as b:
        total, binned = b.sum([1, 2]), b.histogram([1.0], bins=np.arange(200_000.0))
    assert total.result() == 3
    assert isinstance(binned.exception(), tenfold.ResourceExhaustedError)


def test_large_labels_stay_in_the_batch(start_server, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(300_000, np.float32))
    server = start_server("--data-root", tmp_path)
    with tenfold.Client(server.address) as client, client.batch() as b:
        t = client.open("x.npy")
        total, grouped = b.sum(t), b.sum(t, by=np.arange(300_000) % 3)
    assert (total.result(), grouped.result().tolist()) == (300_000, [100_000] * 3)
    assert not re.search(r'tenfold_calls_total\{.*method="Reduce.*\} [1-9]', server.metrics())


def test_results_that_fit_the_server_only_apart(start_server):
    with tenfold.Client(start_server("--memory-limit", "64MiB").address) as client:
        inputs = [np.broadcast_to(float(n), 500_000) for n in range(16)]
        for x, result in zip(inputs, client.reduce_many(inputs, "max", ()), strict=True):
            assert_same_bits(result, x)


@pytest.mark.parametrize("spelling", ["z", "{dots}z"])
def test_long_attributes_count_against_the_memory_limit(start_server, tmp_path, spelling):
    with netCDF4.Dataset(tmp_path / "z", "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("v", "f4").history = "x" * 500_000
    server = start_server("--memory-limit", "64MiB", "--data-root", tmp_path)
    with tenfold.Client(server.address) as client, client.batch() as b:
        opened = [b.open(spelling.format(dots="./" * n)) for n in range(400)]
    assert {len(one.result().attrs["history"]) for one in opened} == {500_000}
    assert peak_bytes(server.process.pid) < 160 << 20
