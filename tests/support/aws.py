"""A bucket that takes only keys that are good now, and the services that hand those out."""

from __future__ import annotations

import datetime
import hashlib
import hmac
import itertools
import json
import re
import time
import urllib.parse

from tests.support.web import Reply, Request, Site, s3_error

ROLE = "arn:aws:iam::123456789012:role/reader"


def _signature(request: Request, secret: str, scope: str, names: str) -> str:
    """AWS Signature Version 4, of a GET whose target is already in canonical form."""
    path, _, query = request.target.partition("?")
    lines = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = f"GET\n{path}\n{query}\n{lines}\n{names}\n{request.headers['x-amz-content-sha256']}"
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class Aws(Site):
    """S3, with STS at /sts and a container's endpoint at /keys. Every secret starts with SECRET."""

    def __init__(self, region: str = "us-east-1") -> None:
        super().__init__()
        self.answer = self._route
        self.region = region
        #: What STS and the container's endpoint want to be shown.
        self.identity = "SECRET+identity/1"
        #: How long new keys are good, and how long they say that they are.
        self.seconds_good = self.seconds_promised = 3600.0
        self.issues_keys = True
        #: The secret, the session token and the end of each access key.
        self.keys: dict[str, tuple[str, str | None, float]] = {}
        #: The access keys that have signed a request that was served.
        self.used: set[str] = set()
        self._numbers = itertools.count()

    def allow(self, access_key: str, secret: str) -> None:
        self.keys[access_key] = (secret, None, float("inf"))

    def _issue(self, token_name: str) -> dict[str, str]:
        number, now = next(self._numbers), time.time()
        key, secret, token = f"ASIA{number}", f"SECRET/key{number}", f"SECRET+token{number}=="
        self.keys[key] = (secret, token, now + self.seconds_good)
        end = datetime.datetime.fromtimestamp(now + self.seconds_promised, datetime.timezone.utc)
        expiry = end.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {
            "AccessKeyId": key,
            "SecretAccessKey": secret,
            token_name: token,
            "Expiration": expiry,
        }

    def _route(self, request: Request) -> Reply:
        if request.path not in ("/sts", "/keys", "/process"):
            return self._refusal(request) or self.serve(request)
        if not self.issues_keys:
            return Reply(400, f"<ErrorResponse>{self.identity}</ErrorResponse>".encode())
        if request.path == "/sts":
            return self._assume_role(dict(urllib.parse.parse_qsl(request.body.decode())))
        if request.path == "/process":
            return Reply(200, json.dumps({"Version": 1, **self._issue("SessionToken")}).encode())
        if request.headers["Authorization"] != self.identity:
            return Reply(401)
        return Reply(200, json.dumps(self._issue("Token")).encode())

    def _assume_role(self, form: dict[str, str]) -> Reply:
        action, token = "AssumeRoleWithWebIdentity", form.pop("WebIdentityToken")
        assert re.fullmatch(r"[\w+=,.@-]{2,64}", form.pop("RoleSessionName"))
        assert form == {"Action": action, "Version": "2011-06-15", "RoleArn": ROLE}
        if token != self.identity:
            error = f"<Code>InvalidIdentityToken</Code><Message>{token}</Message>"
            return Reply(400, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>".encode())
        keys = "".join(f"<{k}>\n  {v}\n</{k}>" for k, v in self._issue("SessionToken").items())
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        namespace = 'xmlns="https://sts.amazonaws.com/doc/2011-06-15/"'
        return Reply(200, f"<{action}Response {namespace}>{result}</{action}Response>".encode())

    def _refusal(self, request: Request) -> Reply | None:
        pattern = r"Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
        signed = re.search(pattern, request.headers.get("Authorization", ""))
        if signed is None:
            return s3_error(403, "AccessDenied")
        key, scope, names, signature = signed.groups()
        if key not in self.keys:
            return s3_error(403, "InvalidAccessKeyId")
        secret, token, end = self.keys[key]
        if request.headers["x-amz-security-token"] != token:
            return s3_error(400, "InvalidToken")
        if time.time() >= end:
            return s3_error(400, "ExpiredToken")
        if f"/{self.region}/" not in scope:
            return s3_error(400, "AuthorizationHeaderMalformed")
        if signature != _signature(request, secret, scope, names):
            return s3_error(403, "SignatureDoesNotMatch")
        self.used.add(key)
        return None
