"""What HTTP queries answer."""

import csv
import io
import json
import re
import subprocess
import urllib.parse

import numpy as np
import pytest
import xarray as xr

from tests.client.pages import blocks
from tests.support.climate import iso
from tests.support.queries import HOSTILE, Port
from tests.support.servers import ROOT, eventually

CUBE = "/v1/reduce/era/daily.zarr?name=t2m"
REGIONAL = f"{CUBE}&op=mean&by=time.month&sel=lat=35:70&sel=lon=0:20&weights=coslat"
STRANGE = "era/" + urllib.parse.quote(f"{HOSTILE} #?%.zarr")


@pytest.fixture(scope="module")
def regional(cube):
    box = cube.sel(lat=slice(70, 35), lon=slice(0, 20))
    means = box.weighted(np.cos(np.deg2rad(box.lat))).mean(("lat", "lon"))
    return means.groupby("time.month").mean()


@pytest.fixture
def years(era):
    """A served folder, whose new files are removed after the test."""
    before = set((era / "years").iterdir())
    yield era / "years"
    for path in set((era / "years").iterdir()) - before:
        path.unlink()


def test_json_is_a_dataset_to_xarray(port, cube):
    reply = port.json(f"{CUBE}&op=mean,max,p50,std&ddof=1&axis=time&by=time.month&sel=lat=35:70")
    ours, groups = xr.Dataset.from_dict(reply), cube.sel(lat=slice(70, 35)).groupby("time.month")
    ours["lon"] = ours.lon.astype("float32")
    for name, expected in {
        "mean": groups.mean(),
        "max": groups.max(),
        "p50": groups.median(),
    }.items():
        xr.testing.assert_equal(ours[name], expected)
    xr.testing.assert_allclose(ours["std"], groups.std(ddof=1), rtol=1e-14)
    assert ours["mean"].attrs == {"units": "K", "long_name": "temperature"}
    assert ours.lat.attrs == {"units": "degrees_north"}


def test_a_point_is_told_and_dates_are_text(port, cube):
    point = "sel=lat=~51.5&sel=lon=0.1&sel=time=2000-02-28T00:00:2000-03"
    reply = port.json(f"/v1/read/era/years/*.nc?concat=time&{point}")
    expected = cube.sel(lat=50, lon=0.1, time=slice("2000-02-28", "2000-03"))
    assert reply["dims"] == {"time": 33}
    assert (reply["coords"]["lat"]["data"], reply["coords"]["lon"]["data"]) == (50, 0.1)
    assert reply["coords"]["time"]["data"] == iso(expected.time)
    assert reply["data_vars"]["values"]["data"] == expected.values.tolist()
    listed = port.json(f"{CUBE}&op=sum&axis=lon&by=time.yearly&sel=lat=0,80,30")
    expected = cube.sel(lat=[0, 80, 30]).sum("lon").resample(time="YS").sum()
    assert listed["coords"]["time"]["data"] == iso(expected.time)
    assert listed["coords"]["lat"]["data"] == [0, 80, 30]
    assert listed["data_vars"]["sum"]["data"] == expected.values.tolist()


@pytest.mark.parametrize("decode", ["true", "false"])
@pytest.mark.parametrize("packing", [{"scale_factor": 0.5, "add_offset": 280.0}, {}])
def test_attributes_decode_values_just_once(port, years, decode, packing):
    x = xr.DataArray([280, np.nan, 271], {"x": [1, 2, 3]}, name="values", attrs={"units": "K"})
    x.to_netcdf(years / "x.nc", encoding={"values": {"dtype": "i2", "_FillValue": -1, **packing}})
    for query, labels in (("", [1, 2, 3]), ("&sel=x=2:3", [2, 3]), ("&sel=x=3,1,2", [3, 1, 2])):
        reply = port.json(f"/v1/read/era/years/x.nc?decode={decode}{query}")
        ours = xr.decode_cf(xr.Dataset.from_dict(reply))["values"]
        xr.testing.assert_identical(ours.astype(float), x.sel(x=labels))


