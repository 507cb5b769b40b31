"""Where `tenfold reduce` runs, what it reads from a pipe, and what it writes."""

import io
import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr

from tests.support.servers import BIN

X = np.arange(12.0).reshape(3, 4)


def piped(cli, data, *arguments):
    command = [BIN / "tenfold", "reduce", *map(str, arguments)]
    return subprocess.run(
        command, input=data, env=cli.environment, capture_output=True, timeout=120
    )


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_it_runs_on_a_server_only_if_one_is_named(local, start_server):
    server = start_server("--log-level", "debug")
    np.save("x.npy", X)
    zarr.save("x.zarr", X)
    assert local("reduce", "sum", "x.npy") == "66.0"
    assert local("reduce", "sum", "x.npy", "--server", server.address) == "66.0"
    here = local.run("reduce", "sum", "x.zarr", "--server", server.address)
    assert (here.stdout, "this ran here" in here.stderr) == ("66.0\n", True)
    embedded = ("--server", "embedded", "--threads", 1)
    assert local("reduce", "sum", "x.npy", *embedded, TENFOLD_SERVER=server.address) == "66.0"
    server.process.terminate()
    server.process.wait(60)
    assert [event.get("method") for event in server.events()].count("Reduce") == 1


@pytest.mark.parametrize("place", ["local", "cli"])
def test_standard_input(request, place):
    cli = request.getfixturevalue(place)
    large = np.asfortranarray(np.arange(600_000).reshape(-1, 3))
    done = piped(cli, npy_bytes(large), "median", "-", "--axis", 0)
    assert done.stdout.decode() == f"{np.median(large, 0)}\n", done.stderr
    raw = ("--raw", 3, "--input-dtype", "uint8", "--offset", 1)
    assert piped(cli, b"\x09\x01\x02\x03", "sum", "-", *raw).stdout == b"6\n"
    assert re.search(
        b"standard input: .*truncated", piped(cli, npy_bytes(X)[:-1], "sum", "-").stderr
    )
    assert b"standard input" in piped(cli, b"", "sum", "-").stderr


def test_a_dash_is_standard_output_and_never_a_file(local):
    done = piped(local, npy_bytes(X), "sum", "-", "--axis", 0, "-o", "-")
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), X.sum(0))
    assert "OUT.npz" in local.error("reduce", "min,max", "[1]", "-o", "-")
    assert "missing" in local.error("reduce", "max", "[1]", "--fill-value", 1, "-o", "-")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "sum x.npy -o x.npy",
        "sum x.npy -o ./link.npy",
        "sum link.npy -o x.npy",
        "sum [1,2] --weights x.npy -o x.npy",
        "sum [1,2] --weights x.npz::a -o x.npz",
        "sum x.npz -o x.npz",
        "sum [x]*.npy --concat 0 -o x.npy",
        "sum - -o x.npy",
        "min,max x.max.npy -o x",
        "sum x.counts.npy -o x",
    ],
)
def test_an_input_is_never_overwritten(local, arguments):
    for name in ("x.npy", "x.max.npy", "x.counts.npy"):
        np.save(name, [3, 4])
    np.savez("x.npz", a=[3, 4])
    Path("link.npy").symlink_to("x.npy")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with Path("x.npy").open("rb") as file:
        message = local.error("reduce", *arguments.split(), stdin=file)
    assert "is an input of this command" in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_newer_result_leaves_no_stale_counts_or_marks(local):
    local("reduce", "max", "[[1],[0]]", "--axis", 1, "--fill-value", 0, "-o", "out.npy")
    assert len(list(Path().iterdir())) == 3
    local("reduce", "max", "[[1],[0]]", "--axis", 1, "-o", "out.npy")
    assert list(Path().iterdir()) == [Path("out.npy")]


def test_npz_holds_every_result(local):
    Path("out.npz").write_text("not an archive")
    flags = ("--axis", 1, "--fill-value", 0, "-o", "out.npz")
    local("reduce", "max_with_index,p50,count", "[[4,9],[0,0]]", *flags)
    np.testing.assert_equal(
        dict(np.load("out.npz")),
        {
            "max_with_index": [9, 0],
            "max_with_index.indices": [1, -1],
            "p50": [6.5, np.nan],
            "count": [2, 0],
            "counts": [2, 0],
            "missing": [False, True],
        },
    )
    assert "absent/out.npz" in local.error("reduce", "sum", "[1]", "-o", "absent/out.npz")


def test_a_count_is_never_shown_as_missing(local):
    command = ("reduce", "count,sum", "[[4,9],[0,0]]", "--axis", 1, "--fill-value", 0)
    assert local(*command) == "count: [2 0]\nsum: [13 --]"
    assert json.loads(local(*command, "--json"))["outputs"]["count"]["values"] == [2, 0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "city,price\nOslo,1\nLima,\nRome,4\n"),
        ("it's \\.txt", "city\tthe 'price'\nOslo\t1\nRome\t4\n"),
        ("t.dat", "1;7\n4;8\n"),
    ],
)
def test_a_table_gets_a_line_of_python_that_works(local, capsys, name, text):
    Path(name).write_text(text)
    cause, line = local.error("reduce", "mean", name).splitlines()
    assert "is a table" in cause
    assert local.error("stats", name).splitlines()[1] == line
    assert b"read_csv(sys.stdin" in piped(local, text.encode(), "mean", "-").stderr
    exec(line.strip())
    assert capsys.readouterr().out == "2.5\n"


@pytest.mark.parametrize("remote", [False, True], ids=["embedded", "remote"])
def test_long_work_shows_progress_on_a_terminal(local, start_server, remote):
    np.save("x.npy", np.ones(1000))
    command = [BIN / "tenfold", "reduce", "sum", "x.npy", "--broadcast", f"{10**10},1000"]
    if remote:
        limits = ("--max-elements", 10**13, "--max-expanded-elements", 10**13)
        server = start_server("--data-root", ".", *limits)
        command += ["--remote", "--server", server.address]
    ours, theirs = pty.openpty()
    # A test run in the background ignores SIGINT, and its children would inherit that.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, stderr=theirs, env=local.environment) as run:
        os.close(theirs)
        drawn = b""
        try:
            while not re.search(rb"\[[#.]{16}\] +\d+%  \d+ s", drawn):
                assert len(drawn) < 2000, drawn
                assert select.select([ours], [], [], 60)[0]
                drawn += os.read(ours, 100)
        finally:
            run.send_signal(signal.SIGINT)
            os.close(ours)
    assert run.returncode == -signal.SIGINT
