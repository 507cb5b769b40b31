"""`tenfold ls`, `stats` and `diff`, embedded and through a server."""

import argparse
import json
import math
import os
import re
import statistics
import threading
from collections import Counter
from fractions import Fraction
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from safetensors.numpy import save_file

NAN, INF = math.nan, math.inf


@pytest.fixture
def dataset():
    return xr.Dataset(
        {
            "t": (("time", "lat"), [[1.5, NAN], [0, 4], [2, 3]], {"units": "K", "gap": NAN}),
            "station": ("lat", ["north", "south"]),
        },
        attrs={"title": 'NaN, "quoted" \\'},
    )


def test_ls(anywhere, dataset):
    dataset.to_netcdf("d.nc", encoding={"t": {"chunksizes": (2, 1)}})
    header, station, t = anywhere("ls", "d.nc").splitlines()
    assert header.split() == ["name", "dtype", "shape", "chunks"]
    assert re.split("  +", station) == ["station", "str", "(lat: 2)", "-"]
    assert re.split("  +", t) == ["t", "float64", "(time: 3, lat: 2)", "(2, 1)"]

    listed = json.loads(anywhere("ls", "d.nc", "--json", "--name", "[t]"))
    assert listed["attrs"]["title"] == dataset.title
    (entry,) = listed["arrays"]
    assert (entry["dims"], entry["shape"], entry["may_miss"]) == (["time", "lat"], [3, 2], True)
    assert (entry["attrs"]["units"], entry["attrs"]["gap"]) == ("K", "NaN")
    assert "absent.nc" in anywhere.error("ls", "absent.nc")


def stats(cli, *arguments):
    return {row["name"]: row for row in json.loads(cli("stats", *arguments, "--json"))}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64", "bool"])
def test_stats_are_exact(anywhere, dtype):
    x = np.random.default_rng(1).gamma(1, 9, (30, 7)).astype(dtype)
    x[0, :2] = 0
    if x.dtype.kind == "f":
        x[1] = [NAN, NAN, NAN, INF, -INF, -0.0, 1]
    save_file({"x": x}, "m.safetensors")
    row = stats(anywhere, "m.safetensors")["x"]
    finite = x[np.isfinite(x)].tolist()
    histogram = row.pop("histogram")
    assert row.pop("outlier") >= 1
    assert row == {
        "name": "x",
        "rank": 1,
        "finding": "nonfinite" if x.dtype.kind == "f" else None,
        "dtype": dtype,
        "stored_dtype": dtype,
        "shape": [30, 7],
        "min": min(finite),
        "max": max(finite),
        "peak": max(finite),
        "mean": float(statistics.mean(map(Fraction, finite))),
        "std": statistics.pstdev(map(Fraction, finite)),
        "nan": np.isnan(x).sum(),
        "inf": np.isinf(x).sum(),
        "zero": (x == 0).sum(),
        "missing": 0,
    }
    assert histogram["counts"] == np.histogram(np.float64(finite), histogram["edges"])[0].tolist()
    assert (len(histogram["counts"]), sum(histogram["counts"])) == (12, len(finite))


def test_stats_of_missing_empty_constant_and_complex_arrays(anywhere, dataset):
    dataset.to_netcdf("d.nc")
    rows = stats(anywhere, "d.nc")
    assert "error" in rows["station"]
    assert [rows["t"][key] for key in ("mean", "nan", "zero", "missing")] == [2.1, 0, 1, 1]
    assert stats(anywhere, "d.nc", "--no-decode")["t"]["nan"] == 1

    np.savez(
        "e.npz", empty=np.zeros((0, 2)), nan=[NAN], one=7, huge=[-1e308, 1e308], z=[1j, NAN, 3j]
    )
    rows = stats(anywhere, "e.npz")
    assert (rows["empty"]["min"], rows["nan"]["mean"], rows["nan"]["nan"]) == (None, None, 1)
    assert (rows["one"]["std"], sum(rows["one"]["histogram"]["counts"])) == (0, 1)
    assert (rows["huge"]["mean"], rows["huge"]["std"]) == (0, 1e308)
    assert (rows["z"]["mean"], rows["z"]["nan"], rows["z"]["zero"]) == ([0, 2], 1, None)
    assert "complex arrays are not compared" in anywhere.run("diff", "e.npz", "e.npz").stdout
    assert len(anywhere("stats", "e.npz").split("\n\n")[0].splitlines()) == 6


