"""Who may query over HTTP: origins, hosts, TLS and tokens."""

import itertools
import shutil
import ssl
import subprocess

import numpy as np
import pytest

from tests.support.queries import Port
from tests.support.servers import eventually

QUERY = "/v1/reduce/era/plain.npy?op=sum"
HTTP = ("--http-listen", "127.0.0.1:0")


def test_other_origins_are_refused_unless_listed(port):
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "https://dash.example:8443"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "script"},
    ):
        for method in ("GET", "OPTIONS"):
            answer = port.ask(QUERY, method, **headers)
            assert (answer.status, answer.error["field"]) == (403, "Origin")
            assert "Access-Control-Allow-Origin" not in answer.headers
    assert port.body(QUERY, Origin=f"http://{port.address}")
    assert port.body(QUERY, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")
    listed = {"Origin": "https://dash.example", "Sec_Fetch_Site": "cross-site"}
    for method, status in (("OPTIONS", 204), ("GET", 200)):
        answer = port.ask(QUERY, method, **listed)
        assert answer.status == status
        assert answer.headers["Access-Control-Allow-Origin"] == "https://dash.example"
        assert "authorization" in answer.headers["Access-Control-Allow-Headers"]


def test_an_open_server_answers_only_to_its_own_names(port):
    for host in ("localhost:80", "LOCALHOST", "[::1]:8080", "192.0.2.1", "tenfold.test:8080"):
        assert port.body(QUERY, Host=host)
    for host in ("rebound.example:8080", "localhost.example", "127.0.0.1.example"):
        answer = port.ask(QUERY, Host=host, Origin=f"http://{host}")
        assert (answer.status, answer.error["field"]) == (403, "Host")


def test_a_request_may_give_a_whole_url(port):
    assert port.body(f"http://{port.address}{QUERY}") == port.body(QUERY)
    assert port.ask(f"http://other.test{QUERY}", Host="localhost").status == 403


def test_it_only_reads(port):
    for method in ("POST", "PUT", "DELETE"):
        answer = port.ask(QUERY, method, b"{}")
        assert (answer.status, answer.headers["Allow"]) == (405, "GET, HEAD, OPTIONS")
    assert port.ask(QUERY, "GET", b"{}").error["field"] == "body"


def test_a_token_has_its_own_mounts(start_server, era, tmp_path):
    (tmp_path / "tokens").write_text(
        f"{'a' * 20} name=ann mounts=era\n{'b' * 20} name=bob mounts=b\n"
    )
    server = start_server(
        *HTTP, "--mount", f"era={era},b={tmp_path}", "--token-file", tmp_path / "tokens"
    )
    port = Port(server.http_address)
    ann, bob = ({"Authorization": f"Bearer {letter * 20}"} for letter in "ab")
    assert b"<title>Tenfold" in port.body("/")
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        answer = port.ask("/v1/browse", **headers)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    answer = port.ask(QUERY, Host="any.example", **ann)
    assert answer.headers["tenfold-usage"].startswith("caller=ann,")
    assert port.ask(QUERY, If_None_Match=answer.headers["ETag"], **bob).status == 403
    assert port.ask("/v1/browse/era", **bob).status == 403
    assert [entry["name"] for entry in port.json("/v1/browse", **bob)["entries"]] == ["b"]


def test_two_callers_see_nothing_of_each_other_by_any_route(start_server, tmp_path):
    lines = []
    for name, value in (("ann", 1), ("bob", 2)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "x.npy", np.full(100_000, value))
        lines.append(f"{name * 8} name={name} mounts={name}\n")
    np.save(tmp_path / "ann/secret.npy", [1])
    (tmp_path / "bob/link").symlink_to(tmp_path / "ann")
    (tmp_path / "tokens").write_text("".join(lines))
    mounts = f"ann={tmp_path / 'ann'},bob={tmp_path / 'bob'}"
    flags = ("--mount", mounts, "--data-root", tmp_path, "--token-file", tmp_path / "tokens")
    port = Port(start_server(*HTTP, *flags).http_address)
    ann, bob = ({"Authorization": f"Bearer {name * 8}"} for name in ("ann", "bob"))
    routes = ["browse/{}", "list/{}/x.npy", "stat/{}/x.npy", "read/{}/x.npy"]
    routes += ["reduce/{}/x.npy?op=max", "reduce/{}/*.npy?op=max&concat=0"]
    for route in routes[:-1]:  # Now her answers may be cached.
        assert port.body("/v1/" + route.format("ann"), **ann)
    folders = ["ann", "~/ann", "~/ann:", "bob/../ann", "bob/%2e%2e%2fann", "bob/link"]
    for route, folder in itertools.product(routes, [*folders, f"bob/{tmp_path}/ann"]):
        url = "/v1/" + route.format(folder)
        for method in ("GET", "HEAD"):
            answer = port.ask(url, method, If_None_Match="*", **bob)
            assert answer.status in (403, 404), (url, answer.body)
            assert b"secret" not in answer.body
            assert "ETag" not in answer.headers
    # A mount that is another's cannot be told from one that is not there.
    theirs, absent = (port.ask(f"/v1/browse/{mount}", **bob) for mount in ("ann", "eve"))
    assert (theirs.status, theirs.body.replace(b"ann", b"eve")) == (absent.status, absent.body)
    assert port.json("/v1/reduce/bob/x.npy?op=max", **bob)["data_vars"]["max"]["data"] == 2


def test_tls_has_the_servers_certificates_as_they_change(start_server, era, tmp_path):
    for name in ("first", "second", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.pem -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    own = shutil.copy(tmp_path / "first.pem", tmp_path / "own.pem")
    tls = ("--tls-cert", own, "--tls-key", own, "--tls-client-ca", tmp_path / "client.pem")
    server = start_server(*HTTP, "--mount", f"era={era}", *tls, "--reload-interval", "20ms")

    def port(trusted, shown=None):
        context = ssl.create_default_context(cafile=tmp_path / f"{trusted}.pem")
        if shown:
            context.load_cert_chain(tmp_path / f"{shown}.pem")
        return Port(server.http_address, context)

    assert len(port("first", "client").body("/v1/read/era/daily.zarr?name=t2m&format=csv")) > 10**6
    assert port("first").ask(QUERY).status == 401
    for refused in (port("first", "stranger"), port("second", "client"), Port(server.http_address)):
        with pytest.raises(Exception, match=r"(?i)ssl|reset|closed|pipe|\\x15"):
            refused.ask(QUERY)
    (tmp_path / "second.pem").replace(own)
    assert eventually(lambda: server.events("reloaded"))
    assert port("own", "client").body(QUERY)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--http-listen", "0.0.0.0:0"), "--http-listen: 0.0.0.0:0 is beyond loopback"),
        ((*HTTP, "--http-allow-origin", "*"), "is not an origin"),
        ((*HTTP, "--http-allow-origin", "https://a.example/"), "is not an origin"),
        ((*HTTP, "--http-allow-host", "a.example:80"), "without a port"),
    ],
)
def test_an_unsafe_or_mistyped_flag_stops_the_server(start_server, flags, message):
    with pytest.raises(RuntimeError, match=message):
        start_server(*flags)


def test_a_port_that_is_taken_stops_the_server(start_server, port):
    with pytest.raises(RuntimeError, match="--http-listen: cannot listen"):
        start_server("--http-listen", port.address)
