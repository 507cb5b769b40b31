"""TLS, client certificates and tokens."""

import shutil
import subprocess

import numpy as np
import pytest

import tenfold
from tenfold._target import parse_target

TOKEN = "a-token-of-a-good-length"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Self-signed NAME.crt and NAME.key for a server, a client and a stranger."""
    directory = tmp_path_factory.mktemp("pki")
    for name in ("server", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1,DNS:tenfold.test "
            f"-keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    (directory / "tokens").write_text(f"{TOKEN}\n")
    return directory


@pytest.fixture
def start_tls_server(start_server, pki):
    identity = ("--tls-cert", pki / "server.crt", "--tls-key", pki / "server.key")
    return lambda *flags: start_server(*identity, *flags).address


def total(target, **options):
    with tenfold.Client(target, timeout=30, retries=0, **options) as client:
        assert client.sum(np.ones(300_000)) == 300_000
        return client.sum([1, 2])


def test_the_servers_certificate_is_checked(start_tls_server, pki):
    address = start_tls_server()
    ca = pki / "server.crt"
    assert total(address, tls_ca=ca) == 3
    assert total(address, tls_ca=ca, tls_server_name="tenfold.test") == 3
    assert total([address, address], tls_ca=ca) == 3
    for options in (
        {},
        {"tls": True},
        {"tls_ca": pki / "stranger.crt"},
        {"tls_ca": ca, "tls_server_name": "other.test"},
    ):
        with pytest.raises(tenfold.UnavailableError):
            total(address, **options)


def test_client_certificates_are_reloaded(start_tls_server, pki, tmp_path):
    address = start_tls_server("--tls-client-ca", pki / "client.crt")
    cert = shutil.copy(pki / "stranger.crt", tmp_path / "own.crt")
    key = shutil.copy(pki / "stranger.key", tmp_path / "own.key")
    with tenfold.Client(address, tls_ca=pki / "server.crt", tls_cert=cert, tls_key=key) as client:
        with pytest.raises((tenfold.UnavailableError, tenfold.AccessError)):
            client.sum([1, 2])
        shutil.copy(pki / "client.crt", cert)
        shutil.copy(pki / "client.key", key)
        assert client.sum([1, 2]) == 3
        shutil.copy(pki / "stranger.crt", cert)  # Half of a rotation: the pair no longer matches.
        assert client.sum([1, 2]) == 3
        cert.write_text("junk")
        assert client.sum([1, 2]) == 3


def test_files_may_start_with_a_byte_order_mark(start_tls_server, pki, tmp_path):
    address = start_tls_server(
        "--tls-client-ca", pki / "client.crt", "--token-file", pki / "tokens"
    )
    names = {
        "tls_ca": "server.crt",
        "tls_cert": "client.crt",
        "tls_key": "client.key",
        "token_file": "tokens",
    }
    for name in names.values():
        (tmp_path / name).write_text((pki / name).read_text(), "utf-8-sig")
    assert total(address, **{option: tmp_path / name for option, name in names.items()}) == 3


def test_tokens(start_tls_server, pki):
    address = start_tls_server("--token-file", pki / "tokens")
    assert total(address, tls_ca=pki / "server.crt", token=TOKEN) == 3
    for token in (None, "wrong"):
        with pytest.raises(PermissionError):
            total(address, tls_ca=pki / "server.crt", token=token)


def test_a_token_file_is_reloaded(start_server, pki, tmp_path):
    address = start_server("--token-file", pki / "tokens").address
    file = tmp_path / "token"
    file.write_text("outdated\n")
    with tenfold.Client(address, token_file=file) as client:
        with pytest.raises(tenfold.AccessError):
            client.describe()
        file.write_text(f"# Rotated.\n{TOKEN}\n")
        assert client.sum([1, 2]) == 3
        file.unlink()
        assert client.sum([1, 2]) == 3


def test_a_token_stays_off_the_network_unless_allowed():
    # A client connects on first use, so these names are never looked up.
    with pytest.raises(ValueError, match="in clear"):
        tenfold.Client("tenfold.test:50051", token=TOKEN)
    tenfold.Client("tenfold.test:50051", token=TOKEN, insecure=True).close()
    tenfold.Client("tenfold.test:50051", token=TOKEN, tls=True).close()


@pytest.mark.parametrize(
    ("target", "is_loopback"),
    [
        ("localhost:1", True),
        ("localhost", True),
        ("[::1]:1", True),
        ("dns:///127.0.0.2:1", True),
        ("unix:/run/tenfold.sock", True),
        ("ipv4:127.0.0.1:1,127.0.0.1:2", True),
        (["127.0.0.1:1", "192.0.2.1:1"], False),
        ("localhost.test:1", False),
        ("127.0.0.1.test:1", False),
        ("dns://192.0.2.1/localhost:1", False),
    ],
    ids=str,
)
def test_what_counts_as_loopback(target, is_loopback):
    assert parse_target(target).is_loopback == is_loopback


def test_bad_settings_are_refused_at_once(pki):
    for options, message in (
        ({"target": "localhost:port"}, "is not HOST:PORT"),
        ({"target": "http://localhost:50051"}, "is not HOST:PORT"),
        ({"target": []}, "is not HOST:PORT"),
        ({"retries": -1}, "0 or more"),
        ({"tls_cert": pki / "client.crt"}, "together"),
        ({"tls_ca": pki / "tokens"}, "no PEM certificate"),
        ({"tls_cert": pki / "client.crt", "tls_key": pki / "server.key"}, "its unencrypted key"),
        ({"token": "secret\n"}, "^the token must be one or more visible ASCII characters$"),
    ):
        with pytest.raises(ValueError, match=message):
            tenfold.Client(**options)
