"""Turns the options of a reduction into a ReduceSpec. The server validates it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from tenfold._arrays import as_array, encode_dtype
from tenfold._proto import OPS, Message, pb

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Ops: TypeAlias = str | Sequence[str]
Number: TypeAlias = complex | np.generic


class Options(TypedDict, total=False):
    """The keyword arguments that every reduction takes."""

    keepdims: bool
    dtype: DTypeLike | None
    wrap: bool
    initial: Number | None
    last: bool
    ddof: int
    batch_rank: int
    batch_axes: Ints | Literal["all"]
    skip_nan: bool
    fill_values: Number | Iterable[Number]
    valid_min: Number | None
    valid_max: Number | None
    min_count: int | None
    mask: Any
    timeout: float | None


def int_list(values: Any) -> list[int]:
    """One integer or several, as a list."""
    return [operator.index(value) for value in _one_or_many(values)]


def op_list(ops: Ops) -> list[str]:
    return [ops] if isinstance(ops, str) else list(ops)


def encode_spec(
    ops: Ops,
    axis: Ints | None = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    wrap: bool = False,
    initial: Number | None = None,
    last: bool = False,
    ddof: int = 0,
    batch_rank: int = 0,
    batch_axes: Ints | Literal["all"] = (),
    skip_nan: bool = False,
    fill_values: Number | Iterable[Number] = (),
    valid_min: Number | None = None,
    valid_max: Number | None = None,
    min_count: int | None = None,
    **unknown: object,
) -> Message:
    if unknown:
        raise TypeError(f"unexpected keyword argument {next(iter(unknown))!r} for a reduction")
    all_batch_axes = isinstance(batch_axes, str) and batch_axes == "all"
    missing = pb.Missing(
        nan=bool(skip_nan),
        fill_values=[_encode_scalar("fill_values", value) for value in _one_or_many(fill_values)],
        valid_min=_encode_scalar("valid_min", valid_min),
        valid_max=_encode_scalar("valid_max", valid_max),
        min_count=min_count,
    )
    return pb.ReduceSpec(
        ops=[OPS.number(op) for op in op_list(ops)],
        axes=None if axis is None else pb.IntList(values=int_list(axis)),
        keepdims=bool(keepdims),
        dtype=None if dtype is None else encode_dtype(dtype),
        wrap=bool(wrap),
        initial=_encode_scalar("initial", initial),
        last=bool(last),
        ddof=operator.index(ddof),
        batch_rank=operator.index(batch_rank),
        batch_axes=[] if all_batch_axes else int_list(batch_axes),
        all_batch_axes=all_batch_axes,
        missing=missing if missing.ByteSize() else None,
    )


def reduced_axes(spec: Message, rank: int) -> set[int]:
    """The axes that `spec` reduces, counted over the whole tensor. Bad ones are left out."""
    batch, others = range(rank)[: spec.batch_rank], range(rank)[spec.batch_rank :]

    def pick(among: range, axes: Iterable[int]) -> set[int]:
        return {among[axis] for axis in axes if -len(among) <= axis < len(among)}

    chosen = pick(others, spec.axes.values) if spec.HasField("axes") else set(others)
    return chosen | (set(batch) if spec.all_batch_axes else pick(batch, spec.batch_axes))


def _one_or_many(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _encode_scalar(name: str, value: Any) -> Message | None:
    if value is None:
        return None
    number = value if isinstance(value, int) else as_array(value).item()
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
