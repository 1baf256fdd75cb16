"""Connect a driver to Ray: to a private one on this machine, or to a cluster."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from qsweep.cluster.addresses import LOOPBACK
from qsweep.cluster.auth import write_token
from qsweep.cluster.environment import environment
from qsweep.cluster.head import locate
from qsweep.cluster.node.membership import head_address
from qsweep.cluster.node.process import Node, NodeOptions, private_folder
from qsweep.cluster.ray_internals import init_driver, load_ray
from qsweep.cluster.watchdog import watching

# The name of a node that exists only to carry one driver's messages.
DRIVER_NODE = "qsweep-driver"


@dataclass(frozen=True)
class Cluster:
    address: str
    embedded: bool
    scratch: Path  # a private folder on this machine, removed afterwards


def current_address() -> str | None:
    """That of the cluster to which this process is connected, if it is."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().gcs_address if ray and ray.is_initialized() else None


@contextmanager
def connect(
    address: str | None = None, watched: bool = True, variables: Mapping[str, str] | None = None
) -> Iterator[Cluster]:
    """Ray, initialised for the block.

    `address` is HOST:PORT, `auto` for the cluster that this machine belongs to, or `local` for a private Ray on
    loopback that ends with the block or the process. The default is RAY_ADDRESS, or else `local`.
    `watched`: the process ends if the cluster is lost. `variables` are set for the block, in this process alone.
    """
    if current_address():
        raise ValueError("this process is already connected to Ray: call ray.shutdown() first")
    address = (address or os.environ.get("RAY_ADDRESS") or "local").strip()
    with ExitStack() as stack:
        stack.enter_context(environment(RAY_ADDRESS=None))
        cluster, host, folder = _embed(stack) if address == "local" else _attach(stack, address)
        # Once Ray's threads run, they read the environment, and glibc may free it under them when a variable is added.
        # So all are added now, with those that Ray and threadpoolctl would add.
        stack.enter_context(environment(**variables or {}, PYTHONBREAKPOINT=os.environ.get("PYTHONBREAKPOINT", "")))
        import_module("threadpoolctl")
        _init(stack, cluster, host, folder, watched)
        yield cluster


def _start(stack: ExitStack, options: NodeOptions) -> str:
    node = Node(options)
    stack.callback(node.stop)
    # While the node starts.
    load_ray()
    import_module("ray.tune")
    return node.ready()["address"]


def _embed(stack: ExitStack) -> tuple[Cluster, str, str]:
    """The cluster, and the host and folder of the node that the driver talks through."""
    folder = private_folder()
    write_token(Path(folder, "token"))
    stack.enter_context(environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=None, RAY_AUTH_TOKEN_PATH=f"{folder}/token"))
    options = NodeOptions(folder)
    address = _start(stack, options)
    return Cluster(address, embedded=True, scratch=Path(folder)), LOOPBACK, options.ray_folder


def _attach(stack: ExitStack, address: str) -> tuple[Cluster, str, str]:
    if "://" in address:
        raise ValueError(f"a run needs the head's HOST:PORT, not {address}; `qsweep cluster submit` takes an http URL")
    host, head, nodes = locate(head_address(address))
    # A driver talks through a node on its own machine. Where there is none, it brings one that takes no trials.
    folders = [
        node.temp_dir
        for node in nodes
        if node.node_manager_address == host
        and node.node_name != DRIVER_NODE
        and os.access(node.raylet_socket_name, os.W_OK)
    ]
    if not folders:
        options = NodeOptions(private_folder(), host, head, cpus=0, gpus=0, name=DRIVER_NODE)
        _start(stack, options)
        folders.append(options.ray_folder)
    scratch = stack.enter_context(TemporaryDirectory(prefix="qsweep-", ignore_cleanup_errors=True))
    return Cluster(head, embedded=False, scratch=Path(scratch)), host, folders[0]


def _init(stack: ExitStack, cluster: Cluster, host: str, folder: str, watched: bool) -> None:
    import ray

    # Entered first, so that it also watches over the shutdown.
    watchdog = stack.enter_context(ExitStack())
    stack.callback(ray.shutdown)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        init_driver(cluster.address, host, folder)
    except RuntimeError as error:  # such as another version of Ray or Python
        raise ConnectionError(f"cannot use the cluster at {cluster.address}: {error}") from error
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray replaced the caller's
    if watched:
        (own,) = (node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
        watchdog.enter_context(watching(cluster.address, f"{host}:{own['NodeManagerPort']}", cluster.scratch))
