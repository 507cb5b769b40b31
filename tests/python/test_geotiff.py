"""GeoTIFFs that rasterio wrote give the pixels, the masks and the places that it reads."""

import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr

import tenfold
import tenfold.xarray
from tenfold_xarray_backend import TenfoldBackend
from tests.support.images import UTM, assert_pixels, pick, random_pixels, write_raster

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]
BANDS = np.random.default_rng(0).integers(0, 200, (3, 70, 90), "u1")


@pytest.fixture
def path(folder):
    return f"{folder.name}/a.tif"


def as_rasterio_reads(path):
    with rasterio.open(path) as raster:
        bands = raster.read(masked=True)
        if set(raster.scales) != {1} or set(raster.offsets) != {0}:
            scales, offsets = (np.reshape(x, (-1, 1, 1)) for x in (raster.scales, raster.offsets))
            bands = bands * scales + offsets
    return bands[0] if len(bands) == 1 else bands


def random_options(rng, dtype):
    options = {
        "compress": pick(rng, ["none", "deflate", "lzw", "zstd", "packbits", "lzma"]),
        "nodata": pick(rng, [None, 0, 50]),
        "bigtiff": pick(rng, ["yes", "no"]),
        "sparse_ok": rng.random() < 0.5,
    }
    if options["compress"] in ("deflate", "lzw", "zstd"):
        options["predictor"] = pick(rng, [1, 2, 3] if dtype.kind == "f" else [1, 2])
    if rng.random() < 0.25:
        options["predictor"] = "yes" if options.get("predictor", 1) > 1 else "no"
        return options | {"driver": "COG", "blocksize": 128}
    options |= {"interleave": pick(rng, ["pixel", "band"]), "blockysize": pick(rng, [1, 16])}
    if options.get("predictor") != 3:
        options["endianness"] = pick(rng, ["little", "big"])
    if rng.random() < 0.5:
        options |= {"tiled": True, "blockxsize": 32, "blockysize": 16}
    return options


@pytest.mark.parametrize("seed", range(3))
def test_dtypes_layouts_and_codecs(client, folder, seed):
    rng = np.random.default_rng(seed)
    for number in range(25):
        dtype = np.dtype(pick(rng, DTYPES))
        options = random_options(rng, dtype)
        x = random_pixels(rng, (pick(rng, [1, 2, 5]), *rng.integers(1, 200, 2)), dtype)
        x[:, 10:60] = options["nodata"] or 0  # A sparse file leaves these out.
        path = write_raster(f"{folder.name}/{number}.tif", x, **options)
        print(dtype, x.shape, options)
        t = client.open(path)
        assert t.dims == ("band", "y", "x")[len(x) == 1 :]
        assert_pixels(t, as_rasterio_reads(path))
        assert_pixels(client.open(path, decode=False), as_rasterio_reads(path).data)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (BANDS, {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}),
        (BANDS, {"compress": "jpeg", "photometric": "ycbcr", "blockysize": 16}),
        (BANDS, {"compress": "jpeg", "interleave": "band"}),
        (BANDS, {"compress": "webp", "driver": "COG"}),
        (BANDS / 7, {"compress": "lerc_zstd", "max_z_error": 0.1}),
        (np.where(BANDS > 9, BANDS, np.nan).astype("f4"), {"compress": "lerc", "nodata": np.nan}),
        (BANDS.astype("u2") * 20, {"nbits": 12, "compress": "lzw"}),
        (BANDS - 3j * BANDS[::-1], {"dtype": "complex_int16", "endianness": "big"}),
        (np.where(BANDS > 9, BANDS, -3.4028235e38).astype("f4"), {"nodata": -3.4028234e38}),
    ],
)
def test_other_codecs_and_samples(path, x, options):
    write_raster(path, x, **options)
    assert_pixels(tenfold.open(path), as_rasterio_reads(path))


@pytest.mark.parametrize("compress", ["none", "ccittrle", "ccittfax3", "ccittfax4"])
def test_one_bit_is_bool(path, compress):
    write_raster(path, BANDS[:1] % 2, nbits=1, compress=compress, blockysize=16)
    assert_pixels(tenfold.open(path), BANDS[0] % 2 == 1)


@pytest.mark.parametrize("scales", [[0.1, 0.1, 0.1], [0.1, 2, 1]])
def test_scales_and_offsets(client, path, scales):
    def describe(raster):
        raster.scales, raster.offsets, raster.units = scales, [-5] * 3, ["K"] * 3
        raster.descriptions = ["red", "green", "blue"]
        raster.update_tags(scale_factor=1000, CLOUDS=0.25, TILE="007")

    write_raster(path, BANDS, nodata=7, then=describe)
    t = client.open(path)
    assert_pixels(t, as_rasterio_reads(path))
    assert list(t.attrs["long_name"]) == ["red", "green", "blue"]
    assert (t.attrs["units"], t.attrs["CLOUDS"], t.attrs["TILE"]) == ("K", 0.25, "007")
    assert_pixels(client.open(path, decode=False), BANDS)

    # A saved copy says how to scale its values only if they have not been scaled.
    for decode in (True, False):
        tenfold.save(f"{path}.nc", {"v": tenfold.open(path, decode=decode)}, overwrite=True)
        attrs = tenfold.open(f"{path}.nc", "v").attrs
        assert bool({"scales", "offsets", "scale_factor", "add_offset"} & attrs.keys()) != decode


