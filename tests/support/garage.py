"""Starts a real S3-compatible server on loopback, with one bucket and one key."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import http.client
import socket
import subprocess
import time
import urllib.parse
from pathlib import Path

BUCKET = "arrays"
_KEY_ID = "GK" + "1" * 24
_SECRET = "2" * 64


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _signed_put(host: str, target: str) -> dict[str, str]:
    """The headers of AWS Signature Version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": host, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/garage/s3/aws4_request"
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    digest = hashlib.sha256(f"PUT\n{target}\n\n{lines}\n{names}\nUNSIGNED-PAYLOAD".encode())
    key = f"AWS4{_SECRET}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest.hexdigest()}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    signature = f"Credential={_KEY_ID}/{scope},SignedHeaders={names},Signature={key.hex()}"
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 {signature}"}


class Garage:
    """It is ready once constructed, and `with` stops it."""

    def __init__(self, directory: Path) -> None:
        rpc_port, s3_port = _free_ports(2)
        self._config = directory / "garage.toml"
        self._config.write_text(
            f'metadata_dir = "{directory}/meta"\ndata_dir = "{directory}/data"\n'
            'db_engine = "lmdb"\nlmdb_map_size = "1GiB"\n'  # SQLite is at times locked.
            f'replication_factor = 1\nrpc_secret = "{"3" * 64}"\n'
            f'rpc_bind_addr = "127.0.0.1:{rpc_port}"\nrpc_public_addr = "127.0.0.1:{rpc_port}"\n'
            f'[s3_api]\ns3_region = "garage"\napi_bind_addr = "127.0.0.1:{s3_port}"\n'
        )
        self.environment = {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{s3_port}",
            "AWS_REGION": "garage",
            "AWS_ACCESS_KEY_ID": _KEY_ID,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_SESSION_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        with (directory / "log").open("wb") as log:
            self._process = subprocess.Popen(["garage", "-c", self._config, "server"], stderr=log)
        try:
            self._set_up()
        except BaseException:
            self.__exit__()
            raise

    def upload(self, directory: Path, prefix: str) -> None:
        """Puts every file under `directory` in the bucket, under `prefix`."""
        host = self.environment["AWS_ENDPOINT_URL_S3"].removeprefix("http://")
        with contextlib.closing(http.client.HTTPConnection(host, timeout=60)) as connection:
            for path in filter(Path.is_file, directory.rglob("*")):
                target = urllib.parse.quote(f"/{BUCKET}/{prefix}/{path.relative_to(directory)}")
                connection.request("PUT", target, path.read_bytes(), _signed_put(host, target))
                response = connection.getresponse()
                text = response.read()
                assert response.status == 200, text

    def __enter__(self) -> Garage:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def _run(self, *words: str) -> str:
        command = ["garage", "-c", str(self._config), *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def _set_up(self) -> None:
        deadline = time.monotonic() + 60
        while True:
            try:
                self._run("status")
                break
            except subprocess.CalledProcessError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        node = self._run("node", "id", "--quiet").split("@")[0]
        self._run("layout", "assign", "--zone", "here", "--capacity", "1G", node)
        self._run("layout", "apply", "--version", "1")
        self._run("key", "import", "--yes", _KEY_ID, _SECRET)
        self._run("bucket", "create", BUCKET)
        self._run("bucket", "allow", "--read", "--write", BUCKET, "--key", _KEY_ID)
