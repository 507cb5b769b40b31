"""The shell examples in the docs, and the demo."""

import re
import subprocess

import numpy as np
import pytest
import safetensors.numpy

from tests.client.pages import blocks
from tests.support.servers import BIN, ROOT


def shell(cli, script):
    return subprocess.run(
        ["bash", "-ec", script],
        env=cli.environment | {"PATH": f"{BIN}:{cli.environment['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )


def test_the_cli_page_shows_what_the_commands_print(local):
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("cli.md", "console")), re.M)
    assert examples
    weights = np.float32(np.arange(-11, 13) ** 3 / 2048).reshape(4, 6)
    before = {"bias": np.float32([0, 0, 0.5, np.nan]), "weight": weights}
    safetensors.numpy.save_file(before, "before.safetensors")
    after = {"gain": np.float32([1]), "weight": weights.round(2)}
    safetensors.numpy.save_file(after, "after.safetensors")
    for command, printed in examples:
        assert shell(local, command).stdout == printed


def test_the_load_testing_examples_pass(cli):
    scripts = blocks("load-testing.md", "sh")
    assert scripts
    for script in scripts:
        done = shell(cli, script)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("command", ["reduce", "ls", "stats", "diff", "load"])
def test_every_flag_and_variable_is_documented(cli, command):
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("cli.md", "load-testing.md"))
    names = r"--[a-z][a-z0-9-]+|TENFOLD_[A-Z_]+"
    undocumented = set(re.findall(names, cli(command, "--help"))) - set(re.findall(names, pages))
    assert not undocumented


def test_the_demo_runs_and_stops_its_server(cli):
    done = shell(cli, ROOT / "scripts/demo.sh")
    assert done.returncode == 0, done.stdout
    assert "1e100 }'\n0\n" in done.stdout
    assert "-1e100]'\n1.0\n" in done.stdout
    address = re.search(r"127\.0\.0\.1:\d+", done.stdout)[0]
    assert address != cli.environment["TENFOLD_SERVER"]
    assert "unavailable" in cli.error("health", "--server", address)
