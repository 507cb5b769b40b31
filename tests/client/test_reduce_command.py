"""`tenfold reduce` on files that NumPy wrote, with each of its flags."""

import contextlib
import gzip
import json
import math
import os
import pty
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.support.servers import BIN

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4) * 7 % 11
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "x",
    [X, np.asfortranarray(X), X.astype(">f8"), (X + 1j).astype(">c8"), X > 4, X[:0], np.array(3.5)],
    ids=["c", "fortran", "big-endian", "complex", "bool", "empty", "rank-0"],
)
def test_npy(cli, x, version):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    axis = ["--axis", -1] if x.ndim else []
    assert cli("reduce", "sum", "x.npy", *axis) == str(x.sum(-1))


def test_a_large_big_endian_fortran_file_is_streamed(cli):
    x = np.asfortranarray(np.random.default_rng(0).integers(-999, 999, (1500, 1001)).astype(">i4"))
    np.save("x.npy", x)
    np.save("mask.npy", x % 3 == 0)
    cli("reduce", "sum,argmax", "x.npy", "--axis", 1, "--mask", "mask.npy", "-o", "out.npy")
    masked = np.ma.array(x, mask=x % 3 == 0)
    np.testing.assert_array_equal(np.load("out.sum.npy"), masked.sum(1))
    np.testing.assert_array_equal(np.load("out.argmax.npy"), masked.argmax(1))


def test_bad_files_are_named_with_the_cause(cli):
    np.save("whole.npy", X)
    Path("short.npy").write_bytes(Path("whole.npy").read_bytes()[:-1])
    np.save("objects.npy", np.array([{}], object))
    np.save("records.npy", np.zeros(2, "i4,f4"))
    np.savez("several.npz", X, X)
    Path("folder").mkdir()
    for name, cause in {
        "short.npy": "truncated",
        "objects.npy": "pickle",
        "records.npy": "structured",
        "several.npz": "arr_1",
        "absent.npy": "No such file",
        "folder": "directory",
    }.items():
        message = cli.error("reduce", "sum", name)
        assert name in message
        assert cause in message.replace(name, "")


def test_safetensors_and_raw_files_here_and_beside_the_server(cli, data_root):
    for directory, flags in ((Path(), []), (data_root, ["--remote"])):
        safetensors.numpy.save_file({"a": X, "b": X * 2}, directory / "cli.safetensors")
        assert cli("reduce", "sum", "cli.safetensors", "--name", "b", *flags) == str(X.sum() * 2)
        assert "name" in cli.error("reduce", "sum", "cli.safetensors", *flags)

        (directory / "cli.bin").write_bytes(b"abc" + X.astype(">i2").tobytes())
        raw = ["--raw", "2,3,4", "--input-dtype", "int16", "--offset", 3, "--big-endian"]
        printed = cli("reduce", "sum", "cli.bin", *raw, "--slice", "-1:,::2", "--axis", 2, *flags)
        assert printed == str(X[-1:, ::2].sum(2))

        np.save(directory / "cli.npy", np.uint8([1, 2]))
        raw = ["reduce", "sum", "cli.npy", "--raw", 2, "--input-dtype", "uint8", *flags]
        assert "header would be read as elements" in cli.error(*raw)
        assert cli(*raw, "--offset", 128) == "3"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("sum --axis 0 --axis -1", X.sum((0, 2))),
        ("sum --axis=-1,0 --keepdims", X.sum((0, 2), keepdims=True)),
        ("sum --dtype float32", X.sum(dtype=np.float32)),
        ("sum_square --dtype int8 --wrap", (X * X).sum(dtype=np.int8)),
        ("min --initial -3", -3),
        ("argmax --last", np.flatnonzero(X.ravel() == X.max())[-1]),
        ("var --ddof 1 --axis 2", X.var(2, ddof=1)),
        ("var --ddof 0.5 --axis 1", X.var(1, ddof=0.5)),
        ("sum --batch-rank 1 --axis 0", X.sum(1)),
        ("sum --batch-rank 2 --batch-axis 0", X.sum((0, 2))),
        ("sum --batch-rank 2 --batch-axis all", X.sum()),
        ("count --fill-value 0 --fill-value 7", np.isin(X, [0, 7], invert=True).sum()),
        ("sum --valid-min 2 --valid-max 8", X[(X >= 2) & (X <= 8)].sum()),
        ("sum --mask [1,0,0,1]", X[..., 1:3].sum()),
        ("sum --min-count 25", "--"),
        ("sum --transpose 2,0,1 --reshape -1,3 --axis 0", X.transpose(2, 0, 1).sum((0, 1))),
        ("sum --reshape 4,6 --slice 1: --reshape 2,9 --axis 1", X.ravel()[6:].reshape(2, 9).sum(1)),
        ("sum --broadcast 5,2,3,4", X.sum() * 5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_flags(cli, local, arguments, expected):
    np.save("x.npy", X)
    op, *flags = arguments.split()
    assert cli("reduce", op, *flags, "x.npy") == str(expected)
    assert local("reduce", op, *flags, "x.npy") == str(expected)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("total [1]", 2, "'total' is not one of sum, mean"),
        ("sum", 2, "INPUT"),
        ("sum [1] --axis one", 1, "'one'"),
        ("sum [1] --axis 0.5", 2, "--axis"),
        ("sum [1] --dtype real", 2, "float32"),
        ("sum [1] --slice 3", 2, "START:STOP"),
        ("sum [1] --timeout soon", 2, "duration"),
        ("p101 [1]", 2, "p0 to p100"),
        ("quantile [1]", 2, "--q"),
        ("topk [1]", 2, "-k"),
        ("dot [1]", 1, "second"),
        ("sum [1] [2]", 1, "--concat"),
        ("sum [1] --weights ::w", 1, "not a file"),
        ("sum [1] -o out.csv", 2, ".npy"),
        ("min,max [1] -o folder/", 2, ".npy"),
        ("sum [1] --name a", 1, "literal"),
        ("sum [1] --axis 5", 1, "axis 5 is out of range for rank 1"),
        ("sum [1,2] --mask [1,0,1]", 1, "mask"),
        ("sum [200] --dtype int8", 1, "int8"),
        ("sum [1] -o absent/out.npy", 1, "absent/out.npy"),
    ],
)
def test_bad_requests(cli, arguments, code, cause):
    assert cause in cli.error("reduce", *arguments.split(), code=code)