def test_datetime64_values_are_dates(port, years):
    dates = np.array(["2020-02-29T01:02:03.000000007", "NaT", "1969-12-31"], "M8[ns]")
    np.save(years / "dates.npy", dates)
    np.save(years / "spans.npy", np.array([36, "NaT"], "m8[h]"))
    first, last = str(dates[0]), str(dates[2])
    url = "era/years/dates.npy"
    assert port.json(f"/v1/read/{url}")["data_vars"]["values"]["data"] == [first, None, last]
    table = port.body(f"/v1/reduce/{url}?op=min,max,count&skip_nan=true&format=csv")
    assert table.decode().split() == ["min,max,count", f"{last},{first},2"]
    spans = port.json("/v1/read/era/years/spans.npy")["data_vars"]["values"]
    assert (spans["dtype"], spans["data"]) == ("timedelta64[h]", [36, None])


def test_csv_and_npy_have_the_same_values(port, cube):
    url = f"{CUBE}&op=mean&axis=time&by=time.season&sel=lon=~9"
    expected = (
        cube.sel(lon=10).groupby("time.season").mean().sel(season=["DJF", "MAM", "JJA", "SON"])
    )
    np.testing.assert_array_equal(np.load(io.BytesIO(port.body(f"{url}&format=npy"))), expected)
    header, *rows = csv.reader(io.StringIO(port.body(f"{url}&format=csv").decode()))
    assert header == ["season", "lat", "lon", "mean"]
    assert [(season, *map(float, rest)) for season, *rest in rows] == [
        (season, lat, 10, mean) for (season, lat), mean in expected.to_series().items()
    ]
    whole = np.load(io.BytesIO(port.body("/v1/read/era/daily.zarr?name=t2m&format=npy")))
    np.testing.assert_array_equal(whole, cube)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
def test_every_format_keeps_each_value(start_server, tmp_path, dtype):
    random = np.random.default_rng(3)
    x = np.frombuffer(random.bytes(3000 * np.dtype(dtype).itemsize), dtype).reshape(3, -1)
    x = x.view("uint8") > 127 if dtype == "bool" else np.where(np.isfinite(x), x, x[0, 0])
    np.save(tmp_path / "x.npy", x)
    port = Port(start_server("--http-listen", "127.0.0.1:0", "--data-root", tmp_path).http_address)
    url = "/v1/read/~/x.npy"
    np.testing.assert_array_equal(
        np.load(io.BytesIO(port.body(f"{url}?format=npy"))), x, strict=True
    )
    data = port.json(url)["data_vars"]["values"]["data"]
    back = (
        np.array(data, float).view(dtype)[..., 0] if x.dtype.kind == "c" else np.array(data, dtype)
    )
    np.testing.assert_array_equal(back, x)
    _, *rows = csv.reader(io.StringIO(port.body(f"{url}?format=csv").decode()))
    read = {"c": complex, "f": float}.get(x.dtype.kind, json.loads)
    assert [(int(i), int(j)) for i, j, _ in rows] == list(np.ndindex(x.shape))
    np.testing.assert_array_equal(np.array([read(row[2]) for row in rows], dtype), x.ravel())


def test_missing_values_and_empty_results(port, era):
    gap = f"{CUBE}&op=max&by=time.12h&sel=time=2000-01-01:2000-01-02"
    first, nothing, last = port.json(gap)["data_vars"]["max"]["data"]
    assert nothing is None
    np.testing.assert_array_equal(
        np.load(io.BytesIO(port.body(f"{gap}&format=npy"))), [first, np.nan, last]
    )
    assert port.body(f"{gap}&format=csv").split()[2] == b"2000-01-01T12:00:00,"
    np.save(era / "years/empty.npy", np.zeros((2, 0)))
    url = "/v1/read/era/years/empty.npy"
    assert port.json(url)["data_vars"]["values"]["data"] == [[], []]
    assert port.body(f"{url}?format=csv") == b"dim_0,dim_1,values\r\n"
    assert np.load(io.BytesIO(port.body(f"{url}?format=npy"))).shape == (2, 0)
    (era / "years/empty.npy").unlink()