def test_stats_filters_and_sorts(local):
    save_file({f"layer.{i}.w": np.float32([0, i % 7]) for i in range(150)}, "m.safetensors")
    assert list(stats(local, "m.safetensors")) == [f"layer.{i}.w" for i in range(150)]
    chosen = ("m.safetensors", "--name", "layer.[5-8].w", "--sort", "max")
    assert list(stats(local, *chosen)) == [f"layer.{i}.w" for i in (6, 5, 8, 7)]
    assert list(stats(local, *chosen, "--reverse")) == [f"layer.{i}.w" for i in (7, 8, 5, 6)]
    assert stats(local, *chosen, "--bins", 0)["layer.5.w"]["histogram"] is None
    assert "no array matches" in local.error("stats", "m.safetensors", "--name", "bias")


def test_stats_names_its_suspects_and_can_fail_on_them(anywhere):
    tensors = {name: np.float32([1, -1, 1, -1, 1]) for name in ("a", "far", "nan", "z")}
    tensors["far"][1], tensors["nan"][0] = -38, NAN
    save_file(tensors, "m.safetensors")
    table, summary = anywhere("stats", "m.safetensors").split("\n\n")
    assert [line.split()[0] for line in table.splitlines()] == ["name", "nan", "far", "a", "z"]
    assert summary.splitlines() == [
        "4 arrays, 20 elements: 1 with NaN or infinity, 1 with an outlier",
        "  nan  holds 1 NaN",
        "  far  holds -38, 38 times the rest",
    ]
    assert anywhere("stats", "m.safetensors", "--summary") == summary
    printed = json.loads(anywhere("stats", "m.safetensors", "--summary", "--json"))
    assert (printed["suspects"], printed["outlier_threshold"]) == (["nan", "far"], 10)
    for names, level, message in [
        ("*", "nonfinite", "tenfold: 'nan' holds NaN or infinity\n"),
        ("[!n]*", "nonfinite", ""),
        ("[!n]*", "outlier", "tenfold: 'far' holds an outlier\n"),
        ("?", "outlier", ""),
    ]:
        done = anywhere.run("stats", "m.safetensors", "--name", names, "--fail-on", level)
        assert (done.returncode, done.stderr) == (bool(message), message)
    assert "matches --name" in anywhere.error("stats", "m.safetensors", "--name", "bias")


def test_skipped_objects_are_named_and_fail_nothing(local):
    torch = pytest.importorskip("torch")
    torch.save({"w": torch.ones(2), "args": argparse.Namespace(lr=1)}, "m.pt")
    for command in (["stats", "m.pt"], ["diff", "m.pt", "m.pt"]):
        assert len(re.findall(r"\nargs +skipped: 'argparse.Namespace'\n", local(*command))) == 1


def test_a_damaged_array_fails_stats_and_the_others_still_show(local):
    zarr.save_group("g.zarr", bad=np.arange(9), good=np.arange(3))
    Path("g.zarr/bad/c/0").write_bytes(b"torn")
    done = local.run("stats", "g.zarr")
    assert done.returncode == 1
    assert re.search(r"\nbad +cannot be read: .*\ngood +\(3,\) +int64 +- +0 +2 +1 ", done.stdout)


def test_stats_fails_on_a_checkpoint_that_is_cut_short(anywhere):
    save_file({"a": np.ones(4), "b": np.ones(4)}, "m.safetensors")
    Path("m.safetensors").write_bytes(Path("m.safetensors").read_bytes()[:-1])
    done = anywhere.run("stats", "m.safetensors")
    assert done.returncode == 1
    assert re.search(r"\nb +cannot be read: .*truncated.*\na +\(4,\) ", done.stdout)


