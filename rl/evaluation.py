"""Playing without learning."""

from qsweep.rl.actor import Actor

Episode = tuple[float, int]  # return, steps of the game
_AT_ONCE = 256  # actions in one compiled call, which cannot be interrupted


def score(
    actor: Actor, epsilon: float, episodes: int, actions: int = 0, max_actions: int = 0, min_episodes: int = 1
) -> list[list[Episode]]:
    """Each playing seed's episodes: that many, or those finished within `actions`, or else the one unfinished.

    After `max_actions`, a seed that has `min_episodes` finishes the episode that it is in, and starts no other.
    """
    playing, taken = actor.playing, 0
    results: list[list[Episode]] = [[] for _ in playing]
    while True in playing.tolist() and (left := actions - taken if actions else _AT_ONCE):
        taken += actor.play(epsilon, min(left, _AT_ONCE))
        for seed in actor.ended.nonzero()[0].tolist():
            results[seed].append((float(actor.totals[seed]), int(actor.lengths[seed])))
            wanted = min(min_episodes, episodes) if 0 < max_actions <= taken else episodes
            playing[seed] = bool(actions) or len(results[seed]) < wanted
    for seed in playing.nonzero()[0].tolist():
        results[seed] = results[seed] or [(float(actor.returns[seed]), int(actor.games.steps[seed]))]
    return results