def test_a_region_may_cross_the_first_meridian(port, cube):
    reply = port.json(f"{CUBE}&op=mean,max&axis=time,lat&sel=lon=-10:10")
    assert reply["coords"]["lon"]["data"] == [350, 0, 0.1, 10]
    expected = cube.isel(lon=[4, 0, 1, 2]).mean(("time", "lat"))
    assert reply["data_vars"]["mean"]["data"] == expected.values.tolist()


def test_axes_without_names_go_by_number(port):
    reply = port.json("/v1/reduce/era/plain.npy?op=sum&axis=0&sel=1=1:")
    assert reply["data_vars"]["sum"] == {
        "dims": ["dim_1"], "shape": [2], "dtype": "int64", "attrs": {}, "data": [5, 7]
    }  # fmt: skip
    assert port.body("/v1/reduce/era/plain.npy?op=min,max&format=csv") == b"min,max\r\n0,5\r\n"


def test_an_axis_without_a_name_has_one_in_queries_and_replies(port, years):
    x = np.arange(24).reshape(2, 3, 4)
    np.save(years / "x.npy", x)
    for query, dims, expected in [
        ("axis=dim_1", ["dim_0", "dim_2"], x.sum(1)),
        ("axis=dim_1&sel=dim_0=1", ["dim_2"], x[1].sum(0)),
        ("axis=-3&sel=2=1", ["dim_1"], x[..., 1].sum(0)),
        ("axis=dim_0,1&sel=dim_2=1:", ["dim_2"], x[..., 1:].sum((0, 1))),
    ]:
        ours = port.json(f"/v1/reduce/era/years/x.npy?op=sum&{query}")["data_vars"]["sum"]
        assert (ours["dims"], ours["data"]) == (dims, expected.tolist())
    # A name in the file goes first.
    xr.DataArray(x[0], dims=("dim_1", "dim_0"), name="x").to_netcdf(years / "x.nc")
    ours = port.json("/v1/reduce/era/years/x.nc?op=sum&axis=dim_0")["data_vars"]["sum"]
    assert (ours["dims"], ours["data"]) == (["dim_1"], x[0].sum(1).tolist())


def test_names_stay_text(port):
    reply = port.json(f"/v1/read/{STRANGE}")
    assert reply["coords"]["@station"]["data"][0] == HOSTILE
    assert reply["data_vars"]["values"]["data"] == [1, -2.5, None, np.inf, 0.1]
    text = port.body(f"/v1/read/{STRANGE}?format=csv").decode()
    assert list(csv.reader(io.StringIO(text))) == [
        ["'@station", "values"],
        [HOSTILE, "1"],
        ["'=1+1", "-2.5"],
        ["'-x", ""],
        ['a,"b"\nc', "inf"],
        ["Tromsø", "0.1"],
    ]
    escaped = urllib.parse.quote('@station=Tromsø,a\\,"b"\nc')
    assert port.json(f"/v1/read/{STRANGE}?sel={escaped}")["data_vars"]["values"]["data"] == [
        0.1,
        np.inf,
    ]


@pytest.mark.parametrize("days", ["2000-01-02:2000-01-03", "2000-01-02,2000-03-01"])
def test_dates_keep_their_units_through_a_selection(port, days):
    def attrs(url):
        (variable,) = port.json(url)["data_vars"].values()
        return variable["attrs"]

    times = f"era/daily.zarr?name=time&sel=time={days}"
    read = attrs(f"/v1/read/{times}")
    assert read["units"].startswith("days since 1999-11-20")
    assert read["calendar"] == "proleptic_gregorian"
    assert attrs(f"/v1/reduce/{times}&op=std") == {}


