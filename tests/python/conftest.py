import pytest

import tenfold
from tests.support.servers import Server, clean_environment, eventually
from tests.support.web import Site


@pytest.fixture(scope="session")
def remote(server):
    with tenfold.Client(server.address, timeout=120) as connected:
        yield connected


@pytest.fixture(scope="session")
def embedded():
    return tenfold.Client("embedded", timeout=120)


@pytest.fixture(scope="session", params=["embedded", "remote"])
def way(request):
    return request.param


@pytest.fixture(scope="session")
def client(request, way):
    """Every test that uses it runs in this process, and again on a server."""
    return request.getfixturevalue(way)


@pytest.fixture(scope="session")
def target(request, way):
    """What `client` is a client of."""
    return way if way == "embedded" else request.getfixturevalue("server").address


@pytest.fixture
def without_cache():
    """Turns the embedded engine's cache off, so that a test sees every read."""
    tenfold.set_cache_size(0)
    yield
    tenfold.set_cache_size(256 << 20)


@pytest.fixture
def files(data_root, monkeypatch):
    """A directory in which relative paths mean the same to the server and to this process."""
    monkeypatch.chdir(data_root)
    return data_root


@pytest.fixture
def folder(data_root, tmp_path, monkeypatch):
    """A fresh directory under the data root. Its name is its path, embedded too."""
    monkeypatch.chdir(data_root)
    directory = data_root / tmp_path.name
    directory.mkdir()
    return directory


@pytest.fixture
def join(client, folder):
    """Opens the folder's NetCDF files as one."""

    def joined(name="v", concat="time", **options):
        if name is None:
            return client.open_all(f"{folder.name}/*.nc", concat=concat, **options)
        return client.open(f"{folder.name}/*.nc", name, concat=concat, **options)

    return joined


@pytest.fixture(scope="session", params=["embedded", "remote", "narrow_client"])
def any_client(request):
    """As `client`, and once more with every array of some size in pieces or stored."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def narrow_server():
    """A server whose messages are so small that modest arrays need many pieces."""
    with Server("--max-message-size", "16KiB") as started:
        yield started


@pytest.fixture(scope="session")
def narrow_client(narrow_server):
    with tenfold.Client(narrow_server.address, timeout=120) as connected:
        yield connected


@pytest.fixture
def site(monkeypatch):
    """A web server on loopback, which is also this process's S3 service."""
    with Site() as started:
        for name, value in {
            "AWS_ENDPOINT_URL_S3": started.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_REQUEST_PAYER": "",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield started


@pytest.fixture
def serve_bucket(site, start_server):
    """Starts a server that has the bucket as `b` and, immutable, as `fixed`."""

    def start(*flags):
        mounts = ("--mount", "b=s3://b", "--mount", "fixed=s3://b#immutable")
        more = ("--mount-check-interval", "1h", "--http-listen", "127.0.0.1:0")
        server = start_server(*mounts, *more, *flags, environment=clean_environment())
        assert eventually(lambda: server.metric('tenfold_mount_up{mount="fixed"}') == 1)
        return server

    return start