def test_stats_fails_if_it_can_read_no_array(local, dataset):
    dataset.to_netcdf("d.nc")
    done = local.run("stats", "d.nc", "--concat", "Time", "--name", "t")
    assert (done.returncode, "no dimension 'Time'" in done.stderr) == (1, True)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_on_the_page_and_on_the_terminal(local):
    names = ['</title><script>alert(1)</script>"', "<img src=x>&amp;", "\x1b[2J\x9b\nx"]
    save_file({name: np.float32([1, 2]) for name in names}, "<b>.safetensors")
    assert local("stats", "<b>.safetensors", "--html", "page.html") == ""
    page = Page("page.html")
    assert {*names[:2], "<b>.safetensors"} <= set(page.texts)
    assert not {"img", "link"} & set(page.tags)
    assert page.tags.count("script") == 1
    assert page.tags.count("svg") == 4
    assert all(value[0] == "#" for name, value in page.attributes if name in ("href", "src"))
    for command in ("ls", "stats"):
        lines = local(command, "<b>.safetensors").split("\n\n")[0].split("\n")
        assert (len(lines), all(map(str.isprintable, lines))) == (4, True)
    assert "is an input" in local.error("stats", "<b>.safetensors", "--html", "<b>.safetensors")


def diff(cli, *arguments):
    done = cli.run("diff", *arguments, "--json")
    return done.returncode, {row["name"]: row for row in json.loads(done.stdout)}


def test_diff(anywhere):
    a = np.float32([[3, 4, 0], [0, 0, 12]])
    b = np.float16([[3, 4, 0], [0, 0, 0]])
    np.savez("a.npz", w=a, same=[NAN, INF, 1], gone=[1], grown=[1], empty=np.zeros(0))
    np.savez("b.npz", w=b, same=[NAN, INF, 1], new=[1], grown=[1, 1], empty=np.zeros(0))
    code, rows = diff(anywhere, "a.npz", "b.npz")
    assert code == 1
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "empty": "same",
        "gone": "only A",
        "grown": "shape",
        "same": "same",
        "w": "differs",
        "new": "only B",
    }
    figures = [rows["w"][key] for key in ("differing", "largest", "at", "rmse", "cosine")]
    assert figures == [1, 12, [1, 2], math.sqrt(24), 5 / 13]
    assert anywhere.run("diff", "a.npz", "a.npz").returncode == 0
    assert "absent.npz" in anywhere.error("diff", "a.npz", "absent.npz", code=2)


def test_diff_maps_names_and_ends_with_a_summary(anywhere):
    np.savez("a.npz", **{"module.net.0": [3.0, 5.0], "module.bias": [1.0]})
    np.savez("b.npz", **{"layer.0": [3.0, 4.0], "bias": [1.0]})
    assert anywhere.run("diff", "a.npz", "b.npz").stdout.endswith("--rename map them\n")
    mapped = ("a.npz", "b.npz", "--strip", "module.", "--rename", "net.*=layer.*")
    assert anywhere.run("diff", *mapped).stdout.split("\n\n")[1].splitlines() == [
        "2 arrays: 1 same, 1 different",
        "1 of 3 elements differs",
        "largest relative error: 0.2, in layer.0",
    ]
    rows = diff(anywhere, *mapped, "--sort", "relative")[1]
    assert [(name, row["name_a"], row["relative"]) for name, row in rows.items()] == [
        ("layer.0", "module.net.0", 0.2),
        ("bias", "module.bias", 0),
    ]
    summary = json.loads(anywhere("diff", *mapped, "--atol", 1, "--summary", "--json"))
    assert (summary["same"], summary["close"], summary["worst"]) == (1, 1, "layer.0")
    assert "OLD=NEW" in anywhere.error("diff", "a.npz", "b.npz", "--rename", "net", code=2)


