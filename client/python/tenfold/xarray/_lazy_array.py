"""An array in files, to NumPy: a duck array whose selections and joins move no data.

It only notes what was selected from its source, and in which order the axes lie. When it is used,
that becomes a tensor: the selection is pushed down to each file, so that a request names only the
files that it needs, with a few views each however long the chain of selections was.

A NumPy function stays lazy if it is in `_LAZY_FUNCTIONS`. Any other gets the values.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tenfold._dtypes import Array
from tenfold._embedded import Embedded
from tenfold._rearranging import concatenate
from tenfold._sources import stand_in
from tenfold._tensor import LazyTensor, lazy
from tenfold.xarray._picks import Picks, as_slice, by_part, picked, runs_of

Self = TypeVar("Self", bound="LazyArray")
#: What is selected along one axis. An integer drops the axis, and None adds one.
Key: TypeAlias = int | slice | Picks | None

# Each run of an index array repeats its file's name in a request, whose size is limited.
_MOST_EXTRA_RUNS = 5000
# NumPy's methods that would change only a copy.
_IN_PLACE = ("fill", "partition", "put", "resize", "setfield", "setflags", "sort")


class _Parts(NamedTuple):
    """Arrays of one dtype, end to end."""

    arrays: tuple[LazyArray, ...]
    axis: int

    def split(self, picks: Sequence[Picks]) -> list[tuple[int, LazyArray]]:
        """The selection, as a selection from each part that it passes through."""
        starts = [0, *itertools.accumulate(array.shape[self.axis] for array in self.arrays)]
        before, after = picks[: self.axis], picks[self.axis + 1 :]
        return [
            (part, self.arrays[part].select([*before, own, *after]))
            for part, own in by_part(picks[self.axis], starts)
        ]


class _TooScatteredError(Exception):
    """The selection has more runs than a request should hold."""


class _Allowance:
    def __init__(self) -> None:
        self._runs = _MOST_EXTRA_RUNS

    def spend(self, runs: int) -> None:
        self._runs -= runs
        if self._runs < 0:
            raise _TooScatteredError


class LazyArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Immutable. As NumPy has no missing elements, those are NaN or NaT, or else `gap`."""

    def __init__(self, tensor: LazyTensor, gap: int | None = None) -> None:
        self._set_source(tensor, tensor.shape)
        self._dtype, self._gap, self.transport = tensor.dtype, gap, tensor.transport

    def _set_source(self, source: LazyTensor | _Parts, shape: tuple[int, ...]) -> None:
        self._source, self._shape = source, shape
        #: For each axis of the source.
        self._picks: tuple[Picks, ...] = tuple(map(range, shape))
        #: For each axis of the array, that of the source, or None if it repeats the elements.
        self._axes: tuple[int | None, ...] = tuple(range(len(shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def __len__(self) -> int:
        return len(stand_in(self._shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self._shape}, dtype={self._dtype})"

    def __deepcopy__(self: Self, _: object) -> Self:
        return self

    def select(self: Self, keys: Sequence[Key]) -> Self:
        """Outer indexing, with a key for each axis."""
        picks, own = list(self._picks), zip(self._axes, self._shape, strict=True)
        kept: list[tuple[int | None, int]] = []
        for key in keys:
            if key is None:
                kept.append((None, 1))
                continue
            axis, extent = next(own)
            chosen = np.array([key]) if isinstance(key, int) else key
            left = picked(range(extent) if axis is None else picks[axis], chosen)
            if axis is not None:
                picks[axis] = left
            if not isinstance(key, int):
                kept.append((axis, len(left)))
        selected = copy.copy(self)
        selected._picks = tuple(picks)
        selected._axes, selected._shape = tuple(a for a, _ in kept), tuple(n for _, n in kept)
        return selected

    def __getitem__(self, key: Any) -> Any:
        keys = _outer_keys(key, self.ndim)
        return self.read()[key] if keys is None else self.select(keys)

    def transpose(self: Self, *axes: Any) -> Self:
        given = axes[0] if len(axes) == 1 else axes or None
        turned = copy.copy(self)
        turned._shape = stand_in(self._shape).transpose(given).shape
        turned._axes = self._axes[::-1] if given is None else tuple(self._axes[a] for a in given)
        return turned

    def broadcast_to(self: Self, shape: Any) -> Self:
        new = np.broadcast_to(stand_in(self._shape), shape).shape
        wide = self.select([*[None] * (len(new) - self.ndim), *[slice(None)] * self.ndim])
        extents = zip(wide._axes, wide._shape, new, strict=True)
        wide._axes, wide._shape = tuple(a if old == n else None for a, old, n in extents), new
        return wide

    def astype(self, dtype: Any, **options: Any) -> Any:
        """Lazy if it widens numbers. The engine's other casts are not NumPy's for NaN."""
        dtype = np.dtype(dtype)
        if dtype == self._dtype:
            return self
        if not ({dtype.kind, self._dtype.kind} <= set("biufc") and np.can_cast(self._dtype, dtype)):
            return self.read().astype(dtype, **options)
        cast, source = copy.copy(self), self._source
        cast._dtype = dtype
        if isinstance(source, _Parts):
            cast._source = _Parts(tuple(part.astype(dtype) for part in source.arrays), source.axis)
        else:
            cast._source = source.astype(dtype)
        return cast

    def tensor(self) -> LazyTensor | None:
        """The array as a tensor, unless its selection is too scattered for one request."""
        try:
            return self._lowered(_Allowance())
        except _TooScatteredError:
            return None

    def files(self) -> list[LazyTensor]:
        """Tensors that cover all that the array takes from files."""
        if (tensor := self.tensor()) is None:
            if isinstance(self._source, _Parts):
                return [x for part in self._source.arrays for x in part.files()]
            tensor = self._source
        return [] if tensor.transport is None else [tensor]

    def _lowered(self, allowance: _Allowance) -> LazyTensor:
        source = self._source
        if isinstance(source, _Parts):
            split = source.split(self._picks)
            allowance.spend(len(split) - len({number for number, _ in split}))
            selected = _end_to_end([part._lowered(allowance) for _, part in split], source.axis)
        else:
            runs = list(map(runs_of, self._picks))
            allowance.spend(math.prod(map(len, runs)) - 1)
            selected = _sliced(source, runs)
        laid_out: LazyTensor = self._laid_out(selected)
        return laid_out

    def _laid_out(self, selected: Any) -> Any:
        """Gives the picked elements, as a tensor or a NumPy array, this array's axes."""
        used = [axis for axis in self._axes if axis is not None]
        if used != sorted(used):
            selected = selected.transpose(used + [a for a in range(selected.ndim) if a not in used])
        once = tuple(1 if axis is None else len(self._picks[axis]) for axis in self._axes)
        if selected.shape != once:
            selected = selected.reshape(once)
        if once == self._shape:
            return selected
        if isinstance(selected, LazyTensor):
            return selected.broadcast_to(self._shape)
        return np.broadcast_to(selected, self._shape)

    def read(self) -> Array:
        """The values."""
        if (tensor := self.tensor()) is not None:
            return self._without_mask(tensor.local.data if tensor.local else tensor.read())
        if isinstance(self._source, _Parts) and all(isinstance(p, range) for p in self._picks):
            parts = [part.read() for _, part in self._source.split(self._picks)]
            values = np.concatenate(parts, self._source.axis)
        else:
            values = self._picked_from_box()
        laid_out: Array = self._laid_out(values)
        return laid_out

    def _picked_from_box(self) -> Array:
        """Reads the box around the picked elements, and takes them from it."""
        spans = [p if isinstance(p, range) else range(p.min(), p.max() + 1) for p in self._picks]
        box = copy.copy(self)
        box._set_source(self._source, tuple(map(len, spans)))
        box._picks = tuple(spans)
        values = box.read()
        for axis, picks in enumerate(self._picks):
            if not isinstance(picks, range):
                values = values.take(picks - picks.min(), axis)
        return values

    def _without_mask(self, values: Array) -> Array:
        if self._dtype.kind not in "iu" or not np.ma.is_masked(values):
            return with_nan(values)
        if self._gap is None:
            raise ValueError(
                f"some elements were never written, which {self._dtype} cannot show; open the "
                "file with decode=True, which gives floats"
            )
        filled: Array = np.ma.filled(values, self._gap)
        return filled

    def __getattr__(self, name: str) -> Any:
        """NumPy's other methods, on the values."""
        if name in ("real", "imag"):
            return getattr(self.read(), name)
        if name[0] == "_" or name in _IN_PLACE or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda *arguments, **options: getattr(self.read(), name)(*arguments, **options)

    def __bool__(self) -> bool:
        return bool(self.read())

    def __array__(self, dtype: Any = None, /, *, copy: bool | None = None) -> Array:
        return np.asarray(self.read(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, LazyArray) for out in options.get("out", ())):
            del options["out"]  # As for a tuple, `x += 1` binds the name to a new array.
        return getattr(ufunc, method)(*_values(inputs), **options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function in _LAZY_FUNCTIONS:
            outcome = _LAZY_FUNCTIONS[function](*args, **options)
            if outcome is not NotImplemented:
                return outcome
        return function(*_values(args), **{name: _values(x) for name, x in options.items()})


def with_nan(array: Any, dtype: Any = None) -> Array:
    """A plain array, with NaN or NaT for what is masked. Integers become floats if need be."""
    data = np.asarray(array, dtype)
    if not np.ma.is_masked(array):
        return data
    if data.dtype.kind in "Mm":
        return np.where(array.mask, np.array("NaT", data.dtype), data)
    floats = np.float64 if data.dtype.kind in "biu" else data.dtype
    return np.where(array.mask, np.array(np.nan, floats), data.astype(floats, copy=False))


def _values(x: Any) -> Any:
    if isinstance(x, (list, tuple)):
        return (list if isinstance(x, list) else tuple)(map(_values, x))
    return x.read() if isinstance(x, LazyArray) else x


def _outer_keys(key: Any, rank: int) -> list[Key] | None:
    """NumPy's index as a key for each axis, if outer indexing means the same."""
    keys: list[Any] = list(key) if isinstance(key, tuple) else [key]
    keys = [int(item) if isinstance(item, np.integer) else item for item in keys]
    advanced = [k for k in keys if not (k is None or k is ... or isinstance(k, slice))]
    is_basic = all(type(item) is int for item in advanced)
    only = advanced[0] if len(advanced) == 1 else None
    if not is_basic and not (
        type(only) is np.ndarray and only.ndim == 1 and only.dtype.kind == "i"
    ):
        return None
    dots = [at for at, item in enumerate(keys) if item is ...]
    spare = rank - sum(item is not None and item is not ... for item in keys)
    if spare < 0 or dots[1:]:
        raise IndexError(f"too many indices for an array of rank {rank}")
    at = dots[0] if dots else len(keys)
    return [*keys[:at], *[slice(None)] * spare, *keys[at + 1 :]]


def _sliced(tensor: LazyTensor, runs: list[list[range]]) -> LazyTensor:
    """The tensor at these runs of each axis."""
    for axis, own in enumerate(runs):
        if own[1:]:
            parts = [_sliced(tensor, [*runs[:axis], [run], *runs[axis + 1 :]]) for run in own]
            return _end_to_end(parts, axis)
    if all(run == range(n) for (run,), n in zip(runs, tensor.shape, strict=True)):
        return tensor
    return tensor[tuple(as_slice(run) for (run,) in runs)]


def _end_to_end(parts: list[LazyTensor], axis: int) -> LazyTensor:
    """By position: the names and coordinates in the files are not the array's."""
    return concatenate([part.with_dims(None) for part in parts], axis) if parts[1:] else parts[0]


def _concatenate(arrays: Sequence[Any], axis: int | None = 0, **options: Any) -> Any:
    own = [array for array in arrays if isinstance(array, LazyArray)]
    is_alike = (
        all(isinstance(array, LazyArray) or type(array) is np.ndarray for array in arrays)
        and len({array.dtype for array in arrays}) == 1
    )
    # Embedded clients share one engine.
    engines = {None if isinstance(x.transport, Embedded) else x.transport for x in own}
    if options or axis is None or not is_alike or len(engines) > 1:
        return NotImplemented
    first = own[0]
    axis = range(first.ndim)[axis]
    others = {(array.shape[:axis], array.shape[axis + 1 :], array.ndim) for array in arrays}
    if len(others) > 1:
        raise ValueError(f"the arrays' shapes may differ only along axis {axis}")
    # The owner of a NumPy array may change it later.
    parts = [x if isinstance(x, LazyArray) else LazyArray(lazy(x.copy())) for x in arrays]
    extent = sum(part.shape[axis] for part in parts)
    joined = copy.copy(first)
    shape = (*first.shape[:axis], extent, *first.shape[axis + 1 :])
    joined._set_source(_Parts(tuple(parts), axis), shape)
    return joined


def _stack(arrays: Sequence[Any], axis: int = 0, **options: Any) -> Any:
    return np.concatenate([np.expand_dims(array, axis) for array in arrays], axis, **options)


def _expand_dims(a: LazyArray, axis: Any) -> LazyArray:
    is_old = np.expand_dims(stand_in((0,) * a.ndim), axis).shape
    return a.select([None if n else slice(None) for n in is_old])


def _moveaxis(a: LazyArray, source: Any, destination: Any) -> LazyArray:
    return a.transpose(np.moveaxis(stand_in(tuple(range(a.ndim))), source, destination).shape)


def _result_type(*given: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, LazyArray) else x for x in given))


_LAZY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: lambda array, shape, subok=False: array.broadcast_to(shape),
    np.concatenate: _concatenate,
    np.expand_dims: _expand_dims,
    np.moveaxis: _moveaxis,
    np.ndim: lambda a: a.ndim,
    np.result_type: _result_type,
    np.shape: lambda a: a.shape,
    np.stack: _stack,
    np.transpose: lambda a, axes=None: a.transpose(axes),
}
