"""Makes sure that all the tasks of a reduction read one version of its input.

Each task is a call of its own. So before any block of a file is read, the engines take snapshots of
the versions of all the chunks, one snapshot for each block of groups. Once a block of groups has
been read, its snapshot must still hold. Every result is then that of the moment at which the last
snapshot was taken.

A Dask array is computed anew in each pass, and must give the checksums that it gave in the first.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from tenfold._errors import make_error
from tenfold._stat_calls import Snapshot
from tenfold._tensor import LazyTensor
from tenfold.dask._behind import FilesBehind
from tenfold.dask._blocks import Blocks, Index
from tenfold.dask._clone import second
from tenfold.dask._engines import anywhere, reopened
from tenfold.dask._job import Job

Files: TypeAlias = dict[str, LazyTensor]
Snapshots: TypeAlias = dict[str, str]


class Guard:
    """The tasks that watch over the passes of one job. Its first pass must use `self.blocks`."""

    def __init__(self, job: Job, blocks: Blocks, has_later_passes: bool) -> None:
        #: What a pass depends on, for the keys that this gives it.
        self.collections: list[Delayed] = []
        self._behind = FilesBehind(blocks.arrays.values(), job.timeout)
        if self._behind:
            self.collections.append(self._behind.snapshots())
            blocks = blocks.again(self.collections)
        self._job, self.blocks = job, blocks
        token = tokenize(job.engines, job.reduced, blocks.tensors, blocks.chunks)
        self._snapshots, self._checksums = f"snapshots-{token}", f"checksum-{token}"
        self._has_checksums = has_later_passes and bool(blocks.arrays)
        self._files = self._files_by_group() if blocks.count > 1 else {}
        if self._files:
            self.collections.append(self._take_snapshots())
        if self._has_checksums:
            self.collections.append(self._take_checksums())

    def reading(self, blocks: Blocks, block: Index, task: tuple[Any, ...]) -> tuple[Any, ...]:
        """A task that waits for what must come first. Its first keys are Dask arrays' blocks."""
        function, *keys = task
        if self._has_checksums:
            roles = [] if blocks is self.blocks else list(blocks.arrays)
            function = functools.partial(_if_same, function, roles)
            keys.insert(0, (self._checksums, *block))
        if self._files:
            function = functools.partial(_after, function)
            keys.insert(0, self._snapshots)
        return (function, *keys)

    def ending(self, name: str, reduced: Set[int], tasks: dict[Index, Any]) -> dict[Any, Any]:
        """Tasks that give each block of groups under (name, *block), if no file has changed."""
        layer: dict[Any, Any] = {}
        held, verdict = f"held-{name}" if self._behind else name, f"check-{name}"
        for group, task in tasks.items():
            layer |= self._checked((held, *group), reduced, task)
        if self._behind:
            layer |= self._behind.checks(verdict, [(held, *group) for group in tasks])
            layer |= {(name, *group): (second, verdict, (held, *group)) for group in tasks}
        return layer

    def _checked(
        self, key: tuple[Any, ...], reduced: Set[int], task: tuple[Any, ...]
    ) -> dict[Any, Any]:
        """Tasks that give `task`'s value under `key`, if the files that it read are unchanged.

        The key ends with its block of groups. A pass reduces the job's axes, or else all.
        """
        if not self._files:
            return {key: task}
        files = {key[1:]: self._files[key[1:]]} if reduced == self._job.reduced else self._files
        check = functools.partial(anywhere, functools.partial(_check, self._job, files))
        unchecked = (f"unchecked-{key[0]}", *key[1:])
        return {unchecked: task, key: (check, self._snapshots, unchecked)}

    def _files_by_group(self) -> dict[Index, Files]:
        blocks, reduced = self.blocks, self._job.reduced
        roles = [
            role
            for role, x in blocks.tensors.items()
            if role not in blocks.arrays and x.transport is not None
        ]
        groups = blocks.groups(reduced) if roles else ()
        views = {group: blocks.views(group, whole=reduced) for group in groups}
        return {group: {role: of[role] for role in roles} for group, of in views.items()}

    def _take_snapshots(self) -> Delayed:
        layer: dict[Any, Any] = {
            (f"one-of-{self._snapshots}", *group): (
                functools.partial(anywhere, functools.partial(_snapshots, self._job, files, {})),
            )
            for group, files in self._files.items()
        }
        layer[self._snapshots] = (functools.partial(_by_group, list(self._files)), *layer)
        return Delayed(self._snapshots, HighLevelGraph.from_collections(self._snapshots, layer))

    def _take_checksums(self) -> Delayed:
        blocks, name = self.blocks, self._checksums
        layer = {(name, *at): (_checksums, *blocks.keys(at)) for at in np.ndindex(*blocks.grid)}
        graph = HighLevelGraph.from_collections(name, layer, list(blocks.arrays.values()))
        return Delayed(next(iter(layer)), graph, layer=name)


def _snapshots(job: Job, files: Files, earlier: Snapshots) -> Snapshots:
    """Raises if the files have changed since the `earlier` ones."""
    client = job.engines.client()
    transport = client._transport
    return {
        role: transport.run(Snapshot(reopened(x, client), earlier.get(role, ""), job.timeout))
        for role, x in files.items()
    }


def _by_group(groups: list[Index], *snapshots: Snapshots) -> dict[Index, Snapshots]:
    return dict(zip(groups, snapshots, strict=True))


def _check(job: Job, files: dict[Index, Files], earlier: dict[Index, Snapshots], value: Any) -> Any:
    for group, tensors in files.items():
        _snapshots(job, tensors, earlier[group])
    return value


def _after(function: Any, _: object, *values: Any) -> Any:
    return function(*values)


def _checksums(*chunks: Any) -> list[int]:
    return [_checksum(chunk) for chunk in chunks]


def _checksum(chunk: Any) -> int:
    """What lies under a mask does not count."""
    mask = np.ma.getmask(chunk)
    checksum = 0
    for array in [np.ma.filled(chunk, 0), mask] if mask.any() else [np.ma.getdata(chunk)]:
        checksum = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _if_same(function: Any, roles: Sequence[str], earlier: list[int], *values: Any) -> Any:
    for role, checksum, chunk in zip(roles, earlier, values, strict=False):
        if _checksum(chunk) != checksum:
            raise make_error(
                "ABORTED",
                f"{role}: a chunk of the Dask array had other values when it was computed again, "
                "as this op needs; persist() the array",
            )
    return function(*values)
