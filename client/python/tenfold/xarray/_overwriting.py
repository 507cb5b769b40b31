"""Hooks for writing over what is still to be read. xarray empties a file before it computes."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from tenfold._nodes import parts_of
from tenfold._numpy import LazyArray
from tenfold._numpy.array import held
from tenfold._numpy.computing import engine_of
from tenfold._numpy.storing import spooled
from tenfold._proto import Message, pb
from tenfold._sources import Place
from tenfold.xarray._file_array import lazy_array_of
from tenfold.xarray._hooks import hook


@hook("backends.writers.to_netcdf", "backends.writers.to_zarr")
def _write(original: Any, dataset: xr.Dataset, *args: Any, **options: Any) -> Any:
    given = inspect.signature(original).bind(dataset, *args, **options).arguments
    # In any other mode, the arrays of a store that are not written stay as they are.
    names = set(dataset.variables) if "store" in given and given.get("mode") != "w" else None
    target = given.get("path_or_file", given.get("store"))
    return original(_apart_from([target], dataset, names), *args, **options)


@hook("backends.writers.save_mfdataset")
def _write_many(original: Any, datasets: Any, paths: Any, *args: Any, **options: Any) -> Any:
    paths = list(paths)
    apart = [_apart_from(paths, x) if isinstance(x, xr.Dataset) else x for x in datasets]
    return original(apart, paths, *args, **options)


def _apart_from(
    targets: Collection[Any], dataset: xr.Dataset, names: Collection[Any] | None = None
) -> xr.Dataset:
    """With the variables that read the targets, or just the arrays `names` there, computed."""
    paths = [path for path in map(_existing_path, targets) if path]
    arrays = {
        name: array
        for name, variable in dataset.variables.items()
        if paths and (array := lazy_array_of(variable)) is not None and _reads(array, paths, names)
    }
    if not arrays:
        return dataset
    apart = dataset.copy(deep=False)
    for (name, array), values in zip(arrays.items(), spooled(list(arrays.values())), strict=True):
        apart.variables[name].data = held(values).rechunk(array.chunks)
    return apart


def _existing_path(target: Any) -> str | None:
    """Zarr's stores and fsspec's mappings have theirs as `root`."""
    if not isinstance(target, (str, os.PathLike)):
        target = getattr(target, "root", None)
    if not isinstance(target, (str, os.PathLike)):
        return None
    if "://" in (path := os.fspath(target).removeprefix("file://")):
        return path
    local = Path(path).expanduser()
    return str(local) if local.exists() else None


def _files_of(array: LazyArray) -> Iterator[Message]:
    places = {x.source.name for x in parts_of([array.tensor]) if isinstance(x.source, Place)}
    return (pb.Operand.FromString(place).file for place in places)


def _reads(array: LazyArray, targets: Collection[str], names: Collection[Any] | None) -> bool:
    is_here = engine_of(array) is None
    return any(
        _overlaps(path, target, is_here)
        for file in _files_of(array)
        if names is None or not file.name or file.name.rpartition("/")[2] in names
        for path in filter(None, (file.path, *file.more_paths))
        for target in targets
    )


def _overlaps(path: str, target: str, is_here: bool) -> bool:
    """A server may see the same directory by another path, so there a like name is enough."""
    if not is_here or "://" in path + target:
        return Path(target).name in re.split("[/:]", path)
    read, written = Path(path).resolve(), Path(target).resolve()
    if read.is_relative_to(written) or written.is_relative_to(read):
        return True
    return read.exists() and read.samefile(written)
