"""The temporal-difference target and loss of every model. Q-values are (seeds, actions, batch)."""

from qsweep.rl.native import Array


def pick(q: Array, chosen: Array) -> Array:
    """The value (seeds, 1, batch) of the one action that the mask `chosen` marks for each state."""
    return (q * chosen).sum(1, keepdims=True)


def target(rewards: Array, discounts: Array, choosing: Array, valuing: Array, actions: Array) -> Array:
    """r + discount * Q_valuing(s', argmax Q_choosing(s', .)). `actions` is the column 0, 1, 2...

    One network may do both (Mnih et al., 2013). With two, this is double learning (van Hasselt, 2010).
    """
    return rewards + discounts * pick(valuing, actions == choosing.argmax(1, keepdims=True))


def huber(errors: Array) -> tuple[Array, Array]:
    """The loss and its slope: quadratic within ±1, linear outside."""
    slope = errors.clip(-1, 1)
    return (errors - slope / 2) * slope, slope


def squared(errors: Array) -> tuple[Array, Array]:
    return errors * errors, errors + errors


LOSSES = {"Huber": huber, "MSE": squared}
