"""Writes lazy arrays into anything that takes `target[box] = values`, in bounded memory.

One plan computes them all, so what they share is computed once. The engine's blocks come in any
order. They are gathered into tiles of the target's own chunks, and each tile is written as soon as
it is whole. Tiles that must wait beyond a budget do so in temporary files.
"""

from __future__ import annotations

import itertools
import math
import os
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenfold._compute import Compute
from tenfold._dtypes import Array
from tenfold._errors import ended_early
from tenfold._numpy.chunks import grown
from tenfold._numpy.computing import Lazy, gap_error, plans_of, reporting
from tenfold._proto import Message
from tenfold._results import Fetch, slot

_TILE_BYTES = 16 << 20
_MOST_WAITING_BYTES = 128 << 20


def store(
    arrays: Sequence[Lazy],
    targets: Sequence[Any],
    regions: Sequence[Sequence[slice] | None] | None = None,
    *,
    timeout: float | None = None,
    progress: Any = None,
) -> None:
    """A region is where in its target an array starts."""
    room = _Room()
    each = zip(arrays, targets, regions or [None] * len(arrays), strict=True)
    writers = [_Writer(array, target, region, room) for array, target, region in each]
    for transport, own in plans_of(arrays):
        with reporting(progress) as report:
            transport.run(_Store([writers[at] for at in own], timeout, report))


def spooled(arrays: Sequence[Lazy]) -> list[Array]:
    """Their values, from one plan. Beyond a budget they are in temporary files."""
    room = _Room()
    values = [np.asarray(room.take(array.shape, array.dtype)) for array in arrays]
    filled = [at for at, array in enumerate(arrays) if array.size]
    store([arrays[at] for at in filled], [values[at] for at in filled])
    return values


def _on_disk(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An array in a file that has no name, and so goes with it."""
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error, and not SIGBUS.
            os.posix_fallocate(file.fileno(), 0, math.prod(shape) * dtype.itemsize)
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


class _Room:
    """Gives arrays in memory while the budget lasts, and then in temporary files."""

    def __init__(self) -> None:
        self._left = _MOST_WAITING_BYTES

    def take(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size > self._left and shape:
            return _on_disk(shape, dtype)
        self._left -= size
        return np.empty(shape, dtype)

    def give_back(self, tile: Array) -> None:
        self._left += 0 if isinstance(tile, np.memmap) else tile.nbytes


class _Writer:
    """Gathers one array's blocks into tiles, and writes each tile once it is whole."""

    def __init__(
        self, array: Lazy, target: Any, region: Sequence[slice] | None, room: _Room
    ) -> None:
        self.array, self._target, self._room = array, target, room
        self._offsets = [0] * array.ndim
        if region:
            self._offsets = [one.indices(n)[0] for one, n in zip(region, target.shape, strict=True)]
        unit = getattr(target, "shards", None) or getattr(target, "chunks", None)
        elements = _TILE_BYTES // array.dtype.itemsize
        self._tile = grown(unit or [1] * array.ndim, array.shape, elements)
        self.begin()

    def begin(self) -> None:
        """A call that is tried again sends every block again."""
        self.unwritten = self.array.size
        #: The tiles that are begun, by their corners, each with how many elements it lacks.
        self._waiting: dict[tuple[int, ...], tuple[Array, int]] = {}

    def add(self, origin: Sequence[int], block: Array) -> None:
        start, size = np.array(origin, np.int64), np.array(self._tile, np.int64)
        stop = start + np.array(block.shape, np.int64)
        for corner in itertools.product(*map(range, start - start % size, stop, size)):
            low = np.array(corner, np.int64)
            high = np.minimum(low + size, np.array(self.array.shape, np.int64))
            if corner not in self._waiting:
                tile = self._room.take((high - low).tolist(), block.dtype)
                self._waiting[corner] = tile, tile.size
            tile, lacking = self._waiting.pop(corner)
            first, last = np.maximum(low, start), np.minimum(high, stop)
            part = block[_box(first - start, last - start)]
            tile[_box(first - low, last - low)] = part
            if lacking > part.size:
                self._waiting[corner] = tile, lacking - part.size
                continue
            self._target[_box(low + self._offsets, high + self._offsets)] = np.asarray(tile)
            self._room.give_back(tile)
            self.unwritten -= tile.size


def _box(start: Array, stop: Array) -> Any:
    return tuple(map(slice, start.tolist(), stop.tolist())) or ...


class _Store(Compute):
    def __init__(self, writers: Sequence[_Writer], timeout: float | None, progress: Any) -> None:
        tensors = [writer.array.filled for writer in writers]
        super().__init__(tensors, wrap=True, timeout=timeout, progress=progress)
        self._writers = writers
        self.on_reply = self._take

    def _take(self, reply: Message, fetch: Fetch) -> None:
        if reply.outputs:
            for writer in self._writers:
                writer.begin()
        if reply.HasField("block"):
            writer = self._writers[reply.block.output]
            values = fetch(*slot(reply.block.values)).view(writer.array.dtype)
            if reply.block.HasField("missing"):
                raise gap_error(values.dtype)
            writer.add(reply.block.origin, values)

    def receive(self, replies: Iterable[tuple[Message, Fetch]]) -> tuple[Any, ...]:
        for reply in replies:
            self._take(*reply)
        if any(writer.unwritten for writer in self._writers):
            raise ended_early()
        return ()
