"""Turns replies, whole or in pieces, into arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenfold._dtypes import BFLOAT16, BY_NUMBER, Array, decode_type
from tenfold._errors import Error, ended_early
from tenfold._payload import raw_bytes
from tenfold._proto import OPS, Message

#: A tensor in a reply: its dtype, its shape (None for a state's bytes) and its `data` field.
Slot: TypeAlias = tuple[np.dtype[Any], tuple[int, ...] | None, bytes]
#: Gives a slot's elements. It is called in the order in which a stream sends them.
Fetch: TypeAlias = Callable[[np.dtype[Any], tuple[int, ...] | None, bytes], Array]


class ValueAndIndex(NamedTuple):
    """The result of min_with_index, max_with_index or topk."""

    values: Any
    indices: Any


class Histogram(NamedTuple):
    """The result of histogram. The bins are on the last axis of `counts`."""

    counts: Any
    edges: Any


class Grouped(NamedTuple):
    """One op's result for the labels that occur. They rise, and `values` has an entry for each."""

    labels: Any
    values: Any


class Result(dict[str, Any]):
    """Each op's result by the op's name."""

    #: With missing data on, how many elements of each group took part; otherwise None.
    counts: Any = None
    #: How many leading axes of the results are batch axes.
    batch_rank: int = 0
    #: With sparse labels, or those of text or times, the ones that occur; otherwise None.
    labels: Any = None

    def only(self, op: str, as_scalar: bool) -> Any:
        """What a call with that one op gives. With `as_scalar`, rank 0 is a scalar."""
        output = self[op]
        if self.labels is not None:
            return Grouped(self.labels, output)
        if as_scalar and isinstance(output, np.ndarray):
            return output if output.ndim else output[()]
        if as_scalar and isinstance(output, ValueAndIndex) and not output.values.ndim:
            return ValueAndIndex(output.values[()], output.indices[()])
        return output


def _is_text(tensor: Message) -> bool:
    return bool(tensor.logical_type.startswith(("str", "bytes")))


def slot(tensor: Message) -> Slot:
    dtype = BY_NUMBER[tensor.dtype] if _is_text(tensor) else decode_type(tensor)
    return dtype, tuple(tensor.shape[:]), tensor.data


class Outline:
    """What a ReduceResponse says, ready to be filled with arrays any number of times."""

    def __init__(self, response: Message) -> None:
        self._batch_rank = response.batch_rank
        self._state = response.state
        self._outputs = [
            (
                OPS.names.get(output.op, ""),
                slot(output.values),
                slot(output.indices) if output.HasField("indices") else None,
                slot(output.edges) if output.HasField("edges") else None,
            )
            for output in response.outputs[:]
        ]
        self._text = next((out.values for out in response.outputs if _is_text(out.values)), None)
        self._counts = slot(response.counts) if response.HasField("counts") else None
        self._missing = slot(response.missing) if response.HasField("missing") else None

    def state(self, fetch: Fetch) -> bytes:
        return fetch(np.dtype(np.uint8), None, self._state).tobytes()

    def elements(self, fetch: Fetch) -> Array:
        """What a Read gave."""
        read: Array = self.result(fetch)[""]
        if self._text is None:
            return read
        joined, ends = read
        data, bounds = joined.tobytes(), pairwise([0, *ends.ravel().tolist()])
        texts: list[Any] = [data[start:end] for start, end in bounds]
        if self._text.logical_type.startswith("str"):
            texts = [text.decode(errors="surrogateescape") for text in texts]
        return np.array(texts, decode_type(self._text)).reshape(ends.shape)

    def result(self, fetch: Fetch) -> Result:
        result = Result()
        for op, values, indices, edges in self._outputs:
            array = fetch(*values)
            if indices:
                result[op] = ValueAndIndex(array, fetch(*indices))
            else:
                result[op] = Histogram(array, fetch(*edges)) if edges else array
        if len(result) > 1 and "" in result:
            result.labels = result.pop("")
        if self._batch_rank:
            result.batch_rank = self._batch_rank
        if self._counts:
            result.counts = fetch(*self._counts)
        if self._missing:
            missing = fetch(*self._missing)
            result.update({op: _marked(op, output, missing) for op, output in result.items()})
        return result


def _marked(op: str, output: Any, missing: Array) -> Any:
    if isinstance(output, Histogram):
        return Histogram(masked(output.counts, missing[..., None]), output.edges)
    if isinstance(output, ValueAndIndex):
        is_top = output.values.ndim > missing.ndim  # A short group leaves some slots empty.
        marks = missing[..., None] | (output.indices < 0) if is_top else missing
        return ValueAndIndex(*(masked(array, marks) for array in output))
    return masked(output, False if op == "count" else missing)


def masked(array: Array, marks: Any, copy: bool = True) -> Array:
    # NumPy takes bfloat16 for raw bytes, and would give it a fill that is no number.
    fill: Any = np.array(1e20, BFLOAT16) if array.dtype == BFLOAT16 else None
    marks = np.broadcast_to(marks, array.shape).copy() if copy else marks
    if array.dtype.kind in "Mm":
        np.copyto(array, np.array("NaT", array.dtype), where=marks)
    return np.ma.MaskedArray(array, marks, fill_value=fill)


def fetch_borrowed(dtype: np.dtype[Any], shape: tuple[int, ...] | None, data: bytes) -> Array:
    """A read-only array on a reply's own bytes."""
    return np.ndarray(len(data) if shape is None else shape, dtype, data)


def fetch_inline(dtype: np.dtype[Any], shape: tuple[int, ...] | None, data: bytes) -> Array:
    return np.ndarray(len(data) if shape is None else shape, dtype, bytearray(data))


def receive(replies: Iterator[Message], finish: Callable[[Outline, Fetch], Any]) -> Any:
    """Reads a reply in pieces straight into its arrays, and gives what `finish` makes of them."""
    first = _next_reply(replies)
    pending = memoryview(first.data)

    def fetch(dtype: np.dtype[Any], shape: tuple[int, ...] | None, _: bytes) -> Array:
        nonlocal pending
        if shape is None:
            state, pending = b"".join([pending, *(reply.data for reply in replies)]), pending[:0]
            return np.frombuffer(state, dtype)
        array = np.empty(shape, dtype)
        unfilled = raw_bytes(array)
        while unfilled:
            pending = pending or memoryview(_next_reply(replies).data)
            size = min(len(pending), len(unfilled))
            unfilled[:size] = pending[:size]
            unfilled, pending = unfilled[size:], pending[size:]
        return array

    outcome = finish(Outline(first.header), fetch)
    # Reading to the end also raises the call's status, if that is an error.
    if pending or any(reply.data for reply in replies):
        raise Error("the server's reply is longer than its header says")
    return outcome


def _next_reply(replies: Iterator[Message]) -> Message:
    reply = next(replies, None)
    if reply is None:
        raise ended_early()
    return reply
