"""Plain HTTP requests to a server's port."""

import http.client
import json
from typing import NamedTuple

#: A name that would run, were it taken for HTML.
HOSTILE = "<img src=x onerror=alert(1)>"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def error(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)["error"]


class Port:
    def __init__(self, address, tls=None):
        self.address, self._tls = address, tls

    def ask(self, url, method="GET", body=None, **headers):
        if self._tls:
            connection = http.client.HTTPSConnection(self.address, timeout=120, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self.address, timeout=120)
        try:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, url, body, named)
            reply = connection.getresponse()
            return Answer(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def body(self, url, **headers):
        answer = self.ask(url, **headers)
        assert answer.status == 200, answer.body
        return answer.body

    def json(self, url, **headers):
        """Only strict JSON passes."""
        return json.loads(self.body(url, **headers), parse_constant=int)
