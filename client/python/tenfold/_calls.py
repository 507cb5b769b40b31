"""Each kind of call: its request, and what it makes of the reply. None knows how it travels."""

from __future__ import annotations

import copy
import json
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from tenfold._dtypes import decode_type
from tenfold._errors import from_status, make_error
from tenfold._groups import Grouping, counts_of, grouping
from tenfold._pairing import Frame, common_shape, pair, widened_for
from tenfold._proto import TIES, Message, field, pb, serialize
from tenfold._results import Fetch, Outline, slot
from tenfold._sources import Local, Pack, Place
from tenfold._spec import Axes, Ops, make_spec, one_or_many, reduced_axes
from tenfold._tensor import LazyTensor, RemoteTensor, lazy
from tenfold._transport import Transport

_MISSING_DATA_ON = serialize("ReduceRequest", spec={"missing": {}})
_SPARSE_LABELS = serialize("ReduceRequest", sparse_labels=True)
# The options that are tensors, and their fields in a ReduceRequest.
_OPERAND_FIELDS = {"other": "second", "mask": "mask_operand", "weights": "weights", "by": "labels"}
# Those that may be text in place of a tensor, and their fields in a spec.
_RULE_FIELDS = {"by": "group_by", "weights": "weight_by"}
_NOT_IN_SPEC = frozenset([*_OPERAND_FIELDS, "timeout", "progress"])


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


class Reduce(Reducing):
    """What a caller asked to have reduced, and how. It takes `options` for its own."""

    method, item = "Reduce", "reduce"
    #: The serialized `partial` of the request, if a state is wanted.
    placement = b""
    #: The axes that its operands share, if it has any beside the input.
    frame: Frame | None = None
    grouping: Grouping | None = None
    #: Whether its weights have axes that the input was broadcast along.
    is_widened = False

    def __init__(
        self, x: Any, ops: Ops, axis: Axes, options: Any, gives_scalars: bool = False
    ) -> None:
        #: The input. A local one has its mask among the operands instead.
        self.values = values = lazy(x)
        #: The other tensors, by their fields.
        self.operands: dict[str, LazyTensor] = {}
        self._op = ops if isinstance(ops, str) else None
        self._gives_scalars = gives_scalars
        self._more = b""
        if not isinstance(options.get("by"), str | None):
            self.grouping = grouping(lazy(options["by"]), options.get("groups"))
            options.update(by=self.grouping.by, groups=self.grouping.groups)
        elif "groups" in options and np.iterable(options["groups"]):
            raise TypeError("groups needs `by`, the labels of the elements")
        local = values.local
        if (local and local.mask is not None) or not _NOT_IN_SPEC.isdisjoint(options):
            self.timeout = options.pop("timeout", None)
            self.progress = options.pop("progress", None)
            given = {name: options.pop(name, None) for name in _OPERAND_FIELDS}
            for name, rule in _RULE_FIELDS.items():
                if isinstance(given[name], str):
                    options[rule] = given.pop(name)
            axis = None if axis is None else one_or_many(axis)
            self._take_operands(given, axis or [])
        self.spec = make_spec(ops, axis, self.values.dims, options)

    def _take_operands(self, given: dict[str, Any], reduced: list[Any]) -> None:
        operands = {name: lazy(tensor) for name, tensor in given.items() if tensor is not None}
        values = widened_for(self.values, operands, reduced)
        if "other" in operands:
            (values, operands["other"]), frame = pair([values, operands["other"]], "other")
            shape = np.broadcast_shapes(values.shape, operands["other"].shape)
            if shape != values.shape:
                values = values.broadcast_to(shape)
            values = copy.copy(values)
            values.dims = frame.names(values.ndim)
        else:
            frame = Frame.of(values)
        operands = {name: frame.fit(tensor, name) for name, tensor in operands.items()}
        if "weights" in operands:
            shape = common_shape(values.shape, operands["weights"])
            self.is_widened = shape != values.shape
            if self.is_widened:
                values = copy.copy(values.broadcast_to(shape))
                values.dims = frame.names(values.ndim)
        operands = {name: frame.checked(tensor) for name, tensor in operands.items()}
        values, self.frame = frame.checked(values), frame
        if "mask" in operands:
            _check_mask(operands["mask"], values.shape)
        if (local := values.local) and local.mask is not None:
            values = values.with_source(Local(local.data))
            if local.mask.ndim or local.mask:
                operands["mask"] = _either(lazy(local.mask), operands.get("mask"))
            self._more = _MISSING_DATA_ON
        self.values = values
        self.operands = {_OPERAND_FIELDS[name]: tensor for name, tensor in operands.items()}

    def encode(self, pack: Pack) -> bytes:
        return self.values.encode(pack, "ReduceRequest") + self.encode_rest(pack)

    @property
    def gives_one_op(self) -> bool:
        """Whether its value is one op's result, rather than a Result, a Grouped or a state."""
        is_sparse = self.grouping is not None and self.grouping.is_sparse
        return self._op is not None and not self.placement and not is_sparse

    @property
    def has_missing_on(self) -> bool:
        """Whether the input, being a masked array, turns missing data on."""
        return bool(self._more)

    def place(self, placement: bytes) -> None:
        """Asks for a state, with this serialized `partial`."""
        if self.grouping is not None and self.grouping.is_sparse:
            raise ValueError("each part would find its own labels; list the labels in `groups`")
        self.placement = placement

    def encode_rest(self, pack: Pack, without: str | None = None) -> bytes:
        """The request but for its input, and the operand in the field `without`."""
        request = self.spec.field + self._more + self.placement
        if self.grouping is not None and self.grouping.groups is None and self.grouping.is_sparse:
            request += _SPARSE_LABELS
        for name, tensor in self.operands.items():
            if name != without:
                request += field("ReduceRequest", name, tensor.encode(pack))
        return request

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        if self.placement:
            return outline.state(fetch)
        result = outline.result(fetch)
        if self.grouping is not None and self.grouping.is_sparse:
            result.labels = self.grouping.named(result.labels)
        return result if self._op is None else result.only(self._op, self._gives_scalars)

    def max_result_values(self) -> float:
        """A bound on the number of values in the result, with its counts."""
        spec = self.spec.message
        has_labels = "labels" in self.operands or spec.group_by
        if self.placement or (has_labels and not spec.HasField("groups")):
            return math.inf
        reduced = reduced_axes(spec, self.values.ndim)
        groups = math.prod(n for axis, n in enumerate(self.values.shape) if axis not in reduced)
        more = len(spec.quantiles.q) + spec.bins.count + len(spec.bins.edges) + spec.top.k
        return float(groups * max(spec.groups, 1) * (len(spec.ops) + 1 + more))


