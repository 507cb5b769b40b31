"""The calls that a Client and a Batch share, in NumPy's spelling."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tenfold._calls import Call, Merge, Put, Query, Read
from tenfold._dtypes import as_dtype, encode_dtype, is_big_endian
from tenfold._embedded import Embedded
from tenfold._inference import Node, decode_inferred, encode_input
from tenfold._ops import OpMethods
from tenfold._proto import OVERLAPS, Message, pb, serialize
from tenfold._reduce_calls import Derivative, Reduce
from tenfold._spec import AllOptions, Axes, Ints, Ops, int_list, integer, one_or_many
from tenfold._stat_calls import List, Stat
from tenfold._tensor import lazy
from tenfold._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

Ties: TypeAlias = Literal["share", "first", "all"]
Overlap: TypeAlias = Literal["first", "last", "all"]
Concat: TypeAlias = str | int | Sequence[str | int]
Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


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


class Methods(OpMethods):
    """In a Batch, each method gives a Pending in place of its value."""

    _transport: Transport

    def describe(self, *, timeout: float | None = None) -> Any:
        """A ServerInfo: the engine's version, hardware and limits."""
        return self._call(Query, "Describe", pb.DescribeRequest(), _server_info, timeout)

    def reduce(self, x: Any, op: Ops, axis: Axes = None, **options: Unpack[AllOptions]) -> Any:
        """Reduces `x` over `axis`, by default over every axis.

        One op gives an array. A list of ops takes one pass, and gives a Result: a dict by op name.
        With missing data on, the arrays are masked arrays.
        """
        return self._call(Reduce, x, op, axis, options)

    def jvp(
        self,
        x: Any,
        op: str,
        tangent: Any,
        axis: Axes = None,
        *,
        ties: Ties = "share",
        **options: Unpack[AllOptions],
    ) -> Any:
        """The result's tangent, for a `tangent` of the shape of `x`."""
        return self._call(lambda: Derivative("Jvp", Reduce(x, op, axis, options), tangent, ties))

    def vjp(
        self,
        x: Any,
        op: str,
        cotangent: Any,
        axis: Axes = None,
        *,
        ties: Ties = "share",
        **options: Unpack[AllOptions],
    ) -> Any:
        """The cotangent of `x`, for a `cotangent` shaped as the result, keepdims or not."""
        return self._call(lambda: Derivative("Vjp", Reduce(x, op, axis, options), cotangent, ties))

    def infer_shapes(
        self, inputs: Mapping[str, Any], nodes: Iterable[Node], *, timeout: float | None = None
    ) -> Any:
        """A dict of each node's Inferred. An input is a shape, a TensorType or an array."""

        def query() -> Call:
            request = pb.InferShapesRequest(
                inputs=[encode_input(name, declared) for name, declared in inputs.items()],
                nodes=[node.message for node in nodes],
            )
            return Query("InferShapes", request, decode_inferred, timeout)

        return self._call(query)

    def put(self, x: Any, *, timeout: float | None = None) -> Any:
        """Stores a copy of `x`, with its mask, in the engine's memory, and gives a RemoteTensor.

        A file or an expression is read and decoded there, and does not travel.
        """
        return self._call(lambda: Put(self._transport, lazy(x), timeout))

    def stored(self, handle: str, *, timeout: float | None = None) -> Any:
        """The RemoteTensor with this handle, which another client may have put."""
        return self._call(lambda: Stat(self._transport, timeout, handle=handle))

    def read(self, x: Any, *, timeout: float | None = None) -> Any:
        """The elements of a file, a stored tensor or an expression, as an array."""
        return self._call(lambda: Read(lazy(x), timeout))

    def open(
        self,
        path: Paths,
        name: str | int | None = None,
        *,
        concat: Concat | None = None,
        overlap: Overlap | None = None,
        decode: bool | None = None,
        dtype: Any = None,
        shape: Ints | None = None,
        offset: int = 0,
        timeout: float | None = None,
    ) -> Any:
        """A RemoteTensor for the array `name` in a file or a store, or a FITS HDU by number.

        With `concat`, a dimension's name or number, `path` is a pattern or a list of paths, whose
        arrays are joined. A name that they lack is a new first axis, and several dimensions join
        tiles. Files that overlap are refused, unless `overlap` says which to keep: "first", "last"
        or "all".

        `decode=False` gives stored values, without CF's packing and missing
        values. With `dtype` (whose byte order counts) and `shape`, the file is raw row-major bytes
        that start at `offset`.
        """

        def stat() -> Call:
            text = str(name) if type(name) is int else name
            if not isinstance(text, str | None):
                raise TypeError(f"name must be an array's name, not {name!r}")
            file = self._file(
                path, concat, overlap, decode, name=text, raw=_raw(dtype, shape, offset)
            )
            return Stat(self._transport, timeout, file=file)

        return self._call(stat)

    def open_all(
        self,
        path: Paths,
        *,
        concat: Concat | None = None,
        overlap: Overlap | None = None,
        decode: bool | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Every array of a file, a store or a checkpoint, as Tensors: a dict by name."""
        return self._call(
            lambda: List(self._transport, self._file(path, concat, overlap, decode), timeout)
        )

    def partial(
        self,
        x: Any,
        op: Ops,
        axis: Axes = None,
        *,
        full_shape: Ints | Sequence[int | None] | None,
        origin: Ints,
        **options: Unpack[AllOptions],
    ) -> Any:
        """The state, as bytes, of a reduction over `x`: the part at `origin` of a larger tensor.

        A reduced axis whose extent in `full_shape` is None may grow without end.
        """

        def job() -> Call:
            extents = [-1 if extent is None else extent for extent in one_or_many(full_shape)]
            placement = {
                "full_shape": int_list("full_shape", extents),
                "origin": int_list("origin", origin),
            }
            call = Reduce(x, op, axis, options)
            call.place(serialize("ReduceRequest", partial=placement))
            return call

        return self._call(job)

    def merge(
        self, states: Iterable[bytes], *, partial: bool = False, timeout: float | None = None
    ) -> Any:
        """Combines states, in any order, into the Result or, with `partial`, into one state."""
        if isinstance(states, bytes):
            raise TypeError("states is one state; pass a list of them")
        return self._call(Merge, states, partial, timeout)

    def _file(
        self,
        path: Paths,
        concat: Concat | None,
        overlap: Overlap | None,
        decode: bool | None,
        **fields: Any,
    ) -> Message:
        paths = path_list(path)
        if isinstance(self._transport, Embedded):
            paths = list(map(os.path.expanduser, paths))
        if concat is not None:
            dims = [
                d if isinstance(d, str) else str(integer("concat", d)) for d in one_or_many(concat)
            ]
            fields.update(concat=dims[0] if dims else None, more_concat=dims[1:])
        if overlap is not None:
            fields["overlap"] = OVERLAPS.number(overlap)
        if decode not in (None, True, False):
            raise TypeError(f"decode must be True, False or None, not {decode!r}")
        return pb.FileTensor(path=paths[0], more_paths=paths[1:], decode=decode, **fields)


def _server_info(reply: Message) -> ServerInfo:
    limits = Limits(*(getattr(reply.limits, name) for name in Limits._fields))
    return ServerInfo(reply.version, reply.simd_target, reply.threads, reply.files_enabled, limits)


def path_list(path: Paths) -> list[str]:
    # An open file is iterable too, and would pass its lines off as paths.
    given = [path] if isinstance(path, (bytes, io.IOBase)) else one_or_many(path)
    if not given:
        raise ValueError("the list of paths is empty")
    for one in given:
        if not isinstance(one, (str, bytes, os.PathLike)):
            raise TypeError(f"path must be a path or a list of paths, not a {type(one).__name__}")
    return list(map(os.fsdecode, given))


def _raw(dtype: Any, shape: Ints | None, offset: int) -> dict[str, Any] | None:
    if dtype is None and shape is None and not offset:
        return None
    if dtype is None or shape is None:
        raise TypeError("a raw file needs both dtype and shape")
    return {
        "dtype": encode_dtype(dtype),
        "shape": int_list("shape", shape),
        "byte_offset": integer("offset", offset),
        "big_endian": is_big_endian(as_dtype(dtype)),
    }
