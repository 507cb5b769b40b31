"""Climate jobs as plain xarray. Each is source text, whose last line is its result.

`daily`, `hourly` and `ensemble` are Datasets, `regions` is a DataArray, and `out` is a path.
The same jobs follow in xclim's words and in CDO's, where those have them.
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

XCLIM = {
    "monthly means": "xclim.indices.tg_mean(daily.tas, freq='MS')",
    "yearly maximum of 31-day sums": "xclim.indices.max_n_day_precipitation_amount(daily.pr, 31)",
    "days above a day-of-year percentile in a 5-day window": """
        tas = daily.tas.chunk(time=-1, lat=8)
        p90 = xclim.core.calendar.percentile_doy(tas, 5, 90, alpha=1, beta=1)
        xclim.indices.tg90p(tas, p90.sel(percentiles=90))
    """,
    "longest dry spell of each year": "xclim.indices.maximum_consecutive_dry_days(daily.pr)",
}

# A name in braces stands for that variable of all its files. What is saved has the compressor that
# xarray gives a Zarr store.
CDO = {
    "time mean": "timmean {tas}",
    "area-weighted series": "fldmean {tas}",
    "monthly climatology": "ymonmean {tas}",
    "monthly means": "monmean {tas}",
    "day-of-year climatology": "ydaymean {tas}",
    "hourly to daily, saved": "-f nc4 -z zstd_3 -b F64 daymean {t2m}",
    "hourly to 3-hourly, saved": "-f nc4 -z zstd_3 -b F64 timselmean,3 {t2m}",
    "95th percentile over time": "timpctl,95 {tas} -timmin {tas} -timmax {tas}",
    "day-of-year percentile": "ydaypctl,90 {tas} -ydaymin {tas} -ydaymax {tas}",
    "std of monthly anomalies": "timstd -ymonsub {tas} -ymonmean {tas}",
    "daily anomalies": "ydaysub {tas} -ydaymean {tas}",
    "yearly maximum of 31-day sums": "--timestat_date last yearmax -runsum,31 {pr}",
    "longest dry spell of each year": "yearmax -consecsum -ltc,1 {pr}",
    "linear trend": "divc,86400e9 -regres {tas}",
    "mean of t - 273.15": "-b F64 timmean -subc,273.15 {t2m}",
    "wind speed's mean": "timmean -expr,speed=hypot(uas,vas) {wind}",
}
CDO_INPUTS = {
    "tas": "-select,name=tas [ daily/*.nc ]",
    "pr": "-select,name=pr [ daily/*.nc ]",
    "wind": "-select,name=uas,vas [ daily/*.nc ]",
    "t2m": "-select,name=t2m [ hourly/*.nc ]",
}

# These peers do the same work by another definition: days go by date and not by number, a
# percentile is read off a histogram, or a spell carries on into the next year.
NEARLY_THE_SAME = {
    ("CDO", "day-of-year climatology"),
    ("CDO", "95th percentile over time"),
    ("CDO", "day-of-year percentile"),
    ("CDO", "daily anomalies"),
    ("CDO", "longest dry spell of each year"),
    ("xclim", "days above a day-of-year percentile in a 5-day window"),
}
