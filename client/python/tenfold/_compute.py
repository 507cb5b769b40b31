"""Computes lazy tensors together, and puts the blocks of their values in place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tenfold._calls import Call
from tenfold._dtypes import Array, decode_type
from tenfold._errors import ended_early
from tenfold._proto import Message, field, pb
from tenfold._results import Fetch, masked, slot
from tenfold._sources import Graph, Pack
from tenfold._tensor import lazy


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
    """It goes into dicts, and into named tuples such as a ValueAndIndex."""
    if isinstance(item, Mapping) and not hasattr(item, "dims"):
        return {name: _mapped(function, one) for name, one in item.items()}
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return item._make(_mapped(function, one) for one in item)
    return function(item)


class Compute(Call):
    method = "Compute"
    #: If set, the embedded engine hands it replies while it computes, and `receive` the rest.
    on_reply: Callable[[Message, Fetch], None] | None = None

    def __init__(
        self,
        items: Sequence[Any],
        *,
        wrap: bool = False,
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        self._items, self._wrap, self.timeout, self.progress = items, wrap, timeout, progress
        self.tensors: list[Any] = []
        for item in items:
            _mapped(lambda one: self.tensors.append(lazy(one)), item)

    def header(self, pack: Pack) -> bytes:
        """The request's Header."""
        graph = Graph(pack)
        outputs = [{"node": graph.add(tensor)} for tensor in self.tensors]
        asked = {
            "outputs": outputs,
            "wrap": bool(self._wrap),
            "report_progress": bool(self.progress),
        }
        rest: bytes = pb.ComputeRequest(header=asked).header.SerializeToString()
        return field("ComputeRequest.Header", "graph", graph.encode()) + rest

    def encode(self, pack: Pack) -> bytes:
        return field("ComputeRequest", "header", self.header(pack))

    def receive(self, replies: Iterable[tuple[Message, Fetch]]) -> tuple[Any, ...]:
        """The items' values, from the replies and the means of getting their tensors."""
        outputs: list[_Output] = []
        for reply, fetch in replies:
            outputs += map(_Output, reply.outputs)
            if reply.HasField("block"):
                outputs[reply.block.output].add(reply.block, fetch)
        if len(outputs) != len(self.tensors):
            raise ended_early()
        return self.arranged(output.finish() for output in outputs)

    def arranged(self, arrays: Iterator[Array]) -> tuple[Any, ...]:
        """The items' values, from that of each of `tensors`."""
        return tuple(_mapped(lambda _: next(arrays), item) for item in self._items)


class _Output:
    """One tensor's value, as its blocks arrive."""

    def __init__(self, described: Message) -> None:
        self._shape, self._may_miss = tuple(described.shape), described.may_miss
        self._values: Array = np.empty(self._shape, decode_type(described))
        self._missing: Array | None = None
        self._unfilled = math.prod(self._shape)

    def add(self, block: Message, fetch: Fetch) -> None:
        values = fetch(*slot(block.values)).view(self._values.dtype)
        box: Any = (
            *(slice(at, at + n) for at, n in zip(block.origin, values.shape, strict=True)),
            ...,
        )
        self._unfilled -= values.size
        if values.shape == self._shape and values.flags.writeable:
            self._values = values
        else:
            self._values[box] = values
        if not block.HasField("missing"):
            return
        missing = fetch(*slot(block.missing))
        if missing.shape == self._shape and missing.flags.writeable:
            self._missing = missing
            return
        if self._missing is None:
            self._missing = np.zeros(self._shape, bool)
        self._missing[box] = missing

    def finish(self) -> Array:
        if self._unfilled:
            raise ended_early()
        if not self._may_miss:
            return self._values
        return masked(
            self._values,
            np.zeros(self._shape, bool) if self._missing is None else self._missing,
            copy=False,
        )
