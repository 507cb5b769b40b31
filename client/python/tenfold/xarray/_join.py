"""Joins files into one consistent Dataset, or refuses them.

Files with the same variables are concatenated, one dimension at a time, and those groups are then
merged. xarray's `concat` and `merge` do both. They are told to check nothing, since they would read
the data to do so and could not name a file, so every check is made here first.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from tenfold.xarray._agreement import (
    Piece,
    has_same_labels,
    holds_dates,
    only_in,
    reconciled,
    refusal,
)
from tenfold.xarray._attributes import OF_STORED_NUMBERS
from tenfold.xarray._file_array import FileArray, lazy_array_of
from tenfold.xarray._labels import comparable
from tenfold.xarray._order import in_order, key_of_rows, without_overlap

_UNCHECKED: dict[str, Any] = {"compat": "override", "join": "override", "combine_attrs": "override"}


def join(pieces: list[Piece], concat: Sequence[Hashable], overlap: str | None) -> xr.Dataset:
    """`concat` and `overlap` are as for `open_dataset`."""
    dims = list(concat) or _differing_dims(pieces)
    pieces = _with_new_dims(pieces, dims)
    if len(pieces) == 1:
        return pieces[0].dataset
    coords = {name for piece in pieces for name in piece.dataset.coords}
    groups: dict[Hashable, list[Piece]] = {}
    for piece in pieces:
        dataset = piece.dataset
        if plain := coords & dataset.data_vars.keys():
            dataset = dataset.set_coords(plain)
        is_static = dims and not dataset.sizes.keys() & dims
        key = piece.path if is_static else _joined_variables(dataset, dims)
        groups.setdefault(key, []).append(piece._replace(dataset=dataset))
    joined = [
        _tiled(group, _dims_of(group, dims), overlap, len(dims) > 1) for group in groups.values()
    ]
    if len(joined) == 1:
        return joined[0].dataset
    for a, b in itertools.combinations(joined, 2):
        _check_shared_variables(a, b, dims)
    return xr.merge([piece.dataset for piece in reconciled(joined)], **_UNCHECKED)


def _differs_along(pieces: Sequence[Piece], dim: Hashable) -> bool:
    first, *rest = (piece.dataset for piece in pieces if dim in piece.dataset.dims)
    return not all(
        (dim in first.xindexes) == (dim in other.xindexes) and has_same_labels(first, other, dim)
        for other in rest
    )


def _differing_scalars(pieces: Sequence[Piece]) -> list[Hashable]:
    """The scalar coordinates whose values differ. It loads them."""
    seen: dict[Hashable, xr.Variable] = {}
    differing = {}
    for dataset in (piece.dataset for piece in pieces):
        for name in dict.fromkeys([*dataset.coords, "time"]):
            variable = dataset.variables.get(name)
            if variable is None or variable.ndim or name in differing:
                continue
            if not seen.setdefault(name, variable.load()).equals(variable):
                differing[name] = True
    return list(differing)


def _differing_dims(pieces: Sequence[Piece]) -> list[Hashable]:
    """Those whose coordinates differ, or else a scalar coordinate that does, or else a bare one."""
    if len(pieces) == 1:
        return []
    every = dict.fromkeys(dim for piece in pieces for dim in piece.dataset.dims)
    indexed = {dim for piece in pieces for dim in piece.dataset.xindexes}
    differing = [dim for dim in every if _differs_along(pieces, dim)]
    if by_coordinate := [dim for dim in differing if dim in indexed]:
        return sorted(by_coordinate, key=lambda dim: dim != "time")
    candidates = _differing_scalars(pieces) or differing
    if "time" in candidates or (not candidates and "time" in every.keys() - indexed):
        return ["time"]
    if candidates[1:]:
        raise refusal(
            pieces[0], pieces[1], f"the files differ in {candidates}; name one of those in concat"
        )
    return candidates


def _companions(dataset: xr.Dataset) -> dict[Hashable, Hashable]:
    """The variables that only describe another, such as bounds, each with that other."""
    return {
        word.rstrip(":"): name
        for name, variable in dataset.variables.items()
        for role in ("bounds", "climatology", "grid_mapping")
        for word in str(variable.attrs.get(role) or variable.encoding.get(role, "")).split()
        if role != "grid_mapping" or name in dataset.data_vars
    }


def _with_new_dims(pieces: list[Piece], dims: Sequence[Hashable]) -> list[Piece]:
    """Each file as one point along those of `dims` that it lacks, or has as a scalar."""
    if all(dim in piece.dataset.dims for piece in pieces for dim in dims):
        return pieces
    known = {name for x in pieces for name in (*x.dataset.dims, *x.dataset.variables)}
    samples = {
        x.dims: (piece, name)
        for piece in pieces
        for name, x in piece.dataset.data_vars.variables.items()
    }
    for dim in set(dims) - known:
        if alike := [other for other in known if str(other).lower() == str(dim).lower()]:
            raise ValueError(f"concat is {dim!r}, but the files have {alike[0]!r}")
        for piece, name in samples.values():
            piece.reader.check_new_dim(piece.path, name, dim)
    varying = {*_differing_scalars(pieces)}
    expanded = []
    for piece in pieces:
        dataset = piece.dataset
        new = [d for d in dims if d not in dataset.dims and (d in dataset or d not in known)]
        expanded.append(
            piece._replace(dataset=_expanded(dataset, new, varying), new_dims=new) if new else piece
        )
    return expanded


def _expanded(dataset: xr.Dataset, new: list[Hashable], varying: set[Hashable]) -> xr.Dataset:
    """As `expand_dims`, which would read the values. The grid stays as it is."""
    companions = _companions(dataset)
    variables = {}
    for name, variable in dataset.variables.items():
        owner = companions.get(name, name)
        if name in new and variable.ndim:
            raise ValueError(f"concat is {name!r}, which is a variable along {variable.dims}")
        is_data = name in dataset.data_vars and name not in companions
        added = [owner] if owner in new else new if is_data or owner in varying else []
        if added:
            lazy = lazy_array_of(variable)
            data: Any = variable.values if lazy is None or name in new else lazy
            data = data[(*[None] * len(added), ...)]
            data = data if isinstance(data, np.ndarray) else FileArray(data)
            variable = xr.Variable(
                (*added, *variable.dims), data, variable.attrs, variable.encoding
            )
        variables[name] = variable
    return xr.Dataset(variables, attrs=dataset.attrs).set_coords(list(dataset.coords))


def _joined_variables(dataset: xr.Dataset, dims: Sequence[Hashable]) -> frozenset[Hashable]:
    """Its data along any of `dims`, or all its data if there are none."""
    variables = dataset.data_vars.variables
    along = [name for name, x in variables.items() if not dims or set(x.dims) & set(dims)]
    return frozenset(along).difference(_companions(dataset))


def _dims_of(group: Sequence[Piece], dims: Sequence[Hashable]) -> list[Hashable]:
    """Those of `dims` that this group is joined along. One without a coordinate comes last."""
    first = group[0].dataset
    own = [dim for dim in dims if dim in first.dims]
    for piece, dim in itertools.product(group[1:], own):
        if dim not in piece.dataset.dims:
            raise refusal(group[0], piece, f"only the first has the dimension {dim!r}")
        if (dim in first.xindexes) != (dim in piece.dataset.xindexes):
            raise refusal(group[0], piece, f"only one has a coordinate for {dim!r}")
    bare = [dim for dim in own if dim not in first.xindexes]
    if bare[1:] and group[1:]:
        raise refusal(group[0], group[1], f"no coordinates say where they lie along {bare}")
    differing = [dim for dim in own if dim not in bare and _differs_along(group, dim)]
    return differing + bare or own[:1]


def _tiled(
    pieces: list[Piece], dims: Sequence[Hashable], overlap: str | None, is_grid: bool
) -> Piece:
    """Joins those at the same points of the first dimension along the rest, and then those rows."""
    if len(pieces) == 1:
        return pieces[0]
    if not dims:
        if overlap not in ("first", "last"):
            raise refusal(
                pieces[0],
                pieces[1],
                "they overlap, with the same variables at the same points; name a dimension in "
                'concat, which may be a new one, or keep one with overlap="first" or "last"',
            )
        return pieces[0 if overlap == "first" else -1]
    dim, *rest = dims
    if rest:
        rows: dict[Hashable, list[Piece]] = {}
        indexes = comparable(*(piece.dataset.get_index(dim) for piece in pieces))
        for piece, index in zip(pieces, indexes, strict=True):
            rows.setdefault(frozenset(index), []).append(piece)
        pieces = [_tiled(row, rest, overlap, is_grid) for row in rows.values()]
    return _concatenated(pieces, dim, overlap, is_grid)


def _concatenated(pieces: list[Piece], dim: Hashable, overlap: str | None, is_grid: bool) -> Piece:
    pieces = [piece for piece in pieces if piece.dataset.sizes[dim]] or pieces[:1]
    key = dim if is_grid else key_of_rows(pieces, dim, overlap)
    pieces = reconciled(in_order(_with_dates_along(pieces, dim), dim), dim)
    datasets, order = without_overlap(pieces, dim, key, overlap)
    joined = xr.concat(datasets, dim, data_vars="minimal", coords="minimal", **_UNCHECKED)
    for name, variable in joined.variables.items():
        if dim in variable.dims:
            _keep_common(variable, [dataset.variables[name] for dataset in datasets])
    return pieces[0]._replace(dataset=joined if order is None else joined.isel({dim: order}))


def _with_dates_along(pieces: list[Piece], dim: Hashable) -> list[Piece]:
    """A scalar date that differs, such as when each forecast began, is given for every point."""
    first = pieces[0].dataset.coords.variables
    dates = [name for name, x in first.items() if not x.ndim and holds_dates(x)]
    differing = set(dates and _differing_scalars(pieces)).intersection(dates)
    spread = []
    for piece in pieces:
        dataset = piece.dataset
        sizes = {dim: dataset.sizes[dim]}
        own = {x: dataset.variables[x].set_dims(sizes) for x in differing if x in dataset.coords}
        spread.append(piece._replace(dataset=dataset.assign_coords(own)) if own else piece)
    return spread


def _keep_common(joined: xr.Variable, parts: Sequence[xr.Variable]) -> None:
    """Drops what says how only some of the files store it, which would corrupt a saved copy."""
    for key in OF_STORED_NUMBERS & joined.attrs.keys():
        if len({repr(part.attrs.get(key)) for part in parts}) > 1:
            del joined.attrs[key]
    for key in joined.encoding.keys() - {"units", "calendar"}:
        if len({repr(part.encoding.get(key)) for part in parts}) > 1:
            del joined.encoding[key]


def _check_shared_variables(a: Piece, b: Piece, dims: Sequence[Hashable]) -> None:
    """Groups may share a variable only at the same points, or else one is a part of the other."""
    ours, theirs = (_joined_variables(piece.dataset, dims) for piece in (a, b))
    shared = [dim for dim in dims if dim in a.dataset.dims and dim in b.dataset.dims]
    if ours & theirs and not all(
        dim in a.dataset.xindexes and has_same_labels(a.dataset, b.dataset, dim) for dim in shared
    ):
        name = min(ours ^ theirs, key=str)
        raise only_in(a, b, name) if name in ours else only_in(b, a, name)
