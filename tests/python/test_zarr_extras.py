"""Zarr in a zip, the lossy filters, OME's axes and nodata, against what zarr itself reads."""

import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr import codecs
from zarr.codecs import numcodecs as wrapped

import tenfold
from tenfold_xarray_backend import TenfoldBackend
from tests.python.test_formats import (
    assert_bits,
    check,
    pick,
    random_array,
    random_box,
    random_chunks,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::zarr.errors.ZarrUserWarning", "ignore:Duplicate name"
)


@pytest.mark.parametrize("seed", range(24))
def test_zarr_in_a_zip(embedded, tmp_path, site, seed):
    rng = np.random.default_rng([4, seed])
    x = random_array(rng, least_rank=1)
    chunks, version = random_chunks(rng, x.shape, 2), 2 + seed % 2
    options = {"shards": tuple(2 * n for n in chunks)} if seed % 4 == 3 else {}
    if rng.random() < 0.5:
        options["compressors"] = None
    box, expected = random_box(rng, x.shape), np.ones_like(x)
    expected[box] = x[box]

    def write(store):
        group = zarr.open_group(store, mode="w", zarr_format=version, attributes={"by": "me"})
        array = group.create_group("run").create_array(
            "x", shape=x.shape, dtype=x.dtype, chunks=chunks, fill_value=1, **options
        )
        array[box] = x[box]

    path = tmp_path / "x.zip"
    if seed % 3 == 0:
        write(tmp_path / "x.zarr")
        shutil.make_archive(tmp_path / "x", "zip", tmp_path, "x.zarr")
    else:
        method = pick(rng, [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
        with zarr.storage.ZipStore(path, mode="w", compression=method) as store:
            write(store)
    site.put(f"/bucket/{seed}.zip", path.read_bytes())
    for where in path, f"s3://bucket/{seed}.zip":
        opened = embedded.open_all(where)
        assert (list(opened), opened.attrs) == (["run/x"], {"by": "me"})
        check(embedded, rng, opened["run/x"], expected)


@pytest.mark.parametrize(
    ("prefix", "separator"), [("data/run/x.zarr/", "/"), ("./x/", "/"), ("", "\\"), ("x\\", "\\")]
)
def test_a_store_as_other_programs_zip_it(embedded, tmp_path, prefix, separator):
    x = np.arange(16).reshape(4, 4)
    zarr.open_group(tmp_path / "x", mode="w").create_array("a", data=x, chunks=(2, 2))
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for path in filter(lambda path: path.is_file(), (tmp_path / "x").rglob("*")):
            member = zipfile.ZipInfo(
                prefix + separator.join(path.relative_to(tmp_path / "x").parts)
            )
            member.create_system = 3 if separator == "/" else 0
            archive.writestr(member, path.read_bytes())
    assert_bits(embedded.open(tmp_path / "x.zip", "a").read(), x)


def test_names_in_a_zip_s_old_code_page(embedded, tmp_path):
    np.savez(tmp_path / "x.npz", **{"n" * 128: np.ones(2)})
    whole = (tmp_path / "x.npz").read_bytes()
    (tmp_path / "x.npz").write_bytes(whole.replace(b"n" * 128, bytes(range(128, 256))))
    with np.load(tmp_path / "x.npz") as theirs:
        assert list(embedded.open_all(tmp_path / "x.npz")) == list(theirs)


def test_zipped_datasets_are_joined_and_checked(client, folder):
    for year in 1, 0:
        days = xr.Dataset(
            {"t": (("time", "site"), np.full((3, 2), 1000.0 + year))},
            {"time": np.arange(3) + 3 * year, "site": np.array(["a", "b"], object)},
        )
        with zarr.storage.ZipStore(folder / f"{1 - year}.zip", mode="w") as store:
            days.to_zarr(store, consolidated=False, encoding={"t": {"compressors": None}})
    t = client.open(f"{folder.name}/*.zip", "t", concat="time")
    assert client.mean(t, axis="site").tolist() == [1000] * 3 + [1001] * 3
    whole = (folder / "0.zip").read_bytes()
    (folder / "0.zip").write_bytes(whole.replace(np.float64(1001).tobytes(), bytes(8), 1))
    with pytest.raises(tenfold.InvalidArgumentError, match="changed"):
        client.sum(t)
    with pytest.raises(tenfold.Error, match=r"'c/0/0' of 't' in '0.zip'.*checksum") as caught:
        client.sum(client.open(f"{folder.name}/0.zip", "t"))
    assert caught.value.code == "DATA_LOSS"


def scaling(dtype, astype, scale=7.3, offset=-0.1):
    return "FixedScaleOffset", {"scale": scale, "offset": offset, "dtype": dtype, "astype": astype}


LOSSY = [
    ("f4", [("BitRound", {"keepbits": 5})]),
    ("f8", [("Quantize", {"digits": 1, "dtype": "f8"})]),
    *(("f8", [scaling("f8", astype)]) for astype in ("i2", "i8", "f2", "f4", "f8")),
    ("f4", [scaling("f4", "u1", 2, -60)]),
    ("f2", [scaling("f2", "i4")]),
    ("i4", [scaling("i4", "i2", 0.3, 5)]),
    ("f4", [scaling("f4", "i4"), ("Delta", {"dtype": "i4"})]),
]


def write_filtered(path, rng, dtype, **options):
    """Gives what zarr reads."""
    x = rng.uniform(-50, 50, (45, 70)).astype(dtype)
    stored = zarr.create_array(path, shape=x.shape, dtype=dtype, chunks=(40, 30), **options)
    stored[:, 31:] = x[:, 31:]
    return zarr.open_array(path)[...]


@pytest.mark.parametrize(
    ("dtype", "filters"),
    [
        *LOSSY,
        ("f8", [("Quantize", {"digits": 2, "dtype": "f8", "astype": "f2"})]),
        (">f4", [scaling(">f4", ">i2")]),
    ],
)
def test_the_filters_of_zarr_2(embedded, tmp_path, dtype, filters):
    rng = np.random.default_rng(5)
    made = [getattr(numcodecs, name)(**options) for name, options in filters]
    expected = write_filtered(tmp_path, rng, dtype, zarr_format=2, filters=made, fill_value=3)
    check(embedded, rng, embedded.open(tmp_path), expected)


SCALED = [
    *((dtype, {"scale": 0.3, "offset": 1.7}) for dtype in ("f2", "f4", "f8")),
    *((dtype, {"scale": scale, "offset": 9}) for dtype, scale in [("i2", 3), ("i8", -1)]),
]


@pytest.mark.parametrize(
    ("dtype", "filters", "layout"),
    [
        *(
            (*case, layout)
            for case in (*LOSSY[:3], LOSSY[-1], *SCALED)
            for layout in ("little", "big", "sharded")
        ),
        *((*case, "filtered shards") for case in SCALED[1::2]),
    ],
)
def test_the_filters_of_zarr_3(embedded, tmp_path, dtype, filters, layout):
    rng = np.random.default_rng(6)
    if isinstance(filters, dict):
        made = [codecs.ScaleOffset(**filters), codecs.TransposeCodec(order=(1, 0))]
    else:
        made = [getattr(wrapped, name)(**options) for name, options in filters]
    options = {"filters": made, "fill_value": 3}
    if layout == "sharded":
        options["shards"] = (80, 60)
    elif layout == "filtered shards":
        options |= {"filters": made[:1], "serializer": codecs.ShardingCodec(chunk_shape=(10, 10))}
    else:
        options["serializer"] = codecs.BytesCodec(endian=layout)
    expected = write_filtered(tmp_path, rng, dtype, **options)
    assert_bits(embedded.open(tmp_path).read(), expected)


def test_integers_that_do_not_unscale_are_damaged(embedded, tmp_path):
    filters = [codecs.ScaleOffset(scale=2)]
    zarr.create_array(tmp_path, data=np.ones(2, "u1"), filters=filters, compressors=None)
    (tmp_path / "c/0").write_bytes(b"\2\3")
    with pytest.raises(tenfold.Error, match=r"'c/0'.*scale_offset"):
        embedded.open(tmp_path).read()


@pytest.mark.parametrize("version", ["0.3", "0.4", "0.5"])
def test_ome_names_the_axes_of_each_level(client, folder, version):
    axes = list("cyx") if version == "0.3" else [{"name": name} for name in "cyx"]
    attrs = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}, {"path": "s1"}]}]}
    is_new = version == "0.5"
    root = zarr.open_group(folder / "x.zarr", mode="w", zarr_format=2 + is_new)
    image = root.create_group("well", attributes={"ome": attrs} if is_new else attrs)
    for name in "0", "s1", "other2":
        image.create_array(name, data=np.ones((2, 3, 4)))
    opened = client.open_all(f"{folder.name}/x.zarr")
    assert {name: t.dims for name, t in opened.items()} == {
        "well/0": ("c", "y", "x"),
        "well/other2": None,
        "well/s1": ("c", "y", "x"),
    }
    level = client.open(f"{folder.name}/x.zarr/well/0")
    assert client.sum(level, axis=("y", "x")).tolist() == [12, 12]


