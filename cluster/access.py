"""What it takes to reach a cluster: an address that answers, and the token."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qsweep.cluster.node import RAY_SETTINGS

PORT = 6379
JOBS_PORT = 8265
ANSWER_SECONDS = 8


@contextmanager
def environment(**variables: str | None) -> Iterator[None]:
    """Set environment variables for the block. None unsets one."""

    def assign(values: dict[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    assign(variables)
    try:
        yield
    finally:
        assign(before)


def load_ray() -> None:
    """Import Ray with settings that keep it off the network, and have it read the current token."""
    os.environ.update(RAY_SETTINGS)
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray reads these variables on import, which the caller may have done already.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    AuthenticationTokenLoader.instance().reset_cache()


def token_file() -> Path:
    """Where Ray itself looks, so that its own tools work on our clusters."""
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser().absolute()


def write_token(path: Path, token: str | None = None) -> None:
    """Create a token file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(token or secrets.token_hex(32))


def token_source() -> str:
    """Name the token that Ray will use. Raises if there is none, on which Ray would abort the process."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "RAY_AUTH_TOKEN"
    path = token_file()
    if os.environ.get("RAY_AUTH_MODE", "").lower() != "disabled" and not (path.is_file() and path.read_bytes().strip()):
        raise PermissionError(
            f"no token in {path}: copy the token file of the cluster's head there, or name it in RAY_AUTH_TOKEN_PATH"
        )
    return str(path)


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


@contextmanager
def _muted() -> Iterator[None]:
    """Ray's C++ prints what it then raises, straight to the standard streams."""
    with ExitStack() as stack, Path(os.devnull).open("wb") as nowhere:
        for stream in (1, 2):
            stack.callback(os.close, kept := os.dup(stream))
            stack.callback(os.dup2, kept, stream)
            os.dup2(nowhere.fileno(), stream)
        yield


@contextmanager
def control_client(head: str) -> Iterator[Any]:
    """A client of the head's control service, whose failures become OSError. `head` is from `route`."""
    source = token_source()
    load_ray()
    from ray._raylet import GcsClient  # type: ignore[attr-defined]
    from ray.exceptions import AuthenticationError, RayError

    try:
        with _muted():
            yield GcsClient(address=head)
    except AuthenticationError:
        raise PermissionError(f"the cluster at {head} refused the token in {source}: copy the head's token") from None
    except RayError as error:
        raise ConnectionError(f"what listens at {head} does not answer as the head of a Ray cluster: {error}") from None


def live_nodes(client: Any) -> list[Any]:
    return [node for node in client.get_all_node_info(timeout=ANSWER_SECONDS).values() if node.state == node.ALIVE]


def approach(address: str) -> tuple[str, str, list[Any]]:
    """What a new node needs: its own address, the head's, and the cluster's live nodes."""
    host, head = route(address)
    with control_client(head) as client:
        nodes = live_nodes(client)
    for node in nodes:
        # On the head itself, `localhost` would give the new node an address that no other node can reach.
        if node.is_head_node and host.startswith("127.") and node.node_manager_address != host:
            host, head = route(f"{node.node_manager_address}:{split(head)[1]}")
    return host, head, nodes
