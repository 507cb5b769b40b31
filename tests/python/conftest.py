import pytest

import tenfold
from tests.support.servers import Server


@pytest.fixture(scope="session")
def narrow_server():
    """A server whose messages are so small that modest arrays need many pieces."""
    with Server("--max-message-size", "16KiB") as started:
        yield started


@pytest.fixture(scope="session")
def narrow_client(narrow_server):
    with tenfold.Client(narrow_server.address, timeout=120) as connected:
        yield connected
