"""The module's elementwise functions. Each takes any arrays, and gives a LazyTensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenfold._steps import step
from tenfold._tensor import LazyTensor, lazy


def _of_one(name: str) -> Callable[[Any], LazyTensor]:
    def function(x: Any) -> LazyTensor:
        return step(name, x)

    _name_after_numpy(function, name)
    return function


def _of_two(name: str) -> Callable[[Any, Any], LazyTensor]:
    def function(x: Any, y: Any) -> LazyTensor:
        return step(name, x, y)

    _name_after_numpy(function, name)
    return function


def _name_after_numpy(function: Callable[..., LazyTensor], name: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"np.{name}, as a step that runs inside the call that uses it."


sqrt = _of_one("sqrt")
isnan = _of_one("isnan")
isinf = _of_one("isinf")
isfinite = _of_one("isfinite")
sign = _of_one("sign")
floor = _of_one("floor")
ceil = _of_one("ceil")
trunc = _of_one("trunc")
rint = _of_one("rint")
deg2rad = _of_one("deg2rad")
rad2deg = _of_one("rad2deg")
exp = _of_one("exp")
expm1 = _of_one("expm1")
log = _of_one("log")
log1p = _of_one("log1p")
log2 = _of_one("log2")
log10 = _of_one("log10")
sin = _of_one("sin")
cos = _of_one("cos")
tan = _of_one("tan")
arcsin = _of_one("arcsin")
arccos = _of_one("arccos")
arctan = _of_one("arctan")
tanh = _of_one("tanh")
logical_not = _of_one("logical_not")
minimum = _of_two("minimum")
maximum = _of_two("maximum")
fmin = _of_two("fmin")
fmax = _of_two("fmax")
copysign = _of_two("copysign")
power = _of_two("power")
hypot = _of_two("hypot")
arctan2 = _of_two("arctan2")
logical_and = _of_two("logical_and")
logical_or = _of_two("logical_or")
logical_xor = _of_two("logical_xor")


def where(condition: Any, x: Any, y: Any) -> LazyTensor:
    """`x` where `condition` is true, and `y` elsewhere."""
    return step("where", condition, x, y)


def round(x: Any, decimals: int = 0) -> LazyTensor:
    """Each element rounded as np.round does, with halves to even."""
    return lazy(x).round(decimals)


def clip(x: Any, min: Any = None, max: Any = None) -> LazyTensor:
    """Each element, kept between two bounds, of which either may be None. NaN spreads."""
    return lazy(x).clip(min, max)


def isin(x: Any, values: Any) -> LazyTensor:
    """Whether each element equals one of `values`, which are in memory or stored."""
    return lazy(x).isin(values)


def is_missing(x: Any) -> LazyTensor:
    """Whether each element is masked, as a file's fill value is. NaN and NaT are values."""
    return lazy(x).is_missing()


def fill_missing(x: Any, value: Any) -> LazyTensor:
    """The elements, with `value` in place of those that are missing."""
    return lazy(x).fill_missing(value)
