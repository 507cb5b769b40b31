"""Makes gRPC calls: channels, credentials, deadlines and retries. Thread-safe."""

from __future__ import annotations

import dataclasses
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import grpc

from tenfold._cancellation import CANCELLATION
from tenfold._credentials import FilePath, Reloading, load_tls, load_token
from tenfold._errors import Error, from_rpc_error
from tenfold._proto import SERVICE, Message, pb
from tenfold._target import parse_target
from tenfold._usage import RECORDING

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 5.0
_PAUSE_GROWTH = 1.5
_MAX_RECONNECTS = 3

# The process that first opened a channel. gRPC's threads and sockets do not survive a fork.
_opener: int | None = None


class Upload(NamedTuple):
    """The requests of a streaming call."""

    #: Gives the serialized messages, anew for each attempt.
    messages: Callable[[], Iterator[bytes]]
    #: No message is larger.
    message_bytes: int


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of a Client, which documents them."""

    target: str | Sequence[str]
    retries: int
    tls: bool
    tls_ca: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None
    tls_server_name: str | None
    token: str | None = dataclasses.field(repr=False)
    token_file: FilePath | None
    insecure: bool
    lost_its_token: bool = False

    def without_token(self) -> Settings:
        """What may be pickled: a pickle ends up in logs, queues and a scheduler's memory."""
        lost = self.lost_its_token or self.token is not None
        return dataclasses.replace(self, token=None, lost_its_token=lost)


class _Channels:
    """Two channels to one target, each opened on first use.

    One takes the replicas in turn. The pinned one stays with one replica, because a handle means
    something only to the replica that made it.
    """

    def __init__(self, uri: str, credentials: Any, options: dict[str, Any]) -> None:
        self._uri, self._credentials, self._options = uri, credentials, options
        self._lock = threading.Lock()
        self._open: dict[bool, Any] = {}

    def get(self, pinned: bool) -> Any:
        global _opener
        _opener = _opener or os.getpid()
        if _opener != os.getpid():
            raise RuntimeError(
                "gRPC cannot work in a process that was forked after its parent made a call; "
                'start processes with multiprocessing.get_context("spawn") (for a DataLoader, '
                'multiprocessing_context="spawn"), or use tenfold.Client("embedded")'
            )
        with self._lock:
            if pinned not in self._open:
                self._open[pinned] = self._connect("pick_first" if pinned else "round_robin")
            return self._open[pinned]

    def _connect(self, balancer: str) -> Any:
        # A draining replica stays connected, and only its health tells round robin to pass it by.
        health = {"serviceName": ""}
        config = json.dumps({"loadBalancingConfig": [{balancer: {}}], "healthCheckConfig": health})
        options = [*self._options.items(), ("grpc.service_config", config)]
        if self._credentials is None:
            return grpc.insecure_channel(self._uri, options)
        return grpc.secure_channel(
            self._uri, grpc.ssl_channel_credentials(*self._credentials), options
        )

    def close(self) -> None:
        if _opener == os.getpid():
            with self._lock:
                for channel in self._open.values():
                    channel.close()