def test_browsing_leads_to_every_array(port, start_server, era):
    assert [entry["path"] for entry in port.json("/v1/browse")["entries"]] == ["era/", "sample/"]
    entries = port.json("/v1/browse/era/")["entries"]
    assert [(entry["path"], entry["is_folder"]) for entry in entries] == [
        (STRANGE, False), ("era/daily.zarr", False), ("era/plain.npy", False), ("era/years", True)
    ]  # fmt: skip
    arrays = {
        one["name"]: one for one in port.json("/v1/list/era/years/*.nc?concat=time")["arrays"]
    }
    assert (arrays["t2m"]["dims"], arrays["t2m"]["shape"]) == (["time", "lat", "lon"], [800, 9, 5])
    stat = port.json("/v1/stat/era/daily.zarr?name=t2m&sel=time=2000")
    assert (stat["shape"], stat["coords"]["lon"]["data"]) == ([366, 9, 5], [0, 0.1, 10, 20, 350])
    rooted = Port(start_server("--http-listen", "127.0.0.1:0", "--data-root", era).http_address)
    assert rooted.json("/v1/browse")["entries"][0]["path"] == "~/"
    assert rooted.json("/v1/browse/~/years")["entries"][0]["path"] == "~/years/1999.nc"
    assert rooted.json("/v1/reduce/~/plain.npy?op=max")["data_vars"]["max"]["data"] == 5


def test_an_etag_lasts_until_the_answer_changes(port, era):
    url, path = "/v1/reduce/era/years/changing.npy?op=sum", era / "years/changing.npy"
    np.save(path, [1, 2])
    first = port.ask(url)
    tag = first.headers["ETag"]
    again = port.ask(url, If_None_Match=f'"other", W/{tag}')
    assert (again.status, again.body, again.headers["ETag"]) == (304, b"", tag)
    head = port.ask(url, "HEAD")
    assert (head.headers["ETag"], head.headers["Content-Length"]) == (tag, str(len(first.body)))
    np.save(path, [1, 3])
    assert port.json(url, If_None_Match=tag)["data_vars"]["sum"]["data"] == 4
    path.unlink()


@pytest.mark.parametrize(
    ("url", "status", "field", "message"),
    [
        (CUBE, 400, "op", "give from 1 to 32"),
        (f"{CUBE}&op=avg", 400, "op", "'avg' is not one of sum, mean"),
        (f"{CUBE}&op=mean&axes=time", 400, "query", "'axes' is not a parameter here"),
        (f"{CUBE}&op=mean&axis=", 400, "query", "'axis' has no value"),
        (f"{CUBE}&op=mean&axis=dim_0", 400, "axis", "no axis is called 'dim_0'"),
        ("/v1/reduce/era/plain.npy?op=sum&axis=dim_2", 400, "axis", "out of range"),
        ("/v1/read/era/plain.npy?sel=dim_2=0", 400, "sel", "out of range"),
        (f"/v1/read/{STRANGE}?name=@station", 400, "name", "only numbers and times"),
        (f"/v1/reduce/{STRANGE}?name=@station&op=max", 400, "name", "only numbers and times"),
        (f"{CUBE}&op=mean&axis=depth", 400, "axis", "no axis is called 'depth'"),
        (f"{CUBE}&op=mean&sel=lat", 400, "sel", "is not AXIS=START:STOP"),
        (f"{CUBE}&op=mean&sel=lat=1:2", 400, "sel", "nothing in that range"),
        (f"{CUBE}&op=mean&sel=lat=0&sel=1=10", 400, "sel", "selected twice"),
        (f"{CUBE}&op=mean&by=time.week", 400, "by", "neither a field"),
        (f"{CUBE}&op=mean&by=time.month&by=time.year", 400, "by", "more than once"),
        (f"{CUBE}&op=prod&weights=coslat", 400, "op", "no weighted form"),
        (f"{CUBE}&op=min,max&format=npy", 400, "format", "one op"),
        (f"{CUBE}&op=argmax&by=time.hourly&format=npy", 400, "format", "cannot mark"),
        (f"{CUBE}%ff&op=mean", 400, "query", "not UTF-8"),
        (f"{CUBE}x&op=mean", 404, "name", "t2m"),
        ("/v1/list/era/none.nc", 404, "path", "none.nc"),
        ("/v1/list/era/%2e%2e/x", 403, "path", "outside"),
        ("/v1/list/http://127.0.0.1/x", 400, "path", "a mount's name"),
        ("/v2/reduce", 404, "path", "openapi.json"),
        pytest.param(
            f"{CUBE}&op=mean&sel={'x' * 8200}", 414, "url", "the limit is 8192", id="long"
        ),
    ],
)
def test_errors_are_json_that_names_the_parameter(port, url, status, field, message):
    answer = port.ask(url)
    assert (answer.status, answer.error.get("field")) == (status, field), answer.body
    assert message in answer.error["message"]


