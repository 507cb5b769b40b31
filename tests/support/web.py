"""A web server and S3 lookalike on loopback, whose objects and answers a test chooses."""

from __future__ import annotations

import dataclasses
import email.message
import email.utils
import hashlib
import http.server
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterable
from pathlib import Path

#: A time of writing that is years ago.
LONG_AGO = 1e9


@dataclasses.dataclass
class Request:
    #: The path and the query, as they were sent.
    target: str
    headers: email.message.Message
    body: bytes = b""

    @property
    def path(self) -> str:
        return urllib.parse.unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2]))


@dataclasses.dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    #: What follows the body, where no Content-Length is sent.
    more: Iterable[bytes] = ()


def s3_error(status: int, code: str, **headers: str) -> Reply:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), named)


def _entity_tag(data: bytes) -> str:
    return f'"{hashlib.sha256(data).hexdigest()[:32]}"'


class Site:
    """It answers each request with `answer`, which at first is `serve`. `with` stops it."""

    def __init__(self) -> None:
        #: The bytes at each path, and when they were written.
        self.objects: dict[str, tuple[bytes, float]] = {}
        self.requests: list[Request] = []
        #: Headers that it never sends, and how far ahead its clock is.
        self.dropped: list[str] = []
        self.seconds_ahead = 0
        self.answer: Callable[[Request], Reply] = self.serve
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.site = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def put(self, path: str, data: bytes, written: float = LONG_AGO) -> None:
        self.objects[path] = (data, written)

    def upload(self, directory: Path, prefix: str, written: float = LONG_AGO) -> None:
        """Leaves under `prefix` just the files under `directory`."""
        objects = {k: v for k, v in self.objects.items() if not k.startswith(f"{prefix}/")}
        for file in filter(Path.is_file, directory.rglob("*")):
            objects[f"{prefix}/{file.relative_to(directory)}"] = (file.read_bytes(), written)
        self.objects = objects

    def serve(self, request: Request, most_bytes: int = 1 << 62) -> Reply:
        """What a sound server answers, if it sends at most so much of a range."""
        if "list-type" in request.query:
            return self._page(f"{request.path}/", request.query)
        if request.path not in self.objects:
            return s3_error(404, "NoSuchKey")
        data, written = self.objects[request.path]
        date = email.utils.formatdate(written, usegmt=True)
        headers = {"ETag": _entity_tag(data), "Last-Modified": date}
        if request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
            return s3_error(412, "PreconditionFailed")
        if "Range" not in request.headers:
            return Reply(200, data, headers)
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(data) - int(last), 0)
        stop = min(int(last) + 1 if first else len(data), len(data), start + most_bytes)
        if start >= len(data):
            return s3_error(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        return Reply(206, data[start:stop], headers)

    def __enter__(self) -> Site:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _page(self, bucket: str, query: dict[str, str]) -> Reply:
        prefix, objects = query.get("prefix", ""), self.objects
        after = query.get("continuation-token", query.get("start-after", ""))
        entries = {}
        for path in filter(lambda path: path.startswith(bucket + prefix), objects):
            key, (data, written) = path.removeprefix(bucket), objects[path]
            if "delimiter" in query and (slash := key.find("/", len(prefix))) >= 0:
                key = key[: slash + 1]
                entries[key] = f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"
                continue
            date = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(written))
            entries[key] = (
                f"<Contents><Key>{key}</Key><LastModified>{date}</LastModified>"
                f"<ETag>{_entity_tag(data)}</ETag><Size>{len(data)}</Size></Contents>"
            )
        keys = sorted(key for key in entries if key > after)
        text = "".join(entries[key] for key in keys[:1000])
        if len(keys) > 1000:
            text += "<IsTruncated>true</IsTruncated>"
            text += f"<NextContinuationToken>{keys[999]}</NextContinuationToken>"
        return Reply(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512
    site: Site

    def handle_error(self, *_: object) -> None:
        """A reader hangs up once it has its range."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, self.headers, body)
        self.server.site.requests.append(request)
        reply = self.server.site.answer(request)
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            if name not in self.server.site.dropped:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)
        for piece in reply.more:
            self.wfile.write(piece)
        self.close_connection |= "Content-Length" in self.server.site.dropped

    def do_POST(self) -> None:
        self.do_GET()

    def date_time_string(self, timestamp: float | None = None) -> str:
        return super().date_time_string(timestamp or time.time() + self.server.site.seconds_ahead)

    def log_message(self, *_: object) -> None:
        pass
