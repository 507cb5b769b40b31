"""Jobs on image files, beside each format's own library and NumPy, or Dask."""

import dask.array
import numpy as np
import rasterio
import tifffile
import zarr
from astropy.io import fits
from astropy.stats import sigma_clip
from job import Job

import tenfold

FRAMES, SCENES, PLANES = 40, 16, 64
SIDE = 1024


def _field(rng, count, level):
    """Camera counts: a smooth pattern, and noise."""
    wave = np.sin(np.arange(SIDE) / 40, dtype="f4")
    noise = rng.standard_normal((count, SIDE, SIDE), "f4") * level**0.5
    return (level * (1.5 + wave[:, None] * wave) + noise).astype("u2")


def _clipped_mean(frames):
    outliers = None
    for _ in range(3):
        centre, sigma = frames.median(0, mask=outliers), frames.std(0, mask=outliers)
        outliers = abs(frames - centre) > 3 * sigma
    return frames.mean(0, mask=outliers).compute()


def _stacks(directory, rng):
    exposures = _field(rng, FRAMES, 1000)
    exposures[rng.random(exposures.shape, "f4") < 0.001] = 60000  # Cosmic rays.
    paths = [directory / f"{number}.fits" for number in range(FRAMES)]
    packed = [directory / f"{number}.fits.fz" for number in range(FRAMES)]
    for exposure, path, packed_path in zip(exposures, paths, packed, strict=True):
        fits.writeto(path, exposure)
        fits.CompImageHDU(exposure).writeto(packed_path)

    def with_astropy():
        cube = np.stack([fits.getdata(path) for path in paths])
        return sigma_clip(cube, sigma=3, maxiters=3, axis=0).mean(0)

    yield Job(
        f"sigma-clipped stack of {FRAMES} FITS frames",
        5,
        lambda: _clipped_mean(tenfold.open(paths, concat="frame")),
        with_astropy,
        {"astropy": with_astropy},
    )
    yield Job(
        f"mean of {FRAMES} FITS frames in Rice tiles",
        0,
        lambda: tenfold.mean(tenfold.open(packed, concat="frame"), 0),
        lambda: exposures.mean(0),
        {"astropy": lambda: np.mean([fits.getdata(path) for path in packed], 0)},
    )


def _composite(directory, rng):
    clouds = rng.choice(np.uint8([4, 5, 8, 9]), (SCENES, 32, 32), p=[0.4, 0.3, 0.2, 0.1])
    layers = {"red": _field(rng, SCENES, 800), "scl": clouds.repeat(32, 1).repeat(32, 2)}
    layers["red"][::3, :, :100] = 0  # Outside the swath.
    paths = {name: [directory / f"{name}{day}.tif" for day in range(SCENES)] for name in layers}
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0), "nodata": 0}
    profile |= {"count": 1, "compress": "deflate", "predictor": "yes", "overviews": "none"}
    for name, days in layers.items():
        for path, pixels in zip(paths[name], days, strict=True):
            with rasterio.open(path, "w", "COG", SIDE, SIDE, dtype=days.dtype, **profile) as scene:
                scene.write(pixels, 1)

    def ours():
        red, scl = (tenfold.open(paths[name], concat="time") for name in layers)
        return tenfold.median(red, "time", mask=scl >= 8)

    def read(path):
        with rasterio.open(path) as scene:
            return scene.read(1)

    def with_rasterio():
        red, scl = (np.stack([read(path) for path in paths[name]]) for name in layers)
        return np.nanmedian(np.where((scl >= 8) | (red == 0), np.float32("nan"), red), 0)

    name = f"cloud-masked median of {SCENES} COGs"
    yield Job(name, 4, ours, with_rasterio, {"rasterio and NumPy": with_rasterio})


def _tiff_projection(path, volume, compression):
    tifffile.imwrite(path, volume, compression=compression, metadata={"axes": "ZYX"})
    return Job(
        f"maximum projection of an OME-TIFF, {compression or 'uncompressed'}",
        0,
        lambda: tenfold.max(tenfold.open(path), "z"),
        lambda: volume.max(0),
        {"tifffile and NumPy": lambda: tifffile.imread(path, maxworkers=2).max(0)},
    )


def _projections(directory, rng):
    volume = _field(rng, PLANES, 200)
    for compression in (None, "zlib", "lzw"):
        yield _tiff_projection(directory / f"{compression}.ome.tif", volume, compression)

    plain, sharded = directory / "plain.zarr", directory / "sharded.zarr"
    zarr.create_array(plain, data=volume, chunks=(1, 512, 512))
    zarr.create_array(sharded, data=volume, chunks=(1, 256, 256), shards=(8, SIDE, SIDE))
    yield Job(
        "maximum projection of Zarr, zstd",
        5,
        lambda: tenfold.max(tenfold.open(plain), 0),
        lambda: volume.max(0),
        {"Dask": lambda: dask.array.from_zarr(plain).max(0).compute()},
    )

    def with_dask():
        shards = dask.array.from_zarr(sharded, chunks=(8, SIDE, SIDE))
        return dask.array.coarsen(np.mean, shards, {1: 2, 2: 2}).compute()

    yield Job(
        "2 x 2 downsampling of Zarr shards",
        3,
        lambda: tenfold.open(sharded).coarsen({1: 2, 2: 2}).mean().compute(),
        lambda: volume.reshape(PLANES, SIDE // 2, 2, SIDE // 2, 2).mean((2, 4)),
        {"Dask": with_dask},
    )


def jobs(directory):
    rng = np.random.default_rng(0)
    for family in (_stacks, _composite, _projections):
        yield from family(directory, rng)
