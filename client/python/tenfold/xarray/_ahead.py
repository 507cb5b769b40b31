"""Opens a list of files ahead of their turn, so that the waits for them overlap."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tenfold._cancellation import CANCELLATION, Cancellation

T = TypeVar("T")

# Enough to hide the waits for a file, and few beside a server's limit on one caller's calls.
_THREADS = 4


class _Ahead:
    """The files of one list, which a pool of threads fetches before they are asked for."""

    def __init__(self) -> None:
        self.expected: list[str] = []
        self._begun: dict[str, Future[Any]] = {}
        self._pool = ThreadPoolExecutor(_THREADS, "tenfold-open")
        self._cancellation = Cancellation()

    def fetched(self, fetch: Callable[[str], T], path: str) -> T:
        expected, self.expected = self.expected, []
        if len(expected) > 1:
            self._begun = {one: self._begin(fetch, one) for one in dict.fromkeys(expected)}
        future: Future[T] | None = self._begun.pop(path, None)
        return future.result() if future else fetch(path)

    def _begin(self, fetch: Callable[[str], T], path: str) -> Future[T]:
        context = contextvars.copy_context()
        context.run(CANCELLATION.set, self._cancellation)
        return self._pool.submit(context.run, fetch, path)

    def stop(self) -> None:
        self._cancellation.cancel()
        self._pool.shutdown(cancel_futures=True)


_AHEAD: contextvars.ContextVar[_Ahead | None] = contextvars.ContextVar("ahead", default=None)


@contextlib.contextmanager
def opening_ahead(in_turn: bool = True) -> Iterator[None]:
    """In this block, the first call of `fetched` begins on all the files given to `expect`.

    Fetched files are found by path alone. So nothing is fetched ahead unless the block opens the
    files `in_turn`: one by one, with the same options, and before it opens any other file.
    """
    ahead = _Ahead()
    token = _AHEAD.set(ahead if in_turn else None)
    try:
        yield
    finally:
        _AHEAD.reset(token)
        ahead.stop()


def expect(paths: Iterable[Any]) -> None:
    """Names the files that will be opened, in a list or in the nested lists that xarray takes."""
    if ahead := _AHEAD.get():
        for path in paths:
            if isinstance(path, (str, os.PathLike)):
                ahead.expected.append(os.fspath(path))
            elif isinstance(path, list):
                expect(path)


def fetched(fetch: Callable[[str], T], path: str) -> T:
    """`fetch(path)`, which must be the same function for every file that is expected."""
    ahead = _AHEAD.get()
    return ahead.fetched(fetch, path) if ahead else fetch(path)
