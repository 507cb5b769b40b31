"""Tensors that are described and not computed: arrays, files, stored tensors, views and steps."""

from __future__ import annotations

import contextlib
import copy
import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import numpy as np

from tenfold import _views
from tenfold._carried import Carried, Listed, carried_by, selected
from tenfold._convert import NO_AUXILIARIES, NO_LABELS, Auxiliaries, Dims, Labels, convert
from tenfold._dtypes import Array
from tenfold._errors import NotFoundError
from tenfold._labels import Label, auxiliaries_of, by_axis, by_key, labels_of
from tenfold._lazy_methods import LazyMethods
from tenfold._operators import Operators
from tenfold._proto import Message, serialize
from tenfold._sources import MAX_VIEWS, Local, Pack, Place, Source, as_graph, stand_in
from tenfold._spec import Ints, int_list, numbered_axes
from tenfold._untraced import untraced

if TYPE_CHECKING:
    from tenfold._transport import Transport

Self = TypeVar("Self", bound="LazyTensor")


class LazyTensor(Operators, LazyMethods):
    """A tensor whose elements are read or computed only by the call that uses it. Immutable.

    Indexing, transposing, reshaping and arithmetic follow NumPy, and move no data. Each op is a
    method too, such as `mean`, which takes a call's options and gives another lazy tensor.
    """

    #: The name of each axis, or None if the axes have no names.
    dims: Dims | None = None
    labels: Labels = NO_LABELS
    auxiliaries: Auxiliaries = NO_AUXILIARIES
    #: The auxiliary coordinates that a save is to write.
    carried: tuple[Carried, ...] = ()
    #: Each is one of an Operand's `views`, serialized.
    views: tuple[bytes, ...] = ()
    #: Labels for the engine to check, each with how many of `views` come first and with its axis.
    expected: tuple[tuple[int, int, Label], ...] = ()
    #: That of its first file or stored tensor.
    transport: Transport | None = None
    #: Whether it has missing elements of its own, from a mask or from its file's attributes.
    may_miss = False
    #: The length of its longest chain of nodes.
    depth = 0
    #: The same, without steps and views.
    nesting = 0
    #: At least the number of nodes that it is made of.
    nodes = 1

    def __init__(self, source: Source, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.source = source
        self.shape = shape
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self: Self) -> Self:  # noqa: N802
        return self.transpose()

    @property
    def local(self) -> Local | None:
        """Its memory, if it is nothing but a local array."""
        return self.source if type(self.source) is Local and not self.views else None

    def encode(self, pack: Pack, message: str = "Operand") -> bytes:
        """The fields that name this tensor in an Operand or a ReduceRequest."""
        if not self.views and not self.expected:
            return self.source.encode(pack, message)
        if len(self.views) + len(self.expected) > MAX_VIEWS:
            return as_graph(self, pack, message)
        return b"".join([self.source.encode(pack, message), *self.encode_views(pack)])

    def encode_views(self, pack: Pack) -> list[bytes]:
        views = list(self.views)
        for before, axis, label in reversed(self.expected):
            views.insert(before, label.encode(pack, axis))
        return views

    def expecting(self: Self, labels: dict[int, Label]) -> Self:
        """The same tensor, which the engine refuses if its files have other labels there."""
        if not labels:
            return self
        checked = copy.copy(self)
        checked.expected += tuple((len(self.views), *item) for item in labels.items())
        return checked

    @untraced
    def read(self, *, timeout: float | None = None) -> Array:
        """The elements, as an array that is masked if some can be missing."""
        from tenfold._calls import Read
        from tenfold._embedded import Embedded

        array: Array = (self.transport or Embedded()).run(Read(self, timeout))
        return array

    @untraced
    def compute(self, **options: Any) -> Array:
        """Its value, from the engine that has its files, with the options of `Client.compute`."""
        from tenfold._compute import Compute
        from tenfold._embedded import Embedded

        array: Array = (self.transport or Embedded()).run(Compute([self], **options))[0]
        return array

    def with_dims(self: Self, dims: Sequence[str | None] | None) -> Self:
        """The same tensor with other names for its axes or with none, and with no labels."""
        if dims is not None and len(dims) != self.ndim:
            raise ValueError(f"{len(dims)} names are given for {self.ndim} axes")
        renamed = copy.copy(self)
        renamed.dims, renamed.labels = None if dims is None else tuple(dims), NO_LABELS
        renamed.auxiliaries, renamed.carried = NO_AUXILIARIES, ()
        if (self.dims or self.labels) and self.transport is not None:
            # The engine would go on aligning a file's axes by their old names.
            renamed.views += (serialize("Operand", views=[_views.reshape_view(self.shape)]),)
        return renamed

    def with_source(self, source: Local) -> LazyTensor:
        """A tensor of this one's shape, dtype and names, with other elements."""
        other = LazyTensor(source, self.shape, self.dtype)
        other.dims, other.labels, other.may_miss = self.dims, self.labels, source.mask is not None
        other.auxiliaries, other.carried = self.auxiliaries, self.carried
        return other

    def transpose(self: Self, *axes: Any) -> Self:
        """Reorders the axes, which may be given by name."""
        given = numbered_axes(axes[0] if len(axes) == 1 else axes or None, self.dims)
        stand_in(self.shape).transpose(given)
        order = [axis % self.ndim for axis in (range(self.ndim)[::-1] if given is None else given)]
        dims = self.dims and tuple(self.dims[axis] for axis in order)
        viewed = self._viewed(lambda x: x.transpose(order), dims, _views.transpose_view(order))
        viewed.auxiliaries = self.auxiliaries
        return self._with_labels_on(viewed, [(axis, slice(None)) for axis in order])

    def reshape(self: Self, *shape: Any) -> Self:
        new = stand_in(self.shape).reshape(*shape).shape
        view = _views.reshape_view(new)
        viewed = self._viewed(lambda x: x.reshape(new), None, view, may_copy=True)
        viewed.carried = ()
        return viewed

    def broadcast_to(self: Self, shape: Ints) -> Self:
        new = tuple(int_list("shape", shape))
        dims = self.dims and (None,) * (len(new) - self.ndim) + self.dims
        viewed = self._viewed(lambda x: np.broadcast_to(x, new), dims, _views.broadcast_view(new))
        kept = zip(self.shape, new[len(new) - self.ndim :], strict=True)
        origins = [(axis, slice(None)) if a == b else None for axis, (a, b) in enumerate(kept)]
        return self._with_labels_on(viewed, origins)

    def __getitem__(self: Self, key: Any) -> Self:
        items = [_basic_index(item) for item in (key if isinstance(key, tuple) else (key,))]
        if any(isinstance(item, LazyTensor) for item in items):
            from tenfold._rearranging import indexed

            return cast("Self", indexed(self, items))
        if ... not in items:
            items.append(...)
        shape = stand_in(self.shape)[tuple(items)].shape
        at = items.index(...)
        whole = [slice(None)] * (self.ndim + 1 - sum(item is not None for item in items))
        names = iter(self.dims or [None] * self.ndim)
        slices: list[slice] = []
        dims, origins = [], []
        keys = [*items[:at], *whole, *items[at + 1 :]]
        for item in keys:
            name = None if item is None else next(names)
            if not isinstance(item, int):
                dims.append(name)
                origins.append(None if item is None else (len(slices), item))
            if item is not None:
                slices.append(slice(item, item + 1 or None) if isinstance(item, int) else item)
        views = [_views.slice_view(slices)]
        if any(item is None or isinstance(item, int) for item in items):
            views.append(_views.reshape_view(shape, keep_names=True))
        viewed = self._viewed(lambda x: x[tuple(items)], self.dims and tuple(dims), *views)
        viewed.carried = selected(self, dict(enumerate(key for key in keys if key is not None)))
        return self._with_labels_on(viewed, origins)

    def __len__(self) -> int:
        return len(stand_in(self.shape))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__}'s elements are on the server, in a file or not yet computed; "
            "reduce it, call read(), or put the array on its left in tenfold.lazy()"
        )

    def __repr__(self) -> str:
        dims = f", dims={self.dims}" if self.dims else ""
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}{dims})"

    def _with_labels_on(self, viewed: Self, origins: Sequence[tuple[int, slice] | None]) -> Self:
        """Gives a new view its labels. Its last axes are each a slice of one of these, or new."""
        if self.labels:
            own = by_axis(self.labels, self.dims)
            kept = {
                axis: own[origin[0] - self.ndim].sliced(origin[1])
                for axis, origin in enumerate(origins, -len(origins))
                if origin and origin[0] - self.ndim in own
            }
            viewed.labels = by_key(kept, viewed.dims)
        return viewed

    def _viewed(
        self: Self,
        view: Callable[[Array], Array],
        dims: Dims | None,
        *messages: Message,
        may_copy: bool = False,
    ) -> Self:
        """`view` does to an array what `messages` tell the engine."""
        viewed = copy.copy(self)
        viewed.shape, viewed.dims, viewed.labels = view(stand_in(self.shape)).shape, dims, NO_LABELS
        viewed.auxiliaries = NO_AUXILIARIES
        if (local := self.local) and not may_copy:
            mask = None if local.mask is None else view(np.broadcast_to(local.mask, self.shape))
            viewed.source = Local(view(local.data), mask)
        else:
            viewed.views += tuple(serialize("Operand", views=[one]) for one in messages)
        return viewed


