"""Auxiliary coordinates, such as a curvilinear grid's, as they follow a tensor to a save.

A tensor only notes where they are, and what has been selected along each dimension since. Nothing
is opened until a save asks for them.
"""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold._errors import InvalidArgumentError, NotFoundError
from tenfold._proto import pb

if TYPE_CHECKING:
    from tenfold._tensor import LazyTensor
    from tenfold._transport import Transport

# A step keeps the coordinates of only so many inputs, which bounds what a long chain carries.
_MOST_ORIGINS = 8
# The attributes that a saved coordinate keeps, whatever was selected from it.
_MEANING = ("standard_name", "long_name", "units", "calendar")


class Listed(NamedTuple):
    """The variables in the `coordinates` attribute of a file's."""

    #: The serialized Operand of that variable.
    owner: bytes
    names: list[str]

    def opened(self, transport: Transport) -> Iterator[tuple[str, LazyTensor]]:
        """Files often list variables that they no longer have, and those are passed over."""
        from tenfold._stat_calls import Stat

        owner = pb.Operand.FromString(self.owner).file
        for name in self.names:
            file = pb.FileTensor()
            file.CopyFrom(owner)
            file.version = ""
            if owner.name:
                file.name = _beside(owner.name, name).lstrip("/")
            else:  # A Zarr array, opened by its own path.
                file.path = _beside(owner.path, name)
                file.more_paths[:] = [_beside(path, name) for path in owner.more_paths]
            with contextlib.suppress(NotFoundError, InvalidArgumentError):
                yield posixpath.basename(name), transport.run(Stat(transport, None, file=file))


def _beside(path: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(path.rstrip("/")), name)


class Carried(NamedTuple):
    #: A file's, or xarray's Variables by name.
    origin: Listed | Mapping[Hashable, Any]
    #: In order, each a dimension with an integer, a slice or indices. None loses its coordinates.
    selections: tuple[tuple[str | None, Any], ...] = ()

    def coordinates(self, tensor: LazyTensor) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """Those that still describe the tensor's points: a name, the data and what it measures."""
        if not isinstance(self.origin, Listed):
            whole: Iterable[tuple[Hashable, Any]] = self.origin.items()
        else:
            whole = self.origin.opened(tensor.transport) if tensor.transport else ()
        sizes = dict(zip(tensor.dims or (), tensor.shape, strict=False))
        for name, x in whole:
            if name in sizes or (x.ndim and not all(x.dims or [None])):
                continue
            meaning = {key: x.attrs[key] for key in _MEANING if key in x.attrs}
            for dim, key in self.selections:
                if dim in (x.dims or ()):
                    if key is None:
                        break
                    x = x[(*[slice(None)] * x.dims.index(dim), key)]
            else:
                if all(sizes.get(dim) == n for dim, n in zip(x.dims or (), x.shape, strict=True)):
                    yield str(name), x, meaning


def carried_by(obj: Any) -> tuple[Carried, ...]:
    """Of an xarray object."""
    coords = obj.coords.variables if hasattr(obj, "xindexes") else {}
    own = {name: x for name, x in coords.items() if name not in obj.xindexes}
    return (Carried(own),) if own else ()


def carried_by_all(tensors: Iterable[LazyTensor]) -> tuple[Carried, ...]:
    return tuple({id(one): one for x in tensors for one in x.carried}.values())[:_MOST_ORIGINS]


def selected(tensor: LazyTensor, keys: Mapping[int, Any]) -> tuple[Carried, ...]:
    """What a tensor carries after these keys are applied to its axes."""
    if not tensor.carried or not tensor.dims:
        return tensor.carried
    more = tuple(
        (tensor.dims[axis], key.copy() if isinstance(key, np.ndarray) else key)
        for axis, key in keys.items()
        if not (isinstance(key, slice) and key == slice(None))
    )
    if not more:
        return tensor.carried
    return tuple(Carried(origin, done + more) for origin, done in tensor.carried)
