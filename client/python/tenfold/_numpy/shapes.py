"""NumPy's functions that show elements in new places."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold._numpy.array import LazyArray, as_array, axes_of
from tenfold._numpy.dispatch import UnsupportedError, implements
from tenfold._numpy.selection import Joined, Selection, Windows, end_to_end
from tenfold._sources import stand_in


def _of_shape(function: Any, a: LazyArray, *args: Any, **options: Any) -> Any:
    return function(stand_in(a.shape), *args, **options)


def _reordered(function: Any, a: LazyArray, *args: Any, **options: Any) -> LazyArray:
    """NumPy moves the axes of an array whose extents are their numbers."""
    return a.transpose(function(stand_in(tuple(range(a.ndim))), *args, **options).shape)


def _reshaped(function: Any, a: LazyArray, *args: Any, **options: Any) -> LazyArray:
    if {options.get("order", "C"), *(x for x in args if isinstance(x, str))} != {"C"}:
        raise UnsupportedError
    shape = function(stand_in(a.shape), *args, **options).shape
    if [n for n in shape if n != 1] != [n for n in a.shape if n != 1]:
        return LazyArray(a.tensor.reshape(shape))
    bare = a.selection.select([0 if n == 1 else slice(None) for n in a.shape])
    return LazyArray(bare.select([None if n == 1 else slice(None) for n in shape]))


for _form, _functions in (
    (_of_shape, (np.shape, np.ndim, np.size)),
    (_reordered, (np.transpose, np.moveaxis, np.swapaxes, np.rollaxis)),
    (_reshaped, (np.reshape, np.squeeze, np.expand_dims)),
):
    for _function in _functions:
        implements(_function)(functools.partial(_form, _function))


@implements(np.ravel)
def _ravel(a: LazyArray, order: str = "C") -> LazyArray:
    return _reshaped(np.reshape, a, -1, order=order)


@implements(np.broadcast_to)
def _broadcast_to(array: LazyArray, shape: Any, subok: bool = False) -> LazyArray:
    return LazyArray(array.selection.broadcast_to(shape))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(np.broadcast_to(x, shape) for x in args)


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> LazyArray:
    dtype = np.result_type(
        *{as_array(x).dtype if not hasattr(x, "dtype") else x.dtype for x in arrays}
    )
    parts = [as_array(as_array(x).astype(dtype)) for x in arrays]
    if axis is None:
        parts, axis = list(map(_ravel, parts)), 0
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    (number,) = axes_of(axis, parts[0].ndim)
    if len({(x.ndim, x.shape[:number], x.shape[number + 1 :]) for x in parts}) > 1:
        raise ValueError(f"the arrays' shapes may differ only along axis {number}")
    kept = tuple(one for x in parts if x.shape[number] for one in x.selection.parts_along(number))
    kept = kept or (parts[0].selection,)
    if len(kept) == 1:
        return LazyArray(kept[0])
    return LazyArray(Selection.whole(end_to_end(kept, number), Joined(kept, number)))


@implements(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> LazyArray:
    return _concatenate([np.expand_dims(x, axis) for x in arrays], axis)


def _along(a: Any, axis: Any, key: Any) -> Any:
    if axis is None:
        return np.ravel(a)[key]
    (number,) = axes_of(axis, a.ndim)
    return a[(*[slice(None)] * number, key)]


@implements(np.take)
def _take(a: LazyArray, indices: Any, axis: int | None = None) -> Any:
    listed = indices if isinstance(indices, LazyArray) else np.asarray(indices)
    return _along(
        a, axis, listed.astype(np.intp) if listed.dtype == bool or not listed.size else listed
    )


@implements(np.repeat)
def _repeat(a: LazyArray, repeats: Any, axis: int | None = None) -> Any:
    return _along(a, axis, np.repeat(np.arange(np.size(a, axis)), np.asarray(repeats)))


@implements(np.flip)
def _flip(m: LazyArray, axis: Any = None) -> Any:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if one in axes else 1) for one in range(m.ndim))]


@implements(np.roll)
def _roll(a: LazyArray, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(_ravel(a), shift, 0).reshape(a.shape)
    for by, one in np.broadcast(shift, axis):
        cut = -int(by) % (np.size(a, one) or 1)
        a = _concatenate([_along(a, one, slice(cut, None)), _along(a, one, slice(cut))], one)
    return a.copy()


@implements(np.diff)
def _diff(a: LazyArray, n: int = 1, axis: int = -1) -> LazyArray:
    if a.dtype.kind not in "biuf" or not 0 < n < np.size(a, axis):
        raise UnsupportedError
    return LazyArray(a.tensor.diff(n, axis))


@implements(np.pad)
def _pad(array: LazyArray, pad_width: Any, mode: str = "constant", **options: Any) -> LazyArray:
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    values = np.broadcast_to(options.pop("constant_values", 0), widths.shape)[widths != 0]
    if options.pop("reflect_type", "even") != "even" or options or not array.size:
        raise UnsupportedError
    if not widths.any():
        return array.copy()
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return LazyArray(array.tensor.pad(widths, mode))
    fills = np.array(values.tolist() if array.dtype.kind in "iu" else values, array.dtype)
    if mode != "constant" or len({fill.tobytes() for fill in fills}) > 1:
        raise UnsupportedError
    return LazyArray(array.tensor.pad(widths, value=fills[0]))


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: LazyArray, window_shape: Any, axis: Any = None, **_: Any) -> LazyArray:
    np.lib.stride_tricks.sliding_window_view(stand_in(x.shape), window_shape, axis)
    rank, widths = x.ndim, np.atleast_1d(window_shape).tolist()
    axes = range(rank) if axis is None else np.atleast_1d(axis).tolist()
    for width, one in zip(widths, axes, strict=True):
        number = one % rank
        indices = np.arange(x.shape[number] - width + 1)[:, None] + np.arange(width)
        runs = _reordered(np.moveaxis, LazyArray(x.tensor.take(indices, number)), number + 1, -1)
        x = LazyArray(Selection.whole(runs.tensor, Windows(x.selection, number, width)))
    return x


@implements(np.unravel_index)
def _unravel_index(indices: LazyArray, shape: Sequence[int]) -> tuple[Any, ...]:
    return tuple(indices // math.prod(shape[at + 1 :]) % n for at, n in enumerate(shape))
