"""The service's messages, built at import from the descriptor set beside this file.

Code from protoc insists on a matching protobuf release and claims names in the process-wide pool.
A descriptor set in a private pool does neither, so the package installs beside any framework.
"""

from __future__ import annotations

import functools
import pkgutil
from types import SimpleNamespace
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, message_factory

Message: TypeAlias = Any

_files = descriptor_pb2.FileDescriptorSet.FromString(
    pkgutil.get_data("tenfold", "descriptors.binpb") or b""
).file
_classes = message_factory.GetMessages(_files)

#: Message classes by their short names: `pb.ReduceRequest`. Give nested messages as dicts:
#: protobuf 4.21 makes no attributes for their classes.
pb = SimpleNamespace(**{name.rpartition(".")[2]: cls for name, cls in _classes.items()})
_pool = pb.Tensor.DESCRIPTOR.file.pool
SERVICE = _pool.FindServiceByName("tenfold.v1.TenfoldService")


class Enum:
    """An enum's values by the names that users write: OP_LOG_SUM is "log_sum"."""

    def __init__(self, name: str) -> None:
        self._kind = name.rpartition(".")[2].lower()
        self.numbers: dict[str, int] = {
            value.name.partition("_")[2].lower(): value.number
            for value in _pool.FindEnumTypeByName(f"tenfold.v1.{name}").values
            if value.number
        }
        self.names = {number: name for name, number in self.numbers.items()}

    def number(self, name: str) -> int:
        if name not in self.numbers:
            raise ValueError(f"unknown {self._kind} {name!r}; use one of {', '.join(self.numbers)}")
        return self.numbers[name]


DTYPES = Enum("Dtype")
OPS = Enum("Op")
TIES = Enum("Ties")
OVERLAPS = Enum("FileTensor.Overlap")
PAD_MODES = Enum("Pad.Mode")
BOUNDARIES = Enum("Coarsening.Boundary")
METHODS = Enum("Quantiles.Method")


def field(message: str, name: str, content: bytes | memoryview) -> bytes:
    """One serialized field of `message`, whose content is bytes or a serialized message.

    Fields end to end are a message. So requests are put together from parts that were serialized
    once, and a payload is copied once where protobuf would copy it three times.
    """
    return field_head(message, name, len(content)) + content


@functools.lru_cache(maxsize=1024)
def field_head(message: str, name: str, length: int) -> bytes:
    """What goes before a field's `length` bytes."""
    number = _pool.FindFieldByName(f"tenfold.v1.{message}.{name}").number
    return _varint(number << 3 | 2) + _varint(length)


@functools.lru_cache(maxsize=4096)
def number_field(message: str, name: str, value: int) -> bytes:
    """One serialized field that holds a number from 0 up, or one more entry of a list of them."""
    return _varint(_pool.FindFieldByName(f"tenfold.v1.{message}.{name}").number << 3) + _varint(
        value
    )


def serialize(message: str, **fields: Any) -> bytes:
    serialized: bytes = getattr(pb, message)(**fields).SerializeToString()
    return serialized


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
