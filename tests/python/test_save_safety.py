"""A save's name has the old result or the whole new one, and only where writing is allowed."""

import concurrent.futures
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import zarr

import tenfold
from tests.support.servers import eventually

ENDINGS = pytest.mark.parametrize("ending", ["zarr", "nc", "npy"])
OLD = np.arange(6.0)
# It would take minutes, and compresses to little.
ENDLESS = "tenfold.sin(tenfold.lazy(np.arange(1024.0)).broadcast_to((2**23, 1024)))"


def values(path):
    return tenfold.open(path, None if path.suffix == ".npy" else "x").read().tolist()


def names_in(directory):
    return sorted(path.name for path in directory.iterdir())


def python(code, *arguments):
    program = f"import os, sys, numpy as np, tenfold\n{code}"
    command = [sys.executable, "-c", program, *arguments]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture
def old(tmp_path, ending):
    tenfold.save(tmp_path / f"a.{ending}", {"x": OLD})
    return tmp_path / f"a.{ending}"


def is_untouched(old):
    return names_in(old.parent) == [old.name] and values(old) == OLD.tolist()


@ENDINGS
def test_only_overwrite_replaces_and_never_an_input(old, tmp_path_factory):
    with pytest.raises(FileExistsError, match="set overwrite"):
        tenfold.save(old, {"x": OLD + 1})
    link = tmp_path_factory.mktemp("links") / old.name
    link.symlink_to(old)
    for read, written in ((old, old), (link, old), (old, link)):
        t = tenfold.open(read, None if old.suffix == ".npy" else "x")
        with pytest.raises(ValueError, match="this call reads it"):
            tenfold.save(written, {"x": t.max() + OLD}, overwrite=True)
    assert is_untouched(old)
    old.chmod(0o750)
    tenfold.save(link, {"x": OLD + 1}, overwrite=True)
    assert values(old) == (OLD + 1).tolist()
    assert (names_in(old.parent), old.stat().st_mode & 0o777) == ([old.name], 0o750)


def test_no_directory_but_a_zarr_store_is_replaced(tmp_path):
    notes = tmp_path / "a.zarr/notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    for message in ("no Zarr store", "holds 'notes.txt'"):
        with pytest.raises(ValueError, match=message):
            tenfold.save(notes.parent, OLD, overwrite=True)
        (notes.parent / "zarr.json").write_text("{}")
    with pytest.raises(ValueError, match="no regular file"):
        tenfold.save(notes.parent, OLD, format="netcdf", overwrite=True)
    with pytest.raises(ValueError, match="no directory"):
        tenfold.save(notes, OLD, format="zarr", overwrite=True)
    assert notes.read_text() == "mine"
    zarr.create_array(tmp_path / "b.zarr", data=OLD, chunks=(2,), zarr_format=2)
    tenfold.save(tmp_path / "b.zarr", {"x": OLD[:2]}, overwrite=True)
    assert names_in(tmp_path / "b.zarr") == ["x", "zarr.json"]


@ENDINGS
def test_a_killed_save_leaves_the_old_one_and_the_next_sweeps_up(old):
    kill = "lambda done, _: done > 2**22 and os.kill(os.getpid(), 9)"
    ended = python(f"tenfold.save(sys.argv[1], {ENDLESS}, overwrite=True, progress={kill})", old)
    assert ended.returncode == -signal.SIGKILL, ended.stderr
    assert values(old) == OLD.tolist()
    assert all(name[0] == "." for name in names_in(old.parent) if name != old.name)
    tenfold.save(old, {"x": OLD}, overwrite=True)
    assert is_untouched(old)


@ENDINGS
def test_a_full_disk_leaves_the_old_one(old):
    code = """import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
tenfold.save(sys.argv[1], np.random.default_rng(0).random(10**6), overwrite=True)"""
    assert "ResourceExhaustedError: path: " in python(code, old).stderr
    assert is_untouched(old)


@ENDINGS
def test_a_save_that_fails_or_is_cancelled_leaves_the_old_one(old, start_server):
    large = np.append(np.zeros(10**6, "i1"), np.int8(100))
    with pytest.raises(OverflowError):
        tenfold.save(old, tenfold.lazy(large) * 2, overwrite=True)
    assert is_untouched(old)

    def stop(done, _):
        # Another save sweeps the directory meanwhile, and must spare this one's draft.
        drafts = names_in(old.parent)
        tenfold.save(old, {"x": OLD}, overwrite=True)
        assert names_in(old.parent) == drafts
        raise KeyboardInterrupt

    flags = ("--mount", f"out={old.parent}#writable", "--max-expanded-elements", 2**34)
    with tenfold.Client(start_server(*flags).address) as client, pytest.raises(KeyboardInterrupt):
        client.save(f"out:{old.name}", eval(ENDLESS), overwrite=True, progress=stop)
    assert eventually(lambda: is_untouched(old))


