"""Positions along one axis."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from tenfold._dtypes import Array

#: Positions from 0. Evenly spaced ones are always a range.
Picks: TypeAlias = range | Array


def picked(picks: Picks, key: slice | Picks) -> Picks:
    """`picks[key]`. The positions in an array may be negative."""
    if isinstance(key, range):
        key = as_slice(key)
    if isinstance(key, slice):
        return simplest(picks[key])
    if ((key < -len(picks)) | (key >= len(picks))).any():
        raise IndexError(f"an index is out of bounds for an axis of size {len(picks)}")
    key = key.astype(np.int64) % max(len(picks), 1)
    return simplest(picks.start + picks.step * key if isinstance(picks, range) else picks[key])


def simplest(picks: Picks) -> Picks:
    if not len(picks):
        return range(0)
    if isinstance(picks, range):
        return picks
    step = int(picks[1] - picks[0]) if len(picks) > 1 else 1
    is_even = step != 0 and (np.diff(picks) == step).all()
    return range(int(picks[0]), int(picks[-1]) + step, step) if is_even else picks


def as_slice(run: range) -> slice:
    return slice(run.start, run.stop if run.stop >= 0 else None, run.step) if run else slice(0)


def among_needed(picks: Picks, starts: Array) -> tuple[list[int], Picks]:
    """The parts of a concatenation that hold these positions, and the positions in just those.

    `starts` has the start of each part, and then the end of the last.
    """
    if not len(picks):
        return [0], picks
    if isinstance(picks, range) and picks.step == 1:
        first, last = np.searchsorted(starts, [picks[0], picks[-1]], side="right") - 1
        origin = int(starts[first])
        return list(range(first, last + 1)), range(picks.start - origin, picks.stop - origin)
    positions = (
        np.arange(picks.start, picks.stop, picks.step) if isinstance(picks, range) else picks
    )
    needed, owners = np.unique(np.searchsorted(starts, positions, "right") - 1, return_inverse=True)
    sizes = np.diff(starts)[needed]
    skipped = starts[needed] - (np.cumsum(sizes) - sizes)
    return needed.tolist(), simplest(positions - skipped[owners])
