"""A method for each op. An op of the API that is not spelt out here gets one too."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from tenfold._calls import Call
from tenfold._op_table import PAIRS
from tenfold._proto import OPS
from tenfold._reduce_calls import Reduce
from tenfold._spec import Axes, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Plain(Protocol):
    def __call__(self, x: Any, axis: Axes = None, **options: Unpack[Options]) -> Any: ...


class _Pair(Protocol):
    def __call__(
        self, x: Any, other: Any, axis: Axes = None, **options: Unpack[Options]
    ) -> Any: ...


def _named(method: Any, op: str, doc: str) -> Any:
    method.__name__, method.__qualname__, method.__doc__ = op, f"Client.{op}", doc
    return method


def _plain(op: str, doc: str) -> _Plain:
    def method(self: OpMethods, x: Any, axis: Axes = None, **options: Unpack[Options]) -> Any:
        return self._call(Reduce, x, op, axis, options, True)

    named: _Plain = _named(method, op, doc)
    return named


def _pair(op: str, doc: str) -> _Pair:
    def method(
        self: OpMethods, x: Any, other: Any, axis: Axes = None, **options: Unpack[Options]
    ) -> Any:
        return self._call(Reduce, x, op, axis, {**options, "other": other}, True)

    named: _Pair = _named(method, op, doc)
    return named


class OpMethods(abc.ABC):
    """Each method is `reduce` with one op, but gives a scalar for rank 0, as NumPy does."""

    @abc.abstractmethod
    def _call(self, make: Callable[..., Call], *arguments: Any) -> Any:
        """Runs the call that `make(*arguments)` gives, now or later."""

    sum = _plain("sum", "The true sum, rounded once.")
    mean = _plain("mean", "The true mean, rounded once.")
    prod = _plain("prod", "The product.")
    min = _plain("min", "The least value; `initial` gives empty groups one.")
    max = _plain("max", "The greatest value; `initial` gives empty groups one.")
    argmin = _plain("argmin", "The index of the first least value, or with `last` of the last.")
    argmax = _plain("argmax", "The index of the first greatest value, or with `last` of the last.")
    min_with_index = _plain("min_with_index", "The least value and its index: a ValueAndIndex.")
    max_with_index = _plain("max_with_index", "The greatest value and its index: a ValueAndIndex.")
    var = _plain("var", "The variance, dividing by the count less `ddof`.")
    std = _plain("std", "The standard deviation, dividing by the count less `ddof`.")
    abs_max = _plain("abs_max", "The greatest magnitude.")
    l1 = _plain("l1", "The sum of magnitudes.")
    l2 = _plain("l2", "The square root of the sum of squared magnitudes.")
    sum_square = _plain("sum_square", "The sum of squared magnitudes.")
    rms = _plain("rms", "The square root of the mean squared magnitude.")
    log_sum = _plain("log_sum", "The natural logarithm of the sum.")
    logsumexp = _plain("logsumexp", "The natural logarithm of the sum of exponentials.")
    any = _plain("any", "Whether any element is nonzero.")
    all = _plain("all", "Whether every element is nonzero.")
    count = _plain("count", "The number of elements that are not missing. It is never masked.")
    median = _plain("median", "The middle value, or the mean of the middle two.")
    first = _plain("first", "The first element that is not missing.")
    last = _plain("last", "The last element that is not missing.")
    mode = _plain("mode", "The most common value, or the least of several.")
    skew = _plain("skew", "The skewness, without a correction for bias, as SciPy has it.")
    kurtosis = _plain("kurtosis", "The excess kurtosis, without a correction for bias.")
    mad = _plain("mad", "The median absolute deviation from the median, unscaled.")
    longest_run = _plain("longest_run", "The most true elements in a row along one axis.")

    dot = _pair("dot", "The sum of products of two tensors that broadcast together.")
    cov = _pair("cov", "The covariance of two tensors, dividing by the count less `ddof`.")
    corr = _pair("corr", "Pearson's correlation of two tensors.")
    cosine = _pair("cosine", "The cosine of the angle between two tensors.")
    slope = _pair("slope", "The least-squares slope of `x` against `other`.")

    def quantile(
        self, x: Any, q: float | Iterable[float], axis: Axes = None, **options: Unpack[Options]
    ) -> Any:
        """The values at `q`, from 0 to 1, by NumPy's `method`. A list of q adds a first axis."""
        return self._call(Reduce, x, "quantile", axis, {**options, "q": q}, True)

    def histogram(
        self,
        x: Any,
        bins: int | Iterable[float] = 10,
        range: tuple[float, float] | None = None,
        axis: Axes = None,
        **options: Unpack[Options],
    ) -> Any:
        """The counts, on a last axis, and the edges: a Histogram. `bins` is a number or edges."""
        return self._call(Reduce, x, "histogram", axis, {**options, "bins": bins, "range": range})

    def topk(self, x: Any, k: int, axis: Axes = None, **options: Unpack[Options]) -> Any:
        """The `k` largest values (smallest, with `largest=False`) and their indices, best first."""
        return self._call(Reduce, x, "topk", axis, {**options, "k": k})

    def count_runs(
        self, x: Any, min_length: int = 1, axis: Axes = None, **options: Unpack[Options]
    ) -> Any:
        """The number of runs of `min_length` or more true elements along one axis."""
        return self._call(
            Reduce, x, "count_runs", axis, {**options, "min_length": min_length}, True
        )


for _op in OPS.numbers:
    if not hasattr(OpMethods, _op):
        _make = _pair if _op in PAIRS else _plain
        setattr(OpMethods, _op, _make(_op, f"Reduces with the op {_op}."))
