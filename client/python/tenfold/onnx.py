"""Runs ONNX's ten Reduce operators, ArgMax and ArgMin, by ONNX's rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold._client import Client
from tenfold._convert import convert
from tenfold._dtypes import Array
from tenfold._errors import make_error
from tenfold._spec import int_list
from tenfold._tensor import lazy

if TYPE_CHECKING:
    from onnx import NodeProto

__all__ = ["run_node"]

_REDUCE_OPS = {
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "logsumexp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_square",
}
_INDEX_OPS = {"ArgMax": "argmax", "ArgMin": "argmin"}


def run_node(client: Client, node: NodeProto, inputs: Sequence[Any]) -> list[Array]:
    """The outputs of `node`. `inputs` follows `node.input`; None stands for an omitted one."""
    if node.domain not in ("", "ai.onnx") or node.op_type not in _REDUCE_OPS | _INDEX_OPS:
        name = f"{node.domain}.{node.op_type}".lstrip(".")
        raise ValueError(f"cannot run {name}; use one of {', '.join(_REDUCE_OPS | _INDEX_OPS)}")
    most = 1 if node.op_type in _INDEX_OPS else 2
    if isinstance(inputs, np.ndarray) or not inputs:
        raise TypeError("inputs must be a list that starts with the data")
    if len(inputs) > most:
        raise ValueError(f"{len(inputs)} inputs are given, and {node.op_type} takes at most {most}")
    x = lazy(inputs[0])
    if x.may_miss:
        raise TypeError("ONNX has no missing data; fill the masked array, or use Client.reduce")

    if node.op_type in _INDEX_OPS:
        axis, keepdims, last = _attributes(node, axis=0, keepdims=1, select_last_index=0)
        return [client.reduce(x, _INDEX_OPS[node.op_type], axis, keepdims=keepdims, last=last)]

    axes, keepdims, noop = _attributes(node, axes=[], keepdims=1, noop_with_empty_axes=0)
    if len(inputs) == 2 and inputs[1] is not None:
        if axes:
            raise ValueError(f"{node.op_type} has axes both as an attribute and as an input")
        axes = int_list("axes", convert(inputs[1]).data)
    result = _reduce(client, x, _REDUCE_OPS[node.op_type], axes if axes or noop else None, keepdims)
    # ONNX leaves it undefined what an integer makes of NaN and the infinities.
    with np.errstate(invalid="ignore"):
        return [np.asarray(result).astype(x.dtype.type, copy=False)]


def _attributes(node: NodeProto, **defaults: Any) -> list[Any]:
    values = dict(defaults)
    for attribute in node.attribute:
        if attribute.name not in defaults:
            raise ValueError(
                f"{node.op_type} has no attribute {attribute.name!r}; it has {', '.join(defaults)}"
            )
        is_list = isinstance(defaults[attribute.name], list)
        values[attribute.name] = list(attribute.ints) if is_list else attribute.i
    return list(values.values())


def _reduce(client: Client, x: Any, op: str, axes: list[int] | None, keepdims: bool) -> Any:
    """A result that a cast to the input's dtype, which truncates, makes into ONNX's."""
    if op in ("min", "max"):
        least, greatest = _bounds(x.dtype)
        initial = least if op == "max" else greatest
        return client.reduce(x, op, axes, keepdims=keepdims, initial=initial)
    if x.dtype.kind not in "iu":
        return client.reduce(x, op, axes, keepdims=keepdims)
    if op in ("log_sum", "logsumexp"):
        # The float nearest to the largest 64-bit integer is beyond it.
        greatest = np.nextafter(float(np.iinfo(x.dtype).max + 1), 0)
        return np.minimum(client.reduce(x, op, axes, keepdims=keepdims), greatest)
    if op == "l2":
        return _truncated_root(client, x, axes, keepdims)
    if op == "mean":
        return _truncated_mean(client, x, axes, keepdims)
    return client.reduce(x, op, axes, keepdims=keepdims, dtype=x.dtype, wrap=True)


def _bounds(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "b":
        return False, True
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -math.inf, math.inf


def _truncated_root(client: Client, x: Any, axes: list[int] | None, keepdims: bool) -> Any:
    """The server rounds to nearest; the remainder, at most the root, says where that went up."""
    ops = ["l2", "sum_square"]
    result = client.reduce(x, ops, axes, keepdims=keepdims, dtype=np.uint64, wrap=True)
    root, squares = (result[op].reshape(-1) for op in ops)
    if ((root >= 2**63) | ((root == 0) & (squares != 0))).any():
        # The remainder needs more than 64 bits. A root of 0 here was rounded up to 2**64.
        exact = np.square(client.read(x).astype(object), dtype=object)
        totals = np.sum(exact, None if axes is None else tuple(axes), dtype=object)
        roots = [math.isqrt(total) % 2**64 for total in np.array(totals, object).flat]
        return np.array(roots, np.uint64).reshape(result["l2"].shape)
    remainder = (squares - root * root).view(np.int64)
    return (root - (remainder < 0)).reshape(result["l2"].shape)


def _truncated_mean(client: Client, x: Any, axes: list[int] | None, keepdims: bool) -> Any:
    """The server rounds to nearest; the remainder says where that went away from zero.

    The remainder is at most half the count, so arithmetic modulo 2**64 gives it exactly.
    """
    reduced = {axis % max(x.ndim, 1) for axis in (range(x.ndim) if axes is None else axes)}
    empty = {axis for axis, extent in enumerate(x.shape) if not extent}
    if empty and empty <= reduced:
        raise make_error(
            "OUT_OF_RANGE",
            f"ReduceMean of an empty set has no value in {x.dtype}: axis {min(empty)} has extent 0",
        )
    wide = np.int64 if x.dtype.kind == "i" else np.uint64
    ops = ["mean", "sum", "count"]
    result = client.reduce(x, ops, axes, keepdims=keepdims, dtype=wide, wrap=True)
    mean, total, count = (result[op].reshape(-1) for op in ops)
    remainder = (total - mean * count).view(np.int64)
    truncated = mean - ((remainder < 0) & (mean > 0)) + ((remainder > 0) & (mean < 0))
    return truncated.reshape(result["mean"].shape)
