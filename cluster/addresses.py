"""Parse a cluster's address, and see whether it answers."""

import socket
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
PORT = 6379
JOBS_PORT = 8265
ANSWER_SECONDS = 8


def split(address: str) -> tuple[str, int]:
    """The host and port of HOST, HOST:PORT or a URL."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, PORT)
    except ValueError as error:
        raise ValueError(f"{address!r} is not an address of the form HOST:PORT: {error}") from None
    if not parts.hostname:
        raise ValueError(f"{address!r} is not an address of the form HOST:PORT")
    return parts.hostname, port


def answers(address: str, seconds: float) -> bool:
    try:
        socket.create_connection(split(address), seconds).close()
    except OSError:
        return False
    return True


def route(address: str) -> tuple[str, str]:
    """This machine's address as the head sees it, and the head's address in numbers."""
    try:
        # Nodes listen on IPv4, and a name such as localhost may also have an IPv6 address.
        with socket.socket() as link:
            link.settimeout(ANSWER_SECONDS)
            link.connect(split(address))
            ends = link.getsockname()[0], "{}:{}".format(*link.getpeername())
            # Ray would take 18 s to give up on another kind of server. A gRPC one answers with a SETTINGS frame.
            link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            speaks_grpc = link.recv(4)[3:] == b"\x04"
    except OSError as error:
        raise ConnectionError(
            f"cannot reach a cluster at {address}: {error.strerror or error}. "
            "`qsweep cluster status` on the head shows its address"
        ) from None
    if not speaks_grpc:
        raise ConnectionError(f"what listens at {address} is not the head of a Ray cluster, whose usual port is {PORT}")
    return ends
