"""A method for each op, in NumPy's spelling."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any

from tenfold._results import ValueAndIndex
from tenfold._spec import Ints, Ops, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


class OpMethods(abc.ABC):
    """Each method is `reduce` with one op, but gives a scalar for rank 0, as NumPy does."""

    @abc.abstractmethod
    def reduce(self, x: Any, op: Ops, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """Reduces `x` with one op or several."""

    def _one(self, x: Any, op: str, axis: Ints | None, options: Options) -> Any:
        result = self.reduce(x, op, axis, **options)
        if isinstance(result, ValueAndIndex):
            return ValueAndIndex(*map(_scalar_if_rank_0, result))
        return _scalar_if_rank_0(result)

    def sum(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The true sum, rounded once."""
        return self._one(x, "sum", axis, options)

    def mean(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The true mean, rounded once."""
        return self._one(x, "mean", axis, options)

    def prod(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The product."""
        return self._one(x, "prod", axis, options)

    def min(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The least value; `initial` gives empty groups one."""
        return self._one(x, "min", axis, options)

    def max(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The greatest value; `initial` gives empty groups one."""
        return self._one(x, "max", axis, options)

    def argmin(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The index of the first least value, or with `last` of the last."""
        return self._one(x, "argmin", axis, options)

    def argmax(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The index of the first greatest value, or with `last` of the last."""
        return self._one(x, "argmax", axis, options)

    def min_with_index(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The least value and its index, as a ValueAndIndex."""
        return self._one(x, "min_with_index", axis, options)

    def max_with_index(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The greatest value and its index, as a ValueAndIndex."""
        return self._one(x, "max_with_index", axis, options)

    def var(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The variance, dividing by the count less `ddof`."""
        return self._one(x, "var", axis, options)

    def std(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The standard deviation, dividing by the count less `ddof`."""
        return self._one(x, "std", axis, options)

    def l1(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The sum of magnitudes."""
        return self._one(x, "l1", axis, options)

    def l2(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The square root of the sum of squared magnitudes."""
        return self._one(x, "l2", axis, options)

    def sum_square(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The sum of squared magnitudes."""
        return self._one(x, "sum_square", axis, options)

    def log_sum(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The natural logarithm of the sum."""
        return self._one(x, "log_sum", axis, options)

    def logsumexp(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The natural logarithm of the sum of exponentials."""
        return self._one(x, "logsumexp", axis, options)

    def any(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """Whether any element is nonzero."""
        return self._one(x, "any", axis, options)

    def all(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """Whether every element is nonzero."""
        return self._one(x, "all", axis, options)

    def count(self, x: Any, axis: Ints | None = None, **options: Unpack[Options]) -> Any:
        """The number of elements that are not missing."""
        return self._one(x, "count", axis, options)


def _scalar_if_rank_0(array: Any) -> Any:
    return array if array.ndim else array[()]
