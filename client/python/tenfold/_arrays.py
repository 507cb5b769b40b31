"""Turns what callers pass into arrays, and arrays into the bytes of a request, piece by piece."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenfold._dlpack import from_dlpack
from tenfold._proto import DTYPES, Message, frame, pb

Array: TypeAlias = NDArray[Any]


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    named_bfloat16 = isinstance(dtype, str) and dtype == "bfloat16"
    return np.dtype(ml_dtypes.bfloat16 if named_bfloat16 else dtype)


def encode_dtype(dtype: DTypeLike) -> int:
    name = as_dtype(dtype).name
    if name not in DTYPES.numbers:
        raise TypeError(f"dtype {name} is not supported; use one of {', '.join(DTYPES.numbers)}")
    return DTYPES.numbers[name]


def decode_dtype(number: int) -> np.dtype[Any]:
    return as_dtype(DTYPES.names[number])


def is_big_endian(dtype: np.dtype[Any]) -> bool:
    return dtype.str.startswith(">")


def as_array(value: Any) -> Array:
    """Views `value` as an array, without its mask if it has one."""
    if hasattr(value, "__dlpack__") and not isinstance(value, (np.ndarray, np.generic)):
        return from_dlpack(value)
    if isinstance(value, (list, tuple)) and _holds_masked_array(value):
        raise TypeError("a list would lose its items' masks; join them with np.ma.stack")
    array = np.asarray(value)
    if isinstance(value, (list, tuple, range)) and _may_be_rounded(array):
        return _with_exact_integers(value, array)
    return array


def _may_be_rounded(array: Array) -> bool:
    """Whether NumPy may have rounded an integer, as it does for [2**63 + 1, 1]."""
    is_widest = array.dtype in (np.float64, np.complex128)
    return is_widest and bool((np.abs(array.real) >= 2**53).any())


def _with_exact_integers(items: Sequence[Any], array: Array) -> Array:
    integers = list(_integers(items))
    if len(integers) == array.size:
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                return np.array(integers, dtype).reshape(array.shape)
        raise ValueError(f"no integer dtype holds both {min(integers)} and {max(integers)}")
    for integer in integers:
        if float(integer) != integer:
            raise ValueError(
                f"{integer} would be rounded in a list of {array.dtype}; "
                "pass an array of the dtype that you want"
            )
    return array


def _integers(items: Sequence[Any]) -> Iterator[int]:
    for item in items:
        if isinstance(item, (list, tuple, range)):
            yield from _integers(item)
        elif not isinstance(item, float) and (leaf := np.asarray(item)).dtype.kind in "biu":
            yield from map(int, leaf.flat)


def _holds_masked_array(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    nested = (item for item in items if isinstance(item, (list, tuple)))
    return any(issubclass(kind, (list, tuple)) for kind in kinds) and any(
        map(_holds_masked_array, nested)
    )


def own_mask(value: Any) -> Array | None:
    """The mask of a masked array, which may be a lone False."""
    return np.asarray(np.ma.getmask(value)) if isinstance(value, np.ma.MaskedArray) else None


def raw_bytes(array: Array) -> memoryview:
    """The elements in row-major order and little-endian; a view if they already lie so."""
    if is_big_endian(array.dtype):
        array = array.byteswap()
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Payload:
    """An array as a request's buffer, with a mask to stream beside it if one is given.

    The buffer follows the array's order in memory and strides describe it, so a transposed array
    is read sequentially and a broadcast one is sent once. Gaps are closed a piece at a time.
    """

    def __init__(self, array: Array, mask: Array | None = None) -> None:
        self._dtype = encode_dtype(array.dtype)
        self._shape = array.shape
        fields = {"data": array}
        if mask is not None:
            fields["mask_data"] = np.broadcast_to(mask, array.shape)
        self._strides: list[int] = []
        if array.size and not array.flags.c_contiguous:
            fields = self._follow_memory(fields)
        self._fields = {name: np.atleast_1d(field) for name, field in fields.items()}
        self.nbytes: int = fields["data"].nbytes

    def _follow_memory(self, fields: dict[str, Array]) -> dict[str, Array]:
        axes = range(len(self._shape))
        varies = [any(field.strides[axis] for field in fields.values()) for axis in axes]
        order = sorted(axes, key=lambda axis: -abs(fields["data"].strides[axis]))
        self._strides = [0] * len(axes)
        step = 1
        for axis in reversed(order):
            if varies[axis]:
                self._strides[axis] = step
                step *= self._shape[axis]
        once = tuple(slice(None if varying else 1) for varying in varies)
        return {name: field[once].transpose(order) for name, field in fields.items()}

    def header(self) -> Message:
        """The Tensor message without its elements."""
        return pb.Tensor(dtype=self._dtype, shape=self._shape, strides=self._strides)

    def whole(self) -> Message:
        tensor = self.header()
        tensor.data = bytes(raw_bytes(self._fields["data"]))
        return tensor

    def pieces(self, message_class: Any, piece_bytes: int) -> Iterator[bytes]:
        """Serialized messages that carry the buffer, with at most `piece_bytes` in each."""
        width = sum(field.itemsize for field in self._fields.values())
        for block in _blocks(self._fields["data"].shape, max(1, piece_bytes // width)):
            parts = {name: raw_bytes(field[block]) for name, field in self._fields.items()}
            yield frame(message_class, **parts)


def _blocks(shape: tuple[int, ...], limit: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array, in row-major order, into blocks of at most `limit` elements."""
    if 0 in shape:
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))
