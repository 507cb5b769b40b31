"""Fits calls to a server's limits: in one message, as a stream, or through its store."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from tenfold._calls import Call, Delete, Merge, Put, Read, Reducing, decode_item, encode_item
from tenfold._compute import Compute
from tenfold._connection import Connection, Settings, Upload
from tenfold._dtypes import Array, is_big_endian
from tenfold._embedded import Embedded
from tenfold._errors import Error, InvalidArgumentError
from tenfold._inspection import Inspect
from tenfold._payload import Payload, raw_bytes, tensor_header
from tenfold._proto import Message, field, serialize
from tenfold._reduce_calls import Reduce
from tenfold._reductions import Reductions
from tenfold._results import fetch_borrowed, fetch_inline, receive
from tenfold._save import Save
from tenfold._sources import Local, Place, as_expression
from tenfold._tensor import RemoteTensor, lazy
from tenfold._transport import Transport

#: The most tensor data in one piece. It stays in cache across the copies that gRPC makes.
_PIECE_BYTES = 1 << 20
# The most that one value of a result takes: a complex128 and an index.
_MAX_VALUE_BYTES = 24
# The most that tags and lengths add to a piece.
_FRAMING_BYTES = 32
# How a server ends its refusal of a result that is over its limit.
_USE_COMPUTE = "compute and save are not bound by it"
_METHODS_WITHOUT_TENSORS = ("Describe", "Delete", "Stat", "List", "Browse", "InferShapes")


class _Inline:
    """A Pack that copies arrays into the request while there is room."""

    def __init__(self, room: int) -> None:
        self.room = room
        #: Whether the request has a handle, which only one replica knows.
        self.pinned = False

    def array(self, array: Array) -> bytes:
        if array.flags.c_contiguous:
            header, buffer = tensor_header(array.dtype, array.shape), array
        else:
            payload = Payload(array)
            header, buffer = payload.header(), payload.buffer
        if buffer.nbytes > self.room:
            return self.overflow(array)
        self.room -= buffer.nbytes
        data = raw_bytes(buffer) if is_big_endian(buffer.dtype) else buffer.tobytes()
        return field("Operand", "tensor", header + field("Tensor", "data", data))

    def overflow(self, array: Array) -> bytes:
        raise _NoRoomError

    def place(self, place: Place) -> bytes:
        if isinstance(place.transport, Embedded):
            raise TypeError(
                "this tensor was opened or stored in this process; open it with the Client of the "
                "server, or send what read() gives"
            )
        self.pinned |= place.handle is not None
        return place.name


class _NoRoomError(Exception):
    """The call's arrays do not fit beside others."""


class _Storing(_Inline):
    """It stores the arrays that do not fit, until `discard`."""

    def __init__(self, room: int, transport: Transport, timeout: float | None) -> None:
        super().__init__(room)
        self._transport, self._timeout = transport, timeout
        self._stored: dict[int, RemoteTensor] = {}

    def overflow(self, array: Array) -> bytes:
        if id(array) not in self._stored:
            put = Put(self._transport, lazy(array), self._timeout)
            self._stored[id(array)] = self._transport.run(put)
        return self.place(self._stored[id(array)].source)

    def discard(self) -> None:
        for temporary in self._stored.values():
            # What cannot be deleted expires, which is no reason to lose the call's outcome.
            with contextlib.suppress(Exception):
                temporary.delete()


class _Attaching(_Inline):
    """For a stream in which the arrays that do not fit go ahead of the header.

    Nothing is stored, so it does not matter which replica a proxy gives the call to.
    """

    def __init__(self, room: int) -> None:
        super().__init__(room)
        # Each is held, so that no other array gets its id.
        self.attached: dict[int, tuple[str, Array]] = {}

    def overflow(self, array: Array) -> bytes:
        handle, _ = self.attached.setdefault(id(array), (f"#{len(self.attached)}", array))
        return serialize("Operand", handle=handle)

    def ahead_of(self, upload: Upload, piece_bytes: int) -> Upload:
        uploads = [_attachment_upload(*one, piece_bytes) for one in self.attached.values()]
        uploads.append(upload)
        return Upload(
            lambda: (message for one in uploads for message in one.messages()),
            max(one.message_bytes for one in uploads),
        )


