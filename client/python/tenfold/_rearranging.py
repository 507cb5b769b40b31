"""Tensors that show the elements of others in new places: joins, takes, padding and shifts."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenfold._carried import carried_by_all, selected
from tenfold._dtypes import promoted
from tenfold._errors import make_error
from tenfold._labels import by_axis, by_key, joined
from tenfold._nodes import axis_number, derived, made_of
from tenfold._pairing import Frame, pair
from tenfold._proto import PAD_MODES, Message, serialize
from tenfold._sources import Join
from tenfold._spec import encode_scalar, integer, numbered_axes
from tenfold._tensor import LazyTensor, lazy
from tenfold._untraced import untraced


@untraced
def concatenate(tensors: Iterable[Any], axis: int | str = 0) -> LazyTensor:
    """The tensors end to end along `axis`, as a view. Different dtypes are promoted."""
    parts = list(map(lazy, tensors))
    if not parts:
        raise ValueError("there is nothing to concatenate")
    dims = next((part.dims for part in parts if part.dims), None)
    (number,) = numbered_axes([axis], dims) or []
    rank = parts[0].ndim
    if not -rank <= number < rank:
        cause = f"concatenation.axis: axis {number} is out of range for rank {rank}"
        raise make_error("INVALID_ARGUMENT", cause, "concatenation.axis")
    number %= rank
    frame, along = Frame(dims), number - rank
    parts = [frame.fit(part, f"part {at}", along) for at, part in enumerate(parts)]
    parts = list(map(frame.checked, parts))
    if label := joined([by_axis(part.labels, part.dims).get(along) for part in parts]):
        frame.labels[along] = label
    before, after = parts[0].shape[:number], parts[0].shape[number + 1 :]
    for at, part in enumerate(parts):
        if (part.ndim, part.shape[:number], part.shape[number + 1 :]) != (rank, before, after):
            raise ValueError(
                f"part {at} has shape {part.shape} and part 0 {parts[0].shape}; they may differ "
                f"only along axis {number}"
            )
    shape = (*before, sum(part.shape[number] for part in parts), *after)
    dtype = functools.reduce(promoted, (part.dtype for part in parts), parts[0].dtype)
    made = made_of(parts, Join(tuple(parts), number), shape, dtype)
    made.dims, made.labels = frame.described(rank)
    made.carried = carried_by_all(parts)
    made.carried = selected(made, {number: None})
    return made


@untraced
def stack(tensors: Iterable[Any], axis: int = 0, name: str | None = None) -> LazyTensor:
    """Tensors of one shape along a new axis, which may be given a `name`."""
    parts = list(map(lazy, tensors))
    if not parts:
        raise ValueError("there is nothing to stack")
    frame = Frame.of(*parts)
    parts = [frame.fit(part, f"part {at}") for at, part in enumerate(parts)]
    number = axis_number(parts[0], integer("axis", axis), new_axes=1)
    made = concatenate([part[(slice(None),) * number + (None,)] for part in parts], number)
    if name is not None:
        dims = list(made.dims or [None] * made.ndim)
        labels, dims[number] = by_axis(made.labels, made.dims), name
        made.dims = tuple(dims)
        made.labels = by_key(labels, made.dims)
    return made


@untraced
def take(tensor: LazyTensor, indices: Sequence[Any], axes: Sequence[int | str]) -> LazyTensor:
    """The elements at some points. The indices' axes take the place of the first of `axes`."""
    numbers = [axis_number(tensor, axis) for axis in axes]
    lists = [
        lazy(np.empty(0, np.intp) if isinstance(one, list) and not one else one) for one in indices
    ]
    for number, one in zip(numbers, lists, strict=True):
        extent = tensor.shape[number]
        if one.local and one.size and one.dtype.kind in "iu":
            for index in (int(one.local.data.min()), int(one.local.data.max())):
                if not -extent <= index < extent:
                    raise IndexError(
                        f"index {index} is out of bounds for axis {number} with size {extent}"
                    )
    lists, frame = pair(lists, "indices")
    inputs = [("input", tensor), *(("indices", frame.checked(one)) for one in lists)]
    made = derived("take", serialize("Take", axes=numbers), inputs, numbers)
    labels, rank = by_axis(made.labels, made.dims), max(one.ndim for one in lists)
    after = sum(axis not in numbers for axis in range(numbers[0], tensor.ndim))
    if len(lists) == rank == 1:
        label = by_axis(tensor.labels, tensor.dims).get(numbers[0] - tensor.ndim)
        if label and not label.is_row_numbers and lists[0].local and not lists[0].may_miss:
            labels[-1 - after] = label.taken(lists[0].local.data)
        if lists[0].local and not lists[0].may_miss:
            made.carried = selected(tensor, {numbers[0]: lists[0].local.data})
    else:
        labels |= {axis - after: label for axis, label in frame.labels.items()}
        if names := frame.names(rank):
            own, end = made.dims or (None,) * made.ndim, made.ndim - after
            made.dims = (*own[: end - rank], *names, *own[end:])
    made.labels = by_key(labels, made.dims)
    return made


