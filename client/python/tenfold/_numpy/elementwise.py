"""NumPy's ufuncs, casts and other functions of each element, as steps."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tenfold._dtypes import NOT_A_TIME
from tenfold._numpy.array import LazyArray, as_array, can_hold
from tenfold._numpy.dispatch import UnsupportedError, implements
from tenfold._operators import STEPS
from tenfold._steps import step
from tenfold._tensor import LazyTensor

# The steps that give NaN of any NaN, so that a missing element may stay missing.
_SPREADING = frozenset(
    [
        "add",
        "subtract",
        "multiply",
        "divide",
        "floor_divide",
        "remainder",
        "square",
        "negative",
        "abs",
        "sqrt",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "minimum",
        "maximum",
        "deg2rad",
        "rad2deg",
        "exp",
        "expm1",
        "log",
        "log1p",
        "log2",
        "log10",
        "sin",
        "cos",
        "tan",
        "arcsin",
        "arccos",
        "arctan",
        "arctan2",
        "tanh",
        "clip",
        "round",
    ]
)


def _operand(x: Any, keeps_gaps: bool) -> LazyTensor | float:
    if type(x) in (int, float):
        return x  # type: ignore[no-any-return]
    array = as_array(x)
    if array.dtype.kind not in "biuf":
        raise UnsupportedError
    return array.tensor if keeps_gaps else array.filled


def _step(name: str, *inputs: Any) -> LazyArray:
    return LazyArray(step(name, *(_operand(x, name in _SPREADING) for x in inputs)))


for _ufunc, _name in STEPS.items():
    implements((_ufunc, "__call__"))(functools.partial(_step, _name))


@implements((np.conjugate, "__call__"), (np.positive, "__call__"), np.real, np.copy)
def _itself(x: LazyArray) -> LazyArray:
    if x.dtype.kind == "c":
        raise UnsupportedError
    return x.copy()


@implements(np.imag)
def _imag(val: LazyArray) -> LazyArray:
    return _full_like(_itself(val), 0)


@implements((np.fabs, "__call__"))
def _fabs(x: LazyArray) -> LazyArray:
    return _step("abs", x.astype(np.result_type(x.dtype, np.float16)))


@implements((np.isnat, "__call__"))
def _isnat(x: LazyArray) -> LazyArray:
    if x.dtype.kind not in "Mm":
        raise UnsupportedError
    return LazyArray(x.filled.astype(np.int64) == NOT_A_TIME)


@implements(np.ndarray.astype)
def _astype(x: LazyArray, dtype: Any, casting: Any = "unsafe", **_: Any) -> LazyArray:
    dtype = np.empty(0, x.dtype).astype(dtype, casting=casting).dtype
    if dtype == x.dtype:
        return x.copy()
    if not (can_hold(dtype) and dtype.isnative and {x.dtype.kind, dtype.kind} <= set("biuf")):
        raise UnsupportedError
    if dtype.kind == "f" or x.dtype.kind == "b" or np.can_cast(x.dtype, dtype):
        return LazyArray(x.tensor.astype(dtype))
    if dtype.kind == "b":
        return _step("not_equal", x, 0)
    if dtype.kind == "u" and dtype.itemsize == 8:
        raise UnsupportedError
    whole = _truncated(x, dtype) if x.dtype.kind == "f" else x
    return LazyArray(_wrapped(whole.tensor, dtype))


def _truncated(x: LazyArray, dtype: np.dtype[Any]) -> LazyArray:
    """Floats as the integers through which C casts them. What does not fit is as NumPy has NaN."""
    wide: Any = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
    with np.errstate(invalid="ignore"):
        misfit = float(np.array(np.nan).astype(wide))
    floats = x.astype(np.result_type(x.dtype, np.float32))
    fitting = _where(abs(floats) < float(-np.iinfo(wide).min), floats, misfit)
    return LazyArray(fitting.filled.astype(wide))


def _wrapped(x: LazyTensor, dtype: np.dtype[Any]) -> LazyTensor:
    """Integers as others with the same low bits. The engine's cast refuses any that do not fit."""
    if x.dtype == dtype:
        return x
    if dtype.itemsize == 8:
        raise UnsupportedError
    low, span = int(np.iinfo(dtype).min), 2 ** (8 * dtype.itemsize)
    bits: Any = (x if x.dtype.itemsize == 8 else x.astype(np.int64)) & (span - 1)
    fitting: LazyTensor = ((bits.astype(np.int64) - low) & (span - 1)) + low
    return fitting.astype(dtype)


@implements(np.where)
def _where(condition: Any, x: Any, y: Any) -> LazyArray:
    is_true = as_array(condition).astype(bool)
    if getattr(x, "dtype", np.dtype(bool)).kind in "Mm":
        return _times_where(is_true, as_array(x), y)
    return LazyArray(step("where", is_true.tensor, _operand(x, True), _operand(y, True)))


def _times_where(is_true: LazyArray, times: LazyArray, other: Any) -> LazyArray:
    if getattr(other, "dtype", None) != times.dtype:
        raise UnsupportedError
    some = step("masked", times.filled, (~is_true).tensor)
    return LazyArray(some.fill_missing(as_array(other).filled))


@implements(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> LazyArray:
    bounds = (min if a_min is None else a_min, max if a_max is None else a_max)
    tensor: Any = _operand(as_array(a), True)
    return LazyArray(tensor.clip(*(x if x is None else _operand(x, True) for x in bounds)))


@implements(np.round, np.around)
def _round(a: LazyArray, decimals: int = 0, out: None = None) -> LazyArray:
    if out is not None:
        raise UnsupportedError
    return _step("round", a, int(decimals))


@implements(np.isin)
def _isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    listed = np.array(test_elements).ravel()
    found = LazyArray(step("isin", _operand(as_array(element), False), _operand(listed, False)))
    return ~found if invert else found


@implements(np.nan_to_num)
def _nan_to_num(x: LazyArray, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return _itself(x)
    limits = np.finfo(x.dtype)
    high, low = (
        float(own if given is None else given)
        for own, given in ((limits.max, posinf), (limits.min, neginf))
    )
    return _where(np.isnan(x), float(nan), _where(x == np.inf, high, _where(x == -np.inf, low, x)))


@implements(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, **_: Any
) -> LazyArray:
    value = np.full(np.shape(fill_value), fill_value, a.dtype if dtype is None else dtype)
    return as_array(np.broadcast_to(value, a.shape if shape is None else shape))


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, **options: Any) -> LazyArray:
    return _full_like(a, np.zeros((), a.dtype if dtype is None else dtype), dtype, **options)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, **options: Any) -> LazyArray:
    return _full_like(a, 1, dtype, **options)


def _by_dtype(function: Any, *args: Any, **options: Any) -> Any:
    return function(
        *(np.empty(0, x.dtype) if isinstance(x, LazyArray) else x for x in args), **options
    )


for _function in (np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj):
    implements(_function)(functools.partial(_by_dtype, _function))
