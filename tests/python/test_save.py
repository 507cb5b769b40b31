"""What a save writes, as xarray, zarr, netCDF4, h5py and NumPy read it."""

import json

import cftime
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import tenfold
from tests.client.pages import blocks
from tests.support.servers import Server

LABELLED = pytest.mark.parametrize("ending", ["zarr", "nc"])
NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture(scope="module")
def writable(tmp_path_factory):
    top = tmp_path_factory.mktemp("writable")
    with Server("--mount", f"out={top}#writable", "--max-message-size", "64KiB") as server:
        yield top, server


class Desk:
    """A client, and a fresh directory in which it may write."""

    def __init__(self, client, directory, prefix):
        self.client, self.directory, self._prefix = client, directory, prefix

    def path(self, name):
        return f"{self._prefix}/{name}"

    def open(self, name, *more, **options):
        return self.client.open(self.path(name), *more, **options)

    def save(self, name, tensors, **options):
        self.saved = self.client.save(self.path(name), tensors, **options)
        return self.directory / name


@pytest.fixture
def desk(way, writable, tmp_path):
    if way == "embedded":
        yield Desk(tenfold, tmp_path, tmp_path)
        return
    top, server = writable
    (top / tmp_path.name).mkdir()
    with tenfold.Client(server.address, timeout=120) as client:
        yield Desk(client, top / tmp_path.name, f"out:{tmp_path.name}")


def load(path, **options):
    return xr.load_dataset(path, engine="zarr" if path.suffix == ".zarr" else "netcdf4", **options)


def weather(calendar="noleap"):
    tas = np.random.default_rng(1).normal(280, 9, (48, 5, 7)).astype("f4")
    tas[:24, 0, 0] = np.nan
    time = xr.date_range("2001-02-27", periods=48, freq="h", calendar=calendar, use_cftime=True)
    coords = {"time": time, "lat": ("lat", np.linspace(-60, 60, 5), {"units": "degrees_north"})}
    return xr.Dataset({"tas": (("time", "lat", "lon"), tas, {"units": "K"})}, coords)


@LABELLED
def test_a_job_keeps_its_names_and_coordinates(desk, ending):
    source = weather()
    source.to_netcdf(desk.directory / "in.nc", encoding={"tas": {"chunksizes": (5, 5, 3)}})
    t, day = desk.open("in.nc", "tas"), np.arange(48) // 24
    days = [cftime.DatetimeNoLeap(2001, 2, 27), cftime.DatetimeNoLeap(2001, 2, 28)]
    daily = t.max(axis="time", by=day[:, None, None])
    variables = {
        "tas": t[6::2],
        "high": tenfold.Variable(daily, ("day", "lat", "lon"), {"units": "K"}),
        "top": t.max(),
    }
    coords = {"day": days, "zone": ("lat", list("abcdé")), "height": 2.0, "model": "one"}
    path = desk.save(f"new/out.{ending}", variables, coords=coords, attrs={"title": "Highs"})
    high = source.tas.coarsen(time=24).max().values
    expected = source.isel(time=slice(6, None, 2)).assign(
        high=(("day", "lat", "lon"), high, {"units": "K"}),
        top=((), source.tas.max().data, {"units": "K"}),
    )
    expected = expected.assign_coords(coords).assign_attrs(title="Highs")
    xr.testing.assert_identical(load(path), expected)
    again = desk.open(f"new/out.{ending}", "high")
    assert again.dims == ("day", "lat", "lon")
    assert again.chunks == desk.saved.chunks["high"]
    np.testing.assert_array_equal(again.read().mask, np.isnan(high))