def test_a_mask_marks_what_is_missing_and_overviews_are_not_data(client, path):
    valid = np.ones((1100, 1000), bool)
    valid[:30, 500:] = False

    def finish(raster):
        raster.write_mask(valid)
        raster.build_overviews([2, 4])

    write_raster(path, np.resize(BANDS, (2, *valid.shape)), tiled=True, then=finish)
    assert sorted(client.open_all(path)) == ["band", "epsg", "image", "x", "y"]
    assert_pixels(client.open(path), as_rasterio_reads(path))
    assert not client.open(path, decode=False).may_miss
    image = tenfold.xarray.open_dataset(path, client=client).image
    assert np.isnan(image[0, 0, -1])


@pytest.mark.parametrize("meaning", ["Area", "Point"])
@pytest.mark.parametrize(
    "transform", [UTM, rasterio.Affine(0.25, 0, -10, 0, 0.5, 40), UTM * UTM.rotation(30)]
)
def test_coordinates_are_the_centres_of_pixels(path, transform, meaning):
    write_raster(
        path, BANDS, transform=transform, then=lambda r: r.update_tags(AREA_OR_POINT=meaning)
    )
    image = xr.open_dataset(path, engine=TenfoldBackend).image
    np.testing.assert_allclose(image.attrs["transform"], transform[:6], rtol=1e-15)
    assert (image.attrs["crs"], image.epsg, image.band.values.tolist()) == (
        "EPSG:32633",
        32633,
        [1, 2, 3],
    )
    centres = transform * np.meshgrid(np.arange(90) + 0.5, np.arange(70) + 0.5)
    for name, centre in zip(("xc", "yc") if transform.b else "xy", centres, strict=True):
        found = image[name].broadcast_like(image[0]).transpose("y", "x")
        np.testing.assert_allclose(found, centre, rtol=1e-15)


def test_degrees_are_latitude_and_longitude(path):
    write_raster(path, BANDS, crs="EPSG:4326", transform=rasterio.Affine(1, 0, 0, 0, -1, 70))
    assert tenfold.open(path, "y").attrs == {"standard_name": "latitude", "units": "degrees_north"}


def test_scenes_are_stacked_and_tiles_are_joined(client, folder):
    for day, band in enumerate(BANDS):
        write_raster(folder / f"day{day}.tif", band[None], nodata=0, compress="deflate")
    t = client.open(f"{folder.name}/day*.tif", concat="time")
    assert t.dims == ("time", "y", "x")
    assert_pixels(t, np.ma.masked_equal(BANDS, 0))

    for number, (top, left) in enumerate([(35, 0), (0, 45), (0, 0), (35, 45)]):
        tile = BANDS[:, top : top + 35, left : left + 45]
        write_raster(folder / f"tile{number}.tif", tile, transform=UTM * UTM.translation(left, top))
    assert_pixels(client.open(f"{folder.name}/tile*.tif", concat=["y", "x"]), BANDS)
    joined = tenfold.xarray.open_dataset(f"{folder.name}/tile*.tif", client=client)
    np.testing.assert_array_equal(joined.image, BANDS)


@pytest.mark.parametrize(
    ("other", "named"),
    [({"transform": UTM * UTM.translation(1, 0)}, "'x'"), ({"crs": "EPSG:32634"}, "'epsg'")],
)
def test_scenes_of_other_places_are_not_stacked(folder, other, named):
    paths = [write_raster(folder / "a.tif", BANDS), write_raster(folder / "b.tif", BANDS, **other)]
    with pytest.raises(ValueError, match=named):
        tenfold.open(paths, concat="time")


def test_a_window_of_a_cog_in_a_bucket_fetches_only_its_tiles(site, tmp_path):
    x = np.random.default_rng(0).integers(0, 60000, (1, 1024, 1280), "u2")
    path = write_raster(tmp_path / "a.tif", x, "COG", compress="zstd", level=1, blocksize=256)
    site.put("/bucket/a.tif", (tmp_path / "a.tif").read_bytes())

    def fetched():
        ranges = [request.headers["Range"].removeprefix("bytes=") for request in site.requests]
        site.requests.clear()
        return sorted(tuple(map(int, one.split("-"))) for one in ranges)

    t = tenfold.open("s3://bucket/a.tif")
    opening = fetched()
    assert opening[0] == (0, 2**16 - 1)
    assert sum(last + 1 - first for first, last in opening) < 3 * 2**16

    assert tenfold.sum(t[300:600, 520:700]) == x[0, 300:600, 520:700].sum()
    with rasterio.open(path) as raster:
        starts = [int(raster.get_tag_item(f"BLOCK_OFFSET_2_{row}", "TIFF", 1)) for row in (1, 2)]
        tiles = [(at, at + raster.block_size(1, row, 2) - 1) for row, at in enumerate(starts, 1)]
    assert [one for one in fetched() if one != (0, 0)] == tiles  # That checks the version.


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", "-3.40282e+38"), ("f4", "-3.4028230607371e+38"), ("f4", "3.402823e+38")],
)
def test_the_greatest_float_as_a_nodata_of_too_few_digits(path, dtype, nodata):
    x = np.where(BANDS[0] > 9, BANDS[0], np.sign(float(nodata)) * np.finfo(dtype).max).astype(dtype)
    tifffile.imwrite(path, x, extratags=[(42113, "s", 0, nodata, True)])
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        expected = as_rasterio_reads(path)
    assert expected.count() == (BANDS[0] > 9).sum()
    assert_pixels(tenfold.open(path), expected)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
