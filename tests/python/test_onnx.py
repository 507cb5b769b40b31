"""tenfold.onnx, against the node cases that the onnx package ships and the rules they omit."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

import tenfold
from tests.python.exact import assert_same_bits

NODE_DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
CASES = sorted(
    path
    for family in ("reduce", "argmax", "argmin")
    for path in NODE_DATA.glob(f"test_{family}_*")
    if "_expanded" not in path.name
)


def tensors(case, kind):
    paths = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def test_every_shipped_case_is_found():
    assert len(CASES) == 122


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_shipped_case(client, case):
    (node,) = onnx.load(case / "model.onnx").graph.node
    (actual,) = tenfold.onnx.run_node(client, node, tensors(case, "input"))
    (expected,) = tensors(case, "output")
    assert type(actual) is np.ndarray
    # The tolerance of ONNX's own backend test runner.
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)


def run(client, op_type, x, *axes, **attributes):
    node = make_node(op_type, ["x", "axes"][: 1 + len(axes)], ["y"], **attributes)
    return tenfold.onnx.run_node(client, node, [x, *axes])[0]


def test_ways_to_give_axes(client):
    x = np.float32([[1, 2], [3, 4]])
    assert run(client, "ReduceSum", x, axes=[0]).tolist() == [[4, 6]]
    assert run(client, "ReduceSum", x, np.array([-1]), keepdims=0).tolist() == [3, 7]
    assert run(client, "ReduceSum", x, None).tolist() == [[10]]
    assert run(client, "ReduceSumSquare", x, noop_with_empty_axes=1).tolist() == [[1, 4], [9, 16]]


@pytest.mark.parametrize(
    ("op_type", "x", "expected"),
    [
        ("ReduceSum", np.int32([2**31 - 1, 1]), -(2**31)),
        ("ReduceProd", np.uint32([2**16, 2**16 + 1]), 2**16),
        ("ReduceL1", np.int32([-3, 4]), 7),
        ("ReduceL2", np.int32([3, 4]), 5),
        ("ReduceL2", np.int64([2, 2]), 2),
        ("ReduceL2", np.int32([2 * 8193**2, 2 * 8193]), 134250498),
        ("ReduceL2", np.int64([2**53 + 1]), 2**53 + 1),
        ("ReduceL2", np.int64([2**63 - 1]), 2**63 - 1),
        ("ReduceL2", np.uint64([2**64 - 1, 5_000_000_000]), 2**64 - 1),
        ("ReduceL2", np.uint64([2**64 - 2, 5_000_000_000]), 2**64 - 2),
        ("ReduceLogSumExp", np.int64([2**63 - 1]), 2**63 - 1024),
        ("ReduceLogSum", np.int32([3, 4]), 1),
        ("ReduceMean", np.int32([1, 2, 2]), 1),
        ("ReduceMean", np.int32([-1, -2, -2]), -1),
        ("ReduceMean", np.int32([-1, -1, -2]), -1),
        ("ReduceMean", np.int64([2**63 - 1, 2**63 - 1, 2**63 - 2]), 2**63 - 2),
        ("ReduceMean", np.uint64([2**64 - 1, 2**64 - 1, 2**64 - 2]), 2**64 - 2),
        ("ReduceMax", np.int8([]), -128),
        ("ReduceMin", np.uint64([]), 2**64 - 1),
        ("ReduceMin", np.array([], bool), True),
        ("ReduceMax", np.array([], ml_dtypes.bfloat16), -np.inf),
    ],
)
def test_results_have_the_inputs_dtype(client, op_type, x, expected):
    assert_same_bits(run(client, op_type, x, keepdims=0), np.array(expected, x.dtype))


def test_bad_nodes(client):
    with pytest.raises(TypeError, match="no missing data"):
        run(client, "ReduceSum", np.ma.array([1.0], mask=[True]))
    with pytest.raises(ValueError, match="cannot run Relu; use one of ReduceL1"):
        run(client, "Relu", [1.0])
    with pytest.raises(ValueError, match=r"cannot run custom\.ReduceSum"):
        run(client, "ReduceSum", [1.0], domain="custom")
    with pytest.raises(ValueError, match="no attribute 'axis'"):
        run(client, "ReduceSum", [1.0], axis=0)
    with pytest.raises(ValueError, match="both"):
        run(client, "ReduceSum", [1.0], [0], axes=[0])
    with pytest.raises(ValueError, match="takes at most 1"):
        run(client, "ArgMax", [1.0], [0])
    with pytest.raises(tenfold.AxisError):
        run(client, "ArgMax", [1.0], axis=1)


def test_an_integer_mean_of_an_empty_set_names_the_cause(client):
    node = onnx.helper.make_node("ReduceMean", ["data", "axes"], ["reduced"])
    with pytest.raises(tenfold.OutOfRangeError, match="empty set has no value in int32: axis 1"):
        tenfold.onnx.run_node(client, node, [np.empty((2, 0), np.int32), [1]])
    assert tenfold.onnx.run_node(client, node, [np.empty((0, 2), np.int32), [1]])[0].shape == (0, 1)
