"""Certificates and tokens, read again whenever their files change."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

FilePath: TypeAlias = str | os.PathLike[str]
Metadata: TypeAlias = tuple[tuple[str, str], ...]
T = TypeVar("T")


class Reloading(Generic[T]):
    """A value made from files. A bad or half-written update leaves the last good value in use.

    Thread-safe: threads that notice a change together each load it, and any one of them wins.
    """

    def __init__(self, paths: Iterable[FilePath | None], load: Callable[[], T]) -> None:
        self._paths = [Path(path) for path in paths if path is not None]
        self._load = load
        self._loaded = (self._versions(), load())

    @property
    def last(self) -> T:
        return self._loaded[1]

    def current(self) -> T:
        with contextlib.suppress(OSError, ValueError):
            versions = self._versions()
            if versions != self._loaded[0]:
                self._loaded = (versions, self._load())
        return self.last

    def _versions(self) -> list[tuple[int, int, int]]:
        return [(s.st_ino, s.st_ctime_ns, s.st_size) for s in map(Path.stat, self._paths)]


def load_tls(ca: FilePath | None, cert: FilePath | None, key: FilePath | None) -> list[Any]:
    """The CA, key and certificate, checked here because gRPC would only fail to connect."""
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    contents = [None if path is None else _read(path) for path in (ca, key, cert)]
    try:
        if ca is not None:
            checker.load_verify_locations(ca)
    except ssl.SSLError as error:
        raise ValueError(f"tls_ca {ca} holds no PEM certificate: {error}") from None
    try:
        if cert is not None:
            checker.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        raise ValueError(
            f"tls_cert {cert} and tls_key {key} are not a certificate and its unencrypted key, "
            f"in PEM: {error}"
        ) from None
    return contents


def load_token(token: str | None, token_file: FilePath | None) -> Metadata:
    """The metadata that carries the token, or the file's first one."""
    if token_file is not None:
        lines = map(str.strip, _read(token_file).decode("ascii", "replace").splitlines())
        token = next((line for line in lines if line and not line.startswith("#")), "")
    if token is None:
        return ()
    if not re.fullmatch(r"[!-~]+", token):
        source = "the token" if token_file is None else f"the token in {token_file}"
        raise ValueError(f"{source} must be one or more visible ASCII characters")
    return (("authorization", f"Bearer {token}"),)


def _read(path: FilePath) -> bytes:
    """The file without the byte order mark that some editors add."""
    return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
