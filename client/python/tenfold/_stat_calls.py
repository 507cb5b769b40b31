"""The calls that describe tensors and read none of their elements: Stat and List."""

from __future__ import annotations

import json
import warnings
from typing import Any, NoReturn

from tenfold._calls import Call, Query
from tenfold._dtypes import decode_type
from tenfold._errors import make_error
from tenfold._proto import Message, field, pb, serialize
from tenfold._results import Fetch
from tenfold._sources import Derived, Pack, Place
from tenfold._tensor import LazyTensor, RemoteTensor
from tenfold._transport import Transport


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


class Inquiry(Call):
    """A Stat of a tensor or a node, with more of the request's fields."""

    method, has_tensors = "Stat", True

    def __init__(self, tensor: LazyTensor | Derived, timeout: float | None, **asked: Any) -> None:
        self._tensor, self.timeout, self._asked = tensor, timeout, serialize("StatRequest", **asked)

    def encode(self, pack: Pack) -> bytes:
        return field("StatRequest", "operand", self._tensor.encode(pack, "Operand")) + self._asked

    def decode(self, reply: Message, fetch: Fetch) -> Message:
        return reply


class Snapshot(Inquiry):
    """A digest of the versions of all that is behind a tensor. It fails unless `earlier` holds."""

    has_tensors = False

    def __init__(self, tensor: LazyTensor, earlier: str, timeout: float | None) -> None:
        super().__init__(tensor, timeout, snapshot=earlier)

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
    def __init__(
        self, transport: Transport, file: Message, timeout: float | None, warns: bool = True
    ) -> None:
        super().__init__("List", pb.ListRequest(file=file), self._tensors, timeout)
        self._transport, self._warns = transport, warns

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
        if tensors.refused and self._warns:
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
