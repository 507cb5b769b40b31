"""Fixtures for every Python test: live servers from build/bin, and the installed wheels."""

import contextlib
import os

import grpc  # noqa: F401  (conda-forge's aborts if it is imported after JAX)
import pytest

from tests.support.servers import Server
from tests.support.wheels import Installation, build_wheels

# No test may sign with the keys of whoever runs it, or ask for any.
for variable in [name for name in os.environ if name.startswith("AWS_") and "CA_" not in name]:
    del os.environ[variable]
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    """The directory whose files `server` may read."""
    return tmp_path_factory.mktemp("data-root")


@pytest.fixture(scope="session")
def server(data_root):
    """A server with default limits, shared by the session."""
    with Server("--data-root", data_root) as started:
        yield started


@pytest.fixture
def start_server():
    """Starts a server with other flags, which lasts for the test: start_server("--threads", 1)."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(Server(*flags, **options))


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    return build_wheels(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def installed(wheels, tmp_path_factory):
    """Both wheels in a virtual environment: installed.run("python", "-c", code)."""
    installation = Installation(tmp_path_factory.mktemp("installed"))
    installation.install(*wheels)
    return installation
