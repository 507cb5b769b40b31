"""Dtypes, between NumPy and the wire."""

from __future__ import annotations

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tenfold._proto import DTYPES, Message

Array: TypeAlias = NDArray[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
#: NaT, as an int64.
NOT_A_TIME = -(2**63)
#: NumPy's dtypes by their numbers on the wire.
BY_NUMBER = {
    number: BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name, number in DTYPES.numbers.items()
}


def _format_bfloat16(value: Any, spec: str) -> str:
    return format(float(value), spec) if spec else str(value)


try:
    format(ml_dtypes.bfloat16(1), ".3f")
except ValueError:
    # ml_dtypes formats its scalars as text, and makes no instances of a subclass that would not.
    setattr(ml_dtypes.bfloat16, "__format__", _format_bfloat16)  # noqa: B010


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """Takes what NumPy takes, and PyTorch's dtypes."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    named_bfloat16 = isinstance(dtype, str) and dtype == "bfloat16"
    found: np.dtype[Any] = np.dtype(BFLOAT16 if named_bfloat16 else dtype)
    return found


def encode_dtype(dtype: Any, role: str = "") -> int:
    """`role` says, in an error, whose dtype it is."""
    dtype = as_dtype(dtype)
    if (number := DTYPES.numbers.get(dtype.name)) is not None:
        return number
    kind = "text" if dtype.kind in "SUT" else f"dtype {dtype.name}"
    advice = f"use one of {', '.join(DTYPES.numbers)}"
    raise TypeError(f"{role}{': ' if role else ''}{kind} is not supported; {advice}")


def encode_type(dtype: np.dtype[Any], role: str = "") -> dict[str, Any]:
    """The fields of a Tensor with elements of this dtype. Times travel as their int64 counts."""
    if dtype.kind in "Mm":
        return {"dtype": DTYPES.numbers["int64"], "logical_type": dtype.name}
    return {"dtype": encode_dtype(dtype, role)}


def decode_type(described: Message) -> np.dtype[Any]:
    """The dtype of a Tensor or a StatResponse. Text of any length is held as objects."""
    if not described.logical_type:
        return BY_NUMBER[described.dtype]
    kind, _, width = described.logical_type.removesuffix("]").partition("[")
    code = {"bytes": "S", "str": "U"}.get(kind)
    found: np.dtype[Any] = np.dtype(
        (code + width if width else "O") if code else described.logical_type
    )
    return found


def promoted(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of `a + b`. NumPy's own promotion refuses bfloat16 beside most dtypes."""
    if BFLOAT16 not in (a, b):
        return np.promote_types(a, b)
    other = b if a == BFLOAT16 else a
    fits = other == BFLOAT16 or other.itemsize == 1
    return BFLOAT16 if fits else np.promote_types(np.float32, other)


def is_big_endian(dtype: np.dtype[Any]) -> bool:
    return dtype.byteorder == ">"