class Grpc(Transport):
    def __init__(self, settings: Settings, timeout: float | None) -> None:
        super().__init__(timeout)
        self._connection = Connection(settings, self.seconds_allowed)
        self._limits: Message = None

    def close(self) -> None:
        super().close()
        self._connection.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Grpc, (self._connection.settings.without_token(), self._timeout)

    def _room(self, timeout: float | None) -> int:
        """How much tensor data fits in a message, beside everything else in it."""
        if self._limits is None:
            self._limits = self._connection.call("Describe", b"", False, timeout).limits
        return int(self._limits.max_message_bytes) * 3 // 4

    def run(self, call: Call) -> Any:
        if isinstance(call, Reduce):
            return self._reduce_at_any_size(call)
        if isinstance(call, (Compute, Save, Inspect)):
            return self._compute(call)
        if type(call) is Read and self._is_over_result_limit(call):
            return self._compute(Compute([call.tensor], timeout=call.timeout))[0]
        has_tensors = call.has_tensors or call.method not in _METHODS_WITHOUT_TENSORS
        pack = _Storing(self._room(call.timeout) if has_tensors else 0, self, call.timeout)
        pack.pinned = isinstance(call, (Put, Delete))
        piece_bytes = min(_PIECE_BYTES, pack.room)
        try:
            if isinstance(call, Put):
                upload = _put_upload(call, pack, piece_bytes)
                (reply,) = self._connection.stream("Put", upload, list, True, call.timeout)
                return call.decode(reply, fetch_inline)
            if isinstance(call, Merge):
                return self._receive("Merge", call, _merge_upload(call, piece_bytes), pack)
            if isinstance(call, Read):
                return self._receive("Read", call, _upload(call.encode(pack)), pack)
            request = call.encode(pack)
            reply = self._connection.call(call.method, request, pack.pinned, call.timeout)
            return call.decode(reply, fetch_inline)
        finally:
            pack.discard()

    def _is_over_result_limit(self, read: Read) -> bool:
        self._room(read.timeout)
        tensor = read.tensor
        size = tensor.size * (tensor.dtype.itemsize + tensor.may_miss)
        return tensor.dtype.kind not in "OSTU" and size > self._limits.max_result_bytes

    def _reduce_at_any_size(self, job: Reduce) -> Any:
        """A result that the server will not hold is asked for again, as a stream of blocks."""
        try:
            return self._reduce(job)
        except InvalidArgumentError as error:
            # A local input would have to be held there instead.
            if _USE_COMPUTE not in str(error) or not job.gives_one_op or not job.values.transport:
                raise
        nodes = Reductions().nodes_of(job)
        return self._compute(Compute([nodes], timeout=job.timeout, progress=job.progress))[0]

    def _reduce(self, job: Reduce) -> Any:
        room = self._room(job.timeout)
        piece_bytes = min(_PIECE_BYTES, room)
        if not _is_large(job, piece_bytes):
            with contextlib.suppress(_NoRoomError):
                inline = _Inline(room)
                request = job.encode(inline)
                reply = self._connection.call("Reduce", request, inline.pinned, job.timeout)
                return job.decode(reply, fetch_inline)
        pack = _Attaching(room)
        stream = _reduce_upload(job, pack, piece_bytes)
        return self._receive("ReduceStream", job, pack.ahead_of(stream, piece_bytes), pack)

    def _compute(self, call: Compute | Save | Inspect) -> Any:
        def read(replies: Iterator[Message]) -> Any:
            return call.receive((reply, fetch_borrowed) for reply in _past_progress(call, replies))

        room = self._room(call.timeout)
        pack = _Attaching(room)
        upload = pack.ahead_of(_upload(call.encode(pack)), min(_PIECE_BYTES, room))
        return self._connection.stream(call.method, upload, read, pack.pinned, call.timeout)

    def _receive(self, method: str, call: Reducing, upload: Upload, pack: _Inline) -> Any:
        def read(replies: Iterator[Message]) -> Any:
            return receive(_past_progress(call, replies) if call.progress else replies, call.finish)

        return self._connection.stream(method, upload, read, pack.pinned, call.timeout)

    def run_together(self, calls: Sequence[Call], timeout: float | None) -> list[Any]:
        room = self._room(timeout)
        piece_bytes, most_metadata = min(_PIECE_BYTES, room), self._limits.max_metadata_bytes
        outcomes: list[Any] = [None] * len(calls)
        items: dict[int, bytes] = {}
        alone: list[int] = []
        pack, size, metadata = _Inline(0), 0, 0

        def send() -> None:
            nonlocal size, metadata
            try:
                replies = self._batch(b"".join(items.values()), pack.pinned, timeout)
            except Error as error:
                apart = self.run_apart([calls[number] for number in items], timeout, error)
                for number, outcome in zip(items, apart, strict=True):
                    outcomes[number] = outcome
            else:
                for number, item in zip(items, replies, strict=True):
                    outcomes[number] = outcome = decode_item(calls[number], item, fetch_inline)
                    if isinstance(outcome, Error) and outcome.retry_after is not None:
                        alone.append(number)
            items.clear()
            size = metadata = 0

        for number, call in enumerate(calls):
            # A large array is best streamed alone, but large weights or labels must not cost a file
            # its shared read.
            is_remote = isinstance(call, Reduce) and call.values.local is None
            pack.room = allowed = room if is_remote else piece_bytes
            try:
                item = encode_item(call, pack)
            except _NoRoomError:
                alone.append(number)
                continue
            except Exception as error:
                outcomes[number] = error
                continue
            other_bytes = len(item) - (allowed - pack.room)
            is_full = size + len(item) > room or metadata + other_bytes > most_metadata
            if items and is_full:
                send()
            items[number] = item
            size, metadata = size + len(item), metadata + other_bytes
        if items:
            send()
        for number in alone:
            outcomes[number] = self.outcome_of(calls[number])
        return outcomes

    def _batch(self, request: bytes, pinned: bool, timeout: float | None) -> list[Message]:
        def items(replies: Iterator[Message]) -> list[Message]:
            return [item for reply in replies for item in reply.items[:]]

        return self._connection.stream("Batch", _upload(request), items, pinned, timeout)


