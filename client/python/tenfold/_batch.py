"""Many calls that travel together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenfold._calls import Call
from tenfold._explain import Explain, Explanation
from tenfold._methods import Methods
from tenfold._reduce_calls import Reduce
from tenfold._transport import Transport
from tenfold._untraced import untraced

_WAITING = object()


class Pending:
    """The outcome of one call in a batch."""

    __slots__ = ("_batch", "_outcome")

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._outcome: Any = _WAITING

    def result(self) -> Any:
        """The call's value, or else it raises the call's error. It runs the batch if need be."""
        if error := self.exception():
            raise error
        return self._outcome

    def exception(self) -> BaseException | None:
        """The call's error, or None. It runs the batch if need be."""
        if self._outcome is _WAITING:
            self._batch.run()
        return self._outcome if isinstance(self._outcome, BaseException) else None


class Batch(Methods):
    """Collects calls, and runs them when its `with` block ends. Each succeeds or fails alone.

    An array is read when the batch runs, so it must not change until then. For one thread.
    """

    def __init__(self, transport: Transport, timeout: float | None) -> None:
        self._transport, self._timeout = transport, timeout
        self._queue: list[tuple[Call, Pending]] = []

    @untraced
    def _call(self, make: Callable[..., Call], *arguments: Any) -> Pending:
        pending = Pending(self)
        try:
            self._queue.append((make(*arguments), pending))
        except Exception as error:
            pending._outcome = error
        return pending

    @untraced
    def run(self) -> None:
        """Runs the calls that have been collected so far."""
        queue, self._queue = self._queue, []
        together = []
        try:
            for call, pending in queue:
                if call.item and call.timeout is None and call.progress is None:
                    together.append((call, pending))
                    call.timeout = self._timeout
                else:
                    call.timeout = self._timeout if call.timeout is None else call.timeout
                    pending._outcome = self._transport.outcome_of(call)
            if together:
                calls, waiting = zip(*together, strict=True)
                outcomes = self._transport.run_together(calls, self._timeout)
                for pending, outcome in zip(waiting, outcomes, strict=True):
                    pending._outcome = outcome
        except BaseException as error:
            _fail(queue, error)
            raise

    def explain(self) -> Explanation:
        """The plan for the reductions that have been collected so far. It runs none of them."""
        reductions = [call for call, _ in self._queue if isinstance(call, Reduce)]
        plan: Explanation = self._transport.run(Explain(reductions, self._timeout))
        return plan

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if raised:
            queue, self._queue = self._queue, []
            _fail(queue, RuntimeError("the call did not run, because its batch's block raised"))
        else:
            self.run()


def _fail(queue: list[tuple[Call, Pending]], error: BaseException) -> None:
    for _, pending in queue:
        if pending._outcome is _WAITING:
            pending._outcome = error
