"""The accessor against xarray's own results, on NumPy, on Dask and on files that Tenfold opened."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from xarray.groupers import BinGrouper, SeasonGrouper, TimeResampler, UniqueGrouper

import tenfold.xarray
from tenfold._proto import OPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # xarray's, of groups of NaN.


def weather():
    rng = np.random.default_rng(4)
    time = pd.date_range("2019-01-03", "2020-12-30", freq="9D")
    time = time[(time.year != 2020) | (time.month != 3)]
    shape = (len(time), 4, 5)
    t = np.where(rng.random(shape) < 0.05, np.nan, rng.normal(3, 1, shape))
    t[:, 0, 0] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "t": (dims, t, {"units": "K"}),
            "u": (dims[::-1], rng.normal(size=shape[::-1]).astype(np.float32)),
            "n": (dims, rng.integers(-9, 9, shape, np.int32)),
            "height": (dims[1:], rng.random(shape[1:]), {"units": "m"}),
        },
        {
            "time": time,
            "lat": ("lat", [-60.0, -20, 20, 60], {"units": "degrees_north"}),
            "lon": np.arange(5) * 72,
            "level": 2.0,
            "zone": (dims[1:], rng.integers(0, 3, shape[1:]) * 10),
        },
        {"title": "weather"},
    )


DS = weather()
AREA = np.cos(np.deg2rad(DS.lat)).drop_attrs()
NAMES = xr.DataArray(np.array(list("abcab") * 4).reshape(5, 4), dims=("lon", "lat"), name="land")


@pytest.fixture(scope="module")
def years(data_root):
    """Named against the order of time, and each with its own epoch."""
    (data_root / "years").mkdir()
    for name, year in (("b", "2019"), ("a", "2020")):
        DS.sel(time=year).to_netcdf(data_root / "years" / f"{name}.nc")
    return data_root / "years"


@pytest.fixture(scope="module", params=["NumPy", "Dask", "file", "server"])
def ds(request, years, remote):
    if request.param == "file":
        return tenfold.xarray.open_dataset(years / "*.nc")
    if request.param == "server":
        return tenfold.xarray.open_dataset("years/*.nc", client=remote)
    return DS.chunk(time=30, lat=3) if request.param == "Dask" else DS


def assert_agrees(ours, theirs):
    """Identical but for xarray's rounding."""
    ours = ours.compute()
    is_array = isinstance(theirs, xr.DataArray)
    for name in [None] if is_array else theirs.data_vars:
        a, b = (ours, theirs) if is_array else (ours[name], theirs[name])
        assert a.dims == b.dims, name
        narrow = np.float32 in (a.dtype, b.dtype)
        assert a.dtype == b.dtype or not narrow or "quantile" in b.coords or b.name == "u", name
        error = 1e-5 if narrow or b.name == "u" else 1e-12
        np.testing.assert_allclose(a.values, b.values, rtol=error, atol=error, err_msg=name)
    same_values = ours.values if is_array else {name: ours[name].values for name in ours}
    xr.testing.assert_identical(ours, theirs.copy(data=same_values))


@pytest.mark.parametrize("dim", [None, "time", ["lon", "lat"]], ids=str)
def test_plain_ops(ds, dim):
    for op in ("mean", "min", "max", "std", "var", "median", "count", "any", "all"):
        assert_agrees(getattr(ds.tenfold, op)(dim), getattr(DS, op)(dim))
    assert_agrees(ds.t.tenfold.sum(dim, min_count=1), DS.t.sum(dim, min_count=1))
    assert_agrees(ds.t.tenfold.sum(dim), DS.t.sum(dim))
    assert_agrees(ds.n.tenfold.sum(dim), DS.n.sum(dim))
    assert ds.n.tenfold.sum(dim).dtype == np.int64
    assert ds.u.tenfold.mean(dim).dtype == np.float32


def test_options(ds):
    for op, options in (
        ("mean", {"skipna": False}),
        ("max", {"skipna": False, "keep_attrs": False}),
        ("std", {"ddof": 1, "keepdims": True}),
    ):
        assert_agrees(
            getattr(ds.t.tenfold, op)("lat", **options), getattr(DS.t, op)("lat", **options)
        )
    assert_agrees(ds.u.tenfold.argmax("time"), DS.u.argmax("time"))
    for q in (0.95, [0.1, 0.5]):
        assert_agrees(ds.t.tenfold.quantile(q, "time"), DS.t.quantile(q, "time"))
    assert_agrees(ds.tenfold.quantile([0.2], "time"), DS.quantile([0.2], "time"))


