"""Makes a Dataset of what an engine finds in files."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from tenfold._calls import Tensors
from tenfold._client import Client, as_client
from tenfold._errors import Error
from tenfold._methods import Paths, path_list
from tenfold._spec import one_or_many
from tenfold._tensor import RemoteTensor
from tenfold.xarray._file_array import FileArray

_FILLS = ("_FillValue", "missing_value")
_RANGES = ("valid_range", "valid_min", "valid_max")
# The engine has applied these, so they go where xarray puts those that it has applied.
_APPLIED = (*_FILLS, "scale_factor", "add_offset", "_Unsigned")
# Arguments of xarray's own open_dataset and open_mfdataset.
_INSTEAD = {
    "chunks": 'the accessor reads in chunks by itself, and on Dask if given target="embedded"',
    "engine": "the content tells the format",
    "mask_and_scale": "use decode",
    "concat_dim": "use concat",
}


def open_dataset(
    path: Paths,
    *,
    client: Client | None = None,
    concat: str | None = None,
    group: str | None = None,
    decode: bool | None = None,
    drop_variables: str | Iterable[str] = (),
    **decoding: Any,
) -> xr.Dataset:
    """A file, a store, or a pattern or list of them, as a Dataset. Only coordinates are read.

    Args:
        client: The engine that reads the files: by default, the one in this process.
        concat: The dimension along which files are joined: by default, that in which they differ.
        group: The group of a NetCDF-4 file or a Zarr store: by default, its root.
        decode: As for `Client.open`: False gives stored values, without CF's packing and fills.
        decoding: Options of `xarray.decode_cf`, such as `decode_times`.
    """
    for name in decoding.keys() & _INSTEAD.keys():
        raise TypeError(f"open_dataset does not take {name}; {_INSTEAD[name]}")
    opener = _Opener(as_client(client), group, decode, drop_variables, decoding)
    alike: dict[frozenset[Hashable], dict[str, xr.Dataset]] = {}
    for one in opener.matches(path):
        dataset = opener.dataset(one)
        alike.setdefault(frozenset(dataset.data_vars), {})[one] = dataset
    joined = [opener.joined(files, concat) for files in alike.values()]
    if len(joined) == 1:
        return joined[0]
    return xr.merge(joined, compat="override", join="exact", combine_attrs="override")


class _Opener:
    def __init__(
        self,
        client: Client,
        group: str | None,
        decode: bool | None,
        dropped: str | Iterable[str],
        decoding: dict[str, Any],
    ) -> None:
        self._client, self._decode, self._decoding = client, decode, decoding
        self._group, self._dropped = (group or "").strip("/"), set(one_or_many(dropped))

    def matches(self, path: Paths) -> list[str]:
        """The files, with numbers in their paths in numeric order."""
        paths = path_list(path)
        if any(re.search(r"[*?[]", one) for one in paths):
            paths = self._list(paths, concat=0).paths
        return sorted(paths, key=lambda one: re.sub(r"\d+", lambda n: n[0].zfill(40), one))

    def dataset(self, path: str) -> xr.Dataset:
        tensors = self._list(path)
        for name, cause in self._in_group(tensors.refused).items():
            warnings.warn(f"{name!r} is left out: {cause}", stacklevel=3)
        found = self._in_group(tensors)
        if tensors and not found and not self._group and not self._dropped:
            groups = sorted({name.rpartition("/")[0] for name in tensors})
            raise ValueError(f"{path!r} has arrays only in the groups {groups}; pass group=")
        if self._group and not found:
            raise ValueError(f"{path!r} has no arrays in the group {self._group!r}")
        variables = {name: self._variable(path, name, tensor) for name, tensor in found.items()}
        raw = xr.Dataset(variables, attrs={} if self._group else tensors.attrs)
        dataset: xr.Dataset = xr.decode_cf(raw, mask_and_scale=False, **self._decoding)
        for key, variable in dataset.variables.items():
            # xarray wraps even what it had no need to decode, which would hide the file.
            if key not in dataset.indexes and variable.dtype == raw[key].dtype:
                variable.data = raw.variables[key]._data
        return dataset

    def joined(self, files: dict[str, xr.Dataset], dim: Hashable | None) -> xr.Dataset:
        parts = list(files.values())
        if len(parts) == 1:
            return parts[0]
        dim = dim or _differing_dim(parts)
        if dim not in parts[0].dims:
            raise ValueError(f"concat is {dim!r}; the dimensions are {tuple(parts[0].dims)}")
        if all(dim in part.indexes for part in parts):  # The engine's order.
            indexes = {id(part): part.indexes[dim] for part in parts if part.sizes[dim]}
            descends = any(index[-1] < index[0] for index in indexes.values())
            parts = [part for part in parts if id(part) in indexes] or parts[:1]
            parts.sort(key=lambda part: list(part.indexes[dim][:1]), reverse=descends)
        tensors = self._list(list(files), concat=str(dim))
        variables = {}
        for name, variable in parts[0].variables.items():
            if dim in variable.dims and isinstance(variable._data, FileArray):
                tensor = tensors[self._full_name(str(name))]
                data = self._variable(next(iter(files)), str(name), tensor)._data
                variable = xr.Variable(variable.dims, data, variable.attrs, variable.encoding)
            elif dim in variable.dims:
                # Times, which each file counts from an epoch of its own.
                variable = type(variable).concat([part.variables[name] for part in parts], dim)
            variables[name] = variable
        return xr.Dataset(variables, attrs=parts[0].attrs).set_coords(list(parts[0].coords))

    def _list(self, path: Paths, concat: str | int | None = None) -> Tensors:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\d+ of the arrays cannot be read")
            tensors: Tensors = self._client.open_all(path, concat=concat, decode=self._decode)
        return tensors

    def _full_name(self, name: str) -> str:
        return f"{self._group}/{name}" if self._group else name

    def _in_group(self, by_path: dict[str, Any]) -> dict[str, Any]:
        split = ((path.rpartition("/"), value) for path, value in by_path.items())
        return {
            name: value
            for (group, _, name), value in split
            if group == self._group and name not in self._dropped
        }

    def _variable(self, path: str, name: str, tensor: RemoteTensor) -> xr.Variable:
        names = tensor.dims or [None] * tensor.ndim
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(names)]
        attrs = dict(tensor.attrs)
        encoding = {k: attrs.pop(k) for k in _APPLIED if k in attrs and self._decode is not False}
        # Without the stored dtype, which is not known, packing again would only lose digits.
        encoding = {} if encoding.keys() - _FILLS else encoding
        is_time = " since " in str(attrs.get("units"))
        if tensor.dtype.kind in "iu" and not is_time and self._has_fill(path, name, tensor):
            floats = np.float32 if tensor.dtype.itemsize <= 2 else np.float64
            return xr.Variable(dims, FileArray(tensor.astype(floats)), attrs, encoding)
        return xr.Variable(dims, FileArray(tensor), attrs, encoding)

    def _has_fill(self, path: str, name: str, tensor: RemoteTensor) -> bool:
        """Whether it has more of a fill than NetCDF's default, which xarray takes no note of."""
        if not tensor.may_miss or tensor.attrs.keys() & {*_FILLS, *_RANGES}:
            return tensor.may_miss
        try:  # Zarr 2 keeps its fill outside the attributes, and only Zarr's arrays have paths.
            self._client.open(f"{path}/{self._full_name(name)}", decode=False)
        except Error:
            return False
        return True


def _differing_dim(parts: list[xr.Dataset]) -> Hashable:
    first, second = parts[:2]
    dims = [dim for dim in first.dims if dim in second.dims]
    differing = [dim for dim in dims if not first[dim].variable.equals(second[dim].variable)]
    if "time" in (differing or dims) and (differing or "time" not in first.indexes):
        return "time"
    if len(differing) != 1:
        raise ValueError(
            f"the first two files differ along {differing or 'no dimension'}; "
            "name the one to join them along with concat="
        )
    return differing[0]
