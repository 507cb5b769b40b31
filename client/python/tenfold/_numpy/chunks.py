"""The chunks that an array reports. They decide how it is written, and never how it is computed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

#: For each axis, the extent of each chunk, as Dask has them.
Chunks: TypeAlias = tuple[tuple[int, ...], ...]

CHUNK_BYTES = 4 << 20


def grown(unit: Sequence[int], shape: Sequence[int], elements: int) -> tuple[int, ...]:
    """A box of whole units and up to that many elements, which fills the last axes first."""
    box = [max(1, min(n, extent)) for n, extent in zip(unit, shape, strict=True)]
    for n in box:
        elements //= n
    for axis in reversed(range(len(box))):
        units = max(1, min(elements, -(-shape[axis] // box[axis])))
        box[axis], elements = max(1, min(box[axis] * units, shape[axis])), elements // units
    return tuple(box)


def normalized(
    asked: Any, shape: Sequence[int], itemsize: int, old: Chunks | None = None
) -> Chunks:
    """Takes what Dask does: a size, sizes, -1, None or "auto", for all axes, or for each."""
    if isinstance(asked, Mapping):
        asked = [asked.get(axis) for axis in range(len(shape))]
    elif not isinstance(asked, (tuple, list)):
        asked = [asked] * len(shape)
    elif len(shape) == 1 and len(asked) > 1:
        asked = [asked]
    if len(asked) != len(shape):
        raise ValueError(f"chunks are {asked}, but the array has {len(shape)} axes")
    sizes = [(old[at] if old else -1) if one is None else one for at, one in enumerate(asked)]
    fixed = [
        1 if isinstance(one, str) else max(_along(one, n))
        for one, n in zip(sizes, shape, strict=True)
    ]
    room = [
        n if isinstance(one, str) else own for one, own, n in zip(sizes, fixed, shape, strict=True)
    ]
    automatic = grown(fixed, room, CHUNK_BYTES // itemsize)
    return tuple(
        _along(own if isinstance(one, str) else one, n)
        for one, own, n in zip(sizes, automatic, shape, strict=True)
    )


def _along(size: Any, extent: int) -> tuple[int, ...]:
    if isinstance(size, (tuple, list)):
        if sum(size) != extent:
            raise ValueError(f"the chunks {size} do not add up to the axis's extent, {extent}")
        return tuple(map(int, size))
    if size == -1 or size >= extent:
        return (extent,)
    if size < 1:
        raise ValueError(f"a chunk's size is {size}; it must be positive, or -1 for the whole axis")
    whole, rest = divmod(extent, int(size))
    return (int(size),) * whole + (rest,) * bool(rest)