def test_weights_and_pairs(ds):
    for op in ("mean", "std"):
        ours = getattr(ds.t.tenfold, op)(["lat", "lon"], weights=AREA)
        assert_agrees(ours, getattr(DS.t.weighted(AREA), op)(["lat", "lon"]))
    ours = ds.t[:, 1:].tenfold.mean("lat", weights=ds.height[::-1])
    assert_agrees(ours, DS.t.weighted(DS.height[1:]).mean("lat").assign_attrs(ours.attrs))
    ours = ds.t[3:, :, 1:].tenfold.corr(ds.u, "time")
    theirs = xr.corr(DS.t, DS.u[1:, :, 3:].astype(float), "time").rename("t")
    assert_agrees(ours.drop_attrs(deep=False), theirs.drop_attrs(deep=False))


@pytest.mark.parametrize(
    "by",
    [
        "time.month",
        "time.season",
        "zone",
        NAMES,
        ["time.year", "time.month"],
        ["lon", "time.year"],
        {"time": TimeResampler("MS")},
        {"lat": BinGrouper([-90, -70, 0, 30])},
        {"zone": UniqueGrouper(labels=np.array([20, 0]))},
        {"time": SeasonGrouper(["DJFM", "MAMJ", "JJAS"])},
    ],
    ids=str.split("month season map text two mixed resample bins labels overlapping"),
)
def test_groups(ds, by):
    assert_agrees(ds.t.tenfold.mean(by=by), DS.t.groupby(by).mean())
    assert_agrees(ds.n.tenfold.max(by=by), DS.n.groupby(by).max())
    assert_agrees(ds.t.tenfold.sum(by=by, skipna=False), DS.t.groupby(by).sum(skipna=False))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8"])
@pytest.mark.parametrize("labels", ["far apart", "least", "greatest", "from 0"])
def test_a_label_for_each_element_gives_xarray_s_groups(dtype, labels):
    rng = np.random.default_rng(3)
    x = xr.DataArray(rng.integers(0, 99, (30, 40)).astype("f8"), dims=("a", "b"))
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {
        "far apart": [most, 7, least, 3],
        "least": [least + 5, least, least + 1],
        "greatest": [most, most - 1, most - 2],
        "from 0": [2, 0, 1],
    }[labels]
    values = np.array(values, dtype)
    by = xr.DataArray(rng.choice(values, (40, 30)), dims=("b", "a"), name="kind", attrs={"k": 1})
    found, expected = x.tenfold.sum(by=by), x.groupby(by).sum()
    xr.testing.assert_identical(found, expected)
    assert found.kind.dtype == expected.kind.dtype


def test_groups_with_other_dims_and_of_datasets(ds):
    by = "time.month"
    assert_agrees(ds.u.tenfold.std(["time", "lon"], by=by), DS.u.groupby(by).std(["time", "lon"]))
    assert_agrees(ds.t.tenfold.quantile([0.1, 1], by=by), DS.t.groupby(by).quantile([0.1, 1]))
    assert_agrees(ds.tenfold.mean("time", by=by), DS.groupby(by).mean("time"))
    two = ["time.year", "time.month"]
    assert_agrees(ds.tenfold.mean(by=two), DS.groupby(two).mean())
    months = {"time": TimeResampler("MS")}
    assert_agrees(ds.t.tenfold.all(by=months), DS.t.groupby(months).all().astype(float))
    assert_agrees(ds.t.tenfold.max("time", by=TimeResampler("YS")), DS.t.resample(time="YS").max())


def test_every_op_has_the_values_of_the_plain_call(ds):
    arguments = {"quantile": [0.3], "histogram": [4, (-2, 2)], "topk": [2], "count_runs": [2]}
    for op in OPS.numbers:
        is_pair = op in ("dot", "cov", "corr", "cosine", "slope")
        ours = getattr(ds.u.tenfold, op)(*[ds.n] * is_pair, *arguments.get(op, []), "time")
        plain = getattr(tenfold, op)(DS.u, *[DS.n] * is_pair, *arguments.get(op, []), "time")
        for a, b in zip(ours, plain, strict=True) if isinstance(ours, tuple) else [(ours, plain)]:
            assert a.dims[:2] == ("lon", "lat") or a.dims == ("edge",)
            np.testing.assert_allclose(
                a, b, rtol=2**-21 * op.startswith(("log", "prod")), err_msg=op
            )


