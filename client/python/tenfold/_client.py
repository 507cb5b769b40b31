"""The client."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from tenfold import _arrays
from tenfold._arrays import Array
from tenfold._calls import Calls, Reduction
from tenfold._credentials import FilePath
from tenfold._inference import Inferred, Node, decode_inferred, encode_input
from tenfold._methods import OpMethods
from tenfold._proto import TIES, pb
from tenfold._remote import RemoteTensor
from tenfold._results import Result, decode_result, decode_tensor
from tenfold._spec import Ints, Ops, Options, int_list
from tenfold._target import DEFAULT_TARGET
from tenfold._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

Ties: TypeAlias = Literal["share", "first", "all"]


class Limits(NamedTuple):
    """What requests must stay within."""

    max_message_bytes: int
    max_metadata_bytes: int
    max_result_bytes: int
    max_expanded_elements: int
    max_rank: int
    max_inference_nodes: int
    memory_limit_bytes: int
    store_idle_seconds: int


class ServerInfo(NamedTuple):
    """What a server is."""

    version: str
    simd_target: str
    threads: int
    files_enabled: bool
    limits: Limits


class Client(OpMethods):
    """A connection to a server or its replicas. Threads may share it; it connects on first use.

    Args:
        target: HOST:PORT, a list of them, or a gRPC URI. Calls take the addresses in turn.
        timeout: Seconds that a call may take, retries included, unless the call gives its own.
        retries: How often to try again after a refusal that carries a retry hint. Up to two
            of them also go to a lost connection.
        tls: Use TLS, trusting the usual authorities. Any other `tls_` argument implies it.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert, tls_key: PEM files that identify this client, for mutual TLS.
        tls_server_name: The name to expect in the server's certificate, if not the target's.
        token, token_file: A bearer token, or a file whose first token is used.
        insecure: Allow a token to travel without TLS beyond loopback.

    Certificate and token files are read again when they change.
    """

    def __init__(
        self,
        target: str | Sequence[str] = DEFAULT_TARGET,
        *,
        timeout: float | None = None,
        retries: int = 8,
        tls: bool = False,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        tls_server_name: str | None = None,
        token: str | None = None,
        token_file: FilePath | None = None,
        insecure: bool = False,
    ) -> None:
        self._transport = Transport(
            target,
            timeout=timeout,
            retries=retries,
            tls=tls,
            tls_ca=tls_ca,
            tls_cert=tls_cert,
            tls_key=tls_key,
            tls_server_name=tls_server_name,
            token=token,
            token_file=token_file,
            insecure=insecure,
        )
        self._calls = Calls(self._transport)

    def close(self) -> None:
        """Cancels the calls in flight and disconnects."""
        self._transport.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def describe(self, *, timeout: float | None = None) -> ServerInfo:
        """The server's version, hardware and limits."""
        reply = self._transport.call("Describe", pb.DescribeRequest(), timeout=timeout)
        limits = Limits(*(getattr(reply.limits, name) for name in Limits._fields))
        return ServerInfo(
            reply.version, reply.simd_target, reply.threads, reply.files_enabled, limits
        )

    def reduce(self, x: Any, op: Ops, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """Reduces `x` over `axis`, by default over every axis.

        One op gives an array. A list of ops takes one pass, and gives a Result: a dict by op name.
        With missing data on, the arrays are masked arrays.
        """
        result = self._calls.reduce(Reduction(x, op, axis, options))
        return result[op] if isinstance(op, str) else result

    def jvp(
        self,
        x: Any,
        op: str,
        tangent: Any,
        axis: Ints | None = None,
        *,
        ties: Ties = "share",
        **options: Unpack[Options],
    ) -> Array:
        """The result's tangent, for a `tangent` of the shape of `x`."""
        job = Reduction(x, op, axis, options)
        reply = self._calls.derivative("Jvp", job, "tangent", tangent, TIES.number(ties))
        result: Array = decode_result(reply.tangent)[op]
        return result

    def vjp(
        self,
        x: Any,
        op: str,
        cotangent: Any,
        axis: Ints | None = None,
        *,
        ties: Ties = "share",
        **options: Unpack[Options],
    ) -> Array:
        """The cotangent of `x`, for a `cotangent` shaped as the result, keepdims or not."""
        job = Reduction(x, op, axis, options)
        reply = self._calls.derivative("Vjp", job, "cotangent", cotangent, TIES.number(ties))
        return decode_tensor(reply.cotangent)

    def infer_shapes(
        self, inputs: Mapping[str, Any], nodes: Iterable[Node], *, timeout: float | None = None
    ) -> dict[str, Inferred]:
        """Each node's shape by its name. An input is a shape, a TensorType or an array."""
        request = pb.InferShapesRequest(
            inputs=[encode_input(name, declared) for name, declared in inputs.items()],
            nodes=[node.message for node in nodes],
        )
        reply = self._transport.call("InferShapes", request, timeout=timeout)
        return {node.name: decode_inferred(node) for node in reply.nodes}

    def put(self, x: Any, *, timeout: float | None = None) -> RemoteTensor:
        """Stores `x` in the server's memory, until it is deleted or has been idle too long."""
        return self._calls.put(_arrays.as_array(x), _arrays.own_mask(x), timeout)

    def stored(self, handle: str, *, timeout: float | None = None) -> RemoteTensor:
        """The stored tensor with this handle, which another client may have put."""
        return self._stat({"handle": handle}, timeout)

    def open(
        self,
        path: FilePath,
        name: str | None = None,
        *,
        dtype: DTypeLike | None = None,
        shape: Ints | None = None,
        offset: int = 0,
        timeout: float | None = None,
    ) -> RemoteTensor:
        """A tensor in a file under the server's data root.

        The file is .npy or .safetensors, where `name` picks the tensor. With `dtype` (whose byte
        order counts) and `shape` it is raw row-major bytes that start at `offset`.
        """
        raw = None
        if dtype is not None and shape is not None:
            raw = {
                "dtype": _arrays.encode_dtype(dtype),
                "shape": int_list(shape),
                "byte_offset": offset,
                "big_endian": _arrays.is_big_endian(_arrays.as_dtype(dtype)),
            }
        elif dtype is not None or shape is not None or offset:
            raise TypeError("a raw file needs both dtype and shape")
        file = pb.FileTensor(path=os.fspath(path), name=name, raw=raw)
        return self._stat({"file": file}, timeout)

    def _stat(self, source: dict[str, Any], timeout: float | None) -> RemoteTensor:
        request = pb.StatRequest(**source)
        reply = self._transport.call("Stat", request, pinned="handle" in source, timeout=timeout)
        marks = np.broadcast_to(False, tuple(reply.shape))
        return RemoteTensor(_arrays.decode_dtype(reply.dtype), self._transport, source, marks)

    def partial(
        self,
        x: Any,
        op: Ops,
        axis: Ints | None = None,
        *,
        full_shape: Ints,
        origin: Ints,
        **options: Unpack[Options],
    ) -> bytes:
        """The state of a reduction over `x`, the part at `origin` of a tensor of `full_shape`."""
        placement = pb.Placement(full_shape=int_list(full_shape), origin=int_list(origin))
        return self._calls.partial(Reduction(x, op, axis, options), placement)

    @overload
    def merge(
        self, states: Iterable[bytes], *, partial: Literal[False] = ..., timeout: float | None = ...
    ) -> Result: ...

    @overload
    def merge(
        self, states: Iterable[bytes], *, partial: Literal[True], timeout: float | None = ...
    ) -> bytes: ...

    def merge(
        self, states: Iterable[bytes], *, partial: bool = False, timeout: float | None = None
    ) -> Result | bytes:
        """Combines states, in any order, into the Result or, with `partial`, into one state."""
        return self._calls.merge([memoryview(state) for state in states], partial, timeout)