@pytest.mark.parametrize(
    ("a", "b", "flags", "verdict", "largest"),
    [
        ([100.5], [100.0], "--atol 0.5", "close", 0.5),
        ([100.5], [100.0], "--atol 0.49", "differs", 0.5),
        ([100.0], [128.0], "--rtol 0.25", "close", 28),
        ([128.0], [100.0], "--rtol 0.25", "differs", 28),
        ([1.0], [INF], "--rtol 1", "differs", "Infinity"),
        ([1.0], [NAN], "--atol 9", "differs", "NaN"),
        ([2**62 + 1], [2**62], "", "differs", 1),
        ([-(2**63)], [2**63 - 1], "", "differs", 2**64 - 1),
        (np.uint8([1]), np.int8([-128]), "--atol 129", "close", 129),
        ([True], [False], "", "differs", 1),
        ([2**62 + 1], [2.0**62], "", "differs", 1),
        ([2.0**53], [2**53 + 1], "--atol 1", "close", 1),
        (np.float32([-(2**62)]), [-(2**62) - 3], "", "differs", 3),
        ([2**63 - 1], [2.0**63], "", "differs", 1),
        (np.uint64([2**63 + 2]), [2**63 - 1], "", "differs", 3),
        ([-1], [-1 + 2**-53], "", "differs", 2**-53),
        ([2**62 + 1024, -(2**63), -1], [2.0**62 + 1024, -(2.0**63), -1], "", "same", 0),
        ([1], [INF], "", "differs", "Infinity"),
        ([1], [NAN], "", "differs", "NaN"),
    ],
)
def test_diff_tolerances_and_edges(local, a, b, flags, verdict, largest):
    np.save("a.npy", a)
    np.save("b.npy", b)
    code, rows = diff(local, "a.npy", "b.npy", *flags.split())
    (row,) = rows.values()
    assert (code, row["verdict"], row["largest"]) == (verdict == "differs", verdict, largest)


@pytest.mark.parametrize("shape", [(3, 3, 3), (2, 3, 4)], ids=str)
def test_diff_aligns_dimensions_by_name(anywhere, shape):
    a = xr.DataArray(np.arange(math.prod(shape)).reshape(shape), dims=("t", "y", "x"), name="v")
    a.to_netcdf("a.nc")
    a[1, 2, 0] += 5
    a.transpose("x", "t", "y").to_netcdf("b.nc")
    row = diff(anywhere, "a.nc", "b.nc")[1]["v"]
    assert (row["differing"], row["largest"], row["at"]) == (1, 5, [1, 2, 0])


def test_diff_sees_an_element_that_only_one_side_is_missing(local, dataset):
    dataset.to_netcdf("a.nc")
    dataset[["t"]].to_zarr("same.zarr", consolidated=False)
    dataset[["t"]].fillna(0).to_netcdf("filled.nc")
    assert diff(local, "a.nc", "same.zarr", "--name", "t")[0] == 0
    code, rows = diff(local, "a.nc", "filled.nc", "--name", "t")
    assert (code, rows["t"]["differing"]) == (1, 1)
    assert diff(local, "filled.nc", "a.nc", "--name", "t")[1]["t"]["differing"] == 1
    assert diff(local, "a.nc", "a.nc")[0] == 2  # Nothing compared the strings.


@pytest.mark.parametrize(
    ("arguments", "reads"),
    [("stats {} --bins 0", 1), ("stats {}", 2), ("diff {} x.zarr", 1), ("diff x.zarr {}", 1)],
)
def test_how_often_each_chunk_is_fetched(local, arguments, reads):
    zarr.create_array("x.zarr", data=np.linspace(0, 1, 300), chunks=(100,))
    # This server sends no ETag, so chunks with fresh dates would be read again to check them.
    for path in Path("x.zarr").rglob("*"):
        os.utime(path, (1e9, 1e9))
    fetched = Counter()

    class Files(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            # Each chunk's version is asked for again, with one byte.
            fetched[self.path] += self.command == "GET" and self.headers["Range"] != "bytes=0-0"

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as web:
        threading.Thread(target=web.serve_forever).start()
        url = f"http://127.0.0.1:{web.server_port}/x.zarr"
        done = local.run(*arguments.format(url).split(), no_proxy="127.0.0.1")
        web.shutdown()
    assert done.returncode == 0, done.stdout + done.stderr
    assert [fetched[f"/x.zarr/c/{i}"] for i in range(3)] == [reads] * 3
