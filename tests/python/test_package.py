"""The package's descriptors, and the examples in the docs."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from safetensors.numpy import save_file

import tenfold.xarray
from tests.python.test_datasets import write_era5
from tests.support.servers import ROOT

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    # That guide needs more libraries, and has a test of its own.
    if PYTHON_BLOCK.search(page.read_text()) and page.name != "climate.md"
]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, timeout=300).stdout


def test_the_descriptors_match_the_protos():
    command = "buf build proto --path proto/tenfold --exclude-source-info --as-file-descriptor-set"
    built = run(*command.split(), "-o", "-", cwd=ROOT)
    shipped = (ROOT / "client/python/tenfold/descriptors.binpb").read_bytes()
    assert FileDescriptorSet.FromString(shipped) == FileDescriptorSet.FromString(built), (
        "write them again, as docs/architecture.md shows"
    )


def test_the_pages_with_examples_are_found():
    assert {"python.md", "dask.md"} <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(server, data_root, monkeypatch, request, page):
    (data_root / "run7").mkdir(exist_ok=True)
    np.save(data_root / "run7" / "acts.npy", np.ones((4, 8), np.float32))
    save_file({"lm_head.weight": np.ones((2, 2), np.float16)}, data_root / "model.safetensors")
    (data_root / "capture.bin").write_bytes(bytes(4044))
    (data_root / "era5").mkdir(exist_ok=True)
    write_era5(data_root / "era5")
    shutil.copytree(ROOT / "deploy/sample", data_root / "deploy/sample", dirs_exist_ok=True)
    shutil.copy(ROOT / "deploy/sample/monthly.nc", data_root)
    monkeypatch.chdir(data_root)

    text = page.read_text().replace("127.0.0.1:50051", server.address)
    names = {}
    request.addfinalizer(tenfold.xarray.disable)
    for block in PYTHON_BLOCK.finditer(text):
        # The padding makes a traceback's line numbers the page's.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), names)