@LABELLED
def test_a_dataset_comes_back_as_it_was(desk, ending):
    source = weather("360_day").assign_attrs(
        none="", text="naïve", count=3, sizes=[1.5, 2], names=["a", "b"], large=2**63
    )
    source["seen"] = (
        "lon",
        pd.to_datetime(["2020-01-01T00:00:00.000000001", None] * 3 + ["1960"], format="ISO8601"),
    )
    source["lasted"] = "lon", np.arange(7).astype("m8[s]")
    source["wet"] = source.tas > 280
    source["nothing"] = ("empty", "lat"), np.zeros((0, 5), "i2")
    source.coords["area"] = ("lat", "lon"), np.arange(35.0).reshape(5, 7), {"units": "m2"}
    source.coords["member"] = ["r1", "r2"]
    found = load(desk.save(f"a.{ending}", source, chunks={"time": 10, "lon": 4}))
    xr.testing.assert_identical(found, source)
    assert found.wet.dtype == bool
    assert desk.saved.chunks["tas"] == (10, 5, 4)
    one = source.tas.isel(time=3)
    xr.testing.assert_identical(load(desk.save(f"c.{ending}", one)).tas, one)
    # An array's own labels follow it through lazy steps.
    found = load(desk.save(f"b.{ending}", {"twice": tenfold.lazy(source.tas)[3:] * 2}))
    xr.testing.assert_equal(found.twice, source.tas[3:] * 2)


@LABELLED
def test_every_dtype_keeps_its_values_and_its_missing_marks(desk, ending):
    values = np.arange(77).reshape(7, 11)
    plain = {dtype: values.astype(dtype) for dtype in NUMBERS} | {"b": values % 3 == 0}
    if ending == "zarr":
        plain["c16"] = values * (1 + 2j)
    marked = {f"{name}m": np.ma.array(x, mask=values % 5 == 1) for name, x in plain.items()}
    path = desk.save(f"a.{ending}", plain | marked, chunks=(3, 4))
    found, ours = load(path), desk.client.open_all(desk.path(path.name))
    for name, x in plain.items():
        assert found[name].dtype == ("f4" if (name, ending) == ("f2", "nc") else x.dtype)
        np.testing.assert_array_equal(found[name], x)
        np.testing.assert_array_equal(found[f"{name}m"], np.where(values % 5 == 1, np.nan, x))
        assert ours[name].read().tolist() == x.tolist()
        assert ours[f"{name}m"].read().tolist() == marked[f"{name}m"].tolist()


def test_netcdf_s_default_fill_is_saved_as_a_value(desk):
    dtypes = [dtype for dtype in NUMBERS if dtype != "f2"]
    plain = {dtype: np.array([1, netCDF4.default_fillvals[dtype]], dtype) for dtype in dtypes}
    path = desk.save("a.nc", plain | {"scalar": np.uint16(65535)})
    found = load(path)
    for name, x in plain.items():
        assert not desk.open("a.nc", name).may_miss
        for values in (desk.open("a.nc", name).read(), found[name].values):
            np.testing.assert_array_equal(values, x, strict=True)
    assert desk.open("a.nc", "scalar").read() == 65535
    # What another writer adds and leaves unwritten is still missing.
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("later", "u2", "dim_0")[0] = 7
    assert desk.open("a.nc", "later").read().tolist() == [7, None]


@LABELLED
def test_integers_with_none_missing_stay_integers(desk, ending):
    ids = 2**60 + np.arange(7)
    xr.Dataset({"id": ("x", ids)}).to_netcdf(desk.directory / "in.nc")
    t = desk.open("in.nc", "id")
    assert t.may_miss
    found = load(desk.save(f"a.{ending}", {"id": t, "moved": (t % 8).shift(-1, "x")}, chunks=[3]))
    np.testing.assert_array_equal(found.id.values, ids, strict=True)
    np.testing.assert_array_equal(found.moved.values, [1, 2, 3, 4, 5, 6, np.nan])


def test_a_save_in_stages_declares_a_fill_as_a_whole_one_does(tmp_path):
    tensors = {name: np.ma.array([1, 2], mask=[False, name == "gap"]) for name in ("full", "gap")}
    with tenfold.begin_save(tmp_path / "a.zarr", tensors) as draft:
        draft.write(tensors, [0])
    for consolidated in (True, False):
        found = load(tmp_path / "a.zarr", consolidated=consolidated)
        np.testing.assert_array_equal(found.full.values, np.array([1, 2]), strict=True)
        np.testing.assert_array_equal(found.gap.values, [1, np.nan])


