"""Holds the files behind Dask arrays to one version, if xarray made the arrays of Tenfold's.

Which chunks a block was computed from is not known. So each file has one snapshot, before any chunk
is read, and one check for each pass, after all have been.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from tenfold._stat_calls import Snapshot
from tenfold._tensor import LazyTensor


class FilesBehind:
    """It is false if there are none."""

    def __init__(self, arrays: Iterable[Any], timeout: float | None) -> None:
        layers = {name: layer for x in arrays for name, layer in x.dask.layers.items()}
        found = {name: own for name in sorted(layers) if (own := _files_in(layers[name]))}
        self._name = f"snapshots-behind-{tokenize(list(found), timeout)}"
        self._takers = [
            functools.partial(_snapshot, x, timeout) for files in found.values() for x in files
        ]

    def __bool__(self) -> bool:
        return bool(self._takers)

    def snapshots(self) -> Delayed:
        layer: dict[Any, Any] = {(self._name, at): (take,) for at, take in enumerate(self._takers)}
        layer[self._name] = (_nothing, *layer)
        return Delayed(self._name, HighLevelGraph.from_collections(self._name, layer))

    def checks(self, key: str, after: Iterable[Any]) -> dict[Any, Any]:
        """Tasks that give `key` once those `after` are done, if no file has changed."""
        read = f"read-{key}"
        # The values stay on their workers.
        done = {(read, at): (_nothing, one) for at, one in enumerate(after)}
        checks = {
            (f"one-of-{key}", at): (take, (self._name, at), read)
            for at, take in enumerate(self._takers)
        }
        return {**done, read: (_nothing, *done), **checks, key: (_nothing, *checks)}


def _files_in(layer: Any) -> list[LazyTensor]:
    return [file for x in _constants(layer) for file in _files_of(x)]


def _constants(layer: Any) -> Iterator[Any]:
    """Where `dask.array.from_array` puts its array: in a layer of its own, or inline."""
    if isinstance(layer, Blockwise):
        yield from (value for value, axes in layer.indices if axes is None)
        yield from getattr(getattr(layer, "task", None), "args", ())
    elif isinstance(layer, MaterializedLayer) and len(layer) == 1:
        yield from layer.values()


def _files_of(x: Any) -> list[LazyTensor]:
    if type(x).__name__ == "DataNode":
        x = x.value
    while type(x).__module__.startswith("xarray.") and hasattr(x, "array"):
        x = x.array
    # Importing the class would import xarray.
    is_ours = type(x).__module__.startswith("tenfold.xarray.")
    return [x.lazy.tensor] if is_ours and x.lazy.tensor.transport else []


def _snapshot(tensor: LazyTensor, timeout: float | None, earlier: str = "", *_: object) -> Any:
    """By the engine that reads the chunks, which need not be the one that reduces them."""
    assert tensor.transport is not None
    return tensor.transport.run(Snapshot(tensor, earlier, timeout))


def _nothing(*_: object) -> None:
    pass
