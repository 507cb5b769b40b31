"""Runs calls in this process, on the caller's own memory."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold._calls import Call, Merge, Reducing, decode_item, encode_item
from tenfold._cancellation import CANCELLATION
from tenfold._compute import Compute
from tenfold._dtypes import Array, is_big_endian
from tenfold._errors import CODES, Error, make_error
from tenfold._inspection import Inspect
from tenfold._payload import Payload, tensor_header
from tenfold._proto import field, pb
from tenfold._reduce_calls import Reduce
from tenfold._results import Fetch, Outline
from tenfold._sources import Place
from tenfold._transport import Transport


@functools.cache
def _engine() -> Any:
    try:
        import tenfold_engine
    except ModuleNotFoundError as error:
        if error.name != "tenfold_engine":
            raise
        raise ModuleNotFoundError(
            "reducing in this process needs the engine: pip install tenfold-engine. "
            'Without it, use a server: tenfold.Client("HOST:PORT")',
            name=error.name,
        ) from None
    from tenfold import __version__

    # Another version's engine would ignore the fields that it does not know.
    if tenfold_engine.__version__ != __version__:
        raise ImportError(
            f"tenfold {__version__} cannot use tenfold-engine {tenfold_engine.__version__}: "
            f"pip install tenfold-engine=={__version__}"
        )
    if threads := os.environ.get("TENFOLD_THREADS"):
        if not threads.isdecimal():
            raise ValueError(f"TENFOLD_THREADS is {threads!r}; it must be a whole number")
        tenfold_engine.set_threads(int(threads))
    return tenfold_engine


def set_threads(threads: int) -> None:
    """Sets how many threads embedded calls share. 0 is one for each CPU that may be used."""
    if operator.index(threads) < 0:
        raise ValueError(f"threads is {threads}; it must be 0 or more")
    _engine().set_threads(threads)


def set_working_memory(size: int) -> None:
    """Sets the bytes that one embedded call may spend, apart from its result. 0 is the default."""
    if not 0 <= operator.index(size) < 2**63:
        raise ValueError(f"size is {size}; it must be from 0 to 2**63 - 1")
    _engine().set_working_memory(size)


def set_cache_size(size: int) -> None:
    """Empties the embedded engine's cache, and sets the bytes that it may hold. 0 turns it off."""
    if not 0 <= operator.index(size) < 2**63:
        raise ValueError(f"size is {size}; it must be from 0 to 2**63 - 1")
    _engine().set_cache_size(size)


def clear_cache() -> None:
    """Frees the chunks, states and results that the embedded engine has kept. No answer changes."""
    _engine().clear_cache()


def _call_engine(
    method: str, requests: list[Any], seconds: float | None, progress: Any, on_reply: Any = None
) -> Any:
    """The engine gives an error as a tuple."""
    cancellation = None if method == "Delete" else CANCELLATION.get()
    if cancellation:
        cancellation.check()
    check = cancellation and cancellation.check
    outcome = _engine().call(method, requests, seconds, progress, check, on_reply)
    if type(outcome) is tuple:
        code, message, at_fault = outcome
        raise make_error(CODES[code], message, at_fault)
    return outcome


class _Loans(list[tuple[Any, int]]):
    """A Pack that lends the engine each array, and puts only its number in the request.

    Each goes with the width of the words that are to be reversed as it is gathered, 1 if it is
    only to be gathered, or 0 if the engine can read it where it lies.
    """

    def array(self, array: Array) -> bytes:
        if not array.nbytes:
            return field("Operand", "tensor", tensor_header(array.dtype, array.shape))
        operand = _in_place(array.dtype, array.shape, array.strides, len(self))
        if operand is not None:
            self.append((_as_buffer(array), 0))
            return operand
        payload = Payload(array)
        word = array.real.itemsize if is_big_endian(array.dtype) else 1
        self.append((_as_buffer(payload.buffer), word))
        return _operand(payload.header(), len(self) - 1)

    def place(self, place: Place) -> bytes:
        if not isinstance(place.transport, Embedded):
            raise TypeError("this tensor is beside a server; pass it to a Client of that server")
        return place.name


def _as_buffer(array: Array) -> Array:
    """NumPy exports no buffer of times."""
    return array.view(np.int64) if array.dtype.kind in "Mm" else array