def test_a_missing_result_is_nan(ds):
    nothing = ds.t[:, 0, 0]
    results = nothing.tenfold.reduce(["mean", "max", "argmax", "min_with_index", "topk"], k=2)
    for result in results.values():
        for part in result if isinstance(result, tuple) else [result]:
            assert part.isnull().all()
    assert nothing.tenfold.count() == 0
    assert ds.n.tenfold.sum(by={"time": TimeResampler("MS")}).sel(time="2020-03").isnull().all()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_total_of_nan_is_xarray_s_and_that_of_an_empty_group_nan(chunked):
    x = xr.DataArray([1, np.nan], {"time": pd.to_datetime(["2020-01-01", "2020-01-03"])})
    ours, daily = (x.chunk(1) if chunked else x).tenfold, TimeResampler("D")
    np.testing.assert_array_equal(ours.sum("time", by=daily), [1, np.nan, 0])
    for options in ({}, {"min_count": 0}, {"min_count": 1}, {"skipna": False}):
        for op in ("sum", "prod"):
            theirs = getattr(x.resample(time="D"), op)(**options)
            assert_agrees(getattr(ours, op)("time", by=daily, **options), theirs)
    both = ours.reduce(["sum", "max"], "time", by=daily)
    np.testing.assert_array_equal(list(both.values()), [[1, np.nan, 0], [1, np.nan, np.nan]])


@pytest.mark.parametrize("by", [["x", "y"], ["y", "x"], ["y", "label"], ["label", "z"]], ids=str)
def test_several_groupings_order_dimensions_as_xarray_does(by):
    coords = {"x": [0, 1], "y": [5, 5, 6], "z": [1, 2], "label": ("x", ["a", "b"])}
    for dims in itertools.permutations("xyz"):
        x = xr.DataArray(np.arange(12.0).reshape(2, 3, 2), coords, tuple("xyz"), "v")
        x = x.transpose(*dims)
        assert_agrees(x.tenfold.sum(by=by), x.groupby(by).sum())
        assert_agrees(x.tenfold.quantile([0.5], by=by), x.groupby(by).quantile([0.5]))
        assert_agrees(x.to_dataset().tenfold.sum(by=by), x.to_dataset().groupby(by).sum())


LATITUDES = np.array([-60.1, -30.1, 0, 30.1, 60.1])


@pytest.mark.parametrize("narrow", ["input", "weights"])
def test_floats_match_at_the_narrower_precision(narrow):
    lat = {
        role: LATITUDES.astype("f4" if role == narrow else "f8") for role in ("input", "weights")
    }
    x = xr.DataArray([1.0, 2, 3, 4, 10], {"lat": lat["input"]})
    weights = xr.DataArray([1.0, 1, 1, 1, 4], {"lat": lat["weights"]})
    assert x.tenfold.mean(weights=weights) == x.tenfold.mean(weights=weights[::-1]) == 6.25
    assert x[3:].tenfold.sum(weights=weights) == 44
    xr.testing.assert_identical(x.tenfold.sum([], weights=weights).lat, x.lat)


@pytest.mark.parametrize("role", ["weights", "mask", "other", "by"])
def test_an_operand_may_cover_more_points_but_not_fewer(role):
    x = xr.DataArray([1.0, 2, 3, 4, 10], {"lat": LATITUDES})
    operand, op = (x > 2).rename("high"), "dot" if role == "other" else "sum"
    expected = x[1:].tenfold.reduce(op, **{role: operand[1:]})
    xr.testing.assert_identical(x[1:].tenfold.reduce(op, **{role: operand[::-1]}), expected)
    with pytest.raises(
        ValueError, match=rf"{role}: it lacks or repeats 1 of .* 'lat', such as -60.1"
    ):
        x.tenfold.reduce(op, **{role: operand[1:]})
    with pytest.raises(ValueError, match=f"{role}: it has 4 points along 'lat' and the input 5"):
        x.tenfold.reduce(op, **{role: operand[1:].drop_vars("lat")})


