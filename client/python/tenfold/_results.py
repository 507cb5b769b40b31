"""Turns replies, whole or in pieces, into arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tenfold._arrays import Array, decode_dtype, raw_bytes
from tenfold._errors import Error
from tenfold._proto import OPS, Message


class ValueAndIndex(NamedTuple):
    """The result of min_with_index or max_with_index."""

    values: Any
    indices: Any


class Result(dict[str, Any]):
    """Each op's result by the op's name."""

    #: With missing data on, how many elements of each group took part; otherwise None.
    counts: Any = None
    #: How many leading axes of the results are batch axes.
    batch_rank: int = 0


def decode_tensor(tensor: Message) -> Array:
    flat = np.frombuffer(tensor.data, decode_dtype(tensor.dtype))
    return flat.reshape(tuple(tensor.shape)).copy()


def decode_result(response: Message, read: Callable[[Message], Array] = decode_tensor) -> Result:
    """Decodes a ReduceResponse, calling `read` on its tensors in the order a stream sends them."""
    outputs = {
        OPS.names[output.op]: [
            read(getattr(output, name)) for name in ("values", "indices") if output.HasField(name)
        ]
        for output in response.outputs
    }
    result = Result()
    result.batch_rank = response.batch_rank
    missing = None
    if response.HasField("counts"):
        result.counts = read(response.counts)
        missing = read(response.missing)
    for op, arrays in outputs.items():
        if missing is not None:
            arrays[:] = [np.ma.MaskedArray(array, missing.copy()) for array in arrays]
        result[op] = arrays[0] if len(arrays) == 1 else ValueAndIndex(*arrays)
    return result


def receive_result(replies: Iterator[Message]) -> Result:
    """Reads a streamed result straight into its arrays."""
    first = _next_reply(replies)
    pending = memoryview(first.data)

    def read(tensor: Message) -> Array:
        nonlocal pending
        array = np.empty(tuple(tensor.shape), decode_dtype(tensor.dtype))
        unfilled = raw_bytes(array)
        while unfilled:
            pending = pending or memoryview(_next_reply(replies).data)
            size = min(len(pending), len(unfilled))
            unfilled[:size] = pending[:size]
            unfilled, pending = unfilled[size:], pending[size:]
        return array

    result = decode_result(first.header, read)
    # Reading to the end also raises the call's status, if that is an error.
    if pending or any(reply.data for reply in replies):
        raise Error("the server's reply is longer than its header says")
    return result


def receive_state(replies: Iterator[Message]) -> bytes:
    return b"".join(reply.data for reply in replies)


def _next_reply(replies: Iterator[Message]) -> Message:
    reply = next(replies, None)
    if reply is None:
        raise Error("the server's reply ended early")
    return reply
