"""Runs the real `tenfold` program against the session's server."""

import subprocess

import pytest

from tests.support.servers import BIN, clean_environment


class Cli:
    def __init__(self, address, directory):
        self.directory = directory
        self.environment = clean_environment() | {"TENFOLD_SERVER": address}

    def run(self, *arguments, **variables):
        return subprocess.run(
            [BIN / "tenfold", *map(str, arguments)],
            cwd=self.directory,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def __call__(self, *arguments, **variables):
        """What a command that must succeed prints."""
        done = self.run(*arguments, **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.removesuffix("\n")

    def error(self, *arguments, code=1, **variables):
        """The message of a command that must fail, and print no result."""
        done = self.run(*arguments, **variables)
        assert (done.returncode, done.stdout) == (code, ""), done.stderr
        return done.stderr


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    """The CLI, with the test and the command both in a fresh directory."""
    monkeypatch.chdir(tmp_path)
    return Cli(server.address, tmp_path)
