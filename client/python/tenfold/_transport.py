"""Makes calls: channels, credentials, deadlines and retries. Thread-safe."""

from __future__ import annotations

import json
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import grpc

from tenfold._credentials import FilePath, Reloading, load_tls, load_token
from tenfold._errors import DeadlineError, from_rpc_error
from tenfold._proto import SERVICE, Message, pb
from tenfold._target import Target, parse_target

T = TypeVar("T")

#: The most tensor data in one message. It stays in cache across the copies that gRPC makes.
PIECE_BYTES = 1 << 20

_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 5.0
_MAX_RECONNECTS = 2
# gRPC's clock overflows on much longer ones, which then count as passed.
_LONGEST_TIMEOUT_SECONDS = 1e9


class Upload(NamedTuple):
    """The requests of a streaming call."""

    #: Gives the serialized messages, anew for each attempt.
    messages: Callable[[], Iterator[bytes]]
    #: No message is larger.
    message_bytes: int


class _Channels:
    """Channels to one target, each of which connects on first use.

    `unary` and `streaming` take the replicas in turn. `pinned` stays with one, because a handle
    means something only to the replica that made it.

    Only `unary` has gRPC's retries. When gRPC replays a stream that is still being written, it can
    drop a message or abort the process.
    """

    def __init__(self, target: Target, credentials: Any, server_name: str | None, retries: int):
        options: dict[str, int | str] = {
            "grpc.max_receive_message_length": -1,
            "grpc.per_rpc_retry_buffer_size": 2 * PIECE_BYTES,
            "grpc.keepalive_time_ms": 60_000,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 2_000,
            # Connecting again, or sharing connections, could move the pinned channel elsewhere.
            "grpc.client_idle_timeout_ms": 2**31 - 1,
            "grpc.use_local_subchannel_pool": 1,
            # A proxy would carry a token that is meant for this host over the network.
            "grpc.enable_http_proxy": int(not target.is_loopback),
        }
        if name := server_name or target.server_name:
            options["grpc.ssl_target_name_override"] = name

        def connect(balancer: str, retries: int = 0) -> Any:
            config = [
                *options.items(),
                ("grpc.enable_retries", int(retries > 0)),
                ("grpc.service_config", _service_config(balancer, retries)),
            ]
            if credentials is None:
                return grpc.insecure_channel(target.uri, config)
            return grpc.secure_channel(target.uri, credentials, config)

        self.unary = connect("round_robin", retries)
        self.streaming = connect("round_robin")
        self.pinned = connect("pick_first")

    def close(self) -> None:
        for channel in (self.unary, self.streaming, self.pinned):
            channel.close()


def _service_config(balancer: str, retries: int) -> str:
    method: dict[str, Any] = {"name": [{"service": SERVICE.full_name}]}
    if retries:
        method["retryPolicy"] = {
            "maxAttempts": 1 + min(retries, _MAX_RECONNECTS),
            "initialBackoff": f"{_FIRST_BACKOFF_SECONDS}s",
            "maxBackoff": f"{_MAX_BACKOFF_SECONDS}s",
            "backoffMultiplier": 2,
            "retryableStatusCodes": ["UNAVAILABLE"],
        }
    config = {
        "loadBalancingConfig": [{balancer: {}}],
        # A draining replica stays connected, and only its health tells round robin to pass it by.
        "healthCheckConfig": {"serviceName": ""},
        "methodConfig": [method],
    }
    return json.dumps(config)