def test_missing_groups_are_never_passed_off_as_values(cli):
    command = ["reduce", "max_with_index", "[[4,9],[0,0]]", "--axis", 1, "--fill-value", 0]
    assert cli(*command) == "max_with_index: [9 --]\nmax_with_index.indices: [1 --]"
    assert json.loads(cli(*command, "--json")) == {
        "shape": [2],
        "batch_rank": 0,
        "outputs": {
            "max_with_index": {"dtype": "int64", "values": [9, None], "indices": [1, None]}
        },
        "counts": [2, 0],
        "missing": [False, True],
    }
    assert "1 of 2 groups are missing" in cli.run(*command, "-o", "out.npy").stderr
    assert {path.name: np.load(path).tolist() for path in Path().iterdir()} == {
        "out.max_with_index.npy": [9, 0],
        "out.max_with_index.indices.npy": [1, -1],
        "out.counts.npy": [2, 0],
        "out.missing.npy": [False, True],
    }


def test_json_holds_every_kind_of_number(cli):
    for text, values in (
        ("[18446744073709551615]", [2**64 - 1]),
        ("[nan, -inf, 0.1]", ["NaN", "-Infinity", 0.1]),
        ("[1+2j]", [[1, 2]]),
    ):
        reply = json.loads(cli("reduce", "max", text, "--axis", "[]", "--json"))
        assert reply["outputs"]["max"]["values"] == values


def test_a_progress_bar_shows_only_on_a_terminal(cli):
    np.save("x.npy", np.ones(1 << 20))
    assert cli.run("reduce", "sum", "x.npy").stderr == ""
    ours, theirs = pty.openpty()
    command = [BIN / "tenfold", "reduce", "sum", "x.npy"]
    printed = subprocess.check_output(command, stderr=theirs, env=cli.environment, timeout=60)
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            drawn += piece
    assert printed == b"1048576.0\n"
    assert b"1 of 8 MiB" in drawn
    assert drawn.endswith(b"\r\x1b[K")


@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist(cli):
    images = np.frombuffer(gzip.decompress(FASHION_MNIST.read_bytes()), np.uint8, offset=16)
    images = images.reshape(60000, 28, 28)
    np.save("images.npy", images)
    assert cli("reduce", "sum", "images.npy") == "3431114169"

    cli("reduce", "mean,std", "images.npy", "--axis", 0, "-o", "pixel.npy")
    means, stds = np.load("pixel.mean.npy"), np.load("pixel.std.npy")
    sums = images.sum(0, np.int64)
    squares = np.square(images, dtype=np.uint16).sum(0, np.int64)
    assert means.shape == stds.shape == (28, 28)
    for pixel in np.ndindex(28, 28):
        mean = Fraction(int(sums[pixel]), 60000)
        variance = Fraction(int(squares[pixel]), 60000) - mean**2
        assert means[pixel] == float(mean)
        std, bound = Fraction(stds[pixel]), 16 * Fraction(math.ulp(stds[pixel]))
        assert (std - bound) ** 2 <= variance <= (std + bound) ** 2

    cli("reduce", "argmax", "images.npy", "--axis", 1, "--axis", 2, "-o", "brightest.npy")
    rows = map(bytes, images.reshape(60000, -1))
    assert np.load("brightest.npy").tolist() == [row.index(max(row)) for row in rows]
