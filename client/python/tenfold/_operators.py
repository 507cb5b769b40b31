"""Python's operators and NumPy's functions on a LazyTensor, as elementwise steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

if TYPE_CHECKING:
    from tenfold._tensor import LazyTensor

#: Each step's name, and the NumPy function whose bits it has.
UFUNCS: dict[str, Any] = {
    **{
        name: getattr(np, name)
        for name in [
            "add",
            "subtract",
            "multiply",
            "divide",
            "square",
            "negative",
            "abs",
            "sqrt",
            "minimum",
            "maximum",
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "isnan",
            "isinf",
            "isfinite",
        ]
    },
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
}
_STEPS = {ufunc: name for name, ufunc in UFUNCS.items()}


def _step(function: str, *inputs: Any, dtype: Any = None) -> LazyTensor:
    from tenfold._steps import step  # Steps make tensors, which have these operators.

    return step(function, *inputs, dtype=dtype)


def _unary(function: str) -> Callable[[Any], LazyTensor]:
    return lambda self: _step(function, self)


def _binary(function: str) -> Callable[[Any, Any], LazyTensor]:
    return lambda self, other: _step(function, self, other)


def _reflected(function: str) -> Callable[[Any, Any], LazyTensor]:
    return lambda self, other: _step(function, other, self)


class Operators:
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("not")

    def __eq__(self, other: object) -> Any:
        return _step("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return _step("not_equal", self, other)

    __hash__ = object.__hash__

    def __pow__(self, exponent: int) -> LazyTensor:
        if type(exponent) not in (int, float) or exponent != 2:
            raise ValueError(f"the only power is ** 2, not ** {exponent!r}; see also tenfold.sqrt")
        # As in NumPy, a float exponent makes floats of integers.
        return _step("square", self if type(exponent) is int else self * 1.0)

    def __bool__(self) -> NoReturn:
        raise TypeError("a lazy tensor has no truth value; use & | ~, or reduce it with any or all")

    def astype(self, dtype: Any) -> LazyTensor:
        """The elements in another dtype."""
        return _step("astype", self, dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> LazyTensor:
        if method != "__call__" or options or ufunc not in _STEPS:
            known = ", ".join(ufunc.__name__ for ufunc in _STEPS)
            raise TypeError(
                f"this use of np.{ufunc.__name__} cannot be lazy; these can, called without "
                f"options: {known}"
            )
        return _step(_STEPS[ufunc], *inputs)
