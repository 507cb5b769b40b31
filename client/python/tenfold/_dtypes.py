"""Dtypes, between NumPy and the wire."""

from __future__ import annotations

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tenfold._proto import DTYPES

Array: TypeAlias = NDArray[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
#: NumPy's dtypes by their numbers on the wire.
BY_NUMBER = {
    number: BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name, number in DTYPES.numbers.items()
}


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
    if role == "by":
        advice = "give integer codes, as pandas.factorize and np.unique make"
    raise TypeError(f"{role}{': ' if role else ''}{kind} is not supported; {advice}")


def is_big_endian(dtype: np.dtype[Any]) -> bool:
    return dtype.byteorder == ">"
