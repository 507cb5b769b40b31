"""What an array shows of its source, and in which order the axes lie.

Selections compose, so any chain of them becomes a few nodes of the graph. They also keep in sight
the two sources that are best not treated as a whole: a join, of which a request names only the
parts that it needs, and sliding windows, which the engine reduces without laying them out.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenfold._numpy.picks import Picks, among_needed, as_slice, picked
from tenfold._rearranging import concatenate
from tenfold._sources import stand_in
from tenfold._tensor import LazyTensor

#: What is selected along one axis. An integer drops the axis, and None adds one.
Key: TypeAlias = int | slice | Picks | None


class Joined(NamedTuple):
    """Selections of one dtype, end to end."""

    parts: tuple[Selection, ...]
    axis: int


class Windows(NamedTuple):
    """Every run of `width` elements along one axis. A last axis goes along each run."""

    base: Selection
    axis: int
    width: int


class Selection:
    """An outer indexing, a transposition and a broadcast of `source`, in one. Immutable."""

    def __init__(
        self,
        source: LazyTensor,
        origin: Joined | Windows | None,
        picks: tuple[Picks, ...],
        axes: tuple[int | None, ...],
        shape: tuple[int, ...],
    ) -> None:
        self.source, self.shape = source, shape
        #: How the source was made, if in one of those ways.
        self.origin = origin
        #: For each axis of the source.
        self.picks = picks
        #: For each axis of the array, that of the source, or None if it repeats the elements.
        self.axes = axes

    @classmethod
    def whole(cls, source: LazyTensor, origin: Joined | Windows | None = None) -> Selection:
        shape = source.shape
        return cls(source, origin, tuple(map(range, shape)), tuple(range(len(shape))), shape)

    def select(self, keys: Sequence[Key]) -> Selection:
        """Outer indexing, with a key for each axis."""
        picks, own = list(self.picks), zip(self.axes, self.shape, strict=True)
        axes: list[int | None] = []
        shape = []
        for key in keys:
            axis, left = None, range(1)
            if key is not None:
                axis, extent = next(own)
                chosen = np.array([key]) if isinstance(key, int) else key
                left = picked(range(extent) if axis is None else picks[axis], chosen)  # type: ignore[assignment]
            if axis is not None:
                picks[axis] = left
            if not isinstance(key, int):
                axes.append(axis)
                shape.append(len(left))
        return Selection(self.source, self.origin, tuple(picks), tuple(axes), tuple(shape))

    def transpose(self, order: Sequence[int] | None) -> Selection:
        shape = stand_in(self.shape).transpose(order).shape
        axes = self.axes[::-1] if order is None else tuple(self.axes[axis] for axis in order)
        return Selection(self.source, self.origin, self.picks, axes, shape)

    def broadcast_to(self, shape: Any) -> Selection:
        new, rank = np.broadcast_to(stand_in(self.shape), shape).shape, len(self.shape)
        wide = self.select([*[None] * (len(new) - rank), *[slice(None)] * rank])
        extents = zip(wide.axes, wide.shape, new, strict=True)
        axes = tuple(axis if old == n else None for axis, old, n in extents)
        return Selection(self.source, self.origin, wide.picks, axes, new)

    def parts_along(self, axis: int) -> tuple[Selection, ...]:
        """Those of a join that it is all of, or else itself, so that appending does not nest."""
        is_join = isinstance(self.origin, Joined) and self.origin.axis == axis
        return self.origin.parts if is_join and self.tensor is self.source else (self,)  # type: ignore[union-attr]

    @functools.cached_property
    def tensor(self) -> LazyTensor:
        tensor, picks = (
            self._needed() if isinstance(self.origin, Joined) else (self.source, self.picks)
        )
        runs = [
            own if isinstance(own, range) else range(n)
            for own, n in zip(picks, tensor.shape, strict=True)
        ]
        if runs != list(map(range, tensor.shape)):
            tensor = tensor[tuple(map(as_slice, runs))]
        for axis, own in enumerate(picks):
            if not isinstance(own, range):
                tensor = tensor.take(own, axis)
        used = [axis for axis in self.axes if axis is not None]
        if used != sorted(used):
            tensor = tensor.transpose(used + [a for a in range(tensor.ndim) if a not in used])
        once = tuple(1 if axis is None else len(picks[axis]) for axis in self.axes)
        if tensor.shape != once:
            tensor = tensor.reshape(once)
        return tensor if once == self.shape else tensor.broadcast_to(self.shape)

    def _needed(self) -> tuple[LazyTensor, Sequence[Picks]]:
        """A join of only the parts that are selected from, and what is selected from that."""
        assert isinstance(self.origin, Joined)
        (parts, axis), picks = self.origin, list(self.picks)
        starts = np.cumsum([0, *(part.shape[axis] for part in parts)])
        needed, picks[axis] = among_needed(picks[axis], starts)
        kept = [parts[number] for number in needed]
        if any(isinstance(part.origin, Joined) for part in kept):  # A join of joins, as of tiles.
            kept = [part.select([*picks[:axis], slice(None), *picks[axis + 1 :]]) for part in kept]
            picks = [own if at == axis else range(len(own)) for at, own in enumerate(picks)]
        elif len(kept) == len(parts):
            return self.source, self.picks
        return end_to_end(kept, axis), picks


def end_to_end(parts: Sequence[Selection], axis: int) -> LazyTensor:
    return concatenate([part.tensor for part in parts], axis) if parts[1:] else parts[0].tensor
