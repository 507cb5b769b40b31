"""Saves lazy tensors as a Zarr store, a NetCDF-4 file or a .npy file."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np

from tenfold._calls import Call
from tenfold._errors import Error, ended_early
from tenfold._labels import Label, Ticks, by_axis
from tenfold._proto import Enum, Message, field, pb
from tenfold._results import Fetch
from tenfold._sources import Graph, Pack
from tenfold._spec import encode_scalar, int_list, integer
from tenfold._storable import from_objects, from_ticks, holds_objects, in_cf_unit, in_whole_seconds
from tenfold._tensor import LazyTensor, RemoteTensor

if TYPE_CHECKING:
    from tenfold._client import Client

_FORMATS = Enum("SaveRequest.Format")
_COMPRESSIONS = Enum("SaveRequest.Compression")

#: An extent for each axis, or for dimensions by name. -1, and a name left out, is a whole axis.
Chunks: TypeAlias = Sequence[int] | Mapping[str, int]


class Variable(NamedTuple):
    """A tensor to save, with settings of its own."""

    data: Any
    #: A name for each axis, in place of its own.
    dims: str | Sequence[str] | None = None
    #: They add to those that it has, and None removes one.
    attrs: Mapping[str, Any] | None = None
    chunks: Chunks | None = None
    #: What is stored for a missing element.
    fill_value: float | None = None


class Saved(NamedTuple):
    """What a save wrote."""

    #: The shape of the chunks of each variable and coordinate; () if it has none.
    chunks: dict[str, tuple[int, ...]]
    #: The size of the elements, after compression.
    stored_bytes: int


class SaveOptions(TypedDict, total=False):
    coords: Mapping[str, Any] | None
    attrs: Mapping[str, Any] | None
    chunks: Chunks | None
    format: Literal["zarr", "netcdf", "npy"] | None
    compression: Literal["blosc", "zstd", "deflate", "none"] | None
    level: int | None
    overwrite: bool
    wrap: bool
    timeout: float | None
    progress: Callable[[int, int], object] | None


class _Entry(NamedTuple):
    """A variable of the request: its settings, and its tensor unless it is text."""

    settings: dict[str, Any]
    tensor: LazyTensor | None


class Save(Call):
    """A whole save, or one stage of it. Its value is the last reply."""

    method = "Save"

    def __init__(
        self,
        entries: Sequence[_Entry],
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
        **header: Any,
    ) -> None:
        self._entries, self.timeout, self.progress = entries, timeout, progress
        self._header = pb.SaveRequest(header={**header, "report_progress": bool(progress)}).header

    def encode(self, pack: Pack) -> bytes:
        graph, variables = Graph(pack), []
        for settings, tensor in self._entries:
            operand = b""
            if tensor is not None and settings.get("is_coordinate"):
                operand = field("SaveRequest.Variable", "operand", tensor.encode(pack))
            elif tensor is not None:
                settings = {**settings, "node": graph.add(tensor)}
            (variable,) = pb.SaveRequest(header={"variables": [settings]}).header.variables
            content = variable.SerializeToString() + operand
            variables.append(field("SaveRequest.Header", "variables", content))
        nodes = field("SaveRequest.Header", "graph", graph.encode())
        header = b"".join([nodes, *variables, self._header.SerializeToString()])
        return field("SaveRequest", "header", header)

    def decode(self, reply: Message, fetch: Fetch) -> Message:
        return reply

    def receive(self, replies: Iterator[tuple[Message, Fetch]]) -> Message:
        if not (received := list(replies)):
            raise ended_early()
        return self.decode(*received[0])


def saving(
    path: str,
    tensors: Any,
    stage: str = "STAGE_UNSPECIFIED",
    /,
    *,
    coords: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    chunks: Chunks | None = None,
    format: str | None = None,
    compression: str | None = None,
    level: int | None = None,
    overwrite: bool = False,
    wrap: bool = False,
    timeout: float | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Save:
    """The call that starts a save."""
    if hasattr(tensors, "data_vars"):
        coords, attrs = {**tensors.coords, **(coords or {})}, {**tensors.attrs, **(attrs or {})}
    elif not isinstance(tensors, Mapping):
        tensors = {getattr(tensors, "name", None) or "data": tensors}
    variables = {name: _as_variable(given) for name, given in tensors.items()}
    entries = [_entry(name, variable, chunks) for name, variable in variables.items()]
    if isinstance(chunks, Mapping):
        known = {dim for entry in entries for dim in entry.settings["dims"]}
        if unknown := [dim for dim in chunks if dim not in known]:
            raise ValueError(f"chunks names {unknown[0]!r}, which is no dimension of any variable")
    is_npy = format == "npy" if format else path.lower().endswith(".npy")
    if is_npy:  # It has no room for what a labelled array brings along.
        for entry, variable in zip(entries, variables.values(), strict=True):
            entry.settings["attrs_json"] = _as_json(variable.attrs or {})
    else:
        coords = {**_own_coordinates(variables, entries, coords or {}), **(coords or {})}
    for name, given in (coords or {}).items():
        entries.append(_entry(name, _as_variable(given), None))
        entries[-1].settings["is_coordinate"] = True
    for at, (settings, tensor) in enumerate(entries):
        # A draft's boxes come later, in the unit that their variable has now.
        is_deferred = stage == "STAGE_BEGIN" and not settings.get("is_coordinate")
        if tensor is not None and not is_npy and not is_deferred:
            entries[at] = _Entry(settings, in_whole_seconds(tensor))
    return Save(
        entries,
        timeout,
        progress,
        path=path,
        stage=stage,
        attrs_json=_as_json(attrs or {}),
        format=None if format is None else _FORMATS.number(format),
        compression=None if compression is None else _COMPRESSIONS.number(compression),
        level=None if level is None else integer("level", level),
        overwrite=bool(overwrite),
        wrap=bool(wrap),
    )


def saved(reply: Message) -> Saved:
    return Saved({one.name: tuple(one.chunks) for one in reply.variables}, reply.stored_bytes)


class Draft(NamedTuple):
    """A Zarr store that is saved in boxes, from `begin_save`. It can be pickled.

    As a context manager it commits when its block ends, and abandons if that raises.
    """

    #: Any client whose engine sees the same directory can take its place, by `_replace`.
    client: Client
    path: str
    name: str
    #: The shape of each variable's chunks.
    chunks: dict[str, tuple[int, ...]]

    def write(
        self,
        tensors: Mapping[str, Any],
        origin: Sequence[int],
        *,
        wrap: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Writes each tensor as the box at `origin` of the variable of its name.

        A box is whole chunks, but for the variable's ends. Writing one again is harmless.
        """
        at = int_list("origin", origin)
        boxes = [_Entry({"name": name, "origin": at}, in_cf_unit(x)) for name, x in tensors.items()]
        self._run("STAGE_WRITE", boxes, timeout, wrap=bool(wrap))

    def commit(self, *, timeout: float | None = None) -> None:
        """Gives the store its name. It fails while a chunk is unwritten."""
        self._run("STAGE_COMMIT", [], timeout)

    def abandon(self, *, timeout: float | None = None) -> None:
        """Removes all that was written, unless it was committed."""
        self._run("STAGE_ABANDON", [], timeout)

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        try:
            if raised is None:
                self.commit()
        finally:
            # What cannot be removed is swept later, which is no reason to hide another error.
            with contextlib.suppress(Error):
                self.abandon()

    def _run(self, stage: str, boxes: list[_Entry], timeout: float | None, **more: Any) -> None:
        header = {"path": self.path, "draft": self.name, "stage": stage, **more}
        self.client._call(lambda: Save(boxes, timeout, **header))


