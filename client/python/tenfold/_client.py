"""The client."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tenfold._batch import Batch
from tenfold._browse import Folder, browse
from tenfold._calls import Call, Unique
from tenfold._compute import Compute
from tenfold._embedded import Embedded
from tenfold._explain import Explain, Explanation
from tenfold._groups import factorized, is_text
from tenfold._inspection import DiffReport, Inspect, Renames, StatsReport, rename_rules, texts
from tenfold._methods import Concat, Methods, Overlap, Paths
from tenfold._proto import pb
from tenfold._save import Draft, Saved, SaveOptions, saved, saving
from tenfold._spec import AllOptions, Axes, Ops, integer
from tenfold._tensor import lazy
from tenfold._transport import Transport
from tenfold._untraced import untraced

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tenfold._credentials import FilePath

DEFAULT_TARGET = "127.0.0.1:50051"


class Client(Methods):
    """A server, its replicas, or the engine in this process. Threads may share it.

    Args:
        target: "embedded", HOST:PORT, a list of those addresses, or a gRPC URI. Calls take the
            addresses in turn. By default it is TENFOLD_SERVER, or else 127.0.0.1:50051.
        timeout: Seconds that a call may take, retries included, unless the call gives its own.
        retries: How often to try again after a refusal that carries a retry hint. A lost
            connection is tried again as often, but at most three times.
        tls: Use TLS, trusting the usual authorities. Any other `tls_` argument implies it.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert, tls_key: PEM files that identify this client, for mutual TLS.
        tls_server_name: The name to expect in the server's certificate, if not the target's.
        token, token_file: A bearer token, or a file whose first token is used.
        insecure: Allow a token to travel without TLS beyond loopback.

    It connects on first use. Certificate and token files are read again when they change. A pickle
    of it holds every argument but `token`. An embedded client has a use only for `timeout`.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        timeout: float | None = None,
        retries: int = 19,
        tls: bool = False,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        tls_server_name: str | None = None,
        token: str | None = None,
        token_file: FilePath | None = None,
        insecure: bool = False,
    ) -> None:
        if target is None:
            target = os.environ.get("TENFOLD_SERVER") or DEFAULT_TARGET
        if target == "embedded":
            self._transport = Embedded(timeout)
            return
        # gRPC takes longer to import than all the rest.
        from tenfold._connection import Settings
        from tenfold._grpc import Grpc

        tls_settings = (tls, tls_ca, tls_cert, tls_key, tls_server_name)
        settings = Settings(target, retries, *tls_settings, token, token_file, insecure)
        self._transport = Grpc(settings, timeout)

    @untraced
    def _call(self, make: Callable[..., Call], *arguments: Any) -> Any:
        return self._transport.run(make(*arguments))

    def close(self) -> None:
        """Disconnects, which cancels the calls in flight to a server."""
        self._transport.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def batch(self, *, timeout: float | None = None) -> Batch:
        """A Batch: it has this client's methods, whose calls run together when its block ends."""
        return Batch(self._transport, timeout)

    def compute(
        self,
        *tensors: Any,
        wrap: bool = False,
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> tuple[Any, ...]:
        """The value of each lazy tensor, from one plan. A dict of them gives a dict.

        An array is masked if its elements can be missing. With `wrap`, an integer that overflows in
        a step after the last reduction wraps, as in NumPy.
        """
        if not tensors:
            return ()
        values: tuple[Any, ...] = self._call(
            lambda: Compute(tensors, wrap=wrap, timeout=timeout, progress=progress)
        )
        return values

    def explain(self, *tensors: Any, timeout: float | None = None) -> Explanation:
        """The plan that `compute` would run: its stages, reads, bytes and memory."""
        plan: Explanation = self._call(lambda: Explain(Compute(tensors), timeout))
        return plan

    def unique(self, x: Any, *, timeout: float | None = None) -> Any:
        """The distinct integers, texts or times in `x` that are not missing, in rising order."""
        tensor = lazy(x)
        return factorized(tensor)[0] if is_text(tensor) else self._call(Unique, tensor, timeout)

    def save(self, path: FilePath, tensors: Any, **options: Unpack[SaveOptions]) -> Saved:
        """Computes tensors, with one plan, into a Zarr store, a NetCDF-4 file or a .npy file.

        `tensors` is a dict of tensors or Variables by name, one tensor, or an xarray Dataset. They
        need not fit in memory. The path has the whole result, or else is left as it was.

        Args:
            coords: Coordinates by name, beside or in place of those that the tensors' axes have.
            attrs: The attributes of the whole.
            chunks: For each variable that has none of its own. By default they follow the input's.
            format: If the path does not end in .zarr, .nc, .nc4 or .npy.
            compression, level: By default blosc for Zarr and deflate for NetCDF, at level 1.
            overwrite: Whether it may replace a file or a Zarr store that is no input of the call.
            wrap, timeout, progress: As for `compute`.
        """
        return saved(self._call(lambda: saving(self._saved_path(path), tensors, **options)))

    def begin_save(self, path: FilePath, tensors: Any, **options: Unpack[SaveOptions]) -> Draft:
        """Starts a Zarr store whose boxes any processes then write, and writes its coordinates.

        The arguments are those of `save`, but the tensors are only described.
        """
        where = self._saved_path(path)
        reply = self._call(lambda: saving(where, tensors, "STAGE_BEGIN", **options))
        return Draft(self, where, reply.draft, saved(reply).chunks)

    def _saved_path(self, path: FilePath) -> str:
        """A local one is made absolute, since other processes may work in other directories."""
        text = os.fsdecode(path)
        if not isinstance(self._transport, Embedded) or not text or "://" in text:
            return text
        return str(Path(text).expanduser().absolute())

    def browse(self, path: str | os.PathLike[str] = "", *, timeout: float | None = None) -> Folder:
        """The mounts that this caller may read, or with a `path` what lies in that folder."""
        return browse(self._transport, os.fspath(path), timeout)

    def summarize(
        self,
        path: Paths,
        names: str | Sequence[str] = (),
        *,
        bins: int = 0,
        sort: str = "rank",
        reverse: bool = False,
        concat: Concat | None = None,
        overlap: Overlap | None = None,
        decode: bool | None = None,
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> StatsReport:
        """The statistics of every array in a file, a store or a checkpoint, the suspects first.

        Args:
            names: Only the arrays that match one of these, such as "*.weight".
            bins: Of each array's histogram, which takes a second read. Up to 256.
            sort: "rank", "name", or with the largest first "size", "min", "max", "peak", "mean",
                "std", "outlier", "nan", "inf", "zero" or "missing".
            concat, overlap, decode: As for `open`.
        """
        request = pb.SummarizeRequest(
            file=self._file(path, concat, overlap, decode),
            patterns=texts(names),
            bins=integer("bins", bins),
            sort=sort,
            reverse=bool(reverse),
        )
        report: StatsReport = self._call(Inspect, "Summarize", request, timeout, progress)
        return report

    def compare(
        self,
        a: Paths,
        b: Paths,
        names: str | Sequence[str] = (),
        *,
        strip: str | Sequence[str] = (),
        rename: Renames = (),
        atol: float = 0,
        rtol: float = 0,
        sort: str = "name",
        reverse: bool = False,
        concat: Concat | None = None,
        overlap: Overlap | None = None,
        decode: bool | None = None,
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> DiffReport:
        """How the arrays of two files, stores or checkpoints differ. Errors are relative to `b`.

        Args:
            names: Only the arrays that match one of these, such as "*.weight".
            strip: Prefixes to take off the names of both sides, such as "module.".
            rename: Then, new names by pattern, in which * is any text: {"net.*": "model.*"}.
            atol, rtol: Elements agree if |a - b| <= atol + rtol * |b|.
            sort: "name", or with the largest first "differing", "largest", "rmse" or "relative".
            concat, overlap, decode: As for `open`.
        """
        request = pb.CompareRequest(
            a=self._file(a, concat, overlap, decode),
            b=self._file(b, concat, overlap, decode),
            patterns=texts(names),
            renames=rename_rules(strip, rename),
            atol=atol,
            rtol=rtol,
            sort=sort,
            reverse=bool(reverse),
        )
        report: DiffReport = self._call(Inspect, "Compare", request, timeout, progress)
        return report

    def reduce_many(
        self,
        inputs: Iterable[Any],
        op: Ops,
        axis: Axes = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[AllOptions],
    ) -> list[Any]:
        """What `reduce` gives for each input, from one batch.

        The first item's error is raised, or with `return_exceptions` each takes its item's place.
        """
        with self.batch(timeout=options.pop("timeout", None)) as batch:
            items = [batch.reduce(x, op, axis, **options) for x in inputs]
        return [(return_exceptions and item.exception()) or item.result() for item in items]


IN_PROCESS = Client("embedded")


def client_on(transport: Transport) -> Client:
    """A client that shares the transport of another, such as the one that opened a file."""
    client = Client("embedded")
    client._transport = transport
    return client


def as_client(client: Client | None) -> Client:
    """The value of a `client` argument, which by default is the engine in this process."""
    if not isinstance(client, Client | None):
        raise TypeError(f"client must be a tenfold.Client, not {client!r}")
    return client or IN_PROCESS
