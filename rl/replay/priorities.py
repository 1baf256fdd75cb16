"""Sum trees for prioritised replay (Schaul et al., 2016). Node i has the children 2i and 2i + 1; the root is 1."""

import numpy as np

from qsweep.rl.native.structs import inner

FLOOR = 1e-6  # added to each error, so that every transition can still be drawn


def empty_trees(seeds: int, leaves: int) -> np.ndarray:
    """Node 0 holds the highest priority so far, which a new transition gets."""
    trees = np.zeros((seeds, 2 << (leaves - 1).bit_length()))
    trees[:, 0] = 1
    return trees


@inner
def assign(tree: np.ndarray, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[0], tree[node] = max(tree[0], priority), priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inner
def draw(tree: np.ndarray, uniforms: np.ndarray, beta: float, slots: np.ndarray, weights: np.ndarray) -> None:
    """A slot from each of `batch` equal shares of the total. Fills `weights` with P^-beta over the batch's largest."""
    batch, leaves, lowest = len(uniforms), len(tree) // 2, np.inf
    for i in range(batch):
        mass, node = (i + uniforms[i]) / batch * tree[1], 1
        while node < leaves:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:
                mass -= tree[node]
                node += 1
        slots[i], lowest = node - leaves, min(lowest, tree[node])
    for i in range(batch):
        weights[i] = (lowest / tree[leaves + slots[i]]) ** beta
