"""`engine="tenfold"` for xarray.

xarray imports every installed backend whenever it opens a file. So this module lies outside the
package, claims no file by itself, and imports Tenfold only when it is asked to open one.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint


class TenfoldBackend(BackendEntrypoint):
    description = "Opens NetCDF, HDF5, Zarr and NumPy files with Tenfold, here or on a server"
    # Those that `decode_cf=False` turns off.
    open_dataset_parameters = (
        "filename_or_obj",
        "drop_variables",
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "decode_coords",
        "use_cftime",
        "concat_characters",
    )

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        use_cftime: bool | None = None,
        concat_characters: bool = True,
        group: str | None = None,
        client: Any = None,
        decode: bool | None = None,
    ) -> xr.Dataset:
        """One file or store. The last three are as for `tenfold.xarray.open_dataset`."""
        from tenfold.xarray import _switch
        from tenfold.xarray._file import Reader, decoded

        if not isinstance(mask_and_scale, bool):
            raise TypeError("mask_and_scale must be True or False, for all the variables")
        decode = decode if mask_and_scale else False
        client = client or _switch.client()
        reader = Reader(client, group, decode, drop_variables or (), bool(decode_times))
        return decoded(
            reader.dataset(filename_or_obj),
            decode_times=decode_times,
            decode_timedelta=decode_timedelta,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
            concat_characters=concat_characters,
        )
