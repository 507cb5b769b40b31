"""Each mount's own endpoint, region and credentials, and their renewal. All is on loopback."""

import concurrent.futures
import io
import subprocess
import time

import numpy as np
import pytest

import tenfold
from tests.support.aws import ROLE, Aws
from tests.support.servers import BIN, clean_environment, eventually
from tests.support.web import Reply

VALUES = np.arange(1000.0)


def publish(site, values=VALUES):
    file = io.BytesIO()
    np.save(file, values)
    site.put("/b/v.npy", file.getvalue())


def total(target, path="b:v.npy"):
    with tenfold.Client(target, timeout=60, retries=0) as client:
        return client.sum(client.open(path))


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """It is this process's S3 and STS, and nothing gives any keys yet."""
    with Aws() as site:
        publish(site)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", site.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"{site.url}/sts")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site


def script(tmp_path, text):
    """A profile's setting that runs the text in bash, from a path with a space."""
    path = tmp_path / "get keys"
    path.write_text(f"#!/usr/bin/env bash\n{text}\n")
    path.chmod(0o700)
    return f'credential_process = "{path}" --for "two words"\n'


@pytest.fixture(params=["process", "web identity", "profile's web identity", "container"])
def renewing(request, aws, monkeypatch, tmp_path):
    """The service, with one way of getting its keys set up."""
    token = tmp_path / "token"
    token.write_text(f"{aws.identity}\n")
    if request.param == "process":
        fetch = f"""[[ $2 == "two words" ]] || exit 9
            echo SECRET noise >&2
            exec 3<>/dev/tcp/127.0.0.1/{aws.url.rpartition(":")[2]}
            printf 'GET /process HTTP/1.0\\r\\n\\r\\n' >&3
            grep AccessKeyId <&3"""
        (tmp_path / "config").write_text(f"[profile team]\n{script(tmp_path, fetch)}")
        monkeypatch.setenv("AWS_PROFILE", "team")
    elif request.param == "web identity":
        monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    elif request.param == "container":
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{aws.url}/keys")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "the file goes first")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(token))
    else:
        settings = f"role_arn = {ROLE}\nweb_identity_token_file = {token}\n"
        (tmp_path / "config").write_text(f"[default]\n{settings}")
    return aws


def call_until(server, is_enough):
    """Three callers that never retry, and must get every answer."""

    def call():
        with tenfold.Client(server.address, timeout=60, retries=0) as client:
            while not is_enough():
                assert client.sum(client.open("b:v.npy")) == VALUES.sum()
                time.sleep(0.02)

    with concurrent.futures.ThreadPoolExecutor() as threads:
        for caller in [threads.submit(call) for _ in range(3)]:
            caller.result()


@pytest.mark.parametrize("seconds_promised", [0.8, 3600], ids=["as promised", "early"])
def test_keys_that_expire_under_load_lose_no_call(renewing, start_server, seconds_promised):
    renewing.seconds_good, renewing.seconds_promised = 0.8, seconds_promised
    server = start_server("--mount", "b=s3://b", "--log-level", "debug")
    call_until(server, lambda: len(renewing.used) >= 3)
    assert "SECRET" not in server.log() + server.metrics()


def test_an_embedded_call_fetches_keys_once(renewing):
    for _ in range(3):
        assert total("embedded", "s3://b/v.npy") == VALUES.sum()
    assert len(renewing.keys) == 1


def test_a_source_that_fails_is_tried_again_with_the_token_as_it_is_then(
    renewing, start_server, tmp_path
):
    renewing.issues_keys = False
    server = start_server("--mount", "b=s3://b")
    with pytest.raises(tenfold.UnavailableError, match="no credentials") as error:
        total(server.address)
    assert "SECRET" not in str(error.value)
    assert server.metric('tenfold_storage_renewal_failures_total{mount="b"}') > 0

    renewing.identity = "SECRET+identity/2"
    (tmp_path / "token").write_text(renewing.identity)
    renewing.issues_keys = True
    with tenfold.Client(server.address, timeout=60) as client:
        assert client.sum(client.open("b:v.npy")) == VALUES.sum()
    assert "SECRET" not in server.log()


