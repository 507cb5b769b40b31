"""`summarize`: each array's statistics against exact arithmetic, and which arrays it suspects."""

import json
import math
import os
from collections import Counter
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import xarray as xr
import zarr
from safetensors.numpy import save_file

import tenfold
from tests.python.exact_figures import REAL_DTYPES, draw, rounded_root

NAN, INF = math.nan, math.inf


def check(row, x, missing=0):
    """`x` has the elements that are not missing."""
    x = x.ravel() if x.dtype.kind in "iub" else x.ravel().astype(np.float64)
    finite = x[np.isfinite(x)]
    counts = Counter(finite.tolist())
    n, zeros = len(finite), counts[0]
    total = sum(Fraction(value) * count for value, count in counts.items())
    squares = sum(Fraction(value) ** 2 * count for value, count in counts.items())
    peak = Fraction(max(map(abs, counts)))
    outlier = None
    if n - zeros > 3:
        outlier = rounded_root(peak**2 * (n - zeros - 1) / (squares - peak**2))
    assert (row.min, row.max, row.peak) == (min(counts), max(counts), float(peak))
    assert (row.mean, row.outlier) == (float(total / n), outlier)
    assert row.std == rounded_root(squares / n - (total / n) ** 2)
    assert (row.nan, row.inf) == (np.isnan(x).sum(), np.isinf(x).sum())
    assert (row.zero, row.missing) == (zeros, missing)
    if row.histogram:
        edges, binned = row.histogram.edges, [0] * len(row.histogram.counts)
        assert edges[0] <= row.min <= row.max <= edges[-1]
        for value, count in counts.items():
            binned[sum(edge <= value for edge in edges[1:-1])] += count
        assert row.histogram.counts == binned


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_statistics_are_exact(client, folder, dtype):
    rng = np.random.default_rng(REAL_DTYPES.index(dtype))
    arrays = {}
    for size in (1, 3, 63, 257, 8193, 12_289, 600_001):
        arrays[f"tame{size}"] = draw(rng, dtype, size)
        arrays[f"wild{size}"] = wild = draw(rng, dtype, size, is_wild=True)
        if size > 3 and dtype.kind not in "iub":
            wild[rng.choice(size, 4, replace=False)] = [NAN, INF, -INF, -0.0]
    save_file(arrays, folder / "m.safetensors")
    report = client.summarize(f"{folder.name}/m.safetensors", bins=int(rng.choice([7, 40, 70])))
    assert report.keys() == arrays.keys()
    for name, x in arrays.items():
        assert report[name].type == (dtype.name, dtype.name, x.shape, ())
        check(report[name], x)


def test_layout_and_chunks_change_nothing(client, folder):
    x = draw(np.random.default_rng(0), np.dtype("float32"), 700 * 901).reshape(700, 901)
    x[5, 5], x[600, 3] = NAN, 1e20
    np.savez(folder / "plain.npz", c=x, fortran=np.asfortranarray(x), big=x.astype(">f4"))
    for name, chunks in {"rows": (9, 901), "columns": (700, 50), "tiles": (64, 100)}.items():
        zarr.create_array(folder / "chunked.zarr", name=name, data=x, chunks=chunks)
    rows = [
        row
        for path in ("plain.npz", "chunked.zarr")
        for row in client.summarize(f"{folder.name}/{path}", bins=20).values()
    ]
    check(rows[0], x)
    assert [row[5:] for row in rows] == [rows[0][5:]] * 6


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u8"])
def test_missing_integers_are_left_out(embedded, tmp_path, dtype):
    x = draw(np.random.default_rng(0), np.dtype(dtype), 9000, is_wild=True)
    variable = ("x", x, {"missing_value": x[0]})
    xr.Dataset({"t": variable}).to_netcdf(tmp_path / "d.nc")
    check(embedded.summarize(tmp_path / "d.nc", bins=5)["t"], x[x != x[0]], (x == x[0]).sum())


def test_missing_elements_are_left_out(client, folder):
    x = np.random.default_rng(0).integers(-9, 99, (3, 40_000)) / 4
    x[x < 0] = x[1] = NAN
    encoding = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1, "chunksizes": (1, 30_000)}
    xr.Dataset({"t": (("y", "x"), x)}).to_netcdf(folder / "d.nc", encoding={"t": encoding})
    row = client.summarize(f"{folder.name}/d.nc", bins=9)["t"]
    assert (row.type.stored_dtype, row.type.dims, row.finding) == ("int16", ("y", "x"), None)
    check(row, x[~np.isnan(x)], missing=np.isnan(x).sum())


