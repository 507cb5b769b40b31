"""Hooks that make one node of a statistic which xarray takes apart, so that it is rounded once.

Where they can, they let xarray make its own lazy result, and change only the data. So the
dimensions, coordinates, attributes and dtype are xarray's.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import dtypes

from tenfold._numpy import LazyArray
from tenfold._numpy.array import as_array
from tenfold._numpy.dispatch import DECLINED, UnsupportedError, dispatch, share_an_engine
from tenfold._numpy.reductions import filled_forward, rolling, statistic, weighted
from tenfold.xarray._file_array import is_lazy
from tenfold.xarray._hooks import hook


def laid_out(variable: xr.Variable, dims: Sequence[Hashable]) -> LazyArray:
    """Its elements, with an axis for each of these dimensions."""
    return as_array(variable.set_dims(dims).data)


def skips_nan(skipna: bool | None, dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" if skipna is None else bool(skipna)


def _are_real(*arrays: xr.DataArray) -> bool:
    data = [x.variable._data for x in arrays]
    return (
        is_lazy(*arrays)
        and share_an_engine(*data)
        and all(x.dtype.kind in "biuf" and not hasattr(x, "dask") for x in data)
    )


def _exact(general: xr.DataArray, arrays: Sequence[xr.DataArray], make: Any) -> xr.DataArray:
    """xarray's result, with the data of `make(*the arrays laid out, axes=, dtype=)`."""
    aligned = xr.align(*arrays, join="inner", copy=False)
    dims = list(dict.fromkeys(dim for x in aligned for dim in x.dims))
    axes = [axis for axis, dim in enumerate(dims) if dim not in general.dims]
    try:
        data = make(*(laid_out(x.variable, dims) for x in aligned), axes=axes, dtype=general.dtype)
    except DECLINED:
        return general
    exact = xr.Variable([dim for dim in dims if dim in general.dims], data)
    return general.copy(deep=False, data=exact.transpose(*general.dims).data)


def _has_negatives(weights: xr.DataArray) -> bool:
    """The engine has no variance for weights whose sum is negative."""
    return bool((weights < 0).any())


@hook(*(f"computation.weighted.Weighted._weighted_{op}" for op in ("mean", "var", "std")))
def _weighted(
    original: Any, self: Any, da: xr.DataArray, dim: Any = None, skipna: Any = None
) -> Any:
    general, op = original(self, da, dim, skipna), original.__name__.removeprefix("_weighted_")
    if not _are_real(da, self.weights) or (op != "mean" and _has_negatives(self.weights)):
        return general

    def make(x: LazyArray, weights: LazyArray, axes: list[int], dtype: Any) -> LazyArray:
        return weighted(op, x, weights, axes, skips_nan(skipna, x.dtype), dtype=dtype)

    return _exact(general, [da, self.weights], make)


@hook("computation.computation._cov_corr")
def _cov_corr(
    original: Any,
    a: xr.DataArray,
    b: xr.DataArray,
    weights: Any = None,
    dim: Any = None,
    ddof: int = 0,
    method: str = "",
) -> Any:
    general = original(a, b, weights=weights, dim=dim, ddof=ddof, method=method)
    arrays = [a, b] if weights is None else [a, b, weights]
    # With weights, xarray's `ddof` counts elements and the engine's their weights.
    takes_ddof = ddof in ((0, 1) if weights is None else (0,))
    if (
        not _are_real(*arrays)
        or not takes_ddof
        or (weights is not None and _has_negatives(weights))
    ):
        return general

    def make(
        x: LazyArray, y: LazyArray, w: Any = None, *, axes: list[int], dtype: Any
    ) -> LazyArray:
        return statistic(method, x, axes, True, other=y, weights=w, ddof=ddof, dtype=dtype)

    return _exact(general, arrays, make)


