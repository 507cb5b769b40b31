"""Runs the real `tenfold` program against the session's server."""

import subprocess

import pytest

from tests.support.servers import BIN, clean_environment


class Cli:
    def __init__(self, directory, place=(), **variables):
        self.directory = directory
        self.place = place
        self.environment = clean_environment() | variables

    def run(self, *arguments, stdin=subprocess.DEVNULL, **variables):
        return subprocess.run(
            [BIN / "tenfold", *map(str, arguments), *self.place],
            stdin=stdin,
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
    return Cli(tmp_path, TENFOLD_SERVER=server.address)


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The same with no server."""
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path)


@pytest.fixture(params=["embedded", "remote"])
def anywhere(request, tmp_path, monkeypatch, start_server):
    """The CLI on the test's files: in its own process, or through a server that has them."""
    monkeypatch.chdir(tmp_path)
    if request.param == "embedded":
        return Cli(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    server = start_server("--data-root", tmp_path)
    return Cli(tmp_path / "elsewhere", ["--remote", "--server", server.address])
