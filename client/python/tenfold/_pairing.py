"""Lays tensors out so that their axes pair by position.

The engine decides which axes pair, and checks every request. A LazyTensor has its shape before any
request is made, though, and the names of a caller's own arrays do not travel.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from tenfold._convert import NO_AUXILIARIES, Auxiliaries, Dims, Labels
from tenfold._dtypes import encode_dtype
from tenfold._labels import Label, by_axis, by_key, differing_auxiliary
from tenfold._tensor import LazyTensor

_BY_POSITION = "tenfold.lazy(x).with_dims(None) pairs them by position"


class Frame:
    """The names and labels of the axes that some tensors share. Each tensor adds those it knows."""

    def __init__(self, dims: Dims | None, labels: dict[int, Label] | None = None) -> None:
        self._names = list(dims or ())
        #: By the numbers of their axes, which count from the end.
        self.labels = labels or {}
        self.auxiliaries: Auxiliaries = NO_AUXILIARIES

    @classmethod
    def of(cls, *tensors: LazyTensor) -> Frame:
        """In the order of the first named tensor of the highest rank."""
        leader = max(tensors, key=lambda tensor: (any(tensor.dims or ()), tensor.ndim))
        unnamed = (None,) * (max(tensor.ndim for tensor in tensors) - len(leader.dims or ()))
        frame = cls(unnamed + (leader.dims or ()), by_axis(leader.labels, leader.dims))
        frame.auxiliaries = leader.auxiliaries
        return frame

    def names(self, rank: int) -> Dims | None:
        if not any(self._names):
            return None
        return (None,) * (rank - len(self._names)) + tuple(self._names)

    def described(self, rank: int) -> tuple[Dims | None, Labels]:
        """The `dims` and `labels` of a tensor that has all these axes."""
        dims = self.names(rank)
        return dims, by_key(self.labels, dims)

    def reduced(self, axes: Sequence[int], keepdims: bool) -> Frame:
        """That of the result of reducing `axes`, which count from the end."""
        labels = {axis: label for axis, label in self.labels.items() if axis not in axes}
        if keepdims:
            return Frame(tuple(self._names), labels)
        names = [self._names[axis] for axis in range(-len(self._names), 0) if axis not in axes]
        moved = {axis + sum(gone > axis for gone in axes): one for axis, one in labels.items()}
        return Frame(tuple(names), moved)

    def fit(self, tensor: LazyTensor, role: str, joined_axis: int | None = None) -> LazyTensor:
        """`tensor`, with its axes where the frame has them.

        In a concatenation nothing broadcasts, and labels differ along `joined_axis`.
        """
        if tensor.dtype.kind not in "biufcMm" and tensor.transport is None:
            encode_dtype(tensor.dtype, role)
        if tensor.auxiliaries:
            self._add_auxiliaries(tensor, role, joined_axis)
        if tensor.dims and any(tensor.dims):
            tensor = self._placed(tensor, tensor.dims, role, broadcasts=joined_axis is None)
            self._add_names(tensor)
        for axis, label in by_axis(tensor.labels, tensor.dims).items():
            known = self.labels.get(axis)
            name = self._names[axis] if -axis <= len(self._names) else None
            if axis == joined_axis or (tensor.dims and tensor.dims[axis] not in (None, name)):
                continue
            if known and not known.agrees_with(label):
                raise ValueError(
                    f"{role} has other labels along {name or f'axis {axis}'!r} than the tensor "
                    f"beside it; align the two, or {_BY_POSITION}"
                )
            is_stretched = known and len(known.shown) < len(label.shown)
            if not known or is_stretched or (known.is_row_numbers and not label.is_tabular):
                self.labels[axis] = label
        return tensor

    def checked(self, tensor: LazyTensor) -> LazyTensor:
        """A fitted tensor, whose files the engine is to check against the frame's labels."""
        if tensor.transport is None or not self.labels:
            return tensor
        own = by_axis(tensor.labels, tensor.dims)
        return tensor.expecting(
            {
                axis: label
                for axis, label in self.labels.items()
                if -axis <= tensor.ndim
                and not label.is_row_numbers
                and (axis not in own or own[axis].is_row_numbers)
            }
        )

    def _placed(self, tensor: LazyTensor, own: Dims, role: str, broadcasts: bool) -> LazyTensor:
        names = self._names
        if not any(names) or list(own) == names[len(names) - len(own) :]:
            return tensor
        bound = [axis for axis, n in enumerate(tensor.shape) if n != 1 or not broadcasts]

        def is_in_place(axis: int) -> bool:
            there = names[axis - len(own)]
            is_foreign = own[axis] not in names and (there is None or axis not in bound)
            return own[axis] in (None, there) or is_foreign

        if len(own) <= len(names) and all(map(is_in_place, range(len(own)))):
            return tensor
        has_place = [bool(name) and names.count(name) == own.count(name) == 1 for name in own]
        if not all(has_place[axis] for axis in bound):
            raise ValueError(
                f"{role} has the axes {own}, which do not align by name with {tuple(names)}; "
                f"rename them with with_dims(names), or {_BY_POSITION}"
            )
        if not all(has_place):
            tensor = tensor[tuple(slice(None) if kept else 0 for kept in has_place)]
        left = tensor.dims or ()
        ordered = tensor.transpose([name for name in names if name in left])
        return ordered[tuple(slice(None) if name in left else None for name in names)]

    def _add_auxiliaries(self, tensor: LazyTensor, role: str, joined_axis: int | None) -> None:
        along = self._names[joined_axis] if joined_axis and self._names else None
        own = {name: x for name, x in tensor.auxiliaries.items() if along not in x.dims}
        if (name := differing_auxiliary(self.auxiliaries, own)) is not None:
            raise ValueError(
                f"{role} has another coordinate {name!r} than the tensor beside it; align the two, "
                f"or {_BY_POSITION}"
            )
        self.auxiliaries = {**own, **self.auxiliaries}

    def _add_names(self, tensor: LazyTensor) -> None:
        own = tensor.dims or ()
        self._names[:0] = [None] * (len(own) - len(self._names))
        for axis in range(-len(own), 0):
            if self._names[axis] is None and own[axis] not in self._names:
                self._names[axis] = own[axis]


