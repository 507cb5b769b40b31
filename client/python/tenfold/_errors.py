"""The exceptions that a failed call raises. Each is also the built-in one that fits its cause."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError

from tenfold._proto import Message, pb

if TYPE_CHECKING:
    from numpy.exceptions import AxisError as _NumpyAxisError
else:
    _NumpyAxisError = getattr(np, "exceptions", np).AxisError  # It moved in NumPy 1.25.


class Error(Exception):
    """A failed call. Its text is the server's message."""

    #: The gRPC status code's name.
    code: str = "UNKNOWN"
    #: The part of the request at fault, such as "spec.axes[1]".
    field: str | None = None
    #: Seconds after which the call may succeed, if the server said so.
    retry_after: float | None = None
    #: What names the call in the server's log.
    request_id: str | None = None


class InvalidArgumentError(Error, ValueError):
    """The request cannot be served as it is."""


class AxisError(InvalidArgumentError, _NumpyAxisError):
    """An axis is out of range or repeated."""

    # These hide NumPy's slots, which would be lost when Dask pickles the exception.
    axis: int | None = None
    ndim: int | None = None

    def __init__(self, message: str) -> None:
        _NumpyAxisError.__init__(self, message)
        if found := re.search(r"axis (-?\d+) is .*? for rank (\d+)", message):
            self.axis, self.ndim = map(int, found.groups())

    def __str__(self) -> str:
        return str(self.args[0])


class OutOfRangeError(Error, OverflowError):
    """A result does not fit its integer dtype."""


class NotFoundError(Error, LookupError):
    """There is no such handle, file or tensor name."""


class AlreadyExistsError(Error, FileExistsError):
    """A save would replace a file or a store, and was not told to."""


class AccessError(Error, PermissionError):
    """The credentials are missing or wrong, or a path may not be read or written."""


class ResourceExhaustedError(Error):
    """The request is past a limit, or the server stayed overloaded through every retry."""


class UnavailableError(Error, ConnectionError):
    """No server could be reached."""


class DeadlineError(Error, TimeoutError):
    """The timeout passed."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "FAILED_PRECONDITION": InvalidArgumentError,
    "OUT_OF_RANGE": OutOfRangeError,
    "NOT_FOUND": NotFoundError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "UNAUTHENTICATED": AccessError,
    "PERMISSION_DENIED": AccessError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineError,
}
_AXIS_FIELD = re.compile(r"(axes\[\d+\]|axis_names\[\d+\]|permutation.*\[\d+\]|\.axis)$")
#: gRPC's status codes, by number.
CODES = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
]


def make_error(code: str, message: str, field: str | None = None) -> Error:
    kind = AxisError if field and _AXIS_FIELD.search(field) else _BY_CODE.get(code, Error)
    error = kind(message or code)
    error.code = code
    error.field = field
    return error


def from_status(status: Message) -> Error:
    """The exception for an ErrorStatus."""
    field = retry_after = None
    # Details that do not parse, as from a proxy, must not hide the status itself.
    with contextlib.suppress(DecodeError):
        for detail in status.details:
            if detail.type_url.endswith("/google.rpc.BadRequest"):
                violations = pb.BadRequest.FromString(detail.value).field_violations
                field = violations[0].field if violations else None
            elif detail.type_url.endswith("/google.rpc.RetryInfo"):
                delay = pb.RetryInfo.FromString(detail.value).retry_delay
                retry_after = delay.seconds + delay.nanos / 1e9
    error = make_error(CODES[status.code], status.message, field)
    error.retry_after = retry_after
    return error


def from_rpc_error(rpc_error: Any) -> Error:
    trailers = dict(rpc_error.trailing_metadata() or ())
    status = pb.ErrorStatus()
    with contextlib.suppress(DecodeError):
        status.ParseFromString(trailers.get("grpc-status-details-bin", b""))
    status.code, status.message = rpc_error.code().value[0], rpc_error.details() or ""
    error = from_status(status)
    error.request_id = trailers.get("x-request-id")
    return error


def ended_early() -> Error:
    """For a stream of replies that ends without an error, and lacks a part of its value."""
    return Error("the server's reply ended early")