def _check_mask(mask: LazyTensor, shape: tuple[int, ...]) -> None:
    if mask.dtype != np.bool_:
        raise TypeError(f"mask has dtype {mask.dtype}; it must be bool, with True for missing")
    extents = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(own not in (1, wanted) for own, wanted in extents):
        raise ValueError(f"mask of shape {mask.shape} does not broadcast to {shape}")


def _either(own: LazyTensor, given: LazyTensor | None) -> LazyTensor:
    return own if given is None else own | given


class Derivative(Call):
    """Jvp or Vjp."""

    def __init__(self, method: str, job: Reduce, seed: Any, ties: str) -> None:
        self.method, self.item, self.timeout, self._job = method, method.lower(), job.timeout, job
        if job.is_widened:
            raise ValueError(
                "weights have axes that the input lacks, and a derivative is for the input's own "
                "elements; broadcast the input first"
            )
        self._ties = serialize(f"{method}Request", ties=TIES.number(ties))
        self.progress = job.progress
        self._role = "tangent" if method == "Jvp" else "cotangent"
        tensor, rank = _as_seed(seed), job.values.ndim
        frame = job.frame or Frame.of(job.values)
        if method == "Vjp" and (frame.labels or frame.names(rank)):
            reduced = [axis - rank for axis in reduced_axes(job.spec.message, rank)]
            frame = frame.reduced(reduced, keepdims=tensor.ndim == rank)
            if "labels" in job.operands or job.spec.message.group_by:
                frame = Frame(None)
        self._seed = frame.checked(frame.fit(tensor, self._role))
        if method == "Jvp":
            job.values = frame.checked(job.values)

    def encode(self, pack: Pack) -> bytes:
        message = f"{self.method}Request"
        request = field(message, "request", self._job.encode(pack))
        return request + field(message, self._role, self._seed.encode(pack)) + self._ties

    def decode(self, reply: Message, fetch: Fetch) -> Any:
        if self.method == "Jvp":
            return self._job.decode(reply.tangent, fetch)
        return fetch(*slot(reply.cotangent))


