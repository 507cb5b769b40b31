"""Turns `by` into integer codes. xarray's own groupers decide what the groups are."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import Grouper, UniqueGrouper

from tenfold._dtypes import Array
from tenfold.xarray._labels import Labelled
from tenfold.xarray._operands import at_points_of


class Groups:
    """One or several groupings of an object, as one set of codes."""

    def __init__(self, obj: Labelled, by: Any, dims: list[Hashable] | None) -> None:
        #: The coordinate of each dimension that the result gains.
        self.coords: dict[Hashable, xr.Variable] = {}
        #: The dimensions that groupers add, as that of overlapping seasons does.
        self.added: list[Hashable] = []
        codes: Any = None
        pairs = _pairs(obj, by, dims)
        #: Whether it is known that no group is empty.
        self.all_occur = len(pairs) == 1 and _is_by_integers(*pairs[0])
        for labels, grouper in pairs:
            coord, own = _factorize(labels, copy.deepcopy(grouper))
            self.coords[coord.dims[0]] = coord
            self.added += [dim for dim in own.dims if dim not in labels.dims]
            if codes is not None:
                codes, own = codes.astype(np.int64), own.astype(np.int64)
                own = (codes * coord.size + own).where((codes >= 0) & (own >= 0), -1)
            codes = own
        self.codes: xr.Variable = codes
        self.sizes = {name: coord.size for name, coord in self.coords.items()}
        self.count = math.prod(self.sizes.values())

    def in_dataset(self, result: xr.Variable) -> xr.Variable:
        """A variable's result as xarray lays it out. One without groups is repeated for each."""
        laid: xr.Variable = result.set_dims({**self.sizes, **result.sizes})
        if laid.ndim > result.ndim:
            occur = np.isin(np.arange(self.count), self.codes).reshape(list(self.sizes.values()))
            laid = laid if occur.all() else laid.where(xr.Variable(list(self.sizes), occur))
        return laid.transpose(..., *self.sizes) if len(self.sizes) > 1 else laid


def ranked(labels: Array) -> tuple[Array, Array]:
    """The distinct integers in rising order, and each element's position among them.

    It is `np.unique` with its inverse, by a table or a hash in place of a sort.
    """
    low, high = (int(labels.min()), int(labels.max())) if labels.size else (0, 0)
    if high - low >= 4 * labels.size or high > np.iinfo(np.int64).max:
        positions, distinct = pd.factorize(labels.ravel(), sort=True)
        return distinct, positions.reshape(labels.shape)
    offsets = np.subtract(labels, low, dtype=np.int64, casting="unsafe") if low else labels
    occurs = np.zeros(high - low + 1, bool)
    occurs[offsets] = True
    distinct = (np.flatnonzero(occurs) + low).astype(labels.dtype)
    return distinct, offsets if occurs.all() else (np.cumsum(occurs) - 1)[offsets]


def _is_by_integers(labels: xr.DataArray, grouper: Grouper) -> bool:
    """Whether each distinct integer is a group. xarray would list every member in Python."""
    by_value = type(grouper) is UniqueGrouper and grouper.labels is None
    is_integer = labels.dtype.kind in "iu" and labels.dtype.isnative
    return by_value and is_integer and labels.name not in labels.dims and labels.size > 1


def _factorize(labels: xr.DataArray, grouper: Grouper) -> tuple[xr.Variable, xr.Variable]:
    """The groups' coordinate, and each label's code, which is -1 outside them."""
    if _is_by_integers(labels, grouper):
        distinct, codes = ranked(labels.values)
        return xr.Variable([labels.name], distinct, labels.attrs), xr.Variable(labels.dims, codes)
    encoded = grouper.factorize(labels)
    present: Any = encoded.unique_coord
    is_whole = present.size == len(encoded.full_index)
    # An index would turn NumPy's text into objects.
    values = present.data if is_whole and present.dtype.kind == "U" else encoded.full_index
    coord = xr.Variable(present.dims, values, present.attrs)
    return coord, encoded.codes.variable.to_base_variable().astype(np.int64)


def _pairs(
    obj: Labelled, by: Any, dims: list[Hashable] | None
) -> list[tuple[xr.DataArray, Grouper]]:
    if isinstance(by, Grouper):
        if dims is None or len(dims) != 1:
            raise ValueError("a grouper needs one dim, or a name: by={'time': grouper}")
        by = {dims[0]: by}
    if isinstance(by, Mapping):
        pairs = list(by.items())
    else:
        pairs = [(one, UniqueGrouper()) for one in (by if isinstance(by, (list, tuple)) else [by])]
    if not pairs or not all(isinstance(grouper, Grouper) for _, grouper in pairs):
        raise TypeError(f"by is {by!r}; give names, DataArrays, or a dict of groupers by name")
    return [(_labels(obj, key), grouper) for key, grouper in pairs]


def _labels(obj: Labelled, key: Any) -> xr.DataArray:
    if isinstance(key, xr.DataArray):
        given: xr.DataArray = at_points_of(obj, key, "by").reset_coords(drop=True).compute()
        return given.rename("group" if key.name is None else key.name)
    if not isinstance(key, Hashable):
        raise TypeError(f"by is a {type(key).__name__}; make a DataArray of it, to name its axes")
    dataset = obj if isinstance(obj, xr.Dataset) else obj.coords.to_dataset()
    try:
        # A DataArray would take a number for an index.
        labels = obj[key] if isinstance(key, str) else dataset[key]
    except (KeyError, AttributeError):
        raise ValueError(
            f"by is {key!r}, which is neither one of {tuple(dataset.variables)} nor a part of a "
            'time, such as "time.month"'
        ) from None
    return labels.reset_coords(drop=True).compute()
