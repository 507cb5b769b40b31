"""A file's variable as xarray expects a backend's: selecting is lazy, and all else reads it."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from tenfold._dtypes import Array
from tenfold._numpy import LazyArray

# What `xarray.concat` and `xarray.broadcast` ask of a backend's array.
_LAZY_FUNCTIONS = (np.broadcast_to, np.concatenate, np.result_type, np.stack)


class FileArray(indexing.ExplicitlyIndexedNDArrayMixin):
    """It has NumPy's protocols so that joining files reads nothing."""

    __slots__ = ("lazy",)

    def __init__(self, lazy: LazyArray) -> None:
        self.lazy = lazy

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lazy.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.lazy.dtype

    def get_duck_array(self) -> Array:
        return self.lazy.compute()

    def __getitem__(self, indexer: Any) -> Any:
        return self._oindex_get(indexer)

    def _oindex_get(self, indexer: Any) -> FileArray:
        return FileArray(LazyArray(self.lazy.selection.select(indexer.tuple)))

    def _vindex_get(self, indexer: indexing.VectorizedIndexer) -> Any:
        return _wrapped(indexing.as_indexable(self.lazy).vindex[indexer])

    def transpose(self, order: Any) -> FileArray:
        return FileArray(self.lazy.transpose(order))

    def astype(self, dtype: Any, **options: Any) -> Any:
        return _wrapped(self.lazy.astype(dtype, **options))

    def __setitem__(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        raise TypeError("this variable is in a file; call load() before changing it")

    def _oindex_set(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        self[indexer] = value

    def _vindex_set(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        self[indexer] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*_unwrapped(inputs, reads=True), **options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        reads = function not in _LAZY_FUNCTIONS
        options = {name: _unwrapped(x, reads) for name, x in options.items()}
        result = function(*_unwrapped(args, reads), **options)
        # Beside a LazyArray, it is one too.
        arrays = args[0] if isinstance(args[0], (list, tuple)) else args
        return result if any(isinstance(x, LazyArray) for x in arrays) else _wrapped(result)

    def __repr__(self) -> str:
        return f"FileArray(shape={self.shape}, dtype={self.dtype})"


def _wrapped(x: Any) -> Any:
    return FileArray(x) if isinstance(x, LazyArray) else x


def _unwrapped(x: Any, reads: bool) -> Any:
    if type(x) in (list, tuple):
        return type(x)(_unwrapped(one, reads) for one in x)
    if isinstance(x, FileArray):
        return x.get_duck_array() if reads else x.lazy
    return x


def unwrapped(data: Any) -> LazyArray | None:
    """The lazy array that a Variable's data is or holds, unless it has been read."""
    # Opening and chunking add these. They hold a NumPy array once it is read or written.
    wrappers = (
        indexing.MemoryCachedArray,
        indexing.CopyOnWriteArray,
        indexing.ImplicitToExplicitIndexingAdapter,
        indexing.NdArrayLikeIndexingAdapter,
    )
    while isinstance(data, wrappers):
        data = data.array
    data = data.lazy if isinstance(data, FileArray) else data
    return data if isinstance(data, LazyArray) else None


def lazy_array_of(variable: xr.Variable) -> LazyArray | None:
    return unwrapped(variable._data)


def is_lazy(*objects: Any) -> bool:
    """Whether any of these Variables, DataArrays or Datasets has a LazyArray for its data."""
    return any(isinstance(x._data, LazyArray) for obj in objects for x in _variables_of(obj))


def _variables_of(obj: Any) -> list[xr.Variable]:
    if isinstance(obj, xr.Dataset):
        return list(obj.data_vars.variables.values())
    variable = obj.variable if isinstance(obj, xr.DataArray) else obj
    return [variable] if isinstance(variable, xr.Variable) else []


def make_lazy(opened: xr.Dataset) -> None:
    """In place. Scalars are read, and so is what xarray has yet to decode: times and text."""
    for variable in opened.variables.values():
        array = lazy_array_of(variable)
        if array is not None and variable.ndim:
            variable.data = array
        else:
            variable.load()