def indexed(tensor: LazyTensor, key: Sequence[Any]) -> LazyTensor:
    """NumPy's advanced indexing: some of the key's items are tensors of integers or bools."""
    items: list[Any] = []
    for item in key:
        is_mask = isinstance(item, LazyTensor) and item.dtype == bool
        items += _MaskIndices.of(item) if is_mask else [item]
    named = sum(item is not None and item is not ... for item in items)
    basic = [
        slice(None) if isinstance(item, (LazyTensor, _MaskIndices)) else item for item in items
    ]
    view = tensor[tuple(basic)]
    lists, axes, axis = [], [], 0
    for item in items:
        if isinstance(item, _MaskIndices) and item.extent != view.shape[axis]:
            raise IndexError(
                f"a mask of extent {item.extent} indexes an axis of extent {view.shape[axis]}"
            )
        if isinstance(item, (LazyTensor, _MaskIndices)):
            lists.append(item.indices if isinstance(item, _MaskIndices) else item)
            axes.append(axis)
        axis += tensor.ndim - named if item is ... else not isinstance(item, int)
    made = take(view, lists, axes)
    # As in NumPy, the indices' axes come first if anything stands between the arrays and integers.
    places = [
        at for at, item in enumerate(items) if isinstance(item, (int, LazyTensor, _MaskIndices))
    ]
    if places[-1] - places[0] < len(places):
        return made
    new = range(axes[0], axes[0] + made.ndim - view.ndim + len(axes))
    return made.transpose([*new, *(other for other in range(made.ndim) if other not in new)])


class _MaskIndices(NamedTuple):
    """Where a mask is true, on one of its axes."""

    indices: Any
    extent: int

    @classmethod
    def of(cls, mask: LazyTensor) -> list[_MaskIndices]:
        """The result's shape depends on the mask, so that is computed now."""
        values = (
            mask.local.data
            if mask.local and not mask.may_miss
            else np.ma.filled(mask.compute(), False)
        )
        return [cls(*one) for one in zip(np.nonzero(values), mask.shape, strict=True)]


def _fill(name: str, value: Any, tensor: LazyTensor) -> Message | None:
    if value is not None and tensor.dtype.kind in "Mm":
        value = int(np.array(value, tensor.dtype).view(np.int64))
    return encode_scalar(name, value)


@untraced
def pad(tensor: LazyTensor, widths: Any, mode: str, value: Any) -> LazyTensor:
    if isinstance(widths, Mapping):
        pairs = {axis_number(tensor, axis): np.broadcast_to(one, 2) for axis, one in widths.items()}
    else:
        pairs = dict(enumerate(np.broadcast_to(widths, (tensor.ndim, 2))))
    grown = [
        {"axis": axis, "before": integer("widths", before), "after": integer("widths", after)}
        for axis, (before, after) in pairs.items()
        if before or after
    ]
    number = 0 if mode == "constant" else PAD_MODES.number(mode)
    options = serialize("Pad", widths=grown, mode=number, value=_fill("value", value, tensor))
    return derived("pad", options, [("input", tensor)], [width["axis"] for width in grown])


@untraced
def shift(tensor: LazyTensor, by: int, axis: int | str, fill_value: Any) -> LazyTensor:
    value = _fill("fill_value", fill_value, tensor)
    options = serialize("Shift", axis=axis_number(tensor, axis), by=integer("by", by), value=value)
    return derived("shift", options, [("input", tensor)])


@untraced
def diff(tensor: LazyTensor, n: int, axis: int | str) -> LazyTensor:
    number = axis_number(tensor, axis)
    made = derived(
        "diff", serialize("Diff", axis=number, order=integer("n", n)), [("input", tensor)]
    )
    later = tensor[(slice(None),) * number + (slice(n, None),)]
    made.labels, made.carried = later.labels, later.carried
    made.auxiliaries = {}
    return made