def _past_progress(call: Call, replies: Iterator[Message]) -> Iterator[Message]:
    for reply in replies:
        if call.progress and reply.HasField("progress"):
            call.progress(reply.progress.done, reply.progress.elements)
        else:
            yield reply


def _upload(
    first: bytes, message: str = "", payload: Payload | None = None, piece_bytes: int = 0
) -> Upload:
    """A first message, and then the payload's pieces in messages of the type `message`."""

    def messages() -> Iterator[bytes]:
        yield first
        if payload is not None:
            yield from payload.pieces(message, piece_bytes)

    largest = 0 if payload is None else min(piece_bytes, 2 * payload.buffer.nbytes)
    return Upload(messages, max(len(first), largest + _FRAMING_BYTES))


def _attachment_upload(handle: str, array: Array, piece_bytes: int) -> Upload:
    payload = Payload(array)
    named = {"handle": handle, "buffer_bytes": payload.buffer.nbytes}
    tensor = field("ReduceStreamRequest.Attachment", "tensor", payload.header())
    first = serialize("ReduceStreamRequest", attachment=named)
    first += field("ReduceStreamRequest", "attachment", tensor)
    return _upload(first, "ReduceStreamRequest", payload, piece_bytes)


def _is_large(job: Reduce, piece_bytes: int) -> bool:
    """Whether its input or its result is best sent in pieces, or it reports progress."""
    if job.max_result_values() * _MAX_VALUE_BYTES > piece_bytes:
        return True
    local = job.values.local
    return Payload(local.data).buffer.nbytes > piece_bytes if local else bool(job.progress)


def _reduce_upload(job: Reduce, pack: _Inline, piece_bytes: int) -> Upload:
    """The job as a stream."""
    local = job.values.local
    if local is None:
        # A header's own tensor can have no elements, as a reshaped array's would.
        if type(job.values.source) is Local:
            request = as_expression(job.values.encode(pack)) + job.encode_rest(pack)
        else:
            request = job.encode(pack)
        request = field("ReduceStreamRequest.Header", "request", request)
        asked = serialize("ReduceStreamRequest", header={"report_progress": bool(job.progress)})
        return _upload(asked + field("ReduceStreamRequest", "header", request))
    payload = Payload(local.data)
    mask = job.operands["mask_operand"].local if "mask_operand" in job.operands else None
    streamed = None
    if mask and mask.mask is None and Payload(mask.data).buffer.nbytes > piece_bytes:
        payload, streamed = Payload(local.data, mask.data), "mask_operand"
    request = field("ReduceRequest", "tensor", payload.header()) + job.encode_rest(pack, streamed)
    sizes = {"buffer_bytes": payload.buffer.nbytes, "mask_is_streamed": streamed is not None}
    header = field("ReduceStreamRequest.Header", "request", request)
    first = serialize("ReduceStreamRequest", header=sizes)
    first += field("ReduceStreamRequest", "header", header)
    return _upload(first, "ReduceStreamRequest", payload, piece_bytes)


def _put_upload(put: Put, pack: _Inline, piece_bytes: int) -> Upload:
    local = put.tensor.local
    if local is None:
        return _upload(put.encode(pack))
    payload = Payload(local.data)
    header = field("PutRequest.Header", "tensor", payload.header())
    if local.mask is not None:
        header += field("PutRequest.Header", "mask", pack.array(local.mask))
    first = serialize("PutRequest", header={"buffer_bytes": payload.buffer.nbytes})
    return _upload(
        first + field("PutRequest", "header", header), "PutRequest", payload, piece_bytes
    )


def _merge_upload(merge: Merge, piece_bytes: int) -> Upload:
    def messages() -> Iterator[bytes]:
        for number, state in enumerate(merge.states):
            prefix = merge.start(number)
            for at in range(0, len(state) or 1, piece_bytes):
                yield prefix + field("MergeRequest", "data", state[at : at + piece_bytes])
                prefix = b""

    largest = min(piece_bytes, max(map(len, merge.states), default=0))
    return Upload(messages, largest + _FRAMING_BYTES)