def test_names_pair_whether_or_not_they_are_an_index():
    x = xr.DataArray([5.0, 25], {"name": ("station", ["Oslo", "Cairo"])}, "station")
    weights = xr.DataArray([1, 0], {"name": ("station", [b"Cairo", b"Oslo"])}, "station")
    assert x.tenfold.mean(weights=weights) == 25
    assert x.swap_dims(station="name").tenfold.mean(weights=weights.swap_dims(station="name")) == 25


def test_dimensions_that_do_not_match_are_refused():
    t = xr.DataArray([[0.0, 0], [10, 10]], dims=("lat", "lon"))
    for dim in (None, "lat"):
        with pytest.raises(ValueError, match="rename 'latitude'"):
            t.tenfold.mean(dim, weights=xr.DataArray([1, 0], dims="latitude"))
    regions = xr.DataArray([[1, 0], [1, 1]], dims=("region", "lat"))
    assert t.tenfold.mean(["lat", "lon"], weights=regions).values.tolist() == [0, 5]


@pytest.mark.parametrize("chunked", [False, True])
def test_times_and_durations(chunked):
    when = np.array(["2020-01-01", "NaT", "2020-01-02", "2020-01-09"], "M8[ns]")
    when += np.timedelta64(1, "ns")
    ds = xr.Dataset({"when": ("x", when), "lag": ("x", when - when[0])}, {"g": ("x", [0, 0, 1, 1])})
    ours = (ds.chunk() if chunked else ds).tenfold
    for op, days in (("min", 0), ("max", 8), ("mean", 3), ("median", 1)):
        result, lag = ours.reduce(op, skipna=True), np.timedelta64(days, "D")
        assert (result.when, result.lag) == (when[0] + lag, lag)
        assert ours.reduce(op, skipna=False).isnull().to_dataarray().all()
    xr.testing.assert_identical(ours.max(by="g"), ds.groupby("g").max())
    assert ours.mean().when == when[0] + np.timedelta64(3, "D")
    xr.testing.assert_identical(ours.count(), ds.count())
    assert not ours.std().data_vars


def test_cftime_dates():
    dates = xr.DataArray(xr.date_range("2300-02-29", periods=3, calendar="360_day").values)
    results = dates.tenfold.reduce(["min", "max", "mean", "median"])
    assert [result.item() for result in results.values()] == dates.values[[0, 2, 1, 1]].tolist()


def test_selections(ds):
    for select in (
        lambda x: x.sel(time=slice("2019-06", "2020-02"), lat=20),
        lambda x: x.isel(time=slice(None, None, -3), lon=[4, 0, 1]).transpose("lon", "time", ...),
        lambda x: x.sel(time=x.time.dt.season == "JJA").isel(lat=[-1, 1], lon=2),
        lambda x: x.isel(lat=xr.Variable("site", [1, 2]), lon=xr.Variable("site", [0, 3])),
    ):
        xr.testing.assert_identical(select(ds.t).compute(), select(DS.t))
        assert_agrees(select(ds.t).tenfold.mean("time"), select(DS.t).mean("time"))


def test_a_batch_gives_what_single_calls_do(ds):
    with ds.t.tenfold.batch() as t:
        months, series = t.mean(by="time.month"), t.std("lat", weights=AREA)
    xr.testing.assert_identical(months.result(), ds.t.tenfold.mean(by="time.month"))
    xr.testing.assert_identical(series.result(), ds.t.tenfold.std("lat", weights=AREA))


def test_only_coordinates_and_results_travel(years, remote, monkeypatch):
    calls, read = [], []
    run, run_together = remote._transport.run, remote._transport.run_together

    def spy(call):
        outcome = run(call)
        calls.extend([call.method] if call.method != "Stat" else [])
        read.extend([outcome.ndim] if call.method == "Read" else [])
        return outcome

    def spy_together(batch, timeout):
        calls.append([call.values.transport for call in batch if call.method == "Reduce"])
        return run_together(batch, timeout)

    monkeypatch.setattr(remote._transport, "run", spy)
    monkeypatch.setattr(remote._transport, "run_together", spy_together)
    t = tenfold.xarray.open_dataset("years/*.nc", client=remote).t
    t = t.sel(time=t.time.dt.season == "JJA", lat=slice(0, 90)).transpose("lon", ...)
    assert set(read) == {1}
    calls.clear()
    with t.tenfold.batch() as batch:
        batch.mean(by="time.year"), batch.median("time")
    assert calls == [[remote._transport] * 2]