class Connection:
    """`seconds_allowed` turns a call's timeout into its time limit, or refuses the call."""

    def __init__(
        self, settings: Settings, seconds_allowed: Callable[[float | None], float | None]
    ) -> None:
        self.settings, self._seconds_allowed = settings, seconds_allowed
        target = parse_target(settings.target)
        files = (settings.tls_ca, settings.tls_cert, settings.tls_key)
        tls = settings.tls or any(one is not None for one in (*files, settings.tls_server_name))
        if settings.retries < 0:
            raise ValueError(f"retries is {settings.retries}; it must be 0 or more")
        if (settings.tls_cert is None) != (settings.tls_key is None):
            raise ValueError("tls_cert and tls_key must be given together")
        if settings.token is not None and settings.token_file is not None:
            raise ValueError("give token or token_file, not both")
        self._metadata = Reloading(
            [settings.token_file], lambda: load_token(settings.token, settings.token_file)
        )
        if self._metadata.last and not (tls or target.is_loopback or settings.insecure):
            raise ValueError(
                f"the token would travel to {target.uri} in clear; "
                "pass tls=True or tls_ca, or allow it with insecure=True"
            )
        options: dict[str, int | str] = {
            "grpc.max_receive_message_length": -1,
            # When gRPC replays a stream that is still being written, it can drop a message or
            # abort the process.
            "grpc.enable_retries": 0,
            "grpc.service_config_disable_resolution": 1,
            "grpc.keepalive_time_ms": 30_000,
            "grpc.keepalive_timeout_ms": 20_000,
            "grpc.http2.ping_timeout_ms": 20_000,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 2_000,
            # Otherwise the replicas of a rolling update go unseen for 30 s.
            "grpc.dns_min_time_between_resolutions_ms": 1_000,
            # Connecting again, or sharing connections, could move the pinned channel elsewhere.
            "grpc.client_idle_timeout_ms": 2**31 - 1,
            "grpc.use_local_subchannel_pool": 1,
            # A proxy would carry a token that is meant for this host over the network, and would
            # be asked for a list of replicas as if that were one host.
            "grpc.enable_http_proxy": int(not target.is_loopback and target.server_name is None),
        }
        if name := settings.tls_server_name or target.server_name:
            options["grpc.ssl_target_name_override"] = name
        # Channels that new certificates replace close by themselves once their calls have ended.
        self._channels = Reloading(
            files,
            lambda: _Channels(target.uri, load_tls(*files) if tls else None, options),
        )

    def close(self) -> None:
        self._channels.last.close()

    def call(self, method: str, request: bytes, pinned: bool, timeout: float | None) -> Message:
        """Makes a unary call."""

        def attempt(channel: Any, **options: Any) -> Message:
            rpc, recording = _bind(channel.unary_unary, method), RECORDING.get()
            # A Delete tidies up, after a cancelled call too.
            if method != "Delete" and (cancellation := CANCELLATION.get()):
                call = rpc.future(request, **options)
                with cancellation.stopping(call.cancel):
                    reply = call.result()
            elif recording.lists:
                reply, call = rpc.with_call(request, **options)
            else:
                return rpc(request, **options)
            recording.add(method, call.trailing_metadata())
            return reply

        return self._retry(method, attempt, len(request), pinned, timeout)

    def stream(
        self,
        method: str,
        upload: Upload,
        receive: Callable[[Iterator[Message]], T],
        pinned: bool,
        timeout: float | None,
    ) -> T:
        """Makes a streaming call, and returns what `receive` makes of the replies."""

        def attempt(channel: Any, **options: Any) -> T:
            if SERVICE.methods_by_name[method].client_streaming:
                replies = _bind(channel.stream_stream, method)(upload.messages(), **options)
            else:
                replies = _bind(channel.unary_stream, method)(next(upload.messages()), **options)
            cancellation, recording = CANCELLATION.get(), RECORDING.get()
            try:
                with cancellation.stopping(replies.cancel) if cancellation else nullcontext():
                    received = receive(replies)
                if recording.lists:
                    list(replies)  # The trailers come after the last.
                    recording.add(method, replies.trailing_metadata())
                return received
            finally:
                replies.cancel()

        return self._retry(method, attempt, upload.message_bytes, pinned, timeout)

    def _retry(
        self,
        method: str,
        attempt: Callable[..., T],
        message_bytes: int,
        pinned: bool,
        timeout: float | None,
    ) -> T:
        seconds = self._seconds_allowed(timeout)
        deadline = None if seconds is None else time.monotonic() + seconds
        refusals, reconnects = self.settings.retries, min(self.settings.retries, _MAX_RECONNECTS)
        pause = 0.0
        # Without this hint the server reserves memory for the largest message it allows.
        size_hint = ("tenfold-message-bytes", str(message_bytes))
        recording = RECORDING.get()
        while True:
            try:
                return attempt(
                    self._channels.current().get(pinned),
                    metadata=(size_hint, *self._metadata.current(), *recording.metadata),
                    timeout=None if deadline is None else deadline - time.monotonic(),
                )
            except grpc.RpcError as rpc_error:
                if recording.lists:
                    recording.add(method, rpc_error.trailing_metadata())
                error = self._explained(from_rpc_error(rpc_error))
            if error.code == "UNAVAILABLE":
                reconnects -= 1
            elif error.retry_after is not None:
                refusals -= 1
            else:
                raise error
            least = _FIRST_PAUSE_SECONDS if error.retry_after is None else error.retry_after
            pause = max(least, min(pause * _PAUSE_GROWTH, _MAX_PAUSE_SECONDS))
            # The jitter keeps callers that were refused together from returning together.
            wait = pause * random.uniform(1, 1.5)
            if min(refusals, reconnects) < 0 or (deadline and time.monotonic() + wait >= deadline):
                raise error
            cancellation = CANCELLATION.get()
            (cancellation.check if cancellation else time.sleep)(wait)
            self._seconds_allowed(timeout)  # The client may have been closed meanwhile.

    def _explained(self, error: Error) -> Error:
        if error.code == "UNAUTHENTICATED" and self.settings.lost_its_token:
            error.args = (f"{error}; a pickled client leaves out `token`, so give it `token_file`",)
        return error


def _bind(kind: Callable[..., Any], method: str) -> Any:
    reply = getattr(pb, f"{method}Response")
    return kind(f"/{SERVICE.full_name}/{method}", response_deserializer=reply.FromString)