@pytest.mark.parametrize(("dtype", "nodata"), [("u2", 0), ("i2", -9999), ("f4", np.nan)])
@pytest.mark.parametrize("version", [2, 3])
def test_nodata_is_missing(client, folder, dtype, nodata, version):
    x = np.array([nodata, 2, 4], dtype)
    zarr.create_array(folder / "x", data=x, attributes={"nodata": nodata}, zarr_format=version)
    assert client.mean(client.open(f"{folder.name}/x")) == 3
    assert client.count(client.open(f"{folder.name}/x", decode=False)) == 3


def test_nodata_in_xarray_and_in_a_saved_copy(tmp_path):
    x = np.zeros(3_000_000, "u1")
    x[-2:] = 2, 4
    with zarr.storage.ZipStore(tmp_path / "x.zip", mode="w") as store:
        xr.Dataset({"band": ("x", x, {"nodata": 0})}).to_zarr(store, consolidated=False)
    band = xr.open_dataset(tmp_path / "x.zip", engine=TenfoldBackend).band
    np.testing.assert_array_equal(band[-3:], [np.nan, 2, 4])
    tenfold.save(tmp_path / "copy.zarr", {"band": tenfold.open(tmp_path / "x.zip")[-3:]})
    assert tenfold.mean(tenfold.open(tmp_path / "copy.zarr", "band")) == 3
