"""Makes the nodes of a graph, and learns their types from the engine."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tenfold._calls import Call
from tenfold._carried import selected
from tenfold._dtypes import decode_type, encode_type
from tenfold._embedded import Embedded
from tenfold._errors import Error, make_error
from tenfold._labels import by_axis, by_key
from tenfold._proto import Message, field, serialize
from tenfold._results import Fetch
from tenfold._sources import Derived, Join, Pack, Step
from tenfold._spec import numbered_axes
from tenfold._stat_calls import Inquiry
from tenfold._tensor import LazyTensor

# The engine's limits, which a graph meets as it is built rather than when it is computed.
_MAX_DEPTH = 1000
MAX_NODES = 65_536

_MOST_DESCRIPTIONS = 4096
_descriptions: dict[bytes, Message] = {}
# Where a description's error lies, which means nothing to the caller.
_PLACE = re.compile(r"expression\.nodes\[\d+\]\.(reduction\.)?")


class GraphTooLargeError(ValueError):
    """A graph has met one of those limits."""


def made_of(
    inputs: Sequence[LazyTensor],
    source: Step | Join | Derived,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> LazyTensor:
    made = LazyTensor(source, shape, dtype)
    made.transport = next(filter(None, (tensor.transport for tensor in inputs)), None)
    made.may_miss = any(tensor.may_miss for tensor in inputs)
    made.depth = 1 + max(tensor.depth + bool(tensor.views) for tensor in inputs)
    if made.depth >= _MAX_DEPTH:
        raise GraphTooLargeError(
            f"a chain may have at most {_MAX_DEPTH} nodes; compute or put() a part of it first"
        )
    made.nesting = (not isinstance(source, Step)) + max(tensor.nesting for tensor in inputs)
    made.nodes = 1 + sum(tensor.nodes for tensor in inputs)
    if made.nodes > MAX_NODES:
        made.nodes = len(parts_of([made]))
    if made.nodes > MAX_NODES:
        raise GraphTooLargeError(
            f"a graph may have at most {MAX_NODES} nodes; compute or put() a part of it first"
        )
    return made


def parts_of(roots: Sequence[LazyTensor]) -> list[LazyTensor]:
    """The tensors and all that they are made of, each once and after its inputs."""
    done: dict[int, LazyTensor] = {}
    waiting = list(reversed(roots))
    while waiting:
        inputs = () if id(waiting[-1]) in done else getattr(waiting[-1].source, "inputs", ())
        if unknown := [x for x in inputs if isinstance(x, LazyTensor) and id(x) not in done]:
            waiting += unknown[::-1]
        else:
            done.setdefault(id(waiting[-1]), waiting.pop())
    return list(done.values())


def derived(
    kind: str,
    options: bytes,
    inputs: Sequence[tuple[str, LazyTensor]],
    relabelled: Collection[int] = (),
) -> LazyTensor:
    """A node of the tensors in those roles. Its axes keep the names that they have in the first.

    They keep their labels too, but for the axes `relabelled`.
    """
    roles, tensors = zip(*inputs, strict=True)
    source, first = Derived(kind, options, tensors, roles), tensors[0]
    made, origins = unviewed(source), origins_of(source)
    if first.dims and any(origin is not None for origin in origins):
        made.dims = tuple(None if axis is None else first.dims[axis] for axis in origins)
    own = by_axis(first.labels, first.dims)
    labels = {
        axis: own[origin - first.ndim]
        for axis, origin in enumerate(origins, -len(origins))
        if origin is not None and origin not in relabelled and origin - first.ndim in own
    }
    made.labels = by_key(labels, made.dims)
    changed = {first.dims[axis] for axis in relabelled} if first.dims else set()
    made.auxiliaries = {n: x for n, x in first.auxiliaries.items() if changed.isdisjoint(x.dims)}
    made.carried = selected(first, dict.fromkeys(relabelled))
    return made


def unviewed(source: Derived) -> LazyTensor:
    """The node as it is, with no names."""
    described = _describe(source)
    made = made_of(source.inputs, source, tuple(described.shape), decode_type(described))
    made.may_miss = described.may_miss
    return made


def origins_of(source: Derived) -> list[int | None]:
    """For each of the node's axes, that of its first input which it stands for, if any."""
    described = _describe(source)
    return [int(name) if name else None for name in described.dims or [""] * len(described.shape)]


def derived_by_coordinates(
    kind: str, options: bytes, inputs: Sequence[tuple[str, LazyTensor]]
) -> LazyTensor:
    """As `derived`, for a node that needs its inputs' coordinates, which placeholders lack."""
    roles, tensors = zip(*inputs, strict=True)
    source = Derived(kind, options, tensors, roles)
    described = _ask(source, Inquiry(source, None, with_coordinates=True))
    made = made_of(tensors, source, tuple(described.shape), decode_type(described))
    made.may_miss = described.may_miss
    made.dims = tuple(name or None for name in described.dims) or None
    made.carried = tensors[0].carried
    return made


class _Description(Call):
    method, timeout = "Stat", None

    def __init__(self, request: bytes) -> None:
        self._request = request

    def encode(self, pack: Pack) -> bytes:
        return self._request

    def decode(self, reply: Message, fetch: Fetch) -> Message:
        return reply


def _describe(source: Derived) -> Message:
    """What Stat says of the node on placeholders. The first's axes are named by number."""
    nodes = [
        {
            "placeholder": {
                "shape": tensor.shape,
                "may_miss": tensor.may_miss,
                "dims": () if at else list(map(str, range(tensor.ndim))),
                **encode_type(tensor.dtype, role),
            }
        }
        for at, (role, tensor) in enumerate(zip(source.roles, source.inputs, strict=True))
    ]
    graph = serialize("Expression", nodes=nodes) + source.node(list(range(len(nodes))))
    request = field("StatRequest", "operand", field("Operand", "expression", graph))
    if (known := _descriptions.get(request)) is not None:
        return known
    described = _ask(source, _Description(request))
    if len(_descriptions) >= _MOST_DESCRIPTIONS:
        _descriptions.clear()
    _descriptions[request] = described
    return described


def _ask(source: Derived, call: Call) -> Message:
    transport = next(filter(None, (tensor.transport for tensor in source.inputs)), Embedded())
    try:
        return transport.run(call)
    except Error as error:
        if not error.field:
            raise
        raise make_error(
            error.code, _PLACE.sub("", str(error)), _PLACE.sub("", error.field)
        ) from None


def axis_number(tensor: LazyTensor, axis: int | str, new_axes: int = 0) -> int:
    """The axis with that name or number, counted from 0."""
    (number,) = numbered_axes([axis], tensor.dims) or []
    rank = tensor.ndim + new_axes
    if not -rank <= number < rank:
        raise make_error(
            "INVALID_ARGUMENT", f"axis: axis {number} is out of range for rank {rank}", "axis"
        )
    return number % rank
