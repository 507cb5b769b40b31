"""Where a tensor's elements come from, and how each such source is written into a request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tenfold._dtypes import Array
from tenfold._proto import field, number_field, serialize
from tenfold._spec import encode_scalar

if TYPE_CHECKING:
    from tenfold._tensor import LazyTensor
    from tenfold._transport import Transport


class Pack(Protocol):
    """A transport's way of putting tensors in one request. Each method gives an Operand's source.

    A ReduceRequest numbers those fields alike.
    """

    def array(self, array: Array) -> bytes: ...

    def place(self, place: Place) -> bytes: ...


class Local(NamedTuple):
    """The caller's own memory."""

    data: Array
    mask: Array | None = None

    def encode(self, pack: Pack, message: str) -> bytes:
        if self.mask is None:
            return pack.array(self.data)
        nodes = [_node("operand", pack.array(array)) for array in (self.data, self.mask)]
        return field(message, "expression", b"".join([*nodes, _step_node("masked", [0, 1])]))


class Place(NamedTuple):
    """A stored tensor or a file."""

    transport: Transport
    #: The serialized `handle` or `file` of an Operand.
    name: bytes
    handle: str | None = None

    def encode(self, pack: Pack, message: str) -> bytes:
        return pack.place(self)


class Join(NamedTuple):
    """Tensors end to end."""

    parts: tuple[LazyTensor, ...]
    axis: int

    @property
    def inputs(self) -> tuple[LazyTensor, ...]:
        return self.parts

    @property
    def is_plain(self) -> bool:
        """Whether no part is made of others. The engine opens such a join's files side by side."""
        return all(isinstance(part.source, (Local, Place)) for part in self.parts)

    def encode(self, pack: Pack, message: str) -> bytes:
        if not self.is_plain:
            return as_graph(self, pack, message)
        parts = [field("Concatenation", "parts", part.encode(pack)) for part in self.parts]
        axis = serialize("Concatenation", axis=self.axis)
        return field(message, "concatenation", b"".join([*parts, axis]))

    def node(self, positions: list[int]) -> bytes:
        return _node("join", serialize("Join", inputs=positions, axis=self.axis))


class Step(NamedTuple):
    """An elementwise function of tensors and Python's numbers."""

    function: str
    inputs: tuple[LazyTensor | complex, ...]
    #: For "astype", by its number.
    dtype: int = 0

    def encode(self, pack: Pack, message: str) -> bytes:
        return as_graph(self, pack, message)

    def node(self, positions: list[int]) -> bytes:
        return _step_node(self.function, positions, self.dtype)


class Derived(NamedTuple):
    """Any other kind of node, such as a reduction or a take."""

    #: Its field in an Expression's Node, such as "take".
    kind: str
    #: Its serialized message, without the fields that name its inputs.
    options: bytes
    inputs: tuple[LazyTensor, ...]
    #: For each input, the field that names it.
    roles: tuple[str, ...]

    def encode(self, pack: Pack, message: str) -> bytes:
        return as_graph(self, pack, message)

    def node(self, positions: list[int]) -> bytes:
        message = self.kind.capitalize()
        named = (number_field(message, *one) for one in zip(self.roles, positions, strict=True))
        return _node(self.kind, b"".join([self.options, *named]))


Source: TypeAlias = Local | Place | Join | Step | Derived

#: The engine's limit on one list of views.
MAX_VIEWS = 32


class Graph:
    """Writes tensors as the nodes of one Expression. Equal ones become one node."""

    def __init__(self, pack: Pack) -> None:
        self._pack = pack
        self._positions: dict[bytes, int] = {}
        # By id. Each is held, so that nothing else gets its id.
        self._added: dict[int, tuple[object, int]] = {}
        self._arrays: dict[object, tuple[Array, bytes]] = {}

    def array(self, array: Array) -> bytes:
        """As a Pack does, but once for all the views that show the same memory alike."""
        key = (array.ctypes.data, array.shape, array.strides, array.dtype)
        if key not in self._arrays:
            self._arrays[key] = array, self._pack.array(array)
        return self._arrays[key][1]

    def place(self, place: Place) -> bytes:
        return self._pack.place(place)

    def encode(self) -> bytes:
        """The Expression."""
        return b"".join(self._positions)

    def add(self, root: LazyTensor | Join | Step | Derived) -> int:
        """The position of its node. A chain may be longer than Python's stack is deep."""
        waiting: list[Any] = [root]
        while waiting:
            item = waiting[-1]
            inputs = () if id(item) in self._added else _inputs_of(item)
            if unknown := [one for one in inputs if id(one) not in self._added]:
                waiting += unknown[::-1]
            elif id(waiting.pop()) not in self._added:
                positions = [self._added[id(one)][1] for one in inputs]
                self._added[id(item)] = item, self._write(item, positions)
        return self._added[id(root)][1]

    def _write(self, item: Any, inputs: list[int]) -> int:
        if isinstance(item, (int, float, complex)):
            return self._put(
                serialize("Expression", nodes=[{"scalar": encode_scalar("a number", item)}])
            )
        if isinstance(item, (Join, Step, Derived)):
            return self._put(item.node(inputs))
        views = item.encode_views(self)
        if inputs:
            (position,) = inputs
        else:
            operand = item.source.encode(self, "Operand") + b"".join(views[:MAX_VIEWS])
            position, views = self._put(_node("operand", operand)), views[MAX_VIEWS:]
        for at in range(0, len(views), MAX_VIEWS):
            viewed = [number_field("Viewed", "input", position), *views[at : at + MAX_VIEWS]]
            position = self._put(_node("viewed", b"".join(viewed)))
        return position

    def _put(self, node: bytes) -> int:
        return self._positions.setdefault(node, len(self._positions))


def _inputs_of(item: Any) -> Sequence[Any]:
    """What must have a node before it does."""
    if isinstance(item, (Join, Step, Derived)):
        return item.inputs
    source = getattr(item, "source", None)
    is_node = isinstance(source, (Step, Derived)) or (type(source) is Join and not source.is_plain)
    return (source,) if is_node else ()


def as_graph(root: LazyTensor | Join | Step | Derived, pack: Pack, message: str) -> bytes:
    """The `expression` field of an Operand or a ReduceRequest."""
    graph = Graph(pack)
    graph.add(root)
    return field(message, "expression", graph.encode())


def as_expression(operand: bytes) -> bytes:
    """The input of a ReduceRequest that is just this Operand."""
    return field("ReduceRequest", "expression", _node("operand", operand))


def _node(kind: str, content: bytes) -> bytes:
    return field("Expression", "nodes", field("Expression.Node", kind, content))


def _step_node(function: str, inputs: list[int], dtype: int = 0) -> bytes:
    step = {"function": function, "inputs": inputs, "dtype": dtype}
    return serialize("Expression", nodes=[{"step": step}])


def stand_in(shape: tuple[int, ...]) -> Array:
    """An array that takes no memory, on which NumPy works out and checks a view."""
    return np.broadcast_to(False, shape)