def test_a_result_needs_no_client(years, server):
    with tenfold.Client(server.address) as client:
        t = tenfold.xarray.open_dataset("years/*.nc", client=client).t
        mean = t.tenfold.mean("time")
    assert_agrees(mean, DS.t.mean("time"))


def test_a_file_is_reduced_by_dask_when_given_a_target(years):
    t = pickle.loads(pickle.dumps(tenfold.xarray.open_dataset(years / "*.nc").t[5:]))
    lazy = t.tenfold.mean(by="time.month", target="embedded", task_bytes=1000)
    assert lazy.chunks
    xr.testing.assert_identical(lazy.compute(), t.tenfold.mean(by="time.month"))


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT", 2, 3])
def test_a_file_opens_as_in_xarray(tmp_path, kind, calendar):
    time = xr.date_range("2000-01-01", periods=13, freq="20D", calendar=calendar)
    written = xr.Dataset(
        {
            "packed": ("time", np.r_[np.nan, 1:12] / 4, {"units": "K"}),
            "filled": ("time", np.r_[1:12, np.nan]),
            "plain": ("time", np.arange(12, dtype=np.int32)),
            "flag": ("time", np.arange(12) > 3),
            "time_bounds": (("time", "side"), np.stack([time[:-1], time[1:]], 1)),
        },
        {"time": ("time", time[:-1], {"bounds": "time_bounds"})},
    )
    written.packed.encoding = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1}
    written.filled.encoding = {"dtype": "int16", "_FillValue": -1}
    written.time.encoding = {"units": "days since 1990-01-01"}
    path = tmp_path / "written"
    if isinstance(kind, int):
        written.to_zarr(path, zarr_format=kind, consolidated=False)
        theirs = xr.open_zarr(path, consolidated=False).compute()
    else:
        written.to_netcdf(path, format=kind)
        theirs = xr.load_dataset(path, engine="netcdf4")
    ours = tenfold.xarray.open_dataset(path)
    assert dict(ours.dtypes) == dict(theirs.dtypes)
    quarters = ours.packed.tenfold.mean("time", by=TimeResampler("QS"))
    assert_agrees(quarters, theirs.packed.resample(time="QS").mean())
    xr.testing.assert_identical(ours.compute(), theirs)


def test_files_are_joined_and_merged(years, tmp_path):
    xr.testing.assert_identical(tenfold.xarray.open_dataset(list(years.iterdir())).compute(), DS)
    for name in ("t", "u"):
        for part, lat in enumerate((slice(2, 4), slice(0, 2))):
            DS[[name]].isel(lat=lat).to_netcdf(tmp_path / f"{name}{part}.nc")
    merged = tenfold.xarray.open_dataset(tmp_path / "*.nc")
    xr.testing.assert_identical(merged.compute(), DS[["t", "u"]])
    DS[["t"]].isel(lat=[0], lon=[0]).to_netcdf(tmp_path / "t2.nc")
    with pytest.raises(ValueError, match=r"t1.nc.* and .*t2.nc.*shape"):
        tenfold.xarray.open_dataset(tmp_path / "t*.nc")


def test_bad_calls_name_the_cause():
    t = DS.t.tenfold
    with pytest.raises(ValueError, match="'depth' is not found"):
        t.mean("depth")
    with pytest.raises(TypeError, match="weights is a ndarray"):
        t.mean("lat", weights=AREA.values)
    with pytest.raises(ValueError, match="reduce one of those"):
        t.mean("lat", by="time.month")
    with pytest.raises(TypeError, match="use dim"):
        t.mean(axis=0)
    with pytest.raises(ValueError, match="align"):
        t.mean(by=DS.time.dt.month[1:])
    for by in ("month", "time.mnth", [1, 2]):
        with pytest.raises(ValueError, match=r"by is .*, which is neither one of \(.*'lat'"):
            t.mean("time", by=by)
    with pytest.raises(TypeError, match=r"client must be a tenfold\.Client"):
        t.mean(client="embedded")


def test_mistakes_in_opening(tmp_path):
    DS.to_netcdf(tmp_path / "g.nc", group="run1")
    with pytest.raises(ValueError, match=r"only in the groups \['run1'\]; pass group="):
        tenfold.xarray.open_dataset(tmp_path / "g.nc")
    with pytest.raises(TypeError, match="does not take mask_and_scale; use decode"):
        tenfold.xarray.open_dataset(tmp_path / "g.nc", mask_and_scale=False)
