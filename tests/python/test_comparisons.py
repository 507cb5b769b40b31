"""`compare`: its figures against exact arithmetic, and how it pairs arrays."""

import math
from collections import Counter
from fractions import Fraction

import gguf
import numpy as np
import pytest
import xarray as xr
import zarr
from safetensors.numpy import save_file

import tenfold
from tests.python.exact_figures import REAL_DTYPES, draw, rounded, rounded_root

NAN, INF = math.nan, math.inf


def check(row, a, b, allowed=0):
    """Every element of `a` and `b` is finite."""
    a, b = (x.ravel() if x.dtype.kind in "iub" else x.ravel().astype(np.float64) for x in (a, b))
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    counts = {(Fraction(x), Fraction(y)): count for (x, y), count in Counter(pairs).items()}
    aa, bb, ab = (
        sum(pair[i] * pair[j] * count for pair, count in counts.items())
        for i, j in ((0, 0), (1, 1), (0, 1))
    )
    are_integers = a.dtype.kind != "f" and b.dtype.kind != "f"
    distances = {(x, y): abs(x - y) for x, y in counts}
    distances = {p: d if are_integers and d < 2**64 else rounded(d) for p, d in distances.items()}
    differing = sum(count for pair, count in counts.items() if distances[pair] > allowed)
    largest = max(distances.values())
    assert (row.differing, row.largest) == (differing, largest)
    assert row.verdict == ("differs" if differing else "close" if largest else "same")
    first = min(pairs.index((x, y)) for x, y in set(pairs) if distances[x, y] == largest)
    assert row.at == np.unravel_index(first, row.a.shape)
    squares = aa + bb - 2 * ab
    if not squares:
        assert (row.rmse, row.relative, row.cosine) == (0, 0, 1)
        return
    assert row.rmse == rounded_root(squares / len(pairs))
    assert row.relative == (rounded_root(squares / bb) if bb else INF)
    cosine = rounded_root(ab * ab / (aa * bb)) * (-1 if ab < 0 else 1) if aa and bb else NAN
    np.testing.assert_equal(row.cosine, cosine)


@pytest.fixture
def compare(client, folder):
    """Compares two dicts of arrays."""

    def run(a, b, *names, **options):
        save_file(a, folder / "a.safetensors")
        save_file(b, folder / "b.safetensors")
        paths = (f"{folder.name}/{side}.safetensors" for side in "ab")
        return client.compare(*paths, names, **options)

    return run


@pytest.mark.parametrize("a_dtype", REAL_DTYPES, ids=str)
def test_figures_are_exact(compare, a_dtype):
    rng = np.random.default_rng(REAL_DTYPES.index(a_dtype))
    a, b = {}, {}
    for b_dtype in REAL_DTYPES:
        for is_wild in (False, True):
            name, size = f"{b_dtype} {is_wild}", rng.choice([1, 5, 70, 2500, 9000])
            picks = rng.integers(0, 30, size)
            a[name] = draw(rng, a_dtype, 30, is_wild)[picks]
            b[name] = draw(rng, b_dtype, 30, is_wild and rng.random() < 0.7)[picks]
    allowed = float(rng.choice([0, 3.5]))
    report = compare(a, b, atol=allowed)
    for name in a:
        check(report[name], a[name], b[name], allowed)


@pytest.mark.parametrize("changed", [(0, 0), (300, 7), (599, 499)], ids=str)
def test_one_changed_element_among_equal_pieces(client, folder, changed):
    a = np.random.default_rng(0).integers(-3, 3, (600, 500)) / 8
    b = a.copy()
    b[changed] += 1
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    np.save(folder / "fortran.npy", np.asfortranarray(b))
    zarr.create_array(folder / "a.zarr", data=a, chunks=(50, 500))
    zarr.create_array(folder / "b.zarr", data=b, chunks=(600, 70))
    rows = [
        row
        for first in ("a.npy", "a.zarr")
        for second in ("b.npy", "fortran.npy", "b.zarr")
        for row in client.compare(f"{folder.name}/{first}", f"{folder.name}/{second}").values()
    ]
    check(rows[0], a, b)
    assert [row[7:] for row in rows] == [rows[0][7:]] * 6


@pytest.mark.parametrize("dtype", REAL_DTYPES[-4:], ids=str)
def test_nan_is_the_same_in_every_figure(compare, dtype):
    cases = {
        "plain": ([3, 4, 1], [3, 0, 1]),
        "agreed": ([3, 4, 1, NAN, INF, -INF], [3, 0, 1, -NAN, INF, -INF]),
        "nan": ([9, INF, 1, NAN], [0, 1, NAN, 1]),
        "inf": ([9, 1, INF], [0, INF, -INF]),
        "same": ([NAN, 0.0, 0], [NAN, -0.0, 0]),
    }
    sides = ({name: np.array(c[i]).astype(dtype) for name, c in cases.items()} for i in (0, 1))
    report = compare(*sides)
    assert report["agreed"][7:] == report["plain"][7:]
    np.testing.assert_equal(report["nan"][7:], (4, NAN, (2,), NAN, NAN, NAN))
    np.testing.assert_equal(report["inf"][7:], (3, INF, (1,), INF, INF, NAN))
    assert (report["same"].verdict, *report["same"][7:]) == ("same", 0, 0, (0,), 0, 0, 1)
    assert (report.summary.worst, math.isnan(report.summary.worst_relative)) == ("nan", True)


