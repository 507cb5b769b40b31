"""A server with an HTTP port, and a mount of small datasets."""

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import daily
from tests.support.queries import HOSTILE, Port
from tests.support.servers import ROOT, Server


@pytest.fixture(scope="session")
def cube():
    return daily().convert_calendar("standard", use_cftime=False)


@pytest.fixture(scope="session")
def era(tmp_path_factory, cube):
    root = tmp_path_factory.mktemp("era")
    cube.to_dataset().to_zarr(root / "daily.zarr", consolidated=False)
    (root / "years").mkdir()
    for year, part in cube.groupby("time.year"):
        part.to_netcdf(root / f"years/{year}.nc")
    labels = [HOSTILE, "=1+1", "-x", 'a,"b"\nc', "Tromsø"]
    values = ("@station", [1, -2.5, np.nan, np.inf, 0.1], {"units": HOSTILE, "long_name": HOSTILE})
    xr.Dataset({f"v{HOSTILE}": values}, {"@station": labels}).to_zarr(
        root / "x", consolidated=False
    )
    (root / "x").rename(root / f"{HOSTILE} #?%.zarr")
    np.save(root / "plain.npy", np.arange(6, dtype="int16").reshape(2, 3))
    return root


@pytest.fixture(scope="session")
def served(era):
    mounts = f"era={era},sample={ROOT / 'deploy/sample'}"
    origin = ("--http-allow-origin", "https://dash.example", "--http-allow-host", "tenfold.test")
    with Server("--http-listen", "127.0.0.1:0", "--mount", mounts, *origin) as started:
        yield started


@pytest.fixture(scope="session")
def port(served):
    return Port(served.http_address)
