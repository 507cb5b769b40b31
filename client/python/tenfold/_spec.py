"""Turns the options of a reduction into a ReduceSpec. The server validates it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, TypedDict

import numpy as np

from tenfold._convert import Dims, convert
from tenfold._dtypes import encode_dtype, promoted
from tenfold._errors import make_error
from tenfold._proto import METHODS, OPS, Message, pb, serialize

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Axes: TypeAlias = SupportsIndex | str | Iterable[SupportsIndex | str] | None
Ops: TypeAlias = str | Sequence[str]
Number: TypeAlias = complex | np.generic


class Options(TypedDict, total=False):
    """The keyword arguments that every reduction takes."""

    keepdims: bool
    dtype: Any
    wrap: bool
    initial: Number | None
    last: bool
    ddof: float
    batch_rank: int
    batch_axes: Ints | Literal["all"]
    skip_nan: bool
    fill_values: Number | Iterable[Number] | None
    valid_min: Number | None
    valid_max: Number | None
    min_count: int | None
    mask: Any
    weights: Any
    by: Any
    groups: int | Iterable[Any] | Literal["sparse"] | None
    method: str
    largest: bool
    timeout: float | None
    progress: Callable[[int, int], object] | None


class AllOptions(Options, total=False):
    """Those, and the ones that some ops' own methods take by position."""

    other: Any
    q: float | Iterable[float]
    bins: int | Iterable[float]
    range: tuple[float, float] | None
    k: int
    min_length: int


