"""Which engine a task uses, and what it does when that engine is gone."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tenfold._client import Client, client_on
from tenfold._errors import Error, UnavailableError, make_error
from tenfold._nodes import parts_of
from tenfold._sources import Join, Local, Place, Source
from tenfold._tensor import LazyTensor
from tenfold._transport import Transport

Target: TypeAlias = str | Sequence[str] | Callable[[], str | Sequence[str]] | Client | None

_MOST_OTHER_WORKERS = 3
_WORKER_CHECK_SECONDS = 5


@dataclass(frozen=True)
class Engines:
    """How any worker finds its engine."""

    target: Target
    client_options: tuple[tuple[str, Any], ...]

    @classmethod
    def of(
        cls, target: Target, options: Mapping[str, Any] | None, opener: Transport | None
    ) -> Engines:
        if target is None and opener is not None:
            target = client_on(opener)
        if isinstance(target, Client) and options:
            raise TypeError("client_options need a target that is an address")
        return cls(_hashable(target), tuple((options or {}).items()))

    def client(self) -> Client:
        if isinstance(self.target, Client):
            return self.target
        target = self.target() if callable(self.target) else self.target
        return _shared_client(_hashable(target), self.client_options)


def _hashable(target: Any) -> Any:
    return tuple(target) if isinstance(target, Sequence) and not isinstance(target, str) else target


@functools.lru_cache(maxsize=16)
def _shared_client(
    target: str | tuple[str, ...] | None, options: tuple[tuple[str, Any], ...]
) -> Client:
    return Client(target, **dict(options))


def reopened(tensor: Any, client: Client, known: Mapping[int, Source] = {}) -> Any:
    """`tensor`, with its files for `client`'s engine to read. That checks their versions.

    `known` has what is to stand for some of its sources, by their ids.
    """
    sources = dict(known)

    def moved(item: Any) -> Any:
        if not isinstance(item, LazyTensor) or (item.transport is None and not known):
            return item
        if id(item.source) not in sources:
            sources[id(item.source)] = moved_source(item.source)
        other = copy.copy(item)
        other.source, other.transport = (
            sources[id(item.source)],
            item.transport and client._transport,
        )
        return other

    def moved_source(source: Source) -> Source:
        if isinstance(source, Place):
            return source._replace(transport=client._transport)
        if isinstance(source, Join):
            return source._replace(parts=tuple(map(moved, source.parts)))
        return (
            source
            if isinstance(source, Local)
            else source._replace(inputs=tuple(map(moved, source.inputs)))
        )

    # Inputs go first, since a chain may be longer than Python's stack is deep.
    for part in parts_of([tensor])[:-1] if isinstance(tensor, LazyTensor) else ():
        moved(part)
    return moved(tensor)


def anywhere(task: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a task here, or on another worker if this one's server is down.

    Dask's own retries would not do: they go back to this worker, which is the idlest.
    """
    try:
        return task(*arguments)
    except UnavailableError:
        here = _this_worker()
        if here is None:
            raise
        with sys.modules["distributed"].worker_client() as cluster:
            others = [address for address in cluster.nthreads() if address != here]
            # Starting from this worker's neighbour spreads the load of several such workers.
            others.sort(key=lambda address: (address < here, address))
            whole = _Call(task, arguments)
            for other in others[:_MOST_OTHER_WORKERS]:
                with contextlib.suppress(UnavailableError):
                    return _run_on(cluster, other, whole)
        raise


def _run_on(cluster: Any, worker: str, call: _Call) -> Any:
    """If other workers were allowed, the one whose server is down would steal the task back."""
    future = cluster.submit(call, pure=False, workers=[worker])
    while worker in cluster.nthreads():
        try:
            return future.result(timeout=_WORKER_CHECK_SECONDS)
        except (TimeoutError, asyncio.TimeoutError) as error:
            if isinstance(error, Error):
                raise
    future.cancel()
    raise make_error("UNAVAILABLE", f"the worker {worker} is gone")


class _Call:
    """Dask would look for keys and tasks inside arguments that it could see."""

    def __init__(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._task, self._arguments = task, arguments

    def __call__(self) -> Any:
        return self._task(*self._arguments)


def _this_worker() -> str | None:
    try:
        return str(sys.modules["distributed"].get_worker().address)
    except (KeyError, ValueError):
        return None