def test_a_query_is_logged_and_counted(port, served):
    answer = port.ask(REGIONAL, x_request_id="from-a-dashboard")
    assert "storage_bytes=" in answer.headers["tenfold-usage"]

    def logged():
        return [call for call in served.events("call") if call["request_id"] == "from-a-dashboard"]

    assert eventually(logged)
    (call,) = logged()
    assert (call["method"], call["op"], call["sources"]) == (
        "Http",
        "mean",
        ["era:daily.zarr::t2m"],
    )
    assert call["sent_bytes"] == len(answer.body)
    assert (
        served.metric('tenfold_calls_total{dtype="none",method="Http",op="mean",status="OK"}') >= 1
    )


def test_openapi_has_exactly_the_servers_parameters(port):
    description = port.json("/openapi.json")
    for reference in re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(description)):
        assert reference[1] in description["components"][reference[0]]
    for path, item in description["paths"].items():
        parameters = description["components"]["parameters"]
        own = [parameters[one["$ref"].split("/")[-1]] for one in item["get"]["parameters"]]
        url = path.format(mount="era", path="x") + "?unknown=1" + "&op=sum" * ("reduce" in path)
        known = port.ask(url).error["message"].partition("those are ")[2].split(", ")
        assert sorted(known) == sorted(one["name"] for one in own if one["in"] == "query")


def test_curl_gets_a_regional_climatology(port, regional):
    command = [
        "curl",
        "--fail",
        "--silent",
        "--noproxy",
        "*",
        f"{port.address}{REGIONAL}&format=csv",
    ]
    header, *rows = csv.reader(io.StringIO(subprocess.check_output(command, text=True, timeout=60)))
    assert header == ["month", "mean"]
    np.testing.assert_allclose(np.array(rows, float), np.c_[regional.month, regional], rtol=1e-14)


def test_node_gets_a_regional_climatology(port, regional):
    command = [
        "node",
        ROOT / "examples/node/climatology.mjs",
        f"http://{port.address}",
        "era/daily.zarr",
    ]
    rows = [
        line.split()
        for line in subprocess.check_output(command, text=True, timeout=60).splitlines()
    ]
    assert {units for _, _, units in rows} == {"K"}
    numbers = np.array([row[:2] for row in rows], float)
    np.testing.assert_allclose(numbers, np.c_[regional.month, regional], rtol=1e-14)


def test_the_manual_shows_what_the_sample_gives(port):
    examples = re.findall(
        r"^\$ curl '127.0.0.1:8080(.*)'\n((?:[^$].*\n)*)",
        "".join(blocks("http.md", "console")),
        re.M,
    )
    assert examples
    for url, printed in examples:
        assert "".join(port.body(url).decode().split()) == "".join(printed.split())
