"""What calls to a server took, and the trace that they belong to."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import Any


@dataclasses.dataclass(frozen=True)
class Usage:
    """The server's figures for one call, as its log has them."""

    method: str
    request_id: str
    caller: str
    #: Until the server began to send its last message.
    total_ms: float
    #: Waiting for memory, for the caller's own limits, or for a thread.
    queued_ms: float
    #: Waiting for storage, with nothing to compute meanwhile.
    storage_ms: float
    compute_ms: float
    storage_requests: int
    storage_bytes: int
    received_bytes: int
    sent_bytes: int


@dataclasses.dataclass(frozen=True)
class Recording:
    #: What each call is to send.
    metadata: tuple[tuple[str, str], ...] = ()
    #: Those of the blocks that are open, of which there may be none.
    lists: tuple[list[Usage], ...] = ()

    def add(self, method: str, trailers: Iterable[tuple[str, Any]] | None) -> None:
        """Records a call, if it reached a server that says what it took."""
        named = dict(trailers or ())
        if "tenfold-usage" not in named:
            return
        figures = dict(pair.split("=", 1) for pair in named["tenfold-usage"].split(","))
        figures.update(method=method, request_id=named.get("x-request-id", ""))
        types = {"str": str, "float": float, "int": int}
        usage = Usage(*(types[str(f.type)](figures[f.name]) for f in dataclasses.fields(Usage)))
        for calls in self.lists:
            calls.append(usage)


_NONE = Recording()
RECORDING = contextvars.ContextVar("tenfold_recording", default=_NONE)


@contextlib.contextmanager
def record_calls(traceparent: str | None = None) -> Iterator[list[Usage]]:
    """Gives a list that gains a Usage for each call to a server that the block makes.

    Failed calls and retries are in it, and embedded calls are not. It follows this thread or
    asyncio task. `traceparent` is a W3C Trace Context header, whose IDs go into the server's log.
    """
    outer = RECORDING.get()
    metadata = outer.metadata
    if traceparent is not None:
        if not re.fullmatch(r"[ -~]+", traceparent):
            raise ValueError(f"traceparent is {traceparent!r}; it must be printable ASCII")
        metadata = (("traceparent", traceparent),)
    calls: list[Usage] = []
    token = RECORDING.set(Recording(metadata, (*outer.lists, calls)))
    try:
        yield calls
    finally:
        RECORDING.reset(token)
