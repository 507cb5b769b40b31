"""The inputs, nodes and answers of shape inference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tenfold import _views
from tenfold._dtypes import BY_NUMBER, encode_dtype
from tenfold._proto import OPS, Message, pb
from tenfold._spec import Ops, encode_spec, int_list

_VIEWS: dict[str, Callable[..., Message]] = {
    "reshape": _views.reshape_view,
    "transpose": _views.transpose_view,
    "broadcast": _views.broadcast_view,
    "narrow": _views.narrow_view,
    "slice": _views.slice_view,
}


class TensorType(NamedTuple):
    """A declared input. It needs a dtype if it is to be reduced."""

    shape: Sequence[int]
    dtype: DTypeLike | None = None


class Node:
    """One op on declared inputs or earlier nodes: `Node("y", "softmax", "x", axis=1)`.

    A reduction (one op or a list) takes `axis` and the options of `Client.reduce`, where `weights`
    and `by` are names, and a pair has two inputs. The views take
    `shape` (reshape, broadcast), `permutation`, `axis, start, length` (narrow) or `slices`.
    """

    def __init__(self, name: str, op: Ops, inputs: str | Sequence[str], **parameters: Any) -> None:
        if not isinstance(op, str) or op in OPS.numbers:
            weights, labels = parameters.pop("weights", None), parameters.pop("by", None)
            kind = {"reduce": encode_spec(op, **parameters), "weights": weights, "labels": labels}
        elif op in _VIEWS:
            kind = {"view": _VIEWS[op](**parameters)}
        else:
            kind = {"named": {"op": op, **parameters}}
        names = [inputs] if isinstance(inputs, str) else inputs
        self.message: Message = pb.Node(name=name, inputs=names, **kind)


class Inferred(NamedTuple):
    """What a node would produce. A reduction has a dtype for each op."""

    shape: tuple[int, ...]
    dtypes: tuple[np.dtype[Any], ...]
    batch_rank: int

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The dtype that a later node would read, if it is known."""
        return self.dtypes[0] if self.dtypes else None


def encode_input(name: str, declared: Any) -> Message:
    """Declares a bare shape, or anything with `shape` and `dtype`."""
    dtype = getattr(declared, "dtype", None)
    return pb.DeclaredInput(
        name=name,
        shape=int_list("shape", getattr(declared, "shape", declared)),
        dtype=None if dtype is None else encode_dtype(dtype),
    )


def decode_inferred(reply: Message) -> dict[str, Inferred]:
    return {
        node.name: Inferred(
            tuple(node.shape), tuple(BY_NUMBER[dtype] for dtype in node.dtypes), node.batch_rank
        )
        for node in reply.nodes
    }
