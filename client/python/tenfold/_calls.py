"""Fits a request to the server's limits: in one message, as a stream, or through the store."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tenfold._arrays import Array, Payload, as_array, own_mask
from tenfold._errors import ResourceExhaustedError
from tenfold._proto import Message, frame, pb
from tenfold._remote import RemoteTensor
from tenfold._results import Result, decode_result, receive_result, receive_state
from tenfold._spec import Ints, Ops, encode_spec, reduced_axes
from tenfold._transport import PIECE_BYTES, Transport, Upload

T = TypeVar("T")

# The most that one op adds to a group's result: a complex128 and an index. It also covers the
# count and the missing mark.
_MAX_OUTPUT_BYTES = 24
# The most that tags and lengths add to a piece.
_FRAMING_BYTES = 32
# Room for the spec, shapes, views and handles of a request.
_USUAL_HEADER_BYTES = 1024


class Reduction:
    """What a caller asked to have reduced, and how."""

    def __init__(self, x: Any, ops: Ops, axis: Ints | None, options: Mapping[str, Any]) -> None:
        options = dict(options)
        self.timeout: float | None = options.pop("timeout", None)
        self.tensor = as_tensor(x)
        self.mask = _joint_mask(x, options.pop("mask", None), self.tensor.shape)
        self.spec = encode_spec(ops, axis, **options)
        if self.mask is not None:
            self.spec.missing.SetInParent()
            if self.mask.size == 1 and not self.mask.any():
                self.mask = None

    def max_result_bytes(self) -> int:
        reduced = reduced_axes(self.spec, self.tensor.ndim)
        groups: int = math.prod(
            n for axis, n in enumerate(self.tensor.shape) if axis not in reduced
        )
        return groups * (len(self.spec.ops) + 1) * _MAX_OUTPUT_BYTES


def as_tensor(x: Any) -> Array | RemoteTensor:
    return x if isinstance(x, RemoteTensor) else as_array(x)


def _joint_mask(x: Any, given: Any, shape: tuple[int, ...]) -> Array | None:
    own = x.mask if isinstance(x, RemoteTensor) else own_mask(x)
    if given is None:
        return own
    mask = as_array(given)
    if mask.dtype != np.bool_:
        raise TypeError(f"mask has dtype {mask.dtype}; it must be bool, with True for missing")
    try:
        mask = np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"mask of shape {mask.shape} does not broadcast to {shape}") from None
    return mask if own is None else np.asarray(mask | own)


def _is_stored(tensor: Array | RemoteTensor) -> bool:
    return isinstance(tensor, RemoteTensor) and tensor.handle is not None


def _source(tensor: Array | RemoteTensor) -> dict[str, Any]:
    """The fields that give a ReduceRequest or an Operand this tensor, elements included."""
    if isinstance(tensor, RemoteTensor):
        return tensor.request_fields()
    return {"tensor": Payload(tensor).whole()}


def _message_bytes(tensor: Array | RemoteTensor | None) -> int:
    return Payload(tensor).nbytes if isinstance(tensor, np.ndarray) else 0


def _request(
    job: Reduction, source: Mapping[str, Any], mask: Array | None, **fields: Any
) -> Message:
    whole_mask = None if mask is None else Payload(mask).whole()
    return pb.ReduceRequest(spec=job.spec, mask=whole_mask, **source, **fields)


class Calls:
    """The calls that carry tensors. Thread-safe."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._max_message_bytes = 0

    def _room(self, timeout: float | None) -> int:
        """How much tensor data fits in a message, beside everything else in it."""
        if not self._max_message_bytes:
            reply = self._transport.call("Describe", pb.DescribeRequest(), timeout=timeout)
            self._max_message_bytes = reply.limits.max_message_bytes
        return self._max_message_bytes * 3 // 4

    def _piece_bytes(self, timeout: float | None) -> int:
        return min(PIECE_BYTES, self._room(timeout))

    def _check_whole_mask(self, job: Reduction) -> None:
        """Refuses a mask that cannot be streamed and does not fit a message either."""
        most = max(self._room(job.timeout), self._max_message_bytes - _USUAL_HEADER_BYTES)
        if (size := _message_bytes(job.mask)) > most:
            error = ResourceExhaustedError(
                f"mask: its {size} bytes must fit in one message of at most "
                f"{self._max_message_bytes}; only the mask of a local tensor's reduction can be "
                "streamed"
            )
            error.code, error.field = "RESOURCE_EXHAUSTED", "mask"
            raise error

    def reduce(self, job: Reduction) -> Result:
        request_bytes = _message_bytes(job.tensor) + _message_bytes(job.mask)
        if max(request_bytes, job.max_result_bytes()) > self._piece_bytes(job.timeout):
            return self._stream(job, receive_result)
        request = _request(job, _source(job.tensor), job.mask)
        pinned = _is_stored(job.tensor)
        return decode_result(
            self._transport.call("Reduce", request, pinned=pinned, timeout=job.timeout)
        )

    def partial(self, job: Reduction, placement: Message) -> bytes:
        return self._stream(job, receive_state, partial=placement)

    def _stream(
        self, job: Reduction, receive: Callable[[Iterator[Message]], T], **fields: Any
    ) -> T:
        piece_bytes = self._piece_bytes(job.timeout)
        payload = None
        if isinstance(job.tensor, RemoteTensor):
            self._check_whole_mask(job)
            header = {"request": _request(job, _source(job.tensor), job.mask, **fields)}
        else:
            streams_mask = _message_bytes(job.mask) > piece_bytes
            payload = Payload(job.tensor, job.mask if streams_mask else None)
            source = {"tensor": payload.header()}
            header = {
                "request": _request(job, source, None if streams_mask else job.mask, **fields),
                "buffer_bytes": payload.nbytes,
                "mask_is_streamed": streams_mask,
            }
        upload = _upload(pb.ReduceStreamRequest, header, payload, piece_bytes)
        return self._transport.stream(
            "ReduceStream", upload, receive, pinned=_is_stored(job.tensor), timeout=job.timeout
        )

    def merge(
        self, states: Sequence[memoryview], partial: bool, timeout: float | None
    ) -> Result | bytes:
        piece_bytes = self._piece_bytes(timeout)

        def messages() -> Iterator[bytes]:
            for number, state in enumerate(states):
                start = pb.MergeRequest(partial=partial and number == 0, state_bytes=len(state))
                prefix = start.SerializeToString()
                for at in range(0, len(state) or 1, piece_bytes):
                    yield prefix + frame(pb.MergeRequest, data=state[at : at + piece_bytes])
                    prefix = b""

        largest = min(piece_bytes, max(map(len, states), default=0))
        upload = Upload(messages, largest + _FRAMING_BYTES)
        if partial:
            return self._transport.stream("Merge", upload, receive_state, timeout=timeout)
        return self._transport.stream("Merge", upload, receive_result, timeout=timeout)

    def put(self, array: Array, mask: Array | None, timeout: float | None) -> RemoteTensor:
        payload = Payload(array)
        header = {"tensor": payload.header(), "buffer_bytes": payload.nbytes}
        piece_bytes = self._piece_bytes(timeout)
        upload = _upload(pb.PutRequest, header, payload, piece_bytes)
        (reply,) = self._transport.stream("Put", upload, list, pinned=True, timeout=timeout)
        marks = np.broadcast_to(False if mask is None else mask.copy(), array.shape)
        dtype = np.dtype(array.dtype.type)
        return RemoteTensor(
            dtype, self._transport, {"handle": reply.handle}, marks, mask is not None
        )

    def derivative(self, method: str, job: Reduction, name: str, seed: Any, ties: int) -> Message:
        """Calls Jvp or Vjp with `seed` in the field `name`. What does not fit is stored first."""
        self._check_whole_mask(job)
        room = self._room(job.timeout) - _message_bytes(job.mask)
        with contextlib.ExitStack() as stored:
            tensors: list[Array | RemoteTensor] = []
            for tensor in (job.tensor, _as_seed(seed)):
                if isinstance(tensor, np.ndarray) and _message_bytes(tensor) > room:
                    temporary = self.put(tensor, None, job.timeout)
                    stored.callback(_discard, temporary)
                    tensors.append(temporary)
                else:
                    tensors.append(tensor)
                    room -= _message_bytes(tensor)
            request = getattr(pb, f"{method}Request")(
                request=_request(job, _source(tensors[0]), job.mask),
                ties=ties,
                **{name: _source(tensors[1])},
            )
            pinned = any(map(_is_stored, tensors))
            return self._transport.call(method, request, pinned=pinned, timeout=job.timeout)


def _discard(temporary: RemoteTensor) -> None:
    """What cannot be deleted expires, which is no reason to lose the call's outcome."""
    with contextlib.suppress(Exception):
        temporary.delete()


def _as_seed(seed: Any) -> Array | RemoteTensor:
    """A tangent or cotangent. Masked elements count as 0, and integers such as 1 as floats."""
    tensor = as_tensor(seed.filled(0) if isinstance(seed, np.ma.MaskedArray) else seed)
    if isinstance(tensor, RemoteTensor):
        if tensor.mask is not None:
            raise TypeError("a stored tangent or cotangent cannot be masked; store filled(0)")
        return tensor
    return tensor.astype(np.float64) if tensor.dtype.kind in "biu" else tensor


def _upload(
    message_class: Any, header: Mapping[str, Any], payload: Payload | None, piece_bytes: int
) -> Upload:
    first = message_class(header=header).SerializeToString()

    def messages() -> Iterator[bytes]:
        yield first
        if payload is not None:
            yield from payload.pieces(message_class, piece_bytes)

    largest = 0 if payload is None else min(piece_bytes, payload.nbytes)
    return Upload(messages, max(len(first), largest + _FRAMING_BYTES))
