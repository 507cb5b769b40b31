"""One file or store as a Dataset. The engine unpacks and masks, and xarray decodes the rest."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tenfold._client import Client, as_client
from tenfold._dtypes import NOT_A_TIME
from tenfold._embedded import Embedded
from tenfold._errors import Error, InvalidArgumentError
from tenfold._methods import Paths, path_list
from tenfold._numpy.array import LazyArray, with_nan
from tenfold._spec import one_or_many
from tenfold._stat_calls import List, Tensors
from tenfold._tensor import LazyTensor, RemoteTensor
from tenfold.xarray._ahead import fetched
from tenfold.xarray._attributes import FILLS, PACKING, RANGES
from tenfold.xarray._dims import named_dims
from tenfold.xarray._file_array import FileArray

# An integer variable of up to this many elements is searched for unwritten ones when it is opened.
_MOST_SEARCHED = 1 << 20
# The engine expands patterns only for a join. Along an axis that no array has, it joins nothing.
_NO_AXIS = 1000
# The units of a duration.
_STEPS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")


class Reader:
    """The arguments are those of `open_dataset`."""

    def __init__(
        self,
        client: Client | None,
        group: str | None = None,
        decode: bool | None = None,
        dropped: str | Iterable[str] = (),
        decodes_times: bool = True,
    ) -> None:
        self._client, self._decode, self._decodes_times = as_client(client), decode, decodes_times
        self._group, self._dropped = (group or "").strip("/"), set(one_or_many(dropped))
        self._same_units: set[tuple[str, str]] = set()

    def listing(self, path: Paths, concat: int | None = None) -> Tensors:
        """As `open_all`, without its warning."""
        client, file = self._client, self._client._file(path, concat, None, self._decode)
        tensors: Tensors = client._call(lambda: List(client._transport, file, None, warns=False))
        return tensors

    def files(self, path: Paths) -> list[str]:
        """Each file that it names once, with numbers in their paths in numeric order."""
        paths = {match for one in path_list(path) for match in self._matches(one)}
        return sorted(paths, key=lambda one: (re.sub(r"\d+", lambda n: n[0].zfill(40), one), one))

    def _matches(self, path: str) -> list[str]:
        if is_url_with_query(path) or not re.search(r"[*?[]", path):
            return [path]
        try:
            self.listing(path)  # A file of this very name, such as run[1].nc, comes first.
        except Error:
            return self.listing(path, concat=_NO_AXIS).paths
        return [path]

    def dataset(self, path: Paths) -> xr.Dataset:
        """The file's variables, for `decoded`."""
        path, *more = path_list(path)
        if more:
            raise ValueError("the backend opens one file; use tenfold.xarray.open_dataset")
        tensors, variables = fetched(self._contents, path)
        for name, cause in self._in_group(tensors.refused).items():
            warnings.warn(f"{name!r} is left out: {cause}", stacklevel=3)
        if tensors and not variables and not self._group and not self._dropped:
            groups = sorted({name.rpartition("/")[0] for name in tensors})
            raise ValueError(f"{shown(path)} has arrays only in the groups {groups}; pass group=")
        if self._group and not variables:
            raise ValueError(f"{shown(path)} has no arrays in the group {self._group!r}")
        # Indexes wait until the coordinates are decoded.
        coords = {name: x for name, x in variables.items() if x.dims == (name,)}
        return xr.Dataset(
            {name: x for name, x in variables.items() if name not in coords},
            xr.Coordinates(coords, indexes={}),
            {} if self._group else tensors.attrs,
        )

    def _contents(self, path: str) -> tuple[Tensors, dict[str, xr.Variable]]:
        """All that needs the engine. It may run on another thread, so it gives no warning."""
        # The values are read later, when the working directory may be another.
        is_local = isinstance(self._client._transport, Embedded) and "://" not in path
        tensors = self.listing(Path(path).expanduser().absolute() if is_local else path)
        found = self._in_group(tensors)
        return tensors, {name: self._variable(path, name, x) for name, x in found.items()}

    def has_same_units(
        self, spellings: tuple[str, str], paths: list[str], name: Hashable, dim: Hashable
    ) -> bool:
        """Whether a variable's `units` in two files mean the same: whether the engine joins it."""
        if spellings not in self._same_units:
            try:
                self._join(paths, name, dim)
            except InvalidArgumentError:
                return False
            self._same_units.add(spellings)
        return True

    def check_new_dim(self, path: str, name: Hashable, dim: Hashable) -> None:
        """The engine refuses a new dimension that looks like a slip for one of the variable's."""
        try:
            self._join([path, path], name, dim)
        except InvalidArgumentError as error:
            if "has no dimension" in str(error):
                raise

    def _join(self, paths: list[str], name: Hashable, dim: Hashable) -> None:
        full_name = self._full_name(name)
        self._client.open(paths, full_name, concat=str(dim), overlap="all", decode=self._decode)

    def _full_name(self, name: Hashable) -> str:
        return f"{self._group}/{name}".lstrip("/")

    def _in_group(self, by_path: dict[str, Any]) -> dict[str, Any]:
        split = ((path.rpartition("/"), value) for path, value in by_path.items())
        return {
            name: value
            for (group, _, name), value in split
            if group == self._group and name not in self._dropped
        }

    def _variable(self, path: str, name: str, tensor: RemoteTensor) -> xr.Variable:
        dims = named_dims(tensor.dims or [None] * tensor.ndim, tensor.shape)
        attrs, encoding = dict(tensor.attrs), {}
        if self._decode is not False:
            # What the engine has applied goes where xarray puts what it has applied.
            encoding = {key: attrs.pop(key) for key in (*FILLS, *RANGES, *PACKING) if key in attrs}
            # Without the stored dtype, which is not known, packing again would only lose digits.
            encoding = {} if encoding.keys() & PACKING else encoding
        if tensor.chunks:
            encoding["preferred_chunks"] = dict(zip(dims, tensor.chunks, strict=False))
        if tensor.dtype == bool:
            attrs.pop("dtype", None)  # xarray's note on bools that it saved as int8.
        data: Any
        if tensor.dtype.kind in "iu" and tensor.may_miss and self._takes_nat(path, name, tensor):
            counts = tensor.astype(np.int64).fill_missing(NOT_A_TIME)
            data = np.asarray(counts.read()) if dims == [name] else _in_file(counts)
        elif dims == [name] or tensor.dtype.kind in "OSU":
            data = with_nan(tensor.read())
        elif tensor.dtype.kind in "iu" and self._needs_nan(path, name, tensor):
            floats = np.float32 if tensor.dtype.itemsize <= 2 else np.float64
            data = _in_file(tensor.astype(floats))
        else:
            data = _in_file(tensor)
        return xr.Variable(dims, data, attrs, encoding)

    def _takes_nat(self, path: str, name: str, tensor: RemoteTensor) -> bool:
        """Whether xarray will make times of its integers, or has stored NaT among them."""
        attrs, units = tensor.attrs, str(tensor.attrs.get("units"))
        is_time = " since " in units or str(attrs.get("dtype")).startswith("timedelta64")
        if is_time and self._decodes_times:
            return True
        if tensor.dtype != np.int64 or _declares_gaps(tensor) or not (is_time or units in _STEPS):
            return False
        # Undecoded, NaT stays the number that it is in xarray. Any other fill needs NaN.
        stored = self._client.open(path, self._full_name(name), decode=False)
        fills = _searched(tensor).is_missing() & (_searched(stored) != NOT_A_TIME)
        return not self._client.any(fills)

    def _needs_nan(self, path: str, name: str, tensor: RemoteTensor) -> bool:
        """Whether integers declare a fill or a TIFF's mask, or else hold NetCDF's default one."""
        if not tensor.may_miss or self._decode or _declares_gaps(tensor):
            return tensor.may_miss
        if str(tensor.attrs.get("mask")) in ("per_dataset", "alpha"):
            return True
        if self._is_zarr(path, name):  # Zarr 2 keeps its fill outside the attributes.
            return True
        searched = _searched(tensor)
        return bool(self._client.count(searched) < searched.size)

    def _is_zarr(self, path: str, name: str) -> bool:
        """Only Zarr's arrays have paths of their own."""
        if is_url_with_query(path):
            return False
        try:
            self._client.open("/".join(filter(None, (path, self._group, name))), decode=False)
        except Error:
            return False
        return True


