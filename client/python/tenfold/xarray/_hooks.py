"""Wraps some of xarray's functions while Tenfold is enabled.

NumPy's protocols carry most of xarray. A hook is for what they cannot: a statistic that xarray
takes apart, and so rounds more than once; a loop in Python over groups; or a test for Dask. Each
acts only on Tenfold's arrays. Where xarray lacks a hook's function, its general path is taken.
"""

from __future__ import annotations

import contextlib
import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

#: By the name of what each wraps. A hook is given the original, and then the original's arguments.
HOOKS: dict[str, Callable[..., Any]] = {}


def hook(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        HOOKS.update(dict.fromkeys(names, function))
        return function

    return register


def find(name: str) -> tuple[Any, str] | None:
    """The module or class that has it, and its name there."""
    place, _, attribute = f"xarray.{name}".rpartition(".")
    try:
        owner = pkgutil.resolve_name(place)
    except (ImportError, AttributeError):
        return None
    return (owner, attribute) if attribute in vars(owner) else None


@contextlib.contextmanager
def installed() -> Iterator[None]:
    swaps = []
    for name, function in HOOKS.items():
        if found := find(name):
            original = vars(found[0])[found[1]]
            swaps.append((*found, original, _wrapper(function, original)))
    for owner, attribute, original, wrapper in swaps:
        _replace(owner, attribute, original, wrapper)
    try:
        yield
    finally:
        for owner, attribute, original, wrapper in swaps:
            _replace(owner, attribute, wrapper, original)


def _wrapper(function: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*args: Any, **options: Any) -> Any:
        return function(original, *args, **options)

    return wrapper


def _replace(owner: Any, attribute: str, old: Any, new: Any) -> None:
    """xarray's modules import one another's functions by name."""
    modules = [one for name, one in sys.modules.copy().items() if name.split(".")[0] == "xarray"]
    for holder in [owner] if isinstance(owner, type) else modules:
        if getattr(holder, "__dict__", {}).get(attribute) is old:
            setattr(holder, attribute, new)