def test_calls_go_on_while_a_renewal_hangs(aws, start_server, monkeypatch):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{aws.url}/keys")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", aws.identity)
    aws.seconds_promised = 2
    server = start_server("--mount", "b=s3://b")
    asked, answer = concurrent.futures.Future(), concurrent.futures.Future()
    route = aws.answer

    def hang(request):
        if request.path == "/keys" and not asked.done():
            asked.set_result(len(aws.requests))
            answer.result(60)
        return route(request)

    aws.answer = hang
    # If they stopped until the renewal ended, it would end only by its timeout.
    timer = concurrent.futures.ThreadPoolExecutor()
    timer.submit(lambda: (asked.result(60), time.sleep(0.7), answer.set_result(len(aws.requests))))
    call_until(server, answer.done)
    timer.shutdown()
    assert answer.result() > asked.result()


def test_each_mount_has_its_own_endpoint_region_and_keys(aws, start_server, tmp_path, monkeypatch):
    aws.allow("SHARED", "SECRET-shared")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "SHARED")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "SECRET-shared")
    with Aws("eu-north-1") as north, Aws("ap-south-1") as south, Aws() as public:
        for number, site in enumerate((north, south, public), 1):
            publish(site, np.array([number]))
        north.allow("NORTH", "SECRET-north")
        south.allow("SOUTH", "SECRET-south")
        public.answer = lambda r: Reply(400) if "Authorization" in r.headers else public.serve(r)
        (tmp_path / "config").write_text(
            "# Ours\n[profile north]\nregion=eu-north-1\nservices = own\n"
            f"[services own]\ns3 =\n  endpoint_url = {north.url}\n"
        )
        keys = "[{0}]\naws_access_key_id = {1}\naws_secret_access_key = SECRET-{0}\n"
        both = keys.format("north", "NORTH") + keys.format("south", "SOUTH")
        (tmp_path / "credentials").write_text(both)
        mounts = [
            "b=s3://b",
            "north=s3://b#profile=north#immutable",
            f"south=s3://b#profile=south#endpoint={south.url}#region=ap-south-1",
            f"public=s3://b#anonymous#endpoint={public.url}",
        ]
        server = start_server("--mount", ",".join(mounts))
        totals = [total(server.address, f"{m.partition('=')[0]}:v.npy") for m in mounts]
        assert totals == [VALUES.sum(), 1, 2, 3]

        north.keys.clear()
        north.allow("ROTATED", "SECRET-north")
        (tmp_path / "credentials").write_text(keys.format("north", "ROTATED"))
        assert total(server.address, "north:v.npy") == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("echo SECRET; echo SECRET >&2; exit 3", "exited with status 3"),
        ("echo SECRET", "no JSON object"),
        ("""echo '{"AccessKeyId": "A", "SecretAccessKey": "SECRET"}'""", "Version is not 1"),
        ("""echo '{"Version": 1, "SecretAccessKey": "SECRET"}'""", "lacks the access key"),
        ("yes SECRET", "over 1 MiB"),
    ],
)
def test_a_bad_credential_process_is_explained_without_its_output(aws, tmp_path, text, cause):
    (tmp_path / "config").write_text(f"[default]\n{script(tmp_path, text)}")
    with pytest.raises(tenfold.UnavailableError, match=f"credential_process: .*{cause}") as error:
        total("embedded", "s3://b/v.npy")
    assert "SECRET" not in str(error.value)
    assert not aws.requests


def test_with_no_source_requests_are_unsigned(aws, tmp_path, monkeypatch):
    aws.answer = aws.serve
    (tmp_path / "config").write_text("[default]\nsso_session = work\n")
    assert total("embedded", "s3://b/v.npy") == VALUES.sum()
    monkeypatch.setenv("AWS_PROFILE", "default")
    with pytest.raises(tenfold.InvalidArgumentError, match="export-credentials"):
        total("embedded", "s3://b/v.npy")
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    assert total("embedded", "s3://b/v.npy") == VALUES.sum()
    assert not any("Authorization" in request.headers for request in aws.requests)


