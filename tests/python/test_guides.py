"""The guides, as a newcomer follows them: in an empty directory, with the installed wheels."""

import re
import shlex
import subprocess

from tests.client.pages import blocks


def follow(installed, guide, directory):
    """Runs the guide's Python as one program, and gives what it printed."""
    return installed.run("python", "-c", "\n".join(blocks(guide, "python")), cwd=directory)


def test_the_checkpoint_guide(installed, tmp_path):
    follow(installed, "checkpoints.md", tmp_path)
    (commands,) = blocks("checkpoints.md", "console")
    stats, diff = map(shlex.split, re.findall(r"^\$ (.*)", commands, re.MULTILINE))
    header, *rows = map(str.split, installed.run(*stats, cwd=tmp_path).splitlines())
    assert [row[0] for row in rows if row[0][0].isdigit()] == [
        f"{layer}.{kind}" for layer in "01" for kind in ("bias", "weight")
    ]
    assert rows[2][header.index("nan")] == "1"
    command = [installed.bin / diff[0], *diff[1:]]
    compared = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert compared.returncode == 1
    assert re.findall(r"^(\S+) +differs", compared.stdout, re.MULTILINE) == ["0.weight", "1.bias"]
