"""The Node.js example, from a copy that has only it and the protos."""

import shutil
import subprocess

from tests.support.servers import ROOT


def test_the_example_reduces_a_tensor(server, tmp_path):
    example = tmp_path / "examples" / "node"
    shutil.copytree(ROOT / "examples/node", example, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copytree(ROOT / "proto/tenfold", tmp_path / "proto/tenfold")
    install = "npm install --ignore-scripts --no-audit --no-fund --prefer-offline"
    subprocess.run(install.split(), cwd=example, check=True, timeout=300)

    command = ["node", "reduce.mjs", server.address]
    output = subprocess.check_output(command, cwd=example, text=True, timeout=60)
    assert output.splitlines() == ["OP_SUM [1,9]", "OP_MAX [100000000,4]"]