@pytest.mark.parametrize("nodata", [None, 7])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(("colours", "dtype"), [(3, "u1"), (1, "u2"), (3, "f4"), (2, "u1")])
def test_what_is_transparent_is_missing(path, colours, dtype, interleave, nodata):
    """So an orthophoto's border is marked. GDAL heeds alpha only in some of these."""
    x = np.concatenate([BANDS[:colours], BANDS[2:] // 50]).astype(dtype)
    photometric = "rgb" if colours == 3 else "minisblack"
    write_raster(
        path, x, alpha="yes", photometric=photometric, interleave=interleave, nodata=nodata
    )
    assert_pixels(tenfold.open(path), as_rasterio_reads(path))
    assert_pixels(tenfold.open(path, decode=False), x)


def test_each_raster_of_a_file_has_its_own_tags(client, path):
    moved = rasterio.Affine(UTM.a, 0, UTM.c + 50, 0, UTM.e, UTM.f)
    write_raster(path, BANDS, nodata=7)
    for options in [
        {"nodata": 9, "then": lambda raster: setattr(raster, "scales", [0.5] * 3)},
        {"transform": moved},
        {"then": lambda raster: raster.write_mask(BANDS[0] > 50)},
        {"then": lambda raster: raster.write_mask(BANDS[1] > 50)},
    ]:
        write_raster(path, BANDS, append_subdataset=True, **options)
    images = client.open_all(path)
    for number, name in enumerate(["image", "image_1", "image_2"], 1):
        assert_pixels(images[name], as_rasterio_reads(f"GTIFF_DIR:{number}:{path}"))
    for name, band in (("image_3", BANDS[0]), ("image_4", BANDS[1])):
        assert_pixels(images[name], np.ma.masked_where(np.stack([band <= 50] * 3), BANDS))
    assert images["image_1"].dims == ("band", "y", "x")
    assert images["image_2"].dims == ("band_2", "y_2", "x_2")
    np.testing.assert_array_equal(images["x_2"].read(), images["x"].read() + 50)


@pytest.mark.parametrize("once", [True, False])
def test_pages_that_share_their_tags_are_one_raster(path, once):
    tags = [(42113, "s", 0, "7", once)]
    tifffile.imwrite(path, BANDS, photometric="minisblack", extratags=tags)
    assert_pixels(tenfold.open(path), np.ma.masked_equal(BANDS, 7))


@pytest.mark.parametrize("noise", [-1e-14, 1e-14])
def test_tiles_that_share_a_column_overlap(folder, noise):
    """As those of SRTM do. Each computes that column's longitude from its own corner."""
    for number, (left, west) in enumerate([(0, 10), (45, 10 + 45 / 3600 + noise)]):
        transform = rasterio.Affine(1 / 3600, 0, west, 0, -1 / 3600, 50)
        tile = BANDS[:, :, left : left + 46]
        write_raster(folder / f"{number}.tif", tile, crs="EPSG:4326", transform=transform)
    with pytest.raises(ValueError, match="overlaps"):
        tenfold.open(f"{folder}/*.tif", concat="x")
    assert_pixels(tenfold.open(f"{folder}/*.tif", concat=["y", "x"], overlap="first"), BANDS)


def test_tiles_whose_pixels_interleave_overlap(folder):
    moved = rasterio.Affine(UTM.a, 0, UTM.c + 305, 0, UTM.e, UTM.f)
    write_raster(folder / "a.tif", BANDS)
    write_raster(folder / "b.tif", BANDS, transform=moved)
    with pytest.raises(ValueError, match="overlaps"):
        tenfold.open(f"{folder}/*.tif", concat="x")


def test_scenes_whose_bands_are_in_another_order_are_not_stacked(folder):
    def scene(name, *bands):
        return write_raster(
            folder / name, BANDS[:2], then=lambda raster: setattr(raster, "descriptions", bands)
        )

    first = scene("a.tif", "red", "nir")
    with pytest.raises(ValueError, match=r"b\.tif.*'band' in the order"):
        tenfold.open([first, scene("b.tif", "nir", "red")], concat="time")
    dated = scene("c.tif", "red in May", "nir in May")
    assert tenfold.open([first, dated], concat="time").shape == (2, 2, 70, 90)