def _declares_gaps(tensor: RemoteTensor) -> bool:
    return bool(tensor.attrs.keys() & {*FILLS, *RANGES, "nodata"})


def _searched(tensor: RemoteTensor) -> LazyTensor:
    """The elements among which to look for a fill that is not declared.

    Nearly every integer in NetCDF could be unwritten, and nearly none is. So a small variable is
    searched, and of a large one the last element, which writers reach last.
    """
    return tensor if tensor.size <= _MOST_SEARCHED else tensor[(-1,) * tensor.ndim]


def _in_file(tensor: LazyTensor) -> FileArray:
    """Its axes pair by position from here on, since xarray does the aligning."""
    return FileArray(LazyArray(tensor.with_dims(None)))


def decoded(raw: xr.Dataset, **options: Any) -> xr.Dataset:
    """With times, text and coordinates as `xarray.decode_cf` has them."""
    # Decoding gives bounds their coordinate's units in place.
    dataset: xr.Dataset = xr.decode_cf(raw.copy(), mask_and_scale=False, **options)
    before: dict[Hashable, xr.Variable] = dict(raw.variables)
    for name, variable in dataset.variables.items():
        # Some versions of xarray wrap even what they had no need to decode, which hides the file.
        if isinstance(before[name]._data, FileArray) and variable.dtype == before[name].dtype:
            variable.data = before[name]._data
    return dataset


def is_url_with_query(path: str) -> bool:
    return path.lower().startswith(("http://", "https://")) and "?" in path


def shown(path: str) -> str:
    """The path for a message. A URL may hold a password, and its query a signature."""
    path = re.sub(r"^(\w+://)[^/?#]*@", r"\1", path)
    return repr(path.partition("?")[0] if is_url_with_query(path) else path)