def test_an_element_is_never_taken_for_a_missing_one(desk):
    x = np.ma.array(np.array([0, 255, 7], "u1"), mask=[0, 0, 1])
    with pytest.raises(ValueError, match=r"'x': an element is 255.*give a fill_value"):
        desk.save("a.nc", {"x": x})
    with pytest.raises(ValueError, match=r"is missing.*give a fill_value"):
        desk.save("a.npy", x)
    assert not list(desk.directory.iterdir())
    with netCDF4.Dataset(desk.save("a.nc", {"x": tenfold.Variable(x, fill_value=7)})) as file:
        assert file["x"][:].tolist() == [0, 255, None]
    # A file's own fill is known not to occur.
    with netCDF4.Dataset(desk.save("b.nc", {"x": desk.open("a.nc", "x")})) as file:
        assert file["x"][:].tolist() == [0, 255, None]
    assert np.load(desk.save("a.npy", tenfold.Variable(x, fill_value=9))).tolist() == [0, 255, 9]


@LABELLED
def test_packed_values_are_decoded_just_once(desk, ending):
    source = weather().fillna(280)
    packing = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 280.0, "_FillValue": -1000}
    source.to_netcdf(desk.directory / "in.nc", encoding={"tas": packing})
    for decode in (True, False):
        path = desk.save(f"{decode}.{ending}", {"tas": desk.open("in.nc", "tas", decode=decode)})
        xr.testing.assert_identical(load(path), load(desk.directory / "in.nc"))


@pytest.mark.parametrize(
    ("compression", "codec"),
    [(None, "blosc"), ("zstd", "zstd"), ("deflate", "gzip"), ("none", "bytes")],
)
def test_zarr_compression(desk, compression, codec):
    x = np.arange(60_000, dtype="i4").reshape(200, 300) // 7
    level = None if compression == "none" else 3
    path = desk.save("a.zarr", {"x": x}, chunks=(64, -1), compression=compression, level=level)
    np.testing.assert_array_equal(zarr.open_group(path, mode="r")["x"][:], x)
    metadata = json.loads((path / "x/zarr.json").read_text(), parse_constant=pytest.fail)
    assert metadata["codecs"][-1]["name"] == codec
    sizes = [(path / f"x/c/{row}/0").stat().st_size for row in range(4)]
    assert sum(sizes) == desk.saved.stored_bytes
    assert (sum(sizes) < x.nbytes / 4) == (compression != "none")


@pytest.mark.parametrize("compression", [None, "zstd", "none"])
def test_netcdf_is_what_its_own_library_makes(desk, compression):
    x = np.arange(60_000.0).reshape(200, 300)
    variables = {"x": (("row", "column"), x), "y": ("column", x[0])}
    options = {"coords": {"row": np.arange(200)}, "chunks": {"row": 3, "column": 70}}
    path = desk.save("a.nc", variables, compression=compression, **options)
    np.testing.assert_array_equal(desk.open("a.nc", "x").read(), x)
    with h5py.File(path) as file:
        assert [scales[0].name for scales in file["x"].dims] == ["/row", "/column"]
        assert h5py.h5ds.is_attached(file["y"].id, file["column"].id, 0)
        assert file["x"].id.get_num_chunks() == 67 * 5
    if compression == "zstd":
        return  # The other readers need a plugin.
    with netCDF4.Dataset(path, "a") as file:
        assert (file.data_model, list(file.variables)) == ("NETCDF4", ["x", "y", "row"])
        assert file["x"].chunking() == [3, 70]
        assert file["x"].filters()["zlib"] == file["x"].filters()["shuffle"] == (not compression)
        file["x"][5] = x[5] = np.random.default_rng(0).random(300)
        file.createVariable("z", "f4", ["row"])[:] = 1
    np.testing.assert_array_equal(load(path).x, x)


