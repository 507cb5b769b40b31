"""A lazy tensor with NumPy's meaning and protocols, which libraries such as xarray can hold."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tenfold._client import client_on
from tenfold._dtypes import BFLOAT16, BY_NUMBER, Array
from tenfold._embedded import Embedded
from tenfold._errors import Error
from tenfold._nodes import GraphTooLargeError, parts_of
from tenfold._numpy import display
from tenfold._numpy.chunks import Chunks, normalized
from tenfold._numpy.computing import DEFAULTS, Lazy, compute
from tenfold._numpy.dispatch import (
    LAZY_FORMS,
    UnsupportedError,
    dispatch,
    fallback,
    lazy_among,
    warn_of_reading,
)
from tenfold._numpy.selection import Selection
from tenfold._sources import Local, stand_in
from tenfold._tensor import LazyTensor, held_tensor

# Short of the engine's limits, since selecting from an array and computing it add some nodes.
_MOST_DEPTH, _MOST_NESTING = 900, 100
_DTYPES = frozenset(BY_NUMBER.values()) - {BFLOAT16}
# NumPy's methods that would change only a copy.
_IN_PLACE = ("fill", "partition", "put", "resize", "setfield", "setflags", "sort")
_CHANGE_THE_FIRST = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


class LazyArray(Lazy, np.lib.mixins.NDArrayOperatorsMixin):
    """An array whose operators, methods and NumPy functions build a graph, until values are wanted.

    It has NumPy's meaning: what is missing is NaN or NaT, and integers wrap. What Tenfold cannot do
    is done by NumPy, on the values.
    """

    def __init__(self, content: LazyTensor | Selection, chunks: Chunks | None = None) -> None:
        self.selection = Selection.whole(content) if isinstance(content, LazyTensor) else content
        self._chunks = chunks
        source = self.selection.source
        if source.depth > _MOST_DEPTH or source.nesting > _MOST_NESTING:
            raise GraphTooLargeError("the chain of operations is too long")

    def compute(self, *, timeout: float | None = None, progress: Any = None) -> Array:
        """The values. `np.asarray` gives them too."""
        return compute(self, timeout=timeout, progress=progress)[0]

    def explain(self) -> Any:
        """The Explanation of how it would be computed."""
        return client_on(self.transport or Embedded()).explain(self.filled)

    @property
    def chunks(self) -> Chunks:
        """Those in which it would be written, as Dask has them."""
        return self._chunks or normalized("auto", self.shape, self.dtype.itemsize)

    def rechunk(self, chunks: Any, **_: Any) -> LazyArray:
        return LazyArray(self.selection, normalized(chunks, self.shape, self.itemsize, self.chunks))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> LazyArray:  # noqa: N802
        return self.transpose()

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)

    def transpose(self, *axes: Any) -> LazyArray:
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        return LazyArray(self.selection.transpose(order))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def astype(self, dtype: Any, **options: Any) -> Any:
        return _call("astype", np.ndarray.astype, (self, dtype), options)

    def copy(self, order: str = "C") -> LazyArray:
        return LazyArray(self.selection, self._chunks)

    def __copy__(self) -> LazyArray:
        return self.copy()

    def __deepcopy__(self, _: object) -> LazyArray:
        return self.copy()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """NumPy's other methods."""
        method = getattr(np.ndarray, name, None)
        if name[0] == "_" or name in _IN_PLACE or not callable(method):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        function: Any = getattr(np, {"flatten": "ravel"}.get(name, name), None)
        if function in LAZY_FORMS or name in ("conj", "conjugate", "cumprod"):
            return functools.partial(function, self)
        return functools.partial(fallback, name, method, self)

    def __getitem__(self, key: Any) -> Any:
        return _call("indexing", operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        """It changes this array alone: none is a view of another."""
        changed = _call("assignment", with_assigned, (self, key, value), {})
        self.selection = as_array(changed).selection

    def __len__(self) -> int:
        return len(stand_in(self.shape))

    def __iter__(self) -> Iterator[Any]:
        """The first axis's items. Single elements are computed, and all at once."""
        return iter(self.compute()) if self.ndim <= 1 else (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.compute() if self.size == 1 else stand_in(self.shape))

    def __int__(self) -> int:
        return int(self.compute())

    def __float__(self) -> float:
        return float(self.compute())

    def __complex__(self) -> complex:
        return complex(self.compute())

    def __format__(self, spec: str) -> str:
        return format(self.compute(), spec) if spec else repr(self)

    def __array__(self, dtype: Any = None, /, copy: bool | None = None) -> Array:
        return np.asarray(self.compute(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if not all(map(_is_plain, types)):
            return NotImplemented
        return call_function(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outs = options.get("out", ())
        if not all(_is_plain(type(x)) for x in (*inputs, *outs) if hasattr(x, "__array_ufunc__")):
            return NotImplemented
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        function = getattr(ufunc, method)
        if method == "at" and isinstance(inputs[0], LazyArray):
            raise TypeError(f"np.{name} cannot change a lazy array; compute it first")
        if not any(isinstance(out, LazyArray) for out in outs):
            return _call(f"np.{name}", function, inputs, options, (ufunc, method))
        if len(outs) > 1 or "where" in options:
            raise TypeError(f"this use of np.{name} cannot change a lazy array; compute it first")
        (out,) = options.pop("out")
        result = np.broadcast_to(function(*inputs, **options), out.shape)
        cast = result.astype(out.dtype, casting=options.get("casting", "same_kind"))
        out.selection = as_array(cast).selection
        return out

    def __repr__(self) -> str:
        return f"tenfold.LazyArray(shape={self.shape}, dtype={self.dtype}, chunks={self._chunk})"

    def _repr_inline_(self, width: int) -> str:
        return f"tenfold.LazyArray(chunks={self._chunk})"[:width]

    def _repr_html_(self) -> str:
        try:
            plan = "It depends on the data." if _takes_by_data(self.tensor) else str(self.explain())
        except Error as error:
            plan = f"No plan: {error}"
        size = f"{self.nbytes / 2**20:,.1f} MiB"
        rows = {"Shape": self.shape, "Dtype": self.dtype, "Size": size, "Chunks": self._chunk}
        return display.table(rows, plan)

    @property
    def _chunk(self) -> tuple[int, ...]:
        return tuple(max(sizes) for sizes in self.chunks)


def _takes_by_data(tensor: LazyTensor) -> bool:
    """Whether it has indices that the engine must compute in order to make a plan."""
    takes = (x.source for x in parts_of([tensor]) if getattr(x.source, "kind", None) == "take")
    return any(not indices.local for take in takes for indices in take.inputs[1:])  # type: ignore[union-attr]


def call_function(function: Any, args: Any, options: Any) -> Any:
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    changed = _changed_by(function, args, options)
    if not isinstance(changed, LazyArray):
        return _call(name, function, args, options)
    warn_of_reading(name, changed.nbytes)
    values = changed.compute()
    args = [values if x is changed else x for x in args]
    options = {word: values if x is changed else x for word, x in options.items()}
    result = fallback(name, function, *args, **options)
    changed.selection = as_array(values).selection
    return changed if result is values else result


def _changed_by(function: Any, args: Any, options: Any) -> Any:
    """The argument that one of NumPy's functions writes to, if any."""
    given = {**dict(zip(_parameters_of(function), args, strict=False)), **options}
    if function in _CHANGE_THE_FIRST or (function is np.nan_to_num and not given.get("copy", True)):
        return args[0] if args else None
    return given.get("out")


@functools.cache
def _parameters_of(function: Any) -> list[str]:
    """Those that can be given by position."""
    try:
        return inspect.getfullargspec(inspect.unwrap(function)).args
    except TypeError:  # It is written in C.
        return []


def _call(name: str, function: Any, args: Any, options: Any, key: Any = None) -> Any:
    args, options = _adopted(args), {word: _adopted(x) for word, x in options.items()}
    result = dispatch(name, LAZY_FORMS.get(key or function), function, args, options)
    if isinstance(result, LazyArray) and result._chunks is None:
        alike = (x for x in lazy_among(args) if x.shape == result.shape)
        result._chunks = next(filter(None, (getattr(x, "_chunks", None) for x in alike)), None)
    return result


def _adopted(x: Any) -> Any:
    """With arrays in place of tensors."""
    if type(x) in (list, tuple):
        return type(x)(map(_adopted, x))
    if isinstance(x, LazyTensor):
        from tenfold._numpy.tensors import from_tensor

        return from_tensor(x)
    return x


def _is_plain(kind: type) -> bool:
    """Whether it is just an array. Others, such as xarray's and pint's, wrap arrays themselves."""
    if issubclass(kind, np.ndarray):
        return kind.__array_ufunc__ is np.ndarray.__array_ufunc__
    return kind.__module__.startswith(("tenfold._", "dask"))


def with_assigned(array: Array, key: Any, value: Any) -> Array:
    array[key] = value
    return array


def can_hold(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and (
        dtype.kind in "Mm" or dtype.newbyteorder("=") in _DTYPES
    )


def as_array(x: Any) -> LazyArray:
    """Any array as a lazy one. Its values are copied, since their owner may change them."""
    if isinstance(x, LazyArray):
        return x
    if (tensor := held_tensor(x)) is not None:
        return LazyArray(tensor)
    if hasattr(x, "dask"):
        warn_of_reading("a Dask array", x.nbytes)
    values = with_nan(x)
    if not can_hold(values.dtype):
        raise UnsupportedError
    once = values[(*(slice(None) if step else slice(1) for step in values.strides), ...)]
    return held(np.broadcast_to(once.astype(once.dtype.newbyteorder("=")), values.shape))


def held(values: Array) -> LazyArray:
    """Values that nothing will change, as a lazy array."""
    tensor = LazyTensor(Local(values), values.shape, values.dtype)
    tensor.transport = DEFAULTS.transport
    return LazyArray(tensor)


def with_nan(array: Any, dtype: Any = None) -> Array:
    """A plain array, with NaN or NaT for what is masked. Integers become floats if need be."""
    data = np.asarray(array, dtype)
    if not np.ma.is_masked(array):
        return data
    if data.dtype.kind in "Mm":
        return np.where(array.mask, np.array("NaT", data.dtype), data)
    floats = np.float64 if data.dtype.kind in "biu" else data.dtype
    return np.where(array.mask, np.array(np.nan, floats), data.astype(floats, copy=False))


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """NumPy's `axis`, as numbers from 0. NumPy itself checks it."""
    if axis is None or not rank:
        return tuple(range(rank))
    given = tuple(axis) if np.iterable(axis) else (axis,)
    stand_in((1,) * rank).any(given)
    return tuple(operator.index(one) % rank for one in given)
