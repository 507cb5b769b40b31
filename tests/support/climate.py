"""Small datasets with coordinates."""

import numpy as np
import xarray as xr


def daily(calendar="standard", start="1999-11-20", periods=800, freq="D"):
    """Small whole numbers, whose sums and means xarray gets right too. Latitude falls."""
    time = xr.date_range(start, periods=periods, freq=freq, calendar=calendar, use_cftime=True)
    lat, lon = np.arange(80.0, -1, -10), np.float32([0, 0.1, 10, 20, 350])
    values = np.random.default_rng(periods).integers(200, 300, (periods, len(lat), len(lon)))
    coords = {"time": time, "lat": ("lat", lat, {"units": "degrees_north"}), "lon": lon}
    attrs = {"units": "K", "long_name": "temperature", "history": "none"}
    return xr.DataArray(values.astype(float), coords, ("time", "lat", "lon"), "t2m", attrs)


def iso(dates):
    """Dates of any library and calendar, as ISO 8601 text to the second."""
    dates = np.asarray(dates)
    if dates.dtype.kind == "M":
        return np.datetime_as_string(dates, "s").tolist()
    return [date if isinstance(date, str) else date.isoformat() for date in dates.tolist()]
