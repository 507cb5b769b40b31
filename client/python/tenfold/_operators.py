"""Python's operators and NumPy's functions on a LazyTensor, as elementwise steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tenfold._spec import integer

if TYPE_CHECKING:
    from tenfold._tensor import LazyTensor

_NAMED_AS_IN_NUMPY = """
    add subtract multiply divide floor_divide remainder power square negative abs sign copysign sqrt
    floor ceil trunc rint minimum maximum fmin fmax deg2rad rad2deg exp expm1 log log1p log2 log10
    sin cos tan arcsin arccos arctan arctan2 tanh hypot equal not_equal less less_equal greater
    greater_equal left_shift right_shift logical_and logical_or logical_xor logical_not isnan isinf
    isfinite
"""
#: The steps that are NumPy's ufuncs, by name.
UFUNCS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}
STEPS = {ufunc: name for name, ufunc in UFUNCS.items()}
STEPS.update({np.radians: "deg2rad", np.degrees: "rad2deg"})
# Numbers that bound no integer, by the dtype's kind.
_ENDS: dict[str, tuple[float, float]] = dict.fromkeys("iu", (-(2**63), 2**64 - 1))


def _step(function: str, *inputs: Any, dtype: Any = None) -> LazyTensor:
    from tenfold._steps import step  # Steps make tensors, which have these operators.

    return step(function, *inputs, dtype=dtype)


def _refuse_out(out: None) -> None:
    """NumPy's functions pass `out` to the methods of their names."""
    if out is not None:
        raise TypeError("a lazy tensor cannot be written to `out`; call read() on the result")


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
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
    __xor__, __rxor__ = _binary("xor"), _reflected("xor")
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

    def __pow__(self, exponent: Any) -> LazyTensor:
        is_square = type(exponent) is int and exponent == 2  # Of bools, that has another dtype.
        return _step("square", self) if is_square else _step("power", self, exponent)

    __rpow__ = _reflected("power")

    def __divmod__(self, other: Any) -> tuple[LazyTensor, LazyTensor]:
        return self // other, self % other

    def __bool__(self) -> NoReturn:
        raise TypeError("a lazy tensor has no truth value; use & | ~, or reduce it with any or all")

    def astype(self, dtype: Any) -> LazyTensor:
        """The elements in another dtype."""
        return _step("astype", self, dtype=dtype)

    def round(self, decimals: int = 0, out: None = None) -> LazyTensor:
        """The elements rounded as np.round does, with halves to even."""
        _refuse_out(out)
        return _step("round", self, integer("decimals", decimals))

    __round__ = round

    def clip(self: Any, min: Any = None, max: Any = None, out: None = None) -> LazyTensor:
        """The elements, kept between two bounds, of which either may be None. NaN spreads."""
        _refuse_out(out)
        low, high = _ENDS.get(self.dtype.kind, (-math.inf, math.inf))
        if self.dtype.kind == "b":  # Bools have no number that bounds nothing.
            raised = self if min is None else _step("maximum", self, min)
            return raised if max is None else _step("minimum", raised, max)
        return _step("clip", self, low if min is None else min, high if max is None else max)

    def isin(self, values: Any) -> LazyTensor:
        """Whether each element equals one of `values`, which are in memory or stored."""
        return _step("isin", self, values)

    def index_in(self, values: Any) -> LazyTensor:
        """Where in `values` each element first occurs, or -1, as int32."""
        return _step("index_in", self, values)

    def is_missing(self) -> LazyTensor:
        """Whether each element is masked, as a file's fill value is. NaN and NaT are values."""
        return _step("is_missing", self)

    def fill_missing(self: Any, value: Any) -> LazyTensor:
        """The elements, with `value` in place of those that are missing. It promotes as `where`."""
        if self.dtype.kind in "Mm" and not isinstance(value, (Operators, int, float)):
            is_time = isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "dims")
            value = value if is_time else np.asarray(value, f"{self.dtype.kind}8")
            if value.dtype.name in ("datetime64", "timedelta64"):  # NaT may have no unit.
                value = value.astype(self.dtype)
        return _step("fill_missing", self, value)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        from tenfold._numpy.tensors import call_on_tensors  # Its arrays are made of tensors.

        return call_on_tensors(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> LazyTensor:
        if any(type(x).__module__ == "tenfold._numpy.array" for x in inputs):
            return NotImplemented  # type: ignore[no-any-return]  # A LazyArray takes it.
        if method != "__call__" or options or ufunc not in STEPS:
            known = ", ".join(ufunc.__name__ for ufunc in STEPS)
            raise TypeError(
                f"this use of np.{ufunc.__name__} cannot be lazy; these can, called without "
                f"options: {known}"
            )
        return _step(STEPS[ufunc], *inputs)