def _as_variable(given: Any) -> Variable:
    if isinstance(given, Variable):
        return given
    if hasattr(given, "_fields"):
        raise TypeError(f"a {type(given).__name__} is no one tensor; give each of its parts a name")
    # xarray's (dims, data) and (dims, data, attrs).
    if isinstance(given, tuple) and len(given) in (2, 3) and not np.isscalar(given[1]):
        return Variable(given[1], given[0], *given[2:])
    return Variable(given)


def _entry(name: str, variable: Variable, chunks: Chunks | None) -> _Entry:
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {name!r}")
    data = variable.data
    # The engine knows a file's attributes, and which of them still hold.
    attrs = {} if isinstance(data, LazyTensor) else dict(getattr(data, "attrs", {}))
    dims = getattr(data, "dims", None) if variable.dims is None else variable.dims
    names = [dims] if isinstance(dims, str) else [dim or "" for dim in dims or ()]
    settings: dict[str, Any] = {"name": name, "dims": names}
    attrs.update(variable.attrs or {})
    if holds_objects(data):
        data, own = from_objects(data)
        if clashing := [key for key in own if attrs.get(key, own[key]) != own[key]]:
            raise ValueError(
                f"{name!r}: times are saved with their own {clashing[0]}; leave that attribute out"
            )
        attrs.update(own)
        if data.dtype == object:
            settings["texts"] = {"values": data.ravel().tolist(), "shape": data.shape}
    tensor = None if "texts" in settings else in_cf_unit(data)
    chunks = variable.chunks or (chunks if tensor is not None and tensor.ndim else None)
    if isinstance(chunks, Mapping):
        if variable.chunks and (unknown := set(chunks) - set(names)):
            raise ValueError(f"chunks names {unknown.pop()!r}, which is no dimension of {name!r}")
        chunks = [chunks.get(dim, -1) for dim in names] if set(chunks) & set(names) else None
    settings["chunks"] = None if chunks is None else int_list("chunks", chunks)
    settings["attrs_json"] = _as_json(attrs)
    settings["fill_value"] = encode_scalar("fill_value", variable.fill_value)
    return _Entry(settings, tensor)