class RemoteTensor(LazyTensor):
    """A stored tensor or a file, from `put`, `stored`, `open` or `open_all`, or a view of one.

    Leaving a `with` block deletes a stored tensor.
    """

    source: Place

    def __init__(
        self,
        source: Place,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        may_miss: bool,
        dims: Dims | None = None,
        attrs: dict[str, Any] | None = None,
        chunks: tuple[int, ...] | None = None,
        stored_dtype: str = "",
    ) -> None:
        super().__init__(source, shape, dtype)
        self.transport, self.dims, self._chunks = source.transport, dims, chunks
        self._chunk_by_name = dict(zip(dims or (), chunks or (), strict=False))
        #: The attributes that its file gives it.
        self.attrs = attrs or {}
        if source.handle is None and isinstance(listed := self.attrs.get("coordinates"), str):
            self.carried = (Carried(Listed(source.name, listed.split())),)
        self.may_miss = may_miss
        self._stored_dtype = stored_dtype

    @property
    def stored_dtype(self) -> str:
        """The name of the type that its file stores, such as "Q4_K" or "bfloat16"."""
        return self._stored_dtype or self.dtype.name

    @property
    def handle(self) -> str | None:
        """The server's name for a stored tensor; None for a file."""
        return self.source.handle

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of the file's first chunk; None if it is in one piece, or this is a view."""
        return None if self.views else self._chunks

    @property
    def chunk_hint(self) -> tuple[int, ...] | None:
        """What `chunks` is likely to be along the axes of a view."""
        if self.dims and self._chunk_by_name.keys() >= set(self.dims) and None not in self.dims:
            return tuple(self._chunk_by_name[name] for name in self.dims)
        return self._chunks if self._chunks and len(self._chunks) == self.ndim else None

    def delete(self) -> None:
        """Frees a stored tensor, and so every view of it."""
        from tenfold._calls import Delete

        if self.handle is None:
            raise TypeError("only a stored tensor can be deleted, and this is a file")
        self.source.transport.run(Delete(self.handle))

    def __enter__(self) -> RemoteTensor:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if self.handle is not None:
            # A failure here must not replace the block's own exception.
            with contextlib.suppress(Exception if raised else NotFoundError):
                self.delete()


