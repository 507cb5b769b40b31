"""Writes the sample that Compose mounts: three years of invented monthly temperatures."""

from pathlib import Path

import numpy as np
import xarray as xr

time = xr.date_range("2021-01-01", periods=36, freq="MS")
lat, lon = np.arange(90, -91, -5, dtype="float32"), np.arange(-180, 180, 5, dtype="float32")
month, y, x = np.ix_(np.arange(len(time)), np.deg2rad(lat), np.deg2rad(lon))
land = np.clip(3 * np.sin(2 * x + np.sin(3 * y)) * np.cos(x - 2 * y) * np.cos(y), 0, 1)
summer = -np.cos(2 * np.pi * month / 12) * np.sin(y)
t2m = 252 + 48 * np.cos(y) ** 2 + (7 + 16 * land) * summer + 3 * land + month / 120

sample = xr.Dataset(
    {"t2m": (("time", "lat", "lon"), t2m, {"units": "K", "long_name": "Invented air temperature"})},
    {
        "time": time,
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    },
)
packing = {"dtype": "int16", "scale_factor": np.float32(0.125), "_FillValue": -1, "zlib": True}
sample.to_netcdf(Path(__file__).parent / "sample/monthly.nc", encoding={"t2m": packing})
