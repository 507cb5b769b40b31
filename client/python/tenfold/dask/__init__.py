"""Runs reductions and graphs on Dask: each block goes to an engine, and states merge in a tree.

Building the graph needs no server. Dask schedules the tasks, and repeats those of a lost worker.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from dask.array.utils import validate_axis
from dask.delayed import Delayed

from tenfold._compute import Compute
from tenfold._op_table import QUANTILES, WHOLE_GROUPS
from tenfold._proto import Message
from tenfold._save import SaveOptions, Variable
from tenfold._spec import (
    AllOptions,
    Axes,
    Ops,
    encode_spec,
    integer,
    numbered_axes,
    one_or_many,
    op_list,
    reduced_axes,
)
from tenfold._tensor import LazyTensor, lazy
from tenfold.dask import _saving
from tenfold.dask._blocks import Blocks, cut
from tenfold.dask._engines import Engines, Target
from tenfold.dask._graph import Pass
from tenfold.dask._guard import Guard
from tenfold.dask._job import Job, widest
from tenfold.dask._operands import ROLES, Operands
from tenfold.dask._outputs import Outputs
from tenfold.dask._ranks import can_search, search
from tenfold.dask._stages import Stages, on_any_worker

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["compute", "reduce", "save"]

# A worker holds a Dask array's block in memory, while an engine reads a file's a chunk at a time.
_HELD_BYTES, _STREAMED_BYTES = 24 << 20, 256 << 20


def reduce(
    darr: Any,
    op: Ops,
    axis: Axes = None,
    *,
    target: Target = None,
    client_options: Mapping[str, Any] | None = None,
    split_every: int = 16,
    task_bytes: int | None = None,
    **options: Unpack[AllOptions],
) -> Any:
    """A lazy `Client.reduce` of a Dask array or an opened file, with Dask arrays for results.

    Args:
        target: The server, as the workers reach it: by default the one that opened the file, or
            else that of a Client there. "embedded" is each worker's own process. A function is
            called on the worker, and returns that worker's target.
        client_options: Arguments for the workers' Clients, such as `tls_ca` and `token_file`.
        split_every: The most states that one task merges.
        task_bytes: Chunks are combined into tasks of up to this much of the input.
    """
    _check_sizes(split_every, task_bytes)
    if options.get("progress") is not None:
        raise TypeError("tenfold.dask.reduce does not take progress; Dask has its own display")
    ops = op_list(op)
    axis = None if axis is None else one_or_many(axis)
    operands = Operands(darr, {role: options.get(role) for role in ROLES}, axis or [])
    settings = {
        name: _frozen(value)
        for name, value in options.items()
        if name not in (*ROLES, "timeout", "progress")
    }
    settings["axis"] = numbered_axes(axis, operands.dims, settings.get("batch_rank", 0))
    if operands.may_miss and settings.get("min_count") is None:
        settings["min_count"] = 1
    if "by" in operands.tensors and settings.get("groups") is None:
        settings["groups"] = operands.count_groups()
    spec = encode_spec(ops, **settings)
    _check_parameters(ops, spec)
    reduced = _checked_axes(spec, len(operands.shape))

    engines = Engines.of(target, client_options, operands.transport)
    job = Job(engines, ops, settings, options.get("timeout"), operands.shape, reduced)
    limit = task_bytes or (_HELD_BYTES if operands.are_held else _STREAMED_BYTES)
    if operands.are_held and not can_search(ops, spec, "weights" in operands.tensors):
        group = math.prod(operands.shape[axis] for axis in reduced)
        limit = max(limit, group * operands.largest.dtype.itemsize)
    blocks = cut(operands, reduced, limit, whole_groups=not WHOLE_GROUPS.isdisjoint(ops))
    outputs = Outputs(_results(job, spec, blocks, split_every), blocks.chunks, job, spec)
    result = outputs.result({role: tensor.dtype for role, tensor in operands.tensors.items()})
    return result[op] if isinstance(op, str) else result


def compute(
    *tensors: Any,
    target: Target = None,
    client_options: Mapping[str, Any] | None = None,
    split_every: int = 16,
    task_bytes: int | None = None,
    timeout: float | None = None,
    scheduler: Any = None,
) -> tuple[Any, ...]:
    """What `Client.compute` gives, from Dask's workers. The arguments are those of `reduce`.

    `timeout` is for each task's call, and `scheduler` is as in `dask.compute`.
    """
    _check_sizes(split_every, task_bytes)
    call = Compute(tensors)
    engines = _engines_for(call.tensors, target, client_options)
    stages = Stages(call.tensors, engines, task_bytes or _STREAMED_BYTES, split_every, timeout)
    keys = [stages.value(tensor) for tensor in call.tensors]
    *values, _ = _run(stages, [*keys, stages.unchanged(*keys)], scheduler)
    return call.arranged(iter(values))


def save(
    path: str | os.PathLike[str],
    tensors: Mapping[str, Any],
    *,
    target: Target = None,
    client_options: Mapping[str, Any] | None = None,
    split_every: int = 16,
    task_bytes: int | None = None,
    scheduler: Any = None,
    **options: Unpack[SaveOptions],
) -> None:
    """What `Client.save` does for a Zarr store, with each of Dask's workers writing its own chunks.

    `tensors` is a dict of lazy tensors or Variables. The other arguments are those of `compute`
    here, and of `Client.save`.
    """
    _check_sizes(split_every, task_bytes)
    if options.get("progress") is not None:
        raise TypeError("tenfold.dask.save does not take progress; Dask has its own display")
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must be a dict by name, not a {type(tensors).__name__}")
    data = {name: lazy(x.data if isinstance(x, Variable) else x) for name, x in tensors.items()}
    engines, timeout = _engines_for(data.values(), target, client_options), options.get("timeout")

    def alone(work: Any, *arguments: Any) -> Any:
        key = f"{work.__name__}-{uuid.uuid4().hex}"
        task = on_any_worker(engines, functools.partial(work, *arguments))
        return Delayed(key, {key: (task,)}).compute(scheduler=scheduler)

    stages = Stages(
        list(data.values()), engines, task_bytes or _STREAMED_BYTES, split_every, timeout
    )
    draft = alone(_saving.begin, os.fspath(path), dict(tensors), options)
    try:
        written = _saving.add_writes(
            stages, draft, data, timeout=timeout, wrap=options.get("wrap", False)
        )
        _run(stages, [stages.unchanged(*written)], scheduler)
        alone(_saving.commit, draft, timeout)
    except BaseException:
        # What cannot be removed is swept later, which is no reason to hide the error.
        with contextlib.suppress(Exception):
            alone(_saving.abandon, draft, timeout)
        raise


def _engines_for(
    tensors: Iterable[LazyTensor], target: Target, client_options: Mapping[str, Any] | None
) -> Engines:
    opener = next(filter(None, (tensor.transport for tensor in tensors)), None)
    return Engines.of(target, client_options, opener)


def _run(stages: Stages, keys: Sequence[Any], scheduler: Any) -> tuple[Any, ...]:
    values: tuple[Any, ...] = dask.compute(
        *(Delayed(key, stages.tasks) for key in keys), scheduler=scheduler
    )
    return values


def _check_sizes(split_every: int, task_bytes: int | None) -> None:
    if integer("split_every", split_every) < 2:
        raise ValueError(f"split_every is {split_every}; it must be 2 or more")
    if task_bytes is not None and integer("task_bytes", task_bytes) < 1:
        raise ValueError(f"task_bytes is {task_bytes}; it must be 1 or more")


def _results(job: Job, spec: Message, blocks: Blocks, split_every: int) -> Pass:
    """The pass whose values are the Results of each block of groups."""
    needs: list[Delayed] = []
    is_open = not (spec.bins.edges or spec.bins.HasField("range"))
    finds_range = "histogram" in job.ops and is_open and blocks.count > 1
    searches = not QUANTILES.isdisjoint(job.ops) and not blocks.span(job.reduced)
    guard = Guard(job, blocks, has_later_passes=finds_range or searches)
    blocks = guard.blocks
    if finds_range:
        every_axis = frozenset(range(len(job.full_shape)))
        extremes = Pass("range", job, blocks, guard, every_axis, split_every)
        extremes.tree(job.extremes, widest, widest)
        needs = [extremes.delayed((0,) * len(every_axis))]
        blocks = blocks.again(needs)

    merging = job
    if searches:
        others = [op for op in job.ops if op not in (*QUANTILES, "count")]
        options = {k: v for k, v in job.options.items() if k not in ("q", "method")}
        merging = dataclasses.replace(job, ops=[*others, "count"], options=options)
        if not others:
            options.pop("dtype", None)
    main = Pass("tenfold", merging, blocks, guard, job.reduced, split_every, needs)
    main.tree(merging.partial, merging.merge, merging.finish, alone=merging.reduce)
    return search(job, spec, main) if searches else main


def _frozen(value: Any) -> Any:
    """An option as it is now, however often and however late the tasks read it."""
    return copy.deepcopy(list(value) if isinstance(value, Iterator) else value)


def _check_parameters(ops: list[str], spec: Message) -> None:
    """Those that the result's shape depends on. The engine checks the rest."""
    if not ops:
        raise ValueError("op is an empty list; give at least one")
    q = np.array(spec.quantiles.q)
    if "quantile" in ops and not (q.size and ((q >= 0) & (q <= 1)).all()):
        raise ValueError(f"q is {q.tolist()}; quantile needs one or more values from 0 to 1")
    if "topk" in ops and spec.top.k < 1:
        raise ValueError("topk needs a k of 1 or more")


def _checked_axes(spec: Message, rank: int) -> frozenset[int]:
    if not 0 <= spec.batch_rank <= rank:
        raise ValueError(f"batch_rank is {spec.batch_rank}; it must be from 0 to the rank, {rank}")
    validate_axis(tuple(spec.axes.values), rank - spec.batch_rank)
    validate_axis(tuple(spec.batch_axes), spec.batch_rank)
    return frozenset(reduced_axes(spec, rank))
