"""Where the server listens, and the address that annotators type."""

import ipaddress
import socket

from bayesgait.core._errors import InputError, warn


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. If this study is being served already, "
            "pass --add to give it new queries; otherwise choose another --port."
        ) from None
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        warn("Other machines can reach this page, over plain HTTP. Use it only on a network that you trust.")
    return listener


def base_url(host: str, port: int) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}"
