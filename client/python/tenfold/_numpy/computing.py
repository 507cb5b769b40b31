"""Turns lazy arrays into values, with one plan for all that an engine has."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tenfold._compute import Compute
from tenfold._dtypes import Array
from tenfold._embedded import Embedded
from tenfold._nodes import MAX_NODES, parts_of
from tenfold._numpy.display import ProgressBar
from tenfold._numpy.selection import Selection
from tenfold._tensor import LazyTensor
from tenfold._transport import Transport

_EMBEDDED = Embedded()


@dataclasses.dataclass
class Defaults:
    #: True for a bar in a notebook, or a function of the work done and the total.
    progress: bool | Callable[[int, int], object] = True
    #: What computes arrays that have no file, if there is no engine in this process.
    transport: Transport | None = None


DEFAULTS = Defaults()


class Lazy:
    """What computing needs of an array. Its tensor's missing elements stand for NaN or NaT."""

    selection: Selection

    @property
    def shape(self) -> tuple[int, ...]:
        return self.selection.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.selection.source.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def transport(self) -> Transport | None:
        return self.selection.source.transport

    @property
    def is_in_memory(self) -> bool:
        return self.selection.source.local is not None

    @property
    def tensor(self) -> LazyTensor:
        return self.selection.tensor

    @property
    def filled(self) -> LazyTensor:
        """The tensor with NaN or NaT for what is missing, if its dtype has one."""
        tensor = self.tensor
        if not tensor.may_miss or self.dtype.kind not in "fMm":
            return tensor
        return tensor.fill_missing(
            np.nan if self.dtype.kind == "f" else np.array("NaT", self.dtype)
        )


def engine_of(array: Lazy) -> Transport | None:
    """Its server's transport, or None, since embedded clients share one engine."""
    return None if isinstance(array.transport, Embedded) else array.transport


def plans_of(arrays: Sequence[Lazy]) -> Iterator[tuple[Transport, list[int]]]:
    """The arrays' positions, in sets that can each be one call."""
    by_engine: dict[Transport | None, list[int]] = {}
    for at, array in enumerate(arrays):
        by_engine.setdefault(engine_of(array), []).append(at)
    waiting = list(by_engine.values())
    while waiting:
        own = waiting.pop()
        tensors = [arrays[at].tensor for at in own]
        # Views, numbers and the filling of gaps are nodes that go uncounted.
        if own[1:] and sum(x.nodes for x in tensors) > MAX_NODES // 4 < len(parts_of(tensors)):
            waiting += [own[: len(own) // 2], own[len(own) // 2 :]]
        else:
            yield next(filter(None, (x.transport for x in tensors)), _EMBEDDED), own


@contextlib.contextmanager
def reporting(progress: Any) -> Iterator[Callable[[int, int], object] | None]:
    """What a call is to tell of its progress."""
    progress = DEFAULTS.progress if progress is None else progress
    if progress is True and ProgressBar.can_show():
        with contextlib.closing(ProgressBar()) as bar:
            yield bar.update
    else:
        yield progress if callable(progress) else None


def compute(*arrays: Lazy, timeout: float | None = None, progress: Any = None) -> list[Array]:
    values: list[Any] = [_without_engine(array) for array in arrays]
    wanted = [at for at, known in enumerate(values) if known is None]
    for transport, own in plans_of([arrays[at] for at in wanted]):
        tensors = [arrays[wanted[at]].filled for at in own]
        with reporting(progress) as report:
            computed = transport.run(Compute(tensors, wrap=True, timeout=timeout, progress=report))
        for at, array in zip(own, computed, strict=True):
            if np.ma.is_masked(array):
                raise gap_error(array.dtype)
            values[wanted[at]] = np.asarray(array)
    return values


def _without_engine(array: Lazy) -> Array | None:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    local = array.tensor.local
    return None if local is None else np.array(local.data, order="C")


def gap_error(dtype: np.dtype[Any]) -> ValueError:
    return ValueError(
        f"some elements have no value, which {dtype} cannot show: either argmin or argmax met an "
        "All-NaN slice, or they were never written, and opening the file with decode=True gives "
        "floats"
    )
