"""The flags that every command shares, and `health` and `describe`."""

import json
import socket
import subprocess

import pytest

TOKEN = "the-token-that-these-tests-use"
SUM = ("reduce", "sum", "[1,2]")


@pytest.fixture
def unused_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_health_and_describe(cli, start_server):
    address = start_server("--threads", 3).address
    assert cli("health", "--server", address) == "SERVING"
    described = json.loads(cli("describe", "--json", TENFOLD_SERVER=address))
    assert described["threads"] == 3
    assert cli("--version") == f"tenfold {described['version']}"
    assert [line.split()[0] for line in cli("describe").splitlines()] == list(described)


def test_a_client_that_leaves_is_logged_only_at_debug(cli, start_server):
    server = start_server("--log-level", "debug")
    assert cli(*SUM, "--server", server.address) == "3"
    server.process.terminate()
    server.process.wait(60)
    calls = {(e["method"], e["level"]) for e in server.events() if e["event"] == "call"}
    assert {call for call in calls if call[0] == "HealthWatch"} == {("HealthWatch", "debug")}


@pytest.mark.parametrize("command", [SUM, ["health"], ["describe"], ["load"]], ids=lambda c: c[0])
def test_an_unreachable_server_is_named(cli, unused_port, command):
    address = f"127.0.0.1:{unused_port.getsockname()[1]}"
    message = cli.error(*command, "--server", address)
    assert f"the server at {address} is unavailable" in message
    assert "refused" in message


def test_a_list_of_replicas_may_have_names_and_spaces(cli, server):
    port = server.address.rpartition(":")[2]
    for replicas in (f"localhost:{port},localhost:{port}", f"{server.address}, {server.address} "):
        assert cli(*SUM, "--server", replicas) == "3"
    assert "'' is not HOST:PORT" in cli.error(*SUM, "--server", f"{server.address},")
    assert "all to IPv6" in cli.error(*SUM, "--server", f"{server.address},[::1]:{port}")


def test_a_silent_server_runs_into_the_timeout(cli, unused_port):
    unused_port.listen()
    address = f"127.0.0.1:{unused_port.getsockname()[1]}"
    assert "did not answer in time" in cli.error(*SUM, "--server", address, "--timeout", "200ms")


def test_tls_client_certificates_and_tokens(cli, start_server, certificates):
    (cli.directory / "token").write_text(f"# Ours.\n{TOKEN}\r\n")
    server = start_server(
        *("--tls-cert", certificates / "server.crt", "--tls-key", certificates / "server.key"),
        *("--tls-client-ca", certificates / "client.crt", "--token-file", "token"),
    )
    cli.environment["TENFOLD_SERVER"] = server.address
    trust = ("--tls-ca", certificates / "server.crt")
    identity = ("--tls-cert", certificates / "client.crt", "--tls-key", certificates / "client.key")
    stranger = ("--tls-cert", certificates / "other.crt", "--tls-key", certificates / "other.key")
    token = ("--token-file", "token")

    assert cli(*SUM, *trust, *identity, *token) == "3"
    assert cli(*SUM, *trust, *identity, TENFOLD_TOKEN=TOKEN) == "3"
    assert cli(*SUM, *trust, *identity, *token, TENFOLD_TOKEN="outdated") == "3"
    assert cli(*SUM, *trust, *identity, "--token", TOKEN, TENFOLD_CLIENT_TOKEN_FILE="absent") == "3"
    assert cli(*SUM, *trust, *identity, *token, "--tls-server-name", "tenfold.test") == "3"
    assert cli(*SUM, *trust, *identity, *token, "--server", ",".join([server.address] * 2)) == "3"
    assert cli("health", *trust, *identity) == "SERVING"
    assert "refused the credentials" in cli.error(*SUM, *trust, *identity)
    assert "refused the credentials" in cli.error(*SUM, *trust, *identity, "--token", "wrong")
    for flags in ((), identity, (*trust, *stranger), (*trust, *identity, "--tls-server-name", "x")):
        assert f"the server at {server.address}" in cli.error(*SUM, *token, *flags, "--no-retry")


def test_a_tls_mistake_gets_one_line_with_the_cause(cli, start_server, certificates, monkeypatch):
    monkeypatch.chdir(certificates)
    cli.directory = certificates
    secure = start_server("--tls-cert", "server.crt", "--tls-key", "server.key").address
    for flags, cause in {
        f"--server {secure}": "pass --tls",
        f"--server {secure} --tls-ca other.crt": "verify failed",
        f"--server {secure} --tls-ca server.crt --tls-server-name x": "name",
        f"--server {secure} --tls-ca server.crt --tls-cert client.crt --tls-key other.key": "key",
        "--tls-ca server.crt": "may not use TLS",
    }.items():
        (line,) = cli.error(*SUM, *flags.split()).splitlines()
        assert cause in line


def test_credential_files_may_start_with_a_byte_order_mark(cli, start_server, certificates):
    for path in certificates.iterdir():
        (cli.directory / path.name).write_text(path.read_text(), "utf-8-sig")
    (cli.directory / "token").write_text(TOKEN, "utf-8-sig")
    server = start_server(
        *("--tls-cert", "server.crt", "--tls-key", "server.key"),
        *("--tls-client-ca", "client.crt", "--token-file", "token"),
    )
    flags = "--tls-ca server.crt --tls-cert client.crt --tls-key client.key --token-file token"
    assert cli(*SUM, "--server", server.address, *flags.split()) == "3"


@pytest.mark.parametrize("name", ["absent", "spaced"])
def test_a_bad_token_file_is_named(cli, name):
    (cli.directory / "spaced").write_text("top secret")
    by_flag = cli.error(*SUM, "--token-file", name, code=2)
    by_variable = cli.error(*SUM, code=2, TENFOLD_CLIENT_TOKEN_FILE=name)
    assert all(name in message and "secret" not in message for message in (by_flag, by_variable))


def test_bad_credentials_are_refused_before_any_call(cli, certificates):
    assert "cannot read absent" in cli.error(*SUM, "--tls-ca", "absent")
    assert "no CERTIFICATE" in cli.error(*SUM, "--tls-ca", certificates / "server.key")
    assert "together" in cli.error(*SUM, "--tls-cert", certificates / "client.crt")
    message = cli.error(*SUM, "--token", "top secret")
    assert "printable ASCII" in message
    assert "secret" not in message


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    request = ["openssl", "req", "-x509", "-days", "1", "-nodes", "-newkey", "rsa:2048"]
    request += ["-addext", "subjectAltName=DNS:tenfold.test,IP:127.0.0.1"]
    for name in ("server", "client", "other"):
        files = ["-out", directory / f"{name}.crt", "-keyout", directory / f"{name}.key"]
        subprocess.run([*request, "-subj", f"/CN={name}", *files], check=True, capture_output=True)
    return directory
