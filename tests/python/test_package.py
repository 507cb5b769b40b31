"""The package as users get it, and the examples in the docs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from safetensors.numpy import save_file

from tests.python.test_datasets import write_era5
from tests.support.servers import ROOT

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if PYTHON_BLOCK.search(page.read_text())
]

USE_INSTALLED = """
import sys
sys.path.insert(0, sys.argv[1])
import tenfold
with tenfold.Client(sys.argv[2]) as c:
    print(tenfold.__file__, c.sum([1e100, 1.0, -1e100]))
assert not {"onnx", "dask"} & set(sys.modules)
assert callable(tenfold.onnx.run_node)
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, timeout=300).stdout


def wheel(directory):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", directory, cwd=ROOT)
    (built,) = directory.glob("tenfold-*-py3-none-any.whl")
    return built


def git_url(directory):
    """A repository of the working tree's files, so that uncommitted changes are tested too."""
    repository = directory / "repository"
    ignored = shutil.ignore_patterns(".git", "build", ".*_cache", "__pycache__", "node_modules")
    shutil.copytree(ROOT, repository, ignore=ignored)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        run(*git, *arguments, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_works_installed_outside_the_checkout(server, tmp_path, source):
    site = tmp_path / "site"
    pip = (
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    )
    run(*pip, "--target", site, source(tmp_path), cwd=tmp_path)
    output = run(sys.executable, "-I", "-c", USE_INSTALLED, site, server.address, cwd=tmp_path)
    location, total = output.decode().split()
    assert Path(location) == site / "tenfold" / "__init__.py"
    assert total == "1.0"
    assert (site / "tenfold" / "py.typed").exists()


def test_the_descriptors_match_the_protos():
    command = "buf build proto --path proto/tenfold --exclude-source-info --as-file-descriptor-set"
    built = run(*command.split(), "-o", "-", cwd=ROOT)
    shipped = (ROOT / "client/python/tenfold/descriptors.binpb").read_bytes()
    assert FileDescriptorSet.FromString(shipped) == FileDescriptorSet.FromString(built), (
        "write them again, as docs/python.md shows"
    )


def test_the_pages_with_examples_are_found():
    assert {"python.md", "dask.md"} <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(server, data_root, monkeypatch, page):
    (data_root / "run7").mkdir(exist_ok=True)
    np.save(data_root / "run7" / "acts.npy", np.ones((4, 8), np.float32))
    save_file({"lm_head.weight": np.ones((2, 2), np.float16)}, data_root / "model.safetensors")
    (data_root / "capture.bin").write_bytes(bytes(4044))
    (data_root / "era5").mkdir(exist_ok=True)
    write_era5(data_root / "era5")
    monkeypatch.chdir(data_root)

    text = page.read_text().replace("127.0.0.1:50051", server.address)
    names = {}
    for block in PYTHON_BLOCK.finditer(text):
        # The padding makes a traceback's line numbers the page's.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), names)
