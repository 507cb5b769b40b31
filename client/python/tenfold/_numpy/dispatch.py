"""Finds a NumPy function's lazy form, or else calls NumPy's own on the values."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tenfold._errors import InvalidArgumentError
from tenfold._nodes import GraphTooLargeError
from tenfold._numpy.computing import Lazy, compute, engine_of

F = TypeVar("F", bound=Callable[..., Any])

#: The lazy form of each of NumPy's functions, and of each `(ufunc, method)`, that has one.
LAZY_FORMS: dict[Any, Callable[..., Any]] = {}
#: A fallback that reads this much says so.
LARGE_BYTES = 8 << 20
#: The functions that have said so.
WARNED: set[str] = set()


class FallbackWarning(UserWarning):
    """A function that Tenfold cannot do has read a large array into memory, for NumPy to do it."""


class UnsupportedError(Exception):
    """The engine cannot give NumPy's result for these arguments."""


#: How a lazy form declines: by itself, for lack of a parameter, or because the engine refuses.
DECLINED = (UnsupportedError, TypeError, InvalidArgumentError, GraphTooLargeError)


def implements(*functions: Any) -> Callable[[F], F]:
    def register(form: F) -> F:
        LAZY_FORMS.update(dict.fromkeys(functions, form))
        return form

    return register


def dispatch(
    name: str,
    form: Callable[..., Any] | None,
    function: Callable[..., Any],
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    if form is not None and share_an_engine(*args, *options.values()):
        try:
            return form(*args, **options)
        except DECLINED:
            pass
    return fallback(name, function, *args, **options)


def share_an_engine(*args: Any) -> bool:
    return len({engine_of(x) for x in lazy_among(args) if x.transport}) <= 1


def fallback(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Calls it with values in place of lazy arrays, which are computed together."""
    arrays = {id(x): x for x in lazy_among([args, list(options.values())])}
    warn_of_reading(name, sum(x.nbytes for x in arrays.values() if not x.is_in_memory))
    values = dict(zip(arrays, compute(*arrays.values()), strict=True))

    def replaced(x: Any) -> Any:
        return type(x)(map(replaced, x)) if type(x) in (list, tuple) else values.get(id(x), x)

    return function(*replaced(args), **{key: replaced(x) for key, x in options.items()})


def warn_of_reading(name: str, size: int) -> None:
    if size >= LARGE_BYTES and name not in WARNED:
        WARNED.add(name)
        warnings.warn(
            f"Tenfold cannot do this use of {name}, so it reads {size >> 20:,} MiB into memory",
            FallbackWarning,
            stacklevel=_callers_level(),
        )


def lazy_among(items: Sequence[Any]) -> Iterator[Lazy]:
    for item in items:
        if isinstance(item, Lazy):
            yield item
        elif type(item) in (list, tuple):
            yield from lazy_among(item)


def _callers_level() -> int:
    """That of the first frame outside the libraries through which a call comes."""
    level, frame = 1, sys._getframe(1)
    libraries = ("numpy", "tenfold", "xarray")
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in libraries:
        level, frame = level + 1, frame.f_back
    return level
