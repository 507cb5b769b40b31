"""Reduces Dask arrays: each chunk goes to an engine, and the states merge in a tree.

Building the graph needs no server. Dask schedules the tasks, and repeats those of a lost worker.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.utils import validate_axis
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from tenfold._client import Client
from tenfold._convert import convert
from tenfold._dtypes import as_dtype, encode_dtype
from tenfold._proto import Message
from tenfold._results import Result, ValueAndIndex
from tenfold._spec import Ints, Ops, Options, encode_spec, int_list, op_list, reduced_axes

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["reduce"]

_UNSUPPORTED = frozenset(
    [
        "weights",
        "by",
        "other",
        "dot",
        "cov",
        "corr",
        "cosine",
        "median",
        "quantile",
        "histogram",
        "topk",
    ]
)

Target: TypeAlias = str | Sequence[str] | Callable[[], str | Sequence[str]] | None


def reduce(
    darr: da.Array,
    op: Ops,
    axis: Ints | None = None,
    *,
    target: Target = None,
    client_options: Mapping[str, Any] | None = None,
    split_every: int = 16,
    **options: Unpack[Options],
) -> Any:
    """A lazy `Client.reduce` of `darr`, with Dask arrays in place of NumPy's.

    Args:
        target: The server, as the workers reach it: by default, that of a Client there.
            "embedded" is each worker's own process. A function is called on the worker, and
            returns that worker's target.
        client_options: Arguments for the workers' Clients, such as `tls_ca` and `token_file`.
        split_every: The most states that one task merges.
    """
    darr = _as_dask(darr)
    encode_dtype(darr.dtype)
    if any(map(math.isnan, darr.shape)):
        raise ValueError("the array's chunk sizes are unknown; call compute_chunk_sizes() first")
    if split_every < 2:
        raise ValueError(f"split_every is {split_every}; it must be 2 or more")

    ops = op_list(op)
    if unsupported := _UNSUPPORTED.intersection([*ops, *options]):
        raise ValueError(f"tenfold.dask.reduce does not take {min(unsupported)}; use Client.reduce")
    settings: dict[str, Any] = {name: _frozen(name, value) for name, value in options.items()}
    settings["axis"] = None if axis is None else int_list(axis)
    connection = {**(client_options or {})}
    if (timeout := settings.pop("timeout", None)) is not None:
        connection["timeout"] = timeout
    mask = settings.pop("mask", None)
    if mask is not None:
        mask = da.broadcast_to(_as_dask(mask), darr.shape).rechunk(darr.chunks)
    is_masked = mask is not None or isinstance(darr._meta, np.ma.MaskedArray)
    if is_masked and settings.get("min_count") is None:
        settings["min_count"] = 1
    spec = encode_spec(ops, **settings)
    reduced = _checked_axes(spec, darr.ndim)

    if not (target is None or isinstance(target, str) or callable(target)):
        target = tuple(target)
    job = _Job(
        target, tuple(connection.items()), ops, settings, darr.shape, spec.HasField("missing")
    )
    name = f"tenfold-{tokenize(darr, mask, split_every, vars(job))}"
    sources = [darr] if mask is None else [darr, mask]
    layer = dict(_tasks(job, name, sources, reduced, split_every))
    graph = HighLevelGraph.from_collections(name, layer, dependencies=sources)
    result = _Outputs(graph, name, darr.chunks, reduced, spec.keepdims).result(
        job, spec, darr.dtype
    )
    return result[op] if isinstance(op, str) else result


def _as_dask(x: Any) -> da.Array:
    if isinstance(x, da.Array):
        return x
    if isinstance(inner := getattr(x, "data", None), da.Array):
        return inner
    data, mask, *_ = convert(x)
    return da.from_array(
        data if mask is None else np.ma.MaskedArray(data, np.broadcast_to(mask, data.shape)),
        asarray=False,
    )


def _frozen(name: str, value: Any) -> Any:
    """An option as it is now, however often and however late the tasks read it."""
    if name == "mask":
        return value
    return copy.deepcopy(list(value) if isinstance(value, Iterator) else value)


def _checked_axes(spec: Message, rank: int) -> set[int]:
    if not 0 <= spec.batch_rank <= rank:
        raise ValueError(f"batch_rank is {spec.batch_rank}; it must be from 0 to the rank, {rank}")
    validate_axis(tuple(spec.axes.values), rank - spec.batch_rank)
    validate_axis(tuple(spec.batch_axes), spec.batch_rank)
    return reduced_axes(spec, rank)


@functools.lru_cache(maxsize=16)
def _shared_client(
    target: str | tuple[str, ...] | None, options: tuple[tuple[str, Any], ...]
) -> Client:
    return Client(target, **dict(options))


@dataclass(frozen=True)
class _Job:
    """The tasks of one reduction, which run on the workers."""

    target: Target
    client_options: tuple[tuple[str, Any], ...]
    ops: list[str]
    options: dict[str, Any]
    full_shape: tuple[int, ...]
    #: Whether the graph is known to have missing data on.
    is_masked: bool

    def _client(self) -> Client:
        target = self.target() if callable(self.target) else self.target
        hashable = target if target is None or isinstance(target, str) else tuple(target)
        return _shared_client(hashable, self.client_options)

    def reduce(self, chunk: Any, mask: Any = None) -> Any:
        return self._client().reduce(chunk, self.ops, mask=mask, **self.options)

    def partial(self, origin: list[int], chunk: Any, mask: Any = None) -> Any:
        options = dict(self.options)
        if options.get("min_count") is None and (self.is_masked or 0 not in self.full_shape):
            # States merge only if all have missing data on, and any chunk may turn out masked.
            options["min_count"] = 1
        return self._client().partial(
            chunk, self.ops, full_shape=self.full_shape, origin=origin, mask=mask, **options
        )

    def merge(self, *states: bytes) -> Any:
        return self._client().merge(states, partial=True)

    def finish(self, *states: bytes) -> Any:
        return self._client().merge(states)


def _tasks(
    job: _Job, name: str, sources: list[da.Array], reduced: set[int], split_every: int
) -> Iterator[tuple[Any, Any]]:
    """Keys and tasks. The key (name, *block), with 0 for each reduced axis, holds a Result."""
    grid = sources[0].numblocks
    starts = [[0, *itertools.accumulate(extents)] for extents in sources[0].chunks]
    for group in np.ndindex(*(1 if axis in reduced else n for axis, n in enumerate(grid))):
        spans = [range(n) if axis in reduced else [group[axis]] for axis, n in enumerate(grid)]
        inputs = {
            block: [(source.name, *block) for source in sources]
            for block in itertools.product(*spans)
        }
        if len(inputs) == 1:
            yield (name, *group), (job.reduce, *inputs[group])
            continue
        keys = []
        for block, chunks in inputs.items():
            origin = [starts[axis][index] for axis, index in enumerate(block)]
            keys.append((f"partial-{name}", *block))
            yield keys[-1], (functools.partial(job.partial, origin), *chunks)
        while len(keys) > split_every:
            level, keys = keys, []
            for at in range(0, len(level), split_every):
                keys.append((f"merge-{name}", *group, len(level), at))
                yield keys[-1], (job.merge, *level[at : at + split_every])
        yield (name, *group), (job.finish, *keys)


@dataclass(eq=False, repr=False)
class _LazyResult(Result):
    """`dask.compute` looks inside a dataclass, but not inside any other subclass of dict."""

    by_op: dict[str, Any]
    counts: Any = None
    batch_rank: int = 0

    def __post_init__(self) -> None:
        self.update(self.by_op)


class _Outputs:
    """Makes Dask arrays of the parts of the Results in a graph."""

    def __init__(
        self, graph: HighLevelGraph, name: str, chunks: Any, reduced: set[int], keepdims: bool
    ) -> None:
        self._graph = graph
        self._name = name
        self._chunks = [(1,) if axis in reduced else sizes for axis, sizes in enumerate(chunks)]
        self._axes = [axis for axis in range(len(chunks)) if keepdims or axis not in reduced]

    def result(self, job: _Job, spec: Message, dtype: np.dtype[Any]) -> Result:
        masked = spec.HasField("missing")
        batch_rank = sum(axis < spec.batch_rank for axis in self._axes)
        counts = self._array("counts", None, np.int64, masked=False) if masked else None
        result: dict[str, Any] = {}
        for op in job.ops:
            chosen = job.options.get("dtype")
            values = _result_dtype(op, dtype)
            if chosen is not None and not (
                op.startswith("arg") and as_dtype(chosen).kind not in "biu"
            ):
                values = as_dtype(chosen).type
            if op.endswith("_with_index"):
                result[op] = ValueAndIndex(
                    self._array(op, 0, values, masked), self._array(op, 1, np.int64, masked)
                )
            else:
                result[op] = self._array(op, None, values, masked)
        return _LazyResult(result, counts, batch_rank)

    def _array(self, field: str, part: int | None, dtype: Any, masked: bool) -> da.Array:
        name = f"{field}{'' if part is None else part}-{self._name}"
        pick = functools.partial(_pick, field, part, masked)
        layer = {
            (name, *(group[axis] for axis in self._axes)): (pick, (self._name, *group))
            for group in np.ndindex(*map(len, self._chunks))
        }
        graph = HighLevelGraph(
            {**self._graph.layers, name: layer}, {**self._graph.dependencies, name: {self._name}}
        )
        meta = (np.ma.empty if masked else np.empty)((0,) * len(self._axes), dtype)
        return da.Array(graph, name, [self._chunks[axis] for axis in self._axes], meta=meta)


def _pick(field: str, part: int | None, masked: bool, result: Result) -> Any:
    value = result.counts if field == "counts" else result[field]
    value = value if part is None else value[part]
    if not np.ma.is_masked(value):
        # Like Dask's own, a result of rank 0 is a scalar.
        return value if masked and value.ndim else np.asarray(value)[()]
    if value.ndim:
        return value
    # Dask turns NumPy's `masked` into 0 when it converts or computes with it. NaN stays NaN.
    return np.float64("nan") if value.dtype.kind in "biu" else value.data[()]


def _result_dtype(op: str, dtype: np.dtype[Any]) -> Any:
    """The server's rule, which a lazy array must know before any server is asked."""
    if op in ("argmin", "argmax", "count"):
        return np.int64
    if op in ("any", "all"):
        return np.bool_
    if op in ("min", "max", "min_with_index", "max_with_index"):
        return dtype.type
    if dtype.kind in "biu":
        if op in ("sum", "prod", "l1", "sum_square", "abs_max"):
            return np.uint64 if dtype.kind == "u" else np.int64
        return np.float64
    if dtype.kind == "c" and op not in ("sum", "prod", "mean"):
        return np.finfo(dtype).dtype.type
    return dtype.type
