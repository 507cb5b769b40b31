"""`xarray.apply_ufunc` on lazy arrays. A few known functions become nodes; NumPy runs the rest."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold._dtypes import Array
from tenfold._numpy import LazyArray
from tenfold._numpy.array import as_array
from tenfold._numpy.chunks import grown
from tenfold._numpy.dispatch import DECLINED, UnsupportedError, fallback, warn_of_reading
from tenfold._numpy.reductions import statistic
from tenfold._numpy.storing import spooled
from tenfold.xarray._file_array import is_lazy
from tenfold.xarray._hooks import hook

# Inputs of more than this wait on disk, and the function is given a part of them at a time.
_MOST_BYTES_AT_ONCE = 256 << 20
# Hyndman and Fan's parameters, by which xclim names NumPy's methods.
_METHODS = {(1, 1): "linear", (1 / 3, 1 / 3): "median_unbiased", (3 / 8, 3 / 8): "normal_unbiased"}


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


@hook("computation.apply_ufunc.apply_variable_ufunc")
def _apply(original: Any, func: Any, *args: Any, dask: str = "forbidden", **options: Any) -> Any:
    """Code that was not written for Dask, or for these chunks, gets the values that it expects."""
    if dask == "allowed" or not is_lazy(*args):
        return original(func, *args, dask=dask, **options)
    if dask == "forbidden" and isinstance(func, np.ufunc):
        return original(func, *args, dask="allowed", **options)
    has_dask = any(hasattr(getattr(x, "_data", x), "dask") for x in args)
    if dask == "parallelized" and not has_dask:
        options["dask_gufunc_kwargs"] = {
            **(options.get("dask_gufunc_kwargs") or {}),
            "allow_rechunk": True,
        }
        return original(func, *args, dask=dask, **options)
    values = iter(fallback(name_of(func), list, [x.data for x in args if is_lazy(x)]))
    loaded = [x.copy(deep=False, data=next(values)) if is_lazy(x) else x for x in args]
    return original(func, *loaded, dask=dask, **options)


def apply_gufunc(
    function: Any,
    signature: str,
    args: Sequence[Any],
    vectorize: Any = False,
    output_dtypes: Any = None,
    **_: Any,
) -> Any:
    """Each argument's last axes are those that the signature gives it, and the rest broadcast."""
    cores = [
        len(re.findall(r"\w+", own)) for own in re.findall(r"\(.*?\)", signature.split("->")[0])
    ]
    bare, name = getattr(function, "func", function), name_of(function)
    if known := _KNOWN.get(f"{getattr(bare, '__module__', '')}.{name}"):
        try:
            return known(
                bare, list(range(-cores[0], 0)), *args, **getattr(function, "keywords", {})
            )
        except DECLINED:
            pass
    if vectorize:
        dtypes = (
            output_dtypes
            if isinstance(output_dtypes, (list, tuple, type(None)))
            else [output_dtypes]
        )
        function = np.vectorize(
            function, dtypes, signature=signature if "(" in signature.replace("()", "") else None
        )
    lazy = [x for x in args if isinstance(x, LazyArray)]
    if sum(x.nbytes for x in lazy) <= _MOST_BYTES_AT_ONCE:
        return fallback(name, function, *args)
    warn_of_reading(name, sum(x.nbytes for x in lazy))
    values = dict(zip(map(id, lazy), spooled(lazy), strict=True))
    return _by_parts(function, [values.get(id(x), x) for x in args], cores)


def _by_parts(function: Callable[..., Any], args: Sequence[Any], cores: Sequence[int]) -> Any:
    loops = [np.shape(x)[: np.ndim(x) - core] for x, core in zip(args, cores, strict=True)]
    whole = np.broadcast_shapes(*loops)
    share = _MOST_BYTES_AT_ONCE / sum(getattr(x, "nbytes", 0) for x in args)
    part = grown([1] * len(whole), whole, int(math.prod(whole) * share))
    outputs: list[Any] = []
    for corner in itertools.product(*map(range, [0] * len(whole), whole, part)):
        box = [slice(at, at + n) for at, n in zip(corner, part, strict=True)]
        results = function(*(_part_of(x, loop, box) for x, loop in zip(args, loops, strict=True)))
        parts = list(map(np.asarray, results if isinstance(results, tuple) else [results]))
        outputs = outputs or [np.empty(whole + x.shape[len(whole) :], x.dtype) for x in parts]
        for output, values in zip(outputs, parts, strict=True):
            np.copyto(output[(*box, ...)], values, "same_kind")
    return tuple(outputs) if isinstance(results, tuple) else outputs[0]


def _part_of(x: Any, loop: tuple[int, ...], box: Sequence[slice]) -> Any:
    own = zip(box[len(box) - len(loop) :], loop, strict=True)
    return np.array(x[tuple(one if n > 1 else slice(None) for one, n in own)]) if np.ndim(x) else x


def _quantile(function: Any, axes: list[int], x: LazyArray, **options: Any) -> Any:
    """xarray calls it on lazy arrays itself, but only if Dask is installed."""
    return function(x, **options)


def _weighted_quantile(_: Any, axes: list[int], x: Any, weights: Any, q: Array, skipna: Any) -> Any:
    weights = as_array(weights)
    if np.any(weights < 0):
        raise UnsupportedError
    options = {"weights": weights, "q": q.tolist(), "dtype": np.float64}
    if not skipna:  # A weight of 0 would hide a NaN.
        options["weights"] = as_array(np.where(np.isnan(x), 1, weights))
    quantiles: Any = statistic("quantile", as_array(x), axes, bool(skipna), **options)
    return np.moveaxis(quantiles, 0, -1)


def _percentiles(
    _: Any, axes: list[int], x: LazyArray, percentiles: Any, alpha: float, beta: float, copy: bool
) -> Any:
    if (alpha, beta) not in _METHODS or x.shape[-1] < 2:
        raise UnsupportedError
    shares = np.asarray(percentiles, np.float64) / 100
    return np.moveaxis(np.nanquantile(x, shares, -1, method=_METHODS[alpha, beta]), 0, -1)  # type: ignore[call-overload]


def _run_statistic(_: Any, axes: list[int], x: LazyArray, reducer: str, window: int) -> Any:
    if x.dtype != bool or reducer not in ("max", "count"):
        raise UnsupportedError
    if reducer == "count":
        return statistic("count_runs", x, axes, False, min_length=window).astype(float)
    longest = statistic("longest_run", x, axes, False)
    return np.where(longest >= window, longest, 0).astype(float)


#: Each takes the function, the core axes and the function's own arguments.
_KNOWN: dict[str, Callable[..., Any]] = {
    "xarray.core.variable._wrapper": _quantile,
    "xarray.computation.weighted._weighted_quantile_1d": _weighted_quantile,
    "xclim.core.utils.calc_perc": _percentiles,
    "xclim.indices.run_length.statistics_run_1d": _run_statistic,
    "xclim.indices.run_length.windowed_run_events_1d": functools.partial(
        _run_statistic, reducer="count"
    ),
}