class Transport:
    """The connection behind a Client, which documents the arguments."""

    def __init__(
        self,
        target: str | Sequence[str],
        *,
        timeout: float | None,
        retries: int,
        tls: bool,
        tls_ca: FilePath | None,
        tls_cert: FilePath | None,
        tls_key: FilePath | None,
        tls_server_name: str | None,
        token: str | None,
        token_file: FilePath | None,
        insecure: bool,
    ) -> None:
        parsed = parse_target(target)
        files = (tls_ca, tls_cert, tls_key)
        tls = tls or any(option is not None for option in (*files, tls_server_name))
        if retries < 0:
            raise ValueError(f"retries is {retries}; it must be 0 or more")
        if (tls_cert is None) != (tls_key is None):
            raise ValueError("tls_cert and tls_key must be given together")
        if token is not None and token_file is not None:
            raise ValueError("give token or token_file, not both")
        self._metadata = Reloading([token_file], lambda: load_token(token, token_file))
        if self._metadata.last and not (tls or parsed.is_loopback or insecure):
            raise ValueError(
                f"the token would travel to {parsed.uri} in clear; "
                "pass tls=True or tls_ca, or allow it with insecure=True"
            )
        self._timeout = timeout
        self._retries = retries
        self._closed = False
        # Channels that new certificates replace close by themselves once their calls have ended.
        self._channels = Reloading(
            files,
            lambda: _Channels(parsed, load_tls(*files) if tls else None, tls_server_name, retries),
        )

    def close(self) -> None:
        self._closed = True
        self._channels.last.close()

    def call(
        self, method: str, request: Message, *, pinned: bool = False, timeout: float | None = None
    ) -> Message:
        """Makes a unary call."""
        serialized = request.SerializeToString()

        def attempt(channels: _Channels, **settings: Any) -> Message:
            channel = channels.pinned if pinned else channels.unary
            return _bind(channel.unary_unary, method)(serialized, **settings)

        return self._retry(attempt, len(serialized), timeout, _MAX_RECONNECTS if pinned else 0)

    def stream(
        self,
        method: str,
        upload: Upload,
        receive: Callable[[Iterator[Message]], T],
        *,
        pinned: bool = False,
        timeout: float | None = None,
    ) -> T:
        """Makes a streaming call, and returns what `receive` makes of the replies."""

        def attempt(channels: _Channels, **settings: Any) -> T:
            channel = channels.pinned if pinned else channels.streaming
            replies = _bind(channel.stream_stream, method)(upload.messages(), **settings)
            try:
                return receive(replies)
            finally:
                replies.cancel()

        return self._retry(attempt, upload.message_bytes, timeout, _MAX_RECONNECTS)

    def _retry(
        self,
        attempt: Callable[..., T],
        message_bytes: int,
        timeout: float | None,
        reconnects: int,
    ) -> T:
        deadline = _deadline(self._timeout if timeout is None else timeout)
        backoff = _FIRST_BACKOFF_SECONDS
        retries = self._retries
        # Without this hint the server reserves memory for the largest message it allows.
        size_hint = ("tenfold-message-bytes", str(message_bytes))
        while True:
            if self._closed:
                raise ValueError("the client is closed")
            try:
                return attempt(
                    self._channels.current(),
                    metadata=(size_hint, *self._metadata.current()),
                    timeout=None if deadline is None else deadline - time.monotonic(),
                )
            except grpc.RpcError as rpc_error:
                error = from_rpc_error(rpc_error)
            if error.code == "UNAVAILABLE" and reconnects:
                reconnects -= 1
            elif error.retry_after is None:
                raise error
            # The jitter keeps callers that were refused together from returning together.
            pause = max(backoff, error.retry_after or 0) * random.uniform(1, 1.5)
            if not retries or (deadline is not None and time.monotonic() + pause >= deadline):
                raise error
            time.sleep(pause)
            retries -= 1
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)


def _deadline(timeout: float | None) -> float | None:
    if timeout is None or timeout > _LONGEST_TIMEOUT_SECONDS:
        return None
    if math.isnan(timeout):
        raise ValueError("timeout is nan; it must be a number of seconds, or None")
    if timeout <= 0:
        # gRPC rounds a deadline up, so a quick call could still succeed.
        error = DeadlineError(f"the timeout of {timeout} s has passed")
        error.code = "DEADLINE_EXCEEDED"
        raise error
    return time.monotonic() + timeout


def _bind(kind: Callable[..., Any], method: str) -> Any:
    reply = getattr(pb, f"{method}Response")
    return kind(f"/{SERVICE.full_name}/{method}", response_deserializer=reply.FromString)
