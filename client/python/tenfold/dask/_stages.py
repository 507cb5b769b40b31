"""Runs a graph of lazy tensors on Dask, stage by stage.

An engine can compute any box of any node, from just the chunks that feed it. So an output is cut
into boxes, with a task for each. A reduction with a small result would then be computed by many
tasks, or by one task alone. It is a stage of its own instead: its input is cut into blocks, whose
partial states merge in a tree, and the tasks of later stages are given its value.
"""

from __future__ import annotations

import functools
import itertools
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tenfold._client import Client
from tenfold._dtypes import Array
from tenfold._nodes import origins_of, parts_of, unviewed
from tenfold._op_table import WHOLE_GROUPS
from tenfold._proto import OPS, Message, pb, serialize
from tenfold._reduce_calls import Reduce
from tenfold._results import masked
from tenfold._sources import Derived, Graph, Place, Source
from tenfold._spec import Spec, reduced_axes
from tenfold._stat_calls import Snapshot
from tenfold._tensor import LazyTensor, lazy
from tenfold.dask._blocks import Blocks, Chunks, cut, cut_output
from tenfold.dask._engines import Engines, anywhere, reopened
from tenfold.dask._operands import Operands

Box = tuple[slice, ...]
#: What a task does with its engine, its tensors, and the values of the keys that it was given.
Work = Callable[..., Any]

# Every task that needs a stage's value gets all of it.
_MOST_STAGED_BYTES = 256 << 20
_ROLES = {"second": "other", "labels": "by"}


class _Shared(NamedTuple):
    """What the tasks of one stage have in common. It goes to each worker once."""

    #: All that they are made of, inputs first. Pickle then need not recurse down a long chain.
    parts: list[LazyTensor]
    tensors: list[LazyTensor]
    #: For each earlier stage that they use, the sources in them that it stands for.
    staged: list[list[Source]]

    @classmethod
    def of(cls, tensors: list[LazyTensor], staged: Iterable[list[Source]] = ()) -> _Shared:
        return cls(parts_of(tensors), tensors, list(staged))


class _Identities:
    """A Pack under which equal nodes are equal bytes, and nothing is copied."""

    def __init__(self) -> None:
        self._count = itertools.count()

    def array(self, array: Array) -> bytes:
        return serialize("Operand", handle=f"#{next(self._count)}")

    def place(self, place: Place) -> bytes:
        return place.name


