"""The guide to whole jobs runs, and its recipes agree with plain NumPy."""

import numpy as np
import pytest

import tenfold
from tests.client.pages import blocks


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The guide's variables, once it has run."""
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("jobs"))
        exec("\n".join(blocks("jobs.md", "python")), names)
        yield names


def test_the_percentile_of_a_window_of_days(guide):
    kelvin = guide["kelvin"]
    padded = np.pad(kelvin.astype(float), [(2, 2), (0, 0), (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 5, axis=0)
    threshold = np.nanquantile(windows.reshape(10, 365, 6, 8, 5)[:, :, 0], 0.9, axis=(0, 3))
    expected = (kelvin.reshape(10, 365, 6, 8)[:, :, 0] > threshold.astype("f4")).sum(axis=1)
    np.testing.assert_array_equal(guide["warm_days"].compute()[:, 0], expected)
    assert tenfold.explain(guide["warm_days"]).reads == 1


def test_the_wettest_five_days(guide):
    rain = guide["rain"].read().astype(float)
    sums = np.lib.stride_tricks.sliding_window_view(rain, 5, axis=0).sum(axis=-1)
    sums = np.pad(sums, [(4, 0), (0, 0), (0, 0)]).reshape(10, 365, 6, 8)
    np.testing.assert_array_equal(guide["five_day_maxima"], sums.max(axis=1).astype("f4"))


def test_sigma_clipping(guide):
    kept = np.ma.asarray(guide["exposures"].astype(float))
    for _ in range(3):
        kept = np.ma.masked_where(abs(kept - kept.mean(0)) > 3 * kept.std(0), kept)
    np.testing.assert_array_equal(guide["stacked"], kept.mean(0).astype("f4"))


def test_the_crps(guide):
    ranked = np.sort(guide["forecasts"], axis=0)
    half_scatter = ((2 * np.arange(50) - 49)[:, None, None] * ranked).sum(0) / 50**2
    expected = (abs(ranked - guide["observed"]).mean(0) - half_scatter).mean()
    assert guide["crps"] == pytest.approx(expected, rel=1e-14)