@functools.lru_cache(maxsize=1024)
def _in_place(
    dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...], number: int
) -> bytes | None:
    """The operand for a buffer that runs from an array's lowest address to its highest."""
    strides = tuple(step if n > 1 else 0 for n, step in zip(shape, strides, strict=True))
    if is_big_endian(dtype) or any(step % dtype.itemsize for step in strides):
        return None
    steps = tuple(step // dtype.itemsize for step in strides)
    offset = sum(-step * (n - 1) for n, step in zip(shape, steps, strict=True) if step < 0)
    return _operand(tensor_header(dtype, shape, steps, offset), number)


def _operand(header: bytes, number: int) -> bytes:
    return field("Operand", "tensor", header + field("Tensor", "data", _reference(number)))


def _reference(number: int) -> bytes:
    return number.to_bytes(4, "little")


def _wrap(
    blocks: Sequence[Any], dtype: np.dtype[Any], shape: tuple[int, ...] | None, reference: bytes
) -> Array:
    """A Fetch, once it is given the blocks of a reply."""
    block = blocks[int.from_bytes(reference, "little")] if reference else bytearray()
    return np.frombuffer(block, dtype) if shape is None else np.ndarray(shape, dtype, block)


def _fetch_pieces(replies: list[tuple[bytes, list[Any]]]) -> Fetch:
    """Each tensor with any elements is the one block of a message."""
    pieces = (block for _, blocks in replies for block in blocks)

    def fetch(dtype: np.dtype[Any], shape: tuple[int, ...] | None, _: bytes) -> Array:
        if shape is not None and 0 in shape:
            return np.empty(shape, dtype)
        return _wrap([next(pieces)], dtype, shape, _reference(0))

    return fetch


@functools.lru_cache(maxsize=256)
def _outline(reply: bytes) -> Outline:
    """A reply holds no values, only references, so like calls get the very same one."""
    return Outline(pb.ReduceResponse.FromString(reply))


def _compute(call: Compute, requests: Any, seconds: float | None) -> Any:
    def parsed(reply: tuple[bytes, list[Any]]) -> tuple[Any, Fetch]:
        return pb.ComputeResponse.FromString(reply[0]), functools.partial(_wrap, reply[1])

    take = call.on_reply
    on_reply = None if take is None else lambda reply: take(*parsed(reply))
    replies = _call_engine(call.method, requests, seconds, call.progress, on_reply)
    return call.receive(map(parsed, replies))


class Embedded(Transport):
    """The process has one engine, so every embedded client sees the same stored tensors."""

    def run(self, call: Call) -> Any:
        seconds = self.seconds_allowed(call.timeout)
        if type(call) is Merge:
            data = field("MergeRequest", "data", _reference(0))
            requests = [(call.start(n) + data, [(state, 0)]) for n, state in enumerate(call.states)]
        else:
            loans = _Loans()
            requests = [(call.encode(loans), loans)]
        if isinstance(call, Compute):
            return _compute(call, requests, seconds)
        replies = _call_engine(call.method, requests, seconds, call.progress)
        if isinstance(call, Inspect):
            parse = getattr(pb, f"{call.method}Response").FromString
            return call.receive((parse(reply), blocks) for reply, blocks in replies)
        reply, blocks = replies[0]
        if type(call) is Reduce:
            return call.finish(_outline(reply), functools.partial(_wrap, blocks))
        message = getattr(pb, f"{call.method}Response").FromString(reply)
        if isinstance(call, Reducing):
            return call.decode(message.header, _fetch_pieces(replies))
        return call.decode(message, functools.partial(_wrap, blocks))

    def run_together(self, calls: Sequence[Call], timeout: float | None) -> list[Any]:
        seconds = self.seconds_allowed(timeout)
        outcomes: list[Any] = [None] * len(calls)
        loans, items, numbers = _Loans(), [], []
        for number, call in enumerate(calls):
            try:
                items.append(encode_item(call, loans))
                numbers.append(number)
            except Exception as error:
                outcomes[number] = error
        waiting = iter(numbers)
        requests = [(b"".join(items), loans)]
        try:
            replies = _call_engine("Batch", requests, seconds, None)
        except Error as error:
            return self.run_apart(calls, timeout, error)
        for reply, blocks in replies:
            fetch = functools.partial(_wrap, blocks)
            for item, number in zip(
                pb.BatchResponse.FromString(reply).items, waiting, strict=False
            ):
                outcomes[number] = decode_item(calls[number], item, fetch)
        return outcomes

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedded, (self._timeout,)
