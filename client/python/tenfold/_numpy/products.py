"""NumPy's sums of products, as the engine's `dot`."""

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold._numpy.array import LazyArray, as_array, axes_of
from tenfold._numpy.dispatch import UnsupportedError, implements
from tenfold._numpy.reductions import statistic


def _contracted(
    operands: Sequence[Any], labels: Sequence[Sequence[Any]], wanted: Sequence[Any]
) -> LazyArray:
    """Sums the operands' product over the axes whose labels are not `wanted`."""
    arrays = list(map(as_array, operands))
    dtype = np.result_type(*arrays)
    if dtype.kind not in "biuf" or any(len(set(own)) < len(own) for own in labels):
        raise UnsupportedError
    by_size = sorted(zip(arrays, labels, strict=True), key=lambda pair: -pair[0].size)
    # The largest keeps its order, in which its chunks lie.
    every = list(dict.fromkeys(label for _, own in by_size for label in own))
    largest, *rest = (_laid_out(array, own, every) for array, own in by_size)
    axes = [axis for axis, label in enumerate(every) if label not in wanted]
    options: dict[str, Any] = {"dtype": np.int64 if dtype.kind == "b" else dtype}
    if rest:
        others = [array.astype(dtype) for array in rest] if rest[1:] else rest
        options["other"] = functools.reduce(operator.mul, others)
    total = statistic("dot" if rest else "sum", largest, axes, False, **options)
    kept = [label for label in every if label in wanted]
    result: LazyArray = total.astype(dtype).transpose([kept.index(label) for label in wanted])
    return result


def _laid_out(array: LazyArray, own: Sequence[Any], every: Sequence[Any]) -> Any:
    ordered = array.transpose([own.index(label) for label in every if label in own])
    return ordered[tuple(slice(None) if label in own else None for label in every)]


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> LazyArray:
    if not isinstance(subscripts, str):
        raise UnsupportedError
    samples = [np.ones((1,) * np.ndim(x)) for x in operands]
    np.einsum(subscripts, *samples)  # NumPy checks the subscripts.
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = zip(inputs.split(","), samples, strict=True)
    labels = [_labels(term, x.ndim - len(term) + 3) for term, x in terms]
    if not arrow:
        output = "..." + "".join(sorted(x for x in string.ascii_letters if inputs.count(x) == 1))
    dots = max(sum(isinstance(label, int) for label in own) for own in labels)
    return _contracted(operands, labels, _labels(output, dots))


def _labels(term: str, dots: int) -> list[Any]:
    """The axes that "..." stands for are numbered from the end, as they broadcast."""
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-dots if ellipsis else 0, 0), *after]


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> LazyArray:
    a, b = as_array(a), as_array(b)
    given: Any = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    ours, theirs = axes_of(given[0], a.ndim), axes_of(given[1], b.ndim)
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match on the summed axes")
    shared = dict(zip(theirs, ours, strict=True))
    labels = [list(range(a.ndim)), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    return _contracted([a, b], labels, [x for own in labels for x in own if x not in ours])


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(a, b)
    return _tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))


@implements((np.matmul, "__call__"))
def _matmul(a: Any, b: Any) -> LazyArray:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match")
    rows, columns = "i" * (a.ndim > 1), "k" * (b.ndim > 1)
    return _einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)
