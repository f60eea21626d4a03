"""Which addresses stay on this machine."""

import ipaddress


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(address: str) -> bool:
    """Whether a gRPC target, `HOST:PORT` or `unix:PATH`, is on this machine."""
    host, _, port = address.rpartition(":")
    return address.startswith("unix:") or (is_loopback(host) and port.isdecimal())