def pair(tensors: Sequence[LazyTensor], role: str) -> tuple[list[LazyTensor], Frame]:
    """The tensors, ready to broadcast together, and their common axes."""
    frame = Frame.of(*tensors)
    fitted = [frame.fit(tensor, role) for tensor in tensors]
    shapes = [tensor.shape for tensor in fitted]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"{role}: the shapes {listed} do not broadcast together") from None
    return fitted, frame


def with_own_axes(tensor: LazyTensor, operand: LazyTensor, reduced: Sequence[object]) -> LazyTensor:
    """`tensor`, with an axis of extent 1 at its end for each named one that only `operand` has.

    It gets none where the engine would add none: `reduced` must be names, and tell such axes from
    misspelt ones.
    """
    if not tensor.dims or not operand.dims or not all(isinstance(axis, str) for axis in reduced):
        return tensor
    ours, theirs = (dict(zip(x.dims or (), x.shape, strict=True)) for x in (tensor, operand))
    own = {name: n for name, n in theirs.items() if name and name not in ours and n != 1}
    shares_one = any(name in theirs for name in ours if name in reduced)
    lacking = {n for name, n in ours.items() if name in reduced and name not in theirs}
    places = zip(operand.dims[::-1], tensor.dims[::-1], strict=False)
    has_places = operand.ndim <= tensor.ndim and all(
        name in (None, there) or (name not in ours and there is None) for name, there in places
    )
    if not own or has_places or not shares_one or lacking & set(own.values()):
        return tensor
    widened = copy.copy(tensor[(..., *[None] * len(own))])
    widened.dims = (*tensor.dims, *own)
    return widened


def widened_for(
    values: LazyTensor, operands: dict[str, LazyTensor], reduced: Sequence[object]
) -> LazyTensor:
    """A reduction's input, with room for the axes that only its second input or weights have."""
    other, weights = operands.get("other"), operands.get("weights")
    if other is not None and not set(values.dims or ()) <= set(other.dims or ()):
        values = with_own_axes(values, other, reduced)
    return values if weights is None else with_own_axes(values, weights, reduced)


def common_shape(shape: tuple[int, ...], weights: LazyTensor) -> tuple[int, ...]:
    """What inputs of `shape` and their fitted weights broadcast to."""
    try:
        return np.broadcast_shapes(shape, weights.shape)
    except ValueError:
        return shape  # The engine refuses them.
