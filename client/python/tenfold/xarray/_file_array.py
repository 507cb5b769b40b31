"""A variable's elements in a file, which xarray indexes without reading them."""

from __future__ import annotations

from typing import Any

import numpy as np
from xarray.core import indexing

from tenfold._dtypes import Array
from tenfold._steps import concatenate
from tenfold._tensor import LazyTensor

# Each run of an index array is a part of a concatenation, and repeats the file's name in a request.
_MOST_RUNS = 1000


class FileArray(indexing.ExplicitlyIndexedNDArrayMixin):
    """Immutable. Indexing gives another, as long as views can say what was selected."""

    __slots__ = ("_runs", "tensor")

    def __init__(self, tensor: LazyTensor, runs: int = 1) -> None:
        self.tensor, self._runs = tensor, runs

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    def __repr__(self) -> str:
        return f"FileArray({self.tensor!r})"

    def get_duck_array(self) -> Array:
        return with_nan(self.tensor.read())

    def transpose(self, order: Any) -> FileArray:
        return FileArray(self.tensor.transpose(order), self._runs)

    def __getitem__(self, indexer: indexing.ExplicitIndexer) -> FileArray:
        return FileArray(self.tensor[indexer.tuple], self._runs)

    def _oindex_get(self, indexer: indexing.OuterIndexer) -> Any:
        key = indexer.tuple
        tensor = self.tensor[tuple(slice(None) if np.ndim(item) else item for item in key)]
        runs = self._runs
        for axis, item in enumerate(item for item in key if not isinstance(item, int)):
            if not isinstance(item, np.ndarray):
                continue
            slices = _runs_of(item, tensor.shape[axis])
            runs *= len(slices)
            if runs > _MOST_RUNS:
                return self._picked(indexer)
            parts = [tensor[(*[slice(None)] * axis, run)] for run in slices]
            tensor = concatenate(parts, axis) if parts[1:] else parts[0]
        return FileArray(tensor, runs)

    def _vindex_get(self, indexer: indexing.VectorizedIndexer) -> Any:
        return self._picked(indexer)

    def _picked(self, indexer: indexing.ExplicitIndexer) -> Any:
        """Reads the box around the selected elements, and picks them from it."""
        return indexing.explicit_indexing_adapter(
            indexer,
            self.shape,
            indexing.IndexingSupport.BASIC,
            lambda key: FileArray(self.tensor[key]).get_duck_array(),
        )

    def __setitem__(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        raise TypeError("this variable is in a file; call load() before changing it")

    def _oindex_set(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        self[indexer] = value

    def _vindex_set(self, indexer: indexing.ExplicitIndexer, value: Any) -> None:
        self[indexer] = value


def _runs_of(indices: Array, extent: int) -> list[slice]:
    """Slices that give these indices, end to end."""
    if ((indices < -extent) | (indices >= extent)).any():
        raise IndexError(f"an index is out of bounds for an axis of size {extent}")
    if not indices.size:
        return [slice(0)]
    indices = indices % extent
    steps = np.diff(indices)
    step = int(steps[0]) if steps.size and steps[0] > 0 and (steps == steps[0]).all() else 1
    runs = np.split(indices, np.flatnonzero(steps != step) + 1)
    return [slice(int(run[0]), int(run[-1]) + 1, step) for run in runs]


def with_nan(array: Any, dtype: Any = None) -> Array:
    """A plain array, with NaN for what is masked. Integers become floats if need be."""
    data = np.asarray(array, dtype)
    if not np.ma.is_masked(array):
        return data
    floats = np.float64 if data.dtype.kind in "biu" else data.dtype
    return np.where(array.mask, np.array(np.nan, floats), data.astype(floats, copy=False))