def test_missing_elements_are_left_out_and_may_differ(client, folder):
    a = np.arange(30_000.0) % 7
    b = a + 0.5
    a[::5] = b[::3] = NAN
    for name, x in {"a": a, "b": b}.items():
        xr.Dataset({"t": ("x", x)}).to_netcdf(folder / f"{name}.nc")
    row = client.compare(f"{folder.name}/a.nc", f"{folder.name}/b.nc", atol=0.5)["t"]
    assert row.differing == (np.isnan(a) != np.isnan(b)).sum()
    assert (row.largest, row.at, row.rmse) == (0.5, (1,), 0.5)


def test_the_summary_and_the_order(compare):
    one = np.ones(4)
    a = {"same": one, "close": one, "far": one, "farther": one, "shape": one, "a": one}
    b = {"same": one, "close": one + 0.125, "far": one * 2, "farther": one / 4, "b": one}
    report = compare(a, b | {"shape": one[:3]}, rtol=0.25, sort="relative")
    assert list(report) == ["farther", "far", "close", "same", "a", "shape", "b"]
    assert report.summary == (7, 1, 1, 2, 1, 1, 1, 0, 16, 8, "farther", 3)
    assert (report["a"].name_a, report["a"].name_b, report["a"].b) == ("a", None, None)


def test_names_are_mapped_on_both_sides(compare):
    one = np.ones(1)
    a = {"module._orig_mod.net.3.fc.weight": one, "module.bias": one, "xmodule.w": one}
    b = {"blocks.3.mlp.weight": one, "_orig_mod.bias": one, "w": one}
    options = {"strip": ["module.", "_orig_mod."], "rename": {"net.*.fc.*": "blocks.*.mlp.*"}}
    assert [(r.name, r.name_a, r.name_b) for r in compare(a, b, **options).values()] == [
        ("bias", "module.bias", "_orig_mod.bias"),
        ("blocks.3.mlp.weight", "module._orig_mod.net.3.fc.weight", "blocks.3.mlp.weight"),
        ("xmodule.w", "xmodule.w", None),
        ("w", None, "w"),
    ]
    assert list(compare(a, b, "*.fc.*", "bias", **options)) == ["bias", "blocks.3.mlp.weight"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strip": "module."}, "renames: both 'module.w' and 'w' become 'w'"),
        ({"rename": {"w": "*"}}, r"renames\[0\].replacement: '\*' has more \* than 'w'"),
        ({"rename": {"": "w"}}, r"renames\[0\].pattern: it is empty"),
        ({"rename": [("a", "b")] * 1025}, "renames: 1025 are given; give at most 1024"),
        ({"atol": -1}, "atol: -1 is not a finite number"),
        ({"rtol": NAN}, "rtol: nan is not a finite number"),
        ({"sort": "rank"}, "sort: 'rank' is not one of name, differing"),
    ],
)
def test_refusals(compare, options, words):
    with pytest.raises(tenfold.InvalidArgumentError, match=words):
        compare({"w": np.ones(1), "module.w": np.ones(1)}, {"w": np.ones(1)}, **options)


def hugging_face_checkpoint(rng):
    rows = {"self_attn.q_proj": 64, "self_attn.k_proj": 32, "self_attn.v_proj": 32}
    rows |= dict.fromkeys(["self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"], 64)
    shapes = {f"model.layers.11.{name}.weight": (count, 64) for name, count in rows.items()}
    norms = ["input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm"]
    shapes |= {f"model.layers.11.{name}.weight": (64,) for name in norms}
    shapes |= {"model.embed_tokens.weight": (9, 64), "lm_head.weight": (9, 64)}
    shapes |= {"model.norm.weight": (64,), "model.layers.11.self_attn.k_proj.bias": (32,)}
    return {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_a_gguf_meets_the_checkpoint_that_it_came_from(client, folder, architecture):
    original = hugging_face_checkpoint(np.random.default_rng(0))
    save_file(original, folder / "m.safetensors")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 12)
    writer = gguf.GGUFWriter(folder / "m.gguf", architecture)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    expected = {}
    for name, x in original.items():
        converted = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            # Each head has 16 rows, and row i of its first half comes to lie beside row 8 + i.
            x = x[[i // 16 * 16 + i % 2 * 8 + i % 16 // 2 for i in range(len(x))]]
        kind = gguf.GGMLQuantizationType["Q4_0" if x.ndim == 2 else "F32"]
        stored = gguf.quantize(x, kind)
        writer.add_tensor(converted, stored, raw_dtype=kind)
        expected[converted] = (name, gguf.dequantize(stored, kind), x)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    paths = [f"{folder.name}/m.gguf", f"{folder.name}/m.safetensors"]
    report, reverse = client.compare(*paths), client.compare(*paths[::-1])
    by_hand = {"model.layers.*.self_attn.q_proj.*": "blk.*.attn_q.*"}
    assert client.compare(*paths, rename=by_hand) == report
    assert report.keys() == reverse.keys() == expected.keys()
    for converted, (name, quantized, x) in expected.items():
        row = report[converted]
        assert (row.name_b, row.a.stored_dtype) == (name, "Q4_0" if x.ndim == 2 else "float32")
        assert reverse[converted].rmse == row.rmse
        error = np.linalg.norm(np.float64(quantized) - x) / np.linalg.norm(np.float64(x))
        assert row.relative == pytest.approx(error, rel=1e-12)
    check(report["blk.11.attn_k.weight"], *expected["blk.11.attn_k.weight"][1:])
