"""NumPy's reductions and scans, as nodes."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold._numpy.array import LazyArray, as_array, axes_of
from tenfold._numpy.computing import compute
from tenfold._numpy.dispatch import UnsupportedError, implements
from tenfold._numpy.selection import Selection, Windows
from tenfold._op_table import ops_of
from tenfold._tensor import LazyTensor

# The ops that have a value for a group of nothing.
_OF_NOTHING = ("sum", "prod", "dot", "any", "all", "count", "longest_run", "count_runs")
_INDEX = ops_of("Index")
_ROLLING = ("sum", "mean", "var", "std", "min", "max", "median", "any", "all")


def statistic(op: str, x: LazyArray, axes: Sequence[int], skips: bool, **options: Any) -> LazyArray:
    """The engine's op. It `skips` NaN, or else lets it spread. Options may be lazy arrays."""
    operands = {name: one for name, one in options.items() if isinstance(one, LazyArray)}
    shape = np.broadcast_shapes(x.shape, *(one.shape for one in operands.values()))
    if 0 in shape:
        raise UnsupportedError
    if op in _OF_NOTHING and options.get("min_count") is None:
        options["min_count"] = 0
    if not operands and op in _ROLLING and (rolled := _over_windows(op, x, axes, skips, options)):
        return LazyArray(rolled)
    x = LazyArray(x.selection.broadcast_to(shape)) if shape != x.shape else x
    options |= {name: one.tensor if skips else one.filled for name, one in operands.items()}
    options |= _skipping(skips, x, *operands.values())
    tensor = x.tensor if skips else x.filled
    result = getattr(tensor, op)(axis=list(axes), wrap=True, **options)
    return LazyArray(result if op in _INDEX else _without_gaps(result, options))


def rolling(
    op: str, x: LazyArray, width: int, axis: int, skips: bool, center: bool = False, **options: Any
) -> LazyArray:
    """The op of the window that ends at each element, or is around it."""
    tensor, min_count = x.tensor if skips else x.filled, options.pop("min_count", 1)
    windows = tensor.rolling(width, axis, center, min_count)
    return LazyArray(getattr(windows, op)(wrap=True, **_skipping(skips, x), **options))


def _skipping(skips: bool, *arrays: LazyArray) -> dict[str, bool]:
    return {"skip_nan": skips and any(x.dtype.kind not in "biu" for x in arrays)}


def _without_gaps(result: LazyTensor, options: dict[str, Any]) -> LazyTensor:
    """Drops the mask of integers that can have no gap, so that they need not become floats.

    The engine gives a result a mask whenever missing data is on, even with a `min_count` of 0.
    """
    if result.may_miss and result.dtype.kind in "biu" and options.get("min_count") == 0:
        return result.fill_missing(np.zeros((), result.dtype))
    return result


def _over_windows(
    op: str, x: LazyArray, axes: Sequence[int], skips: bool, options: dict[str, Any]
) -> Selection | None:
    """If it is a reduction of each sliding window, the engine's rolling node for it."""
    seen, windows = x.selection, x.selection.origin
    last = seen.source.ndim - 1
    if not isinstance(windows, Windows) or [seen.axes[axis] for axis in axes] != [last]:
        return None
    if not isinstance(seen.picks[last], range) or seen.picks[last] != range(windows.width):
        return None
    rolled = rolling(op, LazyArray(windows.base), windows.width, windows.axis, skips, **options)
    whole = rolled[(*[slice(None)] * windows.axis, slice(windows.width - 1, None))].tensor
    if whole.dtype.kind in "biu" and not windows.base.source.may_miss:
        whole = _without_gaps(whole, {"min_count": 0})
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    layout = tuple(seen.axes[axis] for axis in kept), tuple(seen.shape[axis] for axis in kept)
    return Selection(whole, None, seen.picks[:last], *layout)


