"""Asks the engine what a tensor's coordinates are, and which indices some labels pick."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenfold._dtypes import Array, decode_type
from tenfold._embedded import Embedded
from tenfold._proto import Message
from tenfold._stat_calls import Inquiry
from tenfold._tensor import LazyTensor
from tenfold._untraced import untraced

# Where the standard calendar begins to agree with NumPy's.
_FIRST_GREGORIAN_DATE = np.datetime64("1582-10-15")


@untraced
def select(
    tensor: LazyTensor, labels: Mapping[str, Any], method: str | None, timeout: float | None
) -> LazyTensor:
    """It becomes plain indexing, so that all that follows knows which chunks are meant."""
    if method not in (None, "nearest"):
        raise ValueError(f'method is {method!r}; it must be None or "nearest"')
    selectors = [
        {"axis": str(axis), "nearest": method == "nearest", **_encode_labels(given)}
        for axis, given in labels.items()
    ]
    located = _ask(tensor, timeout, locate=selectors).located
    key: list[int | slice] = [slice(None)] * tensor.ndim
    for picked in located:
        if picked.indices:
            tensor = tensor.take(list(picked.indices), picked.axis)
        else:
            run = slice(picked.start, picked.start + picked.count)
            key[picked.axis] = picked.start if picked.drops_axis else run
    return tensor[tuple(key)]


@untraced
def coordinates(tensor: LazyTensor, timeout: float | None) -> dict[str | int, Array]:
    reply = _ask(tensor, timeout, with_coordinates=True)
    names = tensor.dims or (None,) * tensor.ndim
    return {names[one.axis] or one.axis: _decode_labels(one) for one in reply.coordinates}


def _ask(tensor: LazyTensor, timeout: float | None, **asked: Any) -> Message:
    return (tensor.transport or Embedded()).run(Inquiry(tensor, timeout, **asked))


def _encode_labels(given: Any) -> dict[str, Any]:
    if isinstance(given, slice):
        if given.step is not None:
            raise ValueError("a slice of labels takes no step; index the result with one")
        ends = {"start": given.start, "stop": given.stop}
        return {"range": {end: _text(label) for end, label in ends.items() if label is not None}}
    labels = given if isinstance(given, (list, tuple)) else np.asarray(given)
    if isinstance(labels, np.ndarray) and not labels.ndim:
        return {"label": _text(labels[()])}
    return {"list": {"labels": list(map(_text, labels))}}


def _text(label: Any) -> str:
    if isinstance(label, (str, bytes)):
        return str(label) if isinstance(label, str) else label.decode()
    # A date that is no text stands for one instant, so it is written to its last digit.
    if isinstance(label, np.datetime64):
        whole, _, fraction = np.datetime_as_string(label).partition(".")
        return f"{np.datetime64(whole, 's')}.{fraction:0<9.9}"
    if isinstance(label, datetime.date) or hasattr(label, "calendar"):
        if getattr(label, "tzinfo", None):
            label = label.astimezone(datetime.timezone.utc)
        names = ("hour", "minute", "second", "microsecond", "nanosecond")
        hour, minute, second, micro, nano = (getattr(label, name, 0) for name in names)
        day = f"{label.year:04}-{label.month:02}-{label.day:02}"
        return f"{day}T{hour:02}:{minute:02}:{second:02}.{micro:06}{nano:03}"
    if isinstance(label, (int, np.integer)) and not isinstance(label, (bool, np.timedelta64)):
        return str(int(label))
    if isinstance(label, (float, np.floating)):
        return repr(float(label))
    raise TypeError(f"a label is a number, a date or text, not {label!r}")


def _decode_labels(coordinate: Message) -> Array:
    """Dates are datetime64 where NumPy has their calendar, and else ISO 8601 text."""
    if coordinate.calendar:
        texts = np.array(coordinate.dates[:], str)
        if coordinate.calendar not in ("standard", "proleptic_gregorian"):
            return texts
        try:
            dates: Array = texts.astype("datetime64")
        except ValueError:  # Such as the Julian 1500-02-29.
            return texts
        is_julian = coordinate.calendar == "standard" and (dates < _FIRST_GREGORIAN_DATE).any()
        return texts if is_julian else dates
    if not coordinate.HasField("numbers"):
        return np.array(coordinate.text[:], str)
    numbers, dtype = coordinate.numbers, decode_type(coordinate.numbers)
    if dtype.kind == "c":
        return np.array(numbers.float_values[:]).view(complex).astype(dtype)
    lists = (numbers.float_values, numbers.int_values, numbers.uint_values, numbers.bool_values)
    return np.array(max(lists, key=len)[:], dtype)
