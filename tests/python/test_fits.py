"""FITS images give the pixels that astropy reads."""

import gzip
from pathlib import Path

import astropy
import numpy as np
import pytest
import xarray as xr
from astropy.io import fits

import tenfold
from tenfold_xarray_backend import TenfoldBackend
from tests.support.images import assert_pixels, pick, random_pixels
from tests.support.servers import Server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # In astropy.

FRAME = np.arange(12 * 20, dtype="u2").reshape(12, 20) * 250


@pytest.fixture
def path(folder):
    return f"{folder.name}/a.fits"


def write(path, *extensions, primary=None):
    fits.HDUList([primary or fits.PrimaryHDU(), *extensions]).writeto(path)


def random_shape(rng, least=1):
    rank = rng.integers(1 + (least > 1), 5)
    return tuple(rng.integers(least, [30000, 90, 20, 9][rank - 1], rank).tolist())


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_plain_images(client, folder, dtype):
    rng = np.random.default_rng(list(dtype.encode()))
    for number, shape in enumerate([(531, 1001), *(random_shape(rng) for _ in range(3))]):
        x, path = random_pixels(rng, shape, dtype), f"{folder.name}/{number}.fits"
        fits.writeto(path, x)
        t = client.open(path)
        assert t.dims == ("axis4", "z", "y", "x")[-x.ndim :]
        assert_pixels(t, x)
        stored = fits.getdata(path, do_not_scale_image_data=True)
        assert_pixels(client.open(path, decode=False), stored)