def test_a_server_writes_only_where_both_the_mount_and_the_token_allow(tmp_path, start_server):
    for name in ("root", "in", "out", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "tokens").write_text("all name=a\nreads name=b read-only\nother name=c mounts=in\n")
    mounts = f"in={tmp_path / 'in'},out={tmp_path / 'out'}#writable"
    flags = ("--data-root", tmp_path / "root", "--mount", mounts)
    server = start_server(*flags, "--token-file", tmp_path / "tokens")
    before = set(tmp_path.rglob("*"))
    outside = ["a.nc", "in:a.nc", "in:new/a.nc", "out:../a.nc", "out:link/a.nc", "out:.a.nc"]
    refused = [("all", path) for path in (*outside, tmp_path / "a.nc")]
    for token, path in [*refused, ("reads", "out:a.nc"), ("other", "out:a.nc")]:
        with tenfold.Client(server.address, token=token) as client, pytest.raises(PermissionError):
            client.save(path, OLD)
    assert set(tmp_path.rglob("*")) == before
    with tenfold.Client(server.address, token="all") as client:
        client.save("out:a.nc", {"x": OLD})
    assert values(tmp_path / "out/a.nc") == OLD.tolist()


def test_a_bucket_is_refused(site):
    with pytest.raises(tenfold.Error, match="not to S3"):
        tenfold.save("s3://bucket/a.zarr", OLD)


def test_a_store_is_saved_in_boxes_by_many_processes(tmp_path, start_server):
    x = np.ma.masked_equal(np.arange(70).reshape(10, 7), 12)
    options = {"coords": {"row": np.arange(10) * 2}, "chunks": {"row": 3}}
    variables = {"x": (("row", "column"), x)}
    tenfold.save(tmp_path / "whole.zarr", variables, **options)
    draft = tenfold.begin_save(tmp_path / "a.zarr", variables, **options)
    assert draft.chunks["x"] == (3, 7)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: draft.write({"x": x[:6]}, (0, 0)), range(8)))
    code = """import pickle
draft, box = pickle.loads(bytes.fromhex(sys.argv[1]))
draft.write({"x": box}, (6, 0))"""
    assert not python(code, pickle.dumps((draft, x[6:9])).hex()).stderr
    tenfold.save(tmp_path / "sweeps.npy", OLD)
    with pytest.raises(ValueError, match=r"'x' at \(9, 0\) has not been written"):
        draft.commit()
    for box, origin, message in [
        ({"x": x[:2]}, (0, 0), "not whole chunks"),
        ({"x": x[:3]}, (9, 0), "not whole chunks"),
        ({"x": x[:3] / 2}, (0, 0), "begun as int64"),
        ({"row": x[:, 0]}, (0,), "awaits no variable"),
    ]:
        with pytest.raises(ValueError, match=message):
            draft.write(box, origin)
    assert not (tmp_path / "a.zarr").exists()
    with tenfold.Client(start_server("--mount", f"out={tmp_path}#writable").address) as client:
        remote = draft._replace(client=client, path="out:a.zarr")
        remote.write({"x": x[9:].data}, (9, 0))
        with pytest.raises(ValueError, match="another path"):
            remote._replace(path="out:b.zarr").commit()
        remote.commit()
    with pytest.raises(LookupError, match="committed or abandoned"):
        draft.write({"x": x[:3]}, (0, 0))
    draft.abandon()
    found = {
        name: {f.relative_to(top): f.read_bytes() for f in top.rglob("*") if f.is_file()}
        for name in ("a", "whole")
        if (top := tmp_path / f"{name}.zarr")
    }
    assert found["a"] == found["whole"]
    assert xr.load_dataset(tmp_path / "a.zarr", engine="zarr").x.count() == 69
    assert names_in(tmp_path) == ["a.zarr", "sweeps.npy", "whole.zarr"]


def test_a_draft_has_the_chunks_of_a_whole_save(tmp_path):
    tenfold.save(tmp_path / "in.zarr", {"x": np.zeros((96, 128, 256), "f4")}, chunks=(1, -1, -1))
    label = np.arange(96)[:, None, None] // 2
    pairs = {"x": tenfold.open(tmp_path / "in.zarr", "x").max(axis=0, by=label)}
    tenfold.set_working_memory(4 << 20)  # Too little to hold the result.
    try:
        chunks = tenfold.save(tmp_path / "a.zarr", pairs).chunks
        assert tenfold.begin_save(tmp_path / "b.zarr", pairs).chunks == chunks
    finally:
        tenfold.set_working_memory(0)
    assert chunks["x"][1:] == (128, 256)


@pytest.mark.parametrize("ending", ["zarr"])
def test_a_draft_that_is_given_up_goes(old):
    with pytest.raises(ZeroDivisionError), tenfold.begin_save(old, {"x": OLD}, overwrite=True):
        raise ZeroDivisionError
    assert is_untouched(old)
    tenfold.begin_save(old, {"x": OLD}, overwrite=True)
    (forgotten,) = old.parent.glob(".*")
    os.utime(forgotten, (0, 0))
    with tenfold.begin_save(old, {"x": OLD}, overwrite=True) as draft:
        draft.write({"x": OLD}, (0,))
    assert is_untouched(old)
