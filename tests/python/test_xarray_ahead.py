"""The files of a list are opened ahead of their turn, with the outcome of opening them in turn."""

import threading

import dask
import numpy as np
import pytest
import xarray as xr

import tenfold.xarray

DAYS = xr.date_range("2020-01-01", periods=6)
WHOLE = xr.Dataset({"v": (("time", "x"), np.arange(24.0).reshape(6, 4))}, {"time": DAYS})
OPENERS = [lambda paths: xr.open_mfdataset(paths, engine="tenfold"), tenfold.xarray.open_dataset]


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "data").mkdir()
    files = [tmp_path / f"data/{day}.nc" for day in range(len(DAYS))]
    for day, file in enumerate(files):
        WHOLE.isel(time=[day]).to_netcdf(file)
    return files


@pytest.fixture(autouse=True)
def leaves_no_threads():
    yield
    assert not [one for one in threading.enumerate() if one.name.startswith("tenfold-open")]


@pytest.mark.parametrize("opener", OPENERS)
def test_the_waits_for_files_overlap(site, paths, opener):
    site.upload(paths[0].parent, "")
    second_is_asked, overlapped = threading.Event(), []

    def answer(request):
        if request.path == "/1.nc":
            second_is_asked.set()
        elif request.path == "/0.nc":
            overlapped.append(second_is_asked.wait(20))
        return site.serve(request)

    site.answer = answer
    with tenfold.xarray.enable():
        xr.testing.assert_equal(opener([f"{site.url}/{x.name}" for x in paths]).compute(), WHOLE)
    assert overlapped[0]


@pytest.mark.parametrize("opener", OPENERS)
def test_a_caller_may_be_allowed_only_one_call(site, paths, opener, start_server, tmp_path):
    site.upload(paths[0].parent, "")
    (tmp_path / "tokens").write_text("secret name=a calls=1\n")
    server = start_server("--mount", f"web={site.url}", "--token-file", tmp_path / "tokens")
    with (
        tenfold.Client(server.address, token="secret", insecure=True, retries=0) as client,
        tenfold.xarray.enable(client),
    ):
        xr.testing.assert_equal(opener([f"web:{x.name}" for x in paths]).compute(), WHOLE)


def test_a_damaged_file_fails_in_its_turn(paths):
    paths[2].write_bytes(paths[2].read_bytes()[:200])
    with tenfold.xarray.enable():
        with pytest.raises(tenfold.Error, match=r"2\.nc"):
            xr.open_mfdataset(paths, engine="tenfold")
        with pytest.warns(UserWarning, match=r"Could not open .*2\.nc"):
            rest = xr.open_mfdataset(paths, engine="tenfold", errors="warn")
        xr.testing.assert_equal(rest.compute(), WHOLE.drop_isel(time=2))


def test_nested_lists_may_name_a_file_twice(paths):
    nested = [[paths[0], paths[1]], [paths[0], paths[1]]]
    with tenfold.xarray.enable():
        ds = xr.open_mfdataset(
            nested, engine="tenfold", combine="nested", concat_dim=["run", "time"], data_vars="all"
        )
        np.testing.assert_array_equal(ds.v, [WHOLE.v[:2], WHOLE.v[:2]])


@pytest.mark.parametrize("parallel", [False, True])
def test_preprocess_may_open_a_listed_file_with_other_options(paths, parallel):
    seen = []

    def preprocess(ds):
        for path in paths:
            seen.append(list(xr.open_dataset(path, engine="tenfold", drop_variables="v")))
        return ds

    with tenfold.xarray.enable(), dask.config.set(scheduler="synchronous"):
        ds = xr.open_mfdataset(paths, engine="tenfold", parallel=parallel, preprocess=preprocess)
        xr.testing.assert_equal(ds.compute(), WHOLE)
    assert seen == [[]] * len(paths) ** 2
