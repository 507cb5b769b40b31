"""What a call is: a request, and what it makes of the reply. None knows how it travels.

The plain kinds are here, and the larger ones have modules of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tenfold._errors import from_status
from tenfold._groups import counts_of
from tenfold._proto import Message, field, pb, serialize
from tenfold._results import Fetch, Outline
from tenfold._sources import Pack, Place
from tenfold._tensor import LazyTensor, RemoteTensor
from tenfold._transport import Transport


class Call:
    """One call of the service."""

    method: str
    #: Its field in the items of a batch, if it can be one.
    item = ""
    #: Whether it may carry arrays, though its method seldom does.
    has_tensors = False
    timeout: float | None = None
    progress: Callable[[int, int], object] | None = None

    def encode(self, pack: Pack) -> bytes:
        """The request."""
        raise NotImplementedError

    def decode(self, reply: Message, fetch: Fetch) -> Any:
        """The call's value."""
        raise NotImplementedError


class Query(Call):
    """A call that carries no tensor, either way."""

    def __init__(
        self, method: str, request: Message, decode: Callable[[Message], Any], timeout: float | None
    ) -> None:
        self.method, self.timeout, self._request, self._decode = method, timeout, request, decode
        self.item = "infer_shapes" if method == "InferShapes" else ""

    def encode(self, pack: Pack) -> bytes:
        serialized: bytes = self._request.SerializeToString()
        return serialized

    def decode(self, reply: Message, fetch: Fetch) -> Any:
        return self._decode(reply)


class Delete(Query):
    def __init__(self, handle: str) -> None:
        super().__init__("Delete", pb.DeleteRequest(handle=handle), lambda _: None, None)


class Reducing(Call):
    """A call whose reply is a ReduceResponse, whole or in pieces."""

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        raise NotImplementedError

    def decode(self, reply: Message, fetch: Fetch) -> Any:
        return self.finish(Outline(reply), fetch)


class Merge(Reducing):
    method = "Merge"

    def __init__(
        self, states: Iterable[bytes], partial: bool, timeout: float | None, append: bool = False
    ) -> None:
        self.states = [memoryview(state).cast("B") for state in states]
        self.partial, self.timeout, self._append = partial, timeout, append

    def start(self, number: int) -> bytes:
        """The fields that start a state."""
        size = len(self.states[number])
        first = {"partial": self.partial, "append": self._append} if number == 0 else {}
        return serialize("MergeRequest", state_bytes=size, **first)

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        return outline.state(fetch) if self.partial else outline.result(fetch)


class Read(Reducing):
    method = "Read"

    def __init__(self, tensor: LazyTensor, timeout: float | None) -> None:
        self.tensor, self.timeout = tensor, timeout

    def encode(self, pack: Pack) -> bytes:
        return field("ReadRequest", "operand", self.tensor.encode(pack))

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        return outline.elements(fetch)


class Unique(Read):
    """The distinct integers or times of a tensor."""

    def __init__(self, tensor: LazyTensor, timeout: float | None) -> None:
        self._dtype = tensor.dtype.newbyteorder("=")
        super().__init__(counts_of(tensor) if self._dtype.kind in "Mm" else tensor, timeout)

    def encode(self, pack: Pack) -> bytes:
        return super().encode(pack) + serialize("ReadRequest", distinct=True)

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        return outline.elements(fetch).view(self._dtype)


class Put(Call):
    method = "Put"

    def __init__(self, transport: Transport, tensor: LazyTensor, timeout: float | None) -> None:
        self._transport, self.tensor, self.timeout = transport, tensor, timeout

    def encode(self, pack: Pack) -> bytes:
        operand = field("PutRequest.Header", "operand", self.tensor.encode(pack))
        return field("PutRequest", "header", operand)

    def decode(self, reply: Message, fetch: Fetch) -> RemoteTensor:
        tensor = self.tensor
        place = Place(self._transport, serialize("Operand", handle=reply.handle), reply.handle)
        dtype, attrs = tensor.dtype.newbyteorder("="), getattr(tensor, "attrs", None)
        stored = RemoteTensor(place, tensor.shape, dtype, tensor.may_miss, tensor.dims, attrs)
        stored.labels = tensor.labels
        return stored


def encode_item(call: Call, pack: Pack) -> bytes:
    """The call as one of a BatchRequest's items."""
    return field("BatchRequest", "items", field("BatchRequest.Item", call.item, call.encode(pack)))


def decode_item(call: Call, item: Message, fetch: Fetch) -> Any:
    """The value of one of a BatchResponse's items, or else its exception."""
    kind = item.WhichOneof("outcome")
    if kind != "error":
        return call.decode(getattr(item, kind), fetch)
    for detail in item.error.details:
        detail.value = fetch(np.dtype(np.uint8), None, detail.value).tobytes()
    return from_status(item.error)