def test_eight_bit_floats_show_how_they_are_stored(client, folder):
    x = np.float32([0.5, -3, 448, 0]).astype(ml_dtypes.float8_e4m3fn)
    header = json.dumps({"w": {"dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4]}}).encode()
    (folder / "m.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + x.tobytes())
    row = client.summarize(f"{folder.name}/m.safetensors")["w"]
    assert (row.type.dtype, row.type.stored_dtype) == ("float32", "float8_e4m3fn")
    check(row, x.astype(np.float32))


@pytest.fixture
def model(folder):
    rng = np.random.default_rng(0)
    tensors = {f"layer.{i}.w": rng.normal(0, 0.02 * (1 + i), 4000) for i in range(12)}
    tensors |= {"norm": rng.normal(50, 1, 64), "mask": np.eye(500), "zeros": np.zeros(9)}
    tensors["layer.7.w"][9] = -38
    tensors["layer.3.w"][:2] = 2, -2
    tensors["layer.10.w"][0], tensors["layer.9.w"][0] = NAN, -INF
    save_file(tensors, folder / "m.safetensors")
    return f"{folder.name}/m.safetensors"


def test_the_suspects_come_first(client, model):
    report = client.summarize(model)
    suspects = ["layer.9.w", "layer.10.w", "layer.7.w", "layer.3.w"]
    assert list(report)[:4] == report.summary.suspects == suspects
    assert list(report)[-3:] == ["norm", "mask", "zeros"]
    assert [row.rank for row in report.values()] == list(range(1, 16))
    findings = [row.finding for row in report.values()]
    assert findings == ["nonfinite"] * 2 + ["outlier"] * 2 + [None] * 11
    assert report.summary[:6] == (15, 298_073, 2, 2, 0, 0)


def test_long_tails_that_all_arrays_have_are_no_finding(client, folder):
    rng = np.random.default_rng(1)
    tensors = {str(i): rng.normal(size=9999) for i in range(9)}
    for i, x in enumerate(tensors.values()):
        x[0] = 200 if i == 4 else 30
    np.savez(folder / "m.npz", **tensors)
    assert client.summarize(f"{folder.name}/m.npz").summary.suspects == ["4"]


def test_sorting_and_choosing(client, model):
    def names(*patterns, **options):
        return list(client.summarize(model, patterns, **options))

    assert names("layer.*", sort="name") == [f"layer.{i}.w" for i in range(12)]
    assert names(sort="peak")[:2] == ["norm", "layer.7.w"]
    assert names("norm", "m*", sort="size", reverse=True) == ["norm", "mask"]
    assert client.summarize(model, sort="name")["layer.7.w"].rank == 3


@pytest.mark.parametrize("outliers", [[1e30], [-38, -1e9], [1e30, -1e20, 7e5]], ids=str)
@pytest.mark.parametrize("size", [64, 100_000])
def test_outliers_do_not_collapse_a_histogram(embedded, tmp_path, size, outliers):
    x = np.random.default_rng(0).normal(280, 0.01, size)
    x[: len(outliers)] = outliers
    np.save(tmp_path / "x.npy", x)
    histogram = embedded.summarize(tmp_path / "x.npy", bins=12)["x.npy"].histogram
    assert (histogram.edges[0], histogram.edges[-1]) == (x.min(), x.max())
    assert histogram.counts == np.histogram(x, histogram.edges)[0].tolist()
    assert max(histogram.counts) < size / 2
    assert histogram.wide_first or min(outliers) > 0
    assert histogram.wide_last or max(outliers) < 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"bins": 257}, tenfold.InvalidArgumentError, "bins: 257 is not from 0 to 256"),
        ({"sort": "sum"}, tenfold.InvalidArgumentError, "sort: 'sum' is not one of rank, name"),
        ({"names": "bias"}, tenfold.NotFoundError, "no array matches"),
    ],
)
def test_refusals(client, model, options, error, words):
    with pytest.raises(error, match=words):
        client.summarize(model, **options)


def test_damage_belongs_to_its_array(client, folder):
    zarr.save_group(folder / "g.zarr", good=np.arange(3), torn=np.arange(9))
    (folder / "g.zarr/torn/c/0").write_bytes(b"torn")
    report = client.summarize(f"{folder.name}/g.zarr")
    assert [(row.name, row.finding, row.max) for row in report.values()] == [
        ("torn", "damaged", None),
        ("good", None, 2),
    ]

    np.savez(folder / "m.npz", good=np.arange(3), flipped=np.full(99, 0x5A, np.uint8))
    (folder / "m.npz").write_bytes((folder / "m.npz").read_bytes().replace(b"ZZZZ", b"ZZZY", 1))
    report = client.summarize(f"{folder.name}/m.npz")
    assert (report.summary.suspects, report["flipped"].max) == (["flipped"], None)


def test_progress_is_reported_and_can_end_the_call(client, folder):
    size = 1 << 36  # The file is a hole, and takes no room.
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    path = folder / "huge.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(path, path.stat().st_size + size)

    def stop(done, elements):
        raise InterruptedError(0 <= done < elements == size)

    with pytest.raises(InterruptedError, match="True"):
        client.summarize(f"{folder.name}/{path.name}", progress=stop)
    path.unlink()


def test_a_hundred_thousand_tensors_fit_the_default_limits(remote, folder):
    count, per_shard = 100_000, 25_000
    for first in range(0, count, per_shard):
        header = json.dumps(
            {
                f"model.layers.{first + i}.mlp.experts.down_proj.weight": {
                    "dtype": "I32",
                    "shape": [1],
                    "data_offsets": [4 * i, 4 * i + 4],
                }
                for i in range(per_shard)
            }
        ).encode()
        values = np.arange(first, first + per_shard, dtype=np.int32).tobytes()
        shard = folder / f"{first}.safetensors"
        shard.write_bytes(len(header).to_bytes(8, "little") + header + values)
    report = remote.summarize(folder.name, sort="name")
    assert [row.max for row in report.values()] == list(range(count))
    assert remote.compare(folder.name, folder.name).summary.same == count


def test_a_server_charges_for_the_report_and_gives_it_back(start_server, tmp_path):
    save_file({str(i): np.float32([i, 1]) for i in range(9000)}, tmp_path / "m.safetensors")
    server = start_server("--data-root", tmp_path, "--memory-limit", "64MiB")
    with tenfold.Client(server.address, timeout=120) as client:
        with pytest.raises(tenfold.ResourceExhaustedError):
            client.summarize("m.safetensors", bins=256)
        for _ in range(3):
            assert len(client.summarize("m.safetensors")) == 9000
