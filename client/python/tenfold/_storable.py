"""What a file holds for Python's objects and for times: text, or numbers and their attributes."""

from __future__ import annotations

import copy
import datetime
import math
from typing import Any

import numpy as np

from tenfold._convert import convert
from tenfold._dtypes import Array
from tenfold._labels import EPOCH, Label, Ticks
from tenfold._tensor import LazyTensor, lazy

_SECONDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NUMBERS = (int, float, complex, np.number, np.bool_)


def holds_objects(data: Any) -> bool:
    """Whether it is text, or objects such as cftime's dates and those with a time zone."""
    if isinstance(data, (list, tuple, str)):
        data = np.asarray(data)
    dtype = getattr(data, "dtype", None)
    is_objects = getattr(dtype, "kind", "f") in "OSTU" or getattr(dtype, "tz", None) is not None
    return is_objects and not isinstance(data, LazyTensor)


def from_objects(data: Any) -> tuple[Array, dict[str, str]]:
    """Numbers or times if all that are not missing are such, and else text, as objects."""
    objects = np.asarray(data)
    if objects.dtype.kind not in "OSTU":
        return objects, {}
    flat = objects.ravel().tolist()
    missing = np.array([_is_null(one) for one in flat], bool)
    present = [one for one, is_missing in zip(flat, missing, strict=True) if not is_missing]

    def all_are(kinds: Any) -> bool:
        return bool(present) and all(isinstance(one, kinds) for one in present)

    attrs: dict[str, str] = {}
    if present and all(hasattr(one, "calendar") for one in present):
        values, attrs = from_ticks(Label(Ticks(np.array(present, object))).ticks)
    elif all_are((datetime.date, np.datetime64)) or all_are((datetime.timedelta, np.timedelta64)):
        values = np.array([_as_numpy_time(one) for one in present])
    elif all_are(_NUMBERS):
        values = convert(present).data
    else:
        # What is missing is saved as empty text, as xarray does.
        texts = ["" if _is_null(one) else _as_text(one) for one in flat]
        return np.array(texts, object).reshape(objects.shape), {}
    is_time = values.dtype.kind in "Mm"
    whole = np.full(len(flat), "NaT" if is_time else 0, values.dtype)
    whole[~missing] = values
    if missing.any() and not is_time:
        whole = np.ma.array(whole, mask=missing)
    return whole.reshape(objects.shape), attrs


def from_ticks(ticks: Ticks) -> tuple[Array, dict[str, str]]:
    values, units, calendar = ticks
    if " since " not in units:
        return values, {"units": units} if units else {}
    for unit, word in _SECONDS.items():
        if ticks.units == word + EPOCH and values.dtype == np.int64:
            dates = _coarsest(values.view(f"M8[{unit}]"))
            values, units = dates.view(np.int64), _SECONDS[np.datetime_data(dates.dtype)[0]] + EPOCH
    return values, {"units": units, "calendar": calendar or "standard"}


def in_cf_unit(data: Any) -> LazyTensor:
    """CF has no unit for months or for a quarter of an hour, so such times get a finer one."""
    if isinstance(data, np.ndarray) and data.dtype.kind in "Mm":
        unit, _ = np.datetime_data(data.dtype)
        is_days = unit == "W" or (unit in ("Y", "M") and data.dtype.kind == "M")
        data = data.astype(f"{data.dtype.kind}8[{'D' if is_days else unit}]", copy=False)
    return lazy(data)


def in_whole_seconds(tensor: LazyTensor) -> LazyTensor:
    """Dates in memory, in seconds if those hold them. cftime, for one, reads no nanoseconds."""
    if tensor.dtype.kind != "M" or (local := tensor.local) is None:
        return tensor
    dates = _coarsest(local.data)
    coarse = copy.copy(tensor)
    coarse.source, coarse.dtype = local._replace(data=dates), dates.dtype
    return coarse


def _coarsest(dates: Array) -> Array:
    """In the coarsest unit, up to the second, that changes none of them."""
    if np.datetime_data(dates.dtype)[0] in _SECONDS:
        for unit in _SECONDS:
            coarse = dates.astype(f"M8[{unit}]", copy=False)
            if np.array_equal(coarse, dates, equal_nan=True):
                return coarse
    return dates


def _is_null(one: Any) -> bool:
    is_pandas = type(one).__name__ in ("NAType", "NaTType")
    return one is None or is_pandas or (isinstance(one, float) and math.isnan(one))


def _as_text(one: Any) -> str:
    return one.decode(errors="replace") if isinstance(one, bytes) else str(one)


def _as_numpy_time(one: Any) -> Any:
    """In UTC, if it has a time zone."""
    if hasattr(one, "to_numpy"):  # That of pandas, which may have nanoseconds.
        return one.to_numpy()
    if getattr(one, "tzinfo", None) is not None:
        one = one.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    is_date = isinstance(one, (datetime.date, np.datetime64))
    return np.datetime64(one) if is_date else np.timedelta64(one)
