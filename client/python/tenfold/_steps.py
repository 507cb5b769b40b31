"""Tensors made of others: elementwise steps, with axes aligned by name."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from tenfold._carried import carried_by_all
from tenfold._dtypes import BFLOAT16, as_dtype, encode_dtype, encode_type, promoted
from tenfold._nodes import made_of
from tenfold._operators import UFUNCS
from tenfold._pairing import pair
from tenfold._sources import Step
from tenfold._tensor import LazyTensor, lazy
from tenfold._untraced import untraced

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_TAKE_TIMES = ("astype", "masked", "is_missing", "fill_missing")
_FIXED_DTYPES = {"isin": "bool", "is_missing": "bool", "index_in": "int32"}


def _number(function: str, number: float, beside: np.dtype[Any]) -> tuple[float, Any]:
    """What to send for a number, and what to show NumPy in order to learn the step's dtype."""
    if beside == BFLOAT16:
        return number, np.empty(0, beside)  # ml_dtypes would widen it, unlike other floats.
    is_long = type(number) is int and not -(2**63) <= number < 2**64
    if is_long and function in _COMPARISONS and beside.kind in "iu":
        # As a float it might equal the ends of a 64-bit dtype.
        return (math.inf if number > 0 else -math.inf), number
    return number, number


def _common_dtype(values: Sequence[Any]) -> np.dtype[Any]:
    """The dtype of a step that chooses among these tensors and numbers."""
    dtypes = [value.dtype for value in values if isinstance(value, LazyTensor)]
    if BFLOAT16 in dtypes:
        return functools.reduce(promoted, dtypes, BFLOAT16)
    kinds = {value.dtype.kind if isinstance(value, LazyTensor) else "f" for value in values}
    if len(kinds) > 1 and not kinds.isdisjoint("Mm"):
        raise TypeError("fill_missing needs a time of the same kind to fill times")
    return np.result_type(*dtypes, *(x for x in values if not isinstance(x, LazyTensor)))


def _result_dtype(function: str, values: Sequence[Any], samples: Sequence[Any]) -> np.dtype[Any]:
    if function in ("where", "clip", "fill_missing"):
        return _common_dtype(values[1:] if function == "where" else values)
    if function in _FIXED_DTYPES:
        return np.dtype(_FIXED_DTYPES[function])
    if function in ("floor", "ceil", "trunc", "round", "masked"):
        first: np.dtype[Any] = values[0].dtype.newbyteorder("=")
        return np.dtype(np.float16) if function == "round" and first.kind == "b" else first
    with np.errstate(all="ignore"):
        found: np.dtype[Any] = UFUNCS[function](*samples).dtype
    return found


@untraced
def step(function: str, *inputs: Any, dtype: Any = None) -> LazyTensor:
    """An elementwise function. Python's own numbers take the dtype of the tensor beside them."""
    role = f"an input of {function}"
    lists = []  # They do not broadcast.
    if function in ("isin", "index_in"):
        lists = [lazy(list(inputs[1]) if isinstance(inputs[1], Set) else inputs[1])]
        encode_dtype(lists[0].dtype, role)
        inputs = inputs[:1]
    places = [at for at, value in enumerate(inputs) if type(value) not in (int, float, complex)]
    places = places or [0]
    tensors, frame = pair([lazy(inputs[at]) for at in places], role)
    tensors = list(map(frame.checked, tensors))
    values, samples = list(inputs), list(inputs)
    for at, tensor in zip(places, tensors, strict=True):
        (encode_type if function in _TAKE_TIMES else encode_dtype)(tensor.dtype, role)
        values[at], samples[at] = tensor, np.empty(0, tensor.dtype)
    for at, beside in ((-1, -2), (-2, -1)) if len(inputs) > 1 else ():
        if isinstance(values[beside], LazyTensor) and type(values[at]) in (int, float):
            values[at], samples[at] = _number(function, values[at], values[beside].dtype)
    if function == "astype":
        source, result = Step(function, tuple(values), encode_dtype(dtype)), as_dtype(dtype)
    else:
        source, result = Step(function, (*values, *lists)), _result_dtype(function, values, samples)
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    made = made_of([*tensors, *lists], source, shape, result)
    made.dims, made.labels = frame.described(len(shape))
    made.auxiliaries, made.carried = frame.auxiliaries, carried_by_all(tensors)
    if lists:
        made.may_miss = tensors[0].may_miss
    elif function == "fill_missing":
        made.may_miss = all(getattr(value, "may_miss", False) for value in values)
    elif function in ("is_missing", "masked"):
        made.may_miss = function == "masked"
    return made
