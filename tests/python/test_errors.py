"""Exceptions."""

import io
import pickle
import socket

import numpy as np
import pytest

import tenfold

NumpyAxisError = getattr(np, "exceptions", np).AxisError


@pytest.mark.parametrize("columns", [3, 3_000_000], ids=["unary", "streamed"])
def test_a_bad_axis_is_numpys_axis_error(client, way, columns):
    with pytest.raises(NumpyAxisError, match="axis 5 is out of range for rank 2") as raised:
        client.sum(np.ones((2, columns), np.float32), axis=(0, 5))
    # Dask sends exceptions between processes.
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, tenfold.Error)
        assert (error.code, error.field) == ("INVALID_ARGUMENT", "spec.axes[1]")
        assert (error.axis, error.ndim) == (5, 2)
        assert bool(error.request_id) == (way == "remote")


def test_a_repeated_axis(client):
    with pytest.raises(NumpyAxisError, match="repeated"):
        client.sum(np.ones((2, 2)), axis=(0, -2))


def test_an_empty_max_is_a_plain_value_error(client):
    with pytest.raises(ValueError, match="initial") as raised:
        client.max([])
    assert not isinstance(raised.value, NumpyAxisError)


def test_overflow(client):
    with pytest.raises(OverflowError, match="int64"):
        client.sum([2**62, 2**62])


def test_huge_work_is_refused_without_retries(remote):
    with pytest.raises(tenfold.Error, match="elements") as raised:
        remote.sum(np.broadcast_to(1.0, (2**25, 2**25)))
    assert raised.value.retry_after is None


def test_mistakes_in_the_call(client):
    with pytest.raises(ValueError, match="unknown op 'average'; use one of sum, mean"):
        client.reduce([1], "average")
    with pytest.raises(TypeError, match="keepdim"):
        client.sum([1], keepdim=True)
    with pytest.raises(TypeError, match="integer"):
        client.sum([1], axis=0.5)
    with pytest.raises(TypeError, match="initial must be a number"):
        client.max([1], initial="0")


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with tenfold.Client(address, timeout=0.1) as client, pytest.raises(TimeoutError):
            client.sum([1])


def test_a_stopped_server(start_server):
    server = start_server()
    server.stop()
    with tenfold.Client(server.address) as client, pytest.raises(ConnectionError) as raised:
        client.sum([1])
    assert server.address in str(pickle.loads(pickle.dumps(raised.value)))


def test_a_closed_client(target):
    client = tenfold.Client(target)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.sum([1])


def test_extreme_timeouts(client):
    assert [client.sum([1, 2], timeout=timeout) for timeout in (1e9, 1e18, np.inf)] == [3] * 3
    for timeout in (0, -1):
        with pytest.raises(tenfold.DeadlineError, match=f"timeout of {timeout} s"):
            client.sum([1, 2], timeout=timeout)
    with pytest.raises(ValueError, match="timeout is nan"):
        client.sum([1, 2], timeout=np.nan)


def test_an_unknown_option_is_named(client):
    with pytest.raises(TypeError, match=r"^unexpected keyword argument 'out' for a reduction$"):
        client.sum([1, 2], out=np.zeros(()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"op": np.mean}, "op must be a name"),
        ({"axis": 1.0}, "axis must be an integer, not 1.0"),
        ({"axis": 2**70}, "axis is 1180591620717411303424, which does not fit"),
        ({"dim": 0}, "'dim' for a reduction; use axis"),
        ({"ddof": "1"}, "ddof must be a number, not '1'"),
        ({"min_count": 1.5}, "min_count must be an integer"),
        ({"valid_min": [1, 2]}, r"valid_min must be a number, not \[1, 2\]"),
        ({"timeout": "5s"}, "timeout must be a number of seconds"),
        ({"largest": False}, "largest is an option of topk"),
        ({"weights": ["a", "b"]}, "weights: text is not supported"),
        ({"op": "dot", "other": [1, 2, 3]}, r"other: the shapes \(2,\) and \(3,\) do not"),
        ({"op": "histogram", "bins": 2.5}, "bins must be an integer"),
        ({"op": "histogram", "range": 5}, r"range must be \(low, high\), not 5"),
        ({"op": "topk", "k": "1"}, "k must be an integer"),
        ({"x": "acts.npy"}, "'acts.npy' is no array; for a file, pass what open"),
    ],
    ids=lambda value: "" if isinstance(value, str) else "-".join(value),
)
def test_a_bad_argument_is_named_with_its_cause(client, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        client.reduce(**{"x": [1, 2], "op": "std", **options})


def test_what_is_no_path_or_list_of_states_is_named(client):
    with pytest.raises(TypeError, match="path must be a path or a list of paths, not a BytesIO"):
        client.open(io.BytesIO(b"acts.npy"))
    with pytest.raises(TypeError, match="name must be"):
        client.open("acts.npz", 0.5)
    with pytest.raises(TypeError, match="pass a list"):
        client.merge(client.partial([1], "sum", full_shape=1, origin=0))


def test_none_is_no_fill_value_and_any_ddof_is_taken(client):
    assert client.var([1, 3], fill_values=None, ddof=np.int8(1)) == 2
    assert np.isnan(client.var([1, 3], ddof=1e30))
