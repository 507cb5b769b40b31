"""Forks, pickles, signals, imports and the other libraries of a process."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tenfold
from tests.support.servers import ROOT, clean_environment

TOKEN = "a-token-of-a-good-length"
PACKAGE, ENGINE = ROOT / "client" / "python", ROOT / "build" / "python"

IN_A_FORKED_CHILD = """
import multiprocessing, sys, warnings
import numpy as np
import tenfold
warnings.simplefilter("ignore", DeprecationWarning)

def in_child(work):
    def run():
        try:
            print(work(), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    child.join(100)
    assert child.exitcode == 0, child.exitcode
"""


def python(code, *arguments, prelude="", path=(PACKAGE, ENGINE), **variables):
    """The lines that the code prints in a new interpreter."""
    environment = {**clean_environment(), "PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)],
        env={**environment, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_forked_child_of_a_client_works_or_says_spawn(server):
    code = """
        c = tenfold.Client(sys.argv[1])
        in_child(lambda: c.sum([1, 2]))
        print(c.sum([3, 4]), flush=True)
        in_child(lambda: c.sum([1, 2]))
        in_child(lambda: tenfold.Client(sys.argv[1]).sum([1, 2]))
        in_child(c.close)
        in_child(lambda: tenfold.sum([4, 4]))
        print(c.sum([5, 6]))
    """
    lines = python(code, server.address, prelude=IN_A_FORKED_CHILD)
    assert lines[:2] + lines[4:] == ["3", "7", "None", "8", "11"]
    assert all('"spawn"' in line for line in lines[2:4])


def test_the_engine_works_in_a_child_forked_amid_calls():
    code = """
        import threading
        x = np.ones(4_000_000, np.int32)
        stored, done = tenfold.put(x), threading.Event()
        def keep_busy():
            while not done.is_set():
                tenfold.sum(stored)
        busy = threading.Thread(target=keep_busy)
        busy.start()
        for _ in range(5):
            in_child(lambda: tenfold.sum(x) + tenfold.sum(stored))
        done.set()
        busy.join()
    """
    assert python(code, prelude=IN_A_FORKED_CHILD, TENFOLD_THREADS="3") == ["8000000"] * 5


def test_clients_and_tensors_pickle(client, files):
    np.save(files / "pickled.npy", np.arange(6).reshape(2, 3))
    with client.put([1, 2, 3]) as stored:
        file = client.open("pickled.npy")
        copy, stored_copy, expression = pickle.loads(pickle.dumps((client, stored, file[1] * 2)))
        assert copy.dot(stored_copy, expression) == 52
        assert expression.read().tolist() == [6, 8, 10]


def test_a_pickle_holds_no_token(start_server, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    address = start_server("--token-file", tmp_path / "tokens").address
    for option in ({"token": TOKEN}, {"token_file": tmp_path / "tokens"}):
        with tenfold.Client(address, **option) as client:
            pickled = pickle.dumps((client, client.put([1, 2])))
        assert TOKEN.encode() not in pickled
        copy, stored = pickle.loads(pickled)
        if "token_file" in option:
            assert copy.sum(stored) == 3
        else:
            with pytest.raises(tenfold.AccessError, match="leaves out `token`, so give it"):
                copy.sum(stored)


def test_the_default_target_is_the_variables(start_server, monkeypatch):
    monkeypatch.setenv("TENFOLD_SERVER", start_server("--threads", 5).address)
    with tenfold.Client() as client, client.put([1]) as stored:
        assert client.describe().threads == 5
        with pytest.raises(TypeError, match="beside a server"):
            tenfold.sum(stored)
        with pytest.raises(TypeError, match="in this process"):
            client.sum(tenfold.put([1]))
    monkeypatch.setenv("TENFOLD_SERVER", "embedded")
    assert tenfold.Client().sum(tenfold.put([1, 2])) == 3


def test_heavy_libraries_are_imported_only_when_needed():
    code = """
        import sys, tenfold
        heavy = {"grpc", "ssl", "dask", "onnx", "torch", "pandas", "numpy.ma", "tenfold_engine"}
        print(heavy & set(sys.modules))
        tenfold.sum([1])
        print(heavy & set(sys.modules))
    """
    assert python(code) == ["set()", "{'tenfold_engine'}"]


def test_without_the_engine_a_call_says_what_to_install(server):
    code = """
        import sys, tenfold
        print(tenfold.Client(sys.argv[1]).sum(tenfold.lazy([1, 2]) * 2))
        try:
            tenfold.sum([1])
        except ImportError as error:
            print(error)
    """
    total, message = python(code, server.address, path=[PACKAGE])
    assert total == "6"
    assert "pip install tenfold-engine" in message


def test_threads_follow_affinity_and_the_setting():
    code = """
        import os, tenfold
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        stored = tenfold.put([1, 2])
        print(tenfold.describe().threads)
        tenfold.set_threads(4)
        print(tenfold.describe().threads, tenfold.sum(stored))
    """
    assert python(code) == ["1", "4 3"]
    assert python(code, TENFOLD_THREADS="3") == ["3", "4 3"]


def test_ctrl_c_stops_a_call_which_lets_other_threads_run():
    # The call would take years. The thread that interrupts it needs the GIL to see that it began.
    code = """
        import os, signal, sys, threading, time
        import numpy as np, tenfold
        endless = np.broadcast_to(np.arange(1024.0), (2**45, 1024))
        tenfold.sum([1])
        def interrupt(start=time.process_time()):
            while time.process_time() < start + 0.3:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            tenfold.logsumexp(endless)
        except KeyboardInterrupt:
            print("interrupted", tenfold.sum([1, 2]))
        try:
            tenfold.logsumexp(endless, timeout=0.05)
        except tenfold.DeadlineError as error:
            print(error.code)
    """
    assert python(code) == ["interrupted 3", "DEADLINE_EXCEEDED"]


def test_the_engine_copies_no_input():
    code = """
        import resource
        import numpy as np, tenfold
        x = np.full((4096, 8192), 0x01000001, np.int32)
        packed = np.ndarray(x.size * 4 // 5, np.int32, x, strides=(5,))
        masked = np.ma.array(x, mask=np.zeros_like(x, bool) | False)
        tenfold.sum(x[:512])
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        before = peak()
        for view in (x, x.T[::-1], x[:, ::2], x.view(">i4"), masked, tenfold.lazy(x) * 1 + x - x):
            assert tenfold.sum(view) == view.size * 0x01000001
        tenfold.max(packed)
        print(peak() - before)
        result = tenfold.max(x, axis=())
        print(peak() - before - (result.nbytes >> 20))
    """
    assert all(int(mebibytes) < 32 for mebibytes in python(code, TENFOLD_THREADS="2"))


USE_THE_OTHERS = """
def use_the_others():
    import grpc, h5py, jax.numpy, netCDF4, pyarrow.compute, torch
    with h5py.File("theirs.h5", "w") as file:
        file.create_dataset("x", data=[1, 2], compression="gzip")
    with netCDF4.Dataset("theirs.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("x", "i4", ["n"], zlib=True)[:] = [1, 2]
    with h5py.File("theirs.h5") as h5, netCDF4.Dataset("theirs.nc") as nc:
        sums = [h5["x"][:].sum(), nc["x"][:].sum(), pyarrow.compute.sum([1, 2]).as_py()]
    sums += [torch.tensor([1, 2]).sum(), jax.numpy.array([1, 2]).sum()]
    with tenfold.Client(sys.argv[1]) as c:
        print(*map(int, sums), c.sum([1, 2]))

def use_the_engine():
    print(tenfold.sum(np.ones(3_000_000)), tenfold.sum(tenfold.open("ours.nc", "x")))

import os, sys
import numpy as np, tenfold
os.chdir(sys.argv[2])
"""


@pytest.mark.parametrize("order", [("engine", "others"), ("others", "engine")], ids="-".join)
def test_the_engine_loads_before_or_after_other_libraries(server, tmp_path, order):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "ours.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("x", "i4", ["n"], zlib=True)[:] = [3, 4]
    code = "".join(f"use_the_{side}()\n" for side in order * 2)
    expected = {"engine": "3000000.0 7", "others": "3 3 3 3 3 3"}
    lines = python(code, server.address, tmp_path, prelude=USE_THE_OTHERS)
    assert lines == [expected[side] for side in order * 2]


@pytest.mark.parametrize("stubs_first", [True, False])
def test_a_programs_own_stubs_import_beside_the_package(server, tmp_path, stubs_first):
    protos = sorted((ROOT / "proto" / "tenfold" / "v1").glob("*.proto"))
    protoc = Path(sys.prefix, "bin", "protoc")
    subprocess.run([protoc, "-I", ROOT / "proto", "--python_out", tmp_path, *protos], check=True)
    code = """
        import sys, tenfold
        from tenfold.v1 import tenfold_pb2
        print(tenfold_pb2.DeleteRequest(handle="h").handle, tenfold.Client(sys.argv[1]).sum([1, 2]))
    """
    path = [tmp_path, PACKAGE] if stubs_first else [PACKAGE, tmp_path]
    assert python(code, server.address, path=path) == ["h 3"]


def test_an_op_of_the_protos_needs_no_python():
    code = """
        import pkgutil
        from google.protobuf.descriptor_pb2 import FileDescriptorSet
        files = FileDescriptorSet.FromString(open(sys.argv[1], "rb").read())
        ops = next(enum for file in files.file for enum in file.enum_type if enum.name == "Op")
        ops.value.add(name="OP_FROM_THE_FUTURE", number=99)
        changed, read = {"descriptors.binpb": files.SerializeToString()}, pkgutil.get_data
        pkgutil.get_data = lambda package, name: changed.get(name) or read(package, name)
        import tenfold
        try:
            tenfold.from_the_future([1], axis=0)
        except tenfold.InvalidArgumentError as error:
            print(error.field, callable(tenfold.Client.from_the_future))
    """
    descriptors = PACKAGE / "tenfold" / "descriptors.binpb"
    assert python(code, descriptors, prelude="import sys") == ["spec.ops[0] True"]
