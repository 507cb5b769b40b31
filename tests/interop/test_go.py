"""The Go example, generated from the protos and built on Debian's Go packages."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import ROOT

LIBRARIES = Path("/usr/share/gocode")
PACKAGES = (
    "golang-go protoc-gen-go protoc-gen-go-grpc golang-google-grpc-dev "
    "golang-github-golang-protobuf-1-5-dev"  # With 1.3, gRPC cannot send generated messages.
)
INSTALLED = (LIBRARIES / "src/google.golang.org/grpc").exists() and all(
    map(shutil.which, ("go", "protoc-gen-go", "protoc-gen-go-grpc"))
)


@pytest.mark.skipif(not INSTALLED, reason=f"needs Debian's {PACKAGES}")
def test_a_generated_client_reduces_a_tensor(server, tmp_path):
    sources = tmp_path / "src"
    shutil.copytree(ROOT / "examples/go", sources / "reduce")
    protos = sorted((ROOT / "proto/tenfold/v1").glob("*.proto"))
    outputs = [f"--go_out={sources}", f"--go-grpc_out={sources}"]
    subprocess.run(["protoc", f"-I{ROOT / 'proto'}", *outputs, *protos], check=True, timeout=60)

    settings = {"GO111MODULE": "off", "CGO_ENABLED": "0", "GOPATH": f"{tmp_path}:{LIBRARIES}"}
    build = ["go", "build", "-o", tmp_path / "reduce", "reduce"]
    subprocess.run(build, env=os.environ | settings, check=True, timeout=600)

    printed = subprocess.check_output([tmp_path / "reduce", server.address], text=True, timeout=90)
    sums, maxima, error = printed.splitlines()
    assert (sums, maxima) == ("OP_SUM [1 9]", "OP_MAX [1e+08 4]")
    assert error.startswith("InvalidArgument spec.axes[0]: axis 5 is out of range")
