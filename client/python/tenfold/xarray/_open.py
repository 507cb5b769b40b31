"""`open_dataset`: finds the files, opens each as the backend does, and joins them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import xarray as xr

from tenfold._client import Client
from tenfold._methods import Paths
from tenfold._spec import one_or_many
from tenfold.xarray import _switch
from tenfold.xarray._agreement import Piece
from tenfold.xarray._ahead import expect, opening_ahead
from tenfold.xarray._file import Reader
from tenfold.xarray._file_array import make_lazy
from tenfold.xarray._join import join
from tenfold.xarray._times import decoded_alike, on_one_epoch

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
    concat: str | Iterable[str] | None = None,
    overlap: Literal["first", "last", "all"] | None = None,
    group: str | None = None,
    decode: bool | None = None,
    drop_variables: str | Iterable[str] = (),
    **decoding: Any,
) -> xr.Dataset:
    """A file, a store, or a pattern or list of them, as a Dataset whose values stay in the files.

    Args:
        client: The engine that reads the files: by default that of `enable`, or this process's.
        concat: The dimension or dimensions along which files are joined: by default, those in which
            they differ. One that they do not have is a new first dimension.
        overlap: Which file gives a point that several hold. By default that is refused.
        group: The group of a NetCDF-4 file or a Zarr store: by default, its root.
        decode: As for `Client.open`: False gives stored values, without CF's packing and fills.
        decoding: Options of `xarray.decode_cf`, such as `decode_times`.
    """
    for name in decoding.keys() & _INSTEAD.keys():
        raise TypeError(f"open_dataset does not take {name}; {_INSTEAD[name]}")
    if overlap not in (None, "first", "last", "all"):
        raise ValueError(f'overlap is {overlap!r}; it must be "first", "last", "all" or None')
    dims = [] if concat is None else list(dict.fromkeys(one_or_many(concat)))
    if not all(isinstance(dim, str) for dim in dims):
        raise TypeError(f"concat must be a dimension's name or a list of names, not {concat!r}")
    decodes_times = bool(decoding.get("decode_times", True))
    reader = Reader(client or _switch.client(), group, decode, drop_variables or (), decodes_times)
    paths = reader.files(path)
    with opening_ahead():
        expect(paths)
        raws = [reader.dataset(one) for one in paths]
    datasets = decoded_alike(raws if decodes_times else on_one_epoch(raws), decoding)
    pieces = [Piece(*file, reader) for file in zip(paths, datasets, strict=True)]
    joined = join(pieces, dims, overlap)
    if _switch.is_enabled():
        make_lazy(joined)
    return joined