def test_keys_never_come_in_clear_from_an_address_that_is_not_listed(aws, monkeypatch):
    # This address leads to the same mock, but is not among loopback's.
    url = aws.url.replace("127.0.0.1", "0.0.0.0")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{url}/keys")
    with pytest.raises(tenfold.InvalidArgumentError, match="FULL_URI must be"):
        total("embedded", "s3://b/v.npy")
    assert not aws.requests


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        ("s3://b#imutable", "'imutable' is not among its options: immutable, probe"),
        ("s3://b#profile=absent", "no profile 'absent'"),
        ("s3://b#region", "#region needs a value"),
        ("s3://b#immutable=no", "#immutable takes no value"),
        (".#immutable#writable", "cannot be both"),
        ("s3://b#writable", "a save goes only to a directory"),
        ("http://127.0.0.1/data#writable", "a save goes only to a directory"),
        ("s3://b#endpoint=user:SECRET@127.0.0.1", "not an http(s):// URL"),
        (".#region=eu-north-1", "'region' is not among its options"),
    ],
)
def test_a_bad_option_stops_the_start(aws, mount, cause):
    command = [BIN / "tenfold-server", "--listen", "127.0.0.1:0", "--mount", f"b={mount}"]
    ended = subprocess.run(
        command, env=clean_environment(), capture_output=True, text=True, timeout=60, check=False
    )
    assert ended.returncode == 1
    assert "mount 'b'" in ended.stderr
    assert cause in ended.stderr
    assert "SECRET" not in ended.stderr


def test_a_directory_may_have_a_hash_in_its_name(start_server, tmp_path):
    for name in ("run#7", "run#b"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "v.npy", VALUES)
    server = start_server("--mount", f"a={tmp_path}/run#7#immutable,b={tmp_path}/run#b/")
    assert total(server.address, "a:v.npy") == total(server.address) == VALUES.sum()


def test_a_wrong_secret_shows_at_start_with_no_call(aws, start_server, monkeypatch):
    aws.allow("KEY", "SECRET-right")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "KEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "SECRET-wrong")
    server = start_server("--mount", "b=s3://b")
    assert eventually(lambda: server.events("mount_failed"))
    (failure,) = server.events("mount_failed")
    assert failure["mount"] == "b"
    assert "SignatureDoesNotMatch" in failure["error"]
    assert server.metric('tenfold_mount_up{mount="b"}') == 0
    assert "SECRET" not in server.log()


def test_a_mount_that_fails_and_recovers_shows_in_the_metrics(aws, start_server, tmp_path):
    aws.answer = aws.serve
    disk = tmp_path / "disk"
    disk.mkdir()
    mounts = f"b=s3://b,web={aws.url}/b,one=s3://b#probe=v.npy,disk={disk}"
    server = start_server("--mount", mounts, "--mount-check-interval", "100ms")

    def levels():
        names = ("b", "web", "one", "disk")
        return {server.metric(f'tenfold_mount_up{{mount="{name}"}}') for name in names}

    assert eventually(lambda: levels() == {1})
    aws.answer = lambda _: Reply(503)
    disk.rename(tmp_path / "away")
    with pytest.raises(tenfold.UnavailableError):
        total(server.address, "web:v.npy")
    assert server.metric('tenfold_storage_requests_total{mount="web",outcome="failed"}') == 6
    assert server.metric('tenfold_storage_request_duration_seconds_count{mount="web"}') == 6
    assert eventually(lambda: levels() == {0})
    aws.answer = aws.serve
    (tmp_path / "away").rename(disk)
    assert eventually(lambda: levels() == {1} and len(server.events("mount_recovered")) == 4)
