"""Tensors that are already beside the server, and views of them."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from tenfold._arrays import Array
from tenfold._errors import NotFoundError
from tenfold._proto import Message, pb
from tenfold._spec import Ints, int_list
from tenfold._transport import Transport


def reshape_view(shape: Ints) -> Message:
    return pb.View(reshape={"shape": int_list(shape)})


def transpose_view(permutation: Ints | None = None) -> Message:
    axes = None if permutation is None else pb.IntList(values=int_list(permutation))
    return pb.View(transpose={"permutation": axes})


def broadcast_view(shape: Ints) -> Message:
    return pb.View(broadcast={"shape": int_list(shape)})


def narrow_view(axis: int, start: int, length: int) -> Message:
    return pb.View(narrow={"axis": axis, "start": start, "length": length})


def slice_view(slices: slice | Iterable[slice]) -> Message:
    def bound(value: Any) -> int | None:
        # Python clamps bounds to the extent, so clamping them to 64 bits changes nothing.
        return None if value is None else max(1 - 2**63, min(operator.index(value), 2**63 - 1))

    ranges = [
        {"start": bound(part.start), "stop": bound(part.stop), "step": bound(part.step)}
        for part in ([slices] if isinstance(slices, slice) else slices)
    ]
    return pb.View(slice={"ranges": ranges})


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RemoteTensor:
    """A stored tensor or a file, from `Client.put`, `Client.stored` or `Client.open`.

    Indexing, transposing and reshaping follow NumPy and move no data: they give views that the
    server applies when it reduces. Leaving a `with` block deletes a stored tensor.
    """

    dtype: np.dtype[Any]
    _transport: Transport
    _source: dict[str, Any]
    # Has this tensor's shape, so NumPy works out and checks every view on it. It holds the mask of
    # a masked array, which the server does not store, or else one False, broadcast.
    _marks: Array
    _is_masked: bool = False
    _views: tuple[Message, ...] = ()

    @property
    def handle(self) -> str | None:
        """The server's name for a stored tensor; None for a file."""
        return self._source.get("handle")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._marks.shape

    @property
    def ndim(self) -> int:
        return self._marks.ndim

    @property
    def size(self) -> int:
        return self._marks.size

    @property
    def mask(self) -> Array | None:
        """The mask, if a masked array was stored."""
        return self._marks if self._is_masked else None

    @property
    def T(self) -> RemoteTensor:  # noqa: N802
        return self.transpose()

    def request_fields(self) -> dict[str, Any]:
        """The fields that name this tensor in a ReduceRequest or an Operand."""
        return {**self._source, "views": self._views}

    def transpose(self, *axes: Any) -> RemoteTensor:
        marks = self._marks.transpose(*axes)
        given = axes[0] if len(axes) == 1 else axes or None
        order = None if given is None else [axis % self.ndim for axis in int_list(given)]
        return self._viewed(marks, transpose_view(order))

    def reshape(self, *shape: Any) -> RemoteTensor:
        marks = self._marks.reshape(*shape)
        return self._viewed(marks, reshape_view(marks.shape))

    def broadcast_to(self, shape: Ints) -> RemoteTensor:
        marks = np.broadcast_to(self._marks, int_list(shape))
        return self._viewed(marks, broadcast_view(marks.shape))

    def __getitem__(self, key: Any) -> RemoteTensor:
        items = [_basic_index(item) for item in (key if isinstance(key, tuple) else (key,))]
        if ... not in items:
            items.append(...)
        marks = self._marks[tuple(items)]
        indexed = sum(item is not None and item is not ... for item in items)
        slices: list[slice] = []
        for item in items:
            if item is ...:
                slices += [slice(None)] * (self.ndim - indexed)
            elif isinstance(item, int):
                slices.append(slice(item, item + 1 or None))
            elif item is not None:
                slices.append(item)
        views = [slice_view(slices)]
        if any(item is None or isinstance(item, int) for item in items):
            views.append(reshape_view(marks.shape))
        return self._viewed(marks, *views)

    def delete(self) -> None:
        """Frees a stored tensor, and so every view of it."""
        if self.handle is None:
            raise TypeError("only a stored tensor can be deleted, and this is a file")
        self._transport.call("Delete", pb.DeleteRequest(handle=self.handle), pinned=True)

    def __enter__(self) -> RemoteTensor:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if self.handle is not None:
            # A failure here must not replace the block's own exception.
            with contextlib.suppress(Exception if raised else NotFoundError):
                self.delete()

    def __len__(self) -> int:
        return len(self._marks)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a RemoteTensor's elements are on the server; pass it to a Client")

    def __repr__(self) -> str:
        return f"RemoteTensor(shape={self.shape}, dtype={self.dtype})"

    def _viewed(self, marks: Array, *views: Message) -> RemoteTensor:
        return dataclasses.replace(self, _marks=marks, _views=self._views + views)


def _basic_index(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return int(item)
    raise IndexError(
        f"a RemoteTensor is indexed by integers, slices, ... and None, not {type(item).__name__}"
    )
