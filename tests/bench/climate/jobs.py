"""Climate jobs as plain xarray. Each is source text, whose last line is its result.

`daily`, `hourly` and `ensemble` are Datasets, `regions` is a DataArray, and `out` is a path.
"""

JOBS = {
    "time mean": "daily.tas.mean('time')",
    "area-weighted series": """
        daily.tas.weighted(np.cos(np.deg2rad(daily.lat))).mean(['lat', 'lon'])
    """,
    "monthly climatology": "daily.tas.groupby('time.month').mean()",
    "monthly means": "daily.tas.resample(time='MS').mean()",
    "day-of-year climatology": "daily.tas.groupby('time.dayofyear').mean()",
    "hourly to daily, saved": "hourly.t2m.resample(time='1D').mean().to_zarr(out)",
    "hourly to 3-hourly, saved": "hourly.t2m.coarsen(time=3).mean().to_zarr(out)",
    "95th percentile over time": "daily.tas.chunk(time=-1, lat=8).quantile(0.95, 'time')",
    "day-of-year percentile": """
        daily.tas.chunk(time=-1, lat=8).groupby('time.dayofyear').quantile(0.9)
    """,
    "ensemble quantiles": "ensemble.tas.chunk(member=-1).quantile([0.1, 0.5, 0.9], 'member')",
    "std of monthly anomalies": """
        months = daily.tas.groupby('time.month')
        (months - months.mean()).std('time')
    """,
    "daily anomalies": """
        days = daily.tas.groupby('time.dayofyear')
        days - days.mean()
    """,
    "yearly maximum of 31-day sums": "daily.pr.rolling(time=31).sum().resample(time='YS').max()",
    "days above a day-of-year percentile in a 5-day window": """
        windows = daily.tas.chunk(time=-1, lat=8).rolling(time=5, center=True).construct('window')
        windows = windows.chunk(time=-1, window=-1)
        p90 = windows.groupby('time.dayofyear').quantile(0.9, ['time', 'window'])
        (daily.tas.groupby('time.dayofyear') > p90).resample(time='YS').sum()
    """,
    "longest dry spell of each year": """
        def longest(dry):
            total = dry.cumsum('time')
            return (total - total.where(~dry).ffill('time').fillna(0)).max('time')
        (daily.pr < 1).resample(time='YS').map(longest)
    """,
    "46 overlapping fractional regions": "daily.tas.weighted(regions).mean(['lat', 'lon'])",
    "linear trend": "daily.tas.polyfit('time', 1).polyfit_coefficients.sel(degree=1)",
    "mean of t - 273.15": "(hourly.t2m - 273.15).mean('time')",
    "CRPS of 50 members": """
        x = ensemble.tas
        spread = abs(x - x.rename(member='other')).mean(['member', 'other'])
        (abs(x - ensemble.observed).mean('member') - spread / 2).mean('time')
    """,
    "wind speed's mean": "np.hypot(daily.uas, daily.vas).mean('time')",
}
