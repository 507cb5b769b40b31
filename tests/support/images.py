"""What the tests of image formats share."""

import numpy as np
import rasterio

UTM = rasterio.Affine(10, 0, 399960, 0, -10, 5000040)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_pixels(rng, shape, dtype):
    """Noise, which no codec shrinks, or flat patches and slopes, which all do."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < pick(rng, [0.02, 0.5])
    if rng.random() < 0.4:
        x = rng.integers(0, 256, (*shape, dtype.itemsize), "u1").view(dtype).reshape(shape)
        return np.where(np.isnan(x), 0, x).astype(dtype)
    steps = rng.integers(-3, 4, shape) * (rng.random(shape) < pick(rng, [0.01, 0.3, 1]))
    return (steps.cumsum(-1) + 50).astype(dtype)


def assert_pixels(tensor, expected):
    """It has that dtype, those values and those missing, whole and in a window."""
    assert (tensor.dtype, tensor.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    for window in (..., tuple(slice(n // 3, None, 2) for n in expected.shape)):
        actual, wanted = tensor[window].read(), expected[window]
        np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(wanted))
        np.testing.assert_array_equal(np.ma.filled(actual, 0), np.ma.filled(wanted, 0))


def write_raster(path, bands, driver="GTiff", then=lambda raster: None, **options):
    count, height, width = bands.shape
    options = {"dtype": bands.dtype, "crs": "EPSG:32633", "transform": UTM} | options
    with rasterio.open(path, "w", driver, width, height, count, **options) as raster:
        raster.write(bands)
        then(raster)
    return str(path)
