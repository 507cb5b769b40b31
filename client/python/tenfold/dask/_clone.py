"""Copies of Dask arrays whose tasks wait for others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.base import clone_key, tokenize
from dask.core import flatten
from dask.graph_manipulation import checkpoint
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef


def computed_after(array: da.Array, after: Sequence[Any]) -> Any:
    """Dask's `bind` does this, but leaves a Task object, as of a rechunk, on its old inputs."""
    seed = tokenize(*after)
    gate = checkpoint(*after)
    graph = dict(array.dask.cull(set(flatten(array.__dask_keys__()))))
    # A future keeps its key.
    futures = {key: x for key, x in graph.items() if isinstance(x, TaskRef) and x.key == key}
    tasks = convert_legacy_graph({k: x for k, x in graph.items() if k not in futures}, set(graph))
    if not tasks.keys() >= set(flatten(array.__dask_keys__())):
        return array
    renamed = {key: clone_key(key, seed) for key in tasks}
    layer = dict(futures)
    for key, task in tasks.items():
        own = {old: renamed[old] for old in task.dependencies if old in renamed}
        new = renamed[key]
        layer[new] = (
            task.substitute(own, key=new) if own else Task(new, second, TaskRef(gate.key), task)
        )
    name = clone_key(array.name, seed)
    cloned = HighLevelGraph.from_collections(name, layer, [gate])
    return da.Array(cloned, name, array.chunks, meta=array._meta)


def second(_: object, value: Any) -> Any:
    return value
