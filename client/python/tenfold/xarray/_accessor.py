"""`.tenfold` on DataArrays and Datasets: a method for each op of the API."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import xarray as xr

from tenfold import _batch
from tenfold._client import Client, as_client, client_on
from tenfold._op_table import PAIRS
from tenfold._ops import OpMethods
from tenfold._proto import OPS
from tenfold._results import Result
from tenfold._spec import Ops, op_list
from tenfold._tensor import LazyTensor
from tenfold._transport import Transport
from tenfold.xarray._labels import Labelled
from tenfold.xarray._request import Request
from tenfold.xarray._variable import is_chunked

_DASK_OPTIONS = frozenset({"target", "client_options", "split_every", "task_bytes"})
# The engine's names for what has another here.
_RENAMED = {"axis": "dim", "skip_nan": "skipna", "groups": "by", "batch_rank": "dim"}


class _Methods(abc.ABC):
    def __init__(self, obj: Labelled) -> None:
        self._obj = obj

    def reduce(self, op: Ops, dim: Any = None, **options: Any) -> Any:
        """Reduces over `dim`. A list of ops takes one pass, and gives a dict by op name.

        It takes `by`, `weights`, `skipna` and `keep_attrs` as xarray does, `client` or Dask's
        `target` for where it runs, and the other options of `Client.reduce`.
        """
        for name in _RENAMED.keys() & options.keys():
            raise TypeError(f"the accessor does not take {name}; use {_RENAMED[name]}")
        finish = Request(self._obj, op_list(op), dim, options).start(self._submit)
        return self._deliver(lambda: finish()[op] if isinstance(op, str) else finish())

    def quantile(self, q: float | Iterable[float], dim: Any = None, **options: Any) -> Any:
        """The values at `q`, from 0 to 1, by NumPy's `method`."""
        return self.reduce("quantile", dim, q=q, **options)

    def histogram(
        self,
        bins: int | Iterable[float] = 10,
        range: tuple[float, float] | None = None,
        dim: Any = None,
        **options: Any,
    ) -> Any:
        """A Histogram: counts along a new dimension "bin", and edges along "edge"."""
        return self.reduce("histogram", dim, bins=bins, range=range, **options)

    def topk(self, k: int, dim: Any = None, **options: Any) -> Any:
        """A ValueAndIndex of the `k` largest, best first along a new dimension "top"."""
        return self.reduce("topk", dim, k=k, **options)

    def count_runs(self, min_length: int = 1, dim: Any = None, **options: Any) -> Any:
        """The number of runs of `min_length` or more true elements along one dimension."""
        return self.reduce("count_runs", dim, min_length=min_length, **options)

    def _submit(
        self, x: Any, ops: list[str], axes: list[int], options: dict[str, Any]
    ) -> Callable[[], Result]:
        client = options.pop("client", None)
        tensors = [x, *options.values()]
        opener = next(
            (t.transport for t in tensors if isinstance(t, LazyTensor) and t.transport), None
        )
        client = client_on(opener) if opener and client is None else as_client(client)
        if _DASK_OPTIONS.isdisjoint(options) and not any(map(is_chunked, tensors)):
            return self._run(client, x, ops, axes, options)
        from tenfold.dask import reduce

        result: Result = reduce(x, ops, axes, **{"target": client, **options})
        return lambda: result

    @abc.abstractmethod
    def _run(
        self, client: Client, x: Any, ops: list[str], axes: list[int], options: dict[str, Any]
    ) -> Callable[[], Result]: ...

    @abc.abstractmethod
    def _deliver(self, finish: Callable[[], Any]) -> Any: ...

    if TYPE_CHECKING:

        def __getattr__(self, op: str) -> Callable[..., Any]: ...


def _method(op: str) -> Callable[..., Any]:
    def plain(self: _Methods, dim: Any = None, **options: Any) -> Any:
        return self.reduce(op, dim, **options)

    def pair(self: _Methods, other: Labelled, dim: Any = None, **options: Any) -> Any:
        return self.reduce(op, dim, other=other, **options)

    method: Callable[..., Any] = pair if op in PAIRS else plain
    method.__name__, method.__qualname__ = op, f"Accessor.{op}"
    method.__doc__ = getattr(OpMethods, op).__doc__
    return method


for _op in OPS.numbers:
    if not hasattr(_Methods, _op):
        setattr(_Methods, _op, _method(_op))


class Accessor(_Methods):
    """Each method is `reduce` with one op. Results are lazy if Dask is at work."""

    def batch(self) -> Batch:
        """A Batch: it has these methods, whose calls share one read when its block ends."""
        return Batch(self._obj)

    def _run(
        self, client: Client, x: Any, ops: list[str], axes: list[int], options: dict[str, Any]
    ) -> Callable[[], Result]:
        result: Result = client.reduce(x, ops, axes, **options)
        return lambda: result

    def _deliver(self, finish: Callable[[], Any]) -> Any:
        return finish()


class Pending:
    """The outcome of one call in a Batch."""

    def __init__(self, finish: Callable[[], Any]) -> None:
        self._finish = functools.cache(finish)

    def result(self) -> Any:
        """The call's value, or else it raises the call's error. It runs the batch if need be."""
        return self._finish()


class Batch(_Methods):
    """Collects calls, each of which gives a Pending, and runs them together. For one thread."""

    def __init__(self, obj: Labelled) -> None:
        super().__init__(obj)
        self._batches: dict[Transport, _batch.Batch] = {}

    def _run(
        self, client: Client, x: Any, ops: list[str], axes: list[int], options: dict[str, Any]
    ) -> Callable[[], Result]:
        batch = self._batches.setdefault(client._transport, client.batch())
        pending: _batch.Pending = batch.reduce(x, ops, axes, **options)
        return pending.result

    def _deliver(self, finish: Callable[[], Any]) -> Pending:
        return Pending(finish)

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, *raised: object) -> None:
        for batch in self._batches.values():
            batch.__exit__(*raised)


_registrars: list[Any] = [xr.register_dataarray_accessor, xr.register_dataset_accessor]
for _register in _registrars:
    _register("tenfold")(Accessor)