def lazy(x: Any) -> LazyTensor:
    """`x` as a LazyTensor, so that arithmetic on it runs inside a reduction, with no temporaries.

    It refers to the memory of `x`, which is read when a call uses it.
    """
    if type(x) is np.ndarray:
        return LazyTensor(Local(x), x.shape, x.dtype)
    if isinstance(x, LazyTensor):
        return x
    if (held := held_tensor(x)) is not None:
        tensor = copy.copy(held)
        if hasattr(x, "dims"):
            tensor.dims, tensor.labels = tuple(x.dims), labels_of(x)
            tensor.auxiliaries, tensor.carried = auxiliaries_of(x), carried_by(x)
        return tensor
    if isinstance(x, (str, os.PathLike)):
        raise TypeError(f"{x!r} is no array; for a file, pass what open() gives")
    data, mask, dims, labels, auxiliaries = convert(x)
    if data.dtype == object and not data.ndim:
        raise TypeError(
            f"{type(x).__name__} of dtype object is not supported; use one of bool, int8 and the "
            "other numeric dtypes"
        )
    tensor = LazyTensor(Local(data, mask), data.shape, data.dtype)
    tensor.dims, tensor.labels, tensor.may_miss = dims, labels, mask is not None
    tensor.auxiliaries, tensor.carried = auxiliaries, carried_by(x) if dims else ()
    return tensor


def held_tensor(x: Any) -> LazyTensor | None:
    """That of a LazyArray, or of an xarray object that holds one, with NaN for what is missing."""
    if type(x).__module__.startswith("xarray."):
        x = getattr(getattr(x, "variable", x), "_data", None)
    return x.filled if type(x).__module__ == "tenfold._numpy.array" else None


def _basic_index(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return int(item)
    if isinstance(item, (list, tuple)) or getattr(item, "shape", None) is not None:
        indices = lazy(np.empty(0, np.intp) if isinstance(item, list) and not item else item)
        if indices.dtype.kind in "iu" or (indices.dtype.kind == "b" and indices.ndim):
            return indices
    raise IndexError(
        "a tensor is indexed by integers, slices, ..., None and arrays of integers or bools, "
        f"not {getattr(item, 'dtype', type(item).__name__)}"
    )