def _as_seed(seed: Any) -> LazyTensor:
    """A tangent or cotangent. Masked elements count as 0, and integers such as 1 as floats."""
    tensor = lazy(seed)
    if (local := tensor.local) and local.mask is not None:
        filled = np.where(local.mask, np.zeros((), tensor.dtype), local.data)
        tensor = tensor.with_source(Local(filled))
    return tensor.astype(np.float64) if tensor.dtype.kind in "biu" else tensor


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


class Stat(Call):
    """Describes a `handle` or a `file`."""

    method, item = "Stat", "stat"

    def __init__(self, transport: Transport, timeout: float | None, **source: Any) -> None:
        self._transport, self.timeout, self._operand = transport, timeout, pb.Operand(**source)

    def encode(self, pack: Pack) -> bytes:
        if self._operand.HasField("handle"):
            pack.place(Place(self._transport, b"", self._operand.handle))
        return serialize("StatRequest", operand=self._operand)

    def decode(self, reply: Message, fetch: Fetch) -> RemoteTensor:
        return _described(self._transport, self._operand, reply)


class Snapshot(Call):
    """A digest of the versions of all that is behind a tensor. It fails unless `earlier` holds."""

    method = "Stat"

    def __init__(self, tensor: LazyTensor, earlier: str, timeout: float | None) -> None:
        self._tensor, self._earlier, self.timeout = tensor, earlier, timeout

    def encode(self, pack: Pack) -> bytes:
        operand = field("StatRequest", "operand", self._tensor.encode(pack))
        return operand + serialize("StatRequest", snapshot=self._earlier)

    def decode(self, reply: Message, fetch: Fetch) -> str:
        return str(reply.snapshot)


class Tensors(dict[str, RemoteTensor]):
    """The arrays of a file, a store or a checkpoint, by name."""

    #: The attributes of the file, or of its root group.
    attrs: dict[str, Any]
    #: Why each of the others cannot be read, by name.
    refused: dict[str, str]
    #: The class of each object in a PyTorch file that was passed over, by name.
    skipped: dict[str, str]
    #: The files that hold them, with patterns expanded.
    paths: list[str]

    def __missing__(self, name: str) -> NoReturn:
        if name in self.refused:
            raise make_error("INVALID_ARGUMENT", self.refused[name], "file.name")
        raise KeyError(name)


class List(Query):
    def __init__(self, transport: Transport, file: Message, timeout: float | None) -> None:
        super().__init__("List", pb.ListRequest(file=file), self._tensors, timeout)
        self._transport = transport

    def _tensors(self, reply: Message) -> Tensors:
        tensors = Tensors()
        tensors.attrs, tensors.refused = _attributes(reply.attrs_json), {}
        tensors.paths = list(reply.paths)
        tensors.skipped = {skipped.name: skipped.type for skipped in reply.skipped}
        for entry in reply.entries:
            if entry.HasField("stat"):
                named = pb.Operand(file=self._request.file)
                named.file.name = entry.name
                tensors[entry.name] = _described(self._transport, named, entry.stat)
            else:
                tensors.refused[entry.name] = entry.refusal
        if tensors.refused:
            name, cause = next(iter(tensors.refused.items()))
            warnings.warn(
                f"{len(tensors.refused)} of the arrays cannot be read (see `refused`); "
                f"the first is {name!r}: {cause}",
                stacklevel=5,
            )
        return tensors


def _attributes(text: str) -> dict[str, Any]:
    """Reads an `attrs_json`, which spells out NaN and the infinities."""

    def revive(members: dict[str, Any]) -> Any:
        word = members.get("$numberDouble") if len(members) == 1 else None
        return float(word) if word in ("NaN", "Infinity", "-Infinity") else members

    attrs: dict[str, Any] = json.loads(text, object_hook=revive) if text else {}
    return attrs


def _described(transport: Transport, named: Message, stat: Message) -> RemoteTensor:
    if named.HasField("handle"):
        place = Place(transport, serialize("Operand", handle=named.handle), named.handle)
    else:
        # With the version, a later call fails if the file is no longer the one described here.
        operand = pb.Operand(file=named.file)
        operand.file.version = stat.version
        place = Place(transport, operand.SerializeToString())
    return RemoteTensor(
        place,
        tuple(stat.shape),
        decode_type(stat),
        stat.may_miss,
        tuple(name or None for name in stat.dims) or None,
        _attributes(stat.attrs_json),
        tuple(stat.chunks) or None,
        stat.stored_dtype,
    )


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