def integer(name: str, value: Any) -> int:
    """The value of the argument `name`, for a field of 64 bits."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} is {number}, which does not fit in 64 bits")
    return number


def int_list(name: str, values: Any) -> list[int]:
    """One integer or several, as a list."""
    return [integer(name, value) for value in one_or_many(values)]


def op_list(ops: Ops) -> list[str]:
    names = one_or_many(ops)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'op must be a name such as "mean", or a list of names, not {ops!r}')
    return names


def one_or_many(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


class Spec(NamedTuple):
    """Shared between calls, so never changed."""

    message: Message
    #: The message as the field of a ReduceRequest.
    field: bytes


# Equal values of one of these types mean the same. That is not so of floats: 0.0 == -0.0.
_CACHED_TYPES = frozenset({bool, int, str, type(None)})


# What NumPy, pandas, xarray and PyTorch call these options.
_OTHER_SPELLINGS = {
    "dim": "axis",
    "keepdim": "keepdims",
    "skipna": "skip_nan",
    "correction": "ddof",
    "interpolation": "method",
    "where": "mask, which is True for the elements to leave out",
}


def make_spec(ops: Ops, axis: Axes, dims: Dims | None, options: Mapping[str, Any]) -> Spec:
    """The spec for an input whose axes have the names `dims`."""
    if type(axis) not in _CACHED_TYPES:
        axis = tuple(a if isinstance(a, str) else integer("axis", a) for a in one_or_many(axis))
    is_plain = not options or _CACHED_TYPES.issuperset(map(type, options.values()))
    make: Callable[..., Spec] = _cached_spec if is_plain else _new_spec
    return make(ops if isinstance(ops, str) else tuple(op_list(ops)), axis, dims, **options)


def _new_spec(ops: Ops, axis: Axes, dims: Dims | None, /, **options: Any) -> Spec:
    axes = numbered_axes(axis, dims, options.get("batch_rank", 0))
    message = encode_spec(ops, axes, **options)
    return Spec(message, serialize("ReduceRequest", spec=message))


_cached_spec = functools.lru_cache(maxsize=256, typed=True)(_new_spec)


def numbered_axes(axis: Axes, dims: Dims | None, batch_rank: int = 0) -> list[int] | None:
    """`axis` with numbers for names. As in a spec, they count from the last batch axis."""
    if axis is None:
        return None
    names = (dims or ())[integer("batch_rank", batch_rank) :]
    axes = []
    for place, one in enumerate(one_or_many(axis)):
        if isinstance(one, str) and names.count(one) != 1:
            known = f"the axes are {names}" if dims else "the input's axes have no names"
            amount = "more than one" if one in names else "no"
            field = f"spec.axis_names[{place}]"
            cause = f"{field}: {amount} axis is named {one!r}; {known}"
            raise make_error("INVALID_ARGUMENT", cause, field)
        axes.append(names.index(one) if isinstance(one, str) else integer("axis", one))
    return axes


def encode_spec(
    ops: Ops,
    axis: Ints | None = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    wrap: bool = False,
    initial: Number | None = None,
    last: bool = False,
    ddof: float = 0,
    batch_rank: int = 0,
    batch_axes: Ints | Literal["all"] = (),
    skip_nan: bool = False,
    fill_values: Number | Iterable[Number] | None = None,
    valid_min: Number | None = None,
    valid_max: Number | None = None,
    min_count: int | None = None,
    groups: int | None = None,
    group_by: str | None = None,
    weight_by: str | None = None,
    q: Any = None,
    method: str | None = None,
    bins: Any = None,
    range: tuple[float, float] | None = None,
    k: int | None = None,
    largest: bool = True,
    min_length: int | None = None,
    **unknown: object,
) -> Message:
    if unknown:
        name = next(iter(unknown))
        advice = f"; use {_OTHER_SPELLINGS[name]}" if name in _OTHER_SPELLINGS else ""
        raise TypeError(f"unexpected keyword argument {name!r} for a reduction{advice}")
    if "" in (group_by, weight_by):
        raise ValueError('by and weights take an array, or text such as "time.month" and "coslat"')
    names = op_list(ops)
    all_batch_axes = isinstance(batch_axes, str) and batch_axes == "all"
    fills = [] if fill_values is None else one_or_many(fill_values)
    missing = pb.Missing(
        nan=bool(skip_nan),
        fill_values=[encode_scalar("fill_values", value) for value in fills if value is not None],
        valid_min=encode_scalar("valid_min", valid_min),
        valid_max=encode_scalar("valid_max", valid_max),
        min_count=None if min_count is None else integer("min_count", min_count),
    )
    if not hasattr(ddof, "__float__"):
        raise TypeError(f"ddof must be a number, not {ddof!r}")
    return pb.ReduceSpec(
        ops=[OPS.number(op) for op in names],
        axes=None if axis is None else pb.IntList(values=int_list("axis", axis)),
        keepdims=bool(keepdims),
        dtype=None if dtype is None else encode_dtype(dtype),
        wrap=bool(wrap),
        initial=encode_scalar("initial", initial),
        last=bool(last),
        ddof=float(ddof) or None,
        batch_rank=integer("batch_rank", batch_rank),
        batch_axes=[] if all_batch_axes else int_list("batch_axes", batch_axes),
        all_batch_axes=all_batch_axes,
        missing=missing if missing.ByteSize() else None,
        groups=None if groups is None else integer("groups", groups),
        group_by=group_by,
        weight_by=weight_by,
        quantiles=_encode_quantiles(q, method),
        bins=_encode_bins(10 if bins is None and "histogram" in names else bins, range),
        top=_encode_top(k, largest),
        min_length=None if min_length is None else integer("min_length", min_length),
    )


def _encode_top(k: int | None, largest: bool) -> Message | None:
    if k is None and not largest:
        raise TypeError("largest is an option of topk, and needs k")
    return None if k is None else pb.Top(k=integer("k", k), smallest=not largest)


def _encode_quantiles(q: Any, method: str | None) -> Message | None:
    if q is None and method is None:
        return None
    return pb.Quantiles(
        q=[] if q is None else _float_list("q", q),
        as_list=np.iterable(q),
        method=None if method is None else METHODS.number(method),
    )


def _encode_bins(bins: Any, span: tuple[float, float] | None) -> Message | None:
    if bins is None and span is None:
        return None
    if isinstance(bins, str):
        raise TypeError(f"bins is {bins!r}; it must be a number of bins, or their edges")
    if np.iterable(bins):
        return pb.Bins(edges=_float_list("bins", bins))  # As in NumPy, edges overrule a range.
    message = pb.Bins(count=0 if bins is None else integer("bins", bins))
    if span is not None:
        ends = _float_list("range", span)
        if len(ends) != 2:
            raise ValueError(f"range must be (low, high), not {span!r}")
        message.range.low, message.range.high = ends
        # As in NumPy, ends with a dtype of their own can widen the edges of float32 input.
        own = [convert(end).data.dtype for end in one_or_many(span) if hasattr(end, "dtype")]
        if own:
            message.range.dtype = encode_dtype(functools.reduce(promoted, own))
    return message


def _float_list(name: str, values: Any) -> list[float]:
    array = convert(one_or_many(values)).data
    if array.ndim != 1 or array.dtype.kind not in "biufV":
        raise TypeError(f"{name} must be a real number or a flat list of them")
    numbers = array.tolist()
    if rounded := [value for value in numbers if isinstance(value, int) and float(value) != value]:
        raise ValueError(f"{name} holds {rounded[0]}, which is not a float64")
    return list(map(float, numbers))


def reduced_axes(spec: Message, rank: int) -> set[int]:
    """The axes that `spec` reduces, counted over the whole tensor. Bad ones are left out."""
    batch, others = range(rank)[: spec.batch_rank], range(rank)[spec.batch_rank :]

    def pick(among: range, axes: Iterable[int]) -> set[int]:
        return {among[axis] for axis in axes if -len(among) <= axis < len(among)}

    chosen = pick(others, spec.axes.values) if spec.HasField("axes") else set(others)
    return chosen | (set(batch) if spec.all_batch_axes else pick(batch, spec.batch_axes))


def encode_scalar(name: str, value: Any) -> Message | None:
    if value is None:
        return None
    number = value
    if type(value) not in (int, float, complex):
        data, mask, *_ = convert(value)
        number = data.item() if data.size == 1 and not np.any(mask) else None
    if isinstance(number, int):
        if -(2**63) <= number < 2**63:
            return pb.Scalar(int_value=int(number))
        if 0 <= number < 2**64:
            return pb.Scalar(uint_value=number)
        return pb.Scalar(float_value=float(number))
    if isinstance(number, complex):
        return pb.Scalar(complex_value={"real": number.real, "imag": number.imag})
    if isinstance(number, float):
        return pb.Scalar(float_value=number)
    raise TypeError(f"{name} must be a number, not {value!r}")
