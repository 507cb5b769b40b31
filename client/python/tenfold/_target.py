"""Turns what a caller names as the server into a gRPC target."""

from __future__ import annotations

import ipaddress
import re
import socket
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenfold._errors import UnavailableError

_DEFAULT_PORT = 50051


class Target(NamedTuple):
    uri: str
    is_loopback: bool
    #: For a list of replicas, whose URI has only addresses: the name in their certificates.
    server_name: str | None = None


def parse_target(target: str | Sequence[str]) -> Target:
    """Takes HOST, HOST:PORT, several of them (in a list or with commas), or a gRPC URI."""
    if not isinstance(target, Iterable):
        raise TypeError(f"target {target!r} is not HOST:PORT, such as '127.0.0.1:50051'")
    text = target if isinstance(target, str) else ",".join(target)
    if re.fullmatch(r"[\w.-]+|\[[\w:.%]+\]", text):
        text = f"{text}:{_DEFAULT_PORT}"
    scheme, _, rest = text.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return Target(text, is_loopback=True)
    if scheme == "dns" and not rest.isdigit():
        # dns://RESOLVER/NAME lets that resolver answer anything, so it never counts as loopback.
        name = rest.removeprefix("///")
        return Target(text, "/" not in name and _is_loopback(_split(name)[0]))
    addresses = [_split(part) for part in (rest if scheme in ("ipv4", "ipv6") else text).split(",")]
    is_loopback = all(_is_loopback(host) for host, _ in addresses)
    if len(addresses) == 1:
        return Target(text, is_loopback)
    return Target(_address_list(addresses), is_loopback, server_name=addresses[0][0])


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError(f"target {address!r} is not HOST:PORT, such as '127.0.0.1:50051'")
    return host.strip("[]"), int(port)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address_list(addresses: list[tuple[str, int]]) -> str:
    """gRPC takes a list of replicas only as numeric addresses of one family."""
    for scheme, family, form in (
        ("ipv4", socket.AF_INET, "{}:{}"),
        ("ipv6", socket.AF_INET6, "[{}]:{}"),
    ):
        try:
            found = [socket.getaddrinfo(host, port, family)[0][4] for host, port in addresses]
        except socket.gaierror:
            continue
        return f"{scheme}:{','.join(form.format(*address) for address in found)}"
    hosts = ", ".join(host for host, _ in addresses)
    raise UnavailableError(f"the replicas {hosts} do not all resolve to IPv4 or all to IPv6")
