"""Exact quantiles of a Dask array whose groups are too long for one task.

Elements are ordered as unsigned keys. Each pass counts, in every block, the keys below some pivots,
which settles more of the leading bits of the elements at the wanted ranks. Only counts travel. The
engine then interpolates between the elements that were found.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tenfold._dtypes import Array
from tenfold._op_table import QUANTILES, WHOLE_GROUPS
from tenfold._proto import METHODS, Message
from tenfold._results import Result, masked
from tenfold._tensor import lazy
from tenfold.dask._engines import reopened
from tenfold.dask._graph import Pass
from tenfold.dask._job import Job, Part

_MOST_PIVOTS = 1 << 19


def can_search(ops: list[str], spec: Message, has_weights: bool) -> bool:
    """Whether `search` can stand in for whole groups, for all the ops that need those."""
    if WHOLE_GROUPS.isdisjoint(ops):
        return True
    knows_method = spec.quantiles.method <= METHODS.number("inverted_cdf")
    return knows_method and not has_weights and WHOLE_GROUPS.intersection(ops) <= QUANTILES


def search(job: Job, spec: Message, counted: Pass) -> Pass:
    """Adds the quantiles to the Results of a pass that has the other ops, and `count`."""
    blocks = counted.blocks
    method = METHODS.names.get(spec.quantiles.method, "linear")
    wanted = [(q, method) for q in spec.quantiles.q] + [(0.5, "linear")] * ("median" in job.ops)
    cells = max(spec.groups, 1) * math.prod(
        max(extents) for axis, extents in enumerate(blocks.chunks) if axis not in job.reduced
    )
    dtype = blocks.tensors["x"].dtype
    if dtype.kind == "c":
        raise TypeError(f"the input has dtype {dtype}; a quantile needs real numbers")
    bits = 8 * dtype.itemsize
    width = max(int(math.log2(_MOST_PIVOTS / (cells * (2 * len(wanted) + 1)))), 4)
    width = math.ceil(bits / math.ceil(bits / width))
    last = counted
    for top in range(bits, 0, -width):
        step = _Step(job, dtype, wanted, top, max(top - width, 0))
        blocks = counted.blocks.again([last.delayed(group) for group in last.groups()])
        last = Pass(
            "ranks", job, blocks, counted.guard, job.reduced, counted.split_every, previous=last
        )
        last.tree(step.count, _total, step.narrow)
    return last


class _Found(NamedTuple):
    """For each group and wanted rank, the bits of its key that are known so far."""

    result: Result
    keys: Array


@dataclass(frozen=True)
class _Step:
    """The pass that settles the bits from `bottom` up to `top`."""

    job: Job
    dtype: np.dtype[Any]
    wanted: list[tuple[float, str]]
    top: int
    bottom: int

    def count(self, part: Part, before: Result | _Found) -> Array:
        """How many of each group's elements in this block are below each pivot."""
        if not isinstance(before, _Found):
            self.job.check(part)
        pivots = self._pivots(before)
        elements = self.job.elements(part)
        keys, takes_part = _to_keys(elements.data), ~np.ma.getmaskarray(elements)
        cells = self._cells(part, keys.shape)
        takes_part &= cells >= 0
        # NumPy sorts integers of up to 16 bits by radix.
        keys, cells = keys[takes_part], cells.astype(np.min_scalar_type(len(pivots)))[takes_part]
        ends = np.cumsum(np.bincount(cells, minlength=len(pivots)))
        runs = np.split(keys[np.argsort(cells, kind="stable")], ends[:-1])
        return np.array([np.sort(run).searchsorted(p) for run, p in zip(runs, pivots, strict=True)])

    def narrow(self, before: Result | _Found, *counts: Array) -> Result | _Found:
        result = before.result if isinstance(before, _Found) else before
        sizes = np.asarray(result.counts).reshape(-1, 1)
        low, high, fractions = zip(*(_ranks(sizes, *one) for one in self.wanted), strict=True)
        # The last element is NaN if any is.
        ranks = np.hstack([*low, *high, sizes - 1])
        chosen = np.maximum((_total(*counts) <= ranks[..., None]).sum(-1, keepdims=True) - 1, 0)
        keys = np.take_along_axis(self._pivots(before), chosen, -1)[..., 0]
        if self.bottom:
            return _Found(result, keys)
        return self._finish(result, _from_keys(keys, self.dtype), np.hstack(fractions))

    def _pivots(self, before: Result | _Found) -> Array:
        unsigned = np.dtype(f"u{self.dtype.itemsize}")
        digits = (np.arange(1 << self.top - self.bottom, dtype=object) << self.bottom).astype(
            unsigned
        )
        if isinstance(before, _Found):
            known = before.keys
        else:
            known = np.zeros((before.counts.size, 2 * len(self.wanted) + 1), unsigned)
        pivots: Array = known[..., None] | digits
        return pivots

    def _cells(self, part: Part, shape: tuple[int, ...]) -> Array:
        """The place of each element's group in the block's result, or -1."""
        reduced = self.job.reduced
        extents = [1 if axis in reduced else n for axis, n in enumerate(shape)]
        indices = list(np.indices(extents, sparse=True))
        codes: Any = 0
        if "by" in part.tensors:
            by = lazy(reopened(part.tensors["by"], self.job.engines.client()))
            local: Any = by.local
            read = np.ma.array(local.data, mask=local.mask) if local else by.read()
            codes = np.ma.filled(read.astype(np.int64), -1)
            indices[min(reduced)], extents[min(reduced)] = codes, self.job.options["groups"]
        cells = np.ravel_multi_index(tuple(indices), extents, mode="clip")
        return np.broadcast_to(np.where(codes < 0, -1, cells), shape)

    def _finish(self, counted: Result, found: Array, fractions: Array) -> Result:
        job, many, sizes = self.job, len(self.wanted), counted.counts
        is_marked = np.asarray(sizes) < job.options.get("min_count", 1)
        low, high, last = found[:, :many], found[:, many:-1], found[:, -1:]
        is_nan = (last != last) & ~is_marked.reshape(-1, 1)
        pairs = np.stack([np.where(is_nan, last, end) for end in (low, high)], -1)
        pairs[is_marked.ravel()] = 0
        dtype = job.options.get("dtype")
        with job.engines.client().batch(timeout=job.timeout) as batch:
            items = [
                [
                    batch.quantile(pair, q, method=method, dtype=dtype)
                    for pair, q in zip(pairs[:, at], fractions[:, at], strict=True)
                ]
                for at, (_, method) in enumerate(self.wanted)
            ]
        values = [np.array([item.result() for item in row]).reshape(sizes.shape) for row in items]
        outputs = {"median": values.pop()} if "median" in job.ops else {}
        if "quantile" in job.ops:
            outputs["quantile"] = np.stack(values) if np.iterable(job.options["q"]) else values[0]
        result = Result(counted)
        result.counts, result.batch_rank = counted.counts, counted.batch_rank
        for op, array in outputs.items():
            if array.dtype.kind not in "biu":
                np.copyto(array, np.array(np.nan, array.dtype), where=is_marked)
            result[op] = masked(array, is_marked)
        return result


def _total(*counts: Array) -> Array:
    return functools.reduce(np.add, counts)


def _ranks(sizes: Array, q: float, method: str) -> tuple[Array, Array, Array]:
    """The two ranks that a quantile lies between, and where between them."""
    position = q * np.maximum(sizes - 1, 0)
    if method == "nearest":
        position = np.rint(position)
    elif method == "inverted_cdf":
        position = np.maximum(np.ceil(q * sizes) - 1, 0)
    return np.floor(position).astype(np.int64), np.ceil(position).astype(np.int64), position % 1


def _to_keys(values: Array) -> Array:
    """Unsigned integers in the order of the values, with -0 below 0 and NaN last."""
    bits: Array = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    if values.dtype.kind in "biu":
        return bits ^ sign if values.dtype.kind == "i" else bits
    return np.where((bits >= sign) & (values == values), ~bits, bits | sign)


def _from_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    sign = keys.dtype.type(1 << 8 * keys.itemsize - 1)
    if dtype.kind in "biu":
        bits = keys ^ sign if dtype.kind == "i" else keys
    else:
        bits = np.where(keys >= sign, keys ^ sign, ~keys)
    return bits.view(dtype.type)
