"""`enable` and its undoing."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
from collections.abc import Callable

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
        if self in _in_force:
            _in_force.remove(self)
            _apply()


# The last one counts.
_in_force: list[Enabled] = []
_changes = contextlib.ExitStack()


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
    _in_force.append(Enabled(client, progress))
    WARNED.clear()
    _apply()
    return _in_force[-1]


def disable() -> None:
    """Undoes every `enable`. Arrays that are lazy already still compute."""
    _in_force.clear()
    _apply()


def is_enabled() -> bool:
    return bool(_in_force)


def client() -> Client | None:
    return _in_force[-1].client if _in_force else None


def _apply() -> None:
    # These add the hooks, and some of them ask this module for the client.
    from tenfold.xarray import _adapting, _functions, _grouping, _manager, _statistics  # noqa: F401

    _changes.close()
    DEFAULTS.progress, DEFAULTS.transport = True, None
    if not _in_force:
        return
    latest = _in_force[-1]
    DEFAULTS.progress = latest.progress
    if latest.client is not None and importlib.util.find_spec("tenfold_engine") is None:
        DEFAULTS.transport = latest.client._transport
    _manager.register()
    # A checkout has no entry points.
    xr.backends.list_engines().setdefault(_manager.NAME, TenfoldBackend())
    _changes.enter_context(xr.set_options(chunk_manager=_manager.NAME))
    _changes.enter_context(_hooks.installed())
