"""Selecting, grouping and weighting by coordinate, against xarray and cftime."""

import datetime

import cftime
import numpy as np
import pytest
import xarray as xr

import tenfold
from tests.support.climate import daily, iso

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


@pytest.fixture
def saved(client, folder):
    """Writes a DataArray, and gives it as Tenfold and as xarray open it."""

    def save(array, **options):
        path = f"{folder.name}/{len(list(folder.iterdir()))}.nc"
        array.to_netcdf(path, **options)
        return client.open(path), xr.load_dataarray(path)

    return save


def assert_same(ours, theirs):
    assert (ours.dims or ()) == theirs.dims
    np.testing.assert_array_equal(np.ma.filled(ours.compute(), np.nan), theirs.values)
    coordinates = ours.coordinates()
    assert list(coordinates) == [dim for dim in theirs.dims if dim in theirs.coords]
    for name, labels in coordinates.items():
        shown = iso if name == "time" else np.ndarray.tolist
        assert shown(labels) == shown(theirs[name].values)


def test_selections_are_xarrays(saved):
    t, x = saved(daily(freq="6h"))
    for labels in [
        {"lat": slice(70, 35)},
        {"lat": slice(45, None), "lon": slice(None, 0.1)},
        {"lat": slice(None, 40), "lon": 0.1},
        {"lat": [0, 80, 30], "lon": [10, 20], "time": "2000-02"},
        {"lat": np.array([10.0])},
        {"time": "2000"},
        {"time": "2000-02-29"},
        {"time": "2000-02-29T06"},
        {"time": slice("1991", "2000-01")},
        {"time": slice("2000-01-31 12:00", "2000-02-02")},
        {"time": np.datetime64("2000-01-02")},
        {"time": slice(datetime.datetime(2000, 1, 2, 6), np.datetime64("2000-01-03", "ns"))},
    ]:
        assert_same(t.sel(labels), x.sel(labels))
    for labels in [
        {"lat": 51.5, "lon": 200},
        {"lat": 45, "lon": 15},
        {"lat": [-100, 99, 34]},
        {"time": "2000-03-01T08:59"},
        {"time": "2000-03-01T09:00"},
    ]:
        assert_same(t.sel(labels, "nearest"), x.sel(labels, "nearest"))
    assert_same((t[::-1] - 1).sel(lat=[80, 0]).sel(lat=0), (x[::-1] - 1).sel(lat=0))
    # Where xarray would give nothing.
    assert_same(t.sel(lat=slice(35, 70)), x.sel(lat=slice(70, 35)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("tenths", [range(3600), range(-1800, 1800), range(3599, -1, -1)])
def test_longitude_wraps(embedded, tmp_path, dtype, tenths):
    lon = (np.array(tenths) / 10).astype(dtype)
    xr.DataArray(np.array(tenths) % 3600, {"lon": lon}).to_netcdf(tmp_path / "t.nc")
    t = embedded.open(tmp_path / "t.nc")
    ranges = [(-101, 303), (1699, 1902), (-1799, 1799), (3700, 3801), (-203, -101)]
    for west, east in ranges + [(3499, 101), (1701, -1701)] * (tenths.step > 0):
        expected = (west + np.arange((east - west) % 3600 + 1))[:: tenths.step] % 3600
        part = t.sel(lon=slice(west / 10, east / 10))
        np.testing.assert_array_equal(part.compute(), expected)
        np.testing.assert_array_equal(np.rint(part.coordinates()["lon"] * 10) % 3600, expected)
    for whole in (slice(-180, 180), slice(0, 360), slice(-np.inf, np.inf)):
        assert t.sel(lon=whole).shape == t.shape
    assert t.sel(lon=[-10.1, 349.9, 360]).compute().tolist() == [3499, 3499, 0]
    nearest = t.sel(lon=[-3.72, 359.97, 179.97, -0.07], method="nearest")
    assert nearest.compute().tolist() == [3563, 0, 1800, 3599]


def test_a_meridian_at_both_ends_counts_once_and_other_axes_do_not_wrap(saved):
    degrees = np.arange(0, 361, 10)
    x = ("x", degrees, {"units": "degrees_east"})
    t, _ = saved(xr.DataArray(np.zeros((37, 37)), {"x": x, "y": degrees}, ("x", "y")))
    labels = t.sel(x=slice(-20, 10), y=slice(-20, 10)).coordinates()
    assert (labels["x"].tolist(), labels["y"].tolist()) == ([340, 350, 0, 10], [0, 10])


@pytest.mark.parametrize("calendar", CALENDARS)
def test_every_calendar(saved, calendar):
    t, x = saved(daily(calendar))
    for labels in ["2000", slice("2000-02", "2001-02-28"), x.time.values[100]]:
        assert_same(t.sel(time=labels), x.sel(time=labels))
    for field in ["year", "month", "dayofyear", "day"]:
        assert_same(t.mean(axis="time", by=f"time.{field}"), x.groupby(f"time.{field}").mean())
    seasons = x.groupby("time.season").max().sel(season=["DJF", "MAM", "JJA", "SON"])
    assert_same(t.max(axis="time", by="time.season"), seasons)
    for rule, frequency in {"monthly": "MS", "seasonal": "QS-DEC", "yearly": "YS"}.items():
        assert_same(t.sum(axis=0, by=f"time.{rule}"), x.resample(time=frequency).sum())


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_the_year_of_the_gregorian_reform(saved):
    t, x = saved(daily(start="1582-09-20", periods=60))
    assert_same(t.max(axis="time", by="time.dayofyear"), x.groupby("time.dayofyear").max())
    assert_same(t.sum(axis="time", by="time.monthly"), x.resample(time="MS").sum())


def test_periods_of_any_length_have_no_gaps(saved):
    t, x = saved(daily(start="2000-02-27T05", periods=900, freq="5h").drop_isel(time=range(9, 40)))
    for rule in ["D", "5D", "36h", "2MS", "QS", "10YS"]:
        assert_same(t.mean(axis="time", by=f"time.{rule}"), x.resample(time=rule).mean())
    assert_same(t[:9].min(axis="time", by="time.hourly"), x[:9].resample(time="h").min())
    assert_same(t.mean(axis="time", by="time.hour"), x.groupby("time.hour").mean())
    assert_same(t.mean(axis="time", by="time.quarter"), x.groupby("time.quarter").mean())


@pytest.mark.filterwarnings("ignore::cftime.CFWarning")
@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_are_cftimes(embedded, tmp_path, calendar):
    random = np.random.default_rng(7)
    for units, numbers in {
        "days since 1582-10-01": np.arange(-400, 400),
        "days since 0001-01-01": random.integers(0, 3_000_000, 2000),
        "hours since 1900-01-01 06:30:00": random.integers(-(10**7), 10**7, 500) / 3,
        "days since -4713-01-01 12:00": random.integers(2_400_000, 2_500_000, 100),
        "days since 1850-01-01": random.integers(0, 10**6, 500) / 24,
        "milliseconds since 2000-03-01": random.integers(-(10**13), 10**13, 500),
    }.items():
        time = ("time", numbers, {"units": units, "calendar": calendar})
        xr.Dataset({"v": ("time", numbers)}, {"time": time}).to_netcdf(tmp_path / "t.nc")
        ours = embedded.open(tmp_path / "t.nc").coordinates()["time"]
        theirs = cftime.num2date(numbers, units, calendar)
        if ours.dtype.kind == "M":
            assert ours.astype("M8[us]").tolist() == [
                datetime.datetime.fromisoformat(date.isoformat()) for date in theirs
            ]
        else:
            assert ours.tolist() == [
                date.isoformat().removesuffix("X" if date.microsecond == 0 else "000")
                for date in theirs
            ]


@pytest.mark.parametrize(
    "units",
    [
        "millisecs since 2000-01-01",
        "microsec since 2000-01-01",
        "common_years since 2000-01-01",
        " days\tsince 2000-01-01_06:00:00",
        "days since 2000-01-01 06:00:00 (UTC)",
    ],
)
def test_other_spellings_of_time_that_cftime_takes(embedded, tmp_path, units):
    time = ("time", [0, 7], {"units": units, "calendar": "noleap"})
    xr.Dataset({"v": ("time", [1, 2])}, {"time": time}).to_netcdf(tmp_path / "t.nc")
    later = cftime.num2date(7, units, "noleap").isoformat()
    assert embedded.open(tmp_path / "t.nc").sel(time=later).read() == 2


def test_text_and_unsorted_labels_and_positions(saved):
    coords = {"station": ["Oslo", "Bergen", "Tromsø", "a:b"], "level": [850, 1000, 500]}
    t, x = saved(xr.DataArray(np.arange(60.0).reshape(4, 3, 5), coords, [*coords, "member"]))
    for labels in [
        {"station": "Tromsø"},
        {"station": ["a:b", "Oslo"], "level": slice(1000, 500)},
        {"station": slice("Bergen", None), "member": slice(1, 3)},
        {"member": -1},
    ]:
        assert_same(t.sel(labels), x.sel(labels))
    with pytest.raises(ValueError, match="not sorted"):
        t.sel(level=slice(600, 900))
    with pytest.raises(ValueError, match="text, of which none is nearest"):
        t.sel(station="Osl", method="nearest")


def test_weights_and_groups_in_a_call_and_in_a_graph(client, saved):
    t, x = saved(daily())
    box = x.sel(lat=slice(70, 35))
    means = box.weighted(np.cos(np.deg2rad(box.lat))).mean(("lat", "lon"))
    expected = means.groupby("time.month").mean()
    ours = t.sel(lat=slice(70, 35))
    options = {"axis": ("lat", "lon"), "by": "time.month"}
    eager = client.mean(ours, weights="coslat", **options)
    np.testing.assert_allclose(eager, expected, rtol=1e-14)
    lazy = ours.mean(weights="cos(lat)", **options)
    assert lazy.dims == ("month",)
    np.testing.assert_array_equal(lazy.compute(), eager)
    assert lazy.sel(month=7).compute() == eager[6]
    with client.put(ours) as stored:
        np.testing.assert_array_equal(client.mean(stored, weights="coslat", **options), eager)


def test_a_list_of_labels_keeps_the_units_and_the_calendar(tmp_path):
    cube = daily("noleap", periods=10)
    source = xr.Dataset({"t2m": cube, "issued": ("time", cube.time.values[::-1])})
    source.to_zarr(tmp_path / "in.zarr", consolidated=False)
    days = ["1999-11-21", "1999-11-25"]
    picked = {name: tenfold.open(tmp_path / "in.zarr", name).sel(time=days) for name in source}
    tenfold.save(tmp_path / "out.zarr", {**picked, "mean": picked["t2m"].mean("time")})
    saved = xr.open_zarr(tmp_path / "out.zarr", consolidated=False, chunks=None)
    assert saved.issued.values.tolist() == source.issued.values[[1, 5]].tolist()
    assert saved.t2m.attrs == saved["mean"].attrs == {"units": "K", "long_name": "temperature"}


def test_a_mean_of_packed_values_does_not_take_the_units_of_unpacked_ones(tmp_path):
    x = xr.DataArray([271.0, 273.0], dims="time", name="t", attrs={"units": "K"})
    packing = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 270, "_FillValue": -1}
    x.to_netcdf(tmp_path / "packed.nc", encoding={"t": packing})
    for decode, expected in [(True, (272, {"units": "K"})), (False, (4, {}))]:
        mean = tenfold.open(tmp_path / "packed.nc", decode=decode).mean()
        tenfold.save(tmp_path / "mean.nc", {"t": mean}, overwrite=True)
        saved = xr.load_dataarray(tmp_path / "mean.nc")
        assert (saved.item(), saved.attrs) == expected


def test_joined_files_and_numpys_dates(client, folder):
    x = daily().convert_calendar("standard", use_cftime=False)
    for year, part in x.groupby("time.year"):
        part.to_netcdf(folder / f"{year}.nc")
    t = client.open(f"{folder.name}/*.nc", concat="time").sel(time=slice("2000-12", "2001-01"))
    expected = x.sel(time=slice("2000-12", "2001-01")).groupby("time.year").mean()
    assert_same(t.mean(axis="time", by="time.year"), expected)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda t: t.sel(lat=55), r"axis 'lat': it has no label '55'; it runs from 80 to 0"),
        (
            lambda t: t.sel(time=slice("2020", None)),
            "nothing in that range; it runs from 1999-11-20",
        ),
        (lambda t: t[:, ::-1].sel(lat=slice(70, 35)), "start comes after its stop"),
        (lambda t: t.sel(time="2000-02-29"), "its calendar has no date '2000-02-29'"),
        (lambda t: t.sel(time=slice(None, "200007")), "'200007' is not a date"),
        (lambda t: t.sel(lat="north"), "'north' is not a number"),
        (lambda t: t.sel(level=1), "no axis is called 'level'"),
        (lambda t: t.mean(by="time.week"), "neither a field"),
        (lambda t: t.mean(by="time.0D"), "neither a field"),
        (lambda t: t.mean(by="time.min"), "the limit is 1048576"),
        (lambda t: t.mean(by="lat.month"), "holds no dates"),
        (lambda t: t.mean(by="time.month", groups=12), "takes no others"),
        (lambda t: t.mean(weights="cos(lon)"), "350, which is no latitude"),
        (lambda t: t[:, 0].mean(weights="coslat"), "no axis is latitude"),
        (lambda t: t.coarsen({0: 2}).mean(by="time.month"), "windows are the groups"),
        (
            lambda t: tenfold.partial(t, "sum", by="time.year", full_shape=t.shape, origin=[0] * 3),
            "groups of its own",
        ),
    ],
)
def test_what_cannot_be_asked_says_why(embedded, noleap, ask, message):
    with pytest.raises(tenfold.InvalidArgumentError, match=message):
        ask(embedded.open(noleap))


