"""Files as climate data comes: deflated NetCDF, with a chunk for each time step."""

import numpy as np
import xarray as xr

MEMBERS, REGIONS = 50, 46
UNITS = {"lat": "degrees_north", "lon": "degrees_east", "tas": "K", "t2m": "K", "pr": "mm/d"}


def _grid(rows, columns):
    return {"lat": np.linspace(-88, 88, rows), "lon": np.arange(columns) * 360 / columns}


def _field(rng, time, grid, mean, swing, noise):
    season = np.cos(time.dayofyear.values * 2 * np.pi / 365)[:, None, None]
    climate = mean + swing * season * np.sin(np.deg2rad(grid["lat"]))[:, None]
    weather = rng.standard_normal((len(time), len(grid["lat"]), len(grid["lon"])), np.float32)
    return xr.DataArray(climate.astype(np.float32) + noise * weather, {"time": time, **grid})


def _save(dataset, path, **encoding):
    for name in dataset.variables.keys() & UNITS:
        dataset[name].attrs["units"] = UNITS[name]
    for variable in dataset.data_vars.values():
        chunk = (*[1] * (variable.ndim - 2), *variable.shape[-2:])
        variable.encoding = {"zlib": True, "complevel": 1, "chunksizes": chunk, **encoding}
    dataset.to_netcdf(path, unlimited_dims=["time"])


def write(folder, years):
    """At 30 years, there are 90 days of hourly steps and 60 forecasts."""
    rng, grid = np.random.default_rng(0), _grid(64, 128)
    for name in ("daily", "hourly", "ensemble"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for year in range(1991, 1991 + years):
        time = xr.date_range(f"{year}-01-01", f"{year}-12-31")
        fields = {
            "tas": _field(rng, time, grid, 285, 12, 3),
            "pr": _field(rng, time, grid, 0, 1, 4).clip(0),
            "uas": _field(rng, time, grid, 2, 1, 4),
            "vas": _field(rng, time, grid, 0, 1, 4),
        }
        _save(xr.Dataset(fields), folder / f"daily/{year}.nc")
    hours = xr.date_range("2020-01-01", periods=72 * years, freq="h")
    for number in range(3):
        time = hours[number * 24 * years : (number + 1) * 24 * years]
        t2m = _field(rng, time, _grid(181, 360), 285, 12, 3)
        packing = {
            "dtype": "int16",
            "scale_factor": 0.002,
            "add_offset": 285.0,
            "_FillValue": -32767,
        }
        _save(t2m.to_dataset(name="t2m"), folder / f"hourly/{number}.nc", **packing)
    time = xr.date_range("2020-01-01", periods=2 * years)
    observed, *members = (_field(rng, time, grid, 285, 12, 3) for _ in range(MEMBERS + 1))
    forecasts = xr.concat(members, "member").transpose("time", ...)
    _save(xr.Dataset({"tas": forecasts, "observed": observed}), folder / "ensemble/0.nc")


def regions():
    """Discs with soft edges, each of about a twentieth of the map."""
    rng, grid = np.random.default_rng(1), xr.Dataset(coords=_grid(64, 128))
    lat, lon = (
        xr.DataArray(rng.uniform(*span, REGIONS), dims="region") for span in ((-70, 70), (0, 360))
    )
    return ((32 - np.hypot(lat - grid.lat, lon - grid.lon)) / 6).clip(0, 1)
