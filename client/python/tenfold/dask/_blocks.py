"""Cuts a reduction's operands into blocks, one for each task."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence, Set
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks

from tenfold._nodes import parts_of
from tenfold._tensor import LazyTensor, RemoteTensor
from tenfold.dask._clone import computed_after
from tenfold.dask._operands import Operands

Chunks: TypeAlias = tuple[tuple[int, ...], ...]
Index: TypeAlias = tuple[int, ...]

# What is stored in one piece is cut into runs of about this many elements.
_RUN_ELEMENTS = 1 << 18


class Blocks:
    """Operands on one grid. A Dask array among them has a chunk for each block."""

    def __init__(self, tensors: dict[str, Any], chunks: Chunks) -> None:
        self.tensors, self.chunks = tensors, chunks
        self.grid = tuple(map(len, chunks))
        self.count = math.prod(self.grid)
        self.arrays = {role: x for role, x in tensors.items() if isinstance(x, da.Array)}
        self._starts = [[0, *itertools.accumulate(extents)] for extents in chunks]

    def span(self, axes: Set[int]) -> bool:
        """Whether each block has all of these axes."""
        return all(self.grid[axis] == 1 for axis in axes)

    def groups(self, reduced: Set[int]) -> Iterator[Index]:
        """The blocks of a result, with 0 for each reduced axis."""
        return np.ndindex(*(1 if axis in reduced else n for axis, n in enumerate(self.grid)))

    def box(self, block: Index) -> tuple[slice, ...]:
        return tuple(slice(at[n], at[n + 1]) for at, n in zip(self._starts, block, strict=True))

    def views(self, block: Index, whole: Set[int] = frozenset()) -> dict[str, LazyTensor]:
        """The block of each operand that is no Dask array, with all of the axes in `whole`."""
        box = [slice(None) if axis in whole else side for axis, side in enumerate(self.box(block))]
        return {
            role: x[tuple(slice(None) if n == 1 else s for n, s in zip(x.shape, box, strict=True))]
            for role, x in self.tensors.items()
            if role not in self.arrays
        }

    def keys(self, block: Index) -> list[Any]:
        """The keys of the others' blocks."""
        return [
            (x.name, *(0 if n == 1 else at for n, at in zip(x.numblocks, block, strict=True)))
            for x in self.arrays.values()
        ]

    def again(self, after: Sequence[Any]) -> Blocks:
        """The same blocks, computed anew after those tasks, so that none waits in memory."""
        if not self.arrays:
            return self
        arrays = {role: computed_after(x, after) for role, x in self.arrays.items()}
        return Blocks({**self.tensors, **arrays}, self.chunks)


def cut(operands: Operands, reduced: Set[int], limit: int, whole_groups: bool) -> Blocks:
    """Blocks of about `limit` bytes. With `whole_groups` they span `reduced`, if that can be."""
    shape, largest = operands.shape, operands.largest
    own = largest.chunks if isinstance(largest, da.Array) else _chunks_of(largest)
    chunks = [
        tuple(filter(None, extents)) if sum(extents) == n > 0 else (n,)
        for extents, n in zip(own, shape, strict=True)
    ]
    most = max(limit // largest.dtype.itemsize, 1)
    group = math.prod(shape[axis] for axis in reduced)
    kept = [axis for axis in range(len(shape)) if axis not in reduced]
    if whole_groups and (group <= most or 0 in shape or not operands.are_held):
        for axis in reduced:
            chunks[axis] = (shape[axis],)
        for axis in kept if operands.are_held else ():
            chunks[axis] = _split(chunks[axis], _room(chunks, axis, most))
    # Growing along the reduced axes first leaves the fewest states to merge.
    for axis in [*sorted(reduced, reverse=True), *reversed(kept)]:
        chunks[axis] = _joined(chunks[axis], _room(chunks, axis, most))
    tensors = {
        role: x.rechunk(
            tuple(c if n == sum(c) else -1 for n, c in zip(x.shape, chunks, strict=True))
        )
        if isinstance(x, da.Array)
        else x
        for role, x in operands.tensors.items()
    }
    return Blocks(tensors, tuple(chunks))


def cut_output(
    tensor: LazyTensor, most: int, whole: Set[int], unit: Sequence[int] | None = None
) -> Chunks:
    """Blocks of about `most` elements, which span the axes in `whole` and are made of `unit`s."""
    own = _chunks_of(tensor) if unit is None else normalize_chunks(tuple(unit), tensor.shape)
    chunks = [(n,) if axis in whole or not n else own[axis] for axis, n in enumerate(tensor.shape)]
    for axis in reversed(range(tensor.ndim)):
        chunks[axis] = _joined(chunks[axis], _room(chunks, axis, most))
    return tuple(chunks)


def _room(chunks: Sequence[tuple[int, ...]], axis: int, most: int) -> int:
    """How long a block of `most` elements may be along `axis`."""
    across = math.prod(max(extents) for other, extents in enumerate(chunks) if other != axis)
    return max(most // max(across, 1), 1)


def _split(extents: tuple[int, ...], room: int) -> tuple[int, ...]:
    return tuple(min(room, n - at) for n in extents for at in range(0, n, room)) or extents


def _joined(extents: tuple[int, ...], room: int) -> tuple[int, ...]:
    """Neighbours joined into runs of like lengths, up to `room`."""
    total = sum(extents)
    even = total / max(math.ceil(total / room), 1)
    runs = [extents[0]]
    for extent in extents[1:]:
        if runs[-1] < even and runs[-1] + extent <= room:
            runs[-1] += extent
        else:
            runs.append(extent)
    return tuple(runs)


def _chunks_of(tensor: LazyTensor) -> Chunks:
    chunk = _stored_chunk(tensor)
    if chunk is None:
        chunk = tuple(
            max(_RUN_ELEMENTS // max(math.prod(tensor.shape[axis + 1 :]), 1), 1)
            for axis in range(tensor.ndim)
        )
    chunks: Chunks = normalize_chunks(chunk, tensor.shape)
    return chunks


def _stored_chunk(tensor: LazyTensor) -> tuple[int, ...] | None:
    """The chunk of the first file in `tensor`. It only guides the cuts, so a guess does no harm."""
    hints = (one.chunk_hint for one in parts_of([tensor]) if isinstance(one, RemoteTensor))
    return next((hint for hint in hints if hint and len(hint) == tensor.ndim), None)
