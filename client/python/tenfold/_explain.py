"""Asks how reductions, or lazy tensors, would be computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tenfold._calls import Call
from tenfold._compute import Compute
from tenfold._proto import Message, field
from tenfold._reduce_calls import Reduce
from tenfold._results import Fetch
from tenfold._sources import Pack


class Explanation(NamedTuple):
    """A plan. Printing it shows its stages."""

    stages: int
    #: How many times over the chunks of a source are decoded, for the one that is read most.
    reads: float
    #: The chunks that are decoded in all, each as often as it is, and their decoded size.
    chunks: int
    decoded_bytes: int
    #: Of decoded copies, in memory and on disk.
    held_bytes: int
    spilled_bytes: int
    #: The most memory in use at once, apart from results.
    working_bytes: int
    text: str

    def __str__(self) -> str:
        return self.text


class Explain(Call):
    method = "Explain"

    def __init__(self, asked: Sequence[Reduce] | Compute, timeout: float | None) -> None:
        self._asked, self.timeout = asked, timeout

    def encode(self, pack: Pack) -> bytes:
        if isinstance(self._asked, Compute):
            return field("ExplainRequest", "compute", self._asked.header(pack))
        requests = (reduction.encode(pack) for reduction in self._asked)
        return b"".join(field("ExplainRequest", "reductions", request) for request in requests)

    def decode(self, reply: Message, fetch: Fetch) -> Explanation:
        return Explanation(*(getattr(reply, name) for name in Explanation._fields))
