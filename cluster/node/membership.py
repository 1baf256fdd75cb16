"""Make this machine the head or a worker of a lasting cluster, and take it out again."""

import ipaddress
import json
import os
import shutil
import socket
import stat
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from qsweep.cluster.addresses import LOOPBACK
from qsweep.cluster.auth import token_file, token_source, write_token
from qsweep.cluster.environment import environment
from qsweep.cluster.head import locate
from qsweep.cluster.node.process import Node, NodeOptions, private_folder


@dataclass(frozen=True)
class Size:
    """What a node offers to trials. None is all that the machine has."""

    cpus: int | None = None
    gpus: int | None = None
    memory: int | None = None


@dataclass(frozen=True)
class Member:
    """The node that `up` or `join` started on this machine."""

    address: str
    is_head: bool
    pid: int
    folder: str

    def supervisor(self) -> psutil.Process | None:
        """None if it has ended. The folder's name tells it from a later process with the same id."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if json.dumps(self.folder) in " ".join(process.cmdline()):
                return process
        return None


def _record() -> Path:
    # Named after the machine, because labs share home folders.
    return Path(
        os.environ.get("XDG_STATE_HOME") or "~/.local/state", "qsweep", f"{socket.gethostname()}.json"
    ).expanduser()


def member() -> Member | None:
    """This machine's running node. What a crashed one left is cleared away."""
    try:
        found = Member(**json.loads(_record().read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return None
    if found.supervisor():
        return found
    shutil.rmtree(found.folder, ignore_errors=True)
    _record().unlink(missing_ok=True)
    return None


def head_address(given: str | None) -> str:
    """The cluster meant by an option: the one named, else RAY_ADDRESS, else the one that this machine is in."""
    address = (given or os.environ.get("RAY_ADDRESS") or "auto").strip()
    if address != "auto":
        return address
    if found := member():
        return found.address
    raise ConnectionError("this machine is in no cluster: give --address HOST:PORT, or run `qsweep cluster up`")


def start_head(
    host: str, port: int, jobs_port: int | None, size: Size, *, detached: bool
) -> tuple[Node, dict[str, str]]:
    """Start a cluster. Returns its node, and the addresses of `Node.ready`."""
    _refuse_second(detached)
    host = _own_address(host)
    if port and port == jobs_port:
        raise ValueError(f"--port and --jobs-port are both {port}")
    for option, number in (("--port", port), ("--jobs-port", jobs_port)):
        _refuse_taken(host, number, option)
    if not os.environ.get("RAY_AUTH_TOKEN") and not token_file().exists():
        write_token(token_file())
    # A job runs this Python, whatever is on the PATH.
    with environment(RAY_AUTH_MODE="token", QSWEEP_PYTHON=sys.executable):
        _refuse_public_token()
        return _launch(NodeOptions(private_folder(), host, None, port, jobs_port, **asdict(size), detached=detached))


def start_worker(address: str, size: Size, *, detached: bool) -> tuple[Node, dict[str, str]]:
    """Join the cluster whose head is at `address`."""
    _refuse_second(detached)
    _refuse_public_token()
    host, head, _ = locate(address)
    return _launch(NodeOptions(private_folder(), host, head, **asdict(size), detached=detached, rejoins=True))


def leave() -> Member | None:
    """End this machine's node, and no other process."""
    found = member()
    if found and (supervisor := found.supervisor()):
        supervisor.terminate()
        # Until it has cleared its folder: where nothing reaps orphans, the process itself never goes.
        for _ in range(600):
            with suppress(psutil.TimeoutExpired):
                supervisor.wait(0.05)
            if not member():
                return found
        raise TimeoutError(f"process {found.pid} has not ended after 30 s")
    return None


def _launch(options: NodeOptions) -> tuple[Node, dict[str, str]]:
    node = Node(options)
    try:
        addresses = node.ready()
        if options.detached:
            _record().parent.mkdir(parents=True, exist_ok=True)
            found = Member(addresses["address"], options.head is None, node.supervisor.pid, options.folder)
            _record().write_text(json.dumps(asdict(found)))
    except BaseException:
        node.stop()
        raise
    return node, addresses


def _refuse_second(detached: bool) -> None:
    if detached and (found := member()):
        raise ValueError(
            f"this machine is already in the cluster at {found.address}; `qsweep cluster down` takes it out"
        )


def _refuse_public_token() -> None:
    source = Path(token_source())
    if source.is_absolute() and source.exists() and source.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
        raise PermissionError(f"every user of this machine can open the token; run: chmod 600 {source}")


def _own_address(host: str) -> str:
    try:
        number = ipaddress.ip_address(socket.gethostbyname(host))
    except OSError, UnicodeError:
        raise ValueError(f"--host {host} is not an IPv4 address or a name that this machine knows") from None
    if number.is_loopback:
        if host != "localhost" and host != str(number):
            raise ValueError(f"{host} is {number} here, which no other machine can reach; give --host a number")
        return LOOPBACK
    own = [a.address for card in psutil.net_if_addrs().values() for a in card if a.family == socket.AF_INET]
    if str(number) not in own:
        raise ValueError(f"--host must be an address of this machine: {', '.join(own)}")
    return str(number)


def _refuse_taken(host: str, port: int | None, option: str) -> None:
    try:
        socket.create_server((host, port or 0)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on {host}:{port} ({reason}); choose another with {option}") from None
