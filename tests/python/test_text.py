"""Arrays of text read as the libraries that wrote them read them, and are never reduced."""

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
import tenfold.xarray

pytestmark = [
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning"),
]

WORDS = np.array(["Oslo", "", "São Paulo", "東京", "a b ", "🌍"] * 5).reshape(5, 6)
BYTES = np.char.encode(WORDS)


@pytest.fixture
def folder(files, tmp_path, way):
    """A fresh directory, by a path that the server knows too."""
    name = f"{tmp_path.name}-{way}"
    (files / name).mkdir()
    return (files / name).relative_to(files)


def assert_reads(tensor, expected):
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    for key in ..., (slice(None, None, -2),) * expected.ndim:
        found = tensor[key].read()
        assert (found.dtype, found.tolist()) == (expected.dtype, expected[key].tolist())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npy_and_npz(client, folder, save):
    arrays = {
        "U": WORDS,
        "S": BYTES,
        "big": WORDS.astype(">U9"),
        "fortran": np.asfortranarray(WORDS),
        "scalar": np.array("one"),
        "empty": WORDS[:0],
    }
    save(folder / "x.npz", **arrays)
    for name, words in arrays.items():
        np.save(folder / f"{name}.npy", words)
        native = words.astype(words.dtype.newbyteorder("="))
        assert_reads(client.open(folder / f"{name}.npy"), native)
        assert_reads(client.open(folder / "x.npz", name), native)


@pytest.mark.parametrize("kind", ["U", "S", "vlen"])
@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F", "compressors": numcodecs.Blosc()},
        {"zarr_format": 3},
        {"zarr_format": 3, "shards": (4, 8)},
        {"zarr_format": 3, "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    ],
)
def test_zarr(client, folder, kind, options):
    words, fill = (BYTES, b"none") if kind == "S" else (WORDS, "none")
    dtype = str if kind == "vlen" else words.dtype
    array = zarr.create_array(
        folder / "x.zarr", shape=(9, 6), dtype=dtype, chunks=(2, 4), fill_value=fill, **options
    )
    array[:5] = words
    expected = np.array(array[:].tolist(), object if kind == "vlen" else dtype)
    assert expected[8, 0] == fill
    assert_reads(client.open(folder / "x.zarr"), expected)


@pytest.mark.parametrize("options", [{}, {"chunks": (2, 4), "compression": "gzip"}])
def test_hdf5(client, folder, options):
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("fixed", data=BYTES, **options)
        file.create_dataset("vlen", data=WORDS.astype(object), dtype=h5py.string_dtype(), **options)
        file.create_dataset("unwritten", (2,), h5py.string_dtype())
        file["scalar"] = "één"
    opened = client.open_all(folder / "x.h5")
    assert_reads(opened["fixed"], BYTES)
    assert_reads(opened["vlen"], WORDS.astype(object))
    assert_reads(opened["unwritten"], np.array(["", ""], object))
    assert opened["scalar"].read().item() == "één"


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_netcdf_characters_spell_texts_where_xarray_says_so(client, folder, form):
    names = np.array([b"Oslo", b"Cairo", b""], "S6")
    with netCDF4.Dataset(folder / "x.nc", "w", format=form) as file:
        for dim, extent in {"time": None, "station": 3, "length": 6}.items():
            file.createDimension(dim, extent)
        letters = names.view("S1").reshape(3, 6)
        file.createVariable("station", "S1", ("station", "length"))[:] = letters
        file.createVariable("title", "S1", ("length",))[:] = letters[1]
        file.createVariable("flag", "S1", ("station",))[:] = [b"a", b"b", b"c"]
        file.createVariable("visited", "S1", ("time", "length"))[:2] = letters[:2]
        file.createVariable("v", "f4", ("time", "station"))[:] = np.ones((4, 3))
    with xr.open_dataset(folder / "x.nc") as expected:
        for name in "station", "title", "flag", "visited":
            tensor = client.open(folder / "x.nc", name)
            assert (tensor.dims or ()) == expected[name].dims
            assert_reads(tensor, expected[name].values)
        assert tenfold.xarray.open_dataset(folder / "x.nc", client=client).equals(expected)
    assert_reads(client.open(folder / "x.nc", "station", decode=False), letters)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_a_coordinate_of_text_selects(client, folder, suffix):
    written = xr.Dataset({"t": ("city", [5.0, 25.0, 9.0])}, {"city": ["Oslo", "Cairo", "東京"]})
    path = folder / f"x{suffix}"
    written.to_netcdf(path) if suffix == ".nc" else written.to_zarr(path)
    opened = tenfold.xarray.open_dataset(path, client=client)
    assert opened.city.values.tolist() == ["Oslo", "Cairo", "東京"]
    assert opened.t.sel(city="Cairo") == 25


def test_texts_join(client, folder):
    np.save(folder / "0.npy", np.array(["a", "b"]))
    np.save(folder / "1.npy", np.array(["long"]))
    np.save(folder / "numbers.npy", np.int32([0]))
    joined = client.open(folder / "?.npy", concat=0)
    assert_reads(joined, np.array(["a", "b", "long"]))
    again = tenfold.concatenate([joined[2:], client.open(folder / "0.npy"), joined[:1]])
    assert_reads(again, np.array(["long", "a", "b", "a"]))
    with pytest.raises(tenfold.InvalidArgumentError, match=r"numbers.*str\[1\]"):
        client.open([folder / "0.npy", folder / "numbers.npy"], concat=0)


def test_text_is_refused_by_name_wherever_numbers_are_needed(client, folder):
    np.save(folder / "x.npy", np.array(["a", "bc"]))
    text = client.open(folder / "x.npy")
    for call in (
        lambda: client.max(text),
        lambda: client.count(text[::-1]),
        lambda: client.mean([1, 2], weights=text),
        lambda: client.dot([1, 2], text),
        lambda: client.put(text),
    ):
        with pytest.raises(tenfold.InvalidArgumentError, match=r"holds text \(str\[2\]\)"):
            call()
    with pytest.raises(TypeError, match="text is not supported"):
        text.astype(int)


def test_the_size_of_text_is_bounded(client, folder):
    zarr.create_array(folder / "many.zarr", shape=(2**20 + 1,), chunks=(100,), dtype=str)
    with pytest.raises(tenfold.Error, match="over 1048576 strings"):
        client.open(folder / "many.zarr")
    with h5py.File(folder / "long.h5", "w") as file:
        file["x"] = ["x" * 2**20] * 18
    with pytest.raises(tenfold.Error, match="16777216 bytes of text"):
        client.open(folder / "long.h5").read()


def test_a_damaged_chunk_of_text_is_named(client, folder):
    array = zarr.create_array(folder / "x.zarr", shape=(2,), dtype=str, compressors=None)
    array[:] = ["Oslo", "Cairo"]
    chunk = folder / "x.zarr/c/0"
    chunk.write_bytes(chunk.read_bytes()[:-1])
    with pytest.raises(tenfold.Error, match="chunk 'c/0': it ends within a string"):
        client.open(folder / "x.zarr").read()