@pytest.mark.parametrize("method", ["RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "NOCOMPRESS"])
def test_compressed_images(client, folder, method):
    rng = np.random.default_rng(list(method.encode()))
    for number in range(25):
        dtype = np.dtype(pick(rng, ["u1", "i1", "i2", "u2", "i4", "u4", "f4", "f8"]))
        shape = random_shape(rng, least=4 if method == "HCOMPRESS_1" else 1)
        options = {"compression_type": method}
        if method == "HCOMPRESS_1":
            options["hcomp_scale"] = pick(rng, [0, 2.5]) if dtype.itemsize > 2 else 0
            options["tile_shape"] = (1,) * (len(shape) - 2) + shape[-2:]
        elif rng.random() < 0.6:
            options["tile_shape"] = [int(rng.integers(-(-n // 4), n + 1)) for n in shape]
        x = random_pixels(rng, shape, dtype)
        if options.get("hcomp_scale") or (method == "HCOMPRESS_1" and dtype.itemsize > 2):
            x = rng.normal(1000, 30, shape).astype(dtype)
        if dtype.kind == "f":
            x = rng.normal(3, 10, shape).astype(dtype)
            x[rng.random(shape) < 0.02] = 0 if method == "HCOMPRESS_1" else pick(rng, [0, np.nan])
            x[: len(x) // 3] = 5  # Flat tiles cannot be quantized.
            options["quantize_method"] = pick(
                rng, [-1, 1] if method == "HCOMPRESS_1" else [-1, 1, 2]
            )
            options["dither_seed"] = int(pick(rng, [1, 77, 9999]))
            options["quantize_level"] = pick(rng, [0, 16]) if "GZIP" in method else 16
        path = f"{folder.name}/{number}.fits.fz"
        print(dtype, shape, options)
        write(path, fits.CompImageHDU(x, **options))
        assert_pixels(client.open(path), fits.getdata(path))


def test_masks_in_plio(path):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.choice([0, 0, 1, 2, 900, 5000, 2**23], 3000), rng.integers(1, 9, 3000))
    x = x[:9000].reshape(3, 3000).astype("i4")
    write(path, fits.CompImageHDU(x, compression_type="PLIO_1"))
    assert_pixels(tenfold.open(path), x)


def test_many_row_tiles_in_a_bucket(site, folder, path):
    x = np.random.default_rng(0).poisson(900, (2, 700, 400)).astype("u2")
    x[0, 5, ::9] = 65535
    write(path, fits.CompImageHDU(x))
    site.put("/bucket/a.fits", (folder / "a.fits").read_bytes())
    assert_pixels(tenfold.open("s3://bucket/a.fits"), x)
    assert len(site.requests) < 20


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (0.25, 1000.5), (1, 32768)])
def test_scale_zero_and_blank(client, path, kind, scale, zero):
    stored = FRAME.astype("i2")
    write(path, kind(stored))
    with fits.open(path, "update", disable_image_compression=True) as file:
        file[1].header.update(BSCALE=scale, BZERO=zero, BLANK=500)
    expected = np.ma.masked_equal(stored, 500).astype("f8") * scale + zero
    dtype = {0: "i2", 32768: "u2"}.get(zero, "f8")
    assert_pixels(client.open(path), expected.astype(dtype))
    assert_pixels(client.open(path, decode=False), stored)


@pytest.fixture
def exposure(path):
    primary = fits.PrimaryHDU()
    primary.header["OBJECT"] = "Barnard's star, " + "far " * 30 + "away"
    primary.header.update({"EXPTIME": 1.5e2, "HIERARCH ESO DET CHIP": 3, "DARK": False})
    chips = [fits.ImageHDU(FRAME + chip, name="SCI", ver=chip) for chip in (1, 2)]
    errors = fits.ImageHDU(FRAME[:5] / 7, fits.Header({"BUNIT": "adu"}), name="ERR")
    table = fits.BinTableHDU.from_columns([fits.Column("a", "J", array=[1, 2])], name="STARS")
    write(path, *chips, table, errors, fits.ImageHDU(FRAME[0]), primary=primary)
    return path


def test_hdus_by_name_and_by_number(client, exposure):
    images = client.open_all(exposure)
    assert list(images) == ["5", "ERR", "SCI,1", "SCI,2"]
    assert images.skipped == {"STARS": "a FITS table"}
    header = fits.getheader(exposure)
    assert images.attrs == {
        key: header[key] for key in ("OBJECT", "EXPTIME", "ESO DET CHIP", "DARK")
    }
    for name, number in {"sci": 1, "SCI,2": 2, "2": 2, 2: 2, "Err": 4, "5": 5}.items():
        assert_pixels(client.open(exposure, name), fits.getdata(exposure, number))
    assert images["ERR"].attrs["units"] == "adu"
    with pytest.raises(tenfold.Error, match="'STARS' is a FITS table, which is not read"):
        client.open(exposure, "stars")
    with pytest.raises(tenfold.Error, match="SCI,1"):
        client.open(exposure, "PRIMARY")


def test_xarray_opens_every_image(exposure):
    dataset = xr.open_dataset(exposure, engine=TenfoldBackend)
    assert dict(dataset.sizes) == {"y": 12, "x": 20, "y_4": 5}
    np.testing.assert_array_equal(dataset["SCI,2"], FRAME + 2)


def test_frames_are_stacked(client, folder):
    frames = np.stack([FRAME + number for number in range(11)])
    for number, frame in enumerate(frames):
        fits.writeto(folder / f"{number}.fits", frame, fits.Header({"EXPTIME": number}))
    t = client.open(f"{folder.name}/*.fits", concat="frame")
    assert t.dims == ("frame", "y", "x")
    assert_pixels(t, frames)


def test_a_file_that_is_gzipped_as_a_whole(client, site, folder, path):
    x = np.random.default_rng(0).integers(0, 2**16, (700, 900), "u2")
    write(path, fits.ImageHDU(x.astype("u1")), fits.CompImageHDU(x), primary=fits.PrimaryHDU(x))
    packed = gzip.compress((folder / "a.fits").read_bytes(), 1)
    (folder / "a.fits.gz").write_bytes(packed)
    for number, expected in enumerate([x, x.astype("u1"), x]):
        assert_pixels(client.open(f"{path}.gz", number), expected)
    site.put("/bucket/a.fits.gz", packed)
    assert_pixels(tenfold.open("s3://bucket/a.fits.gz", 0), x)
    (folder / "cut.fits.gz").write_bytes(packed[:-3])
    with pytest.raises(tenfold.Error, match=r"cut\.fits\.gz.*cut short"):
        client.open(f"{folder.name}/cut.fits.gz", 0)


def test_a_server_is_charged_for_what_it_inflates(tmp_path):
    header = fits.Header({"SIMPLE": True, "BITPIX": 8, "NAXIS": 1, "NAXIS1": 400 << 20})
    packed = gzip.compress(header.tostring().encode()) + gzip.compress(bytes(1 << 20)) * 400
    (tmp_path / "a.fits.gz").write_bytes(packed)
    with (
        Server("--data-root", tmp_path, "--memory-limit", "256MiB") as server,
        tenfold.Client(server.address) as client,
        pytest.raises(tenfold.ResourceExhaustedError),
    ):
        client.open("a.fits.gz")


def test_what_is_not_read_is_named(client, folder):
    def refusal(name):
        with pytest.raises(tenfold.Error, match=name) as caught:
            client.open(f"{folder.name}/{name}")
        return str(caught.value)

    write(folder / "table.fits", fits.TableHDU.from_columns([fits.Column("a", "I4", array=[1])]))
    assert "is a FITS table" in refusal("table.fits")
    write(folder / "rice.fits", fits.CompImageHDU(FRAME))
    data = (folder / "rice.fits").read_bytes()
    (folder / "other.fits").write_bytes(data.replace(b"RICE_1", b"RICE_9"))
    assert "compression 'RICE_9' is not supported" in refusal("other.fits")
    with pytest.raises(ValueError, match="FITS"):
        client.open(f"{folder.name}/rice.fits", dtype=">i2", shape=(2, 2))


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_a_file_that_is_cut_short_is_named(folder, kind):
    write(folder / "whole.fits", kind(FRAME), primary=fits.PrimaryHDU(FRAME))
    data = (folder / "whole.fits").read_bytes()
    for size in (100, 2900, 5763, 6000, len(data) - 2800):
        (folder / f"cut{size}.fits").write_bytes(data[:size])
        with pytest.raises(tenfold.Error, match=f"cut{size}.fits.*truncated") as caught:
            tenfold.open(folder / f"cut{size}.fits", 0)
        assert caught.value.code == "DATA_LOSS"


@pytest.mark.parametrize("method", ["RICE_1", "GZIP_2", "HCOMPRESS_1", "PLIO_1"])
def test_a_tile_that_is_cut_short_is_named(client, folder, path, method):
    write(path, fits.CompImageHDU(FRAME.astype("i4"), compression_type=method))
    data = bytearray((folder / "a.fits").read_bytes())
    data[2 * 2880 : 2 * 2880 + 4] = (10).to_bytes(4, "big")  # The length of the first tile.
    (folder / "a.fits").write_bytes(data)
    with pytest.raises(tenfold.Error, match=r"chunk \(0, 0\) of .* in 'a.fits'") as caught:
        client.sum(client.open(path))
    assert caught.value.code == "DATA_LOSS"


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_the_images_in_the_package_of_astropy():
    compared = 0
    package = Path(astropy.__file__).parent
    for path in sorted([*package.rglob("*.fits"), *package.rglob("*.fits.gz")]):
        if path.name == "idcompspec.fits":  # It is a text file.
            continue
        with fits.open(path, memmap=False) as file:
            for number, hdu in enumerate(file):
                if (
                    not hdu.is_image
                    or isinstance(hdu, fits.GroupsHDU)
                    or not np.prod(hdu.shape or 0)
                ):
                    continue
                print(path, number)
                actual, expected = tenfold.open(path, number).read(), hdu.data
                if expected.dtype.kind == "f":
                    actual = np.ma.filled(actual.astype("f8"), np.nan)
                # astropy scales 16-bit integers in float32, which rounds twice.
                is_scaled = "scale_factor" in tenfold.open(path, number).attrs
                np.testing.assert_allclose(actual, expected, rtol=2**-22 if is_scaled else 0)
                compared += 1
    assert compared >= 35


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("card", ["BZERO   = 3.2768D4", "bzero   = 32768", "BZERO = 32768"])
def test_cards_as_careless_programs_write_them(folder, path, card):
    fits.writeto(path, FRAME)
    data = (folder / "a.fits").read_bytes()
    at = data.index(b"BZERO")
    # Nor do they pad the data.
    data = data[:at] + card.ljust(80).encode() + data[at + 80 : 2880 + FRAME.nbytes]
    (folder / "a.fits").write_bytes(data)
    assert_pixels(tenfold.open(path), FRAME)


def test_frames_are_each_scaled_by_their_own_header(folder):
    stored, scalings = FRAME.astype("i2"), [(1, 0), (1, 32768), (0.5, -3)]
    for number, (scale, zero) in enumerate(scalings):
        fits.writeto(folder / f"{number}.fits", stored)
        with fits.open(folder / f"{number}.fits", "update") as file:
            file[0].header.update(BSCALE=scale, BZERO=zero)
    expected = np.stack([stored.astype("f8") * scale + zero for scale, zero in scalings])
    assert_pixels(tenfold.open(f"{folder}/*.fits", concat="frame"), expected)
