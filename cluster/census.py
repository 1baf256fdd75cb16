"""The nodes of a running cluster, and how much of each is in use."""

from dataclasses import dataclass

from qsweep.cluster.access import ANSWER_SECONDS, control_client, live_nodes, route


@dataclass(frozen=True)
class NodeUse:
    address: str
    hostname: str
    is_head: bool
    total: dict[str, float]  # by Ray's names: CPU, GPU, and memory in bytes
    used: dict[str, float]


def census(address: str) -> list[NodeUse]:
    """The live nodes, head first."""
    if "://" in address:
        raise ValueError(f"the nodes are listed at the head's HOST:PORT, not at {address}")
    with control_client(route(address)[1]) as client:
        nodes = live_nodes(client)
        usage = client.get_all_resource_usage(timeout=ANSWER_SECONDS).resource_usage_data.batch
    free = {node.node_id: node.resources_available for node in usage}
    found = []
    for node in nodes:
        total = dict(node.resources_total)
        used = {name: amount - free.get(node.node_id, total).get(name, 0) for name, amount in total.items()}
        found.append(NodeUse(node.node_manager_address, node.node_manager_hostname, node.is_head_node, total, used))
    return sorted(found, key=lambda node: (not node.is_head, node.hostname, node.address))