@hook("computation.rolling.DataArrayRolling._array_reduce")
def _rolling(original: Any, self: Any, **options: Any) -> Any:
    obj = self.obj
    if not is_lazy(obj):
        return original(self, **options)
    # These would read the values.
    options |= {"numbagg_move_func": None, "bottleneck_move_func": None}
    op = "mean" if options["rolling_agg_func"] else options["array_agg_func"].__name__
    own = {name: options[name] for name in options.keys() & {"ddof"}}
    # Only these heed `skipna`.
    spreads = op in ("std", "var", "median") and options.get("skipna") is False
    is_plain = self.ndim == 1 and obj.dtype.kind in "biuf" and not spreads
    is_plain &= options.keys().isdisjoint({"dim", "dtype"})
    if not is_plain or op not in ("sum", "mean", "std", "var", "median", "min", "max"):
        return original(self, **options)
    # Windows that have too few elements make floats of integers.
    widens = obj.dtype.kind == "b" or (obj.dtype.kind != "f" and op in ("sum", "mean"))
    dtype = dtypes.maybe_promote(np.dtype(int) if widens else obj.dtype)[0]
    axis, least = obj.get_axis_num(self.dim[0]), self.min_periods
    try:
        data = rolling(
            op,
            obj.data,
            self.window[0],
            axis,
            True,
            self.center[0],
            min_count=least,
            dtype=dtype,
            **own,
        )
    except DECLINED:
        return original(self, **options)
    attrs = obj.attrs if options["keep_attrs"] else {}
    return xr.DataArray(data, obj.coords, obj.dims, obj.name, attrs)


@hook("core.duck_array_ops._push")
def _ffill(original: Any, array: Any, n: int | None = None, axis: int = -1) -> Any:
    if not isinstance(array, LazyArray):
        return original(array, n, axis)
    return dispatch("ffill", filled_forward, original, [array, n, axis], {})


@hook("DataArray.idxmin", "DataArray.idxmax")
def _idx(original: Any, da: xr.DataArray, dim: Any = None, **options: Any) -> Any:
    """xarray would first read the data to find what is all NaN."""
    general = original(da, dim, **options)
    if not (
        is_lazy(da)
        and is_lazy(general)
        and da.dtype.kind == "f"
        and options.get("skipna") is not False
    ):
        return general
    dim, fill = da.dims[0] if dim is None else dim, options.get("fill_value", dtypes.NA)
    fill = dtypes.get_fill_value(general.dtype) if fill is dtypes.NA else fill
    labels = np.append(da[dim].values.astype(general.dtype), np.array(fill, general.dtype))
    indices = statistic(
        original.__name__.replace("idx", "arg"), da.data, [da.get_axis_num(dim)], True
    )
    return general.copy(
        deep=False, data=as_array(labels)[LazyArray(indices.tensor.fill_missing(-1))]
    )


@hook("computation.fit.polyfit")
def _polyfit(
    original: Any, obj: Any, dim: Hashable, deg: int, skipna: Any = None, *args: Any, **options: Any
) -> Any:
    """xarray would read the data in search of NaN, to choose a method. A line needs no choice."""
    is_line = skipna is None and deg == 1 and is_lazy(obj)
    return original(obj, dim, deg, True if is_line else skipna, *args, **options)


@hook("core.duck_array_ops.least_squares")
def _least_squares(original: Any, lhs: Any, rhs: Any, **options: Any) -> Any:
    if not isinstance(rhs, LazyArray):
        return original(lhs, rhs, **options)
    return dispatch("polyfit", _fitted, original, [lhs, rhs], options)


def _fitted(lhs: Any, rhs: LazyArray, rcond: Any = None, skipna: bool = False) -> tuple[Any, Any]:
    """The coefficients of `lhs`'s columns for each series along axis 0, and the residuals."""
    rows, columns = lhs.shape
    if rows <= columns or np.linalg.matrix_rank(lhs) < columns or rhs.dtype.kind not in "biuf":
        raise UnsupportedError
    if columns == 2 and np.all(lhs[:, 1] == lhs[0, 1]):
        coefficients = _line(lhs[:, 0], lhs[0, 1], rhs, skipna)
    elif skipna:
        raise UnsupportedError
    else:
        coefficients = np.tensordot(np.linalg.pinv(lhs, rcond or 0), rhs, 1)
    errors = as_array(np.tensordot(lhs, coefficients, 1) - rhs)
    enough = statistic("count", rhs, [0], skipna) > columns
    return coefficients, np.where(enough, statistic("sum_square", errors, [0], skipna), np.nan)


def _line(along: Any, constant: float, y: LazyArray, skips: bool) -> Any:
    x = as_array(along.reshape(-1, *[1] * (y.ndim - 1)))
    slope: Any = statistic("slope", y, [0], skips, other=x, dtype=np.float64)
    mean_y = statistic("mean", y, [0], skips, dtype=np.float64)
    mean_x = statistic("mean", as_array(np.where(np.isnan(y), np.nan, x)), [0], skips)
    # Of the lines through a lone point, NumPy gives that with the least coefficients.
    slope = np.where(np.isnan(slope), mean_y * mean_x / (mean_x**2 + constant**2), slope)
    return np.stack([slope, (mean_y - slope * mean_x) / constant])
