"""The guides, as a newcomer follows them: in an empty directory, with the installed wheels."""

import shlex
import subprocess

from tests.client.pages import blocks


def follow(installed, guide, directory):
    """Runs the guide's Python as one program, and gives what it printed."""
    return installed.run("python", "-c", "\n".join(blocks(guide, "python")), cwd=directory)


def test_the_checkpoint_guide(installed, tmp_path):
    follow(installed, "checkpoints.md", tmp_path)
    examples = blocks("checkpoints.md", "console")
    assert len(examples) == 3
    for example in examples:
        line, printed = example.split("\n", 1)
        program, *words = shlex.split(line.removeprefix("$ "))
        command = [installed.bin / program, *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stdout) == (words[0] == "diff", printed)
