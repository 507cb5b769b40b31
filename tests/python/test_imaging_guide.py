"""The guide to images runs, and its recipes agree with NumPy, SciPy and astropy."""

import numpy as np
import pytest
from astropy.stats import sigma_clip
from scipy import ndimage

import tenfold
from tests.client.pages import blocks


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The guide's variables, once it has run."""
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("imaging"))
        exec("\n".join(blocks("imaging.md", "python")), names)
        yield names


def test_the_projection(guide):
    np.testing.assert_array_equal(guide["brightest"], guide["volume"].max(0))
    np.testing.assert_array_equal(guide["depth"], guide["volume"].argmax(0))


def test_the_objects(guide):
    assert guide["area"].tolist() == [256] * 64
    for channel, image in enumerate(guide["volume"].max(0)):
        arguments = image.astype(float), guide["segmentation"], np.arange(64)
        np.testing.assert_array_equal(guide["mean"][channel], ndimage.mean(*arguments))
        np.testing.assert_array_equal(guide["median"][channel], ndimage.median(*arguments))
        centroids = np.array(ndimage.center_of_mass(*arguments))
        np.testing.assert_array_equal(guide["centroid_y"][channel], centroids[:, 0])


def test_the_stack(guide):
    kept = sigma_clip(guide["exposures"].astype(float), sigma=3, maxiters=3, axis=0)
    np.testing.assert_array_equal(guide["stacked"], kept.mean(0))
    assert tenfold.explain(guide["frames"].mean("frame", mask=guide["outliers"])).reads == 1


def test_the_composite(guide):
    clear = np.ma.masked_where((guide["classes"] >= 8) | (guide["red"] == 0), guide["red"])
    expected = np.ma.median(clear.astype(float), axis=0)
    np.testing.assert_array_equal(guide["composite"].filled(-1), expected.filled(-1))
