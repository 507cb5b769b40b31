"""Checks that files agree in all but what they are joined along, and names two that do not."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tenfold._errors import Error, make_error
from tenfold._labels import rounding_of
from tenfold.xarray._file import Reader, shown
from tenfold.xarray._file_array import lazy_array_of
from tenfold.xarray._labels import common_labels, positions


class Piece(NamedTuple):
    """A file, or several that are joined already."""

    #: That of the first file.
    path: str
    dataset: xr.Dataset
    reader: Reader
    #: The dimensions along which it is stacked, which its file lacks.
    new_dims: Sequence[Hashable] = ()


def refusal(a: Piece, b: Piece, cause: str) -> Error:
    files = f"{shown(a.path)} and {shown(b.path)}"
    return make_error("INVALID_ARGUMENT", f"{files} cannot be joined: {cause}")


def reconciled(pieces: Sequence[Piece], along: Hashable | None = None) -> list[Piece]:
    """The pieces with their other dimensions in one order, once all else is found to agree."""
    models: dict[Hashable, Piece] = {}
    ordered = []
    for piece in pieces:
        for dim in piece.dataset.dims:
            if dim != along and (model := models.setdefault(dim, piece)) is not piece:
                piece = _in_order_of(model, piece, dim)
                if dim in piece.dataset.xindexes and dim not in model.dataset.xindexes:
                    models[dim] = piece
        ordered.append(piece)
    for name in dict.fromkeys(name for piece in ordered for name in piece.dataset.variables):
        holders = [piece for piece in ordered if name in piece.dataset.variables]
        first = holders[0].dataset.variables[name]
        if first.dims == (name,) and name != along:
            _check_coordinate_units(holders, name)
            continue
        for piece in holders[1:]:
            _check_description(holders[0], piece, name, along)
        if along in first.dims:
            if absent := [piece for piece in ordered if name not in piece.dataset.variables]:
                raise only_in(holders[0], absent[0], name)
        elif holders[1:] and (at := _first_differing(holders, name)) is not None:
            raise refusal(
                holders[0],
                holders[at],
                f"their values of {name!r} differ; leave it out with drop_variables, or name a new "
                "dimension in concat",
            )
    return ordered


def only_in(holder: Piece, other: Piece, name: Hashable) -> Error:
    return refusal(holder, other, f"only the first has {name!r}; leave it out with drop_variables")


def has_same_labels(a: xr.Dataset, b: xr.Dataset, dim: Hashable) -> bool:
    """Whether they have the same points along it, in whatever order."""
    if a.sizes[dim] != b.sizes[dim]:
        return False
    labels = common_labels(a, b, dim)
    places = labels and positions(*labels)
    return places is None or _is_permutation(places)


def _is_permutation(places: Any) -> bool:
    return np.array_equal(np.sort(places), np.arange(len(places)))


def _in_order_of(model: Piece, piece: Piece, dim: Hashable) -> Piece:
    sizes = model.dataset.sizes[dim], piece.dataset.sizes[dim]
    if sizes[0] != sizes[1]:
        cause = f"they differ in shape, with {sizes[0]} and {sizes[1]} points along {dim!r}"
        raise refusal(model, piece, cause)
    labels = common_labels(model.dataset, piece.dataset, dim)
    if labels is None or (places := positions(*labels)) is None:
        return piece
    if not _is_permutation(places):
        lacking = labels[0][np.argmin(places)]
        raise refusal(model, piece, f"their coordinate {dim!r} differs, at {lacking}")
    return piece._replace(dataset=piece.dataset.isel({dim: places}))


def kind_of(variable: xr.Variable) -> str:
    """What its elements are, in words. Only like kinds can be joined."""
    if variable.dtype.kind == "O" and variable.size:
        calendar = getattr(variable[(0,) * variable.ndim].values.item(), "calendar", None)
        return "text" if calendar is None else f"dates in the calendar {calendar!r}"
    kinds = {"M": "dates", "m": "durations", **dict.fromkeys("OSUT", "text")}
    return kinds.get(variable.dtype.kind, "numbers")


def holds_dates(variable: xr.Variable) -> bool:
    """Whether decoded or not."""
    return kind_of(variable).startswith("dates") or " since " in str(variable.attrs.get("units"))


def _check_description(a: Piece, b: Piece, name: Hashable, along: Hashable | None) -> None:
    ours, theirs = a.dataset.variables[name], b.dataset.variables[name]
    if set(ours.dims) != set(theirs.dims):
        raise refusal(a, b, f"{name!r} has the dimensions {ours.dims} and {theirs.dims}")
    if ours.size and theirs.size and kind_of(ours) != kind_of(theirs):
        raise refusal(a, b, f"{name!r} holds {kind_of(ours)} and {kind_of(theirs)}")
    if along not in ours.dims:
        return  # Its values are compared.
    for key in ("scale_factor", "add_offset"):
        if (one := ours.attrs.get(key)) != (other := theirs.attrs.get(key)):
            raise refusal(a, b, f"{name!r} has the {key} {one} and {other}; decode it")
    for key in ("calendar", "units"):
        one, other = (str(x.attrs.get(key, "")) for x in (ours, theirs))
        # Times that can share a scale have been put on one by now.
        may_be_spelling = key == "units" and not holds_dates(ours)
        if one != other and not (
            may_be_spelling and a.reader.has_same_units((one, other), [a.path, b.path], name, along)
        ):
            raise refusal(a, b, f"{name!r} has the {key} {one!r} and {other!r}")


def _check_coordinate_units(holders: Sequence[Piece], dim: Hashable) -> None:
    """Its numbers are known to agree, but 10 hPa is not 10 Pa. One without units says nothing."""
    stated = [(x, str(u)) for x in holders if (u := x.dataset.variables[dim].attrs.get("units"))]
    for (a, one), (b, other) in itertools.pairwise(stated):
        if one != other and not a.reader.has_same_units((one, other), [a.path, b.path], dim, dim):
            raise refusal(a, b, f"{dim!r} has the units {one!r} and {other!r}")


def _first_differing(holders: Sequence[Piece], name: Hashable) -> int | None:
    """The first of them whose variable is not that of the first of all, but for rounding."""
    first = holders[0].dataset.variables[name]
    variables = [piece.dataset.variables[name].transpose(*first.dims) for piece in holders]
    dtypes = {variable.dtype for variable in variables}
    if not all(dtype.kind in "biuf" for dtype in dtypes):
        return next((at for at, one in enumerate(variables) if not one.equals(variables[0])), None)
    # Those that are in files are compared by the engine, so that none travels.
    every = np.stack([x.values if (own := lazy_array_of(x)) is None else own for x in variables])
    model = every[:1]
    agrees = every == model
    if every.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            agrees |= abs(every - model) < np.minimum(abs(every), abs(model)) * rounding_of(*dtypes)
        agrees |= np.isnan(every) & np.isnan(model)
    differing = np.flatnonzero(~np.asarray(agrees.all(axis=tuple(range(1, every.ndim)))))
    return int(differing[0]) if differing.size else None