class Stages:
    """A Dask graph, as it is built. Each method adds tasks, and gives their keys."""

    def __init__(
        self,
        outputs: Sequence[LazyTensor],
        engines: Engines,
        task_bytes: int,
        split_every: int,
        timeout: float | None,
    ) -> None:
        self.tasks: dict[Any, Any] = {}
        self._engines, self._timeout = engines, timeout
        self._task_bytes, self._split_every = task_bytes, split_every
        self._name = f"tenfold-{uuid.uuid4().hex}"
        self._nodes = Graph(_Identities())
        #: The key of each stage's value, by the position of its node.
        self._values: dict[int, Any] = {}
        # Each task is a call of its own, so the files' versions are taken first and checked last.
        self._files = _Shared.of([x for x in outputs if x.transport is not None])
        self._snapshots = self._add(
            "snapshots", functools.partial(_snapshots, self._files, timeout)
        )
        for part in parts_of(outputs):
            if _is_staged(part.source) and self._nodes.add(part.source) not in self._values:
                self._values[self._nodes.add(part.source)] = self._stage(part.source)

    def value(self, tensor: LazyTensor) -> Any:
        """The whole tensor."""
        chunks = self.cut(tensor)
        boxes = self.each_box([tensor], chunks, functools.partial(_computed, self._timeout))
        return self._assembled(tensor, chunks, boxes)

    def cut(self, tensor: LazyTensor, unit: Sequence[int] | None = None) -> Chunks:
        """Boxes for which a task reads about its share of bytes."""
        parts = self._unstaged([tensor])[0]
        read = max(part.size * part.dtype.itemsize for part in parts)
        nodes = (_reduction(part.source) for part in parts if part.ndim == tensor.ndim)
        # A prefix needs all that comes before it.
        whole = {node.cumulative.axis for node in nodes if node and node.HasField("cumulative")}
        return cut_output(
            tensor, max(self._task_bytes * tensor.size // max(read, 1), 1), whole, unit
        )

    def each_box(
        self, tensors: list[LazyTensor], chunks: Chunks, work: Work, *keys: Any
    ) -> list[Any]:
        """Calls `work(box, client, tensors, *values)` for each box, in row-major order."""
        blocks = Blocks({}, chunks)
        task = self._tasks_on(tensors)
        return [
            task("box", functools.partial(work, blocks.box(at)), *keys)
            for at in np.ndindex(*blocks.grid)
        ]

    def unchanged(self, *after: Any) -> Any:
        """Fails, once those are done, if a file has changed since the first task began."""
        # It waits on tasks that give None, so that Dask moves none of the values to its worker.
        done = [self._plain("done", _nothing, key) for key in after]
        check = functools.partial(_snapshots, self._files, self._timeout)
        return self._add("check", check, self._snapshots, *done)

    def _stage(self, source: Derived) -> Any:
        """Adds the tasks of one reduction: partial states of blocks, merged in a tree."""
        node, result = _reduction(source), unviewed(source)
        op = OPS.names[node.spec.ops[0]]
        bins = node.spec.bins
        # Each block would find a range of its own, so one task does such a histogram.
        needs_range = op == "histogram" and not (bins.edges or bins.HasField("range"))
        if needs_range or node.part == pb.Reduction.PART_EDGES:
            whole = tuple((n,) for n in result.shape)
            return self.each_box([result], whole, functools.partial(_computed, self._timeout))[0]
        if op in WHOLE_GROUPS or source.inputs[0].dtype.kind in "Mm" or not source.inputs[0].size:
            return self.value(result)

        given = {
            _ROLES.get(role, role): x for role, x in zip(source.roles, source.inputs, strict=True)
        }
        operands = Operands(given.pop("input"), given)
        reduced = reduced_axes(node.spec, len(operands.shape))
        blocks = cut(operands, reduced, self._task_bytes, whole_groups=False)
        if result.may_miss:
            node.spec.missing.SetInParent()  # States merge only if all have it on.
        task = self._tasks_on(list(blocks.tensors.values()))
        partial = functools.partial(
            _partial,
            node.spec.SerializeToString(),
            list(blocks.tensors),
            operands.shape,
            self._timeout,
        )
        finished = []
        for group in blocks.groups(reduced):
            spans = [
                range(n) if axis in reduced else [group[axis]] for axis, n in enumerate(blocks.grid)
            ]
            keys = [
                task("partial", functools.partial(partial, blocks.box(at)))
                for at in itertools.product(*spans)
            ]
            while len(keys) > self._split_every:
                runs = (
                    keys[at : at + self._split_every]
                    for at in range(0, len(keys), self._split_every)
                )
                keys = [
                    self._add("merge", functools.partial(_merged, self._timeout), *run)
                    for run in runs
                ]
            finished.append(
                self._add("finish", functools.partial(_finished, node.part, self._timeout), *keys)
            )
        # The result's axes that are not the input's kept ones are in one piece.
        kept: dict[int | None, tuple[int, ...]] = {
            origin: blocks.chunks[origin]
            for origin in range(len(operands.shape))
            if origin not in reduced
        }
        chunks = tuple(
            kept.get(origin, (n,))
            for origin, n in zip(origins_of(source), result.shape, strict=True)
        )
        return self._assembled(result, chunks, finished)

    def _assembled(self, tensor: LazyTensor, chunks: Chunks, keys: list[Any]) -> Any:
        return self._plain(
            "value", functools.partial(_assemble, chunks, tensor.dtype, tensor.may_miss), *keys
        )

    def _unstaged(
        self, tensors: Sequence[LazyTensor]
    ) -> tuple[list[LazyTensor], dict[Any, list[Source]]]:
        """The parts that a task computes itself, and by their keys the stages that it is given."""
        parts: dict[int, LazyTensor] = {}
        staged: dict[Any, list[Source]] = {}
        waiting = list(tensors)
        while waiting:
            part = waiting.pop()
            if not isinstance(part, LazyTensor) or id(part) in parts:
                continue
            parts[id(part)], source = part, part.source
            if isinstance(source, Derived) and (key := self._values.get(self._nodes.add(source))):
                staged.setdefault(key, []).append(source)
            else:
                waiting += getattr(source, "inputs", ())
        return list(parts.values()), staged

    def _tasks_on(self, tensors: list[LazyTensor]) -> Callable[..., Any]:
        """What adds a task whose work gets those tensors, with the values of earlier stages."""
        staged = self._unstaged(tensors)[1]
        shared = self._plain(
            "graph", functools.partial(_same, _Shared.of(tensors, staged.values()))
        )

        def task(title: str, work: Work, *keys: Any) -> Any:
            return self._add(
                title, functools.partial(_on_tensors, work), self._snapshots, shared, *staged, *keys
            )

        return task

    def _add(self, title: str, work: Work, *keys: Any) -> Any:
        """A task that calls `work(client, *values)`."""
        return self._plain(title, on_any_worker(self._engines, work), *keys)

    def _plain(self, title: str, function: Work, *keys: Any) -> Any:
        key = (f"{title}-{self._name}", len(self.tasks))
        self.tasks[key] = (function, *keys)
        return key


def on_any_worker(engines: Engines, work: Work) -> Work:
    """A task's function, which calls `work(client, *values)`."""
    return functools.partial(anywhere, functools.partial(_with_client, engines, work))


def _reduction(source: Source) -> Message:
    """Its Reduction message, or None if it is another kind of node."""
    if isinstance(source, Derived) and source.kind == "reduction":
        return pb.Reduction.FromString(source.options)
    return None


def _is_staged(source: Source) -> TypeGuard[Derived]:
    node = _reduction(source)
    if not isinstance(source, Derived) or node is None or node.WhichOneof("windows"):
        return False
    result = unviewed(source)
    return result.size * result.dtype.itemsize <= _MOST_STAGED_BYTES


# The rest runs on the workers.


def _same(value: Any) -> Any:
    return value


def _nothing(_: object) -> None:
    pass


def _with_client(engines: Engines, work: Work, *values: Any) -> Any:
    return work(engines.client(), *values)


def _on_tensors(work: Work, client: Client, _: object, shared: _Shared, *values: Any) -> Any:
    known = {
        id(source): lazy(value).source
        for sources, value in zip(shared.staged, values, strict=False)
        for source in sources
    }
    tensors = [reopened(tensor, client, known) for tensor in shared.tensors]
    return work(client, tensors, *values[len(shared.staged) :])


def _snapshots(
    files: _Shared,
    timeout: float | None,
    client: Client,
    earlier: Sequence[str] = (),
    *_: object,
) -> list[str]:
    calls = (
        Snapshot(reopened(x, client), before, timeout)
        for x, before in itertools.zip_longest(files.tensors, earlier, fillvalue="")
    )
    return list(map(client._transport.run, calls))


def _computed(timeout: float | None, box: Box, client: Client, tensors: list[LazyTensor]) -> Any:
    return client.compute(tensors[0][(*box, ...)], timeout=timeout)[0]


def _partial(
    spec: bytes,
    roles: list[str],
    shape: tuple[int, ...],
    timeout: float | None,
    box: Box,
    client: Client,
    tensors: list[LazyTensor],
) -> Any:
    parts = {
        role: x[
            (*(slice(None) if n == 1 else side for n, side in zip(x.shape, box, strict=True)), ...)
        ]
        for role, x in zip(roles, tensors, strict=True)
    }
    call = Reduce(parts.pop("x"), "count", None, {**parts, "timeout": timeout})
    message = pb.ReduceSpec.FromString(spec)
    call.spec = Spec(message, serialize("ReduceRequest", spec=message))
    call.placement = serialize(
        "ReduceRequest", partial={"full_shape": shape, "origin": [side.start for side in box]}
    )
    return client._transport.run(call)


def _merged(timeout: float | None, client: Client, *states: bytes) -> Any:
    return client.merge(states, partial=True, timeout=timeout)


def _finished(part: int, timeout: float | None, client: Client, *states: bytes) -> Any:
    (value,) = client.merge(states, timeout=timeout).values()
    return value[part] if isinstance(value, tuple) else value


def _assemble(chunks: Chunks, dtype: np.dtype[Any], may_miss: bool, *parts: Array) -> Array:
    blocks = Blocks({}, chunks)
    whole: Array = np.empty(tuple(map(sum, chunks)), dtype)
    marks = np.zeros(whole.shape if may_miss else (), bool)
    for at, part in zip(np.ndindex(*blocks.grid), parts, strict=True):
        whole[blocks.box(at)] = np.ma.getdata(part)
        if may_miss:
            marks[blocks.box(at)] = np.ma.getmask(part)
    return masked(whole, marks, copy=False) if may_miss else whole
