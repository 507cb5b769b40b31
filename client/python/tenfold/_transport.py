"""What carries calls to an engine: gRPC, or nothing but a function call."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tenfold._errors import Error, make_error

if TYPE_CHECKING:
    from tenfold._calls import Call

# gRPC's clock overflows on much longer ones, which then count as passed.
_LONGEST_TIMEOUT_SECONDS = 1e9


class Transport(abc.ABC):
    """Thread-safe, and can be pickled."""

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._closed = False

    @abc.abstractmethod
    def run(self, call: Call) -> Any:
        """The call's value."""

    @abc.abstractmethod
    def run_together(self, calls: Sequence[Call], timeout: float | None) -> list[Any]:
        """Each call's value, or else the exception that it would raise alone."""

    def close(self) -> None:
        self._closed = True

    def seconds_allowed(self, timeout: float | None) -> float | None:
        """The time limit of a call that starts now with this `timeout`, if it may start."""
        if self._closed:
            raise ValueError("the client is closed")
        timeout = self._timeout if timeout is None else timeout
        if timeout is not None and not hasattr(timeout, "__float__"):
            raise TypeError(f"timeout must be a number of seconds, or None, not {timeout!r}")
        if timeout is None or timeout > _LONGEST_TIMEOUT_SECONDS:
            return None
        if math.isnan(timeout):
            raise ValueError("timeout is nan; it must be a number of seconds, or None")
        if timeout <= 0:
            # A deadline is checked only now and then, so a quick call could still succeed.
            raise make_error("DEADLINE_EXCEEDED", f"the timeout of {timeout} s has passed")
        return timeout

    def outcome_of(self, call: Call) -> Any:
        """The call's value, or else its exception."""
        try:
            return self.run(call)
        except Exception as error:
            return error

    def run_apart(self, calls: Sequence[Call], timeout: float | None, error: Error) -> list[Any]:
        """As run_together, for calls whose batch failed as a whole with `error`.

        One item past a limit on messages, or many large results, must not fail the others.
        """
        is_refusal = error.code in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
        if not is_refusal or error.retry_after is not None:
            raise error
        if len(calls) == 1:
            return [self.outcome_of(calls[0])]
        half = len(calls) // 2
        return self.run_together(calls[:half], timeout) + self.run_together(calls[half:], timeout)

    def __deepcopy__(self, _: object) -> Transport:
        return self