def numpy_dtype(function: Any, dtype: np.dtype[Any], /, *args: Any, **options: Any) -> Any:
    """That of the function's result. NumPy works it out on a sample, and checks the options."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(np.ones((1, 1), dtype), *args, axis=0, **options).dtype


def _reduced(
    op: str, skips: bool, x: LazyArray, axis: Any, dtype: Any, keepdims: Any, **options: Any
) -> LazyArray:
    axes = axes_of(axis, x.ndim)
    if x.dtype.kind == "c" and op not in ("sum", "mean"):
        raise UnsupportedError
    result = statistic(op, x, axes, skips, dtype=None if x.dtype.kind in "Mm" else dtype, **options)
    if keepdims is True or keepdims == 1:
        added = result.ndim - x.ndim + len(axes)  # The axis of several quantiles.
        return np.expand_dims(result, tuple(axis + added for axis in axes))  # type: ignore[return-value]
    return result


def _refuse(*arguments: Any) -> None:
    if any(argument is not None for argument in arguments):
        raise UnsupportedError


def _total(
    function: Any,
    op: str,
    skips: bool,
    a: LazyArray,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
) -> LazyArray:
    _refuse(out)
    wanted = numpy_dtype(function, a.dtype, dtype=dtype)
    if a.dtype.kind in "Mm" or wanted.kind == "b" or (wanted.kind in "iu" and op == "mean"):
        raise UnsupportedError
    if wanted.kind in "iu" and a.dtype.kind == "f":
        numbers: Any = np.where(np.isnan(a), int(op == "prod"), a) if skips else a
        a = numbers.astype(wanted)
    return _reduced(op, skips, a, axis, wanted, keepdims)


def _spread(
    function: Any,
    op: str,
    skips: bool,
    a: LazyArray,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> LazyArray:
    _refuse(out)
    wanted = numpy_dtype(function, a.dtype, dtype=dtype)
    count = math.prod(a.shape[one] for one in axes_of(axis, a.ndim))
    if wanted.kind != "f" or (1 < count <= ddof and not skips):  # NumPy divides by zero.
        raise UnsupportedError
    return _reduced(op, skips, a, axis, wanted, keepdims, ddof=ddof)


def _plain(
    function: Any,
    op: str,
    skips: bool,
    a: LazyArray,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
) -> LazyArray:
    _refuse(out)
    if op in _INDEX and np.iterable(axis):
        raise TypeError(f"{op} takes one axis")
    return _reduced(op, skips, a, axis, None, keepdims)


def _median(
    function: Any, op: str, skips: bool, a: LazyArray, axis: Any = None, *, keepdims: bool = False
) -> LazyArray:
    return _reduced(op, skips, a, axis, numpy_dtype(function, a.dtype), keepdims)


def _quantile(
    function: Any,
    op: str,
    skips: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: Any = None,
) -> LazyArray:
    a, q = as_array(a), np.asarray(q) if isinstance(q, LazyArray) else q
    weighing = {} if weights is None else {"weights": np.ones((1, 1))}
    wanted = numpy_dtype(function, a.dtype, q, method=method, **weighing)
    shares = np.asarray(q, np.float64) / (100 if op == "percentile" else 1)
    if weights is not None:
        weighing = {"weights": _along(as_array(weights), a, axis)}
    return _reduced(
        "quantile", skips, a, axis, wanted, keepdims, q=shares.tolist(), method=method, **weighing
    )


def _along(weights: LazyArray, a: LazyArray, axis: Any) -> Any:
    """NumPy's weights have the array's shape, or that of the one axis."""
    if weights.shape == a.shape:
        return weights
    axes = axes_of(axis, a.ndim)
    if axis is None or len(axes) != 1 or weights.shape != (a.shape[axes[0]],):
        raise UnsupportedError
    return weights[tuple(slice(None) if one in axes else None for one in range(a.ndim))]


def _cumsum(
    function: Any,
    op: str,
    skips: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
) -> LazyArray:
    _refuse(out)
    a, wanted = np.ravel(a) if axis is None else a, numpy_dtype(function, a.dtype, dtype=dtype)
    if not a.size or wanted.kind not in "iuf" or (a.dtype.kind == "f" and wanted.kind != "f"):
        raise UnsupportedError
    (number,) = axes_of(axis, a.ndim)
    addends: Any = np.where(np.isnan(a), 0, a) if skips and a.dtype.kind == "f" else a
    return LazyArray(addends.filled.cumsum(number, dtype=wanted, wrap=True))


for _form, _names in (
    (_total, "sum prod mean"),
    (_spread, "var std"),
    (_plain, "min max argmin argmax any all"),
    (_median, "median"),
    (_quantile, "quantile percentile"),
    (_cumsum, "cumsum"),
):
    for _op in _names.split():
        for _prefix in ("", "a", "nan"):
            if _function := getattr(np, _prefix + _op, None):
                implements(_function)(functools.partial(_form, _function, _op, _prefix == "nan"))


def _ufunc_reduce(function: Any, a: LazyArray, axis: Any = 0, **options: Any) -> Any:
    return function(a, axis=axis, **{name: x for name, x in options.items() if x is not None})


for _ufunc, _function in {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_or: np.any,
    np.logical_and: np.all,
}.items():
    implements((_ufunc, "reduce"))(functools.partial(_ufunc_reduce, _function))
implements((np.add, "accumulate"))(functools.partial(_ufunc_reduce, np.cumsum))


def _running(
    method: str, skips: bool, a: LazyArray, axis: int = 0, dtype: None = None
) -> LazyArray:
    _refuse(dtype)
    if not a.size or a.dtype.kind not in "biuf":
        raise UnsupportedError
    (number,) = axes_of(axis, a.ndim)
    return LazyArray(getattr(a.filled, method)(number, **_skipping(skips, a)))


for _ufunc in (np.minimum, np.maximum, np.fmin, np.fmax):
    _method = "cummin" if "min" in _ufunc.__name__ else "cummax"
    implements((_ufunc, "accumulate"))(
        functools.partial(_running, _method, _ufunc.__name__[0] == "f")
    )


@implements(np.count_nonzero)
def _count_nonzero(a: LazyArray, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(a.astype(bool), axis=axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis=axis, keepdims=keepdims)
    a = as_array(a)
    weights, axes = _along(as_array(weights), a, axis), axes_of(axis, a.ndim)
    if np.any(np.sum(weights, axis=axes) == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    wanted = np.result_type(a.dtype, weights.dtype, *["f8"] * (a.dtype.kind in "biu"))
    mean = weighted("mean", a, weights, axes, skips=False, dtype=wanted)
    return np.expand_dims(mean, axes) if keepdims else mean


def weighted(
    op: str, x: LazyArray, weights: LazyArray, axes: Sequence[int], skips: bool, **options: Any
) -> LazyArray:
    """To the engine, a weight of 0 hides NaN and the infinities. To NumPy, the product is NaN."""
    result = statistic(op, x, axes, skips, weights=weights, **options)
    if x.dtype.kind != "f" or (weights.is_in_memory and compute(weights)[0].all()):
        return result
    is_wild: Any = np.isinf(x) if skips else ~np.isfinite(x)
    spoilt = statistic("dot", is_wild, axes, False, other=weights == 0)
    return np.where(spoilt != 0, np.nan, result)  # type: ignore[return-value]


@implements(np.histogram)
def _histogram(a: LazyArray, bins: Any = 10, range: Any = None) -> Any:
    """As NumPy's does, it gives values."""
    if a.dtype.kind not in "iuf" or not a.size:
        raise UnsupportedError
    if range is None and not np.iterable(bins):
        range = tuple(end[()] for end in compute(as_array(np.min(a)), as_array(np.max(a))))
    edges = np.histogram_bin_edges(np.empty(0, a.dtype), _number_or_edges(bins), range)
    return compute(LazyArray(a.filled.histogram(edges).counts))[0], edges


def _number_or_edges(bins: Any) -> Any:
    if isinstance(bins, str):  # NumPy's rules for choosing bins need the values.
        raise UnsupportedError
    return np.asarray(bins) if np.iterable(bins) else bins


def filled_forward(x: LazyArray, limit: int | None, axis: int) -> LazyArray:
    """Each NaN as the last number before it, if that is no more than `limit` places back."""
    if x.dtype.kind != "f" or not x.size:
        return x.copy()
    if limit is None or limit + 1 >= x.shape[axis]:
        return LazyArray(x.tensor._cumulative("last", axis, {"skip_nan": True, "wrap": True}))
    return rolling("last", x, limit + 1, axis, True)
