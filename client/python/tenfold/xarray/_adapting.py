"""Hooks that let Tenfold's arrays through where xarray expects Dask's, or NumPy's."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing
from xarray.core.utils import Frozen

from tenfold._embedded import Embedded
from tenfold._numpy import LazyArray
from tenfold._numpy.computing import compute
from tenfold._numpy.dispatch import fallback
from tenfold.xarray import _switch
from tenfold.xarray._ahead import expect, opening_ahead
from tenfold.xarray._file import Reader
from tenfold.xarray._file_array import FileArray, is_lazy, lazy_array_of, make_lazy
from tenfold.xarray._hooks import hook
from tenfold.xarray._manager import Manager


@hook("backends.api._protect_dataset_variables_inplace")
def _opened(original: Any, dataset: xr.Dataset, *args: Any, **options: Any) -> None:
    """xarray would wrap the variables, and so hide that they are lazy."""
    if any(lazy_array_of(variable) is not None for variable in dataset.variables.values()):
        make_lazy(dataset)
    else:
        original(dataset, *args, **options)


@hook("backends.api.open_mfdataset")
def _open_many(original: Any, *args: Any, **options: Any) -> Any:
    """Fetches the files ahead, unless `parallel` has Dask open them.

    Dask runs the user's `preprocess` between files, and that could open one with other options.
    """
    is_parallel = inspect.signature(original).bind(*args, **options).arguments.get("parallel")
    with opening_ahead(in_turn=not is_parallel):
        return original(*args, **options)


@hook("backends.common._find_absolute_paths")
def _paths(original: Any, paths: Any, **options: Any) -> Any:
    """The engine expands a pattern, since the files may be beside a server or in a bucket."""
    engine = options.get("engine")
    if getattr(engine, "__name__", engine) not in ("tenfold", "TenfoldBackend"):
        return original(paths, **options)
    client = {**options, **(options.get("backend_kwargs") or {})}.get("client") or _switch.client()
    is_here = client is None or isinstance(client._transport, Embedded)
    if isinstance(paths, str) and ("://" in paths or not is_here):
        found = Reader(client).files(paths)
    elif is_here:
        found = original(paths, **options)
    else:
        found = [os.fspath(paths)] if isinstance(paths, os.PathLike) else list(paths)
    expect(found)
    return found


@hook("core.utils.contains_only_chunked_or_numpy")
def _suits_flox(original: Any, obj: Any) -> bool:
    return not is_lazy(obj) and original(obj)


@hook("core.groupby._resolve_group")
def _labels(original: Any, *args: Any, **options: Any) -> Any:
    """The groups decide the result's shape, so lazy labels are computed."""
    group = original(*args, **options)
    return (
        group.copy(deep=False, data=fallback("groupby", np.asarray, group.data))
        if is_lazy(group)
        else group
    )


@hook("core.duck_array_ops.einsum")
def _einsum(original: Any, *args: Any, **options: Any) -> Any:
    """opt_einsum would take the sum apart."""
    return (np.einsum if any(isinstance(x, LazyArray) for x in args) else original)(
        *args, **options
    )


@hook("Dataset.isel", "DataArray.isel")
def _isel(original: Any, obj: Any, indexers: Any = None, *args: Any, **options: Any) -> Any:
    """Lazy indices are computed once, and not for each variable and coordinate that they index."""

    def computed(given: Any) -> Any:
        return {name: x.compute() if is_lazy(x) else x for name, x in given.items()}

    indexers = computed(indexers) if isinstance(indexers, Mapping) else indexers
    return original(obj, indexers, *args, **computed(options))


@hook("core.indexing._assert_not_chunked_indexer")
def _lazy_indices(original: Any, indexer: tuple[Any, ...]) -> None:
    """xarray refuses chunked indices, but the engine can take by lazy ones, as `idxmax` does."""
    original(tuple(x for x in indexer if not isinstance(x, LazyArray)))


@hook("namedarray.pycompat.is_0d_dask_array")
def _lazy_index(original: Any, x: Any) -> bool:
    """A single index drops its dimension."""
    return x.ndim == 0 if isinstance(x, LazyArray) else bool(original(x))


@hook("core.common.get_chunksizes")
def _chunksizes(original: Any, variables: Any) -> Any:
    """Tenfold's chunks have no bearing on computing, so those of two variables need not agree."""
    every = list(variables)
    ours = {dim: n for x in every[::-1] if is_lazy(x) for dim, n in x.chunksizes.items()}
    return Frozen({**ours, **original([x for x in every if not is_lazy(x)])})


@hook("backends.zarr.ZarrStore.set_variables")
def _any_chunks_are_safe(
    original: Any, store: Any, variables: Any, *args: Any, **options: Any
) -> None:
    """One thread writes Tenfold's arrays, so their chunks need not line up with the store's."""
    was_safe = store._safe_chunks
    store._safe_chunks &= any(x.chunks and not is_lazy(x) for x in variables.values())
    try:
        original(store, variables, *args, **options)
    finally:
        store._safe_chunks = was_safe


@hook("namedarray.daskmanager.DaskManager.from_array")
def _to_dask(original: Any, manager: Any, data: Any, *args: Any, **options: Any) -> Any:
    """For `chunked_array_type="dask"`, whose chunks must be NumPy's."""
    if isinstance(data, LazyArray):
        data = indexing.ImplicitToExplicitIndexingAdapter(
            FileArray(data.copy()), indexing.OuterIndexer
        )
    return original(manager, data, *args, **options)


@hook("Dataset.load")
def _load_beside_dask(original: Any, dataset: xr.Dataset, **options: Any) -> Any:
    """xarray refuses to compute arrays of two kinds."""
    variables = dataset.variables.values()
    if any(x.chunks and not is_lazy(x) for x in variables):
        ours = [x for x in variables if is_lazy(x)]
        for variable, values in zip(ours, compute(*(x.data for x in ours)), strict=True):
            variable.data = values
    return original(dataset, **options)


@hook("backends.common.ArrayWriter.sync")
def _write_beside_dask(original: Any, writer: Any, *args: Any, **options: Any) -> Any:
    """xarray refuses to write arrays of two kinds together, so Tenfold's are written first."""
    rows = list(zip(writer.sources, writer.targets, writer.regions, strict=True))
    ours = [row for row in rows if isinstance(row[0], LazyArray)]
    if 0 < len(ours) < len(rows):
        sources, targets, regions = zip(*ours, strict=True)
        Manager().store(sources, targets, regions=regions)
        theirs = [row for row in rows if not isinstance(row[0], LazyArray)]
        writer.sources, writer.targets, writer.regions = map(list, zip(*theirs, strict=True))
    return original(writer, *args, **options)
