"""NumPy's indexing, and assignment to what an index selects."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tenfold._numpy.array import LazyArray, as_array, with_assigned
from tenfold._numpy.dispatch import UnsupportedError, implements

# An assignment notes, for each index of the axes that it names, which value goes there.
_MOST_ASSIGNED_INDICES = 1 << 24


def _items(key: Any, shape: tuple[int, ...]) -> tuple[list[Any], bool]:
    """An integer, a slice or an array of integers for each axis, and None for each new one.

    The second value tells whether anything stands between the key's arrays and integers.
    """
    given = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    places = [at for at, item in enumerate(given) if isinstance(item, int) or _is_array(item)]
    is_split = bool(places) and places[-1] - places[0] >= len(places)
    named = sum(
        item.ndim if _is_mask(item) else item is not None and item is not ... for item in given
    )
    dots = sum(item is ... for item in given)
    if named > len(shape) or dots > 1:
        raise IndexError(f"too many indices for an array of rank {len(shape)}")
    items: list[Any] = []
    for item in given if dots else [*given, ...]:
        if item is ...:
            items += [slice(None)] * (len(shape) - named)
        elif _is_mask(item):
            axis = sum(one is not None for one in items)
            if item.shape != shape[axis : axis + item.ndim]:
                raise IndexError(f"a mask of shape {item.shape} does not match the axes of {shape}")
            items += np.nonzero(np.asarray(item))
        else:
            items.append(item)
    return items, is_split


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, LazyArray) and not item.is_in_memory:
        index: Any = item
    else:
        index = np.asarray(item, np.intp if isinstance(item, list) and not item else None)
    if index.dtype.kind not in "biu":
        raise IndexError(
            "an array is indexed by integers, slices, ..., None and arrays of integers or bools"
        )
    if index.dtype == bool and not index.ndim:
        raise UnsupportedError
    return int(index) if isinstance(index, np.ndarray) and not index.ndim else index


def _is_array(item: Any) -> bool:
    return isinstance(item, (np.ndarray, LazyArray))


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == bool


@implements(operator.getitem)
def _getitem(array: LazyArray, key: Any) -> LazyArray:
    items, is_split = _items(key, array.shape)
    indices = [item for item in items if _is_array(item)]
    if not indices:
        return LazyArray(array.selection.select(items))
    try:
        points = np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        raise IndexError("the arrays of an index do not broadcast together") from None
    view = LazyArray(array.selection.select([slice(None) if _is_array(x) else x for x in items]))
    left = [item for item in items if not isinstance(item, int)]
    axes = [axis for axis, item in enumerate(left) if _is_array(item)]
    if is_split:  # NumPy then puts the points first.
        view = view.transpose([*axes, *(axis for axis in range(view.ndim) if axis not in axes)])
    before = (slice(None),) * (0 if is_split else axes[0])
    if not _is_outer(indices):
        return LazyArray(view.tensor[(*before, *(as_array(index).tensor for index in indices))])
    after = view.shape[len(before) + len(axes) :]
    keys = [*before, *(index.ravel() for index in indices), *[slice(None)] * len(after)]
    outer = LazyArray(view.selection.select(keys))
    result: LazyArray = outer.reshape((*view.shape[: len(before)], *points, *after))
    return result


def _is_outer(indices: list[Any]) -> bool:
    """Whether each varies along one axis of its own, in order, as those of `np.ix_` do."""
    if any(isinstance(index, LazyArray) for index in indices):
        return False
    varying = [[at - x.ndim for at, n in enumerate(x.shape) if n != 1] for x in indices]
    every = [axis for own in varying for axis in own]
    return all(len(own) <= 1 for own in varying) and every == sorted(set(every))


@implements(with_assigned)
def _with_assigned(array: LazyArray, key: Any, value: Any) -> Any:
    """The array with new values, which are taken to their places and chosen there by `where`."""
    if not hasattr(value, "dtype"):
        value = np.array(value, array.dtype)
    value = as_array(value).astype(array.dtype)
    if getattr(key, "dtype", None) == bool and key.shape == array.shape and not value.ndim:  # noqa: E721
        return np.where(key, value, array)
    items, is_split = _items(key, array.shape)
    named = [axis for axis, item in enumerate(items) if _is_array(item) or item != slice(None)]
    if not named:
        return np.broadcast_to(value, array.shape)
    first, end = 0 if is_split else named[0], named[-1] + 1
    before, span, after = array.shape[:first], array.shape[first:end], array.shape[end:]
    if any(item is None for item in items) or math.prod(span) > _MOST_ASSIGNED_INDICES:
        raise UnsupportedError
    sources = np.full(span, -1)
    within = tuple(np.asarray(item) if _is_array(item) else item for item in items[first:end])
    places = np.shape(sources[within])
    sources[within] = np.arange(math.prod(places)).reshape(places)
    spread = np.broadcast_to(value, (*before, *places, *after))
    if not spread.size:
        return array
    if value.ndim:
        listed: Any = spread.reshape((*before, -1, *after))
        value = listed[(*[slice(None)] * first, sources.clip(0))]
    is_new = (sources >= 0).reshape(span + (1,) * len(after))
    return np.broadcast_to(value, array.shape) if is_new.all() else np.where(is_new, value, array)
