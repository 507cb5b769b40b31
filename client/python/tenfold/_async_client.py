"""The client for asyncio. It makes a Client's own calls, each on a thread that only waits."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from tenfold._cancellation import CANCELLATION, Cancellation
from tenfold._client import Client

T = TypeVar("T")


class AsyncClient:
    """A Client whose methods are coroutines. Cancelling one stops the engine's work on it.

    It takes a Client's arguments. Beyond `max_calls` at once, calls wait their turn.
    """

    def __init__(
        self, target: str | Sequence[str] | None = None, *, max_calls: int = 64, **options: Any
    ) -> None:
        #: The Client that makes its calls.
        self.sync = Client(target, **options)
        self._threads = ThreadPoolExecutor(max_calls, thread_name_prefix="tenfold")

    async def run(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
        """The value of any function that makes blocking calls, such as `t.sel` or a batch.

        If it is cancelled, so are those calls.
        """
        return await self._run(functools.partial(function, *arguments, **options))

    async def _run(self, work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
        cancellation, context = Cancellation(), contextvars.copy_context()
        context.run(CANCELLATION.set, cancellation)
        running: Future[T] = self._threads.submit(context.run, work)
        outcome = asyncio.wrap_future(running)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            cancellation.cancel()
            if not running.cancel():
                # The call reads the caller's arrays in place until it has stopped.
                await asyncio.wait([outcome])
                if outcome.exception() is None and undo is not None:
                    await asyncio.wait([asyncio.create_task(self.run(undo, outcome.result()))])
            raise

    async def close(self) -> None:
        """Disconnects, which cancels the calls in flight to a server."""
        self.sync.close()
        self._threads.shutdown(wait=False)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]: ...


def _add_method(name: str) -> None:
    # Nobody would learn the handle of a tensor that was stored just too late.
    undo = (lambda stored: stored.delete()) if name == "put" else None

    @functools.wraps(getattr(Client, name))
    async def method(self: AsyncClient, /, *arguments: Any, **options: Any) -> Any:
        call = functools.partial(getattr(self.sync, name), *arguments, **options)
        return await self._run(call, undo)

    setattr(AsyncClient, name, method)


for _name in dir(Client):
    if _name[0] != "_" and _name not in ("batch", "close"):
        _add_method(_name)