@pytest.fixture(scope="module")
def noleap(tmp_path_factory):
    path = tmp_path_factory.mktemp("coordinates") / "noleap.nc"
    daily("noleap").to_netcdf(path)
    return path


def test_a_caller_browses_only_its_own_mounts(start_server, tmp_path):
    (tmp_path / "a/sub").mkdir(parents=True)
    (tmp_path / "b").mkdir()
    (tmp_path / "a/.hidden").touch()
    daily(periods=2).to_dataset().to_zarr(tmp_path / "a/cube", consolidated=False)
    (tmp_path / "a/cube.zarr").mkdir()
    names = [f"{number:04}.npy" for number in range(1500)]
    for name in names:
        (tmp_path / "a/sub" / name).touch()
    (tmp_path / "tokens").write_text(f"{'a' * 20} name=ann mounts=a\n{'b' * 20}\n")
    mounts = f"a={tmp_path / 'a'},b={tmp_path / 'b'}"
    flags = ("--mount", mounts, "--data-root", tmp_path, "--token-file", tmp_path / "tokens")
    address = start_server(*flags).address
    with tenfold.Client(address, token="b" * 20) as anyone:
        assert [entry.path for entry in anyone.browse()] == [".", "a:", "b:"]
        assert [entry.path for entry in anyone.browse(".")] == ["a", "b", "tokens"]
    with tenfold.Client(address, token="a" * 20) as ann:
        assert ann.browse() == [("a", "a:", True)]
        assert ann.browse("a:") == [
            ("cube", "a:cube", True),
            ("cube.zarr", "a:cube.zarr", False),
            ("sub", "a:sub", True),
        ]
        assert [entry.name for entry in ann.browse("a:sub")] == names
        assert ann.browse("a:cube").is_dataset
        assert ann.browse("a:sub/0000.npy").is_dataset
        assert ann.browse("a:cube.zarr") == []
        with pytest.raises(tenfold.NotFoundError, match="no such folder"):
            ann.browse("a:absent")
        for path in ("b:", ".", "a:../b", "a:.."):
            with pytest.raises(tenfold.AccessError):
                ann.browse(path)


def test_a_bucket_is_browsed(embedded, site):
    for key in ("top.nc", "era/x.zarr/zarr.json", "era/y.nc"):
        site.put(f"/bucket/{key}", b"{}")
    assert embedded.browse("s3://bucket/era") == [
        ("x.zarr", "s3://bucket/era/x.zarr", False),
        ("y.nc", "s3://bucket/era/y.nc", False),
    ]
    assert embedded.browse("s3://bucket/era/x.zarr").is_dataset
    assert embedded.browse("s3://bucket/top.nc").is_dataset
