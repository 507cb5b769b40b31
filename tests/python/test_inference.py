"""infer_shapes."""

import numpy as np
import pytest

import tenfold
from tenfold import Node, TensorType

INPUTS = {"x": TensorType((2, 3, 4), "float16"), "row": (4,), "array": np.zeros((2, 1, 4), "i1")}


@pytest.mark.parametrize(
    ("op", "inputs", "parameters", "shape"),
    [
        ("add", ["array", "row"], {}, (2, 1, 4)),
        ("concatenate", ["x", "x"], {"axis": 0}, (4, 3, 4)),
        ("reshape", "x", {"shape": (-1, 2)}, (12, 2)),
        ("transpose", "x", {}, (4, 3, 2)),
        ("transpose", "x", {"permutation": (1, 0, 2)}, (3, 2, 4)),
        ("broadcast", "row", {"shape": (5, 4)}, (5, 4)),
        ("narrow", "x", {"axis": -1, "start": 1, "length": 2}, (2, 3, 2)),
        ("slice", "x", {"slices": np.s_[1:, ::-2]}, (1, 2, 4)),
        ("slice", "row", {"slices": np.s_[1:]}, (3,)),
        ("mean", "x", {"axis": 1, "keepdims": True}, (2, 1, 4)),
    ],
)
def test_each_kind_of_node(client, op, inputs, parameters, shape):
    assert client.infer_shapes(INPUTS, [Node("y", op, inputs, **parameters)])["y"].shape == shape


def test_a_reduction_reports_dtypes_and_batch_rank(client):
    nodes = [Node("t", "transpose", "array"), Node("y", ["sum", "mean"], "t", batch_rank=1)]
    assert client.infer_shapes(INPUTS, nodes)["y"] == ((4,), (np.int64, np.float64), 1)


def test_the_first_failing_node_is_named(client):
    nodes = [Node("fine", "neg", "x"), Node("bad", "sum", "fine", axis=3)]
    with pytest.raises(tenfold.AxisError, match=r"nodes\[1\]"):
        client.infer_shapes(INPUTS, nodes)
