"""The installed wheels, beside the libraries that climate scientists have with xarray."""

import collections
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import xarray as xr

from tests.client.pages import blocks
from tests.support.servers import ROOT
from tests.support.wheels import Installation

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def stack(wheels, tmp_path_factory):
    command = "source scripts/stack.sh && conda_prefix tests/climate/environment.yml"
    prefix = subprocess.check_output(["bash", "-c", command], cwd=ROOT, text=True).strip()
    installation = Installation(tmp_path_factory.mktemp("climate"), f"{prefix}/bin/python")
    installation.install(*wheels)
    # A copy is out of reach of the checkout's own settings for pytest.
    shutil.copytree(HERE / "inside", installation.directory, dirs_exist_ok=True)
    return installation


def test_the_climate_guide(stack, tmp_path):
    program = "\n".join(blocks("climate.md", "python"))
    printed = stack.run("python", "-W", "error::UserWarning", "-c", program, cwd=tmp_path)
    files = sorted((tmp_path / "era5").glob("*.nc"))
    t = xr.concat([xr.load_dataset(file).t2m for file in files], "time") - 273.15
    daily = xr.load_dataarray(tmp_path / "daily.zarr", engine="zarr")
    xr.testing.assert_identical(daily, t.resample(time="1D").max())
    seasons = t.astype(float).groupby("time.season").mean().astype("float32")
    xr.testing.assert_identical(
        xr.load_dataset(tmp_path / "summary.nc").seasons, seasons.rename("seasons")
    )
    july = t.sel(time=t.time.dt.month == 7, lat=45, lon=10).astype(float).mean()
    assert float(re.search(r"July: ([\d.]+)", printed)[1]) == pytest.approx(july, abs=0.005)
    assert (tmp_path / "spread.png").stat().st_size


def test_xclim_flox_numbagg_and_ipython(stack):
    stack.run("python", "-m", "pytest", "-q", "libraries.py")


def test_xarray_s_own_tests(stack):
    """Of those in which the engine takes part, 95% pass, and the rest fail for a listed cause."""
    stack.run("python", "on_tenfold.py", OUTCOMES="outcomes.json")
    outcomes = json.loads((stack.directory / "outcomes.json").read_text())
    # Those that differ by xarray's rounding are run with a tolerance, and must then pass.
    surprises = {
        name: test
        for name, test in outcomes.items()
        if test["outcome"] != "skipped"
        and (test["outcome"] == "passed") != (test["cause"] in (None, "rounding"))
    }
    assert not surprises
    causes = collections.Counter(
        test["cause"] for test in outcomes.values() if test["cause"] or test.get("used_engine")
    )
    print(causes)
    assert causes[None] > 2000
    assert causes[None] / causes.total() >= 0.95
