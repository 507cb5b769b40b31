"""A lazy tensor's methods that make a new node of it, and the windows that some of them give."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tenfold._proto import BOUNDARIES, OPS, serialize
from tenfold._spec import integer

if TYPE_CHECKING:
    from tenfold._tensor import LazyTensor


def _module(name: str) -> Any:
    """Nodes are made of tensors, which have these methods, so they are imported late."""
    return importlib.import_module(f"tenfold.{name}")


class _Ops:
    """A method for each op, with the arguments that a Client's takes after the tensor."""

    def _reduced(self, op: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        raise NotImplementedError

    if TYPE_CHECKING:

        def __getattr__(self, op: str) -> Callable[..., Any]: ...


def _add_op(op: str) -> None:
    def method(self: _Ops, *arguments: Any, **options: Any) -> Any:
        return self._reduced(op, arguments, options)

    method.__name__, method.__doc__ = op, f"What `tenfold.{op}` would give, as a lazy tensor."
    setattr(_Ops, op, method)


for _op in OPS.numbers:
    _add_op(_op)


class Windows(_Ops):
    """The windows of a tensor, from `rolling` or `coarsen`. Each op is a method, such as `mean`."""

    def __init__(self, tensor: Any, windows: bytes, **options: Any) -> None:
        self._tensor, self._windows, self._options = tensor, windows, options

    def _reduced(self, op: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        builder = _module("_reductions").Reductions(self._windows, self._tensor)
        return getattr(builder, op)(self._tensor, *arguments, **{**self._options, **options})


class LazyMethods(_Ops):
    def _reduced(self, op: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return getattr(_module("_reductions").Reductions(), op)(self, *arguments, **options)

    def _axis(self, axis: int | str) -> int:
        number: int = _module("_nodes").axis_number(self, axis)
        return number

    def sel(
        self,
        labels: Mapping[str, Any] | None = None,
        /,
        method: Literal["nearest"] | None = None,
        timeout: float | None = None,
        **more: Any,
    ) -> LazyTensor:
        """A part, picked by its file's coordinates as in xarray: `t.sel(time="2020-07", lat=45)`.

        Each axis gets a label, a list, or a slice that includes both ends. The engine is asked now.
        """
        select = _module("_coordinates").select
        part: LazyTensor = select(self, {**(labels or {}), **more}, method, timeout)
        return part

    def coordinates(self, *, timeout: float | None = None) -> dict[str | int, Any]:
        """An array of labels for each axis that the engine has them for, by its name."""
        found: dict[str | int, Any] = _module("_coordinates").coordinates(self, timeout)
        return found

    def take(self, indices: Any, axis: int | str) -> LazyTensor:
        """The elements at those indices of one axis. Only the chunks that have them are read."""
        taken: LazyTensor = _module("_rearranging").take(self, [indices], [axis])
        return taken

    def pad(self, widths: Any, mode: str = "constant", value: Any = None) -> LazyTensor:
        """More elements at the ends. `widths` is as in NumPy, or {axis: (before, after)}.

        `mode` is "constant", "edge", "wrap", "reflect" or "symmetric". A constant is `value`, or
        without one is missing.
        """
        padded: LazyTensor = _module("_rearranging").pad(self, widths, mode, value)
        return padded

    def shift(self, by: int, axis: int | str, fill_value: Any = None) -> LazyTensor:
        """The elements `by` places later. Those that come in are `fill_value`, or else missing."""
        shifted: LazyTensor = _module("_rearranging").shift(self, by, axis, fill_value)
        return shifted

    def diff(self, n: int = 1, axis: int | str = -1) -> LazyTensor:
        """Each element less the one before it, `n` times over."""
        differences: LazyTensor = _module("_rearranging").diff(self, n, axis)
        return differences

    def rolling(
        self, window: int, axis: int | str, center: bool = False, min_count: int | None = None
    ) -> Windows:
        """A window that ends at each element, or with `center` is around it.

        One with fewer than `min_count` elements, by default `window`, gives a missing result.
        """
        size = integer("window", window)
        rolling = {"axis": self._axis(axis), "size": size, "center": bool(center)}
        return Windows(self, serialize("Reduction", rolling=rolling), min_count=min_count)

    def coarsen(
        self, windows: Mapping[int | str, int], boundary: Literal["exact", "trim", "pad"] = "exact"
    ) -> Windows:
        """Windows side by side, with a size for each axis that is given."""
        sizes = [
            {"axis": self._axis(axis), "size": integer("windows", size)}
            for axis, size in windows.items()
        ]
        number = 0 if boundary == "exact" else BOUNDARIES.number(boundary)
        coarsening = serialize("Reduction", coarsening={"windows": sizes, "boundary": number})
        return Windows(self, coarsening)

    def _cumulative(self, op: str, axis: int | str, options: dict[str, Any]) -> LazyTensor:
        prefixes = Windows(self, serialize("Reduction", cumulative={"axis": self._axis(axis)}))
        made: LazyTensor = prefixes._reduced(op, (), options)
        return made

    def cumsum(self, axis: int | str, **options: Any) -> LazyTensor:
        """The true sum of each prefix, rounded once."""
        return self._cumulative("sum", axis, options)

    def cummin(self, axis: int | str, **options: Any) -> LazyTensor:
        """The least element of each prefix."""
        return self._cumulative("min", axis, options)

    def cummax(self, axis: int | str, **options: Any) -> LazyTensor:
        """The greatest element of each prefix."""
        return self._cumulative("max", axis, options)
