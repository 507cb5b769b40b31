"""The chunk manager, through which xarray computes, writes and chunks Tenfold's arrays."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
from xarray.core import indexing, nputils
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint, list_chunkmanagers

from tenfold._numpy import LazyArray
from tenfold._numpy.array import as_array, axes_of, can_hold, held
from tenfold._numpy.chunks import CHUNK_BYTES, normalized
from tenfold._numpy.computing import compute
from tenfold._numpy.dispatch import dispatch, fallback
from tenfold._numpy.reductions import statistic
from tenfold._numpy.storing import store
from tenfold.xarray._file_array import unwrapped
from tenfold.xarray._functions import apply_gufunc, name_of

NAME = "tenfold"


class Manager(ChunkManagerEntrypoint[Any]):
    def __init__(self) -> None:
        self.array_cls = LazyArray

    def chunks(self, data: LazyArray) -> Any:
        return data.chunks

    def normalize_chunks(
        self,
        chunks: Any,
        shape: Any = None,
        limit: Any = None,
        dtype: Any = None,
        previous_chunks: Any = None,
    ) -> Any:
        return normalized(chunks, shape, np.dtype(dtype).itemsize)

    def get_auto_chunk_size(self) -> int:
        return CHUNK_BYTES

    def from_array(self, data: Any, chunks: Any, **options: Any) -> Any:
        """Arrays in memory become Tenfold's. Dask's, and other engines' files, go to Dask."""
        if (ours := unwrapped(data)) is not None:
            return ours.rechunk(chunks)
        inner = data.array if isinstance(data, indexing.ImplicitToExplicitIndexingAdapter) else data
        if isinstance(inner, np.ndarray):
            return as_array(inner).rechunk(chunks) if can_hold(inner.dtype) else inner
        if (dask := list_chunkmanagers().get("dask")) is None:
            return inner
        return (
            dask.rechunk(data, chunks)
            if dask.is_chunked_array(data)
            else dask.from_array(data, chunks, **options)
        )

    def compute(self, *data: Any, timeout: Any = None, progress: Any = None, **_: Any) -> Any:
        ours = [x for x in data if isinstance(x, LazyArray)]
        values = iter(compute(*ours, timeout=timeout, progress=progress))
        return tuple(next(values) if isinstance(x, LazyArray) else x for x in data)

    def persist(self, *data: Any, **options: Any) -> Any:
        pairs = zip(data, self.compute(*data, **options), strict=True)
        return tuple(
            held(values).rechunk(x.chunks) if values is not x else x for x, values in pairs
        )

    def store(self, sources: Any, targets: Any, **options: Any) -> Any:
        known = {name: options.get(name) for name in ("regions", "timeout", "progress")}
        if options.get("compute", True):
            return store(sources, targets, **known)
        import dask  # xarray gives a Delayed then, whatever the arrays.

        return dask.delayed(lambda: store(sources, targets, **known))()

    @property
    def array_api(self) -> Any:
        return types.SimpleNamespace(full=_full)

    def reduction(
        self,
        arr: LazyArray,
        func: Any,
        combine_func: Any = None,
        aggregate_func: Any = None,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
    ) -> Any:
        """xarray uses it for the first and the last element that is not NaN."""
        ends = {nputils.nanfirst: "first", nputils.nanlast: "last"}
        op = ends.get(getattr(func, "keywords", {}).get("op"))  # type: ignore[arg-type]

        def form(x: LazyArray, axis: Any, keepdims: bool) -> LazyArray:
            return statistic(str(op), x, axes_of(axis, x.ndim), True, keepdims=keepdims)

        options = {"axis": axis, "keepdims": keepdims}
        return dispatch(op or name_of(func), form if op else None, func, [arr], options)

    def apply_gufunc(self, func: Any, signature: str, *args: Any, **options: Any) -> Any:
        return apply_gufunc(func, signature, args, **options)

    def map_blocks(self, func: Any, *args: Any, **options: Any) -> Any:
        for name in ("dtype", "chunks", "drop_axis", "new_axis"):
            options.pop(name, None)
        return fallback(name_of(func), func, *args, **options)

    def unify_chunks(self, *args: Any, **_: Any) -> Any:
        pairs = list(zip(args[::2], args[1::2], strict=True))
        sizes = {
            dim: own for x, dims in pairs[::-1] for dim, own in zip(dims, x.chunks, strict=True)
        }
        return sizes, [x.rechunk([sizes[dim] for dim in dims]) for x, dims in pairs]

    def shuffle(self, x: Any, indexer: list[list[int]], axis: int, chunks: Any) -> Any:
        return np.take(x, np.concatenate(indexer), axis)


def _full(shape: Any, fill_value: Any, dtype: Any, chunks: Any, **_: Any) -> Any:
    if not can_hold(np.dtype(dtype)):
        return np.full(shape, fill_value, dtype)
    return as_array(np.broadcast_to(np.array(fill_value, dtype), shape)).rechunk(chunks)


class _Bystander(Manager):
    """xarray makes a lone manager the default, whatever its options say. This one is the second."""

    def is_chunked_array(self, data: Any) -> bool:
        return False


def register() -> None:
    """Adds the manager to xarray's, and never removes it, since lazy arrays outlive `enable`.

    It is no entry point, which would change xarray's behaviour for whoever installs Tenfold.
    """
    managers = list_chunkmanagers()
    managers.setdefault(NAME, Manager())
    if len(managers) == 1:
        managers[f"{NAME}-bystander"] = _Bystander()
