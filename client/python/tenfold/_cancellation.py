"""Lets one thread stop the calls that another is making."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator

from tenfold._errors import make_error


class Cancellation:
    """Transports heed the one in `CANCELLATION`, if there is one. Thread-safe."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._stops: list[Callable[[], object]] = []

    def cancel(self) -> None:
        self._cancelled.set()
        for stop in self._stops.copy():
            stop()

    def check(self, after_seconds: float = 0) -> None:
        """Raises if it is cancelled, now or within that time."""
        if self._cancelled.wait(after_seconds):
            raise make_error("CANCELLED", "the call was cancelled")

    @contextlib.contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Calls `stop`, perhaps twice, if it is cancelled before the block ends."""
        self._stops.append(stop)
        try:
            if self._cancelled.is_set():
                stop()
            yield
        finally:
            self._stops.remove(stop)


CANCELLATION: contextvars.ContextVar[Cancellation | None] = contextvars.ContextVar(
    "tenfold_cancellation", default=None
)