def test_npy(desk):
    x = np.random.default_rng(2).random((9, 70, 3000)).astype("f4")
    zarr.create_array(desk.directory / "in.zarr", data=x, chunks=(9, 30, 100), compressors=None)
    times = np.array(["2001-01", "NaT"], "M8[D]")
    cases = [
        (desk.open("in.zarr"), x),
        (desk.open("in.zarr").T[::-2], x.T[::-2]),
        (np.ma.array([1.0, 2], mask=[1, 0]), np.array([np.nan, 2])),
        (xr.DataArray([1, 2], {"x": [5, 6]}, attrs={"units": "m"}), np.array([1, 2])),
        *((same, same) for same in (times, np.array(1j), np.zeros((3, 0), bool))),
    ]
    for given, expected in cases:
        found = np.load(desk.save("a.npy", given, overwrite=True))
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_any_chunks_become_any_others_in_any_memory(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(40, 130, 3)
    x = random.integers(-99, 99, shape).astype("f8")

    def chunks():
        return tuple(int(n // random.choice([1, 1, 2, 3, 7])) for n in shape)

    zarr.create_array(tmp_path / "in.zarr", data=x, chunks=chunks(), compressors=None)
    t, label = tenfold.open(tmp_path / "in.zarr"), np.arange(shape[0]) // 2
    sums = np.add.reduceat(x, np.arange(0, shape[0], 2))
    cases = {
        "same": (t, x),
        "later": (t[3:, 1:], x[3:, 1:]),
        "earlier": (t[:-3] * 2, x[:-3] * 2),
        "pairs": (t.sum(axis=0, by=label[:, None, None]), sums),
        "centred": (t - t.max(axis=0), x - x.max(axis=0)),
    }
    names = random.choice(list(cases), 3, replace=False).tolist()
    variables = {
        n: tenfold.Variable(cases[n][0], chunks=chunks() if seed % 4 else None) for n in names
    }
    tenfold.set_working_memory([0, 1 << 20, 1 << 22][seed % 3])
    try:
        path = tmp_path / ("out.nc" if seed % 2 else "out.zarr")
        tenfold.save(path, variables, compression="none")
    finally:
        tenfold.set_working_memory(0)
    found = load(path)
    for name in names:
        np.testing.assert_array_equal(found[name], cases[name][1])


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("saving.md", "python")), {})
    xr.testing.assert_identical(load(tmp_path / "parts.zarr"), load(tmp_path / "hourly.nc"))


ROW = np.arange(3.0)


@pytest.mark.parametrize(
    ("name", "tensors", "options", "message"),
    [
        ("a.txt", ROW, {}, "format: .* ends in none of"),
        ("a.zarr", {}, {}, "variables: there are 0"),
        ("a.zarr", {"../x": ROW}, {}, r"variables\[0\].name: .* no name for Zarr"),
        ("a.nc", {"-x": ROW}, {}, "no NetCDF name"),
        ("a.nc", {"x": ROW * 1j}, {}, "no complex numbers"),
        ("a.nc", ROW, {"attrs": {"CLASS": 1}}, "keeps the attribute 'CLASS'"),
        ("a.nc", ROW, {"compression": "blosc"}, "compression: NetCDF is saved with"),
        ("a.nc", ROW, {"level": 10}, "level: 10 is out of range"),
        ("a.npy", {"x": ROW, "y": ROW}, {}, "holds one variable"),
        ("a.npy", ROW, {"attrs": {"a": 1}}, "has no attributes"),
        ("a.zarr", ROW, {"chunks": (0,)}, r"chunks: 'data': \(0,\) does not suit"),
        ("a.zarr", ROW, {"chunks": {"time": 1}}, "'time', which is no dimension"),
        ("a.zarr", {"x": ("t", ROW), "y": ("t", ROW[1:])}, {}, "'t' has extent 2, but 3"),
        ("a.zarr", {"x": ("t", ROW)}, {"coords": {"tme": ROW}}, "no dimension has its name"),
        ("a.zarr", {"x": ("t", ROW), "t": ("u", ROW)}, {}, "must lie along just that one"),
        ("a.zarr", tenfold.Variable(ROW.astype("u1"), fill_value=-1), {}, "-1 is no uint8"),
    ],
)
def test_what_cannot_be_saved_says_why(desk, name, tensors, options, message):
    with pytest.raises(ValueError, match=message):
        desk.save(name, tensors, **options)
    assert not list(desk.directory.iterdir())


def test_variables_must_agree_on_a_coordinate(desk):
    weather().to_netcdf(desk.directory / "in.nc")
    for t in (desk.open("in.nc", "tas"), tenfold.lazy(weather().tas)):
        with pytest.raises(ValueError, match=r"'time'.* differs from another variable's"):
            desk.save("a.zarr", {"early": t[:5], "late": t[5:10]})


def curvilinear():
    grid = np.arange(12.0).reshape(3, 4)
    coords = {
        "time": [0, 1],
        "lat": (("y", "x"), grid, {"units": "degrees_north"}),
        "lon": (("x", "y"), -grid.T),
        "member": ("time", [7, 9]),
        "row": ("y", ["a", "b", "c"]),
        "height": 2.0,
    }
    return xr.DataArray(np.arange(24.0).reshape(2, 3, 4), coords, ("time", "y", "x"), "sst")


@pytest.mark.parametrize("source", ["nc", "zarr", "memory"])
def test_auxiliary_coordinates_follow_a_tensor(desk, source):
    x = curvilinear()
    x.to_netcdf(desk.directory / "in.nc")
    x.to_zarr(desk.directory / "in.zarr")
    t = tenfold.lazy(x) if source == "memory" else desk.open(f"in.{source}", "sst")
    for tensor, expected in (
        (t, x),
        ((t - t.mean(axis="time"))[:, 1:, ::-2].T, (x - x.mean("time"))[:, 1:, ::-2].T),
        (t.take([3, 0, 3], "x").max(axis="time"), x[..., [3, 0, 3]].max("time")),
        (t.sum(axis="x"), x.sum("x")),
        (t.diff(axis="x"), x.diff("x")),
        (t[..., 1:] - t[..., :-1], x[..., 1:] - x[..., :-1]),
        (t.coarsen({"x": 2}).max(), x.drop_vars(["lat", "lon"]).coarsen(x=2).max()),
        (t[:, 1], x[:, 1]),
    ):
        found = load(desk.save("a.nc", {"sst": tensor}, overwrite=True)).sst
        xr.testing.assert_equal(found.transpose(*found.dims), expected.transpose(*found.dims))
        assert found.dims == expected.dims
        assert "lat" not in found.coords or found.lat.attrs == x.lat.attrs
    found = load(desk.save("b.zarr", {"low": t.min(axis="time"), "sst": t}))
    xr.testing.assert_equal(found.sst, x.drop_vars("height"))
    with pytest.raises(ValueError, match=r"'l(at|on)' of 'b' differs from another variable's"):
        desk.save("c.nc", {"a": t, "b": t[..., ::-1]})


def test_a_listed_coordinate_may_be_absent(desk):
    curvilinear().to_netcdf(desk.directory / "in.nc")
    with netCDF4.Dataset(desk.directory / "in.nc", "a") as file:
        file["sst"].coordinates = "time gone lat"
    found = load(desk.save("a.nc", {"sst": desk.open("in.nc", "sst")}))
    assert set(found.coords) - {"row"} == {"time", "lat"}


def test_an_array_s_labels_never_replace_a_file_s(desk):
    source = weather()
    source.to_netcdf(desk.directory / "in.nc")
    t = desk.open("in.nc", "tas")
    with pytest.raises(ValueError, match="lat"):
        desk.save("a.nc", {"a": t, "b": source.tas[:, ::-1]})
    found = load(desk.save("a.nc", {"tas": t, "b": source.tas}))
    xr.testing.assert_identical(found.tas, source.tas)


def test_missing_text_is_empty(desk):
    names = np.array(["nan", np.nan, None], object)
    assert load(desk.save("a.nc", {"names": names})).names.values.tolist() == ["nan", "", ""]