def _own_coordinates(
    variables: Mapping[str, Variable], entries: list[_Entry], given: Mapping[str, Any]
) -> dict[str, Variable]:
    """The auxiliary ones, and the labels of the caller's arrays. The engine has a file's own.

    Those labels then stand for a file's too, so its entry is made to expect them.
    """
    found: dict[str, Variable] = {}
    labels: dict[str, Label] = {}
    taken = {*variables, *given}
    named = {
        at: (tensor, settings["dims"])
        for at, (settings, tensor) in enumerate(entries)
        if tensor is not None and len(settings["dims"]) == tensor.ndim
    }
    for at, (tensor, dims) in named.items():
        owner = entries[at].settings["name"]
        for name, x in _auxiliaries(tensor, dims).items():
            # A scalar is sure to hold only for its own variable.
            is_wanted = name not in taken and (x.dims or len(variables) == 1)
            if is_wanted and not _is_same(found.setdefault(name, x), x):
                raise _disagreement(name, owner)
        for axis, label in by_axis(tensor.labels, tensor.dims).items():
            name = label.stand_in or dims[axis]
            if not dims[axis] or label.is_row_numbers or name in taken:
                continue
            if not labels.setdefault(name, label).ticks.matches(label.ticks):
                raise _disagreement(name, owner)
            found.setdefault(name, _coordinate(label, dims[axis]))
    for at, (tensor, dims) in named.items():
        own = by_axis(tensor.labels, tensor.dims)
        axes = [axis for axis in range(-tensor.ndim, 0) if dims[axis] in labels and axis not in own]
        if tensor.transport is not None:
            checked = tensor.expecting({axis: labels[dims[axis]] for axis in axes})
            entries[at] = entries[at]._replace(tensor=checked)
    # A DataArray also has the labels' attributes.
    for variable in variables.values():
        for name, x in getattr(variable.data, "coords", {}).items():
            if variable.dims is None and ((x.ndim and name in found) or len(variables) == 1):
                found[name] = Variable(x)
    return {name: variable for name, variable in found.items() if name not in taken}


def _disagreement(name: str, owner: str) -> ValueError:
    return ValueError(
        f"the coordinate {name!r} of {owner!r} differs from another variable's; name one of the "
        "dimensions otherwise"
    )


def _auxiliaries(tensor: LazyTensor, dims: Sequence[str]) -> dict[str, Variable]:
    """Along `dims`, which rename its axes. As in xarray, it has none on which its inputs differ."""
    renamed = dict(zip(tensor.dims or (), dims, strict=False))
    found: dict[str, Variable] = {}
    disputed = set()
    for carried in tensor.carried:
        for name, x, attrs in carried.coordinates(tensor):
            is_text = isinstance(x, LazyTensor) and x.dtype.kind in "OSTU"
            along = [renamed[dim] for dim in x.dims or ()]
            one = Variable(x.read() if is_text else x, along, attrs)
            if not _is_same(found.setdefault(name, one), one):
                disputed.add(name)
    return {name: x for name, x in found.items() if name not in disputed}


def _is_same(a: Variable, b: Variable) -> bool:
    """Of two auxiliary coordinates. One selection from one file is not read to tell."""
    from tenfold._numpy.array import with_nan

    def origin(x: Any) -> object:
        is_in_file = isinstance(x, RemoteTensor)
        return (x.source.name, x.views) if is_in_file else id(getattr(x, "_data", x))

    def ticks(one: Variable) -> Ticks:
        values = one.data.read() if isinstance(one.data, LazyTensor) else np.asarray(one.data)
        order = np.argsort(list(one.dims or ()))
        return Label(Ticks(with_nan(values).transpose(order.astype(int)).ravel())).ticks

    if sorted(a.dims or ()) != sorted(b.dims or ()):
        return False
    return (a.dims == b.dims and origin(a.data) == origin(b.data)) or ticks(a).matches(ticks(b))


def _coordinate(label: Label, dim: str) -> Variable:
    values = np.asarray(label.whole.values)[np.asarray(label.shown, np.intp)]
    if not isinstance(label.whole, Ticks):
        return Variable(values, dim)
    values, attrs = from_ticks(label.whole._replace(values=values))
    return Variable(values, dim, attrs)


def _as_json(attrs: Mapping[str, Any]) -> str:
    """The inverse of how `attrs_json` is read."""

    def plain(value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)):
            value = (value.astype(str) if value.dtype.kind in "Mm" else value).tolist()
        if isinstance(value, Mapping):
            return {name: plain(one) for name, one in value.items()}
        if isinstance(value, (list, tuple)):
            return [plain(one) for one in value]
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, float) and not math.isfinite(value):
            return {"$numberDouble": json.dumps(value)}
        if value is None or isinstance(value, (str, int, float)):
            return value
        raise TypeError(f"an attribute holds numbers or text, not {value!r}")

    return json.dumps(plain(attrs)) if attrs else ""
