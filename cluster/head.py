"""Ask a cluster's head about its nodes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qsweep.cluster.addresses import route, split
from qsweep.cluster.auth import token_source
from qsweep.cluster.ray_internals import ControlClient, load_ray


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
def control_client(head: str) -> Iterator[ControlClient]:
    """A client of the head's control service, whose failures become OSError. `head` is from `route`."""
    source = token_source()
    load_ray()
    from ray.exceptions import AuthenticationError, RayError

    try:
        with _muted():
            yield ControlClient(head)
    except AuthenticationError:
        raise PermissionError(f"the cluster at {head} refused the token in {source}: copy the head's token") from None
    except RayError as error:
        raise ConnectionError(f"what listens at {head} does not answer as the head of a Ray cluster: {error}") from None


def locate(address: str) -> tuple[str, str, list[Any]]:
    """What a new node needs: its own address, the head's, and the cluster's live nodes."""
    host, head = route(address)
    with control_client(head) as client:
        nodes = client.live_nodes()
    for node in nodes:
        # On the head itself, `localhost` would give the new node an address that no other node can reach.
        if node.is_head_node and host.startswith("127.") and node.node_manager_address != host:
            host, head = route(f"{node.node_manager_address}:{split(head)[1]}")
    return host, head, nodes


@dataclass(frozen=True)
class NodeUsage:
    address: str
    hostname: str
    is_head: bool
    total: dict[str, float]  # by Ray's names: CPU, GPU, and memory in bytes
    used: dict[str, float]


def node_usage(address: str) -> list[NodeUsage]:
    """The live nodes, head first."""
    if "://" in address:
        raise ValueError(f"the nodes are listed at the head's HOST:PORT, not at {address}")
    with control_client(route(address)[1]) as client:
        nodes, free = client.live_nodes(), client.free_resources()
    found = []
    for node in nodes:
        total = dict(node.resources_total)
        used = {name: amount - free.get(node.node_id, total).get(name, 0) for name, amount in total.items()}
        found.append(NodeUsage(node.node_manager_address, node.node_manager_hostname, node.is_head_node, total, used))
    return sorted(found, key=lambda node: (not node.is_head, node.hostname, node.address))
