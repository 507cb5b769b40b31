"""`enable` and its undoing."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import threading
from collections.abc import Callable, Iterator

import xarray as xr

from tenfold._client import Client, as_client
from tenfold._numpy.computing import DEFAULTS
from tenfold._numpy.dispatch import WARNED
from tenfold.xarray import _hooks
from tenfold_xarray_backend import TenfoldBackend


@dataclasses.dataclass(frozen=True, eq=False)
class Enabled:
    """One call of `enable`. Leaving its `with` block undoes that call."""

    client: Client | None
    progress: bool | Callable[[int, int], object]

    def __enter__(self) -> Enabled:
        return self

    def __exit__(self, *_: object) -> None:
        with _changing() as in_force:
            if self in in_force:
                in_force.remove(self)


# The last one counts.
_in_force: list[Enabled] = []
_changes = contextlib.ExitStack()
_lock = threading.Lock()


def enable(
    client: Client | None = None, *, progress: bool | Callable[[int, int], object] = True
) -> Enabled:
    """Makes xarray's own operations lazy and exact on what `engine="tenfold"` opens from now on.

    It holds for the whole process, until `disable()` or the end of its `with` block.

    Args:
        client: The engine that opens the files and computes: by default, the one in this process.
        progress: Whether long work shows a bar in a notebook, or else a function to be told the
            work done and the total.
    """
    as_client(client)
    if not isinstance(progress, bool) and not callable(progress):
        raise TypeError(f"progress must be True, False or a function, not {progress!r}")
    enabled = Enabled(client, progress)
    with _changing() as in_force:
        in_force.append(enabled)
    WARNED.clear()
    return enabled


def disable() -> None:
    """Undoes every `enable`. Arrays that are lazy already still compute."""
    with _changing() as in_force:
        in_force.clear()


def is_enabled() -> bool:
    return bool(_in_force)


def client() -> Client | None:
    with _lock:
        return _in_force[-1].client if _in_force else None


@contextlib.contextmanager
def _changing() -> Iterator[list[Enabled]]:
    """Gives the calls in force, and then puts them into effect. The hooks stay while any is."""
    with _lock:
        was_enabled = is_enabled()
        yield _in_force
        DEFAULTS.progress, DEFAULTS.transport = True, None
        if not _in_force:
            _changes.close()
            return
        latest = _in_force[-1]
        DEFAULTS.progress = latest.progress
        if latest.client is not None and importlib.util.find_spec("tenfold_engine") is None:
            DEFAULTS.transport = latest.client._transport
        if not was_enabled:
            _install()


def _install() -> None:
    # These add the hooks, and some of them ask this module for the client.
    from tenfold.xarray import (  # noqa: F401
        _adapting,
        _functions,
        _grouping,
        _manager,
        _overwriting,
        _statistics,
    )

    _manager.register()
    # A checkout has no entry points.
    xr.backends.list_engines().setdefault(_manager.NAME, TenfoldBackend())
    _changes.enter_context(xr.set_options(chunk_manager=_manager.NAME))
    _changes.enter_context(_hooks.installed())
